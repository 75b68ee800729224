"""The routes for results: those of an experiment, and the Summary and Over time of a selection of runs."""

import base64
import json
import re
import threading
from typing import Literal, NotRequired, TypedDict

from fastapi import APIRouter
from pydantic import BaseModel, Field

from playground import results
from playground.errors import UsageError
from playground.jobs.lifecycle import BackgroundJob
from playground.results import Results, Study, experiments_in_words, in_words, study_of, study_of_selection
from playground.ui.routes import Empty, inspector_router
from playground.ui.views.over_time import MAX_LINES, OverTimeView, over_time_view
from playground.ui.views.results import MAX_GROUPS, Panel, ResultsView, Tab, changes_view, results_view
from playground.ui.views.results_runs import Pick, PickedView, picked_view
from storage import Store
from storage.runs import Query

MAX_WEIGHT = 1e6
MAX_STUDIES_KEPT = 3
WAIT_SECONDS = 0.7
"""How long a request waits for a study before it answers with the progress."""


class ResultsRequest(BaseModel):
    """Names an experiment, or a selection of runs and its grouping, and the tab that is open."""

    experiment: str = ""
    selection: Query | None = None
    by: tuple[str, ...] = ()
    pair_by: str = ""
    over: str = ""
    """For Over time, the label along the horizontal axis."""
    weights: results.Weights = results.Weights()
    tab: Tab = "success"
    page: int = Field(0, ge=0)
    earlier: str = ""


class PickRequest(BaseModel):
    asked: ResultsRequest
    pick: Pick


class Working(TypedDict):
    """The reply while a large selection is being read."""

    working: str
    share: float


class ExportedFile(TypedDict):
    """A file to download, as either `text` or `base64`."""

    name: str
    text: NotRequired[str]
    base64: NotRequired[str]


class StudyJob(BackgroundJob):
    """Reads a selection of runs and computes its results."""

    kind = "summary"

    def __init__(self, store: Store, selection: Query, asked: ResultsRequest) -> None:
        super().__init__("")
        self._store, self._selection, self._asked = store, selection, asked
        self._results: Results | None = None
        self.share = 0.0

    def work(self) -> None:
        asked, most = self._asked, MAX_LINES if self._asked.over else MAX_GROUPS
        study = study_of_selection(
            self._store, self._selection, asked.by, asked.pair_by, asked.over, most, self._report
        )
        self.activity = f"Working out the figures of {len(study.trials):,} runs"
        self._results = results.results(in_words(study))

    def _report(self, done: int, total: int) -> None:
        self.raise_if_stopped()
        self.activity, self.share = f"Reading run {done:,} of {total:,}", done / total

    def results(self) -> Results:
        """Waits for the results. Raises UsageError with the cause if the job failed."""
        self.wait()
        if not self._results:
            raise UsageError(self.error)
        return self._results


class Studies:
    """Keeps the latest studies of selections, so that a click on a figure need not read the runs again."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._jobs: dict[object, StudyJob] = {}
        self._starting = threading.Lock()

    def get(self, asked: ResultsRequest) -> Study:
        """Returns the study that the page shows for this request, with its labels in words."""
        if asked.experiment:
            return in_words(study_of(self.store, asked.experiment))
        return self.job(asked).results().study

    def job(self, asked: ResultsRequest, refresh: bool = False) -> StudyJob:
        """Returns the job for a request's selection. With `refresh`, one that has ended is started again."""
        if not asked.selection:
            raise UsageError("Choose an experiment, or some runs on the Runs tab.")
        key = (asked.selection, asked.by, asked.pair_by, asked.over)
        with self._starting:
            job = self._jobs.pop(key, None)
            if not job or (refresh and not job.live):
                job = StudyJob(self.store, asked.selection, asked).start()
            self._jobs[key] = job
            for old in list(self._jobs)[:-MAX_STUDIES_KEPT]:
                self._jobs.pop(old).request_stop()
        return job


def _working(job: StudyJob) -> Working | None:
    if job.wait(WAIT_SECONDS):
        return None
    return {"working": job.progress() or "Finding the runs", "share": job.share}


def _check(weights: results.Weights) -> None:
    if not all(0 <= weight <= MAX_WEIGHT for weight in vars(weights).values()):
        raise UsageError(f"A weight is a number from 0 to {MAX_WEIGHT:,.0f}.")


def result_routes(studies: Studies) -> APIRouter:
    router = inspector_router()
    store = studies.store

    def earlier_panel(study: Study, chosen: str) -> Panel:
        others = [other for other in experiments_in_words(store) if other.id != study.experiment_id]
        earlier = in_words(study_of(store, chosen)) if chosen in {other.id for other in others} else None
        return {
            "experiments": [
                {"id": other.id, "name": other.name, "created": other.created} for other in others
            ],
            "changes": changes_view(results.changes(earlier, study)) if earlier else None,
        }

    @router.post("/results")
    def show(asked: ResultsRequest, known: str = "", refresh: bool = False) -> ResultsView | Working | Empty:
        """Show the results, unless the page has the `known` version. `refresh` reads a selection again."""
        _check(asked.weights)
        found = None
        if not asked.experiment:
            if working := _working(job := studies.job(asked, refresh)):
                return working
            found = job.results()
        study = found.study if found else study_of(store, asked.experiment)
        labels = tuple(setting.label for setting in study.settings)
        version = str(
            hash((study.trials, labels, study.label_names, study.left_out, asked.model_dump_json()))
        )
        if version == known and asked.tab != "earlier":
            return {}
        if not found or found.weights != asked.weights:
            found = results.results(in_words(study), asked.weights)
        view = results_view(found, asked.tab, asked.page)
        view["version"] = version
        if view["tab"] == "earlier":
            view["panel"] = earlier_panel(found.study, asked.earlier)
        return view

    @router.post("/results-over-time")
    def over_time(asked: ResultsRequest, refresh: bool = False) -> OverTimeView | Working:
        if not asked.over:
            raise UsageError("Name the label to plot along, such as day or version.")
        job = studies.job(asked, refresh)
        return _working(job) or over_time_view(job.results())

    @router.post("/results-runs")
    def runs(body: PickRequest) -> PickedView:
        _check(body.asked.weights)
        return picked_view(store, studies.get(body.asked), body.pick, body.asked.weights)

    @router.post("/results-export")
    @store.db.hiding_secrets()
    def export(asked: ResultsRequest, kind: Literal["trials", "settings", "json", "xlsx"]) -> ExportedFile:
        _check(asked.weights)
        # A study that is kept was read without hiding secrets.
        study = (
            study_of_selection(store, asked.selection, asked.by, asked.pair_by)
            if asked.selection
            else study_of(store, asked.experiment)
        )
        shown = results.results(study, asked.weights)
        name = re.sub(r"\W+", "-", study.name).strip("-").lower()[:60] or "results"
        if kind == "json":
            return {
                "name": f"{name}.json",
                "text": json.dumps(results.document(shown), indent=1, ensure_ascii=False),
            }
        if kind == "xlsx":
            return {
                "name": f"{name}-trials.xlsx",
                "base64": base64.b64encode(results.trials_xlsx(store, shown)).decode(),
            }
        table = results.trials_csv(store, shown) if kind == "trials" else results.settings_csv(shown)
        # Excel reads a file as UTF-8 only if it begins with this mark.
        return {"name": f"{name}-{kind}.csv", "text": f"\ufeff{table}"}

    return router
