"""The `api` fixture, which runs a test once for each API that an adapter speaks."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from tests import loopback
from tests.loopback import DONE, chunk
from tests.models.anthropic import support as claude
from tests.models.openai import support


@dataclass(frozen=True)
class Api:
    prefix: str
    says: Callable
    """A whole reply, from its text and calls."""
    begun: Callable
    """The parts of a stream up to and with this text."""
    ending: Callable
    """The parts that end a stream for this reason."""

    def using(self, url, work, key=None):
        return support.using(url, work, self.prefix, key)

    def server(self, reply):
        """A server that answers with `reply` or `reply(body)`. Text stands for a whole reply."""

        def answer(body):
            given = reply(body) if callable(reply) else reply
            return self.says(given) if isinstance(given, str) else given

        return loopback.Loopback(answer)

    def ask(self, reply, asked=None, key=None):
        with self.server(reply) as server:
            made = self.using(server.url, lambda model: support.call(model, asked or support.request()), key)
        return made, server


APIS = (
    Api("openai", loopback.says, lambda text: [chunk(content=text)], lambda reason: [chunk(reason), DONE]),
    Api(
        "anthropic",
        lambda text, calls=(): claude.says(text, *(claude.use(*c, f"id{i}") for i, c in enumerate(calls))),
        lambda text: claude.events(claude.text(text))[:-3],
        lambda reason: claude.events(finish=reason)[-2:],
    ),
)


@pytest.fixture(params=APIS, ids=lambda api: api.prefix)
def api(request):
    return request.param
