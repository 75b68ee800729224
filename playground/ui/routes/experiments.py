"""The routes of the Experiments tab."""

from dataclasses import replace
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator

from playground import datasets
from playground.errors import UsageError
from playground.experiments import grid, runner
from playground.experiments.preflight import forecast, problems
from playground.models.catalog import destination, split_name
from playground.results import experiments_in_words, study_of
from playground.results.labels import settings_in_words
from playground.runtime.spec import plain_name
from playground.service.playground import Playground
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS
from playground.ui.chosen_model import FormModelRequest, form_model, refuse_script
from playground.ui.routes import Empty, Started, inspector_router
from playground.ui.views.debug import ModelChoice, model_choices, own_model_choice
from storage import maintenance
from storage.experiments import Cell, Design, Experiment
from storage.records import AGENT_PREFIX

CheckedGrid = Annotated[grid.Grid, BeforeValidator(grid.read_grid)]


class ExperimentRequest(BaseModel):
    values: CheckedGrid
    keys: list[tuple[str, str | None, str]]
    """A model, its base URL and its API key, for each key that was typed."""


class RenameRequest(BaseModel):
    name: str


class DraftModel(BaseModel):
    label: str
    model: str
    base_url: str | None = None


class ExperimentDraft(BaseModel):
    """What has been typed and ticked in the form, kept so that a reload loses nothing."""

    tasks: str | None = None
    inputs: dict[str, str] = {}
    ticks: dict[str, list[str]] = {}
    models: list[DraftModel] | None = None
    """None until the user ticks models here; the Playground tab's model is used till then."""


class ExperimentChoicesView(TypedDict):
    """What the form offers, and its saved draft."""

    agents: dict[str, str]
    own_model: ModelChoice
    strategies: dict[str, str]
    memories: dict[str, str]
    tools: list[str]
    models: list[ModelChoice]
    usual: bool
    saved: list[str]
    draft: ExperimentDraft | None


class ForecastView(TypedDict):
    text: str
    problems: tuple[str, ...]
    settings: list[str]


class ExperimentView(TypedDict):
    """The experiment that is open, with its progress."""

    id: str
    created: float
    name: str
    size: int
    status: str
    error: str | None
    recording: bool
    progress: str
    share: float
    again: str | None
    """The text of the button that carries it on, if there is anything left to run."""
    cap: float | None
    servers: list[tuple[str, str | None, str]]
    """A model, its base URL and the server's name, for each server that may need a key."""


class ExperimentListView(TypedDict):
    all: list[Experiment]
    shown: ExperimentView | None


def experiment_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = inspector_router()
    store = playground.store

    def design(task_set: str, values: grid.Grid) -> Design:
        refuse_script(values.judge, launch.get("model"))
        made = grid.design_of(store, values, datasets.find(store, task_set))
        for setting in made.settings:
            for name in ("model", "user_model"):
                refuse_script(setting.spec[name], launch.get("model"))
        return made

    def worker_for(made: Design, keys: list[tuple[str, str | None, str]]) -> runner.Worker:
        forecast(store, made)
        for model, base_url, key in keys:
            playground.key_for(model, base_url, key)
        for index, setting in enumerate(made.settings):
            if setting.spec["strategy"].startswith(AGENT_PREFIX):
                playground.check(grid.spec_of(made, Cell(index, 0, 0), "check"))
        return runner.local_worker(playground, made)

    @router.post("/experiment-choices")
    def choices(body: FormModelRequest) -> ExperimentChoicesView:
        """List what the form offers. If `usual` is true, the first model is the Playground form's."""
        try:
            usual = form_model(store, launch, body.chosen)
            split_name(usual["model"])
        except UsageError:
            usual = {}
        draft = store.state.get("experiment form")
        return {
            "agents": {command.strategy: command.name for command in playground.agents},
            "own_model": own_model_choice(playground.agents.base_url),
            "strategies": {name: method.label for name, method in STRATEGIES.items()},
            "memories": {name: method.label for name, method in MEMORIES.items()},
            "tools": list(TOOLS),
            "models": model_choices(store, usual),
            "usual": bool(usual),
            "saved": store.saved.names(),
            "draft": ExperimentDraft.model_validate(draft) if draft else None,
        }

    @router.post("/experiment-draft")
    def save_draft(draft: ExperimentDraft) -> Empty:
        store.state.put("experiment form", draft.model_dump())
        return {}

    @router.post("/forecast")
    def show_forecast(task_set: str, values: grid.Grid) -> ForecastView:
        made = design(task_set, values)
        made = replace(made, settings=settings_in_words(made.settings))
        return {
            "text": str(forecast(store, made)),
            "problems": problems(store, made),
            "settings": [setting.label for setting in made.settings],
        }

    @router.post("/experiment")
    def start(task_set: str, body: ExperimentRequest) -> Started:
        made = design(task_set, body.values)
        worker = worker_for(made, body.keys)
        runner.ExperimentJob(store, id := runner.create(store, made), worker, then_measure=True).start()
        return {"id": id}

    @router.get("/experiments")
    def list_experiments(id: str = "") -> ExperimentListView:
        found, wanted = experiments_in_words(store), id and store.experiments.get(id).id
        if not (shown := next((one for one in found if wanted in ("", one.id)), None)):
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
        called = [(*server, destination(*server)) for server in grid.servers(made)] if again else []
        return {
            "all": found,
            "shown": {
                "id": shown.id,
                "created": shown.created,
                "name": shown.name,
                "size": shown.size,
                "status": shown.status,
                "error": shown.error,
                "recording": shown.recording,
                "progress": text,
                "share": share,
                "again": again,
                "cap": made.cap,
                "servers": called,
            },
        }

    @router.post("/rename-experiment")
    def rename(id: str, body: RenameRequest) -> Empty:
        store.experiments.rename(id, plain_name(body.name))
        return {}

    @router.post("/stop-experiment")
    def stop(id: str) -> Empty:
        store.experiments.request_stop(id)
        return {}

    @router.post("/resume-experiment")
    def resume(id: str, body: ExperimentRequest) -> Empty:
        made = grid.with_limits(store.experiments.design(id), body.values)
        worker = worker_for(made, body.keys)
        runner.reopen(store, id, made)
        runner.ExperimentJob(store, id, worker, then_measure=True).start()
        return {}

    @router.post("/delete-experiment")
    def delete(id: str) -> Empty:
        runner.delete(store, id)
        maintenance.reclaim(store.db)
        return {}

    return router
