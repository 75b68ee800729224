"""What can and cannot be done with an imported run."""

import json

import pytest

from playground.analysis.diff import steps
from playground.diagnosis import explain, findings
from playground.errors import UsageError
from playground.results import study_of_runs
from playground.service.edits import Edit
from playground.service.resend import narrow_to_resent_call
from playground.service.what_if import what_if
from playground.traces.otlp.receiver import Receiver
from playground.traces.records import Span
from playground.ui.views.compare import compare_view
from playground.ui.views.debug import editor_view
from storage.records import Message, ToolSchema
from tests.support import Script, script_file
from tests.traces.support import SYSTEM, TASK, asks, call, forgetful_run, made_of, request_of, says, told


@pytest.fixture
def imported(playground):
    (id,) = Receiver(playground.store).take(request_of(*forgetful_run()))
    return playground.store.trace(id)


def resend(playground, trace, step, reply="412.", **edit):
    model = Script(lambda request: reply)
    run = playground.wait(playground.fork(trace.run.id, step, Edit(**edit), model=model))
    return run, [message.content or message.calls[0].id for message in model.requests[0].messages]


def test_a_findings_message_is_put_back_with_its_call_and_the_replies_are_compared(playground, imported):
    finding = findings.findings(playground.store, imported.run)[0]
    run, sent = resend(playground, imported, finding.step, put_back=finding.put_back)
    assert sent[2:] == ["call-Petrel", "The Petrel carries 412 passengers.", "call-weather", "It is calm."]
    assert (run.origin, run.status, run.answer, run.model_calls) == ("resend", "finished", "412.", 1)
    both = narrow_to_resent_call([imported, playground.store.trace(run.id)])
    assert [row.numbers for row in steps.align_steps(both)] == [[6, 1]]
    view = compare_view(both)
    assert [one["answer"] for one in view["runs"]] == ["The Petrel carries 950 passengers.", "412."]
    assert "own code is not rerun" in view["runs"][1]["lineage"]
    assert playground.store.trace(imported.run.id) == imported


def test_at_a_tool_the_call_that_read_it_is_sent_and_a_new_tool_call_is_not_run(playground, imported):
    run, sent = resend(playground, imported, 3, asks("again"), output="It sank.", prompt={0: "Be brief."})
    assert sent == ["Be brief.", TASK.content, "call-Petrel", "It sank."]
    assert (run.forks[0].step, run.answer, run.tool_calls) == (4, 'search("again")', 0)


def tools_sent(playground, trace, step):
    model = Script(lambda request: "Yes.")
    playground.wait(playground.fork(trace.run.id, step, model=model))
    return {tool.name: tool.parameters["properties"] for tool in model.requests[0].tools}


def test_tools_that_the_trace_does_not_define_are_taken_from_its_calls(playground, imported):
    assert tools_sent(playground, imported, 2) == {"search": {"query": {"type": "string"}}}
    view = editor_view(playground.store, imported, 2, {"model": "script:mine.json"})
    assert (view["tools"], view["inferred"], view["models"][0]["model"]) == (
        ["search"],
        True,
        "script:mine.json",
    )


def test_where_a_trace_defines_tools_a_call_without_them_gets_none(playground):
    defined = call([TASK], asks("a", name="now"), tools=(ToolSchema("now", "The time.", {}),))
    trace = made_of(defined, call([SYSTEM, TASK], says("A summary.")))
    playground.store.add_trace(trace)
    first, last = (step.number for step in trace.steps if step.kind == "model")
    assert (tools_sent(playground, trace, first), tools_sent(playground, trace, last)) == ({"now": {}}, {})


def test_a_masked_result_gives_way_to_the_one_put_back(playground):
    a, b = [asks("a"), told("a", "It carries 412 passengers.")], [asks("b"), told("b", "Calm.")]
    head = [SYSTEM, TASK]
    trace = made_of(
        call(head, a[0]), call([*head, *a], b[0]), call([*head, a[0], told("a", "[x]"), *b], says("?"))
    )
    playground.store.add_trace(trace)
    assert resend(playground, trace, 5)[1][3] == "[x]"
    assert resend(playground, trace, 5, prompt={-1: "[y]"})[1][2:4] == ["call-a", "[y]"]
    assert resend(playground, trace, 5, put_back=(3,))[1][2:5] == ["call-a", a[1].content, "call-b"]


@pytest.mark.parametrize(
    ("step", "edit", "cause"),
    [(1, {}, "no model call"), (2, {"output": "x"}, "not rerun"), (2, {"prompt": {9: "x"}}, "position 9")],
)
def test_what_cannot_be_sent_again_says_why(playground, imported, step, edit, cause):
    with pytest.raises(UsageError, match=cause):
        resend(playground, imported, step, **edit)


def test_the_command_line_reads_an_import_and_never_reruns_it(playground, imported, cli, tmp_path):
    id = imported.run.id
    assert "and 1 other span" in cli("show", id)[1]
    assert cli("what-if", id, "--budget", 500)[0] == 0
    assert json.loads(cli("diagnose", id, "--json")[1])["findings"][0]["kind"] == "lost-fact"
    for command in (["replay"], ["resume"], ["follow-up", "Why?"], ["diagnose", "--blame"]):
        status, _, error = cli(command[0], id, *command[1:])
        assert status == 2 and "not rerun here" in error
    model = script_file(tmp_path, ("calm", "412."))
    run = json.loads(cli("fork", id, "--step", 6, "--put-back", 3, "--model", model, "--json")[1])
    assert json.loads(cli("diff", id, run["id"], "--json")[1])["first_difference"] == {"a": 6, "b": 1}


def test_what_if_explain_a_right_answer_and_results_work_on_an_import(playground, imported):
    store, id = playground.store, imported.run.id
    assert what_if(store, imported, "full", None).input_tokens > imported.run.input_tokens
    opinion = playground.wait(explain.explain(playground, id, model=Script(lambda _: "Step 6: a guess.")))
    assert opinion.answer.startswith(explain.NO_CAUSE)
    findings.give_answer(store, id, "412")
    assert [trial.measures.outcome for trial in study_of_runs(store, [id]).trials] == ["wrong"]


def test_at_a_tool_whose_result_no_call_read_the_call_that_asked_for_it_is_sent(playground):
    (id,) = Receiver(playground.store).take(request_of(*forgetful_run()[:2]))
    run, sent = resend(playground, playground.store.trace(id), 2)
    assert (run.forks[0].step, sent) == (1, [SYSTEM.content, TASK.content])


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_a_result_told_in_plain_text_is_changed_where_it_stands(playground, role):
    result = Span("", "search", "tool", input="a", output="412 seats")
    last = [TASK, Message(role, "Action: search[a]\nObservation: 412 seats\nThought:")]
    trace = made_of(call([TASK], says("Action: search[a]")), result, call(last, says("412.")))
    playground.store.add_trace(trace)
    assert (
        resend(playground, trace, 2, output="none")[1][-1] == "Action: search[a]\nObservation: none\nThought:"
    )
