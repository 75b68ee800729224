"""Exports runs as one OTLP request in JSON, on one line as the Collector's file receiver wants it."""

import json
from collections.abc import Iterable, Iterator, Sequence

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from playground.models import finish_reasons
from playground.traces.originals import load_originals
from playground.traces.otlp import native, wire
from playground.traces.otlp.openinference import KIND
from playground.traces.redaction import hide_in_originals
from storage import Store
from storage.labels import LabelSet
from storage.records import (
    ApprovalDetail,
    LookupDetail,
    Message,
    ModelDetail,
    Run,
    SpanDetail,
    Step,
    ToolDetail,
    Trace,
    Usage,
    digest,
    encode,
    from_ranges,
    storable,
)
from storage.secrets import Redactor
from storage.thread_ids import OTLP_SOURCES
from storage.trace_labels import EXPORT_SERVICE, EXPORTED

SERVICE = EXPORT_SERVICE
Values = dict[str, str | int | float | None]
_KINDS = {"model": "LLM", "tool": "TOOL", "lookup": "RETRIEVER", "other": "UNKNOWN"}
_TICK = 1_000
"""Nanoseconds between steps that began together. Readers order spans by their start."""


def build_request(store: Store, run_ids: Iterable[str]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    for run in {run.id: run for run in map(store.runs.get, run_ids)}.values():
        with store.db.transaction(write=False):
            if run.imported and run.source in OTLP_SOURCES:
                kept = hide_in_originals(load_originals(store, run.id), Redactor()).values()
                _add_originals(request, kept, run)
                continue
            trace = store.trace(run.id)
        resource = request.resource_spans.add()
        resource.resource.attributes.extend(_attributes({"service.name": SERVICE}))
        resource.scope_spans.add(scope={"name": SERVICE}).spans.extend(_spans(trace))
    return request


def _add_originals(request: ExportTraceServiceRequest, kept: Iterable[bytes], run: Run) -> None:
    """Adds stored spans to the request, grouped again by resource and scope.

    They are unchanged unless the run has labels that they did not bring, which the first one then carries.
    """
    added = _attributes(_label_attributes(run)) if run.label_origins else []
    scopes: dict[bytes, ScopeSpans] = {}
    for original in kept:
        shell = ResourceSpans.FromString(original)
        span = shell.scope_spans[0].spans.pop()
        if run.label_origins:
            span_attributes = [pair for pair in span.attributes if pair.key != EXPORTED]
            del span.attributes[:]
            span.attributes.extend([*span_attributes, *added])
            added = []
        if (key := shell.SerializeToString()) not in scopes:
            request.resource_spans.append(shell)
            scopes[key] = request.resource_spans[-1].scope_spans[0]
        scopes[key].spans.append(span)


def _label_attributes(run: Run) -> Values:
    labels = Redactor().hide(LabelSet.of(run))
    return {EXPORTED: encode(labels)} if labels != LabelSet() else {}


def _spans(trace: Trace) -> Iterator[Span]:
    run, steps = trace.run, {step.id: step for step in trace.steps}
    # Never the run's own id: importing the export beside it must not add spans to it.
    trace_id = bytes.fromhex(digest("trace", run.id))
    messages = {(entry.conversation, entry.position): entry.message for entry in trace.entries}
    timed = [step.started for step in trace.steps if step.started]
    began = clock = last = _nanoseconds(min(timed, default=run.created))
    for step in sorted(trace.steps, key=lambda step: step.number):
        start = max(_nanoseconds(step.started or 0), clock + _TICK)
        end = start + _nanoseconds(step.seconds or 0)
        # What is folded away is numbered last, whenever it began.
        if step.kind == "other" and step.started:
            start, end = _nanoseconds(step.started), _nanoseconds(step.ended or step.started)
        else:
            clock = start
        last = max(last, end)
        values: Values = {
            KIND: _KINDS.get(step.kind, "CHAIN"),
            native.STEP: step.kind,
            native.INVALID: step.detail.invalid if isinstance(step.detail, ToolDetail) else None,
            native.UNKNOWN_TIMES: "start end" if not timed else "end" if step.seconds is None else None,
            native.GAP: next((flag.message for flag in step.flags if flag.kind == "incomplete"), None),
        }
        if isinstance(detail := step.detail, ModelDetail):
            prompt = [messages[detail.conversation, position] for position in from_ranges(detail.sent)]
            values |= _model_attributes(step, detail, prompt, trace)
        else:
            values |= _step_attributes(step)
        yield Span(
            trace_id=trace_id,
            span_id=_span_id(run, step.id),
            parent_span_id=_span_id(run, _parent_span(step, steps)),
            name=step.name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=start,
            end_time_unix_nano=end,
            attributes=_attributes(values),
            status=_status(step.error, step.status == "done"),
        )
    values = {
        KIND: "AGENT",
        "input.value": run.task,
        "output.value": run.answer,
        native.STATUS: run.status,
        native.NAME: run.name or None,
        native.ERROR: run.error,
        "metadata": json.dumps(Redactor().hide(LabelSet.of(run).values))
        if run.labels or run.scores
        else None,
        **_label_attributes(run),
        native.UNKNOWN_TIMES: None if timed else "start end",
    }
    yield Span(
        trace_id=trace_id,
        span_id=_span_id(run, None),
        name=run.name or (run.source if run.imported else str(run.spec.get("strategy", "run"))),
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=began,
        end_time_unix_nano=last,
        attributes=_attributes(values),
        status=_status(run.error, run.status == "finished"),
    )


def _parent_span(step: Step, steps: dict[str, Step]) -> str | None:
    """Returns the nearest parent that is not a model call, which importers would take for a mere wrapper."""
    parent = steps.get(step.parent_id or "")
    while parent and parent.kind == "model":
        parent = steps.get(parent.parent_id or "")
    return parent.id if parent else None


def _model_attributes(step: Step, detail: ModelDetail, prompt: Sequence[Message], trace: Trace) -> Values:
    sampling = detail.sampling
    settings = {"max_tokens": sampling.max_tokens, "stop": sampling.stop, "seed": sampling.seed}
    parameters = {"temperature": sampling.temperature} | {k: v for k, v in settings.items() if v}
    values: Values = {
        "llm.model_name": detail.model or None,
        "llm.invocation_parameters": json.dumps(parameters),
        "llm.finish_reason": _finish_reason(detail),
        "agent.name": detail.agent or None,
        # Viewers that do not know the messages' attributes show these two.
        "input.value": prompt[-1].text if prompt else None,
        "output.value": _reply_text(step.output) if step.output else None,
        **(_usage_attributes(step.usage) if step.usage else {}),
    }
    for i, tool in enumerate(trace.toolsets.get(detail.toolset or "", ())):
        function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        values[f"llm.tools.{i}.tool.json_schema"] = json.dumps({"type": "function", "function": function})
    for name, messages in (("input", prompt), ("output", [step.output] if step.output else [])):
        for i, message in enumerate(messages):
            values |= {
                f"llm.{name}_messages.{i}.message.{k}": v for k, v in _message_attributes(message).items()
            }
    return values


def _finish_reason(detail: ModelDetail) -> str | None:
    if not detail.cause:
        return "length" if detail.cut_off else None
    reasons = ("content_filter", "malformed_function_call")
    return next((reason for reason in reasons if finish_reasons.explain(reason) == detail.cause), "abort")


def _reply_text(reply: Message) -> str:
    return reply.content or ", ".join(f"{call.name}({call.arguments})" for call in reply.calls)


def _usage_attributes(usage: Usage) -> Values:
    """Converts usage. An estimate goes under our own names, or other tools would take it for a real count."""
    if usage.estimated:
        return {
            native.ESTIMATED_PROMPT: usage.input_tokens,
            native.ESTIMATED_COMPLETION: usage.output_tokens,
            native.ESTIMATED_COST: usage.cost,
        }
    return {
        "llm.token_count.prompt": usage.input_tokens,
        "llm.token_count.completion": usage.output_tokens,
        "llm.token_count.total": usage.input_tokens + usage.output_tokens,
        "llm.token_count.prompt_details.cache_read": usage.cached_tokens,
        "llm.token_count.prompt_details.cache_write": usage.cache_write_tokens,
        "llm.token_count.completion_details.reasoning": usage.reasoning_tokens,
        "llm.cost.total": usage.cost,
    }


def _message_attributes(message: Message) -> Values:
    values: Values = {
        "role": message.role,
        "content": message.content or None,
        "tool_call_id": message.call_id or None,
        "name": message.tool or None,
    }
    for i, call in enumerate(message.calls):
        values[f"tool_calls.{i}.tool_call.id"] = call.id or None
        values[f"tool_calls.{i}.tool_call.function.name"] = call.name
        values[f"tool_calls.{i}.tool_call.function.arguments"] = call.arguments
    parts = [("reasoning", "text", message.reasoning), ("image", "image.image.url", message.image)]
    for i, (kind, key, value) in enumerate(part for part in parts if part[2]):
        values |= {f"contents.{i}.message_content.type": kind, f"contents.{i}.message_content.{key}": value}
    return values


def _step_attributes(step: Step) -> Values:
    values: Values = {"output.value": step.output.content if step.output else None}
    match step.detail:
        case ToolDetail(arguments=arguments):
            call_id = step.output.call_id if step.output else ""
            values |= {"tool.name": step.name, "tool.id": call_id or None, "input.value": arguments}
        case LookupDetail(query=query, hits=hits):
            taken = enumerate(hit for hit in hits if hit.taken)
            values |= {f"retrieval.documents.{i}.document.content": hit.text for i, hit in taken}
            values["input.value"] = query
        case ApprovalDetail(arguments=arguments):
            values["input.value"] = arguments
        case SpanDetail(card=card) if card:
            values["input.value"] = card.text or None
    return values


def _status(error: str | None, done: bool) -> Status:
    if error:
        return Status(code=Status.STATUS_CODE_ERROR, message=storable(error))
    return Status(code=Status.STATUS_CODE_OK if done else Status.STATUS_CODE_UNSET)


def _span_id(run: Run, step_id: str | None) -> bytes:
    return bytes.fromhex(digest("span", run.id, step_id))[:8]


def _nanoseconds(seconds: float) -> int:
    return min(max(round(seconds * 1e6), 0) * 1000, 2**62)


def _attributes(values: Values) -> Iterator[KeyValue]:
    for key, value in values.items():
        if isinstance(value, str):
            yield KeyValue(key=key, value=AnyValue(string_value=storable(value)))
        elif isinstance(value, int):
            yield KeyValue(key=key, value=AnyValue(int_value=value))
        elif value is not None:
            yield KeyValue(key=key, value=AnyValue(double_value=value))


def write(store: Store, run_ids: Sequence[str]) -> bytes:
    return json.dumps(wire.to_json(build_request(store, run_ids)), ensure_ascii=False).encode() + b"\n"
