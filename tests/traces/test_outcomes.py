"""What counts as a call, a failure and the answer in another program's trace."""

import json
import random

import pytest

from playground import formatting
from playground.diagnosis import findings
from playground.errors import UsageError
from playground.parsing.loose_json import timestamp
from playground.results import study_of_runs
from playground.traces.otlp.receiver import Receiver
from playground.ui.report.contents import _spent
from playground.ui.views.panels import timeline_view
from playground.ui.views.run import run_view
from storage.records import Message
from tests.support import steps_of
from tests.traces.files import CHAT, REPLY, TASK, USER, observation, smith, take, traces
from tests.traces.support import agent_span, asks, llm_span, otlp_span, request_of, says, tool_span

ASKED = [Message("user", TASK)]


@pytest.fixture
def store(playground):
    return playground.store


def received(store, *spans):
    """One span a request, in a mixed order."""
    receiver = Receiver(store, live=True)
    for span in random.Random(1).sample(spans, len(spans)):
        (run_id,) = receiver.take(span if hasattr(span, "resource_spans") else request_of(span))
    return store.trace(run_id)


def scoped(scope, span):
    request = request_of(span)
    request.resource_spans[0].scope_spans[0].scope.name = scope
    return request


def sample(id, name, at=2, reply="Five.", parent=1):
    span = llm_span(id, ASKED, says(reply), 50, parent, at=at)
    span.name = name
    return span


def silent(id, output_tokens=10):
    usage = {"gen_ai.usage.input_tokens": 40, "gen_ai.usage.output_tokens": output_tokens}
    return otlp_span(id, "chat", {"gen_ai.operation.name": "chat"} | usage, 1, at=2.01)


@pytest.mark.parametrize(
    ("spans", "calls"),
    [
        ([sample(2, "ChatModel"), sample(3, "Completion", 2.01)], 1),
        ([scoped("a", sample(2, "chat")), scoped("b", sample(3, "chat")), scoped("c", silent(4))], 1),
        ([sample(2, "ChatModel"), sample(3, "ChatModel"), sample(4, "Client"), sample(5, "Client")], 2),
        ([sample(2, "sample 1"), sample(3, "sample 2")], 2),
        ([sample(2, "ChatModel"), sample(3, "Completion", 2.5)], 2),
        ([sample(2, "ChatModel"), sample(3, "Completion", reply="5")], 2),
        (
            [
                agent_span(7, "A", parent=1),
                agent_span(8, "B", parent=1),
                sample(2, "a", parent=7),
                sample(3, "b", parent=8),
            ],
            2,
        ),
        ([sample(2, "agent"), tool_span(3, "q", "r", 2, at=2.1), sample(4, "inner", 2.2, "Six.", 3)], 2),
    ],
    ids=["twice", "thrice", "two twice", "samples", "in turn", "other reply", "branches", "inside a tool"],
)
def test_a_call_counts_once_however_many_recorded_it(store, spans, calls):
    run = received(store, agent_span(1, "Clerk"), *spans).run
    assert (run.model_calls, run.input_tokens, run.output_tokens) == (calls, 40 * calls, 10 * calls)


def test_a_tool_call_that_two_instrumentations_recorded_counts_once(store):
    twice = [scoped(scope, tool_span(id, "q", "r", 1, at=2)) for id, scope in ((2, "a"), (3, "b"))]
    assert received(store, agent_span(1, "Clerk"), *twice).run.tool_calls == 1


def test_calls_with_no_count_or_half_of_one_make_the_total_partial(store):
    half = llm_span(4, ASKED, says("c"), extra={"llm.token_count.prompt": 7})
    run = received(store, llm_span(2, ASKED, says("a"), 50), llm_span(3, ASKED, says("b")), half).run
    assert (run.input_tokens, run.uncounted_calls, run.estimated) == (47, 2, False)


def raising(id, kind, message, **more):
    span = tool_span(id, "refund", "", 1, error=message, **more)
    del span.attributes[2]
    span.events.add(name="exception").attributes.add(key="exception.type").value.string_value = kind
    return span


@pytest.mark.parametrize(
    ("kind", "status", "run_status"),
    [
        ("pydantic_ai.exceptions.ApprovalRequired", "done", "stopped"),
        ("GraphInterrupt", "done", "stopped"),
        ("langgraph.errors.ParentCommand", "done", "finished"),
        ("GraphInterruptedBadly", "failed", "finished"),
        ("KeyboardInterrupt", "failed", "finished"),
    ],
)
def test_an_exception_that_steers_the_run_is_no_failure(store, kind, status, run_status):
    asking = llm_span(2, ASKED, asks("refund"), parent=1)
    trace = received(store, agent_span(1, "Clerk"), asking, raising(3, kind, "May I?"))
    assert (steps_of(trace, "tool")[0].status, trace.run.status, trace.run.error) == (
        status,
        run_status,
        None,
    )
    assert bool(findings.findings(store, trace.run)) == (status == "failed")


def test_a_run_that_goes_on_after_a_pause_is_finished(store):
    spans = [llm_span(2, ASKED, asks("refund"), parent=1), raising(3, "GraphInterrupt", "May I?")]
    trace = received(store, agent_span(1, "Clerk", answer="Paid."), *spans, tool_span(4, "refund", "ok", 1))
    assert [step.output.content for step in steps_of(trace, "tool")] == ["Paused.", "ok"]
    assert trace.run.status == "finished"


def test_files_record_pauses_in_their_own_ways(store):
    held = "(Interrupt(value='May I?', id='a1'),)"
    langsmith = smith(
        "top", "chain", 0, {"input": TASK}, None, None, error=f"GraphInterrupt({held})Traceback"
    )
    langfuse = observation("top", "AGENT", 0, TASK, None, None, level="ERROR", statusMessage=held)
    for file in ([langsmith], [langfuse]):
        (trace,) = traces(store, file)
        assert (trace.run.status, trace.run.error, trace.steps[0].status) == ("stopped", None, "done")
    assert trace.steps[0].output.content == "Paused: May I?"


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ({"team": "billing"}, None),
        ({"title": "A title", "urgent": True}, None),
        ({"message": "Sorted", "team": "billing"}, None),
        ([3, 1], None),
        (["A"], None),
        ({"output": {"team": "billing", "rank": 1}}, '{"team": "billing", "rank": 1}'),
        ({"messages": [REPLY], "structured_response": {"sum": 5}}, '{"sum": 5}'),
        ({"input": TASK, "output": "Five"}, "Five"),
        ({"topic": TASK, "draft": "A title", "tries": 2}, "A title"),
    ],
)
def test_the_top_spans_own_json_is_the_answer_and_a_frameworks_state_is_not(store, output, answer):
    top = agent_span(1, "Clerk", TASK, json.dumps(output))
    assert received(store, top, sample(2, "chat", reply="A title")).run.answer == (
        answer or json.dumps(output)
    )


CALL = {"type": "tool_call", "id": "c", "name": "add", "arguments": {}}
RESULT = {"type": "tool_call_response", "id": "c", "response": {"sum": 5}}
FIRST, LAST = ({"type": "text", "content": text} for text in ("Let me add.", "Five."))


@pytest.mark.parametrize("parts", [[FIRST, CALL, RESULT, LAST], [LAST, CALL, RESULT]])
def test_an_output_that_holds_tool_results_gives_its_final_text(store, parts):
    output = json.dumps([{"role": "assistant", "parts": parts, "finish_reason": "stop"}])
    top = otlp_span(1, "agent", {"gen_ai.operation.name": "invoke_agent", "gen_ai.output.messages": output})
    assert received(store, top).run.answer == "Five."


@pytest.mark.parametrize("tools", [[], [tool_span(5, "q", "r", 3)]])
@pytest.mark.parametrize("has_output", [True, False])
def test_a_crew_with_no_model_spans_gives_its_output(store, tools, has_output):
    crew = agent_span(2, "Crew", TASK, json.dumps({"raw": "Final", "tasks_output": []}) * has_output, 1)
    members = [agent_span(3, "A", answer="Notes", parent=2), agent_span(4, "B", answer="Final", parent=2)]
    assert received(store, otlp_span(1, "session", {}), crew, *members, *tools).run.answer == "Final"


def test_mlflows_spans_give_an_agent_a_call_and_a_tool(store):
    def span(id, name, kind, given, made, parent=1):
        values = {"spanType": kind, "spanInputs": given, "spanOutputs": made}
        return otlp_span(id, name, {f"mlflow.{key}": json.dumps(one) for key, one in values.items()}, parent)

    call = span(
        2, "chat", "CHAT_MODEL", {"model": "m", "messages": [USER]}, {"choices": [{"message": CHAT[1]}]}
    )
    top = span(1, "adder", "AGENT", {"question": TASK}, "It is 5.", 0)
    trace = received(store, top, call, span(3, "add", "TOOL", {"a": 2}, 5))
    (tool,) = steps_of(trace, "tool")
    assert (trace.run.task, trace.run.answer, trace.run.model) == (TASK, "It is 5.", "m")
    assert (json.loads(tool.detail.arguments), tool.output.content, tool.output.call_id) == (
        {"a": 2},
        "5",
        "c1",
    )


@pytest.mark.parametrize(
    "document",
    [
        {"messages": [USER], "events": [{"kind": "llm", "said": "Five."}]},
        {"messages": [USER, {"speaker": "bot", "says": "Five."}]},
        {"messages": [{"id": 1, "text": "Hi"}]},
        {"messages": []},
    ],
)
def test_unknown_json_with_messages_is_refused_by_name(store, document):
    with pytest.raises(UsageError, match=r"^odd\.json: It is in an unknown format"):
        take(store, document, "odd.json")


def test_roles_of_a_logs_own_are_read_as_its_speakers(store):
    said = [{"role": "customer", "content": "Hi"}, {"role": "clerk", "content": "Hello"}]
    (trace,) = traces(store, {"messages": said})
    assert [(step.kind, step.name) for step in trace.steps] == [("span", "customer"), ("model", "clerk")]
    assert (trace.run.task, trace.run.answer) == ("Hi", "Hello")


def test_equal_chats_in_one_file_are_a_run_each(store):
    assert (len(take(store, [CHAT] * 3).stored), take(store, [CHAT] * 3).already_stored) == (3, 3)


@pytest.mark.parametrize(
    "time", [1790000000, "1790000000", 1790000000e3, 1790000000 * 10**6, "1790000000" + "0" * 9]
)
def test_a_time_since_1970_may_be_in_any_unit(time):
    assert timestamp({"at": time}, "at") == 1790000000


def test_a_step_with_no_duration_shows_as_unknown_in_every_view(store):
    instant, endless = sample(2, "chat"), sample(3, "chat", 3)
    instant.end_time_unix_nano, endless.end_time_unix_nano = instant.start_time_unix_nano, 0
    trace = received(store, agent_span(1, "Clerk"), instant, endless)
    assert [row["time"] for row in run_view(trace, None)["rows"]] == ["500 ms", "unknown", "unknown"]
    hovers = json.dumps(timeline_view(trace))
    assert hovers.count("time unknown") == 2 and ": 0 ms" not in hovers
    assert [formatting.duration(seconds) for seconds in (0.0002, 0.002)] == ["<1 ms", "2 ms"]


def test_results_do_not_count_a_run_with_no_times_as_instant(store):
    (untimed,) = take(store, CHAT).stored
    timed = received(store, agent_span(1, "Clerk"), sample(2, "chat")).run
    trials = study_of_runs(store, [timed.id, untimed]).trials
    assert {trial.measures.seconds for trial in trials} == {timed.seconds, None}
    assert "an unknown time" in _spent([trial for trial in trials if trial.run_id == untimed])
    assert f"at least {formatting.run_time(timed)}" in _spent(trials)


def test_a_run_that_ends_on_a_pause_says_so(store):
    run = received(
        store, agent_span(1, "Clerk"), sample(2, "chat"), raising(3, "GraphInterrupt", "May I?")
    ).run
    assert (formatting.outcome(run)[1], formatting.caveats(run)) == ("■ Paused", ["Best so far"])
