"""Draws a graph as boxes and arrows or, to see a large one whole, as dots."""

from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from playground.analysis.graph import Box, Graph
from playground.ui.figures import Figure, finish, graph_layout, label
from playground.ui.figures.graph_layout import Places, Point

BLANK = " "
"""For a point with no text. Once that has been empty, plotly draws no later text for the point."""
MAX_LINKS = 100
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
    for link in graph.links if half or len(graph.links) <= MAX_LINKS else ():
        styles.setdefault((GREY, 0.8, "dot"), []).append((link.start, link.end))
    for box in graph.boxes:
        needs = box.node.needs
        winning = ([need for need in needs if need in chosen] or needs) if box.node.id in chosen else ()
        for need in needs:
            colour = GREEN if need in winning else GREY
            width = 2.2 if need in winning and len(winning) < 10 else 1.1 if half else 0.6
            styles.setdefault((colour, width, "solid"), []).append((need, box.node.id))
    upright = graph.wraps or any(box.lane for box in graph.boxes)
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


MAX_NAMED = 6


def dots_figure(graph: Graph, places: Places, lanes: list[str]) -> Figure:
    """Turned on its side if it is taller than wide, since the pane is wide. Dragging zooms."""
    columns, rows = (max(point[axis] for point in places.values()) for axis in (0, 1))
    named_dots = {box.node.id for box in _ends(graph)} if not (lanes or graph.wraps) else set()
    turned = rows > columns
    if turned:
        places = {id: (y, x) for id, (x, y) in places.items()}
    judged = is_judged(graph)
    groups: dict[Look, list[Box]] = {}
    for box in graph.boxes:
        groups.setdefault(look_of(box, judged), []).append(box)
    size = max(5, min(10, 300 / (max(rows, columns) + 1)))
    dots = [
        go.Scatter(
            **points(boxes, places),
            mode="markers+text",
            text=[_name(box) if box.node.id in named_dots else BLANK for box in boxes],
            textposition="bottom center",
            textfont={"size": 11},
            cliponaxis=False,
            marker={"symbol": look.dot, "color": look.colour, "size": size + 5 * (look.name == "chosen")},
            name=look.name,
            showlegend=bool(look.name),
            meta="dots",
        )
        for look, boxes in sorted(groups.items(), key=lambda group: group[0].name == "chosen")
    ]
    dots += [
        go.Scatter(
            **points(boxes, places),
            mode="markers",
            cliponaxis=False,
            marker={"symbol": look.dot, "color": look.colour, "size": size + 5, "line": {"width": 1.5}},
            name=look.name,
        )
        for change, look in CHANGES.items()
        if (boxes := [box for box in graph.boxes if box.change == change])
    ]
    named = {
        "tickvals": list(range(len(lanes))),
        "ticktext": [label(lane, 16, 1) for lane in lanes],
        "automargin": True,
    }
    across, along = (named if lanes else {"visible": False}) | {"zeroline": False}, {"visible": False}
    return finish(
        [*edges(graph, places, None), *dots],
        margin={"l": 4, "r": 4, "t": 24, "b": 26 if named_dots else 4},
        xaxis=along if turned else across,
        yaxis=(across if turned else along) | {"autorange": "reversed"},
    )


def _ends(graph: Graph) -> list[Box]:
    """The last level, if it is small enough for its dots to be named, as a tally is."""
    last = graph.levels[-1]
    return last if len(last) <= MAX_NAMED else []


def _name(box: Box) -> str:
    return f"<b>{label(box.node.label or box.result, 12, 1)}</b><br>{label(box.title, 12, 1)}"


MIN_COLUMN_PIXELS, SCROLLING_COLUMN_PIXELS, MAX_COLUMN_PIXELS = 94, 150, 300
CHARACTER_PIXELS = 6.1
LINE_PIXELS, GAP_PIXELS, HEADING_PIXELS = 14.4, 20, 20
MAX_BOXES = 30
"""A larger graph opens as dots."""
_HIDDEN = {"visible": False, "fixedrange": True}


def graph_figure(graph: Graph, pixels: int, whole: bool | None = None) -> Figure:
    """Fit a pane so wide. Boxes that need more room scroll; dots, for the `whole` of it, never do."""
    whole = is_large(graph) if whole is None else whole
    lanes: list[str] = []
    headings: dict[float, str] = {}
    if any(box.lane for box in graph.boxes):
        places, lanes, headings = graph_layout.in_lanes(graph)
    elif graph.wraps:
        places = graph_layout.winding(graph, max(2, pixels // 140))
    else:
        places = graph_layout.layered(graph, airy=whole)
    if whole:
        return dots_figure(graph, places, lanes)
    return _boxes(graph, places, lanes, headings, pixels)


def is_large(graph: Graph) -> bool:
    return len(graph.boxes) > MAX_BOXES


def _boxes(graph: Graph, places: Places, lanes: list[str], headings: dict[float, str], pixels: int) -> Figure:
    columns, rows = (max(point[axis] for point in places.values()) + 1 for axis in (0, 1))
    left, top = HEADING_PIXELS * bool(headings), HEADING_PIXELS * bool(lanes)
    column_pixels = min((pixels - left) / columns, MAX_COLUMN_PIXELS)
    if column_pixels < MIN_COLUMN_PIXELS:
        column_pixels = SCROLLING_COLUMN_PIXELS
    box_pixels = column_pixels - (14 if lanes else max(18, column_pixels * 0.16))
    judged = is_judged(graph)
    texts = [
        _text(box, judged, int((box_pixels - 4) / CHARACTER_PIXELS), 5 if rows <= 2 or pixels > 700 else 4)
        for box in graph.boxes
    ]
    box_height = max(text.count("<br>") + 1 for text in texts) * LINE_PIXELS + 8
    row_pixels = box_height + (GAP_PIXELS if lanes or graph.wraps else 7)
    half = (box_pixels / column_pixels / 2, box_height / row_pixels / 2)
    words = go.Scatter(
        **points(graph.boxes, places),
        mode="markers+text",
        marker={"symbol": "square", "size": min(box_height, box_pixels), "opacity": 0},
        text=texts,
        textfont={"size": 11},
    )
    notes = [
        {
            "text": f"<b>{label(lane, int(column_pixels / 7), 1)}</b>",
            "x": x,
            "y": 1,
            "yref": "paper",
            "yanchor": "bottom",
        }
        for x, lane in enumerate(lanes)
    ]
    notes += [
        {"text": label(text, 12, 1), "x": 0, "xref": "paper", "xanchor": "right", "y": y, "textangle": -90}
        for y, text in headings.items()
    ]
    rules = [
        {
            "type": "line",
            "xref": "paper",
            "x0": 0,
            "x1": 1,
            "y0": y - 0.5,
            "y1": y - 0.5,
            "line": {"color": "rgba(132,146,168,.3)", "width": 1},
            "layer": "below",
        }
        for y in headings
    ]
    figure = finish(
        [words, *edges(graph, places, half)],
        width=max(int(column_pixels * columns) + left, 10),
        height=max(int(rows * row_pixels) + top, 10),
        margin={"l": left, "r": 0, "t": top, "b": 0},
        xaxis=_HIDDEN | {"range": [-0.5, columns - 0.5]},
        yaxis=_HIDDEN | {"range": [rows - 0.5, -0.5]},
        showlegend=False,
        hoverdistance=40,
        annotations=[note | {"showarrow": False} for note in notes],
    )
    # Added afterwards: plotly takes most of a second to check a few hundred shapes.
    figure["layout"]["shapes"] = [
        *rules,
        *(_frame(box, look_of(box, judged), places[box.node.id], half) for box in graph.boxes),
    ]
    if changed := [i for i, box in enumerate(graph.boxes) if box.change]:
        figure["layout"]["meta"] = {"changed": len(rules) + changed[0]}  # The shape to scroll to.
    return figure


def _text(box: Box, judged: bool, characters: int, lines: int) -> str:
    """The heading, then the lines shared out among the text, the result and the reason."""
    sign, title = look_of(box, judged).sign, box.title
    result = box.result.removeprefix(f"{box.score}.").strip() if box.score else box.result
    if result != box.result and box.node.label:
        result = ""  # It is only the reason for the score, and the text needs the room.
    change = f"<b>{CHANGES[box.change].sign}</b>" if box.change else ""
    room = characters - len(sign) - 1 - 2 * bool(change)
    apart = len(title) + len(box.score) + 1 > room and bool(title and box.score)
    heading = [
        change,
        f"<b>{label(title, room, 1)}</b>" * bool(title),
        "" if apart else label(box.score, room, 1),
        sign,
    ]
    shown = list(filter(None, [" ".join(filter(None, heading)), label(box.score, characters, 1) * apart]))
    short = len(result) <= characters
    parts = [(box.node.label, "{}"), (result, "<b>{}</b>" if short or box.node.label else "{}")]
    parts = [part for part in parts if part[0]]
    parts += [(reason_of(box), "<i>{}</i>")] * bool(reason_of(box) and not box.node.label)
    left = lines - len(shown)
    for i, (text, form) in enumerate(parts[:left]):
        wrapped = label(text, characters - (form != "{}"), max(left - (len(parts) - i - 1), 1))
        left -= wrapped.count("<br>") + 1
        shown += [form.format(line) for line in wrapped.split("<br>")]
    return "<br>".join(shown) or BLANK


def _frame(box: Box, look: Look, place: Point, half: Point) -> dict[str, Any]:
    (x, y), (dx, dy) = place, half
    red, green, blue = bytes.fromhex(look.colour[1:])
    idle = box.status in ("waiting", "skipped")
    line = (
        {"color": CHANGES[box.change].colour, "width": 2.5}
        if box.change
        else {"color": look.colour, "width": 1}
    )
    return {
        "type": "rect",
        "name": "" if idle else str(box.step),  # The page outlines the boxes named after the selected step.
        **{"x0": x - dx, "x1": x + dx, "y0": y - dy, "y1": y + dy},
        "fillcolor": f"rgba({red},{green},{blue},{look.fill})",
        "line": line | {"dash": "dot" if look.faint else "solid"},
        "layer": "below",
    }
