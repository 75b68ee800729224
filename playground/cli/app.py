"""The commands. Each imports what it needs when called, so that --help is quick."""

import json
import os
import sqlite3
import sys
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from playground.cli import debug, diff, learn, run, traces, verdicts, windows
from playground.cli import experiment as cli_experiment
from playground.cli.options import (
    AllowIrreversible,
    AllowPrivate,
    Assume,
    Json,
    McpConfig,
    RunId,
    ToolsFiles,
    add_tools,
    opened,
    stored,
)

app = typer.Typer(
    help="Run, inspect and compare LLM agents. With no command, serves the page.",
    add_completion=False,
    pretty_exceptions_enable=False,  # It would print local variables, and so perhaps a key.
    rich_markup_mode=None,
)


class Pickable(StrEnum):
    strategies = "strategies"
    memories = "memories"
    tools = "tools"
    teams = "teams"
    tasks = "tasks"


@app.command()
def serve(
    host: Annotated[str, Option(help="Any address but loopback needs PLAYGROUND_PASSWORD.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
    allow_host: Annotated[
        list[str] | None, Option(help="A further name that the page is reached by.")
    ] = None,
    model: Annotated[str | None, Option(help="Start with this model picked.")] = None,
    base_url: Annotated[str | None, Option(help="The address of that model's server.")] = None,
    browser: Annotated[bool, Option(help="Open the page, when started from a terminal.")] = True,
    read_only: Annotated[
        bool, Option("--read-only", help="Show saved runs; refuse changes and model calls.")
    ] = False,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
) -> None:
    """Serve the page."""
    from playground.ui.guard import Access
    from playground.ui.server import serve

    access = Access(host, os.environ.get("PLAYGROUND_PASSWORD") or None, tuple(allow_host or ()), read_only)
    add_tools(tools_file, mcp_config)
    with opened(
        attended=True, allow_irreversible=allow_irreversible, allow_private=allow_private
    ) as playground:
        serve(playground, access, port, model, base_url, browser and sys.stdout.isatty())


app.command()(run.run)
app.command("follow-up")(run.follow_up)
app.command("import")(traces.import_)
for command in (
    debug.diagnose,
    debug.fork,
    debug.resume,
    diff.diff,
    traces.export,
    cli_experiment.experiment,
    cli_experiment.experiments,
    verdicts.rescore,
    verdicts.judge,
):
    app.command()(command)
app.add_typer(learn.app, name="learn")


@app.command("list")
def list_(
    what: Pickable, tools_file: ToolsFiles = None, mcp_config: McpConfig = None, as_json: Json = False
) -> None:
    """List the strategies, memories, tools, teams or task sets."""
    from playground.cli import output
    from playground.service import registry, teams

    add_tools(tools_file, mcp_config)
    if what == Pickable.teams:
        with opened() as playground:
            known = teams.known(playground.store)
        found = {name: ", ".join(role.name for role in team.roles) for name, team in known.items()}
    elif what == Pickable.tasks:
        from playground import datasets

        with opened() as playground:
            sets = datasets.known(playground.store)
        found = {name: f"{len(one.tasks):,} tasks. {one.about}".strip() for name, one in sets.items()}
    else:
        found = {name: entry.caption for name, entry in getattr(registry, what.upper()).items()}
    output.choices([{"name": name, "description": text} for name, text in found.items()], as_json)


@app.command()
def runs(
    search: Annotated[str, Option(help="Words in the name, task, answer, error, notes or findings.")] = "",
    limit: Annotated[int, Option(min=1, max=10**9)] = 50,
    as_json: Json = False,
) -> None:
    """List saved runs, newest first."""
    from playground.cli import output
    from storage.runs import Query

    store = stored()
    if search:
        from playground.diagnosis.findings import catch_up

        if unread := catch_up(store, hidden=False, seconds=10):
            print(f"Search again to include the findings of {unread:,} older runs.", file=sys.stderr)
    output.runs(store.runs.find(Query(search=search, limit=limit)), as_json)


@app.command()
def show(run_id: RunId, as_json: Json = False) -> None:
    """Show one run with its steps."""
    from playground.cli import output

    output.trace(stored(), run_id, as_json)


@app.command()
def replay(run_id: RunId, as_json: Json = False) -> None:
    """Run a saved run again from its record, with no model. Exits 1 if it diverges."""
    from playground.cli import output

    with opened() as playground:
        replayed = playground.wait(playground.replay(run_id))
        output.trace(playground.store, replayed.id, as_json)
    raise typer.Exit(replayed.diverged)


@app.command("what-if")
def what_if(
    run_id: RunId,
    memory: Annotated[str | None, Option(help="Unset, the run's own.")] = None,
    budget: Annotated[int | None, Option(min=0, help="Unset, the run's own; 0 for none.")] = None,
    as_json: Json = False,
) -> None:
    """Estimate what a saved run would have sent under another memory or budget, with no model."""
    from playground.cli import output
    from playground.service.what_if import what_if

    with opened() as playground:
        trace = playground.store.trace(run_id)
        spec = trace.run.spec
        memory = memory or ("full" if trace.run.imported else spec["memory"])
        found = what_if(playground.store, trace, memory, spec["budget"] if budget is None else budget)
    output.estimate(trace.run, found, as_json)


@app.command()
def upload(
    files: Annotated[list[Path], Argument(metavar="FILE...", dir_okay=False)],
    set_name: Annotated[
        str | None,
        Option("--set", help="The set that documents and images go into. Unset, each file is a table."),
    ] = None,
    assume: Assume = None,
    as_json: Json = False,
) -> None:
    """Keep your files for run --documents SET or --table FILE."""
    from playground.cli import output
    from playground.loaders.review import Review, parse_answers
    from playground.service import uploads

    answers = parse_answers(assume or [])
    with opened() as playground:
        stored = [one.name for one in playground.store.uploads.all(set_name or "")]
        for file, name in uploads.names_for(files, stored).items():
            data, review = uploads.read_file(file), Review(answers)
            for activity, _ in uploads.upload(playground.store, set_name, name, data, review):
                output.progress(activity)
            if taken := review.questions.get("same-name"):
                output.progress(f"{taken.text} Chosen: {taken.options[str(taken.answer)]}.")
        output.uploads(playground.store.uploads.all(), as_json)


@app.command()
def backup(
    path: Annotated[Path, Argument(metavar="PATH", help="A new file.")], as_json: Json = False
) -> None:
    """Write a sound copy of the database, even while runs are going."""
    from storage import maintenance

    maintenance.back_up(stored().db, path)
    size = path.stat().st_size
    print(json.dumps({"path": str(path), "bytes": size}) if as_json else f"Wrote {size:,} bytes to {path}.")


@app.command()
def record(
    out: Annotated[Path | None, Option(help="Where to write. Unset, over the shipped recordings.")] = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="One file's name. Repeatable.")] = None,
    as_json: Json = False,
) -> None:
    """Record the shipped example runs again, on the built-in model."""
    from playground import samples
    from playground.cli import output
    from playground.experiments import example as experiments_example
    from playground.formatting import outcome

    recorded, as_meant, folder_out = [], True, out or samples.RECORDINGS
    # Apart from the user's runs, where `serve` will put the recordings under the same ids.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, opened(Path(folder)) as playground:
        runs_wanted = [name for name in only or () if name != experiments_example.NAME]
        for example, ended in (
            samples.record(playground, folder_out, runs_wanted) if runs_wanted or not only else ()
        ):
            recorded.append(ended)
            word = outcome(ended)[0]
            as_meant &= word == example.outcome
            meant = "" if word == example.outcome else f", but its lesson needs {example.outcome}"
            output.progress(f"{example.title}: {word}{meant}. {ended.error or ''}")
        if not only or experiments_example.NAME in only:
            experiment = experiments_example.record(playground, folder_out)
            as_meant &= experiment.status == "finished"
            output.progress(f"{experiment.name}: {experiment.status}. {experiment.error or ''}")
    if recorded or as_json:
        output.runs(recorded, as_json)
    raise typer.Exit(not as_meant)


def main() -> None:
    command = typer.main.get_command(app)
    if windows.WINDOWS:
        windows.write_utf8()
        windows.expand_paths(command)
    try:
        command(sys.argv[1:] or ["serve"], prog_name="agent-playground")
    except Exception as error:
        from playground.errors import UsageError
        from storage import StoreError
        from storage.database import explained

        if isinstance(error, sqlite3.Error) and (advice := explained(error)):
            print(f"Error: {advice}", file=sys.stderr)
            sys.exit(1)
        if not isinstance(error, UsageError | StoreError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
