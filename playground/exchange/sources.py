"""The kinds of file that can be imported, and which kind a document is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from playground.exchange import whole
from playground.exchange.formats import anthropic, atif, harbor, inspect, langfuse, langsmith, openai
from playground.exchange.messages import is_message
from playground.exchange.otlp import wire
from playground.exchange.records import Foreign
from playground.runtime.errors import UsageError


@dataclass(frozen=True)
class Source:
    label: str
    how: str
    """How to get such a file, in one line of plain text."""
    claims: Callable[[object], bool]
    read: Callable[[Sequence[object]], Iterator[Foreign]] | None = None
    """None for the two that are stored by ways of their own."""


def _is_otlp(item: object) -> bool:
    return isinstance(item, ExportTraceServiceRequest) or wire.is_otlp(item)


OURS = Source("Agent Playground", "Export a run as JSON, here or on another computer.", whole.is_ours)
OTLP = Source(
    "OpenTelemetry",
    "OTLP as JSON, JSON Lines or protobuf, from the Collector's file exporter or from Tempo.",
    _is_otlp,
)
SOURCES = (
    OURS,
    OTLP,
    Source(
        inspect.LABEL, "The .eval or .json file in your task's logs folder.", inspect.claims, inspect.read
    ),
    Source(
        atif.LABEL,
        "A trajectory.json, or a zip of a Harbor trial or job, with its rewards.",
        atif.claims,
        atif.read,
    ),
    Source(langfuse.LABEL, "Open the trace and download it as JSON.", langfuse.claims, langfuse.read),
    Source(
        langsmith.LABEL,
        "Fetch a trace's runs with its SDK, inputs and outputs included, and save them as JSON, one a line.",
        langsmith.claims,
        langsmith.read,
    ),
    Source(
        anthropic.LABEL,
        "Save the request as JSON, with the last reply added to its messages.",
        anthropic.claims,
        anthropic.read,
    ),
    Source(
        openai.LABEL,
        "Save your list of messages with json.dump. Files from tau-bench and SWE-agent are such lists.",
        openai.claims,
        openai.read,
    ),
)
"""The first that claims an item reads it."""


def sorted_out(documents: list[Any]) -> dict[Source, list[Any]]:
    """A file is one item, or a list of them as an array or as lines. Loose messages are one chat."""
    items = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    if items and is_message(items[0]) and not _claimant(items[0]):
        items = [items]
    found: dict[Source, list[Any]] = {}
    for place, item in enumerate(items, 1):
        if source := _claimant(item):
            found.setdefault(source, []).append(item)
        elif harbor.is_result(item):
            raise UsageError(harbor.ALONE)
        elif item != {} and item != []:  # An exporter with no spans to send writes an empty request.
            raise _unknown(f"Its record {place:,}" if found else "It")
    if not found:
        raise UsageError("It holds no runs.")
    return found


def _claimant(item: object) -> Source | None:
    return next((source for source in SOURCES if source.claims(item)), None)


def _unknown(what: str) -> UsageError:
    *others, last = (source.label for source in SOURCES)
    return UsageError(f"{what} is in an unknown format. The known ones are {', '.join(others)} and {last}.")
