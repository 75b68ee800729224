"""Each fault says which it is and what to change. Those that may pass are retried, within bounds."""

import time
from email.utils import formatdate

import pytest

from playground.errors import ModelFault
from playground.models.remote import transport
from tests.loopback import DONE, DROP, HANG, Loopback, chunk, dead_url, error, plain, stream
from tests.models.openai.support import KEY, ask, call, in_turn, isolated, request  # noqa: F401


def midway(*parts):
    """A stream that begins well in the API under test, and goes on with these parts."""
    return lambda api: stream(*api.begun("8"), *parts)


PAGE = "<!doctype html>\n<html><head><title>Sign in</title></head><body>data: none</body></html>"
LASTING = {
    "wrong key": (error(401, "Incorrect API key provided."), "rejected the key", "API key field"),
    "wrong key as 400": (
        plain([{"error": {"message": "API key not valid."}}], 400),
        "rejected the key",
        "key",
    ),
    "forbidden": (error(403, "Not in your region."), "denied access", "Not in your region"),
    "no such model": (error(404, "The model `tiny` does not exist."), "no model named 'tiny'", "name"),
    "no such model as 400": (error(400, "tiny is not a valid model ID"), "no model named 'tiny'", "name"),
    "no such path": (plain("404 page not found", 404), "no model API", "ends in /v1"),
    "quota": (error(429, "Check your plan.", code="insufficient_quota"), "used up", "Add credit"),
    "credit": (error(402, "Pay."), "used up", "Add credit"),
    "a long wait": (error(429, "Slow down.", {"Retry-After": "3600"}), "limiting the rate", "3,600 s"),
    "context": (error(400, "Too many.", code="context_length_exceeded"), "too long", "token budget"),
    "context naming a field": (
        error(400, "Invalid 'max_tokens': this model's maximum context length is 4096 tokens."),
        "too long",
        "token budget",
    ),
    "no tools": (error(400, "tiny does not support tools"), "function calling", "react"),
    "200 with an error": (plain({"error": {"message": "Flagged."}}), "refused", "Flagged."),
    "200 with a bare error": (plain({"error": "Unexpected endpoint."}), "refused", "Unexpected endpoint."),
    "an error event": (stream(b"event: error\ndata: Flagged.\n\n"), "refused", "Flagged."),
    "200 with a page": (plain(PAGE), "web page", "Sign in"),
}
PASSING = {
    "500": (error(500, "Oops."), "fault of its own (HTTP 500)"),
    "a gateway's page": (plain(PAGE, 502), "fault of its own (HTTP 502)"),
    "429": (error(429, "Slow down."), "limiting the rate"),
    "200 with an error": (plain({"error": {"message": "Upstream failed.", "code": 502}}), "Upstream failed."),
    "an error midway": (midway({"error": {"type": "overloaded_error"}}), "of its own"),
    "a stream that just ends": (midway(), "ended before it was complete"),
    "aborted": (lambda api: stream(*api.begun("8"), *api.ending("abort")), "finish reason: abort"),
    "a dropped connection": (midway(DROP), "ended before it was complete"),
    "half an event": (stream(b'data: {"choices": [{"del'), "ended before it was complete"),
    "a garbled event": (stream(b"data: {oops\n\n", chunk("stop"), DONE), "not JSON"),
    "an empty body": (stream(), "ended before it was complete"),
    "nothing but DONE": (stream(DONE), "ended before it was complete"),
}


@pytest.mark.parametrize(("reply", "which", "more"), LASTING.values(), ids=LASTING)
def test_a_lasting_fault_is_named_and_not_retried(api, reply, which, more):
    made, server = api.ask(reply, request(max_tokens=50), key=KEY)
    assert which in made.fault and more in made.fault
    # Where the Messages API is missing, Chat Completions is tried too.
    other_api = api.prefix == "anthropic" and which == "no model API"
    assert len(server.requests) == 1 + other_api and set(made.kinds[other_api:]) <= {"no-access"}


@pytest.mark.parametrize(("reply", "cause"), PASSING.values(), ids=PASSING)
def test_a_passing_fault_is_retried_visibly_and_leaves_no_text_behind(api, reply, cause):
    reply = reply(api) if callable(reply) else reply
    made, _ = api.ask(in_turn(reply, "87"))
    assert (made.reply.text, made.deltas, len(made.wires)) == ("87", ["87"], 2)
    began = reply.headers["Content-Type"] == "text/event-stream"
    assert made.kinds == ["uncounted"] * began + ["retry"]


@pytest.mark.parametrize(("reply", "cause"), PASSING.values(), ids=PASSING)
def test_retries_are_bounded_and_back_off(api, reply, cause, waits):
    made, server = api.ask(reply(api) if callable(reply) else reply)
    assert cause in made.fault and "Tried 5 times" in made.fault
    assert len(server.requests) == 5 and waits == [0.5, 1, 2, 4]
    assert (
        len({flag for flag in made.flags if flag[0] == "retry"}) == 4
    )  # The trace drops a flag that it already has.


@pytest.mark.parametrize(
    "reply",
    [
        lambda: error(429, "Slow down.", {"Retry-After": "20"}),
        lambda: error(429, "Slow down.", {"Retry-After-Ms": "20000"}),
        lambda: error(503, "Busy.", {"Retry-After": formatdate(time.time() + 20, usegmt=True)}),
        lambda: error(429, "You exceeded your current quota. Please retry in 20.0s."),
    ],
    ids=["seconds", "milliseconds", "a date", "in the message"],
)
def test_a_retry_waits_as_long_as_the_server_asks(api, reply, waits):
    assert api.ask(in_turn(reply(), "87"))[0].reply
    assert waits == [pytest.approx(20, abs=5)]


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "inf", ""])
def test_a_senseless_retry_after_is_ignored(api, value, waits):
    assert api.ask(in_turn(error(429, "Slow down.", {"Retry-After": value}), "87"))[0].reply
    assert waits == [0.5]


def test_a_dead_server_fails_after_one_short_wait(api, waits):
    with dead_url() as url:
        made = api.using(url, lambda model: call(model, request()))
    assert f"Could not connect to {url}." in made.fault and "server is running" in made.fault
    assert waits == [0.5]


def test_a_server_that_goes_silent_is_given_up_on(api, monkeypatch):
    monkeypatch.setattr(transport, "READ_SECONDS", 0.05)
    made, _ = api.ask(midway(HANG)(api))
    assert "stopped answering. Tried 2 times." in made.fault


def test_https_to_a_plain_server_says_so(api):
    with Loopback(lambda _: "87") as server:
        made = api.using(server.url.replace("http:", "https:"), lambda model: call(model, request()))
    assert "http://" in made.fault and made.flags == []


def test_a_second_finish_reason_does_not_hide_that_the_server_gave_up():
    made, _ = ask(stream(chunk("insufficient_system_resource"), chunk("stop"), DONE))
    assert "before it was complete" in made.fault


def test_a_missing_ollama_model_says_how_to_get_it():
    made, _ = ask(error(404, "model 'tiny' not found"), prefix="ollama")
    assert "ollama pull tiny" in made.fault


def test_a_long_error_is_quoted_briefly_and_without_control_characters(api):
    fault = api.ask(error(400, "\x1b[2J" + "word\n" * 50_000))[0].fault
    assert len(fault) < 600 and fault.isprintable()


def test_a_missing_certificate_file_is_a_plain_fault(api, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with dead_url() as url, pytest.raises(ModelFault, match="SSL_CERT_FILE"):
        api.using(url.replace("http:", "https:"), lambda model: call(model, request()))
