"""Checks specs and edits, and starts, replays, forks and resumes runs."""
