"""What the results of an experiment, or of ticked runs, ask for."""

import base64
import json
import re
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from playground.experiments import results as found
from playground.runtime.errors import UsageError
from playground.ui.views import View
from playground.ui.views.result_runs import Pick, picked_view
from playground.ui.views.results import Tab, changes_view, results_view
from storage import Store

MOST_WEIGHT = 1e6


class Asked(BaseModel):
    experiment: str = ""
    runs: list[str] = []
    weights: found.Weights = found.Weights()
    tab: Tab = "success"
    page: int = Field(0, ge=0)
    earlier: str = ""


def result_routes(store: Store) -> APIRouter:
    router = APIRouter(prefix="/inspector")

    def studied(asked: Asked) -> found.Study:
        if not all(0 <= weight <= MOST_WEIGHT for weight in vars(asked.weights).values()):
            raise UsageError(f"A weight is a number from 0 to {MOST_WEIGHT:,.0f}.")
        if asked.experiment:
            return found.study_of(store, asked.experiment)
        if not asked.runs:
            raise UsageError("Choose an experiment, or tick some runs on the Runs tab.")
        return found.study_of_runs(store, asked.runs)

    def earlier_panel(study: found.Study, chosen: str) -> View:
        others = [other for other in store.experiments.all() if other.id != study.experiment_id]
        earlier = found.study_of(store, chosen) if chosen in {other.id for other in others} else None
        return {
            "experiments": [
                {"id": other.id, "name": other.name, "created": other.created} for other in others
            ],
            "changes": earlier and changes_view(found.changes(earlier, study)),
        }

    @router.post("/results")
    def results(asked: Asked, known: str = "") -> View:
        study = studied(asked)
        version = str(hash((study.trials, asked.model_dump_json())))
        if version == known and asked.tab != "earlier":
            return {}
        view = results_view(found.results(study, asked.weights), asked.tab, asked.page) | {"version": version}
        return view | {"panel": earlier_panel(study, asked.earlier)} if asked.tab == "earlier" else view

    @router.post("/results-runs")
    def runs(asked: Asked, pick: Annotated[Pick, Body()]) -> View:
        return picked_view(store, studied(asked), pick, asked.weights)

    @router.post("/results-export")
    @store.db.hiding_secrets()
    def export(asked: Asked, kind: Literal["trials", "settings", "json", "xlsx"]) -> View:
        shown = found.results(studied(asked), asked.weights)
        name = re.sub(r"\W+", "-", shown.study.name).strip("-").lower()[:60] or "results"
        if kind == "json":
            return {
                "name": f"{name}.json",
                "text": json.dumps(found.document(shown), indent=1, ensure_ascii=False),
            }
        if kind == "xlsx":
            return {
                "name": f"{name}-trials.xlsx",
                "base64": base64.b64encode(found.trials_xlsx(store, shown)).decode(),
            }
        table = found.trials_csv(store, shown) if kind == "trials" else found.settings_csv(shown)
        # Excel reads a file as UTF-8 only if it begins with this mark.
        return {"name": f"{name}-{kind}.csv", "text": f"\ufeff{table}"}

    return router
