"""The command `trace`, and the flags with which other commands run a user's own agent."""

import os
import shlex
import signal
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer
from typer import Argument, Option

from playground import formatting
from playground.cli.options import Json, KeyEnv, NewLabels, key_in, opened, parse_labels
from playground.cli.output import print_trace, progress
from playground.cli.windows import input_is_terminal
from playground.service.agents import UnconfirmedRerun
from playground.service.specs import read_spec
from storage.records import NoteDetail, Run

if TYPE_CHECKING:
    from playground.service.playground import Playground

T = TypeVar("T")
AgentCommand = Annotated[
    str | None,
    Option(
        "--agent", metavar="COMMAND", help="Your own agent. The task replaces {task}, or goes to its input."
    ),
]
AgentAgain = Annotated[
    str | None,
    Option(
        "--agent",
        metavar="COMMAND",
        help="For a run of your own agent: its command. A stored one is never run.",
    ),
]
NamedAgents = Annotated[
    list[str] | None, Option("--agent", metavar="NAME=COMMAND", help="An agent of your own. Repeatable.")
]
AnswerFrom = Annotated[
    Literal["reply", "stdout"], Option(help="An own agent's answer: its last model reply, or what it prints.")
]
_STRATEGY_FLAGS = (
    *("tools", "team", "file", "documents", "table", "collection", "recall_first", "episodes"),
    *("tools_file", "mcp_config", "allow_private", "saved"),
)
_MODEL_FLAGS = ("temperature", "reply_tokens", "seed")


def check_flags(context: typer.Context, also: Collection[str] = ()) -> None:
    """Refuses the flags that an own agent's run would ignore. `also` names further ones."""
    values = context.params
    judged = str(values.get("scorer") or "").startswith("judge")
    for flag in context.command.params:
        source = context.get_parameter_source(flag.name or "")
        if not (source and source.name == "COMMANDLINE"):
            continue
        if not values.get("agent") and flag.name == "answer_from":
            raise typer.BadParameter("It is for --agent, which is not given.", param_hint=flag.opts[0])
        if not values.get("agent") or (values.get("strategy") and "strategy" not in also):
            continue
        if flag.name in (*_STRATEGY_FLAGS, *also):
            raise typer.BadParameter(
                "It is for our own strategies, not for --agent.", param_hint=flag.opts[0]
            )
        if not values.get("model") and (flag.name in _MODEL_FLAGS or (flag.name == "key_env" and not judged)):
            raise typer.BadParameter(
                "With --agent, it needs --model. The program sets its own.", param_hint=flag.opts[0]
            )


def name_agent(
    playground: "Playground", run_id: str, command: str | None, base_url: str | None = None
) -> None:
    """Lets a stored run be run again with the command, and at the server, that were given now."""
    if command is not None:
        playground.agents.add_for(playground.store.runs.get(run_id), command)
        playground.agents.allow_server(base_url)


def confirming(start: Callable[[bool], T]) -> T:
    """Starts a rerun. If it would repeat calls that change things, a person in a terminal is asked first."""
    try:
        return start(False)
    except UnconfirmedRerun as unconfirmed:
        if not input_is_terminal():
            raise
        progress(unconfirmed.listing)
        typer.confirm("Run them again?", abort=True, err=True)
        return start(True)


def trace(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    model: Annotated[str | None, Option(help="Answer its calls with this model, as for run.")] = None,
    base_url: Annotated[str | None, Option(help="The server that its calls go to.")] = None,
    key_env: KeyEnv = None,
    memory: Annotated[str, Option(help="See: list memories.")] = "full",
    budget: Annotated[int | None, Option(min=1, help="The most prompt tokens in one model call.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="The most model calls.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The most tokens in the whole run.")] = None,
    max_cost: Annotated[float | None, Option(help="The most US dollars.")] = None,
    max_seconds: Annotated[float | None, Option(help="The most time.")] = None,
    label: NewLabels = None,
    as_json: Json = False,
) -> None:
    """Record the model calls of a program that takes no task. It keeps the terminal, and its exit status."""
    limits = {"model_calls": max_steps, "tokens": max_tokens, "cost": max_cost, "seconds": max_seconds}
    labels = parse_labels(label)
    with opened() as playground:
        agent = playground.agents.add(shlex.join(command), terminal=True)
        values = {
            "task": agent.line[:1000],
            "strategy": agent.strategy,
            "base_url": base_url,
            "limits": limits,
        }
        spec = read_spec(values | {"memory": memory, "budget": budget} | ({"model": model} if model else {}))
        playground.agents.allow_server(None if model else spec.base_url)
        with _output_to_stderr(as_json):
            run_id = playground.start(spec, key_in(key_env))
            with _leaving_interrupts(playground, run_id):
                playground.store.labels.put([run_id], labels)
                run = _wait(playground, run_id)
        if as_json:
            print_trace(playground.store, run_id, as_json)
        else:
            progress(" · ".join([f"Recorded run {run.id}", *formatting.totals(run)]))
            if run.error:
                progress(run.error)
        notes = [step.detail for step in playground.store.steps.all(run_id, formatting.CLIP)[-1:]]
    status = next((one.exit.status for one in notes if isinstance(one, NoteDetail) and one.exit), None)
    if status is None or not (status or run.model_calls):
        raise typer.Exit(1)
    raise typer.Exit(128 - status if status < 0 else status)


def _wait(playground: "Playground", run_id: str) -> Run:
    """Says what the run waits for before the program starts, such as a download, and nothing after."""
    said = set()
    while (run := playground.wait(run_id, 1)).live:
        if run.activity and (stage := int((run.progress or 0) * 20)) not in said:
            said.add(stage)
            progress(run.activity)
    return run


@contextmanager
def _leaving_interrupts(playground: "Playground", run_id: str) -> Iterator[None]:
    """Ctrl-C reaches the program too, which decides what it means. Before that has started, it is Stop."""

    def interrupted(*_: object) -> None:
        if playground.store.runs.read(run_id).activity:
            playground.stop(run_id)

    before = signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def _output_to_stderr(wanted: bool) -> Iterator[None]:
    """Keeps standard output for our JSON, by giving the program standard error in its place."""
    sys.stdout.flush()
    saved = os.dup(1)
    if wanted:
        os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
