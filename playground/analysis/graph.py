"""Draws a run as graphs of boxes: each revision of its plan, its strategy's pictures, and its tool use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from playground.analysis.timeline import waiting_steps
from playground.analysis.usage import UsageGroup, usage_groups
from playground.formatting import headline, one_line, plural
from playground.runtime.plan_order import levels
from storage.pictures import Card, Edge, Post, Score, Standing
from storage.records import Node, NoteDetail, Plan, SpanDetail, Step, Trace

Change = Literal["differs", "extra"]

MAX_RESULT_CHARACTERS = 480
MAX_LISTED_STEPS = 4

_TODO_STATUSES = {"waiting": "waiting", "running": "begun", "done": "done", "skipped": "skipped"}

ANSWER = ""
"""The id of the box that ends a plan. No subtask can have it."""


@dataclass(frozen=True)
class Box:
    node: Node
    title: str
    status: str
    """A step's status, or waiting (for other boxes), paused (for a person), skipped, begun or noted."""
    step: int
    result: str = ""
    score: str = ""
    standing: Standing | None = None
    reason: str = ""
    lane: str = ""
    row: str = ""
    change: Change | None = None
    """In a comparison, whether another run's box differs from this one or is missing."""
    group: UsageGroup | None = None
    """The calls that are folded into this box, if it stands for an agent or a tool."""

    @property
    def steps(self) -> list[int]:
        return [step.number for step in self.group.steps] if self.group else [self.step]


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
    """One graph of a run: a revision of a plan, a picture or an earlier frame of it, or its tool use."""

    caption: str
    draw: Callable[[], Graph]
    step: int = 0
    """The first step for which this view is shown."""
    within: int | None = None
    """For a strategy inside another, the number of the span around it."""
    kind: Literal["plan", "picture", "usage", "handovers"] = "picture"
    """`handovers` is the picture that was worked out from an imported run's spans."""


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
    """Returns the graph of a run's agents and tools, and then its others in the order in which they begin."""
    found = sorted([*_plan_views(trace), *_picture_views(trace)], key=lambda view: view.step)
    if trace.run.imported:
        found = [
            view if view.kind == "plan" else replace(view, caption="", kind="handovers") for view in found
        ]
    if any(step.kind in ("model", "tool") for step in trace.steps):
        found.insert(0, GraphView("", partial(_usage_graph, trace), kind="usage"))
    if waiting := waiting_steps(trace.run, trace.steps):
        found = [replace(view, draw=partial(_with_pauses, view, waiting)) for view in found]
    return found


def _with_pauses(view: GraphView, waiting: set[int]) -> Graph:
    graph = view.draw()
    boxes = [
        replace(box, status="paused") if box.status == "running" and waiting.intersection(box.steps) else box
        for box in graph.boxes
    ]
    return replace(graph, boxes=boxes)


def main_view_index(found: list[GraphView]) -> int | None:
    """Returns the index of the view that a run opens on: the last plan or picture, or else its tool use."""
    own = (i for i, view in enumerate(found) if not view.within and view.kind != "handovers")
    return max(own, default=0 if found else None)


def _plan_views(trace: Trace) -> list[GraphView]:
    plans: dict[str | None, list[tuple[Step, Plan]]] = {}
    for step in trace.steps:
        if isinstance(step.detail, Plan):
            plans.setdefault(step.parent_id, []).append((step, step.detail))
    spans = {step.id: step for step in trace.steps if step.id in plans}
    found = []
    for parent, revisions in plans.items():
        span = spans.get(parent or "")
        todos = [step for step, plan in revisions if plan.progress]
        ends = [step.number for step, _ in revisions[1:]]
        for i, ((step, plan), end) in enumerate(zip(revisions, [*ends, None], strict=True), 1):
            version = f"version {i} of {len(revisions)}" * (len(revisions) > 1)
            caption = ": ".join(filter(None, [span.name if span else "", version]))
            draw = (
                partial(_todo_graph, todos, i)
                if todos
                else partial(_plan_graph, trace, step, plan, end, span)
            )
            found.append(GraphView(caption, draw, step.number, span.number if span else None, "plan"))
    return found


def _plan_graph(trace: Trace, plan_step: Step, plan: Plan, end: int | None, parent: Step | None) -> Graph:
    """Draws one revision of a plan.

    Work done under an earlier revision counts. A subtask that failed there, and so led to this revision,
    keeps a box of its own.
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
    # A follow-up starts a plan of its own, which revises nothing.
    first = max(
        (
            step.number
            for step in trace.steps
            if isinstance(step.detail, Plan) and not step.detail.reason
            if step.parent_id == plan_step.parent_id and step.number <= plan_step.number
        ),
        default=0,
    )
    failed = [
        Box(
            Node(f"failed {step.id}", step.name, ()),
            f"Earlier {step.detail.node}",
            "failed",
            step.number,
            headline(step)[1],
        )
        for step in trace.steps
        if isinstance(step.detail, SpanDetail)
        and step.detail.node
        and step.status == "failed"
        and step.parent_id == plan_step.parent_id
        and first < step.number < plan_step.number
    ]
    if end is None:
        needed = {need for node in plan.nodes for need in node.needs}
        answer = Node(ANSWER, "", tuple(node.id for node in plan.nodes if node.id not in needed))
        status = "running" if trace.run.live and all(box.status == "done" for box in boxes) else idle
        result = (parent.output and parent.output.content) if parent else trace.run.answer
        last = (parent or trace.steps[-1]).number
        boxes.append(Box(answer, "Answer", status if result is None else "done", last, result or ""))
    return Graph([*failed, *boxes])


def _todo_graph(revisions: list[Step], count: int) -> Graph:
    """Draws a to-do list after `count` revisions. A box leads to the step that gave it its status."""
    boxes: dict[str, Box] = {}
    for step in revisions[:count]:
        if isinstance(plan := step.detail, Plan):
            old, boxes = {(box.node.label, box.status): box.step for box in boxes.values()}, {}
            for node in plan.nodes:
                status = _TODO_STATUSES[plan.progress.get(node.id, "waiting")]
                boxes[node.id] = Box(node, node.id, status, old.get((node.label, status), step.number))
    graph = Graph(list(boxes.values()))
    return replace(graph, wraps=len(graph.levels) == len(boxes))


def _usage_graph(trace: Trace) -> Graph:
    return Graph(list(map(_usage_box, usage_groups(trace))))


def _usage_box(group: UsageGroup) -> Box:
    steps, statuses = group.steps, [step.status for step in group.steps]
    numbers = [str(step.number) for step in steps]
    listed = ", ".join(numbers) if len(steps) <= MAX_LISTED_STEPS else f"{numbers[0]} to {numbers[-1]}"
    failed = statuses.count("failed")
    status = "running" if "running" in statuses else "failed" if failed == len(steps) else "done"
    calls = plural(len(steps), "model call" if group.kind == "model" else "call")
    return Box(
        Node(group.id, f"step{'s' * (len(steps) > 1)} {listed}", (group.caller,) if group.caller else ()),
        group.name,
        status,
        steps[0].number,
        calls + f", {failed:,} failed" * (0 < failed < len(steps)),
        group=group,
    )
