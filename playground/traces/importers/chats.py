"""Imports a saved chat: a list of messages, alone or in a request or a benchmark's record."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playground.errors import UsageError
from playground.models.usage import response_usage
from playground.parsing.loose_json import Record, as_text, first, parsed, record, records, text_at, timestamp
from playground.parsing.messages import OpenCalls, Turn, is_message, parse_reply, parse_tools, parse_turns
from playground.traces import limits
from playground.traces.importers import common
from playground.traces.importers.expected_actions import expected_actions
from playground.traces.importers.speakers import Speaker, speakers_of
from playground.traces.records import ImportedTrace, Span
from storage import thread_ids, trace_labels
from storage.records import Message, ToolCall

UNSENT = {role: f"{role.capitalize()} message" for role in ("system", "user", "assistant", "tool")}
"""The names of the rows for what came after the last reply, and so is in no prompt."""

_LISTS = ("messages", "traj", "history", "conversation", "conversations", "trajectory", "input", "contents")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_MODELS = ("model", "modelId", "replay_config.agent.model.name", "info.config.model.model_name")
_PLAIN = {"role", "content", "tool_calls", "tool_call_id", "name", "function_call"}
_REQUEST_KEYS = {
    *("messages", "input", "model", "tools", "tool_choice", "response_format", "stream", *_SYSTEM),
    *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("other_conversations", "not_generated"),
}
_VERDICTS = ("reward", "reward_info.reward", "resolved", "success", "correct", "passed", "score")


class Transcript:
    """Builds the spans of one conversation. Each prompt is taken to be all that came before it."""

    def __init__(self, prefix: str = "", parent: str | None = None) -> None:
        self.spans: list[Span] = []
        self._prefix, self._parent = prefix, parent
        self._history: list[Message] = []
        self._waiting: OpenCalls[int] = OpenCalls()
        self._unsent: list[Message] = []
        self._sent = 0

    def add(self, span_name: str, **fields: Any) -> Span:
        limits.check_records(len(self.spans) + 1, "steps")
        span = Span(f"{self._prefix}{len(self.spans) + 1}", span_name, parent=self._parent, **fields)
        self.spans.append(span)
        return span

    def add_message(self, message: Message, failed: bool = False) -> Span | None:
        """Adds a message that no model call of this run wrote. For a result, returns the span of its call."""
        self._history.append(message)
        place = self._waiting.take(message) if message.role == "tool" else None
        if place is None:
            self._unsent.append(message)
            return None
        error = (message.content or "The tool failed.") if failed else None
        self.spans[place] = replace(self.spans[place], output=message.content, error=error)
        return self.spans[place]

    def add_spoken(self, message: Message, speaker: str, original: bytes) -> None:
        """Adds a message that is not a model's reply as a step, under the name of whoever wrote it."""
        self.finish()
        self._history.append(message)
        self.add(speaker, kind="message", output=message.content, original=original)

    def share_result(self, result: Message) -> None:
        """Gives a call the result that it shares with another, which the history holds only once."""
        if (place := self._waiting.take(result)) is not None:
            self.spans[place] = replace(self.spans[place], output=result.content)

    def reply(self, message: Message, model: str, agent: str = "", **fields: Any) -> None:
        self._sent += len(self._history)
        limits.check_sent(self._sent)
        prompt = tuple(self._history)
        self.add(
            agent or model or "model",
            kind="model",
            agent=agent,
            model=model,
            prompt=prompt,
            reply=message,
            **fields,
        )
        self._unsent = []
        self.add_calls(message)

    def add_calls(self, message: Message) -> None:
        """Adds a message and a span for each of its tool calls, whether a model or the agent's code
        wrote it.
        """
        self._history.append(message)
        opened: list[tuple[ToolCall, int]] = []
        for call in message.calls:
            opened.append((call, len(self.spans)))
            self.add(call.name, kind="tool", input=call.arguments, call_id=call.id)
        self._waiting.add(opened)

    def start_again(self, kept: Sequence[Message]) -> None:
        self._history = list(kept)

    def finish(self) -> list[Span]:
        """Adds spans for the messages that no prompt has held, and returns all the spans.

        Call it before the history is replaced too, or those messages would be lost.
        """
        for message in self._unsent:
            self.add(UNSENT[message.role], kind="message", output=message.content)
        self._unsent = []
        return self.spans


def request_in(item: object) -> Record:
    """Returns the request, with its messages under `messages`. It is empty if the item is not a chat."""
    holder = {"messages": item} if isinstance(item, list) else record(item)
    request = record(first(holder, "request.body", "request", "body", "params")) or holder
    for key in _LISTS:
        listed = request.get(key)
        if isinstance(listed, list) and any(map(is_message, listed)):
            return request | {"messages": listed}
    if isinstance(request.get("input"), str) and parse_reply(record(holder.get("response"))):
        return request | {"messages": [{"role": "user", "content": request["input"]}]}
    # A trial that crashed before its first message still counts among the others.
    return request | {"messages": []} if request.get("traj") == [] else {}


def read_all(items: Sequence[object], source: str) -> Iterator[ImportedTrace]:
    """Reads each chat as a run. Equal chats are separate samples, unless named as one task and trial."""
    runs = [read(item, source) for item in items]
    has_calls = any(span.kind == "model" or _is_spoken(span) for run in runs for span in run.spans)
    has_outcome = any(run.error or run.verdict_note for run in runs)
    if not (has_calls or has_outcome or all(map(_is_bare_request, items))):
        raise UsageError(
            "It is in an unknown format: it has messages, but none that can be read as a model's reply. "
            'A chat needs a message with the role "assistant", or a response beside its request.'
        )
    seen: Counter[str] = Counter()
    for run in runs:
        yield replace(run, id=common.run_id(run.id, seen[run.id])) if seen[run.id] else run
        seen[run.id] += not run.name


def read(item: object, source: str) -> ImportedTrace:
    holder, request = record(item), request_in(item)
    response = record(first(holder, "response.body", "response")) or (holder if "choices" in holder else {})
    spans = []
    for place, other in enumerate(records(holder.get("other_conversations")), 1):
        spans += _chat_spans(request_in(other), {}, f"{place}.")
    own = _chat_spans(request, response, "")
    # The record's own fields, such as a benchmark's goal and reward, stay with its first row.
    if own and (rest := {key: value for key, value in holder.items() if key not in (*_LISTS, "tools")}):
        kept = {"record": rest, "reply": parsed(own[0].original.decode()) or None}
        own[0] = replace(own[0], original=common.encode_original(kept))
    graded = next((key for key in _VERDICTS if common.parse_grade(first(holder, key)) is not None), "")
    return ImportedTrace(
        common.run_id(item),
        source,
        (*spans, *own),
        name=_run_name(holder),
        task=_first_words(holder, own)
        or (
            ""
            if any(span.kind == "model" for span in own)
            else common.extract_task(request) or _run_name(holder)
        ),
        answer=text_at(holder, "info.submission")
        or (None if any(span.kind == "model" for span in own) else ""),
        error=_run_error(holder) or text_at(response, "error.message") or None,
        expected=text_at(holder, "expected", "expected_answer", "target", "ideal") or None,
        expected_calls=expected_actions(holder),
        **common.label_fields(trace_labels.combine([trace_labels.in_chat(holder)])),
        verdict=common.parse_verdict(first(holder, graded)),
        verdict_note=f"The file gives {graded} as {text_at(holder, graded)}." if graded else None,
        created=timestamp(holder, "created_at", "created", "timestamp") or timestamp(response, "created"),
        thread=thread_ids.in_records([holder, request]),
    )


def _is_spoken(span: Span) -> bool:
    return span.kind == "message" and span.name not in UNSENT.values()


def _first_words(holder: Record, spans: list[Span]) -> str:
    """Returns the task of a log of several speakers, unless its first prompt tells that."""
    if not any(span.agent or _is_spoken(span) for span in spans):
        return ""
    opening = next(span for span in spans if span.name != UNSENT["system"])
    if any(message.role == "user" for message in opening.prompt):
        return ""
    asked = common.extract_task({key: holder.get(key) for key in ("question", "task", "query")})
    return asked or (opening.reply.content if opening.reply else opening.output) or ""


def _is_bare_request(item: object) -> bool:
    """Whether it is a request that got no reply, with nothing in it that could be one."""
    request = request_in(item)
    roles = ("system", "developer", "user")
    asks = (first(one, "role") in roles and "content" in one for one in request["messages"])
    return all(asks) and request.keys() <= _REQUEST_KEYS


def _chat_spans(request: Record, response: Record, prefix: str) -> list[Span]:
    listed = request.get("messages", [])
    limits.check_records(len(listed), "messages")
    listed, speakers = _with_speakers(listed)
    turns = parse_turns({"system": first(request, *_SYSTEM), "messages": listed})
    answer = [turn for turn in parse_turns(response) if turn.message.role in ("assistant", "tool")]
    if answer and turns and answer[0].message == turns[-1].message:
        turns.pop()
    turns += [replace(turn, sources=(response,)) for turn in answer]
    given = request.get("not_generated")
    examples = {place for place in given if isinstance(place, int)} if isinstance(given, list) else set()
    tools, sampling, transcript = parse_tools(request), common.parse_sampling(request), Transcript(prefix)
    for place, turn in enumerate(turns):
        source = turn.sources[0]
        speaker, written = speakers.get(id(source), (None, None))
        original = common.encode_original([written]) if written else b""
        if speaker and turn.message.role == "user":
            transcript.add_spoken(turn.message, speaker.name, original)
            continue
        if turn.message.role != "assistant" or place in examples or source.get("is_demo") is True:
            transcript.add_message(turn.message, turn.failed)
            continue
        billed = record(first(source, "extra.response")) or source
        model = text_at(billed, "model", "modelVersion", "model_version") or text_at(request, *_MODELS)
        transcript.reply(
            turn.message,
            model,
            speaker.name if speaker else "",
            tools=tools,
            sampling=sampling,
            usage=response_usage(billed, model),
            early_end=common.early_finish_reason(billed),
            original=original or (b"" if _is_plain(turn) else common.encode_original(turn.sources)),
        )
    return transcript.finish()


def _with_speakers(listed: list[object]) -> tuple[list[object], dict[int, tuple[Speaker, object]]]:
    """Gives each speaker's message a usual role. By the `id` of that copy come its speaker and its source."""
    copies, speakers = [], {}
    for item, speaker in zip(listed, speakers_of(listed), strict=True):
        copies.append(
            record(item) | {"role": "assistant" if speaker.is_model else "user"} if speaker else item
        )
        if speaker:
            speakers[id(copies[-1])] = speaker, item
    return copies, speakers


def _is_plain(turn: Turn) -> bool:
    return all(
        key in _PLAIN and not (key == "content" and isinstance(value, list))
        for source in turn.sources
        for key, value in source.items()
        if value
    )


def _run_name(holder: Record) -> str:
    if (task := first(holder, "task_id")) is None:
        return text_at(holder, "instance_id", "custom_id", "title")
    trial = text_at(holder, "trial")
    return f"Task {as_text(task)}" + f", trial {trial}" * bool(trial)


def _run_error(holder: Record) -> str:
    status = text_at(holder, "info.exit_status")
    if status and not status.lower().startswith("submitted"):
        return f"The agent ended with the status {status}."
    error = first(holder, "error.message", "error", "info.error")
    return as_text(error) if error else ""
