"""The report: one HTML file that holds the page's own inspector, and the answers to all that it can ask."""

import hashlib
import html
import json
from base64 import b64encode
from importlib.resources import files

from pydantic import BaseModel

from playground.config import ASSETS
from playground.errors import UsageError
from playground.experiments.results import results, study_of, study_of_runs
from playground.formatting import one_line
from playground.traces.redaction import redactor_for
from playground.ui.javascript import IMPORT, needed_by
from playground.ui.report import contents, labels
from playground.ui.report.contents import Answers, Cover
from playground.ui.views.compare import LETTERS
from storage import Store

STYLE_SHEETS = ("inspector", "debug", "compare", "results", "exchange", "present", "report")
_START = 'import { mount } from "report.js"; mount(document.querySelector("main"));'


def document(lead: Cover, answers: Answers) -> bytes:
    answers.add("lead", lead)
    # With no "<" in it, nothing in the data can end its element or begin a comment.
    data = json.dumps(answers.packed(), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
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
        f"<title>{html.escape(one_line(lead['title'], 100))}</title>",
        f'<style>{sheet}</style></head><body class="report">',
        "<main><noscript>This report needs JavaScript. Open it in a web browser.</noscript></main>",
        f'<script type="application/json" id="report-data">{data}</script>',
        *(f'<script type="{kind}">{code}</script>' for kind, code in scripts.items()),
        "</body></html>\n",
    ]
    return "\n".join(lines).encode(errors="replace")


def _modules(first: str) -> dict[str, str]:
    """It and all that it imports, as data: URLs. Those have no folder, so imports go by bare names."""
    return {
        name: "data:text/javascript;base64," + _base64(IMPORT.sub(r'\1"\2";', code).encode())
        for name, code in needed_by(first).items()
    }


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


class Wanted(BaseModel):
    runs: list[str] = []
    experiment: str = ""
    results_only: bool = False
    disagreeing: bool = False
    """Whether results carry pairs of runs of one task, of which one is right and the other wrong."""


def write(store: Store, wanted: Wanted) -> bytes:
    """Of one run, of a comparison of two to four, or of the results of an experiment or of more runs."""
    if not (wanted.runs or wanted.experiment):
        raise UsageError("A report needs a run, several runs or an experiment.")
    if wanted.results_only and wanted.disagreeing:
        raise UsageError(
            "A report of results only holds no steps, so it cannot carry the runs that disagree."
        )
    ids = list(dict.fromkeys(store.runs.get(name).id for name in wanted.runs))
    answers = Answers()
    add = _of_results if wanted.experiment or len(ids) > len(LETTERS) else _of_runs
    with store.db.hiding_secrets(redactor_for(store, ids)):
        front = add(store, answers, ids, wanted)
    return document({**front, "results_only": wanted.results_only}, answers)


def _of_runs(store: Store, answers: Answers, ids: list[str], wanted: Wanted) -> Cover:
    if wanted.disagreeing:
        raise UsageError(
            "Only the report of an experiment, or of five runs or more, adds runs that disagree."
        )
    traces = [store.trace(id) for id in ids]
    if busy := [trace.run.id for trace in traces if trace.run.busy]:
        raise UsageError(f"Run {busy[0]} is still running. Make the report when it has ended.")
    if not wanted.results_only:
        for trace in traces:
            contents.add_run(store, answers, trace)
        if len(traces) > 1:
            contents.add_comparison(store, answers, traces)
    return contents.of_runs(store, traces, wanted.results_only)


def _of_results(store: Store, answers: Answers, ids: list[str], wanted: Wanted) -> Cover:
    study = study_of(store, wanted.experiment) if wanted.experiment else study_of_runs(store, ids)
    found = results(labels.without_texts(study) if wanted.results_only else study)
    contents.add_results(store, answers, found, wanted.results_only)
    pairs = contents.disagreements(study) if wanted.disagreeing else []
    for pair in pairs[: contents.MAX_PAIRS]:
        traces = [store.trace(trial.run_id) for trial in pair]
        for trace in traces:
            contents.add_run(store, answers, trace)
        contents.add_comparison(store, answers, traces)
    return contents.of_results(found, pairs, wanted.disagreeing)
