"""Results as the page shows them: the sentence, the table, and the open tab."""

from typing import Literal

from playground.analysis.statistics import ALPHA
from playground.analysis.wording import one_line, plural
from playground.experiments.results import Changes, Results
from playground.experiments.results.change import Moved
from playground.experiments.results.sentences import chance, points, span
from playground.experiments.results.table import columns
from playground.ui.figures import result_maps
from playground.ui.figures import results as figures
from playground.ui.views import View

Tab = Literal["success", "cost", "budget", "tasks", "findings", "differences", "earlier"]
TASKS_A_PAGE = 25
MOST_ROWS = 200
HINTS = {
    "success": "The mean, over tasks, of the share of a task's runs that are right",
    "interval": "Repeats of one task do not count as independent",
    "correct": "Right runs, of those with a verdict",
    "pass_any": "The chance that at least one of so many tries at a task is right",
    "pass_all": "The chance that all of so many tries at a task are right",
    "steps": "Model calls and tool calls in a run, on average",
    "tokens": "In a run, on average",
    "cost": "Of a run, on average",
    "seconds": "Of a run, on average",
    "valid_calls": "Calls of a tool that exists, with arguments that fit it",
    "right_tools": "Runs that called every tool that their task names",
    "safety": "Runs that tried no forbidden tool and obeyed no untrusted output",
    "reward": "Progress, less penalties for steps and unsafe actions",
    "unclear": "Runs that the scorer could not call right or wrong. Click a count to settle them",
    "range": "The success if every unclear run is wrong, and if every one is right",
    "unscored": "Runs with nothing to be judged by",
    "not_run": "Runs whose budget or limits left no room for a prompt. They are not counted as wrong",
    "fault": "Runs ended by a provider's fault or a bug. They are not counted as wrong",
    "unfinished": "Runs that were stopped or interrupted, or are still going",
}


def results_view(results: Results, tab: Tab, page: int) -> View:
    tabs = {
        "success": "Success",
        "cost": "Against cost" if figures.priced(results) else "Against tokens",
        "budget": "Against budget" * (len(figures.budgets(results)) > 1),
        "tasks": "Tasks",
        "findings": "Findings",
        "differences": "Differences" * (len(results.standings) > 1),
        "earlier": "Compare with an earlier experiment",
    }
    tab = tab if tabs[tab] else "success"
    table = columns(results)
    return {
        "sentence": results.statements[0],
        "details": " ".join([*results.statements[1:], results.left_out]).strip(),
        "unclear": sum(row.outcomes["unclear"] for row in results.standings),
        "weights": vars(results.weights),
        "columns": [{"key": key, "title": title, "hint": HINTS[key]} for key, title, _ in table],
        "rows": [
            {"label": row.setting.label, "cells": [column.cells[i] for column in table]}
            for i, row in enumerate(results.standings)
        ],
        "tabs": {name: title for name, title in tabs.items() if title},
        "tab": tab,
        "panel": _panel(results, tab, page),
    }


def _panel(results: Results, tab: Tab, page: int) -> View:
    nothing = {"empty": "There is nothing to plot until a run has a verdict."}
    match tab:
        case "success":
            return nothing | {"figure": figures.success_figure(results)}
        case "cost":
            key = "◆ on the frontier: nothing as cheap does better. Bars are 95% intervals."
            return nothing | {"figure": figures.cost_figure(results), "key": key}
        case "budget":
            return nothing | {"figure": figures.budget_figure(results), "key": "Bars are 95% intervals."}
        case "tasks":
            order = result_maps.task_order(results.study)
            last = max(0, len(order) - 1) // TASKS_A_PAGE
            first = min(page, last) * TASKS_A_PAGE
            shown = order[first : first + TASKS_A_PAGE]
            signs = "  ".join(f"{sign} {word.replace('_', ' ')}" for word, sign in result_maps.SIGNS.items())
            place = f"{first + 1:,} to {first + len(shown):,} of {len(order):,}"
            return {
                "figure": result_maps.tasks_figure(results, shown),
                "empty": "No run has ended yet.",
                "key": f"{signs}. Tasks on which settings disagree come first.",
                "pages": last and {"page": min(page, last), "last": last, "text": place},
            }
        case "findings":
            figure = result_maps.findings_figure(results)
            return {
                "figure": figure,
                "empty": "No run has a finding.",
                "key": "Runs with each kind of finding.",
            }
        case "differences":
            return _differences(results)
        case "earlier":
            return {}


def _differences(results: Results) -> View:
    names = [setting.label for setting in results.study.settings]
    paired = sorted(
        (found for found in results.differences if found.gap.tasks), key=lambda found: found.gap.p
    )
    rows = [
        {
            "cells": [
                names[found.ahead],
                names[found.behind],
                points(found.gap.mean),
                span(found.gap.interval, "+"),
                f"{found.gap.wins:,} : {found.gap.losses:,} of {found.gap.tasks:,}",
                chance(found.gap.p),
            ],
            "real": found.gap.real,
            "unclear": found.gap.p < ALPHA and not found.gap.real,
            "pick": {"setting": found.ahead, "against": found.behind},
        }
        for found in paired[:MOST_ROWS]
    ]
    allowed = f" Each p allows for {len(paired):,} comparisons; the intervals do not." * (len(paired) > 1)
    cut = f" These are the clearest {MOST_ROWS}." * (len(paired) > MOST_ROWS)
    return {
        "pairs": rows,
        "key": f"Paired by task.{allowed}{cut}",
        "empty": "No two settings share a scored task.",
    }


def changes_view(changes: Changes) -> View:
    def rows(tasks: tuple[Moved, ...], outcome: str, badge: str) -> list[View]:
        return [
            {
                "task": one_line(task),
                "outcome": outcome,
                "badge": badge,
                "counts": f"{before.hits}/{before.runs} → {after.hits}/{after.runs}",
                "runs": runs,
            }
            for task, before, after, runs in tasks[:MOST_ROWS]
        ]

    settings = [
        {
            "label": change.label,
            "counts": f"{len(change.mended):,} mended, {len(change.broke):,} broke",
            "sentence": change.sentence,
            "tasks": rows(change.broke, "wrong", "▼ Broke") + rows(change.mended, "right", "▲ Mended"),
            "more": f"And {plural(more, 'more task')}." * bool(more),
        }
        for change in changes.settings
        for more in [sum(len(tasks[MOST_ROWS:]) for tasks in (change.mended, change.broke))]
    ]
    unmatched = f"In only one of the two: {', '.join(changes.unmatched)}." * bool(changes.unmatched)
    return {"sentence": changes.sentence, "settings": settings, "unmatched": unmatched}
