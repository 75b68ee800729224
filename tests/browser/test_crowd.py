"""Everything at once on one database: twenty runs, ingestion, two tabs and a second process."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from playwright.sync_api import expect

from storage import Store
from storage.runs import Query
from tests.browser.driving import badge, step
from tests.loopback import Loopback
from tests.storage.support import is_sound
from tests.support import APP, serving, until
from tests.traces.support import forgetful_run, request_of

pytestmark = pytest.mark.slow

RUNS = 20
PROTOBUF = {"content-type": "application/x-protobuf"}


def test_twenty_runs_with_ingestion_two_tabs_and_a_second_process_lose_nothing(visit, home):
    held, go_on, done = [], threading.Event(), threading.Event()

    def reply(body):
        """A run of the crowd squares its number, and its answer waits until the tabs have looked."""
        _, task, *rest = (message["content"] for message in body["messages"])
        number = task.removeprefix("Square ")
        if not rest:
            return f"Action: calculator[{number if number.isdigit() else 1}**2]"
        if number.isdigit():
            held.append(number)
            go_on.wait(300)
        return f"Final Answer: {rest[-1].split()[-1]}"

    def send_traces():
        """Returns how many were acknowledged."""
        count = 0
        while not done.wait(0.1):
            body = request_of(*forgetful_run(count := count + 1)).SerializeToString()
            client.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
        return count

    def ask(number):
        response = client.post("/inspector/ask", params={"id": first}, json={"task": f"Square {number}"})
        return response.raise_for_status().json()["id"]

    def trial():
        return next(iter(store.runs.find(Query(search="Square 99", hidden=True))), None)

    (tasks := home.with_name("tasks.txt")).write_text("Square 99 => 9801\nAdd. => 1\nCount. => 1")
    with (
        Loopback(reply) as provider,
        serving(home) as server,
        httpx2.Client(base_url=server.url, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(RUNS + 1) as pool,
    ):
        store, model = Store(home / "runs.db"), ["--model", "openai:mock", "--base-url", provider.url]
        other = subprocess.Popen([*APP, "experiment", tasks, *model, "--json"], stdout=subprocess.PIPE)
        try:
            first = until(trial, 120).id
            sending = pool.submit(send_traces)
            ids = list(pool.map(ask, range(RUNS)))
            until(lambda: len(held) == RUNS + 1, 120)

            # One tab follows a run of the server, and the other a run of the second process.
            tabs = {
                (id, square): visit(f"{server.url}/?run={id}")
                for id, square in ((ids[7], "49"), (first, "9801"))
            }
            for (id, square), page in tabs.items():
                expect(badge(page)).to_contain_text("Running")
                expect(step(page, 2)).to_contain_text(f"→ {square}")
                assert store.steps.get(id, 2).output.content == square
            go_on.set()
            for (id, square), page in tabs.items():
                expect(page.locator(".pg-run [data-answer]")).to_have_text(square)
                assert store.runs.get(id).answer == square
                expect(page.locator(".pg-run [data-step]")).to_have_count(len(store.trace(id).steps))
            (config,) = json.loads(other.communicate(timeout=120)[0])["configs"]
            until(lambda: not store.runs.count(Query(outcome="running")))
        finally:
            go_on.set()
            done.set()
            other.kill()
        traces = sending.result()

    assert [store.runs.get(id).answer for id in ids] == [str(number**2) for number in range(RUNS)]
    assert (config["runs"], config["correct"]) == (3, 3)
    assert {len(store.trace(f"{trace + 1:032x}").steps) for trace in range(traces)} == {7}
    runs = [
        run for run in store.runs.find(Query(hidden=True, limit=10**6)) if run.origin in ("live", "import")
    ]
    assert len(runs) == RUNS + traces and {run.status for run in runs} == {"finished"}
    assert is_sound(home / "runs.db")
