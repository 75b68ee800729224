"""Results say how many runs are unclear, and claim nothing that settling them could overturn."""

from itertools import product

from pytest import approx

from playground.results import changes, document, results, text
from playground.training.results import compared
from tests.experiments.support import study


def test_a_rate_comes_with_what_it_could_be():
    shown = results(study(a="1 1 1 0 u ?"))
    (config,) = document(shown)["configs"]
    assert (config["success"], config["success_range"]) == (0.75, approx([0.6, 0.8]))
    assert (config["unclear"], config["unscored"], config["runs"]) == (1, 2, 6)
    assert shown.statements[0].endswith("1 run is unclear, so a could score 60% to 80%.")
    assert "Unclear" in text(shown) and "Could be" in text(shown)
    assert shown.study.proven_success() == [0.6]


def test_a_setting_that_is_all_unclear_could_score_anything():
    assert "a could score 0% to 100%" in results(study(a="u u")).statements[0]
    assert "b could score 0% to 100%" in results(study(a="1 1", b="u u")).statements[0]


def test_no_setting_is_better_if_the_unclear_runs_could_overturn_that():
    shown = results(study(a="1 " * 8 + "u " * 10, b="0 " * 8 + "1 " * 10))
    (difference,) = document(shown)["differences"]
    assert difference["p"] < 0.05 and not difference["significant"]
    assert difference["gap_range"] == approx([-2 / 18, 8 / 18])
    assert shown.sentence.startswith("Too many unclear runs to tell") and "beats" not in shown.sentence


def test_a_lead_that_holds_either_way_is_claimed():
    assert results(study(a="0 " * 20 + "u", b="1 " * 21)).sentence.startswith("b beats a by 100 points")


def test_settings_are_not_called_equal_while_unclear_runs_could_part_them():
    assert "within 5 points" in results(study(a="1 " * 200, b="1 " * 200)).sentence
    assert "within 5 points" not in results(study(a="1 " * 240, b="1 " * 200 + "u " * 40)).sentence


def test_a_claim_holds_for_every_way_to_settle_the_unclear_runs():
    claims = []
    for wins in (6, 9, 13):
        a, b = "1 " * wins + "{} {} 0", "0 " * wins + "1 {} {}"
        claims.append(results(study(a=a.format(*"uu"), b=b.format(*"uu"))).differences[0].gap.real)
        ways = (study(a=a.format(*way[:2]), b=b.format(*way[2:])) for way in product("01", repeat=4))
        assert claims[-1] == all(results(way).differences[0].gap.real for way in ways)
    assert set(claims) == {True, False}


def test_a_task_has_not_moved_if_an_unclear_run_could_undo_that():
    (change,) = changes(study(a="10 00 11"), study(a="1u 1u u0")).settings
    assert [[task.task for task in tasks] for tasks in (change.mended, change.broke)] == [
        ["Task 1"],
        ["Task 2"],
    ]


def test_a_trained_model_is_measured_without_its_unclear_runs():
    before, after = [0] * 8 + [1] * 10, [1] * 8 + [None] * 10
    standings, gains = compared({"before": enumerate(before), "after": enumerate(after)})
    assert (standings["after"].accuracy, gains["before"].mean, gains["before"].real) == (1, 1, False)
