"""However a server sends a reply, it comes out as the same message."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.models.openai.replies import ChatReader
from playground.models.remote.streams import Draft, Events
from playground.parsing.tagged_calls import call_id
from storage.records import Message, ToolCall, decode, encode
from tests.loopback import DONE, DROP, HANG, chunk, plain, says, stream
from tests.models.openai.support import TOOLS, Call, ask, isolated, request, results, using  # noqa: F401

SUM = '{"expression": "12*7+3"}'
SIGNED = {"google": {"thought_signature": "c2lnbmVk"}}


def fragment(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def sent_back(message):
    """The turns that a server gets for this message and its results, after a trip through storage."""
    stored = decode(encode(message), Message)
    return ask("Done.", request(*results(stored), tools=TOOLS))[1].bodies[0]["messages"][2:]


def test_a_call_with_an_empty_id_and_finish_reason_stop_gets_an_id_that_its_result_uses():
    reply = stream(fragment("calculator", SUM, index=0, id=""), chunk("stop"), DONE)
    message = ask(reply, request(tools=TOOLS, seed=7))[0].reply.message
    assert message.calls == (ToolCall("calculator", SUM, call_id(7, 0)),)
    asked, answered = sent_back(message)
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"] == call_id(7, 0)


def test_calls_that_share_an_id_are_told_apart():
    reply = stream(*(fragment("search", "{}", index=i, id="search") for i in range(2)), chunk("stop"))
    assert len({made.id for made in ask(reply)[0].reply.calls}) == 2


def test_fragments_with_no_index_make_one_call_whose_extra_content_goes_back_unchanged():
    opening = fragment("calculator", SUM[:9], id="a", extra_content=SIGNED)
    message = ask(stream(opening, fragment(None, SUM[9:]), chunk("stop"), DONE))[0].reply.message
    assert message.calls == (ToolCall("calculator", SUM, "a"),)
    assert sent_back(message)[0]["tool_calls"][0]["extra_content"] == SIGNED


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("calculator", SUM[:9], index=0), fragment("calculator", SUM[9:], index=0)],
        [fragment("calcu", index=0), fragment("lator", SUM, index=0)],
        [fragment("calculator", "{}", index=0), fragment(None, SUM, index=0)],
        [fragment("calculator", SUM, index=0), fragment("calculator", "", index=0)],
        [fragment("calculator", SUM, index=0, id="a")] * 2,
        [fragment("calculator", SUM[:9], index=0, id="a"), fragment(None, SUM[9:], index=0, id="b")],
    ],
    ids=["name repeated", "name split", "opened empty", "closed empty", "said twice", "a new id each time"],
)
def test_oddly_streamed_fragments_are_still_one_call(fragments):
    calls = ask(stream(*fragments, chunk("tool_calls"), DONE))[0].reply.calls
    assert [(made.name, made.arguments) for made in calls] == [("calculator", SUM)]


def test_arguments_sent_as_an_object_go_back_as_a_string():
    message = ask(stream(fragment("calculator", json.loads(SUM), id="a"), chunk("stop")))[0].reply.message
    assert message.calls[0].arguments == SUM
    assert sent_back(message)[0]["tool_calls"][0]["function"]["arguments"] == SUM


@pytest.mark.parametrize("arguments", ['{"query": "Ard', "", "[1]", '{"query": NaN}', "query=Arden"])
def test_bad_arguments_reach_the_runtime_as_they_are_and_go_back_as_valid_json(arguments):
    reply = ask(says(calls=[("web search!", arguments)], finish="length"))[0].reply
    assert reply.cut_off
    assert (reply.calls[0].name, reply.calls[0].arguments) == ("web search!", arguments)
    function = sent_back(reply.message)[0]["tool_calls"][0]["function"]
    assert function == {"name": "web_search_", "arguments": "{}"}


TAGGED = f'<tool_call>{{"name": "calculator", "arguments": {SUM}}}</tool_call>'


def test_a_call_left_between_tags_is_recovered_and_flagged():
    made, _ = ask(f"I will add.\n{TAGGED}", request(tools=TOOLS, seed=7))
    assert made.reply.message == Message(
        "assistant", "I will add.", (ToolCall("calculator", SUM, call_id(7, 0)),)
    )
    assert made.kinds == ["recovered"]


@pytest.mark.parametrize(("text", "tools"), [(TAGGED, ()), (f"<think>Or {TAGGED}?</think>87", TOOLS)])
def test_tags_are_no_call_without_tools_or_inside_a_thought(text, tools):
    made, _ = ask(text, request(tools=tools))
    assert (made.reply.text, made.reply.calls, made.flags) == (text, (), [])


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_is_shown_kept_apart_and_sent_back_under_its_own_name(field):
    thoughts = chunk(**{field: "Twelve "}), chunk(**{field: "sevens."})
    made, _ = ask(stream(*thoughts, chunk(content="Adding."), fragment("calculator", SUM), chunk("stop")))
    assert "".join(made.deltas) == "Twelve sevens.\n\nAdding."
    assert (made.reply.message.reasoning, made.reply.text) == ("Twelve sevens.", "Adding.")
    assert sent_back(made.reply.message)[0][field] == "Twelve sevens."


def test_reasoning_details_go_back_as_whole_signed_blocks():
    def detail(**fields):
        block = {"type": "reasoning.text", "index": 0, **fields}
        return chunk(reasoning=fields.get("text"), reasoning_details=[block])

    parts = detail(text="Twelve "), detail(text="sevens."), detail(signature="s"), chunk("stop", content="87")
    assert sent_back(ask(stream(*parts))[0].reply.message)[0]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Twelve sevens.", "signature": "s"}
    ]


def test_content_in_parts_is_read():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    message = ask(stream(chunk("stop", content=[thought, {"type": "text", "text": "87"}])))[0].reply.message
    assert (message.reasoning, message.content) == ("Hm.", "87")


def test_a_refusal_is_the_reply_and_a_filter_is_flagged():
    made, _ = ask(stream(chunk(refusal="I cannot."), chunk("content_filter"), DONE))
    assert (made.reply.text, made.kinds) == ("I cannot.", ["filtered"])


@pytest.mark.parametrize("indent", [None, 2])
def test_a_server_that_ignores_stream_works(indent):
    calls = [{"id": name, "function": {"name": "search", "arguments": "{}"}} for name in "ab"]
    completion = {
        "choices": [{"message": {"content": "87", "tool_calls": calls}, "finish_reason": None}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 3},
    }
    made, _ = ask(stream(json.dumps(completion, indent=indent).encode()))
    assert (made.deltas, made.reply.text, made.reply.usage.input_tokens) == (["87"], "87", 20)
    assert [call.id for call in made.reply.calls] == ["a", "b"]


@pytest.mark.parametrize(
    "ending",
    [[DONE], [chunk("stop")], [chunk("stop"), DROP], [chunk("stop"), b'data: {"us'], [DONE, HANG]],
    ids=["no finish reason", "no DONE", "dropped after the finish", "cut in the usage", "left open"],
)
def test_a_whole_reply_is_accepted_however_its_stream_ends(ending):
    made, server = ask(stream(chunk(content="87"), *ending))
    assert (made.reply.text, len(server.requests)) == ("87", 1)


def test_json_that_is_no_completion_is_a_fault():
    assert "not a model's reply" in ask(plain({"status": "ok"}))[0].fault


def test_a_character_split_between_its_two_halves_is_whole():
    assert ask(stream(chunk(content="\ud83d"), chunk("stop", content="\ude00")))[0].reply.text == "😀"


def cut(data, sequence):
    points = sorted(data.draw(st.lists(st.integers(0, len(sequence)), max_size=6)))
    return [sequence[a:b] for a, b in zip([0, *points], [*points, len(sequence)], strict=True)]


TEXT = st.text('ab {}":\\\n\ré😀\u2028\x85', max_size=12)
CALLS = st.lists(st.tuples(st.sampled_from(["search", "sql"]), TEXT), max_size=3)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(TEXT, TEXT, CALLS, st.sampled_from(["own", "zero", "none"]), st.booleans(), st.data())
def test_the_message_does_not_depend_on_how_it_was_cut_up(reasoning, text, calls, indexes, ids, data):
    calls = [(name, json.dumps({"query": query}, ensure_ascii=False)) for name, query in calls]
    chunks = [chunk(reasoning_content=piece) for piece in cut(data, reasoning)]
    chunks += [chunk(content=piece) for piece in cut(data, text)]
    queues = []
    for i, (name, arguments) in enumerate(calls):
        index = {"own": {"index": i}, "zero": {"index": 0}, "none": {}}[indexes]
        first, *rest = cut(data, arguments)
        opening = fragment(name, first, id=f"id{i}" if ids else "", **index)
        queues.append([opening, *(fragment(None, piece, **index) for piece in rest)])
    while queues:
        # Calls with indexes of their own may interleave; sorting below allows for their opening in any order.
        queue = data.draw(st.sampled_from(range(len(queues)))) if indexes == "own" else 0
        chunks.append(queues[queue].pop(0))
        queues = [queue for queue in queues if queue]
    gap = data.draw(st.sampled_from(["\n\n", "\r\n\r\n", "\n", "\n\n: keep-alive\n\n"]))
    lines = [f"data: {json.dumps(part, ensure_ascii=False)}{gap}" for part in [*chunks, chunk("stop")]]

    shown, events = [], Events()
    reader = ChatReader(Draft(shown.append))
    for piece in cut(data, "".join(lines).encode()):
        for document in events.feed(piece):
            reader.take(document)
    assert list(events.end()) == []
    message = reader.message(seed=1)
    assert (message.reasoning, message.content) == (reasoning, text)
    assert "".join(shown) == "\n\n".join(filter(None, [reasoning, text]))
    assert sorted((call.name, call.arguments) for call in message.calls) == sorted(calls)
    assert len({call.id for call in message.calls} - {""}) == len(calls)
