"""What is sent to the Messages API: any history made to fit, and the settings that each model takes."""

import random

import pytest

from playground.models.anthropic.api import settings_for
from playground.models.anthropic.prompts import Echo
from playground.models.anthropic.requests import build
from playground.runtime.model import Request
from storage.records import Message, Sampling, Shape, ToolCall
from tests.loopback import Loopback, plain
from tests.models.anthropic.support import blocks_of, broken_rule, refusal, says, thought
from tests.models.openai.support import TOOLS, ask, call, in_turn, isolated, request, results, using  # noqa: F401

ADAPTIVE = {"type": "adaptive", "display": "summarized"}
CALL = ToolCall("search", '{"query": "x"}', "a")


def built(model, asked, effort=""):
    return build(settings_for(model, effort), asked)


def thinking_reply(model, content=""):
    echo = Echo(model, "", [thought(), {"type": "tool_use"}])
    return Message("assistant", content, (CALL,), echo=echo.dump())


def test_any_history_becomes_a_request_that_keeps_the_rules_and_loses_no_text():
    draw = random.Random(16)
    for _ in range(400):
        messages = []
        for at in range(draw.randrange(9)):
            role = draw.choice(["system", "user", "assistant", "assistant", "tool", "tool"])
            content, ids = draw.choice(["", " \n", f"<{at}>"]), ["", "a", "a", "b", "functions.x:0"]
            calls = [ToolCall("se arch", draw.choice(["", "[1", "{}"]), draw.choice(ids)) for _ in range(2)]
            if role == "assistant":
                echo = draw.choice(["", thinking_reply("m").echo, '{"items": [{"type": "reasoning"}]}'])
                messages.append(Message(role, content, tuple(calls[: draw.randrange(3)]), echo=echo))
            else:
                messages.append(Message(role, content, call_id=draw.choice(ids) * (role == "tool")))
        body = built("m", Request(tuple(messages), draw.choice([(), TOOLS]), Sampling())).body
        assert broken_rule(body) is None, messages
        assert all(message.content.strip() in str(body) for message in messages)


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("claude-haiku-4-5", "", {"temperature": 0.5}),
        ("claude-sonnet-4-20250514", "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("claude-sonnet-4-6", "high", {"thinking": ADAPTIVE, "output_config": {"effort": "high"}}),
        ("claude-opus-4-7", "", {}),
        ("claude-opus-5-5", "", {"thinking": ADAPTIVE}),
        ("claude-haiku-5-5", "off", {"thinking": {"type": "disabled"}}),
        ("deepseek-chat", "", {"temperature": 0.5}),
    ],
)
def test_each_model_gets_the_thinking_and_sampling_that_it_takes(model, effort, expected):
    made = built(model, request(temperature=0.5), effort)
    assert {
        k: v for k, v in made.body.items() if k in ("thinking", "temperature", "output_config")
    } == expected
    assert bool(made.notes) == ("temperature" not in expected)


def test_a_temperature_above_one_is_capped_and_said_to_be():
    made = built("claude-haiku-4-5", request(temperature=1.6))
    assert made.body["temperature"] == 1 and "highest" in made.notes[0]


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        (request(max_tokens=500), "reply tokens"),
        (request(*results(Message("assistant", "Edited.", (CALL,))), tools=TOOLS), "tool calls end"),
        (request(*results(thinking_reply("claude-opus-4-5")), tools=TOOLS), "tool calls end"),
    ],
)
def test_thinking_against_a_budget_is_off_where_the_api_would_refuse_it(asked, why):
    made = built("claude-haiku-4-5", asked, "high")
    assert "thinking" not in made.body and not blocks_of(made.body, "thinking") and why in made.notes[0]


def test_an_older_model_gets_its_thinking_back_whatever_changed_before_it():
    asked = request(*results(thinking_reply("claude-haiku-4-5", "Edited.")), tools=TOOLS)
    body = built("claude-haiku-4-5", asked, "high").body
    assert [block["type"] for block in body["messages"][1]["content"]] == ["thinking", "text", "tool_use"]
    assert body["thinking"]["type"] == "enabled"


def test_a_schema_is_sent_in_the_apis_subset_unless_that_would_empty_an_object():
    def output(field):
        shape = Shape({"type": "object", "properties": {"n": field}})
        return built("m", request(shape=shape)).body.get("output_config")

    schema = output({"type": "string", "maxLength": 9})["format"]["schema"]
    assert schema["additionalProperties"] is False and "maxLength" not in schema["properties"]["n"]
    assert output({"type": "object"}) is None and output({}) is None


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("temperature", "`temperature` is deprecated for this model."),
        ("stop_sequences", "stop_sequences: Extra inputs are not permitted"),
        ("cache_control", "system.0.cache_control: Extra inputs are not permitted"),
        ("json_schema", "'tiny' does not support output format."),
        ("32000", "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for tiny"),
        ("c2lnbmVk", "messages.1.content.0: Invalid `signature` in `thinking` block"),
    ],
)
def test_what_a_server_rejects_is_changed_for_the_rest_of_the_run(field, message):
    shape = Shape({"type": "array", "items": {"type": "string"}})
    asked = request(*results(thinking_reply("tiny")), tools=TOOLS, stop=("END", "\n"), shape=shape)

    async def twice(model):
        return await call(model, asked), await call(model, asked)

    with Loopback(lambda body: refusal(message) if field in str(body) else says("87")) as server:
        first, second = using(server.url, twice, "anthropic")
    assert (first.reply.text, first.kinds[0], second.kinds, len(server.requests)) == ("87", "adapted", [], 3)
    assert server.bodies[0]["stop_sequences"] == ["END"]


def test_a_limit_that_the_person_set_too_high_is_theirs_to_lower():
    said = "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens for tiny"
    made, server = ask(refusal(said), request(max_tokens=9000), prefix="anthropic")
    assert said in made.fault and len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (refusal("invalid x-api-key", 401, "authentication_error"), "needs an API key"),
        (refusal("model: tiny", 404, "not_found_error"), "no model named 'tiny'"),
        (refusal("Your credit balance is too low to access the Anthropic API."), "used up"),
        (refusal("You have reached your specified API usage limits."), "used up"),
        (refusal("prompt is too long: 210000 tokens > 200000 maximum"), "too long for the context"),
        (refusal("input length and `max_tokens` exceed context limit"), "too long for the context"),
        (refusal("Overloaded", 529, "overloaded_error"), "fault of its own (HTTP 529). Tried 5 times"),
    ],
)
def test_anthropics_errors_are_named_by_cause(reply, cause):
    assert cause in ask(reply, prefix="anthropic")[0].fault


def test_a_base_url_may_be_written_with_or_without_v1():
    with Loopback(lambda _: says("87")) as server:
        for url in (server.url, server.url.removesuffix("/v1")):
            using(url, lambda model: call(model, request()), "anthropic")
    assert [seen.path for seen in server.requests] == ["/v1/messages"] * 2


def test_a_gateway_with_no_messages_api_is_asked_through_chat_completions():
    made, server = ask(in_turn(plain({"detail": "Not Found"}, 404), "87"), prefix="anthropic")
    assert [seen.path for seen in server.requests] == ["/v1/messages", "/v1/chat/completions"]
    assert (made.reply.text, made.kinds) == ("87", ["adapted"])
