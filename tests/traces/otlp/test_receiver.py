"""Spans as they arrive, and the route that takes them."""

import base64
import gzip
import json
import random
import sqlite3
from dataclasses import replace

import httpx2
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from playground.analysis import budget
from playground.analysis.budget import agent_shares, span_totals
from playground.diagnosis import findings
from playground.errors import UsageError
from playground.traces import native_json
from playground.traces.originals import load_originals
from playground.traces.otlp import wire
from playground.traces.otlp.receiver import Receiver
from playground.ui.routes import traces
from playground.ui.views.step import text_piece
from storage import Store
from storage.originals import Packer, unpacked
from storage.runs import Query
from tests.support import serving
from tests.traces.support import (
    SYSTEM,
    TASK,
    agent_span,
    asks,
    forgetful_run,
    llm_span,
    otlp_span,
    request_of,
    says,
    told,
)

ID = f"{1:032x}"
PROTOBUF, JSON = {"content-type": "application/x-protobuf"}, {"content-type": "application/json"}


@pytest.fixture
def store(playground):
    return playground.store


@pytest.fixture
def post(store):
    app = FastAPI()
    app.include_router(traces.otlp_routes(store))
    with TestClient(app) as client:
        yield lambda body, headers: client.post("/v1/traces", content=body, headers=headers)


def stored(store):
    trace = store.trace(ID)
    return replace(trace, run=replace(trace.run, revision=0))


def at_once(tmp_path, spans):
    Receiver(other := Store(tmp_path / "other" / "runs.db")).take(request_of(*spans))
    return stored(other)


def count(store, table):
    return store.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_order_with_repeats_and_restarts_gives_the_same_run(store, tmp_path, seed):
    spans, receivers = forgetful_run(), [Receiver(store, live=True) for _ in range(2)]
    rng = random.Random(seed)
    for span in rng.sample(spans * 2, 2 * len(spans)):
        rng.choice(receivers).take(request_of(span))
    assert stored(store) == at_once(tmp_path, spans)
    assert [step.kind for step in stored(store).steps] == ["span", *["model", "tool"] * 2, "model", "other"]
    store.runs.delete(ID)
    assert count(store, "messages") == count(store, "originals") == 0


def test_a_run_grows_and_notes_stay_with_their_steps_when_the_parent_comes(store):
    *children, root = forgetful_run()
    receiver = Receiver(store, live=True)
    receiver.take(request_of(*children))
    assert store.runs.get(ID).status == "running"
    findings.remark(store, ID, 2, "The fact.", True)
    store.runs.update(ID, name="Mine")
    receiver.take(request_of(root))
    run = store.runs.get(ID)
    assert (run.status, run.name, run.remarks, run.cause) == ("finished", "Mine", {3: "The fact."}, 3)
    assert [finding.kind for finding in findings.findings(store, run)][:2] == ["marked", "lost-fact"]


def test_a_run_whose_parent_never_comes_ends_by_itself(store, monkeypatch):
    monkeypatch.setattr("playground.traces.otlp.receiver.ROOT_SPAN_WAIT_SECONDS", -1)
    Receiver(store, live=True).take(request_of(*forgetful_run()[:-1]))
    run = store.runs.get(ID)
    assert (run.status, run.task, run.answer) == (
        "finished",
        TASK.content,
        "The Petrel carries 950 passengers.",
    )


def test_spans_that_come_after_their_run_was_deleted_start_it_anew(store):
    first, *rest = forgetful_run()
    receiver = Receiver(store, live=True)
    receiver.take(request_of(first))
    store.runs.delete(ID)
    receiver.take(request_of(*rest))
    assert len(store.trace(ID).steps) == count(store, "originals") == len(rest)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (1, 0, 2)])
def test_a_parents_total_is_not_added_to_its_calls(store, order):
    spans = [
        llm_span(id, [TASK], says(str(id)), tokens, parent, {"llm.cost.total": tokens / 1000})
        for id, tokens, parent in ((1, 300, 0), (2, 100, 1), (3, 200, 1))
    ]
    receiver = Receiver(store, live=True)
    for i in order:
        receiver.take(request_of(spans[i]))
    trace = store.trace(ID)
    assert (trace.run.input_tokens + trace.run.output_tokens, trace.run.cost) == (300, pytest.approx(0.3))
    assert sum(share.input_tokens + share.output_tokens for share in agent_shares(trace)) == 300
    assert sum(one.tokens for one in budget.prompt_sizes(trace)) == 280
    assert [one.input_tokens + one.output_tokens for one in span_totals(trace).values()] == [300]


def test_every_attribute_comes_back_from_a_size_that_grows_with_what_was_said(store, monkeypatch):
    monkeypatch.setattr("storage.originals.MAX_CHAIN_LENGTH", 25)
    rng, history, spans, receiver = random.Random(0), [SYSTEM, TASK], [], Receiver(store)
    for i in range(60):
        spans.append(llm_span(i + 2, history, asks(i), parent=1, extra={"my.own": f"<b>{i}"}))
        history += [asks(i), told(i, rng.randbytes(500).hex())]
        receiver.take(request_of(spans[-1]))
    kept = [
        ResourceSpans.FromString(one).scope_spans[0].spans[0] for one in load_originals(store, ID).values()
    ]
    assert kept == spans
    size = sum(len(row.data) for row in store.originals.packed(ID))
    assert size < sum(span.ByteSize() for span in spans) / 20
    last = store.trace(ID).steps[-1].number
    assert '"my.own": "<b>59"' in text_piece(store, ID, last, "original", 0)["text"]


def test_a_failed_commit_is_not_acknowledged_and_the_retry_stores_everything(store, post, monkeypatch):
    first, *rest = forgetful_run()
    post(request_of(first).SerializeToString(), PROTOBUF)
    with monkeypatch.context() as patch:

        def full(*_):
            raise sqlite3.OperationalError("database or disk is full")

        patch.setattr(store.originals, "put", full)
        assert post(request_of(*rest).SerializeToString(), PROTOBUF).status_code == 503
    assert len(store.trace(ID).steps) == 1
    assert post(request_of(*rest).SerializeToString(), PROTOBUF).status_code == 200
    assert len(store.trace(ID).steps) == 7


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("form", ["protobuf", "hex", "base64"])
def test_every_encoding_gives_the_same_run_and_is_answered_in_kind(store, post, tmp_path, form, zipped):
    request = request_of(*forgetful_run())
    documents = {"hex": wire.to_json(request), "base64": MessageToDict(request)}
    body = json.dumps(documents[form]).encode() if form in documents else request.SerializeToString()
    headers = (JSON if form in documents else PROTOBUF) | ({"content-encoding": "gzip"} if zipped else {})
    reply = post(gzip.compress(body) if zipped else body, headers)
    assert (reply.status_code, reply.headers["content-type"]) == (200, headers["content-type"])
    assert reply.content == (b"{}" if form in documents else b"")
    assert stored(store) == at_once(tmp_path, forgetful_run())


def test_a_bad_trace_is_rejected_in_part_and_the_rest_is_kept(store, post):
    circle = [otlp_span(1, "a", {}, 2, trace=7), otlp_span(2, "b", {}, 1, trace=7)]
    request = request_of(*circle, otlp_span(1, "no id", {}, trace=0), agent_span(1, "Fine"))
    reply = post(request.SerializeToString(), PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(reply.content).partial_success
    assert (reply.status_code, partial.rejected_spans) == (200, 3) and "circle" in partial.error_message
    assert [run.id for run in store.runs.find(Query())] == [ID]


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff", PROTOBUF, 400, "protobuf"),
        (b'{"resourceSpans": [', JSON, 400, "not JSON"),
        (b"[" * 2000, JSON, 400, "not JSON"),
        (b"{}", {"content-type": "text/plain"}, 415, "Content-Type"),
        (b"{}", JSON | {"content-encoding": "br"}, 415, "gzip"),
        (b"{}", JSON | {"content-encoding": "gzip"}, 400, "not gzip"),
        (gzip.compress(b"{}")[:-4], JSON | {"content-encoding": "gzip"}, 400, "whole gzip"),
        (gzip.compress(b" " * 6000), JSON | {"content-encoding": "gzip"}, 413, "may hold"),
        (b" " * 6000, JSON, 413, "may hold"),
    ],
    ids=range(9),
)
def test_a_bad_request_gets_a_status_that_names_the_cause(
    store, post, monkeypatch, body, headers, status, cause
):
    monkeypatch.setattr(traces, "MAX_BYTES", 5000)
    reply = post(body, headers)
    message = Status.FromString(reply.content).message if headers == PROTOBUF else reply.json()["message"]
    assert reply.status_code == status and cause in message
    assert not store.runs.find(Query())


def test_an_empty_request_succeeds(post):
    assert post(b"", PROTOBUF).status_code == post(b"{}", JSON).status_code == 200


@pytest.mark.slow
def test_a_stock_exporter_needs_only_the_address_and_password_and_a_kill_loses_nothing(home):
    with serving(home, PLAYGROUND_PASSWORD="open sesame") as server:
        url = f"{server.url}/v1/traces"
        body = request_of(*forgetful_run()).SerializeToString()
        assert httpx2.post(url, content=body, headers=PROTOBUF, trust_env=False).status_code == 401
        provider = TracerProvider()
        exporter = OTLPSpanExporter(url, headers={"Authorization": "Bearer open sesame"})
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        attributes = {"openinference.span.kind": "LLM", "llm.model_name": "small"}
        for i in range(100):
            attributes |= {f"llm.input_messages.{i}.message.{key}": "user" for key in ("role", "content")}
        with provider.get_tracer("test").start_as_current_span("chat", attributes=attributes) as span:
            own = f"{span.get_span_context().trace_id:032x}"
        login = {"Authorization": "Basic " + base64.b64encode(b":open sesame").decode()}
        assert httpx2.post(url, content=body, headers=PROTOBUF | login, trust_env=False).status_code == 200
        server.kill()
    store = Store(home / "runs.db")
    assert len(store.trace(ID).steps) == len(load_originals(store, ID)) == 7
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in store.runs.get(own).gap


def test_our_own_json_carries_the_originals_and_refuses_what_no_view_could_open(store, tmp_path):
    Receiver(store).take(request_of(*forgetful_run()))
    text, other = native_json.dump(store, [ID]), Store(tmp_path / "other" / "runs.db")
    damages = {
        "damaged": lambda run: run["originals"].pop(0),
        "gap or a repeat": lambda run: run["trace"]["entries"].pop(1),
        "two steps": lambda run: run["trace"]["steps"][0].update(number=2),
        "circle": lambda run: run["trace"]["steps"][0].update(parent_id=f"{2:016x}"),
        "messages are missing": lambda run: run["trace"]["steps"][1]["detail"].update(sent=[[0, 10**9]]),
        "not a whole export": lambda run: run["trace"].pop("run"),
    }
    for cause, damage in damages.items():
        damage((document := json.loads(text))["runs"][0])
        with pytest.raises(UsageError, match=cause):
            native_json.load(other, document)
    with pytest.raises(UsageError, match="newer release"):
        native_json.load(other, json.loads(text) | {"version": 2})
    assert (native_json.load(other, json.loads(text)), native_json.load(other, json.loads(text))) == (
        [ID],
        [],
    )
    assert (other.trace(ID), load_originals(other, ID)) == (store.trace(ID), load_originals(store, ID))


def test_a_late_answer_is_judged_again(store):
    receiver = Receiver(store, live=True)
    receiver.take(request_of(agent_span(1, "Clerk"), llm_span(2, [TASK], says("A draft."), parent=1)))
    findings.give_answer(store, ID, "412")
    receiver.take(request_of(llm_span(3, [TASK], says("412"), parent=1)))
    assert store.runs.get(ID).correct is True


def test_values_that_json_cannot_hold_are_stored_and_exported(store, tmp_path):
    schema = (
        '{"name": "x\\ud800", "description": "\\ud800", "parameters": {"a": NaN, "b": 1e400, "c": "\\ud800"}}'
    )
    odd = {"llm.invocation_parameters": '{"stop": ["\\ud800"]}', "llm.tools.0.tool.json_schema": schema}
    Receiver(store).take(request_of(llm_span(1, [TASK], says("Yes."), extra=odd)))
    native_json.load(
        other := Store(tmp_path / "other" / "runs.db"), json.loads(native_json.dump(store, [ID]))
    )
    assert other.trace(ID) == store.trace(ID)


def test_a_span_of_megabytes_is_still_stored_as_its_difference():
    earlier, packer = random.Random(0).randbytes(1_500_000).hex().encode(), Packer()
    rows = [packer.pack("a", "model", earlier), packer.pack("b", "model", b"new" + earlier + b"more")]
    assert len(rows[1].data) < 5000
    assert dict(unpacked(rows))["b"] == b"new" + earlier + b"more"


@pytest.mark.parametrize(
    ("attributes", "labels", "scores"),
    [({"metadata.shard.0": "east"}, {"shard.0": "east"}, {}), ({"eval.1.score": 0.5}, {}, {"1": 0.5})],
)
def test_a_label_is_found_under_a_key_that_looks_like_an_item_of_a_list(store, attributes, labels, scores):
    Receiver(store).take(request_of(otlp_span(1, "work", attributes)))
    assert (store.runs.get(ID).labels, store.runs.get(ID).scores) == (labels, scores)


def test_a_spans_own_labels_outrank_its_resources_and_do_not_reach_the_next_run(store):
    request = request_of(otlp_span(1, "a", {"user.id": "own"}), otlp_span(1, "b", {}, trace=2))
    request.resource_spans[0].resource.attributes.add(key="user.id").value.string_value = "shared"
    ids = Receiver(store).take(request)
    assert [store.runs.get(id).labels for id in ids] == [{"user": "own"}, {"user": "shared"}]
