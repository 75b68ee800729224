"""OpenTelemetry's GenAI conventions, from 1.37: https://opentelemetry.io/docs/specs/semconv/gen-ai/"""

from playground.exchange.formats.fields import early_end
from playground.exchange.loose import records, word
from playground.exchange.messages import text_of
from playground.exchange.otlp import calls, envelopes
from playground.exchange.otlp.known import Known, salvaged, schemas
from playground.exchange.otlp.recorded import Attributes, Fields, Recorded
from playground.exchange.records import Kind
from playground.exchange.usage import Counts, normalised
from storage.records import Usage

_DETAILS = "gen_ai.client.inference.operation.details"
_CACHE_READ = (
    *("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached", "cached_tokens"),
    *("details.cache_read_tokens", "details.cache_read_input_tokens", "details.cached_content_tokens"),
)
_CACHE_WRITE = (
    *("cache_creation.input_tokens", "cache_creation_input_tokens", "cache_write.input_tokens"),
    *("cache_write_input_tokens", "details.cache_write_tokens", "details.cache_creation_input_tokens"),
)
_REASONING = (
    *("reasoning.output_tokens", "reasoning_tokens", "output_tokens.reasoning"),
    *("details.reasoning_tokens", "details.thoughts_tokens"),
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion", "responses"), "model"),
    **dict.fromkeys(("chat.completions", "chat.streaming_completions", "text.completions"), "model"),
    "execute_tool": "tool",
    "invoke_agent": "agent",
    **dict.fromkeys(("invoke_workflow", "execute_task", "retrieval", "rerank", "plan"), "part"),
    **dict.fromkeys(("handoff", "agent_handoff", "guardrail_check"), "part"),
}


def kind_of(span: Recorded) -> Kind | None:
    if operation := span.text("gen_ai.operation.name"):
        return _KINDS.get(operation, "other")
    if "gen_ai.tool.name" in span.values:
        return "tool"
    model = span.text("gen_ai.request.model", "gen_ai.response.model")
    if "embed" in model.lower():
        return "other"
    listed = "gen_ai.prompt" in span.lists or "gen_ai.completion" in span.lists
    return "model" if model or listed or "gen_ai.input.messages" in span.values else None


def read(span: Recorded, known: Known) -> Fields:
    if "gen_ai" not in span.families or (kind := kind_of(span)) is None:
        return {}
    content = _content(span)
    agent = span.text("gen_ai.agent.name")
    if kind == "model":
        return {"kind": kind, "agent": agent, **_call(span, content, known)}
    if kind == "tool":
        return {"kind": kind, **_tool(span)}
    if kind == "other":
        return {"kind": kind}
    name = agent if kind == "agent" else span.text("gen_ai.workflow.name", "gen_ai.task.name")
    found = [word(document, "content", "id") for document in records(span.json("gen_ai.retrieval.documents"))]
    # Pydantic AI records a run's answer under a name of its own.
    answer = envelopes.made(content.get("gen_ai.output.messages")) or span.text("final_result")
    return {
        "kind": kind,
        "name": name or span.name.removeprefix("invoke_agent "),
        "input": envelopes.given(content.get("gen_ai.input.messages", "gen_ai.retrieval.query.text")),
        "output": answer or "\n\n".join(found) or None,
    }


def _content(span: Recorded) -> Attributes:
    """Messages may be on the span or on events of it, which Strands sends one at a time."""
    merged = Attributes(())
    for event in span.events:
        if event.name == _DETAILS:
            for key, value in event.attributes.values.items():
                before = merged.json(key) if key == "gen_ai.input.messages" else None
                more = event.attributes.json(key) if isinstance(before, list) else None
                merged.values[key] = [*records(before), *more] if isinstance(more, list) else value
    merged.values |= span.values
    return merged


def _call(span: Recorded, content: Attributes, known: Known) -> Fields:
    prompt = known.listed(content.get("gen_ai.input.messages"))
    instructions = salvaged(content.get("gen_ai.system_instructions"))
    if prompt and instructions and prompt[0].role != "system":
        prompt = known.listed([{"role": "system", "content": text_of(instructions)}]) + prompt
    output = salvaged(content.get("gen_ai.output.messages"))
    choice = records(output)[:1]
    # Several output messages are several choices, unless only the last says how it ended.
    is_choice = choice and choice[0].get("finish_reason") in ("stop", "length")
    settings = ("temperature", "max_tokens", "stop_sequences", "seed")
    reason = span.get("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason")
    return {
        "model": span.text("gen_ai.response.model", "gen_ai.request.model"),
        "prompt": prompt,
        "reply": known.reply(choice if is_choice else output),
        "tools": schemas([content.get("gen_ai.tool.definitions")]),
        "sampling": calls.sampling(*(span.get(f"gen_ai.request.{name}") for name in settings)),
        "usage": _usage(span),
        "early_end": early_end(reason or choice),
        "response_id": span.text("gen_ai.response.id"),
    }


def _usage(span: Recorded) -> Usage | None:
    """With the names of earlier versions, and those that instrumentations chose before there was one."""

    def count(*names: str) -> int | None:
        return span.count(*(f"{family}.usage.{name}" for name in names for family in ("gen_ai", "llm")))

    counts = Counts(
        count("input_tokens", "prompt_tokens"),
        count("output_tokens", "completion_tokens"),
        count("total_tokens"),
        count(*_CACHE_READ),
        count(*_CACHE_WRITE),
        count(*_REASONING),
        span.number("gen_ai.usage.cost", "gen_ai.cost.total_cost", "operation.cost"),
    )
    provider = span.text("gen_ai.provider.name", "gen_ai.system")
    # OpenLLMetry passes on Bedrock's own input count, and its total leaves out the cache too.
    apart = span.scope == "opentelemetry.instrumentation.bedrock"
    return normalised(counts, f"{provider} {span.text('gen_ai.request.model')}", apart)


def _tool(span: Recorded) -> Fields:
    arguments = span.get("gen_ai.tool.call.arguments", "tool_arguments")
    fields = envelopes.tool_use(arguments, span.get("gen_ai.tool.call.result", "tool_response"))
    if span.text("gen_ai.tool.status") == "error":
        fields["error"] = fields.get("output") or "The tool reported an error."
    name = span.text("gen_ai.tool.name") or span.name.removeprefix("execute_tool ")
    return {**fields, "name": name, "call_id": span.text("gen_ai.tool.call.id") or fields.get("call_id", "")}
