"""Calling a web tool, and a server on 127.0.0.1 whose reply is a function of the GET request."""

import asyncio
import json
import os
import socket
from urllib.parse import parse_qsl, urlsplit

import pytest

from playground.errors import ToolError
from playground.runtime.tool import Tool
from tests.loopback import Loopback, Response


def use(function, network, **arguments):
    return asyncio.run(Tool(function).copy_with(given={"network": network}).run(None, json.dumps(arguments)))


def refusal(function, network, **arguments):
    with pytest.raises(ToolError) as caught:
        use(function, network, **arguments)
    # Tool gives a cause only to an exception that the tool did not foresee.
    assert caught.value.__cause__ is None
    return str(caught.value)


def typed(content_type, *parts, **headers):
    return Response(parts, headers={"Content-Type": content_type, **headers})


def redirect(location, **headers):
    return Response([], 302, {"Location": location, **headers})


def query_of(seen):
    return dict(parse_qsl(urlsplit(seen.path).query))


class Site(Loopback):
    """`answer` takes the path and the query's parameters."""

    def __init__(self, answer):
        super().__init__(None)
        self.url = self.url.removesuffix("/v1")

        class Handler(self._server.RequestHandlerClass):
            def do_GET(self):
                self._record({})
                self._send(answer(urlsplit(self.path).path, query_of(self)))

        self._server.RequestHandlerClass = Handler


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Even with a broken tool or stand-in, nothing is looked up and only 127.0.0.1 is connected to."""
    connect, resolve = socket.socket.connect, socket.getaddrinfo

    def only_loopback(host):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a test tried to reach {host}"

    monkeypatch.setattr(socket.socket, "connect", lambda s, to: only_loopback(to[0]) or connect(s, to))
    monkeypatch.setattr(socket, "getaddrinfo", lambda h, *a, **k: only_loopback(h) or resolve(h, *a, **k))
    # ddgs opens its sockets outside Python.
    monkeypatch.setattr("ddgs.http_client.primp.Client", None)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
