"""Gemini CLI's sessions: one object with `messages`, or JSON Lines of a header, messages and patches.

A chat that `/chat save` wrote is read too. It holds the API's own messages, with no times, model or usage.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from playground.models.usage import Counts, normalise_usage
from playground.parsing.loose_json import (
    Record,
    as_text,
    count,
    first,
    parsed,
    record,
    records,
    text_at,
    timestamp,
)
from playground.parsing.message_blocks import Text, parse_blocks, text_of
from playground.traces.importers.logs.session import Agent, Session
from playground.traces.log_file import LogFile
from playground.traces.records import ImportedTrace, Span
from storage.records import Message, Ranges, ToolCall, Usage

LABEL = "Gemini CLI"
_TYPES = ("user", "gemini", "info", "warning", "error")
_OPENINGS = ("<session_context>", "This is the Gemini CLI.", "Okay, just setting up the context for our chat")
_EDITOR = ("Here is the user's editor context", "Here is a summary of changes in the user's editor context")
_NOT_TYPED = ("System: ", "[Function Response:", "<hook_context>", *_OPENINGS, *_EDITOR)
_CANNED = ("Got it. Thanks for the context!", "Got it. Thanks for the additional context!")
"""The CLI writes these itself, in the model's name."""
_SUMMARY = "<state_snapshot>"
_ATTACHED = re.compile(r"\s*--- Content from referenced (?:files|context) ---")
_EXIT_CODE = re.compile(r"^Exit Code: -?[1-9]", re.M)
_ID = re.compile(r"[\w-]+")


def claims(item: object) -> bool:
    return _is_header(item) or _is_saved_chat(item)


def _is_header(item: object) -> bool:
    header = record(item)
    return (
        "sessionId" in header and "type" not in header and ("projectHash" in header or "startTime" in header)
    )


def _is_saved_chat(item: object) -> bool:
    """Whether it is a saved chat, or the first message of an older one, which is a bare list."""
    opening = next(iter(records(first(item, "history"))), record(item))
    if not (opening.get("role") == "user" and (parts := records(opening.get("parts")))):
        return False
    return "authType" in record(item) or text_at(parts[0], "text").lstrip().startswith(_OPENINGS)


def main_log(path: PurePath, first: Record) -> PurePath | None:
    """Returns a pattern for the session of a subagent, whose folder is named by that session's id."""
    if first.get("kind") != "subagent" or not _ID.fullmatch(path.parent.name):
        return None
    return path.parent.parent / f"session-*-{path.parent.name[:8]}.json*"


def read(items: Sequence[object], file: LogFile) -> Iterator[ImportedTrace]:
    if not any(map(_is_header, items)):
        yield from _read_saved_chat(items, file)
        return
    whole = len(items) > 1 and all(_is_header(item) and "messages" in record(item) for item in items)
    for part in [[item] for item in items] if whole else [items]:
        session, header = Session(LABEL, "Gemini"), next(map(record, filter(_is_header, part)))
        main, id = _Reader(session.main, part, file), text_at(header, "sessionId")
        main.read()
        for path, more in file.beside(f"{id}/*.json*").items() if _ID.fullmatch(id) else ():
            caller = main.callers.get(path.stem)
            name = _subagent_name(session.spans[caller]) if caller else "Subagent"
            started = timestamp(more[0], "startTime") if more else None
            _Reader(session.subagent(name, caller, path.stem, started), more, file).read()
        project = file.path.parent.parent.name * (file.path.parent.name == "chats")
        # One session can go on in a second file, which is then the next run of its thread.
        yield from session.traces(
            *(id, text_at(header, "startTime")),
            name=main.title,
            thread=id,
            labels={"project": "" if re.fullmatch("[0-9a-f]{64}", project) else project},
        )


def _read_saved_chat(items: Sequence[object], file: LogFile) -> list[ImportedTrace]:
    contents = [one for item in items for one in records(first(item, "history")) or [record(item)]]
    session, messages = Session(LABEL, "Gemini"), _as_messages(contents)
    _Reader(session.main, messages, file).read()
    # Saving under the same tag writes over the file, with more of this chat or with another.
    opening = [message["content"] for message in messages[:3]]
    return session.traces(file.path.name, opening, name=file.path.stem.removeprefix("checkpoint-"), labels={})


def _as_messages(contents: list[Record]) -> list[Record]:
    """Rewrites the API's messages as a session's, in which a call holds its result."""
    messages: list[Record] = []
    waiting: list[Record] = []
    for content in contents:
        parts = records(content.get("parts"))
        text = "\n".join(
            text_at(part, "text") for part in parts if "text" in part and not part.get("thought")
        )
        if content.get("role") == "model":
            waiting = [dict(record(part["functionCall"])) for part in parts if "functionCall" in part]
            thoughts = [{"description": part.get("text")} for part in parts if part.get("thought")]
            if text not in _CANNED:
                messages.append(
                    {"type": "gemini", "content": text, "toolCalls": waiting, "thoughts": thoughts}
                )
            continue
        for part in parts:
            id, name = (text_at(part, f"functionResponse.{key}") for key in ("id", "name"))
            named = (one for one in waiting if one.get("name") == name and "result" not in one)
            if call := next((one for one in named if text_at(one, "id") in ("", id)), None):
                failed = first(part, "functionResponse.response.error")
                call.update(result=[part], status="error" if failed else "success")
        if not any("functionResponse" in part for part in parts):
            messages.append({"type": "user", "content": parts})
    return messages


def _subagent_name(call: Span) -> str:
    """A subagent is a tool of its own name, or an argument of the tool that starts any of them."""
    return text_at(parsed(call.input), "agent_name") or call.name


class _Reader:
    """Reads the records of one agent. A message is written again when it changes, and the last one counts."""

    def __init__(self, agent: Agent, items: Sequence[object], file: LogFile) -> None:
        self.title = ""
        self.callers: dict[str, str] = {}
        """The tool span that started each subagent, by the subagent's id."""
        self._agent, self._file, self._model = agent, file, ""
        self._events: list[tuple[str, object]] = []
        self._messages: dict[str, Record] = {}
        self._views: dict[str, Ranges] = {}
        """The view before each message that has been read."""
        self._places: dict[str, range] = {}
        self._removed: set[str] = set()
        for item in items:
            self._collect(record(item))

    def _collect(self, line: Record) -> None:
        if "$rewindTo" in line:
            self._events.append(("rewind", text_at(line, "$rewindTo")))
        elif patch := record(line.get("$patch")):
            for update in (patch, *records(patch.get("updates"))):
                self._patch(update)
            if isinstance(removed := patch.get("removeIds"), list):
                self._events.append(("remove", list(map(as_text, removed))))
                self._removed.update(map(as_text, removed))
        elif "$set" in line or _is_header(line):
            fields = record(line.get("$set", line))
            self.title = text_at(fields, "summary") or self.title
            listed = records(fields.get("messages"))
            if "$set" in line and listed and any(map(_usage, self._messages.values())):
                # The history is written again, with copies that have new ids and no counts.
                self._events.append(("history", listed))
                listed = [one for one in listed if _usage(one) and text_at(one, "id") not in self._messages]
            for message in listed:
                self._collect_message(message)
        else:
            self._collect_message(line)

    def _collect_message(self, message: Record) -> None:
        if text_at(message, "type") not in _TYPES:
            self._file.skip_unknown(text_at(message, "type") or next(iter(message), ""))
            return
        if (id := text_at(message, "id") or str(len(self._events))) not in self._messages:
            self._events.append(("message", id))
        given = {key: value for key, value in message.items() if value is not None}
        self._messages[id] = self._messages.get(id, {}) | given

    def _patch(self, update: Record) -> None:
        """Fills in what a message lacked. A patch can also mask an old result, and then the first is kept."""
        if message := self._messages.get(text_at(update, "id")):
            message["content"] = message.get("content") or update.get("content")
            changes = {text_at(call, "id"): call for call in records(update.get("toolCalls"))}
            message["toolCalls"] = [
                call if call.get("result") else call | changes.get(text_at(call, "id"), {})
                for call in records(message.get("toolCalls"))
            ]

    def read(self) -> None:
        for event in self._events:
            match event:
                case "message", str(id):
                    self._views[id], start = self._agent.view, self._agent.last_position + 1
                    self._message(id, self._messages[id])
                    self._places[id] = range(start, self._agent.last_position + 1)
                case "rewind", str(id):
                    self._agent.rewind("", self._views.get(id, ()), None)
                case "remove", list(ids):
                    self._agent.drop({position for id in ids for position in self._places.get(id, ())})
                case "history", list(listed):
                    self._replace_history(listed)

    def _message(self, id: str, message: Record) -> None:
        kind, text, at = message["type"], _text(message.get("content")), timestamp(message, "timestamp")
        if kind == "gemini":
            self._reply(id, message, text, at)
        elif kind == "error":
            self._agent.fail(id, text, at, message)
        elif kind != "user":
            if text.startswith("Request cancelled"):
                self._agent.interrupt(id, at)
        elif text.lstrip().startswith(_SUMMARY):
            kept = (
                place
                for other, places in self._places.items()
                if other not in self._removed
                for place in places
            )
            self._agent.compact(id, text, at, message, kept if self._removed else ())
        else:
            for part in records(message.get("content")):
                if self._agent.open_call(call_id := text_at(part, "functionResponse.id")):
                    self._agent.add_result(call_id, _result([part]), at, message)
            answers = any("functionResponse" in part for part in records(message.get("content")))
            if is_task := bool(text.strip()) and not (answers or text.lstrip().startswith(_NOT_TYPED)):
                self._agent.start_turn(_ATTACHED.split(_text(message.get("displayContent")) or text)[0])
            self._agent.add_message("user", text, at, None if answers else message, is_task)

    def _reply(self, id: str, message: Record, text: str, at: float | None) -> None:
        made = records(message.get("toolCalls"))
        calls = tuple(
            ToolCall(
                text_at(one, "name"), text_at(one, "args") or "{}", text_at(one, "id") or f"{id}.{place}"
            )
            for place, one in enumerate(made)
        )
        thoughts = (
            ": ".join(filter(None, [text_at(one, "subject"), text_at(one, "description")]))
            for one in records(message.get("thoughts"))
        )
        self._model = text_at(message, "model") or self._model
        reply = Message("assistant", text, calls, reasoning="\n\n".join(thoughts))
        own = {key: value for key, value in message.items() if key != "toolCalls"}
        self._agent.add_reply(id, reply, self._model, at, [own], usage=_usage(message))
        for call, one in zip(calls, made, strict=True):
            status, span = text_at(one, "status"), self._agent.open_call(call.id)
            if span and (subagent := text_at(one, "agentId")):
                self.callers[subagent] = span.id
            if one.get("result") or status in ("error", "cancelled"):
                result = _result(one.get("result")) or text_at(one, "resultDisplay")
                exited = call.name == "run_shell_command" and _EXIT_CODE.search(result[-300:])
                failed = status in ("error", "cancelled") or bool(exited)
                self._agent.add_result(call.id, result, timestamp(one, "timestamp"), one, failed)

    def _replace_history(self, listed: list[Record]) -> None:
        """Reads a history that holds a new summary as a compaction."""
        texts = [_text(message.get("content")).strip() for message in listed]
        summary = next((text for text in texts if text.startswith(_SUMMARY)), "")
        if not summary or self._agent.positions(lambda logged: logged.message.content == summary):
            return
        parts = [
            part
            for message in listed
            for key in ("content", "toolCalls")
            for part in records(message.get(key))
        ]
        ids = {text_at(part, "functionCall.id", "functionResponse.id", "id") for part in parts} - {""}
        said = set(texts) - {""}

        def is_kept(message: Message) -> bool:
            own = {message.call_id, *(call.id for call in message.calls)}
            return message.content.strip() in said or not ids.isdisjoint(own)

        kept = self._agent.positions(lambda logged: is_kept(logged.message))
        self._agent.compact("", summary, None, None, kept)


def _text(content: object) -> str:
    return "\n".join(piece.text for piece in parse_blocks(content) if isinstance(piece, Text))


def _result(parts: object) -> str:
    texts = []
    for part in parts if isinstance(parts, list) else [parts]:
        response = first(part, "functionResponse.response")
        only = len(record(response)) == 1 and not response.keys().isdisjoint(("output", "error"))
        texts.append(text_at(response, "output", "error") if only else text_of(response or part))
    return "\n".join(texts)


def _usage(message: Record) -> Usage | None:
    sent, tool, written, thoughts, cached = (
        count(message.get("tokens"), key) or 0 for key in ("input", "tool", "output", "thoughts", "cached")
    )
    usage = normalise_usage(Counts(sent + tool, written + thoughts, cache_read=cached, reasoning=thoughts))
    return usage if message.get("type") == "gemini" else None
