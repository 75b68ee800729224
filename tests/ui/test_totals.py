"""Every view shows the same tokens and cost, and marks those that are partial or estimated."""

import json
from dataclasses import replace

import pytest

from playground import formatting, results
from playground.analysis import playback
from playground.analysis.threads import ThreadPlayback
from playground.results.table import columns
from playground.runtime.limits import Totals
from playground.service.run_json import run_document
from playground.traces import native_json
from playground.ui.figures.results import cost_figure
from playground.ui.report import contents
from playground.ui.views.compare import compare_view
from playground.ui.views.panels import shares_view
from playground.ui.views.playback import playback_view
from playground.ui.views.results_runs import Pick, picked_view
from playground.ui.views.run import run_summary, run_view
from storage.records import Flag, Message, ModelDetail, Sampling, Step, Usage, Wire
from tests.support import Script, in_turn

PAID = Usage(266, 41, cost=0.25)
CALL = ModelDetail("m", "c0", (), (), Sampling(), wire=Wire("chat"))


class Billed(Script):
    """Calls the calculator and then answers, and reports these usages for its calls."""

    def __init__(self, *usages):
        super().__init__(in_turn("Action: calculator[6*7]", "Final Answer: 42"))
        self.usages = usages

    async def reply(self, request, watch):
        reply = await super().reply(request, watch)
        return replace(reply, usage=self.usages[(len(self.requests) - 1) % len(self.usages)])


@pytest.mark.parametrize(
    ("second", "tokens", "cost", "in_words"),
    [
        (PAID, "614", "$0.50", "It cost $0.50."),
        (None, "307+", "$0.25+", "It cost at least $0.25."),
        (replace(PAID, cost=None), "614", "$0.25+", "It cost at least $0.25."),
        (replace(PAID, estimated=True), "≈614", "≈$0.50", "It cost about $0.50."),
    ],
    ids=["exact", "uncounted", "unpriced", "estimated"],
)
def test_every_view_of_a_run_shows_the_same_marked_totals(playground, run, second, tokens, cost, in_words):
    trace = run(Billed(PAID, second), expected="42")
    view, brief = run_view(trace, 500), run_summary(trace.run)
    header = view["run"]["totals"]
    assert header[2].startswith(f"{tokens} tokens") and header[3].split()[0] == cost
    assert (
        ("(partial: 1 of 2 calls" in " ".join(header)) == ("+" in cost) == run_document(trace.run)["partial"]
    )
    meters = {meter["name"]: meter["text"] for meter in view["meters"]}
    assert (meters["tokens"], meters["cost"]) == (brief["tokens"], brief["cost"]) == (tokens, cost)
    assert playback_view(ThreadPlayback(trace))["moments"][-1]["totals"].endswith(f"{tokens} tokens · {cost}")
    assert list(shares_view(trace)["figure"]["data"][1]["text"]) == [f"{tokens} in 2 calls"]
    assert playback.describe_cost(trace.run).endswith(in_words)

    found = results.results(results.study_of_runs(playground.store, [trace.run.id]))
    table = {column.key: column.cells[0] for column in columns(found)}
    assert (table["tokens"], table["cost"]) == (tokens, cost)
    for column, text in (("tokens", f"{tokens} tokens"), ("cost", cost)):
        picked = picked_view(playground.store, found.study, Pick(setting=0, column=column), found.weights)
        assert picked["runs"][0]["figure"] == text
    assert cost_figure(found)["data"][1]["hovertext"][0].endswith(f">{cost} a run")
    assert contents.results_cover(found, [], False)["lines"][-1].endswith(in_words.replace("It", "They"))
    exported = results.document(found)
    for row in (*exported["configs"], *exported["trials"]):
        assert (row["partial_tokens"], row["partial_cost"]) == ("+" in tokens, "+" in cost)


def test_a_row_names_the_prompt_tokens_that_the_plot_shows_apart_from_the_reply(run):
    view = run_view(run(Billed(PAID, None)), 500)
    assert [row["tokens"] for row in view["rows"]] == ["266 in, 41 out", "", "not counted"]
    assert sum(bar["y"][0] or 0 for bar in view["budget"][0]["data"]) == 266


@pytest.mark.parametrize(
    ("fields", "uncounted", "unpriced"),
    [
        ({"status": "done", "usage": PAID}, 0, 0),
        ({"status": "done"}, 1, 1),
        ({"status": "done", "usage": PAID, "flags": (Flag("uncounted", ""),)}, 1, 1),
        ({"status": "done", "output": Message("assistant", "42"), "flags": (Flag("edited", ""),)}, 0, 0),
        ({"status": "failed", "error": "The key was rejected."}, 0, 0),
        ({"status": "failed", "partial": "The ans"}, 1, 1),
        ({"status": "stopped"}, 1, 1),
        ({"status": "stopped", "detail": replace(CALL, wire=None)}, 0, 0),
        ({"status": "stopped", "detail": replace(CALL, wire=Wire("local"))}, 1, 0),
        ({"status": "running", "partial": "The ans"}, 0, 0),
    ],
)
def test_a_call_makes_a_total_partial_only_if_it_may_have_been_billed(fields, uncounted, unpriced):
    totals = Totals.of([replace(Step("0", None, "agent", CALL), **fields)])
    assert (totals.uncounted_calls, totals.unpriced_calls) == (uncounted, unpriced)


def test_a_free_model_beside_one_with_no_price_does_not_make_the_run_free(run):
    ended = run(Billed(replace(PAID, cost=0.0), replace(PAID, cost=None))).run
    assert formatting.cost_total(ended) == "unknown" and playback.describe_cost(ended).endswith(
        "Its price is not known."
    )


def test_a_tiny_cost_is_not_shown_as_nothing():
    assert formatting.money(2e-7) == "<$0.000001"


def test_an_export_that_does_not_say_which_totals_are_partial_is_marked_on_import(run, playground):
    id = run(Billed(PAID, None)).run.id
    document = json.loads(native_json.dump(playground.store, [id]))
    stored = document["runs"][0]["trace"]["run"]
    del stored["uncounted_calls"], stored["unpriced_calls"]
    playground.store.runs.delete(id)
    native_json.load(playground.store, document)
    assert formatting.token_total(playground.store.runs.get(id)) == "307+"


def test_the_plot_of_a_comparison_marks_a_running_total_that_is_estimated(run):
    lines = compare_view([run(lambda _: "Final Answer: 1") for _ in range(2)])["growth"]["data"]
    assert [line["hovertemplate"].split()[1] for line in lines] == ["≈%{y:,}"] * 2
