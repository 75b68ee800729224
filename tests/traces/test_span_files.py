"""Jaeger's, MLflow's and the OpenTelemetry SDK's files, and the conventions of Monocle and any-agent."""

import base64
import json
import random
from datetime import UTC, datetime

import pytest

from playground.errors import UsageError
from playground.traces.import_file import Imported, import_file
from playground.traces.originals import load_originals, original_text
from tests.traces.files import encoded, lines, take, traces
from tests.traces.test_importers import mutated, read_or_refused

TRACE, START = 0xAB << 100, 1_750_000_000
ASKED = [{"role": "user", "content": "What is 2 + 3?"}]
SPANS = [
    (1, None, "invoke_agent adder", {"gen_ai.operation.name": "invoke_agent", "session.id": "s1"}),
    (
        *(2, 1, "chat"),
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(ASKED),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": "5"}]),
            "gen_ai.usage.input_tokens": 12,
            "gen_ai.usage.output_tokens": 3,
        },
    ),
    (3, 1, "execute_tool log", {"gen_ai.operation.name": "execute_tool", "mlflow.spanType": '"TOOL"'}),
]
FAILING, CAUSE = 3, "Disk full"


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def sdk_span(id, parent, name, attributes, events=()):
    return {
        "name": name,
        "context": {"trace_id": f"0x{TRACE:032x}", "span_id": f"0x{id:016x}", "trace_state": "[]"},
        "kind": "SpanKind.INTERNAL",
        "parent_id": parent and f"0x{parent:016x}",
        "start_time": iso(id),
        "end_time": iso(id + 0.5 if parent else 50),
        "status": {"status_code": "ERROR", "description": CAUSE} if id == FAILING else {"status_code": "OK"},
        "attributes": attributes,
        "events": [{"name": name, "timestamp": iso(id), "attributes": body} for name, body in events],
        "resource": {"attributes": {"service.name": "adder"}},
    }


def printed_span(id, parent, name, attributes):
    return sdk_span(id, parent, name, {k: v for k, v in attributes.items() if not k.startswith("mlflow")})


def times(id, parent):
    return (START + id) * 10**9, (START + id) * 10**9 + 5 * 10**8 if parent else (START + 50) * 10**9


def any_agent_span(id, parent, name, attributes):
    ids = {"context": {"trace_id": TRACE, "span_id": id}, "parent": {"trace_id": None, "span_id": parent}}
    span = printed_span(id, parent, name, attributes) | ids | {"parent_id": None}
    span["status"]["status_code"] = span["status"]["status_code"].lower()
    return span | dict(zip(("start_time", "end_time"), times(id, parent), strict=True))


def jaeger_span(id, parent, name, attributes):
    start, end = times(id, parent)
    tags = attributes | ({"error": True, "otel.status_description": CAUSE} if id == FAILING else {})
    links = [{"refType": "FOLLOWS_FROM", "traceID": "f" * 32, "spanID": "9"}]
    return {
        "traceID": f"{TRACE:x}",
        "spanID": f"{id:x}",
        "operationName": name,
        "references": links
        + [{"refType": "CHILD_OF", "traceID": f"{TRACE:x}", "spanID": "1"}] * bool(parent),
        "startTime": start // 1000,
        "duration": (end - start) // 1000,
        "tags": [{"key": key, "value": value} for key, value in tags.items()],
        "processID": "p1",
    }


def mlflow_span(id, parent, name, attributes, version):
    def b64(number, size):
        return number and base64.b64encode(number.to_bytes(size)).decode()

    start, end = times(id, parent)
    attributes = {key: value for key, value in attributes.items() if key != "session.id"}
    attributes["mlflow.traceRequestId"] = '"tr-1"'
    code, message = ("ERROR", CAUSE) if id == FAILING else ("OK", "")
    if version == "2":
        ids = {key: sdk_span(id, parent, name, {})[key] for key in ("name", "context", "parent_id")}
        rest = {"start_time": start, "end_time": end, "status_code": code, "status_message": message}
        return ids | rest | {"attributes": attributes}
    span = {"name": name, "start_time_unix_nano": start, "end_time_unix_nano": end, "attributes": attributes}
    span |= {"trace_id": b64(TRACE, 16), "span_id": b64(id, 8), "parent_span_id": b64(parent, 8)}
    span["status"] = {"code": f"STATUS_CODE_{code}", "message": message}
    if version == "3.5.0":
        span |= {"trace_id": f"tr-{TRACE:032x}", "span_id": f"{id:016x}"}
        span |= {"parent_span_id": parent and f"{parent:016x}", "status": {"code": code, "message": message}}
    if version == "rest":
        span["attributes"] = [{"key": k, "value": {"string_value": str(v)}} for k, v in attributes.items()]
    return span


def mlflow_spans(version):
    return [mlflow_span(*span, version) for span in SPANS]


PRINTED = [printed_span(*span) for span in reversed(SPANS)]
CONSOLE = "\n".join(json.dumps(span, indent=4) for span in PRINTED)
JAEGER = {"spans": [jaeger_span(*span) for span in SPANS], "processes": {"p1": {"serviceName": "adder"}}}
SESSION = {"mlflow.trace.session": "s1"}
FILES = {
    "an array": PRINTED,
    "lines": lines(PRINTED),
    "the console": CONSOLE.encode(),
    "the console, by PowerShell": CONSOLE.replace("\n", "\r\n").encode("utf-16"),
    "any-agent": {"spans": [any_agent_span(*span) for span in SPANS]},
    "Jaeger": {"data": [JAEGER], "errors": None},
    "one trace of Jaeger's": JAEGER,
    "MLflow 2": {"info": {"request_metadata": SESSION}, "data": {"spans": mlflow_spans("2")}},
    "MLflow 3": {"info": {"trace_metadata": SESSION}, "data": {"spans": mlflow_spans("3")}},
    "MLflow 3.5.0": {
        "traces": [{"info": {"trace_metadata": SESSION}, "data": {"spans": mlflow_spans("3.5.0")}}]
    },
    "MLflow's table": [{"trace": "{}", "trace_metadata": SESSION, "spans": mlflow_spans("3")}],
    "MLflow's API": {"trace": {"trace_info": {"trace_metadata": SESSION}, "spans": mlflow_spans("rest")}},
}


@pytest.mark.parametrize("shape", FILES)
def test_every_shape_of_the_same_spans_gives_the_same_run(store, shape):
    (trace,) = traces(store, FILES[shape])
    run, root = trace.run, f"{1:016x}"
    assert (run.id, run.thread, run.task, run.answer) == (f"{TRACE:032x}", "s1", "What is 2 + 3?", "5")
    assert (run.input_tokens, run.output_tokens, run.created, run.seconds) == (12, 3, START + 1, 49)
    assert [(step.name, step.parent_id, step.error) for step in trace.steps] == [
        ("adder", None, None),
        ("chat", root, None),
        ("log", root, CAUSE),
    ]
    assert take(store, FILES[shape]) == Imported((), 1)
    assert run.source == next((one for one in ("Jaeger", "MLflow") if one in shape), "OpenTelemetry SDK")
    assert json.loads(original_text(run, load_originals(store, run.id)[root]))["spanId"] == root


def test_what_a_program_printed_between_its_spans_is_counted_and_the_rest_comes_later(store):
    first, second, root = (json.dumps(span, indent=4) for span in PRINTED)
    text = f'Starting\n{first}\n{{not JSON}}\n{{"type": "metric"}}\n{second}\n{root}'
    *_, last = import_file(store, "out.txt", text[:-30].encode())
    assert last.phrase == (
        "out.txt: imported 1 run. Skipped 3 lines that are half-written or damaged and "
        "1 record of an unknown type (metric)."
    )
    assert len(store.trace(last.result.stored[0]).steps) == 2
    (trace,) = traces(store, text.encode())
    assert len(trace.steps) == 3


def test_any_cut_of_a_file_of_spans_keeps_the_whole_ones(store):
    data = lines(printed_span(id, 1, "é" * 9, {}) for id in range(4, 8)).replace(b"\\u00e9", "é".encode())
    for cut in sorted(random.Random(0).sample(range(1, len(data)), 40)):
        if whole := (data[:cut] + b"\n").count(b"}}}\n"):
            take(store, data[:cut])
            assert len(store.trace(f"{TRACE:032x}").steps) == whole
        else:
            with pytest.raises(UsageError, match="cut off"):
                take(store, data[:cut])


def monocle(id, parent, kind, given=None, returned=None, entities=(), **metadata):
    attributes = {"span.type": kind, "monocle_apptrace.version": "0.6.0", "scope.agentic.session": "s2"}
    for place, (type, name) in enumerate(entities, 1):
        attributes |= {f"entity.{place}.type": type, f"entity.{place}.name": name}
    events = [
        ("data.input", {"input": given}),
        ("data.output", {"response": returned}),
        ("metadata", metadata),
    ]
    return sdk_span(id, parent, kind, attributes, events if given else ())


CALL = {"name": "add", "args": {"a": 2}, "id": "c1"}
NAMED = {"tool_name": "add", "tool_arguments": '{"a": 2}', "tool_id": "c1"}
REPEATED = {"tool_function": "add", "tool_arguments": '{"a": 2}'}
DIALECTS = {
    "LangChain": ({"ai": CALL}, [{"ai": json.dumps([CALL])}, {"tool": "5"}]),
    "Responses": ({"tools": [NAMED]}, [REPEATED | {"call_id": "c1"}, {"call_id": "c1", "output": "5"}]),
    "Chat Completions": ({"assistant": [NAMED]}, [{"assistant": [json.dumps(REPEATED)]}, {"tool": "5"}]),
    "Anthropic": (
        {"tools": [NAMED]},
        [
            {"assistant": [{"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 2}}]},
            {"user": [{"type": "tool_result", "tool_use_id": "c1", "content": "5"}]},
        ],
    ),
}


def monocle_run(dialect):
    reply, history = DIALECTS[dialect]
    prompt = [json.dumps(message) for message in ({"system": "Add."}, {"user": "2 + 3?"}, *history)]
    model, tool = [("inference.openai", ""), ("model.llm.m", "m")], [("tool.mcp", "add")]
    return [
        monocle(1, None, "agentic.invocation", ["2 + 3?"], "It is 5.", [("agent.any", "adder")]),
        monocle(4, 1, "inference.framework", prompt[:2], json.dumps(reply), model, prompt_tokens=10),
        monocle(5, 4, "inference.modelapi"),
        monocle(6, 1, "agentic.tool.invocation", "{'a': 2}", "5", tool),
        monocle(7, 6, "agentic.mcp.invocation", ['{"a": 2}'], "5", tool),
        monocle(8, 1, "inference", prompt, '{"assistant": "It is 5."}', model, prompt_tokens=20),
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_monocle_gives_each_call_once_and_one_conversation(store, dialect):
    (trace,) = traces(store, monocle_run(dialect))
    run = trace.run
    assert (run.model_calls, run.tool_calls, run.input_tokens, run.model, run.gap) == (2, 1, 30, "m", "")
    assert (run.task, run.answer, run.thread) == ("2 + 3?", "It is 5.", "s2")
    assert [
        (entry.conversation, entry.position, entry.message.role, entry.step) for entry in trace.entries
    ] == [
        ("c0", 0, "system", None),
        ("c0", 1, "user", None),
        ("c0", 2, "assistant", 2),
        ("c0", 3, "tool", 3),
        ("c0", 4, "assistant", 4),
    ]


@pytest.mark.parametrize(("provider", "sent"), [("anthropic", 130), ("openai", 100)])
def test_monocles_input_leaves_out_the_cache_only_for_anthropic(store, provider, sent):
    counts = {
        "prompt_tokens": 100,
        "completion_tokens": 5,
        "total_tokens": 105,
        "cache_read_input_tokens": 30,
    }
    (trace,) = traces(
        store, monocle(1, None, "inference", "Hi", "Yes", [(f"inference.{provider}", "")], **counts)
    )
    assert (trace.run.input_tokens, trace.steps[0].usage.cached_tokens) == (sent, 30)


def test_any_agent_gives_its_calls_and_cost_and_says_which_prompts_it_lacks(store):
    call = {"gen_ai.operation.name": "call_llm", "gen_ai.usage.input_tokens": 9}
    call |= {"gen_ai.usage.input_cost": 0.25, "gen_ai.usage.output_cost": 0.5}
    asked = json.dumps([{"tool.name": "add", "tool.args": '{"a": 2}'}])
    tool = {"gen_ai.tool.name": "add", "gen_ai.tool.args": '{"a": 2}', "gen_ai.output": "5"}
    spans = [
        SPANS[0],
        (4, 1, "call_llm", call | {"gen_ai.input.messages": json.dumps(ASKED), "gen_ai.output": asked}),
        (5, 1, "execute_tool add", tool),
        (6, 1, "call_llm", call | {"gen_ai.output": "It is 5."}),
    ]
    (trace,) = traces(store, {"spans": [any_agent_span(*span) for span in spans]})
    _, first, used, last = trace.steps
    assert (first.output.calls[0].name, used.output.content, last.output.content) == ("add", "5", "It is 5.")
    assert trace.run.cost == 1.5
    assert "only its first call" in trace.run.gap


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["an array", "any-agent", "Jaeger", "MLflow 2", "MLflow's API", "Monocle"])
def test_any_mutated_file_gives_runs_or_a_refusal(store, shape):
    document = json.loads(encoded(FILES.get(shape) or monocle_run("Responses")))
    for seed in range(80):
        assert read_or_refused(store, mutated(document, random.Random(seed))), seed


def test_mlflow_2_names_the_model_of_a_langchain_call_only_in_its_output(store):
    counts = {"prompt_tokens": 9, "completion_tokens": 2}
    returned = {"generations": [[{"text": "5"}]], "llm_output": {"token_usage": counts, "model_name": "m"}}
    values = {"mlflow.spanType": "CHAT_MODEL", "mlflow.spanInputs": [ASKED], "mlflow.spanOutputs": returned}
    span = mlflow_span(1, None, "ChatOpenAI", {key: json.dumps(one) for key, one in values.items()}, "2")
    (trace,) = traces(store, {"info": {}, "data": {"spans": [span]}})
    assert (trace.run.model, trace.run.input_tokens) == ("m", 9)
