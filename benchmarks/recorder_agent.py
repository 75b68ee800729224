"""The agent of benchmarks/recorder.py. It makes every call twice: through the recorder, and directly.

python recorder_agent.py API CALLS DIRECT_URL
It prints the seconds to the first token of each pair. It imports no client, so that twenty start quickly.
"""

import json
import os
import random
import sys
import time
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

PATHS = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/v1/messages"}
TOOL, SAID = "read_page", "I will read the next page."
RESULT_WORDS = 100
WORDS = ("the", "harbour", "cargo", "of", "tonnes", "arrived", "and", "ledger", "in", "spring")


def turn(api: str, number: int, result: str) -> list[dict[str, Any]]:
    """Returns the items that the provider's reply to a call, and its tool's result, add to the history."""
    id, arguments = f"call_{number}", {"page": number}
    function = {"name": TOOL, "arguments": json.dumps(arguments)}
    if api == "chat":
        call = {"id": id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": SAID, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": result},
        ]
    if api == "responses":
        return [
            {"role": "assistant", "content": SAID},
            {"type": "function_call", "call_id": id} | function,
            {"type": "function_call_output", "call_id": id, "output": result},
        ]
    used = {"type": "tool_use", "id": id, "name": TOOL, "input": arguments}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": SAID}, used]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
    ]


def opening(api: str) -> str:
    """Returns a request up to the end of its first message."""
    schema = {"type": "object", "properties": {"page": {"type": "integer"}}}
    tool = {
        "chat": {"type": "function", "function": {"name": TOOL, "parameters": schema}},
        "responses": {"type": "function", "name": TOOL, "parameters": schema},
        "anthropic": {"name": TOOL, "input_schema": schema},
    }[api]
    items = {"input" if api == "responses" else "messages": [{"role": "user", "content": "Read the book."}]}
    return json.dumps({"model": "script", "stream": True, "tools": [tool]} | items).removesuffix("]}")


def seconds_to_first_token(connection: HTTPConnection, path: str, body: bytes, number: int) -> float:
    began = time.perf_counter()
    connection.request("POST", path, body, {"Content-Type": "application/json", "X-Call": str(number)})
    response, received = connection.getresponse(), b""
    while SAID.encode() not in received:
        if not (piece := response.read1()):
            sys.exit(f"Call {number} got no token: {response.status} {received!r}")
        received += piece
    seconds = time.perf_counter() - began
    response.read()
    return seconds


def main(api: str, calls: int, direct: str) -> None:
    recorder = os.environ["ANTHROPIC_BASE_URL" if api == "anthropic" else "OPENAI_BASE_URL"]
    ways = [(HTTPConnection(url.netloc), url.path + PATHS[api]) for url in map(urlsplit, (recorder, direct))]
    text, draw, pairs = opening(api), random.Random(os.getpid()), []
    for number in range(calls):
        body, pair = f"{text}]}}".encode(), [0.0, 0.0]
        for way in draw.sample((0, 1), 2):
            pair[way] = seconds_to_first_token(*ways[way], body, number)
        pairs.append(pair)
        result = " ".join(draw.choices(WORDS, k=RESULT_WORDS))
        text += "".join(f", {json.dumps(item)}" for item in turn(api, number, result))
    print(json.dumps(pairs))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
