"""What a span's record lacks, and the setting that would keep it."""

from playground.exchange.loose import parsed
from playground.exchange.otlp.recorded import Recorded
from playground.exchange.records import Span

REDACTED = "__REDACTED__"
_JSON = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "ai.prompt.messages",
    "gcp.vertex.agent.llm_request",
)
_HIDING = (
    "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_ settings."
)


def gap(recorded: Recorded, span: Span) -> str:
    if recorded.dropped:
        return (
            f"The OpenTelemetry SDK dropped {recorded.dropped:,} of this span's attributes; by default it "
            "keeps 128. Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000 where the agent runs."
        )
    if recorded.dropped_events:
        return (
            f"The OpenTelemetry SDK dropped {recorded.dropped_events:,} of this span's events; by default it "
            "keeps 128. Set OTEL_SPAN_EVENT_COUNT_LIMIT=100000 where the agent runs."
        )
    if span.kind != "model":
        return f"Its text was redacted. {_HIDING}" if REDACTED in (span.input, span.output) else ""
    if limit := _length_limit(recorded, span):
        return (
            f"Its texts were cut at {limit:,} characters. Unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
            "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT where the agent runs."
        )
    if not span.prompt:
        return f"The prompt of this call was not recorded. {_switch(recorded)}"
    if not span.reply and not span.error:
        return f"The reply to this call was not recorded. {_switch(recorded)}"
    if any(message.content == REDACTED for message in span.prompt):
        return f"Some of its messages were redacted. {_HIDING}"
    return ""


def _length_limit(recorded: Recorded, span: Span) -> int:
    """No SDK marks a value that it cuts, but JSON shows it by not ending."""
    for key in _JSON:
        text = recorded.get(key)
        if isinstance(text, str) and text.startswith(("[", "{")) and _is_unfinished(text):
            return len(text)
    request = recorded.get("input.value")
    if isinstance(request, str) and request.startswith("{") and not request.endswith("}"):
        texts = (message.content for message in (*span.prompt, *filter(None, [span.reply])))
        if "llm.input_messages" not in recorded.lists or any(len(text) == len(request) for text in texts):
            return len(request) * isinstance(parsed(request), str)
    return 0


def _is_unfinished(text: str) -> bool:
    """A prompt can be long, so one that ends as a list of messages does is not parsed again."""
    return not text.endswith("}]}]") and isinstance(parsed(text), str)


def _switch(recorded: Recorded) -> str:
    if "openinference" in recorded.families:
        return _HIDING
    if "ai" in recorded.families:
        return "Set recordInputs and recordOutputs to true in the call's telemetry settings."
    if "gcp" in recorded.families:
        return "Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true where the agent runs."
    if "traceloop" in recorded.families or "llm.request.type" in recorded.values:
        return "Set TRACELOOP_TRACE_CONTENT=true where the agent runs."
    if "mlflow" in recorded.families:
        return "Set the span's inputs and outputs, or turn on MLflow's autolog for the model's client."
    if recorded.scope == "pydantic-ai":
        return "Set include_content=True in its InstrumentationSettings."
    return (
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
        "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental where the agent runs."
    )
