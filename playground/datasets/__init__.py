"""Task sets: bundled, saved, or read from a person's file. docs/tasks.md gives the rules."""

from playground.datasets.formats import ColumnsNeeded
from playground.datasets.reader import MAX_BYTES, SUFFIXES, read
from playground.datasets.sets import add_runs, bundled, delete, find, known, load, save

__all__ = [
    "MAX_BYTES",
    "SUFFIXES",
    "ColumnsNeeded",
    "add_runs",
    "bundled",
    "delete",
    "find",
    "known",
    "load",
    "read",
    "save",
]
