"""How the boxes and arrows of a graph look, whether it is drawn to be read or as dots."""

from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from playground.analysis.boxes import Box, Graph
from playground.ui.figures.common import label
from playground.ui.figures.layout import Places, Point

BLANK = " "
"""For a point with no text. Once that has been empty, plotly draws no later text for the point."""
MOST_LINKS = 100
"""Among dots, more dotted lines would hide all else."""
GREY, GREEN, RED, AMBER, INDIGO = "#8492a8", "#22a05f", "#dc3d32", "#d97706", "#6d64f0"


@dataclass(frozen=True)
class Look:
    sign: str
    name: str
    colour: str
    dot: str
    fill: float = 0.11
    faint: bool = False


LOOKS = {
    "noted": Look("", "", GREY, "circle", 0.08),
    "done": Look("✓", "done", "#5dbb88", "circle"),
    "running": Look("● running", "running", INDIGO, "circle-open-dot"),
    "paused": Look("● waiting for you", "waiting for you", AMBER, "circle-open-dot"),
    "failed": Look("✕ failed", "failed", RED, "x"),
    "stopped": Look("■ stopped", "stopped", AMBER, "square"),
    "waiting": Look("○ waiting", "waiting", GREY, "circle-open", 0.06, True),
    "skipped": Look("– not run", "not run", GREY, "circle-open", 0.06, True),
}
STANDINGS = {
    "chosen": Look("★", "chosen", GREEN, "star", 0.2),
    "pruned": Look("✂", "pruned", GREY, "circle-open", 0.02, True),
    "passed": Look("✓", "passed", GREEN, "diamond"),
    "failed": Look("✕", "failed", RED, "x"),
    "changed": Look("Δ", "changed", AMBER, "triangle-up"),
}
CHANGES = {
    "differs": Look("≠", "≠ differs", AMBER, "square-open"),
    "extra": Look("+", "+ not in all", AMBER, "diamond-open"),
}


def is_judged(graph: Graph) -> bool:
    """Where boxes are scored, a green tick for merely having run would read as a verdict."""
    return any(box.standing or box.score or box.status == "noted" for box in graph.boxes)


def look_of(box: Box, judged: bool) -> Look:
    if box.standing and box.status not in ("running", "paused"):
        return STANDINGS[box.standing]
    return LOOKS["noted" if judged and box.status == "done" else box.status]


def points(boxes: list[Box], places: Places) -> dict[str, Any]:
    def hover(box: Box) -> str:
        change = box.change and CHANGES[box.change].name
        title = " · ".join(filter(None, dict.fromkeys([box.title, box.score, box.standing, change])))
        parts = [
            f"<b>{label(title)}</b>" * bool(title),
            label(box.node.label),
            label(box.result and f"→ {box.result}"),
            label(reason_of(box)),
        ]
        return "<br>".join(filter(None, parts))

    return {
        "x": [places[box.node.id][0] for box in boxes],
        "y": [places[box.node.id][1] for box in boxes],
        "hovertext": list(map(hover, boxes)),
        "hoverinfo": "text",
        "customdata": [box.step for box in boxes],
    }


def reason_of(box: Box) -> str:
    return "" if " ".join(box.reason.split())[:100] in box.result else box.reason


def edges(graph: Graph, places: Places, half: Point | None) -> list[go.Scatter]:
    """A trace for each style of line: an annotation each would take seconds to draw in a large graph."""
    chosen = {box.node.id for box in graph.boxes if box.standing == "chosen"}
    styles: dict[tuple[str, float, str], list[tuple[str, str]]] = {}
    for link in graph.links if half or len(graph.links) <= MOST_LINKS else ():
        styles.setdefault((GREY, 0.8, "dot"), []).append((link.start, link.end))
    for box in graph.boxes:
        needs = box.node.needs
        winning = ([need for need in needs if need in chosen] or needs) if box.node.id in chosen else ()
        for need in needs:
            colour = GREEN if need in winning else GREY
            width = 2.2 if need in winning and len(winning) < 10 else 1.1 if half else 0.6
            styles.setdefault((colour, width, "solid"), []).append((need, box.node.id))
    upright = graph.winds or any(box.lane for box in graph.boxes)
    traces, taken = [], set(places.values())
    for (colour, width, dash), pairs in styles.items():
        ways = [
            _way(places[a], places[b], half, upright, taken) if half else [places[a], places[b]]
            for a, b in pairs
        ]
        x, y = ([value for way in ways for value in (*(point[i] for point in way), None)] for i in (0, 1))
        head = 7 if half and dash == "solid" else 0
        heads = [size for way in ways for size in (*[0] * (len(way) - 1), head, 0)]
        marker = {
            "symbol": "arrow",
            "angleref": "previous",
            "size": heads,
            "color": colour,
            "opacity": 1,
            "line": {"width": 0},
        }
        line = {"color": colour, "width": width, "dash": dash}
        traces.append(
            go.Scatter(
                x=x, y=y, mode="lines+markers", line=line, marker=marker, hoverinfo="skip", showlegend=False
            )
        )
    return traces


def _way(start: Point, end: Point, half: Point, upright: bool, taken: set[Point]) -> list[Point]:
    """An arrow that would cross a box on its way down goes along the side of its column."""
    (x0, y0), (x1, y1) = start, end
    first, last = _trimmed(start, end, half, upright)
    if not (upright and any((x0, y0 + down) in taken for down in range(1, int(y1 - y0)))):
        return [first, last]
    side = -1 if x1 < x0 else 1
    return [(x0 + side * half[0], y0), (x0 + side * 0.49, y0), (x0 + side * 0.49, y1 - 0.5), last]


def _trimmed(start: Point, end: Point, half: Point, upright: bool) -> tuple[Point, Point]:
    """From the edge of one box to the edge of the other."""
    (x0, y0), (x1, y1), (dx, dy) = start, end, half
    if x0 == x1 or (upright and y1 - y0 >= 1):
        lean = max(-0.25, min(0.25, (x1 - x0) / 4))
        return (x0 + lean, y0 + dy), (x1 - lean, y1 - dy)
    side, lean = dx if x1 > x0 else -dx, max(-0.2, min(0.2, (y1 - y0) / 8))
    return (x0 + side, y0 + lean), (x1 - side, y1 - lean)
