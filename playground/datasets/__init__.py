"""Task sets: bundled, saved, or read from a user's file. docs/reference/tasks.md gives the rules."""

from playground.datasets.formats import MAX_BYTES, ColumnsNeeded
from playground.datasets.reader import SUFFIXES, read
from playground.datasets.sets import add_runs, all_sets, bundled, delete, find, load, save

__all__ = [
    "MAX_BYTES",
    "SUFFIXES",
    "ColumnsNeeded",
    "add_runs",
    "all_sets",
    "bundled",
    "delete",
    "find",
    "load",
    "read",
    "save",
]
