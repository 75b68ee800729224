"""The records that every importer yields, from which `reconstruct` makes a run.

It also recognises the exceptions that frameworks raise only to steer a run.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

from playground.runtime.spec import ExpectedCall
from storage.records import (
    InvalidCall,
    Message,
    NoteDetail,
    Part,
    Plan,
    Ranges,
    RunStatus,
    Sampling,
    StandIn,
    ToolSchema,
    Usage,
)
from storage.thread_ids import Candidate
from storage.trace_labels import Found

Kind = Literal["model", "tool", "agent", "part", "message", "note", "other"]
"""`part` is a named piece of the agent's own work, such as a graph's node, a retrieval or a hand-over.
`message` is one in a chat that is no model's reply, and is shown as a step under its speaker's name.
`note` is an event in a session's log, such as a compaction or a new state of its to-do list.
`other` is folded away: HTTP requests, embeddings, a framework's wrappers."""

_PAUSE_EXCEPTIONS = {
    *("GraphInterrupt", "NodeInterrupt", "GraphDrained", "GraphBubbleUp"),  # LangGraph
    *("ApprovalRequired", "CallDeferred"),  # Pydantic AI
    "WaitingForEvent",  # LlamaIndex
    "HumanFeedbackPending",  # CrewAI
    "InterruptException",  # Strands
    "NodeInterruptedError",  # Google ADK
}
_JUMP_EXCEPTIONS = {
    "ParentCommand",  # LangGraph
    *("SkipModelRequest", "SkipToolValidation", "SkipToolExecution"),  # Pydantic AI
    "WorkflowDone",  # LlamaIndex
    "StopAgentRun",  # Agno
}
_PAYLOADS = {"Interrupt": "GraphInterrupt", "Command": "ParentCommand"}
"""Some tracers print only what LangGraph's exception holds, such as `(Interrupt(value=…),)`."""
_EXCEPTION = re.compile(r"[(\[]?(?:\w+\.)*(\w+)(?=[(:\n]|$):?\s*(.*)", re.S)
_QUESTION = re.compile(r"""Interrupt\(value=(?:'(.*?)'|"(.*?)"|(\{.*?\}))(?:, \w+=|\))""", re.S)
_TRACEBACK = "Traceback (most recent call last)"
MAX_ERROR_CHARACTERS = 2000


@dataclass(frozen=True)
class Outcome:
    """What the root span of our own OTLP export says of its run. It overrides what would be inferred."""

    task: str
    answer: str | None
    status: RunStatus
    error: str | None
    name: str


@dataclass(frozen=True)
class Signal:
    """An exception that a framework raised to steer the run."""

    name: str
    pauses: bool
    """Whether the run waits, usually for a person. Otherwise it goes on elsewhere, or is done."""
    text: str


@dataclass(frozen=True)
class PlacedPrompt:
    """Where a call's prompt stands in its conversation."""

    conversation: str
    offered: Ranges
    sent: Ranges
    tokens: int = 0


@dataclass(frozen=True)
class LoggedMessage:
    """A message of a session's log. It is an `Entry` with a span's id in place of a step's number."""

    conversation: str
    position: int
    part: Part
    message: Message
    span: str | None = None
    stand_in: StandIn | None = None
    replaces: Ranges = ()


@dataclass(frozen=True)
class SessionLog:
    """What a session's log states outright, and is otherwise inferred from whole prompts."""

    messages: tuple[LoggedMessage, ...]
    turns: tuple[tuple[str, str | None], ...]
    """What the user typed, and the id of the first span after it, if any."""
    stopped: bool = False
    """Whether it ends with an interruption by the user."""


@dataclass(frozen=True)
class Span:
    """One piece of work as its source recorded it. What was not recorded stays None or empty."""

    id: str
    """Unique in its run, and without a slash."""
    name: str
    """For a tool, the tool's own name; for an agent, the agent's."""
    kind: Kind
    parent: str | None = None
    started: float | None = None
    ended: float | None = None
    error: str | None = None
    agent: str = ""
    """The agent's name, if the span gives it. Otherwise the nearest agent above it applies."""
    input: str = ""
    """A tool's arguments, as JSON if they are known by name, or what an agent or a part was given."""
    output: str | None = None
    call_id: str = ""
    invalid: InvalidCall | None = None
    """Why a tool call could not be made. Only our own export records it."""
    model: str = ""
    prompt: tuple[Message, ...] = ()
    placed: PlacedPrompt | None = None
    """In place of `prompt`, which of the messages in the run's `log` it was sent."""
    reply: Message | None = None
    detail: NoteDetail | Plan | None = None
    """What a `note` holds."""
    tools: tuple[ToolSchema, ...] = ()
    sampling: Sampling = field(default_factory=Sampling)
    usage: Usage | None = None
    """As reported, even where it repeats the usage of the calls below.

    Only that of a model call is counted.
    """
    early_end: str = ""
    """The finish reason of a reply that was cut short."""
    response_id: str = ""
    scope: str = ""
    """The instrumentation that recorded it."""
    signal: Signal | None = None
    """Importers report such an exception as `error`, and `SpanTree` moves it here."""
    gap: str = ""
    """If its record is incomplete: what is missing and which setting would keep it, in a sentence or two."""
    original: bytes = b""
    """The source's own record of it, kept whole: JSON, or for OTLP a `ResourceSpans` of this one span."""
    outcome: Outcome | None = None
    threads: tuple[Candidate, ...] = ()
    """The thread ids among its attributes."""
    labels: Found | None = None
    """The labels and scores among its attributes."""


@dataclass(frozen=True)
class ImportedTrace:
    """A run of another program. What is left unset is worked out from the spans."""

    id: str
    """Hex digits, the same whenever the same run is read."""
    source: str
    """The format, as people see it named."""
    spans: tuple[Span, ...]
    """In the source's order, which decides where times do not."""
    name: str = ""
    task: str = ""
    answer: str | None = None
    error: str | None = None
    expected: str | None = None
    also_accepted: tuple[str, ...] = ()
    expected_calls: tuple[ExpectedCall, ...] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    verdict: bool | None = None
    verdict_note: str | None = None
    """Where the verdict comes from, such as "The file gives a reward of 0"."""
    created: float | None = None
    thread: str = ""
    """The id that it shares with the other traces of its conversation."""
    log: SessionLog | None = None
    trace_id: str = ""
    """The source's id for it, by which scores are sent. It is empty if `id` is that id."""


def parse_signal(error: str | None) -> Signal | None:
    """Returns the signal that an error stands for, or None if it is a real error."""
    if not error:
        return None
    text = error.strip()
    if text.startswith(_TRACEBACK):
        text = text.rpartition("\n")[2]
    if not (match := _EXCEPTION.match(text[:MAX_ERROR_CHARACTERS].partition(_TRACEBACK)[0])):
        return None
    name, message = match[1], match[2].strip()
    if message.startswith("("):
        name = _PAYLOADS.get(name, name)
    if name not in _PAUSE_EXCEPTIONS and name not in _JUMP_EXCEPTIONS:
        return None
    if question := _QUESTION.search(match[0]):
        message = next(filter(None, question.groups()), "")
    return Signal(name, name in _PAUSE_EXCEPTIONS, "" if message == "()" else message)
