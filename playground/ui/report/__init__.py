"""The report: one HTML file that holds the page's own inspector, and the answers to all that it can ask."""

from pydantic import BaseModel

from playground.exchange.redaction import redactor_for
from playground.experiments.results import results, study_of, study_of_runs
from playground.runtime.errors import UsageError
from playground.ui.report import labels, lead, runs, studies
from playground.ui.report.answers import Answers
from playground.ui.report.document import document
from playground.ui.views import View
from playground.ui.views.compare import LETTERS
from storage import Store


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
    return document(front | {"results_only": wanted.results_only}, answers)


def _of_runs(store: Store, answers: Answers, ids: list[str], wanted: Wanted) -> View:
    if wanted.disagreeing:
        raise UsageError(
            "Only the report of an experiment, or of five runs or more, adds runs that disagree."
        )
    traces = [store.trace(id) for id in ids]
    if busy := [trace.run.id for trace in traces if trace.run.busy]:
        raise UsageError(f"Run {busy[0]} is still running. Make the report when it has ended.")
    if not wanted.results_only:
        for trace in traces:
            runs.add_run(store, answers, trace)
        if len(traces) > 1:
            runs.add_comparison(store, answers, traces)
    return lead.of_runs(store, traces, wanted.results_only)


def _of_results(store: Store, answers: Answers, ids: list[str], wanted: Wanted) -> View:
    study = study_of(store, wanted.experiment) if wanted.experiment else study_of_runs(store, ids)
    found = results(labels.without_texts(study) if wanted.results_only else study)
    studies.add_results(store, answers, found, wanted.results_only)
    pairs = studies.disagreements(study) if wanted.disagreeing else []
    for pair in pairs[: studies.MOST_PAIRS]:
        traces = [store.trace(trial.run_id) for trial in pair]
        for trace in traces:
            runs.add_run(store, answers, trace)
        runs.add_comparison(store, answers, traces)
    return lead.of_results(found, pairs, wanted.disagreeing)
