"""A program that seeds `random` sends the same ids each time that it runs."""

import random

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from playground.traces.import_file import Imported
from playground.traces.originals import load_originals
from playground.traces.otlp.receiver import Receiver
from storage.runs import Query
from tests.traces.files import take
from tests.traces.support import TASK, agent_span, llm_span, request_of, says, tool_span


@pytest.fixture
def store(playground):
    return playground.store


def attempt(place, calls, every=100):
    """Its top span comes last, as exporters send it."""
    at = place * every
    top = agent_span(1, "Clerk", TASK.content, f"answer {place}", at=at)
    top.end_time_unix_nano += 20 * 10**9
    made = [llm_span(2 + i, [TASK], says(f"{place}"), 100 + place, 1, at=at + 1 + i) for i in range(calls)]
    return [*made, top]


def summary(store):
    runs = store.runs.find(Query())
    assert all(len(load_originals(store, run.id)) == len(store.trace(run.id).steps) for run in runs)
    return sorted((run.answer, run.model_calls, run.input_tokens + run.output_tokens) for run in runs)


THREE = [*attempt(0, 1), *attempt(1, 3), *attempt(2, 2)]
WANTED = [("answer 0", 1, 100), ("answer 1", 3, 303), ("answer 2", 2, 204)]


def test_a_file_gives_a_run_for_each_time_and_a_second_import_adds_nothing(store):
    data = request_of(*THREE, *THREE).SerializeToString()
    first = take(store, data)
    assert (len(first.stored), first.already_stored, first.stored[0]) == (3, 0, f"{1:032x}")
    assert (summary(store), take(store, data)) == (WANTED, Imported((), 3))


@pytest.mark.parametrize("seed", range(8))
def test_any_order_and_split_with_resends_and_restarts_gives_the_same_runs(store, seed):
    rng, receivers = random.Random(seed), [Receiver(store, live=True) for _ in range(2)]
    spans = rng.sample(THREE * 2, 2 * len(THREE)) if seed else list(THREE)
    while spans:
        size = rng.randint(1, 3)
        rng.choice(receivers).take(request_of(*spans[:size]))
        del spans[:size]
    assert summary(store) == WANTED


def test_files_that_share_ids_and_times_but_name_other_spans_are_a_run_each(store):
    files = []
    for place, calls in enumerate((1, 3, 2)):
        spans = attempt(place, calls, every=0)
        spans[-1].name = f"agent {place}"
        files.append(request_of(*spans).SerializeToString())
    assert [len(take(store, data).stored) for data in files * 2] == [1, 1, 1, 0, 0, 0]
    assert summary(store) == WANTED


def test_a_deleted_run_does_not_hide_the_later_ones(store):
    first, second, _ = Receiver(store).take(request_of(*THREE))
    store.runs.delete(first, second)
    assert Receiver(store).take(request_of(*attempt(2, 2))) == []


def test_only_the_runs_near_in_time_are_compared(store, monkeypatch):
    monkeypatch.setattr("playground.traces.otlp.receiver.MAX_NEIGHBOURS", 1)
    receiver = Receiver(store)
    for place in (*range(6), 1, 4):
        for span in attempt(place, 1):
            receiver.take(request_of(span))
    assert summary(store) == [(f"answer {place}", 1, 100 + place) for place in range(6)]


def test_processes_that_run_at_once_keep_their_own_spans(store):
    request = request_of()
    for place in range(2):
        resource = request.resource_spans.add()
        resource.resource.attributes.add(key="process.pid").value.int_value = place + 7
        resource.scope_spans.add().spans.extend(attempt(place, 2 + place, every=0.25))
    Receiver(store).take(request)
    assert summary(store) == [("answer 0", 2, 200), ("answer 1", 3, 303)]


def test_ids_that_repeat_inside_one_run_stay_in_it(store):
    (top,) = attempt(0, 0)
    spans = [tool_span(2, "a", "A", 1, at=1), llm_span(3, [TASK], says("A"), 50, 2, at=1)]
    spans += [tool_span(2, "b", "B", 1, at=5), llm_span(3, [TASK], says("B"), 60, 2, at=5), top]
    receiver = Receiver(store, live=True)
    for span in spans:
        receiver.take(request_of(span))
    assert summary(store) == [("answer 0", 2, 110)]
    steps = {step.id: step for step in store.trace(store.runs.find(Query())[0].id).steps}
    calls = [step for step in steps.values() if step.kind == "model"]
    assert [steps[call.parent_id].output.content for call in calls] == ["A", "B"]


def test_the_stock_sdk_under_a_fixed_seed(store):
    provider, exporter, state = TracerProvider(), InMemorySpanExporter(), random.getstate()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    for place in range(3):
        random.seed(7)
        top = {"openinference.span.kind": "AGENT", "output.value": f"answer {place}"}
        with tracer.start_as_current_span("agent", attributes=top):
            usage = {"gen_ai.usage.input_tokens": 9, "gen_ai.usage.output_tokens": place}
            tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat"} | usage).end()
    random.setstate(state)
    assert len({span.context.trace_id for span in exporter.get_finished_spans()}) == 1
    for span in exporter.get_finished_spans():
        Receiver(store, live=True).take(encode_spans([span]))
    assert summary(store) == [(f"answer {place}", 1, 9 + place) for place in range(3)]
