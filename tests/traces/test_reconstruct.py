"""From spans to steps, conversations and a picture."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.analysis import budget, contents
from playground.analysis.budget import agent_shares
from playground.analysis.context_map import FATES, context_map
from playground.analysis.diff import steps
from playground.analysis.graph import Graph
from playground.analysis.runs import without_folded_spans
from playground.diagnosis.rules import diagnose
from playground.errors import UsageError
from playground.formatting import headline, totals
from playground.models.token_counts import message_tokens
from playground.service.run_json import trace_document
from playground.traces.records import Span
from storage.records import Message, Usage
from tests.support import graphs, picture, steps_of
from tests.traces.support import SYSTEM, TASK, asks, call, made_of, says, told

HEAD = [SYSTEM, TASK]
LONG = "The Petrel is a ferry of the outer isles, built of oak. " * 4 + "The Petrel carries 412 passengers."
A, B, C = ([asks(q), told(q, text)] for q, text in (("a", LONG), ("b", "It is calm."), ("c", "No more.")))
DONE = says("She carries 950 passengers.")


def two_turns_then(*last, **more):
    return made_of(call(HEAD, A[0]), call([*HEAD, *A], B[0]), call(last, DONE, **more))


def last_fates(trace):
    return [FATES[fate] for fate in context_map(trace).cells[:, -1]]


def conversations(trace):
    return [step.detail.conversation for step in steps_of(trace, "model")]


def sent_by(trace, step):
    entries = [entry for entry in trace.entries if entry.conversation == step.detail.conversation]
    return [entry.message for entry, sent in contents.prompt_entries(step.detail, entries) if sent]


def test_a_growing_prompt_is_one_conversation_with_each_message_once():
    trace = two_turns_then(*HEAD, *A, *B)
    assert [(e.part, e.step) for e in trace.entries] == [
        *(("system", None), ("task", None), ("history", 1), ("result", 2)),
        *(("history", 3), ("result", 4), ("history", 5)),
    ]
    assert (trace.run.task, trace.run.answer, trace.run.tool_calls) == (TASK.content, DONE.content, 2)
    assert budget.describe_trimming(trace, budget.prompt_sizes(trace)) == "Inferred: no prompt was trimmed."


@pytest.mark.parametrize(
    ("last", "fates"),
    [
        ([*HEAD, *B], ["dropped", "dropped"]),
        ([*HEAD, Message("user", "A ferry was found."), *B], ["summarised", "summarised"]),
        ([SYSTEM, Message("system", "Summary: a ferry."), TASK, *B], ["summarised", "summarised"]),
        ([*HEAD, A[0], told("a", "[omitted]"), *B], ["sent", "masked"]),
        ([*HEAD, A[0], told("a", LONG[:60] + "…"), *B], ["sent", "cut"]),
    ],
)
def test_what_a_prompt_left_out_is_inferred_and_blamed_for_the_guess(last, fates):
    trace = two_turns_then(*last)
    assert last_fates(trace) == ["sent", "sent", *fates, "sent", "sent"]
    assert sent_by(trace, trace.steps[-1]) == last
    assert budget.describe_trimming(trace, budget.prompt_sizes(trace)).startswith(
        "Inferred: 1 of 3 prompts were trimmed"
    )
    first = diagnose(trace)[0]
    assert (first.kind, first.step) == ("lost-fact", 5)
    assert "412" in first.message and "inferred" in first.message.lower()


def test_a_summary_can_take_the_place_of_everything():
    trace = two_turns_then(SYSTEM, Message("user", "Summary of the work so far: a ferry was found."))
    assert last_fates(trace) == ["sent", "summarised", "summarised", "summarised"]


def test_a_result_that_is_cut_before_the_model_first_sees_it_keeps_its_whole_text():
    tool = Span("", "search", "tool", input='{"query": "a"}', output=LONG)
    trace = made_of(call(HEAD, A[0]), tool, call([*HEAD, A[0], told("a", LONG[:70])], DONE))
    assert last_fates(trace) == ["sent", "sent", "sent", "cut"]
    assert trace.steps[1].output.content == LONG


def test_a_reminder_that_moves_and_a_system_prompt_that_gives_the_time_are_no_trimming():
    reminder, system = Message("user", "Stay on the task."), "You look things up for a ferry line. It is "
    prompts = [[Message("system", f"{system}10:0{i}"), TASK, *[*A, *B][: 2 * i], reminder] for i in range(3)]
    trace = made_of(*map(call, prompts, [A[0], B[0], DONE]))
    assert len(set(conversations(trace))) == 1
    assert [one.dropped for one in budget.prompt_sizes(trace)] == [0, 0, 0]
    assert [sent_by(trace, step) for step in steps_of(trace, "model")] == prompts


@pytest.mark.parametrize("named", [True, False])
def test_the_conversations_of_different_agents_stay_apart(named):
    other = [Message("system", "Write in rhyme, for children."), TASK]
    one, two = ({"agent": name * named} for name in ("Clerk", "Poet"))
    trace = made_of(
        call(HEAD, A[0], **one),
        call([*other, *A], C[0], **two),
        call([*HEAD, *A], B[0], **one),
        call([*other, *A, *C], DONE, **two),
    )
    assert conversations(trace) == ["c0", "c1", "c0", "c1"]
    assert not any(one.dropped for one in budget.prompt_sizes(trace))
    if named:
        assert [share.name for share in agent_shares(trace)] == ["Clerk", "Poet"]
        assert headline(steps_of(trace, "model")[-1])[0] == f"Poet: {DONE.content}"


def test_other_questions_and_other_samples_are_not_taken_for_trimming():
    trace = made_of(
        call(HEAD, says("One.")),
        call(HEAD, says("Two.")),
        call([SYSTEM, Message("user", "Summarise the storm of last winter.")], says("Three.")),
        call([*HEAD, says("One."), Message("user", "Why?")], says("So.")),
    )
    assert conversations(trace) == ["c0", "c1", "c2", "c0"]
    assert not any(one.dropped for one in budget.prompt_sizes(trace))


@pytest.mark.parametrize("last", [[A[1]], [SYSTEM, A[1]]])
def test_a_prompt_that_only_answers_a_call_carries_on_what_the_provider_holds(last):
    trace = made_of(call(HEAD, A[0]), call(last, DONE))
    assert sent_by(trace, trace.steps[-1]) == [*HEAD, *A]


@pytest.mark.parametrize("last", [[*B], []])
def test_an_incomplete_span_is_marked_and_never_blamed_on_memory_or_the_model(last):
    trace = two_turns_then(*last, gap="Raise the limit.", usage=Usage(80, 5))
    assert trace.run.gap == trace.steps[-1].flags[0].message == "Raise the limit."
    assert [one.dropped for one in budget.prompt_sizes(trace)] == [0, 0, 0]
    assert budget.prompt_sizes(trace)[-1].tokens == 80
    assert diagnose(trace) == ()
    assert context_map(trace).steps


def test_repeated_ids_pair_each_result_with_the_nearest_open_call():
    first, second = ([asks(q, "0"), told(q, f"About {q}.", "0")] for q in "xy")
    trace = made_of(
        call(HEAD, first[0]), call([*HEAD, *first], second[0]), call([*HEAD, *first, *second], DONE)
    )
    assert [headline(step) for step in steps_of(trace, "tool")] == [
        ('search("x")', "About x."),
        ('search("y")', "About y."),
    ]


def test_a_result_told_in_plain_text_is_linked_to_its_tool():
    action = says("Action: search[a]")
    tool = Span("", "search", "tool", input="a", output="412 passengers")
    trace = made_of(
        call(HEAD, action), tool, call([*HEAD, action, Message("user", "Observation: 412 passengers")], DONE)
    )
    assert [(e.part, e.step) for e in trace.entries][2:4] == [("history", 1), ("result", 2)]


def test_a_wrapper_is_not_counted_and_lends_its_only_call_the_text():
    wrapper = call(HEAD, DONE, "outer", usage=Usage(90, 10, cost=0.5))
    trace = made_of(wrapper, Span("inner", "http", "model", "outer", usage=Usage(90, 10)))
    assert [step.kind for step in trace.steps] == ["model", "other"]
    assert (trace.run.model_calls, trace.run.input_tokens, trace.run.answer) == (1, 90, DONE.content)
    assert [(step.id, step.parent_id) for step in without_folded_spans(trace).steps] == [("inner", None)]


def test_missing_tokens_are_labelled_estimates_or_unknown_and_never_mixed_with_counts():
    tokens = sum(map(message_tokens, [*HEAD, DONE]))
    assert totals(made_of(call(HEAD, DONE)).run)[2:] == [f"≈{tokens} tokens", "time unknown"]
    bare = made_of(call([], None))
    assert totals(bare.run)[2] == "tokens unknown"
    assert (trace_document(bare)["input_tokens"], trace_document(bare)["seconds"]) == (None, None)
    mixed = made_of(call(HEAD, A[0], usage=Usage(7, 1)), call([*HEAD, *A], DONE)).run
    assert (mixed.input_tokens, mixed.estimated) == (7, False)


def test_an_agent_that_works_while_a_tool_waits_is_shown_as_called_by_it():
    def agent(name, started, ended):
        inside = call(
            [Message("system", name), TASK], says(name), parent=name, started=started, ended=started + 1
        )
        return [Span(name, name, "agent", None, started, ended), inside]

    trace = made_of(
        *agent("Lead", 1, 9), Span("t", "ask_expert", "tool", "Lead", 3, 8), *agent("Expert", 4, 7)
    )
    levels = Graph(list(picture(trace).values())).levels
    assert [[box.title for box in level] for level in levels] == [["Lead"], ["ask_expert"], ["Expert"]]


def test_the_picture_follows_hand_overs_and_work_side_by_side():
    def agent(name, started, ended, parent="crew"):
        inside = call([Message("system", name), TASK], says(name), parent=name, started=started, ended=ended)
        return [Span(name, name, "agent", parent, started, ended), inside]

    crew = Span("crew", "Crew", "agent", started=1, ended=9)
    trace = made_of(crew, *agent("Lead", 1, 2), *agent("A", 3, 5), *agent("B", 3, 6), *agent("Writer", 7, 8))
    needs = {box.node.id: box.node.needs for box in graphs(trace)[0].boxes}
    assert needs == {"Lead": (), "A": ("Lead",), "B": ("Lead",), "Writer": ("A", "B")}
    assert [box.title for box in picture(trace).values()] == ["Lead", "A", "B", "Writer"]


def test_imported_runs_compare_at_their_first_difference():
    other = told("b", "It is stormy.")
    rows = steps.align_steps([two_turns_then(*HEAD, *A, *B), two_turns_then(*HEAD, *A, B[0], other)])
    assert rows[steps.difference_starts(rows)[0]].numbers == [4, 4]


@pytest.mark.parametrize(
    ("parents", "cause"),
    [
        ({"a": "b", "b": "a"}, "circle"),
        ({"a": "a"}, "circle"),
        ({str(i + 1): str(i) for i in range(101)}, "100 deep"),
    ],
)
def test_a_cycle_or_deep_nesting_is_refused(parents, cause):
    with pytest.raises(UsageError, match=cause):
        made_of(*(Span(id, "x", "part", parent) for id, parent in parents.items()))


def only_results(messages):
    roles = [message.role for message in messages if message.role != "system"]
    return roles[:1] == ["tool"] and "assistant" not in roles


POOL = [
    *HEAD,
    *A,
    *B,
    *C,
    DONE,
    told("a", "[omitted]"),
    told("a", LONG[:50]),
    Message("user", "Summary: none."),
]


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(POOL), max_size=7), st.sampled_from([A[0], B[0], DONE, None]))
    )
)
def test_whatever_the_prompts_each_is_rebuilt_exactly_and_every_view_opens(calls):
    calls = [(messages, reply) for messages, reply in calls if not only_results(messages)]
    trace = made_of(*(call(*one) for one in calls))
    assert [sent_by(trace, step) for step in steps_of(trace, "model")] == [messages for messages, _ in calls]
    assert len(budget.prompt_sizes(trace)) == len(calls) >= len(context_map(trace).steps)
    assert {finding.step for finding in diagnose(trace)} <= {step.number for step in trace.steps}


def results_of(trace):
    return [headline(step) for step in steps_of(trace, "tool")]


def tool(query, output, parent=None, **more):
    return Span("", "search", "tool", parent, input=query, output=output, **more)


@pytest.mark.parametrize("id", [None, "0"])
def test_agents_side_by_side_keep_their_own_results(id):
    turns = {city: [asks(city, id), told(city, f"{city} is fine.", id)] for city in ("Rome", "Oslo")}
    trace = made_of(
        *(Span(city, city, "agent") for city in turns),
        *(call(HEAD, turn[0], parent=city) for city, turn in turns.items()),
        *(tool("", f"<{city}>", city) for city in turns),
        *(call([*HEAD, *turn], DONE, parent=city) for city, turn in turns.items()),
    )
    assert results_of(trace) == [(f'search("{city}")', f"{city} is fine.") for city in turns]


def test_tools_that_start_in_another_order_than_their_calls_go_by_their_arguments():
    both = Message("assistant", "", (*asks("Rome").calls, *asks("Oslo").calls))
    read = [*HEAD, both, told("Rome", "20"), told("Oslo", "5")]
    trace = made_of(
        call(HEAD, both), tool("Oslo", "5"), tool('{"query":"Rome","n":1}', "20"), call(read, DONE)
    )
    assert [result for _, result in results_of(trace)] == ["5", "20"]


def test_a_tool_that_is_tried_again_has_failed_once_and_no_error_was_ignored():
    trace = made_of(
        call(HEAD, B[0]),
        tool("b", None, error="429"),
        tool("b", "It is calm."),
        call([*HEAD, *B], says("Calm.")),
    )
    assert [step.output.content for step in steps_of(trace, "tool")] == ["429", "It is calm."]
    assert diagnose(trace) == ()


def test_an_agent_that_fails_inside_a_sound_request_fails_the_run():
    spans = [Span("web", "POST /chat", "other"), Span("a", "Clerk", "agent", "web", error="Out of turns")]
    assert made_of(*spans, call(HEAD, DONE, parent="a")).run.error == "Out of turns"


def test_a_request_for_a_summary_is_apart_and_its_reply_is_the_summary():
    request = Message("user", "Summarize the conversation below. Human: the Petrel?")
    summary = Message("user", "Here is a summary of the conversation: a ferry.")
    trace = made_of(
        call([TASK], A[0]),
        call([TASK, *A], B[0]),
        call([request], says("A ferry.")),
        call([summary, *B], DONE),
    )
    assert conversations(trace) == ["c0", "c0", "c1", "c0"]
    assert [entry.message for entry in trace.entries if entry.stand_in == "summary"] == [summary]


def test_a_window_that_begins_at_a_result_is_trimming():
    history = [TASK, *A, *B, *C]
    prompts = [history[:end][-3:] for end in (1, 3, 5, 7)]
    trace = made_of(*map(call, prompts, [A[0], B[0], C[0], DONE]))
    assert [sent_by(trace, step) for step in steps_of(trace, "model")] == prompts
    assert [bool(one.dropped) for one in budget.prompt_sizes(trace)] == [False, False, True, True]


def test_a_summary_that_is_rewritten_in_the_system_prompt_keeps_one_conversation():
    notes = [
        "",
        "\nSummary: a ferry of oak was found.",
        "\nSummary: two searches so far, and the sea is calm.",
    ]
    prompts = [
        [Message("system", SYSTEM.content + note), TASK, *turn]
        for note, turn in zip(notes, (A, B, C), strict=True)
    ]
    trace = made_of(call(HEAD, A[0]), *map(call, prompts, [B[0], C[0], DONE]))
    assert [bool(one.dropped) for one in budget.prompt_sizes(trace)] == [False, False, True, True]


def test_a_scratchpad_is_one_conversation_that_loses_nothing():
    texts = ["Answer with tools. Question: how many? Thought:"]
    for i in range(2):
        texts.append(f"{texts[-1]} Look up {i}.\nObservation: {i}\nThought:")
    trace = made_of(*(call([Message("user", text)], says(f" Look up {i}.")) for i, text in enumerate(texts)))
    assert set(conversations(trace)) == {"c0"} and not any(one.dropped for one in budget.prompt_sizes(trace))


def test_calls_that_share_worked_examples_and_a_reminder_that_counts_down_are_no_trimming():
    examples = [SYSTEM, Message("user", "great"), says("good"), Message("user", "awful"), says("bad")]
    shots = made_of(*(call([*examples, Message("user", text)], says("good")) for text in ("nice", "lovely")))
    assert conversations(shots) == ["c0", "c1"]
    prompts = [
        [*HEAD, *[*A, *B][: 2 * i], Message("user", f"You have {9 - i} steps left.")] for i in range(3)
    ]
    trace = made_of(*map(call, prompts, [A[0], B[0], DONE]))
    assert trace.run.task == TASK.content and not any(one.dropped for one in budget.prompt_sizes(trace))
