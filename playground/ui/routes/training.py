"""The routes of the Training tab, and those that record which of the compared runs the user prefers."""

from typing import Any, TypedDict, get_args

from fastapi import APIRouter
from pydantic import BaseModel, field_validator

from playground import datasets
from playground.analysis.attempts import task_key
from playground.errors import UsageError
from playground.extras import extra_command
from playground.results import experiments_in_words
from playground.service.playground import Playground
from playground.traces.exporters import EXPORTS
from playground.training import evaluation, export, jobs, process, texts
from playground.training.job_config import KINDS, SMALLEST_MODEL, FromRuns, Settings, read_settings
from playground.training.process import ToolformerSession
from playground.ui.chosen_model import refuse_script
from playground.ui.routes import Empty, Started, inspector_router
from playground.ui.views.debug import ModelChoice, model_choices
from playground.ui.views.training import CallsView, TrainingView, calls_view, training_view
from storage.records import OWN_MODEL, storable


class TrainRequest(BaseModel):
    values: Settings
    text: str | None = None
    """The user's own text, for Toolformer."""

    @field_validator("values", mode="before")
    @classmethod
    def _read(cls, values: object) -> object:
        """Word the errors as the command line does."""
        return read_settings(str(values.get("kind")), values) if isinstance(values, dict) else values


class CompletionRequest(BaseModel):
    text: str


class TrainingChoicesView(TypedDict):
    """What the training form offers."""

    install: str | None
    """The commands that install PyTorch, if it is missing."""
    defaults: dict[str, Settings]
    experiments: dict[str, str]
    tasks: list[str]
    models: list[ModelChoice]
    rewards: list[str]
    choices: int
    exports: dict[str, str]
    """The formats that runs can be exported in, with their labels."""


class DataFileView(TypedDict):
    name: str
    text: str
    note: str


class TrainingEntry(TypedDict):
    id: str
    created: float


class TrainingListView(TypedDict):
    all: list[TrainingEntry]
    shown: TrainingView | None


class StartedTest(TypedDict):
    experiment: str


class Completion(TypedDict):
    prompt: str
    text: str


class PreferenceView(TypedDict):
    """The run that the user prefers among those compared, and the number of such choices in all."""

    best: str | None
    choices: int


def training_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = inspector_router()
    store = playground.store
    toolformer = ToolformerSession(store)

    @router.get("/training-choices")
    def choices() -> TrainingChoicesView:
        smallest = {"model": f"local:{SMALLEST_MODEL}-Instruct", "base_url": None}
        launched = (
            model_choices(store, smallest | launch)[:1] if launch.get("model", OWN_MODEL) != OWN_MODEL else []
        )
        return {
            "install": None if process.installed() else extra_command("learn"),
            "defaults": {kind: settings() for kind, settings in KINDS.items()},
            "experiments": {
                one.id: one.name for one in experiments_in_words(store) if one.status != "running"
            },
            "tasks": [texts.TASKS, *datasets.all_sets(store)],
            "models": list(
                {one["label"]: one for one in [*model_choices(store, smallest), *launched]}.values()
            ),
            "rewards": store.trainings.usable("reward"),
            "choices": len(store.preferences.all()),
            "exports": {name: EXPORTS[name].label for name in get_args(export.Format)},
        }

    @router.post("/training-export")
    def export_runs(format: export.Format, body: TrainRequest) -> DataFileView:
        if not isinstance(body.values, FromRuns):
            raise UsageError("A Toolformer makes its data as it trains. Export it afterwards.")
        name, text, note = export.export_runs(store, body.values, format)
        return {"name": name, "text": text, "note": note}

    @router.get("/training-calls-export")
    def export_calls(id: str) -> DataFileView:
        name, text, note = export.export_calls(store, id)
        return {"name": name, "text": text, "note": note}

    @router.post("/train")
    def start(body: TrainRequest) -> Started:
        if isinstance(body.values, FromRuns):
            refuse_script(str(body.values.sampler.get("model", "")), launch.get("model"))
        document = None if body.text is None else texts.decoded(storable(body.text).encode())
        return {"id": jobs.start(playground, body.values, document).id}

    @router.get("/trainings")
    def list_trainings(id: str = "") -> TrainingListView:
        found = store.trainings.all()
        shown = store.trainings.get(id) if id else next(iter(found), None)
        return {
            "all": [{"id": one.id, "created": one.created} for one in found],
            "shown": training_view(store, shown) if shown else None,
        }

    @router.get("/training-calls")
    def calls(id: str) -> CallsView:
        return calls_view(config) if (config := jobs.annotated(store, id)) else {"texts": []}

    @router.post("/stop-training")
    def stop(id: str) -> Empty:
        store.trainings.request_stop(id)
        if experiment := store.trainings.get(id).experiment_id:
            store.experiments.request_stop(experiment)
        return {}

    @router.post("/test-training")
    def test(id: str) -> StartedTest:
        return {"experiment": evaluation.start(playground, id).id}

    @router.post("/try-training")
    def complete(id: str, body: CompletionRequest) -> Completion:
        prompt, text = toolformer.complete(id, body.text)
        return {"prompt": prompt, "text": text}

    @router.post("/delete-training")
    def delete(id: str) -> Empty:
        jobs.delete(store, id)
        return {}

    @router.get("/preference")
    def preference(ids: str) -> PreferenceView:
        return {"best": store.preferences.best_of(ids.split(",")), "choices": len(store.preferences.all())}

    @router.post("/prefer")
    def prefer(ids: str, best: str = "") -> PreferenceView:
        """Record the preferred run. Without `best`, the choice is taken back."""
        runs = list({run.id: run for run in map(store.runs.get, ids.split(","))}.values())
        if len({task_key(run.task) for run in runs}) > 1 or any(run.live for run in runs):
            raise UsageError("Only ended runs of one task can be weighed against each other.")
        if best and best not in [run.id for run in runs]:
            raise UsageError("That run is not among those compared.")
        store.preferences.choose([run.id for run in runs], best or None)
        return preference(ids)

    return router
