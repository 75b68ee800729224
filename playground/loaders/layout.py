"""Finds the header and the data among a grid's titles, margins and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from playground.loaders.cells import UNITS, cell_kind, is_missing, is_year, parse_number
from playground.loaders.grids import Cell, Row
from playground.loaders.review import Review, UnreadableFile, list_first
from playground.loaders.totals import is_total_label

MAX_TITLE_ROWS = 10
MAX_FOOTNOTES = 20
MAX_SAMPLE_ROWS = 50
"""How many rows are looked at to learn what a table's rows are like."""

_FOOTNOTE = re.compile(
    r"(?:(?:data )?sources?|notes?|quellen?|fuente|fonte|источник|资料来源|来源|出典|注)\s?\d?\s?[:：]"
    r"|(?:generated|exported|printed|created|downloaded|retrieved|(?:last )?updated)"
    r"(?: (?:on|at|by|from)\b|:)"
    r"|©|copyright \d|end of (?:report|file|data)|\(?\d+ rows?(?: affected| selected)?\)?$|page \d+ of \d+$",
    re.IGNORECASE,
)
_REMARK = re.compile(r"[*†‡#¹²³]+\s?\w+ \w|[(\[]\w[)\]] \w|[\w ]+: |(?:\S+\s+){4}\S")
_COLUMN_WORD = re.compile(
    r"size|name|item|product|model|type|kind|category|class|group|label|id|key|region|country|city|year|month"
    r"|week|day|date|time|age|weight|width|height|length|depth|dose|speed|quantity|qty|method|metric|store|sample|batch",
)


def find_table(rows: list[Row], review: Review, *, delimited: bool) -> tuple[list[str], list[Row]]:
    """Returns the column labels ("" where there is none) and the data rows, all of one length."""
    titles = _count_title_rows(rows)
    note_left_out(review, "titles", rows[:titles])
    rows = without_footnotes(rows[titles:], review, remarks=True)
    if delimited:
        check_widths(rows)
    used = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell != ""})
    rows = [Row(place, [cells[i] if i < len(cells) else "" for i in used]) for place, cells in rows]
    if not _has_header(rows, review):
        return [""] * len(used), rows
    labels = [str(cell).removesuffix(" 00:00:00") for cell in rows[0].cells]
    rows = [rows[0], *without_repeats(rows[0], rows[1:], review)]
    if len(rows) < 4 or not _continues_header(rows):
        return labels, rows[1:]
    review.note(f"The names of the columns include {rows[1].place}.")
    group = ""
    for i, cell in enumerate(rows[1].cells):
        # A merged cell leaves its text in the first of the columns that it spans.
        group = labels[i] or group
        if not is_missing(cell) and cell != group:
            labels[i] = f"{group} {UNITS.get(str(cell), cell)}"
    return labels, rows[2:]


def check_widths(rows: list[Row]) -> None:
    """Refuses a row of delimited text that is longer than the first, since its values may have shifted.

    Sheets need no such check: there, a longer row only lacks a label.
    """
    for row in rows:
        if non_empty(row.cells[len(rows[0].cells) :]):
            raise UnreadableFile(
                f'{row.place} has more values than {rows[0].place} has columns, ending in "{row.cells[-1]}". '
                "Put quotes around a value that holds the separator, or name the extra column."
            )


def non_empty(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell != ""]


def note_left_out(review: Review, what: str, rows: Sequence[Row]) -> None:
    if rows:
        review.note(f"Left out as {what}: {list_first([f'{row.place} ({row.excerpt})' for row in rows])}.")


def ask_header(review: Review, row: Row, default: bool | None) -> bool:
    """Asks the user whether the row names the columns."""
    options = {"yes": "it names the columns", "no": "it is data"}
    likeliest = None if default is None else "yes" if default else "no"
    return review.ask("header", f"Is {row.place} ({row.excerpt}) a header?", options, likeliest) == "yes"


def without_repeats(header: Row, rows: list[Row], review: Review) -> list[Row]:
    """Drops the copies of a header that paging, or joining several files, leaves among the rows."""
    if len(non_empty(header.cells)) < 2:
        return rows
    note_left_out(review, "repeats of the header", [row for row in rows if row.cells == header.cells])
    return [row for row in rows if row.cells != header.cells]


def without_footnotes(rows: list[Row], review: Review, *, remarks: bool) -> list[Row]:
    """Drops last lines such as "Source: …". With `remarks`, also prose that is unlike the rows above."""
    start = len(rows)
    while start > max(2, len(rows) - MAX_FOOTNOTES) and _may_be_footnote(rows[start - 1], rows[0]):
        start -= 1
    above = [non_empty(row.cells) for row in rows[max(1, start - MAX_SAMPLE_ROWS) : start]]
    full = bool(above) and all(len(cells) > 1 for cells in above)
    remarks = remarks and full and not any(_REMARK.match(str(cells[0])) for cells in above)
    for at in range(start, len(rows)):
        first, before = str(non_empty(rows[at].cells)[0]), non_empty(rows[at - 1].cells)
        after_total = full and len(before) > 1 and is_total_label(before[0])
        if _FOOTNOTE.match(first):
            if any(_FOOTNOTE.match(str(cells[0])) for cells in above):
                break
        elif not (after_total or (remarks and _REMARK.match(first))):
            continue
        note_left_out(review, "footnotes", rows[at:])
        return rows[:at]
    return rows


def _may_be_footnote(row: Row, header: Row) -> bool:
    first, *rest = non_empty(row.cells)
    if not rest:
        return cell_kind(first) == "text"
    # "Source: census, 2024" is split at its comma, and then looks like a row unless its width differs.
    keyword = _FOOTNOTE.match(str(first))
    return bool(keyword) and (len(row.cells) != len(header.cells) or not _has_quantity(rest))


def _has_quantity(cells: list[Cell]) -> bool:
    return any(cell_kind(cell) == "number" and not is_year(cell) for cell in cells)


def _continues_header(rows: list[Row]) -> bool:
    """Whether the second row holds units, or names under group names: words where values belong."""
    upper, lower, *body = (row.cells for row in rows[:MAX_SAMPLE_ROWS])
    kinds = [{cell_kind(c) for c in column if not is_missing(c)} for column in zip(*body, strict=True)]
    values = {i for i, found in enumerate(kinds) if found and "text" not in found}
    words = {i for i, cell in enumerate(lower) if not is_missing(cell)}
    if not words or not values or any(cell_kind(lower[i]) != "text" for i in words):
        return False
    merged = "" in upper[1:] or any(left == right for left, right in pairwise(upper))
    labels = all(lower[i] == upper[i] for i in words - values)
    return (labels and len(upper) > 1 and bool(words & values)) or (values <= words and merged)


def _count_title_rows(rows: list[Row]) -> int:
    """How many rows come before the header. If no header follows them, they were not titles."""
    for at, row in enumerate(rows[: min(MAX_TITLE_ROWS + 1, len(rows) - 1)]):
        below = [below.cells for below in rows[at + 1 : at + MAX_SAMPLE_ROWS]]
        if not _is_title(row.cells, below):
            return (
                0 if _is_like_data(row.cells, below) and _is_numeric_header(row.cells, below) is False else at
            )
    return 0


def _is_title(cells: list[Cell], below: list[list[Cell]]) -> bool:
    words = non_empty(cells)
    counts = Counter(len(non_empty(row)) for row in below)
    usual = max(counts, key=lambda count: (counts[count], count))
    if len(words) == 1:
        # A two-column table may leave its first label out, as pandas does for an index.
        return usual > 1 and not (usual == 2 and cells[0] == "" and below[0][0] != "")
    # Such as "Exported:, 2024-05-01".
    labelled = str(words[0]).endswith(":") or (
        cell_kind(words[0]) == "text" and cell_kind(words[1]) != "text"
    )
    return labelled and len(words) == 2 < usual


def _has_header(rows: list[Row], review: Review) -> bool:
    first, *below = (row.cells for row in rows[:MAX_SAMPLE_ROWS])
    if not below or not _is_like_data(first, below):
        return review.answers.get("header") != "no" or ask_header(review, rows[0], True)
    headed = ask_header(review, rows[0], _is_numeric_header(first, below))
    review.note(f"Read as {'the header' if headed else 'data'}: {rows[0].place} ({rows[0].excerpt}).")
    return headed


def _values_by_column(first: list[Cell], below: list[list[Cell]]) -> list[tuple[Cell, list[Cell]]]:
    """Each cell of the first row that has a value, with the values below it."""
    columns = (
        (top, [cell for cell in rest if not is_missing(cell)])
        for top, *rest in zip_longest(first, *below, fillvalue="")
    )
    return [(top, rest) for top, rest in columns if rest and not is_missing(top)]


def _is_like_data(first: list[Cell], below: list[list[Cell]]) -> bool:
    """Whether a row holds values of the kinds that are below it. Years can head columns of other numbers."""
    columns = _values_by_column(first, below)
    if any(cell_kind(top) != Counter(map(cell_kind, rest)).most_common(1)[0][0] for top, rest in columns):
        return False
    return any(
        cell_kind(top) != "text" and (not is_year(top) or all(map(is_year, rest))) for top, rest in columns
    ) or any(rest.count(top) > 0 and len(columns) > 1 and first not in below for top, rest in columns)


def _is_numeric_header(first: list[Cell], below: list[list[Cell]]) -> bool | None:
    """Whether a row such as "size,100,200" is a header, though it is like the data. None if unclear."""
    columns = _values_by_column(first, below)
    words = [(str(top), rest) for top, rest in columns if cell_kind(top) == "text"]
    figures = [
        (_numeric_value(top), list(map(_numeric_value, rest)))
        for top, rest in columns
        if cell_kind(top) == "number"
    ]
    tops = [top for top, _ in figures]
    if len(set(tops)) < len(tops) or any(top in rest for top, rest in words):
        return False if len(words) < len(columns) else None
    if first[0] == "" and len(tops) > 1 and all(row[0] != "" for row in below):
        return True
    for top, rest in words:
        named = _COLUMN_WORD.fullmatch(top.lower())
        if named and not any(_COLUMN_WORD.fullmatch(str(cell).lower()) for cell in rest):
            return True
    if len(tops) < 2 or tops not in (sorted(tops), sorted(tops, reverse=True)):
        return False
    signs = [
        any(
            len(rest) > 1 and all(_starts_lowercase(cell) != _starts_lowercase(top) for cell in rest)
            for top, rest in words
        ),
        all(top > 3 * max(rest) or 3 * top < min(rest) for top, rest in figures) and len(below) > 1,
        all(top % 1 == 0 for top in tops) and all(any(v % 1 for v in rest) for _, rest in figures),
        _is_series(tops) and not _is_series([rest[0] for _, rest in figures]),
    ]
    if not words:
        return None if sum(signs) > 1 else False
    return True if sum(signs) > 1 else None if any(signs) else False


def _numeric_value(cell: Cell) -> float:
    return next(iter(parse_number(cell).values()), 0) if isinstance(cell, str) else cell


def _starts_lowercase(cell: Cell) -> bool:
    return str(cell)[0].islower()


def _is_series(values: list[float]) -> bool:
    """Whether the values go in even steps, double, or are all round, as the settings of an experiment do."""
    steps = {right - left for left, right in pairwise(values)}
    factors = {right / left if left else left - right for left, right in pairwise(values)}
    return (len(values) > 2 and 1 in (len(steps), len(factors))) or all(value % 10 == 0 for value in values)
