"""What the page shows of a user's own agent. A stored command is only ever text here."""

import math
import os
import shlex
import subprocess
from typing import Any, TypedDict

from playground.errors import UsageError
from playground.logs import printable
from playground.recorder.program import takes_task
from playground.service.agents import Agents, ChangingCall, Command
from storage.records import AGENT_PREFIX, NoteDetail, Run, Trace

MAX_LISTED_CALLS = 200


class ProgramView(TypedDict):
    """The program that made a run, and how it ended."""

    command: str
    ending: str
    """Empty while it runs."""
    step: int | None
    """The step that holds its output."""


class MissingCommand(TypedDict):
    """Says that this server cannot start a run's program."""

    agent: str
    line: str
    """Starts a server that can."""


class ChangingCallsView(TypedDict):
    """The calls that a rerun may repeat, for the person to confirm."""

    calls: list[ChangingCall]
    unlisted: int


def program_view(trace: Trace) -> ProgramView | None:
    if not trace.run.own_agent:
        return None
    last = trace.steps[-1] if trace.steps else None
    ended = last if last and isinstance(last.detail, NoteDetail) and last.detail.exit else None
    return {
        "command": _stored_command(trace.run.spec),
        "ending": ended.name.removeprefix("The program ") if ended else "",
        "step": ended.number if ended else None,
    }


def parallel_calls(trace: Trace) -> dict[int, str]:
    """Label an own agent's model calls that were under way together, by step number."""
    groups: list[list[int]] = []
    busy_until = 0.0
    for step in trace.steps if trace.run.own_agent else ():
        # A memory's own call lies inside the call that it serves.
        if step.kind == "model" and step.started and "/" not in step.id and not step.reused:
            if step.started >= busy_until:
                groups.append([])
            groups[-1].append(step.number)
            busy_until = max(busy_until, step.ended or math.inf)
    return {
        number: f"parallel {index}"
        for group in groups
        if len(group) > 1
        for index, number in enumerate(group, 1)
    }


def command_for(agents: Agents, spec: dict[str, Any]) -> Command | None:
    """Return the command that this server was given for these settings, if they name an own agent."""
    try:
        return agents.find(spec["strategy"], str(spec["options"].get("command", "")))
    except UsageError:
        return None


def missing_command(agents: Agents, run: Run) -> MissingCommand | None:
    if not run.own_agent or command_for(agents, run.spec):
        return None
    name = printable(run.spec["strategy"].removeprefix(AGENT_PREFIX))
    words = ["agent-playground", "serve", "--agent", f"{name}={_stored_command(run.spec)}"]
    words += ["--answer-from", "stdout"] * (run.spec["options"].get("answer_from") == "stdout")
    return {"agent": name, "line": subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)}


def takes_one_turn(command: Command | None) -> bool:
    """Whether a program gets its task as an argument, and so can be asked no follow-up."""
    return bool(command and takes_task(command.arguments))


def changing_calls_view(calls: list[ChangingCall]) -> ChangingCallsView:
    return {"calls": calls[:MAX_LISTED_CALLS], "unlisted": max(len(calls) - MAX_LISTED_CALLS, 0)}


def _stored_command(spec: dict[str, Any]) -> str:
    return printable(str(spec["options"].get("command", "")))
