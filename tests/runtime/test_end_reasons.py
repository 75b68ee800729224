"""Why a run ended is stored, and the migration gives older runs the same value that a new one gets."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from playground import add_strategy, add_tool
from playground.errors import AgentFailure, ModelFault, ToolError
from playground.service import forks
from playground.traces import native_json
from storage import Store
from tests.support import calls, in_turn, steps_of

COLUMNS = ("end_reason", "limit_reached", "tokens_needed")
LOOPING = in_turn("Action: calculator[1+1]")


def outage(request):
    raise ModelFault("Der Server antwortet nicht.")


def crash(request):
    raise KeyError("x")


async def slow(request):
    await asyncio.sleep(60)


ENDINGS = {
    "finished": (in_turn("Final Answer: 2"), {}, None, None),
    "calls": (LOOPING, {"limits": {"model_calls": 1}}, "limit", "model_calls"),
    "tokens": (LOOPING, {"limits": {"tokens": 5}}, "limit", "tokens"),
    "seconds": (slow, {"limits": {"seconds": 0.05}}, "limit", "seconds"),
    "budget": (LOOPING, {"memory": "window", "budget": 5}, "budget", None),
    "outage": (outage, {}, "fault", None),
    "outage in every branch": (outage, {"strategy": "self-consistency"}, "fault", None),
    "bug": (crash, {}, "bug", None),
    "loop": (LOOPING, {}, "agent", None),
    "unusable replies": (in_turn(""), {}, "agent", None),
}


def ending(run):
    return tuple(getattr(run, name) for name in COLUMNS)


def old_export(store, *run_ids):
    """As the release wrote it."""
    document = json.loads(native_json.dump(store, run_ids))
    for trace in (kept["trace"] for kept in document["runs"]):
        for name in (*COLUMNS, "score_source"):
            del trace["run"][name]
        for step in trace["steps"]:
            step["detail"].pop("invalid", None)
    return document


def from_export(document, folder):
    store = Store(folder / "imported.db")
    native_json.load(store, document)
    return store


def from_old_database(store, folder):
    with closing(sqlite3.connect(store.db.path)) as db, closing(sqlite3.connect(folder / "old.db")) as old:
        db.backup(old)
        for name in COLUMNS:
            old.execute(f"ALTER TABLE runs DROP COLUMN {name}")
        old.execute("UPDATE steps SET detail = json_remove(detail, '$.invalid')")
        old.execute("DELETE FROM _sqlite_migrations WHERE name LIKE 'm013%'")
        old.commit()
    return Store(folder / "old.db")


@pytest.mark.parametrize("case", ENDINGS)
def test_a_run_its_replay_and_their_upgrades_agree_on_the_reason(playground, run, replay, tmp_path, case):
    script, settings, reason, limit = ENDINGS[case]
    trace = run(script, **settings)
    assert ending(trace.run)[:2] == (reason, limit)
    assert (trace.run.tokens_needed is not None) == (limit == "tokens")
    store, ids = playground.store, (trace.run.id, replay(trace).run.id)
    for other in (store, from_export(old_export(store, *ids), tmp_path), from_old_database(store, tmp_path)):
        assert [ending(other.runs.get(id)) for id in ids] == [ending(trace.run)] * 2


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        ("stopped", "Stopped on request.", ("request", None)),
        ("stopped", "Stopped before step 3: pay cannot be undone, and may have run", ("in-doubt", None)),
        ("stopped", "Stopped at the cost limit of $1: $1.2 was spent.", ("limit", "cost")),
        ("stopped", "Stopped at the limit of 1,000 model calls.", ("limit", "model_calls")),
        ("interrupted", "The program ended while this run was going.", ("interrupted", None)),
        ("failed", "Stopped at the border.", ("agent", None)),
    ],
)
def test_the_migration_reads_the_old_messages(playground, run, tmp_path, status, error, expected):
    id = run(LOOPING).run.id
    playground.store.runs.update(id, status=status, error=error)
    assert ending(from_old_database(playground.store, tmp_path).runs.get(id))[:2] == expected


@pytest.mark.parametrize("words", ["A budget of 40 euros buys no ticket.", "Stopped on request."])
def test_the_words_of_a_failure_decide_nothing(playground, run, tmp_path, words):
    @add_strategy
    async def quitter(ctx, task, options):
        """Gives up."""
        await ctx.ask(ctx.conversation("", task))
        raise AgentFailure(words)

    id = run(in_turn("No."), strategy="quitter").run.id
    again = from_export(json.loads(native_json.dump(playground.store, [id])), tmp_path)
    assert playground.store.runs.get(id).end_reason == again.runs.get(id).end_reason == "agent"


def test_the_suggested_limit_does_not_rest_on_the_message(playground, run):
    stopped = run(LOOPING, limits={"tokens": 5}).run
    playground.store.runs.update(stopped.id, error="Angehalten.")
    assert (
        forks.suggested_limits(playground.store.runs.get(stopped.id))["tokens"] == 2 * stopped.tokens_needed
    )


def test_an_invalid_call_is_stored_as_such(playground, run, tmp_path):
    made = calls(("abacus", {}), ("calculator", {"sum": 1}), ("calculator", {"expression": "1/0"}))
    id = run(in_turn(made, "Done."), strategy="function-calling").run.id
    store = playground.store
    for other in (store, from_export(old_export(store, id), tmp_path), from_old_database(store, tmp_path)):
        found = [step.detail.invalid for step in steps_of(other.trace(id), "tool")]
        assert found == ["unknown-tool", "bad-arguments", None]


def test_a_tool_that_words_its_error_like_ours_was_still_called_validly(run):
    @add_tool
    def shed(name: str) -> str:
        """Finds a garden tool."""
        raise ToolError(f"There is no tool named {name}.")

    script = in_turn("Action: shed[rake]", "Final Answer: None.")
    (step,) = steps_of(run(script, tools=["shed"]), "tool")
    assert step.error and step.detail.invalid is None


def test_a_failed_judge_in_an_old_export_comes_in_as_a_fault(playground, run, tmp_path):
    failed, unclear = (run(in_turn("Final Answer: 2")).run.id for _ in range(2))
    playground.store.runs.update(failed, score_note="The judge failed: it took too long.")
    playground.store.runs.update(unclear, score_note="It names two numbers.")
    store = from_export(old_export(playground.store, failed, unclear), tmp_path)
    assert [store.runs.get(id).score_source for id in (failed, unclear)] == ["judge-fault", ""]
