"""The routes of the Your files tab."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.responses import StreamingResponse

from playground.parsing.text import NotText, decode_text
from playground.runtime.errors import UsageError
from playground.service import uploading
from playground.tools.readers.review import Review, parse_answers
from playground.ui.routes import Number
from playground.ui.stages import staged
from playground.ui.views import View
from playground.ui.views.review import review_view
from storage import Store


def upload_routes(store: Store) -> APIRouter:
    router = APIRouter(prefix="/inspector/uploads")

    @router.get("")
    def browse() -> View:
        return {"uploads": store.uploads.all(), "suffixes": uploading.SUFFIXES}

    @router.get("/check")
    def check(name: str, size: int) -> View:
        """Asked first, because a browser reads no refusal until it has sent the whole file."""
        uploading.check_size(name, size)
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
        """The last stage has `review` if the file is not stored because of its questions."""
        uploading.check_size(name, content_length)
        review = Review(parse_answers(assume.split()))
        data = await request.body()

        def stages() -> Iterator[View]:
            try:
                for activity, progress in uploading.upload(
                    store, set, name, data, review, preview=preview, replace=False
                ):
                    yield {"activity": activity, "progress": progress}
            except uploading.Unconfirmed as held:
                yield {"done": True, "review": review_view(review) | {"tables": held.tables}}
            except UsageError as error:
                if not review.questions:
                    raise
                yield {"done": True, "review": review_view(review, error)}
            else:
                yield {"done": True}

        return staged(stages())

    @router.post("/text")
    async def text(request: Request, content_length: Annotated[int, Header()], name: str) -> View:
        """Returns a file's text for a form to show, since a browser reads every file as UTF-8."""
        uploading.check_size(name, content_length)
        try:
            return {"text": decode_text(await request.body())}
        except NotText as error:
            raise UsageError(f"Cannot read {name}: {error}") from None

    @router.post("/delete")
    def delete(id: Number) -> View:
        store.uploads.delete(id)
        return {}

    return router
