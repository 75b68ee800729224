"""Which strategy and which memory won, with the other settings held equal."""

from dataclasses import replace

from playground.results import results
from playground.results.winners import winners
from playground.ui.views.results import results_view
from storage.experiments import Setting
from tests.experiments.support import study

ALL, NONE, HALF = "1 " * 12, "0 " * 12, "1 0 " * 6


def grid(*rows, trimmed=True, **common):
    """Each row is a strategy, a memory and the outcomes, as `study` takes them."""
    made = study(**{f"s{i}": row[2] for i, row in enumerate(rows)})
    specs = [{"strategy": row[0], "memory": row[1], **common, **dict(*row[3:])} for row in rows]
    return replace(
        made,
        settings=tuple(Setting(f"s{i}", spec) for i, spec in enumerate(specs)),
        trials=tuple(one._replace(measures=replace(one.measures, trimmed=trimmed)) for one in made.trials),
    )


def said(*rows, **options):
    return {one.factor: f"{one.verdict}. {one.reason}" for one in winners(grid(*rows, **options))}


def test_each_factor_is_judged_over_the_other():
    assert said(
        ("react", "window", NONE),
        ("react", "summary", ALL),
        ("plan-execute", "window", "1 " + "0 " * 11),
        ("plan-execute", "summary", ALL),
    ) == {
        "strategy": "No clear winner. Plan and execute leads ReAct by 4 points on 12 tasks, which could be "
        "noise.",
        "memory": "Summary won. Summary leads Sliding window by 96 points on 12 tasks, which is more than "
        "noise.",
    }


def test_a_winner_must_beat_every_other():
    found = said(("react", "window", NONE), ("react", "summary", ALL), ("react", "masking", ALL))
    assert found["memory"] == (
        "No clear winner. Summary is level with Masking on 12 tasks. Summary does beat Sliding window."
    )
    assert found["strategy"] == "Not compared. Every setting has ReAct."
    found = said(("react", "window", NONE), ("react", "summary", ALL), ("react", "masking", "! " * 12))
    assert found["memory"].startswith("No clear winner") and "compared with Masking" in found["memory"]


def test_factors_that_change_together_get_no_winner():
    found = said(("react", "window", NONE), ("plan-execute", "summary", ALL))
    assert found["memory"] == "Cannot tell. No two settings differ in the memory alone."
    assert found["strategy"].startswith("Cannot tell")


def test_memories_that_left_nothing_out_get_no_winner():
    found = said(("react", "window", NONE), ("react", "summary", ALL), trimmed=False)
    assert found["memory"] == "Cannot tell. No memory left anything out of a prompt."


def test_a_strategy_without_tools_is_compared_with_one_that_has_them():
    found = said(("react", "full", ALL), ("chain-of-thought", "full", NONE, {"tools": []}))
    assert found["strategy"].startswith("ReAct won")


def test_a_strategy_with_several_sets_of_options_is_said_to_be_their_mean():
    found = said(
        ("react", "full", ALL),
        ("chain-of-thought", "full", ALL),
        ("chain-of-thought", "full", NONE, {"options": {"direct": True}}),
    )
    assert "ReAct leads Chain of thought by 50 points" in found["strategy"]
    assert found["strategy"].endswith("Chain of thought counts as the mean of its 2 variants.")


def test_an_easy_setting_that_only_one_side_has_does_not_count():
    found = said(("react", "window", HALF), ("react", "summary", ALL), ("plan-execute", "window", HALF))
    assert found["strategy"] == "No clear winner. ReAct is level with Plan and execute on 12 tasks."


def test_unclear_runs_that_could_undo_a_lead_leave_no_winner():
    found = said(("react", "window", "0 " * 7 + "u " * 20), ("react", "summary", "1 " * 7 + "u " * 20))
    assert found["memory"].startswith("No clear winner") and "unclear runs could undo" in found["memory"]


def test_the_page_ranks_the_settings_and_names_the_model_and_budget():
    rows = [("react", "full", "? ?"), ("react", "window", NONE), ("react", "summary", ALL)]
    view = results_view(results(grid(*rows, model="ollama:qwen3", budget=1500)), "tasks", 0)
    assert [row["setting"] for row in view["rows"]] == [2, 1, 0]
    assert view["facts"] == "Model: ollama:qwen3 · Budget: 1,500 tokens · 12 tasks"
    assert list(view["panel"]["figure"]["data"][0]["text"][0]) == ["✓", "✕", "○"]


def test_a_winner_heads_the_page_when_no_single_pair_differs():
    memories = ("window", "summary", "masking")
    rows = [
        (strategy, memory, words * 7)
        for strategy, words in (("react", "1 "), ("lats", "0 "))
        for memory in memories
    ]
    assert results_view(results(grid(*rows)), "success", 0)["sentence"] == "ReAct won as the strategy."
