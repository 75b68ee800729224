"""What the commands that start runs share: their flags, and the playground those set up."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from playground.cli.windows import input_is_terminal

if TYPE_CHECKING:
    from playground.service.playground import Playground
    from storage import Store

Json = Annotated[bool, Option("--json", help="Print one JSON document; progress goes to stderr.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, or the start of it.")]
ToolsFiles = Annotated[
    list[Path] | None, Option("--tools-file", help="A Python file whose functions become tools. Repeatable.")
]
McpConfig = Annotated[Path | None, Option("--mcp-config", help='A JSON file with "mcpServers".')]
AllowIrreversible = Annotated[
    bool, Option("--allow-irreversible", help="Run irreversible tools without asking.")
]
AllowPrivate = Annotated[
    bool, Option("--allow-private-addresses", help="Let read_page reach private and local addresses.")
]
KeyEnv = Annotated[str | None, Option(help="The environment variable with the key for the model's server.")]
Assume = Annotated[
    list[str] | None,
    Option(metavar="K=V", help="Answers a question on a file, such as dates=day-first. Repeatable."),
]
Expect = Annotated[str | None, Option(help="The right answer. The model never sees it.")]


@contextmanager
def opened(folder: Path | None = None, **settings: bool) -> Iterator["Playground"]:
    from playground.service.playground import Playground

    with closing(Playground(folder, **{"attended": input_is_terminal()} | settings)) as playground:
        yield playground


def stored() -> "Store":
    """For a command that only reads or copies. It spares the import of every strategy, tool and model."""
    from playground.config import data_folder
    from storage import Store

    return Store(data_folder() / "runs.db")


def add_tools(files: list[Path] | None, mcp_config: Path | None) -> list[str]:
    from playground.service import tools_file

    names = [name for file in files or () for name in tools_file.add_tools_file(file)]
    return names + (tools_file.add_mcp_servers(mcp_config) if mcp_config else [])


def key_in(variable: str | None) -> str | None:
    from playground.errors import UsageError
    from storage.secrets import register

    if variable and not os.environ.get(variable):
        raise UsageError("The variable named by --key-env is not set. Give its name, not the key itself.")
    register(key := os.environ[variable] if variable else None)
    return key


def see_through(playground: "Playground", run_id: str, as_json: bool) -> None:
    """Follow a run to its end, print it, and exit. Ctrl-C stops it."""
    from playground.cli import output

    try:
        ended = output.follow(playground, run_id)
    except (KeyboardInterrupt, EOFError):
        playground.stop(run_id)
        ended = playground.wait(run_id)
    output.trace(playground.store, run_id, as_json, steps=False)
    raise typer.Exit(ended.status != "finished")
