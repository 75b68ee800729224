import pytest

from playground import RunSpec, datasets
from playground.errors import UsageError
from playground.planning import planner, worker
from playground.planning.definitions import read_whole_problem
from playground.planning.syntax import Form
from playground.scoring.plans import reaches_goal
from playground.scoring.settings import check_scorer
from playground.scoring.verdicts import compare
from tests.planning.support import LAMPS, TWO_LAMPS, blocks_text

SWAP = blocks_text("a b", "(on a b) (on-table b)", "(on b a)")
PLAN = "(unstack a b) (put-down a) (pick-up b) (stack b a)"


@pytest.mark.parametrize(
    "answer",
    [
        PLAN,
        f"{PLAN} (unstack b a) (stack b a)",
        "1. **(UNSTACK A B)**\n2. (put_down a)\n3. (pick up b)\n4. `(stack b a)`",
        "unstack(a, b); put-down(a); pick_up('b'); stack (b, a).",
        "(unstack a b), (putdown a), (pickup b), (stack b a)",
        "Unstack a b, put down a, then pick-up b and stack b a.",
        "unstack a b put-down a pick-up b stack b a",
        "(unstack a b, put-down a, pick-up b, stack b a)",
        "(unstack a b) frees b (the lower one). (put-down a), (pick-up b) and (stack b a) give (on b a).",
        f"I must (unstack a b) first, to pick up b later. The plan: {PLAN}",
    ],
)
def test_any_valid_plan_is_right_however_it_is_spelt(answer):
    assert reaches_goal(answer, SWAP).verdict is True


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("(pick-up b) (stack b a)", "Action 1, (pick-up b), cannot be done: (on a b) is true."),
        ("(unstack a b) (pick-up b)", "Action 2, (pick-up b), cannot be done: (holding a) is true."),
        ("unstack a b, put-down a", "short of the goal: (on b a) is false."),
        (f"{PLAN} (unstack b a)", "short of the goal"),
        (f"(lift a) {PLAN}", "the actions are pick-up,"),
        ("(unstack a)", "the form (unstack ?block ?lower)"),
        ("(unstack a c)", "there is no block named c"),
        ("It cannot be done.", "It names no action"),
    ],
)
def test_a_wrong_plan_is_told_where_it_fails(answer, said):
    scored = reaches_goal(answer, SWAP)
    assert scored.verdict is False and said in scored.score_note


def test_a_plan_in_sentences_is_unclear():
    assert reaches_goal("Unstack a from b, put down a, pick up b and stack it on a.", SWAP).verdict is None


def test_the_expected_answer_is_a_problem_after_its_domain():
    assert reaches_goal("(power_up) (switch-on B) (switch-on A)", LAMPS + TWO_LAMPS).verdict is True
    with pytest.raises(UsageError, match="put the domain before the problem"):
        check_scorer(RunSpec(task="?", scoring={"scorer": "plan", "rule": TWO_LAMPS}))


@pytest.mark.parametrize("task", datasets.bundled()["planning"].tasks, ids=lambda task: task.id)
def test_a_bundled_task_has_a_plan_that_fits_a_local_models_answer_line(task):
    spec = RunSpec(**task.settings)
    problem = read_whole_problem(spec.scoring.rule)
    *_, found = worker.search(**planner.planner_input(problem))
    calls = [str(Form(call)) for call in found["plan"]]
    assert compare(spec, answer := ", ".join(calls)).verdict is True and len(answer) <= 200
    assert compare(spec, " ".join(calls[:-1])).verdict is False
    assert all(name in spec.task for name in (*problem.objects, *problem.domain.actions))
