"""Codex CLI's rollouts: JSON Lines of `{timestamp, type, payload}`, or in earlier versions bare items.

The very first wrote one object, with a `session` and its `items`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from playground.models.usage import parse_usage
from playground.parsing.loose_json import (
    Record,
    count,
    first,
    number,
    parsed,
    record,
    records,
    text_at,
    timestamp,
)
from playground.parsing.message_blocks import Result, Text, Thought, parse_blocks, text_of
from playground.traces.importers.logs.session import Agent, Session, project_name
from playground.traces.log_file import LogFile
from playground.traces.records import ImportedTrace
from storage.records import Message, Ranges, ToolCall, Usage

LABEL = "Codex CLI"
_LINES = {"session_meta", "response_item", "event_msg", "turn_context", "compacted", "token_usage_record"}
_BOOKKEEPING = {"world_state", "inter_agent_communication", "inter_agent_communication_metadata"}
_UNSENT_ITEMS = {"ghost_snapshot", "compaction", "compaction_summary", "context_compaction"}
_PARENT = ("payload.source.subagent.thread_spawn.parent_thread_id", "payload.parent_thread_id")
_COUNTS = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens")
_INJECTED = re.compile(r"\s*(?:<[a-z]+[_ ][a-z_ ]+[ >]|<skill>|# AGENTS\.md)")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)", re.M)
_FAILURES = ("Script failed", "apply_patch verification failed", "failed to parse function", "aborted")
_REQUEST = "## My request for Codex:"
"""The editor's extension puts what was typed under this heading, after the open files."""
COPY_SECONDS = 0.25
"""A fork writes the records that it copies at once, and no model call ends so soon after the last of them."""


def claims(item: object) -> bool:
    line = record(item)
    if (_is_old_header(line) and "instructions" in line) or line == {"record_type": "state"}:
        return True
    return _is_whole(line) or (text_at(line, "type") in _LINES and isinstance(line.get("payload"), dict))


def _is_old_header(line: Record) -> bool:
    return {"id", "timestamp"} <= line.keys() <= {"id", "timestamp", "instructions", "git"}


def _is_whole(line: Record) -> bool:
    return isinstance(line.get("items"), list) and {"id", "timestamp"} <= record(line.get("session")).keys()


def main_log(path: PurePath, first: Record) -> PurePath | None:
    """Returns a pattern for the rollout of the thread that started a subagent's."""
    parent = text_at(first, *_PARENT)
    return path.with_name(f"rollout-*-{parent}.jsonl") if re.fullmatch(r"[\w-]+", parent) else None


def read(items: Sequence[object], file: LogFile) -> Iterator[ImportedTrace]:
    session, lines = Session(LABEL, "Codex"), _lines(items, file)
    meta = _meta(lines)
    _read_thread(session, session.main, lines, file, set(), set())
    yield from session.traces(
        text_at(meta, "id") or lines[:1],
        name=text_at(meta, "agent_nickname"),
        thread=text_at(meta, "id"),
        labels={
            "project": project_name(text_at(meta, "cwd")),
            "branch": text_at(meta, "git.branch"),
            "version": text_at(meta, "cli_version"),
        },
    )


def _lines(items: Sequence[object], file: LogFile) -> list[Record]:
    """Returns the records that matter, with those of the first versions in today's form."""
    lines = []
    for line in map(record, items):
        kind = text_at(line, "type")
        if kind in _LINES:
            lines.append(line)
        elif _is_whole(line):
            header = {key: line["session"][key] for key in ("id", "timestamp")}
            lines += _lines([header, *line["items"]], file)
        elif _is_old_header(line):
            lines.append({"type": "session_meta", "timestamp": line["timestamp"], "payload": line})
        elif "payload" not in line and (kind in ("message", "reasoning") or "call_id" in line):
            lines.append({"type": "response_item", "payload": line})
        elif kind not in _BOOKKEEPING and "record_type" not in line:
            file.skip_unknown(kind)
    return lines


def _meta(lines: list[Record]) -> Record:
    """Returns the thread's own header. A fork goes on with a copy of its parent's."""
    return next((record(line.get("payload")) for line in lines if line["type"] == "session_meta"), {})


def _read_thread(
    session: Session, agent: Agent, lines: list[Record], file: LogFile, billed: set[str], done: set[str]
) -> None:
    """Reads a thread, and then those that it started. `billed` has the running totals of its ancestors."""
    reader, id = _Reader(agent, lines, file), text_at(_meta(lines), "id")
    reader.read(_copied_count(lines, billed))
    if not id or id in done:
        return
    done.add(id)
    children = file.beside("rollout-*.jsonl", lambda line: text_at(line, *_PARENT) == id)
    billed = billed | set(filter(None, map(_running_total, lines))) if children else billed
    for items in children.values():
        meta = _meta(own := _lines(items, file))
        if (key := text_at(meta, "id")) not in done:
            marks = list(
                filter(None, [key, text_at(meta, "agent_path", "source.subagent.thread_spawn.agent_path")])
            )
            caller = next((span for span, text in reader.spawns if any(mark in text for mark in marks)), None)
            name = text_at(meta, "agent_nickname", "agent_role") or "Subagent"
            child = session.subagent(name, caller, key, timestamp(meta, "timestamp"))
            _read_thread(session, child, own, file, billed, done)


def _running_total(line: Record) -> str:
    return text_at(line, "payload.info.total_token_usage")


def _copied_count(lines: list[Record], billed: set[str]) -> int:
    """Returns how many records at the start are a copy of the parent's history."""
    if start := count(_meta(lines), "subagent_history_start_ordinal"):
        return sum((count(line, "ordinal") or place) < start for place, line in enumerate(lines))
    burst = _first_burst(lines) if text_at(_meta(lines), "forked_from_id") else 0
    totals = enumerate(map(_running_total, lines if billed else lines[:burst]), 1)
    return max((place for place, total in totals if total and (place <= burst or total in billed)), default=0)


def _first_burst(lines: list[Record]) -> int:
    """Returns how many records were written with the header. A copied one has that time, or its old one."""
    latest = timestamp(lines[0], "timestamp")
    for place, line in enumerate(lines):
        if not (latest and (at := timestamp(line, "timestamp"))) or at > latest + COPY_SECONDS:
            return place
        latest = max(latest, at)
    return len(lines)


@dataclass
class _Reply:
    """A model call that is being read. Its usage may come before its items or after them."""

    usage: Usage | None = None
    at: float | None = None
    items: list[Record] = field(default_factory=list)
    outputs: list[Record] = field(default_factory=list)
    counts: list[Record] = field(default_factory=list)


class _Reader:
    """Reads the records of one thread."""

    def __init__(self, agent: Agent, lines: list[Record], file: LogFile) -> None:
        self.spawns: list[tuple[str, str]] = []
        """The span and the result of each call that started a subagent."""
        self._agent, self._lines, self._file, self._meta = agent, lines, file, _meta(lines)
        events = {_typed_event(line)[0] for line in lines}
        self._typed_in = next((kind for kind in ("user_message", "item_completed") if kind in events), "")
        """The kind of event that gives what was typed. With none, it is told from the messages."""
        self._model = text_at(self._meta, "model")
        self._reply, self._replies, self._usage_follows = _Reply(), 0, False
        self._total: Record = {}
        self._unpaired: tuple[str, Usage | None] = "", None
        """The last usage, and its kind of record. Newer versions write it again in the other kind."""
        self._turn_views: list[Ranges] = []

    def read(self, copied: int) -> None:
        instructions = text_at(self._meta, "base_instructions.text", "base_instructions")
        self._agent.add_message(
            "system", instructions, timestamp(self._meta, "timestamp"), self._meta or None
        )
        for place, line in enumerate(self._lines):
            if self._agent.inherited != (place < copied):
                self._end_reply()
                self._agent.inherited = place < copied
            payload, at = record(line.get("payload")), timestamp(line, "timestamp")
            if line["type"] == "response_item":
                self._item(line, payload, at)
            elif line["type"] == "event_msg":
                self._event(line, payload, at)
            elif line["type"] == "token_usage_record":
                self._bill(line, record(payload.get("usage")), at)
            elif line["type"] == "turn_context":
                self._end_reply()
                self._model = text_at(payload, "model") or self._model
                self._agent.tick(at)
            elif line["type"] == "compacted":
                self._end_reply()
                self._compact(line, payload, at)
        self._end_reply()

    def _item(self, line: Record, item: Record, at: float | None) -> None:
        kind, role = text_at(item, "type"), text_at(item, "role")
        if kind.endswith("_output"):
            self._reply.outputs.append(line)
        elif kind == "reasoning" or kind.endswith("_call") or role == "assistant":
            if self._reply.outputs and not self._reply.usage:
                self._end_reply()
            self._reply.items.append(line)
        elif kind in ("message", "agent_message"):
            self._end_reply()
            text = text_of(item.get("content"))
            is_task = role == "user" and not _INJECTED.match(text)
            if is_task:
                self._turn_views.append(self._agent.view)
                if not self._typed_in:
                    self._agent.start_turn(text.rpartition(_REQUEST)[2])
            is_system = role in ("developer", "system")
            self._agent.add_message("system" if is_system else "user", text, at, line, is_task)
        elif kind not in _UNSENT_ITEMS:
            self._file.skip_unknown(kind)

    def _event(self, line: Record, event: Record, at: float | None) -> None:
        kind, (typed_in, typed) = event.get("type"), _typed_event(line)
        if typed_in and typed_in == self._typed_in:
            self._end_reply()
            self._agent.start_turn(typed.rpartition(_REQUEST)[2].strip() or "[image]")
        elif kind == "token_count":
            total = record(first(event, "info.total_token_usage"))
            if total and total != self._total:
                # A total starts again on resuming, and a fork inherits one, so a difference comes second.
                change = {key: (count(total, key) or 0) - (count(self._total, key) or 0) for key in _COUNTS}
                self._total = total
                self._bill(line, record(first(event, "info.last_token_usage")) or change, at)
        elif kind in ("task_complete", "turn_complete"):
            self._end_reply()
        elif kind == "turn_aborted":
            self._end_reply()
            self._agent.interrupt("", at)
        elif kind == "error":
            self._end_reply()
            self._agent.fail("", text_at(event, "message"), at, line)
        elif kind == "thread_rolled_back" and self._turn_views and (turns := count(event, "num_turns")):
            self._end_reply()
            self._agent.rewind("", self._turn_views[-turns:][0], at)
            del self._turn_views[-turns:]

    def _bill(self, line: Record, counts: Record, at: float | None) -> None:
        given = {key: counts.get(key) for key in (*_COUNTS, "cache_write_input_tokens")}
        if not (usage := parse_usage(given | {"cached_tokens": given["cached_input_tokens"]})):
            return
        kind, last = self._unpaired
        sizes = (usage.input_tokens, usage.output_tokens)
        if last and kind != line["type"] and (last.input_tokens, last.output_tokens) == sizes:
            self._unpaired = "", None
            return
        self._unpaired = line["type"], usage
        if self._reply.usage:
            self._end_reply()
        self._reply.usage, self._reply.at = usage, at
        self._reply.counts.append(line)
        self._usage_follows |= bool(self._reply.items)
        if self._usage_follows:
            self._end_reply()

    def _end_reply(self) -> None:
        reply, self._reply = self._reply, _Reply()
        pieces = [piece for line in reply.items for piece in _pieces(line["payload"])]
        if reply.items or reply.usage:
            self._replies += 1
            message = Message(
                "assistant",
                "\n\n".join(piece.text for piece in pieces if isinstance(piece, Text)),
                tuple(piece for piece in pieces if isinstance(piece, ToolCall)),
                reasoning="\n\n".join(p.text for p in pieces if isinstance(p, Thought) and p.text),
            )
            times = [reply.at, *(timestamp(line, "timestamp") for line in reply.items[-1:])]
            self._agent.add_reply(
                f"{text_at(self._meta, 'id')[-12:]}.{self._replies}",
                message if reply.items else None,
                self._model,
                min(filter(None, times), default=None),
                [*reply.items, *reply.counts],
                usage=reply.usage,
            )
        for piece in pieces:
            if isinstance(piece, Result):  # Of a tool that the provider ran.
                self._agent.add_result(piece.call_id, piece.text, None, failed=piece.failed)
        for line in reply.outputs:
            call_id, (text, failed) = text_at(line, "payload.call_id"), _output(line["payload"])
            call = self._agent.open_call(call_id)
            self._agent.add_result(call_id, text, timestamp(line, "timestamp"), line, failed)
            if call and call.name == "spawn_agent":
                self.spawns.append((call.id, text))

    def _compact(self, line: Record, payload: Record, at: float | None) -> None:
        """Codex keeps the user's messages beside the summary. Newer versions list what they kept."""
        summary, listed = text_at(payload, "message"), records(payload.get("replacement_history"))
        texts = [text_of(item.get("content")) for item in listed if item.get("type") == "message"]
        wanted = set(texts)
        kept = self._agent.positions(
            lambda logged: (
                not logged.stand_in
                and (logged.message.content in wanted if listed else logged.message.role == "user")
            )
        )
        old = {self._agent.message_at(position).message.content for position in kept}
        new = [text for text in texts if text not in old and not _INJECTED.match(text)]
        is_encrypted = any(item.get("type") in _UNSENT_ITEMS for item in listed)
        summary = summary or ("" if is_encrypted else "".join(new[-1:]))
        self._agent.compact("", summary, at, line, kept)


def _typed_event(line: Record) -> tuple[str, str]:
    """Returns the kind and the text of an event that holds what the user typed, or else empty texts."""
    event = record(line.get("payload")) if line["type"] == "event_msg" else {}
    if event.get("type") == "user_message" and event.get("kind") in (None, "plain"):
        return "user_message", text_at(event, "message")
    if event.get("type") == "item_completed" and first(event, "item.type") == "UserMessage":
        return "item_completed", "\n".join(
            text_at(part, "text") for part in records(event["item"].get("content"))
        )
    return "", ""


def _pieces(item: Record) -> list[Text | Thought | ToolCall | Result]:
    kind = text_at(item, "type")
    if kind.endswith("_call"):
        pieces = list(parse_blocks(item))
        # One with a `call_id` is run by Codex, and its output is a record of its own.
        return pieces[:1] if item.get("call_id") else pieces
    if kind == "reasoning":
        return [Thought(text_of(item.get("content") or item.get("summary") or ""))]
    return [Text(text_of(item.get("content") or ""))]


def _output(item: Record) -> tuple[str, bool]:
    """Returns a tool's text, and whether it failed."""
    output = first(item, "output", "tools")
    wrapper = record(parsed(output))
    if wrapper.keys() == {"output", "metadata"}:
        return text_at(wrapper, "output"), bool(number(wrapper, "metadata.exit_code"))
    if isinstance(output, dict) and "content" in output:
        return text_of(output["content"]), output.get("success") is False
    text = text_of(output)
    code = _EXIT_CODE.search(text[:300].partition("Output:")[0])
    return text, code[1] != "0" if code else text.startswith(_FAILURES)
