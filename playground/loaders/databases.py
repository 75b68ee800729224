"""SQLite files: checking a user's own, naming tables and columns, and describing them to a model."""

import sqlite3
import unicodedata
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import TypedDict

from playground.errors import UsageError
from playground.loaders.review import MAX_UNPACKED_BYTES, Review, UnreadableFile

MAX_DESCRIPTION_CHARACTERS = 2000

_MAGIC = b"SQLite format 3\0"


def unique_identifier(label: str, fallback: str, taken: set[str]) -> str:
    """Turns a label into a plain SQL name that is not in `taken`, and adds it to `taken`."""
    label = unicodedata.normalize("NFKC", label).lower().replace("%", " percent ")
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in label).split()
    base = "_".join(words)[:60].rstrip("_") or fallback
    if base[0].isdigit() or base.split("_")[0] == "sqlite":
        base = f"_{base}"
    if not is_plain_identifier(base):
        base += "_"
    name, count = base, 1
    while name in taken:
        count += 1
        name = f"{base.rstrip('_')}_{count}"
    taken.add(name)
    return name


def is_plain_identifier(name: str) -> bool:
    """Whether a name can be used in SQL without quotes.

    Asks SQLite, since its reserved words vary by version and some, like current_date, parse as values.
    """
    if not all(c == "_" or unicodedata.category(c)[0] in "LMN" for c in name):
        return False
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute(f"CREATE TABLE {name}({name} DEFAULT 'it')")
            db.execute(f"INSERT INTO {name} DEFAULT VALUES")
            return db.execute(f"SELECT ({name}) FROM {name}").fetchall() == [("it",)]
        except sqlite3.Error:
            return False


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def normalize_database(data: bytes, review: Review) -> bytes:
    """Checks a user's database, and returns it with table and column names that need no quotes.

    Renaming in place keeps its types, indexes, keys and views.
    """
    if not data.startswith(_MAGIC):
        raise UnreadableFile("it is encrypted or not a SQLite database. Export its tables as CSV.")
    if data != _without_wal(data):
        review.note(
            "If a program has this database open, its latest changes are in a -wal file and missing here. "
            "Close that program and upload it again, or use the upload command, which reads both files."
        )
    with closing(_open(_without_wal(data))) as db:
        # A CHECK may call a function that only the file's own program has.
        db.execute("PRAGMA ignore_check_constraints = ON")
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise UnreadableFile("it is damaged. Make a new copy with SQLite's .backup or .recover command.")
        if not (tables := [name for name, kind in _tables(db) if kind == "table"]):
            raise UnreadableFile("it has no tables. Close the program that writes it, then upload it again.")
        taken = {name.lower() for (name,) in db.execute("SELECT name FROM sqlite_master")}
        # Otherwise one stale view or trigger would forbid every rename.
        db.execute("PRAGMA writable_schema = ON")
        for table in tables:
            alter = f"ALTER TABLE {quote_identifier(table)}"
            columns = [name for name, _ in _columns(db, table)]
            taken_columns = {name.lower() for name in columns}
            for old in columns:
                if not is_plain_identifier(old):
                    new = unique_identifier(old, "column", taken_columns)
                    db.execute(f"{alter} RENAME COLUMN {quote_identifier(old)} TO {new}")
            if not is_plain_identifier(table):
                db.execute(f"{alter} RENAME TO {unique_identifier(table, 'data', taken)}")
        return db.serialize()


def apply_wal(path: Path, data: bytes) -> bytes:
    """Returns a file's contents. For a SQLite database, they include the changes still in its -wal file."""
    if not data.startswith(_MAGIC):
        return data
    if (wal := Path(f"{path.resolve()}-wal")).is_file() and wal.stat().st_size:
        if wal.stat().st_size > MAX_UNPACKED_BYTES:
            raise UsageError(
                f"Cannot read {path}: its -wal file is too large. Close the program that writes it."
            )
        try:
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
                data = db.serialize()
        except sqlite3.Error as error:
            raise UsageError(f"Cannot read {path}: {error}. Close the program that writes it.") from None
    return _without_wal(data)


def _without_wal(data: bytes) -> bytes:
    """Clears WAL mode, which bytes 18 and 19 mark. A database in memory cannot be opened in that mode."""
    return data[:18] + b"\1\1" + data[20:]


class TablePreview(TypedDict):
    name: str
    columns: list[tuple[str, str]]
    size: int
    rows: list[list[str]]


def first_rows(database: bytes, count: int) -> list[TablePreview]:
    """Each table's name, columns and first rows, as text."""
    with closing(_open(database)) as db:
        return [
            {
                "name": name,
                "columns": _columns(db, name),
                "size": db.execute(f"SELECT count(*) FROM {quote_identifier(name)}").fetchone()[0],
                "rows": [
                    ["" if value is None else str(value)[:100] for value in row]
                    for row in db.execute(f"SELECT * FROM {quote_identifier(name)} LIMIT ?", (count,))
                ],
            }
            for name, kind in _tables(db)
            if kind == "table"
        ]


def describe_database(database: bytes) -> str:
    """Describes the tables to a model, in at most `MAX_DESCRIPTION_CHARACTERS`.

    To fit, it drops the example rows first, then columns, then tables.
    """
    with closing(_open(database)) as db:
        tables: list[tuple[str, list[str], str]] = []
        for name, kind in _tables(db):
            # A view or virtual table that this SQLite cannot run is of no use to a model.
            with suppress(sqlite3.OperationalError):
                columns = [
                    f"{_sql_name(column)} {declared}".strip() for column, declared in _columns(db, name)
                ]
                tables.append((_sql_name(name), columns, _example_rows(db, name) if kind == "table" else ""))
    for max_columns, examples in ((2000, True), (2000, False), (100, False), (30, False), (10, False)):
        text = "\n".join(
            f"{name}({', '.join(columns[:max_columns])}"
            + (f", and {len(columns) - max_columns} more columns)" if columns[max_columns:] else ")")
            + (sample if examples else "")
            for name, columns, sample in tables
        )
        if len(text) <= MAX_DESCRIPTION_CHARACTERS:
            return text
    rest = "\n[more tables are listed in sqlite_master]"
    return text[: MAX_DESCRIPTION_CHARACTERS - len(rest)].rsplit("\n", 1)[0] + rest


def _open(data: bytes) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.deserialize(data)
    db.text_factory = lambda raw: raw.decode(errors="replace")
    # Generated columns run the file's own SQL, so limit its work. A limit in steps, unlike one in seconds,
    # gives the same result on every machine.
    steps = count()
    db.set_progress_handler(lambda: next(steps) > 2000, 100_000)
    return db


def _tables(db: sqlite3.Connection) -> list[tuple[str, str]]:
    kinds = {row[1]: row[2] for row in db.execute("PRAGMA main.table_list")}
    names = db.execute("SELECT name FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'")
    return [(name, kinds[name]) for (name,) in names if kinds.get(name) in ("table", "view", "virtual")]


def _columns(db: sqlite3.Connection, table: str) -> list[tuple[str, str]]:
    return db.execute("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1", (table,)).fetchall()


def _example_rows(db: sqlite3.Connection, table: str) -> str:
    (total,) = db.execute(f"SELECT count(*) FROM {quote_identifier(table)}").fetchone()
    rows = db.execute(f"SELECT * FROM {quote_identifier(table)} LIMIT 2")
    shown = ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)
    return f"\n  {total} {'row' if total == 1 else 'rows'}" + (f", such as {shown}" if shown else "")


def _literal(value: object) -> str:
    if isinstance(value, str):
        text = " ".join(value.split())
        return "'" + (text if len(text) <= 30 else text[:29] + "…").replace("'", "''") + "'"
    return "NULL" if value is None else "<blob>" if isinstance(value, bytes) else str(value)


def _sql_name(name: str) -> str:
    return name if is_plain_identifier(name) else quote_identifier(name)
