"""What the Experiments tab asks for, apart from tasks and results."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Body

from playground.experiments import grid, running, servers, tasks
from playground.experiments.forecast import forecast
from playground.experiments.problems import problems
from playground.experiments.results import study_of
from playground.models.catalogue import destination, split_name
from playground.runtime.errors import UsageError
from playground.service.playground import Playground
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS
from playground.ui.chosen_model import form_model
from playground.ui.routes import Chosen
from playground.ui.views import View
from playground.ui.views.editor import model_choices
from storage import upkeep
from storage.experiments import Design

Keys = Annotated[list[tuple[str, str | None, str]], Body()]
"""Each with the model and base URL that it is for."""
Values = Annotated[dict[str, Any], Body()]


def experiment_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = APIRouter(prefix="/inspector")
    store = playground.store

    def design(task_set: str, values: dict[str, Any]) -> Design:
        made = grid.design_of(store, grid.read_grid(values), tasks.find(store, task_set))
        for name in {setting.spec["model"] for setting in made.settings} - {launch.get("model")}:
            if split_name(name)[0] == "script":
                raise UsageError(
                    "A script is a file on this computer, so only the command line can name one."
                )
        return made

    def worker_for(made: Design, keys: list[tuple[str, str | None, str]]) -> running.Worker:
        forecast(store, made)
        for model, base_url, key in keys:
            playground.key_for(model, base_url, key)
        return running.here(playground, made)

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
        running.Running(store, id := running.create(store, made), worker, then_measure=True)
        return {"id": id}

    @router.get("/experiments")
    def listing(id: str = "") -> View:
        found = store.experiments.all()
        if not (shown := store.experiments.get(id) if id else next(iter(found), None)):
            return {"all": [], "shown": None}
        made = store.experiments.design(shown.id)
        text, share = running.progress_text(store, shown, made.at_once)
        outcomes = (
            []
            if shown.status == "running"
            else [t.measures.outcome for t in study_of(store, shown.id).trials]
        )
        missing = share < 1 or "unfinished" in outcomes
        again = "Resume" if missing else "Retry the faults" if "fault" in outcomes else None
        facts = {"progress": text, "share": share, "again": again, "cap": made.cap}
        called = [(*server, destination(*server)) for server in servers.servers(made)] if again else []
        return {"all": list(map(asdict, found)), "shown": asdict(shown) | facts | {"servers": called}}

    @router.post("/stop-experiment")
    def stop(id: str) -> View:
        store.experiments.request_stop(id)
        return {}

    @router.post("/resume-experiment")
    def resume(id: str, values: Values, keys: Keys) -> View:
        made = grid.with_limits(store.experiments.design(id), grid.read_grid(values))
        worker = worker_for(made, keys)
        running.take_up(store, id, made)
        running.Running(store, id, worker, then_measure=True)
        return {}

    @router.post("/delete-experiment")
    def delete(id: str) -> View:
        running.delete(store, id)
        upkeep.reclaim(store.db)
        return {}

    return router
