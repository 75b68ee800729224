import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.parsing.message_blocks import text_of
from playground.parsing.messages import parse_messages, parse_reply, parse_tools, parse_turns
from storage.records import Message, ToolCall, ToolSchema, encode
from tests.traces.files import SCHEMA, TOOLS, asking, result, serialised

ARGUMENTS = {"a": 2}
HI = {"role": "user", "content": "Hi"}
DIALECTS = {
    "openai": [
        {"role": "developer", "content": "Rules"},
        HI,
        asking("add") | {"content": "So"},
        result("add", "5"),
    ],
    "openai legacy": [
        {"role": "system", "content": "Rules"},
        HI,
        {"role": "assistant", "content": "So", "function_call": {"name": "add", "arguments": '{"a":2}'}},
        {"role": "function", "name": "add", "content": "5"},
    ],
    "responses": {
        "instructions": "Rules",
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "reasoning", "summary": [], "encrypted_content": "xx"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "So"}]},
            {"type": "function_call", "id": "fc_1", "call_id": "add", "name": "add", "arguments": '{"a":2}'},
            {"type": "function_call_output", "call_id": "add", "output": "5"},
        ],
    },
    "anthropic": {
        "system": "Rules",
        "messages": [
            HI,
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "S"},
                    {"type": "text", "text": "o", "citations": []},
                    {"type": "tool_use", "id": "add", "name": "add", "input": ARGUMENTS},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "add", "content": [{"type": "text", "text": "5"}]}
                ],
            },
        ],
    },
    "opentelemetry": [
        {"role": "system", "parts": [{"type": "text", "content": "Rules"}]},
        {"role": "user", "parts": [{"type": "text", "content": "Hi"}]},
        {
            "role": "assistant",
            "parts": [
                {"type": "text", "content": "So"},
                {"type": "tool_call", "id": "add", "name": "add", "arguments": ARGUMENTS},
            ],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "add", "response": 5}]},
    ],
    "vercel": {
        "system": "Rules",
        "messages": [
            HI,
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "So"},
                    {"type": "tool-call", "toolCallId": "add", "toolName": "add", "input": ARGUMENTS},
                ],
            },
            {
                "role": "tool",
                "content": [
                    {"type": "tool-result", "toolCallId": "add", "output": {"type": "json", "value": 5}}
                ],
            },
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Rules"}]},
        "contents": [
            {"parts": [{"text": "Hi", "function_call": None}]},
            {
                "role": "model",
                "parts": [{"text": "So"}, {"functionCall": {"name": "add", "args": ARGUMENTS}}],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "add", "response": 5}}]},
        ],
    },
    "bedrock": {
        "system": [{"text": "Rules"}, {"cachePoint": {"type": "default"}}],
        "messages": [
            {"role": "user", "content": [{"text": "Hi"}]},
            {
                "role": "assistant",
                "content": [
                    {"text": "So"},
                    {"toolUse": {"toolUseId": "add", "name": "add", "input": ARGUMENTS}},
                ],
            },
            {"role": "user", "content": [{"toolResult": {"toolUseId": "add", "content": [{"json": 5}]}}]},
        ],
    },
    "langchain": [
        [
            ["system", "Rules"],
            {"type": "human", "data": {"content": "Hi"}},
            serialised(
                "AIMessageChunk",
                content=[
                    {"type": "text", "text": "So"},
                    {"type": "tool_use", "id": "add", "name": "add", "input": ARGUMENTS},
                ],
                tool_calls=[{"name": "add", "args": ARGUMENTS, "id": "add"}],
            ),
            {"type": "tool", "content": "5", "tool_call_id": "add"},
        ]
    ],
}
REPLY = Message("assistant", "So", (ToolCall("add", '{"a": 2}', "add"),))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("spell", [lambda value: value, json.dumps], ids=["parsed", "text"])
def test_every_dialect_gives_the_same_messages(dialect, spell):
    assert parse_messages(spell(DIALECTS[dialect])) == (
        Message("system", "Rules"),
        Message("user", "Hi"),
        REPLY,
        Message("tool", "5", call_id="add", tool="add"),
    )


@pytest.mark.parametrize(
    "body",
    [
        {
            "choices": [
                {"message": DIALECTS["openai"][2]},
                {"message": {"role": "assistant", "content": "No"}},
            ]
        },
        {"instructions": "Rules", "output": DIALECTS["responses"]["input"][1:4]},
        DIALECTS["anthropic"]["messages"][1] | {"type": "message", "stop_reason": "tool_use"},
        DIALECTS["anthropic"]["messages"][1]["content"],
        DIALECTS["opentelemetry"][2:3],
        {"text": "So", "toolCalls": [{"toolCallId": "add", "toolName": "add", "input": '{"a":2}'}]},
        {"candidates": [{"content": DIALECTS["gemini"]["contents"][1]}]},
        {"output": {"message": DIALECTS["bedrock"]["messages"][1]}},
        {"generations": [[{"text": "So", "message": DIALECTS["langchain"][0][2]}]]},
    ],
)
def test_a_reply_equals_itself_in_the_next_prompt(body):
    assert parse_reply(body) == REPLY


@pytest.mark.parametrize(
    "value", [None, "Hi", "{", 3, [], [1, 2], {"city": "Oslo"}, {"role": "admin"}, "[" * 5000]
)
def test_what_is_no_message_gives_none(value):
    assert (parse_messages(value), parse_reply(value), parse_tools(value)) == ((), None, ())


def test_reasoning_is_kept_apart_from_the_text():
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": "x"}, {"type": "text", "text": "So"}]
    for reply in (
        {"role": "assistant", "content": blocks},
        {"role": "assistant", "content": "So", "reasoning_content": "Hm"},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "So"}]},
        {
            "role": "assistant",
            "content": [{"reasoningContent": {"reasoningText": {"text": "Hm"}}}, {"text": "So"}],
        },
    ):
        assert parse_reply(reply) == Message("assistant", "So", reasoning="Hm")


def test_images_get_a_placeholder_and_unknown_blocks_stay_as_text():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9000}}
    (message,) = parse_messages({"role": "user", "content": ["See", image, {"type": "hologram", "depth": 3}]})
    assert message.content == 'See\n[image]\n{"type": "hologram", "depth": 3}'


def test_data_that_only_looks_like_blocks_is_kept_whole():
    for data in ([{"type": "file", "name": "a.txt"}], {"text": "Hi", "score": 1}):
        assert json.loads(text_of(data)) == data


def test_a_providers_own_tool_is_a_call_and_a_result_around_one_reply():
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "Oslo"}}
    reply, found = parse_messages([search, {"type": "message", "role": "assistant", "content": "Cold."}])
    assert reply == Message("assistant", "Cold.", (ToolCall("web_search", '{"query": "Oslo"}', "ws_1"),))
    assert found == Message("tool", "completed", call_id="ws_1", tool="web_search")


def test_a_result_is_named_after_the_nearest_open_call():
    chat = [asking("x", name="old"), asking("x", name="new"), result("x", "1"), result("x", "2")]
    assert [message.tool for message in parse_messages(chat)[2:]] == ["new", "old"]


def test_turns_keep_the_spelling_of_arguments_and_the_mark_of_an_error():
    failure = {"type": "tool_result", "tool_use_id": "x", "content": "No", "is_error": True}
    call, answer = parse_turns([asking("x"), {"role": "user", "content": [failure]}])
    assert (call.message.calls[0].arguments, call.failed, answer.failed) == ('{"a":2}', False, True)


@pytest.mark.parametrize(
    "value",
    [
        TOOLS,
        [json.dumps(TOOLS[0])],
        {"tools": [{"name": "add", "description": "Adds.", "input_schema": SCHEMA}]},
        {"tools": [{"functionDeclarations": [TOOLS[0]["function"]]}]},
        {
            "toolConfig": {
                "tools": [
                    {"toolSpec": {"name": "add", "description": "Adds.", "inputSchema": {"json": SCHEMA}}}
                ]
            }
        },
    ],
)
def test_every_dialect_gives_the_same_tools(value):
    assert parse_tools(value) == (ToolSchema("add", "Adds.", SCHEMA),)


WORDS = st.sampled_from(
    [
        *("role", "content", "parts", "type", "text", "tool_calls", "function", "name", "id", "lc", "kwargs"),
        *(
            "messages",
            "choices",
            "output",
            "user",
            "assistant",
            "tool",
            "tool_result",
            "tool_use",
            "reasoning",
        ),
        *("web_search_call", "tools", "parameters", "value", "json", "image", "data", "\ud800", ""),
    ]
)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=15,
)


@pytest.mark.slow
@settings(max_examples=300)
@given(ANYTHING, st.sampled_from(["user", "assistant", "tool"]))
def test_any_json_gives_records_that_can_be_stored(value, role):
    for held in (value, {"role": role, "content": value}):
        found = (parse_messages(held), parse_reply(held), parse_tools(held), text_of(held))
        kind = tuple[tuple[Message, ...], Message | None, tuple[ToolSchema, ...], str]
        assert len(json.loads(encode(found, kind))) == 4
