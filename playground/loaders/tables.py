"""Reads a user's table file into a SQLite database, and gives each column a name and a type."""

import re
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, datetime, time
from pathlib import PurePath
from typing import Any

from playground.loaders import grids, layout
from playground.loaders.cells import (
    UNITS,
    choose_convention,
    excel_date,
    is_missing,
    parse_datetime,
    parse_number,
    split_measure,
    split_unit,
)
from playground.loaders.databases import normalize_database, unique_identifier
from playground.loaders.grids import Cell, Row
from playground.loaders.review import Review, UnreadableFile, checked_file, list_first, quote, without_fence
from playground.loaders.totals import without_totals
from playground.parsing.text_files import decode_text

MAX_LEADING_WORDS = 500
"""A column that starts with so many different words is text, and is read no further."""

# These match a label that has been cut into lower-case words.
_IDENTIFIER = re.compile(
    r"\b(?:id|code|zip|postcode|plz|phone|telephone|tel|mobile|fax|sku|isbn|ean|upc|ref|reference|serial|name"
    r"|title|(?:phone|part|account|serial|invoice|order|house|room|model|version) (?:number|no))$"
)
_VERSION = re.compile(r"\b(?:versions?|ver|release|revision|firmware|section|clause|chapter|paragraph)$")
_QUANTITY = re.compile(
    r"\b(?:price|cost|amount|total|fee|rate|score|rating|weight|mass|height|length|width|hour|minute|second"
    r"|month|week|age|quantity|qty|count|salary|revenue)s?\b"
)
_PAST = re.compile(
    r"\b(?:born|birth\w*|dob|died|death|hired?|founded|built|joined|married|released|geb\w*)\b"
)
_FUTURE = re.compile(r"\b(?:due|expir\w+|matur\w+|until|deadline|retire\w*|ends?)\b")
_DATED = re.compile(r"\b(?:date|day|datum|created|updated|dob|born|birthday|timestamp)\b")
_EVENT = re.compile(r"\b(?:(?:order|shipp|deliver|start|end|open|clos|issu|modifi)ed|start|when|at|on)$")
_CODE = re.compile(r"0\d[\d -]*|\+?\d[\d -]{9,}|(?=.*\d)(?=.*[A-Z])[A-Z\d][A-Z\d/-]+|\d+(?:\.\d+){2,}")

MAX_BYTES = 20_000_000

_DATABASES = (".sqlite", ".sqlite3", ".db")
SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".xlsx", *_DATABASES)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    values: Sequence[Cell | None]


@dataclass
class _RawColumn:
    """A column as the file has it, and what its cells can mean."""

    label: str
    name: str
    """The label as a plain word, for the keys of questions."""
    cells: Sequence[Cell]
    places: dict[Cell, str]
    """Where each distinct cell first occurs. Empty cells are left out."""
    readings: dict[str, dict[Cell, Any]] = field(default_factory=dict)
    unit: str = ""

    @property
    def words(self) -> str:
        return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.label).lower()))

    def cite(self, cells: Sequence[Cell]) -> str:
        """Quotes the cells, each with its place in the file."""
        return list_first([f"{quote(cell, 30)} in {self.places[cell]}" for cell in cells])


def infer_columns(labels: list[str], rows: list[Row], review: Review) -> list[Column]:
    """Gives each column a name and a type.

    Words among numbers or dates move to an extra column, so that nothing is lost.
    """
    sources = []
    for index, label in enumerate(labels):
        places: dict[Cell, str] = {}
        for place, cells in rows:
            places.setdefault(cells[index], place)
        places.pop("", None)
        sources.append(
            source := _RawColumn(
                label,
                unique_identifier(label, f"column_{index + 1}", set()),
                [row.cells[index] for row in rows],
                places,
            )
        )
        _parse_column(source, review)
    proven = {next(iter(source.readings)) for source in sources if len(source.readings) == 1}
    taken: set[str] = set()
    names = [
        unique_identifier(_label_with_unit(source), f"column_{n}", taken)
        for n, source in enumerate(sources, 1)
    ]
    columns = []
    for name, source in zip(names, sources, strict=True):
        parsed = _choose_values(name, source, proven, review)
        columns.append(_typed_column(name, source.cells, parsed))
        if parsed and (unparsed := [cell for cell in source.places if cell not in parsed]):
            what = "a date" if columns[-1].type == "TEXT" else "a number"
            note = f"Not {what}, so NULL in {name}: {source.cite(unparsed)}."
            if not all(map(is_missing, unparsed)):
                texts = [None if cell in parsed else str(cell) or None for cell in source.cells]
                columns.append(Column(unique_identifier(f"{name} text", "text", taken), "TEXT", texts))
                note += f" The column {columns[-1].name} has these as written."
            review.note(note)
    return columns


def _label_with_unit(source: _RawColumn) -> str:
    """Adds the unit that was taken off the values to the label, unless the label already names it."""
    unit = UNITS.get(source.unit, source.unit)
    named = f" {unit.lower()} " in f" {source.words} " or (unit == "percent" and "%" in source.label)
    return source.label if named else f"{source.label} {unit}"


def _parse_column(source: _RawColumn, review: Review) -> None:
    """Fills in the readings of a column of numbers or dates."""
    present = [cell for cell in source.places if not is_missing(cell)]
    if not present or _holds_identifiers(source, present, review):
        return
    if not _parse_numbers(source, present, review):
        _parse_dates(source, present, review)


def _holds_identifiers(source: _RawColumn, present: list[Cell], review: Review) -> bool:
    """Whether the column holds identifiers or versions, which would change if they became numbers."""
    texts = [cell for cell in present if isinstance(cell, str)]
    if _IDENTIFIER.search(source.words):
        # pandas writes 1001 as 1001.0 in a column with a gap.
        whole = texts if "version" in source.words else [text.removesuffix(".0") for text in texts]
        return not all(re.fullmatch(r"-?[1-9]\d*|0", text) for text in whole)
    if not all(re.fullmatch(r"\d+(?:\.\d+)?", text) for text in texts):
        return False
    if _VERSION.search(source.words):
        return any("." in text for text in texts)
    # 3.10 is a version if 3.9 beside it is not padded to 3.90.
    short = {text.partition(".")[0]: text for text in texts if re.fullmatch(r"\d\d?\.\d", text)}
    tens = (
        text for text in texts if re.fullmatch(r"\d\d?\.[1-3]0", text) and text.partition(".")[0] in short
    )
    if _QUANTITY.search(source.words) or not (ten := next(tens, None)):
        return False
    question = f"{source.cite([ten])} stands beside {short[ten.partition('.')[0]]}."
    options = {"text": f"versions, so {ten} stays {ten}", "numbers": f"numbers, so {ten} is {float(ten)}"}
    return review.within(source.name).ask("versions", question, options) == "text"


def _parse_numbers(source: _RawColumn, present: list[Cell], review: Review) -> bool:
    found: dict[Cell, Mapping[str, Any]] = {}
    units: dict[Cell, str] = {}
    measured = _QUANTITY.search(source.words)
    for seen, cell in enumerate(present):
        if seen == MAX_LEADING_WORDS and not found:
            return False
        figure, unit = split_measure(cell) if isinstance(cell, str) else (cell, "")
        if measured and isinstance(figure, str):
            figure = re.sub(r"^0+(?=\d)", "", figure)  # Under such a label, 08 is no code.
        values = parse_number(figure) if isinstance(figure, str) else dict.fromkeys(".,", figure)
        if unit in ("$", "£") and "," in str(figure) and "." in values:
            values = {".": values["."]}
        if values:
            found[cell], units[cell] = values, unit
    kinds = set(units.values())
    if len(kinds) == 2 and (plural := max(kinds, key=len)) == min(kinds, key=len) + "s" and len(plural) > 3:
        kinds = {plural}  # Such as "1 day" and "3 days".
    if len(kinds) > 1:
        # A currency sign on only some rows is common, whereas 0.5 beside 50% could be either.
        signs = {unit for unit in kinds if unit and split_unit(f"1{unit}")[1]}
        plain = {cell: found[cell] for cell in found if units[cell] in ("", *signs)}
        if len(signs) > 1 or signs == {"%"} or not plain:
            if _is_majority(source, found, present):
                examples = list({unit: cell for cell, unit in units.items()}.values())
                review.note(f"Kept as text, because the units differ: {source.cite(examples)}.")
            return False
        found, kinds = plain, signs or {""}
    coded = any(isinstance(cell, str) and _CODE.fullmatch(cell) for cell in present if cell not in found)
    # The label says that the numbers are amounts, so words such as "on request" may outnumber them.
    amounts = measured and len(found) > 1 and len(found) * 4 >= len(present)
    if not amounts and ((coded and not measured) or not _is_majority(source, found, present)):
        unparsed = [cell for cell in present if cell not in found]
        if len(found) > 1 and len(found) * 3 > len(present) and not any(str(c).isdigit() for c in unparsed):
            review.note(f"The numbers in {source.name} are kept as text, because of {source.cite(unparsed)}.")
        return False
    source.unit = kinds.pop()
    _keep_fitting_conventions(source, found, ".,", len(found) == len(present), review)
    return True


def _parse_dates(source: _RawColumn, present: list[Cell], review: Review) -> None:
    year = date.today().year
    ahead = 0 if _PAST.search(source.words) else 70 if _FUTURE.search(source.words) else None

    def dates(last_year: int | None, cells: list[Cell]) -> dict[Cell, Mapping[str, Any]]:
        found = {
            cell: {
                convention: day
                for convention in ("dmy", "mdy")
                if (day := parse_datetime(str(cell), convention, last_year))
            }
            for cell in cells
        }
        return {cell: days for cell, days in found.items() if days}

    if not dates(None, present[:MAX_LEADING_WORDS]):
        return
    found = dates(None if ahead is None else year + ahead, present)
    if not _is_majority(source, found, present):
        return
    # Two-digit years up to this one are recent, and those from 70 are of the last century.
    short = [cell for cell in found if not re.search(r"\d{4}", str(cell))]
    doubtful = [cell for cell in short if year % 100 < next(iter(found[cell].values())).year % 100 < 70]
    if doubtful:
        years = [next(iter(found[cell].values())).year for cell in doubtful]
        likeliest = "2000" if min(years) > 2000 else "1900"
        options = {"1900": str(1900 + years[0] % 100), "2000": str(2000 + years[0] % 100)}
        question = f"Which year is {source.cite(doubtful[:1])}?"
        century = review.within(source.name).ask("century", question, options, likeliest)
        found |= dates(int(century) + 99, doubtful)
        review.note(f"{source.cite(doubtful[:1])} is read as a day in {options[century]}.")
    _keep_fitting_conventions(source, found, ("dmy", "mdy"), len(found) == len(present), review)


def _is_majority(source: _RawColumn, found: Mapping[Cell, Any], present: list[Cell]) -> bool:
    """Whether the values outnumber the words beside them, counted as distinct cells or as all cells."""
    if len(found) in (0, len(present)):
        return bool(found)
    counts = Counter(source.cells)
    values = sum(counts[cell] for cell in found)
    if _QUANTITY.search(source.words) or _DATED.search(source.words):
        return len(found) * 2 >= len(present) or values * 2 >= sum(counts[cell] for cell in present)
    return len(found) * 2 > len(present) or values * 2 > sum(counts[cell] for cell in present)


def _keep_fitting_conventions(
    source: _RawColumn,
    found: Mapping[Cell, Mapping[str, Any]],
    conventions: Sequence[str],
    all_parsed: bool,
    review: Review,
) -> None:
    """Keeps the conventions that fit every value. `all_parsed` says that the column holds no words."""
    misfits = {
        convention: next((cell for cell in found if convention not in found[cell]), None)
        for convention in conventions
    }
    source.readings = {
        convention: {cell: found[cell][convention] for cell in found}
        for convention in conventions
        if misfits[convention] is None
    }
    if source.readings:
        return
    first, second = (source.cite([cell]) for cell in found if cell in misfits.values())
    clash, source.unit = f"{first} and {second} are spelled in two different ways.", ""
    if not all_parsed:
        review.note(f"{clash} Their column is kept as text.")
    elif "." in conventions:
        raise UnreadableFile(f"{clash} Use one decimal mark throughout the column.")
    else:
        raise UnreadableFile(f"{clash} Write the column's dates year first, as in 2024-12-31.")


def _choose_values(name: str, source: _RawColumn, proven: set[str], review: Review) -> Mapping[Cell, Any]:
    """Returns the number or date that each cell stands for, and asks the user where that is ambiguous."""
    if not source.readings:
        return {}
    parsed = source.readings.get(choose_convention(source.readings, proven, source.places, review), {})
    if "." not in source.readings and "," not in source.readings:
        return parsed
    likeliest = "dates" if _DATED.search(source.words) else None
    timed = any(words.search(source.words) for words in (_PAST, _FUTURE, _EVENT))
    may_be_dates = likeliest or (timed and not source.unit and not _QUANTITY.search(source.words))
    if may_be_dates and all(map(excel_date, parsed.values())):
        days: dict[Cell, Any] = {cell: excel_date(value) for cell, value in parsed.items()}
        first = next(iter(days))
        options = {"dates": f"Excel's number for {days[first].date()}", "numbers": "a plain number"}
        own = review if likeliest else review.within(source.name)
        if own.ask("serials", f"What is {source.cite([first])}?", options, likeliest) == "dates":
            review.note(f"The numbers in {name} are read as Excel's dates: {first} is {days[first].date()}.")
            return days
    return parsed


def _typed_column(name: str, cells: Sequence[Cell], parsed: Mapping[Cell, Any]) -> Column:
    values = parsed.values()
    if not values:
        # Programs spell a truth value in any case, and so do queries.
        truths = any(cells) and all(str(cell).lower() in ("true", "false", "yes", "no", "") for cell in cells)
        return Column(
            name, "TEXT COLLATE NOCASE" if truths else "TEXT", [str(cell) or None for cell in cells]
        )
    if isinstance(next(iter(values)), datetime):
        days = all(value.time() == time() and not value.tzinfo for value in values)
        iso = {cell: str(value.date() if days else value) for cell, value in parsed.items()}
        return Column(name, "TEXT", [iso.get(cell) for cell in cells])
    if all(v == int(v) and abs(v) < (2**63 if isinstance(v, int) else 2**53) for v in values):
        return Column(name, "INTEGER", [int(parsed[cell]) if cell in parsed else None for cell in cells])
    return Column(name, "REAL", [float(parsed[cell]) if cell in parsed else None for cell in cells])


def read_tables(name: str, data: bytes, review: Review | None = None) -> bytes:
    """Reads a table file. Returns a database for `Connection.deserialize`, or raises UsageError.

    The database has at least one table. `review` settles what is ambiguous, and is told what was left out or
    assumed.
    """
    review = review or Review()
    with checked_file(name, data, SUFFIXES, MAX_BYTES) as suffix:
        if suffix in _DATABASES:
            return normalize_database(data, review)
        delimited = suffix != ".xlsx"
        sheets = {PurePath(name).stem: _text_rows(data, review)} if delimited else grids.read_sheets(data)
        sheets = {title: rows for title, rows in sheets.items() if rows}
        with closing(sqlite3.connect(":memory:")) as db:
            taken: set[str] = set()
            for title, rows in sheets.items():
                table = unique_identifier(title, "data", taken)
                table_review = review.within(table) if len(sheets) > 1 else review
                labels, rows = layout.find_table(rows, table_review, delimited=delimited)
                _create_table(
                    db, table, infer_columns(labels, without_totals(rows, table_review), table_review)
                )
            if not db.total_changes:
                raise UnreadableFile(
                    "it is empty of data. It needs a row of column names and at least one row below."
                )
            db.commit()
            return db.serialize()


def _text_rows(data: bytes, review: Review) -> list[grids.Row]:
    text = without_fence(decode_text(data), review)
    if re.match(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:', text):
        raise UnreadableFile("it holds JSON, not rows of values. Save it as CSV.")
    return grids.read_delimited(text)[1]


def _create_table(db: sqlite3.Connection, table: str, columns: list[Column]) -> None:
    db.execute(f"CREATE TABLE {table}({', '.join(f'{column.name} {column.type}' for column in columns)})")
    values = zip(*(column.values for column in columns), strict=True)
    db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)
