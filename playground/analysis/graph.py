"""Draws a run as graphs of boxes: each revision of its plan, each picture of its strategy, or its calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from playground.analysis.timeline import waiting_steps
from playground.formatting import headline, one_line
from playground.runtime.plan_order import levels
from storage.pictures import Card, Edge, Post, Score, Standing
from storage.records import Node, NoteDetail, Plan, SpanDetail, Step, Trace

Change = Literal["differs", "extra"]

MAX_RESULT_CHARACTERS = 480

MAX_CALLS = 90
ANSWER = ""
"""The id of the box that ends a plan. No subtask can have it."""


@dataclass(frozen=True)
class Box:
    node: Node
    title: str
    status: str
    """A step's status, or waiting (for other boxes), paused (for a person), skipped or noted."""
    step: int
    result: str = ""
    score: str = ""
    standing: Standing | None = None
    reason: str = ""
    lane: str = ""
    row: str = ""
    change: Change | None = None
    """In a comparison, whether another run's box differs from this one or is missing."""


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    wraps: bool = False
    """Whether the layout may wrap onto a new row, as a chain can."""
    links: tuple[Edge, ...] = ()

    @property
    def levels(self) -> list[list[Box]]:
        by_id = {box.node.id: box for box in self.boxes}
        return [[by_id[node.id] for node in level] for level in levels([box.node for box in self.boxes])]


@dataclass(frozen=True)
class GraphView:
    """One graph of a run: a revision of a plan, a picture or an earlier frame of it, or the calls."""

    caption: str
    draw: Callable[[], Graph]
    step: int = 0
    """The first step for which this view is shown."""
    within: int | None = None
    """For a strategy inside another, the number of the span around it."""


def _picture_views(trace: Trace) -> list[GraphView]:
    drawn: dict[str, list[Step]] = {}
    for step in trace.steps:
        match step.detail:
            case NoteDetail(picture=name) | SpanDetail(card=Card(), picture=name):
                drawn.setdefault(name, []).append(step)
    numbers = {step.id: step.number for step in trace.steps}
    return [view for name, steps in drawn.items() for view in _frame_views(trace, name, steps, numbers)]


def _frame_views(trace: Trace, name: str, steps: list[Step], numbers: dict[str, int]) -> list[GraphView]:
    """Returns a view of each frame of one picture.

    A nested picture is named after its path. A follow-up's name has a + for each earlier question.
    """
    spans = [step for step in trace.steps if step.kind == "span" and name.startswith(f"{step.id}/")]
    within = spans[-1].number if spans else None
    prefix = f"{spans[-1].name}: " if spans else f"Question {len(name) + 1}: " * name.startswith("+")
    notes = [(i, step, step.detail) for i, step in enumerate(steps, 1) if isinstance(step.detail, NoteDetail)]
    frames = [(i, f"after {note.frame}") for i, _, note in notes if note.frame and i < len(steps)]
    frames.append((len(steps), one_line(notes[-1][1].name) if notes else ""))
    starts = [steps[0].number, *(steps[end - 1].number + 1 for end, _ in frames)]
    return [
        GraphView(
            (prefix + caption).removesuffix(": "),
            partial(_picture_graph, trace, steps[:end], numbers),
            start,
            within,
        )
        for (end, caption), start in zip(frames, starts, strict=False)
        if any(_has_card(step) for step in steps[:end])
    ]


def _has_card(step: Step) -> bool:
    marks = step.detail.marks if isinstance(step.detail, NoteDetail) else ()
    return step.kind == "span" or any(isinstance(mark, Card | Post) for mark in marks)


def _picture_graph(trace: Trace, steps: list[Step], numbers: dict[str, int]) -> Graph:
    boxes: dict[str, Box] = {}
    links: list[Edge] = []

    def put(card: Card, status: str, step: int, result: str = "") -> None:
        """Adds or updates a box. A card can only follow earlier cards, so no picture holds a cycle."""
        old = boxes.get(card.id)
        after = old.node.needs if old else tuple(dict.fromkeys(id for id in card.after if id in boxes))
        if old and status == "noted" != old.status:
            status, step, result = old.status, old.step, old.result
        box = Box(
            Node(card.id, card.text, after), card.title, status, step, result, lane=card.lane, row=card.row
        )
        boxes[card.id] = (
            replace(box, score=old.score, standing=old.standing, reason=old.reason) if old else box
        )

    for step in steps:
        if isinstance(detail := step.detail, SpanDetail) and detail.card:
            result = step.error or (step.output.content if step.output else "")
            put(detail.card, step.status, step.number, one_line(result, MAX_RESULT_CHARACTERS))
        if not isinstance(detail, NoteDetail):
            continue
        for mark in detail.marks:
            match mark:
                case Card(pending=True):
                    put(mark, "waiting" if trace.run.live else "skipped", step.number)
                case Card():
                    put(mark, "noted", numbers.get(detail.source or "", step.number))
                case Post(sender, text, row):
                    card = Card(f"{step.id} {len(boxes)}", sender, text, tuple(boxes)[-1:], sender, row)
                    put(card, "noted", step.number)
                case Edge():
                    links.append(mark)
                case Score(id, text, standing, reason) if old := boxes.get(id):
                    boxes[id] = replace(
                        old,
                        score=text or old.score,
                        standing=standing or old.standing,
                        reason=reason or old.reason,
                    )
    graph = Graph(list(boxes.values()), links=tuple(e for e in links if e.start in boxes and e.end in boxes))
    return replace(graph, wraps=len(graph.levels) == len(boxes))


def graph_views(trace: Trace) -> list[GraphView]:
    """Returns a run's graphs in the order in which they begin. With no plan or picture, it gets its calls."""
    found = sorted([*_plan_views(trace), *_picture_views(trace)], key=lambda view: view.step)
    calls = [step for step in trace.steps if step.kind in ("model", "tool")]
    if trace.run.imported:
        found = [replace(view, caption="agents and hand-overs in the trace") for view in found]
    if calls and (trace.run.imported or all(view.within for view in found)):
        cut = f", the last {MAX_CALLS} of {len(calls):,}" * (len(calls) > MAX_CALLS)
        caption = "no plan, so " * (not trace.run.imported) + f"the calls in order{cut}"
        found.insert(0, GraphView(caption, partial(_call_graph, calls[-MAX_CALLS:])))
    if waiting := waiting_steps(trace.run, trace.steps):
        found = [replace(view, draw=partial(_with_pauses, view, waiting)) for view in found]
    return found


def _with_pauses(view: GraphView, waiting: set[int]) -> Graph:
    graph = view.draw()
    boxes = [
        replace(box, status="paused") if box.status == "running" and box.step in waiting else box
        for box in graph.boxes
    ]
    return replace(graph, boxes=boxes)


def main_view_index(found: list[GraphView]) -> int | None:
    """Returns the index of the view that a run opens on."""
    return max((i for i, view in enumerate(found) if not view.within), default=0 if found else None)


def _plan_views(trace: Trace) -> list[GraphView]:
    plans: dict[str | None, list[tuple[Step, Plan]]] = {}
    for step in trace.steps:
        if isinstance(step.detail, Plan):
            plans.setdefault(step.parent_id, []).append((step, step.detail))
    spans = {step.id: step for step in trace.steps if step.id in plans}
    found = []
    for parent, revisions in plans.items():
        span = spans.get(parent or "")
        ends = [step.number for step, _ in revisions[1:]]
        for i, ((step, plan), end) in enumerate(zip(revisions, [*ends, None], strict=True), 1):
            caption = f"{f'{span.name}: ' if span else ''}revision {i} of {len(revisions)}"
            draw = partial(_plan_graph, trace, step, plan, end, span)
            found.append(GraphView(caption, draw, step.number, span.number if span else None))
    return found


def _plan_graph(trace: Trace, plan_step: Step, plan: Plan, end: int | None, parent: Step | None) -> Graph:
    """Draws one revision of a plan.

    Work done under an earlier revision counts, but a failure there does not.
    """
    spans = {
        step.detail.node: step
        for step in trace.steps
        if isinstance(step.detail, SpanDetail)
        and (not parent or step.id.startswith(f"{parent.id}/"))
        and (end is None or step.number < end)
        and (step.number > plan_step.number or step.status == "done")
    }
    idle = "waiting" if trace.run.live and end is None else "skipped"
    boxes = [
        Box(node, node.id, span.status, span.number, headline(span)[1])
        if (span := spans.get(node.id))
        else Box(node, node.id, idle, plan_step.number)
        for node in plan.nodes
    ]
    if end is None:
        needed = {need for node in plan.nodes for need in node.needs}
        answer = Node(ANSWER, "", tuple(node.id for node in plan.nodes if node.id not in needed))
        status = "running" if trace.run.live and all(box.status == "done" for box in boxes) else idle
        result = (parent.output and parent.output.content) if parent else trace.run.answer
        last = (parent or trace.steps[-1]).number
        boxes.append(Box(answer, "Answer", status if result is None else "done", last, result or ""))
    return Graph(boxes)


def _call_graph(shown: list[Step]) -> Graph:
    needs: dict[str, tuple[str, ...]] = {}
    _link([(step.id.split("/"), step) for step in shown], (), needs)
    boxes = []
    for step in shown:
        did, result = headline(step)
        boxes.append(
            Box(
                Node(step.id, did, needs[step.id]),
                f"{step.number} · {step.kind}",
                step.status,
                step.number,
                result,
            )
        )
    return Graph(boxes, wraps=True)


def _link(
    paths: list[tuple[list[str], Step]], after: tuple[str, ...], needs: dict[str, tuple[str, ...]]
) -> tuple[str, ...]:
    """Works out from their paths which steps follow which.

    Numbered parts run in turn, and [bracketed] ones in parallel. Fills in `needs`, and returns the steps that
    whatever comes next has to wait for.
    """
    groups: dict[str, list[tuple[list[str], Step]]] = {}
    for path, step in paths:
        if path:
            groups.setdefault(path[0], []).append((path[1:], step))
    if any(part.startswith("[") for part in groups):
        after = tuple(last for group in groups.values() for last in _link(group, after, needs))
    else:
        for group in groups.values():
            after = _link(group, after, needs)
    for path, step in paths:
        if not path:
            needs[step.id], after = after, (step.id,)
    return after
