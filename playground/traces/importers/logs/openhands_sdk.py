"""Reads the events of OpenHands' SDK, each of which has a `kind`."""

from collections import defaultdict

from playground.models.usage import Counts, normalise_usage
from playground.parsing.loose_json import (
    Record,
    amount,
    as_text,
    count,
    first,
    record,
    records,
    text_at,
    timestamp,
)
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import parse_tools
from playground.traces.importers.logs.session import Agent, Session
from playground.traces.log_file import LogFile
from storage.records import Message, ToolCall, ToolSchema, Usage

_RESULTS = {"ObservationEvent", "UserRejectObservation", "AgentErrorEvent"}
_BOOKKEEPING = {
    *("CondensationRequest", "CondensationSummaryEvent", "TokenEvent", "LLMCompletionLogEvent"),
    *("HookExecutionEvent", "StreamingDeltaEvent"),
}
_COUNTS = (
    "prompt_tokens",
    "completion_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


def is_event(event: Record) -> bool:
    has_source = event.get("source") in ("user", "agent", "environment", "hook")
    return has_source and isinstance(event.get("kind"), str) and "id" in event and "timestamp" in event


def read(session: Session, events: list[Record], stats: Record, file: LogFile) -> None:
    """Reads events into the session. `stats` are the saved state's, which list each response's usage."""
    reader = _Reader(session, events, stats)
    for event in events:
        if not reader.add(event):
            file.skip_unknown(text_at(event, "kind", "action", "observation"))
    reader.add_unanswered()


def _usage(counts: dict[str, int], cost: float | None) -> Usage | None:
    sent, written, read, wrote, reasoning = (max(counts[key], 0) for key in _COUNTS)
    return normalise_usage(
        Counts(sent, written, None, read, wrote, reasoning, cost if cost and cost > 0 else None)
    )


def _counts(usage: object) -> dict[str, int]:
    return {key: count(usage, key) or 0 for key in _COUNTS}


def _metrics(stats: object) -> dict[str, Record]:
    """Returns the figures of each use of a model, such as the agent's and the condenser's."""
    return {
        use: record(one)
        for use, one in record(first(stats, "usage_to_metrics", "service_to_metrics")).items()
    }


class _Reader:
    def __init__(self, session: Session, events: list[Record], stats: Record) -> None:
        self._session, self._agent = session, session.main
        self._actions: dict[str, list[Record]] = defaultdict(list)
        for event in events:
            if event.get("kind") == "ActionEvent":
                self._actions[text_at(event, "llm_response_id", "id")].append(event)
        self._listed = {
            text_at(usage, "response_id"): (text_at(metrics, "model_name"), _usage(_counts(usage), None))
            for metrics in _metrics(stats).values()
            for usage in records(metrics.get("token_usages"))
        }
        self._totals: dict[str, Record] = {}
        self._pending: tuple[Record, Usage] | None = None
        """The event and the usage of a call whose reply has not come yet."""
        self._helpers: dict[str, Agent] = {}
        self._places: dict[str, range] = {}
        self._tools: tuple[ToolSchema, ...] = ()
        self._model = ""

    def add(self, event: Record) -> bool:
        """Reads an event, and returns whether its kind is known."""
        agent, kind, id = self._agent, text_at(event, "kind"), text_at(event, "id")
        at, start = timestamp(event, "timestamp"), agent.last_position + 1
        if kind == "SystemPromptEvent":
            self._tools = parse_tools(event.get("tools"))
            texts = (text_at(event, f"{key}.text") for key in ("system_prompt", "dynamic_context"))
            agent.add_message("system", "\n\n".join(filter(None, texts)), at, event)
        elif kind == "MessageEvent":
            self._message(event, at)
        elif kind == "ActionEvent":
            if actions := self._actions.pop(text_at(event, "llm_response_id", "id"), None):
                said, reasoning = _text(event.get("thought")), text_at(event, "reasoning_content")
                if reasoning and said.startswith("<think>"):  # The reasoning is there twice.
                    said = said.partition("</think>")[2].strip()
                self._reply(
                    actions, Message("assistant", said, tuple(map(_call, actions)), reasoning=reasoning), at
                )
        elif kind in _RESULTS:
            self._result(event, at)
        elif kind == "Condensation":
            self._condense(event, at)
        elif kind == "ConversationStateUpdateEvent":
            if event.get("key") in ("stats", "full_state"):
                self._stats(event, first(event, "value.stats", "value"), at)
        elif kind in ("PauseEvent", "InterruptEvent"):
            agent.interrupt(id, at)
        elif kind == "ConversationErrorEvent":
            agent.fail(id, text_at(event, "detail", "code"), at, event)
        elif kind not in _BOOKKEEPING:
            return False
        self._places[id] = range(start, agent.last_position + 1)
        return True

    def _message(self, event: Record, at: float | None) -> None:
        text = _text(first(event, "llm_message.content"))
        if event["source"] == "agent":
            reasoning = text_at(event, "llm_message.reasoning_content", "reasoning_content")
            self._reply([event], Message("assistant", text, reasoning=reasoning), at)
            return
        if is_task := event["source"] == "user":
            self.add_unanswered()
            self._agent.start_turn(text)
        sent = "\n".join(filter(None, [text, _text(event.get("extended_content"))]))
        self._agent.add_message("user", sent, at, event, is_task)

    def _reply(self, events: list[Record], reply: Message, at: float | None) -> None:
        model, usage = self._listed.get(text_at(events[0], "llm_response_id") or "?", (self._model, None))
        if self._pending:
            events, usage, self._pending = [*events, self._pending[0]], self._pending[1], None
        key = text_at(events[0], "id")
        self._agent.add_reply(key, reply, model, at, events, usage=usage, tools=self._tools)

    def add_unanswered(self) -> None:
        """Adds the call that the totals counted, if the log lacks its reply."""
        if self._pending:
            (event, usage), self._pending = self._pending, None
            at = timestamp(event, "timestamp")
            self._agent.add_reply(
                text_at(event, "id"), None, self._model, at, [event], usage=usage, tools=self._tools
            )

    def _result(self, event: Record, at: float | None) -> None:
        seen, call_id = record(event.get("observation")), text_at(event, "tool_call_id")
        text = _text(first(seen, "content", "output", "message")) or text_at(
            event, "error", "rejection_reason"
        )
        if (call := self._agent.open_call(call_id)) and call.name == "finish":
            self._agent.last_words = text or self._agent.last_words
        elif not call:
            self.add_unanswered()
        exited = (count(seen, "exit_code", "metadata.exit_code") or 0) > 0
        failed = event["kind"] != "ObservationEvent" or seen.get("is_error") is True or exited
        self._agent.add_result(call_id, text, at, event, failed, text_at(event, "tool_name"))

    def _condense(self, event: Record, at: float | None) -> None:
        listed = event.get("forgotten_event_ids")
        ids = map(as_text, listed if isinstance(listed, list) else ())
        gone = {position for id in ids for position in self._places.get(id, ())}
        model, usage = self._listed.get(text_at(event, "llm_response_id") or "?", ("", None))
        if usage and not self._totals:
            self._add_side_call("condenser", event, model, usage, at)
        self._agent.condense(text_at(event, "id"), text_at(event, "summary"), gone, at, event)

    def _stats(self, event: Record, stats: object, at: float | None) -> None:
        """Reads a rise in a running total as a call. The agent's own comes just ahead of its reply."""
        for use, metrics in _metrics(stats).items():
            before, self._totals[use] = self._totals.get(use, {}), metrics
            old, new = (_counts(one.get("accumulated_token_usage")) for one in (before, metrics))
            cost = (amount(metrics, "accumulated_cost") or 0) - (amount(before, "accumulated_cost") or 0)
            if not (usage := _usage({key: new[key] - old[key] for key in _COUNTS}, cost)):
                continue
            if "condenser" in use or use.startswith(("delegate", "task", "ask-agent")):
                self._add_side_call(use, event, text_at(metrics, "model_name"), usage, at)
            else:
                self.add_unanswered()
                self._pending, self._model = (event, usage), text_at(metrics, "model_name")

    def _add_side_call(self, use: str, event: Record, model: str, usage: Usage, at: float | None) -> None:
        """Adds a call of the condenser or of a subagent, of which the log has only the usage."""
        key = f"{text_at(event, 'id')}+{use}"
        if use not in self._helpers:
            self._helpers[use] = self._session.subagent(use, None, use, at)
        self._helpers[use].add_reply(key, None, model, at, [event], usage=usage)


def _text(content: object) -> str:
    blocks = [
        {"type": "image", "source": ""} if "image_urls" in block else block for block in records(content)
    ]
    return text_of(blocks or content or "")


def _call(event: Record) -> ToolCall:
    arguments = text_at(event, "tool_call.arguments", "tool_call.function.arguments", "action")
    return ToolCall(text_at(event, "tool_name"), arguments or "{}", text_at(event, "tool_call_id", "id"))
