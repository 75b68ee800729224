"""The resolver and the connections are stand-ins: no test here makes a request."""

import socket
import ssl
from types import SimpleNamespace

import httpcore2
import pytest

from playground.tools.web.network import Network
from playground.tools.web.read_page import read_page
from tests.tools.web.support import offline, refusal, use  # noqa: F401

PUBLIC, PUBLIC_6 = "93.184.216.34", "2606:2800:220:1::1"
HELLO = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5\r\n\r\nHello"


def moved(location):
    return f"HTTP/1.1 302 Found\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n"


class Connection(httpcore2.AsyncMockStream):
    def __init__(self, to, reply):
        super().__init__([reply.encode()])
        self.to, self.sent, self.tls_name = to, "", None

    async def write(self, buffer, timeout=None):
        self.sent += bytes(buffer).decode()

    async def start_tls(self, ssl_context, server_hostname=None, timeout=None):
        assert ssl_context.check_hostname and ssl_context.verify_mode == ssl.CERT_REQUIRED
        self.tls_name = server_hostname
        return self


@pytest.fixture
def world(offline, monkeypatch):  # noqa: F811
    """`names` gives a host's addresses, and `replies` what an address says."""
    world = SimpleNamespace(names={"site.test": [PUBLIC]}, replies={PUBLIC: HELLO}, asked=[], connections=[])

    def resolve(host, *_, **__):
        world.asked.append(host)
        if host not in world.names:
            raise socket.gaierror
        return [(0, 0, 0, "", (address, 0)) for address in world.names[host]]

    async def connect(_, host, port, **__):
        world.connections.append(Connection((host, port), world.replies.get(host, "")))
        if host not in world.replies:
            raise httpcore2.ConnectError("no route")
        return world.connections[-1]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.setattr(httpcore2.AnyIOBackend, "connect_tcp", connect)
    return world


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.0.0.7", "172.16.0.7", "192.168.0.7", "169.254.0.7", "100.64.0.7"),
        *("192.0.0.77", "224.0.0.7", "240.0.0.7", "::1", "::", "fe80::7%1", "fd00::7", "fec0::7", "ff0e::7"),
        *("::ffff:127.0.0.1", "::ffff:100.64.0.7", "::10.0.0.7", "64:ff9b::10.0.0.7", "2002:a00:7::"),
    ],
)
def test_one_address_that_is_not_public_refuses_the_host(world, address):
    world.names["site.test"] = [PUBLIC, address]
    assert "--allow-private-addresses" in refusal(read_page, Network(), url="http://site.test/")
    assert not world.connections


@pytest.mark.parametrize(("written", "host"), [("10.0.0.7", "10.0.0.7"), ("[fd00::7]:81", "fd00::7")])
def test_an_address_written_as_a_number_is_checked_too(world, written, host):
    world.names[host] = [host]
    assert "private" in refusal(read_page, Network(), url=f"http://{written}/")
    assert not world.connections


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC_6, "64:ff9b::5db8:d822"])
def test_the_checked_address_is_connected_to_under_the_sites_name(world, address):
    world.names["site.test"], world.replies[address] = [address], HELLO
    text = use(read_page, Network(), url="site.test:8443/a?b=c")
    assert text == "https://site.test:8443/a?b=c (part 1 of 1)\n\nHello"
    [connection] = world.connections
    assert (world.asked, connection.to, connection.tls_name) == (["site.test"], (address, 8443), "site.test")
    assert connection.sent.startswith("GET /a?b=c HTTP/1.1\r\n")
    assert "Host: site.test:8443\r\n" in connection.sent


def test_the_next_checked_address_is_tried_when_one_has_no_route(world):
    world.names["site.test"] = [PUBLIC_6, PUBLIC]
    assert use(read_page, Network(), url="https://site.test/").endswith("Hello")
    assert [connection.to[0] for connection in world.connections] == [PUBLIC_6, PUBLIC]


@pytest.mark.parametrize(
    ("location", "cause"), [("http://inner.test/", "private"), ("ftp://site.test/a", "Only http")]
)
def test_a_redirect_is_checked_like_the_first_address(world, location, cause):
    world.names["inner.test"], world.replies[PUBLIC] = ["10.0.0.7"], moved(location)
    assert cause in refusal(read_page, Network(), url="https://site.test/")
    assert len(world.connections) == 1


def test_every_name_on_a_shared_address_has_its_certificate_checked(world):
    world.names["other.test"], world.replies[PUBLIC] = [PUBLIC], moved("https://other.test/")
    assert "redirected more than" in refusal(read_page, Network(), url="https://site.test/")
    assert [connection.tls_name for connection in world.connections[:2]] == ["site.test", "other.test"]


def test_a_proxy_does_not_take_the_place_of_the_checked_address(world, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("all_proxy", "http://proxy.test:3128")
    assert use(read_page, Network(), url="http://site.test/").endswith("Hello")
    assert [connection.to for connection in world.connections] == [(PUBLIC, 80)]


def test_an_unknown_name_is_named(world):
    assert "Cannot find nowhere.test" in refusal(read_page, Network(), url="nowhere.test")


@pytest.mark.parametrize("allow_private", [False, True])
@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("file:///notes.txt", "Only http"),
        ("mailto:a@site.test", "Only http"),
        ("", "not valid"),
        ("http://site.test:99999/", "not valid"),
        ("http://site.test:port/", "not valid"),
        ("http://[site]/", "not valid"),
    ],
)
def test_what_is_no_web_address_is_refused_at_once(world, url, cause, allow_private):
    assert cause in refusal(read_page, Network(allow_private=allow_private), url=url)
    assert not world.asked and not world.connections
