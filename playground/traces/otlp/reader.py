"""Turns an OTLP request into spans, and notes what a span lacks and which setting would record it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Status

from playground.models.usage import merge_usage
from playground.parsing.loose_json import parsed
from playground.traces.otlp import (
    adk,
    any_agent,
    genai,
    mlflow,
    monocle,
    native,
    openinference,
    openllmetry,
    vercel,
)
from playground.traces.otlp.attributes import Fields, RecordedSpan
from playground.traces.otlp.message_cache import MessageCache, Messages
from playground.traces.records import Span, parse_signal
from storage.records import Message, changed

REDACTED = "__REDACTED__"
_JSON_ATTRIBUTES = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "ai.prompt.messages",
    "gcp.vertex.agent.llm_request",
)
_UNHIDE_ADVICE = (
    "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_ settings."
)
_BLANK_SPAN = Span("", "", "other")
"""To copy it is several times as quick as to construct a span, with its many fields."""

Convention = Callable[[RecordedSpan, MessageCache], Fields]
CONVENTIONS: tuple[Convention, ...] = (
    openinference.read,
    vercel.read,
    openllmetry.read,
    adk.read,
    any_agent.read,
    genai.read,
    genai.read_legacy,
    mlflow.read,
    monocle.read,
)
"""One span may be written in several. Each field comes from the first that has it, and usage from all."""


def _describe_gap(recorded: RecordedSpan, span: Span) -> str:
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
        return f"Its text was redacted. {_UNHIDE_ADVICE}" if REDACTED in (span.input, span.output) else ""
    if limit := _length_limit(recorded, span):
        return (
            f"Its texts were cut at {limit:,} characters. Unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
            "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT where the agent runs."
        )
    if not span.prompt:
        return f"The prompt of this call was not recorded. {_how_to_record(recorded)}"
    if not span.reply and not span.error:
        return f"The reply to this call was not recorded. {_how_to_record(recorded)}"
    if any(message.content == REDACTED for message in span.prompt):
        return f"Some of its messages were redacted. {_UNHIDE_ADVICE}"
    return ""


def _length_limit(recorded: RecordedSpan, span: Span) -> int:
    """Returns the length at which texts were cut, or 0. No SDK marks that, but cut JSON does not end."""
    for key in _JSON_ATTRIBUTES:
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
    """Whether JSON text is cut. To save time, one that ends like a list of messages is not parsed."""
    return not text.endswith("}]}]") and isinstance(parsed(text), str)


def _how_to_record(recorded: RecordedSpan) -> str:
    if "openinference" in recorded.families:
        return _UNHIDE_ADVICE
    if "ai" in recorded.families:
        return "Set recordInputs and recordOutputs to true in the call's telemetry settings."
    if "gcp" in recorded.families:
        return "Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true where the agent runs."
    if "traceloop" in recorded.families or "llm.request.type" in recorded.values:
        return "Set TRACELOOP_TRACE_CONTENT=true where the agent runs."
    if "mlflow" in recorded.families:
        return "Set the span's inputs and outputs, or turn on MLflow's autolog for the model's client."
    if any_agent.is_model_call(recorded):
        return "any-agent records the prompt of only its first call."
    if monocle.is_monocle(recorded):
        return "Monocle did not capture it from this client."
    if recorded.scope == "pydantic-ai":
        return "Set include_content=True in its InstrumentationSettings."
    return (
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
        "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental where the agent runs."
    )


def split_spans(request: ExportTraceServiceRequest) -> Iterator[tuple[str, str, bytes]]:
    """Yields each span's trace id, its own id, and its bytes with resource and scope. Invalid ids are ""."""
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            shell = ResourceSpans(schema_url=resource.schema_url)
            if resource.HasField("resource"):
                shell.resource.CopyFrom(resource.resource)
            inner = shell.scope_spans.add(schema_url=scope.schema_url)
            if scope.HasField("scope"):
                inner.scope.CopyFrom(scope.scope)
            place = inner.spans.add()
            for span in scope.spans:
                place.CopyFrom(span)
                trace, own = span.trace_id, span.span_id
                valid = len(trace) == 16 and len(own) == 8 and any(trace) and any(own)
                yield trace.hex() * valid, own.hex() * valid, shell.SerializeToString()


class SpanReader:
    """Reads the spans of one trace, so that a message which many prompts hold is one object."""

    def __init__(self) -> None:
        self._cache = MessageCache()

    def read(self, original: bytes, id: str = "") -> Span:
        """`id` replaces the span's own. The result does not hold on to `original`."""
        recorded = RecordedSpan(original)
        source, is_native = recorded.source, native.is_native(recorded)
        fields = self._fields(recorded, (native.read,) if is_native else CONVENTIONS)
        started, ended = source.start_time_unix_nano / 1e9 or None, source.end_time_unix_nano / 1e9 or None
        if is_native:
            unknown = recorded.text(native.UNKNOWN_TIMES)
            started, ended = None if "start" in unknown else started, None if "end" in unknown else ended
        elif fields["kind"] == "model":
            fields |= self._messages(fields.get("prompt", ()), fields.get("reply"))
        fields["error"] = _error(source.status, recorded, fields)
        span = changed(
            _BLANK_SPAN,
            **fields,
            id=id or source.span_id.hex(),
            parent=None if recorded.is_root else source.parent_span_id.hex(),
            started=started,
            ended=ended and max(ended, started or 0),
            scope=recorded.scope,
            threads=recorded.threads,
            labels=recorded.labels,
        )
        missing = recorded.text(native.GAP) if is_native else _describe_gap(recorded, span)
        return changed(span, gap=missing) if missing else span

    def _messages(self, prompt: Messages, reply: Message | None) -> dict[str, Any]:
        """Drops a prompt of roles without texts, in which every message would look like every other."""
        return {
            "prompt": self._cache.link_results(prompt) if any(map(_says_something, prompt)) else (),
            "reply": None if reply and reply.content == REDACTED and not reply.calls else reply,
        }

    def _fields(self, recorded: RecordedSpan, conventions: Iterable[Convention]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for read in conventions:
            try:
                found = read(recorded, self._cache)
            except RecursionError:
                # JSON in an attribute can nest deeper than it can be walked. The span is still kept whole.
                continue
            if not found:
                continue
            for name, value in found.items():
                if name not in fields and (value or (name == "output" and value == "")):
                    fields[name] = value
            if (usage := found.get("usage")) and usage is not fields["usage"]:
                fields["usage"] = merge_usage(fields["usage"], usage)
        return {"name": recorded.name, "kind": "other"} | fields


def _says_something(message: Message) -> bool:
    return message.content not in ("", REDACTED) or bool(message.calls)


def _error(status: Status, recorded: RecordedSpan, fields: dict[str, Any]) -> str | None:
    """Returns a span's error.

    An exception on a span that did not fail counts only if a call got no result.
    """
    thrown, reported = "", fields.get("error")
    for event in recorded.events:
        if event.name == "exception":
            said = (event.attributes.text("exception.type"), event.attributes.text("exception.message"))
            thrown = ": ".join(filter(None, said))
    # The status of a pause may be OK, or may hold the message without the exception's type.
    failed = status.code == Status.STATUS_CODE_ERROR
    if parse_signal(thrown):
        return thrown
    if failed and not thrown and parse_signal(kind := recorded.text("error.type")):
        return status.message if parse_signal(status.message) else f"{kind}: {status.message}"
    if failed:
        message = thrown if thrown and "Traceback (most" in status.message else status.message
        return (
            message or thrown or reported or recorded.text("error.type") or "It failed, with no cause given."
        )
    unanswered = fields["kind"] in ("model", "tool") and not fields.get("reply") and "output" not in fields
    return reported or (thrown if thrown and unanswered and status.code != Status.STATUS_CODE_OK else None)
