"""The commands import and export."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from playground.cli import reporting
from playground.cli.launching import Json, opened

if TYPE_CHECKING:
    from storage import Store

QUIET_SECONDS = 1.0


def import_(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            readable=False,
            help="Our own JSON, OTLP, OpenAI or Anthropic messages, ATIF, Inspect, Langfuse or LangSmith; "
            "or the folder of a Harbor trial or job.",
        ),
    ],
    as_json: Json = False,
) -> None:
    """Import runs from files, and list those that are new. Exits 1 if a file is refused."""
    from playground.cli import printing
    from playground.runtime.errors import UsageError

    stored: list[str] = []
    refused = False
    with opened() as playground:
        for file in files:
            try:
                stored += _import(playground.store, file)
            except (UsageError, OSError) as error:
                refused = True
                cause = f"{file}: {error.strerror}." if isinstance(error, OSError) else error
                printing.progress(f"Error: {cause}")
        if stored or as_json:
            printing.runs([playground.store.runs.read(run_id) for run_id in dict.fromkeys(stored)], as_json)
    raise typer.Exit(refused)


def _import(store: "Store", file: Path) -> tuple[str, ...]:
    from playground.cli import printing
    from playground.exchange import limits
    from playground.exchange.formats import harbor
    from playground.exchange.importing import import_file

    if (data := harbor.packed(file)) is None:
        limits.check_size(str(file), file.stat().st_size)
        with file.open("rb") as stream:
            data = stream.read(limits.MAX_BYTES + 1)  # A pipe has no size.
    told = time.monotonic()
    for progress in import_file(store, str(file), data):
        if progress.result:
            printing.progress(progress.phrase)
            return progress.result.stored
        if time.monotonic() - told > QUIET_SECONDS:
            told = time.monotonic()
            printing.progress(f"{progress.phrase}: {progress.share:.0%}")
    return ()


def export(
    runs: Annotated[
        list[str],
        Argument(metavar="RUN...", help="A run's id, or the start of it. For html, or an experiment's."),
    ],
    out: Annotated[Path, Option(dir_okay=False, help="The file to write.")],
    name: Annotated[
        str,
        Option(
            "--format",
            metavar="F",
            help="json, openai, otlp, html, markdown, sft, sft-all, pairs or openai-pairs.",
        ),
    ] = "json",
    results_only: reporting.ResultsOnly = False,
    disagreeing: reporting.Disagreeing = False,
    as_json: Json = False,
) -> None:
    """Write runs to one file."""
    from playground.cli import printing
    from playground.exchange import exports
    from playground.runtime.errors import UsageError
    from storage.files import write_file

    with opened() as playground:
        if name == exports.REPORT:
            run_ids, data = reporting.html(playground.store, runs, results_only, disagreeing)
        elif results_only or disagreeing:
            raise UsageError("--results-only and --disagreeing go with --format html.")
        else:
            named = list(dict.fromkeys(playground.store.runs.get(run).id for run in runs))
            run_ids = list(exports.included(playground.store, name, named))
            if len(run_ids) < len(named):
                printing.progress(
                    f"Left out {len(named) - len(run_ids):,} of {len(named):,} runs that are not known to be "
                    "right. The format sft-all takes them too."
                )
            data = exports.export(playground.store, name, run_ids)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_file(out, data)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from error
    if as_json:
        print(json.dumps({"path": str(out), "format": name, "runs": run_ids, "bytes": len(data)}, indent=2))
    else:
        printing.say(f"Wrote {len(run_ids):,} run{'s' * (len(run_ids) > 1)} to {out}")
