"""A run's findings, a model's opinion, blame, and its family of forks."""

from dataclasses import asdict

from playground.analysis import wording
from playground.experiments import blame, reruns
from playground.runtime.errors import UsageError
from playground.service import diagnosing, explaining
from playground.ui.figures.blame import blame_figure
from playground.ui.views import View
from storage import Store
from storage.findings import Finding
from storage.records import Run, Trace

ACTIONS = {
    "put-back": "Put it back and fork",
    "resample": "Resample this step",
    "edit": "Edit and fork",
    "resume": "Resume",
}


def finding_view(finding: Finding, run: Run) -> View:
    again = "Put it back and send again" if finding.put_back else "Edit and send again"
    action = again if run.imported else ACTIONS[finding.remedy]
    return asdict(finding) | {"label": diagnosing.KINDS[finding.kind], "action": action}


def opinion_view(store: Store, trace: Trace) -> View | None:
    if not (asked := store.runs.children(trace.run.id, "explanation")):
        return None
    run = asked[-1]
    return {
        "id": run.id,
        "model": run.model,
        "activity": run.live and (run.activity or f"Reading part {max(run.model_calls, 1)}…"),
        "error": run.error,
        "totals": " · ".join(wording.totals(run)[2:]),
        "pieces": explaining.pieces(run.answer or "", {step.number for step in trace.steps}),
    }


def blame_view(store: Store, trace: Trace, repeats: int, search: reruns.Search | None) -> View:
    try:
        blame.check(trace, repeats)
    except UsageError as refusal:
        return {"refusal": str(refusal)}
    # Read before the reruns are: a search that ends in between must still count as going on, or the page
    # would stop asking and keep an interim result.
    activity = search and search.activity
    error = search and search.error
    trials = reruns.scored(store, trace.run.id)
    found = blame.blame(trace, trials, repeats) if trials else None
    if found and not (activity or error or blame.is_complete(trace, trials, repeats)):
        error = "The search has not ended, so this may change. Press Blame to carry on."
    return {
        "forecast": blame.forecast(trace, repeats),
        "activity": activity,
        "error": error,
        "message": found and found.message,
        "step": found and found.step,
        "figure": found
        and blame_figure(found, [s.number for s in blame.cuts(trace)], bool(trace.run.correct)),
    }


def family_view(store: Store, run_id: str) -> list[View]:
    """Children after their parent."""
    runs = store.runs.family(run_id)
    known = {run.id for run in runs}
    rows, pending = [], [(run, 0) for run in reversed(runs) if run.parent_id not in known or run is runs[0]]
    while pending:
        run, depth = pending.pop()
        outcome, badge = wording.outcome(run)
        rows.append(
            {"id": run.id, "depth": depth, "outcome": outcome, "badge": badge, "mark": run.mark}
            | {"parent": run.parent_id if depth else None, "about": _about(run)}
            | {"answer": wording.one_line(run.answer or run.error or "", 80)}
        )
        pending += [(child, depth + 1) for child in reversed(runs[1:]) if child.parent_id == run.id]
    return rows


def _about(run: Run) -> str:
    return wording.lineage(run) or run.name or "The first run"
