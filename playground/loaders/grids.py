"""Reads CSV text and Excel sheets as rows of cells, before anything is known of headers or types."""

import csv
import io
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from typing import Any, NamedTuple

from playground.loaders.cells import cell_kind, is_year
from playground.loaders.review import UnreadableFile, quote

MAX_CELLS = 1_000_000
MAX_COLUMNS = 500

_RULE = re.compile(r":?-{2,}:?|")
"""A cell of the line below the header of a Markdown table."""
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')

Cell = str | int | float
"""Only Excel gives numbers, which have no spelling to interpret. An empty cell is ""."""


class Row(NamedTuple):
    place: str
    cells: list[Cell]

    @property
    def excerpt(self) -> str:
        return quote(", ".join(str(cell) for cell in self.cells if cell != ""))


def read_delimited(text: str) -> tuple[str, list[Row]]:
    """Reads CSV or similar text. Returns the delimiter and the rows."""
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)
    if declared:
        text = text[declared.end() :]
    delimiter = declared[1] if declared else _detect_delimiter(text[:100_000])
    rows = list(_within_limits(_csv_rows(text, delimiter)))
    if delimiter == "|":
        rows = [row for row in rows if not all(_RULE.fullmatch(str(cell)) for cell in row.cells)]
    return delimiter, rows


def _csv_reader(text: str, delimiter: str, *, strict: bool) -> Any:
    return csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict
    )


def _detect_delimiter(sample: str) -> str:
    """Returns the delimiter that splits the most consecutive rows.

    csv.Sniffer is misled by titles and decimal commas.
    """
    lines = [line.strip() for line in sample.splitlines() if line.strip()][:100]
    if lines and "," not in lines[0] and all(cell_kind(line) != "text" for line in lines[1:]):
        # A lone column of numbers or dates, whose commas divide nothing.
        return next((delimiter for delimiter in "\t;|" if delimiter in lines[0]), ";")

    def longest_run(delimiter: str) -> int:
        rows = islice(filter(None, _csv_reader(sample, delimiter, strict=False)), 100)
        return max((len(list(g)) for split, g in groupby(len(row) > 1 for row in rows) if split), default=0)

    # A tie goes against the comma, which is the likeliest to occur inside values.
    best = max("\t;|,", key=longest_run)
    return best if longest_run(best) > 1 else ","


def _csv_rows(text: str, delimiter: str) -> Iterator[Row]:
    # Without `strict`, a quote left open swallows the rest of the file into one cell.
    reader = _csv_reader(text, delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(f"line {line}", [_clean_cell(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        raise UnreadableFile(
            f"line {line} has a stray quote, or a value of over {csv.field_size_limit():,} characters. "
            'Close the quote, write a quote inside a value as "", or shorten the value.'
        ) from None


def read_sheets(data: bytes, as_shown: bool = False) -> dict[str, list[Row]]:
    """Reads each sheet. `as_shown` gives percentages, rounded numbers and times as Excel shows them."""
    from openpyxl import load_workbook

    found: dict[str, list[Row]] = {}
    # openpyxl warns of features that it would drop on saving, which never happens here.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        closing(load_workbook(io.BytesIO(data), read_only=True)) as formulas,
        closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as values,
    ):
        cell_count = 0
        for sheet in formulas.worksheets:
            rows = _sheet_rows(sheet, values[sheet.title], _displayed_value if as_shown else _stored_value)
            found[sheet.title] = list(_within_limits(_fill_merged_cells(rows, sheet, as_shown), cell_count))
            cell_count += sum(len(row.cells) for row in found[sheet.title])
    return found


def _sheet_rows(formulas: Any, values: Any, read: Callable[[Any], Cell]) -> Iterator[Row]:
    # Some programs record a wrong size, and openpyxl would stop at it.
    formulas.reset_dimensions()
    values.reset_dimensions()
    # The second parse advances only as far as there are formulas.
    results = enumerate(values.iter_rows(), 1)
    for number, row in enumerate(formulas.iter_rows(), 1):
        place = f'row {number} of sheet "{formulas.title}"'
        if calculated := [i for i, cell in enumerate(row) if cell.data_type == "f"]:
            row = next(cells for at, cells in results if at == number)
            if any(row[i].value is None and row[i].data_type == "n" for i in calculated):
                raise UnreadableFile(
                    f"a formula in {place} has no saved value. Open the file in Excel and save it."
                )
        cells = [read(cell) for cell in row]
        while cells and cells[-1] == "":
            cells.pop()
        yield Row(place, cells)


def _fill_merged_cells(rows: Iterable[Row], sheet: Any, numbers_too: bool) -> Iterator[Row]:
    """Copies a merged label into each row that it spans. An amount is not copied, so that sums stay right."""
    from openpyxl.utils import range_boundaries

    # In read-only mode, openpyxl has no public way to the merged ranges.
    with sheet._get_source() as source:
        ranges: list[Any] = [range_boundaries(ref.decode()) for ref in _MERGED.findall(source.read())]
    starts: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for column, top, _, bottom in ranges:
        starts[top].append((column - 1, bottom))
    carried: dict[int, tuple[Cell, int]] = {}
    for number, row in enumerate(rows, 1):
        carried = {column: held for column, held in carried.items() if held[1] >= number}
        for column, (value, _) in carried.items() if row.cells else ():
            row.cells.extend([""] * (column + 1 - len(row.cells)))
            row.cells[column] = value
        for column, bottom in starts.get(number, ()):
            value = row.cells[column] if column < len(row.cells) else ""
            if value != "" and (numbers_too or isinstance(value, str) or is_year(value)):
                carried[column] = value, bottom
        yield row


def _displayed_value(cell: Any) -> Cell:
    value, form = _stored_value(cell), re.fullmatch(r"(?:#,##)?0(?:\.(0+))?(%?)", cell.number_format or "")
    if form and isinstance(value, int | float):
        return f"{value * (100 if form[2] else 1):.{len(form[1] or '')}f}{form[2]}"
    return re.sub(r"^(\d\d:\d\d):00$", r"\1", value) if cell.is_date and isinstance(value, str) else value


def _stored_value(cell: Any) -> Cell:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        # A postcode is often a number that its format pads with zeros.
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, int | float):
        return value
    return "" if value is None else _clean_cell(str(value))


def _clean_cell(text: str) -> str:
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\ufeff\u200b")
    # Exporters write ="007" to stop Excel from dropping the zeros.
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def _within_limits(rows: Iterable[Row], cell_count: int = 0) -> Iterator[Row]:
    """Yields the rows that are not empty, and refuses a file with too many columns or cells."""
    width = 1
    for row in rows:
        # Short rows are padded later, so each costs as much as the widest.
        width = max(width, len(row.cells))
        cell_count += width if row.cells else 1
        if width > MAX_COLUMNS:
            raise UnreadableFile(f"{row.place} has more than {MAX_COLUMNS} columns. Remove some.")
        if cell_count > MAX_CELLS:
            raise UnreadableFile(f"it has more than {MAX_CELLS:,} cells. Remove some rows or columns.")
        if any(cell != "" for cell in row.cells):
            yield row
