"""Users' own agents: the commands that this process may start, and the runs that are made with them.

A stored command is only ever shown. What is started is always a command that was given to this process.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from playground.errors import UsageError
from playground.formatting import call_text, one_line, plural
from playground.logs import printable
from playground.models import prices
from playground.parsing.tagged_calls import possible_calls
from playground.recorder.journal import RecorderJournal
from playground.recorder.program import split_command, takes_task
from playground.recorder.provider import OwnModel
from playground.recorder.record import AgentRecord, read_calls
from playground.recorder.routes import Routes, hidden_addresses
from playground.recorder.session import Session
from playground.recorder.tool_steps import HOSTED
from playground.runtime.simulated_user import UserTurns
from playground.runtime.spec import Limits, RunSpec, plain_name
from playground.scoring.calls import ToolEffects
from playground.service.edits import in_force
from playground.service.registry import MEMORIES, ProgramOptions
from playground.service.run_setup import RunSetup
from storage import Store, secrets
from storage.originals import unpacked
from storage.records import AGENT_PREFIX, OWN_MODEL, ModelDetail, Run, ToolCall, ToolDetail, Trace, digest
from storage.secret_patterns import HIDDEN_SEGMENT

MAX_LISTED_CALLS = 20
AnswerFrom = Literal["reply", "stdout"]


@dataclass(frozen=True)
class Command:
    """A program that may be started."""

    name: str
    line: str
    arguments: tuple[str, ...]
    answer_from: AnswerFrom = "reply"
    terminal: bool = False
    """Whether it takes no task, and has our own terminal."""

    @property
    def strategy(self) -> str:
        """What a spec names as its strategy, to run this agent."""
        return AGENT_PREFIX + self.name


@dataclass(frozen=True)
class ChangingCall:
    step: int
    text: str


class UnconfirmedRerun(UsageError):
    """A rerun would make the program's tools change things again, and nobody has agreed to that."""

    def __init__(self, run_id: str, calls: list[ChangingCall]) -> None:
        self.calls = calls
        lines = [f"  step {call.step}: {call.text}" for call in calls[:MAX_LISTED_CALLS]]
        lines += [f"  and {len(calls) - MAX_LISTED_CALLS:,} more"] * (len(calls) > MAX_LISTED_CALLS)
        self.listing = "\n".join(
            [
                f"The agent's own tools run again in every rerun. Going by their names, run {run_id} made "
                f"{plural(len(calls), 'call')} that may change things:",
                *lines,
            ]
        )
        super().__init__(f"{self.listing}\nNothing was run. To go ahead, add --allow-irreversible.")


class Agents:
    """The commands and servers that were named to this process."""

    def __init__(self, folder: Path) -> None:
        self._commands: dict[str, Command] = {}
        self._servers = folder / "agent-servers"
        self.base_url: str | None = None
        """Where the agents' own calls go in runs that name no server."""

    def __iter__(self) -> Iterator[Command]:
        return iter(self._commands.values())

    def add(
        self, line: str, name: str | None = None, answer_from: AnswerFrom = "reply", terminal: bool = False
    ) -> Command:
        """Lets runs start a command. Without a name, it gets its script's. Raises `UsageError`."""
        secrets.register_found(line)
        arguments = split_command(line, shell_hints=not terminal)
        name = _name_of(arguments) if name is None else plain_name(name)
        command = Command(name, line, tuple(arguments), answer_from, terminal)
        self._commands[command.strategy] = command
        return command

    def add_named(self, pairs: list[str], answer_from: AnswerFrom = "reply") -> list[Command]:
        """Adds commands that are written as NAME=COMMAND."""
        added: dict[str, Command] = {}
        for pair in pairs:
            named = re.fullmatch(r"([\w.+-]+)=(.*)", pair, re.S)
            command = self.add(named[2] if named else pair, named[1] if named else None, answer_from)
            if added.setdefault(command.name, command) is not command:
                raise UsageError(f"Two agents are named {command.name}. Write each as NAME=COMMAND.")
        return list(added.values())

    def add_for(self, run: Run, line: str) -> None:
        """Names the command with which a stored run is run again."""
        if not run.own_agent:
            raise UsageError(f"Run {run.id} was not made with --agent, so leave that out.")
        name = run.spec["strategy"].removeprefix(AGENT_PREFIX)
        self.add(line.removeprefix(f"{name}="), name)

    def find(self, strategy: str, stored: str = "") -> Command:
        """Returns the command with this name, or else the one whose line is the `stored` one."""
        same = (command for command in self if stored and secrets.hide_reversibly(command.line) == stored)
        if command := self._commands.get(strategy) or next(same, None):
            return command
        name = strategy.removeprefix(AGENT_PREFIX)
        was = f" The run was made with: {one_line(printable(stored), 500)}" * bool(stored)
        raise UsageError(
            f"The agent {name!r} has no command here, and a stored command is never run. "
            f"Give it with --agent, or for the page and experiments with --agent {name}=COMMAND.{was}"
        )

    def with_program(self, spec: RunSpec) -> RunSpec:
        """Returns the spec of a new run with the command that it will start, in place of any stored one.

        An own agent keeps its own model and has no limit, unless the spec sets them.
        """
        if not spec.strategy.startswith(AGENT_PREFIX):
            if spec.model == OWN_MODEL:
                raise UsageError("Only an agent of your own has its own model. Pick a model.")
            return spec
        command = self.find(spec.strategy, str(spec.options.get("command", "")))
        answer_from = "stdout" if spec.options.get("answer_from") == "stdout" else command.answer_from
        own = {"command": command.line, "answer_from": answer_from, "traced": command.terminal}
        limits = Limits(**{"model_calls": None} | spec.limits.model_dump(exclude_unset=True))
        model = spec.model if "model" in spec.model_fields_set else OWN_MODEL
        base_url = spec.base_url or (self.base_url if model == OWN_MODEL else None)
        settings = {"options": spec.options | own, "limits": limits, "model": model, "base_url": base_url}
        return spec.model_copy(update=settings)

    def allow_server(self, url: str | None) -> None:
        """Notes that the person has named this server for their agent's calls, and so for its key."""
        if url and not self.is_allowed(url):
            with self._servers.open("a", encoding="utf-8") as file:
                print(_server_id(url), file=file)

    def is_allowed(self, url: str) -> bool:
        return self._servers.exists() and _server_id(url) in self._servers.read_text(encoding="utf-8").split()


def _server_id(url: str) -> str:
    secrets.register_url(url)
    return digest(secrets.hide_url(url.strip().rstrip("/")))


def _name_of(arguments: list[str]) -> str:
    scripts = (Path(one).stem for one in arguments if re.search(r"\.(py|[cm]?[jt]s|sh|rb|go|jar)$", one))
    module = arguments[arguments.index("-m") + 1 :][:1] if "-m" in arguments else []
    return re.sub(r"[^\w.+-]+", "-", next(iter([*module, *scripts]), Path(arguments[0]).stem))[:60] or "agent"


def changing_calls(
    trace: Trace, replay: bool = False, effects: ToolEffects | None = None
) -> list[ChangingCall]:
    """Lists the calls of an own agent's run that may change things if the program is run again.

    In a `replay` no model is called, so the tools that its provider ran do not count.
    """
    found, effects = [], effects or ToolEffects(trace.run, {})
    for step in trace.steps if trace.run.own_agent else ():
        if isinstance(step.detail, ToolDetail):
            if effects.may_change(step.name) and not (
                replay and any(flag.kind == HOSTED for flag in step.flags)
            ):
                text = call_text(ToolCall(step.name, step.detail.arguments))
                found.append(ChangingCall(step.number, printable(one_line(text, 200))))
        elif isinstance(step.detail, ModelDetail) and step.output and not step.output.calls:
            names = possible_calls(step.output.content) if "/" not in step.id else []
            found += [
                ChangingCall(step.number, printable(one_line(name, 200)))
                for name in names
                if effects.may_change(name)
            ]
    return found


def with_session(setup: RunSetup, store: Store, agents: Agents) -> RunSetup:
    """Turns the setup of a run whose strategy is an own agent into one that starts its program."""
    run, first, source = setup.run, setup.spec, setup.record
    if not run.own_agent:
        return setup
    program = ProgramOptions.model_validate(first.options)
    command = agents.find(first.strategy, program.command)
    own, replay = run.spec["model"] == OWN_MODEL, bool(source and not source.continues)
    if own and first.scoring and first.scoring.scorer == "judge" and not (first.scoring.model or replay):
        raise UsageError("The agent's own model cannot judge. Name one, as in --scorer judge:openai:NAME.")
    prices.stated(OWN_MODEL)  # A fault in the file of prices is reported now, and not in mid-run.
    turns: Sequence[str | None] = first.turns
    if (len(turns) > 1 or first.simulated_user) and (takes_task(command.arguments) or program.traced):
        why = "A traced program has none of its own" if program.traced else "Take {task} out of the command"
        raise UsageError(f"Several turns go to the program's standard input, a line each. {why}.")
    record = None
    if source:
        calls = read_calls(source.trace, unpacked(store.originals.packed(source.trace.run.id)))
        fork = run.forks[-1] if run.forks and run.forks != source.trace.run.forks else None
        record = AgentRecord(source.trace, calls, source.continues, fork)
        if program.traced and not takes_task(command.arguments):
            turns = _user_turns(source.trace) or turns

    def trims(path: str) -> bool:
        spec = in_force(run.spec, run.forks, path) if run.forks else run.spec
        memory = MEMORIES[spec["memory"]]
        return memory.trims and not (own and memory.keeps_everything(spec["budget"], spec["memory_options"]))

    run = replace(run, spec=run.spec | {"options": first.options | {"command": command.line}})
    url = run.spec["base_url"] if own else None
    unknown_server = replay and bool(url) and not agents.is_allowed(url or "")
    session = Session(
        run,
        command.arguments,
        UserTurns(turns, setup.job.user),
        Routes(None, {}) if unknown_server or not own else _routes(agents, command, url, replay),
        redirected=unknown_server or not own,
        trims=trims,
        answer_from_stdout=program.answer_from == "stdout",
        terminal=command.terminal,
        paced=not program.traced,
    )
    setup = replace(setup, run=run, job=replace(setup.job, program=session.run), record=record)
    if own and not replay:
        job, forks = replace(setup.job, model=OwnModel()), replace(setup.fork_settings, model=None)
        label = source.trace.run.model if source else run.model
        setup = replace(setup, run=replace(run, model=label), job=job, fork_settings=forks)
    return replace(setup, journal=RecorderJournal)


def _routes(agents: Agents, command: Command, url: str | None, replay: bool) -> Routes:
    """Raises `UsageError` if the program's key could go anywhere that the person has not sent it."""
    if url and not agents.is_allowed(url):
        raise UsageError(
            f"The agent's calls and its key would go to {url}, which has not been named on this computer. "
            "If you trust it, give it with --base-url."
        )
    if url and HIDDEN_SEGMENT.search(url := secrets.reveal_url(url)):
        raise UsageError(f"The base URL {url} had a token in its path, which was not saved. Give --base-url.")
    hidden = hidden_addresses(command.arguments)
    if hidden and not (url or replay):
        raise UsageError(
            f"{next(iter(hidden.values()))} names a base URL, which the recorder's own would hide from the "
            "program, so its key could go to the wrong server. Give that address with --base-url."
        )
    return Routes(url, hidden)


def _user_turns(trace: Trace) -> list[str]:
    """Returns what a person typed to a traced program, going by its first conversation."""
    said = [entry for entry in trace.entries if entry.conversation == "c0" and entry.position >= 0]
    start = next((entry.position for entry in said if entry.part == "task"), 0)
    return [entry.message.content for entry in said[start:] if entry.message.role == "user"]
