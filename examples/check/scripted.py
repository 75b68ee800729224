"""A server for the three APIs with no model behind it. Its replies are scripted for the shop's task."""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

from playground.parsing.loose_json import first
from playground.recorder.apis import api_at
from playground.recorder.apis.common import OWN_ID
from playground.recorder.replies import reply_pieces
from playground.recorder.requests import RequestReader
from storage.records import Message, ToolCall, Usage

MODEL = "scripted-shop"
TASK = "Refund orders 12 and 15"
REFUNDED = "I refunded 40 dollars."
REFUSED = "I refunded nothing."


def reply_to(messages: Sequence[Message], tools: Sequence[str]) -> Message:
    """Hands over if it can, looks both orders up at once, refunds the returned one, and says what it did."""
    text = "\n".join(message.content for message in messages)
    if "Refunded 40 dollars" in text or REFUNDED in text:
        return Message("assistant", REFUNDED)
    if "transfer_to_clerk" in tools:
        wanted: list[tuple[str, dict[str, int]]] = [("transfer_to_clerk", {})]
    elif tools and "Order 15: " not in text:
        wanted = [("look_up_order", {"order": 12}), ("look_up_order", {"order": 15})]
    elif returned := re.search(r"Order (\d+): [\w ]+, paid (\d+) dollars, returned", text):
        wanted = [("refund", {"order": int(returned[1]), "dollars": int(returned[2])})]
    else:
        return Message("assistant", REFUSED)
    calls = (ToolCall(name, json.dumps(given), f"call_{uuid4().hex[:8]}") for name, given in wanted)
    return Message("assistant", calls=tuple(calls))


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reader = RequestReader()
        self.held: dict[str, int] = {}
        """The tokens up to the end of each reply, by its id."""
        self.billed: list[tuple[int, int]] = []
        """The input and output tokens of each call."""


@contextmanager
def scripted_model() -> Iterator[ScriptedServer]:
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not (api := api_at("POST", self.path)):
            self.send_error(404)
            return
        if OWN_ID.encode() in body:
            self.send_error(400, "The request names an id that this server never gave")
            return
        request = self.server.reader.read(api, body)
        reply = reply_to(request.messages, [tool.name for tool in request.tools])
        held = self.server.held.get(first(request.fields, "thread.previous_message_id"), 0)
        usage = Usage(
            held + len(json.dumps(request.items) if held else body) // 4, 10 + 10 * len(reply.calls)
        )
        self.server.billed.append((usage.input_tokens, usage.output_tokens))
        written = json.dumps(api.response(request.fields, reply, usage, False)).replace(OWN_ID, "")
        response = json.loads(written)
        # A later request may refer to this reply, or to its items, by id.
        self.server.reader.remember(request, response, reply_pieces(api, response))
        self.server.held[response["id"]] = usage.input_tokens + usage.output_tokens
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.streams else "application/json")
        self.end_headers()
        self.wfile.writelines(api.events(request.fields, response) if request.streams else [written.encode()])

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: the check prints its own lines."""
