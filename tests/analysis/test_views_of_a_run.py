import re
from dataclasses import replace
from itertools import pairwise

import pytest

from playground import add_strategy, add_tool
from playground.analysis.budget import prompt_sizes
from playground.analysis.diff import steps
from playground.ui.views.compare import compare_view
from playground.ui.views.run import run_view
from playground.ui.views.step import detail_view, text_piece
from storage.records import Message
from tests.support import AWKWARD, Script, calls, cast, in_turn, plan, results


@pytest.fixture(autouse=True)
def page():
    @add_tool
    def page(number: int) -> str:
        """Reads a page."""
        return f"{'word ' * 80}end{number}"


def paging(request):
    if not request.sampling.stop:
        return "Notes."
    number = int(results(request)[-1].rpartition("end")[2]) + 1 if results(request) else 1
    return f"Action: page[{number}]" if number < 5 else f"Final Answer: saw {len(results(request))}"


def test_sent_and_dropped_tokens_add_up_to_the_full_history(run):
    whole, windowed = (
        prompt_sizes(run(paging, tools=["page"], memory=memory, budget=400)) for memory in ("full", "window")
    )
    assert [call.tokens for call in whole] == [call.tokens + call.dropped for call in windowed]
    assert windowed[-1].dropped and windowed[-1].parts["task"] == whole[0].parts["task"]


def test_estimated_parts_are_scaled_to_the_providers_total(run):
    class Reporting(Script):
        async def reply(self, request, watch):
            reply = await super().reply(request, watch)
            return replace(reply, usage=replace(reply.usage, input_tokens=777, estimated=False))

    assert {
        (call.tokens, call.estimated) for call in prompt_sizes(run(Reporting(paging), tools=["page"]))
    } == {(777, True)}


def test_the_detail_shows_what_was_sent_and_where_the_rest_was_left_out(playground, run):
    model = Script(paging)
    trace = run(model, tools=["page"], memory="summary", budget=400)
    seen = detail_view(playground.store, trace.run.id, trace.steps[-1].number)["seen"]
    assert [item["part"] for item in seen][:4] == ["system", "task", "dropped", "summary"]
    sent = [item for item in seen if item["part"] != "dropped"]
    whole = [
        text_piece(playground.store, trace.run.id, trace.steps[-1].number, i["source"], 0)["text"]
        for i in sent
    ]
    assert whole == [message.text for message in model.requests[-1].messages]
    assert seen[2]["items"][1]["text"].endswith("end1")


def test_the_plot_shows_worked_examples_however_much_of_the_prompt_they_take(run):
    @add_strategy
    async def primed(ctx, task):
        return (await ctx.ask(ctx.conversation("Add.", task, examples=[Message("user", "word " * 900)]))).text

    trace = run(lambda _: "2", strategy="primed")
    (figure,) = run_view(trace, 500)["budget"]
    bars = {bar["name"]: bar["y"][0] for bar in figure["data"]}
    assert bars["Examples"] > 0.9 * sum(bars.values()) and sum(bars.values()) == trace.run.input_tokens


def test_plot_labels_hold_no_markup_from_a_run(run):
    trace = run(in_turn(calls((AWKWARD, {})), "Done."), strategy="function-calling")
    _, text = run_view(trace, 2000)["sheets"]["drawn"]["figure"]["data"][0]["hovertext"]
    assert "&lt;script&gt;" in text and "&amp;amp;" in text and "<" not in re.sub("</?br?>", "", text)


@pytest.mark.parametrize("chained", [False, True])
def test_a_long_or_a_wide_plan_has_a_form_that_fits_a_small_pane(run, chained):
    subtasks = {id: (f"Find out {'more and ' * 9}more", *[last] * chained) for last, id in pairwise("ABCDEF")}
    script = cast(planner=plan(A="Begin", **subtasks), worker="Final Answer: 1", writer="1")
    layout = run_view(run(script, strategy="plan-execute"), 390)["sheets"]["drawn"]["figure"]["layout"]
    assert layout["width"] <= 390 and min(one["height"] for one in layout["meta"]["shorter"]) <= 180


def test_steps_line_up_across_a_summary_that_only_one_run_made(run):
    traces = [
        run(paging, tools=["page"], memory=memory, budget=400) for memory in ("full", "summary", "full")
    ]
    rows = steps.align_steps(traces)
    for side, trace in enumerate(traces):
        assert [row.cells[side].step for row in rows if row.cells[side]] == list(trace.steps)
    assert {row.cells[1].step.name for row in rows if not row.cells[0]} == {"summary"}
    assert all(row.state == "same" for row in rows if row.cells[0] and row.cells[0].kind == "tool")
    assert all(row.state == "differs" for row in rows if not row.cells[0])


def test_a_comparison_names_the_settings_that_differ(run):
    traces = [run(paging, tools=["page"], memory=memory, budget=400) for memory in ("full", "window")]
    view = compare_view(traces)
    (memory,) = view["differing"]
    assert (memory["name"], memory["values"]) == ("Memory", ["Full history", "Sliding window"])
    assert view["totals"][2]["changes"][1].startswith("-")
