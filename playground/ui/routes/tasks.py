"""The routes of the task picker."""

import json
from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from fastapi import APIRouter, Depends, Header, Request
from pydantic import BaseModel

from playground import datasets
from playground.datasets import from_runs
from playground.datasets.reader import build_task_set, needs_judge, open_task_file
from playground.datasets.sets import add_tasks
from playground.diagnosis.passing import passing_run
from playground.errors import UsageError
from playground.formatting import one_line
from playground.loaders.review import Review, parse_answers
from playground.scoring import settings
from playground.service.specs import read_spec
from playground.service.verdicts import correct_effect
from playground.ui.routes import Empty, Number, inspector_router
from playground.ui.routes.uploads import ReviewView, review_view
from storage import Store
from storage.experiments import Task, TaskSet

PREVIEW_SIZE, PAGE_SIZE = 5, 100


class AddRunsRequest(BaseModel):
    name: str
    ids: list[str]


class AddedRuns(TypedDict):
    name: str
    unchecked: int
    """The number of the set's tasks that have nothing to judge a run by."""


class ToolEffectRequest(BaseModel):
    id: str
    tool: str
    effect: Literal["reads", "changes"]


class TestRequest(BaseModel):
    """A run as a task, after a person's edits."""

    id: str
    name: str
    turns: list[str]
    expected: str
    expected_calls: str
    judge_rubric: str
    mocks: str

    def task(self, store: Store) -> Task:
        draft = from_runs.task_of(store, store.runs.get(self.id), as_test=True)
        return from_runs.edited_task(draft, self.turns, self.model_dump(exclude={"turns"}))


class TestFile(TypedDict):
    text: str


class TestDraft(TypedDict):
    turns: list[str]
    simulated: bool
    expected: str
    expected_calls: str
    judge_rubric: str
    mocks: str
    warning: str


class TaskSetSummary(TypedDict):
    name: str
    about: str
    size: int
    unscored: int
    judged: bool
    simulated: bool
    """Whether any of its tasks needs a model as a judge, and one as the user."""
    saved: bool


class TaskSetsView(TypedDict):
    """The task sets, and what the import dialog accepts."""

    sets: list[TaskSetSummary]
    scorers: list[tuple[str, str]]
    suffixes: Sequence[str]
    most_bytes: int


class TaskRow(TypedDict):
    id: str
    task: str
    expected: str
    notes: str


class TasksView(TypedDict):
    tasks: list[TaskRow]


class UnreadPreview(ReviewView):
    """A file that cannot be read as tasks, though its columns can."""

    columns: Sequence[str]


class TasksPreview(ReviewView, TaskSetSummary, TasksView):
    """The first tasks of a file, before it is saved."""

    columns: Sequence[str]


class FileOptions(BaseModel):
    """The query parameters that say how to read a file of tasks."""

    file: str
    task: str | None = None
    expected: str | None = None
    scorer: str | None = None
    assume: str = ""
    """Answers to the reader's questions, such as "dates=day-first header=no"."""

    def checked(self) -> tuple[dict[str, str | None], str | None, Review]:
        """Return the columns, the scorer, and a review that holds the answers."""
        if self.scorer and settings.without_script(scoring := settings.parse_scorer(self.scorer)) != scoring:
            raise UsageError("A script cannot be named from the page. Name a model as the judge.")
        review = Review(parse_answers(self.assume.split()))
        return {"task": self.task or None, "expected": self.expected}, self.scorer, review


async def _body(request: Request, content_length: Annotated[int, Header()]) -> bytes:
    if content_length > datasets.MAX_BYTES:
        raise UsageError(
            f"The file is larger than {datasets.MAX_BYTES / 1e6:g} MB. Split it into smaller files."
        )
    return await request.body()


File = Annotated[bytes, Depends(_body)]
Options = Annotated[FileOptions, Depends()]


def task_routes(store: Store) -> APIRouter:
    router = inspector_router("/tasks")

    @router.get("")
    def browse() -> TaskSetsView:
        return {
            "sets": [_summary(one) for one in datasets.all_sets(store).values()],
            "scorers": list(settings.LABELS.items()),
            "suffixes": datasets.SUFFIXES,
            "most_bytes": datasets.MAX_BYTES,
        }

    @router.get("/list")
    def list_tasks(name: str, offset: Number = 0) -> TasksView:
        return {
            "tasks": [_row(task) for task in datasets.find(store, name).tasks[offset : offset + PAGE_SIZE]]
        }

    @router.post("/preview")
    def preview(data: File, options: Options) -> TasksPreview | UnreadPreview | ReviewView:
        """Show a file's first tasks. An error comes with the columns, since choosing others may mend it."""
        columns, scorer, review = options.checked()
        sheet = None
        try:
            sheet = open_task_file(options.file, data, columns, review)
            found = build_task_set(options.file, sheet, columns, scorer, review)
        except UsageError as error:
            if sheet is None:
                return review_view(review, error)
            unread: UnreadPreview = {**review_view(review, error), "columns": sheet.labels}
            return unread
        view: TasksPreview = {
            **review_view(review),
            **_summary(found),
            "columns": sheet.labels,
            "tasks": [_row(task) for task in found.tasks[:PREVIEW_SIZE]],
        }
        return view

    @router.post("/save")
    def save(data: File, options: Options, name: str) -> TaskSetSummary:
        columns, scorer, review = options.checked()
        try:
            found = datasets.read(options.file, data, columns, scorer, review)
        except UsageError as error:
            raise UsageError(review_view(review, error)["problem"]) from None
        return _summary(datasets.save(store, found, name))

    @router.post("/add-runs")
    def add_runs(body: AddRunsRequest) -> AddedRuns:
        saved = datasets.add_runs(store, body.name, [_example_for(store, id) for id in body.ids])
        checked = sum(bool(task.forbidden) or read_spec(task.settings).checked for task in saved.tasks)
        return {"name": saved.name, "unchecked": len(saved.tasks) - checked}

    @router.get("/draft")
    def draft(id: str) -> TestDraft:
        run = store.runs.get(id)
        task = from_runs.task_of(store, run, as_test=True).settings
        calls = ",\n".join(f"  {json.dumps(call, ensure_ascii=False)}" for call in task["expected_calls"])
        doubtful = run.correct is False and run.spec.get("expected_calls") is None
        return {
            "turns": [user]
            if (user := task.get("simulated_user"))
            else [*task.get("earlier", ()), task["task"]],
            "simulated": bool(user),
            "expected": task["expected"] or "",
            "expected_calls": f"[\n{calls}\n]" if calls else "[]",
            "judge_rubric": task.get("judge_rubric", ""),
            "mocks": json.dumps(task.get("mocks", []), ensure_ascii=False, indent=2),
            "warning": "These are the calls of a run that went wrong. Correct them." * doubtful,
        }

    @router.post("/add-test")
    def add_test(body: TestRequest) -> TaskSetSummary:
        return _summary(add_tasks(store, body.name, [body.task(store)]))

    @router.post("/test-file")
    def test_file(body: TestRequest) -> TestFile:
        with store.db.hiding_secrets():
            records = [from_runs.file_record(body.task(store))]
        return {"text": json.dumps(records, indent=2, ensure_ascii=False)}

    @router.post("/tool-effect")
    def tool_effect(body: ToolEffectRequest) -> Empty:
        correct_effect(store, body.id, body.tool, body.effect)
        return {}

    @router.post("/delete")
    def delete(name: str) -> Empty:
        datasets.delete(store, name)
        return {}

    return router


def _summary(found: TaskSet) -> TaskSetSummary:
    return {
        "name": found.name,
        "about": one_line(found.about),
        "size": len(found.tasks),
        "unscored": sum(not _has_checks(task) for task in found.tasks),
        "judged": any(map(needs_judge, found.tasks)),
        "simulated": any(task.settings.get("simulated_user") for task in found.tasks),
        "saved": found.name not in datasets.bundled(),
    }


def _has_checks(task: Task) -> bool:
    named = any(map(task.settings.get, ("expected", "scoring", "judge_rubric", "check_functions")))
    return named or bool(task.forbidden) or task.settings.get("expected_calls") is not None


def _row(task: Task) -> TaskRow:
    scoring = task.settings.get("scoring") or {}
    notes = [scoring.get("scorer"), scoring.get("model")]
    if (tolerance := scoring.get("tolerance")) is not None:
        notes.append(f"within {tolerance:g}{'%' * scoring.get('relative', False)}")
    if others := task.settings.get("also_accepted"):
        notes.append(one_line(f"or {'; '.join(others)}", 120))
    if passages := task.settings.get("passages"):
        notes.append(f"documents: {len(passages)}")
    named = {
        "files": task.settings.get("files"),
        "right tools": task.right_tools,
        "forbidden": task.forbidden,
        "checked by": task.settings.get("check_functions"),
    }
    if (calls := task.settings.get("expected_calls")) is not None:
        named["expected calls"] = [one_line(", ".join(call["name"] for call in calls), 120) or "none"]
    if rubric := task.settings.get("judge_rubric"):
        named["rubric"] = [one_line(rubric, 120)]
    notes += [f"{label}: {', '.join(names)}" for label, names in named.items() if names]
    return {
        "id": one_line(task.id, 14),
        "task": one_line(task.text, 400),
        "expected": one_line(task.settings.get("expected") or scoring.get("rule", ""), 120),
        "notes": " · ".join(filter(None, notes)),
    }


def _example_for(store: Store, run_id: str) -> str:
    """A wrong run with no check cannot say what is right, but a run of its task that passed can."""
    run = store.runs.get(run_id)
    lacks_check = run.external and not read_spec(run.spec).checked
    return (passing_run(store, run) if lacks_check else None) or run.id
