"""The interface that the runtime needs of a model, and stand-ins for runs that call none."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

from storage.records import Message, ModelInfo, Sampling, ToolCall, ToolSchema, Usage, Wire

Report = Callable[[str, float | None], None]
"""Tells people what a run is waiting for, and how far that has come (0 to 1) if known."""

# Some chat templates open the block themselves, so the reply holds only the closing tag.
_THINKING = re.compile(
    r"\s*(?:<think>(.*?)(?:</think>|\Z)|((?:(?!<think>).)*?)^</think>)", re.S | re.I | re.M
)


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[ToolSchema, ...]
    sampling: Sampling


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage | None = None
    cut_off: bool = False
    """Whether it ended early: at the limit on reply tokens, unless `cause` says otherwise."""
    cause: str = ""
    """What else ended it, in words that finish the sentence "The reply …"."""

    @property
    def text(self) -> str:
        return self.message.content

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self.message.calls


class Watch(Protocol):
    """Where a model reports during a call. All of it is stored with the step, even if the call fails."""

    def sending(self, wire: Wire) -> None:
        """Say how the request is going out. Each new attempt says so again, which clears the text so far."""

    def delta(self, text: str) -> None:
        """Report the next piece of the reply."""

    def waited(self) -> None:
        """Say that all the time so far went on waiting for a turn."""

    def flag(self, kind: str, message: str) -> None:
        """Report something that people should see in the trace, such as a retry."""


class Model(Protocol):
    """A model as the runtime calls it. Each run has its own instance. Faults are raised as `ModelFault`."""

    name: str
    """The name as the spec gives it."""
    label: str

    async def prepare(self, report: Report) -> ModelInfo:
        """Get ready, downloading if need be. Called once, before anything below."""

    def count(self, message: Message, /) -> int:
        """Return the prompt tokens that a message takes."""

    def count_overhead(self, tools: tuple[ToolSchema, ...], /) -> int:
        """Return the prompt tokens of a request apart from its messages, mainly those of tool schemas."""

    async def reply(self, request: Request, watch: Watch) -> Reply: ...

    async def close(self) -> None: ...


def split_thinking(text: str) -> tuple[str, str]:
    """Split a leading <think> block from the rest, and return (reasoning, text)."""
    match = _THINKING.match(text)
    if not match or (match[2] or "").count("```") % 2:  # A closing tag inside a code fence is only text.
        return "", text
    return (match[1] or match[2] or "").strip(), text[match.end() :].lstrip()


def without_thinking(message: Message) -> Message:
    reasoning, text = split_thinking(message.content)
    if text == message.content:
        return message
    return replace(message, content=text, reasoning="\n\n".join(filter(None, [message.reasoning, reasoning])))


def without_stray_calls(reply: Reply, request: Request) -> Message:
    """The reply's message, with calls that must not be run written into its text.

    That is so where no tool was offered, the server ended the reply early, or the last call was cut off
    before its arguments. Servers refuse a history in which a call has no result.
    """
    message = reply.message
    unfinished = reply.cause or (reply.cut_off and message.calls and not message.calls[-1].arguments.strip())
    if not message.calls or (request.tools and not unfinished):
        return message
    calls = (
        f'<tool_call>{{"name": {json.dumps(call.name)}, "arguments": {call.arguments or "{}"}}}</tool_call>'
        for call in message.calls
    )
    return replace(message, content="\n".join([message.content, *calls]).strip(), calls=(), echo="")


@dataclass
class AbsentModel:
    """Stands for a model that is never called, because a record holds all its replies."""

    name: str
    label: str

    def _absent(self, *_: object) -> NoReturn:
        raise AssertionError("a model that is absent was used")

    prepare = count = count_overhead = reply = close = _absent


class NoModel:
    """The model of a run that only tries a tool."""

    name = label = "No model"

    async def prepare(self, report: Report) -> ModelInfo:
        return ModelInfo()

    def count(self, _: object) -> int:
        return 0

    count_overhead = count

    async def reply(self, request: Request, watch: Watch) -> NoReturn:
        raise AssertionError("a tool that is marked as needing no model asked one")

    async def close(self) -> None:
        """There is nothing to close."""
