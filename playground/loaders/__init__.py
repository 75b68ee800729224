"""Reads users' documents and tables, with pure functions. docs/file-formats.md gives the rules."""
