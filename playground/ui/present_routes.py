"""What Present asks for, and the report as a file."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Response

from playground.analysis.folding import folded
from playground.analysis.playback import Playback
from playground.analysis.wording import CLIP
from playground.runtime.spec import NO_CHECKS
from playground.service import continuing
from playground.service.diagnosing import findings
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui import report
from playground.ui.chosen_model import model_for
from playground.ui.routes import Chosen, Number
from playground.ui.views import View
from playground.ui.views.playback import playback_view, scene_view

OF_THE_OLD_TASK = (*NO_CHECKS, "earlier", "step_mode")


def present_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = APIRouter(prefix="/inspector")
    store = playground.store

    @router.get("/playback")
    def playback(id: str, revision: int = -1) -> View:
        if store.runs.get(id).revision == revision:
            return {}
        trace = folded(store.trace(id))
        return playback_view(Playback(trace), findings(store, trace.run))

    @router.get("/scene")
    def scene(id: str, index: Number) -> View:
        return scene_view(Playback(folded(store.trace(id, CLIP))), index)

    @router.post("/ask")
    def ask(id: str, task: Annotated[str, Body(embed=True)], chosen: Chosen = None) -> View:
        """A new task, with this run's settings."""
        run = continuing.repeatable(store.runs.get(id))
        spec = continuing.settings_of(store, run) | model_for(run, store, launch, chosen)
        settings = {name: value for name, value in spec.items() if name not in OF_THE_OLD_TASK}
        edits = [edit for edit in spec.get("prompt_edits", ()) if edit["part"] != "task"]
        return {"id": playground.start(read_spec(settings | {"task": task, "prompt_edits": edits}))}

    @router.post("/report")
    def write(wanted: report.Wanted) -> Response:
        return Response(report.write(store, wanted), media_type="application/octet-stream")

    return router
