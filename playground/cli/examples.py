"""The command `record`, which makes the example runs that ship with the program."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Option

from playground import samples
from playground.cli.options import Json, opened
from playground.cli.output import print_runs, progress
from playground.formatting import outcome


def record(
    out: Annotated[Path | None, Option(help="Where to write. Unset, over the shipped recordings.")] = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="One file's name. Repeatable.")] = None,
    as_json: Json = False,
) -> None:
    """Record the shipped example runs again, on the built-in model."""
    recorded, as_meant, folder_out = [], True, out or samples.RECORDINGS
    # Apart from the user's runs, where `serve` will put the recordings under the same ids.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, opened(Path(folder)) as playground:
        runs_wanted = [name for name in only or () if name != samples.EXPERIMENT_NAME]
        for sample, ended in (
            samples.record_runs(playground, folder_out, runs_wanted) if runs_wanted or not only else ()
        ):
            recorded.append(ended)
            word = outcome(ended)[0]
            as_meant &= word == sample.outcome
            meant = "" if word == sample.outcome else f", but its lesson needs {sample.outcome}"
            progress(f"{sample.title}: {word}{meant}. {ended.error or ''}")
        if not only or samples.EXPERIMENT_NAME in only:
            experiment = samples.record_experiment(playground, folder_out)
            as_meant &= experiment.status == "finished"
            progress(f"{experiment.name}: {experiment.status}. {experiment.error or ''}")
    if recorded or as_json:
        print_runs(recorded, as_json)
    raise typer.Exit(not as_meant)
