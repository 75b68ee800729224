"""Runs, steps and messages in one SQLite file. docs/reference/database.md describes the schema."""

from storage.database import StoreError
from storage.store import Store

__all__ = ["Store", "StoreError"]
