"""What the Compare tab asks for."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from playground.diagnosis.findings import findings
from playground.errors import UsageError
from playground.service.resend import narrowed
from playground.ui.routes.runs import Pixels
from playground.ui.views import View
from playground.ui.views.compare import LETTERS, Plots, compare_view, plots_view, step_view, version
from storage import Store
from storage.records import Run, Trace


def compare_routes(store: Store) -> APIRouter:
    router = APIRouter(prefix="/inspector")

    def named(ids: str) -> list[Run]:
        names = list(dict.fromkeys(filter(None, map(str.strip, ids.split(",")))))
        if not 2 <= len(names) <= len(LETTERS):
            raise UsageError(f"A comparison takes two to four different runs, not {len(names)}.")
        return list(map(store.runs.get, names))

    def traces(runs: list[Run]) -> list[Trace]:
        return narrowed([store.trace(run.id) for run in runs])

    @router.get("/compare")
    def compare(ids: str, known: str = "") -> View:
        runs = named(ids)
        if version(runs) == known:
            return {}
        if any(run.origin == "resend" for run in runs):  # Findings are of whole runs.
            return compare_view(traces(runs)) | {"version": version(runs)}
        return compare_view(traces(runs), partial(findings, store))

    @router.get("/compare-plots")
    def plots(ids: str, kind: Plots, pixels: Pixels = 500, whole: bool | None = None) -> View:
        return plots_view(traces(named(ids)), kind, pixels, whole)

    @router.get("/compare-step")
    def step(ids: str, numbers: Annotated[str, Query(pattern=r"^[0-9]{1,9}(,[0-9]{1,9})*$")]) -> View:
        runs, steps = named(ids), list(map(int, numbers.split(",")))
        if len(steps) != len(runs):
            raise UsageError("Give one step number for each run, or 0 for none.")
        return step_view(store, [run.id for run in runs], steps)

    return router
