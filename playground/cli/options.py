"""The flags that several commands share, and the playground or store that they open.

The service is imported only where it is used, because it loads every strategy, tool and model.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from playground.cli.windows import input_is_terminal
from playground.config import data_folder
from playground.errors import UsageError
from playground.service.price_state import awaits_prices
from storage import Store
from storage.labels import MAX_LABELS, checked
from storage.secrets import register

if TYPE_CHECKING:
    from playground.service.playground import Playground

Json = Annotated[bool, Option("--json", help="Print one JSON document; progress goes to stderr.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, or the start of it.")]
ToolsFiles = Annotated[
    list[Path] | None, Option("--tools-file", help="A Python file whose functions become tools. Repeatable.")
]
ChecksFiles = Annotated[
    list[Path] | None,
    Option("--checks-file", help="A Python file whose functions check each run. Repeatable."),
]
JUnit = Annotated[Path | None, Option("--junit", dir_okay=False, help="Also write a JUnit report, for CI.")]
McpConfig = Annotated[Path | None, Option("--mcp-config", help='A JSON file with "mcpServers".')]
AllowIrreversible = Annotated[
    bool, Option("--allow-irreversible", help="Run irreversible tools without asking.")
]
AllowPrivate = Annotated[
    bool, Option("--allow-private-addresses", help="Let read_page and browser reach private addresses.")
]
BaseUrl = Annotated[str | None, Option(help="The address of that model's server.")]
Experiment = Annotated[str | None, Option(metavar="ID", help="Take the runs of this experiment.")]
KeyEnv = Annotated[str | None, Option(help="The environment variable with the key for the model's server.")]
Assume = Annotated[
    list[str] | None,
    Option(metavar="K=V", help="Answers a question on a file, such as dates=day-first. Repeatable."),
]
Expect = Annotated[str | None, Option(help="The right answer. The model never sees it.")]
NewLabels = Annotated[
    list[str] | None, Option("--label", metavar="K=V", help="A label to give, such as version=2. Repeatable.")
]


def parse_labels(pairs: list[str] | None, removable: bool = False) -> dict[str, str]:
    """Reads and checks `K=V` pairs. If they are `removable`, a value may be empty."""
    labels: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise UsageError(f"{pair[:80]!r} is not of the form name=value.")
        name, value = checked(name, text)
        if not (value or removable):
            raise UsageError(f"The label {name!r} has no value.")
        if labels.setdefault(name, str(value or "")) != (value or ""):
            raise UsageError(f"The label {name!r} is given two values.")
    if len(labels) > MAX_LABELS // 2:
        raise UsageError(f"At most {MAX_LABELS // 2} labels can be given at once.")
    return labels


@contextmanager
def opened(folder: Path | None = None, **settings: bool) -> Iterator["Playground"]:
    from playground.service.playground import Playground

    with closing(Playground(folder, **{"attended": input_is_terminal()} | settings)) as playground:
        _catch_up(playground.store)
        yield playground


def opened_with(
    tools_files: list[Path] | None,
    mcp_config: Path | None,
    checks_files: list[Path] | None,
    allow_irreversible: bool,
    allow_private: bool,
    **settings: bool,
) -> AbstractContextManager["Playground"]:
    """Loads the user's tools and checks, and opens a playground whose runs may use them."""
    add_tools(tools_files, mcp_config)
    add_checks(checks_files)
    return opened(None, allow_irreversible=allow_irreversible, allow_private=allow_private, **settings)


def stored() -> Store:
    """Opens only the database, for a command that starts no run."""
    _catch_up(store := Store(data_folder() / "runs.db"))
    return store


def _catch_up(store: Store) -> None:
    """Makes steps of the spans that a server has left pending, and prices the runs that came unpriced."""
    if not store.db.read_only and (pending := store.originals.pending_runs()):
        from playground.traces.otlp.receiver import Receiver

        for run_id in pending:
            with store.db.if_writable():
                Receiver(store).catch_up(run_id)
    if not store.db.read_only and awaits_prices(store):
        from playground.service.prices import update_costs

        with store.db.if_writable(), suppress(UsageError):  # The commands about prices report a bad file.
            update_costs(store)


def add_tools(files: list[Path] | None, mcp_config: Path | None) -> list[str]:
    from playground.service import tools_file

    names = [name for file in files or () for name in tools_file.add_tools_file(file)]
    return names + (tools_file.add_mcp_servers(mcp_config) if mcp_config else [])


def add_checks(files: list[Path] | None) -> None:
    from playground.service.check_functions import FUNCTIONS

    for file in files or ():
        FUNCTIONS.add_file(file)


def key_in(variable: str | None) -> str | None:
    if variable and not os.environ.get(variable):
        raise UsageError("The variable named by --key-env is not set. Give its name, not the key itself.")
    register(key := os.environ[variable] if variable else None)
    return key
