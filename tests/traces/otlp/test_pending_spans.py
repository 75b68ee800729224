"""A long live run, whose spans are committed at once and become steps a moment later."""

import json
import random
import sqlite3
import time
from dataclasses import replace

import pytest

from playground.errors import UsageError
from playground.traces import native_json
from playground.traces.otlp import receiver as module
from playground.traces.otlp.receiver import Receiver
from playground.traces.scores import store_scores
from storage import Store
from tests.traces.support import forgetful_run, long_run, otlp_span, request_of, tool_span

ID = f"{1:032x}"


@pytest.fixture
def store(playground, monkeypatch):
    """A run is long from its second span, and no timer fires unless a test shortens the wait."""
    monkeypatch.setattr(module, "MAX_SHORT_RUN_SPANS", 0)
    monkeypatch.setattr(module, "PENDING_SECONDS", 3600)
    return playground.store


def start(store):
    """Returns a receiver that has stored one span of a run as a step, and left five pending."""
    first, *rest, _ = forgetful_run()
    receiver = Receiver(store, live=True)
    receiver.take(request_of(first))
    assert receiver.take(request_of(*rest)) == [ID]
    return receiver


def whole(store, id=ID):
    trace = store.trace(id)
    return replace(trace, run=replace(trace.run, revision=0))


def at_once(tmp_path, spans):
    (id,) = Receiver(other := Store(tmp_path / "other" / "runs.db")).take(request_of(*spans))
    return whole(other, id)


def wait_for_steps(store):
    deadline = time.monotonic() + 30
    while store.originals.pending_runs() and time.monotonic() < deadline:
        time.sleep(0.01)
    return len(store.trace(ID).steps)


@pytest.mark.parametrize("seed", range(12))
def test_any_order_batches_repeats_and_catching_up_in_several_processes_give_one_run(store, tmp_path, seed):
    rng, spans = random.Random(seed), list(long_run(8).resource_spans[0].scope_spans[0].spans)
    id, receivers = spans[0].trace_id.hex(), [Receiver(store, live=True) for _ in range(2)]
    queue = rng.sample(spans[:-1], len(spans) - 1) + rng.sample(spans[:-1], 4)
    queue.insert(rng.choice([len(queue), rng.randrange(len(queue))]), spans[-1])
    sent = set()
    while batch := [queue.pop(0) for _ in range(min(rng.randint(1, 3), len(queue)))]:
        rng.choice(receivers).take(request_of(*batch))
        sent |= {span.span_id.hex() for span in batch}
        if rng.random() < 0.4:
            rng.choice([*receivers, Receiver(store)]).catch_up(id)
            assert sent <= {step.id for step in store.trace(id).steps}
    receivers[0].catch_up(id)
    assert whole(store, id) == at_once(tmp_path, spans)


def test_a_long_run_is_reconstructed_only_for_its_first_request_and_its_root(store, monkeypatch):
    sizes, reconstruct = [], module.reconstruct_run
    monkeypatch.setattr(
        module, "reconstruct_run", lambda run, index: sizes.append(len(run.spans)) or reconstruct(run, index)
    )
    receiver = Receiver(store, live=True)
    for span in forgetful_run():
        receiver.take(request_of(span))
    assert (sizes, store.runs.get(ID).status, store.originals.pending_runs()) == ([1, 7], "finished", [])


def test_spans_after_the_root_are_pending_too_and_the_run_ends_with_them(store, tmp_path):
    *rest, root = spans = forgetful_run()
    receiver = Receiver(store, live=True)
    for span in (root, *rest):
        receiver.take(request_of(span))
    assert (store.runs.get(ID).status, len(store.trace(ID).steps)) == ("running", 1)
    Receiver(store).catch_up(ID)
    assert (store.runs.get(ID).status, whole(store)) == ("finished", at_once(tmp_path, spans))


def test_the_run_grows_with_no_further_request_even_after_a_failed_write(store, monkeypatch):
    faults, revise = [sqlite3.OperationalError("database is locked")], module.revise_run

    def fail_once(*arguments):
        if faults:
            raise faults.pop()
        revise(*arguments)

    monkeypatch.setattr(module, "revise_run", fail_once)
    monkeypatch.setattr(module, "PENDING_SECONDS", 0)
    monkeypatch.setattr(module, "RETRY_SECONDS", 0)
    start(store)
    assert (wait_for_steps(store), store.runs.get(ID).status, faults) == (6, "running", [])


def test_a_run_does_not_end_without_its_pending_spans_and_the_next_command_adds_them(store, cli, monkeypatch):
    monkeypatch.setattr(module, "ROOT_SPAN_WAIT_SECONDS", -1)
    start(store)
    assert (store.runs.get(ID).status, len(store.trace(ID).steps)) == ("running", 1)
    cli("runs")
    assert (store.runs.get(ID).status, len(store.trace(ID).steps)) == ("finished", 6)


def test_spans_that_could_never_be_steps_are_refused_and_the_rest_are_kept(store):
    receiver = start(store)
    with pytest.raises(UsageError, match="circle"):
        receiver.take(request_of(otlp_span(1, "its child's child", {}, parent=2)))
    receiver.catch_up(ID)
    assert len(store.trace(ID).steps) == 6


def test_a_deleted_run_stays_deleted(store):
    receiver = start(store)
    store.runs.delete(ID)
    receiver.catch_up(ID)
    assert not store.runs.has(ID)


def test_a_score_reaches_a_run_whose_thread_is_named_by_a_pending_span(store):
    receiver = start(store)
    receiver.take(request_of(otlp_span(20, "late", {"session.id": "chat-1"}, parent=1)))
    assert store_scores(store, {"thread": "chat-1", "name": "helpful", "value": 0.5}).accepted
    receiver.catch_up(ID)
    assert store.runs.get(ID).scores == {"helpful": 0.5}


def test_an_export_carries_pending_spans_without_their_secrets(store, tmp_path):
    secret = "sk-" + "a1B2c3D4" * 4
    start(store).take(request_of(tool_span(20, "keys", f"It is {secret}.", parent=1)))
    other = Store(tmp_path / "other" / "runs.db")
    native_json.load(other, json.loads(native_json.dump(store, [ID])))
    for one in (store, other):
        Receiver(one).catch_up(ID)
        assert one.trace(ID).steps[5].output.content == "It is [key hidden]."
