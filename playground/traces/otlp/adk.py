"""Google's Agent Development Kit, which keeps whole requests and responses in attributes of its own."""

from playground.parsing.loose_json import first, record
from playground.traces.importers.common import early_end
from playground.traces.messages import text_of
from playground.traces.otlp import attributes, payloads
from playground.traces.otlp.attributes import Fields, Recorded
from playground.traces.otlp.message_cache import MessageCache, salvaged, schemas
from playground.traces.usage import usage_in

PREFIX = "gcp.vertex.agent."
_MERGED = ("(merged)", "(merged tools)")


def read(span: Recorded, known: MessageCache) -> Fields:
    if "gcp" not in span.families:
        return {}
    if span.name.endswith(_MERGED):
        # It repeats the results of parallel calls, which have a span each.
        return {"kind": "other"}
    if (arguments := span.get(PREFIX + "tool_call_args")) is not None:
        result = span.json(PREFIX + "tool_response")
        return {"kind": "tool", **payloads.tool_use(arguments, result)}
    if (text := span.get(PREFIX + "llm_request")) is None:
        return {}
    request, response = record(salvaged(text)), record(salvaged(span.get(PREFIX + "llm_response")))
    config = record(request.get("config"))
    instruction = config.get("system_instruction")
    system = [{"role": "system", "content": text_of(first(instruction, "parts") or instruction)}]
    settings = ("temperature", "max_output_tokens", "stop_sequences", "seed")
    return {
        "kind": "model" if request else None,
        "prompt": known.listed(system if instruction else []) + known.listed(request.get("contents")),
        "reply": known.reply(response.get("content")),
        "tools": schemas([config.get("tools")]),
        "sampling": attributes.sampling(*map(config.get, settings)),
        "usage": usage_in(response),
        "early_end": early_end(response),
    }
