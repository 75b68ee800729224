"""Langfuse's traces: the page's download, the API's trace, or a list of observations."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playground.errors import UsageError
from playground.models.usage import Counts, normalise_usage, parse_usage, response_usage
from playground.parsing.loose_json import (
    Record,
    count,
    first,
    number,
    parsed,
    record,
    records,
    text_at,
    timestamp,
)
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import parse_tools
from playground.traces import limits
from playground.traces.importers import common
from playground.traces.records import ImportedTrace, Kind, Span, parse_signal
from storage import thread_ids, trace_labels
from storage.records import Message, Usage

LABEL = "Langfuse"
_KINDS: dict[str, Kind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "part",
    "GUARDRAIL": "part",
    "EVALUATOR": "part",
}
_TRACE = ("traceId", "trace_id")
_START = ("startTime", "start_time")
_SETTING = "Check that its instrumentation captures inputs and outputs, and that no mask removes them."


def claims(item: object) -> bool:
    return any(map(_is_observation, _observations(item))) or _is_bare_trace(item)


def read(items: Sequence[object]) -> Iterator[ImportedTrace]:
    traces: dict[str, Record] = {}
    observed: dict[str, dict[str, Record]] = {}
    for item in items:
        if _is_bare_trace(item):
            raise UsageError(
                "This Langfuse trace has no observations. Download it from the trace's own page."
            )
        trace = record(first(item, "trace")) or (record(item) if first(item, "observations") else {})
        for one in filter(_is_observation, _observations(item)):
            key = text_at(trace, "id") or text_at(one, *_TRACE)
            traces[key] = trace or traces.get(key, {})
            # The download lists each twice, and the copy inside the trace may lack its input and output.
            merged = observed.setdefault(key, {}).setdefault(text_at(one, "id"), {})
            merged.update((name, value) for name, value in one.items() if value is not None)
    for key, trace in traces.items():
        yield replace(_read_trace(trace, list(observed[key].values())), trace_id=key)


def _observations(item: object) -> list[Record]:
    places = ("trace.observations", "observations", "data")
    return [one for place in places for one in records(first(item, place))] or records([item])


def _is_observation(one: Record) -> bool:
    return bool(text_at(one, "id") and text_at(one, "type").isupper() and first(one, *_START))


def _is_bare_trace(item: object) -> bool:
    trace = record(first(item, "trace")) or record(item)
    return {"id", "timestamp", "projectId"} <= trace.keys() and not any(
        map(_is_observation, _observations(item))
    )


def _read_trace(trace: Record, observations: list[Record]) -> ImportedTrace:
    limits.check_records(len(observations), "observations")
    observations.sort(key=lambda one: (timestamp(one, *_START) or 0, text_at(one, "id")))
    scores = records(trace.get("scores"))
    # What a score means is up to its project: 1 for `hallucination` is no pass. So there is no verdict.
    notes = dict.fromkeys(f"{text_at(one, 'name')} {text_at(one, 'stringValue', 'value')}" for one in scores)
    return ImportedTrace(
        common.run_id(observations),
        LABEL,
        tuple(map(_span, observations)),
        name=text_at(trace, "name"),
        task=common.extract_task(_value(trace, "input")),
        answer=common.extract_answer(_value(trace, "output")),
        verdict_note=f"Langfuse gives {', '.join(notes)}." if notes else None,
        created=timestamp(trace, "timestamp"),
        thread=thread_ids.in_records([trace]) or thread_ids.in_records(observations),
        **common.label_fields(trace_labels.in_records([trace] * bool(trace) + observations)),
    )


def _value(holder: Record, key: str) -> Any:
    """Returns a field's value. The download holds JSON as text, sometimes encoded twice."""
    value = holder.get(key)
    if isinstance(value, str) and (value.startswith('"') or value == "null"):
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


def _span(one: Record) -> Span:
    metadata = record(parsed(_value(one, "metadata")))
    attributes = record(parsed(metadata.get("attributes")))
    given, returned = _value(one, "input"), _value(one, "output")
    parent = text_at(one, "parentObservationId", "parent_observation_id")
    status = text_at(one, "statusMessage", "status_message")
    failure = status or "Langfuse marks it as an error."
    span = Span(
        common.span_id(text_at(one, "id")),
        text_at(one, "name") or text_at(one, "type").lower(),
        _KINDS.get(text_at(one, "type"), "other"),
        common.span_id(parent) or None,
        timestamp(one, *_START),
        timestamp(one, "endTime", "end_time"),
        failure if text_at(one, "level") == "ERROR" or parse_signal(status) else None,
        scope=text_at(parsed(metadata.get("scope")), "name"),
        original=common.encode_original(one),
    )
    if span.kind == "model":
        return _generation(span, one, metadata, attributes)
    output, message = common.extract_result(returned)
    # Older handlers for LangChain record a tool as a plain span, which returns the tool's message.
    if span.kind == "tool" or (message and message.tool == span.name and "lc" in record(parsed(returned))):
        return replace(
            span,
            kind="tool",
            name=text_at(attributes, "gen_ai.tool.name", "ai.toolCall.name", "tool.name") or span.name,
            input=common.extract_arguments(given),
            output=output,
            call_id=message.call_id
            if message
            else text_at(attributes, "gen_ai.tool.call.id", "ai.toolCall.id"),
        )
    span = replace(
        span, input=common.extract_task(given) or text_of(given), output=common.extract_answer(returned)
    )
    if agent := text_at(attributes, "gen_ai.agent.name"):
        return replace(span, kind="agent", name=agent)
    is_node = text_at(metadata, "langgraph_node") == span.name and text_at(one, "level") != "DEBUG"
    return replace(span, kind="part", input="") if is_node and span.kind == "other" else span


def _generation(span: Span, one: Record, metadata: Record, attributes: Record) -> Span:
    given, returned = _value(one, "input"), _value(one, "output")
    listed = parsed(given)
    offered = [entry["content"] for entry in records(listed) if _is_definition(entry)]
    prompt = common.extract_prompt(
        _repair_roles(listed) if isinstance(listed, list) and records(listed) else given
    )
    system = text_of(parsed(attributes.get("gen_ai.system_instructions")))
    system = system or text_at(parsed(returned), "instructions")
    if prompt and system and prompt[0].role not in ("system", "tool"):
        prompt = (Message("system", system), *prompt)
    reply = common.extract_reply(returned)
    model = text_at(one, "model", "providedModelName", "provided_model_name")
    reasons = first(
        attributes, "gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason"
    )
    response = parsed(returned)
    return replace(
        span,
        model=model,
        prompt=prompt,
        reply=reply,
        tools=parse_tools(offered)
        or parse_tools(record(listed))
        or parse_tools(first(metadata, "tools") or first(attributes, "gen_ai.tool.definitions"))
        or parse_tools(record(parsed(returned)).get("tools")),
        sampling=common.parse_sampling(parsed(first(one, "modelParameters", "model_parameters"))),
        usage=_usage(one, model, response),
        early_end=common.early_finish_reason(reasons, record(response), *records(response)),
        gap=common.describe_gap(prompt, bool(reply or span.error), _SETTING),
    )


def _is_definition(entry: object) -> bool:
    """Whether an entry is an offered tool, which LangChain's handler appends to the prompt like a result."""
    content = record(first(entry, "content"))
    return first(entry, "role") == "tool" and not first(entry, "tool_call_id") and bool(parse_tools(content))


def _repair_roles(entries: list[Any]) -> list[Any]:
    """Drops the offered tools, and repairs the results to which LangChain's handler gave a tool's
    name as role.
    """
    called = {
        text_at(call, "function.name", "name")
        for one in entries
        for call in records(first(one, "tool_calls"))
    }
    called -= {"", "user", "assistant", "system"}
    return [
        one | {"role": "tool", "name": one["role"]} if text_at(one, "role") in called else one
        for one in entries
        if not _is_definition(one)
    ]


def _usage(one: Record, model: str, response: object) -> Usage | None:
    details = record(parsed(first(one, "usageDetails", "usage_details")))
    usage = (
        parse_usage(details, model)
        if "prompt_tokens" in details
        else normalise_usage(_counts(one, details), model)
    )
    usage = usage or response_usage(response, model)
    cost = number(one, "costDetails.total", "cost_details.total", "totalCost", "calculatedTotalCost")
    return usage and replace(usage, cost=cost or usage.cost)


def _counts(one: Record, details: Record) -> Counts:
    """Reads Langfuse's usage details.

    Its kinds of usage do not overlap: the input is the sum of those with `input` in their names. A kind that
    it passed on from OpenTelemetry, with `details.` in its name, is part of another all the same.
    """
    counts = {name.lower(): count(details, name) or 0 for name in details}
    total = counts.pop("total", None)
    # A total that Langfuse added up itself would count those parts twice.
    if any("details." in name for name in counts) and total == sum(counts.values()):
        total = None
    kinds = {
        name: value for name, value in counts.items() if "details." not in name and "priority" not in name
    }

    def summed(among: dict[str, int], *words: str) -> int:
        return sum(value for name, value in among.items() if any(part in name for part in words))

    sent, written = summed(kinds, "input", "cached_modality"), summed(kinds, "output")
    if total and sent + written > total:
        # Older SDKs gave the cache and the reasoning beside an input and an output that include them.
        written = counts.get("output", written)
        sent = total - written
    if not (sent or written) and text_at(one, "usage.unit", "unit") in ("", "TOKENS"):
        sent = count(one, "usage.input", "promptTokens", "inputUsage") or 0
        written = count(one, "usage.output", "completionTokens", "outputUsage") or 0
        total = count(one, "usage.total", "totalTokens", "totalUsage")

    def detail(*words: str) -> int | None:
        named = (value for name, value in counts.items() if any(part in name for part in words))
        return max(named, default=0) or None

    return Counts(
        sent,
        written,
        total,
        detail("cache_read", "cached"),
        detail("cache_creation", "cache_write"),
        detail("reasoning", "thoughts"),
    )
