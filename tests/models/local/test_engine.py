"""Which worker processes the engine keeps. They are stand-ins here, so that a load ends when a test says."""

import asyncio
import os
import threading
from types import SimpleNamespace

import pytest

from playground.errors import ModelFault
from playground.jobs.processes import WorkerError
from playground.jobs.threads import in_thread
from playground.models.local import engine, server
from playground.models.local.weights import Weights
from tests.support import until


class User:
    pass


@pytest.fixture
def workers(monkeypatch):
    """Every worker so far. One whose file is named `slow` loads until it is killed."""
    started = []

    class Worker:
        def __init__(self, file, context_tokens):
            self.name, self.context_tokens, self.killed = file.stem, context_tokens, threading.Event()
            started.append(self)

        @property
        def alive(self):
            return not self.killed.is_set()

        def kill(self):
            self.killed.set()

        def receive(self):
            if self.context_tokens > 20_000 or (self.name == "slow" and self.killed.wait(60)):
                raise WorkerError("it died")
            return {"address": "http://127.0.0.1", "key": "unused"}

    monkeypatch.setattr(server, "ServerProcess", Worker)
    monkeypatch.setattr(engine, "Vocabulary", lambda server: SimpleNamespace())
    monkeypatch.setattr(Weights, "check_memory", lambda *_: None)
    return started


@pytest.fixture
def weights(tmp_path):
    def weights(name):
        (file := tmp_path / f"{name}.gguf").write_bytes(b"GGUF\x03\0\0\0" + b"\0" * 100)
        return Weights(str(file))

    return weights


def alive(workers):
    return [worker.name for worker in workers if worker.alive]


def test_a_model_that_was_given_up_while_loading_is_not_started_again(workers, weights):
    async def scenario():
        models, user = engine.Engine(), User()
        loading = asyncio.create_task(models.load(weights("slow"), user))
        await in_thread(lambda: until(lambda: workers))
        (given_up,) = models._loaded.values()
        loading.cancel()
        models.release(user)
        await models.load(weights("quick"), user)
        return given_up.server

    with pytest.raises(ModelFault, match="has been unloaded"):
        asyncio.run(scenario()).start()  # As the thread of a second stopped run would.
    assert alive(workers) == ["quick"]


def test_a_run_on_another_model_takes_the_place_of_one_that_is_warming_up(workers, weights):
    async def scenario():
        models, reader = engine.Engine(), User()

        async def read():
            try:
                await models.load(weights("slow"), reader)
            finally:
                models.release(reader)

        warming = asyncio.create_task(models.when_idle(read))
        await in_thread(lambda: until(lambda: workers))
        await models.load(weights("quick"), User())
        assert alive(workers) == ["quick"]
        await warming

    asyncio.run(scenario())


def test_a_replaced_file_is_loaded_anew(workers, weights):
    async def scenario():
        models, own = engine.Engine(), weights("own")
        for seconds in (1000, 1000, 2000):
            os.utime(own.file, (seconds, seconds))
            await models.load(own, user := User())
            models.release(user)

    asyncio.run(scenario())
    assert [worker.alive for worker in workers] == [False, True]


def test_a_context_too_large_for_the_computer_does_not_fail_later_prompts(workers, weights):
    own = server.Server(weights("own"))
    with pytest.raises(ModelFault, match="it died"):
        own.start(30_000)
    own.start(100)
    assert [worker.context_tokens for worker in workers if worker.alive] == [server.FIRST_CONTEXT_TOKENS]
