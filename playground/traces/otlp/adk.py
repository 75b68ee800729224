"""Google's Agent Development Kit, which keeps whole requests and responses in attributes of its own."""

from playground.models.usage import response_usage
from playground.parsing.loose_json import first, record
from playground.parsing.message_blocks import text_of
from playground.traces.importers.common import early_finish_reason
from playground.traces.otlp import attributes, payloads
from playground.traces.otlp.attributes import Fields, RecordedSpan
from playground.traces.otlp.message_cache import MessageCache, parse_partial_json, tool_schemas

PREFIX = "gcp.vertex.agent."
_MERGED = ("(merged)", "(merged tools)")


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    if "gcp" not in span.families:
        return {}
    if span.name.endswith(_MERGED):
        # It repeats the results of parallel calls, which have a span each.
        return {"kind": "other"}
    if (arguments := span.get(PREFIX + "tool_call_args")) is not None:
        result = span.json(PREFIX + "tool_response")
        return {"kind": "tool", **payloads.tool_fields(arguments, result)}
    if (text := span.get(PREFIX + "llm_request")) is None:
        return {}
    request, response = (
        record(parse_partial_json(text)),
        record(parse_partial_json(span.get(PREFIX + "llm_response"))),
    )
    config = record(request.get("config"))
    instruction = config.get("system_instruction")
    system = [{"role": "system", "content": text_of(first(instruction, "parts") or instruction)}]
    settings = ("temperature", "max_output_tokens", "stop_sequences", "seed")
    return {
        "kind": "model" if request else None,
        "prompt": cache.parse(system if instruction else []) + cache.parse(request.get("contents")),
        "reply": cache.reply(response.get("content")),
        "tools": tool_schemas([config.get("tools")]),
        "sampling": attributes.build_sampling(*map(config.get, settings)),
        "usage": response_usage(response),
        "early_end": early_finish_reason(response),
    }
