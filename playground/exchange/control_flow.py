"""Exceptions that frameworks raise to steer a run. Tracers record them as errors, but nothing has failed."""

import re

from playground.exchange.records import Signal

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
