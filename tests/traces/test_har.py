"""HAR recordings of model calls."""

import base64
import gzip
import json
import random

import brotli
import pytest

from playground.analysis.turns import turns_of
from playground.errors import UsageError
from playground.recorder.apis import APIS
from playground.traces import limits
from playground.traces.import_file import import_file
from playground.traces.originals import load_originals
from storage.records import Message, ToolCall, Usage
from tests.traces.files import encoded, traces
from tests.traces.test_importers import mutated, read_or_refused

KEY = "zq81Xk2PmV7d0LwT5rYb"
USER = {"role": "user", "content": "What is 2 + 3?"}
ASKING, ANSWER = Message("assistant", "", (ToolCall("add", '{"a": 2}', "c1"),)), Message("assistant", "5")
RESULTS = {
    "chat": {"role": "tool", "tool_call_id": "c1", "content": "five"},
    "responses": {"type": "function_call_output", "call_id": "c1", "output": "five"},
    "anthropic": {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "five"}],
    },
}


def entry(second, path, request, text, status=200):
    headers = [{"name": "Authorization", "value": f"Bearer {KEY}"}, {"name": "X-Team", "value": "otters"}]
    sent = {"method": "POST", "url": f"https://me:otters@llm.test/v1{path}?team=otters", "headers": headers}
    return {
        "startedDateTime": f"2026-01-01T10:{second // 60:02}:{second % 60:02}.000Z",
        "time": 500,
        "request": sent | {"postData": {"text": json.dumps(request)}},
        "response": {"status": status, "cookies": [{"value": "otters"}], "content": {"text": text}},
    }


def call(name, second, items, reply, streamed=False, **fields):
    api = APIS[name]
    fields |= {"model": "m", api.items_field: items, "stream_options": {"include_usage": True}}
    body = api.response(fields, reply, Usage(10, 2), False)
    text = b"".join(api.events(fields, body)).decode() if streamed else json.dumps(body)
    return entry(second, api.path, fields, text), body


def har(*entries):
    return {"log": {"version": "1.2", "entries": list(entries)}}


def tool_loop(name, streamed=False):
    first, body = call(name, 1, [USER], ASKING, streamed)
    return first, call(name, 2, [USER, *APIS[name].reply_items(body), RESULTS[name]], ANSWER, streamed)[0]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", APIS)
def test_each_api_gives_its_calls_in_order_of_time_and_no_header_is_kept(store, name, streamed):
    others = [
        entry(3, "/embeddings", {"model": "e", "input": "x"}, "{}"),
        entry(4, "/messages", {"to": 1}, "{}"),
    ]
    *_, last = import_file(store, "a.har", encoded(har(*reversed(tool_loop(name, streamed)), *others)))
    assert last.phrase == "a.har: imported 1 run. Skipped 2 requests to another API."
    trace = store.trace(last.result.stored[0])
    assert [(step.kind, step.output.content) for step in trace.steps] == [
        ("model", ""),
        ("tool", "five"),
        ("model", "5"),
    ]
    assert (trace.run.input_tokens, trace.run.output_tokens, trace.run.seconds) == (20, 4, 1.5)
    kept = repr(trace) + repr(load_originals(store, trace.run.id))
    assert "llm.test" in kept
    assert KEY not in kept
    assert "otters" not in kept


def test_a_history_that_the_provider_holds_is_rebuilt_or_said_to_be_missing(store):
    first, body = call("responses", 1, [USER], ASKING)
    second, _ = call("responses", 2, [RESULTS["responses"]], ANSWER, previous_response_id=body["id"])
    (whole,), (part,) = traces(store, har(first, second)), traces(store, har(second))
    assert (whole.steps[-1].detail.sent, whole.run.gap) == (((0, 2),), "")
    assert "not in the recording" in part.run.gap


def test_a_reply_whose_tools_the_provider_ran_answers_its_turn(store):
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "2+3"}},
        {
            "type": "web_search_tool_result",
            "tool_use_id": "srvtoolu_1",
            "content": [{"type": "text", "text": "five"}],
        },
        {"type": "text", "text": "5"},
    ]
    chat = [USER, reply := {"role": "assistant", "content": blocks}, {"role": "user", "content": "Sure?"}]
    calls = (entry(n, "/messages", {"model": "m", "messages": chat[:n]}, json.dumps(reply)) for n in (1, 3))
    (trace,) = traces(store, har(*calls))
    assert [(turn.user, turn.reply) for turn in turns_of(trace)] == [(USER["content"], "5"), ("Sure?", "5")]
    assert (trace.run.answer, trace.run.tool_calls) == ("5", 2)


def chunks(data, encode):
    return json.dumps([encode(data[:7]), encode(data[7:])])


def b64(data):
    return base64.b64encode(data).decode()


PACKED = {
    "base64": lambda data: {"encoding": "base64", "text": b64(data)},
    "brotli": lambda data: {"encoding": "base64", "text": b64(brotli.compress(data, quality=1))},
    "chunks of gzip": lambda data: {"encoding": "base64", "text": chunks(gzip.compress(data), b64)},
    "chunks in hex": lambda data: {"_isBinary": True, "text": chunks(gzip.compress(data), bytes.hex)},
    "unpacked already": lambda data: {"text": data.decode()},
}


def packed(how, data):
    one, _ = call("chat", 1, [USER], ANSWER)
    one["response"] |= {
        "content": PACKED[how](data),
        "headers": [{"name": "Content-Encoding", "value": "br"}],
    }
    return har(one)


@pytest.mark.parametrize("how", PACKED)
def test_a_body_is_read_however_it_is_packed(store, how):
    assert traces(store, packed(how, encoded(call("chat", 1, [USER], ANSWER)[1])))[0].run.answer == "5"


@pytest.mark.parametrize("how", ["brotli", "chunks of gzip"])
def test_a_body_that_unpacks_past_the_limit_is_refused(store, monkeypatch, how):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(UsageError, match="unpacks to over 1 MB"):
        traces(store, packed(how, b" " * 5 * 10**6))


def test_calls_that_failed_broke_off_or_lack_a_body_say_so_without_the_key(store):
    request = {"model": "m", "messages": [USER]}
    refused = entry(1, "/chat/completions", request, json.dumps({"error": {"message": f"Bad: {KEY}"}}), 401)
    broken = entry(2, "/chat/completions", request, 'data: {"choices": [{"delta": {"content": "It"}}]}\n\n')
    silent, bare = entry(3, "/messages", request, "", 0), entry(4, "/messages", request, None)
    (trace,) = traces(store, har(refused, broken, silent, bare))
    assert trace.steps[0].error.startswith("The provider answered with an error (401). Bad: ")
    assert [step.error for step in trace.steps[1:]] == [
        "The reply broke off.",
        "The request got no response.",
        None,
    ]
    assert "no reply for this call" in trace.run.gap
    assert KEY not in repr(trace) + repr(load_originals(store, trace.run.id))


def test_a_recording_of_other_traffic_holds_no_runs(store):
    with pytest.raises(UsageError, match=r"holds no runs\. Skipped 1 request to another API"):
        traces(store, har(entry(1, "/login", {}, "{}")))


@pytest.mark.slow
@pytest.mark.parametrize("name", APIS)
def test_any_mutated_recording_gives_runs_or_a_refusal(store, name):
    for seed in range(80):
        chance, entries = random.Random(seed), tool_loop(name)
        for body in (entries[0]["response"]["content"], entries[1]["request"]["postData"]):
            body["text"] = json.dumps(mutated(json.loads(body["text"]), chance))
        assert read_or_refused(store, mutated(har(*entries), chance)), seed


@pytest.mark.parametrize("form", ["events", "array"])
def test_geminis_calls_are_read_whole_or_streamed(store, form):
    def chunk(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}}], **more}

    usage = {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}}
    asking = {"functionCall": {"name": "add", "args": {"a": 2}}}
    contents = [
        {"role": "user", "parts": [{"text": USER["content"]}]},
        {"role": "model", "parts": [asking]},
        {"role": "user", "parts": [{"functionResponse": {"name": "add", "response": {"output": "five"}}}]},
    ]
    pieces = [chunk({"text": "It is"}), chunk({"text": " 5."}, **usage)]
    events = "".join(f"data: {json.dumps(piece)}\r\n\r\n" for piece in pieces)
    path, system = "/models/gemini-2.5-pro:", {"systemInstruction": {"parts": [{"text": "Add."}]}}
    entries = [
        entry(
            0,
            f"{path}generateContent",
            system | {"contents": contents[:1]},
            json.dumps(chunk(asking, **usage)),
        ),
        entry(
            1,
            f"{path}streamGenerateContent",
            system | {"contents": contents},
            events if form == "events" else json.dumps(pieces),
        ),
        entry(
            2, f"{path}generateContent", {"contents": contents}, '{"error": {"message": "Slow down."}}', 429
        ),
    ]
    (trace,) = traces(store, {"log": {"entries": entries}})
    run, (_, tool, answer, refused) = trace.run, trace.steps
    assert (run.model, run.task, run.input_tokens, run.output_tokens) == (
        "gemini-2.5-pro",
        USER["content"],
        20,
        10,
    )
    assert (
        "five" in tool.output.content
        and answer.output.content == "It is 5."
        and "Slow down." in refused.error
    )
    assert trace.entries[0].message == Message("system", "Add.")
