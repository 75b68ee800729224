"""What is sent, and how it changes when a server objects."""

import asyncio
import json

import pytest

from playground.models.openai import requests
from storage.records import Message, Shape, ToolCall, Wire, decode, encode
from tests.loopback import Loopback, error, plain
from tests.models.openai.support import TOOLS, ask, call, isolated, request, results, using  # noqa: F401

SCHEMA = {"type": "object", "properties": {"steps": {"type": "array"}}}
EVERYTHING = request(temperature=0.7, max_tokens=50, stop=("\nObservation:",), shape=Shape(SCHEMA), seed=9)
CALLED = Message("assistant", calls=(ToolCall("search", "{}", "a"), ToolCall("search", "{}", "b")))


def unsupported(name):
    message = f"Unsupported parameter: '{name}' is not supported with this model."
    return error(400, message, param=name, code="unsupported_parameter")


def rejecting(*names, how=unsupported):
    return lambda body: next((how(name) for name in names if name in body), "87\nObservation: more")


def test_the_stored_wire_rebuilds_every_body_that_was_sent():
    asked = request(*results(CALLED), tools=TOOLS, stop=("x",), max_tokens=50)
    made, server = ask(rejecting("stop", "max_tokens"), asked)
    assert [requests.body(decode(encode(sent), Wire), asked) for sent in made.wires] == server.bodies
    assert made.wires[-1].options == {"model": "tiny", "adapted": ["max-completion-tokens", "no-stop"]}


def test_only_what_was_asked_for_is_sent():
    assert ask("87", request(seed=9, shape=Shape(regex="[0-9]+")))[1].bodies[0] == {
        "model": "tiny",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "What is 12*7+3?"},
        ],
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def test_an_observation_is_a_user_turn_and_no_turn_is_empty():
    acted = Message("assistant", "Action: search[x]", (ToolCall("search", "{}"),))
    history = acted, Message("tool", "87", tool="search"), Message("assistant", " ")
    assert ask("87", request(*history))[1].bodies[0]["messages"][2:] == [
        {"role": "assistant", "content": "Action: search[x]"},
        {"role": "user", "content": "Observation: 87"},
        {"role": "assistant", "content": "(empty)"},
    ]


def test_a_shape_that_the_server_ignores_leaves_the_reply_for_the_strategy_to_check():
    made, server = ask("Here is a plan, in prose.", EVERYTHING)
    assert server.bodies[0]["response_format"]["json_schema"]["schema"] == SCHEMA
    assert (made.reply.text, made.flags) == ("Here is a plan, in prose.", [])


@pytest.mark.parametrize(
    "how",
    [
        unsupported,
        lambda name: error(400, f"Unsupported parameter: {name}", code=400),
        lambda name: plain([{"error": {"message": f'Unknown name "{name}": Cannot find field.'}}], 400),
        lambda name: plain(
            {"detail": [{"loc": ["body", name], "msg": "Extra inputs are not permitted", "input": "stop"}]},
            422,
        ),
    ],
    ids=["by param", "by message", "in a list", "as a validation error"],
)
@pytest.mark.parametrize("name", ["stop", "temperature", "seed", "response_format", "stream_options"])
def test_a_rejected_field_alone_is_left_out_and_the_trace_says_so(name, how):
    made, server = ask(rejecting(name, how=how), EVERYTHING)
    first, second = server.bodies
    assert second == {key: value for key, value in first.items() if key != name}
    assert made.kinds == ["adapted"] and name in made.flags[0][1]
    assert made.reply.text == "87\nObservation: more"


def test_the_limit_on_reply_tokens_is_renamed_before_it_is_given_up():
    _, server = ask(rejecting("max_tokens", "max_completion_tokens"), EVERYTHING)
    limits = [{key: value for key, value in body.items() if "tokens" in key} for body in server.bodies]
    assert limits == [{"max_tokens": 50}, {"max_completion_tokens": 50}, {}]


def test_a_server_that_will_not_stream_is_asked_for_whole_replies():
    refusal = error(400, "Your organization must be verified to stream this model.", param="stream")
    whole = plain({"choices": [{"message": {"content": "87"}}]})
    made, server = ask(lambda body: refusal if "stream" in body else whole)
    assert made.reply.text == "87" and "stream_options" not in server.bodies[1]


def test_what_was_learnt_holds_for_the_run_also_when_branches_learn_it_together():
    async def work(model):
        together = await asyncio.gather(*(call(model, EVERYTHING) for _ in range(4)))
        return together, await call(model, EVERYTHING)

    with Loopback(rejecting("max_tokens", "stop", "temperature")) as server:
        together, later = using(server.url, work)
    assert all(made.reply for made in together)
    assert len(later.wires) == 1 and server.bodies[-1]["max_completion_tokens"] == 50


@pytest.mark.parametrize(
    "message",
    [
        "Invalid max_tokens: too large. This model supports at most 16 completion tokens.",
        "Invalid value for 'logit_bias'.",
        "The request made the engine stop.",
    ],
)
def test_an_error_that_asks_for_no_change_ends_the_call(message):
    made, server = ask(error(400, message), EVERYTHING)
    assert message in made.fault and len(server.requests) == 1


def test_a_server_that_objects_whatever_is_sent_is_not_asked_for_ever():
    made, server = ask(unsupported("stop"), EVERYTHING)
    assert "refused" in made.fault and len(server.requests) == 2


def test_a_call_that_the_server_never_made_gets_the_placeholder_signature_and_real_ones_stay():
    def signatures(body):
        calls = [made for turn in body["messages"] for made in turn.get("tool_calls", [])]
        return [made.get("extra_content", {}).get("google", {}).get("thought_signature") for made in calls]

    echo = json.dumps({"calls": {"c": {"google": {"thought_signature": "real"}}}})
    signed = Message("assistant", calls=(ToolCall("search", "{}", "c"),), echo=echo)
    refusal = plain([{"error": {"message": "Function call is missing a thought_signature."}}], 400)
    made, server = ask(
        lambda body: "87" if signatures(body)[1] else refusal,
        request(*results(signed), *results(CALLED), tools=TOOLS),
    )
    assert signatures(server.bodies[1]) == ["real", "skip_thought_signature_validator", None]
    assert made.kinds == ["adapted"]


def test_reasoning_is_kept_from_a_server_that_refuses_it():
    thought = Message("assistant", "87", reasoning="Hm.", echo='{"reasoning_field": "reasoning_content"}')
    refusal = error(400, "'messages.2': property 'reasoning_content' is unsupported")
    made, _ = ask(lambda body: refusal if "Hm." in str(body) else "87", request(thought))
    assert made.reply and made.kinds == ["adapted"]


def test_a_server_that_wants_reasoning_on_a_call_that_has_none_gets_the_field():
    refusal = error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    made, _ = ask(
        lambda body: "87" if "reasoning_content" in body["messages"][2] else refusal,
        request(*results(CALLED)),
    )
    assert made.reply and made.kinds == ["adapted"]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "System role not supported"),
        error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
)
def test_a_strict_chat_template_gets_all_the_text_in_turns_it_accepts(refusal):
    made, server = ask(
        lambda body: "87" if len(body["messages"]) == 1 else refusal, request(Message("user", "Summary."))
    )
    assert made.reply and set(made.kinds) == {"adapted"}
    assert server.bodies[-1]["messages"] == [
        {"role": "user", "content": "Be brief.\n\nWhat is 12*7+3?\n\nSummary."}
    ]


def test_every_change_has_its_note_for_the_trace():
    assert set(requests.NOTES) == set(requests.Change) - {requests.Change.SUMMARY}  # No error asks for it.
