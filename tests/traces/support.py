"""Other programs' runs, as readers yield them and as an exporter sends them."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from benchmarks.gen_otlp import Shape, encode, generate
from playground.traces.reconstruct import reconstruct_run
from playground.traces.records import ImportedTrace, Span
from storage.records import Message, ToolCall

SYSTEM, TASK = (
    Message("system", "You look things up."),
    Message("user", "How many passengers does the Petrel take?"),
)
START = 1_790_000_000


def asks(query, id=None, name="search"):
    return Message("assistant", "", (ToolCall(name, json.dumps({"query": query}), id or f"call-{query}"),))


def told(query, text, id=None):
    return Message("tool", text, call_id=id or f"call-{query}")


def says(text):
    return Message("assistant", text)


def call(prompt, reply, id="", **more):
    return Span(id, "chat", "model", prompt=tuple(prompt), reply=reply, **more)


def made_of(*spans, **more):
    """Spans with no id get their place in the list."""
    named = (Span(**vars(span) | {"id": span.id or f"s{i}"}) for i, span in enumerate(spans))
    return reconstruct_run(ImportedTrace("ab12", "A test", tuple(named), **more))


def otlp_span(id, name, attributes, parent=0, at=None, trace=1, error="", **more):
    at = id if at is None else at
    span = trace_pb2.Span(
        trace_id=trace.to_bytes(16),
        span_id=id.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        start_time_unix_nano=int((START + at) * 10**9),
        end_time_unix_nano=int((START + at + 0.5) * 10**9),
        status=trace_pb2.Status(code=2 if error else 1, message=error),
        **more,
    )
    for key, value in attributes.items():
        field = {str: "string_value", int: "int_value", float: "double_value"}[type(value)]
        setattr(span.attributes.add(key=key).value, field, value)
    return span


def llm_span(id, prompt, reply, tokens=None, parent=0, extra=None, **more):
    attributes = {"openinference.span.kind": "LLM", "llm.model_name": "small"} | (extra or {})
    if tokens:
        attributes |= {"llm.token_count.prompt": tokens - 10, "llm.token_count.completion": 10}
    for side, messages in (("input", prompt), ("output", [reply] if reply else [])):
        for i, message in enumerate(messages):
            fields = {"role": message.role, "content": message.content, "tool_call_id": message.call_id}
            for j, made in enumerate(message.calls):
                parts = {"id": made.id, "function.name": made.name, "function.arguments": made.arguments}
                fields |= {f"tool_calls.{j}.tool_call.{key}": value for key, value in parts.items()}
            attributes |= {f"llm.{side}_messages.{i}.message.{key}": v for key, v in fields.items() if v}
    return otlp_span(id, "chat", attributes, parent, **more)


def tool_span(id, query, output, parent=0, **more):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "search", "output.value": output}
    return otlp_span(id, "search", attributes | {"input.value": json.dumps({"query": query})}, parent, **more)


def agent_span(id, name, task="", answer="", parent=0, **more):
    attributes = {"openinference.span.kind": "AGENT", "input.value": task, "output.value": answer}
    return otlp_span(id, name, {key: value for key, value in attributes.items() if value}, parent, **more)


def request_of(*spans):
    request = ExportTraceServiceRequest()
    request.resource_spans.add().scope_spans.add().spans.extend(spans)
    return request


def forgetful_run(trace=1, fact="The Petrel carries 412 passengers."):
    """In the order in which they end. The last prompt lacks the fact, and the answer is made up."""
    first, second = [asks("Petrel"), told("Petrel", fact)], [asks("weather"), told("weather", "It is calm.")]
    answer, own = "The Petrel carries 950 passengers.", {"parent": 1, "trace": trace}
    return [
        llm_span(2, [SYSTEM, TASK], first[0], 100, **own),
        tool_span(3, "Petrel", fact, **own),
        otlp_span(9, "GET /boats", {"http.method": "GET"}, parent=3, at=3.1, trace=trace),
        llm_span(4, [SYSTEM, TASK, *first], second[0], 200, **own),
        tool_span(5, "weather", "It is calm.", **own),
        llm_span(6, [SYSTEM, TASK, *second], says(answer), 300, **own),
        agent_span(1, "Clerk", TASK.content, answer, trace=trace),
    ]


def long_run(calls, runs=1):
    """A request whose prompts each keep only the last turn."""
    spans = generate(runs, Shape(calls, tool_bytes=100, window=1), calls, 1_790_000_000 * 10**9)
    ((body, _),) = encode(spans, "long", 10**6, 10**9)
    return ExportTraceServiceRequest.FromString(body)
