"""A selection of runs is grouped by its labels, paired by task, and compared."""

import csv
import json
from dataclasses import replace

import pytest
from pytest import approx

from playground.errors import ModelFault, UsageError
from playground.results import results, study_of, study_of_runs, study_of_selection, summary_document, text
from playground.results.groups import natural_key
from playground.results.study import MAX_COMPARED
from storage.records.checks import CheckResult
from storage.runs import Query
from tests.experiments.support import experiment, sums
from tests.results.support import add, add_group
from tests.support import in_turn


@pytest.fixture
def store(playground):
    return playground.store


def summary(store, *by, pair_by="", **query):
    return summary_document(results(study_of_selection(store, Query(**query), by, pair_by)))


def counts(document):
    return [(group["labels"], group["correct"], group["runs"]) for group in document["groups"]]


@pytest.mark.slow
def test_the_airline_runs_give_the_published_figures(cli, public_data):
    cli("import", public_data / "traces" / "openai" / "taubench_gpt-4o-airline.json")
    (group,) = json.loads(cli("results", "--json")[1])["groups"]
    assert (group["runs"], group["correct"], group["tasks"]) == (200, 84, 50)
    assert [round(share, 3) for share in group["pass_k"]] == [0.420, 0.273, 0.220, 0.200]


def test_repeats_give_pass_k_and_do_not_narrow_the_interval_when_they_agree(store):
    add_group(store, "1111 0000 " * 5, version="repeated")
    add_group(store, "1 0 " * 5, version="once")
    add_group(store, "1110 1100 10 1", version="unequal")
    once, repeated, unequal = summary(store)["groups"]
    assert repeated["interval"] == approx(once["interval"])
    assert (once["pass_k"], repeated["pass_k"]) == ([0.5], [0.5] * 4)
    assert unequal["pass_k"] == approx([(3 / 4 + 1 / 2 + 1 / 2 + 1) / 4, (3 / 6 + 1 / 6) / 3, 1 / 8, 0])


def test_imports_are_not_grouped_by_what_follows_from_their_task(store):
    for tools, model in ((["a"], "m"), (["a", "b"], "m"), ([], "m, small"), ([], "Model unknown")):
        add(store, spec={"strategy": "unknown", "tools": tools}, model=model, labels={"trial": str(tools)})
    assert counts(summary(store)) == [({}, 4, 4)]


def test_the_default_grouping_is_what_was_changed_on_purpose(store):
    add(store, model="big"), add(store, "0", model="small")
    assert summary(store)["by"] == ["model"]
    add_group(store, "1", version="1.10"), add_group(store, "0", version="1.9")
    found = summary(store)
    assert counts(found) == [
        ({"version": "1.9"}, 0, 1),
        ({"version": "1.10"}, 1, 1),
        ({"version": None}, 1, 2),
    ]
    assert [(pair["ahead"], pair["behind"]) for pair in found["differences"]] == [
        ("version 1.10", "version 1.9")
    ]
    assert "Not compared with the rest: “no version”" in found["left_out"]
    assert counts(summary(store, "none")) == [({}, 2, 4)]


@pytest.mark.parametrize("label", ["version", "agent"])
def test_the_default_grouping_passes_over_a_label_that_only_unscored_runs_have(store, label):
    add_group(store, "?", **{label: "1"}), add_group(store, "?", **{label: "2"})
    assert summary(store)["by"] == [label]
    add_group(store, "1 0 1")
    assert summary(store)["by"] == []


def test_versions_sort_as_people_count_them():
    ordered = ["1.2", "1.9", "1.10-beta", "1.10rc1", "1.10", "v1.10.1", "2", "10", "2026-03-01", "main"]
    assert sorted(ordered[5:] + ordered[4::-1], key=natural_key) == ordered


def test_a_label_that_no_run_has_is_refused_by_name(store):
    assert summary(store, "version")["groups"] == []
    add_group(store, "1", version="1")
    for asked in ({"by": ["verison"]}, {"pair_by": "verison"}):
        with pytest.raises(UsageError, match=r"'verison'.*They have: version"):
            study_of_selection(store, Query(), **asked)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "0 " * 10,
            "1 " * 10,
            "Version 2 scores 100% and version 1 scores 0%. With 10 tasks, that is more than",
        ),
        ("0000000000 " * 2, "1111111111 " * 2, "With 2 tasks, that could be noise."),
        ("1 0 " * 5, "0 1 " * 5, "With 10 tasks, no difference shows."),
        (
            "1 " * 20 + "0 " * 40,
            "1 " * 20,
            "100% on the 20 tasks scored for both. With 20 tasks, no difference",
        ),
        ("0 " * 7 + "u " * 9, "1 " * 7 + "0 " * 9, "Unclear runs could undo that gap."),
    ],
)
def test_the_sentence_says_whether_a_gap_is_more_than_noise(store, old, new, said):
    add_group(store, old, version="1"), add_group(store, new, version="2")
    found = summary(store)
    assert said in found["sentence"]
    assert found["differences"][0]["significant"] == ("is more than" in said)


@pytest.mark.parametrize(
    ("size", "said"), [(2, "That could be noise."), (30, "easier tasks could explain it.")]
)
def test_groups_with_no_task_in_common_are_never_said_to_beat_each_other(store, size, said):
    add_group(store, "0 " * size, version="1"), add_group(store, "1 " * size, first=100, version="2")
    found = summary(store)
    assert found["sentence"].endswith(said) and "no task in common" in found["sentence"]
    assert found["differences"] == []


@pytest.mark.parametrize("first", [0, 100])
def test_of_several_groups_the_sentence_names_the_clearest_gap(store, first):
    for number, words in enumerate(("1 1 1 1", "1 1 1 0", "0 0 0 0")):
        add_group(store, words, first * number, version=str(number))
    headline = results(study_of_selection(store, Query())).statements[0]
    assert headline.startswith("Version 0 scores 100% and version 2 scores 0%")
    assert headline.endswith("could be noise. No gap among the 3 groups is clearer.")


def test_many_groups_need_more_evidence_and_only_the_largest_are_compared(store):
    add_group(store, "1 " * 7, user="best")
    add_group(store, "0 " * 7, user="worst")
    assert summary(store, "user")["differences"][0]["significant"]
    for user in range(MAX_COMPARED):
        add_group(store, "1", user=str(user))
    found = summary(store, "user")
    assert len(found["groups"]) == MAX_COMPARED + 2 and "largest groups are compared" in found["left_out"]
    assert not any(pair["significant"] for pair in found["differences"])
    joined = study_of_selection(store, Query(), ["user"], max_groups=3)
    assert [group.label for group in joined.settings] == ["user best", "user worst", "user (others)"]
    assert (len(joined.trials), joined.compared) == (14 + MAX_COMPARED, [0, 1])


def test_runs_pair_by_task_id_then_by_text_or_by_any_label(store):
    add(store, "0", "Hello, I want a refund", {"version": "1", "task_id": "7", "user": "a"})
    add(store, "1", "Hi! Refund, please", {"version": "2", "task_id": "7", "user": "b"})
    add(store, "1", "Hello, I want a refund", {"version": "3", "user": "a"})
    first, second, third = summary(store)["groups"]
    assert (first["flipped"], second["flipped"]["mended"], third["flipped"]["broke"]) == (None, ["7"], [])
    assert [(d["ahead"], d["behind"]) for d in summary(store, pair_by="user")["differences"]] == [
        ("version 3", "version 1")
    ]


def test_the_runs_of_a_thread_are_one_try_at_its_first_task(store):
    for thread, opening, signs in (("a", "Refund", "11"), ("b", "Refund", "10"), ("c", "Cancel", "11")):
        add(store, signs[0], opening, thread=thread), add(store, signs[1], "Yes", thread=thread)
    (group,) = summary(store)["groups"]
    assert (group["runs"], group["correct"], group["tasks"], group["pass_k"]) == (6, 5, 2, [0.75, 0.0])


def test_runs_that_copy_another_are_no_new_tries(store):
    first = add(store, "0", origin="live", source="")
    copies = [add(store, origin=kind, parent_id=first, source="") for kind in ("fork", "replay", "trial")]
    add(store, origin="resume", parent_id=copies[0], source="")
    cut = add(store, "0", "Other", origin="live", source="", status="stopped", end_reason="limit")
    add(store, "1", "Other", origin="resume", parent_id=cut, source="")
    add(store, origin="recording", source="")
    found = summary(store, hidden=True)
    assert [(group["correct"], group["runs"]) for group in found["groups"]] == [(1, 2)]
    assert (
        found["left_out"] == "Left out: 2 forks, 1 replay, 1 blame rerun, 1 resumed run, 1 shipped example."
    )
    assert len(study_of_runs(store, [first, *copies]).trials) == 4


def test_unclear_and_unjudged_runs_stand_apart_and_scores_are_compared(store):
    for task in range(8):
        add(store, "?", f"Task {task}", {"version": "1"}, scores={"helpful": task / 10})
        add(store, "u", f"Task {task}", {"version": "2"}, scores={"helpful": 1.0})
    found = summary(store)
    old, new = found["groups"]
    assert (old["unscored"], old["unclear"], new["unclear"], new["success"]) == (8, 0, 8, None)
    assert (old["scores"], old["pass_k"]) == ({"helpful": approx(0.35)}, [])
    assert "helpful is 1 for version 2 and 0.35 for version 1 on 8 tasks, which is more" in found["sentence"]


def test_a_run_measures_the_same_by_its_row_as_by_its_steps(store, run):
    def down(request):
        raise ModelFault("The provider is down.")

    loop = in_turn("Action: calculator[1+1]")
    for script, settings in (
        (in_turn("Final Answer: 4"), {"expected": "4"}),
        (loop, {"expected": "4"}),
        (loop, {}),
        (loop, {"forbidden": ["calculator"]}),
        (down, {"expected": "4"}),
    ):
        run(script, **settings)
    for by_model in (True, False):
        check = CheckResult("rubric", "Polite", False, "", by_model=by_model)
        add(store, "0", score_source="check", checks=(check,), input_tokens=5)
    by_row = {trial.run_id: trial.measures for trial in study_of_selection(store, Query()).trials}
    names = (
        "outcome",
        "steps",
        "tokens",
        "cost",
        "seconds",
        "judged_by_model",
        "failed_check",
        "partial_cost",
    )
    for _, id, measures in study_of_runs(store, by_row).trials:
        assert replace(measures, **{name: getattr(by_row[id], name) for name in names}) == measures
    assert sum(measures.judged_by_model for measures in by_row.values()) == 1


def test_an_experiment_s_runs_give_its_own_figures(playground, store):
    settings = {"a": {}, "b": {"memory": "window", "budget": 900}}
    id = experiment(playground, sums(3), settings, lambda cell, _: f"Final Answer: {2 * cell.repeat}", 2)
    store.labels.put([study_of(store, id).trials[0].run_id], {"helpful": 0.5})
    own = results(study_of(store, id))
    names = ("runs", "correct", "interval", "pass_k", "tokens", "scores")
    figures = [
        [[group[name] for name in names] for group in document["groups"]]
        for document in (summary_document(own), summary(store, trials=True))
    ]
    assert figures[0] == figures[1] and "helpful" in text(own)


def test_the_command_filters_prints_and_writes(cli, store, tmp_path):
    assert cli("results")[:2] == (0, "No run matches.\n")
    add_group(store, "10 00", version="1", region="eu"), add_group(store, "11 10", version="2", region="eu")
    add_group(store, "0", version="2", region="us")
    status, out, _ = cli("results", "--by", "version", "--label", "region=eu", "--json")
    assert (status, counts(json.loads(out))) == (0, [({"version": "1"}, 1, 4), ({"version": "2"}, 3, 4)])
    status, out, _ = cli("results", "--label", "region=eu", "--out", path := tmp_path / "runs.csv")
    assert "version 2: pass^1 0.750, pass^2 0.500" in out
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert len(rows) == 8 and "valid_calls" not in rows[0]
    for flags in (["--by", "nothing"], ["--out", tmp_path / "runs.txt"], ["--label", "=1"]):
        status, out, error = cli("results", *flags)
        assert (status, out) == (2, "") and error.startswith("Error: ")
