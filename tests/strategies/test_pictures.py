"""Pictures come from notes alone, and no two boxes in one overlap."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from playground import Card, Edge, Post, Score, add_strategy
from playground.analysis.graph import Box, Graph
from playground.ui.figures import graph_layout
from playground.ui.figures.graph import graph_figure, graph_key
from storage.records import Node
from tests.support import AWKWARD, graphs


def test_a_new_strategy_gets_a_picture_from_notes_even_careless_ones(run):
    @add_strategy
    async def sketch(ctx, task):
        ctx.note("Begins", Card("a", AWKWARD, after=("b", "a")), Card("b", after=("a",)), frame="the start")
        ctx.note("Ends", Card("a", after=("b",)), Edge("b", "a"), Edge("a", "?"), Score("?"), Score("b", "7"))
        ctx.note("Says", Post(AWKWARD, AWKWARD, AWKWARD))
        return ""

    first, last = graphs(run(lambda _: "", strategy="sketch"))
    assert [(box.node.needs, box.score) for box in last.boxes] == [((), ""), (("a",), "7"), (("b",), "")]
    assert (len(first.boxes), last.links) == (2, (Edge("b", "a"),))
    for graph, whole in itertools.product((first, last), (False, True)):
        assert "<script" not in str(graph_figure(graph, 500, whole))


def test_a_picture_opens_on_its_chosen_box_and_explains_its_signs():
    standings = [None, "pruned", "chosen", "pruned"]
    graph = Graph([Box(Node(str(i), "", ()), "", "done", i, standing=one) for i, one in enumerate(standings)])
    layout = graph_figure(graph, 500)["layout"]
    assert layout["shapes"][layout["meta"]["focus"]]["name"] == "2"
    assert graph_key(graph) == ["✂ given up", "★ chosen"]


@st.composite
def pictures(draw):
    boxes = []
    for i in range(draw(st.integers(1, 25))):
        after = draw(st.sets(st.integers(0, i - 1), max_size=3)) if i else ()
        lane, row = draw(st.sampled_from(["", *"xyz"])) if i else "x", draw(st.sampled_from("12"))
        boxes.append(Box(Node(str(i), "", tuple(map(str, after))), "", "done", i, lane=lane, row=row))
    return Graph(boxes)


@given(pictures())
def test_no_layout_puts_one_box_over_another(graph):
    for places in (
        graph_layout.layered(graph),
        graph_layout.in_lanes(graph)[0],
        graph_layout.snake(graph, 3),
    ):
        assert len(places) == len(graph.boxes)
        for (x0, y0), (x1, y1) in itertools.combinations(places.values(), 2):
            assert max(abs(x0 - x1), abs(y0 - y1)) > 0.999
