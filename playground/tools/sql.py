"""Read-only SQL over the bundled database, or over an uploaded table."""

import json
import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from playground.config import ASSETS
from playground.errors import ToolError
from playground.runtime.tool import Given

SECONDS = 3
MAX_ROWS = 50
MAX_VALUE_BYTES = 100_000

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_TOKEN = re.compile(
    r"""'[^']*'|--[^\n]*|`[^`]*`|\[[^\]]*\]
    |(?:[=<>|]|\b(?:like|glob|then|else)\b)\s*"[^"]*"  # Here double quotes usually hold text.
    |\bin\s*\((?:\s*"[^"]*"\s*+,?)++\)
    |"(?P<name>[^\W\d](?:[^"]|"")*+)"|"[^"]*"
    """,
    re.X | re.I,
)


def sql(query: str, table: Given[bytes | None] = None) -> str:
    """Runs a SQLite SELECT on the sample database of a ship chandler's shop.

    Tables: products(id, name, category, price, stock), customers(id, name, town),
    orders(id, customer_id, product_id, quantity, day).
    """
    with closing(sqlite3.connect(":memory:")) as db, closing(sqlite3.connect(":memory:")) as plain:
        if table:
            db.deserialize(table)
        else:
            db.executescript((ASSETS / "sample.sql").read_text(encoding="utf-8"))
        # SQLite's own functions know the case of ASCII letters only.
        db.create_function("lower", 1, partial(_recased, str.lower), deterministic=True)
        db.create_function("upper", 1, partial(_recased, str.upper), deterministic=True)
        for arguments in (2, 3):
            db.create_function("like", arguments, partial(_like, plain), deterministic=True)
        deadline = time.monotonic() + SECONDS
        db.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
        db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        try:
            cursor = db.execute(_TOKEN.sub(_strict_name, query))
            rows = cursor.fetchmany(MAX_ROWS + 1)
        except sqlite3.Error as error:
            if time.monotonic() > deadline:
                raise ToolError(f"The query took longer than {SECONDS} seconds.") from None
            if "authoriz" in str(error):
                raise ToolError("The database is read-only: only SELECT is allowed.") from None
            hint = " Put text in single quotes." * bool("no such column" in str(error) and '"' in query)
            raise ToolError(f"SQL error: {str(error).rstrip('.')}.{hint}") from None
    if not cursor.description:
        raise ToolError("The query is empty.")
    if not rows:
        return "No rows."
    lines = [[column[0] for column in cursor.description], *rows[:MAX_ROWS]]
    more = f"\n[only the first {MAX_ROWS} rows are shown]" if len(rows) > MAX_ROWS else ""
    return "\n".join(" | ".join(map(_cell, row)) for row in lines) + more


def _strict_name(token: re.Match[str]) -> str:
    """Puts a double-quoted name in backticks. SQLite reads a misspelt "name" as text, with no error."""
    return "`{}`".format(token["name"].replace('""', '"').replace("`", "``")) if token["name"] else token[0]


def _recased(change: Callable[[str], str], value: Any) -> Any:
    return value if value is None or isinstance(value, bytes) else change(str(value))


def _like(plain: sqlite3.Connection, *values: Any) -> Any:
    lowered = [value.lower() if isinstance(value, str) else value for value in values]
    return plain.execute("SELECT like(?, ?, ?)" if values[2:] else "SELECT like(?, ?)", lowered).fetchone()[0]


def _cell(value: object) -> str:
    if isinstance(value, str) and ("\n" in value or " | " in value):  # It would pass for more rows or cells.
        return json.dumps(value, ensure_ascii=False)
    return "NULL" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
