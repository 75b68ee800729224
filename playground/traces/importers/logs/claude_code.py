"""Claude Code's session logs: JSON Lines, in which records are linked by `uuid` and `parentUuid`.

What `claude -p --output-format stream-json` prints is read too. It has no links, and lacks the first message.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from playground.models.usage import parse_usage
from playground.parsing.loose_json import Record, as_text, first, parsed, record, records, text_at, timestamp
from playground.parsing.message_blocks import Result, Text, Thought, parse_blocks, text_of
from playground.traces.importers import common
from playground.traces.importers.logs.session import Agent, Session, project_name
from playground.traces.log_file import LogFile
from playground.traces.records import ImportedTrace
from storage.records import Message, Ranges, ToolCall

LABEL = "Claude Code"
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
"""The types of record that name a session, the best first, with the key of each one's text."""
_BOOKKEEPING = {
    *_TITLES,
    *("progress", "file-history-snapshot", "queue-operation", "last-prompt", "permission-mode", "mode"),
    *("agent-name", "agent-color", "agent-setting", "tag", "pr-link", "worktree-state"),
    *("attribution-snapshot", "content-replacement", "bridge-session", "stream_event", "rate_limit_event"),
}
_EVENTS = {"user", "assistant", "system", "attachment", "result"}
_SUMMARY = "This session is being continued"
_SUBAGENT_TOOLS = ("Task", "Agent")
_NOT_TYPED = re.compile(
    r"<(?:local-command-|bash-|ide_|task-notification|teammate-message|user-memory-input"
    r"|user-prompt-submit-hook)"
)
_REMINDER = ("<system-reminder>", "</system-reminder>")
_CLEARED = "[Old tool result content cleared]"
_NO_SUBAGENT = (
    "A subagent's calls are missing. They are in a file of their own, which is read when you import the "
    "log's folder."
)


def claims(item: object) -> bool:
    line, kind = record(item), text_at(item, "type")
    if kind in ("user", "assistant"):
        is_linked = not line.keys().isdisjoint(("sessionId", "parentUuid", "parent_tool_use_id"))
        return is_linked and "content" in record(line.get("message"))
    return kind in _BOOKKEEPING and not line.keys().isdisjoint(("sessionId", "leafUuid", "snapshot"))


def main_log(path: PurePath, first: Record) -> PurePath | None:
    """Returns the session's log for a subagent's, which is under `SESSION/subagents/` or beside it."""
    if folder := next((up.parent for up in path.parents if up.name == "subagents"), None):
        return folder.parent / f"{folder.name}.jsonl"
    session = text_at(first, "sessionId")
    if path.name.startswith("agent-") and re.fullmatch(r"[\w-]+", session):
        return path.with_name(f"{session}.jsonl")
    return None


def read(items: Sequence[object], file: LogFile) -> Iterator[ImportedTrace]:
    lines = _known(items, file)
    if not (events := [line for line in lines if line["type"] in ("user", "assistant")]):
        return
    # A resumed session may begin with a copy of another, so its own id is that of its last record.
    id, alone = text_at(events[-1], "sessionId"), all(line.get("isSidechain") for line in events)
    session, seen = Session(LABEL, LABEL), set[str]()
    copied = _copied_sessions(events, id, file)
    if alone:
        lines = [line | {"isSidechain": False} for line in lines]
    else:
        files = file.beside(f"{glob.escape(file.path.stem)}/subagents/**/*.jsonl")
        files |= file.beside("agent-*.jsonl", lambda line: text_at(line, "sessionId") == id)
        for path, more in files.items():
            own = {"isSidechain": True, "agentId": path.stem.removeprefix("agent-")}
            lines += [line | own for line in _known(more, file)]
    main, sidechains = _split_sidechains(lines)
    callers = _Callers(lines)
    _Reader(session.main, callers, seen, copied).read(main)
    # By time, so that a subagent which another one started comes after it.
    for key, chain in sorted(sidechains.items(), key=lambda item: timestamp(item[1][0], "timestamp") or 0):
        caller = callers.take(key, chain)
        if not any(line["type"] == "assistant" and text_at(line, "uuid") not in seen for line in chain):
            continue
        arguments = parsed(session.spans[caller].input) if caller else {}
        name = text_at(arguments, "name", "subagent_type") or "Subagent"
        agent = session.subagent(name, caller, key, timestamp(chain[0], "timestamp"))
        _Reader(agent, callers, seen, copied).read(chain)
    for caller in callers.without_records():
        session.revise(caller, gap=_NO_SUBAGENT)
    yield from session.traces(
        id or text_at(events[0], "uuid", "timestamp"),
        # Each printed stream of a session holds only its own part.
        text_at(events[0], "agentId", "uuid", "message.id") * (alone or _is_printed(events[0])),
        name=_title(main, lines),
        thread=text_at(events[0], "sessionId") * (not alone),
        labels={
            "project": project_name(text_at(events[0], "cwd")),
            "branch": text_at(events[0], "gitBranch"),
            "version": text_at(events[0], "version"),
        },
    )


def _known(items: Sequence[object], file: LogFile) -> list[Record]:
    lines = []
    for item in items:
        if (kind := text_at(item, "type")) in _EVENTS or kind in _BOOKKEEPING:
            line = record(item)
            lines.append(_as_logged(line) if _is_printed(line) else line)
        else:
            file.skip_unknown(kind)
    return lines


def _is_printed(line: Record) -> bool:
    return "parent_tool_use_id" in line and "parentUuid" not in line


def _as_logged(line: Record) -> Record:
    """Gives a printed record the keys of a logged one. A subagent goes by the call that started it."""
    caller = text_at(line, "parent_tool_use_id")
    own = {"sessionId": text_at(line, "session_id"), "isMeta": bool(line.get("isSynthetic"))}
    return line | own | ({"isSidechain": True, "agentId": caller} if caller else {})


def _origin(line: Record) -> str:
    return text_at(line, "forkedFrom.sessionId", "sessionId")


def _copied_sessions(events: list[Record], id: str, file: LogFile) -> set[str]:
    """Returns the other sessions that this one copies and whose own logs are there to count their calls."""
    others = {origin for line in events if re.fullmatch(r"[\w-]+", origin := _origin(line))}
    others -= {id, file.path.stem}
    return {other for other in others if any(file.files.glob(file.path.parent, f"{other}.jsonl"))}


def _title(main: list[Record], lines: list[Record]) -> str:
    """Returns the session's latest title. A `summary` can be that of another session."""
    uuids = {text_at(line, "uuid") for line in main}
    for kind, key in _TITLES.items():
        for line in reversed(lines):
            if line["type"] == kind and (kind != "summary" or text_at(line, "leafUuid") in uuids):
                return text_at(line, key)
    return ""


def _split_sidechains(lines: list[Record]) -> tuple[list[Record], dict[str, list[Record]]]:
    """Returns the main agent's records, and each subagent's. In old logs only links tell those apart."""
    main, chains, keys, key = [], defaultdict[str, list[Record]](list), dict[str, str](), ""
    for line in lines:
        if not line.get("isSidechain"):
            main.append(line)
            continue
        uuid, parent = text_at(line, "uuid"), text_at(line, "parentUuid", "logicalParentUuid")
        key = text_at(line, "agentId") or (keys.get(parent, key or uuid) if parent else uuid)
        keys[uuid] = key
        chains[key].append(line)
    return main, chains


class _Callers:
    """Finds the tool call that started each subagent: by the id in its result, or else by its prompt."""

    def __init__(self, lines: list[Record]) -> None:
        self._spans: dict[str, str] = {}
        """The span of each call that may have started one, by the call's id."""
        self._by_prompt: dict[str, list[str]] = defaultdict(list)
        self._by_agent: dict[str, str] = {}
        self._taken: set[str] = set()
        for line in lines:
            if agent := text_at(line, "toolUseResult.agentId", "data.agentId"):
                results = records(first(line, "message.content"))
                call = text_at(results[0], "tool_use_id") if results else text_at(line, "parentToolUseID")
                self._by_agent.setdefault(agent, call)

    def add(self, call: ToolCall, span: str) -> None:
        self._spans[call.id] = span
        if call.name in _SUBAGENT_TOOLS:
            self._by_prompt[text_at(parsed(call.arguments), "prompt").strip()].append(call.id)

    def take(self, key: str, chain: list[Record]) -> str | None:
        asked = next((line for line in chain if line["type"] == "user"), {})
        waiting = self._by_prompt[text_of(first(asked, "message.content")).strip()]
        call = key if key in self._spans else self._by_agent.get(key) or (waiting.pop(0) if waiting else "")
        if call in waiting:
            waiting.remove(call)
        self._taken.add(call)
        return self._spans.get(call)

    def without_records(self) -> list[str]:
        calls = (call for call in self._by_agent.values() if call not in self._taken)
        return [self._spans[call] for call in calls if call in self._spans]


class _Reader:
    """Reads the records of one agent. `seen` has the records and replies that any agent has had."""

    def __init__(self, agent: Agent, callers: _Callers, seen: set[str], copied: set[str]) -> None:
        self._agent, self._callers, self._seen, self._copied = agent, callers, seen, copied
        self._replies: dict[str, list[Record]] = defaultdict(list)
        self._states: dict[str, tuple[Ranges, int]] = {}
        """After each record: the view, and which typed message was the latest."""
        self._places: dict[str, range] = {}
        """The positions that each record added."""
        self._typed = self._latest = 0
        self._linked = False
        self._command = ""
        """A slash command, which is a turn only if the model gets to answer it."""
        self._boundary: Record = {}

    def read(self, lines: list[Record]) -> None:
        fresh = []
        for line in lines:
            if (uuid := text_at(line, "uuid")) not in self._seen:
                self._seen.update(filter(None, [uuid]))
                fresh.append(line)
                if line["type"] == "assistant":
                    self._replies[_reply_id(line)].append(line)
        for line in fresh:
            self._agent.inherited = _origin(line) in self._copied
            uuid, at = text_at(line, "uuid"), timestamp(line, "timestamp")
            start = self._agent.last_position + 1
            if line["type"] == "assistant":
                self._assistant(line, at)
            elif line["type"] == "user":
                self._user(line, uuid, at)
            elif line["type"] == "system":
                self._system(line, uuid, at)
            elif line["type"] == "attachment":
                self._attachment(line, at)
            elif line["type"] == "result" and line.get("is_error"):
                self._agent.fail(uuid, text_at(line, "result", "subtype"), at, line)
            self._places[uuid] = range(start, self._agent.last_position + 1)
            self._linked |= bool(line.get("parentUuid"))
            self._states[uuid] = (self._agent.view, self._latest)
        self._compact_unsummarised()

    def _assistant(self, line: Record, at: float | None) -> None:
        """Adds a whole reply at its first line. Its other lines may come after some of its tools' results."""
        lines, model = self._replies.pop(key := _reply_id(line), []), text_at(line, "message.model")
        if not lines or f"reply {key}" in self._seen:
            return
        self._seen.add(f"reply {key}")
        self._compact_unsummarised()
        if line.get("isApiErrorMessage") or model == "<synthetic>":
            if line.get("isApiErrorMessage"):
                self._start_command()
                self._agent.fail(key, text_of(first(line, "message.content")), at, line)
            return
        self._start_command()
        times = {
            piece: timestamp(one, "timestamp")
            for one in lines
            for piece in parse_blocks(first(one, "message.content"))
        }
        calls = {piece.id: piece for piece in times if isinstance(piece, ToolCall)}
        texts = (piece.text.strip() for piece in times if isinstance(piece, Text))
        thoughts = (piece.text for piece in times if isinstance(piece, Thought))
        reply = Message(
            "assistant",
            "\n\n".join(filter(None, texts)),
            tuple(calls.values()),
            reasoning="\n\n".join(filter(None, thoughts)),
        )
        usages = (parse_usage(first(one, "message.usage"), model) for one in reversed(lines))
        self._agent.add_reply(
            *(key, reply, model, timestamp(lines[-1], "timestamp"), lines),
            call_times={id: times[call] for id, call in calls.items()},
            usage=next(filter(None, usages), None),
            early_end=common.early_finish_reason(first(lines[-1], "message.stop_reason")),
        )
        for call in calls.values():
            if span := self._agent.open_call(call.id):
                self._callers.add(call, span.id)
        for piece, time in times.items():
            if isinstance(piece, Result):  # Of a tool that the provider ran.
                self._agent.add_result(piece.call_id, piece.text, time, failed=piece.failed)

    def _user(self, line: Record, uuid: str, at: float | None) -> None:
        pieces = list(parse_blocks(first(line, "message.content")))
        results = [piece for piece in pieces if isinstance(piece, Result)]
        texts = [piece.text for piece in pieces if isinstance(piece, Text)]
        text = "\n".join(texts)
        if line.get("isCompactSummary") or (self._boundary and text.startswith(_SUMMARY)):
            self._compact(text, at)
            return
        if results:
            for result in results:
                self._agent.add_result(result.call_id, result.text, at, line, result.failed)
        else:
            self._follow_parent(line, uuid, at)
        expands = bool(line.get("isMeta") and self._command)
        typed, command = "", _tagged(text, "command-name") if text.lstrip().startswith("<command-") else ""
        if interrupted := text.startswith("[Request interrupted"):
            self._agent.interrupt(uuid, at)
        if command:
            self._command = f"/{command.removeprefix('/')} {_tagged(text, 'command-args')}"
        elif text.lstrip().startswith(("<local-command-", "Caveat: The messages below")):
            self._command = ""
        elif line.get("isMeta"):
            self._start_command()
        elif not (results or interrupted) and text_at(line, "origin.kind") in ("", "human"):
            typed = _typed(texts)
        if typed:
            self._start_turn(typed)
        self._agent.add_message("user", text, at, None if results else line, is_task=bool(typed) or expands)

    def _follow_parent(self, line: Record, uuid: str, at: float | None) -> None:
        """Rewinds if the record follows one from before the latest turn.

        Within a turn the links fork anyway, as each result of parallel calls follows its own call.
        """
        parent = text_at(line, "parentUuid")
        restarts = self._linked and "parentUuid" in line
        state = self._states.get(parent) if parent else ((), 0) if restarts else None
        if state and state[1] != self._latest:
            self._agent.rewind(f"{uuid}+rewind", state[0], at)
            self._latest = state[1]

    def _start_turn(self, typed: str) -> None:
        self._agent.start_turn(typed)
        self._command, self._typed = "", self._typed + 1
        self._latest = self._typed

    def _start_command(self) -> None:
        if self._command:
            self._start_turn(self._command)

    def _system(self, line: Record, uuid: str, at: float | None) -> None:
        match line.get("subtype"):
            case "compact_boundary":
                self._compact_unsummarised()
                self._boundary = line
            case "microcompact_boundary":
                cleared = first(line, "microcompactMetadata.compactedToolIds")
                ids = set(map(as_text, cleared)) if isinstance(cleared, list) else set()
                self._agent.mask_results(ids, _CLEARED)
                self._agent.add_note(uuid, "Cleared old tool results", at, line)
            case "local_command":
                self._command = ""

    def _compact_unsummarised(self) -> None:
        if self._boundary:
            self._compact("", None)

    def _compact(self, summary: str, at: float | None) -> None:
        boundary, self._boundary = self._boundary, {}
        at, kept = at or timestamp(boundary, "timestamp"), self._preserved(boundary.get("compactMetadata"))
        self._agent.compact(text_at(boundary, "uuid"), summary, at, boundary or None, kept)

    def _preserved(self, metadata: object) -> Sequence[int]:
        """Returns the positions that a compaction keeps: those that it lists, or else a stretch of them."""
        if isinstance(listed := first(metadata, "preservedMessages.uuids"), list):
            return [position for uuid in listed for position in self._places.get(as_text(uuid), ())]
        ends = (text_at(metadata, f"preservedSegment.{end}Uuid") or "?" for end in ("head", "tail"))
        head, tail = map(self._places.get, ends)
        end = self._agent.last_position + 1 if tail is None else tail.stop  # It may be written later.
        return () if head is None else range(head.start, end)

    def _attachment(self, line: Record, at: float | None) -> None:
        """Adds a message that was typed while the agent worked, or a file that was attached."""
        attachment = record(line.get("attachment"))
        if attachment.get("type") == "queued_command":
            text = text_of(attachment.get("prompt"))
            by_user = text_at(attachment, "commandMode") in ("", "prompt") and not attachment.get("isMeta")
            if typed := _typed([text]) * (by_user and text_at(attachment, "origin.kind") in ("", "human")):
                self._start_turn(typed)
            self._agent.add_message("user", text, at, line, is_task=bool(typed))
        elif attachment.get("type") in ("file", "nested_memory"):
            text = text_at(attachment, "content.file.content", "content.content")
            self._agent.add_message("user", text, at, line)


def _reply_id(line: Record) -> str:
    return text_at(line, "message.id", "requestId", "uuid") or common.run_id(line)


def _tagged(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _typed(texts: list[str]) -> str:
    """Returns what the user typed, without what Claude Code put around it."""
    kept = []
    for text in texts:
        before, *reminders = text.split(_REMINDER[0])
        text = "".join([before, *(rest.partition(_REMINDER[1])[2] for rest in reminders)]).strip()
        if text and not _NOT_TYPED.match(text):
            kept.append(text)
    return "\n".join(kept)
