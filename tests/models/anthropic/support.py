"""Replies in the form of Anthropic's Messages API, and a stand-in that keeps that API's rules."""

import hashlib
import json
import re
import threading

from tests.loopback import Response, plain, stream


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def text(words):
    return {"type": "text", "text": words}


def thought(words="Hm.", signature="c2lnbmVk"):
    return {"type": "thinking", "thinking": words, "signature": signature}


def use(name, arguments, id="toolu_1"):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def events(*blocks, finish=None, usage=None):
    """The parts of a well-formed stream. The last three end the block, give the stop reason, and stop."""
    usage = {"input_tokens": 20, "output_tokens": 9} | (usage or {})
    parts = [event("message_start", message={"content": [], "usage": usage | {"output_tokens": 1}})]
    for index, block in enumerate(blocks):
        match block["type"]:
            case "text":
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
            case "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
            case "tool_use":
                whole = json.dumps(block["input"]) if block["input"] else ""
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in (whole[:5], whole[5:])]
            case _:
                empty, deltas = {}, []
        parts += [event("content_block_start", index=index, content_block=block | empty), event("ping")]
        parts += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
        parts += [event("content_block_stop", index=index)]
    finish = finish or ("tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn")
    ending = {"delta": {"stop_reason": finish}, "usage": {"output_tokens": usage["output_tokens"]}}
    return [*parts, event("message_delta", **ending), event("message_stop")]


def says(*blocks, **ending):
    return stream(*events(*(text(b) if isinstance(b, str) else b for b in blocks), **ending))


def refusal(message, status=400, kind="invalid_request_error"):
    return plain({"type": "error", "error": {"type": kind, "message": message}}, status)


def blocks_of(body, *kinds):
    return [block for turn in body["messages"] for block in turn["content"] if block["type"] in kinds]


def broken_rule(body):
    """Names a rule of the API that the request breaks, if any."""
    turns = body["messages"]
    if [turn["role"] for turn in turns] != ["user", "assistant"] * (len(turns) // 2) + ["user"]:
        return "roles must alternate, from user to user"
    if not all(block["text"].strip() for block in [*body.get("system", ()), *blocks_of(body, "text")]):
        return "text content blocks must be non-empty"
    ids = [block["id"] for block in blocks_of(body, "tool_use")]
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[\w-]+", id, re.A) for id in ids):
        return "tool_use ids must be unique and plain"
    if [block["tool_use_id"] for block in blocks_of(body, "tool_result")] != ids:
        return "each tool_use needs one tool_result"
    for reply, after in zip(turns[1::2], turns[2::2], strict=True):
        called = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        if [block.get("tool_use_id") for block in after["content"][: len(called)]] != called:
            return "tool_result blocks must come immediately after"
        if "thinking" in reply["content"][-1]["type"]:
            return "the final block cannot be thinking"
    if json.dumps(body).count('"cache_control"') > 4:
        return "a maximum of 4 blocks with cache_control"
    thinking = body.get("thinking", {"type": "disabled"})
    if body.get("temperature", 1) > 1 or (body.get("temperature", 1) != 1 and thinking["type"] != "disabled"):
        return "temperature is out of range"
    if (
        not thinking.get("budget_tokens", 1024) >= 1024
        or thinking.get("budget_tokens", 0) >= body["max_tokens"]
    ):
        return "budget_tokens is out of range"
    return None


class Claude:
    """Answers with the blocks of `reply(body)`, and keeps the API's rules, signatures and cache.

    A signature covers the model and all before it. Four characters count as a token.
    """

    def __init__(self, reply, before_reply=lambda: None):
        self._reply, self._before_reply = reply, before_reply
        self._cache, self._lock = set(), threading.Lock()

    def __call__(self, body):
        if rule := broken_rule(body):
            return refusal(rule)
        digest, size, prefixes, turn_start = body["model"], 0, [], None
        placed = [("", block) for block in (*body.get("tools", ()), *body.get("system", ()))]
        for role, block in [*placed, *((t["role"], b) for t in body["messages"] for b in t["content"])]:
            turn_start = (turn_start or digest) if role == "assistant" else None
            if block.get("type") == "thinking" and block != thought(block["thinking"], turn_start):
                return refusal(
                    "Invalid `signature` in `thinking` block. It is bound to a different conversation."
                )
            content = json.dumps({name: block[name] for name in block if name != "cache_control"})
            digest, size = hashlib.sha256((digest + content).encode()).hexdigest(), size + len(content) // 4
            prefixes.append((digest, size, "cache_control" in block))
        marks = [at for at, (_, tokens, marked) in enumerate(prefixes) if marked and tokens >= 512]
        with self._lock:
            near = (prefix for at in marks for prefix in prefixes[max(at - 19, 0) : at + 1])
            read = max((tokens for key, tokens, _ in near if key in self._cache), default=0)
        written = max((prefixes[at][1] for at in marks), default=0) - read
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        reply = [b | {"signature": digest} if b["type"] == "thinking" else b for b in self._reply(body)]

        def parts():
            self._before_reply()
            with self._lock:
                self._cache.update(prefixes[at][0] for at in marks)
            yield from events(*reply, usage=usage | {"input_tokens": size - read - written})

        return Response(parts())
