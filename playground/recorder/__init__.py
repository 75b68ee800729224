"""Runs a user's own agent behind a proxy on loopback, which records, answers or rewrites its model calls."""
