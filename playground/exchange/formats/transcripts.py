"""A list of messages as spans: a model call for each reply, and a tool call for each call in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from playground.exchange import limits
from playground.exchange.messages.pairing import OpenCalls
from playground.exchange.records import Span
from storage.records import Message, ToolCall

UNSENT = {role: f"{role.capitalize()} message" for role in ("system", "user", "assistant", "tool")}
"""The names of the rows for what came after the last reply, and so is in no prompt."""


class Transcript:
    """One conversation. Each prompt is taken to be all that came before it."""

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

    def hear(self, message: Message, failed: bool = False) -> Span | None:
        """Any message that no call of this run wrote. For a result, gives the span of its call."""
        self._history.append(message)
        place = self._waiting.take(message) if message.role == "tool" else None
        if place is None:
            self._unsent.append(message)
            return None
        error = (message.content or "The tool failed.") if failed else None
        self.spans[place] = replace(self.spans[place], output=message.content, error=error)
        return self.spans[place]

    def share(self, result: Message) -> None:
        """Gives a call the result that it shares with another, which the history holds only once."""
        if (place := self._waiting.take(result)) is not None:
            self.spans[place] = replace(self.spans[place], output=result.content)

    def reply(self, message: Message, model: str, **fields: Any) -> None:
        self._sent += len(self._history)
        limits.check_sent(self._sent)
        prompt = tuple(self._history)
        self.add(model or "model", kind="model", model=model, prompt=prompt, reply=message, **fields)
        self._unsent = []
        self.act(message)

    def act(self, message: Message) -> None:
        """A message whose calls were made, whether a model wrote it or the agent's own code."""
        self._history.append(message)
        opened: list[tuple[ToolCall, int]] = []
        for call in message.calls:
            opened.append((call, len(self.spans)))
            self.add(call.name, kind="tool", input=call.arguments, call_id=call.id)
        self._waiting.add(opened)

    def start_again(self, kept: Sequence[Message]) -> None:
        self._history = list(kept)

    def finish(self) -> list[Span]:
        """Also before the history is replaced, which would lose what no prompt has held yet."""
        for message in self._unsent:
            self.add(UNSENT[message.role], kind="part", output=message.content)
        self._unsent = []
        return self.spans
