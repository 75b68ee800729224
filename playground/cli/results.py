"""The command `results`."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from playground.cli.filters import LabelFilter, Search, Since, Until, query_of
from playground.cli.options import Json, stored
from playground.cli.output import progress, say
from playground.errors import UsageError
from playground.results import exports, study_of_selection, summary, text
from storage.files import write_file

QUIET_SECONDS = 1.0
SUFFIXES = (".html", ".csv", ".xlsx", ".json")


def results(
    by: Annotated[
        list[str] | None,
        Option(
            metavar="LABEL",
            help="Group by this label, or by settings or none. Repeatable. "
            "Unset: by version and agent if they vary, or else by settings.",
        ),
    ] = None,
    pair_by: Annotated[
        str,
        Option(
            metavar="LABEL",
            help="Runs that share this label are tries at one task. Unset: the task's id, or else its text.",
        ),
    ] = "",
    label: LabelFilter = None,
    search: Search = "",
    since: Since = "",
    until: Until = "",
    out: Annotated[
        Path | None,
        Option(dir_okay=False, help="Also write a report as .html, or each run as .csv, .xlsx or .json."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Summarise saved runs by a label, and say whether the groups differ by more than noise."""
    if out and not (out.suffix.lower() in SUFFIXES and out.parent.is_dir()):
        raise UsageError(
            f"--out needs a .html, .csv, .xlsx or .json file in a folder that exists, and {out} is none."
        )
    store, names = stored(), tuple(by or ())
    query = replace(query_of(store, search, label, since, until, ""), trials=True)
    told = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal told
        if time.monotonic() - told > QUIET_SECONDS:
            told = time.monotonic()
            progress(f"Reading run {done:,} of {total:,}")

    with store.db.hiding_secrets():
        found = summary.results(study_of_selection(store, query, names, pair_by, progress=report))
    if as_json:
        print(json.dumps(exports.summary_document(found), indent=2))
    else:
        say(text(found))
    if not out:
        return
    if out.suffix.lower() == ".html":
        from playground.ui.report import ReportRequest, build_report  # It loads plotly.

        data = build_report(store, ReportRequest(selection=query, by=names, pair_by=pair_by))
    else:
        with store.db.hiding_secrets():
            data = exports.file_contents(store, found, out.suffix, exports.document(found))
    try:
        write_file(out, data)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
