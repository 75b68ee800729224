"""The routes that find a cause and test it, score runs again, and have a judge settle the unclear ones."""

from dataclasses import replace
from typing import Annotated, Any, Literal, TypedDict

from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator

from playground.diagnosis import blame, explain, findings, passing
from playground.diagnosis.blame import Search
from playground.diagnosis.reruns import Reruns
from playground.errors import OutdatedRun, UsageError
from playground.formatting import CLIP, one_line
from playground.jobs.lifecycle import JobRegistry
from playground.results import study_of, study_of_selection
from playground.runtime.spec import Limits
from playground.service import edits, forks, verdicts
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui.chosen_model import form_model, refuse_script
from playground.ui.routes import Empty, Number, Started, inspector_router
from playground.ui.views.agents import MissingCommand, command_for, missing_command, takes_one_turn
from playground.ui.views.debug import (
    BlameRefusal,
    BlameView,
    FamilyRow,
    ForkEditorView,
    ModelChoice,
    OpinionView,
    RerunsView,
    ResendEditorView,
    ResumeView,
    blame_view,
    editor_view,
    family_view,
    model_choices,
    opinion_view,
    reruns_view,
    resume_view,
)
from storage.runs import Query

MAX_CHANGES_LISTED = 200


class ForkRequest(BaseModel):
    edit: Annotated[edits.Edit, BeforeValidator(edits.read_edit)]
    key: str | None = None


class ResumeRequest(BaseModel):
    limits: Limits
    """Only those that are given take the place of the run's own."""
    key: str | None = None


class BlameRequest(BaseModel):
    key: str | None = None


class RightAnswerRequest(BaseModel):
    expected: str | None


class RemarkRequest(BaseModel):
    note: str | None = None
    cause: bool | None = None


class ExplainRequest(BaseModel):
    model: str | None = None
    base_url: str | None = None
    key: str | None = None


class ReviewRequest(BaseModel):
    """Names an experiment or some runs. `model` judges the unclear ones; without it, all are scored again."""

    experiment: str = ""
    runs: list[str] = []
    selection: Query | None = None
    model: str = ""
    base_url: str = ""
    key: str = ""


class OutdatedView(TypedDict):
    """Why a run's steps can no longer be reused."""

    reason: str
    difference: str


class CommandView(TypedDict):
    """What this server can do with the program of an own agent's run."""

    missing: MissingCommand | None
    one_turn: bool


class FamilyView(TypedDict):
    runs: list[FamilyRow]


class ForecastView(TypedDict):
    forecast: str


class PartingView(TypedDict):
    """A run of the same task that passed, and the step of each run at which the two part."""

    id: str
    message: str
    steps: tuple[int | None, int | None]
    repeats: bool
    """Whether the run's first finding says the same already."""


class DiagnosisView(TypedDict):
    opinion: OpinionView | None
    blame: BlameView | BlameRefusal
    reruns: RerunsView | None


class ModelsView(TypedDict):
    models: list[ModelChoice]


class ReviewProgress(TypedDict):
    live: Literal[True]
    text: str
    share: float


class ReviewResult(TypedDict):
    live: Literal[False]
    text: str
    error: str | None
    changes: list[verdicts.Change]


def debug_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    """`launch` holds settings given on the command line. Every dialog offers the model among them."""
    router = inspector_router()
    store = playground.store
    searches = JobRegistry[Search]()
    rerun_jobs = JobRegistry[Reruns]()
    launched = [launch] if launch.get("model") else []

    def check_model(run_id: str, name: str | None) -> None:
        run = store.runs.get(run_id)
        refuse_script(name, launch.get("model"), None if run.imported else run.spec["model"])

    def check_idle(run_id: str, others: JobRegistry[Any]) -> None:
        """Two copies of a user's program may share files or a database, so its reruns take turns."""
        if (job := others.get(run_id)) and job.live and store.runs.get(run_id).own_agent:
            raise UsageError(
                f"A {job.kind} is under way for this run. Wait for it, or stop it under Diagnose."
            )

    @router.get("/command")
    def command(id: str) -> CommandView:
        run = store.runs.get(id)
        found = command_for(playground.agents, run.spec) if run.own_agent else None
        return {"missing": missing_command(playground.agents, run), "one_turn": takes_one_turn(found)}

    @router.get("/outdated")
    def outdated(id: str, number: Number | None = None) -> OutdatedView | Empty:
        """Say if the run's steps, or those that a fork at this step would reuse, no longer match the code."""
        trace = store.trace(id)
        try:
            if trace.run.end_reason == "diverged" and not number:
                raise OutdatedRun(trace.run.id, trace.run.error or "")
            if trace.run.repeatable and not trace.run.live:
                playground.check_reusable(
                    trace, edits.fork_of(trace, number, edits.Edit()) if number else None
                )
        except OutdatedRun as error:
            return {"reason": error.reason, "difference": error.difference}
        except UsageError:  # The action that follows reports it, or has an edit that makes it moot.
            return {}
        return {}

    @router.get("/editor")
    def editor(id: str, number: Number) -> ForkEditorView | ResendEditorView:
        trace = forks.load_readable(store, id, "Fork")
        return editor_view(store, trace, number, *launched, own_url=playground.agents.base_url)

    @router.post("/fork")
    def fork(id: str, number: Number, body: ForkRequest, confirmed: bool = False) -> Started:
        check_model(id, body.edit.model)
        return {"id": playground.fork(id, number, body.edit, body.key, confirmed=confirmed)}

    @router.post("/reruns")
    def start_reruns(id: str, number: Number, body: ForkRequest, confirmed: bool = False) -> Started:
        check_model(id, body.edit.model)
        check_idle(id, searches)
        job = Reruns(playground, id, number, body.edit, key=body.key, confirmed=confirmed)
        trace = store.trace(id)
        playground.check_reusable(trace, edits.fork_of(trace, number, edits.Edit()))
        if not rerun_jobs.start(job):
            raise UsageError("This run is being rerun already. Wait for that, or stop it under Diagnose.")
        return {"id": job.id}

    @router.post("/stop-reruns")
    def stop_reruns(id: str) -> Empty:
        rerun_jobs.request_stop(id)
        return {}

    @router.get("/resuming")
    def resuming(id: str) -> ResumeView:
        return resume_view(store, store.trace(id, CLIP))

    @router.post("/resume")
    def resume(id: str, body: ResumeRequest, confirmed: bool = False) -> Started:
        limits = body.limits.model_dump(exclude_unset=True, exclude_none=True)
        return {"id": playground.resume(id, limits, body.key, confirmed=confirmed)}

    @router.get("/family")
    def family(id: str) -> FamilyView:
        return {"runs": family_view(store, id)}

    @router.post("/right-answer")
    def right_answer(id: str, body: RightAnswerRequest) -> Empty:
        findings.give_answer(store, id, body.expected or "")
        return {}

    @router.post("/remark")
    def remark(id: str, number: Number, body: RemarkRequest) -> Empty:
        findings.remark(store, id, number, body.note, body.cause)
        return {}

    @router.get("/diagnosis")
    def diagnosis(id: str, repeats: Number = blame.REPEATS) -> DiagnosisView:
        trace = store.trace(id, CLIP)
        return {
            "opinion": opinion_view(store, trace),
            "blame": blame_view(store, trace, repeats, searches.get(trace.run.id)),
            "reruns": reruns_view(store, job) if (job := rerun_jobs.get(trace.run.id)) else None,
        }

    @router.get("/models")
    def models(id: str) -> ModelsView:
        run = store.runs.get(id)
        return {"models": model_choices(store, None if run.imported else run.spec, *launched)}

    @router.get("/parting")
    def parting(id: str) -> PartingView | Empty:
        run = store.runs.get(id)
        passed = passing.passing_run(store, run)
        if not passed or not (found := passing.parting(store, store.trace(run.id), passed)):
            return {}
        return {
            "id": found.passed,
            "message": found.message,
            "steps": (found.step, found.passed_step),
            "repeats": any(map(found.repeats, findings.findings(store, run)[:1])),
        }

    @router.post("/explain-forecast")
    def explanation_forecast(id: str, body: ExplainRequest) -> ForecastView:
        check_model(id, body.model)
        return {"forecast": explain.forecast(store, id, body.model, body.base_url)}

    @router.post("/explain")
    def start_explanation(id: str, body: ExplainRequest) -> Started:
        check_model(id, body.model)
        return {"id": explain.explain(playground, id, body.model, body.base_url, body.key)}

    @router.post("/blame")
    def start_blame(
        id: str, body: BlameRequest, repeats: Number = blame.REPEATS, confirmed: bool = False
    ) -> Empty:
        trace = forks.load_ended(store, id, "Blame")
        blame.check(trace, repeats)
        playground.check_reusable(trace)
        check_idle(id, rerun_jobs)
        searches.start(Search(playground, trace, repeats, body.key, confirmed))
        return {}

    @router.post("/stop-blame")
    def stop_blame(id: str) -> Empty:
        searches.request_stop(id)
        return {}

    return router


def verdict_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = inspector_router()
    store = playground.store
    reviews = JobRegistry[verdicts.Review]()
    """Keyed by experiment, so that a page that is reloaded finds the one under way."""

    @router.get("/judges")
    def judges() -> ModelsView:
        return {"models": model_choices(store, form_model(store, launch, None))}

    @router.post("/review")
    def start(body: ReviewRequest) -> Started:
        run_ids = body.runs
        refuse_script(body.model, launch.get("model"))
        if body.experiment:
            run_ids = study_of(store, body.experiment).run_ids("unclear" if body.model else None)
        elif body.selection:
            run_ids = study_of_selection(store, body.selection).run_ids("unclear" if body.model else None)
        review: verdicts.Review
        if body.model:
            spec = read_spec({"task": "?", "model": body.model, "base_url": body.base_url})
            judge = playground.model(spec, spec.model, body.key)
            review = verdicts.JudgeJob(playground, run_ids, judge, body.experiment)
        else:
            review = verdicts.RescoreJob(store, run_ids, body.experiment)
        if not reviews.start(review):
            raise UsageError("These runs are being scored already. Wait for that to end, or stop it.")
        return {"id": review.id}

    @router.get("/review")
    def progress(id: str) -> ReviewProgress | ReviewResult | Empty:
        if not (review := reviews.get(id)):
            return {}
        if review.live:
            return {"live": True, "text": review.progress(), "share": review.done / (review.total or 1)}
        changes = [replace(one, task=one_line(one.task)) for one in review.changes[:MAX_CHANGES_LISTED]]
        return {"live": False, "text": review.summary(), "error": review.error, "changes": changes}

    @router.post("/stop-review")
    def stop(id: str) -> Empty:
        reviews.request_stop(id)
        return {}

    return router
