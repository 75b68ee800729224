"""The engine's worker process from the event loop, with a hub on loopback and no model."""

import asyncio

import pytest

from playground.jobs.processes import WorkerError
from playground.models.local.process import EngineProcess
from tests.models.local.hub import hub


def test_a_command_answers_and_a_cancelled_wait_leaves_no_process(tmp_path, monkeypatch):
    async def use():
        assert await EngineProcess.run("survey", "test/tiny") == {"files": {"config.json": 2}}
        process = EngineProcess("survey", "test/tiny")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(process.reply(), 0)
        await process.close()
        assert not process.alive
        with pytest.raises(WorkerError, match="nonsense"):
            await EngineProcess.run("nonsense")

    with hub({"config.json": b"{}"}) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        asyncio.run(use())
