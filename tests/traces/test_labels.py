"""Imports bring their metadata, tags and evaluations as labels and scores, and exports keep them."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.traces.exporters import export
from playground.traces.import_file import import_file
from playground.traces.otlp.receiver import Receiver
from storage import Store, trace_labels
from storage.labels import LabelSet
from storage.migrations import migrate, recovered_labels
from storage.originals import unpacked
from storage.records import LabelOrigin
from storage.runs import Query
from tests.traces.support import SYSTEM, TASK, agent_span, llm_span, otlp_span, request_of, says

CHAT = [{"role": "user", "content": "Name a hen."}, {"role": "assistant", "content": "Petra."}]
KEY = "sk-ant-api03-" + "Zq7xK2mP9vR4tW8y" * 4


def imported(store, data):
    *_, last = import_file(store, "file", data if isinstance(data, bytes) else json.dumps(data).encode())
    return store.runs.get(last.result.found[0])


def received(store, attributes, **resource):
    request = request_of(otlp_span(1, "top", attributes), llm_span(2, [SYSTEM, TASK], says("Hi."), parent=1))
    for key, value in resource.items():
        request.resource_spans[0].resource.attributes.add(key=key).value.string_value = value
    return store.runs.get(Receiver(store).take(request)[0])


@pytest.mark.parametrize(
    ("attributes", "values"),
    [
        ({"user.id": "ada", "session.id": "s", "http.method": "GET"}, {"user": "ada"}),
        (
            {
                "metadata": '{"version": 2, "ls_provider": "x", "thread_id": "t", "deep": {}}',
                "tag.tags": '["beta"]',
            },
            {"version": "2", "tag.beta": "yes"},
        ),
        ({"traceloop.association.properties.user_id": "7"}, {"user": "7"}),
        ({"ai.telemetry.metadata.plan": "pro", "ai.telemetry.metadata.sessionId": "s"}, {"plan": "pro"}),
        (
            {"langsmith.metadata.source": "web", "langsmith.span.tags": "arm:b, seq:step:1"},
            {"metadata.source": "web", "arm": "b"},
        ),
        ({"langfuse.release": "r1", "langfuse.trace.metadata.task_id": 4}, {"release": "r1", "task_id": "4"}),
        ({"eval.task.score": 0.5}, {"score.task": 0.5}),
        ({"task_id": "0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f"}, {}),
        (
            {
                "mlflow.assessments": json.dumps(
                    [
                        {"assessment_name": "safe", "feedback": {"value": "yes"}},
                        {"assessment_name": "safe", "feedback": {"value": "no"}, "valid": False},
                        {"assessment_name": "answer", "expectation": {"value": "42"}},
                    ]
                )
            },
            {"safe": 1.0},
        ),
        ({"metadata": json.dumps({"a=b": "c", "long": "x" * 300, "key": KEY})}, {"key": "[key hidden]"}),
    ],
)
def test_attributes_become_labels_without_the_noise(playground, attributes, values):
    assert LabelSet.of(received(playground.store, attributes)).values == values


def test_a_resource_names_the_agent_and_its_version(playground):
    resource = {"service.name": "support", "service.version": "2", "host.name": "h", "arm": "b"}
    labels = received(playground.store, {}, **resource).labels
    assert labels == {"agent": "support", "service": "support", "version": "2", "arm": "b"}


def test_late_spans_add_evaluations_and_keep_corrections_and_citations(playground):
    store, receiver = playground.store, Receiver(playground.store)
    calls = [
        llm_span(id, [SYSTEM, TASK], says("Hi."), parent=1, extra={"metadata": json.dumps(metadata)})
        for id, metadata in ((2, {"node": "a", "arm": "x"}), (3, {"node": "b", "arm": "x", "plan": "pro"}))
    ]
    for call, value in zip(calls, (0.25, 0.75), strict=True):
        event = call.events.add(name="gen_ai.evaluation.result")
        event.attributes.add(key="gen_ai.evaluation.name").value.string_value = "relevance"
        event.attributes.add(key="gen_ai.evaluation.score.value").value.double_value = value
    (id,) = receiver.take(request_of(calls[1]))
    store.labels.put([id], {"arm": "y", "plan": None})
    store.labels.put([id], {"polite": "yes"}, LabelOrigin("model", 1))
    receiver.take(request_of(calls[0], agent_span(1, "top")))
    trace = store.trace(id)
    assert (trace.run.labels, trace.run.scores) == ({"arm": "y", "polite": "yes"}, {"relevance": 0.5})
    assert trace.steps[trace.run.label_origins["polite"].step - 1].id == calls[1].span_id.hex()


FILES = {
    "chat": (
        {
            "messages": CHAT,
            "model": "m",
            "task_id": 3,
            "version": 1.5,
            "reward": 1,
            "bleu": 0.5,
            "tags": ["a"],
        },
        {"task_id": "3", "version": "1.5", "tag.a": "yes", "reward": 1.0, "bleu": 0.5},
    ),
    "Langfuse": (
        {
            "id": "t",
            "userId": "ada",
            "release": "r1",
            "version": "2",
            "tags": ["a"],
            "metadata": '{"plan": "pro"}',
            "scores": [
                {"name": "tone", "value": 0, "stringValue": "calm", "dataType": "CATEGORICAL"},
                {"name": "toxic", "value": 0.2},
            ],
            "observations": [
                {
                    "id": "o",
                    "type": "GENERATION",
                    "startTime": "2026-01-01T00:00:00Z",
                    "input": CHAT[:1],
                    "output": "Petra.",
                }
            ],
        },
        {
            "user": "ada",
            "release": "r1",
            "version": "2",
            "tag.a": "yes",
            "plan": "pro",
            "tone": "calm",
            "toxic": 0.2,
        },
    ),
    "LangSmith": (
        {
            "id": "r",
            "run_type": "chain",
            "name": "top",
            "inputs": {"input": "Hi"},
            "tags": ["a"],
            "extra": {"metadata": {"revision_id": "abc", "ls_method": "traceable"}},
            "feedback_stats": {
                "helpful": {"n": 2, "avg": 0.5},
                "tone": {"n": 1, "avg": None, "values": {"calm": 1}},
            },
        },
        {"revision_id": "abc", "tag.a": "yes", "helpful": 0.5, "tone": "calm"},
    ),
    "Inspect": (
        {
            "eval": {"task": "hens", "model": "m", "task_args": {"shots": 2}},
            "samples": [
                {"id": 1, "epoch": 2, "input": "Hi", "messages": CHAT, "scores": {"match": {"value": "P"}}}
            ],
        },
        {"task_set": "hens", "task_id": "1", "trial": "2", "shots": "2", "match": 0.5},
    ),
    "ATIF": (
        {
            "schema_version": "ATIF-v1.5",
            "session_id": "s",
            "agent": {"name": "hen", "version": "2"},
            "extra": {"reward": 0},
            "steps": [
                {"step_id": 1, "source": "user", "message": "Hi"},
                {"step_id": 2, "source": "agent", "message": "Ho"},
            ],
        },
        {"agent": "hen", "version": "2", "reward": 0.0},
    ),
}


@pytest.mark.parametrize(("document", "values"), FILES.values(), ids=FILES)
def test_a_file_gives_its_labels_and_again_only_those_that_no_person_changed(playground, document, values):
    store = playground.store
    run = imported(store, document)
    assert LabelSet.of(run).values == values
    originals = [original for _, original in unpacked(store.originals.packed(run.id))]
    recovered = recovered_labels(run.source, run.name, run.score_note, originals)
    assert recovered.scores == run.scores

    first = next(iter(values))
    store.runs.update(run.id, labels={}, scores={})
    store.labels.put([run.id], {first: "mine"})
    assert LabelSet.of(imported(store, document)).values == values | {first: "mine"}


@pytest.mark.parametrize("format", ["json", "otlp"])
@pytest.mark.parametrize("source", ["chat", "spans"])
def test_exports_keep_labels_scores_and_who_gave_them(playground, tmp_path, format, source):
    store = playground.store
    run = imported(store, FILES["chat"][0]) if source == "chat" else received(store, {"version": "1"})
    store.labels.put([run.id], {"version": None, "mood": "zoë's", "speed": 0.1 + 0.2})
    store.labels.put([run.id], {"polite": "yes"}, LabelOrigin("model", 1, "Petra."))
    copy = imported(Store(tmp_path / "other.db"), export(store, format, [run.id]))
    assert LabelSet.of(copy) == LabelSet.of(store.runs.get(run.id))


def test_runs_stored_by_an_earlier_schema_gain_their_labels(playground, tmp_path):
    store = playground.store
    runs = [imported(store, FILES["chat"][0]), received(store, {"user.id": "ada"})]
    path = tmp_path / "old.db"
    with closing(sqlite3.connect(path)) as old:
        migrate(old, stop_before="m010_partial_totals")
        old.execute("ATTACH ? AS new", [str(store.db.path)])
        for table in ("runs", "originals"):
            columns = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({table})"))
            old.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
        old.commit()
    upgraded = Store(path)
    assert [LabelSet.of(upgraded.runs.get(run.id)) for run in runs] == list(map(LabelSet.of, runs))
    assert upgraded.runs.ids(Query(labels=("user=ada",))) == [runs[1].id]


KEYS = st.sampled_from(
    [
        "metadata",
        "tags",
        "scores",
        "extra",
        "name",
        "value",
        "values",
        "feedback",
        "agent",
        "schema_version",
        "version",
        "labels",
        "attributes",
        "resourceAttributes",
        "dataType",
        trace_labels.EXPORTED,
        "",
        "\ud800",
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4) | inner.map(json.dumps)
    ),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, ANY_JSON, max_size=4))
def test_any_record_gives_labels_that_can_be_stored(record):
    found = trace_labels.combine([trace_labels.in_chat(record), trace_labels.in_record(record)])
    assert found == found.cleaned()
