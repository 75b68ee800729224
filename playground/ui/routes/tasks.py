"""The routes of the task picker."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Request
from pydantic import BaseModel

from playground import datasets
from playground.datasets.reader import build_task_set, open_task_file
from playground.errors import UsageError
from playground.formatting import one_line
from playground.loaders.review import Review, parse_answers
from playground.scoring import settings
from playground.ui.routes.runs import Number
from playground.ui.routes.uploads import review_view
from playground.ui.views import View
from storage import Store
from storage.experiments import Task, TaskSet

PREVIEWED, PAGE = 5, 100


class Reading(BaseModel):
    file: str
    task: str | None = None
    expected: str | None = None
    scorer: str | None = None
    assume: str = ""
    """Answers to the reader's questions, such as "dates=day-first header=no"."""

    def checked(self) -> tuple[dict[str, str | None], str | None, Review]:
        """The columns, the scorer, and a review that holds the answers."""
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
How = Annotated[Reading, Depends()]


def task_routes(store: Store) -> APIRouter:
    router = APIRouter(prefix="/inspector/tasks")

    @router.get("")
    def browse() -> View:
        return {
            "sets": [_summary(one) for one in datasets.known(store).values()],
            "scorers": list(settings.LABELS.items()),
            "suffixes": datasets.SUFFIXES,
            "most_bytes": datasets.MAX_BYTES,
        }

    @router.get("/list")
    def listed(name: str, offset: Number = 0) -> View:
        return {"tasks": [_row(task) for task in datasets.find(store, name).tasks[offset : offset + PAGE]]}

    @router.post("/preview")
    def preview(data: File, how: How) -> View:
        """A fault in the columns or a row comes with the columns, since choosing others may mend it."""
        columns, scorer, review = how.checked()
        view: View = {}
        try:
            sheet = open_task_file(how.file, data, columns, review)
            view["columns"] = sheet.labels
            found = build_task_set(how.file, sheet, columns, scorer, review)
        except UsageError as error:
            return view | review_view(review, error)
        view |= review_view(review)
        return view | _summary(found) | {"tasks": [_row(task) for task in found.tasks[:PREVIEWED]]}

    @router.post("/save")
    def save(data: File, how: How, name: str) -> View:
        columns, scorer, review = how.checked()
        try:
            found = datasets.read(how.file, data, columns, scorer, review)
        except UsageError as error:
            raise UsageError(review_view(review, error)["problem"]) from None
        return _summary(datasets.save(store, found, name))

    @router.post("/add-runs")
    def add_runs(name: Annotated[str, Body()], ids: Annotated[list[str], Body()]) -> View:
        return _summary(datasets.add_runs(store, name, ids))

    @router.post("/delete")
    def delete(name: str) -> View:
        datasets.delete(store, name)
        return {}

    return router


def _summary(found: TaskSet) -> View:
    return {
        "name": found.name,
        "about": one_line(found.about),
        "size": len(found.tasks),
        "unscored": sum(not (t.settings.get("expected") or t.settings.get("scoring")) for t in found.tasks),
        "saved": found.name not in datasets.bundled(),
    }


def _row(task: Task) -> View:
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
    }
    notes += [f"{label}: {', '.join(names)}" for label, names in named.items() if names]
    return {
        "id": one_line(task.id, 14),
        "task": one_line(task.text, 400),
        "expected": one_line(task.settings.get("expected") or scoring.get("rule", ""), 120),
        "notes": " · ".join(filter(None, notes)),
    }
