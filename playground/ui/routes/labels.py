"""The routes that list and change labels and scores."""

from typing import TypedDict

from fastapi import APIRouter
from pydantic import BaseModel

from playground.errors import UsageError
from playground.ui.routes import inspector_router
from storage import Store
from storage.labels import parse_number
from storage.runs import Query
from storage.selection import Facet


class LabelRequest(BaseModel):
    selection: Query
    name: str
    value: str
    """Empty to remove it."""
    score: bool = False


class FacetsView(TypedDict):
    facets: list[Facet]


class Changed(TypedDict):
    runs: int


def label_routes(store: Store) -> APIRouter:
    router = inspector_router("/labels")

    @router.post("/facets")
    def facets(query: Query) -> FacetsView:
        return {"facets": store.runs.facets(query)}

    @router.post("/count")
    def count(query: Query) -> Changed:
        return {"runs": len(store.runs.ids(query))}

    @router.post("/set")
    def set_label(body: LabelRequest) -> Changed:
        """Give a person's label or score to every run of a selection."""
        value: str | float | None = body.value.strip()
        if body.score and value and (value := parse_number(body.value)) is None:
            raise UsageError(f"The score {body.name[:64]!r} is not a number.")
        return {"runs": store.labels.put(store.runs.ids(body.selection), {body.name: value})}

    return router
