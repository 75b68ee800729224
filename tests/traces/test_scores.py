"""`POST /v1/scores` takes scores, labels and verdicts, before or after their spans."""

import json

import pytest
from fastapi.testclient import TestClient

from playground.models.scripted import ScriptedModel
from playground.service.verdicts import JudgeJob
from playground.traces.import_file import import_file
from playground.traces.otlp.receiver import Receiver
from playground.traces.scores import MAX_SCORES
from playground.ui.guard import Access, Guard
from playground.ui.server import build_api
from storage.runs import Query
from tests.traces.support import forgetful_run, otlp_span, request_of

ID = f"{1:032x}"
HELPFUL = {"name": "helpful", "value": 0.5}


def client_of(playground, **access):
    app = Guard(build_api(playground, Access(**access), {}), Access(**access))
    return TestClient(app, base_url="http://127.0.0.1", headers={"Content-Type": "application/json"})


@pytest.fixture
def send(playground):
    client = client_of(playground)
    return lambda body: client.post("/v1/scores", content=json.dumps(body))


def test_every_shape_gives_the_same_score(playground, send):
    Receiver(playground.store).take(request_of(*forgetful_run()))
    for value, body in enumerate(
        (
            {"trace_id": ID, "name": "helpful", "value": 0},
            [{"run": ID[:8], "key": "helpful", "score": True}],
            {"scores": [{"traceId": f"0x{ID}", "name": "helpful", "value": "2"}]},
            {"run_id": ID, "scores": [{"name": "helpful", "value": 3}]},
            {"thread": ID, "scores": {"helpful": 4}},
        )
    ):
        assert send(body).json() == {"accepted": 1, "waiting": 0, "refused": []}
        assert playground.store.runs.get(ID).scores == {"helpful": value}


def test_what_is_sent_before_the_spans_waits_and_outlasts_later_ones(playground, send):
    store, spans = playground.store, forgetful_run()
    body = {"trace_id": ID, **HELPFUL, "verdict": "wrong", "labels": {"version": 2}, "comment": "Made up."}
    assert send(body).json()["waiting"] == 3
    Receiver(store).take(request_of(spans[0]))
    store.labels.put([ID], {"version": "3"})
    Receiver(store).take(request_of(*spans[1:]))
    run = store.runs.get(ID)
    assert (run.correct, run.score_note) == (False, "Made up.")
    assert (run.scores, run.labels) == ({"helpful": 0.5}, {"version": "3"})
    send({"trace_id": ID, "verdict": "unclear"})
    assert store.runs.get(ID).unclear
    store.runs.delete(ID)
    assert not any(store.db.execute("SELECT 1 FROM posted_scores"))


UUID = "0A1B2C3D-1111-4222-8333-444455556666"


@pytest.mark.parametrize(
    ("id", "span"),
    [
        (UUID, {"id": UUID, "run_type": "chain", "name": "agent"}),
        (UUID, {"id": "a", "traceId": UUID, "type": "SPAN", "startTime": "2026-03-01T10:00:00Z"}),
        ("order-7", {"id": "a", "traceId": "order-7", "type": "SPAN", "startTime": "2026-03-01T10:00:00Z"}),
    ],
)
def test_a_trace_from_langsmith_or_langfuse_is_found_by_its_own_id(playground, send, id, span):
    store, early = playground.store, send({"trace_id": id, "verdict": "wrong"}).json()
    list(import_file(store, "trace.json", json.dumps([span]).encode()))
    assert send({"trace_id": id, **HELPFUL}).json() == {"accepted": 1, "waiting": 0, "refused": []}
    (run,) = store.runs.find(Query())
    assert (run.scores, run.correct) == ({"helpful": 0.5}, False if early["waiting"] else None)
    assert early["waiting"] == (id == UUID)
    store.runs.delete(run.id)
    assert not any(store.db.execute("SELECT 1 FROM posted_scores"))


def test_a_threads_score_reaches_each_of_its_runs(playground, send):
    receiver = Receiver(playground.store)
    ids = receiver.take(request_of(otlp_span(1, "turn", {"session.id": "chat-1"})))
    ids += receiver.take(request_of(otlp_span(2, "part", {}, parent=1, trace=2)))
    send({"thread_id": "chat-1", **HELPFUL})
    receiver.take(request_of(otlp_span(1, "turn", {"session.id": "chat-1"}, trace=2)))
    ids += receiver.take(request_of(otlp_span(1, "turn", {"session.id": "chat-2"}, trace=3)))
    assert [playground.store.runs.get(id).scores for id in ids] == [{"helpful": 0.5}, {"helpful": 0.5}, {}]


def test_bad_scores_are_refused_by_name_and_the_rest_is_kept(playground, send):
    Receiver(playground.store).take(request_of(*forgetful_run()))
    bad = {"nan": float("nan"), "text": "high", "list": [1], "huge": 10**400, "a=b": 1, "null": None}
    reply = send(
        [
            {"trace_id": ID, "scores": bad | {"good": 1}, "labels": {"long": "x" * 501}, "verdict": "maybe"},
            {"name": "orphan", "value": 1},
            {"run": "gone", "name": "lost", "value": 1},
            7,
        ]
    )
    assert (reply.status_code, reply.json()["accepted"]) == (200, 1)
    assert [one["name"] for one in reply.json()["refused"]] == ["verdict", *bad, "long", "orphan", "lost", ""]
    assert playground.store.runs.get(ID).scores == {"good": 1}
    for body in ("text", {}, [{"trace_id": ID, **HELPFUL}] * (MAX_SCORES + 1)):
        assert send(body).status_code == 400


@pytest.mark.parametrize(
    ("access", "headers", "status"),
    [
        ({"password": "correct horse 9"}, {}, 401),
        ({"read_only": True}, {}, 403),
        ({}, {"Origin": "http://localhost:1"}, 403),
        ({}, {"Content-Type": "text/plain"}, 415),
    ],
)
def test_it_is_guarded_like_traces(playground, access, headers, status):
    body = json.dumps({"trace_id": ID, **HELPFUL})
    assert (
        client_of(playground, **access).post("/v1/scores", content=body, headers=headers).status_code
        == status
    )


def test_no_judge_is_paid_for_a_verdict_that_it_cannot_change(playground, send):
    Receiver(playground.store).take(request_of(*forgetful_run()))
    send({"trace_id": ID, "verdict": "unclear"})
    job = JudgeJob(playground, [ID], ScriptedModel(lambda _: "Verdict: right")).start()
    job.wait()
    assert playground.store.runs.get(ID).unclear and job.summary().startswith("No call was made")
