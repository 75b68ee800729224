"""The Responses API: when it is used, and that it needs no state at the server."""

from dataclasses import replace

import pytest

from playground.models.openai import requests
from playground.models.remote.endpoints import PRESETS
from storage.records import Message, Shape, ToolCall, Usage, Wire, decode, encode
from tests.loopback import Loopback, error, plain, stream
from tests.models.openai.support import KEY, TOOLS, ask, call, isolated, request, results, using  # noqa: F401

USE_RESPONSES = error(
    400,
    "Function tools are not supported for tiny in /v1/chat/completions. Please use /v1/responses instead.",
)
THOUGHT = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "Hm."}],
    "encrypted_content": "c2VjcmV0",
}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "search", "arguments": '{"query": 1}'}
USAGE = {
    "input_tokens": 90,
    "input_tokens_details": {"cached_tokens": 64},
    "output_tokens": 30,
    "output_tokens_details": {"reasoning_tokens": 20},
}


def said(text, id="msg_1", **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": id,
        "role": "assistant",
        "status": "completed",
        "content": content,
    } | fields


def events(*items):
    parts = [{"type": "response.created", "response": {"error": None}}]
    for index, item in enumerate(items):
        for part in item.get("summary", []):
            parts.append({"type": "response.reasoning_summary_text.delta", "delta": part["text"]})
        for part in item.get("content", []):
            parts.append({"type": "response.output_text.delta", "delta": part["text"]})
        parts += [b"event: response.output_item.done\n"]
        parts += [{"type": "response.output_item.done", "output_index": index, "item": item}]
    return stream(*parts, {"type": "response.completed", "response": {"output": [], "usage": USAGE}})


def ask_responses(reply, asked=None):
    def answer(body):
        return USE_RESPONSES if "messages" in body else reply(body) if callable(reply) else reply

    return ask(answer, asked or request(tools=TOOLS))


def sent_back(message):
    stored = decode(encode(message), Message)
    return requests.body(Wire("responses", {"model": "tiny"}), request(*results(stored)))["input"][2:]


def test_openai_itself_is_asked_through_responses_only_when_tools_are_offered(monkeypatch):
    async def work(model):
        return await call(model, request(tools=TOOLS)), await call(model, request(max_tokens=50))

    with Loopback(lambda body: events(said("87")) if "input" in body else "87") as server:
        monkeypatch.setitem(PRESETS, "openai", replace(PRESETS["openai"], base_url=server.url))
        calls = using(server.url, work, key=KEY)
    assert [(made.reply.text, made.flags) for made in calls] == [("87", [])] * 2
    assert [seen.path for seen in server.requests] == ["/v1/responses", "/v1/chat/completions"]
    assert server.bodies[1]["max_completion_tokens"] == 50


def test_any_server_that_says_to_use_responses_gets_a_stateless_request():
    schema = {"type": "object"}
    asked = request(tools=TOOLS[:1], temperature=1, stop=("x",), max_tokens=5, shape=Shape(schema))
    made, server = ask_responses(events(said("87")), asked)
    assert made.kinds == ["adapted"] and server.requests[1].path == "/v1/responses"
    assert server.bodies[1] == requests.body(made.wires[1], asked)
    assert server.bodies[1] == {
        "model": "tiny",
        "input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is 12*7+3?"}],
        "tools": [{"type": "function", **vars(TOOLS[0]), "strict": False}],
        "temperature": 1,
        "max_output_tokens": 16,
        "text": {"format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "stream": True,
    }


@pytest.mark.parametrize(
    "reply",
    [
        events(THOUGHT, said("Looking."), CALL),
        plain({"output": [THOUGHT, said("Looking."), CALL], "usage": USAGE}),
    ],
    ids=["streamed", "whole"],
)
def test_reasoning_text_and_calls_are_read_and_go_back_in_order(reply):
    made, _ = ask_responses(reply)
    message = made.reply.message
    assert (message.reasoning, message.content) == ("Hm.", "Looking.")
    assert message.calls == (ToolCall("search", '{"query": 1}', "a"),)
    assert "".join(made.deltas) == "Hm.\n\nLooking."
    assert made.reply.usage == Usage(90, 30, cached_tokens=64, reasoning_tokens=20)
    result = {"type": "function_call_output", "call_id": "a", "output": "87"}
    assert sent_back(message) == [THOUGHT, said("Looking."), CALL, result]


def test_each_message_of_a_reply_keeps_its_phase():
    items = [said("Looking.", phase="commentary"), said("It is\n\n87.", "msg_2", phase="final_answer")]
    assert sent_back(ask_responses(events(*items))[0].reply.message) == items


def test_what_goes_back_is_the_text_as_trimmed_and_never_reasoning_alone():
    message = ask_responses(events(THOUGHT, said("87, and more")))[0].reply.message
    assert sent_back(replace(message, content="87")) == [THOUGHT, said("87")]
    assert sent_back(ask_responses(events(THOUGHT))[0].reply.message) == [
        {"role": "assistant", "content": "(empty)"}
    ]


def test_reasoning_that_is_not_encrypted_is_never_referred_to():
    message = ask_responses(events({**THOUGHT, "encrypted_content": None}, CALL))[0].reply.message
    assert not any("id" in item for item in sent_back(message))


def test_a_model_with_no_encrypted_reasoning_is_not_asked_for_it():
    refusal = error(400, "Encrypted content is not supported with this model.", param="include")
    made, _ = ask_responses(lambda body: refusal if "include" in body else events(said("87")))
    assert (made.reply.text, made.kinds) == ("87", ["adapted", "adapted"])


def test_reasoning_that_the_server_cannot_decrypt_is_left_out():
    history = results(ask_responses(events(THOUGHT, CALL))[0].reply.message)
    refusal = error(400, "The encrypted content for item rs_1 could not be verified.")
    made, server = ask_responses(
        lambda body: refusal if THOUGHT in body["input"] else events(said("87")), request(*history)
    )
    assert made.reply.text == "87" and "include" in server.bodies[-1]


def test_a_reply_that_reaches_the_limit_is_cut_off_with_its_arguments_as_they_are():
    reply = stream(
        {"type": "response.output_item.added", "output_index": 0, "item": {**CALL, "arguments": ""}},
        {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": '{"que'},
        {"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}},
    )
    made, _ = ask_responses(reply)
    assert made.reply.cut_off and made.reply.calls[0].arguments == '{"que'


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ({"type": "response.failed", "response": {"error": {"code": "server_error"}}}, "fault of its own"),
        ({"type": "error", "code": "context_length_exceeded", "message": "Long."}, "too long"),
        ({"type": "response.output_text.delta", "delta": "8"}, "ended before it was complete"),
    ],
)
def test_a_response_that_fails_or_just_ends_names_its_cause(ending, cause):
    assert cause in ask_responses(stream(ending))[0].fault


UNVERIFIED = error(
    400, "Your organization must be verified to generate reasoning summaries.", param="reasoning.summary"
)


@pytest.mark.parametrize(
    ("name", "verified", "asked"),
    [
        ("gpt-5.5", True, [{"summary": "auto"}] * 2),
        ("o4-mini@high", True, [{"effort": "high", "summary": "auto"}] * 2),
        ("gpt-5.5@low", False, [{"effort": "low", "summary": "auto"}, {"effort": "low"}, {"effort": "low"}]),
    ],
)
def test_openais_reasoning_models_are_asked_for_summaries_unless_refused(monkeypatch, name, verified, asked):
    async def work(model):
        return await call(model, request()), await call(model, request())

    def reply(body):
        if "summary" not in body["reasoning"]:
            return events(THOUGHT | {"summary": []}, said("87"))
        return events(THOUGHT, said("87")) if verified else UNVERIFIED

    with Loopback(reply) as server:
        monkeypatch.setitem(PRESETS, "openai", replace(PRESETS["openai"], base_url=server.url))
        first, second = using(server.url, work, key=KEY, model=name)
    assert [body["reasoning"] for body in server.bodies] == asked
    assert (first.kinds, second.kinds) == (["adapted"] * (not verified), [])
    assert (second.reply.text, second.reply.message.reasoning) == ("87", "Hm." * verified)


def test_an_effort_that_a_server_refuses_is_the_persons_to_change():
    with Loopback(lambda _: error(400, "Unsupported value: 'reasoning_effort' cannot be 'none'.")) as server:
        made = using(server.url, lambda model: call(model, request()), model="tiny@off")
    assert [(body["model"], body["reasoning_effort"]) for body in server.bodies] == [("tiny", "none")]
    assert "reasoning_effort" in made.fault
