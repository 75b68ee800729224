import asyncio
import json
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import add_tool
from playground.analysis.diff import alignment
from playground.analysis.diff.steps import align_steps, difference_starts
from playground.analysis.diff.text import changed_spans
from playground.service.edits import Edit
from playground.ui.views.compare import compare_view, plots_view, step_diff_view
from storage import StoreError
from storage.records import Message, ToolCall, changed
from tests.support import AWKWARD, Script, calls, in_turn, is_planner, is_worker, plan, results, task_of


@pytest.fixture(autouse=True)
def pages():
    texts = {}

    def page(name: str) -> str:
        """Reads a page."""
        return texts.get(name, f"{'word ' * 60}end of {name}")

    add_tool(page, characters=10**7)
    return texts


def reading(*names):
    """Reads these pages in turn, whatever memory lets it see."""

    def script(request):
        if not is_worker(request):
            return "Notes."
        name = next(pending, None)
        return f"Thought: Read on.\nAction: page[{name}]" if name else "Final Answer: done"

    pending = iter(names)
    return script


def planning(*names, delays=None, **subtasks):
    async def script(request):
        if is_planner(request):
            return plan(**subtasks or {id: f"Read {name}" for id, name in zip("ABC", names, strict=False)})
        if not is_worker(request):
            return "done"
        name = task_of(request).split()[-1]
        await asyncio.sleep((delays or {}).get(name, 0))
        return f"Final Answer: read {name}" if results(request) else f"Action: page[{name}]"

    return script


def tool_rows(rows):
    """Such as "aa" for a pair of calls for page a, and "-b" for one that the first run lacks."""
    tools = (row.cells for row in rows if any(cell and cell.kind == "tool" for cell in row.cells))
    return ["".join(cell.step.detail.arguments[-3] if cell else "-" for cell in cells) for cells in tools]


def first(*traces):
    rows = align_steps(traces)
    return next((rows[i].numbers for i in difference_starts(rows)), None)


def marks(view):
    cells = [cell for line in view["lines"] for cell in line.get("cells", []) if cell]
    return [(cell["label"], [p["text"] for p in cell["pieces"] if p.get("marked")]) for cell in cells]


def as_of(trace, number):
    """The run as it was while this step ran."""
    running = changed(trace.steps[number - 1], status="running", output=None)
    return replace(
        trace, run=replace(trace.run, status="running"), steps=(*trace.steps[: number - 1], running)
    )


@given(st.lists(st.text("abc", max_size=12), min_size=2, max_size=4), st.sampled_from([4, 3000]))
def test_every_item_is_lined_up_once_in_its_order_and_with_its_own_kind(columns, window):
    def traits(letter):
        return alignment.Traits(letter == "c", letter, (letter,), letter)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alignment, "WINDOW", window)
        rows = alignment.align(columns, traits, [10])
    assert ["".join(row[side] or "" for row in rows) for side in range(len(columns))] == columns
    assert all(len({letter == "c" for letter in row if letter}) == 1 for row in rows)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), max_size=30))
def test_whatever_is_left_after_deletions_finds_its_equal(letters):
    whole, rest = [letter for letter, _ in letters], [letter for letter, kept in letters if kept]
    rows = alignment.align([whole, rest], lambda letter: alignment.Traits(0, letter, (letter,), ""), [10])
    assert [a for a, b in rows if a == b] == rest


prose = st.lists(st.sampled_from(["fee ", "12", "4,210", " ", "\n", ".", "港", "🎉", "is " * 12])).map(
    "".join
)


@given(prose, prose, prose, st.sampled_from([40, 6000]))
def test_what_is_not_marked_is_the_same_in_both_texts(start, old, new, at_once):
    a, b = start + old + start, start + new + start
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("playground.analysis.diff.text.MAX_DIRECT_CHARACTERS", at_once)
        changes = changed_spans(a, b)
    i = j = 0
    for (x, x_end), (y, y_end) in changes:
        assert i <= x <= x_end and j <= y <= y_end and a[i:x] == b[j:y]
        i, j = x_end, y_end
    assert a[i:] == b[j:] and bool(changes) == (a != b)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("The fee is 56,835.", "The fee is 56,468.", [("56,835", "56,468")]),
        ("calculator[4210*15*0.9]", "calculator[4210*12*0.9]", [("15", "12")]),
        ("one two three Brill", "Brill four five six", [("one two three ", ""), ("", " four five six")]),
        ("a big red bus", "a small green bus", [("big red", "small green")]),
    ],
)
def test_whole_words_and_numbers_are_marked(a, b, expected):
    assert [(a[slice(*left)], b[slice(*right)]) for left, right in changed_spans(a, b)] == expected


def test_steps_line_up_across_insertions_and_deletions_in_three_runs(run):
    rows = align_steps([run(reading(*names), tools=["page"]) for names in ("abcd", "axbd", "axbcd")])
    assert tool_rows(rows) == ["aaa", "-xx", "bbb", "c-c", "ddd"]
    assert rows[-1].numbers == [9, 9, 11]


def test_a_run_has_no_difference_from_its_replay_or_from_other_call_ids(run, replay):
    trace = run(reading(*"abcd"), tools=["page"], memory="summary", budget=400)
    assert first(trace, replay(trace)) is None
    spelt = [('{"name": "a"}', "x"), ('{ "name":"a" }', "y")]
    scripts = (in_turn(Message("assistant", "", (ToolCall("page", *call),)), "done") for call in spelt)
    assert first(*(run(script, strategy="function-calling", tools=["page"]) for script in scripts)) is None


def test_the_order_in_which_branches_ran_makes_no_difference(run):
    a, b = (
        run(planning("x", "y", delays={slow: 0.05}), strategy="plan-execute", tools=["page"]) for slow in "xy"
    )
    assert [step.id for step in a.steps] != [step.id for step in b.steps]
    assert first(a, b) is None


def test_subtasks_that_moved_pair_up(run):
    scripts = planning(*"xyz"), planning(*"zxy"), planning(A="Read y", B=("Read z", "A"), C=("Read x", "B"))
    a, b, chained = (run(script, strategy="plan-execute", tools=["page"]) for script in scripts)
    rows = align_steps([a, b])
    assert tool_rows(rows) == tool_rows(align_steps([a, chained])) == ["xx", "yy", "zz"]
    assert all(row.state == "same" for row in rows if row.cells[0].depth)


def test_parallel_calls_pair_up_in_any_order(run):
    scripts = (
        in_turn(calls(*(("page", {"name": name}) for name in names)), "done") for names in ("abc", "cab")
    )
    rows = align_steps([run(script, strategy="function-calling", tools=["page"]) for script in scripts])
    assert tool_rows(rows) == ["aa", "bb", "cc"]


def test_a_sample_that_now_agrees_with_another_keeps_its_place(run):
    def sampling(answers):
        pending = iter(answers)
        return run(lambda _: f"Answer: {next(pending)}", strategy="self-consistency", options={"samples": 4})

    rows = align_steps([sampling("1234"), sampling("1434")])
    assert all(a == b for a, b in (row.numbers for row in rows))
    assert [row.state == "same" for row in rows if row.cells[0].kind == "model"] == [True, False, True, True]


@pytest.mark.parametrize("order", [1, -1])
def test_different_strategies_pair_their_tool_calls_and_their_answers(run, order):
    traces = [
        run(reading(*"yx"), tools=["page"]),
        run(planning(*"xy"), strategy="plan-execute", tools=["page"]),
    ]
    rows = align_steps(traces[::order])
    assert tool_rows(rows) == ["yy", "xx"]
    assert rows[-1].numbers == [trace.steps[-1].number for trace in traces[::order]]


@pytest.mark.slow
def test_a_difference_deep_in_a_huge_result_is_found_and_shown_folded(playground, run, pages):
    text = " ".join(random.Random(0).choices(["port", "fee", "cargo", "of", "1,200"], k=1_000_000))
    traces = []
    for rate in ("12", "15"):
        pages["a"] = f"{text[:2_000_000]} rate {rate} {text[2_000_000:]} rate {rate} in all"
        traces.append(run(reading("a"), tools=["page"]))
    assert first(*traces) == [2, 2]
    view = step_diff_view(playground.store, [trace.run.id for trace in traces], [2, 2])
    assert marks(view)[2:] == [("result", ["12", "12"]), ("result", ["15", "15"])]
    assert len(json.dumps(view)) < 5000


def test_steps_that_differ_only_in_their_prompt_show_what_each_saw(playground, run):
    window, summary = (
        run(reading(*"abcd"), tools=["page"], memory=m, budget=400) for m in ("window", "summary")
    )
    rows = align_steps([window, summary])
    row = next(row for row in rows if row.only_prompts_differ)
    assert rows[difference_starts(rows)[0]].numbers == [None, row.numbers[1] - 1]
    view = step_diff_view(playground.store, [window.run.id, summary.run.id], row.numbers)
    assert view["lines"][0]["fold"] == "2 identical messages in the prompt"
    assert marks(view)[:2] == [
        ("dropped", []),
        ("summary of steps 1 to 4", ["Summary of your earlier steps: Notes."]),
    ]
    with pytest.raises(StoreError, match="no step 99"):
        step_diff_view(playground.store, [window.run.id, summary.run.id], [1, 99])


def test_calls_that_only_inherit_a_changed_message_count_as_one_difference(run, pages):
    before = run(reading(*"abc"), tools=["page"])
    pages["a"] = "Changed."
    rows = align_steps([before, run(reading(*"abc"), tools=["page"])])
    assert [row.numbers[0] for row in rows if row.state == "differs"] == [2, 3, 5, 7]
    assert difference_starts(rows) == [1, 2]


def test_what_a_live_run_has_yet_to_do_is_no_difference(run):
    a, b = (run(reading(*names), tools=["page"]) for names in ("abc", "abx"))
    assert [first(a, as_of(b, number)) for number in range(1, 8)] == [None] * 5 + [[5, 5]] * 2
    assert [row.state for row in align_steps([a, as_of(b, 3)])] == ["same"] * 2 + ["pending"] * 5


def test_a_live_run_that_took_a_detour_has_skipped_nothing(run):
    a, b = (run(reading(*names), tools=["page"]) for names in ("abcd", "axbcd"))
    assert not any(row.lacking[1] for row in align_steps([a, as_of(b, 7)]))


def test_a_branch_that_is_still_running_lacks_nothing_yet(run):
    whole = run(planning("x", "y", delays={"x": 0.05}), strategy="plan-execute", tools=["page"])
    span, call = [step for step in whole.steps if step.kind != "plan" and "[0]/0" in step.id[:8]][:2]
    steps = [
        changed(step, status="running", output=None) if step in (span, call) else step
        for step in whole.steps[:-1]
        if step is call or step.parent_id != span.id
    ]
    live = replace(whole, run=replace(whole.run, status="running"), steps=tuple(steps))
    assert first(whole, live) is None and first(whole, replace(live, run=whole.run))


def test_identical_stretches_fold_and_the_plot_marks_where_the_runs_part(run):
    view = compare_view([run(reading(*names), tools=["page"]) for names in ("abcd", "abcx")])
    assert [row["folds"] for row in view["rows"]] == [True] * 4 + [False] * 5
    assert view["differences"] == [6, 7, 8]
    assert view["growth"]["layout"]["shapes"][0]["x0"] == 3


def test_plans_mark_what_differs_with_signs_and_escape_their_text(run):
    scripts = planning(A="Read x", B="Read y"), planning(A="Read y", B="Read x", C=f"{AWKWARD} z")
    traces = [run(script, strategy="plan-execute", tools=["page"]) for script in scripts]
    boxes = [figure["data"][0]["text"] for figure in plots_view(traces, "graphs", 600, None)["graphs"]]
    signs = [[re.match("(?:<b>([≠+])</b>)?", text)[1] for text in texts] for texts in boxes]
    assert signs == [[None, None, "≠"], [None, None, "+", "≠"]]
    assert "&lt;plan&gt;" in boxes[1][2]
    dots = plots_view(traces, "graphs", 600, True)["graphs"][1]["data"]
    assert [trace["name"] for trace in dots[-2:]] == ["≠ differs", "+ not in all"]


def test_diff_names_the_first_difference(run, cli):
    a, b = (run(reading("a", name), tools=["page"], seed=len(name)).run.id for name in ("b", "x\x1b[2J"))
    document = json.loads(cli("diff", a, b, "--json")[1])
    assert document["first_difference"] == {"a": 3, "b": 3}
    assert document["settings"] == {"seed": {"a": 1, "b": 5}}
    assert document["rows"][3] == {"a": 4, "b": 4, "state": "differs", "in": ["call", "result"]}
    text = cli("diff", a, b)[1]
    assert "2 identical steps" in text and "page[[-b-]{+x\\x1b[2J+}]" in text and "\x1b" not in text
    assert json.loads(cli("diff", a, a, "--json")[1])["first_difference"] is None
    status, _, error = cli("diff", a, "nowhere")
    assert status == 2 and "nowhere" in error


def test_a_reply_written_by_hand_counts_for_neither_run_in_the_plot(playground, run):
    model = Script(in_turn("Action: calculator[17*32]", "Final Answer: 544"))
    parent = run(model)
    fork = playground.fork(parent.run.id, 1, Edit(output="Action: calculator[17*23]"), model=model)
    lines = compare_view([parent, playground.store.trace(playground.wait(fork).id)])["growth"]["data"]
    assert [list(line["y"]) for line in lines] == [[0, model.billed[1].input_tokens]] * 2
