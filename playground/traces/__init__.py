"""Imports other programs' traces, live or from files, and exports runs."""
