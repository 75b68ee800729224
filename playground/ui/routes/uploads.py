"""The routes of the Your files screen, and the replies that every upload shares."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, NotRequired, TypedDict

from fastapi import APIRouter, Header, Request
from fastapi.responses import StreamingResponse

from playground.errors import UsageError
from playground.loaders.databases import TablePreview
from playground.loaders.review import Question, Review, parse_answers
from playground.parsing.text_files import NotText, decode_text
from playground.service import uploads
from playground.ui.routes import Empty, Number, inspector_router
from storage import Store, StoreError
from storage.database import explain_storage_error
from storage.uploads import Upload


class ReviewView(TypedDict):
    """The questions and notes that reading a file raised, and the `problem` if it cannot be read."""

    questions: list[Question]
    notes: list[str]
    problem: NotRequired[str]
    tables: NotRequired[list[TablePreview]]


class Stage(TypedDict, total=False):
    """One line of an upload's reply: its progress, or how it ended."""

    activity: str
    progress: float | None
    done: bool
    error: str | None
    review: ReviewView
    stored: dict[str, str]
    """The `kind` and `name` of an upload, for the form to pick."""
    runs: tuple[str, ...]
    """The runs that an import stored."""
    refused: tuple[str, ...]
    """Why each of a folder's bad files could not be imported."""


class UploadsView(TypedDict):
    uploads: list[Upload]
    suffixes: dict[str, tuple[str, ...]]


class FileText(TypedDict):
    text: str


def review_view(review: Review, error: UsageError | None = None) -> ReviewView:
    """Show a review. If a question is open, the page points to it and not to the command line's flag."""
    view: ReviewView = {"questions": list(review.questions.values()), "notes": review.notes}
    if error:
        view["problem"] = "Answer the question above." if review.waits else str(error)
    return view


def stream_stages(stages: Iterator[Stage]) -> StreamingResponse:
    """Reply with a line of JSON for each stage. The last line has `done` or an `error`."""

    def lines() -> Iterator[str]:
        try:
            yield from (json.dumps(stage, default=asdict) + "\n" for stage in stages)
        except (UsageError, StoreError) as error:
            yield json.dumps(Stage(error=str(error))) + "\n"
        except sqlite3.Error as error:
            yield json.dumps(Stage(error=explain_storage_error(error))) + "\n"

    return StreamingResponse(lines(), media_type="text/plain")


def upload_routes(store: Store) -> APIRouter:
    router = inspector_router("/uploads")

    @router.get("")
    def browse() -> UploadsView:
        return {"uploads": store.uploads.all(), "suffixes": uploads.SUFFIXES}

    @router.get("/check")
    def check(name: str, size: int) -> Empty:
        """Check a file's size first, because a browser reads no refusal until it has sent the whole file."""
        uploads.check_size(name, size)
        return {}

    @router.post("/add")
    async def add(
        request: Request,
        content_length: Annotated[int, Header()],
        name: str,
        set: str | None = None,
        assume: str = "",
        preview: bool = False,
    ) -> StreamingResponse:
        """Store a file. If its questions must be answered first, the last stage has `review`."""
        uploads.check_size(name, content_length)
        review = Review(parse_answers(assume.split()))
        data = await request.body()

        def stages() -> Iterator[Stage]:
            steps = uploads.upload(store, set, name, data, review, preview=preview, replace=False)
            try:
                while True:
                    activity, progress = next(steps)
                    yield {"activity": activity, "progress": progress}
            except StopIteration as finished:
                yield {"done": True, "stored": finished.value._asdict()}
            except uploads.Unconfirmed as held:
                yield {"done": True, "review": {**review_view(review), "tables": held.tables}}
            except UsageError as error:
                if not review.questions:
                    raise
                yield {"done": True, "review": review_view(review, error)}

        return stream_stages(stages())

    @router.post("/text")
    async def text(request: Request, content_length: Annotated[int, Header()], name: str) -> FileText:
        """Returns a file's text for a form to show, since a browser reads every file as UTF-8."""
        uploads.check_size(name, content_length)
        try:
            return {"text": decode_text(await request.body())}
        except NotText as error:
            raise UsageError(f"Cannot read {name}: {error}") from None

    @router.post("/delete")
    def delete(id: Number) -> Empty:
        store.uploads.delete(id)
        return {}

    return router
