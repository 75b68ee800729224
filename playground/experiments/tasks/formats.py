"""A file as records, before anything is known of their columns."""

import gzip
import io
import json
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

from playground.experiments.tasks.columns import role_of
from playground.parsing.text import decode_text
from playground.runtime import nesting
from playground.tools.readers import grids, layout
from playground.tools.readers.columns import TOTAL
from playground.tools.readers.files import Refusal

MAX_BYTES = 50_000_000
MAX_TASKS = 10_000
ARROW = "=>"
_FENCED = re.compile(r"```\w*([\r\n].*)```", re.S)


class Record(NamedTuple):
    place: str
    values: dict[str, Any]


@dataclass(frozen=True)
class Sheet:
    place: str
    """Of the labels."""
    labels: list[str]
    records: list[Record]
    separator: str | None = None
    """Of a table's cells, "" in Excel. None in JSON, whose values are taken as they are."""
    about: str = ""


def parse(name: str, suffix: str, data: bytes) -> Sheet:
    if suffix == ".xlsx":
        return _workbook(data)
    if suffix == ".gz":
        with gzip.open(io.BytesIO(data)) as packed:
            suffix, data = PurePath(name[:-3]).suffix.lower(), packed.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Refusal(f"it unpacks to more than {MAX_BYTES / 1e6:g} MB. Split it into smaller files.")
    text = decode_text(data)
    if fenced := _FENCED.fullmatch(text.strip()):  # As copied from a chat. Its lines keep their numbers.
        text = fenced[1]
    if suffix in (".csv", ".tsv"):
        return _table(*grids.separated(text))
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*[{"]|\{\s*")', text):
        return _json(text)
    return _pasted(text)


def _counted(count: int, place: str) -> None:
    if count > MAX_TASKS:
        raise Refusal(f"{place} is past the limit of {MAX_TASKS:,} tasks. Split it into smaller sets.")


def _lines(text: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            found.append((f"line {number}", line.strip()))
            _counted(len(found), found[-1][0])
    return found


def _pasted(text: str) -> Sheet:
    """A table if it looks like one, else a task a line."""
    opening = [line for line in text[:20_000].splitlines() if line.strip()][: layout.MAX_TITLE_ROWS + 1]
    roles = [{role_of(cell.strip('" ')) for cell in re.split(r"[,;\t|]", line)} for line in opening]
    headed = any("task" in found for found in roles)
    arrows = any(ARROW in line for line in opening) and not any(
        {"task", "expected"} <= found for found in roles
    )
    if not arrows and (headed or any(all(mark in line for line in opening) for mark in "\t;")):
        return _table(*grids.separated(text))
    pairs = ((place, line.rsplit(ARROW, 1)) for place, line in _lines(text))
    labels = ["task", "expected"]
    records = [Record(place, dict(zip(labels, map(str.strip, pair), strict=False))) for place, pair in pairs]
    return Sheet("line 1", labels, records, "\t")


def _workbook(data: bytes) -> Sheet:
    filled = {title: rows for title, rows in grids.sheets(data, as_shown=True).items() if rows}
    headed = {title: rows for title, rows in filled.items() if _header(rows) is not None} or filled
    if len(headed) > 1:
        first, second, *_ = headed
        raise Refusal(f'both sheet "{first}" and sheet "{second}" may hold the tasks. Keep only one.')
    return _table("", next(iter(headed.values()), []))


def _header(rows: list[grids.Row]) -> int | None:
    """Of the rows with a known name, the one with most: a title may be just "Questions"."""
    opening = rows[: layout.MAX_TITLE_ROWS + 1]
    roles = [set(map(role_of, row.cells)) for row in opening]
    widths = [sum(cell != "" for cell in row.cells) for row in opening]
    named = [i for i, found in enumerate(roles) if "task" in found]
    return max(named, key=lambda i: (len(roles[i] - {None}), widths[i]), default=None)


def _table(separator: str, rows: list[grids.Row]) -> Sheet:
    if not rows:
        return Sheet("", [], [])
    if (at := _header(rows)) is not None:
        if separator:
            layout.check_widths(rows[at:])
        place, labels, body = rows[at].place, list(map(str, rows[at].cells)), rows[at + 1 :]
    else:
        labels, body = layout.table(rows, delimited=bool(separator))
        place = rows[max(len(rows) - len(body) - 1, 0)].place
        if any(label.endswith("?") for label in labels):  # No header, but the first task.
            labels, body = [""] * len(labels), [grids.Row(place, [*labels]), *body]
        if not any(labels) and len(labels) <= 2:
            labels = ["task", "expected"][: len(labels)]
    body = [row for row in body if not all(re.fullmatch(r":?-{3,}:?|", str(cell)) for cell in row.cells)]
    if len(body) > 1 and any(
        TOTAL.fullmatch(str(cell)) for cell in body[-1].cells[: _task_column(labels) + 1]
    ):
        body.pop()
    _counted(len(body), body[MAX_TASKS].place if body[MAX_TASKS:] else "")
    used = sorted({i for row in body for i, cell in enumerate(row.cells) if cell != ""})
    names = {i: label for i, label in enumerate(labels) if label}
    names |= {i: f"column {i + 1}" for i in used if i not in names}
    records = [Record(where, {names[i]: c for i, c in enumerate(cells) if c != ""}) for where, cells in body]
    return Sheet(place, [names[i] for i in sorted(names)], records, separator)


def _task_column(labels: list[str]) -> int:
    return next((i for i, label in enumerate(labels) if role_of(label) == "task"), 0)


def _loads(text: str) -> Any:
    """A number stays as it was written, since its decimals say how exact an answer must be."""
    try:
        return nesting.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
    except nesting.TooDeep as error:
        raise Refusal(f"its {error}.") from None


def _json(text: str) -> Sheet:
    about, shared = "", {}
    try:
        whole = _loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise Refusal(f"line {error.lineno} is not valid JSON: {error.msg}.") from None
        items = [(place, _line(place, line)) for place, line in _lines(text)]
    else:
        if isinstance(whole, dict):
            key = next(
                (key for key in ("tasks", "data", "examples") if isinstance(whole.get(key), list)), None
            )
            if key and isinstance(whole.get("defaults", {}), dict):
                about, shared = str(whole.get("about", "")), whole.get("defaults", {})
            whole = whole[key] if key else whole
        listed = whole if isinstance(whole, list) else [whole]
        _counted(len(listed), f"item {MAX_TASKS + 1}")
        if len(json.dumps(shared, ensure_ascii=False)) * len(listed) > MAX_BYTES:
            raise Refusal(
                f"its defaults, copied to each task, come to more than {MAX_BYTES / 1e6:g} MB. "
                "Shorten them, or upload the documents as a set."
            )
        items = [(f"item {number}", item) for number, item in enumerate(listed, 1)]
    records = []
    for place, item in items:
        if not isinstance(item, dict | str):
            raise Refusal(f'{place} is not a task. Write it as {{"task": "…", "expected": "…"}}.')
        records.append(Record(place, shared | ({"task": item} if isinstance(item, str) else item)))
    labels = list(dict.fromkeys(label for record in records for label in record.values))
    return Sheet(records[0].place if records else "", labels, records, about=about)


def _line(place: str, line: str) -> Any:
    try:
        return _loads(line)
    except json.JSONDecodeError as error:
        raise Refusal(f"{place} is not valid JSON: {error.msg}.") from None
