"""The JSON routes that the page calls. Only those under `/v1` are a public interface.

A route takes its body as a pydantic model or a dataclass, and returns a `TypedDict`.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Query
from fastapi.routing import APIRoute

Pixels = Annotated[int, Query(ge=100, le=10_000)]
Number = Annotated[int, Query(ge=0, le=10**9)]


class Empty(TypedDict):
    """The reply when there is nothing to say, or when the page's copy is up to date."""


class Started(TypedDict):
    """The id of the run or job that a request started."""

    id: str


class ViewRoute(APIRoute):
    """A route that writes its reply as JSON without validating it first.

    mypy has checked the reply's type already, and validation would copy every row of a long run at each poll.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        options["response_model"] = Any
        super().__init__(path, endpoint, **options)


def inspector_router(prefix: str = "") -> APIRouter:
    """Make a router for the routes under `/inspector`, or under `prefix` inside it."""
    return APIRouter(prefix=f"/inspector{prefix}", route_class=ViewRoute)
