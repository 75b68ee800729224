"""A model hub on 127.0.0.1, for testing downloads. Like the real one, it redirects to large files."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

from playground.models import downloads

COMMIT = "a" * 40


def is_large(name):
    return name.endswith((".safetensors", ".gguf", ".onnx"))


def checksum(name, body):
    return (
        hashlib.sha256(body) if is_large(name) else hashlib.sha1(b"blob %d\0" % len(body) + body)
    ).hexdigest()


@contextmanager
def hub(files):
    """Serves `files` as test/tiny. The faults that a test may set on the result apply to large files."""
    state = SimpleNamespace(
        repositories={"test/tiny": files},
        refused={},  # A repository or file name, and the status for it.
        lists=True,
        ranges=True,
        stall=False,  # Sends half of what is asked for, and then nothing.
        cut_after=None,  # Closes each connection after so many bytes.
        damage=False,
        checksum=checksum,
        fetched=[],
        sent=[],  # The first byte and the length of each transfer.
        tokens=[],  # The Authorization header of each transfer.
    )
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(self.path).partition("?")[0].removeprefix("/api/models")
            _, owner, model, action, _, name = [*path.split("/", 5), ""][:6]
            files = state.repositories.get(f"{owner}/{model}")
            if status := state.refused.get(f"{owner}/{model}") or (files is None and 401):
                return self.answer(status)
            if action == "tree" and state.lists:
                listing = [
                    {"type": "file", "path": n, "size": len(b), "oid": COMMIT} for n, b in files.items()
                ]
                return self.answer(200, json.dumps(listing).encode())
            if name not in files:
                return self.answer(404)
            body, etag = files[name], f'"{state.checksum(name, files[name])}"'
            if action == "storage":
                return (
                    self.answer(state.refused[name]) if name in state.refused else self.transfer(name, body)
                )
            if is_large(name):
                place = f"{storage}{self.path.replace('/resolve/', '/storage/')}"
                return self.answer(302, Location=place, X_Linked_Etag=etag, X_Linked_Size=len(body))
            state.fetched += [name] * (self.command == "GET")
            return self.answer(200, body, ETag=etag)

        do_HEAD = do_GET

        def answer(self, status, body=b"", limit=None, **headers):
            self.send_response(status)
            for name, value in {"Content_Length": len(body), "X_Repo_Commit": COMMIT, **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[:limit])

        def transfer(self, name, body):
            wanted = state.ranges and self.headers["Range"]
            start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
            body = (body[:-1] + bytes([body[-1] ^ 1]) if state.damage else body)[start:]
            limit = len(body) // 2 if (stall := state.stall) else state.cut_after
            state.fetched.append(name)
            state.sent.append((start, len(body[:limit])))
            state.tokens.append(self.headers["Authorization"])
            self.answer(206 if wanted else 200, body, limit)
            if stall:
                closing.wait()

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as back,
    ):
        state.url, storage = (f"http://127.0.0.1:{server.server_port}" for server in (front, back))
        for server in (front, back):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            closing.set()
            for server in (front, back):
                server.shutdown()


@contextmanager
def only_hub(files, monkeypatch, folder):
    """Serves `files`, and points the product at that hub and at an empty cache."""
    with hub(files) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(folder / "hf"))
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        monkeypatch.setenv("PLAYGROUND_CACHE", str(folder / "cache"))
        monkeypatch.setattr(downloads, "MAX_NOTICE_SECONDS", 0)
        monkeypatch.setattr(downloads, "RETRY_SECONDS", 0)
        yield server
