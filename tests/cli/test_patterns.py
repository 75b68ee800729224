import json

import pytest

from playground.ui.report import ReportRequest, build_report
from storage import Store
from storage.records import LabelOrigin
from storage.runs import Query
from tests.diagnosis.shop_runs import CANCEL, REFUND, WRONG_AMOUNT, imported, record
from tests.support import script_file


@pytest.fixture
def versions(home):
    store = Store(home / "runs.db")
    old = imported(store, [record(task, [WRONG_AMOUNT]) for task in range(8)], version="1")
    new = [record(task, [REFUND, CANCEL][: 1 + (task == 0)], reward=task > 2, trial=1) for task in range(8)]
    return old, imported(store, new, version="2")


def test_patterns_lists_titles_and_runs_largest_first(cli, versions):
    old, new = versions
    code, out, _ = cli("patterns", "--by", "version", "--json")
    found = json.loads(out)
    assert code == 0 and [(one["title"], one["runs"]) for one in found] == [
        ("Wrong amount in refund_order", old),
        ("No cause found", new[1:3]),
        ("Calls cancel_order when it should not", new[:1]),
    ]
    assert [(group["runs"], group["change"]) for group in found[0]["groups"]] == [(8, None), (0, "fewer")]
    lines = cli("patterns", "--label", "version=2")[1].splitlines()
    assert lines[0] == "3 of 8 runs failed." and "No cause found" in lines[-1]
    assert cli("patterns", "--label", "version=3", "--json")[:2] == (0, "[]\n")
    assert cli("patterns", "--model", "openai:gpt-4o")[0] == 2


def test_a_model_says_its_cost_first_and_is_not_asked_twice(cli, versions, tmp_path):
    model = script_file(
        tmp_path, ("wrong\\?", "Quote: That is done\nAnswer: Says too little"), ("", "Answer: no")
    )
    ask = ("ask", "Was it rude?", "--label", "version=2", "--model", model, "--json")
    assert json.loads(cli(*ask, "--dry-run")[1])["calls"] == 8
    code, out, said = cli(*ask)
    assert code == 0 and said.startswith("Reading 8 runs takes roughly 8 calls") and "model-labelled" in said
    assert {(one["answer"], one["by"]) for one in json.loads(out)["answers"]} == {("no", "model")}
    assert cli(*ask)[1:] == (out, "There is no run to read. 8 runs had the label already.\n")
    found = json.loads(cli("patterns", "--sort", "--model", model, "--json")[1])
    assert (found[1]["title"], found[1]["model_labelled"]) == ("Says too little", 2)


def test_a_report_holds_the_patterns_and_with_results_only_no_text_of_a_step(home, versions):
    store = Store(home / "runs.db")
    store.labels.put(versions[1][1:2], {"cause": "Is rude"}, LabelOrigin("model", 3, "Go away, you"))
    for results_only in (False, True):
        report = build_report(store, ReportRequest(selection=Query(), results_only=results_only)).decode()
        assert '"Is rude"' in report and '" when it should not"' in report
        assert ("Go away, you" in report, "with amount 25" in report) == (not results_only,) * 2
