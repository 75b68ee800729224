"""The routes that find a cause and test it, score runs again, and have a judge settle the unclear ones."""

import secrets
import threading
from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import BaseModel

from playground.diagnosis import blame, findings
from playground.diagnosis import explain as diagnosis_explain
from playground.diagnosis.blame import Search
from playground.errors import UsageError
from playground.experiments.results import study_of
from playground.formatting import CLIP, one_line
from playground.models.catalog import split_name
from playground.service import edits, forks, verdicts
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui.chosen_model import form_model, is_script
from playground.ui.routes.runs import Number
from playground.ui.views import View
from playground.ui.views.debug import (
    blame_view,
    editor_view,
    family_view,
    model_choices,
    opinion_view,
    resume_view,
)

Text = Annotated[str | None, Body(embed=True)]


def debug_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    """`launch` holds settings given on the command line. Every dialog offers the model among them."""
    router = APIRouter(prefix="/inspector")
    store = playground.store
    searches: dict[str, Search] = {}
    starting = threading.Lock()
    launched = [launch] if launch.get("model") else []

    def check_model(run_id: str, name: str | None) -> None:
        run = store.runs.get(run_id)
        allowed = (launch.get("model"), None if run.imported else run.spec["model"])
        if name and split_name(name)[0] == "script" and name not in allowed:
            raise UsageError("A script is a file on this computer, so only the command line can name one.")

    @router.get("/editor")
    def editor(id: str, number: Number) -> View:
        return editor_view(store, forks.readable(store, id, "Fork"), number, *launched)

    @router.post("/fork")
    def fork(id: str, number: Number, edit: Annotated[dict[str, Any], Body()], key: Text = None) -> View:
        checked = edits.read_edit(edit)
        check_model(id, checked.model)
        return {"id": playground.fork(id, number, checked, key)}

    @router.get("/resuming")
    def resuming(id: str) -> View:
        return resume_view(store, store.trace(id, CLIP))

    @router.post("/resume")
    def resume(id: str, limits: Annotated[dict[str, float], Body()], key: Text = None) -> View:
        return {"id": playground.resume(id, limits, key)}

    @router.get("/family")
    def family(id: str) -> View:
        return {"runs": family_view(store, id)}

    @router.post("/right-answer")
    def right_answer(id: str, expected: Text) -> View:
        findings.give_answer(store, id, expected or "")
        return {}

    @router.post("/remark")
    def remark(
        id: str, number: Number, note: Text = None, cause: Annotated[bool | None, Body()] = None
    ) -> View:
        findings.remark(store, id, number, note, cause)
        return {}

    @router.get("/diagnosis")
    def diagnosis(id: str, repeats: Number = blame.REPEATS) -> View:
        trace = store.trace(id, CLIP)
        return {
            "opinion": opinion_view(store, trace),
            "blame": blame_view(store, trace, repeats, searches.get(trace.run.id)),
        }

    @router.get("/models")
    def models(id: str) -> View:
        run = store.runs.get(id)
        return {"models": model_choices(store, None if run.imported else run.spec, *launched)}

    @router.post("/explain")
    def explain(id: str, model: Text = None, base_url: Text = None, key: Text = None) -> View:
        check_model(id, model)
        return {"id": diagnosis_explain.explain(playground, id, model, base_url, key)}

    @router.post("/blame")
    def start_blame(id: str, repeats: Number = blame.REPEATS) -> View:
        trace = forks.ended(store, id, "Blame")
        blame.check(trace, repeats)
        with starting:
            if not (trace.run.id in searches and searches[trace.run.id].activity):
                searches[trace.run.id] = Search().start(playground, trace, repeats)
        return {}

    @router.post("/stop-blame")
    def stop_blame(id: str) -> View:
        if id in searches:
            searches[id].stop.set()
        return {}

    return router


MAX_CHANGES_LISTED = 200


class Asked(BaseModel):
    """An experiment or some runs. A model judges the unclear ones. With no model, all are scored again."""

    experiment: str = ""
    runs: list[str] = []
    model: str = ""
    base_url: str = ""
    key: str = ""


def verdict_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = APIRouter(prefix="/inspector")
    store = playground.store
    reviews: dict[str, verdicts.Review] = {}
    """By experiment, so that a page that is reloaded finds the one under way."""
    starting = threading.Lock()

    @router.get("/judges")
    def judges() -> View:
        return {"models": model_choices(store, form_model(store, launch, None))}

    @router.post("/review")
    def start(asked: Asked) -> View:
        id, run_ids = asked.experiment or secrets.token_hex(6), asked.runs
        if is_script(asked.model) and asked.model != launch.get("model"):
            raise UsageError("A script is a file on this computer, so only the command line can name one.")
        if asked.experiment:
            run_ids = study_of(store, asked.experiment).run_ids("unclear" if asked.model else None)
        with starting:
            if id in reviews and not reviews[id].ended.is_set():
                raise UsageError("These runs are being scored already. Wait for that to end, or stop it.")
            if asked.model:
                spec = read_spec({"task": "?", "model": asked.model, "base_url": asked.base_url})
                judge = playground.model(spec, spec.model, asked.key)
                reviews[id] = verdicts.settle(playground, run_ids, judge)
            else:
                reviews[id] = verdicts.rescore(playground, run_ids)
        return {"id": id}

    @router.get("/review")
    def progress(id: str) -> View:
        if not (review := reviews.get(id)):
            return {}
        if not review.ended.is_set():
            return {"live": True, "text": review.progress, "share": review.done / (review.total or 1)}
        changes = [vars(one) | {"task": one_line(one.task)} for one in review.changes[:MAX_CHANGES_LISTED]]
        return {"live": False, "text": review.summary, "error": review.error, "changes": changes}

    @router.post("/stop-review")
    def stop(id: str) -> View:
        if id in reviews:
            reviews[id].stop.set()
        return {}

    return router
