"""Two to four runs side by side."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Literal

from playground.analysis import budget, comparison, wording
from playground.analysis.boxes import Graph
from playground.analysis.graph import main_sheet, sheets
from playground.analysis.graph_changes import with_changes
from playground.analysis.spending import Spending, like_with_like
from playground.service.registry import MEMORIES, STRATEGIES
from playground.ui.figures.budget import budget_figures
from playground.ui.figures.graph import graph_figure, is_large
from playground.ui.figures.growth import growth_figure
from playground.ui.views import View
from playground.ui.views.compare_rows import rows_view
from playground.ui.views.run import flags, label, summary
from storage.findings import Finding
from storage.records import Run, Trace, digest

LETTERS = "ABCD"
Plots = Literal["budgets", "graphs"]


def compare_view(traces: list[Trace], findings: Callable[[Run], Sequence[Finding]] = lambda _: ()) -> View:
    runs = [trace.run for trace in traces]
    settings = comparison.settings(traces) | {"model": [run.model for run in runs]}
    shown = [_setting(name, values) for name, values in settings.items()]
    rows, found = comparison.aligned(traces), list(map(findings, runs))
    spending = like_with_like(traces, rows)
    return {
        "version": version(runs),
        "plots": digest([(t.run.id, t.run.status, [step.status for step in t.steps]) for t in traces]),
        "live": any(run.live for run in runs),
        "runs": [_run(*parts) for parts in zip(runs, LETTERS, found, strict=False)],
        "differing": [setting for setting in shown if setting["differs"]],
        "same": [setting for setting in shown if not setting["differs"]],
        "totals": _totals(spending),
        "totals_note": spending.note,
        "growth": growth_figure(rows, LETTERS[: len(runs)]),
        "rows": rows_view(rows, list(map(flags, found))),
        "differences": comparison.differences(rows),
    }


def version(runs: list[Run]) -> str:
    """It changes whenever the comparison would."""
    return digest([(run.revision, _run(run)) for run in runs])


def plots_view(traces: list[Trace], kind: Plots, pixels: int, whole: bool | None) -> View:
    if kind == "budgets":
        return {"budgets": budget_figures([budget.prompts(trace) for trace in traces])}
    mains = [found[main_sheet(found) or 0] if (found := sheets(trace)) else None for trace in traces]
    graphs = [sheet.draw() if sheet else Graph([]) for sheet in mains]
    graphs = with_changes(graphs, comparison.aligned(traces), any(trace.run.live for trace in traces))
    whole = any(map(is_large, graphs)) if whole is None else whole
    return {
        "whole": whole,
        "graphs": [graph_figure(graph, pixels, whole) if graph.boxes else None for graph in graphs],
        "captions": [sheet.caption if sheet else "" for sheet in mains],
    }


def _run(run: Run, letter: str = "", findings: Sequence[Finding] = ()) -> View:
    question = run.question and asdict(run.question)
    live = {"activity": run.activity, "progress": run.progress, "question": question}
    return summary(run, 2000, findings) | live | {"letter": letter}


def _setting(name: str, values: list[Any]) -> View:
    owner, _, key = name.rpartition(".")
    title = {"limits": f"Limit on {key}", "memory_options": f"Memory {key}"}.get(owner, key)
    registry = {"strategy": STRATEGIES, "memory": MEMORIES}.get(name)
    return {
        "name": title.replace("_", " ").capitalize().replace("url", "URL"),
        "values": [label(registry, value) if registry else _shown(value) for value in values],
        "differs": any(value != values[0] for value in values),
    }


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value)) or "none"
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_shown(item)}" for key, item in value.items() if item) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)


def _totals(spending: Spending) -> list[View]:
    """No share is worked out from a partial sum, or from sums over different steps."""
    runs = spending.runs

    def tokens(run: Run) -> int | None:
        whole = spending.even and run.counted and not run.uncounted_calls
        return run.input_tokens + run.output_tokens if whole else None

    def seconds(run: Run) -> float | None:
        return run.seconds if spending.even and run.timed else None

    def cost(run: Run) -> float | None:
        return run.cost if spending.even and not run.unpriced_calls else None

    return [
        _total("Model calls", runs, lambda run: run.model_calls, lambda run: str(run.model_calls), False),
        _total("Tool calls", runs, lambda run: run.tool_calls, lambda run: str(run.tool_calls), False),
        _total("Tokens", runs, tokens, wording.token_total),
        _total("Time", runs, seconds, wording.run_time),
        *([_total("Cost", runs, cost, wording.cost_total)] if any(run.cost for run in runs) else []),
    ]


def _total(
    name: str,
    runs: list[Run],
    amount: Callable[[Run], float | None],
    show: Callable[[Run], str],
    relative: bool = True,
) -> View:
    """Each run's figure, and how far it is from the first run's once both have ended."""
    base = None if runs[0].live else amount(runs[0])

    def change(value: float | None) -> str:
        if base is None or value is None or value == base or (relative and not base):
            return ""
        if not relative:
            return f"{value - base:+,}"
        return f"{share:+,.0%}" if (share := round((value - base) / base, 2)) else ""

    return {
        "name": name,
        "values": [show(run) for run in runs],
        "changes": ["" if run.live else change(amount(run)) for run in runs],
    }
