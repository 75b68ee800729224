"""A run as graphs: each revision of its plan, each of its pictures or, with neither, its calls."""

from dataclasses import replace
from functools import partial

from playground.analysis.boxes import Box, Graph, Sheet
from playground.analysis.picture import pictures
from playground.analysis.timeline import waiting_steps
from playground.analysis.wording import headline
from storage.records import Node, Plan, SpanDetail, Step, Trace

MOST_CALLS = 90
ANSWER = ""
"""The id of the box that ends a plan. No subtask can have it."""


def sheets(trace: Trace) -> list[Sheet]:
    """In the order in which they begin. A run with no plan or picture of its own has its calls."""
    found = sorted([*_plans(trace), *pictures(trace)], key=lambda sheet: sheet.step)
    calls = [step for step in trace.steps if step.kind in ("model", "tool")]
    if trace.run.imported:
        found = [replace(sheet, caption="agents and hand-overs in the trace") for sheet in found]
    if calls and (trace.run.imported or all(sheet.within for sheet in found)):
        cut = f", the last {MOST_CALLS} of {len(calls):,}" * (len(calls) > MOST_CALLS)
        caption = "no plan, so " * (not trace.run.imported) + f"the calls in order{cut}"
        found.insert(0, Sheet(caption, partial(_calls, calls[-MOST_CALLS:])))
    if waiting := waiting_steps(trace.run, trace.steps):
        found = [replace(sheet, draw=partial(_with_pauses, sheet, waiting)) for sheet in found]
    return found


def _with_pauses(sheet: Sheet, waiting: set[int]) -> Graph:
    graph = sheet.draw()
    boxes = [
        replace(box, status="paused") if box.status == "running" and box.step in waiting else box
        for box in graph.boxes
    ]
    return replace(graph, boxes=boxes)


def main_sheet(found: list[Sheet]) -> int | None:
    """The index of the one that a run opens on."""
    return max((i for i, sheet in enumerate(found) if not sheet.within), default=0 if found else None)


def _plans(trace: Trace) -> list[Sheet]:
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
            draw = partial(_revision, trace, step, plan, end, span)
            found.append(Sheet(caption, draw, step.number, span.number if span else None))
    return found


def _revision(trace: Trace, noted: Step, plan: Plan, end: int | None, around: Step | None) -> Graph:
    """Work done under an earlier revision counts in this one. A failure there does not."""
    spans = {
        step.detail.node: step
        for step in trace.steps
        if isinstance(step.detail, SpanDetail)
        and (not around or step.id.startswith(f"{around.id}/"))
        and (end is None or step.number < end)
        and (step.number > noted.number or step.status == "done")
    }
    idle = "waiting" if trace.run.live and end is None else "skipped"
    boxes = [
        Box(node, node.id, span.status, span.number, headline(span)[1])
        if (span := spans.get(node.id))
        else Box(node, node.id, idle, noted.number)
        for node in plan.nodes
    ]
    if end is None:
        needed = {need for node in plan.nodes for need in node.needs}
        answer = Node(ANSWER, "", tuple(node.id for node in plan.nodes if node.id not in needed))
        status = "running" if trace.run.live and all(box.status == "done" for box in boxes) else idle
        result = (around.output and around.output.content) if around else trace.run.answer
        last = (around or trace.steps[-1]).number
        boxes.append(Box(answer, "Answer", status if result is None else "done", last, result or ""))
    return Graph(boxes)


def _calls(shown: list[Step]) -> Graph:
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
    return Graph(boxes, winds=True)


def _link(
    paths: list[tuple[list[str], Step]], after: tuple[str, ...], needs: dict[str, tuple[str, ...]]
) -> tuple[str, ...]:
    """Paths say what follows what: numbered parts run in turn, [bracketed] ones side by side.

    Fills in `needs`, and returns the steps that whatever comes next has to wait for.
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
