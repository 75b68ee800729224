"""Runs in and out: other programs' traces, live or from files, and exports."""
