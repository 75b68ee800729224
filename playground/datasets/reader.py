"""Turns a task file into a task set whose settings have been checked."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from string import ascii_uppercase
from typing import Any
from unicodedata import normalize

from playground.datasets import benchmarks, formats
from playground.datasets.answers import AnswerCell, normalize_answers, split_answers, value_text
from playground.datasets.conversations import read_conversation
from playground.datasets.formats import (
    MAX_BYTES,
    ColumnsNeeded,
    Record,
    TaskFile,
    assign_roles,
    option_columns,
    role_of,
)
from playground.datasets.multiple_choice import add_options
from playground.errors import UsageError
from playground.loaders.review import AnswerNeeded, Review, UnreadableFile, checked_file, list_first, quote
from playground.parsing import loose_json
from playground.parsing.expected_calls import parse_expected_calls
from playground.runtime.spec import MAX_TASK_CHARACTERS, normalize_name
from playground.scoring.settings import check_scorer, parse_scorer, with_scorer
from playground.service.registry import TOOLS
from playground.service.specs import read_spec
from storage.experiments import Task, TaskSet
from storage.records import storable

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".txt", ".gz")
_CALL_ORDERS = {"any": "any", "any-order": "any", "in-order": "in order", "ordered": "in order"}
Columns = Mapping[str, str | None]


def read(
    name: str,
    data: bytes,
    columns: Columns | None = None,
    scorer: str | None = None,
    review: Review | None = None,
) -> TaskSet:
    """Reads a file of tasks. Pasted text has a name that ends in .txt.

    `scorer`, such as "number:2%", takes the place of the file's. `review` settles what is ambiguous, and is
    told what was left out or assumed.
    """
    columns, review = columns or {}, review or Review()
    return build_task_set(name, open_task_file(name, data, columns, review), columns, scorer, review)


def open_task_file(name: str, data: bytes, columns: Columns, review: Review) -> TaskFile:
    with checked_file(name, data, SUFFIXES, MAX_BYTES) as suffix:
        task_file = formats.parse_task_file(
            name, suffix, data, [label for label in columns.values() if label], review
        )
        if not task_file.records:
            raise UnreadableFile(
                "it has no tasks. It needs a row of column names and at least one row below."
            )
        return task_file


def build_task_set(
    name: str, task_file: TaskFile, columns: Columns, scorer: str | None, review: Review
) -> TaskSet:
    if scorer:
        parse_scorer(scorer)  # An error in the scorer must not be blamed on the file.
    file, tasks = PurePath(name).name, dict[str, Task]()
    try:
        about, records = _records_by_role(task_file, columns, scorer, review)
        for number, (place, values) in enumerate(records, 1):
            try:
                task = _build_task(number, values, scorer)
            except UsageError as error:
                named = isinstance(id := values.get("id"), str | int) and f" (task {str(id)[:40]})"
                raise UnreadableFile(f"{place}{named or ''}: {error}") from None
            if tasks.setdefault(task.id, task) is not task:
                raise UnreadableFile(f"{place} repeats the id {task.id[:40]!r}. Give each task its own.")
    except ColumnsNeeded as error:
        header = None if any(map(role_of, task_file.labels)) else review.questions.get("header")
        hint = " If that row is a task, use --assume header=no." if header and header.answer == "yes" else ""
        raise ColumnsNeeded(f"Cannot read {file}: {error}{hint}") from None
    except (UnreadableFile, AnswerNeeded) as error:
        raise UsageError(f"Cannot read {file}: {error}") from None
    stem = PurePath(re.sub(r"(?i)\.gz$", "", file)).stem
    return TaskSet(storable(stem), tuple(tasks.values()), storable(about or f"From {file}."))


def with_set_scorer(tasks: TaskSet, scorer: str | None) -> TaskSet:
    """Returns the set with every task under this scorer, or unchanged if there is none."""

    def rescore(task: Task) -> Task:
        try:
            return replace(task, settings=validate_settings(with_scorer(task.settings, scorer)))
        except UsageError as error:
            raise UsageError(f"Task {task.id} of {tasks.name}: {error}") from None

    return replace(tasks, tasks=tuple(map(rescore, tasks.tasks))) if scorer else tasks


def needs_judge(task: Task) -> bool:
    scorer = (task.settings.get("scoring") or {}).get("scorer")
    return bool(task.settings.get("judge_rubric")) or scorer == "judge"


def with_judge(tasks: TaskSet, model: str | None) -> TaskSet:
    """Returns the set with this model as the judge of its rubrics, and of answers that ask for one."""

    def judged(task: Task) -> Task:
        scoring = task.settings.get("scoring") or {}
        if not needs_judge(task):
            return task
        return replace(task, settings=task.settings | {"scoring": scoring | {"model": model}})

    return replace(tasks, tasks=tuple(map(judged, tasks.tasks))) if model else tasks


def validate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Checks a task's settings and returns them as they are stored. Raises UsageError."""
    check_scorer(spec := read_spec(settings))
    return {"expected": None} | spec.model_dump(mode="json", exclude_unset=True)


def _records_by_role(
    task_file: TaskFile, columns: Columns, scorer: str | None, review: Review
) -> tuple[str, list[Record]]:
    """Returns the set's description, and its records keyed by role.

    Each record's `expected` is a list of the right answers.
    """
    if not any(columns.values()) and (benchmark := benchmarks.detect_benchmark(task_file)):
        title, convert = benchmark
        records = []
        for place, values in task_file.records:
            try:
                records.append(Record(place, convert({normalize_name(k): v for k, v in values.items()})))
            except (KeyError, TypeError, ValueError, AttributeError):
                raise UnreadableFile(f"{place} is not laid out as the tasks of {title} are.") from None
        split_answers(records, "answers", False, scorer, review)
        return f"{title}, as its authors publish it.", records
    task_file = _with_choices(task_file, columns)
    roles = assign_roles(task_file.labels, columns, task_file.place)
    if unused := [quote(label, 30) for label in task_file.labels if label not in roles.values()]:
        review.note(f"Columns that are not used: {list_first(unused, 10)}.")
    records = [
        Record(place, {role: values[label] for role, label in roles.items() if label in values})
        for place, values in task_file.records
    ]
    split_answers(records, roles.get("expected", ""), task_file.separator is not None, scorer, review)
    add_options(records, review)
    _normalize_records(
        [record for record in records if "choices" not in record.values], scorer, task_file.separator, review
    )
    return task_file.about, records


def _with_choices(task_file: TaskFile, columns: Columns) -> TaskFile:
    """Joins columns such as A, B, C and D into one column of choices."""
    chosen = {normalize_name(label) for label in columns.values() if label}
    options = option_columns([label for label in task_file.labels if normalize_name(label) not in chosen])
    if not options or "choices" in map(role_of, task_file.labels):
        return task_file
    records = []
    for place, values in task_file.records:
        pairs = zip(ascii_uppercase, (values.get(label) for label in options), strict=False)
        own = {letter: option for letter, option in pairs if option not in (None, "")}
        records.append(Record(place, values | {"choices": own}))
    labels = [label for label in task_file.labels if label not in options]
    return replace(task_file, labels=[*labels, "choices"], records=records)


def _normalize_records(
    records: list[Record], scorer: str | None, separator: str | None, review: Review
) -> None:
    answers, tolerances = [], []
    for place, values in records:
        tolerance = values.get("tolerance")
        name = scorer or str(values.get("scorer") or ("number" if tolerance else "auto"))
        name, task = normalize_name(name.partition(":")[0]), str(values.get("task"))
        answers.append([AnswerCell(text, place, task, name) for text in values["expected"]])
        tolerances.append(
            [AnswerCell(tolerance, place, task, "number")] if isinstance(tolerance, str) else []
        )
    normalize_answers([value for some in (*answers, *tolerances) for value in some], separator, review)
    for (_, values), own, tolerance in zip(records, answers, tolerances, strict=True):
        values["expected"] = [value.text for value in own]
        if tolerance:
            values["tolerance"] = tolerance[0].text


def _build_task(number: int, values: dict[str, Any], scorer: str | None) -> Task:
    file_scorer, tolerance = (value_text(values.get(role), role) for role in ("scorer", "tolerance"))
    answers = list(dict.fromkeys(filter(None, values["expected"]))) or [""]
    if joiner := {"pattern": "|", "tests": "\n"}.get(normalize_name(scorer or file_scorer)):
        answers = [joiner.join(answers)]
    if (length := max(map(len, answers))) > MAX_TASK_CHARACTERS:
        raise UsageError(
            f"The expected answer has {length:,} characters; the limit is {MAX_TASK_CHARACTERS:,}."
        )
    settings: dict[str, Any] = read_conversation(values) | {"expected": answers[0]}
    if answers[1:]:
        settings["also_accepted"] = answers[1:]
    for role in ("scoring", "passages", "files", "mocks"):
        if values.get(role):
            settings[role] = _parse_nested(role, values[role])
    settings |= _checks(values)
    if tools := _tool_names(values, "tools"):
        settings["tools"] = tools
    if file_scorer and "model" in parse_scorer(file_scorer):
        raise UsageError("A file cannot name the judge's model. Write judge, and name it with the scorer.")
    if tolerance and normalize_name(file_scorer) in ("", "number"):
        file_scorer = f"number:{tolerance}"
    if not scorer or (file_scorer and parse_scorer(file_scorer)["scorer"] == parse_scorer(scorer)["scorer"]):
        settings = with_scorer(settings, file_scorer)
    settings = validate_settings(with_scorer(settings, scorer))
    id = value_text(values.get("id"), "id")
    right_tools, forbidden = _tool_names(values, "right_tools"), _tool_names(values, "forbidden")
    return Task(id or str(number), settings, right_tools, forbidden, numbered=not id)


def _checks(values: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings in a task's columns of checks. The error for a malformed one names its column."""
    settings: dict[str, Any] = {}
    for role in formats.CHECK_ROLES:
        try:
            if (value := _parse_check(role, values)) is not None:
                read_spec({"task": "?", role: value})
                settings[role] = value
        except UsageError as error:
            raise UsageError(f"In the column '{role.replace('_', ' ')}': {error}") from None
    if settings.get("call_order") == "in order" and "expected_calls" not in settings:
        del settings["call_order"]  # It is often filled down a whole column.
    forbidden = set(map(normalize_name, _tool_names(values, "forbidden")))
    for call in settings.get("expected_calls", ()):
        if normalize_name(call.name) in forbidden:
            raise UsageError(f"The column 'expected calls' has {call.name}, which the task also forbids.")
    return settings


def _parse_check(role: str, values: dict[str, Any]) -> Any:
    value = formats.with_numbers(values.get(role))
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if role == "expected_calls":
        return parse_expected_calls(value)
    if role == "tool_effects":
        return loose_json.parsed(value)
    if role == "check_functions":
        return _tool_names(values, role) or None
    texts = value if isinstance(value, list) and role == "judge_rubric" else [value]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError("It must be text.")
    if role == "judge_rubric":
        return storable("\n".join(texts)).strip() or None
    if (order := _CALL_ORDERS.get(normalize_name(value.rstrip(". ")))) is None:
        raise UsageError(f"It must be 'any' or 'in order', not {value[:40]!r}.")
    return order


def _parse_nested(role: str, value: Any) -> Any:
    """Parses a cell as JSON, though one passage may be plain text."""
    if isinstance(value, str):
        try:
            value = loose_json.loads(value)
        except loose_json.TooDeep as error:
            raise UsageError(f"Its {error}.") from None
        except ValueError:
            value = [value]
    if role == "mocks" and isinstance(value, list):
        value = list(map(_with_typed_calls, value))
    elif role == "passages" and isinstance(value, dict):
        value = list(value.items())
    elif role == "passages" and isinstance(value, list):
        value = [("", passage) if isinstance(passage, str) else passage for passage in value]
    return json.loads(storable(json.dumps(value, ensure_ascii=False)))


def _with_typed_calls(mock: Any) -> Any:
    """Restores the numbers in a mock's schema and recorded arguments, without which no call would match."""
    if not isinstance(mock, dict):
        return mock
    return mock | {
        key: formats.with_numbers(mock[key]) for key in ("input_schema", "recorded") if key in mock
    }


def _tool_names(values: dict[str, Any], role: str) -> tuple[str, ...]:
    """Returns the tools named under a role.

    A name that is not registered stays as written: it may be a mock's, or come with a tools file.
    """
    value = values.get(role)
    names = " ".join(map(str, value)) if isinstance(value, list) else value_text(value, role)
    return tuple(
        dict.fromkeys(map(_registered_name, re.findall(r"\w+(?:[.-]\w+)*", normalize("NFKC", names))))
    )


def _registered_name(name: str) -> str:
    with suppress(UsageError):
        return TOOLS.find(name).name
    return name
