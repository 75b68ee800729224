"""Shared by the tests of remote models."""

import asyncio
from dataclasses import dataclass, field

import pytest

from playground.errors import ModelFault
from playground.models.remote import errors
from playground.models.remote.endpoints import PRESETS
from playground.models.remote.model import RemoteModel
from playground.runtime.model import Reply, Request
from storage.records import Message, Sampling, ToolSchema, Wire
from tests.loopback import Loopback

KEY = "sk-test-4f9a1c7e2b8d6035aa71"
TASK = (Message("system", "Be brief."), Message("user", "What is 12*7+3?"))
TOOLS = (
    ToolSchema("calculator", "Works out a sum.", {"type": "object", "properties": {"expression": {}}}),
    ToolSchema("search", "Finds documents.", {"type": "object", "properties": {"query": {}}}),
)


@pytest.fixture(autouse=True, name="waits")
def isolated(monkeypatch):
    """No key or address from the real environment, and waits between retries are noted, not waited."""
    for variable in ("OPENAI_BASE_URL", *(preset.key_env for preset in PRESETS.values() if preset.key_env)):
        monkeypatch.delenv(variable, raising=False)
    waits = []

    async def pause(seconds, limited):
        waits.append(seconds)

    monkeypatch.setattr(errors, "pause", pause)
    return waits


@dataclass
class Call:
    """A Watch that keeps everything, and how the call ended."""

    wires: list[Wire] = field(default_factory=list)
    deltas: list[str] = field(default_factory=list)
    flags: list[tuple[str, str]] = field(default_factory=list)
    reply: Reply | None = None
    fault: str | None = None

    def sending(self, wire):
        self.wires.append(wire)
        self.deltas.clear()

    def delta(self, text):
        self.deltas.append(text)

    def waited(self):
        pass

    def flag(self, kind, message):
        self.flags.append((kind, message))

    @property
    def kinds(self):
        return [kind for kind, _ in self.flags]


def request(*history, tools=(), **sampling):
    return Request((*TASK, *history), tools, Sampling(**sampling))


async def call(model, request):
    made = Call()
    try:
        made.reply = await model.reply(request, made)
    except ModelFault as fault:
        made.fault = str(fault)
    return made


def using(url, work, prefix="openai", key=None, model="tiny"):
    """Run `work(model)` with a prepared model."""

    async def run():
        made = RemoteModel(prefix, model, url, key)
        await made.prepare(lambda *_: None)
        try:
            return await work(made)
        finally:
            await made.close()

    return asyncio.run(run())


def ask(reply, asked=None, **settings):
    """One call to a new server, which answers with `reply` or `reply(body)`: (the call, the server)."""
    with Loopback(reply if callable(reply) else lambda _: reply) as server:
        return using(server.url, lambda model: call(model, asked or request()), **settings), server


def results(message):
    """An assistant message followed by a result for each of its calls."""
    return (message, *(Message("tool", "87", call_id=made.id, tool=made.name) for made in message.calls))


def in_turn(*responses):
    """A server's faults come and go whatever is asked, so these replies are queued. The last one repeats."""
    queue = list(responses)
    return lambda _: queue.pop(0) if len(queue) > 1 else queue[0]
