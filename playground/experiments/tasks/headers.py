"""Finds the header of a table of tasks, if it has one, without taking a task for it."""

import re
from collections.abc import Collection

from playground.experiments.tasks.columns import role_of
from playground.runtime.spec import folded
from playground.tools.readers import layout, spellings
from playground.tools.readers.grids import Cell, Row
from playground.tools.readers.review import Review

_END = re.compile(r"[.?!。？！=]['\"”’)]?$")


def named_header(rows: list[Row]) -> int | None:
    """The row that names a column of tasks. Of several, it has most names: a title may be "Questions"."""
    opening = [layout.filled(row.cells) for row in rows[: layout.MAX_TITLE_ROWS + 1]]
    roles = [set(map(role_of, cells)) - {None} for cells in opening]

    def is_header(at: int) -> bool:
        # The "input" that a task expects as its answer names no column.
        if "task" not in roles[at] or (len(roles[at]) == 1 and any(map(is_sentence, opening[at]))):
            return False
        return len(roles[at]) > 1 or not any(
            len(cells) >= len(opening[at]) and any(map(is_sentence, cells)) for cells in opening[:at]
        )

    found = filter(is_header, range(len(opening)))
    return max(found, key=lambda at: (len(roles[at]), len(opening[at])), default=None)


def split_header(rows: list[Row], chosen: Collection[str], review: Review) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of tasks. `chosen` are the columns that the user named."""
    if (at := named_header(rows)) is None:
        widths = [len(layout.filled(row.cells)) for row in rows[: layout.MAX_TITLE_ROWS + 1]]
        at = next((i for i, width in enumerate(widths) if width > 1), 0)
        if not layout.ask_header(review, rows[at], _looks_like_header(rows[at], rows[at + 1 :], chosen)):
            tasks = [row for row in rows[:at] if any(map(is_sentence, row.cells))]
            layout.note_left_out(review, "titles", [row for row in rows[:at] if row not in tasks])
            return None, tasks + rows[at:]
        review.note(f"Read as the header: {rows[at].place} ({rows[at].excerpt}).")
    layout.note_left_out(review, "titles", rows[:at])
    return rows[at], layout.without_repeats(rows[at], rows[at + 1 :], review)


def is_sentence(cell: Cell) -> bool:
    """Whether a cell ends as a sentence does, and is no label such as "No." or "Question?"."""
    text = str(cell)
    return bool(_END.search(text)) and not re.fullmatch(r"[A-Za-z]{2,3}\.", text) and not role_of(text)


def _looks_like_header(row: Row, below: list[Row], chosen: Collection[str]) -> bool | None:
    cells = layout.filled(row.cells)
    if {folded(str(cell)) for cell in cells} & set(map(folded, chosen)):
        return True
    if not below or any(is_sentence(cell) or spellings.kind(cell) != "text" for cell in cells):
        return False
    starts = {str(layout.filled(other.cells)[0]).split()[0] for other in (row, *below[:3])}
    if len(starts) == 1 and " " in str(cells[0]):  # The tasks are made from one template.
        return False
    if all(
        len(str(cell).split()) <= 3 and not re.search(r"[?？]|\d\s*[-+*/×÷^]", str(cell)) for cell in cells
    ):
        return True
    # Long words without a full stop are a task if the tasks below are written in the same way.
    marked = any(is_sentence(cell) for row in below[:20] for cell in row.cells)
    numeric = any(
        all(spellings.kind(cell) != "text" for cell in column)
        for column in zip(*(row.cells for row in below[:20]), strict=False)
    )
    return None if marked or numeric else False
