"""Reads users' documents and tables, with pure functions. docs/reference/file-formats.md gives the rules."""
