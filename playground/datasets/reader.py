"""From a file to checked tasks."""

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
from playground.datasets.answers import Value, respell, split_answers, text_of
from playground.datasets.formats import MAX_BYTES as MAX_BYTES
from playground.datasets.formats import ColumnsNeeded, Record, Sheet, assign, option_columns, role_of
from playground.datasets.multiple_choice import add_options
from playground.errors import UsageError
from playground.loaders.review import AnswerNeeded, Refusal, Review, listed, quote, reading
from playground.parsing import loose_json
from playground.runtime.spec import MAX_TASK_CHARACTERS, folded
from playground.scoring.settings import check, named, with_scorer
from playground.service.registry import TOOLS
from playground.service.specs import read_spec
from storage.experiments import Task, TaskSet
from storage.records import storable

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".txt", ".gz")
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
    return tasks_in(name, opened(name, data, columns, review), columns, scorer, review)


def opened(name: str, data: bytes, columns: Columns, review: Review) -> Sheet:
    with reading(name, data, SUFFIXES, MAX_BYTES) as suffix:
        sheet = formats.parse(name, suffix, data, [label for label in columns.values() if label], review)
        if not sheet.records:
            raise Refusal("it has no tasks. It needs a row of column names and at least one row below.")
        return sheet


def tasks_in(name: str, sheet: Sheet, columns: Columns, scorer: str | None, review: Review) -> TaskSet:
    if scorer:
        named(scorer)  # A fault in it is not the file's.
    file, tasks = PurePath(name).name, dict[str, Task]()
    try:
        about, records = _records(sheet, columns, scorer, review)
        for number, (place, values) in enumerate(records, 1):
            try:
                task = _task(number, values, scorer)
            except UsageError as error:
                raise Refusal(f"{place}: {error}") from None
            if tasks.setdefault(task.id, task) is not task:
                raise Refusal(f"{place} repeats the id {task.id[:40]!r}. Give each task its own.")
    except ColumnsNeeded as error:
        header = None if any(map(role_of, sheet.labels)) else review.questions.get("header")
        hint = " If that row is a task, use --assume header=no." if header and header.answer == "yes" else ""
        raise ColumnsNeeded(f"Cannot read {file}: {error}{hint}") from None
    except (Refusal, AnswerNeeded) as error:
        raise UsageError(f"Cannot read {file}: {error}") from None
    stem = PurePath(re.sub(r"(?i)\.gz$", "", file)).stem
    return TaskSet(storable(stem), tuple(tasks.values()), storable(about or f"From {file}."))


def rescored(tasks: TaskSet, scorer: str | None) -> TaskSet:
    def under(task: Task) -> Task:
        try:
            return replace(task, settings=checked(with_scorer(task.settings, scorer)))
        except UsageError as error:
            raise UsageError(f"Task {task.id} of {tasks.name}: {error}") from None

    return replace(tasks, tasks=tuple(map(under, tasks.tasks))) if scorer else tasks


def checked(settings: dict[str, Any]) -> dict[str, Any]:
    check(spec := read_spec(settings))
    return {"expected": None} | spec.model_dump(mode="json", exclude_unset=True)


def _records(sheet: Sheet, columns: Columns, scorer: str | None, review: Review) -> tuple[str, list[Record]]:
    """The records with roles for labels. Each has a list of the right answers as its `expected`."""
    if not any(columns.values()) and (benchmark := benchmarks.recognised(sheet)):
        title, convert = benchmark
        records = []
        for place, values in sheet.records:
            try:
                records.append(Record(place, convert({folded(k): v for k, v in values.items()})))
            except (KeyError, TypeError, ValueError, AttributeError):
                raise Refusal(f"{place} is not laid out as the tasks of {title} are.") from None
        split_answers(records, "answers", False, scorer, review)
        return f"{title}, as its authors publish it.", records
    sheet = _with_choices(sheet, columns)
    roles = assign(sheet.labels, columns, sheet.place)
    if unused := [quote(label, 30) for label in sheet.labels if label not in roles.values()]:
        review.note(f"Columns that are not used: {listed(unused, 10)}.")
    records = [
        Record(place, {role: values[label] for role, label in roles.items() if label in values})
        for place, values in sheet.records
    ]
    split_answers(records, roles.get("expected", ""), sheet.separator is not None, scorer, review)
    add_options(records, review)
    _respell(
        [record for record in records if "choices" not in record.values], scorer, sheet.separator, review
    )
    return sheet.about, records


def _with_choices(sheet: Sheet, columns: Columns) -> Sheet:
    """Joins columns such as A, B, C and D into one column of choices."""
    chosen = {folded(label) for label in columns.values() if label}
    options = option_columns([label for label in sheet.labels if folded(label) not in chosen])
    if not options or "choices" in map(role_of, sheet.labels):
        return sheet
    records = []
    for place, values in sheet.records:
        pairs = zip(ascii_uppercase, (values.get(label) for label in options), strict=False)
        own = {letter: option for letter, option in pairs if option not in (None, "")}
        records.append(Record(place, values | {"choices": own}))
    labels = [label for label in sheet.labels if label not in options]
    return replace(sheet, labels=[*labels, "choices"], records=records)


def _respell(records: list[Record], scorer: str | None, separator: str | None, review: Review) -> None:
    answers, tolerances = [], []
    for place, values in records:
        tolerance = values.get("tolerance")
        name = scorer or str(values.get("scorer") or ("number" if tolerance else "auto"))
        name, task = folded(name.partition(":")[0]), str(values.get("task"))
        answers.append([Value(text, place, task, name) for text in values["expected"]])
        tolerances.append([Value(tolerance, place, task, "number")] if isinstance(tolerance, str) else [])
    respell([value for some in (*answers, *tolerances) for value in some], separator, review)
    for (_, values), own, tolerance in zip(records, answers, tolerances, strict=True):
        values["expected"] = [value.text for value in own]
        if tolerance:
            values["tolerance"] = tolerance[0].text


def _task(number: int, values: dict[str, Any], scorer: str | None) -> Task:
    task, own, tolerance = (text_of(values.get(role), role) for role in ("task", "scorer", "tolerance"))
    answers = list(dict.fromkeys(filter(None, values["expected"]))) or [""]
    if joint := {"pattern": "|", "tests": "\n"}.get(folded(scorer or own)):
        answers = [joint.join(answers)]
    if (length := max(map(len, answers))) > MAX_TASK_CHARACTERS:
        raise UsageError(
            f"The expected answer has {length:,} characters; the limit is {MAX_TASK_CHARACTERS:,}."
        )
    settings: dict[str, Any] = {"task": task, "expected": answers[0]}
    if answers[1:]:
        settings["also_accepted"] = answers[1:]
    for role in ("scoring", "passages", "files", "mocks", "earlier"):
        if values.get(role):
            settings[role] = _nested(role, values[role])
    if tools := _tools(values, "tools"):
        settings["tools"] = tools
    if own and "model" in named(own):
        raise UsageError("A file cannot name the judge's model. Write judge, and name it with the scorer.")
    if tolerance and folded(own) in ("", "number"):
        own = f"number:{tolerance}"
    if not scorer or (own and named(own)["scorer"] == named(scorer)["scorer"]):
        settings = with_scorer(settings, own)
    settings = checked(with_scorer(settings, scorer))
    id = text_of(values.get("id"), "id") or str(number)
    return Task(id, settings, _tools(values, "right_tools"), _tools(values, "forbidden"))


def _nested(role: str, value: Any) -> Any:
    """In a table's cell these are JSON, though one passage or earlier question may be plain text."""
    if isinstance(value, str):
        try:
            value = loose_json.loads(value)
        except loose_json.TooDeep as error:
            raise UsageError(f"Its {error}.") from None
        except ValueError:
            value = [value]
    if role == "passages" and isinstance(value, dict):
        value = list(value.items())
    elif role == "passages" and isinstance(value, list):
        value = [("", passage) if isinstance(passage, str) else passage for passage in value]
    return json.loads(storable(json.dumps(value, ensure_ascii=False)))


def _tools(values: dict[str, Any], role: str) -> tuple[str, ...]:
    """A name that is not registered stays as written: it may be a mock's, or come with a tools file."""
    value = values.get(role)
    names = " ".join(map(str, value)) if isinstance(value, list) else text_of(value, role)
    return tuple(dict.fromkeys(map(_spelt, re.findall(r"\w+(?:[.-]\w+)*", normalize("NFKC", names)))))


def _spelt(name: str) -> str:
    with suppress(UsageError):
        return TOOLS.find(name).name
    return name
