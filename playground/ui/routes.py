"""What the inspector's JavaScript asks for. These routes are the page's own, not a public interface."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field

from playground.analysis.wording import CLIP
from playground.exchange.assembly import UNKNOWN
from playground.runtime.errors import UsageError
from playground.service import continuing, diagnosing
from playground.service.episodes import revise_episode
from playground.service.playground import Playground
from playground.service.registry import MEMORIES, STRATEGIES
from playground.service.specs import read_spec
from playground.ui.chosen_model import ChosenModel, model_for
from playground.ui.views import View
from playground.ui.views.detail import detail_view, text_piece
from playground.ui.views.lenses import context_view, files_view, shares_view, timeline_view, what_if_view
from playground.ui.views.run import LONG_RUN, glimpse_view, run_view, summary
from playground.ui.views.sheets import sheet_view
from storage import runs as table
from storage import upkeep
from storage.records import Decision, Question

MOST_COUNTED = 1000
"""Of the runs that a search finds, beyond the page that is shown."""
Pixels = Annotated[int, Query(ge=100, le=10_000)]
Number = Annotated[int, Query(ge=0, le=10**9)]
Chosen = Annotated[ChosenModel | None, Body(embed=True)]
Text = Annotated[str, Body()]


class Edit(BaseModel):
    name: str = Field("", max_length=200)
    note: str = Field("", max_length=10_000)
    starred: bool = False
    mark: bool | None = None


def routes(playground: Playground, launch: dict[str, Any]) -> APIRouter:
    router = APIRouter(prefix="/inspector")
    store = playground.store

    @router.get("/opening")
    def opening() -> View:
        """The run to show when the address names none: the newest, or at first launch the first recording."""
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
    ) -> View:
        """`opening` is the step that the page is about to open on, or 0 for the run's own focus."""
        run = store.runs.get(id)
        if run.revision == revision:
            return {}
        if opening is not None and run.model_calls + run.tool_calls > LONG_RUN:
            return glimpse_view(store, run, opening)
        # Findings need the whole texts, and then one reading serves both.
        whole = store.trace(id) if diagnosing.known(store, run) is None else None
        trace = whole or store.trace(id, CLIP)
        return run_view(trace, pixels, plots, diagnosing.findings(store, trace.run, whole), unfolded)

    @router.get("/sheet")
    def sheet(id: str, index: Number, pixels: Pixels = 500, whole: bool | None = None) -> View:
        return sheet_view(store.trace(id, CLIP), index, pixels, whole)

    @router.get("/shares")
    def shares(id: str) -> View:
        return shares_view(store.trace(id, CLIP))

    @router.get("/step")
    def step(id: str, number: Number, whole: bool = False) -> View:
        return detail_view(store, id, number, whole)

    @router.get("/text")
    def text(id: str, number: Number, source: str, offset: Number = 0) -> View:
        return text_piece(store, id, number, source, offset)

    @router.get("/context")
    def context(id: str) -> View:
        return context_view(store.trace(id, CLIP))

    @router.get("/timeline")
    def timeline(id: str) -> View:
        return timeline_view(store.trace(id, CLIP))

    @router.get("/what-if")
    def what_if(id: str, memory: str | None = None, budget: Number = 0) -> View:
        return what_if_view(store, store.trace(id), memory, budget)

    @router.get("/files")
    def files(id: str) -> View:
        return files_view(store.trace(id, CLIP))

    @router.post("/runs")
    def runs(query: table.Query, quick: bool = False) -> View:
        """A `quick` search makes do with the findings that have been worked out so far."""
        if query.order not in table.ORDERS or (query.outcome and query.outcome not in table.OUTCOMES):
            raise UsageError("The runs cannot be sorted or filtered in that way.")
        needs_findings = query.finding or (query.search and not quick)
        unread = diagnosing.catch_up(store, query.hidden) if needs_findings else 0
        most = query.offset + MOST_COUNTED + 1 if query.search else -1
        found = store.runs.find(replace(query, limit=min(query.limit, 200)))
        return {
            "runs": [summary(run, findings=diagnosing.findings(store, run)) for run in found],
            "findings": {"any": "With findings", "none": "No findings", **diagnosing.KINDS},
            "count": (count := store.runs.count(query, most)),
            "more": count == most,
            "unread": unread,
            "strategies": {name: method.label for name, method in STRATEGIES.items()} | {UNKNOWN: "Imported"},
            "own": store.runs.any_own(),
            "memories": {name: method.label for name, method in MEMORIES.items()},
        }

    @router.get("/partner")
    def partner(id: str) -> View:
        return {"id": store.runs.partner(id)}

    @router.post("/edit")
    def edit(id: str, changes: Edit) -> View:
        store.runs.update(id, **changes.model_dump(exclude_unset=True))
        if "mark" in changes.model_fields_set:
            revise_episode(store, id)
        return {}

    @router.post("/stop")
    def stop(id: str) -> View:
        playground.stop(id)
        return {}

    @router.post("/key")
    def take_key(model: Text, base_url: Text, key: Text) -> View:
        """Hold a typed key in memory, for the calls that go to this address."""
        spec = read_spec({"task": "?", "model": model, "base_url": base_url})
        playground.key_for(spec.model, spec.base_url, key)
        return {}

    @router.post("/again")
    def again(id: str, memory: str | None = None, budget: Number = 0, chosen: Chosen = None) -> View:
        """With a memory, under that and the budget in place of the run's own."""
        run = continuing.repeatable(store.runs.get(id))
        spec = continuing.settings_of(store, run) | model_for(run, store, launch, chosen)
        if memory:
            options = spec["memory_options"] if memory == spec["memory"] else {}
            spec |= {"memory": memory, "memory_options": options, "budget": budget or None}
        return {"id": playground.start(read_spec(spec))}

    @router.post("/follow-up")
    def follow_up(id: str, task: Annotated[str, Body(embed=True)]) -> View:
        return {"id": playground.follow_up(id, task)}

    @router.post("/decide")
    def decide(id: str, question: Question, decision: Decision) -> View:
        playground.decide(id, question, decision)
        return {}

    @router.post("/delete")
    def delete(ids: Annotated[list[str], Body()]) -> dict[str, Any]:
        store.runs.delete(*ids)
        upkeep.reclaim(store.db)
        return {}

    return router
