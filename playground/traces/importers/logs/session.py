"""Builds a run from the events of a session: its messages, replies, results, compactions and rewinds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from playground.analysis.history import join_ranges
from playground.traces import limits
from playground.traces.importers import common
from playground.traces.importers.logs.todos import TodoList
from playground.traces.records import ImportedTrace, Kind, LoggedMessage, PlacedPrompt, SessionLog, Span
from storage.records import Message, NoteDetail, Part, Ranges, StandIn, changed, from_ranges, to_ranges

MAX_TURN_CHARACTERS = 5000
"""A turn's text is kept in the run's row, which lists read. The prompts hold all of it."""
NO_SUMMARY = "[The log does not hold this summary.]"


class Session:
    """One session of a coding agent, which becomes one run."""

    def __init__(self, source: str, agent: str) -> None:
        self.spans: dict[str, Span] = {}
        self._turns: list[tuple[str, str | None]] = []
        self._unanswered: list[str] = []
        """What the user has typed since the main agent's last span."""
        self._source, self._ids, self._names = source, Counter[str](), Counter[str]()
        self._agents: list[Agent] = []
        self.main = self._add_agent(agent, None)

    def subagent(self, name: str, caller: str | None, key: str, at: float | None = None) -> "Agent":
        """Adds an agent under the tool span that started it, or else under a span of its own."""
        self._names[name] += 1
        name = f"{name} {self._names[name]}" if self._names[name] > 1 else name
        return self._add_agent(name, caller or self.add_span(key, name, "agent", started=at).id)

    def _add_agent(self, name: str, parent: str | None) -> "Agent":
        self._agents.append(Agent(self, f"c{len(self._agents)}", name, parent))
        return self._agents[-1]

    def add_span(self, key: str, name: str, kind: Kind, **fields: Any) -> Span:
        """Adds a span. Its id comes from the log's own `key`, so that it stays as the log grows."""
        limits.check_records(len(self.spans) + 1, "steps")
        id = base = common.span_id(key or kind)
        while id in self.spans:
            self._ids[base] += 1
            id = f"{base}~{self._ids[base]}"
        self.spans[id] = Span(id, name, kind, **fields)
        if fields.get("agent") == self.main.name and not fields.get("parent"):
            self._turns += [(text, id) for text in self._unanswered]
            self._unanswered = []
        return self.spans[id]

    def add_turn(self, typed: str) -> None:
        self._unanswered.append(typed.strip())

    def revise(self, id: str, **fields: Any) -> Span:
        self.spans[id] = changed(self.spans[id], **fields)
        return self.spans[id]

    def traces(self, *identity: object, labels: dict[str, str], **fields: Any) -> list[ImportedTrace]:
        """Returns the run, or nothing if the log is only bookkeeping. `identity` decides the run's id."""
        turns, main = [*self._turns, *((text, None) for text in self._unanswered)], self.main
        if not (self.spans or turns):
            return []
        log = SessionLog(
            tuple(message for agent in self._agents for message in agent.messages()),
            tuple((text[:MAX_TURN_CHARACTERS], span) for text, span in turns),
            stopped=main.interrupted,
        )
        trace = ImportedTrace(
            common.run_id(self._source, *identity),
            self._source,
            tuple(self.spans.values() if main.began else self._nested()),
            task=next((text for text, _ in turns if text), main.opening or "A session with no message"),
            answer=main.last_words,
            error=main.error,
            labels={name: value for name, value in labels.items() if value},
            created=main.began,
            log=log,
            **fields,
        )
        return [trace]

    def _nested(self) -> Iterator[Span]:
        """Yields each span ahead of those under it. With no times, only that shows when a subagent ran."""
        under: dict[str | None, list[Span]] = defaultdict(list)
        for span in reversed(self.spans.values()):
            under[span.parent].append(span)
        waiting = under[None]
        while waiting:
            yield (span := waiting.pop())
            waiting += under[span.id]


class Agent:
    """The conversation of one agent in a session. Tell it what happened, in order.

    `at` is an event's time, and `source` the log's records of it, which are kept as a step's original.
    """

    def __init__(self, session: Session, conversation: str, name: str, parent: str | None) -> None:
        self.name, self._session, self._conversation, self._parent = name, session, conversation, parent
        self.view: Ranges = ()
        """The positions that the next prompt will hold. To rewind, set it to an earlier value."""
        self.inherited = False
        """While set, events are copies from another run. They join the history, and make no step or turn."""
        self.error: str | None = None
        """Why the agent stopped, if nothing has happened since."""
        self.interrupted = False
        """Whether the user stopped it, and nothing has happened since."""
        self.last_words: str | None = None
        self.opening = ""
        self.began: float | None = None
        self._history: list[LoggedMessage] = []
        self._stand_ins: list[LoggedMessage] = []
        self._open_calls: dict[str, Span] = {}
        self._unread: list[object] = []
        """The records since the last reply that are no step's own."""
        self._todos = TodoList()
        self._clock: float | None = None

    def messages(self) -> list[LoggedMessage]:
        return [*self._history, *self._stand_ins]

    def message_at(self, position: int) -> LoggedMessage:
        return self._history[position] if position >= 0 else self._stand_ins[-position - 1]

    @property
    def last_position(self) -> int:
        return len(self._history) - 1

    def tick(self, at: float | None) -> float | None:
        """Moves the clock on, never back, since steps are ordered by their starts."""
        if at and not self.inherited:
            self.began, self._clock = self.began or at, max(at, self._clock or 0)
        return self._clock

    def start_turn(self, typed: str) -> None:
        """Begins a turn of the user's. What the model was sent for it is added apart, by `add_message`."""
        if not self.inherited:
            self.error, self.interrupted = None, False
            if self._parent is None:
                self._session.add_turn(typed)

    def add_message(
        self,
        role: Literal["system", "user"],
        text: str,
        at: float | None = None,
        source: object = None,
        is_task: bool = False,
    ) -> None:
        self.tick(at)
        if source is not None and not self.inherited:
            self._unread.append(source)
        if text.strip():
            self.opening = self.opening or text * is_task
            self._append(
                Message(role, text), "task" if is_task else "system" if role == "system" else "history"
            )

    def add_reply(
        self,
        key: str,
        reply: Message | None,
        model: str,
        at: float | None,
        source: Sequence[object],
        call_times: dict[str, float | None] | None = None,
        **fields: Any,
    ) -> None:
        """Adds a model call that ended `at`, and a span for each of its tool calls.

        A tool starts when the call ends, unless `call_times` has its call's id. `fields` are the span's.
        """
        if self.inherited:
            if reply:
                self._append(reply, "history")
            return
        started, offered = self._clock or at, ((0, self.last_position),) if self._history else ()
        span = self._add_span(
            key,
            model or "model",
            "model",
            started=started,
            ended=at,
            model=model,
            reply=reply,
            response_id=key,
            placed=PlacedPrompt(self._conversation, offered, self.view),
            original=common.encode_original([*self._unread, *source]),
            **fields,
        )
        self._unread, self.error, self.interrupted = [], None, False
        self.tick(started)
        if reply:
            self._append(reply, "history", span.id)
            self.last_words = reply.content.strip() or self.last_words
            for call in reply.calls:
                began = self.tick((call_times or {}).get(call.id) or at)
                self._open_calls[call.id] = self._add_span(
                    call.id, call.name, "tool", started=began, input=call.arguments, call_id=call.id
                )
        self.tick(at)

    def add_result(
        self,
        call_id: str,
        text: str,
        at: float | None,
        source: object = None,
        failed: bool = False,
        tool: str = "",
    ) -> str | None:
        """Adds a tool's result, and returns the id of its span.

        If the log lacks the call, a result that names its `tool` still becomes a step.
        """
        span = self._open_calls.pop(call_id, None)
        if not span and tool and not self.inherited:
            span = self._add_span(call_id, tool, "tool", started=self.tick(at), call_id=call_id)
        self.tick(at)
        result = Message("tool", text, call_id=call_id, tool=span.name if span else tool)
        self._append(result, "result", span.id if span else None)
        if not span:
            return None
        error = (result.content or "The tool failed.") if failed else None
        original = b"" if source is None else common.encode_original(source)
        self._session.revise(span.id, output=result.content, error=error, ended=at, original=original)
        if not failed and (plan := self._todos.after_call(span.name, span.input, text)):
            self._add_span(f"{span.id}+plan", "plan", "note", started=span.started, detail=plan)
        return span.id

    def open_call(self, call_id: str) -> Span | None:
        return self._open_calls.get(call_id)

    def add_note(self, key: str, name: str, at: float | None, source: object = None, **fields: Any) -> None:
        if not self.inherited:
            original = b"" if source is None else common.encode_original(source)
            started = self.tick(at)
            self._add_span(
                key, name, "note", started=started, detail=NoteDetail(), original=original, **fields
            )

    def interrupt(self, key: str, at: float | None) -> None:
        if not (self.interrupted or self.inherited):
            self.add_note(key or "interruption", "The user interrupted", at)
            self.interrupted = True

    def fail(self, key: str, error: str, at: float | None, source: object) -> None:
        """Notes an error of the provider or the agent. It fails the run if nothing follows it."""
        if not self.inherited:
            self.error = error.strip() or "The log gives no cause."
            self.add_note(key or "error", "Error", at, source, error=self.error)

    def rewind(self, key: str, view: Ranges, at: float | None) -> None:
        """Goes back to an earlier view. The steps since then stay, because they ran and were billed."""
        self.view = view
        self.add_note(key or "rewind", "Went back to an earlier message", at)

    def positions(self, wanted: Callable[[LoggedMessage], bool]) -> set[int]:
        """Returns the positions in the view whose messages pass a test."""
        return {position for position in from_ranges(self.view) if wanted(self.message_at(position))}

    def drop(self, positions: set[int]) -> None:
        self.view = to_ranges(position for position in from_ranges(self.view) if position not in positions)

    def compact(
        self, key: str, summary: str, at: float | None, source: object, kept: Iterable[int] = ()
    ) -> None:
        """Puts a summary in place of all of the view but the system prompt and the positions in `kept`."""
        kept = {*kept, *self.positions(lambda logged: logged.part == "system")}
        view = list(from_ranges(self.view))
        gone = [position for position in view if position not in kept]
        message = Message("user", summary.strip() or NO_SUMMARY)
        place = view.index(gone[0]) if gone else len(view)
        stand_in = self._stand_in(message, "summary", "summary", gone)
        self.view = to_ranges([*view[:place], stand_in, *(one for one in view[place:] if one in kept)])
        self.add_note(key or "compaction", "Compacted the context", at, source, output=message.content)

    def condense(self, key: str, summary: str, gone: set[int], at: float | None, source: object) -> None:
        """Takes out these positions. A summary, if there is one, stands for them and for any earlier one."""
        if summary:
            kept = self.positions(lambda logged: not logged.stand_in) - gone
            self.compact(key, summary, at, source, kept)
        else:
            self.drop(gone)
            self.add_note(key, "Dropped old messages", at, source)

    def mask_results(self, call_ids: set[str], text: str) -> None:
        """Puts a short text in place of these calls' results."""

        def masked(position: int) -> int:
            result = self.message_at(position).message
            if position < 0 or result.role != "tool" or result.call_id not in call_ids:
                return position
            return self._stand_in(replace(result, content=text), "mask", "result", [position])

        self.view = to_ranges(list(map(masked, from_ranges(self.view))))

    def _append(self, message: Message, part: Part, span: str | None = None) -> None:
        position = len(self._history)
        self._history.append(LoggedMessage(self._conversation, position, part, message, span))
        self.view = join_ranges(self.view, ((position, position),))

    def _stand_in(self, message: Message, how: StandIn, part: Part, positions: list[int]) -> int:
        """Adds a stand-in, and returns its position. It also stands for what those that it replaces did."""
        replaces: Ranges = ()
        covered = (self.message_at(one).replaces if one < 0 else ((one, one),) for one in positions)
        for span in sorted(span for ranges in covered for span in ranges):
            replaces = join_ranges(replaces, (span,))
        position = -len(self._stand_ins) - 1
        self._stand_ins.append(
            LoggedMessage(self._conversation, position, part, message, None, how, replaces)
        )
        return position

    def _add_span(self, key: str, name: str, kind: Kind, **fields: Any) -> Span:
        return self._session.add_span(key, name, kind, parent=self._parent, agent=self.name, **fields)


def project_name(folder: str) -> str:
    """Returns the last part of a working folder, which may be of another system than ours."""
    return re.split(r"[/\\]", folder.rstrip("/\\"))[-1]
