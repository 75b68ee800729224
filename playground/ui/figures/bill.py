"""Plots a bill as a treemap: its parts, their tools, and each tool's files or arguments."""

import plotly.graph_objects as go

from playground.analysis.bill import Part
from playground.formatting import plural
from playground.service.bills import Node, Unit, amount, dollars, joined, with_rest_joined
from playground.ui.figures import Figure, build_figure, plot_label
from playground.ui.figures.budget import PARTS

COLOURS: dict[Part, str] = {
    "system": PARTS["system"][1],
    "tools": "#64748b",
    "user": PARTS["task"][1],
    "replies": PARTS["history"][1],
    "results": PARTS["result"][1],
    "summaries": PARTS["summary"][1],
    "unrecorded": PARTS["unrecorded"][1],
    "output": "#f0a04b",
}
MAX_CHILDREN = 15
"""More tiles than this in one would be too small to read, so the smallest are joined."""
LINE_CHARACTERS = 14
"""A label has two lines of this length. One that does not fit its tile is hidden."""
Place = tuple[str, int]
"""A run's id and the number of a step."""


def bill_figure(parts: list[Node], unit: Unit) -> tuple[Figure, list[Place]]:
    """Returns the figure, and the places that its innermost tiles lead to.

    A tile's `customdata` is the number of its place, from 1, or 0 if a click zooms into it.
    """
    root = joined("All", parts)
    tiles: list[tuple[str, str, Node, int]] = []

    def add(node: Node, id: str, depth: int) -> None:
        tiles.append((id, id.rpartition(".")[0], node, depth))
        children = [child for child in node.children if child.value(unit) > 0]
        for place, child in enumerate(with_rest_joined(children, MAX_CHILDREN)):
            add(child, f"{id}.{place}", depth + 1)

    add(root, "0", 0)
    nodes, total = [node for _, _, node, _ in tiles], root.value(unit)
    figures = [dollars(node.cost, root.cost) if unit == "cost" else f"{node.tokens:,}" for node in nodes]
    treemap = go.Treemap(
        ids=[id for id, *_ in tiles],
        parents=[parent for _, parent, *_ in tiles],
        labels=[_label(node, figure) for node, figure in zip(nodes, figures, strict=True)],
        # Only the innermost tiles have values, since plotly draws nothing if a rounded sum is a little off.
        values=[0 if node.children else node.value(unit) for node in nodes],
        customdata=[0 if node.children else number for number, node in enumerate(nodes, 1)],
        hovertext=[_hover(node, node.value(unit) / total, root.cost) for node in nodes],
        hoverinfo="text",
        textinfo="label",
        marker={
            "colors": [_tint(COLOURS[node.part], depth) for _, _, node, depth in tiles],
            "line": {"width": 0},
            "pad": {"t": 19, "l": 2, "r": 2, "b": 2},
            "cornerradius": 3,
        },
        textfont={"size": 11},
        tiling={"pad": 2},
        pathbar={"visible": False},
    )
    hidden = {"visible": False}
    layout = {"margin": {"l": 6, "r": 6, "t": 0, "b": 6}, "uniformtext": {"minsize": 9, "mode": "hide"}}
    figure = build_figure([treemap], xaxis=hidden, yaxis=hidden, **layout)
    return figure, [(node.run, node.step) for node in nodes]


def _label(node: Node, figure: str) -> str:
    name = node.name
    if node.children:
        return f"{plot_label(name, 2 * LINE_CHARACTERS, 1)} {figure}"
    if len(name) > LINE_CHARACTERS and " " not in name:  # A path ends with what matters.
        name = " ".join(name.rstrip("/").split("/")[-2:]).replace(" ", "/ ")
    return f"{plot_label(name, LINE_CHARACTERS, 2)}<br>{figure}"


def _hover(node: Node, share: float, total_cost: float) -> str:
    lines = [f"<b>{plot_label(node.name)}</b>", f"{amount(node.tokens, node.cost, total_cost)} · {share:.1%}"]
    if not node.children:
        verb = "Written" if node.part == "output" else "Sent"
        lines.append(f"{verb} {plural(node.times, 'time')}. Click for step {node.step}.")
    return "<br>".join(lines)


def _tint(colour: str, depth: int) -> str:
    """Tiles are translucent, so the page's own colour of text can be read on them in either theme."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{(0, 0.4, 0.25, 0.25)[depth]})"
