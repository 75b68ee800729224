"""The logs of Inspect AI, as `.json` or as the `.eval` zip. Each sample and epoch is a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from playground.errors import UsageError
from playground.models.usage import response_usage
from playground.parsing.loose_json import Record, as_text, count, first, record, records, text_at, timestamp
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import parse_messages, parse_reply, parse_tools
from playground.traces import limits
from playground.traces.importers import chats, common
from playground.traces.importers.expected_actions import expected_actions
from playground.traces.records import ImportedTrace, Kind, Span
from storage import trace_labels
from storage.labels import LabelSet
from storage.records import Message

LABEL = "Inspect"
_HEADERS = ("header.json", "_journal/start.json")
"""A log that is still being written has only the second."""
_GRADES = {"c": True, "i": False, "n": False}
_KINDS: dict[str, Kind] = {"agent": "agent", "scorer": "agent", "subtask": "part"}
_BULK = ("input", "tools", "call", "events")


def is_archive(members: Mapping[str, bytes]) -> bool:
    return _HEADERS[1] in members or (_HEADERS[0] in members and any(map(_is_sample, members)))


def archive_to_log(members: Mapping[str, bytes], parse: Callable[[bytes], list[Any]]) -> Record:
    """Converts an `.eval` archive to what the same log in `.json` would hold."""
    names = sorted(filter(_is_sample, members), key=lambda name: (len(name), name))
    if any(name.endswith("/sample.json") for name in names):
        raise UsageError(
            "Its samples are split into chunks, which is not supported. Import the original log."
        )
    header = next(members[name] for name in _HEADERS if name in members)
    return record(parse(header)[0]) | {"samples": [parse(members[name])[0] for name in names]}


def _is_sample(name: str) -> bool:
    return name.startswith("samples/") and name.endswith(".json")


def claims(item: object) -> bool:
    return first(item, "eval.task") is not None and first(item, "eval.model") is not None


def read(items: Sequence[object]) -> Iterator[ImportedTrace]:
    for log in map(record, items):
        if not (samples := records(log.get("samples"))):
            cause = text_at(log, "error.message")
            raise UsageError(
                "This Inspect log has no samples. "
                + (f"Its task failed: {cause[:300]}" if cause else "Run the task without --no-log-samples.")
            )
        for sample in samples:
            yield _read_sample(log, sample)


def _read_sample(log: Record, stored: Record) -> ImportedTrace:
    sample = _resolve_attachments(stored, record(stored.get("attachments")))
    spans = _EventReader(sample).spans()
    if not any(span.kind == "model" for span in spans):
        chat = {"messages": sample.get("messages"), "model": text_at(log, "eval.model")}
        spans = list(chats.read(chat, LABEL).spans) if chats.request_in(chat) else spans
    task, target, reply = sample.get("input"), sample.get("target"), parse_reply(sample.get("output"))
    targets = list(filter(None, map(as_text, target if isinstance(target, list) else [target])))
    scores = record(sample.get("scores")) or ({"score": sample["score"]} if sample.get("score") else {})
    grades = [first(score, "value") for score in scores.values()]
    notes = [f"{as_text(name)} gives {as_text(grade)}" for name, grade in zip(scores, grades, strict=True)]
    epoch = f", epoch {text_at(sample, 'epoch')}" * ((count(log, "eval.config.epochs") or 1) > 1)
    limit = text_at(sample, "limit.type") and "It reached its {} limit of {}.".format(
        text_at(sample, "limit.type"), text_at(sample, "limit.limit")
    )
    return ImportedTrace(
        common.run_id(text_at(log, "eval.run_id"), text_at(log, "eval.task_id"), stored),
        LABEL,
        tuple(spans),
        name=f"{text_at(log, 'eval.task')}, sample {text_at(sample, 'id')}{epoch}",
        task=as_text(task) if isinstance(task, str) else common.extract_task(task),
        answer=text_at(sample, "output.completion") or (reply.content if reply else "") or None,
        error=text_at(sample, "error.message") or limit or None,
        expected=next(iter(targets), None),
        also_accepted=tuple(targets[1:]),
        expected_calls=expected_actions(record(sample.get("metadata"))),
        **common.label_fields(_labels(log, sample, scores)),
        verdict=_verdict(grades[0]) if grades else None,
        verdict_note=f"Inspect's scorer {'; '.join(notes)}." if notes else None,
        created=timestamp(sample, "started_at") or timestamp(log, "eval.created"),
    )


def _labels(log: Record, sample: Record, scores: Record) -> LabelSet:
    """A sample's metadata is the data of its task, so only its texts count, such as a category."""
    texts = {key: value for key, value in record(sample.get("metadata")).items() if isinstance(value, str)}
    own = {"task_set": first(log, "eval.task"), "task_id": sample.get("id"), "trial": sample.get("epoch")}
    settings = record(first(log, "eval.task_args")) | record(first(log, "eval.metadata"))
    settings = {"solver": first(log, "eval.solver"), "commit": first(log, "eval.revision.commit")} | settings
    found = trace_labels.Found(
        metadata=trace_labels.from_metadata(own | texts | settings | own, first(log, "eval.tags"))
    )
    for name, score in scores.items():
        value = first(score, "value")
        parts = (
            {f"{name}.{key}": one for key, one in value.items()} if isinstance(value, dict) else {name: value}
        )
        grades = {key: trace_labels.LETTER_GRADES.get(as_text(one), one) for key, one in parts.items()}
        found.evaluations += trace_labels.evaluations_in(grades)
    return trace_labels.combine([found])


def _verdict(grade: object) -> bool | None:
    return _GRADES.get(as_text(grade).lower(), common.parse_verdict(grade))


def _resolve_attachments(value: Any, attachments: Record) -> Any:
    """Puts back the long texts that a log stores once and refers to."""
    if isinstance(value, str):
        scheme, _, key = (
            value.partition("://") if value.startswith(("attachment://", "tc://")) else ("", "", "")
        )
        return as_text(attachments.get(key, value)) if scheme else value
    if isinstance(value, list):
        return [_resolve_attachments(item, attachments) for item in value]
    if isinstance(value, dict):
        return {
            key: _resolve_attachments(item, attachments)
            for key, item in value.items()
            if key != "attachments"
        }
    return value


class _EventReader:
    """Reads a sample's events. Newer logs nest by span ids; older ones by `step` events and inner lists."""

    def __init__(self, sample: Record) -> None:
        self._events = records(first(sample, "events", "transcript.events"))
        pool = records(first(sample, "events_data.messages", "message_pool"))
        self._pool = [parse_messages([message]) for message in pool]
        self._spans: dict[str, Span] = {}
        self._sent = 0

    def spans(self) -> list[Span]:
        self._walk(self._events, None)
        # Only the spans that hold a call are of interest: a task has several for setting up and scoring.
        wanted: set[str] = set()
        for span in self._spans.values():
            at: Span | None = span if span.original else None
            while at and at.id not in wanted:
                wanted.add(at.id)
                at = self._spans.get(at.parent or "")
        return [span for span in self._spans.values() if span.id in wanted]

    def _walk(self, events: list[Record], outer: str | None) -> None:
        steps = [outer]
        for event in events:
            kind, time = text_at(event, "event"), timestamp(event, "timestamp")
            own = f"e{len(self._spans)}"
            if kind == "span_begin":
                own, parent = _id(event, "id") or own, _id(event, "parent_id") or steps[-1]
                self._spans[own] = _container_span(own, parent, event)
            elif kind == "span_end":
                self._end(_id(event, "id"), time)
            elif kind == "step" and event.get("action") == "begin":
                self._spans[own] = _container_span(own, steps[-1], event)
                steps.append(own)
            elif kind == "step" and len(steps) > 1:
                self._end(steps.pop(), time)
            elif kind in ("model", "tool", "subtask", "compaction"):
                self._add_event(event, own, _id(event, "span_id") or steps[-1])

    def _end(self, own: str | None, time: float | None) -> None:
        if own in self._spans:
            self._spans[own] = replace(self._spans[own], ended=time)

    def _add_event(self, event: Record, own: str, parent: str | None) -> None:
        kind = event["event"]
        span = Span(
            own,
            text_at(event, "name") or kind,
            "part",
            parent,
            timestamp(event, "timestamp"),
            timestamp(event, "completed"),
            text_at(event, "error.message", "error") or None,
            original=common.encode_original({key: value for key, value in event.items() if key not in _BULK}),
        )
        if kind == "model":
            span = self._model(span, event)
        elif kind == "tool":
            span = replace(
                span,
                name=text_at(event, "function"),
                kind="tool",
                input=text_at(event, "arguments") or "{}",
                output=text_of(event.get("result")) or span.error or "",
                call_id=text_at(event, "id"),
            )
        else:
            span = replace(
                span, input=text_at(event, "input"), output=text_at(event, "result", "type") or None
            )
        self._spans[own] = span
        self._walk(records(event.get("events")), own)

    def _model(self, span: Span, event: Record) -> Span:
        output, prompt = record(event.get("output")), self._prompt(event)
        reply, error = parse_reply(output), span.error or text_at(output, "error") or None
        return replace(
            span,
            name=text_at(event, "model"),
            kind="model",
            model=text_at(event, "model"),
            error=error,
            prompt=prompt,
            reply=None if error else reply,
            tools=parse_tools(event.get("tools")),
            sampling=common.parse_sampling(event.get("config")),
            usage=response_usage(output, text_at(event, "model")),
            early_end=common.early_finish_reason(output),
        )

    def _prompt(self, event: Record) -> tuple[Message, ...]:
        """Returns a call's prompt. Newer logs give it as half-open ranges of a pool of messages."""
        ranges = event.get("input_refs")
        if not ranges or not isinstance(ranges, list):
            return parse_messages(event.get("input"))
        prompt: list[Message] = []
        for ends in ranges:
            if not (isinstance(ends, list) and len(ends) == 2 and all(isinstance(end, int) for end in ends)):
                raise UsageError("In this Inspect log, input_refs is not a list of ranges.")
            pooled = self._pool[ends[0] : ends[1]]
            self._sent += len(pooled)
            limits.check_sent(self._sent)
            prompt += (message for messages in pooled for message in messages)
        return tuple(prompt)


def _id(event: Record, key: str) -> str | None:
    return f"s{common.span_id(name)}" if (name := text_at(event, key)) else None


def _container_span(own: str, parent: str | None, event: Record) -> Span:
    kind = text_at(event, "type")
    name = f"scorer {text_at(event, 'name')}" if kind == "scorer" else text_at(event, "name")
    return Span(own, name, _KINDS.get(kind, "other"), parent, timestamp(event, "timestamp"))
