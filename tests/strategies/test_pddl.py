import json
import re

import psutil
import pytest

from playground import RunSpec, add_tool
from playground.errors import ToolError, UsageError
from playground.planning import planner
from playground.planning.definitions import bundled_text, read_domain, read_problem
from playground.service.edits import plan_as_lines
from playground.strategies.common.pddl_prompts import EXAMPLES, shape
from tests.planning.support import LAMPS, TWO_LAMPS, blocks_text, endless_text
from tests.support import (
    ROOT,
    Script,
    SmallScript,
    cast,
    graphs,
    in_turn,
    last_of,
    plan,
    script_file,
    steps_of,
    until,
)

OWN = {"strategy": "pddl", "options": {"domain": LAMPS}}
BLOCKS = {"strategy": "pddl", "options": {"domain": "blocks"}}
STACK = blocks_text("a b", "(on-table a) (on-table b)", "(on a b)")
UNPLACED = STACK.replace("(on-table a)", "")


def test_independent_actions_share_a_level_and_a_replay_needs_no_planner(run, replay, monkeypatch):
    trace = run(lambda _: TWO_LAMPS, **OWN, scoring={"scorer": "plan", "rule": LAMPS + TWO_LAMPS})
    (graph,) = graphs(trace)
    assert [sorted(box.node.label for box in level) for level in graph.levels[:-1]] == [
        ["(power_up)"],
        ["(switch-on a)", "(switch-on b)"],
    ]
    assert trace.run.verdict is True and graph.boxes[0].result == "Simulated"

    monkeypatch.setattr(planner, "find_spec", lambda _: None)
    monkeypatch.delattr(planner, "solve")
    again = replay(trace).run
    assert (again.status, again.answer, again.verdict) == ("finished", trace.run.answer, True)


def test_without_the_extra_nothing_starts_and_the_message_says_how_to_install_it(
    run, cli, monkeypatch, tmp_path
):
    monkeypatch.setattr(planner, "find_spec", lambda _: None)
    for settings in (BLOCKS, {"strategy": "coordinator", "options": {"team": "Specialists with a planner"}}):
        with pytest.raises(UsageError, match=r'pip install .*"jupyddl'):
            run(lambda _: STACK, **settings)
    code, _, err = cli(
        "experiment", "planning", "--strategy", "pddl", "--model", script_file(tmp_path, ("", ""))
    )
    assert code == 2 and "jupyddl" in err


def test_a_syntax_error_and_an_unsolvable_problem_go_back_to_the_model(run):
    model = Script(in_turn(STACK.replace("on-table b", "ontable b"), UNPLACED, STACK))
    assert run(model, **BLOCKS).run.answer == "(pick-up a) (stack a b)"
    assert "there is no predicate ontable. The predicates are: on, on-table" in last_of(model.requests[1])
    assert "It says nothing about a." in last_of(model.requests[2])


def test_a_problem_that_the_model_stands_by_ends_the_run_with_the_reason(run):
    trace = run(lambda _: UNPLACED, **BLOCKS)
    assert (trace.run.status, trace.run.model_calls, len(steps_of(trace, "note"))) == ("stopped", 2, 1)
    assert "has no solution" in trace.run.error


def test_a_plan_that_fails_its_check_is_not_carried_out(run, monkeypatch):
    async def faulty(*_):
        return [("stack", "a", "b")]

    monkeypatch.setattr(planner, "solve", faulty)
    trace = run(lambda _: STACK, **BLOCKS)
    assert "(holding a) is false" in trace.run.error and not steps_of(trace, "span")


def test_tools_named_like_actions_are_called_and_a_failure_breaks_the_plan_off(run):
    done = []

    @add_tool
    def pick_up(name: str) -> str:
        """Picks up a block."""
        if done:
            raise ToolError("The hand is jammed.")
        done.append(name)
        return "Held."

    @add_tool
    def stack(lower: str, block: str) -> str:
        """Stacks a block."""
        done.append(f"{block} on {lower}")
        return "Stacked."

    assert run(lambda _: STACK, **BLOCKS, tools=["pick_up", "stack"]).run.status == "finished"
    failed = run(lambda _: STACK, **BLOCKS, tools=["pick_up", "stack"]).run
    assert done == ["a", "a on b"]
    assert failed.status == "failed" and "(pick-up a), failed" in failed.error and "jammed" in failed.error


def test_a_tool_with_other_parameters_is_found_before_any_action(run):
    mocks = [{"name": name, "parameters": ["x"], "replies": [["", "Done."]]} for name in ("pick_up", "stack")]
    trace = run(lambda _: STACK, **BLOCKS, mocks=mocks, tools=["pick_up", "stack"])
    assert "The tool stack takes (x)" in trace.run.error and not steps_of(trace, "tool")


def test_stop_kills_the_planner(playground):
    def planners():
        return [one for one in psutil.Process().children() if "playground.planning.worker" in one.cmdline()]

    run_id = playground.start(RunSpec(task="?", **BLOCKS), model=Script(lambda _: endless_text()))
    until(planners)
    process = planners()[0]
    playground.stop(run_id)
    assert playground.wait(run_id, 60).status == "stopped" and not process.is_running()


def test_the_model_picks_a_bundled_domain_unless_the_workspace_has_one(run):
    assert run(cast(classifier="Blocks.", formaliser=STACK), strategy="pddl").run.status == "finished"
    assert "fits no bundled domain" in run(cast(classifier="other"), strategy="pddl").run.error
    files = {"lamps.pddl": LAMPS, "problem.pddl": TWO_LAMPS}
    assert "(power_up)" in run(cast(formaliser=TWO_LAMPS), strategy="pddl", files=files).run.answer


def test_a_coordinator_hands_the_whole_task_to_its_planner(run, replay):
    model = Script(
        cast(planner=plan(A="Stack."), picker="Planner", classifier="blocks", formaliser=STACK, writer="Ok")
    )
    trace = run(model, "Put a on b.", strategy="coordinator", options={"team": "Specialists with a planner"})
    assert last_of(model.requests[-2]) == "Put a on b.\n\nYour part of this: Stack."
    assert "(pick-up a) (stack a b)" in last_of(model.requests[-1])
    assert plan_as_lines(trace, steps_of(trace, "plan")[0]) is None
    assert replay(trace).run.status == "finished"


def test_a_domain_file_is_stored_with_the_run_and_a_faulty_one_is_refused(cli, tmp_path):
    (file := tmp_path / "Lamps.PDDL").write_text(LAMPS, encoding="utf-16")
    model = script_file(tmp_path, ("", TWO_LAMPS))
    flags = ["run", "Light both.", "--strategy", "pddl", "--option", f"domain={file}", "--model", model]
    code, out, _ = cli(*flags, "--json")
    file.write_text(LAMPS.replace("(Power))\n", "(Pwer))\n", 1), encoding="utf-8")
    assert code == 0 and cli("replay", json.loads(out)["id"])[0] == 0
    assert cli("fork", json.loads(out)["id"], "--step", "1")[0] == 0
    code, _, err = cli(*flags)
    assert code == 2 and "Line 8" in err


def test_the_guides_domain_is_shown_whole_to_a_local_model(run):
    domain = re.search(r"(?s)```lisp\n(.*?)\n```", (ROOT / "docs/guides/planning.md").read_text("utf-8"))[1]
    model = SmallScript(lambda _: "(define (problem p) (:objects a - lamp) (:init) (:goal (lit a)))")
    assert run(model, strategy="pddl", options={"domain": domain}).run.answer == "(connect) (switch-on a)"
    assert model.requests[0].messages[0].content.endswith(domain)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_worked_example_is_valid_and_fits_the_grammar_which_allows_no_other_predicate(run, name):
    domain, (_, problem) = read_domain(bundled_text(name)), EXAMPLES[name]
    assert read_problem(problem, domain).init and re.fullmatch(shape(domain).regex, problem)
    assert not re.fullmatch(shape(domain).regex, problem.replace(")\n)))", ") (clear k)\n)))"))
    model = SmallScript(lambda _: problem)
    assert run(model, strategy="pddl", options={"domain": name}).run.status == "finished"
    assert model.requests[0].messages[2].content == problem
