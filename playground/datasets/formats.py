"""Reads a task file as records, and finds its header and which column holds what."""

import gzip
import io
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from pathlib import PurePath
from string import ascii_uppercase
from typing import Any, NamedTuple

from playground.errors import UsageError
from playground.loaders import grids, layout
from playground.loaders.cells import cell_kind
from playground.loaders.grids import Cell, Row
from playground.loaders.review import Review, UnreadableFile, without_fence
from playground.loaders.totals import is_total_label
from playground.parsing import loose_json
from playground.parsing.text_files import decode_text
from playground.runtime.spec import normalize_name

COLUMN_NAMES = {
    "task": ("task", "tasks", "question", "questions", "prompt", "input", "problem", "puzzles"),
    "expected": ("expected", "expected-answer", "expected-output", "answer", "answers", "target"),
    "also_accepted": ("also-accepted", "aliases", "answer-aliases", "alternative-answers"),
    "choices": ("choices", "options", "answer-choices"),
    "id": ("id", "task-id"),
    "scorer": ("scorer",),
    "tolerance": ("tolerance",),
    "right_tools": ("right-tools",),
    "forbidden": ("forbidden", "forbidden-tools"),
    "expected_calls": ("expected-calls", "expected-call", "expected-tool-calls", "expected-actions"),
    "call_order": ("call-order",),
    "judge_rubric": ("judge-rubric",),
    "tool_effects": ("tool-effects",),
    "check_functions": ("check-functions",),
    "tools": ("tools",),
    "passages": ("passages", "documents"),
    "files": ("files",),
    "mocks": ("mocks",),
    "earlier": ("earlier",),
    "turns": ("turns",),
    "simulated_user": ("simulated-user",),
}
CHECK_ROLES = ("expected_calls", "call_order", "judge_rubric", "tool_effects", "check_functions")
"""The columns that judge what a run does. A file with one of them needs no expected answers."""
OTHER_EXPECTED = (
    *("accepted-answers", "acceptable-answers", "correct-answers", "golden-answers", "correct-answer"),
    *("answerkey", "answer-key", "answer-index", "answer-idx"),
)
"""Names of the expected answer, best first, that count if no column has one of the usual names."""
OTHER_EXPECTED_OF_CHOICES = ("label", "correct", "correct-option", "gold")
ROLES = {name: role for role, names in COLUMN_NAMES.items() for name in names}
_CHECK_NAMES = [COLUMN_NAMES[role][0] for role in (*CHECK_ROLES, "simulated_user")]
CONVERSATION_ROLES = {"turns", "simulated_user"}
"""The columns that can take the place of `task`."""
CHOOSABLE_ROLES = {"task": "tasks", "expected": "expected answers"}

_SENTENCE_END = re.compile(r"[.?!。？！=]['\"”’)]?$")

MAX_BYTES = 50_000_000
MAX_TASKS = 10_000
ARROW = "=>"
_JSON = re.compile(r'\s*(?:\[\s*[{"]|\{\s*")')


class ColumnsNeeded(UsageError):
    """The user has to say which columns hold the tasks and the expected answers."""


def role_of(label: object) -> str | None:
    return ROLES.get(normalize_name(str(label).rstrip(":?* ")))


def option_columns(labels: Sequence[str]) -> list[str]:
    """The columns that each hold one option of a multiple-choice task, such as A, B and C."""
    pattern = re.compile(r"(?:(?:option|choice)-?)?([a-z])|(?:option|choice)-?(\d)")
    found = {
        match[1] or match[2]: label for label in labels if (match := pattern.fullmatch(normalize_name(label)))
    }
    for keys in ("abcdefghij", "0123456789", "123456789"):
        if len(run := list(takewhile(found.__contains__, keys))) > 1:
            # Columns named a and b are more often the operands of a task.
            return [] if [found[key] for key in run] == ["a", "b"] else [found[key] for key in run]
    return []


def assign_roles(labels: Sequence[str], chosen: Mapping[str, str | None], place: str) -> dict[str, str]:
    """Maps each role to the label of its column. Choosing "" for `expected` says that there is none."""
    listed = ", ".join(repr(label[:40]) for label in labels[:30])
    found: dict[str, list[str]] = {}
    for role, name in chosen.items():
        if role not in CHOOSABLE_ROLES:
            raise UsageError(f"Only the columns of task and expected can be chosen, not {role!r}.")
        if name is not None:
            found[role] = [
                label for label in labels if name and normalize_name(label) == normalize_name(name)
            ]
            if name and not found[role]:
                raise ColumnsNeeded(f"{place} has no column {name!r}. Choose from {listed}.")
    taken, chosen_roles = {label for matches in found.values() for label in matches}, set(found)
    for label in labels:
        if label not in taken and (named_role := role_of(label)) and named_role not in chosen_roles:
            found.setdefault(named_role, []).append(label)
    if "expected" not in found:
        others = OTHER_EXPECTED + OTHER_EXPECTED_OF_CHOICES * ("choices" in found)
        if fits := [
            label
            for name in others
            for label in labels
            if normalize_name(label) == name and label not in taken
        ]:
            found["expected"] = fits[:1]
    for role, matches in found.items():
        if len(matches) > 1:
            fix = (
                "Choose one"
                if role in CHOOSABLE_ROLES and len(set(map(normalize_name, matches))) > 1
                else "Rename one"
            )
            raise ColumnsNeeded(f"{place} has both {matches[0]!r} and {matches[1]!r} for {role}. {fix}.")
    unassigned = [label for label in labels if label not in taken and not role_of(label)]
    for label in unassigned:
        # Ignoring a misspelt check would let wrong runs pass.
        if close := get_close_matches(normalize_name(label), _CHECK_NAMES, 1, 0.88):
            raise UnreadableFile(
                f"{place} has the column {label[:40]!r}. Name it {close[0].replace('-', ' ')!r}."
            )
    if not found.keys().isdisjoint(CHECK_ROLES):
        unassigned = []
    for role, description in CHOOSABLE_ROLES.items() if CONVERSATION_ROLES.isdisjoint(found) else ():
        if not found.get(role) and (role == "task" or (unassigned and role not in chosen_roles)):
            raise ColumnsNeeded(
                f"{place} does not say which column has the {description}. Choose from {listed}."
            )
    return {role: matches[0] for role, matches in found.items() if matches}


def find_header(rows: list[Row]) -> int | None:
    """Returns the index of the row that names a column of tasks, or None.

    Of several such rows, it takes the one with the most known names, since a title may be "Questions".
    """
    opening = [layout.non_empty(row.cells) for row in rows[: layout.MAX_TITLE_ROWS + 1]]
    roles = [set(map(role_of, cells)) - {None} for cells in opening]

    def is_header(at: int) -> bool:
        # A task whose expected answer is the word "input" is not a header.
        has_tasks = "task" in roles[at] or not CONVERSATION_ROLES.isdisjoint(roles[at])
        if not has_tasks or (len(roles[at]) == 1 and any(map(is_sentence, opening[at]))):
            return False
        return len(roles[at]) > 1 or not any(
            len(cells) >= len(opening[at]) and any(map(is_sentence, cells)) for cells in opening[:at]
        )

    found = filter(is_header, range(len(opening)))
    return max(found, key=lambda at: (len(roles[at]), len(opening[at])), default=None)


def split_header(rows: list[Row], chosen: Collection[str], review: Review) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of tasks. `chosen` are the columns that the user named."""
    if (at := find_header(rows)) is None:
        widths = [len(layout.non_empty(row.cells)) for row in rows[: layout.MAX_TITLE_ROWS + 1]]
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
    return (
        bool(_SENTENCE_END.search(text)) and not re.fullmatch(r"[A-Za-z]{2,3}\.", text) and not role_of(text)
    )


def _looks_like_header(row: Row, below: list[Row], chosen: Collection[str]) -> bool | None:
    cells = layout.non_empty(row.cells)
    if {normalize_name(str(cell)) for cell in cells} & set(map(normalize_name, chosen)):
        return True
    if not below or any(is_sentence(cell) or cell_kind(cell) != "text" for cell in cells):
        return False
    starts = {str(layout.non_empty(other.cells)[0]).split()[0] for other in (row, *below[:3])}
    if len(starts) == 1 and " " in str(cells[0]):  # The tasks are made from one template.
        return False
    if all(
        len(str(cell).split()) <= 3 and not re.search(r"[?？]|\d\s*[-+*/×÷^]", str(cell)) for cell in cells
    ):
        return True
    # Long words without a full stop are a task if the tasks below are written in the same way.
    marked = any(is_sentence(cell) for row in below[:20] for cell in row.cells)
    numeric = any(
        all(cell_kind(cell) != "text" for cell in column)
        for column in zip(*(row.cells for row in below[:20]), strict=False)
    )
    return None if marked or numeric else False


class Record(NamedTuple):
    """One task as the file has it: where it is, and its values by column label."""

    place: str
    values: dict[str, Any]


@dataclass(frozen=True)
class TaskFile:
    """A parsed task file, before its columns have been given roles."""

    place: str
    """Where the labels are, such as "line 1"."""
    labels: list[str]
    records: list[Record]
    separator: str | None = None
    """The table's delimiter, "" for Excel, and None for JSON, whose values are taken as they are."""
    about: str = ""


def parse_task_file(name: str, suffix: str, data: bytes, chosen: Collection[str], review: Review) -> TaskFile:
    """Parses a task file of any supported format. `chosen` are the columns that the user picked."""
    if suffix == ".xlsx":
        return _parse_table("", _sheet_of_tasks(data), chosen, review)
    if suffix == ".gz":
        with gzip.open(io.BytesIO(data)) as packed:
            suffix, data = PurePath(name[:-3]).suffix.lower(), packed.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UnreadableFile(
                f"it unpacks to more than {MAX_BYTES / 1e6:g} MB. Split it into smaller files."
            )
    text = decode_text(data)
    if not _JSON.match(text):
        text = without_fence(text, review)
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON.match(text):
        return _parse_json(text)
    if suffix in (".csv", ".tsv") or _is_pasted_table(text):
        separator, rows = grids.read_delimited(text)
        if separator != "," or not _are_split_sentences(text, rows):
            return _parse_table(separator, rows, chosen, review)
    return _parse_task_lines(text)


def _check_task_count(count: int, place: str) -> None:
    if count > MAX_TASKS:
        raise UnreadableFile(f"{place} is past the limit of {MAX_TASKS:,} tasks. Split it into smaller sets.")


def _numbered_lines(text: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            found.append((f"line {number}", line.strip()))
            _check_task_count(len(found), found[-1][0])
    return found


def _is_pasted_table(text: str) -> bool:
    opening = [line for line in text[:20_000].splitlines() if line.strip()][: layout.MAX_TITLE_ROWS + 1]
    cells = [[cell.strip('" ') for cell in re.split(r"[,;\t|]", line)] for line in opening]
    if any(ARROW in line for line in opening):
        return any({"task", "expected"} <= set(map(role_of, row)) for row in cells)
    headed = find_header([grids.Row("", [*row]) for row in cells]) is not None
    return headed or any(all(mark in line for line in opening) for mark in "\t;")


def _are_split_sentences(text: str, rows: list[grids.Row]) -> bool:
    """Whether the commas lie inside tasks, as in "Add 2, then 3.", and divide no columns."""
    cells = [layout.non_empty(row.cells) for row in rows]
    split = [row for row in cells if len(row) > 1]
    return (
        bool(split)
        and (len(split) < len(cells) or not re.search(r",(?! [a-z\d])", text))
        and all(is_sentence(row[-1]) for row in cells)
        and not any(is_sentence(row[0]) for row in split)
    )


def _parse_task_lines(text: str) -> TaskFile:
    pairs = ((place, line.rsplit(ARROW, 1)) for place, line in _numbered_lines(text))
    labels = ["task", "expected"]
    records = [Record(place, dict(zip(labels, map(str.strip, pair), strict=False))) for place, pair in pairs]
    return TaskFile("line 1", labels, records, "\t")


def _sheet_of_tasks(data: bytes) -> list[grids.Row]:
    filled = {title: rows for title, rows in grids.read_sheets(data, as_shown=True).items() if rows}
    headed = {title: rows for title, rows in filled.items() if find_header(rows) is not None} or filled
    if len(headed) > 1:
        first, second, *_ = headed
        raise UnreadableFile(f'both sheet "{first}" and sheet "{second}" may hold the tasks. Keep only one.')
    return next(iter(headed.values()), [])


def _parse_table(separator: str, rows: list[grids.Row], chosen: Collection[str], review: Review) -> TaskFile:
    if not rows:
        return TaskFile("", [], [])
    header, body = split_header(rows, chosen, review)
    first = header or max(body[: layout.MAX_TITLE_ROWS + 1], key=lambda row: len(row.cells) > 1)
    if len(layout.non_empty(first.cells)) > 1 and not (body and str(body[-1].cells[0]).endswith("?")):
        body = layout.without_footnotes([first, *body], review, remarks=False)[1:]
    if separator:
        layout.check_widths([first, *body])
    _check_task_count(len(body), body[MAX_TASKS].place if body[MAX_TASKS:] else "")
    used = sorted({i for row in body for i, cell in enumerate(row.cells) if cell != ""})
    names = (
        {i: str(label) for i, label in enumerate(header.cells) if label != ""}
        if header
        else _default_labels(used, body)
    )
    names |= {i: f"column {i + 1}" for i in used if i not in names}
    task = next((i for i, label in names.items() if role_of(label) == "task"), 0)
    if len(body) > 1 and any(is_total_label(cell, alone=True) for cell in body[-1].cells[: task + 1]):
        layout.note_left_out(review, "totals", [body.pop()])
    records = [Record(where, {names[i]: c for i, c in enumerate(cells) if c != ""}) for where, cells in body]
    return TaskFile(first.place, [names[i] for i in sorted(names)], records, separator)


def _default_labels(used: list[int], rows: list[grids.Row]) -> dict[int, str]:
    """Labels for the columns of a table that has no header, where its layout is a usual one."""
    columns = [[row.cells[i] for row in rows if i < len(row.cells)] for i in used]
    numbered = len(used) > 1 and all(cell_kind(cell) == "number" for cell in columns[0])
    if numbered and any(map(is_sentence, columns[1])):
        labels = ["id", "task", "expected"]
    elif len(used) > 3 and all(re.fullmatch("[A-J]", str(cell)) for cell in columns[-1]):
        labels = ["task", *ascii_uppercase[: len(used) - 2], "expected"]  # As MMLU is published.
    else:
        labels = ["task", "expected"]
    return dict(zip(used, labels, strict=False)) if len(used) <= len(labels) else {}


class NumberText(str):
    """A JSON number, as the file spells it."""


def with_numbers(value: Any) -> Any:
    """Returns a value from `loads` with its numbers as numbers again, as a tool's arguments need them."""
    if isinstance(value, NumberText):
        try:
            return json.loads(value)
        except ValueError:  # More digits than Python converts.
            return str(value)
    if isinstance(value, dict):
        return {key: with_numbers(inner) for key, inner in value.items()}
    return list(map(with_numbers, value)) if isinstance(value, list) else value


def loads(text: str) -> Any:
    """Parses JSON, but keeps numbers as text, since their decimals say how exact an answer must be."""
    try:
        return loose_json.loads(
            text, parse_float=NumberText, parse_int=NumberText, parse_constant=lambda _: None
        )
    except loose_json.TooDeep as error:
        raise UnreadableFile(f"its {error}.") from None


def _parse_json(text: str) -> TaskFile:
    about, defaults = "", {}
    try:
        document = loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise UnreadableFile(f"line {error.lineno} is not valid JSON: {error.msg}.") from None
        items = [(place, _parse_json_line(place, line)) for place, line in _numbered_lines(text)]
    else:
        if isinstance(document, dict):
            key = next(
                (
                    key
                    for key in ("tasks", "data", "Data", "examples", "questions")
                    if isinstance(document.get(key), list)
                ),
                None,
            )
            if key and isinstance(document.get("defaults", {}), dict):
                about, defaults = str(document.get("about", "")), document.get("defaults", {})
            document = document[key] if key else document
        entries = [
            item
            for entry in (document if isinstance(document, list) else [document])
            for item in _flatten_squad(entry)
        ]
        _check_task_count(len(entries), f"item {MAX_TASKS + 1}")
        if len(json.dumps(defaults, ensure_ascii=False)) * len(entries) > MAX_BYTES:
            raise UnreadableFile(
                f"its defaults, copied to each task, come to more than {MAX_BYTES / 1e6:g} MB. "
                "Shorten them, or upload the documents as a set."
            )
        items = [(f"item {number}", item) for number, item in enumerate(entries, 1)]
    records = []
    for place, item in items:
        if not isinstance(item, dict | str):
            raise UnreadableFile(f'{place} is not a task. Write it as {{"task": "…", "expected": "…"}}.')
        values = {"task": item} if isinstance(item, str) else item
        if isinstance(question := values.get("question"), dict) and question.keys() >= {"stem", "choices"}:
            values = values | {"question": question["stem"], "choices": question["choices"]}  # As in ARC.
        records.append(Record(place, defaults | values))
    labels = list(dict.fromkeys(label for record in records for label in record.values))
    return TaskFile(records[0].place if records else "", labels, records, about=about)


def _flatten_squad(entry: Any) -> list[Any]:
    """Returns the tasks of one entry. SQuAD keeps its questions under the paragraphs of an article."""
    try:
        return [{"context": part["context"]} | asked for part in entry["paragraphs"] for asked in part["qas"]]
    except (KeyError, TypeError):
        return [entry]


def _parse_json_line(place: str, line: str) -> Any:
    try:
        return loads(line)
    except json.JSONDecodeError as error:
        raise UnreadableFile(f"{place} is not valid JSON: {error.msg}.") from None
