"""One small run in each format: a question, a call of `add`, its result and the answer."""

import io
import json
import sys

from playground.traces.import_file import import_file

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

TASK, ANSWER = "What is 2+3? Café", "It is 5."
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "add", "description": "Adds.", "parameters": SCHEMA}}]


def asking(*ids, name="add"):
    calls = [{"id": id, "type": "function", "function": {"name": name, "arguments": '{"a":2}'}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def at(second):
    return f"2026-01-02T03:04:{second:02}Z"


USER, REPLY = {"role": "user", "content": TASK}, {"role": "assistant", "content": ANSWER}
CHAT = [USER, asking("c1"), result("c1", "5"), REPLY]
OPENAI = {"model": "m", "messages": CHAT, "tools": TOOLS}
ANTHROPIC = {
    "model": "m",
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [{"name": "add", "description": "Adds.", "input_schema": SCHEMA}],
    "messages": [
        USER,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 2}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "5"}]},
        REPLY,
    ],
}
ATIF = {
    "schema_version": "ATIF-v1.7",
    "agent": {"name": "adder", "model_name": "m", "tool_definitions": TOOLS},
    "steps": [
        {"source": "user", "message": TASK, "timestamp": at(0)},
        {
            "source": "agent",
            "message": "",
            "tool_calls": [{"tool_call_id": "c1", "function_name": "add", "arguments": {"a": 2}}],
            "observation": {"results": [{"source_call_id": "c1", "content": "5"}]},
            "metrics": {"prompt_tokens": 10, "completion_tokens": 2, "cached_tokens": 4},
        },
        {"source": "agent", "message": ANSWER, "metrics": {"prompt_tokens": 20, "completion_tokens": 3}},
    ],
}

_ASKED = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "c1", "function": "add", "arguments": {"a": 2}}],
}
HEADER = {"version": 2, "eval": {"task": "sums", "model": "m", "run_id": "r", "created": at(0)}}
SAMPLE = {
    "id": 1,
    "epoch": 1,
    "input": TASK,
    "target": ["5", "five"],
    "scores": {"match": {"value": "C"}},
    "output": {"choices": [{"message": REPLY}]},
    "attachments": {"k": TASK},
    "events_data": {
        "messages": [
            {"role": "user", "content": "attachment://k"},
            _ASKED,
            result("c1", "5") | {"function": "add"},
        ]
    },
    "events": [
        {"event": "span_begin", "id": "a/b", "type": "solver", "name": "generate", "timestamp": at(0)},
        {
            "event": "model",
            "span_id": "a/b",
            "model": "m",
            "timestamp": at(1),
            "completed": at(2),
            "input": [],
            "input_refs": [[0, 1]],
            "tools": [TOOLS[0]["function"]],
            "output": {
                "choices": [{"message": _ASKED}],
                "usage": {
                    "input_tokens": 6,
                    "input_tokens_cache_read": 4,
                    "output_tokens": 2,
                    "total_tokens": 12,
                },
            },
        },
        {
            "event": "tool",
            "span_id": "a/b",
            "id": "c1",
            "function": "add",
            "arguments": {"a": 2},
            "result": 5,
        },
        {
            "event": "model",
            "span_id": "a/b",
            "model": "m",
            "input_refs": [[0, 2], [2, 3]],
            "output": {"choices": [{"message": REPLY}], "usage": {"input_tokens": 20, "output_tokens": 3}},
        },
        {"event": "span_end", "id": "a/b", "timestamp": at(5)},
    ],
}
INSPECT = HEADER | {"samples": [SAMPLE]}


def observation(id, kind, second, given, returned, parent="top", **more):
    texts = {"input": json.dumps(given), "output": json.dumps(returned)}
    own = {"id": id, "traceId": "t", "type": kind, "name": id, "parentObservationId": parent}
    return own | {"startTime": at(second), "endTime": at(second + 1)} | texts | more


OBSERVATIONS = [
    observation("second", "GENERATION", 3, CHAT[:3], REPLY, model="m", usage={"input": 20, "output": 3}),
    observation("add", "TOOL", 2, {"a": 2}, 5),
    observation(
        *("first", "GENERATION", 1, {"messages": CHAT[:1], "tools": TOOLS}, CHAT[1]),
        model="m",
        usageDetails={"input": 6, "input_cache_read": 4, "output": 2, "total": 12},
    ),
    observation("top", "SPAN", 0, TASK, ANSWER, parent=None),
]
LANGFUSE = {
    "trace": {"id": "t", "name": "sums", "timestamp": at(0), "observations": OBSERVATIONS},
    "observations": OBSERVATIONS,
}


def serialised(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


def smith(id, kind, second, given, returned, parent="top", **more):
    times = {"start_time": at(second)[:-1], "end_time": at(second + 1)[:-1]}
    own = {"id": id, "name": id, "run_type": kind, "parent_run_id": parent}
    return own | times | {"inputs": given, "outputs": returned} | more


_CHAIN = [
    serialised("HumanMessage", content=TASK),
    serialised("AIMessage", content="", tool_calls=[{"name": "add", "args": {"a": 2}, "id": "c1"}]),
    serialised("ToolMessage", content="5", tool_call_id="c1"),
]
LANGSMITH = [
    smith(
        *("first", "llm", 1, {"messages": [_CHAIN[:1]]}, {"generations": [[{"message": _CHAIN[1]}]]}),
        prompt_tokens="10",
        completion_tokens=2,
        total_cost="0.25",
        extra={"invocation_params": {"model": "m", "tools": TOOLS}},
    ),
    smith("add", "tool", 2, {"a": 2}, {"output": _CHAIN[2]}),
    smith(
        *("second", "llm", 3, {"messages": CHAT[:3], "model": "m"}),
        {"choices": [{"message": REPLY}], "usage": {"prompt_tokens": 20, "completion_tokens": 3}},
    ),
    smith(
        "top", "chain", 0, {"input": TASK}, {"output": ANSWER}, None, prompt_tokens=30, completion_tokens=5
    ),
]
FILES = {
    "OpenAI messages": OPENAI,
    "Anthropic messages": ANTHROPIC,
    "ATIF": ATIF,
    "Inspect": INSPECT,
    "Langfuse": LANGFUSE,
    "LangSmith": LANGSMITH,
}


def encoded(document):
    return document if isinstance(document, bytes) else json.dumps(document).encode()


def lines(documents):
    return b"".join(encoded(document) + b"\n" for document in documents)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, document in members.items():
            archive.writestr(name, encoded(document))
    return data.getvalue()


def take(store, document, name="runs.json"):
    *_, last = import_file(store, name, encoded(document))
    return last.result


def traces(store, document):
    return [store.trace(run_id) for run_id in take(store, document).stored]


def said(trace):
    return [entry.message for entry in trace.entries if entry.position >= 0]
