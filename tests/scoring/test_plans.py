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
        "1. Lift a: (unstack a b)\n2. Put down a: (put-down a)\n3. (pick-up b) ; pick up b\n4. (stack b a)",
        "Use (stack x y).\n1. (unstack a b) so that (pick-up b) works\n2. (put-down a) frees the hand\n"
        "3. (pick-up b) lifts it\n4. (stack b a) ends it",
        f"{PLAN}\n\nNote that (stack b a) needs a to be clear.",
        f"{PLAN}\n\n{PLAN}",
        PLAN.replace("-", "\u2011").replace(" ", "\u202f"),
        r"\boxed{(\text{unstack } a\ b), (put\_down a), (pick\_up b), (stack b a)}",
        "**unstack** a, b\n**put-down** a\n**pick-up** b\n**stack** b, a",
        "unstack(block=a, lower=b) put_down(block=a) (pick-up block b) (stack b on a)",
        '[["unstack", "a", "b"], ["put-down", "a"], {"do": "pick-up", "args": ["b"]}, ["stack", "b", "a"]]',
        "1. Unstack block A from block B.\n2. Put down A.\n3. Pick up B.\n4. Stack B on top of A.",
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
        (f"1. (pick-up b) lifts it.\n2. {PLAN}", "Action 1, (pick-up b), cannot"),
        ("It cannot be done.", "It names no action"),
    ],
)
def test_a_wrong_plan_is_told_where_it_fails(answer, said):
    scored = reaches_goal(answer, SWAP)
    assert scored.verdict is False and said in scored.score_note


@pytest.mark.parametrize(
    "answer",
    [
        "Unstack a from b, put down a, pick up b and stack it on a.",
        "Take a off b, set it on the table, lift b and place it on a.",
        "unstack a b, put-down a, pick-up b, stack onto a the block b",
        "(unstack a b) (put-down a) (pick-up b) Now I cannot stack b a.",
        f"{PLAN} is wrong. It should be (pick-up b) (stack b a).",
    ],
)
def test_a_plan_that_cannot_be_read_for_certain_is_unclear(answer):
    assert reaches_goal(answer, SWAP).verdict is None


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
