"""Checks on a database file."""

import sqlite3
from contextlib import closing


def is_sound(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA integrity_check").fetchall() == [("ok",)] and not any(
            db.execute("PRAGMA foreign_key_check")
        )
