"""The routes of the Experiments tab, and of the results of an experiment or of ticked runs."""

import base64
import json
import re
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from playground import datasets
from playground.errors import UsageError
from playground.experiments import grid, runner
from playground.experiments import results as found
from playground.experiments.preflight import forecast, problems
from playground.experiments.results import study_of
from playground.models.catalog import destination, split_name
from playground.service.playground import Playground
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS
from playground.ui.chosen_model import form_model
from playground.ui.routes.runs import Chosen
from playground.ui.views import View
from playground.ui.views.debug import model_choices
from playground.ui.views.results import Pick, Tab, changes_view, picked_view, results_view
from storage import Store, maintenance
from storage.experiments import Design

Keys = Annotated[list[tuple[str, str | None, str]], Body()]
"""Each with the model and base URL that it is for."""
Values = Annotated[dict[str, Any], Body()]


def experiment_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = APIRouter(prefix="/inspector")
    store = playground.store

    def design(task_set: str, values: dict[str, Any]) -> Design:
        made = grid.design_of(store, grid.read_grid(values), datasets.find(store, task_set))
        for name in {setting.spec["model"] for setting in made.settings} - {launch.get("model")}:
            if split_name(name)[0] == "script":
                raise UsageError(
                    "A script is a file on this computer, so only the command line can name one."
                )
        return made

    def worker_for(made: Design, keys: list[tuple[str, str | None, str]]) -> runner.Worker:
        forecast(store, made)
        for model, base_url, key in keys:
            playground.key_for(model, base_url, key)
        return runner.here(playground, made)

    @router.post("/experiment-choices")
    def choices(chosen: Chosen = None) -> View:
        """The first model is the Playground form's, unless that is not filled in and `usual` is false."""
        try:
            usual = form_model(store, launch, chosen)
            split_name(usual["model"])
        except UsageError:
            usual = {}
        return {
            "strategies": {name: method.label for name, method in STRATEGIES.items()},
            "memories": {name: method.label for name, method in MEMORIES.items()},
            "tools": list(TOOLS),
            "models": model_choices(store, usual),
            "usual": bool(usual),
            "saved": store.saved.names(),
            "draft": store.state.get("experiment form"),
        }

    @router.post("/experiment-draft")
    def remember(draft: Values) -> View:
        store.state.put("experiment form", draft)
        return {}

    @router.post("/forecast")
    def look_ahead(task_set: str, values: Values) -> View:
        made = design(task_set, values)
        return {
            "text": str(forecast(store, made)),
            "problems": problems(store, made),
            "settings": [setting.label for setting in made.settings],
        }

    @router.post("/experiment")
    def start(task_set: str, values: Values, keys: Keys) -> View:
        made = design(task_set, values)
        worker = worker_for(made, keys)
        runner.ExperimentRunner(store, id := runner.create(store, made), worker, then_measure=True)
        return {"id": id}

    @router.get("/experiments")
    def listing(id: str = "") -> View:
        found = store.experiments.all()
        if not (shown := store.experiments.get(id) if id else next(iter(found), None)):
            return {"all": [], "shown": None}
        made = store.experiments.design(shown.id)
        text, share = runner.progress_text(store, shown, made.at_once)
        outcomes = (
            []
            if shown.status == "running"
            else [t.measures.outcome for t in study_of(store, shown.id).trials]
        )
        missing = share < 1 or "unfinished" in outcomes
        again = "Resume" if missing else "Retry the faults" if "fault" in outcomes else None
        facts = {"progress": text, "share": share, "again": again, "cap": made.cap}
        called = [(*server, destination(*server)) for server in grid.servers(made)] if again else []
        return {"all": list(map(asdict, found)), "shown": asdict(shown) | facts | {"servers": called}}

    @router.post("/stop-experiment")
    def stop(id: str) -> View:
        store.experiments.request_stop(id)
        return {}

    @router.post("/resume-experiment")
    def resume(id: str, values: Values, keys: Keys) -> View:
        made = grid.with_limits(store.experiments.design(id), grid.read_grid(values))
        worker = worker_for(made, keys)
        runner.take_up(store, id, made)
        runner.ExperimentRunner(store, id, worker, then_measure=True)
        return {}

    @router.post("/delete-experiment")
    def delete(id: str) -> View:
        runner.delete(store, id)
        maintenance.reclaim(store.db)
        return {}

    return router


MAX_WEIGHT = 1e6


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
        if not all(0 <= weight <= MAX_WEIGHT for weight in vars(asked.weights).values()):
            raise UsageError(f"A weight is a number from 0 to {MAX_WEIGHT:,.0f}.")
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
