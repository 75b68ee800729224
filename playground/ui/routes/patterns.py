"""The routes for failure patterns, and for the questions that a model answers of many runs."""

from typing import Any, TypedDict

from fastapi import APIRouter
from pydantic import BaseModel

from playground.diagnosis import questions
from playground.diagnosis.background import FindingsJob
from playground.diagnosis.patterns import find_patterns
from playground.diagnosis.questions import Question, QuestionJob
from playground.errors import UsageError
from playground.jobs.lifecycle import JobRegistry
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui.chosen_model import download_notice, refuse_script
from playground.ui.routes import Empty, Number, inspector_router
from playground.ui.routes.results import ResultsRequest, Studies
from playground.ui.views.patterns import MembersView, PatternsView, find_row, members_view, patterns_view

WAIT_SECONDS = 0.3
"""How long a request waits for missing findings, so that a few new runs need no progress bar."""


class QuestionRequest(BaseModel):
    """With no `question`, the model sorts the failed runs that have no known cause."""

    asked: ResultsRequest
    question: str | None = None
    label: str = ""
    choices: list[str] = []
    model: str
    base_url: str = ""
    key: str = ""


class JobView(TypedDict):
    live: bool
    text: str
    share: float
    error: str | None


class JobsView(TypedDict):
    findings: JobView | None
    question: JobView | None


class Cost(TypedDict):
    text: str
    runs: int


class RunIds(TypedDict):
    ids: list[str]


def _job_view(job: FindingsJob | QuestionJob | None) -> JobView | None:
    if not job:
        return None
    live = job.live
    text = job.summary() if isinstance(job, QuestionJob) and not live else job.progress()
    return {"live": live, "text": text, "share": job.done / (job.total or 1), "error": job.error}


def pattern_routes(playground: Playground, studies: Studies, launch: dict[str, Any]) -> APIRouter:
    router = inspector_router("/patterns")
    store = playground.store
    diagnosing, asking = JobRegistry[FindingsJob](), JobRegistry[QuestionJob]()

    @router.post("")
    def show(asked: ResultsRequest) -> PatternsView:
        """Show the patterns so far, and start to work out the findings that are missing."""
        study = studies.get(asked)
        found = find_patterns(store, study.run_ids())
        if found.unread:
            # The runs in view come first. Those of an earlier selection wait until it is shown again.
            if (earlier := diagnosing.get(FindingsJob.ID)) and earlier.live:
                if earlier.covers(found.unread):
                    return patterns_view(store, study, found)
                earlier.request_stop()
                earlier.wait()
            job = FindingsJob(store, found.unread, beside_page=True)
            if diagnosing.start(job) and job.wait(WAIT_SECONDS):
                found = find_patterns(store, study.run_ids())
        return patterns_view(store, study, found)

    @router.get("/jobs")
    def jobs() -> JobsView:
        return {
            "findings": _job_view(diagnosing.get(FindingsJob.ID)),
            "question": _job_view(asking.get(QuestionJob.ID)),
        }

    @router.post("/runs")
    def runs(asked: ResultsRequest, key: str, offset: Number = 0) -> MembersView:
        study = studies.get(asked)
        return members_view(store, study, find_patterns(store, study.run_ids()), key, offset)

    @router.post("/ids")
    def ids(asked: ResultsRequest, key: str) -> RunIds:
        study = studies.get(asked)
        return {"ids": find_row(store, study, find_patterns(store, study.run_ids()), key)[0].run_ids}

    def question_and_runs(body: QuestionRequest) -> tuple[Question, list[str]]:
        refuse_script(body.model, launch.get("model"))
        run_ids = studies.get(body.asked).run_ids()
        if body.question is None:
            return questions.SORTING, find_patterns(store, run_ids).unexplained
        return questions.make_question(store, body.question, body.label, body.choices), run_ids

    @router.post("/cost")
    def cost(body: QuestionRequest) -> Cost:
        spec = read_spec({"task": "?", "model": body.model, "base_url": body.base_url})
        found = questions.estimate(store, *question_and_runs(body), spec.model, spec.base_url)
        return {"text": f"{found} {download_notice(spec.model)}".strip(), "runs": found.runs}

    @router.post("/ask")
    def ask(body: QuestionRequest) -> Empty:
        question, run_ids = question_and_runs(body)
        spec = read_spec({"task": "?", "model": body.model, "base_url": body.base_url})
        job = QuestionJob(playground, question, run_ids, playground.model(spec, spec.model, body.key))
        if not asking.start(job):
            raise UsageError("A model is reading runs already. Wait for that to end, or stop it.")
        return {}

    @router.post("/stop")
    def stop() -> Empty:
        asking.request_stop(QuestionJob.ID)
        return {}

    return router
