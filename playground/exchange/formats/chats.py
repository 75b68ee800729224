"""A saved chat: a list of messages, bare or in a request or a benchmark's record, with any response."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from playground.exchange import limits
from playground.exchange.formats import fields
from playground.exchange.formats.transcripts import Transcript
from playground.exchange.loose import Record, first, moment, parsed, record, records, spelt, word
from playground.exchange.messages import Turn, is_message, reply_of, tools_of, turns_of
from playground.exchange.records import Foreign, Span
from playground.exchange.usage import usage_in
from playground.runtime.errors import UsageError

_LISTS = ("messages", "traj", "history", "conversation", "conversations", "trajectory", "input", "contents")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_MODELS = ("model", "modelId", "replay_config.agent.model.name", "info.config.model.model_name")
_PLAIN = {"role", "content", "tool_calls", "tool_call_id", "name", "function_call"}
_REQUEST_KEYS = {
    *("messages", "input", "model", "tools", "tool_choice", "response_format", "stream", *_SYSTEM),
    *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("other_conversations", "not_generated"),
}
_HOSTED = ("srvtoolu_", "mcptoolu_", "ws_", "fs_", "ci_", "ig_", "mcp_")
_VERDICTS = ("reward", "reward_info.reward", "resolved", "success", "correct", "passed", "score")


def request_in(item: object) -> Record:
    """The request, with its messages under `messages`. Empty if the item is no chat."""
    holder = {"messages": item} if isinstance(item, list) else record(item)
    request = record(first(holder, "request.body", "request", "body", "params")) or holder
    for key in _LISTS:
        listed = request.get(key)
        if isinstance(listed, list) and any(map(is_message, listed)):
            return request | {"messages": listed}
    if isinstance(request.get("input"), str) and reply_of(record(holder.get("response"))):
        return request | {"messages": [{"role": "user", "content": request["input"]}]}
    # A trial that crashed before its first message still counts among the others.
    return request | {"messages": []} if request.get("traj") == [] else {}


def read_all(items: Sequence[object], source: str) -> Iterator[Foreign]:
    """Equal chats in one file are separate samples, unless they are named as one task and trial."""
    runs = [read(item, source) for item in items]
    has_calls = any(span.kind == "model" for run in runs for span in run.spans)
    has_outcome = any(run.error or run.verdict_note for run in runs)
    if not (has_calls or has_outcome or all(map(_is_bare_request, items))):
        raise UsageError(
            "It is in an unknown format: it has messages, but none that can be read as a model's reply. "
            'A chat needs a message with the role "assistant", or a response beside its request.'
        )
    seen: Counter[str] = Counter()
    for run in runs:
        yield replace(run, id=fields.run_id(run.id, seen[run.id])) if seen[run.id] else run
        seen[run.id] += not run.name


def read(item: object, source: str) -> Foreign:
    holder, request = record(item), request_in(item)
    response = record(first(holder, "response.body", "response")) or (holder if "choices" in holder else {})
    spans = []
    for place, other in enumerate(records(holder.get("other_conversations")), 1):
        spans += _spans(request_in(other), {}, f"{place}.")
    own = _spans(request, response, "")
    # The record's own fields, such as a benchmark's goal and reward, stay with its first row.
    if own and (rest := {key: value for key, value in holder.items() if key not in (*_LISTS, "tools")}):
        kept = {"record": rest, "reply": parsed(own[0].original.decode()) or None}
        own[0] = replace(own[0], original=fields.original(kept))
    graded = next((key for key in _VERDICTS if fields.grade_of(first(holder, key)) is not None), "")
    return Foreign(
        fields.run_id(item),
        source,
        (*spans, *own),
        name=_name(holder),
        task="" if any(span.kind == "model" for span in own) else fields.asked(request) or _name(holder),
        answer=word(holder, "info.submission") or _answer(own),
        error=_error(holder) or word(response, "error.message") or None,
        expected=word(holder, "expected", "expected_answer", "target", "ideal") or None,
        verdict=fields.verdict_of(first(holder, graded)),
        verdict_note=f"The file gives {graded} as {word(holder, graded)}." if graded else None,
        created=moment(holder, "created_at", "created", "timestamp") or moment(response, "created"),
    )


def _is_bare_request(item: object) -> bool:
    """Whether it is a request that got no reply, with nothing in it that could be one."""
    request = request_in(item)
    roles = ("system", "developer", "user")
    asks = (first(one, "role") in roles and "content" in one for one in request["messages"])
    return all(asks) and request.keys() <= _REQUEST_KEYS


def _spans(request: Record, response: Record, prefix: str) -> list[Span]:
    listed = request.get("messages", [])
    limits.check_records(len(listed), "messages")
    turns = turns_of({"system": first(request, *_SYSTEM), "messages": listed})
    answer = [turn for turn in turns_of(response) if turn.message.role in ("assistant", "tool")]
    if answer and turns and answer[0].message == turns[-1].message:
        turns.pop()
    turns += [replace(turn, sources=(response,)) for turn in answer]
    given = request.get("not_generated")
    examples = {place for place in given if isinstance(place, int)} if isinstance(given, list) else set()
    tools, sampling, transcript = tools_of(request), fields.sampling_of(request), Transcript(prefix)
    for place, turn in enumerate(turns):
        source = turn.sources[0]
        if turn.message.role != "assistant" or place in examples or source.get("is_demo") is True:
            transcript.hear(turn.message, turn.failed)
            continue
        billed = record(first(source, "extra.response")) or source
        model = word(billed, "model", "modelVersion", "model_version") or word(request, *_MODELS)
        transcript.reply(
            turn.message,
            model,
            tools=tools,
            sampling=sampling,
            usage=usage_in(billed, model),
            early_end=fields.early_end(billed),
            original=b"" if _is_plain(turn) else fields.original(turn.sources),
        )
    return transcript.finish()


def _answer(spans: list[Span]) -> str | None:
    """A provider's own tools run inside a reply, so one with such calls can still be the last word."""
    reply = next((span.reply for span in reversed(spans) if span.kind == "model"), None)
    if reply is None:
        return ""
    hosted = all(call.id.startswith(_HOSTED) for call in reply.calls)
    return reply.content if hosted and reply.content else None


def _is_plain(turn: Turn) -> bool:
    return all(
        key in _PLAIN and not (key == "content" and isinstance(value, list))
        for source in turn.sources
        for key, value in source.items()
        if value
    )


def _name(holder: Record) -> str:
    if (task := first(holder, "task_id")) is None:
        return word(holder, "instance_id", "custom_id", "title")
    trial = word(holder, "trial")
    return f"Task {spelt(task)}" + f", trial {trial}" * bool(trial)


def _error(holder: Record) -> str:
    status = word(holder, "info.exit_status")
    if status and not status.lower().startswith("submitted"):
        return f"The agent ended with the status {status}."
    error = first(holder, "error.message", "error", "info.error")
    return spelt(error) if error else ""
