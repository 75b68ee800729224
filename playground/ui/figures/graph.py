"""Draws a graph as boxes and arrows or, to see a large one whole, as dots."""

import re
from dataclasses import dataclass, replace
from typing import Any

import plotly.graph_objects as go

from playground.analysis.graph import Box, Graph
from playground.formatting import one_line
from playground.ui.figures import Figure, build_figure, graph_layout, plot_label
from playground.ui.figures.graph_layout import Places, Point

BLANK = " "
"""The text of a point that has none.

Once a point's text has been empty, plotly draws no later text for it.
"""
MAX_LINKS = 100
"""A graph of dots with more dotted links than this shows none, as they would hide all else."""
GREY, GREEN, RED, AMBER, INDIGO, TEAL = "#8492a8", "#22a05f", "#dc3d32", "#d97706", "#6d64f0", "#14a394"
MAX_NAMED_DOTS = 6
MIN_COLUMN_PIXELS, SCROLLING_COLUMN_PIXELS, MAX_COLUMN_PIXELS = 94, 150, 300
CHARACTER_PIXELS = 6.1
LINE_PIXELS, GAP_PIXELS, HEADING_PIXELS = 14.4, 20, 20
MAX_BOXES = 30
"""A larger graph opens as dots."""
_HIDDEN = {"visible": False, "fixedrange": True}


@dataclass(frozen=True)
class Style:
    """How a box or a dot is drawn."""

    sign: str
    name: str
    colour: str
    dot: str
    fill: float = 0.11
    faint: bool = False


STATUS_STYLES = {
    "noted": Style("", "", GREY, "circle", 0.08),
    "done": Style("✓", "done", "#5dbb88", "circle"),
    "running": Style("● running", "running", INDIGO, "circle-open-dot"),
    "begun": Style("◐ in progress", "in progress", INDIGO, "circle-open-dot"),
    "paused": Style("● waiting for you", "waiting for you", AMBER, "circle-open-dot"),
    "failed": Style("✕ failed", "failed", RED, "x"),
    "stopped": Style("■ stopped", "stopped", AMBER, "square"),
    "waiting": Style("○ waiting", "waiting", GREY, "circle-open", 0.06, True),
    "skipped": Style("– not run", "not run", GREY, "circle-open", 0.06, True),
}
STANDING_STYLES = {
    "chosen": Style("★", "chosen", GREEN, "star", 0.2),
    "pruned": Style("✂", "given up", GREY, "circle-open", 0.02, True),
    "passed": Style("✓", "passed", GREEN, "diamond"),
    "failed": Style("✕", "failed", RED, "x"),
    "changed": Style("Δ", "changed", AMBER, "triangle-up"),
}
USAGE_STYLES = {"model": Style("", "agent", INDIGO, "diamond"), "tool": Style("", "tool", TEAL, "circle")}
CHANGE_STYLES = {
    "differs": Style("≠", "≠ differs", AMBER, "square-open"),
    "extra": Style("+", "+ not in all", AMBER, "diamond-open"),
}


def _is_judged(graph: Graph) -> bool:
    """Tell whether boxes are scored. If so, a green tick for merely having run would read as a verdict."""
    return any(box.standing or box.score or box.status == "noted" for box in graph.boxes)


def _style(box: Box, judged: bool) -> Style:
    if box.group and box.status == "done":
        return USAGE_STYLES[box.group.kind]
    if box.standing and box.status not in ("running", "paused"):
        return STANDING_STYLES[box.standing]
    return STATUS_STYLES["noted" if judged and box.status == "done" else box.status]


def graph_key(graph: Graph) -> list[str]:
    """Explain the signs that the boxes show without a word."""
    if any(box.group for box in graph.boxes):
        failed = any(box.status == "failed" for box in graph.boxes)
        return [*["✕ every call failed"] * failed, "Click a box to go through its steps"]
    judged = _is_judged(graph)
    styles = dict.fromkeys(_style(box, judged) for box in graph.boxes)
    key = [f"{style.sign} {style.name}" for style in styles if len(style.sign) == 1]
    named = {f"#{box.node.id}" for box in graph.boxes}
    used = (found for box in graph.boxes for found in re.findall(r"#\w+", box.node.label) if found in named)
    return key + [f"{found} is the result of {found[1:]}" for found in list(used)[:1]]


def _points(boxes: list[Box], places: Places) -> dict[str, Any]:
    """Return the positions, hover texts and step numbers of a scatter trace."""

    def hover(box: Box) -> str:
        change = box.change and CHANGE_STYLES[box.change].name
        title = " · ".join(filter(None, dict.fromkeys([box.title, box.score, box.standing, change])))
        parts = [
            f"<b>{plot_label(title)}</b>" * bool(title),
            plot_label(box.node.label),
            plot_label(box.result and f"→ {box.result}"),
            plot_label(_reason(box)),
        ]
        return "<br>".join(filter(None, parts))

    return {
        "x": [places[box.node.id][0] for box in boxes],
        "y": [places[box.node.id][1] for box in boxes],
        "hovertext": list(map(hover, boxes)),
        "hoverinfo": "text",
        "customdata": [box.step for box in boxes],
    }


def _reason(box: Box) -> str:
    """Return the reason for a box's score, unless its result already says it."""
    return "" if " ".join(box.reason.split())[:100] in box.result else box.reason


def _edges(graph: Graph, places: Places, half: Point | None) -> list[go.Scatter]:
    """Draw the arrows, with one trace for each style of line.

    An annotation each would take seconds in a large graph. `half` is half the size of a box, or None for
    dots.
    """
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
        paths = [
            _arrow_path(places[a], places[b], half, upright, taken) if half else [places[a], places[b]]
            for a, b in pairs
        ]
        x, y = ([value for path in paths for value in (*(point[i] for point in path), None)] for i in (0, 1))
        head = 7 if half and dash == "solid" else 0
        heads = [size for path in paths for size in (*[0] * (len(path) - 1), head, 0)]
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


def _arrow_path(start: Point, end: Point, half: Point, upright: bool, taken: set[Point]) -> list[Point]:
    """Route an arrow. One that would cross a box on its way down goes along the side of its column."""
    (x0, y0), (x1, y1) = start, end
    first, last = _trimmed(start, end, half, upright)
    if not (upright and any((x0, y0 + down) in taken for down in range(1, int(y1 - y0)))):
        return [first, last]
    side = -1 if x1 < x0 else 1
    return [(x0 + side * half[0], y0), (x0 + side * 0.49, y0), (x0 + side * 0.49, y1 - 0.5), last]


def _trimmed(start: Point, end: Point, half: Point, upright: bool) -> tuple[Point, Point]:
    """Shorten a line between two centres, so that it runs from the edge of one box to the other's."""
    (x0, y0), (x1, y1), (dx, dy) = start, end, half
    if x0 == x1 or (upright and y1 - y0 >= 1):
        lean = max(-0.25, min(0.25, (x1 - x0) / 4))
        return (x0 + lean, y0 + dy), (x1 - lean, y1 - dy)
    side, lean = dx if x1 > x0 else -dx, max(-0.2, min(0.2, (y1 - y0) / 8))
    return (x0 + side, y0 + lean), (x1 - side, y1 - lean)


def _dots_figure(graph: Graph, places: Places, lanes: list[str]) -> Figure:
    """Draw dots that dragging zooms into. A tall graph is turned on its side, since the pane is wide."""
    columns, rows = (max(point[axis] for point in places.values()) for axis in (0, 1))
    named_dots = {box.node.id for box in _named_boxes(graph)} if not (lanes or graph.wraps) else set()
    turned = rows > columns
    if turned:
        places = {id: (y, x) for id, (x, y) in places.items()}
    judged = _is_judged(graph)
    groups: dict[Style, list[Box]] = {}
    for box in graph.boxes:
        groups.setdefault(_style(box, judged), []).append(box)
    size = max(5, min(10, 300 / (max(rows, columns) + 1)))
    dots = [
        go.Scatter(
            **_points(boxes, places),
            mode="markers+text",
            text=[_name(box) if box.node.id in named_dots else BLANK for box in boxes],
            textposition="bottom center",
            textfont={"size": 11},
            cliponaxis=False,
            marker={"symbol": style.dot, "color": style.colour, "size": size + 5 * (style.name == "chosen")},
            name=style.name,
            showlegend=bool(style.name),
            meta="dots",
        )
        for style, boxes in sorted(groups.items(), key=lambda group: group[0].name == "chosen")
    ]
    dots += [
        go.Scatter(
            **_points(boxes, places),
            mode="markers",
            cliponaxis=False,
            marker={"symbol": style.dot, "color": style.colour, "size": size + 5, "line": {"width": 1.5}},
            name=style.name,
        )
        for change, style in CHANGE_STYLES.items()
        if (boxes := [box for box in graph.boxes if box.change == change])
    ]
    named = {
        "tickvals": list(range(len(lanes))),
        "ticktext": [plot_label(lane, 16, 1) for lane in lanes],
        "automargin": True,
    }
    across, along = (named if lanes else {"visible": False}) | {"zeroline": False}, {"visible": False}
    return build_figure(
        [*_edges(graph, places, None), *dots],
        margin={"l": 4, "r": 4, "t": 24, "b": 26 if named_dots else 4},
        xaxis=along if turned else across,
        yaxis=(across if turned else along) | {"autorange": "reversed"},
    )


def _named_boxes(graph: Graph) -> list[Box]:
    """Return the last level if it is small enough for its dots to be named, as a tally of votes is."""
    last = graph.levels[-1]
    return last if len(last) <= MAX_NAMED_DOTS else []


def _name(box: Box) -> str:
    return f"<b>{plot_label(box.node.label or box.result, 12, 1)}</b><br>{plot_label(box.title, 12, 1)}"


def graph_figure(graph: Graph, pixels: int, whole: bool | None = None) -> Figure:
    """Draw a graph for a pane `pixels` wide.

    Boxes scroll if they need more room. With `whole`, the default for a large graph, it is drawn as dots that
    always fit.
    """
    whole = is_large(graph) if whole is None else whole
    lanes: list[str] = []
    headings: dict[float, str] = {}
    if any(box.lane for box in graph.boxes):
        places, lanes, headings = graph_layout.in_lanes(graph)
    elif graph.wraps or (not whole and _is_long_plan(graph, pixels)):
        graph = replace(graph, wraps=True)
        places = graph_layout.snake(graph, max(2, pixels // 125))
    else:
        places = graph_layout.layered(graph, spread_out=whole)
    if whole:
        return _dots_figure(graph, places, lanes)
    return _boxes_figure(graph, places, lanes, headings, pixels)


def is_large(graph: Graph) -> bool:
    return len(graph.boxes) > MAX_BOXES and not graph.boxes[0].group


def _is_long_plan(graph: Graph, pixels: int) -> bool:
    """Whether a plan has more levels than fit side by side. A tree would lose its shape if it wrapped."""
    return not _is_judged(graph) and len(graph.levels) * MIN_COLUMN_PIXELS > pixels


def _focus(graph: Graph) -> int:
    """Return the index of the box that matters most, which a picture too large for its pane opens on."""
    boxes = list(enumerate(graph.boxes))
    candidates = [
        *(i for i, box in boxes if box.change),
        *(i for i, box in boxes if box.status in ("running", "paused")),
        *(i for i, box in reversed(boxes) if box.standing == "chosen"),
        *(i for i, box in boxes if box.status == "failed"),
        *(i for i, box in reversed(boxes) if not box.group and box.status not in ("waiting", "skipped")),
    ]
    return candidates[0] if candidates else 0


def _boxes_figure(
    graph: Graph, places: Places, lanes: list[str], headings: dict[float, str], pixels: int
) -> Figure:
    columns, rows = (max(point[axis] for point in places.values()) + 1 for axis in (0, 1))
    left, top = HEADING_PIXELS * bool(headings), HEADING_PIXELS * bool(lanes)
    column_pixels = min((pixels - left) / columns, MAX_COLUMN_PIXELS)
    if column_pixels < MIN_COLUMN_PIXELS:
        column_pixels = SCROLLING_COLUMN_PIXELS
    box_pixels = column_pixels - (14 if lanes else max(18, column_pixels * 0.16))
    judged = _is_judged(graph)
    characters = int((box_pixels - 4) / CHARACTER_PIXELS)
    # The page takes the first of these that fits its pane. A tree or a team keeps a line of its words.
    counts = range(5 if rows <= 2 or pixels > 700 else 4, 1 if judged or lanes else 0, -1)
    texts, *shorter = ([_box_text(box, judged, characters, lines) for box in graph.boxes] for lines in counts)
    box_height = _box_height(texts)
    row_pixels = box_height + (GAP_PIXELS if lanes else 12 if graph.wraps else 7)
    half = (box_pixels / column_pixels / 2, box_height / row_pixels / 2)
    words = go.Scatter(
        **_points(graph.boxes, places),
        mode="markers+text",
        marker={"symbol": "square", "size": min(box_height, box_pixels), "opacity": 0},
        text=texts,
        textfont={"size": 11},
    )
    notes = [
        {
            "text": f"<b>{plot_label(lane, int(column_pixels / 7), 1)}</b>",
            "x": x,
            "y": 1,
            "yref": "paper",
            "yanchor": "bottom",
        }
        for x, lane in enumerate(lanes)
    ]
    notes += [
        {
            "text": plot_label(text, 12, 1),
            "x": 0,
            "xref": "paper",
            "xanchor": "right",
            "y": y,
            "textangle": -90,
        }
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
    figure = build_figure(
        [words, *_edges(graph, places, half)],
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
        *(_frame(box, _style(box, judged), places[box.node.id], half) for box in graph.boxes),
    ]
    figure["layout"]["meta"] = {
        "focus": len(rules) + _focus(graph),
        "groups": [box.steps for box in graph.boxes if box.group],
        "shorter": [
            {"text": short, "height": int(rows * row_pixels * _box_height(short) / box_height) + top}
            for short in shorter
        ],
    }
    return figure


def _box_height(texts: list[str]) -> float:
    lines = max(text.count("<br>") + 1 for text in texts)
    return lines * LINE_PIXELS + (8 if lines > 1 else 5)


def _usage_text(box: Box, characters: int, lines: int) -> str:
    """Write an agent's or a tool's name and count, and its steps if there is a line to spare."""
    signs = [box.change and CHANGE_STYLES[box.change].sign, _style(box, False).sign[:1]]
    name = " ".join(filter(None, [*signs, box.title]))
    if lines == 1:
        return plot_label(one_line(f"{len(box.steps):,} × {name}", characters - 2), characters, 1)
    title = plot_label(name, characters - 1, min(lines - 1, 2)).split("<br>")
    count = box.result if len(box.result) <= characters else box.result.replace("model ", "")
    shown = [*(f"<b>{line}</b>" for line in title), plot_label(count, characters, 1)]
    return "<br>".join([*shown, plot_label(box.node.label, characters, 1)][:lines])


def _box_text(box: Box, judged: bool, characters: int, lines: int) -> str:
    """Write a box's heading, and share the remaining lines among its text, result and reason."""
    if box.group:
        return _usage_text(box, characters, lines)
    sign, title = _style(box, judged).sign, box.title
    result = box.result.removeprefix(f"{box.score}.").strip() if box.score else box.result
    if result != box.result and box.node.label:
        result = ""  # It is only the reason for the score, and the text needs the room.
    change = f"<b>{CHANGE_STYLES[box.change].sign}</b>" if box.change else ""
    if lines == 1:
        words = [box.change and CHANGE_STYLES[box.change].sign, title, sign[:1], box.node.label or result]
        return plot_label(one_line(" ".join(filter(None, words)), characters - 2), characters, 1) or BLANK
    room = characters - len(sign) - 1 - 2 * bool(change)
    apart = len(title) + len(box.score) + 1 > room and bool(title and box.score)
    heading = [
        change,
        f"<b>{plot_label(title, room, 1)}</b>" * bool(title),
        "" if apart else plot_label(box.score, room, 1),
        sign,
    ]
    shown = list(
        filter(None, [" ".join(filter(None, heading)), plot_label(box.score, characters, 1) * apart])
    )
    short = len(result) <= characters
    parts = [(box.node.label, "{}"), (result, "<b>{}</b>" if short or box.node.label else "{}")]
    parts = [part for part in parts if part[0]]
    parts += [(_reason(box), "<i>{}</i>")] * bool(_reason(box) and not box.node.label)
    left = lines - len(shown)
    for i, (text, form) in enumerate(parts[:left]):
        wrapped = plot_label(text, characters - (form != "{}"), max(left - (len(parts) - i - 1), 1))
        left -= wrapped.count("<br>") + 1
        shown += [form.format(line) for line in wrapped.split("<br>")]
    return "<br>".join(shown) or BLANK


def _frame(box: Box, style: Style, place: Point, half: Point) -> dict[str, Any]:
    (x, y), (dx, dy) = place, half
    red, green, blue = bytes.fromhex(style.colour[1:])
    idle = box.status in ("waiting", "skipped")
    line = (
        {"color": CHANGE_STYLES[box.change].colour, "width": 2.5}
        if box.change
        else {"color": style.colour, "width": 1}
    )
    return {
        "type": "rect",
        "name": "" if idle else str(box.step),  # The page outlines the boxes named after the selected step.
        **{"x0": x - dx, "x1": x + dx, "y0": y - dy, "y1": y + dy},
        "fillcolor": f"rgba({red},{green},{blue},{style.fill})",
        "line": line | {"dash": "dot" if style.faint else "solid"},
        "layer": "below",
    }
