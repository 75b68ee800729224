"""Users' files, read by pure functions: documents.py and tables.py. docs/file-formats.md gives the rules."""
