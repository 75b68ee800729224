"""An agent that knows nothing of the recorder, and starts quickly since it needs no library.

Its variables: API picks the API, STAMP puts a new id in each system prompt, ORDER is what its tool finds,
EXTRA_TOOL offers one more tool, CHAINED leaves the history to the provider, and LOG names a file that gets a
line for each tool that runs.
"""

import json
import os
import sys
import uuid
from urllib.request import Request, urlopen

API = os.environ.get("API", "chat")
NAMES = ["get_order", "refund_order", *os.environ.get("EXTRA_TOOL", "").split()]
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}


def post(path, body):
    base = os.environ["ANTHROPIC_BASE_URL" if API == "anthropic" else "OPENAI_BASE_URL"]
    key = os.environ.get("ANTHROPIC_API_KEY" if API == "anthropic" else "OPENAI_API_KEY", "")
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    with urlopen(Request(base + path, json.dumps({"model": "shop-1", **body}).encode(), headers)) as reply:
        return json.load(reply)


def system():
    return "You run a shop." + f" Request {uuid.uuid4()}." * bool(os.environ.get("STAMP"))


def tool(name, arguments):
    if log := os.environ.get("LOG"):
        with open(log, "a") as file:  # noqa: PTH123
            print(name, file=file)
    return os.environ.get("ORDER", "Order 12: a lamp") if name == "get_order" else "Refunded"


def chat(history):
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in NAMES]
    body = {"messages": [{"role": "system", "content": system()}, *history], "tools": tools}
    history.append(reply := post("/chat/completions", body)["choices"][0]["message"])
    for call in reply.get("tool_calls") or ():
        history.append({"role": "tool", "tool_call_id": call["id"], "content": tool(**call["function"])})
    return None if reply.get("tool_calls") else reply["content"]


def responses(history, chained={}):  # noqa: B006
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES]
    reply = post("/responses", {"instructions": system(), "input": history, "tools": tools, **chained})
    history += reply["output"]
    if os.environ.get("CHAINED"):
        history.clear()
        chained["previous_response_id"] = reply["id"]
    calls = [item for item in reply["output"] if item["type"] == "function_call"]
    for call in calls:
        result = tool(call["name"], call["arguments"])
        history.append({"type": "function_call_output", "call_id": call["call_id"], "output": result})
    return None if calls else reply["output"][-1]["content"][0]["text"]


def anthropic(history, thread={"type": "create"}):  # noqa: B006
    tools = [{"name": name, "input_schema": SCHEMA} for name in NAMES]
    opening = {"system": system(), "tools": tools} if thread["type"] == "create" else {}
    chained = {"thread": thread} if os.environ.get("CHAINED") else {}
    reply = post("/v1/messages", {"messages": history, **opening, **chained})
    history.append({"role": "assistant", "content": (blocks := reply["content"])})
    if chained:
        history.clear()
        thread |= {"type": "continue", "previous_message_id": reply["id"]}
    results = [
        {"type": "tool_result", "tool_use_id": block["id"], "content": tool(block["name"], block["input"])}
        for block in blocks
        if block["type"] == "tool_use"
    ]
    if results:
        history.append({"role": "user", "content": results})
    return None if results else blocks[-1]["text"]


if __name__ == "__main__":
    history = []
    for task in sys.argv[1:] or sys.stdin:
        history.append({"role": "user", "content": task.strip()})
        while (answer := globals()[API](history)) is None:
            pass
        print(f"Agent: {answer}", flush=True)
