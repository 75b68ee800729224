"""A user's table file as a SQLite database."""

import re
import sqlite3
from contextlib import closing
from pathlib import PurePath

from playground.parsing.text import decode_text
from playground.tools.readers import columns, grids, layout
from playground.tools.readers.databases import adopt, describe
from playground.tools.readers.files import Refusal, reading, without_fence
from playground.tools.readers.names import identifier
from playground.tools.readers.review import Review
from playground.tools.readers.totals import without_totals

__all__ = ["MAX_BYTES", "SUFFIXES", "describe", "read_tables"]

MAX_BYTES = 20_000_000

_DATABASES = (".sqlite", ".sqlite3", ".db")
SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".xlsx", *_DATABASES)


def read_tables(name: str, data: bytes, review: Review | None = None) -> bytes:
    """A database of at least one table, for `Connection.deserialize`, or a UsageError.

    `review` settles what is ambiguous, and is told what was left out or assumed.
    """
    review = review or Review()
    with reading(name, data, SUFFIXES, MAX_BYTES) as suffix:
        if suffix in _DATABASES:
            return adopt(data, review)
        delimited = suffix != ".xlsx"
        sheets = {PurePath(name).stem: _text_rows(data, review)} if delimited else grids.sheets(data)
        sheets = {title: rows for title, rows in sheets.items() if rows}
        with closing(sqlite3.connect(":memory:")) as db:
            taken: set[str] = set()
            for title, rows in sheets.items():
                table = identifier(title, "data", taken)
                own = review.within(table) if len(sheets) > 1 else review
                labels, rows = layout.table(rows, own, delimited=delimited)
                _create(db, table, columns.typed(labels, without_totals(rows, own), own))
            if not db.total_changes:
                raise Refusal(
                    "it is empty of data. It needs a row of column names and at least one row below."
                )
            db.commit()
            return db.serialize()


def _text_rows(data: bytes, review: Review) -> list[grids.Row]:
    text = without_fence(decode_text(data), review)
    if re.match(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:', text):
        raise Refusal("it holds JSON, not rows of values. Save it as CSV.")
    return grids.separated(text)[1]


def _create(db: sqlite3.Connection, table: str, typed: list[columns.Column]) -> None:
    db.execute(f"CREATE TABLE {table}({', '.join(f'{column.name} {column.type}' for column in typed)})")
    values = zip(*(column.values for column in typed), strict=True)
    db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(typed))})", values)
