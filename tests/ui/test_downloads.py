"""Whatever on the page starts a download says its size. No test here downloads anything."""

import asyncio

import pytest
from fastapi.testclient import TestClient

from playground import samples
from playground.diagnosis import blame
from playground.diagnosis.reruns import Reruns
from playground.models.local.weights import Weights
from playground.ui.guard import Access
from playground.ui.server import build_api
from playground.ui.views.debug import blame_view, reruns_view
from tests.support import until

NOTICE = "About to download it, once: 1.9 GB."


@pytest.fixture
def recording(playground, tmp_path, monkeypatch):
    async def fetch(self, report):
        report(NOTICE, 0)
        await asyncio.Event().wait()

    monkeypatch.setenv("PLAYGROUND_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(Weights, "fetch", fetch)
    samples.install_recordings(playground.store)
    return playground.store.trace(playground.store.state.get("recordings")["A window cuts the fact"])


def test_a_control_that_would_download_says_so_before_it_is_pressed(playground, recording):
    client = TestClient(build_api(playground, Access(), {}), base_url="http://127.0.0.1")
    id = recording.run.id

    def notice(chosen):
        return client.post(f"/inspector/download-notice?id={id}", json={"chosen": chosen}).json()["text"]

    assert notice(None) == "This first downloads SmolLM3 3B, once: 1.9 GB."
    assert notice({"choice": "openai", "name": "any"}) == ""
    assert blame_view(playground.store, recording, 3, None)["forecast"].endswith(notice(None))
    assert client.get("/inspector/memories").json()["download"] == "90 MB"
    memories = client.get(f"/inspector/what-if?id={id}").json()["memories"]
    assert (memories["retrieval"], memories["summary"]) == ("Retrieval (downloads 90 MB)", "Summary")


def test_blame_and_reruns_show_the_download_of_their_hidden_runs(playground, recording):
    store = playground.store
    search, reruns = blame.Search(playground, recording, 3), Reruns(playground, recording.run.id, 5)
    for job, shown in (
        (search, lambda: blame_view(store, recording, 3, search)["activity"]),
        (reruns, lambda: reruns_view(store, reruns)["activity"] and reruns.progress()),
    ):
        job.start()
        until(lambda: shown() == NOTICE)  # noqa: B023
        job.request_stop()
        assert job.wait(60) and job.status == "stopped"
