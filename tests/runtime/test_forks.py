"""Forks and resumptions: what is reused, what is made anew, and what is refused."""

import asyncio
import json
from contextlib import closing
from functools import partial

import pytest

from playground import RunSpec, add_tool
from playground.analysis.budget import prompt_sizes
from playground.errors import ModelFault, UsageError
from playground.service.edits import Edit
from playground.service.playground import Playground
from playground.service.run_json import trace_document
from storage.records import Decision
from storage.runs import Query
from tests.loopback import dead_url
from tests.support import (
    Script,
    calls,
    cast,
    flags_of,
    in_turn,
    is_planner,
    last_of,
    plan,
    results,
    script_file,
    steps_of,
    task_of,
    text_of,
    until,
)


def summing(request):
    read = results(request)
    return [
        "Action: note[first]",
        "Action: calculator[12*7]",
        f"Final Answer: {read and read[-1].splitlines()[-1]}",
    ][len(read)]


def reading(request):
    """Answers with page 1, if it can still see that."""
    page = int(results(request)[-1].split()[1]) + 1 if results(request) else 1
    seen = "page 1" if "page 1 word" in text_of(request) else "lost"
    return f"Action: read[{page}]" if page <= 4 else f"Final Answer: {seen}"


def planning(request):
    if is_planner(request):
        return plan(A="Note a.", B="Note b.", C=("Join #A and #B.", "A", "B"))
    task = task_of(request)
    if task.startswith("Note") and not results(request):
        return f"Action: note[{task[5]}]"
    return f"Final Answer: {results(request)[-1] if results(request) else task}"


@pytest.fixture(autouse=True)
def noted():
    made = []

    @add_tool
    def note(text: str) -> str:
        """Notes a text."""
        made.append(text)
        return text.upper()

    @add_tool
    def read(page: int) -> str:
        """Reads a page."""
        return f"page {page} {'word ' * 80}"

    return made


@pytest.fixture
def fork(playground, replay):
    """Every fork must also replay."""

    def fork(trace, step, script, **edit):
        model = script if isinstance(script, Script) else Script(script)
        run = playground.wait(playground.fork(trace.run.id, step, Edit(**edit), model=model), 60)
        made = playground.store.trace(run.id)
        again = replay(made)
        assert (again.run.error, again.run.answer) == (run.error, run.answer)
        assert [(s.number, s.output) for s in again.steps] == [(s.number, s.output) for s in made.steps]
        return made

    return fork


@pytest.fixture
def resume(playground):
    return lambda trace, script, **limits: playground.store.trace(
        playground.wait(playground.resume(trace.run.id, limits, model=Script(script)), 60).id
    )


SUM = {"tools": ["note", "calculator"]}
WINDOW = {"tools": ["read"], "memory": "window", "budget": 330}
PLAN = {"tools": ["note"], "strategy": "plan-execute"}


def reused(trace):
    return [step.number for step in trace.steps if step.reused]


def test_an_edited_result_reaches_the_model_and_nothing_before_it_is_paid_for(playground, run, fork, noted):
    parent, model = run(summing, **SUM), Script(summing)
    made = fork(parent, 4, model, output="90")
    assert (made.run.answer, made.run.origin, made.run.parent_id) == ("90", "fork", parent.run.id)
    assert (reused(made), noted, len(model.requests)) == ([1, 2, 3], ["first"], 1)
    assert made.run.new_tokens == model.billed[0].input_tokens + model.billed[0].output_tokens
    assert flags_of(made) == ["edited"]
    assert playground.store.trace(parent.run.id) == parent
    playground.store.runs.delete(parent.run.id)
    assert playground.store.trace(made.run.id) == made


def test_edited_arguments_are_run(run, fork):
    made = fork(run(summing, **SUM), 4, summing, arguments='{"expression": "12*8"}')
    assert made.run.answer == "96"
    assert fork(made, 4, summing).run.answer == "96"


def test_an_edited_reply_is_acted_on(run, fork):
    made = fork(run(summing, **SUM), 3, summing, output="Action: calculator[2+2]")
    assert (made.run.answer, made.steps[2].usage) == ("4", None)


def test_an_edited_reply_may_hold_native_calls(run, fork):
    def script(request):
        return results(request)[-1] if results(request) else calls(("note", {"text": "a"}))

    parent = run(script, strategy="function-calling", **SUM)
    reply = '<tool_call>{"name": "calculator", "arguments": {"expression": "3*3"}}</tool_call>'
    assert fork(parent, 1, script, output=reply).run.answer == "9"
    with pytest.raises(UsageError, match="cannot be read"):
        fork(parent, 1, script, output=reply.replace("}}", ""))


def test_resampling_draws_another_seed_at_a_temperature(run, fork):
    first, second, third = Script(summing), Script(summing), Script(summing)
    parent = run(first, **SUM)
    fork(parent, 3, second)
    fork(parent, 3, third)
    samplings = [first.requests[1].sampling, second.requests[0].sampling, third.requests[0].sampling]
    assert len({sampling.seed for sampling in samplings}) == 3
    assert [request.sampling.temperature for request in second.requests] == [0.7, 0]


def test_an_edited_prompt_holds_from_there_on_and_counts_as_sent(run, fork):
    model = Script(summing)
    made = fork(run(summing, **SUM), 3, model, prompt={0: "Be brief."})
    assert [request.messages[0].content for request in model.requests] == ["Be brief."] * 2
    assert not any(call.dropped for call in prompt_sizes(made))


def test_a_dropped_message_is_put_back_with_its_call(run, fork):
    parent, model = run(reading, **WINDOW), Script(reading)
    assert parent.run.answer == "lost"
    made = fork(parent, 7, model, put_back=[3])
    assert made.run.answer == "page 1"
    assert all(request.messages[2].content == "Action: read[1]" for request in model.requests)


@pytest.mark.parametrize("edit", [{"budget": 0}, {"budget": 5000}, {"memory": "full"}])
def test_other_settings_hold_from_the_cut_on(run, fork, edit):
    made = fork(run(reading, **WINDOW), 9, reading, **edit)
    assert (made.run.answer, reused(made)) == ("page 1", list(range(1, 9)))
    assert [bool(call.dropped) for call in prompt_sizes(made)][-2:] == [True, False]
    assert fork(made, 9, reading).run.answer == "page 1"
    earlier = fork(made, 7, reading)
    assert (earlier.run.answer, earlier.run.spec["memory"], earlier.run.spec["budget"]) == (
        "lost",
        "window",
        330,
    )


def test_a_summary_is_reused_unless_the_settings_change(run, fork):
    def script(request):
        return reading(request) if request.sampling.stop else "Some notes."

    parent = run(script, **WINDOW | {"memory": "summary"})
    summary = [step for step in parent.steps if step.name == "summary"][-1].number
    assert summary in reused(fork(parent, summary + 1, script))
    assert reused(fork(parent, summary, script, budget=340)) == list(range(1, summary))
    assert fork(parent, summary, script, output="page 1 word").run.answer == "page 1"


def test_another_model_takes_over_without_the_first(run, fork, tmp_path):
    made = fork(run(summing, **SUM), 3, None, model=script_file(tmp_path, ("", "Final Answer: other")))
    assert (made.run.answer, reused(made)) == ("other", [1, 2])
    assert [step.detail.model.split()[-1] for step in steps_of(made, "model")] == ["function", "script.json"]
    assert "function → " in made.run.model
    assert fork(made, 3, None).run.answer == "other"


def test_a_sibling_branch_is_reused_and_what_needs_the_cut_is_not(run, fork, noted):
    parent = run(planning, **PLAN)
    cut = next(step for step in steps_of(parent, "tool") if "a" in step.detail.arguments)
    made = fork(parent, cut.number, planning, output="Z")
    assert "Join Z and B." in made.run.answer
    assert sorted(noted) == ["a", "b"]
    assert {step.detail.node: step.reused for step in steps_of(made, "span")} == {
        "A": False,
        "B": True,
        "C": False,
    }
    assert [step.number for step in made.steps] == list(range(1, len(parent.steps) + 1))
    other = next(step for step in steps_of(made, "tool") if step.reused)
    assert "Join Z and Y." in fork(made, other.number, planning, output="Y").run.answer


@pytest.mark.parametrize(
    "text", ["X: Note x.\n\n- Y) Say it (needs X)", plan(X="Note x.", Y=("Say it", "X"))]
)
@pytest.mark.parametrize(("step", "field"), [(1, "plan"), (2, "plan"), (2, "output")])
def test_an_edited_plan_is_carried_out(run, fork, noted, text, step, field):
    made = fork(run(planning, **PLAN), step, planning, **{field: text})
    assert [(node.id, node.needs) for node in made.steps[1].detail.nodes] == [("X", ()), ("Y", ("X",))]
    assert noted[-1] == "x"


def test_a_coordinator_s_plan_is_edited_where_it_is_handed_out(run, fork):
    script = cast(
        planner=plan(A="One."),
        picker="Researcher",
        worker=lambda r: f"Final Answer: {task_of(r)}",
        writer=last_of,
    )
    parent = run(script, strategy="coordinator")
    handing_out = steps_of(parent, "note")[0].number
    assert "Two. → Two." in fork(parent, handing_out, script, plan="A: Two.").run.answer


def test_a_token_limit_is_raised_far_enough_for_the_next_call(run, resume):
    assert resume(run(summing, limits={"tokens": 1}, **SUM), summing).run.model_calls > 0


def test_files_are_as_they_were_at_the_cut(run, fork):
    script = in_turn("Action: write_file[a.txt, one]", "Action: write_file[a.txt, two]", "Final Answer: done")
    made = fork(run(script, tools=["write_file", "read_file"]), 3, script, output="Action: read_file[a.txt]")
    assert "one" in made.steps[3].output.content
    assert trace_document(made)["files"] == {"a.txt": "one"}


def test_a_fork_can_be_followed_up(playground, run, fork):
    made = fork(run(summing, **SUM), 3, summing, prompt={0: "Be brief."})
    model = Script(lambda _: "Final Answer: because")
    assert playground.wait(playground.follow_up(made.run.id, "Why?", model=model)).answer == "because"
    assert [request.messages[0].content for request in model.requests] == ["Be brief."]


@pytest.mark.parametrize(
    ("step", "edit", "message"),
    [
        (99, {}, "no step 99"),
        (0, {}, "no step 0"),
        (1, {"arguments": "{}"}, "Step 1 .* has no arguments"),
        (3, {"output": "x"}, "Step 3 .* has no output"),
        (2, {"output": "A: x (needs B)\nB: y (needs A)"}, "cycle"),
        (2, {"output": "just words"}, "is not of the form"),
        (3, {"plan": "A: x"}, "holds no plan"),
        (1, {"prompt": {9: "x"}}, "sent no message at position 9"),
        (1, {"put_back": [1]}, "left out no message at position 1"),
        (7, {"arguments": '{"depth": 1}'}, "Step 7: Wrong arguments for note"),
        (7, {"arguments": "{"}, "not valid JSON"),
        (7, {"put_back": [1]}, "has no prompt"),
        (1, {"memory": "paging"}, "cannot start midway"),
        (1, {"memory": "none"}, "none"),
        (1, {"model": "nobody:x"}, "There is no model"),
        (1, {"model": "openai:x", "base_url": "ftp://x"}, "base URL"),
    ],
)
def test_a_bad_edit_is_refused_by_name_and_stores_nothing(playground, run, step, edit, message):
    parent = run(planning, **PLAN)
    step = steps_of(parent, "tool")[0].number if step == 7 else step
    with pytest.raises(UsageError, match=message.replace("Step 7", f"Step {step}")):
        playground.fork(parent.run.id, step, Edit(**edit), model=Script(planning))
    assert playground.store.runs.count(Query(hidden=True)) == 1


def test_a_replay_says_where_it_diverges_and_what_differs(run, replay, fork):
    parent = run(summing, **SUM)

    @add_tool
    def note(text: str) -> str:
        """Shouts a text."""

    error = replay(parent).run.error
    assert "diverged at step 1: the system prompt read" in error
    assert error.index("Notes a text") < error.index("Shouts a text")


def test_a_limit_that_was_reached_is_raised(run, resume, noted):
    stopped = run(summing, limits={"model_calls": 2}, **SUM)
    with pytest.raises(UsageError, match="limit of 2 on model calls leaves nothing"):
        resume(stopped, summing, model_calls=2)
    made = resume(stopped, summing)
    assert (made.run.answer, reused(made), noted) == ("84", [1, 2, 3, 4], ["first"])
    assert made.run.spec["limits"]["model_calls"] == 4
    with pytest.raises(UsageError, match="nothing to resume"):
        resume(made, summing)


def test_after_a_fault_in_one_branch_only_what_is_missing_is_made(run, resume, noted):
    def faulty(request):
        if results(request) == ["A"]:
            raise ModelFault("The server is down.")
        return planning(request)

    made = resume(run(faulty, **PLAN), planning)
    assert "Join A and B." in made.run.answer
    assert sorted(noted) == ["a", "b"]


def test_a_loop_resumes_by_resampling_its_last_reply(run, resume):
    stuck = run(lambda _: "Action: note[a]", **SUM)
    made = resume(stuck, lambda _: "Final Answer: free")
    assert (made.run.answer, reused(made)) == ("free", [1, 2, 3, 4])


def test_a_fork_whose_model_never_started_resumes_from_its_parent(playground, run, resume, noted):
    class Down(Script):
        async def prepare(self, report):
            raise ModelFault("No key.")

    parent = run(summing, **SUM)
    failed = playground.wait(playground.fork(parent.run.id, 4, Edit(output="5"), model=Down(summing)))
    made = resume(playground.store.trace(failed.id), summing)
    assert (made.run.answer, reused(made), noted) == ("5", [1, 2, 3], ["first"])


def paying(request):
    return f"Final Answer: {last_of(request)}" if results(request) else "Action: pay[5]"


@pytest.mark.parametrize(
    ("decision", "payments", "answer"),
    [(Decision("skip", reason="Receipt 7"), 1, "Receipt 7"), (Decision("approve"), 2, "Paid")],
)
def test_an_irreversible_call_of_unknown_outcome_is_asked_about(home, decision, payments, answer):
    paid = []

    async def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        await asyncio.sleep(60 * (len(paid) == 1))
        return "Paid"

    add_tool(pay, irreversible=True)
    alone = Playground(home, allow_irreversible=True)
    watched = Playground(home, allow_irreversible=True, attended=True)
    try:
        run_id = alone.start(RunSpec(task="Pay.", tools=["pay"]), model=Script(paying))
        until(lambda: paid)
        alone.stop(run_id)
        unasked = alone.wait(alone.resume(alone.wait(run_id).id, model=Script(paying)))
        assert (unasked.status, len(paid)) == ("stopped", 1)
        assert "may have run" in unasked.error

        run_id = watched.resume(unasked.id, model=Script(paying))
        question = until(lambda: watched.store.runs.get(run_id).question)
        assert (question.doubt, json.loads(question.arguments)) == (True, {"amount": "5"})
        watched.decide(run_id, question, decision)
        assert answer in watched.wait(run_id).answer
        assert len(paid) == payments
    finally:
        alone.close()
        watched.close()


def test_a_doubt_passes_to_every_descendant_and_holds_at_any_path(home):
    paid = []

    async def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        await asyncio.sleep(60)

    def down(request):
        raise ModelFault("The server is down.")

    add_tool(pay, irreversible=True)
    with closing(Playground(home, allow_irreversible=True)) as playground:
        run_id = playground.start(RunSpec(task="Pay.", tools=["pay", "note"]), model=Script(paying))
        until(lambda: paid)
        playground.stop(run_id)
        failed = playground.wait(playground.fork(playground.wait(run_id).id, 1, model=Script(down)))
        later = Script(in_turn("Action: note[first]", "Action: pay[5]"))
        doubted = playground.wait(playground.resume(failed.id, model=later), 60)
        assert "may have run" in doubted.error
        told = playground.wait(playground.fork(doubted.id, 5, Edit(output="Paid"), model=Script(paying)))
        assert ("Paid" in told.answer, len(paid)) == (True, 1)


def test_a_key_goes_only_to_the_server_that_it_was_given_for(playground, run):
    with dead_url() as first:
        parent = run(summing, model="openai:a", base_url=first, **SUM)
        edit = Edit(model="openai:b", base_url=(second := f"{first}/b"))
        switched = playground.wait(playground.fork(parent.run.id, 3, edit, key="for-b"))
        playground.wait(playground.fork(switched.id, 2, key="for-b"))
    assert [playground.key_for("openai:x", url, None) for url in (first, second)] == [None, "for-b"]


def test_a_fork_of_a_run_at_its_limit_has_room_to_go_on(run, fork):
    assert fork(run(summing, limits={"model_calls": 2}, **SUM), 4, summing, output="9").run.answer == "9"


def test_a_fault_inside_a_tool_is_not_reused(run, resume):
    def script(request, down=False):
        if request.sampling.stop and not results(request):
            return 'Action: translate["Hello", "French"]'
        if down:
            raise ModelFault("The server is down.")
        return f"Final Answer: {results(request)[-1]}" if request.sampling.stop else "Bonjour"

    failed = run(
        partial(script, down=True), strategy="best-of-n", tools=["translate"], options={"samples": 1}
    )
    assert failed.run.status == "failed"
    assert resume(failed, script).run.answer == "Bonjour"
