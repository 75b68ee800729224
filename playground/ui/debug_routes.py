"""What the page asks for to find a cause and to test it."""

import threading
from typing import Annotated, Any

from fastapi import APIRouter, Body

from playground.analysis.wording import CLIP
from playground.experiments import blame
from playground.experiments.reruns import Search
from playground.models.catalogue import split_name
from playground.runtime.errors import UsageError
from playground.service import continuing, diagnosing, edits, explaining
from playground.service.playground import Playground
from playground.ui.routes import Number
from playground.ui.views import View
from playground.ui.views.diagnosis import blame_view, family_view, opinion_view
from playground.ui.views.editor import editor_view, model_choices, resume_view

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
        return editor_view(store, continuing.readable(store, id, "Fork"), number, *launched)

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
        diagnosing.give_answer(store, id, expected or "")
        return {}

    @router.post("/remark")
    def remark(
        id: str, number: Number, note: Text = None, cause: Annotated[bool | None, Body()] = None
    ) -> View:
        diagnosing.remark(store, id, number, note, cause)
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
        return {"id": explaining.explain(playground, id, model, base_url, key)}

    @router.post("/blame")
    def start_blame(id: str, repeats: Number = blame.REPEATS) -> View:
        trace = continuing.ended(store, id, "Blame")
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
