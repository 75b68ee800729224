"""The commands `runs`, `threads`, `show` and `backup`. They need only the store, so they start fast."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from playground.cli.filters import LabelFilter, Outcome, Search, Since, Until, query_of
from playground.cli.options import (
    Json,
    RunId,
    stored,
)
from playground.cli.output import (
    print_runs,
    print_trace,
    say,
)
from playground.formatting import one_line, plural
from storage import maintenance


def runs(
    search: Search = "",
    label: LabelFilter = None,
    since: Since = "",
    until: Until = "",
    outcome: Outcome = "",
    limit: Annotated[int, Option(min=1, max=10**9)] = 50,
    as_json: Json = False,
) -> None:
    """List saved runs, newest first."""
    store = stored()
    query = query_of(store, search, label, since, until, outcome)
    with store.db.hiding_secrets():
        print_runs(store.runs.find(replace(query, limit=limit)), as_json)


def threads(as_json: Json = False) -> None:
    """List conversations, newest first, each with its runs in order. A run that shares no id is one alone."""
    store = stored()
    with store.db.hiding_secrets():
        found = store.runs.threads()
        if as_json:
            print(json.dumps([{"id": id, "runs": run_ids} for id, run_ids in found.items()], indent=2))
            return
        for id, run_ids in found.items():
            say(f"Thread {one_line(id)} · {plural(len(run_ids), 'run')}")
            for run in map(store.runs.read, run_ids):
                say(f"  {run.id}  {one_line(run.task, 80)}")
        if not found:
            say("There are no runs yet.")


def show(run_id: RunId, as_json: Json = False) -> None:
    """Show one run with its steps."""
    print_trace(stored(), run_id, as_json)


def backup(
    path: Annotated[Path, Argument(metavar="PATH", help="A new file.")], as_json: Json = False
) -> None:
    """Write a sound copy of the database, even while runs are going."""
    maintenance.back_up(stored().db, path)
    size = path.stat().st_size
    print(json.dumps({"path": str(path), "bytes": size}) if as_json else f"Wrote {size:,} bytes to {path}.")
