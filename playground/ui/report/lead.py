"""The top of a report: the task, the outcome and the cost in plain words.

With results only, this is all that a report says of a run. So nothing comes here but what is picked by name.
"""

from collections.abc import Sequence

from playground.analysis import budget, comparison, plain
from playground.analysis.folding import folded
from playground.analysis.wording import duration, money, one_line, plural
from playground.experiments.results import Results, Trial
from playground.service.diagnosing import KINDS, findings
from playground.ui.figures.budget import budget_figures
from playground.ui.report.studies import MOST_PAIRS
from playground.ui.views import View
from playground.ui.views.compare import LETTERS
from playground.ui.views.playback import ending_view, result_view, setting_text
from storage import Store
from storage.records import Trace


def of_runs(store: Store, traces: list[Trace], results_only: bool) -> View:
    tasks = {trace.run.task for trace in traces}
    runs = []
    for trace, letter in zip(traces, LETTERS, strict=False):
        run, found = trace.run, findings(store, trace.run)
        kinds = (KINDS[one.kind] + f" (step {one.step})" * bool(one.step) for one in found[:3])
        ending = (
            result_view(run) | {"why": ", ".join(kinds)}
            if results_only
            else ending_view(folded(trace), found)
        )
        about = {"id": run.id, "letter": letter, "label": setting_text(run), "ending": ending}
        runs.append(about | {"task": run.task * (len(tasks) > 1)})
    return {
        "kind": "A run" if len(traces) == 1 else f"A comparison of {len(traces)} runs",
        "title": traces[0].run.task if len(tasks) == 1 else "Runs of different tasks",
        "lines": [_parting(traces)] if len(traces) > 1 else [],
        "runs": runs,
        "budgets": budget_figures([budget.prompts(trace) for trace in traces]) if results_only else None,
    }


def _parting(traces: list[Trace]) -> str:
    rows = comparison.aligned(traces)
    if not (differences := comparison.differences(rows)):
        return "The runs take the same steps."
    first = next(cell for cell in rows[differences[0]].cells if cell)
    return f"The runs first differ at step {first.step.number}."


def of_results(results: Results, pairs: Sequence[tuple[Trial, Trial]], disagreeing: bool) -> View:
    study = results.study
    tried = f"{plural(len(study.settings), 'setting')} on {plural(len(study.tasks), 'task')}"
    carried = f"The first {MOST_PAIRS} of {len(pairs):,} tasks" if pairs[MOST_PAIRS:] else "The tasks"
    about = (
        f"{carried} with both a wrong run and a right one." if pairs else "No two runs of a task disagree."
    )
    return {
        "kind": "An experiment" if study.experiment_id else "Results of chosen runs",
        "title": study.name,
        "headline": _extremes(results),
        "lines": [
            " ".join([*results.statements, results.left_out]).strip(),
            f"It tried {tried}, in {plural(len(study.trials), 'run')}. {_spent(study.trials)}",
        ],
        "pairs_about": about * disagreeing,
        "pairs": [
            {
                "ids": [trial.run_id for trial in pair],
                "task": one_line(study.tasks[pair[0].cell.task].text),
                "labels": [study.settings[trial.cell.setting].label for trial in pair],
            }
            for pair in pairs[:MOST_PAIRS]
        ],
    }


def _extremes(results: Results) -> str:
    judged = [(row, runs) for row in results.standings if (runs := row.scored + row.outcomes["unclear"])]
    judged.sort(key=lambda pair: -pair[0].correct / pair[1])
    said = (
        f"“{row.setting.label}” was right in {row.correct:,} of {plural(runs, 'run')}"
        + f", and unclear in {row.outcomes['unclear']:,}" * bool(row.outcomes["unclear"])
        + "."
        for row, runs in judged[:1] + judged[1:][-1:]
    )
    return " ".join(said) or "No run has a verdict."


def _spent(trials: Sequence[Trial]) -> str:
    runs = [trial.measures for trial in trials]
    tokens, seconds = sum(run.tokens or 0 for run in runs), sum(run.seconds or 0 for run in runs)
    cost, unpriced = sum(run.cost or 0 for run in runs), sum(run.cost is None for run in runs)
    estimated, uncounted = any(run.estimated for run in runs), any(run.partial_tokens for run in runs)
    partial = any(run.partial_cost for run in runs if run.cost is not None)
    if cost:
        price = f"They cost {plain.qualifier(estimated, partial)}{money(cost)}"
        price += f", apart from {unpriced:,} with no price" * bool(unpriced)
    else:
        price = "No price is known for them" if unpriced or partial else "They cost nothing"
    counted = f"{plain.qualifier(estimated, uncounted)}{tokens:,} tokens and " * bool(tokens or not uncounted)
    untimed = any(run.seconds is None for run in runs)
    time = plain.qualifier(False, untimed) + duration(seconds) if seconds else "an unknown time"
    return f"Together they took {counted}{time}. {price}."
