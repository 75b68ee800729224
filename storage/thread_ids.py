"""Finds the id by which another program ties the traces of one conversation together.

It is here because a migration reads the same ids from the spans that were stored without them.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from storage.records import storable

OTLP_SOURCE = "OpenTelemetry"
OTLP_SOURCES = (OTLP_SOURCE, "OpenTelemetry SDK", "Jaeger", "MLflow")
"""The `source` of each run whose originals are OTLP. Those of any other are JSON."""
MAX_ID_CHARACTERS = 200
_NAMES = (
    *("session.id", "session_id", "sessionId", "thread_id", "threadId"),
    *("conversation_id", "conversationId", "conversation.id"),
)
_PREFIXES = (
    *("", "langfuse.", "mlflow.trace.", "traceloop.association.properties.", "ai.telemetry.metadata."),
    *("langsmith.metadata.", "metadata.", "gen_ai.", "gcp.vertex.agent.", "agno.", "mastra.metadata."),
)
KEYS = (
    *(prefix + name for prefix in _PREFIXES for name in _NAMES),
    "mlflow.trace.session",
    "group_id",
    "scope.agentic.session",
)
"""Best first. An id that the application sets beats one that a framework may make anew for each trace."""
_RANKS = {key: rank for rank, key in enumerate(KEYS)}
_HOLDERS = ("metadata", "extra", "attributes", "resourceAttributes", "record", "configurable")
_NO_ID = {"", "none", "null", "undefined", "unknown", "n/a"}

Candidate = tuple[int, str]
"""An id, after the rank of the key that it was found under."""


def best(candidates: Iterable[Candidate]) -> str:
    """Returns the id under the best key, or "". Of equals it takes the first, which is the outermost."""
    return min(candidates, key=lambda candidate: candidate[0], default=(0, ""))[1]


def in_records(records: Iterable[object]) -> str:
    """Returns the thread id in the JSON records of one trace, or ""."""
    return best(candidate for record in records for candidate in candidates(record))


def candidates(record: object, depth: int = 3) -> Iterator[Candidate]:
    """Yields the ids in a record and in its metadata, which may be JSON text."""
    if isinstance(record, str) and ("_id" in record or "Id" in record or ".id" in record):
        with suppress(ValueError, RecursionError):
            record = json.loads(record)
    if not isinstance(record, Mapping):
        return
    for key in _RANKS.keys() & record.keys():
        # In a run of LangSmith's, this is the id of the project.
        if (id := _as_id(record[key])) and not (key == "session_id" and "run_type" in record):
            # ATIF's ids need only be unique to their agent.
            agent = record.get("agent") if "schema_version" in record else None
            name = _as_id(agent.get("name")) if isinstance(agent, dict) else ""
            yield _RANKS[key], f"{name}:{id}" if name else id
    for key in _HOLDERS if depth else ():
        if key in record:
            yield from candidates(record[key], depth - 1)


def may_be_under(key: str) -> bool:
    """Whether an attribute with this key can give an id."""
    return key in _RANKS or key in _HOLDERS


def in_attributes(pairs: Iterable[Any]) -> Iterator[Candidate]:
    """Yields the ids among OTLP's `KeyValue`s."""
    for pair in pairs:
        if (key := pair.key) in _RANKS or key == "metadata":
            value = pair.value
            yield from candidates(
                {key: value.int_value if value.HasField("int_value") else value.string_value}
            )


def in_originals(originals: Iterable[bytes], source: str) -> str:
    """Returns the thread id in the stored spans of one run, or ""."""
    if source not in OTLP_SOURCES:
        return in_records(original.decode(errors="replace") for original in originals)
    from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

    found = []
    for sent in map(ResourceSpans.FromString, originals):
        span = sent.scope_spans[0].spans[0]
        found += [
            (span.start_time_unix_nano, one)
            for one in in_attributes([*span.attributes, *sent.resource.attributes])
        ]
    return best(candidate for _, candidate in sorted(found, key=lambda pair: pair[0]))


def _as_id(value: object) -> str:
    # MLflow writes every attribute as JSON, so its texts come in quotes.
    text = (
        str(value).strip().strip('"') if isinstance(value, str | int) and not isinstance(value, bool) else ""
    )
    return "" if text.lower() in _NO_ID or len(text) > MAX_ID_CHARACTERS else storable(text)
