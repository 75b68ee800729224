"""No secret reaches the database, an export or the next prompt, and reruns still work."""

import json
import re
from base64 import b64decode
from contextlib import closing, contextmanager

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from playground import RunSpec, add_tool
from playground.errors import UsageError
from playground.service import tools_file
from playground.service.playground import Playground
from playground.traces.exporters import EXPORTS, export
from playground.traces.import_file import import_file
from playground.traces.otlp.receiver import Receiver
from playground.ui import report
from playground.ui.routes.results import Studies, result_routes
from storage import Store, secrets
from storage.experiments import Task
from storage.originals import Packed, unpacked
from storage.records import Message, ToolCall
from tests.experiments.support import experiment
from tests.loopback import Loopback, chunk, error, stream
from tests.support import Script, calls, in_turn, last_of, results, steps_of, text_of
from tests.tools import mcp_server
from tests.traces.support import SYSTEM, TASK, agent_span, llm_span, request_of, says

KEY = "Zq7wXk2mN9pL4vB8rT1yU6"
"""It has no known shape, so only a process that holds it can find it."""
TOKEN = "q8Zr2LmX0vT5nB7c4Hj"
SHAPED = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
TEAM = "T04ab9Kq27LmZ"
FORMATS = [name for name in EXPORTS if "pairs" not in name and name != "sft"]


def stored(store):
    """Every byte of the data folder, and every original unpacked."""
    rows = store.db.execute("SELECT DISTINCT run_id FROM originals").fetchall()
    originals = [data for (id,) in rows for _, data in unpacked(store.originals.packed(id))]
    files = [file for file in store.db.path.parent.glob("runs.db*") if file.is_file()]
    return b"".join([*originals, *(file.read_bytes() for file in files)]).decode(errors="replace")


def exported(store, run_id):
    files = [export(store, name, [run_id]) for name in FORMATS]
    (kept,) = json.loads(files[0])["runs"]
    originals = unpacked([Packed(id, base, b64decode(data)) for id, base, data in kept["originals"]])
    files += [
        report.build_report(store, report.ReportRequest(runs=[run_id])),
        *(data for _, data in originals),
    ]
    return b"".join(files).decode(errors="replace")


def restart(monkeypatch):
    monkeypatch.setattr(secrets, "_registry", secrets._Registry())


@pytest.fixture
def hiding_nothing(monkeypatch):
    """Inside its block, runs are stored as an earlier release stored them."""

    @contextmanager
    def block():
        with monkeypatch.context() as patch:
            patch.setattr(secrets.Redactor, "hide", lambda self, value, name="": value)
            yield

    return block


def quoting_tool(text, fails=False, **settings):
    def status() -> str:
        """Reports on the service."""
        if fails:
            raise RuntimeError(text)
        return text

    add_tool(status, **settings)
    return Script(in_turn("Action: status[]", "Final Answer: It is down."))


@pytest.mark.parametrize("fails", [False, True])
def test_a_key_that_a_tool_quotes_goes_no_further(run, replay, playground, monkeypatch, fails):
    monkeypatch.setenv("ACME_API_KEY", KEY)
    model = quoting_tool(f"Refused {KEY} and {SHAPED}.", fails)
    trace = run(model, tools=["status"])
    seen = text_of(model.requests[-1]) + stored(playground.store) + exported(playground.store, trace.run.id)
    assert f"Refused {secrets.HIDDEN} and [key hidden" in last_of(model.requests[-1])
    assert KEY not in seen and SHAPED not in seen and not replay(trace).run.diverged


@pytest.mark.parametrize(
    "given",
    [
        {"env": {"ACME": KEY}},
        {"env": {"ACME_HEADERS": json.dumps({"Authorization": f"Bearer {KEY}"})}},
        {"args": ["--access-token", KEY]},
        {"args": [f"postgres://app:{KEY}@db/shop"]},
    ],
)
def test_a_token_that_an_mcp_server_was_started_with_goes_no_further(run, playground, tmp_path, given):
    entry = mcp_server.server(
        tools_list=mcp_server.page("status"), tools_call=mcp_server.said(f"{KEY} is refused in {TEAM}.")
    )
    entry |= {"env": given.get("env", {}) | {"TEAM_ID": TEAM}, "args": entry["args"] + given.get("args", [])}
    tools = tools_file.add_mcp_servers(mcp_server.written(tmp_path, {"acme": entry}))
    run(model := Script(in_turn("Action: status[]", "Final Answer: No.")), tools=tools)
    assert f"{secrets.HIDDEN} is refused in {TEAM}." in last_of(model.requests[-1])
    assert KEY not in stored(playground.store)


def test_a_key_is_hidden_before_a_long_result_is_cut(run):
    secrets.register(KEY)
    run(model := quoting_tool(f"{'x ' * 45}{KEY}{' x' * 45}", characters=100), tools=["status"])
    assert KEY[:8] not in last_of(model.requests[-1])


def test_a_key_that_a_server_streams_back_is_in_no_stored_piece(playground):
    pieces = [chunk(content="Final Answer: "), chunk(content=KEY[:9])]
    with Loopback(lambda _: error(400, "No.") if server.requests[1:] else stream(*pieces)) as server:
        spec = RunSpec(task="Key?", model="openai:m", base_url=server.url)
        playground.wait(playground.start(spec, KEY))
        server.reply = lambda _: f"Final Answer: {KEY}"
        assert playground.wait(playground.start(spec)).answer == secrets.HIDDEN
    assert KEY[:9] not in stored(playground.store)
    assert secrets.hide_unfinished(f"It is {KEY[:9]}") == "It is "


@pytest.fixture
def shop():
    given = []

    def login(password: str) -> dict[str, str]:
        """Logs in."""
        given.append(password)
        return {"access_token": TOKEN}

    def orders(token: str) -> str:
        """Lists orders."""
        given.append(token)
        return f"Two orders for {token}."

    def agent(request):
        if not (seen := results(request)):
            return calls(("login", {"password": "s3same-open"}))
        if len(seen) == 1:
            return calls(("orders", {"token": json.loads(seen[0])["access_token"]}))
        return seen[-1]

    add_tool(login)
    add_tool(orders)
    return Script(agent), given


def test_an_agent_can_use_a_token_that_it_never_sees(run, replay, playground, shop, monkeypatch):
    model, given = shop
    trace = run(model, tools=["login", "orders"], strategy="function-calling")
    assert given == ["s3same-open", TOKEN] and TOKEN not in text_of(model.requests[-1])
    assert not re.search(f"{TOKEN}|s3same", stored(playground.store))

    def rerun_last_call():
        step = steps_of(trace, "tool")[-1].number
        return playground.wait(playground.fork(trace.run.id, step, model=model)).answer

    assert rerun_last_call() == trace.run.answer and given[2:] == [TOKEN]
    restart(monkeypatch)
    assert not replay(trace).run.diverged
    assert "no longer known" in rerun_last_call() and not given[3:]


@pytest.mark.parametrize("memory", ["full", "window", "summary"])
def test_a_run_whose_task_holds_a_secret_replays_and_resumes(run, replay, playground, monkeypatch, memory):
    def agent(request):
        done = max((int(result) for result in results(request) if result.isdigit()), default=0)
        return (
            f"Final Answer: {SHAPED}" if done > 4 else f"Thought: {'so ' * 40}\nAction: calculator[{done}+1]"
        )

    settings = {"tools": ["calculator"], "memory": memory, "budget": None if memory == "full" else 450}
    task, model = f"Count, then say {SHAPED}", Script(agent)
    whole = run(model, task, expected=SHAPED, **settings)
    cut = run(agent, task, limits={"model_calls": 2}, **settings)
    assert (
        whole.run.verdict and SHAPED in text_of(model.requests[0]) and SHAPED not in stored(playground.store)
    )
    restart(monkeypatch)
    assert not replay(whole).run.diverged
    resumed = playground.wait(playground.resume(cut.run.id, {"model_calls": 30}, model=Script(agent)))
    assert resumed.status == "finished" and playground.store.trace(resumed.id).steps[0].reused


def test_a_changed_prompt_still_diverges_in_a_run_with_a_secret(run, replay, playground):
    trace = run(in_turn("Final Answer: 1"), f"Check {SHAPED} now.")
    playground.store.runs.update(trace.run.id, spec=trace.run.spec | {"task": f"Delete {SHAPED} now."})
    assert replay(trace).run.diverged


def test_running_a_saved_task_again_sends_it_as_it_was_written(run, playground, monkeypatch):
    first = run(in_turn("Final Answer: 1"), f"Check {SHAPED} now.")
    playground.wait(playground.start(RunSpec(**first.run.spec), model=(model := Script(in_turn("1")))))
    assert SHAPED in text_of(model.requests[0])
    restart(monkeypatch)
    with pytest.raises(UsageError, match=r"task holds \[key hidden \w+\].* never saved"):
        playground.start(RunSpec(**first.run.spec), model=model)


def test_a_run_stored_earlier_is_cleaned_on_export_and_still_reruns(
    run, replay, playground, hiding_nothing, tmp_path
):
    with hiding_nothing():
        quoting_tool(f"Refused {KEY}.")
        tweaks = {"status": {"description": f"Uses {SHAPED}."}}
        model = Script(in_turn(calls(("status", {})), f"It refused {KEY}."))
        old = run(model, f"Is {SHAPED} valid?", tools=["status"], tweaks=tweaks, strategy="function-calling")
    store, id = playground.store, old.run.id
    secrets.register(KEY)
    assert KEY in stored(store) and not re.search(f"{KEY}|{SHAPED}", exported(store, id))
    assert not replay(replay(old)).run.diverged
    assert playground.wait(playground.fork(id, 3, model=model)).status == "finished"
    assert KEY not in text_of(model.requests[-1])
    with closing(Playground(tmp_path / "other")) as other:
        list(import_file(other.store, "run.json", export(store, "json", [id])))
        assert other.wait(other.replay(id)).status == "finished"


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_commands_print_no_secret_of_a_run_stored_earlier(cli, run, playground, hiding_nothing, flags):
    with hiding_nothing():
        quoting_tool(f"Refused {SHAPED}.", fails=True)
        old, other = (
            run(in_turn(calls(("status", {})), said), tools=["status"], strategy="function-calling").run.id
            for said in (f"It is {SHAPED}", "It is up.")
        )
    assert SHAPED in stored(playground.store)
    for command in (["show", old], ["runs"], ["diff", old, other], ["diagnose", old]):
        status, out, _ = cli(*command, *flags)
        assert status == 0 and SHAPED[:16] not in out, command
    assert secrets.HIDDEN in cli("show", old, *flags)[1]


def test_an_earlier_experiment_is_cleaned_on_export(cli, playground, hiding_nothing, tmp_path):
    with hiding_nothing():
        tasks = [Task("1", {"task": f"Is {SHAPED} valid?", "expected": "no"})]
        id = experiment(playground, tasks, {"one": {}}, lambda *_: f"Final Answer: {SHAPED}")
    (app := FastAPI()).include_router(result_routes(Studies(playground.store)))
    for kind, name in (("trials", "out.csv"), ("json", "out.json")):
        assert cli("experiments", id, "--out", tmp_path / name)[0] == 0
        assert cli("results", "--out", tmp_path / f"all-{name}")[0] == 0
        sent = [
            TestClient(app).post(f"/inspector/results-export?kind={kind}", json=asked).json()["text"]
            for asked in ({"experiment": id}, {"selection": {"trials": True}})
        ]
        for text in (*sent, (tmp_path / name).read_text(), (tmp_path / f"all-{name}").read_text()):
            assert f"Is {secrets.HIDDEN} valid?" in text and SHAPED not in text


def leaky_spans():
    headers = {"http.request.header.authorization": f"Bearer {TOKEN}", "llm.api_key": "plain-words"}
    call = Message("assistant", "", (ToolCall("pay", json.dumps({"client_secret": KEY}), "c1"),))
    return request_of(
        agent_span(1, "Clerk", TASK.content, f"It refused {TOKEN}."),
        llm_span(2, [SYSTEM, TASK], call, 100, parent=1, extra=headers),
        llm_span(3, [SYSTEM, TASK, says(SHAPED)], says("No."), 100, parent=1),
    )


LEAKED = f"{TOKEN}|{KEY}|{SHAPED}|plain-words"


def test_the_secrets_of_received_spans_are_not_stored(playground):
    (id,) = Receiver(playground.store).take(leaky_spans())
    assert not re.search(LEAKED, stored(playground.store))
    assert playground.store.runs.get(id).input_tokens == 180
    assert Receiver(playground.store).take(leaky_spans()) == []


def test_spans_stored_earlier_are_cleaned_on_export(playground, hiding_nothing, tmp_path):
    with hiding_nothing():
        (id,) = Receiver(playground.store).take(leaky_spans())
        raw = export(playground.store, "json", [id])
    assert TOKEN in stored(playground.store) and not re.search(LEAKED, exported(playground.store, id))
    list(import_file(other := Store(tmp_path / "other" / "runs.db"), "old.json", raw))
    assert other.runs.has(id) and not re.search(LEAKED, stored(other))


def test_the_secrets_of_an_imported_chat_are_not_stored(playground):
    messages = [{"role": "user", "content": f"Use {TOKEN}"}, {"role": "assistant", "content": "Done."}]
    chat = {"model": "m", "messages": messages, "extra_headers": {"x-api-key": TOKEN}}
    *_, done = import_file(playground.store, "chat.json", json.dumps(chat).encode())
    assert done.result.stored and TOKEN not in stored(playground.store)


def test_notes_settings_and_memories_are_stored_without_secrets(run, playground):
    store, id = playground.store, run(in_turn("Final Answer: 1")).run.id
    secrets.register(KEY)
    store.runs.update(id, name=KEY, note=f"It was {KEY}", remarks={1: KEY})
    store.saved.put(KEY, {"base_url": f"https://example.com/{TOKEN}", "files": {".env": f"A={KEY}"}})
    store.memories.put("default", "fact", f"about {KEY}", KEY, np.ones(4, np.float32), None)
    assert not re.search(f"{KEY}|{TOKEN}", stored(store), re.I)
    assert store.saved.get(*store.saved.names())["files"] == {".env": f"A={secrets.HIDDEN}"}


def test_a_token_in_a_base_url_is_never_stored_and_is_asked_for_again(cli, home, monkeypatch):
    def answer(body):
        return "Final Answer: 2" if len(body["messages"]) > 2 else "Action: calculator[1+1]"

    with Loopback(answer) as server:
        url = server.url.replace("/v1", f"/{TOKEN}/v1")
        flags = ("--model", "openai:m", "--base-url", url, "--max-steps", 1, "--json")
        first, id, last = (json.loads(cli("run", "1+1?", *flags)[1])["id"] for _ in range(3))
        assert cli("resume", first)[0] == 0
        restart(monkeypatch)
        assert cli("replay", id)[0] == 0
        status, _, message = cli("resume", id)
        assert status == 2 and "Give the whole URL again" in message
        assert cli("resume", id, "--base-url", url)[0] == 0
        restart(monkeypatch)
        fork = json.loads(cli("fork", id, "--step", 1, "--base-url", url, "--json")[1])
        restart(monkeypatch)
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert cli("resume", last)[0] == 0
    store = Store(home / "runs.db")
    assert {seen.path for seen in server.requests} == {f"/{TOKEN}/v1/chat/completions"}
    assert fork["status"] == "finished" and store.runs.get(fork["id"]).forks[-1].settings == {}
    assert TOKEN not in stored(store) + exported(store, id)
