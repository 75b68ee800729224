"""What every importer yields, and the exceptions that only steer a run. `reconstruct` makes a run of it."""

import re
from dataclasses import dataclass, field
from typing import Literal

from storage.records import Message, RunStatus, Sampling, ToolSchema, Usage

Kind = Literal["model", "tool", "agent", "part", "other"]
"""`part` is a named piece of the agent's own work, such as a graph's node, a retrieval or a hand-over.
`other` is folded away: HTTP requests, embeddings, a framework's wrappers."""


@dataclass(frozen=True)
class Outcome:
    """What the top span of our own OTLP export says of its run. It outranks what is worked out."""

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
    """Whose work it is, if the span says so itself. Otherwise that of the nearest agent above it."""
    input: str = ""
    """A tool's arguments, as JSON if they are known by name, or what an agent or a part was given."""
    output: str | None = None
    call_id: str = ""
    model: str = ""
    prompt: tuple[Message, ...] = ()
    reply: Message | None = None
    tools: tuple[ToolSchema, ...] = ()
    sampling: Sampling = field(default_factory=Sampling)
    usage: Usage | None = None
    """As reported, even where it repeats that of the calls below. Only a model call's counts."""
    early_end: str = ""
    """The finish reason of a reply that is not whole."""
    response_id: str = ""
    scope: str = ""
    """The instrumentation that recorded it."""
    signal: Signal | None = None
    """Readers give such an exception as `error`, and `Tree` moves it here."""
    gap: str = ""
    """If its record is incomplete: what is missing and which setting would keep it, in a sentence or two."""
    original: bytes = b""
    """The source's own record of it, kept whole: JSON, or for OTLP a `ResourceSpans` of this one span."""
    outcome: Outcome | None = None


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
    verdict: bool | None = None
    verdict_note: str | None = None
    """Where the verdict comes from, such as "The file gives a reward of 0"."""
    created: float | None = None


_PAUSES = {
    *("GraphInterrupt", "NodeInterrupt", "GraphDrained", "GraphBubbleUp"),  # LangGraph
    *("ApprovalRequired", "CallDeferred"),  # Pydantic AI
    "WaitingForEvent",  # LlamaIndex
    "HumanFeedbackPending",  # CrewAI
    "InterruptException",  # Strands
    "NodeInterruptedError",  # Google ADK
}
_JUMPS = {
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
MAX_CHARACTERS = 2000


def signal_in(error: str | None) -> Signal | None:
    """Returns what the error stands for if it names one of these exceptions as its type."""
    if not error:
        return None
    text = error.strip()
    if text.startswith(_TRACEBACK):
        text = text.rpartition("\n")[2]
    if not (match := _EXCEPTION.match(text[:MAX_CHARACTERS].partition(_TRACEBACK)[0])):
        return None
    name, said = match[1], match[2].strip()
    if said.startswith("("):
        name = _PAYLOADS.get(name, name)
    if name not in _PAUSES and name not in _JUMPS:
        return None
    if question := _QUESTION.search(match[0]):
        said = next(filter(None, question.groups()), "")
    return Signal(name, name in _PAUSES, "" if said == "()" else said)
