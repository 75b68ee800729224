"""Finds the rows of a table that sum up other rows, which SQL would count twice."""

import math
import re
import statistics
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise

from playground.loaders.cells import cell_kind, is_year, parse_number, split_measure
from playground.loaders.grids import Cell, Row
from playground.loaders.review import Review, list_first

_TOTAL = (
    r"(?:grand |sub[- ]?)?totals?|totale|totaal|totalt|total général|sum|suma|somme|(?:zwischen|gesamt)?summe"
    r"|(?:ins)?gesamt|razem|toplam|итого|всего|合计|合計|总计|總計|総計|小计|小計|합계|σ"
)
_ONLY_TOTAL = re.compile(rf"\W*(?:{_TOTAL})\W*", re.IGNORECASE)
_WITH_TOTAL = re.compile(rf"\b(?:{_TOTAL}|overall)\b|^all\b", re.IGNORECASE)
_STATISTICS: dict[str, Callable[[list[float]], float]] = {
    **dict.fromkeys(("average", "avg", "mean", "durchschnitt", "mittelwert"), statistics.fmean),
    **dict.fromkeys(("min", "minimum"), min),
    **dict.fromkeys(("max", "maximum"), max),
    "median": statistics.median,
    "count": len,
}
_MAX_LABEL_CHARACTERS = 60
_MAX_ROUNDING = 0.05
"""The share by which a total may have been rounded to tens, hundreds or more."""


def is_total_label(cell: Cell, *, alone: bool = False) -> bool:
    """Whether a cell has a word such as "Total" in it or, with `alone`, is only that word."""
    if not isinstance(cell, str) or len(cell) > _MAX_LABEL_CHARACTERS:
        return False
    return bool(_ONLY_TOTAL.fullmatch(cell) if alone else _WITH_TOTAL.search(cell))


def without_totals(rows: list[Row], review: Review) -> list[Row]:
    """Leaves out totals, subtotals and averages, and asks about a row that may or may not be one."""
    sure, doubtful = _TotalsFinder(rows).find() if len(rows) > 1 else ([], [])
    if not sure and not doubtful:
        return rows

    def named(places: list[int]) -> str:
        return list_first([f"{rows[at].place} ({rows[at].excerpt})" for at in places])

    options = {"skip": "a total, to be left out", "keep": "data, to be kept"}
    question = f"This looks like a total, which SQL would count twice: {named(doubtful or sure)}."
    skip = review.ask("totals", question, options, None if doubtful else "skip") == "skip"
    if left_out := sorted(sure + doubtful) if skip else sure if doubtful else []:
        review.note(f"Left out as totals: {named(left_out)}.")
    dropped = set(left_out)
    return [row for at, row in enumerate(rows) if at not in dropped]


def _numeric_value(cell: Cell, mark: str) -> float | None:
    if not isinstance(cell, str):
        return cell
    found = parse_number(split_measure(cell)[0])
    return found.get(mark, next(iter(found.values()), None))


def _precision(value: float) -> float:
    """Returns the place value of a number's last digit, at most 1: 0.01 for 2.25."""
    return 10.0 ** -len(f"{value:.10f}".rstrip("0").partition(".")[2])


def _is_rounded(total: float, exact: float) -> bool:
    """Whether `total` is `exact` to as many digits as it has, such as 1,200 for 1,234."""
    digits = f"{total:.0f}"
    step = 10.0 ** (len(digits) - len(digits.rstrip("0"))) if total % 1 == 0 else _precision(total)
    return abs(total - exact) <= min(step / 2 + 1e-9, _MAX_ROUNDING * abs(exact))


class _NumericColumn:
    """The numbers of one column under one decimal mark, without those of rows that are labelled as totals."""

    def __init__(self, cells: Sequence[Cell], mark: str, labelled: set[int]) -> None:
        self.values = [
            None if at in labelled else _numeric_value(cell, mark) for at, cell in enumerate(cells)
        ]
        self.present = [value for value in self.values if value is not None]
        self.step = min(map(_precision, self.present[:100]), default=1)
        self._running_sums = list(accumulate((value or 0 for value in self.values), initial=0.0))
        self._counts = list(accumulate((value is not None for value in self.values), initial=0))

    def adds_up(self, total: float, start: int, end: int, *, rounded: bool) -> bool:
        exact = self._running_sums[end] - self._running_sums[start]
        count = self._counts[end] - self._counts[start]
        if not count or not (total or any(self.values[start:end])):
            return False
        # Where each part was rounded, the parts miss their total by up to half a step each.
        slack = min(self.step * (count + 1) / 2, _MAX_ROUNDING * abs(exact))
        return math.isclose(total, exact, abs_tol=1e-9) or (
            rounded and (abs(total - exact) <= slack or _is_rounded(total, exact))
        )


class _TotalsFinder:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self._end = len(rows)
        while self._end > 2 and self._statistic(self._end - 1):
            self._end -= 1
        self._labelled = [at for at, row in enumerate(rows) if any(map(is_total_label, row.cells[:4]))]
        self._skipped = {*self._labelled, *range(self._end, len(rows))}
        self._column = cache(self._read_column)

    def find(self) -> tuple[list[int], list[int]]:
        """The positions of the rows that are totals, and of those that may be."""
        sure: list[int] = []
        doubtful: list[int] = []
        # Where most rows have such a word, it is part of their names.
        labelled = self._labelled if len(self._labelled) * 3 <= len(self._rows) * 2 else []
        bounds = [-1, *labelled, len(self._rows)]
        for before, at, after in zip(bounds, labelled, bounds[2:], strict=False):
            spans = [(before + 1, at), (0, len(self._rows)), (0, at), (at, after)]
            if any(self._summed_columns(at, *span, rounded=True) for span in spans):
                (sure if self._is_sure(at, spans) else doubtful).append(at)
            elif self._is_doubtful(at):
                doubtful.append(at)
        for at in range(self._end, len(self._rows)):
            if at not in labelled and self._is_statistic(at):
                sure.append(at)
        last = self._end - 1
        if last > 1 and last not in labelled and (verdict := self._is_unlabelled_total(last)) is not False:
            (sure if verdict else doubtful).append(last)
        return sure, doubtful

    def _read_column(self, index: int, mark: str) -> _NumericColumn:
        return _NumericColumn([row.cells[index] for row in self._rows], mark, self._skipped)

    def _row_numbers(self, at: int) -> list[tuple[int, str, float]]:
        """A row's numbers, as their column, a decimal mark and their value under it."""
        found = (
            (i, mark, _numeric_value(cell, mark))
            for i, cell in enumerate(self._rows[at].cells)
            for mark in ".,"
        )
        return [(i, mark, value) for i, mark, value in found if value is not None]

    def _summed_columns(self, at: int, start: int, end: int, *, rounded: bool) -> set[int]:
        """The columns in which the row holds the sum of the rows from `start` to before `end`."""
        return {
            index
            for index, mark, value in self._row_numbers(at)
            if not self._is_year(at, index)
            and self._column(index, mark).adds_up(value, start, end, rounded=rounded)
        }

    def _is_year(self, at: int, index: int) -> bool:
        return all(is_year(self._rows[near].cells[index]) for near in (at, at - 1 if at else 1))

    def _is_sure(self, at: int, spans: list[tuple[int, int]]) -> bool:
        """Whether a labelled row that holds a sum is surely a total.

        "Total Recall" or "All Saints" may hold one by chance.
        """
        cells = self._rows[at].cells
        if at == self._end - 1 or any(is_total_label(cell, alone=True) for cell in cells):
            return True
        numeric = {index for index, _, _ in self._row_numbers(at) if not self._is_year(at, index)}
        exact = max(len(self._summed_columns(at, *span, rounded=False)) for span in spans)
        return exact * 2 >= len(numeric) and not any(str(cell).lower().startswith("all ") for cell in cells)

    def _is_doubtful(self, at: int) -> bool:
        """Whether a labelled row that holds no sum may still be a total.

        Its numbers may be out of date, or cover other rows too.
        """
        cells, figures = self._rows[at].cells, self._row_numbers(at)
        if at not in (0, self._end - 1) and not any(is_total_label(cell, alone=True) for cell in cells):
            return False
        if not figures:
            return at == self._end - 1 and any(is_total_label(cell, alone=True) for cell in cells)
        return (at == self._end - 1 and self._has_blank_names(at)) or any(
            value > max(self._column(index, mark).present, default=math.inf) and not self._is_year(at, index)
            for index, mark, value in figures
        )

    def _statistic(self, at: int) -> Callable[[list[float]], float] | None:
        labels = (str(cell).lower().strip(" :*") for cell in self._rows[at].cells[:4])
        return next((_STATISTICS[label] for label in labels if label in _STATISTICS), None)

    def _is_statistic(self, at: int) -> bool:
        function = self._statistic(at)
        matches = {
            index
            for index, mark, value in self._row_numbers(at)
            if function and (present := self._column(index, mark).present)
            if _is_rounded(value, function(present))
        }
        # "Max" is also a name, so it needs another summary beside it.
        return bool(matches) and (function not in (min, max) or len(self._skipped) > 1)

    def _has_blank_names(self, at: int) -> bool:
        """Whether the row is empty in a column of names or dates that the rows above all fill."""
        above = [row.cells for row in self._rows[max(0, at - 20) : at]]
        return any(
            cell == "" and all(cells[i] != "" and cell_kind(cells[i]) != "number" for cells in above)
            for i, cell in enumerate(self._rows[at].cells)
        )

    def _is_unlabelled_total(self, at: int) -> bool | None:
        """Whether the last row is a total, though no word says so. None if it may be one."""
        cells = self._rows[at].cells
        blank = cells[0] == "" and all(row.cells[0] != "" for row in self._rows[:at])
        if blank or self._has_blank_names(at):
            if self._summed_columns(at, 0, at, rounded=False):
                return True if not any(c != "" and cell_kind(c) != "number" for c in cells) else None
            return None if self._summed_columns(at, 0, at, rounded=True) else False
        # A quick look at the first rows spares most tables a reading of all their numbers.
        numeric = {index for index, _, _ in self._row_numbers(at) if not self._counts_up(index, at)}
        if not numeric or (at < 3 and len(numeric) < 2) or not any(self._exceeds(at, i) for i in numeric):
            return False
        sums = self._summed_columns(at, 0, at, rounded=False) & numeric
        return None if sums == numeric or (len(sums) > 1 and at > 2) else False

    def _first_values(self, index: int, at: int) -> list[float]:
        return [_numeric_value(row.cells[index], ".") or 0 for row in self._rows[: min(at + 1, 50)]]

    def _counts_up(self, index: int, at: int) -> bool:
        """Whether a column goes in even steps. In 1, 2, 3, the last value is a sum only by chance."""
        return len({right - left for left, right in pairwise(self._first_values(index, at))}) == 1

    def _exceeds(self, at: int, index: int) -> bool:
        first = [value for value in self._first_values(index, at - 1) if value]
        totals = [value for i, _, value in self._row_numbers(at) if i == index]
        return len(first) > 1 and (
            min(first) < 0 or max(totals) >= sum(first) * (1 - 1e-9) or min(totals) < max(totals)
        )
