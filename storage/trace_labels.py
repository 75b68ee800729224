"""Finds the labels and scores in another program's records: its metadata, tags and evaluations.

It is here because a migration reads the same from the spans that were stored without them.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Any

from storage import thread_ids
from storage.labels import MAX_SCORE, LabelSet, parse_number, usable
from storage.records import LabelValue, decode

EXPORTED = "playground.labels"
"""The attribute in which our own OTLP export keeps a run's `LabelSet`, as JSON."""
EXPORT_SERVICE = "agent-playground"
TAG_PREFIX, TAGGED = "tag.", "yes"
MAX_TEXT_CHARACTERS = 200
"""Longer metadata is content, and not something to group by."""
MAX_METADATA = 30
LETTER_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
"""Inspect's correct, partly correct, incorrect and no answer."""
GRADE_KEYS = ("reward", "resolved", "success", "correct", "passed", "score")

_STANDARD = {
    "agent": ("gen_ai.agent.name", "agent.name"),
    "service": ("service.name",),
    "version": ("langfuse.version", "gen_ai.agent.version", "service.version"),
    "release": ("langfuse.release", "release"),
    "environment": ("langfuse.environment", "deployment.environment.name", "deployment.environment"),
    "user": ("user.id", "langfuse.user.id", "enduser.id", "mlflow.trace.user", "mlflow.user"),
}
_ALIASES = {
    **dict.fromkeys(("user_id", "userId", "langfuse_user_id", "mlflow.trace.user"), "user"),
    **dict.fromkeys(("taskId", "task.id", "instance_id"), "task_id"),
    "source": "metadata.source",
}
_FIELDS = ("version", "environment", "user_id", "userId", "task_id", "task.id", "trial")
"""Plain names that count as metadata on a trace's own record, but not on an inner span."""
_METADATA = (
    *("metadata", "langfuse.trace.metadata", "langsmith.metadata", "traceloop.association.properties"),
    *(
        "ai.telemetry.metadata",
        "mastra.metadata",
        "mlflow.traceTag",
        "mlflow.trace.tags",
        "mlflow.trace.metadata",
    ),
)
"""Each holds an object, or is the start of flattened keys."""
_METADATA_PREFIXES = tuple(f"{name}." for name in _METADATA)
_TAGS = (
    "tags",
    "tag.tags",
    "langfuse.trace.tags",
    "langfuse.tags",
    "langfuse_tags",
    "langsmith.span.tags",
    "logfire.tags",
)
_EVALUATIONS = ("scores", "feedback_stats", "mlflow.assessments")
_EVALUATION = "gen_ai.evaluation."
_PREFIXES = (*_METADATA_PREFIXES, _EVALUATION, "eval.")
_KEYS = {
    *(key for keys in _STANDARD.values() for key in keys),
    *(*_FIELDS, *_METADATA, *_TAGS, *_EVALUATIONS, EXPORTED),
}
_NOISE = re.compile(
    r"_|(ls|lc|langgraph|langchain|langsmith|langfuse|mlflow|otel|telemetry|checkpoint|gen_ai|ai|llm)[._]"
    r"|((parent|root)_?)?(run|trace|span|request|response|message|call|tool_?call|observation)?_?(id|uuid)$"
    r"|(model|model_name|tools|stream|stop|day|time|timestamp|created|updated|started|ended|completed)(_at)?$"
    r"|(input|output|prompt|question|query|answer|response|content|text|error|usage)s?$|.*_?tokens$",
    re.IGNORECASE,
)
"""What frameworks write for themselves, ids that differ in every run, and what a run shows already."""
_NOISY_TAG = re.compile(r"(seq|graph|map|branch|langsmith|condition|retry):")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CHAT_FIELDS = {
    *("task", "name", "title", "system", "instructions", "role", "object", "type", "status", "modelId"),
    *("expected", "expected_answer", "target", "ideal", "custom_id", "method", "url", "store", "seed", "n"),
    *("tool_choice", "parallel_tool_calls", "temperature", "top_p", "top_k", "system_fingerprint"),
    *("stop_reason", "finish_reason", "service_tier", "logprobs", "frequency_penalty", "presence_penalty"),
    *("trajectory_format", "anthropic_version", "previous_response_id", *GRADE_KEYS),
}
"""The fields of a saved chat that are its request's, or that are read as part of the run."""
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass
class Found:
    """What one span or record says."""

    standard: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    evaluations: list[tuple[str, LabelValue]] = field(default_factory=list)
    exported: LabelSet | None = None


def combine(spans: Iterable[Found | None]) -> LabelSet:
    """Returns a run's labels and scores from what its spans say, the outermost first.

    Metadata of inner spans counts only where they agree, since it otherwise describes a step. A score that
    several give is their mean.
    """
    standard: dict[str, str] = {}
    outer: dict[str, str] = {}
    inner: dict[str, set[str]] = defaultdict(set)
    evaluations: dict[str, list[LabelValue]] = defaultdict(list)
    for place, found in enumerate(spans):
        if not found:
            continue
        if found.exported:
            return found.exported
        standard = found.standard | standard
        outer = outer if place else found.metadata
        for name, text in found.metadata.items():
            inner[name].add(text)
        for name, value in found.evaluations:
            evaluations[name].append(value)
    if "service" in standard:
        standard = {"agent": standard["service"]} | standard
    metadata = outer | {name: texts.pop() for name, texts in inner.items() if len(texts) == 1}
    # A run is paired by these, so they must not fall to the limit.
    first = sorted(metadata.items(), key=lambda pair: pair[0] not in (*_FIELDS, *_STANDARD))
    values: dict[str, LabelValue] = {name: standard[name] for name in _STANDARD if name in standard}
    values |= dict(first[:MAX_METADATA])
    for name, given in evaluations.items():
        numbers = [one for one in given if isinstance(one, float)]
        values[name] = fmean(numbers) if numbers else given[-1]
    return LabelSet().merged(usable(values))


def in_records(records: Iterable[object]) -> LabelSet:
    """Returns the labels and scores in the JSON records of one trace, the outermost first."""
    return combine(in_record(record, not place) for place, record in enumerate(records))


def in_record(record: object, outermost: bool = False) -> Found:
    """Reads a span's attributes, or a record of Langfuse's, LangSmith's or ATIF's."""
    found = Found()
    _read(found, _object(record), outermost)
    return found


def in_chat(holder: Mapping[str, Any]) -> Found:
    """Reads a saved chat's own fields. A grade or a fraction is a score, and the rest are labels."""
    found = in_record(holder, True)
    own = {key: value for key, value in holder.items() if key not in _CHAT_FIELDS and key not in _TAGS}
    measures = {
        key: value
        for key, value in own.items()
        if isinstance(value, float) and not _NOISE.match(key) and not re.search(r"version|trial|_id$", key)
    }
    plain = {key: value for key, value in own.items() if key not in measures}
    found.metadata = from_metadata(plain) | found.metadata | from_metadata(holder.get("labels"))
    grades = {key: holder.get(key) for key in GRADE_KEYS} | measures
    grades["reward"] = _object(holder.get("reward_info")).get("reward", grades["reward"])
    found.evaluations += evaluations_in(grades)
    return found


def may_be_under(key: str) -> bool:
    """Whether an attribute with this key, or one flattened under it, can give a label or a score."""
    return key in _KEYS or f"{key}.".startswith(_PREFIXES)


def in_span(span: Any, resource: bytes, skip_attributes: bool = False) -> Found | None:
    """Reads an OTLP `Span` and its serialised `Resource`. Only the attributes that matter are decoded.

    `skip_attributes` saves time where `may_be_under` has ruled out all of the span's own.
    """
    shared = _in_resource(resource)
    if skip_attributes and not span.events:
        return shared if shared.standard or shared.metadata else None
    found = Found()
    if not skip_attributes and (attributes := _wanted(span.attributes)):
        if _UUID.fullmatch(str(attributes.get("task_id"))):  # Frameworks make one anew for each run.
            del attributes["task_id"]
        _read(found, attributes, not any(span.parent_span_id))
    for event in span.events:
        if event.name.startswith(_EVALUATION):
            _read(found, _wanted(event.attributes), False)
    found.standard, found.metadata = shared.standard | found.standard, shared.metadata | found.metadata
    return found if found.standard or found.metadata or found.evaluations or found.exported else None


def in_originals(originals: Iterable[bytes], source: str) -> LabelSet:
    """Returns the labels and scores in the stored spans of one run."""
    if source in thread_ids.OTLP_SOURCES:
        from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

        spans = []
        for sent in map(ResourceSpans.FromString, originals):
            span = sent.scope_spans[0].spans[0]
            own = in_span(span, sent.resource.SerializeToString())
            spans.append((any(span.parent_span_id), span.start_time_unix_nano, own))
        return combine(found for *_, found in sorted(spans, key=lambda one: one[:2]))
    found = []
    for place, record in enumerate(_object(original.decode(errors="replace")) for original in originals):
        if record.keys() == {"record", "reply"}:
            return combine([in_chat(_object(record["record"]))])
        found.append(in_record(record, not place))
    return combine(found)


def from_metadata(metadata: object, tags: object = ()) -> dict[str, str]:
    """Returns the labels in free-form metadata and in tags. A tag such as `plan:pro` has its own name."""
    metadata, labels = _object(metadata), {}
    for key, value in metadata.items():
        name = _ALIASES.get(key, key)
        if key not in (*_TAGS, *thread_ids.KEYS) and not _NOISE.match(name) and (text := _text(value)):
            labels[name] = text
    for tag in (one for given in (tags, *map(metadata.get, _TAGS)) if given for one in _tags(given)):
        if named := re.fullmatch(r"([\w.-]+)[:=](?!//)\s*(.+)", tag):
            labels.setdefault(named[1], named[2])
        else:
            labels[TAG_PREFIX + tag] = TAGGED
    return labels


def evaluations_in(given: object) -> Iterator[tuple[str, LabelValue]]:
    """Yields the name and value of each evaluation, from a list or from an object of them by name."""
    given = _decoded(given)
    if isinstance(given, list):
        listed = (one for one in given if isinstance(one, dict) and one.get("valid") is not False)
        pairs = [(one.get("name") or one.get("assessment_name") or one.get("key"), one) for one in listed]
    else:
        pairs = list(_object(given).items())
    for name, one in pairs:
        if isinstance(name, str) and (value := _grade(one)) is not None:
            yield name, value


def _grade(given: object) -> LabelValue | None:
    if isinstance(given, dict):
        categorical = (given.get("dataType") or given.get("data_type")) in ("CATEGORICAL", "TEXT")
        if categorical:
            return _text(given.get("stringValue") or given.get("string_value") or given.get("value")) or None
        holder = _object(given.get("feedback")) or given
        counts = _object(given.get("values"))  # LangSmith counts the categories that were given.
        values = [*(holder.get(key) for key in ("avg", "score", "value")), *list(counts) * (len(counts) == 1)]
        given = next((value for value in values if value is not None), None)
    if isinstance(given, int | float):
        return float(given) if abs(given) <= MAX_SCORE else None
    if not (text := _text(given)):
        return None
    return _WORDS.get(text.lower(), text) if (number := parse_number(text)) is None else _grade(number)


def _read(found: Found, record: Mapping[str, Any], outermost: bool) -> None:
    """Adds what a record says to `found`, where that has nothing under the same name."""
    if EXPORTED in record:
        with suppress(ValueError, TypeError):
            found.exported = decode(record[EXPORTED], LabelSet).cleaned()
    _read_standard(found, record)
    metadata = {key: record[key] for key in _FIELDS if key in record} if outermost else {}
    for holder in (record, _object(record.get("extra"))):
        for name in _METADATA:
            metadata |= _object(holder.get(name)) if name in holder else {}
    for key, value in record.items():
        if key.startswith(_METADATA_PREFIXES):
            metadata[key.removeprefix(next(filter(key.startswith, _METADATA_PREFIXES)))] = value
        elif key in _EVALUATIONS:
            found.evaluations += evaluations_in(value)
        elif named := re.fullmatch(r"eval\.(.+)\.score", key):
            found.evaluations += evaluations_in({named[1]: value})
    tags = [tag for key in _TAGS if key in record for tag in _tags(record[key])]
    found.metadata = from_metadata(metadata, tags) | found.metadata
    if name := _text(record.get(f"{_EVALUATION}name")):
        value = record.get(f"{_EVALUATION}score.value", record.get(f"{_EVALUATION}score.label"))
        found.evaluations += evaluations_in({name: value})
    if "schema_version" in record:  # ATIF
        _read_standard(found, {f"gen_ai.agent.{key}": v for key, v in _object(record.get("agent")).items()})
    # Langfuse keeps an OTLP span's attributes in its metadata.
    _read_standard(found, _object(metadata.get("attributes")))
    _read_resource(found, _object(metadata.get("resourceAttributes")))


def _read_standard(found: Found, record: Mapping[str, Any]) -> None:
    for name, keys in _STANDARD.items():
        if text := next(filter(None, (_text(record[key]) for key in keys if key in record)), ""):
            found.standard.setdefault(name, text)


def _read_resource(found: Found, attributes: Mapping[str, Any]) -> None:
    """A name without a dot is in no convention, so it is the user's own, as from OTEL_RESOURCE_ATTRIBUTES."""
    if attributes and attributes.get("service.name") != EXPORT_SERVICE:
        _read_standard(found, attributes)
        own = {key: value for key, value in attributes.items() if "." not in key}
        found.metadata = from_metadata(own) | found.metadata


@lru_cache(maxsize=32)
def _in_resource(data: bytes) -> Found:
    """Reads a serialised OTLP `Resource`, which every span of a process repeats."""
    from opentelemetry.proto.resource.v1.resource_pb2 import Resource

    found, pairs = Found(), Resource.FromString(data).attributes
    _read_resource(found, {pair.key: _plain(pair.value) for pair in pairs if _is_own(pair.key)})
    return found


def _is_own(key: str) -> bool:
    return key in _KEYS or "." not in key


def _wanted(pairs: Iterable[Any]) -> dict[str, Any]:
    return {
        key: _plain(pair.value) for pair in pairs if (key := pair.key) in _KEYS or key.startswith(_PREFIXES)
    }


def _plain(value: Any) -> Any:
    """Decodes an OTLP `AnyValue`."""
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
    return kind and getattr(value, kind)


def _tags(given: object) -> list[str]:
    given = _decoded(given)
    listed = given.split(",") if isinstance(given, str) else given if isinstance(given, list | tuple) else ()
    if isinstance(given, dict):
        listed = [
            f"{name}:{text}" for name, text in from_metadata(dict(list(given.items())[:MAX_METADATA])).items()
        ]
    return [tag for tag in map(_text, listed) if tag and not _NOISY_TAG.match(tag)]


def _decoded(value: object) -> object:
    """Many programs write JSON as text, and some do so twice."""
    while isinstance(value, str) and value.startswith(("{", "[", '"')):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value := _decoded(value), dict) else {}


def _text(value: object) -> str:
    """Returns a short, plain value as text, and anything else as ""."""
    if isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
        return ""
    value = _decoded(value)
    if isinstance(value, int | float):
        return json.dumps(value) if abs(value) <= MAX_SCORE else ""
    text = value.strip() if isinstance(value, str) else ""
    unset = text in ("null", "undefined") or text.startswith("unknown_service")
    return "" if unset or "\n" in text else text
