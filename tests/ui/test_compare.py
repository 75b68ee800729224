"""The headings and settings of a comparison."""

import re
from colorsys import rgb_to_hls

import pytest

from playground.config import ASSETS
from playground.ui.figures.budget import RUN_LINES
from playground.ui.views.compare import compare_view
from tests.support import in_turn


@pytest.fixture
def compared(run):
    def compared(*settings):
        return compare_view([run(in_turn("Final Answer: 1"), **own) for own in settings])

    return compared


@pytest.mark.parametrize(
    ("settings", "headings"),
    [
        ([{"memory": "window"}, {"memory": "summary", "seed": 4}], ["Sliding window", "Summary"]),
        ([{}, {"strategy": "chain-of-thought"}], ["ReAct", "Chain of thought"]),
        ([{}, {"options": {"reflect": True}}], ["Reflect when stuck: no", "Reflect when stuck: yes"]),
        ([{}, {"temperature": 0.7}], ["Temperature: 0", "Temperature: 0.7"]),
        ([{"task": "Why?"}, {"task": "How?"}], ["Why?", "How?"]),
        ([{}, {}], ["Earlier run", "Later run"]),
        ([{}, {}, {"budget": 5000}], ["no budget · First run", "no budget · Second run", "budget 5,000"]),
    ],
)
def test_a_column_is_headed_by_what_sets_its_run_apart(compared, settings, headings):
    assert [run["heading"] for run in compared(*settings)["runs"]] == headings


def test_equal_values_are_not_marked(compared):
    view = compared(
        {"memory": "window", "tools": ["search", "calculator"], "collection": "experiment 1"},
        {"memory": "window", "tools": ["calculator", "search"], "collection": "experiment 2"},
        {"memory": "summary", "tools": ["search", "calculator"]},
    )
    (memory,) = view["differing"]
    marked = [[piece["text"] for piece in pieces if piece["marked"]] for pieces in memory["pieces"]]
    assert marked == [["Sliding window"], [], ["Summary"]]


def test_a_run_has_one_colour_which_is_neither_red_nor_green():
    colours = re.findall(r"--run: (#\w{6})", (ASSETS / "css" / "compare.css").read_text(encoding="utf-8"))
    assert colours == [colour for colour, _ in RUN_LINES]
    for colour in colours:
        hue = 360 * rgb_to_hls(*bytes.fromhex(colour[1:]))[0]
        assert 35 < hue < 60 or 190 < hue < 310
