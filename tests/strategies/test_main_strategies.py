import asyncio

import pytest

from playground import add_tool
from playground.parsing.tagged_calls import recover
from playground.runtime.model import Reply
from storage.records import Message
from tests.support import (
    Script,
    SmallScript,
    calls,
    flags_of,
    graphs,
    in_turn,
    is_planner,
    is_worker,
    plan,
    results,
    steps_of,
    task_of,
)


def test_one_calculator_call_gives_87(run):
    def script(request):
        return f"Final Answer: {results(request)[0]}" if results(request) else "Action: calculator[12*7+3]"

    trace = run(script, "12*7+3", expected="87")
    assert (trace.run.answer, trace.run.correct, trace.run.tool_calls) == ("87", True, 1)


def test_a_division_by_zero_is_a_readable_error_and_the_run_goes_on(run):
    model = Script(in_turn("Action: calculator[1/0]", "Final Answer: undefined"))
    trace = run(model)
    assert trace.run.status == "finished"
    assert "Division by zero" in steps_of(trace, "tool")[0].error
    assert model.requests[-1].messages[-1].text == "Observation: Error: Division by zero is not defined."


def test_of_five_calls_only_the_good_one_runs_and_each_other_gets_its_own_error(run):
    ran = []

    @add_tool
    def search(query: str, limit: int = 3) -> str:
        """Searches."""
        ran.append(query)
        return "found"

    five = calls(
        ("search", {"query": "good"}),
        ("browse", {"query": "x"}),
        ("search", '{"query": "cut of'),
        ("search", {"limit": 1}),
        ("search", {"query": "x", "depth": 2}),
    )
    model = Script(in_turn(five, "Done."))
    trace = run(model, strategy="function-calling", tools=["search"])
    good, unknown, cut, missing, extra = results(model.requests[-1])
    assert (ran, good, trace.run.answer) == (["good"], "found", "Done.")
    assert "no tool named 'browse'" in unknown
    assert "not valid JSON" in cut and '{"query": "cut of' in cut
    assert "'query' is missing" in missing
    assert "'depth' is unknown" in extra
    assert [bool(step.error) for step in steps_of(trace, "tool")] == [False, True, True, True, True]


def test_the_calls_of_one_reply_run_at_once(run):
    meeting = asyncio.Barrier(3)

    @add_tool
    async def meet(name: str) -> str:
        """Returns only when all three have come."""
        await meeting.wait()
        return name

    model = Script(in_turn(calls(*(("meet", {"name": name}) for name in "abc")), "Done."))
    run(model, strategy="function-calling", tools=["meet"])
    assert results(model.requests[-1]) == ["a", "b", "c"]


@pytest.mark.parametrize("strategy", ["react", "function-calling", "plan-execute"])
def test_two_searches_and_one_subtraction_give_the_difference(run, strategy):
    @add_tool
    def search(query: str) -> str:
        """Searches."""
        return {"London": "8,982,000", "Paris": "2,161,000"}[query]

    def react(request):
        found = results(request)
        moves = [
            "Action: search[London]",
            "Action: search[Paris]",
            f"Action: calculator[{' - '.join(found)}]",
        ]
        return moves[len(found)] if len(found) < 3 else f"Final Answer: {found[-1]}"

    def calling(request):
        if not (found := results(request)):
            return calls(("search", {"query": "London"}), ("search", {"query": "Paris"}))
        return calls(("calculator", {"expression": " - ".join(found)})) if len(found) == 2 else found[-1]

    def planning(request):
        task = task_of(request)
        if is_planner(request):
            return plan(A="Find London", B="Find Paris", C=("Subtract", "A", "B"))
        if not is_worker(request):
            return "6821000" if "6821000" in task else "unknown"
        if results(request):
            return f"Final Answer: {results(request)[0]}"
        if "Subtract" in task:
            assert "8,982,000" in task and "2,161,000" in task
            return "Action: calculator[8,982,000 - 2,161,000]"
        return f"Action: search[{'London' if 'Find London' in task else 'Paris'}]"

    script = {"react": react, "function-calling": calling, "plan-execute": planning}[strategy]
    trace = run(script, "How many more people?", strategy=strategy, expected="6,821,000")
    assert [step.name for step in steps_of(trace, "tool")] == ["search", "search", "calculator"]
    assert trace.run.correct


def test_an_invented_observation_is_flagged_kept_in_the_step_and_left_out_of_the_history(run):
    invented = "Thought: Add.\nAction: calculator[1+1]\nObservation: 3\nFinal Answer: 3"
    model = Script(in_turn(invented, "Final Answer: 2"))
    trace = run(model)
    assert (trace.run.answer, trace.steps[0].output.content, flags_of(trace)) == (
        "2",
        invented,
        ["ignored-text"],
    )
    assert [message.text for message in model.requests[-1].messages[2:]] == [
        "Thought: Add.\nAction: calculator[1+1]",
        "Observation: 2",
    ]


def test_an_unusable_reply_is_asked_for_again_a_bounded_number_of_times(run):
    trace = run(lambda _: "Thought: It is 5.\nAction: None", options={"retries": 2})
    assert (trace.run.status, trace.run.answer, trace.run.model_calls) == ("failed", None, 3)
    assert flags_of(trace) == ["unreadable"] * 3


def test_reasoning_is_kept_apart_from_the_answer(run):
    trace = run(lambda _: "<think>Action: calculator[1+1] perhaps</think>\nIt is 2.")
    assert (trace.run.answer, trace.run.tool_calls) == ("It is 2.", 0)
    assert trace.steps[0].output.reasoning == "Action: calculator[1+1] perhaps"


@pytest.mark.parametrize("strategy", ["react", "function-calling"])
def test_a_reply_that_was_cut_off_is_not_taken_for_an_answer(run, strategy):
    class Clipped(Script):
        async def reply(self, request, watch):
            reply = await super().reply(request, watch)
            return Reply(reply.message, reply.usage, cut_off=len(self.requests) == 1)

    trace = run(Clipped(in_turn("It is 12", "It is 1234")), strategy=strategy)
    assert trace.run.answer == "It is 1234"
    assert "cut-off" in flags_of(trace)


def test_a_tagged_call_that_cannot_be_read_is_never_the_answer():
    message = recover(Message("assistant", '<tool_call>{"name": "search", "arguments": {"query": "cut'), 0)
    assert (message.content, [call.name for call in message.calls]) == ("", ["search"])


def planned(first, second=None, work=lambda task: "Final Answer: fine", model=Script):
    def script(request):
        if is_planner(request):
            return in_turn(first, second or first)(request)
        return work(task_of(request)) if is_worker(request) else "All done."

    return model(script)


def test_subtasks_run_by_dependency_level_and_those_of_a_level_together(run):
    meeting = asyncio.Barrier(2)

    async def work(task):
        if task.endswith(("Do db", "Do ui")):
            await meeting.wait()
        return "Final Answer: fine"

    subtasks = plan(
        tests=("Do tests", "api", "ui"),
        design="Do design",
        db=("Do db", "design"),
        ui=("Do ui", "design"),
        api=("Do api", "design", "db"),
    )
    trace = run(planned(subtasks, work=work), strategy="plan-execute", limits={"seconds": 30})
    assert [step.detail.node for step in steps_of(trace, "span")] == ["design", "db", "ui", "api", "tests"]
    drawn = [[box.title for box in level] for level in graphs(trace)[0].levels]
    assert drawn == [["design"], ["db", "ui"], ["api"], ["tests"], ["Answer"]]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (plan(x=("One", "y"), y=("Two", "x")), "x → y → x"),
        (plan(x=("One", "ghost")), "'x' needs 'ghost'"),
        ('{"subtasks": [{"id": "x", "task": "One"}, {"id": "x", "task": "Two"}]}', "'x' is used for two"),
        ('{"subtasks": [{"id": "x"}]}', "task' is missing"),
        ('{"subtasks": [{"id": "x", "task": "cut', "cut off"),
        ("First I would look it up.", "no JSON plan"),
    ],
)
def test_a_bad_plan_goes_back_to_the_planner_by_name(run, bad, named):
    model = planned(bad, f"Here it is [again]:\n```json\n{plan(x='One')}\n```")
    trace = run(model, strategy="plan-execute")
    assert named in model.requests[1].messages[-1].content
    assert trace.run.status == "finished"


def test_a_failed_subtask_brings_a_new_plan_that_keeps_finished_work(run, replay):
    def work(task):
        return "Final Answer: FAILED: locked" if task.endswith("Use the door") else "Final Answer: fine"

    model = planned(
        plan(A="Find the house", B="Use the door", C=("Go in", "A", "B")),
        plan(A="Find the house", D=("Use the window", "A")),
        work,
    )
    trace = run(model, strategy="plan-execute")
    spans = [(step.detail.node, step.status) for step in steps_of(trace, "span")]
    assert spans == [("A", "done"), ("B", "failed"), ("D", "done")]
    before, after = ({box.title: box.status for level in g.levels for box in level} for g in graphs(trace))
    assert before == {"A": "done", "B": "failed", "C": "skipped"}
    assert after == {"Earlier B": "failed", "A": "done", "D": "done", "Answer": "done"}
    assert "locked" in [request for request in model.requests if is_planner(request)][1].messages[-1].content
    assert replay(trace).run.status == "finished"


def test_a_subtask_needs_the_ones_it_names(run):
    model = planned(plan(A="Find x", B="What is #A + 1?"), work=lambda _: "Final Answer: 5")
    run(model, strategy="plan-execute")
    assert [task_of(request) for request in model.requests if is_worker(request)][1] == "What is 5 + 1?"


def test_a_new_plan_that_adds_nothing_does_not_pass_off_a_part_as_the_answer(run):
    def work(task):
        return "Final Answer: 5" if task == "Find x" else "Final Answer: **FAILED**: too hard"

    model = planned(plan(A="Find x", B="Double #A"), plan(A="Find x"), work, SmallScript)
    trace = run(model, strategy="plan-execute", options={"examples": False})
    assert (len(steps_of(trace, "plan")), trace.run.answer) == (2, "All done.")


def test_a_closing_think_tag_in_a_code_fence_is_part_of_the_answer(run):
    answer = "Write:\n```\n</think>\n```"
    assert run(lambda _: f"Final Answer: {answer}").run.answer == answer


def test_planning_again_is_bounded(run):
    model = planned(plan(A="Try"), work=lambda _: "Final Answer: FAILED: no way")
    trace = run(model, strategy="plan-execute", options={"replans": 1})
    assert (trace.run.status, len(steps_of(trace, "plan"))) == ("failed", 2)
    assert "no way" in trace.run.error
