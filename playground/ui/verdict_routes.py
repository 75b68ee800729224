"""What the page asks for to score runs again, or to have a judge settle the unclear ones."""

import secrets
import threading
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from playground.analysis.wording import one_line
from playground.experiments.results import study_of
from playground.runtime.errors import UsageError
from playground.service import verdicts
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui.chosen_model import form_model, is_script
from playground.ui.views import View
from playground.ui.views.editor import model_choices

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
