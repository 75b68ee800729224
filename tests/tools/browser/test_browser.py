"""A real Chromium, on the bundled site and on servers of these tests. No other name can be looked up."""

import base64
import hashlib
import json
import os
import socket
import ssl
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from ipaddress import ip_address

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from playground.runtime.spec import RunSpec
from playground.runtime.tool_calls import without_data_marks
from playground.service import forks
from playground.service.edits import Edit, fork_of
from playground.service.playground import Playground
from playground.tools.browser import chromium, tab
from playground.tools.web import fetch
from playground.traces import native_json
from playground.traces.exporters import export
from playground.ui.views.step import step_view
from storage import Store
from storage.records import Decision
from tests.loopback import HANG
from tests.support import Script, cast, flags_of, in_turn, plan, steps_of, until
from tests.tools.web.support import Site, redirect, typed

pytestmark = pytest.mark.skipif(bool(chromium.missing()) and not os.environ.get("CI"), reason="no Chromium")
ALLOWED, FORBIDDEN = "127.0.0.1", "127.0.0.2"


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """A name's answers in turn, of which the last repeats. The guard takes `ALLOWED` for a public address."""
    names = {
        "site.test": [ALLOWED],
        "other.test": [ALLOWED],
        "inside.test": [FORBIDDEN],
        FORBIDDEN: [FORBIDDEN],
    }

    unknown = []

    def resolve(host, port, *_, **__):
        if not (answers := names.get(host)):
            unknown.append(host)
            raise socket.gaierror
        return [
            (socket.AF_INET, socket.SOCK_STREAM, 6, "", (answers.pop(0) if answers[1:] else answers[0], port))
        ]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(fetch, "_is_public", lambda address: address == ip_address(ALLOWED))
    yield names
    assert not unknown, "Chromium asked for something that no page wanted"


@pytest.fixture
def web():
    """Serves `web.pages` at `web.url`. What is posted to it is kept in `web.posts`."""

    def answer(path, _):
        page = site.pages.get(path, "")
        return typed("text/html", page.encode()) if isinstance(page, str) else page

    site = Site(answer)

    class Handler(site._server.RequestHandlerClass):
        def do_POST(self):
            site.posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self._send(typed("text/html", b"Thanks"))

    site._server.RequestHandlerClass, site.pages, site.posts = Handler, {}, []
    site.port = site._server.server_port
    site.url = f"http://site.test:{site.port}"
    with site:
        yield site


def browsing(*commands):
    return Script(in_turn(*(f"Action: browser[{command}]" for command in commands), "Final Answer: done"))


def start(playground, model, **settings):
    spec = RunSpec(task="Browse.", tools=["browser"], limits={"model_calls": 40}, **settings)
    return playground.start(spec, model=model)


def ended(playground, run_id):
    assert playground.has_ended(run_id, 200)
    return playground.store.trace(run_id)


def pages(trace):
    return [without_data_marks(step.output.content) for step in steps_of(trace, "tool")]


def processes():
    return {child.pid for child in psutil.Process().children(recursive=True)}


def test_it_reads_and_fills_in_the_bundled_site_and_only_submitting_waits(home, tmp_path, monkeypatch):
    commands = (
        "open veyra.test/marigold",
        "click 4",
        "back",
        "click Book a ferry",
        "type 4 Ada",
        "type 5 brill",
    )
    model, before = browsing(*commands, "click 6", "enter 4", "click 7"), processes()
    with closing(Playground(home, attended=True)) as playground:
        run_id, asked = start(playground, model), []
        for decision in (Decision("refuse", reason="Not yet."), Decision("approve")):
            asked.append(
                until(lambda: (q := playground.store.runs.get(run_id).question) not in asked and q, 200)
            )
            playground.decide(run_id, asked[-1], decision)
        trace = ended(playground, run_id)
        assert processes() <= before
        monkeypatch.setattr(chromium, "find", None)
        assert pages(ended(playground, playground.replay(run_id))) == (read := pages(trace))
        exported = json.loads(export(playground.store, "json", [run_id]))
    assert "The Marigold is owned by [4: Bluewake Ferries]." in read[0]
    assert "Henrik Sallow" in read[1] and read[2].endswith(read[0])
    assert '[4: field Name = "Ada"]\n[5: select To = "Brill" of Arden, Brill, Calder, Gorsey]' in read[5]
    assert {question.action for question in asked} == {
        "It submits a form to http://veyra.test/book with name: Ada, to: Brill, return: on"
    }
    assert read[7] == "Error: browser was refused and did not run. Not yet."
    assert "A return ticket to Brill is booked for Ada." in read[8]
    native_json.load(other := Store(tmp_path / "other.db"), exported)
    shots = [step_view(step).get("screenshot") for step in steps_of(other.trace(run_id), "tool")]
    assert all(0 < len(shot) < 30_000 for shot in shots[:7]) and shots[0] != shots[1]
    assert steps_of(trace, "tool")[0].detail.untrusted
    assert not any(message.image or "base64" in message.content for message in model.requests[-1].messages)


@pytest.mark.slow
def test_no_request_of_a_page_reaches_a_forbidden_address(playground, web, names):
    with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        try:
            for target in (tcp, udp):
                target.bind((FORBIDDEN, web.port))
                target.setblocking(False)
        except OSError:
            pytest.skip("there is no second loopback address")
        tcp.listen()
        inside, names["twice.test"] = f"{FORBIDDEN}:{web.port}", [ALLOWED, FORBIDDEN]
        web.pages |= {
            "/away": redirect(f"http://{inside}/"),
            "/worker": typed(
                "text/javascript", f"fetch('http://{inside}/').catch(() => fetch('/ran'))".encode()
            ),
            "/": f"""Outside <img src="http://{inside}/"><img src="/away"><iframe src="/away"></iframe>
                <link rel="preconnect" href="http://{inside}"><a href="/away" target="_blank">Go</a><script>
                new WebSocket("ws://{inside}/"); new Worker("/worker"); open("http://{inside}/");
                fetch("https://inside.test:{web.port}/");
                const peer = new RTCPeerConnection({{iceServers: [{{urls: "stun:{inside}"}}]}});
                peer.createDataChannel(""); peer.setLocalDescription();</script>""",
            "/plain": "First",
        }
        twice = f"open http://twice.test:{web.port}/plain"
        model = browsing(f"open {web.url}", "click 1", f"open http://{inside}", f"open {web.url}/away", twice)
        read = pages(ended(playground, start(playground, model)))
        with pytest.raises(BlockingIOError):
            tcp.accept()
        with pytest.raises(BlockingIOError):
            udp.recv(1)
    assert "Outside" in read[0] and "/ran" in [seen.path for seen in web.requests]
    assert all(f"{FORBIDDEN} is a private or local address" in page for page in read[1:4])
    assert "First" in read[4] or "private or local" in read[4]


@pytest.mark.slow
def test_nothing_is_submitted_without_approval_however_the_page_sends_it(playground, web):
    other = f"http://other.test:{web.port}"
    web.pages |= {
        "/": f"""<form action="/got"><input name="q"></form><form method="post"><input type="hidden"></form>
            <button onclick="document.forms[0].submit()">Get</button>
            <button onclick="document.forms[1].submit()">Post</button>
            <button onclick="fetch('/api', {{method: 'POST', body: 'x'}})">Fetch</button>
            <form action="/got" target="_blank"><button name="tab">Tab</button></form>
            <a href="/got?link" target="_blank">Link</a><iframe src="{other}/frame"></iframe>
            <script>onpagehide = () => fetch('/track', {{method: 'POST', body: 'x', keepalive: true}});
            onpagehide()</script>""",
        "/frame": '<form action="/got"><button name="frame">Frame</button></form>',
        "/auto": '<form action="/got"><input name="auto"></form><script>document.forms[0].submit()</script>',
    }
    clicks = (f"click {number}" for number in (2, 3, 4, 5, 7, 6))
    model = browsing(f"open {web.url}", "enter 1", *clicks, "back", f"open {web.url}/auto")
    first, *refused, link, back, auto = pages(ended(playground, start(playground, model)))
    assert back.endswith(first) and "It was not sent." in first and link.startswith(f"{web.url}/got?link")
    assert [page for page in (*refused, auto) if "was refused" not in page] == []
    assert not web.posts and [seen.path for seen in web.requests if "/got" in seen.path] == ["/got?link"]


@pytest.mark.slow
def test_a_fork_gets_back_to_the_same_page_or_says_that_it_cannot_and_submits_nothing_again(home, web):
    web.pages["/"] = form = '<form method="post"><input name="q"><button>Send</button></form>'
    model = browsing(f"open {web.url}", "type 1 tea", "click 2", "read")
    with closing(Playground(home, allow_irreversible=True)) as playground:
        trace = ended(playground, start(playground, model))

        def forked(index):
            step = steps_of(trace, "tool")[index].number
            return pages(ended(playground, playground.fork(trace.run.id, step, model=model)))[index]

        assert "it was the reply to a form" in forked(3) and web.posts == ["q=tea"]
        assert "Thanks" in forked(2) and web.posts == ["q=tea"] * 2
        cut = replace(fork_of(trace, steps_of(trace, "tool")[2].number, Edit()), trial=True)
        rehearsed = ended(playground, playground.carry_on(forks.forked(trace, cut, "trial"), model=model))
        assert "Thanks" in pages(rehearsed)[2] and "rehearsed" in flags_of(rehearsed) and len(web.posts) == 2
        web.pages["/"] = f"New {form}"
        assert "cannot get back to the same page" in forked(2) and len(web.posts) == 2


@pytest.mark.slow
def test_the_run_survives_pages_that_hang_downloads_and_local_files(playground, web, monkeypatch, tmp_path):
    monkeypatch.setattr(tab, "SECONDS", 5)
    (private := tmp_path / "private.txt").write_text("Hidden words")
    web.pages |= {
        "/silent": HANG,
        "/busy": "<script>for (;;);</script>",
        "/file": typed("text/plain", b"x", **{"Content-Disposition": "attachment"}),
        "/local": redirect(private.as_uri()),
        "/": f'<a href="/file">Save</a><a href="{private.as_uri()}">Local</a>' + "<p>A line of text." * 200,
    }
    opened = (f"open {web.url}/{path}" for path in ("silent", "busy", "local", ""))
    trace = ended(playground, start(playground, browsing(*opened, "click 1", "click 2", "read 2")))
    silent, busy, local, long, download, link, rest = pages(trace)
    assert "did not respond" in silent and "did not respond" in busy and trace.run.status == "finished"
    assert local.startswith("Error") and "Only http" in link and "download, which is not allowed" in download
    assert long.endswith("For more: read 2") and "(part 2 of 2)" in rest


@pytest.mark.slow
def test_parallel_branches_share_no_cookies_and_stop_closes_the_browser(playground, web):
    web.pages["/"] = (
        "<body><script>document.body.append(`Had ${document.cookie}.`); document.cookie = 'a=1'</script>"
    )
    web.pages["/silent"] = HANG
    actions = (f"Action: browser[open {web.url}/{path}]" for path in ("", "?again", "silent"))
    model, before = Script(cast(planner=plan(A="One", B="Two"), worker=in_turn(*actions))), processes()
    run_id = start(playground, model, strategy="plan-execute")
    until(lambda: [seen.path for seen in web.requests].count("/silent") == 2, 200)
    playground.stop(run_id)
    read = [step.output.content for step in steps_of(ended(playground, run_id), "tool") if step.output]
    assert [sum(had in page for page in read) for had in ("Had .", "Had a=1.")] == [2, 2]
    assert processes() <= before


@pytest.mark.slow
def test_it_works_styled_and_scripted_controls_and_waits_for_a_page_that_is_loading(home, web):
    web.pages |= {
        "/": '<meta http-equiv="refresh" content="1;url=/app">Redirecting...',
        "/app": """<p id="card" style="cursor: pointer">Loading&hellip;</p><script>
            setTimeout(() => card.innerHTML = "<b>Order</b>", 1000);
            card.addEventListener("click", () => location = "/form")</script>""",
        "/form": """<form method="post"><i id="n">Name</i><input name="n" aria-labelledby="n" required>
            <label><input type="radio" name="small" style="position: absolute; z-index: -1">Small</label>
            <input id="c" type="checkbox" name="agree" hidden><label for="c">Agree</label>
            <button><svg><title>Send</title></svg></button></form>""",
    }
    clicks = ("click Order", "click Send", "click Small", "click Agree", "type 1 Ada", "click 4")
    with closing(Playground(home, allow_irreversible=True)) as playground:
        read = pages(ended(playground, start(playground, browsing(f"open {web.url}", *clicks))))
    assert read[0].endswith("[1: button Order]") and "invalid" not in read[1]
    assert '[1: field Name = "", invalid: ' in read[2] and "[3: checkbox Agree, checked]" in read[4]
    assert web.posts == ["n=Ada&small=on&agree=on"]


def secured(site, file):
    """Has a site answer in HTTPS with a certificate of its own. Returns the digest of its public key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=site.test")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2099, 1, 1)
    )
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    file.write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    site._server.socket = context.wrap_socket(site._server.socket, server_side=True)
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(hashlib.sha256(public).digest()).decode()


@pytest.mark.slow
def test_an_https_page_opens_only_with_a_trusted_certificate(playground, web, monkeypatch, tmp_path):
    trusted, other = (Site(lambda *_: typed("text/html", b"Private words")) for _ in range(2))
    known, _ = secured(trusted, tmp_path / "a.pem"), secured(other, tmp_path / "b.pem")
    monkeypatch.setattr(
        chromium, "_FLAGS", (*chromium._FLAGS, f"--ignore-certificate-errors-spki-list={known}")
    )
    with trusted, other:
        model = browsing(*(f"open site.test:{one._server.server_port}" for one in (other, web, trusted)))
        untrusted, plain, read = pages(ended(playground, start(playground, model)))
    assert "certificate is not trusted" in untrusted and "may start with http://" in plain
    assert read.startswith("https://") and read.endswith("Private words")
