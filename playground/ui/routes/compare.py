"""The routes of the Compare tab."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from playground.diagnosis.findings import findings
from playground.errors import UsageError
from playground.service.resend import narrow_to_resent_call
from playground.ui.routes import Empty, Pixels, inspector_router
from playground.ui.views.compare import (
    LETTERS,
    BudgetPlotsView,
    CompareView,
    GraphPlotsView,
    Plots,
    StepDiffView,
    compare_version,
    compare_view,
    plots_view,
    step_diff_view,
    with_threads,
)
from storage import Store
from storage.records import Run, Trace


def compare_routes(store: Store) -> APIRouter:
    router = inspector_router()

    def find_runs(ids: str) -> list[Run]:
        names = list(dict.fromkeys(filter(None, map(str.strip, ids.split(",")))))
        if not 2 <= len(names) <= len(LETTERS):
            raise UsageError(f"A comparison takes two to four different runs, not {len(names)}.")
        return list(map(store.runs.get, names))

    def traces(runs: list[Run]) -> list[Trace]:
        return narrow_to_resent_call([store.trace(run.id) for run in runs])

    @router.get("/compare")
    def compare(ids: str, known: str = "") -> CompareView | Empty:
        """Compare the runs, unless `known` shows that the page is up to date."""
        runs = find_runs(ids)
        if compare_version(runs) == known:
            return {}
        if any(run.origin == "resend" for run in runs):  # Findings are of whole runs.
            view = compare_view(traces(runs))
            view["version"] = compare_version(runs)
            return view
        compared = traces(runs)
        return with_threads(store, compare_view(compared, partial(findings, store)), compared)

    @router.get("/compare-plots")
    def plots(
        ids: str, kind: Plots, pixels: Pixels = 500, whole: bool | None = None
    ) -> BudgetPlotsView | GraphPlotsView:
        return plots_view(traces(find_runs(ids)), kind, pixels, whole)

    @router.get("/compare-step")
    def step(ids: str, numbers: Annotated[str, Query(pattern=r"^[0-9]{1,9}(,[0-9]{1,9})*$")]) -> StepDiffView:
        runs, steps = find_runs(ids), list(map(int, numbers.split(",")))
        if len(steps) != len(runs):
            raise UsageError("Give one step number for each run, or 0 for none.")
        return step_diff_view(store, [run.id for run in runs], steps)

    return router
