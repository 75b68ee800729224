"""Reads the fields that several formats record in much the same way."""

import json
from collections.abc import Sequence
from typing import Any

from playground.models import finish_reasons
from playground.parsing.loose_json import Record, as_text, count, first, number, parsed, record
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import final_text, parse_messages, parse_reply
from playground.traces.otlp import payloads
from storage.labels import LabelSet
from storage.records import Message, Sampling, digest

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
_FINISH_REASONS = (
    *("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"),
    *("incomplete_details.reason", "finishReason.unified"),
)
_FINISH_FIELDS = {name for key in _FINISH_REASONS for name in (key, key.partition(".")[0])}
_FINISH_HOLDERS = (
    *("choices", "candidates", "generations", "generation_info"),
    *("message", "kwargs", "response_metadata"),
)
_GRADES = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect"), False),
}
_QUESTIONS = ("input", "question", "query", "prompt", "task")
_ANSWERS = ("output", "answer", "result", "response")


def run_id(*content: object) -> str:
    return digest(*content)[:16]


def span_id(text: str) -> str:
    return text.replace("%", "%25").replace("/", "%2F")


def encode_original(source: object) -> bytes:
    return json.dumps(source, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def label_fields(found: LabelSet) -> dict[str, Any]:
    """Returns labels and scores as the fields of an `ImportedTrace`."""
    return {"labels": found.labels, "scores": found.scores}


def parse_sampling(settings: object) -> Sampling:
    stop = first(settings, "stop", "stop_sequences", "stop_seqs") or []
    return Sampling(
        temperature=number(settings, "temperature") or 0.0,
        max_tokens=count(settings, *_LIMITS),
        stop=tuple(map(as_text, stop if isinstance(stop, list) else [stop])),
        seed=count(settings, "seed") or 0,
    )


def early_finish_reason(*sources: object) -> str:
    """Returns the finish reason if it says that the reply was cut short, or else "".

    A source is a reason, a response or a message, or a list of those, in which only the first choice counts.
    """
    for source in map(parsed, sources):
        while isinstance(source, list) and source:
            source = source[0]
        if isinstance(source, str) and finish_reasons.is_cut_off(source):
            return source
        if isinstance(source, dict):
            given = () if _FINISH_FIELDS.isdisjoint(source) else _FINISH_REASONS
            reasons = [reason for key in given if isinstance(reason := first(source, key), str)]
            inner = [source[key] for key in _FINISH_HOLDERS if key in source and _has_fields(source[key])]
            if found := early_finish_reason(*reasons, *inner):
                return found
    return ""


def _has_fields(value: object) -> bool:
    """Whether the value is an object or a list of them. A text there is a reply, not a finish reason."""
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, dict)


def parse_grade(value: object) -> float | None:
    """Reads a reward or a score, which some writers give as text."""
    if isinstance(value, str):
        value = _GRADES.get(value.strip().lower(), value.strip())
    return float(value) if isinstance(value, bool) else number({"grade": value}, "grade")


def parse_verdict(value: object) -> bool | None:
    """Reads a grade of 1 as right and 0 as wrong. The file does not say where a pass lies between them."""
    return bool(grade) if (grade := parse_grade(value)) in (0, 1) else None


def extract_prompt(given: object) -> tuple[Message, ...]:
    """Returns the messages in a traced model call's input, which may be plain text."""
    if messages := parse_messages(given):
        return messages
    text = given if isinstance(given, str) else first(given, "prompt", "prompts", "input")
    text = text[0] if isinstance(text, list) and text else text
    return (Message("user", text),) if text and isinstance(text, str) else ()


def extract_reply(returned: object) -> Message | None:
    """Returns the reply in a traced model call's output, which may be plain text or the model's own JSON."""
    if returned is None or returned == "" or returned == {}:
        return None
    if reply := parse_reply(returned):
        return reply
    return Message("assistant", as_text(_unwrap_single_key(returned, _ANSWERS)))


def describe_gap(prompt: Sequence[Message], has_outcome: bool, setting: str) -> str:
    if prompt and has_outcome:
        return ""
    missing = "reply" if prompt else "prompt" if has_outcome else "prompt or reply"
    return f"The file has no {missing} for this call. {setting}"


def extract_task(given: object) -> str:
    """Returns the task in an agent's input, or "" if its first prompt will tell it better."""
    given = parsed(given)
    users = [message.content for message in parse_messages(given) if message.role == "user"]
    task = users[-1] if users else first(given, *_QUESTIONS) if isinstance(given, dict) else given
    return as_text(task) if isinstance(task, str) else ""


def extract_answer(returned: object) -> str | None:
    if (text := final_text(returned)) is not None:
        return text or None
    if "structured_response" in record(parsed(returned)):
        return payloads.unwrap_output(returned, strict=True)
    if messages := parse_messages(returned):
        replies = [message.content for message in messages if message.role == "assistant"]
        return replies[-1] or None if replies else None
    return payloads.unwrap_output(text_of(parsed(returned)), strict=True)


def extract_result(returned: object) -> tuple[str | None, Message | None]:
    """The text that a traced tool gave, and its message if it returned one, as LangChain's tools do."""
    value = _unwrap_single_key(parsed(returned), ("output",))
    messages = parse_messages(value)
    if len(messages) == 1 and messages[0].role == "tool":
        return messages[0].content, messages[0]
    blocks = first(value, "content")
    if isinstance(blocks, list) and blocks and all(first(block, "type") == "text" for block in blocks):
        return text_of(blocks), None
    if returned is None:
        return None, None
    return as_text(returned) if value is returned else text_of(value), None


def extract_arguments(given: object) -> str:
    """Returns a tool's arguments, which tracers wrap as `input`, or as Python's `args` and `kwargs`."""
    fields: Record = record(parsed(given))
    if fields.keys() == {"args", "kwargs"} and not fields["args"]:
        return as_text(fields["kwargs"])
    inner = parsed(_unwrap_single_key(fields, ("input",)))
    return as_text(inner if inner is not fields and isinstance(inner, dict) else given)


def _unwrap_single_key(value: object, keys: tuple[str, ...]) -> object:
    """Returns the value under an object's only key, if that key is one of those given."""
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in keys:
        return next(iter(value.values()))
    return value
