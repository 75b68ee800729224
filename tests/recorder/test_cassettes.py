"""Real exchanges with OpenAI and Anthropic, played through the recorder by a program and a provider."""

import gzip
import json
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import yaml

from playground.recorder.apis import api_at
from playground.service.bills import bill_of
from storage.originals import unpacked
from tests.analysis.test_bill import assert_adds_up
from tests.recorder.support import flags

PLAYER = """
    import pickle
    got = []
    for method, host, path, body in pickle.load(open("requests", "rb")):
        base = os.environ["ANTHROPIC_BASE_URL"] if "anthropic" in host else os.environ["OPENAI_BASE_URL"][:-3]
        request = urllib.request.Request(base + path, body or None, method=method)
        with urllib.request.urlopen(request) as reply:
            got.append((reply.headers["X-Request-Id"], reply.read()))
    pickle.dump(got, open("replies", "wb"))
"""


def body_of(part):
    body = part.get("body")
    body = json.dumps(part["parsed_body"]) if part.get("parsed_body") else body
    body = body["string"] if isinstance(body, dict) else body or ""
    return body if isinstance(body, bytes) else body.encode()


class Provider(BaseHTTPRequestHandler):
    def answer(self):
        seen = self.server.seen
        seen.append((self.command, self.path, self.rfile.read(int(self.headers["Content-Length"] or 0))))
        body = self.server.replies[self.command, self.path].pop(0)
        self.send_response(200)
        self.send_header("X-Request-Id", "as-sent")
        if body.startswith(gzip.compress(b"")[:2]):
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        for start in range(0, len(body), 997):
            self.wfile.write(body[start : start + 997])

    do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_real_exchanges_pass_unchanged_and_give_their_figures(programs, public_data, tmp_path):
    expected = json.loads((public_data / "logs/expected.json").read_text())
    files = sorted((public_data / "logs/cassettes").glob("*.yaml"))
    assert len(files) == 14
    command, store = programs.write(PLAYER), programs.playground.store
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        for file in files:
            requests, replies, server.seen, server.replies = [], [], [], {}
            for one in yaml.safe_load(file.read_text())["interactions"]:
                method, url = one["request"]["method"], urlsplit(one["request"]["uri"])
                path = url.path + f"?{url.query}" * bool(url.query)
                requests.append((method, url.netloc, path, body_of(one["request"])))
                replies.append(("as-sent", body_of(one["response"])))
                server.replies.setdefault((method, path), []).extend(
                    [replies[-1][1]] * (1 if api_at(method, path) else 2)
                )
            (tmp_path / "requests").write_bytes(pickle.dumps(requests))
            base_url = f"http://127.0.0.1:{server.server_port}" + "/v1" * ("anthropic" not in file.name)
            trace = programs.run(command, base_url=base_url)
            assert server.seen == [(method, path, body) for method, _, path, body in requests], file.name
            assert pickle.loads((tmp_path / "replies").read_bytes()) == replies, file.name  # noqa: S301

            run, wanted = trace.run, expected[f"cassettes/{file.name}"]
            asked = [entry.message.content for entry in trace.entries if entry.message.role == "user"]
            found = {
                name: getattr(run, name)
                for name in ("model_calls", "tool_calls", "input_tokens", "output_tokens")
            }
            found["cached_read_tokens"] = sum(
                step.usage.cached_tokens or 0 for step in trace.steps if step.usage
            )
            found |= {
                "user_turns": len(asked),
                "first_user": asked[0].strip()[:40],
                "last_assistant": run.answer[:40],
            }
            known = {name: value for name, value in found.items() if wanted[name] is not None}
            assert known == {name: wanted[name] for name in known}, file.name

            assert_adds_up(bill_of(store, [run.id]), [run])

            # Signatures and encrypted reasoning must come back whole, or a fork's next call is refused.
            assert not any(b"key hidden" in data for _, data in unpacked(store.originals.packed(run.id))), (
                file.name
            )
            again = programs.replay(trace)
            assert (again.run.error, again.run.answer, flags(again, "differs")) == (None, run.answer, []), (
                file.name
            )
            assert [step.output for step in again.steps] == [step.output for step in trace.steps], file.name
        server.shutdown()
