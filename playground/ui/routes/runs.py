"""The routes for runs: the list, one run's views and controls, Present and the report."""

from dataclasses import replace
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Body, Response
from pydantic import BaseModel, Field

from playground.analysis.task_titles import task_titles
from playground.analysis.threads import ThreadPlayback, joinable_traces, joined_thread, thread_revision
from playground.diagnosis.findings import KINDS, catch_up, findings, stored_findings
from playground.errors import UsageError
from playground.formatting import CLIP, one_line, task_title
from playground.memory.long_term import revise_episode
from playground.runtime.spec import NO_CHECKS
from playground.service import forks
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui.chosen_model import FormModelRequest, download_notice, model_for
from playground.ui.report import ReportRequest, build_report
from playground.ui.routes import Empty, Number, Pixels, Started, inspector_router
from playground.ui.views.labels import label_views
from playground.ui.views.panels import (
    ContextView,
    FilesView,
    FollowView,
    PlotView,
    WhatIfView,
    context_view,
    files_view,
    follow_view,
    shares_view,
    timeline_view,
    what_if_view,
)
from playground.ui.views.playback import PlaybackView, SceneView, playback_view, scene_view
from playground.ui.views.run import (
    MAX_CALLS_AT_ONCE,
    RunSummary,
    RunView,
    SheetView,
    partial_run_view,
    run_summary,
    run_view,
    sheet_view,
)
from playground.ui.views.step import ModelStepView, StepView, TextPiece, detail_view, text_piece
from storage import maintenance
from storage import runs as table
from storage.records import Decision, Question, Run, digest

MAX_COUNTED = 1000
"""A search stops counting its matches at this many beyond the page that is shown."""
MAX_LISTED_OF_THREAD = 20
MAX_VALUE_LENGTH = 300
TASK_FIELDS = (*NO_CHECKS, "earlier", "step_mode")
"""The fields of a spec that belong to its task, and that a new task does not inherit."""


class DownloadNotice(TypedDict):
    text: str


class KeyRequest(BaseModel):
    model: str
    base_url: str
    key: str


class FollowUpRequest(BaseModel):
    task: str


class AskRequest(FormModelRequest):
    task: str


class DecisionRequest(BaseModel):
    question: Question
    decision: Decision


class FoundRun(TypedDict):
    id: str | None


class RunListView(TypedDict):
    """One page of the Runs table, and the choices of its filters."""

    runs: list[RunSummary]
    titles: list[str]
    """For each run, its task without the instructions that it shares with others on the page."""
    labels: list[dict[str, str]]
    """For each run, its labels and scores."""
    threads: dict[str, str]
    """In a list by thread, the heading of each thread of several runs, by the first that is listed."""
    grouped: list[str]
    """The ids of the runs under those headings."""
    findings: dict[str, str]
    count: int
    more: bool
    """Whether counting stopped before the last match."""
    unread: int
    """The number of runs whose findings are not worked out yet."""
    own: bool


class RunChanges(BaseModel):
    name: str = Field("", max_length=200)
    note: str = Field("", max_length=10_000)
    starred: bool = False
    mark: bool | None = None


def _label_stamp(run: Run) -> int:
    """A number that follows a run's labels, which change without a new revision."""
    views = label_views(run)
    return int(digest(views)[:8], 16) if views else 0


def _thread_heading(thread: list[Run]) -> str:
    cut = f", of which these are the last {MAX_LISTED_OF_THREAD}" * (len(thread) > MAX_LISTED_OF_THREAD)
    return f"Thread {one_line(thread[0].thread_id, 80)} · {len(thread):,} runs{cut}"


def run_routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = inspector_router()
    store = playground.store

    @router.get("/opening")
    def opening() -> FoundRun:
        """Pick the run to show when the address names none: the newest, or at first launch a recording."""
        newest = store.runs.find(table.Query(limit=20))
        shipped = list((store.state.get("recordings") or {}).values())
        own = [run.id for run in newest if run.id not in shipped]
        return {"id": next(iter(own or [id for id in shipped if id in {run.id for run in newest}]), None)}

    @router.get("/run")
    def run(
        id: str,
        pixels: Pixels = 500,
        revision: int = -1,
        plots: str = "",
        unfolded: bool = False,
        opening: Number | None = None,
    ) -> RunView | Empty:
        """Show a run, unless the page has this `revision`.

        `opening` is the step that the page is about to open on, or 0 for the run's own focus.
        """
        run = store.runs.get(id)
        if (current := thread_revision(store, run) + _label_stamp(run)) == revision:
            return {}
        if opening is not None and run.model_calls + run.tool_calls > MAX_CALLS_AT_ONCE:
            return partial_run_view(store, run, opening)
        # Findings need the whole texts, and then one reading serves both.
        whole = store.trace(id) if stored_findings(store, run) is None else None
        trace = whole or store.trace(id, CLIP)
        view = run_view(trace, pixels, plots, findings(store, trace.run, whole), unfolded, store)
        return view | {"revision": current}

    @router.get("/sheet")
    def sheet(id: str, index: Number, pixels: Pixels = 500, whole: bool | None = None) -> SheetView:
        return sheet_view(store.trace(id, CLIP), index, pixels, whole)

    @router.get("/shares")
    def shares(id: str) -> PlotView:
        return shares_view(store.trace(id, CLIP))

    @router.get("/step")
    def step(id: str, number: Number, whole: bool = False) -> StepView | ModelStepView:
        return detail_view(store, id, number, whole)

    @router.get("/text")
    def text(id: str, number: Number, source: str, offset: Number = 0) -> TextPiece:
        return text_piece(store, id, number, source, offset)

    @router.get("/context")
    def context(id: str) -> ContextView:
        return context_view(joined_thread(store, store.trace(id, CLIP)))

    @router.get("/timeline")
    def timeline(id: str) -> PlotView:
        return timeline_view(store.trace(id, CLIP))

    @router.get("/what-if")
    def what_if(id: str, memory: str | None = None, budget: Number = 0) -> WhatIfView:
        return what_if_view(store, store.trace(id), memory, budget)

    @router.get("/files")
    def files(id: str) -> FilesView:
        return files_view(store.trace(id, CLIP))

    @router.post("/runs")
    def runs(query: table.Query, quick: bool = False) -> RunListView:
        """List runs. A `quick` search uses only the findings that have been worked out so far."""
        if query.order not in table.ORDERS or (query.outcome and query.outcome not in table.OUTCOMES):
            raise UsageError("The runs cannot be sorted or filtered in that way.")
        needs_findings = query.finding or (query.search and not quick)
        unread = catch_up(store, query.hidden) if needs_findings else 0
        max_count = query.offset + MAX_COUNTED + 1 if query.search else -1
        found = store.runs.find(replace(query, limit=min(query.limit, 200)))
        threads = [store.runs.thread(run) for run in found] if query.by_thread else [[run] for run in found]
        found = [run for thread in threads for run in thread[-MAX_LISTED_OF_THREAD:]]
        several = [thread for thread in threads if len(thread) > 1]
        return {
            "threads": {thread[-MAX_LISTED_OF_THREAD:][0].id: _thread_heading(thread) for thread in several},
            "grouped": [run.id for thread in several for run in thread[-MAX_LISTED_OF_THREAD:]],
            "runs": [run_summary(run, findings=findings(store, run)) for run in found],
            "labels": [{one["name"]: one["value"] for one in label_views(run)} for run in found],
            "titles": [one_line(title, 300) for title in task_titles(list(map(task_title, found)))],
            "findings": {"any": "With findings", "none": "No findings", **KINDS},
            "count": (count := store.runs.count(query, max_count)),
            "more": count == max_count,
            "unread": unread,
            "own": store.runs.any_own(),
        }

    @router.get("/partner")
    def partner(id: str) -> FoundRun:
        return {"id": store.runs.partner(id)}

    @router.post("/edit")
    def edit(id: str, changes: RunChanges) -> Empty:
        store.runs.update(id, **changes.model_dump(exclude_unset=True))
        if "mark" in changes.model_fields_set:
            revise_episode(store, id)
        return {}

    @router.post("/stop")
    def stop(id: str) -> Empty:
        playground.stop(id)
        return {}

    @router.post("/key")
    def take_key(body: KeyRequest) -> Empty:
        """Hold a typed key in memory, for the calls that go to this address."""
        spec = read_spec({"task": "?", "model": body.model, "base_url": body.base_url})
        playground.key_for(spec.model, spec.base_url, body.key)
        return {}

    @router.post("/download-notice")
    def download(id: str, body: FormModelRequest) -> DownloadNotice:
        """Say what running it again would download first."""
        run = store.runs.get(id)
        return {"text": download_notice((run.spec | model_for(run, store, launch, body.chosen))["model"])}

    @router.post("/again")
    def again(
        id: str,
        body: FormModelRequest,
        memory: str | None = None,
        budget: Number = 0,
        confirmed: bool = False,
    ) -> Started:
        """Run the same task again. If `memory` is given, it and `budget` replace the run's own."""
        run = forks.repeatable(store.runs.get(id))
        spec = forks.settings_of(store, run) | model_for(run, store, launch, body.chosen)
        if run.own_agent:
            playground.check_rerun(store.trace(run.id), confirmed)
        if memory:
            options = spec["memory_options"] if memory == spec["memory"] else {}
            spec |= {"memory": memory, "memory_options": options, "budget": budget or None}
        return {"id": playground.start(read_spec(spec))}

    @router.post("/follow-up")
    def follow_up(id: str, body: FollowUpRequest, confirmed: bool = False) -> Started:
        return {"id": playground.follow_up(id, body.task, confirmed=confirmed)}

    @router.post("/decide")
    def decide(id: str, body: DecisionRequest) -> Empty:
        playground.decide(id, body.question, body.decision)
        return {}

    @router.post("/delete")
    def delete(ids: Annotated[list[str], Body()]) -> Empty:
        store.runs.delete(*ids)
        maintenance.reclaim(store.db)
        return {}

    @router.get("/follow")
    def follow(id: str, value: str) -> FollowView:
        if not 0 < len(value.strip()) <= MAX_VALUE_LENGTH:
            raise UsageError(f"A value to follow has 1 to {MAX_VALUE_LENGTH} characters.")
        return follow_view(store.trace(id), value)

    @router.get("/playback")
    def playback(id: str, revision: int = -1) -> PlaybackView | Empty:
        if store.runs.get(id).revision == revision:
            return {}
        trace = store.trace(id)
        return playback_view(ThreadPlayback(trace, joinable_traces(store, trace)), findings(store, trace.run))

    @router.get("/scene")
    def scene(id: str, index: Number) -> SceneView:
        trace = store.trace(id, CLIP)
        return scene_view(ThreadPlayback(trace, joinable_traces(store, trace, CLIP)), index)

    @router.post("/ask")
    def ask(id: str, body: AskRequest) -> Started:
        """Start a new task with this run's settings."""
        run = forks.repeatable(store.runs.get(id))
        spec = forks.settings_of(store, run) | model_for(run, store, launch, body.chosen)
        settings = {name: value for name, value in spec.items() if name not in TASK_FIELDS}
        edits = [edit for edit in spec.get("prompt_edits", ()) if edit["part"] != "task"]
        return {"id": playground.start(read_spec(settings | {"task": body.task, "prompt_edits": edits}))}

    @router.post("/report")
    def report(body: ReportRequest) -> Response:
        return Response(build_report(store, body), media_type="application/octet-stream")

    return router
