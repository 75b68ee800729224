"""The commands `import` and `export`."""

import gc
import json
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from playground.cli.options import Json, NewLabels, opened, parse_labels
from playground.cli.output import (
    print_runs,
    progress,
    say,
)
from playground.errors import UsageError
from playground.formatting import plural
from playground.traces import exporters
from playground.traces.exporters.training import left_out
from playground.traces.import_file import Imported
from playground.traces.import_folder import import_path
from storage import Store, StoreError
from storage.files import write_file
from storage.labels import FILE

ResultsOnly = Annotated[bool, Option("--results-only", help="For html: leave out the text of every step.")]
Disagreeing = Annotated[
    bool, Option("--disagreeing", help="For an experiment's html: add the runs that disagree.")
]
QUIET_SECONDS = 1.0
GC_THRESHOLD = 20_000
"""As the server's. At Python's own, the collector walks a long log's records again and again."""


def _html_report(
    store: Store, names: list[str], results_only: bool, disagreeing: bool
) -> tuple[list[str], bytes]:
    """Returns the ids of the runs and their HTML report. A single name may also be an experiment's."""
    # Only a report needs these, and they load plotly.
    from playground.results import study_of
    from playground.ui import report

    wanted = report.ReportRequest(results_only=results_only, disagreeing=disagreeing)
    try:
        run_ids = wanted.runs = list(dict.fromkeys(store.runs.get(name).id for name in names))
    except StoreError:
        if len(names) > 1 or not any(one.id.startswith(names[0]) for one in store.experiments.all()):
            raise
        wanted.experiment = names[0]
        run_ids = [trial.run_id for trial in study_of(store, names[0]).trials]
    return run_ids, report.build_report(store, wanted)


def import_(
    files: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            readable=False,
            help="Logs and traces in any known format, or folders to search for them.",
        ),
    ],
    label: NewLabels = None,
    as_json: Json = False,
) -> None:
    """Import runs from files or folders, and list the new and grown ones. Exits 1 if a file is refused."""
    gc.set_threshold(GC_THRESHOLD)
    stored: list[str] = []
    refused, labels = False, parse_labels(label)
    with opened() as playground:
        for file in files:
            try:
                result = _import(playground.store, file)
                _label(playground.store, result.found, labels)
                stored += result.stored
                refused |= bool(result.refused)
            except (UsageError, OSError) as error:
                refused = True
                cause = f"{file}: {error.strerror}." if isinstance(error, OSError) else error
                progress(f"Error: {cause}")
        if stored or as_json:
            print_runs([playground.store.runs.read(run_id) for run_id in dict.fromkeys(stored)], as_json)
    raise typer.Exit(refused)


def _label(store: Store, run_ids: tuple[str, ...], labels: dict[str, str]) -> None:
    """Labels a file's runs. A folder may hold older runs, so what they were given before is kept."""
    for name, value in labels.items():
        given = {
            run.id: run.labels.get(name, value)
            for run in map(store.runs.read, run_ids)
            if run.label_origins.get(name, FILE).by == "person"
        }
        kept = {id for id, other in given.items() if other != value}
        store.labels.put([id for id in run_ids if id not in kept], {name: value})
        if kept:
            progress(f"{plural(len(kept), 'run')} kept an earlier {name}. The command label changes it.")


def _import(store: Store, path: Path) -> Imported:
    told = time.monotonic()
    for stage in import_path(store, path):
        if stage.result:
            for cause in stage.result.refused:
                progress(f"Error: {cause}")
            progress(stage.phrase)
            return stage.result
        if time.monotonic() - told > QUIET_SECONDS:
            told = time.monotonic()
            progress(f"{stage.phrase}: {stage.share:.0%}")
    return Imported((), 0)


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
    results_only: ResultsOnly = False,
    disagreeing: Disagreeing = False,
    as_json: Json = False,
) -> None:
    """Write runs to one file."""
    with opened() as playground:
        if name == exporters.REPORT:
            run_ids, data = _html_report(playground.store, runs, results_only, disagreeing)
        elif results_only or disagreeing:
            raise UsageError("--results-only and --disagreeing go with --format html.")
        else:
            named = list(dict.fromkeys(playground.store.runs.get(run).id for run in runs))
            run_ids = list(exporters.runs_to_export(playground.store, name, named))
            if note := left_out(len(run_ids), len(named)):
                progress(f"{note} The format sft-all takes them too.")
            data = exporters.export(playground.store, name, run_ids)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_file(out, data)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from error
    if as_json:
        print(json.dumps({"path": str(out), "format": name, "runs": run_ids, "bytes": len(data)}, indent=2))
    else:
        say(f"Wrote {len(run_ids):,} run{'s' * (len(run_ids) > 1)} to {out}")
