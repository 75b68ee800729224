"""The entry point and the table of commands. Only the module of the command that is run gets imported."""

import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from playground.cli import windows

COMMANDS = {
    "serve": ("serve:serve", "Serve the page."),
    "mcp": ("mcp:mcp", "Serve the saved runs to a coding agent, over MCP."),
    "run": ("run:run", "Run one task and store the run."),
    "trace": ("agents:trace", "Record the model calls of a program that takes no task."),
    "again": ("run:again", "Run a saved run's task again, with its settings."),
    "follow-up": ("run:follow_up", "Ask a finished run a further question."),
    "runs": ("history:runs", "List saved runs, newest first."),
    "threads": ("history:threads", "List conversations, each with its runs."),
    "show": ("history:show", "Show one run with its steps."),
    "label": ("label:label", "Give runs labels and scores, or remove them."),
    "diagnose": ("debug:diagnose", "List what went wrong in a run."),
    "fork": ("debug:fork", "Change one step of a run and go on from there."),
    "resume": ("debug:resume", "Carry on a run that did not finish."),
    "replay": ("debug:replay", "Run a saved run again from its record."),
    "what-if": ("debug:what_if", "Estimate a run under another memory or budget."),
    "bill": ("bill:bill", "Show where the tokens and the money went."),
    "price": ("bill:price", "Give a model a price, or list those you gave."),
    "diff": ("diff:diff", "Line up two runs, and show where they differ."),
    "experiment": ("experiment:experiment", "Compare settings on a set of tasks."),
    "experiments": ("experiment:experiments", "List saved experiments, or show one's results."),
    "results": ("results:results", "Summarise saved runs by version or any other label."),
    "patterns": ("patterns:patterns", "Group failed runs by their first cause."),
    "ask": ("patterns:ask", "Have a model answer a question of many runs."),
    "check": ("check:check", "Apply a task set's checks to saved runs."),
    "rescore": ("verdicts:rescore", "Score saved runs again by today's rules."),
    "judge": ("verdicts:judge", "Have a model settle the runs whose verdict is unclear."),
    "import": ("traces:import_", "Import runs from files."),
    "export": ("traces:export", "Write runs to one file."),
    "list": ("resources:list_", "List the strategies, memories, tools, teams or task sets."),
    "upload": ("resources:upload", "Keep your documents and tables for runs to use."),
    "learn": ("learn:app", "Train on text or on runs, and measure the result."),
    "backup": ("history:backup", "Write a copy of the database."),
    "record": ("examples:record", "Record the shipped example runs again."),
}
"""For each command, its function or Typer group in this package, and its line in `--help`."""


class _LazyCommands(Mapping[str, Any]):
    """Imports and builds a command when it is first looked up."""

    def __init__(self) -> None:
        self._load = cache(_load)

    def __getitem__(self, name: str) -> Any:
        return self._load(name, COMMANDS[name][0])

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


def _load(name: str, location: str) -> Any:
    target = resolve_name(f"playground.cli.{location}")
    command = typer.main.get_command(target) if isinstance(target, typer.Typer) else _command(name, target)
    if windows.WINDOWS:
        windows.expand_paths(command)
    for one in (command, *getattr(command, "commands", {}).values()):
        one.params.append(_verbose_option())
    return command


def _command(name: str, function: Callable[..., None]) -> Any:
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name)(function)
    return typer.main.get_command(single)


def _verbose_option() -> Any:
    """Makes the flag that every command and group has, so that it can stand anywhere on the line."""
    option = typer.Option(
        "--verbose",
        is_eager=True,
        expose_value=False,
        callback=_start_logging,
        help="Log to stderr, for a report of a fault. Secrets are hidden.",
    )

    def holder(verbose: Annotated[bool, option] = False) -> None:
        """Typer builds an option only from a function's parameter."""

    return _command("holder", holder).params[0]


def _start_logging(context: typer.Context, verbose: bool) -> None:
    if verbose and not context.meta.get("verbose"):
        from playground.logs import logging_to_stderr

        context.meta["verbose"] = True
        context.find_root().with_resource(logging_to_stderr())


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _LazyCommands()
        super().__init__(**settings)
        self.params.append(_verbose_option())

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # Not Mapping.get, which would take a KeyError in a module's import for an unknown command.
        return self.commands[cmd_name] if cmd_name in COMMANDS else None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


app = typer.Typer(cls=_LazyGroup, add_completion=False, rich_markup_mode=None)


@app.callback()
def _root() -> None:
    """Run, inspect and compare LLM agents. With no command, serves the page."""


def main() -> None:
    """Runs the command in `sys.argv`, and exits. Bad input exits with 2, and a fault with 1."""
    if windows.WINDOWS:
        windows.write_utf8()
    arguments = sys.argv[1:]
    if arguments in ([], ["--verbose"]):
        arguments.append("serve")
    try:
        typer.main.get_command(app)(arguments, prog_name="agent-playground")
    except Exception as error:
        # Imported here, so that --help does not load the store.
        from playground.errors import UsageError
        from playground.logs import safe_traceback
        from storage import StoreError
        from storage.database import explain_storage_error

        if isinstance(error, sqlite3.Error) and (advice := explain_storage_error(error)):
            print(f"Error: {advice}", file=sys.stderr)
            sys.exit(1)
        if not isinstance(error, UsageError | StoreError):
            print(safe_traceback(error), file=sys.stderr)  # Python's own could show a key.
            sys.exit(1)
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
