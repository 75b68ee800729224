"""A run whose prompts have changed is refused before anything is stored or paid for, and can be run again."""

import json

import pytest
from fastapi.testclient import TestClient

from playground import RunSpec, add_strategy
from playground.errors import OutdatedRun
from playground.service.edits import Edit
from playground.ui.guard import Access
from playground.ui.server import build_api
from storage.records import Message
from storage.runs import Query
from tests.support import script_file


def define(example="1 + 1", second="Check it."):
    """Registers a strategy of three calls. Other arguments stand for a later version of the program."""

    @add_strategy
    async def drill(ctx, task):
        examples = [Message("user", example), Message("assistant", "2")]
        chat = ctx.conversation("Add.", task, examples=examples, offer_tools=True)
        await ctx.ask(chat)
        for text in (second, "Say it."):
            chat.tell(text)
            reply = await ctx.ask(chat)
        return reply.text


@pytest.fixture
def saved(playground, tmp_path):
    define()
    model = script_file(tmp_path, ("", "5"))

    def saved(**settings):
        spec = RunSpec(task="2 + 2", strategy="drill", model=model, expected="4", **settings)
        return playground.wait(playground.start(spec)).id

    return saved


def count(playground):
    return playground.store.runs.count(Query(hidden=True))


def test_a_fork_a_follow_up_and_a_resumption_are_refused_and_store_nothing(playground, saved):
    finished, stopped = saved(), saved(limits={"model_calls": 2})
    define(example="3 - 1")
    for attempt in (
        lambda: playground.fork(finished, 1),
        lambda: playground.fork(finished, 3, Edit(output="4")),
        lambda: playground.follow_up(finished, "And twice that?"),
        lambda: playground.resume(stopped),
    ):
        with pytest.raises(OutdatedRun, match=r"at step 1: message 2 of the prompt read “1 \+ 1”"):
            attempt()
    assert count(playground) == 2


def test_the_steps_ahead_of_a_change_still_fork(playground, saved):
    run_id = saved()
    define(second="Check it twice.")
    assert playground.wait(playground.fork(run_id, 1)).status == "finished"
    with pytest.raises(OutdatedRun, match="at step 2"):
        playground.fork(run_id, 3)


def test_the_page_learns_it_first_and_can_still_estimate_and_run_again(playground, saved):
    run_id, client = saved(), TestClient(build_api(playground, Access(), {}))
    before = playground.store.runs.get(run_id)
    assert client.get("/inspector/outdated", params={"id": run_id, "number": 3}).json() == {}
    define(example="3 - 1")
    for query in ({"id": run_id}, {"id": run_id, "number": 3}):
        assert "“3 - 1”" in client.get("/inspector/outdated", params=query).json()["difference"]
    assert "cannot be reused" in client.post(f"/inspector/blame?id={run_id}", json={}).json()["error"]
    assert client.get(f"/inspector/what-if?id={run_id}&memory=window&budget=500").json()["totals"]
    assert (count(playground), playground.store.runs.get(run_id)) == (1, before)
    again = playground.wait(client.post(f"/inspector/again?id={run_id}", json={}).json()["id"])
    assert playground.wait(playground.fork(again.id, 3, Edit(output="4"))).correct


def test_the_commands_say_why_and_name_the_one_that_runs_it_again(playground, saved, cli):
    run_id = saved(seed=7)
    define(example="3 - 1")
    for command in (["fork", "--step", 2], ["follow-up", "And?"], ["diagnose", "--blame"]):
        code, _, error = cli(command[0], run_id, *command[1:])
        assert code == 2 and "have changed since" in error and f"agent-playground again {run_id}" in error
    assert count(playground) == 1
    code, _, error = cli("replay", run_id)
    assert code == 1 and f"agent-playground again {run_id}" in error
    again = playground.store.runs.get(json.loads(cli("again", run_id, "--json")[1])["id"])
    assert (again.spec, again.answer) == (playground.store.runs.get(run_id).spec, "5")
    assert cli("replay", again.id)[0] == 0
