"""A made-up key, which a provider on loopback repeats wherever it can, is in nothing that we write."""

import json
import logging

import httpx2
import pytest

from playground.traces.exporters import EXPORTS, REPORT
from storage import Store
from storage.runs import Query
from storage.secrets import HIDDEN
from tests.loopback import Loopback, chunk, error, plain, says, stream
from tests.support import APP, serving_command, until

KEY = "sk-planted-7Qx2Lm9Zr4Vb8Nc1Hd6Kf3Ws"
REPLIES = {
    "refused": error(401, f"Incorrect API key provided: {KEY}"),
    "masked": error(403, f"The key {KEY[:16]}****{KEY[-4:]} may not use this model."),
    "midway": stream(chunk(content=f"Your key is {KEY}"), {"error": {"message": f"Blocked: {KEY}"}}),
    "moved": plain("", 307, {"Location": f"/elsewhere?key={KEY}"}),
    "page": plain(f"<title>No access for {KEY}</title>"),
    "called": says("", [(KEY, {"query": KEY})]),
}


@pytest.fixture
def provider():
    """The model's name says how it answers. Any other first rejects `stop`, and then gives its own name."""

    def reply(body):
        if provider.requests[-1].headers.get("authorization") != f"Bearer {KEY}":
            return error(401, "No key was sent.")
        if body["model"] in REPLIES:
            return REPLIES[body["model"]]
        if "stop" in body:
            return error(400, f"Unsupported parameter stop, for {KEY}")
        return f"Thought: I was sent {KEY}.\nFinal Answer: {body['model']}"

    with Loopback(reply, error(401, f"No models for {KEY}")) as provider:
        yield provider


def files_in(*folders):
    return {
        str(file): file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file()
    }


def leaking(written):
    """The names of those that hold any ten characters of the key."""
    pieces = [KEY[start : start + 10].encode() for start in range(len(KEY) - 9)]
    return [name for name, data in written.items() if any(piece in data for piece in pieces)]


def test_a_key_from_the_environment_is_in_no_output_export_report_or_backup(
    cli, provider, playground, home, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    caplog.set_level(logging.INFO)
    out, printed = tmp_path / "out", {}

    def do(*arguments, status=0):
        ended, stdout, stderr = cli(*arguments)
        assert ended == status, stderr
        printed[str(arguments)] = (stdout + stderr).encode()
        return stdout

    def run(model, *flags, status=0):
        arguments = ("run", "Which?", "--expect", "right", "--model", f"openai:{model}", *flags, "--json")
        return json.loads(do(*arguments, status=status))

    failed = [run(model, "--strategy", "function-calling", status=1) for model in REPLIES]
    runs = [*failed, run("right"), run("wrong"), run("right", "--scorer", "judge:openai:refused")]
    assert all(HIDDEN in json.dumps(one) for one in runs)
    ids = [one["id"] for one in runs]
    do("resume", ids[0], status=1)
    do("diagnose", ids[0], "--explain", status=1)
    do("diff", *ids[:2])
    do("runs")
    for id in ids:
        do("show", id)

    flags = ("--model", "openai:page,openai:right", "--first", 2, "--out", tmp_path / "trials.csv")
    do("experiment", "arithmetic", *flags)
    do("experiment", "arithmetic", "--model", "openai:refused", "--name", "Faults", status=1)
    exports = {name: [*ids, "--format", name] for name in EXPORTS}
    exports |= {"run": [ids[0], "--format", REPORT], "pair": [*ids[:2], "--format", REPORT]}
    faults, mixed = playground.store.experiments.all()
    assert HIDDEN in faults.error
    exports |= {one.id: [one.id, "--format", REPORT, "--disagreeing"] for one in (faults, mixed)}
    for name, arguments in exports.items():
        do("export", *arguments, "--out", out / name)
    do("experiments", mixed.id, "--out", out / "results.json")
    do("backup", out / "backup.db")

    written = files_in(tmp_path) | printed | {"log": caplog.text.encode()}
    assert leaking(written) == []
    # The text around the key is there, so none of these hides it by being packed.
    for file in (home / "runs.db-wal", *(out / name for name in (*EXPORTS, "run", "pair", "backup.db"))):
        assert HIDDEN.encode() in written[str(file)], file


def press(client, button, **typed):
    """What the browser sends for a click, with the form's values as they start, but for those typed."""
    config = client.get("/config").json()
    fields = {one["id"]: one["props"] for one in config["components"]}
    (target,) = (id for id, props in fields.items() if props.get("value") == button)
    (event,) = (one for one in config["dependencies"] if [target, "click"] in one["targets"])
    data = [typed.get(fields[id].get("label"), fields[id].get("value")) for id in event["inputs"]]
    assert KEY in data
    sent = {"data": data, "fn_index": event["id"], "session_hash": "tab"}
    return client.post("/gradio_api/run/predict", json=sent).raise_for_status().text


@pytest.mark.slow
def test_a_key_typed_on_the_page_is_in_no_log_answer_export_or_file(provider, home, tmp_path, capfd):
    answers = {}
    (temporary := tmp_path / "temporary").mkdir()
    with (
        serving_command(APP, home, TMPDIR=str(temporary)) as server,
        httpx2.Client(base_url=server.url, timeout=120, trust_env=False) as client,
    ):

        def post(route, body, **query):
            response = client.post(f"/inspector/{route}", json=body, params=query).raise_for_status()
            answers[f"{route} {query}"] = response.content
            return response

        def ended():
            return not store.runs.count(Query(outcome="running", hidden=True))

        form = {"Model": "server", "Base URL": provider.url, "API key": KEY, "Task": "Which?"}
        form |= {"Expected answer": "right", "Strategy": "react"}
        listed = press(client, "List its models", **form)
        assert HIDDEN in listed
        for model in ("refused", "right"):
            answers[model] = press(client, "Run", **form, **{"Model name": model}).encode()
        store = Store(home / "runs.db")
        until(ended)
        right, refused = (run.id for run in store.runs.find(Query(search="which", limit=2)))
        assert store.runs.get(right).verdict and HIDDEN in store.runs.get(refused).error

        model = {"model": "openai:wrong", "base_url": provider.url}
        fork = post("fork", {"edit": model, "key": KEY}, id=right, number=1).json()["id"]
        post("resume", {"limits": {}, "key": KEY}, id=refused)
        post("explain", model | {"model": "openai:page", "key": KEY}, id=refused)
        values = {"model": [["openai:midway", provider.url]], "first": 1}
        keys = [["openai:midway", provider.url, KEY]]
        id = post("experiment", {"values": values, "keys": keys}, task_set="arithmetic").json()["id"]
        until(lambda: store.experiments.get(id).status != "running" and ended())

        for name in EXPORTS:
            assert HIDDEN in post("exchange/export", [refused, right, fork], format=name).text
        assert HIDDEN in post("report", {"runs": [refused, fork]}).text
        post("runs", {"hidden": True})
        answers |= {"list": listed.encode(), "config": client.get("/config").content}
        written = files_in(home, temporary)
        server.kill()
        log = server.stdout.read() + capfd.readouterr().err

    assert HIDDEN.encode() in written[str(home / "runs.db-wal")]
    assert {seen.headers.get("authorization") for seen in provider.requests} == {f"Bearer {KEY}"}
    assert leaking(written | answers | {"log": log.encode()}) == []
