"""A run of many calls shows the same facts as a short one, in views of bounded size."""

import itertools
import json
from dataclasses import replace

import pytest

from playground.analysis import budget
from playground.analysis.context_map import MAX_COLUMNS, context_map
from playground.diagnosis import findings
from playground.traces.otlp.receiver import Receiver
from playground.ui import report
from playground.ui.figures.budget import MAX_BARS, budget_figures
from playground.ui.views.run import PARTIAL_RADIUS, partial_run_view, run_view
from playground.ui.views.step import detail_view
from storage.runs import Query
from tests.support import steps_of
from tests.traces.support import long_run
from tests.ui.test_report import data_of, unpacked

CALLS = 320


@pytest.fixture
def trace(playground):
    (id,) = Receiver(playground.store).take(long_run(CALLS))
    return playground.store.trace(id)


@pytest.mark.parametrize(("step", "near"), [(0, 2 * CALLS + 1), (300, 300), (10**6, 2 * CALLS + 1)])
def test_a_partial_view_has_the_rows_near_the_step_that_the_run_opens_on(playground, trace, step, near):
    partial, whole = partial_run_view(playground.store, trace.run, step), run_view(trace, 500)
    expected = [row for row in whole["rows"] if abs(row["number"] - near) <= PARTIAL_RADIUS]
    assert [row["did"] for row in partial["rows"]] == [row["did"] for row in expected]
    assert partial["run"]["totals"] == whole["run"]["totals"] and "budget" not in partial


def test_messages_that_are_only_counted_add_up_to_those_that_are_listed(playground, trace):
    brief, whole = (
        detail_view(playground.store, trace.run.id, 2 * CALLS, whole)["seen"] for whole in (False, True)
    )
    (older, newer), (dropped,) = ([i for i in seen if i["part"] == "dropped"] for seen in (brief, whole))
    assert older["unlisted"] and older["text"].startswith("Steps 2 to 617,")
    assert newer["items"] == dropped["items"][-20:] and newer["text"].startswith("Steps 618 to 637,")
    assert older["tokens"] + newer["tokens"] == dropped["tokens"]
    assert [i for i in brief if i["part"] != "dropped"] == [i for i in whole if i["part"] != "dropped"]


def test_plots_keep_the_largest_prompt_and_the_last_call(trace):
    calls = budget.prompt_sizes(trace)
    (figure,) = budget_figures([calls])
    bars = figure["data"][0]
    assert len(bars["x"]) == len(bars["meta"]["from"]) <= MAX_BARS
    assert max(calls, key=lambda call: call.tokens).step in bars["x"]
    found = context_map(trace)
    assert len(found.steps) <= MAX_COLUMNS and found.steps[-2:] == [calls[-3].step, calls[-1].step]


def test_a_report_lists_each_prompt_as_the_page_does(playground, trace, run):
    def count(request):
        return f"Action: calculator[{next(numbers)} + 100000 * 100000 / 7]"

    traces = [trace]
    for memory in ("full", "window", "masking", "summary"):
        numbers = itertools.count()
        traces.append(run(count, memory=memory, budget=700, limits={"model_calls": 45}))
    for one in traces:
        packed = json.loads(
            data_of(report.build_report(playground.store, report.ReportRequest(runs=[one.run.id])))
        )
        for step in steps_of(one, "model")[:: -(one.run.model_calls // 9)]:
            held = unpacked(packed["pool"], packed["routes"]["step"]["views"][f"{one.run.id} {step.number}"])
            shown = detail_view(playground.store, one.run.id, step.number, whole=True)
            assert (held["seen"], held["size"]) == (shown["seen"], shown["size"])


def test_missing_findings_are_made_up_for_a_little_at_a_time_and_counting_can_stop(playground):
    store = playground.store
    Receiver(store).take(long_run(1, runs=3))
    assert [findings.catch_up(store, False, seconds=-1) for _ in range(4)] == [2, 1, 0, 0]
    assert [store.runs.count(Query(search="night"), most) for most in (2, 5, -1)] == [2, 3, 3]


def test_a_search_pages_on_past_the_newest_runs_in_order_of_date(playground, run):
    store, one = playground.store, run(lambda _: "Final Answer: 1").run
    with store.db.transaction():
        for n in range(1200):
            store.runs.add(
                replace(one, id=f"{n:012x}", created=n * 7 % 1200, task="odd" if n % 2 else "even")
            )
    pages = (store.runs.find(Query(search="odd", limit=150, offset=at)) for at in range(0, 750, 150))
    assert [found.created for page in pages for found in page] == list(range(1199, 0, -2))
