"""Places the boxes of a graph, giving each a column and a row."""

from statistics import fmean

from playground.analysis.graph import Graph

Point = tuple[float, float]
Places = dict[str, Point]
MAX_BOXES_TO_ADJUST = 30


def snake(graph: Graph, columns: int) -> Places:
    """Place the levels from left to right, and then back along the next row."""
    places: Places = {}
    top, every = 0.0, graph.levels
    for band, start in enumerate(range(0, len(every), columns)):
        levels = every[start : start + columns]
        tallest = max(map(len, levels))
        for i, level in enumerate(levels):
            x = columns - 1 - i if band % 2 else i
            for j, box in enumerate(level):
                places[box.node.id] = (x, top + j + (tallest - len(level)) / 2)
        top += tallest + 0.08
    return places


def layered(graph: Graph, spread_out: bool = False) -> Places:
    """Give each level a column, with every box as near the middle of its predecessors as there is room.

    Boxes of the first level that lead to the same box stand together. `spread_out` widens the gaps in the
    smaller levels.
    """
    places: Places = {}
    levels = graph.levels
    if len(levels) > 1:
        leads_to = {need: i for i, box in reversed([*enumerate(levels[1])]) for need in box.node.needs}
        levels[0].sort(
            key=lambda box: leads_to.get(box.node.id, len(levels[1])) if len(leads_to) > len(levels[1]) else 0
        )
    for x, level in enumerate(levels):
        gap = max(1, max(map(len, levels)) / (len(level) + 1) * 0.8) if spread_out else 1
        wanted = {box.node.id: fmean([places[need][1] for need in box.node.needs] or [0]) for box in level}
        order = sorted(wanted, key=wanted.__getitem__)
        spread = _spread([wanted[id] / gap for id in order])
        places |= {id: (x, y * gap) for id, y in zip(order, spread, strict=True)}
    if len(places) <= MAX_BOXES_TO_ADJUST:
        _avoid_arrows(graph, places)
    top = min(y for _, y in places.values())
    return {id: (x, y - top) for id, (x, y) in places.items()}


def in_lanes(graph: Graph) -> tuple[Places, list[str], dict[float, str]]:
    """Give each lane a column, with time running down. Returns the places, the lanes and the row headings.

    A hand-over to the right stays in its row if nothing is in the way. Boxes in no lane are centred.
    """
    lanes = list(dict.fromkeys(box.lane for box in graph.boxes if box.lane))
    places: Places = {}
    headings: dict[float, str] = {}
    top, heading = 0.0, None
    for box in graph.boxes:
        before = [places[need] for need in box.node.needs]
        if box.row != heading and places:
            top = max(y for _, y in places.values()) + 1
        if box.row != heading and box.row:
            headings[top] = box.row
        heading = box.row
        if box.lane:
            x = float(lanes.index(box.lane))
        else:
            loose = [other for other in graph.boxes if not other.lane and other.row == box.row]
            across = min(len(loose), len(lanes))
            x = (len(lanes) - across) / 2 + loose.index(box) % across
        y = max([top, *(y0 + (x0 > x - 1 or not box.lane) for x0, y0 in before)])
        y = max([y, *(y0 + 1 for x0, y0 in places.values() if abs(x0 - x) < 1)])
        if any(y0 == y == y1 and x0 < x1 < x for x0, y0 in before for x1, y1 in places.values()):
            y += 1
        places[box.node.id] = (x, y)
    return places, lanes, headings


def _spread(wanted: list[float]) -> list[float]:
    """Find the nearest positions that keep this order and are 1 apart.

    Neighbours that collide move as one block.
    """
    blocks: list[list[float]] = []
    for i, y in enumerate(wanted):
        blocks.append([y - i])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    return [y + i for i, y in enumerate(fmean(block) for block in blocks for _ in block)]


def _avoid_arrows(graph: Graph, places: Places) -> None:
    """Lower a level if an arrow that skips it would pass behind one of its boxes."""
    edges = [(need, box.node.id) for box in graph.boxes for need in box.node.needs]
    for x, level in enumerate(graph.levels):
        crossings = [
            y0 + (y1 - y0) * (x - x0) / (x1 - x0)
            for (x0, y0), (x1, y1) in ((places[start], places[end]) for start, end in edges)
            if x0 < x < x1
        ]
        while any(abs(places[box.node.id][1] - y) < 0.55 for box in level for y in crossings):
            places |= {box.node.id: (x, places[box.node.id][1] + 0.25) for box in level}
