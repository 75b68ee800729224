import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import add_tool
from playground.analysis.value_flow import ValueFinder, follow_value
from playground.ui.views.panels import follow_view
from tests.support import is_worker

FILLER = "word " * 60


@pytest.fixture
def reads(run):
    """A run that reads these texts in turn, and then answers."""

    def reads(*texts, answer="done", notes="Notes.", **settings):
        def page(name: str) -> str:
            """Reads a page."""
            return texts[ord(name) - ord("a")]

        add_tool(page, characters=10**7)
        replies = iter([*(f"Action: page[{n}]" for n in "abcdefg"[: len(texts)]), f"Final Answer: {answer}"])
        return run(lambda request: next(replies) if is_worker(request) else notes, tools=["page"], **settings)

    return reads


def found(value, text):
    return [text[start:end] for start, end in ValueFinder(value).find(text)]


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (
            "4,210",
            "4210*15, $4,210.00, 4 210 or 4.21 thousand",
            ["4210", "4,210.00", "4 210", "4.21 thousand"],
        ),
        ("12", "120 312 1.2 12.5 12,000 A12 -12 0.12", []),
        ("12", "Twelve, 12kg, 96-12 and 12.", ["Twelve", "12", "12", "12"]),
        ("210", "4,210 and 4 210 and 1,000,210 and 1 000 210", []),
        ("$4210.", "Arden,4210,12", ["4210"]),
        ("-0.5", "0.5, -0.50 or -.5", ["-0.50", "-.5"]),
        ("0", "10 or 0.0 or 100", ["0.0"]),
        ("8982000", "8.982 million", ["8.982 million"]),
        ("maren  holt", "MAREN\nHolt, Maren Holt", ["MAREN\nHolt", "Maren Holt"]),
        ("a.(b", "axb a.(B", ["a.(B"]),
        ("room 12", "room 120, Room 12", ["Room 12"]),
    ],
)
def test_a_value_is_found_however_it_is_written(value, text, expected):
    assert found(value, text) == expected


@given(st.lists(st.sampled_from([0, 1, 10, 12, 120, 1200, 12000, 1000012, 1012]), min_size=1, max_size=20))
def test_a_number_is_found_exactly_where_it_stands(values):
    text = "; ".join(f"{value:,}" if i % 2 else str(value) for i, value in enumerate(values))
    assert len(found(str(values[0]), text)) == values.count(values[0])


@pytest.mark.parametrize(
    ("memory", "fate"), [("window", "dropped"), ("masking", "masked"), ("summary", "lost in a summary")]
)
def test_the_story_says_how_a_value_left_the_context(reads, memory, fate):
    trace = reads(f"Rate 4,210 {FILLER}", FILLER, FILLER, FILLER, memory=memory, budget=300)
    view = follow_view(trace, "4210")
    (left,) = [row for row in view["rows"] if row["kind"] == "left"]
    assert view["story"].startswith("“4210” first appeared in the result of step 2, was seen by")
    assert view["story"].endswith(f"was {fate} at step {left['steps'][0]}, and is not in the answer.")
    assert view["spellings"] == ["4,210"] and {"text": "4,210", "marked": True} in left["snippet"]


def test_a_value_that_a_summary_keeps_has_not_left(reads):
    trace = reads(f"4,210 {FILLER}", *[FILLER] * 3, notes="It is 4210.", memory="summary", budget=300)
    events = follow_value(trace, ValueFinder("4210"))
    assert "left" not in {event.kind for event in events} and events[-1].where == "a summary"


def test_a_value_comes_back_and_reaches_the_answer(reads):
    texts = f"4,210 {FILLER}", FILLER, FILLER, FILLER, "4210 again"
    events = follow_value(reads(*texts, answer="4 210", memory="window", budget=300), ValueFinder("4210"))
    kinds = list(dict.fromkeys(event.kind for event in events if event.kind != "missing"))
    assert kinds == ["appeared", "seen", "left", "back", "used", "answer"]


@pytest.mark.slow
def test_a_value_cut_from_a_huge_result_was_never_seen(reads):
    trace = reads(f"{'1, 22, ' * 350_000}4,210 {'1, 22, ' * 350_000}", memory="window", budget=300)
    view = follow_view(trace, "4210")
    assert "seen by none of 2 model calls, was cut at step 3" in view["story"]
    assert len(json.dumps(view)) < 2000
    unknown = [replace(entry, stand_in="other") if entry.stand_in else entry for entry in trace.entries]
    assert "was replaced at step 3" in follow_view(replace(trace, entries=tuple(unknown)), "4210")["story"]


def test_a_value_from_the_task_or_from_nowhere(reads):
    trace = reads("Text.")
    view = follow_view(trace, "THE TASK.")
    assert "first appeared in the task, was seen by 2 of 2" in view["story"]
    assert [row["steps"] for row in view["rows"]] == [[1, 3]]
    assert follow_view(trace, "77") == {"story": "“77” is nowhere in this run.", "rows": [], "spellings": []}
