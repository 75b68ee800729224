"""Builds the report: one HTML file with the page's own JavaScript and the replies to all that it can ask."""

import hashlib
import html
import json
from base64 import b64encode
from functools import partial
from importlib.resources import files

from pydantic import BaseModel

from playground.analysis.threads import thread_runs
from playground.config import ASSETS
from playground.errors import UsageError
from playground.formatting import one_line
from playground.results import Results, Study, in_words, results, study_of, study_of_selection
from playground.traces.redaction import redactor_for
from playground.ui.javascript import IMPORT, module_sources
from playground.ui.report import contents
from playground.ui.report.contents import Cover
from playground.ui.report.pool import ResponsePool
from playground.ui.views.compare import LETTERS
from playground.ui.views.over_time import MAX_LINES, over_time_view
from playground.ui.views.results import MAX_GROUPS
from storage import Store
from storage.runs import Query

STYLE_SHEETS = (
    *("inspector", "debug", "compare", "results", "traces", "present"),
    *("chat", "checks", "bill", "patterns", "report"),
)
_START = 'import { mount } from "report.js"; mount(document.querySelector("main"));'


class ReportRequest(BaseModel):
    """What to put in a report."""

    runs: list[str] = []
    experiment: str = ""
    selection: Query | None = None
    by: tuple[str, ...] = ()
    pair_by: str = ""
    """These three ask for the summary of a selection of runs."""
    results_only: bool = False
    disagreeing: bool = False
    """Whether results also hold pairs of runs of one task, one of them right and the other wrong."""


def build_report(store: Store, request: ReportRequest) -> bytes:
    """Build the report of one run, a comparison of two to four, or the results of more or of a selection.

    Raises `UsageError` if a run is still going, or if the options do not go together.
    """
    if not (request.runs or request.experiment or request.selection):
        raise UsageError("A report needs a run, several runs or an experiment.")
    if request.results_only and request.disagreeing:
        raise UsageError(
            "A report of results only holds no steps, so it cannot carry the runs that disagree."
        )
    ids = list(dict.fromkeys(store.runs.get(name).id for name in request.runs))
    pool = ResponsePool()
    add = _add_results if request.experiment or request.selection or len(ids) > len(LETTERS) else _add_runs
    held = {other.id for id in ids for other in thread_runs(store, store.runs.get(id))}
    held.update(store.runs.ids(request.selection) if request.selection else ())
    with store.db.hiding_secrets(redactor_for(store, held)):
        cover = add(store, pool, ids, request)
    return _document({**cover, "results_only": request.results_only}, pool)


def _add_runs(store: Store, pool: ResponsePool, ids: list[str], request: ReportRequest) -> Cover:
    if request.disagreeing:
        raise UsageError(
            "Only the report of an experiment, or of five runs or more, adds runs that disagree."
        )
    traces = [store.trace(id) for id in ids]
    if busy := [trace.run.id for trace in traces if trace.run.busy]:
        raise UsageError(f"Run {busy[0]} is still running. Make the report when it has ended.")
    if not request.results_only:
        for trace in traces:
            contents.add_thread(store, pool, trace)
        if len(traces) > 1:
            contents.add_comparison(store, pool, traces)
    return contents.runs_cover(store, traces, request.results_only)


def _add_results(store: Store, pool: ResponsePool, ids: list[str], request: ReportRequest) -> Cover:
    def results_of(study: Study) -> Results:
        study = in_words(study)
        return results(contents.without_texts(study) if request.results_only else study)

    selected = partial(
        study_of_selection, store, request.selection or Query(ids=tuple(ids)), request.by, request.pair_by
    )
    found = results_of(
        study_of(store, request.experiment) if request.experiment else selected(max_groups=MAX_GROUPS)
    )
    contents.add_results(store, pool, found, request.results_only)
    contents.add_patterns(store, pool, study := found.study, request.results_only)
    for over in ("day", "version") if not study.steps_read else ():
        if over in study.label_names:
            timed = results_of(selected(over, MAX_LINES))
            if len({labels[over] for labels in timed.study.labels} - {None}) > 1:
                pool.add("results-over-time", over_time_view(timed), over=over)
    pairs = contents.disagreements(study) if request.disagreeing else []
    for pair in pairs[: contents.MAX_PAIRS]:
        traces = [store.trace(trial.run_id) for trial in pair]
        for trace in traces:
            contents.add_thread(store, pool, trace)
        contents.add_comparison(store, pool, traces)
    return contents.results_cover(found, pairs, request.disagreeing)


def _document(cover: Cover, pool: ResponsePool) -> bytes:
    pool.add("lead", cover)
    # With no "<" in it, nothing in the data can end its element or begin a comment.
    data = json.dumps(pool.packed(), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    scripts = {
        "text/javascript": (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
        "importmap": json.dumps({"imports": _modules("report.js")}),
        "module": _START,
    }
    hashes = " ".join(
        f"'sha256-{_base64(hashlib.sha256(code.encode()).digest())}'" for code in scripts.values()
    )
    policy = (
        f"default-src 'none'; script-src {hashes} data:; style-src 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; form-action 'none'"
    )
    sheet = "".join((ASSETS / "css" / f"{name}.css").read_text(encoding="utf-8") for name in STYLE_SHEETS)
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{html.escape(one_line(cover['title'], 100))}</title>",
        f'<style>{sheet}</style></head><body class="report">',
        "<main><noscript>This report needs JavaScript. Open it in a web browser.</noscript></main>",
        f'<script type="application/json" id="report-data">{data}</script>',
        *(f'<script type="{kind}">{code}</script>' for kind, code in scripts.items()),
        "</body></html>\n",
    ]
    return "\n".join(lines).encode(errors="replace")


def _modules(first: str) -> dict[str, str]:
    """Return a module and its imports as data: URLs. Those have no folder, so imports use bare names."""
    return {
        name: "data:text/javascript;base64," + _base64(IMPORT.sub(r'\1"\2";', code).encode())
        for name, code in module_sources(first).items()
    }


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
