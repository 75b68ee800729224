"""A run's calls, folded into its agents and their tools."""

from playground.analysis.usage import MAX_AGENTS, MAX_TOOLS, usage_groups
from playground.ui.views.run import run_view
from tests.support import calls, cast, in_turn, picture, plan


def outline(trace):
    groups = usage_groups(trace)
    names = {group.id: group.name for group in groups}
    return [(names.get(group.caller), group.name, [step.number for step in group.steps]) for group in groups]


def test_repeats_are_folded_into_counts_that_name_their_steps(run):
    sums = calls(*(("calculator", {"expression": text}) for text in ("1+1", "1/0")))
    trace = run(in_turn(sums, calls(("missing", {})), "Done."), strategy="function-calling")
    assert outline(trace) == [
        (None, "Agent", [1, 4, 6]),
        ("Agent", "calculator", [2, 3]),
        ("Agent", "missing", [5]),
    ]
    assert [(box.result, box.node.label, box.status) for box in picture(trace).values()] == [
        ("3 model calls", "steps 1, 4, 6", "done"),
        ("2 calls, 1 failed", "steps 2, 3", "done"),
        ("1 call", "step 5", "failed"),
    ]


def test_a_tool_belongs_to_the_agent_that_called_it_and_a_plan_stays_the_main_picture(run):
    worker = in_turn("Action: calculator[1+1]", "Final Answer: 2")
    trace = run(cast(planner=plan(A="Add", B="Add too"), worker=worker, writer="2"), strategy="plan-execute")
    ((caller, _, steps),) = (row for row in outline(trace) if row[1] == "calculator")
    assert (caller, len(steps)) == ("Agent", 2)
    sheets = run_view(trace, 400)["sheets"]
    assert ([sheet["kind"] for sheet in sheets["all"]], sheets["main"]) == (["usage", "plan"], 1)


def test_very_many_tools_are_folded_and_no_call_is_lost(run):
    trace = run(in_turn(calls(*((f"tool{i}", {}) for i in range(60))), "Done."), strategy="function-calling")
    found = outline(trace)
    assert len(found) <= MAX_AGENTS + MAX_TOOLS and found[-1][1] == "Other tools"
    assert sorted(number for *_, steps in found for number in steps) == list(range(1, 63))
