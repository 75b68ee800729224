"""A model hub on 127.0.0.1 with one tiny model of random weights, for testing downloads."""

import hashlib
import json
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np

COMMIT = "a" * 40
WIDTH, WORDS = 64, 49152


def tiny_model(tokenizer_folder):
    """File names and their bytes: a one-layer Llama with another model's tokenizer."""
    shapes = {"embed_tokens": (WORDS, WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    header, data, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(0, 0.1, shape).astype("<f4").tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += values
    head = json.dumps(header).encode()
    head += b" " * (-len(head) % 8)
    config = json.loads((tokenizer_folder / "config.json").read_bytes())
    config |= {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    return {
        name: (tokenizer_folder / name).read_bytes() for name in ("tokenizer.json", "tokenizer_config.json")
    } | {
        "config.json": json.dumps(config).encode(),
        "model.safetensors": struct.pack("<Q", len(head)) + head + data,
        "onnx/model.onnx": b"not wanted",
    }


@contextmanager
def hub(files):
    """Serves `files` as test/tiny. While `stall` is true, the weights stop short of their end."""
    state = SimpleNamespace(stall=False, fetched=[])
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition("/resolve/")[2].partition("/")[2]
            if "test/tiny" not in self.path:
                return self.send_error(404)
            if "/tree/" in self.path:
                listing = [
                    {"type": "file", "path": n, "size": len(b), "oid": etag(b)} for n, b in files.items()
                ]
                body = json.dumps(listing).encode()
            elif not name:
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "test/tiny", "sha": COMMIT, "siblings": siblings}).encode()
            else:
                body = files[name]
            self.send_response(200)
            for header in {"Content-Length": len(body), "ETag": etag(body), "X-Repo-Commit": COMMIT}.items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                state.fetched.append(name)
                stalled = state.stall and name == "model.safetensors"
                self.wfile.write(body[:-1000] if stalled else body)
                if stalled:
                    closing.wait()

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    def etag(body):
        return hashlib.sha1(body).hexdigest()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield state
        finally:
            closing.set()
            server.shutdown()
