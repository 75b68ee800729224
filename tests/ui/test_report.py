"""The HTML report as a file. tests/browser/test_presenting.py opens it."""

import json
import re
import subprocess
import sys

import pytest

from playground import add_tool
from playground.service.edits import Edit
from playground.ui.report import ReportRequest, build_report
from playground.ui.report.pool import ResponsePool
from tests.experiments.support import experiment, sums
from tests.support import Script, cast, in_turn, plan

DATA = re.compile(r'<script type="application/json" id="report-data">(.*?)</script>', re.S)


def data_of(file):
    return DATA.search(file.decode())[1]


def unpacked(pool, index):
    match item := pool[index]:
        case ["+", *parts]:
            return [one for part in parts for one in unpacked(pool, part)]
        case list():
            return [unpacked(pool, one) for one in item]
        case dict():
            return {name: unpacked(pool, one) for name, one in item.items()}
    return item


def views(file, route):
    packed = json.loads(data_of(file))
    found = packed["routes"].get(route, {"views": {}})["views"]
    return {key: unpacked(packed["pool"], index) for key, index in found.items()}


def test_packing_loses_nothing_and_keeps_equal_looking_values_apart():
    value = {"a": [1, 1.0, True, "1", None, [], {}, ["+"]], "long": list(range(5000)), "flat": [0] * 5000}
    answers = ResponsePool()
    index = answers.share(value).index
    assert json.dumps(unpacked(answers.packed()["pool"], index)) == json.dumps(value)


def test_results_only_does_not_quote_a_short_prompt_in_a_label(playground, run):
    answer, prompts = in_turn("Final Answer: 1"), ("Be zqbrief.", "Be zqkind.")
    settings = [{"strategy": "function-calling", "options": {"prompt": prompt}} for prompt in prompts]
    runs = [run(answer, **own).run.id for own in settings * 3]
    tried = experiment(
        playground,
        sums(2),
        dict(zip(("one", "two"), settings, strict=True)),
        lambda _, request: answer(request),
    )
    for subject in ({"runs": runs[:2]}, {"runs": runs}, {"experiment": tried}):
        assert "zq" not in data_of(
            build_report(playground.store, ReportRequest(**subject, results_only=True))
        )
    assert "zqbrief" in data_of(build_report(playground.store, ReportRequest(runs=runs)))


def test_results_only_does_not_quote_a_forks_edited_prompt(playground, run):
    answer = in_turn("Final Answer: 1")
    runs = [run(answer).run.id]
    for number in range(4):
        forked = playground.fork(runs[0], 1, Edit(prompt={0: f"zq{number}"}), model=Script(answer))
        runs.append(playground.wait(forked, 60).id)
    for chosen in (runs[1:2], runs[:2], runs):
        assert "zq" not in data_of(
            build_report(playground.store, ReportRequest(runs=chosen, results_only=True))
        )


def test_results_only_holds_no_text_of_any_step(playground, run):
    @add_tool
    def look(query: str) -> str:
        """Looks."""
        return "zqresult is 77,123."

    store = playground.store
    worker = in_turn(
        "Thought: zqthought\nAction: look[zqargument]", "Thought: zqlast 55,987\nFinal Answer: 55,987"
    )
    script = cast(planner=plan(zqid="zqsubtask"), worker=worker, writer="55,987")
    planned = run(script, strategy="plan-execute", tools=["look"], expected="77,123").run.id
    stuck = in_turn("Thought: zqthought\nAction: zqtool[zqargument]")
    looping = run(stuck, tools=["look"]).run.id
    store.runs.update(looping, error="zqerror")
    store.runs.update(planned, remarks={1: "zqremark"}, cause=1)
    tried = experiment(playground, sums(2), {"one": {"tools": ["look"]}}, lambda _, request: stuck(request))
    for _, trial, _ in store.experiments.trials(tried, ""):
        store.runs.update(trial, error="zqerror")

    planted = set()
    for subject in (
        {"runs": [planned]},
        {"runs": [looping]},
        {"runs": [planned, looping]},
        {"experiment": tried},
    ):
        whole, only = (
            build_report(store, ReportRequest(**subject, results_only=flag)) for flag in (False, True)
        )
        found = set(re.findall(r"zq[a-z]+", data_of(whole)))
        assert found
        assert "zq" not in data_of(only)
        assert [word for word in found if len(word) > 5 and word.encode() in only] == []
        planted |= found
    words = "result thought argument last id subtask tool error remark"
    assert planted >= {f"zq{word}" for word in words.split()}
    (lead,) = views(build_report(store, ReportRequest(runs=[planned], results_only=True)), "lead").values()
    assert (lead["title"], lead["runs"][0]["ending"]["sentence"]) == (
        "The task.",
        "The agent's answer is wrong.",
    )


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["full", "masking"])
def test_size_grows_with_what_was_said_and_not_with_its_square(playground, run, memory):
    @add_tool
    def read(page: int) -> str:
        """Reads a page."""
        return f"Page {page}. {'word ' * 160}end{page}."

    def report(pages):
        replies = [f"Thought: On.\nAction: read[{page}]" for page in range(pages)]
        settings = {
            "memory": memory,
            "budget": 45 * pages + 900,
            "limits": {"model_calls": 200, "tokens": 10**8},
        }
        trace = run(in_turn(*replies, "Final Answer: 1"), tools=["read"], **settings)
        assert trace.run.tool_calls == pages
        return data_of(build_report(playground.store, ReportRequest(runs=[trace.run.id])))

    short, long = report(15), report(60)
    assert len(long) < 4 * len(short)
    assert long.count("end3.") == short.count("end3.") > 0


def test_text_cannot_end_its_element(playground, run):
    text = "</script><!--<script></title><img src=x>"
    file = build_report(
        playground.store, ReportRequest(runs=[run(in_turn(f"Final Answer: {text}"), text).run.id])
    )
    assert b"<img src=x>" not in file
    assert views(file, "lead")[""]["title"] == text
    assert b"content=\"default-src 'none';" in file


def test_an_experiment_carries_only_the_runs_that_disagree(playground, cli, tmp_path):
    def script(cell, _):
        return f"Final Answer: {2 * cell.task + ((cell.setting, cell.task) == (1, 2))}"

    id = experiment(playground, sums(3), {"a": {}, "b": {"budget": 9000}}, script)
    out = tmp_path / "report.html"
    assert cli("export", id[:6], "--format", "html", "--out", out)[0] == 0
    assert not views(out.read_bytes(), "run")
    assert cli("export", id, "--format", "html", "--out", out, "--disagreeing")[0] == 0
    carried = [view["run"] for view in views(out.read_bytes(), "run").values()]
    assert [(run["task"], run["outcome"]) for run in carried] == [
        ("What is 2 + 2?", o) for o in ("wrong", "right")
    ]
    assert views(out.read_bytes(), "lead")[""]["headline"].startswith("“a” was right in 3 of 3 runs.")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "json", "--results-only"], "go with --format html"),
        (["--format", "html", "--disagreeing"], "Only the report of an experiment"),
        (["--format", "html", "--disagreeing", "--results-only"], "cannot carry"),
        (["--format", "html", "nothing"], "nothing"),
    ],
)
def test_wrong_use_writes_nothing(run, cli, tmp_path, flags, message):
    out = tmp_path / "report.html"
    code, _, error = cli("export", run(in_turn("Final Answer: 1")).run.id, "--out", out, *flags)
    assert (code, message in error, out.exists()) == (2, True, False)


@pytest.mark.slow
def test_writing_a_report_does_not_import_gradio():
    code = "import sys, playground.ui.report; print('gradio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
