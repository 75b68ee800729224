"""Results as the page shows them: the sentence, the table and the open tab."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from playground.analysis.statistics import ALPHA
from playground.analysis.task_titles import task_titles
from playground.formatting import one_line, plural
from playground.results import Changes, Results, Weights
from playground.results.changes import Moved
from playground.results.groups import OTHERS
from playground.results.measures import settings_of
from playground.results.sentences import chance, points, span
from playground.results.study import SETTINGS
from playground.results.table import columns
from playground.service.setting_names import model_name
from playground.service.specs import UNKNOWN
from playground.ui.figures import Figure
from playground.ui.figures import results as figures
from playground.ui.figures.results import SIGNS
from storage.records import OWN_MODEL

Tab = Literal["success", "cost", "budget", "tasks", "differences", "earlier"]
TASKS_PER_PAGE = 25
MAX_ROWS = 200
MAX_GROUPS = 30
"""A Summary joins the smallest groups, so as to show no more than this."""
_FIGURE_SIGNS = {"≈": "≈ an estimate", "+": "+ lacks some calls", "–": "– no figure"}
HINTS = {
    "runs": "All the runs of this group, with a verdict or not",
    "flipped": "Tasks that did better (▲) and worse (▼) than in the group before. Click to compare them",
    "success": "The mean, over tasks, of the share of a task's runs that are right",
    "interval": "Repeats of one task do not count as independent",
    "correct": "Right runs, of those with a verdict",
    "pass_any": "The chance that at least one of so many tries at a task is right (pass@k)",
    "pass_all": "The chance that all of so many tries at a task are right (pass^k)",
    "steps": "Model calls and tool calls in a run, on average",
    "tokens": "In a run, on average",
    "cost": "Of a run, on average",
    "seconds": "Of a run, on average. Runs whose time is unknown are left out",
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


class Column(TypedDict):
    key: str
    title: str
    hint: str


class SettingRow(TypedDict):
    setting: int
    label: str
    cells: list[str]
    bar: tuple[float, float, float] | None
    """The interval's start, the success, and the interval's end."""
    labels: list[str] | None
    """The conditions on labels that select its runs, if there are such."""


class WinnerRow(TypedDict):
    """Which strategy, memory, model or budget won."""

    factor: str
    verdict: str
    reason: str
    won: bool
    evidence: str


class Pages(TypedDict):
    page: int
    last: int
    text: str


class PairPick(TypedDict):
    setting: int
    against: int


class PairRow(TypedDict):
    """The paired difference between two settings."""

    cells: list[str]
    real: bool
    unclear: bool
    pick: PairPick


class ChangedTask(TypedDict):
    task: str
    outcome: str
    badge: str
    counts: str
    runs: Sequence[str]


class ChangedSetting(TypedDict):
    label: str
    counts: str
    sentence: str
    tasks: list[ChangedTask]
    more: str


class ChangesView(TypedDict):
    """The tasks that were mended or broke since an earlier experiment."""

    sentence: str
    settings: list[ChangedSetting]
    unmatched: str


class EarlierExperiment(TypedDict):
    id: str
    name: str
    created: float


class Panel(TypedDict, total=False):
    """The contents of the open tab. Each tab sets the keys that it needs."""

    figure: Figure | None
    empty: str
    key: str
    pages: Pages | Literal[0]
    pairs: list[PairRow]
    experiments: list[EarlierExperiment]
    changes: ChangesView | None


class ResultsView(TypedDict):
    """The results of an experiment, or of some runs."""

    sentence: str
    details: str
    facts: str
    """The models, budgets and tasks."""
    winners: list[WinnerRow]
    unclear: int
    weights: Weights | None
    """None if the runs have no reward."""
    by: Sequence[str]
    label_names: Sequence[str]
    ranked: bool
    columns: list[Column]
    rows: list[SettingRow]
    """Best first, if they are `ranked`."""
    key: str
    tabs: dict[Tab, str]
    tab: Tab
    panel: Panel
    version: NotRequired[str]


def results_view(results: Results, tab: Tab, page: int) -> ResultsView:
    study, several = results.study, len(results.standings) > 1
    tabs: dict[Tab, str] = {
        "success": "Success" * bool(study.experiment_id),
        "cost": ("Against cost" if figures.is_priced(results) else "Against tokens")
        * (several or bool(study.experiment_id)),
        "budget": "Against budget" * (len(figures.budgets(results)) > 1),
        "tasks": "Tasks",
        "differences": "Differences" * several,
        "earlier": "Compare with an earlier experiment" * study.by_settings,
    }
    tab = tab if tabs[tab] else "success" if tabs["success"] else "tasks"
    table, tries = columns(results), results.repeats
    factors, statements = results.winners, results.statements
    won = [f"{one.verdict} as the {one.factor}." for one in factors if one.won]
    # A factor rests on all its settings, so it can have a winner while no two settings can be told apart.
    if won and not any(found.gap.real for found in results.differences):
        statements = [" ".join(won), "Single settings have less evidence.", *statements]
    titles = {
        "pass_any": f"Right in any of {tries} tries",
        "pass_all": f"Right in all {tries} tries",
        "fault": "Provider faults or bugs",
    }
    return {
        "sentence": statements[0],
        "details": " ".join([*statements[1:], results.left_out]).strip(),
        "facts": facts_text(results),
        "winners": [
            {"factor": factor.capitalize(), "verdict": verdict, "reason": why, "won": won, "evidence": test}
            for factor, verdict, why, won, test in factors
        ],
        "unclear": sum(row.outcomes["unclear"] for row in results.standings),
        "weights": results.weights if study.steps_read else None,
        "by": study.by,
        "label_names": study.label_names[:MAX_ROWS],
        "ranked": study.by_settings,
        "columns": [
            {"key": key, "title": titles.get(key, title), "hint": HINTS.get(key, "The mean of this score")}
            for key, title, _ in table
        ],
        "rows": [_row(results, i, [column.cells[i] for column in table]) for i in results.ranking],
        "key": " · ".join(
            meaning
            for sign, meaning in _FIGURE_SIGNS.items()
            if any(sign in cell for column in table for cell in column.cells)
        ),
        "tabs": {name: title for name, title in tabs.items() if title},
        "tab": tab,
        "panel": _panel(results, tab, page),
    }


def _row(results: Results, group: int, cells: list[str]) -> SettingRow:
    row, labels = results.standings[group], results.study.labels[group]
    selectable = labels and SETTINGS not in labels and OTHERS not in labels.values()
    return {
        "setting": group,
        "label": row.setting.label,
        "cells": cells,
        "bar": None if row.success is None else (row.interval[0], row.success, row.interval[1]),
        "labels": [f"{name}={value or ''}" for name, value in labels.items()] if selectable else None,
    }


def facts_text(results: Results) -> str:
    """Name the models and budgets, if the groups are settings, and count the tasks."""
    tries = {tally.runs for tasks in results.study.tries for tally in tasks.values()}
    each = "" if results.repeats < 2 else f", {'mostly ' * (len(tries) > 1)}{results.repeats} tries each"
    tasks = plural(len(results.study.tasks), "task") + each
    if not (results.study.by_settings and results.study.settings):
        return f"{plural(len(results.study.trials), 'run')} · {tasks}"
    specs = [settings_of(setting.spec) for setting in results.study.settings]
    named = dict.fromkeys(spec["model"] for spec in specs)
    models = ["the agent's own" if model == OWN_MODEL else model_name(model) for model in named]
    budgets = [f"{budget:,} tokens" if budget else "none" for budget in figures.budgets(results)]
    if all(spec["strategy"] == UNKNOWN for spec in specs):
        budgets = ["not recorded"]
    listed = (
        f"{name}{'s' * (len(values) > 1)}: {', '.join(values)}"
        for name, values in (("Model", models), ("Budget", budgets))
    )
    return " · ".join([*listed, tasks])


def _panel(results: Results, tab: Tab, page: int) -> Panel:
    empty = "There is nothing to plot until a run has a verdict."
    match tab:
        case "success":
            return {"empty": empty, "figure": figures.success_figure(results)}
        case "cost":
            key = "◆ nothing as cheap does better. ● something does. Bars are 95% intervals."
            return {"empty": empty, "figure": figures.cost_figure(results), "key": key}
        case "budget":
            return {
                "empty": empty,
                "figure": figures.budget_figure(results),
                "key": "Bars are 95% intervals.",
            }
        case "tasks":
            order = figures.task_order(results.study)
            last = max(0, len(order) - 1) // TASKS_PER_PAGE
            first = min(page, last) * TASKS_PER_PAGE
            shown = order[first : first + TASKS_PER_PAGE]
            signs = "  ".join(f"{sign} {word.replace('_', ' ')}" for word, sign in SIGNS.items())
            first_rows = "The hardest tasks"
            if len(results.standings) > 1:
                first_rows = "Tasks on which the columns disagree"
            place = f"{first + 1:,} to {first + len(shown):,} of {len(order):,}"
            return {
                "figure": figures.tasks_figure(results, shown),
                "empty": "No run has ended yet.",
                "key": f"{signs}. {first_rows} come first.",
                "pages": last and {"page": min(page, last), "last": last, "text": place},
            }
        case "differences":
            return _differences(results)
        case "earlier":
            return {}


def _differences(results: Results) -> Panel:
    names = [setting.label for setting in results.study.settings]
    paired = sorted(
        (found for found in results.differences if found.gap.tasks), key=lambda found: found.gap.p
    )
    rows: list[PairRow] = [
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
        for found in paired[:MAX_ROWS]
    ]
    allowed = f" Each p allows for {len(paired):,} comparisons; the intervals do not." * (len(paired) > 1)
    cut = f" These are the clearest {MAX_ROWS}." * (len(paired) > MAX_ROWS)
    return {
        "pairs": rows,
        "key": f"Paired by {results.study.pair_by}. p is the chance of such a gap from noise alone."
        f"{allowed}{cut}",
        "empty": f"No two {results.study.noun}s share a scored task.",
    }


def changes_view(changes: Changes) -> ChangesView:
    moved = [one.task for change in changes.settings for one in (*change.broke, *change.mended)]
    titles = dict(zip(moved, task_titles(moved), strict=True))

    def rows(tasks: tuple[Moved, ...], outcome: str, badge: str) -> list[ChangedTask]:
        return [
            {
                "task": one_line(titles[task]),
                "outcome": outcome,
                "badge": badge,
                "counts": f"{before.hits}/{before.runs} → {after.hits}/{after.runs}",
                "runs": runs,
            }
            for task, before, after, runs in tasks[:MAX_ROWS]
        ]

    settings: list[ChangedSetting] = [
        {
            "label": change.label,
            "counts": f"{len(change.mended):,} mended, {len(change.broke):,} broke",
            "sentence": change.sentence,
            "tasks": rows(change.broke, "wrong", "▼ Broke") + rows(change.mended, "right", "▲ Mended"),
            "more": f"And {plural(more, 'more task')}." * bool(more),
        }
        for change in changes.settings
        for more in [sum(len(tasks[MAX_ROWS:]) for tasks in (change.mended, change.broke))]
    ]
    unmatched = f"In only one of the two: {', '.join(changes.unmatched)}." * bool(changes.unmatched)
    return {"sentence": changes.sentence, "settings": settings, "unmatched": unmatched}
