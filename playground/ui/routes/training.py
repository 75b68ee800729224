"""What the Training tab asks for, and the choice between runs on Compare."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from playground import datasets
from playground.analysis.attempts import task_key
from playground.errors import UsageError
from playground.models.catalog import split_name
from playground.service.playground import Playground
from playground.training import evaluation, jobs, process, texts
from playground.training.job_config import KINDS, SMALLEST, read_settings
from playground.training.lab import ExperimentLab
from playground.training.process import ToolformerSession
from playground.ui.views import View
from playground.ui.views.debug import model_choices
from playground.ui.views.training import calls_view, training_view
from storage.records import storable


def training_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = APIRouter(prefix="/inspector")
    store, lab = playground.store, ExperimentLab(playground, reads_files=False)
    trying = ToolformerSession(store)

    @router.get("/training-choices")
    def choices() -> View:
        smallest = {"model": f"local:{SMALLEST}-Instruct", "base_url": None}
        launched = model_choices(store, smallest | launch)[:1] if launch.get("model") else []
        return {
            "install": None if process.installed() else [process.COMMAND, process.WITHOUT_MAKE],
            "defaults": {kind: settings().model_dump() for kind, settings in KINDS.items()},
            "experiments": {one.id: one.name for one in store.experiments.all() if one.status != "running"},
            "tasks": [texts.TASKS, *datasets.known(store)],
            "models": list(
                {one["label"]: one for one in [*model_choices(store, smallest), *launched]}.values()
            ),
            "rewards": store.trainings.usable("reward"),
            "choices": len(store.preferences.all()),
        }

    @router.post("/train")
    def start(
        kind: str, values: Annotated[dict[str, Any], Body()], text: Annotated[str | None, Body()] = None
    ) -> View:
        sampler = values.get("sampler")
        model = str(sampler.get("model", "")) if isinstance(sampler, dict) else ""
        if model and split_name(model)[0] == "script" and model != launch.get("model"):
            raise UsageError("A script is a file on this computer, so only the command line can name one.")
        document = None if text is None else texts.decoded(storable(text).encode())
        return {"id": jobs.start(store, lab, read_settings(kind, values), document)}

    @router.get("/trainings")
    def listing(id: str = "") -> View:
        found = store.trainings.all()
        shown = store.trainings.get(id) if id else next(iter(found), None)
        return {
            "all": [{"id": one.id, "created": one.created} for one in found],
            "shown": shown and training_view(store, lab, shown),
        }

    @router.get("/training-calls")
    def calls(id: str) -> View:
        return calls_view(order) if (order := jobs.annotated(store, id)) else {"texts": []}

    @router.post("/stop-training")
    def stop(id: str) -> View:
        store.trainings.request_stop(id)
        if experiment := store.trainings.get(id).experiment_id:
            store.experiments.request_stop(experiment)
        return {}

    @router.post("/test-training")
    def test(id: str) -> View:
        return {"experiment": evaluation.start(store, lab, id)}

    @router.post("/try-training")
    def complete(id: str, text: Annotated[str, Body(embed=True)]) -> View:
        return dict(zip(("prompt", "text"), trying.complete(id, text), strict=True))

    @router.post("/delete-training")
    def delete(id: str) -> View:
        jobs.delete(store, id)
        return {}

    @router.get("/preference")
    def preference(ids: str) -> View:
        return {"best": store.preferences.best_of(ids.split(",")), "choices": len(store.preferences.all())}

    @router.post("/prefer")
    def prefer(ids: str, best: str = "") -> View:
        """With no `best`, the choice is taken back."""
        runs = list({run.id: run for run in map(store.runs.get, ids.split(","))}.values())
        if len({task_key(run.task) for run in runs}) > 1 or any(run.live for run in runs):
            raise UsageError("Only ended runs of one task can be weighed against each other.")
        if best and best not in [run.id for run in runs]:
            raise UsageError("That run is not among those compared.")
        store.preferences.choose([run.id for run in runs], best or None)
        return preference(ids)

    return router
