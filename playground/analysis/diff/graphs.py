"""Marks the boxes of each run's graph that the other runs lack, or in which they differ."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from playground.analysis.diff.steps import Row, enclosing_rows
from playground.analysis.graph import ANSWER, Box, Change, Graph

_NOT_STEPS = ("noted", "waiting", "skipped")
"""A box with one of these only points at the step that mentioned it, which may differ for other reasons."""


def with_changes(graphs: Sequence[Graph], rows: Sequence[Row], live: bool) -> list[Graph]:
    """Returns the graphs with each box's `change` set. While a run is `live`, only the rows so far count."""
    around = enclosing_rows(rows)
    places = [{row.numbers[side]: i for i, row in enumerate(rows)} for side in range(len(graphs))]
    labels = [{box.node.id: box.node.label for box in graph.boxes} for graph in graphs]

    def signature(side: int, box: Box) -> Hashable:
        needs = sorted(labels[side][need] for need in box.node.needs)
        return box.node.label, box.result, box.score, box.standing, box.status, tuple(needs)

    def counterpart(side: int, box: Box, other: int) -> Box | None:
        def likeness(rival: Box) -> tuple[bool, ...]:
            paired = box.status not in _NOT_STEPS and places[other][rival.step] == places[side][box.step]
            named = bool(box.node.label) and rival.node.label == box.node.label
            return paired and named, named, rival.node.id == box.node.id, paired

        best = max(graphs[other].boxes, key=likeness, default=None)
        return best if best and any(likeness(best)) else None

    def usage_change(side: int, box: Box) -> Change | None:
        """An agent or a tool differs if it was called more or less often, or if any of its calls differs."""
        results = [other.result for graph in graphs for other in graph.boxes if other.node.id == box.node.id]
        if not live and len(results) < len(graphs):
            return "extra"
        differs = any(rows[places[side][step]].state == "differs" for step in box.steps)
        return "differs" if differs or (not live and len(set(results)) > 1) else None

    def change(side: int, box: Box) -> Change | None:
        if box.group:
            return usage_change(side, box)
        row = rows[index := places[side][box.step]]
        if box.status not in _NOT_STEPS and box.node.id != ANSWER:
            if any(row.lacking):
                return "extra"
            if row.state == "differs" or index in around:
                return "differs"
        if live:
            return None
        counterparts = {other: counterpart(side, box, other) for other in range(len(graphs)) if other != side}
        signatures = [signature(other, found) for other, found in counterparts.items() if found]
        return (
            "extra"
            if len(signatures) < len(counterparts)
            else "differs"
            if set(signatures) != {signature(side, box)}
            else None
        )

    return [
        replace(graph, boxes=[replace(box, change=change(side, box)) for box in graph.boxes])
        for side, graph in enumerate(graphs)
    ]
