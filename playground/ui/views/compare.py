"""Two to four runs side by side: their totals, their aligned steps, and one row opened."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NotRequired, TypedDict, cast

from playground import formatting
from playground.analysis import budget, contents
from playground.analysis.diff.graphs import with_changes
from playground.analysis.diff.steps import (
    Row,
    align_steps,
    compare_settings,
    difference_starts,
    enclosing_rows,
)
from playground.analysis.diff.text import Passage, Span, prompt_passages, side_by_side, spans_to_mark
from playground.analysis.diff.totals import ComparableTotals, comparable_totals
from playground.analysis.graph import Graph, graph_views, main_view_index
from playground.analysis.task_titles import task_titles
from playground.analysis.threads import thread_runs
from playground.analysis.turns import turns_of
from playground.formatting import one_line, plural
from playground.service.registry import TOOLS
from playground.service.setting_names import setting_phrase, setting_text, setting_title, version_of
from playground.service.specs import with_defaults
from playground.ui.figures import Figure
from playground.ui.figures.budget import BudgetFigures, budget_figures, growth_figure
from playground.ui.figures.graph import graph_figure, is_large
from playground.ui.views.run import RunSummary, StepRow, finding_labels, run_summary, step_row
from playground.ui.views.text import Fold, Piece, folded_pieces, marked_pieces
from storage import Store, StoreError
from storage.findings import Finding
from storage.records import ModelDetail, Question, Run, Step, Trace, digest

ROWS_BEFORE, ROWS_AFTER = 2, 1
"""The number of identical rows that stay in view before and after a difference."""
MIN_FOLD = 2
MAX_LEAD = 44
"""The most characters before a row's first mark. More would push the mark out of sight."""
Line = Sequence[Passage | None]
MAX_LINES = 40
"""The most differing lines of a prompt that are shown, and the most lines inside one fold."""
LETTERS = "ABCD"
MAX_HEADING_PARTS = 2
MAX_MARKED_WHOLE = 40
"""A value of up to this many characters is marked whole. In a longer one, only the words that differ are."""
_CHIEF_SETTINGS = ("strategy", "memory", "model", "budget", "options", "memory_options", "tools")
_ORDINALS = ("First", "Second", "Third", "Fourth")
Plots = Literal["budgets", "graphs"]


class ComparedStep(StepRow):
    """A step in one run's column. The pieces mark where its texts differ from the others'."""

    did_pieces: NotRequired[list[Piece]]
    result_pieces: NotRequired[list[Piece]]


class RowSign(TypedDict):
    sign: str
    meaning: str
    tag: NotRequired[str]


class ComparedRow(RowSign):
    """The steps of all the runs that are aligned with each other."""

    state: str
    awaited: list[bool]
    folds: bool
    cells: list[ComparedStep | None]


class ComparedRun(RunSummary):
    activity: str | None
    progress: float | None
    question: Question | None
    task_id: str
    letter: str
    heading: str
    """Its name, or else words for what sets it apart from the others."""


class ComparedSetting(TypedDict):
    name: str
    values: list[str]
    differs: bool
    pieces: NotRequired[list[list[Piece | Fold]]]
    """The values again, marked where they differ from the first run's."""


class ComparedTotal(TypedDict):
    name: str
    values: list[str]
    changes: list[str]


class CompareView(TypedDict):
    """Two to four runs side by side."""

    version: str
    plots: str
    live: bool
    runs: list[ComparedRun]
    differing: list[ComparedSetting]
    same: list[ComparedSetting]
    totals: list[ComparedTotal]
    totals_note: str
    conversations: bool
    """Whether every run has several turns."""
    growth: Figure
    rows: list[ComparedRow]
    differences: list[int]


class BudgetPlotsView(TypedDict):
    budgets: BudgetFigures


class GraphPlotsView(TypedDict):
    whole: bool
    graphs: list[Figure | None]
    captions: list[str]


class DiffCell(TypedDict):
    part: str
    label: str
    pieces: list[Piece | Fold]


class DiffLine(TypedDict):
    """One message or text as each run has it."""

    cells: list[DiffCell | None]


class DiffFold(TypedDict):
    """Stands for several lines, which it holds if they are few."""

    fold: str
    lines: NotRequired[list[DiffLine] | None]


class StepDiffView(TypedDict):
    """An opened row: the texts and prompts of its steps, side by side."""

    lines: list[DiffLine | DiffFold]


def rows_view(rows: Sequence[Row], labels: Sequence[dict[int, str]]) -> list[ComparedRow]:
    """Build the aligned rows. `labels` holds each run's findings, by step."""
    return [
        {
            "state": row.state,
            "awaited": row.awaited,
            "folds": folds,
            "cells": _cells(row, labels),
            **_sign(row),
        }
        for row, folds in zip(rows, _folded_rows(rows), strict=True)
    ]


def _folded_rows(rows: Sequence[Row]) -> list[bool]:
    shown = enclosing_rows(rows)
    for i, row in enumerate(rows):
        if row.state != "same":
            shown.update(range(i - ROWS_BEFORE, i + ROWS_AFTER + 1))
    stretches = [(kept, len(list(group))) for kept, group in groupby(i in shown for i in range(len(rows)))]
    return [not kept and length >= MIN_FOLD for kept, length in stretches for _ in range(length)]


def _sign(row: Row) -> RowSign:
    if row.state != "differs":
        return (
            {"sign": "", "meaning": ""} if row.state == "same" else {"sign": "…", "meaning": "Not known yet"}
        )
    if any(row.lacking):
        sign, meaning = (
            ("+", "The first run has no such step") if row.lacking[0] else ("−", "Not in every run")
        )
        return {"sign": sign, "meaning": meaning}
    if row.only_prompts_differ:
        return {"sign": "≠", "meaning": "The same reply to a different prompt", "tag": "prompt"}
    return {"sign": "≠", "meaning": "The steps differ"}


def _cells(row: Row, labels: Sequence[dict[int, str]]) -> list[ComparedStep | None]:
    cells = [
        cast(ComparedStep, step_row(cell.step, cell.depth, cell.dropped, found.get(cell.step.number)))
        if cell
        else None
        for cell, found in zip(row.cells, labels, strict=True)
    ]
    ended = [cell if cell and cell["status"] != "running" else None for cell in cells]
    did = _marked_lines([cell["did"] if cell else None for cell in ended])
    results = _marked_lines([cell["result"] if cell else None for cell in ended])
    for cell, did_pieces, result_pieces in zip(ended, did, results, strict=True):
        if cell and did_pieces:
            cell["did_pieces"] = did_pieces
        if cell and result_pieces:
            cell["result_pieces"] = result_pieces
    return cells


def _marked_lines(texts: list[str | None]) -> list[list[Piece] | None]:
    """Mark where each text differs from the others. A text with nothing to mark gives None."""
    marks = spans_to_mark(texts)
    length, changed = sum(map(len, filter(None, texts))), sum(b - a for spans in marks for a, b in spans)
    # Marks over nearly all of a sentence would say no more than the row's sign.
    useful = length < 2 * MAX_LEAD or changed < 0.7 * length
    return [
        _row_line(text, spans) if useful and text is not None and spans else None
        for text, spans in zip(texts, marks, strict=True)
    ]


def _row_line(text: str, spans: list[Span]) -> list[Piece]:
    found = marked_pieces(text, spans)
    if spans[0][0] > MAX_LEAD + 10:
        lead = found[0]["text"]
        found[0]["text"] = f"{lead[: MAX_LEAD // 2]}…{lead[-MAX_LEAD // 2 :]}"
    return found


def step_diff_view(store: Store, ids: list[str], numbers: list[int]) -> StepDiffView:
    """Compare one step of each run. A run that has no step in the row has the number 0."""
    steps = [_step(store, id, number) for id, number in zip(ids, numbers, strict=True)]
    texts = [contents.step_inputs(step) | contents.step_outputs(step) if step else {} for step in steps]
    own = [
        [Passage("own", title, found[title]) if title in found else None for found in texts]
        for title in dict.fromkeys(title for found in texts for title in found)
    ]
    present = [side for side, step in enumerate(steps) if step]
    ended = [side for side, step in enumerate(steps) if step and step.status != "running"]
    lines: list[DiffLine | DiffFold] = [_line(line, ended) for line in own]
    if len(present) < 2:
        return {"lines": lines}
    prompts = [_passages(store, id, step) for id, step in zip(ids, steps, strict=True)]
    prompt = _prompt(side_by_side(prompts), present)
    # What differs comes first, to be in view.
    return {"lines": [*prompt, *lines] if all(_same(line, ended) for line in own) else [*lines, *prompt]}


def _step(store: Store, run_id: str, number: int) -> Step | None:
    if not (step := store.steps.get(run_id, number)) and number:
        raise StoreError(f"Run {run_id} has no step {number}.")
    return step


def _passages(store: Store, run_id: str, step: Step | None) -> list[Passage]:
    if not step or not isinstance(detail := step.detail, ModelDetail):
        return []
    tools = store.steps.toolset(detail.toolset) if detail.toolset else ()
    return prompt_passages(detail, store.steps.entries(run_id, None, detail.conversation), tools)


def _prompt(lines: Sequence[Line], sides: list[int]) -> list[DiffLine | DiffFold]:
    differing = [i for i, line in enumerate(lines) if not _same(line, sides)]
    skipped = range(differing[MAX_LINES // 2], differing[-MAX_LINES // 2]) if differing[MAX_LINES:] else ()
    found: list[DiffLine | DiffFold] = []
    for same, group in groupby(
        enumerate(lines), lambda pair: None if pair[0] in skipped else _same(pair[1], sides)
    ):
        members = [line for _, line in group]
        if same is None:
            found.append({"fold": f"{plural(len(members), 'more message')}: open a step to read them"})
        elif same:
            title = (
                f"{plural(len(members), 'identical message')} in the prompt"
                if differing
                else "The same prompt"
            )
            inside = [_line(line, sides) for line in members] if len(members) <= MAX_LINES else None
            found.append({"fold": title, "lines": inside})
        else:
            found += (_line(line, sides) for line in members)
    return found


def _same(line: Line, sides: list[int]) -> bool:
    return len({(passage := line[side]) and (passage.role, passage.text) for side in sides}) <= 1


def _line(line: Line, sides: list[int]) -> DiffLine:
    """Mark the differences in a line. Only the `sides` are compared.

    What one of them lacks is marked whole in the others.
    """
    texts = [
        None if side not in sides else passage.text if passage and passage.part != "dropped" else ""
        for side, passage in enumerate(line)
    ]
    return {
        "cells": [
            {
                "part": passage.part,
                "label": passage.label,
                "pieces": folded_pieces(passage.text, spans if text else []),
            }
            if passage
            else None
            for passage, text, spans in zip(line, texts, spans_to_mark(texts), strict=True)
        ]
    }


def compare_view(
    traces: list[Trace], findings: Callable[[Run], Sequence[Finding]] = lambda _: ()
) -> CompareView:
    runs = [trace.run for trace in traces]
    by_name = compare_settings(traces, with_defaults) | {"model": [run.model for run in runs]}
    if not any(_has_long_term_memory(with_defaults(run.spec)) for run in runs):
        by_name.pop("collection", None)
    shown = {path: _setting(path, by_name[path], runs[0].spec) for path in sorted(by_name, key=_importance)}
    headings = _headings(runs, {path: by_name[path] for path in shown if shown[path]["differs"]})
    rows, found = align_steps(traces), list(map(findings, runs))
    spending = comparable_totals(traces, rows)
    return {
        "version": compare_version(runs),
        "plots": digest([(t.run.id, t.run.status, [step.status for step in t.steps]) for t in traces]),
        "live": any(run.live for run in runs),
        "runs": [_run(*parts) for parts in zip(runs, LETTERS, found, headings, strict=False)],
        "differing": [setting for setting in shown.values() if setting["differs"]],
        "same": [setting for setting in shown.values() if not setting["differs"]],
        "totals": _totals(spending),
        "totals_note": spending.note,
        "conversations": all(len(turns_of(trace)) > 1 for trace in traces),
        "growth": growth_figure(rows, LETTERS[: len(runs)], spending.left_out),
        "rows": rows_view(rows, list(map(finding_labels, found))),
        "differences": difference_starts(rows),
    }


def with_threads(store: Store, view: CompareView, traces: Sequence[Trace]) -> CompareView:
    """Offer the conversations also of runs that are each one turn of a different imported thread."""
    apart = len({trace.run.thread_id for trace in traces}) == len(traces)
    talks = (len(thread_runs(store, trace.run)) > 1 or len(turns_of(trace)) > 1 for trace in traces)
    return view | {"conversations": view["conversations"] or (apart and all(talks))}


def compare_version(runs: list[Run]) -> str:
    """Return a hash that changes whenever the comparison would."""
    return digest([(run.revision, repr(_run(run))) for run in runs])


def plots_view(
    traces: list[Trace], kind: Plots, pixels: int, whole: bool | None
) -> BudgetPlotsView | GraphPlotsView:
    if kind == "budgets":
        return {"budgets": budget_figures([budget.prompt_sizes(trace) for trace in traces])}
    mains = [
        found[main_view_index(found) or 0] if (found := graph_views(trace)) else None for trace in traces
    ]
    graphs = [sheet.draw() if sheet else Graph([]) for sheet in mains]
    graphs = with_changes(graphs, align_steps(traces), any(trace.run.live for trace in traces))
    whole = any(map(is_large, graphs)) if whole is None else whole
    return {
        "whole": whole,
        "graphs": [graph_figure(graph, pixels, whole) if graph.boxes else None for graph in graphs],
        "captions": [sheet.caption if sheet else "" for sheet in mains],
    }


def _run(run: Run, letter: str = "", findings: Sequence[Finding] = (), heading: str = "") -> ComparedRun:
    return {
        **run_summary(run, 2000, findings),
        "task": formatting.turns_title(run.spec.get("earlier", ()), run.task)[:2000],
        "task_id": run.labels.get("task_id", ""),
        "activity": run.activity,
        "progress": run.progress,
        "question": run.question,
        "letter": letter,
        "heading": heading,
    }


def _importance(path: str) -> int:
    group = path.partition(".")[0]
    return _CHIEF_SETTINGS.index(group) if group in _CHIEF_SETTINGS else len(_CHIEF_SETTINGS)


def _has_long_term_memory(spec: dict[str, Any]) -> bool:
    tools = (TOOLS[name] for name in spec["tools"] if name in TOOLS)
    return bool(spec["episodes"] or spec["recall_first"]) or any(tool.embeds for tool in tools)


def _setting(path: str, values: list[Any], spec: dict[str, Any]) -> ComparedSetting:
    """Values that read the same do not differ, and one that equals the first run's is not marked."""
    texts = [setting_text(path, value, spec) for value in values]
    setting: ComparedSetting = {
        "name": setting_title(path, spec),
        "values": texts,
        "differs": len(set(texts)) > 1,
    }
    if setting["differs"]:
        marks = (
            spans_to_mark(texts)
            if max(map(len, texts)) > MAX_MARKED_WHOLE
            else [[(0, len(text))] * (not side or text != texts[0]) for side, text in enumerate(texts)]
        )
        setting["pieces"] = list(map(folded_pieces, texts, marks))
    return setting


def _headings(runs: list[Run], differing: dict[str, list[Any]]) -> list[str]:
    """Head each run with its name, or with the chief settings that tell the runs apart."""
    parts: list[list[str]] = [[] for _ in runs]
    for words in _distinctions(runs, differing):
        before = len(set(map(tuple, parts)))
        joined = [[*own, word] for own, word in zip(parts, words, strict=True)]
        # Past the first few, a setting earns its place only by parting runs that still look alike.
        if len(set(map(tuple, joined))) > before or (
            len(set(words)) > 1 and len(parts[0]) < MAX_HEADING_PARTS
        ):
            parts = joined
    found = [run.name or " · ".join(own) for run, own in zip(runs, parts, strict=True)]
    by_age = sorted(runs, key=lambda run: run.created)
    ages = ("Earlier", "Later") if len(runs) == 2 else _ORDINALS
    return [
        text if text and found.count(text) == 1 else f"{text} · {ages[by_age.index(run)]} run".lstrip(" ·")
        for run, text in zip(runs, found, strict=True)
    ]


def _distinctions(runs: list[Run], differing: dict[str, list[Any]]) -> Iterator[list[str]]:
    """Yield each run's words for each way in which they differ, the most telling first."""

    def phrases(path: str) -> list[str]:
        values = differing[path]
        if path == "strategy":
            return [run_summary(run)["strategy"] for run in runs]
        return [setting_phrase(path, value, runs[0].spec, version_of(value, values)) for value in values]

    chief = [path for path in differing if _importance(path) < len(_CHIEF_SETTINGS)]
    if not all(run.repeatable for run in runs):  # An import has no memory or tools of ours.
        chief = [path for path in chief if path in ("strategy", "model")]
    if "strategy" in chief:  # Tools often differ only because a strategy takes none.
        chief = [path for path in chief if path != "tools"]
    yield from map(phrases, chief)
    if "task" in differing:
        yield [one_line(title, 60) for title in task_titles(differing["task"])]
    elif "forks" in differing and not chief:
        yield [formatting.lineage(run) or "Original" for run in runs]
    elif not chief and all(run.repeatable for run in runs):
        yield from map(phrases, differing)


def _totals(spending: ComparableTotals) -> list[ComparedTotal]:
    """Compare the runs' totals.

    No percentage is given for a partial sum, or for sums over different steps.
    """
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
        _total("Tokens", runs, tokens, formatting.token_total),
        _total("Time", runs, seconds, formatting.run_time),
        *([_total("Cost", runs, cost, formatting.cost_total)] if any(run.cost for run in runs) else []),
    ]


def _total(
    name: str,
    runs: list[Run],
    amount: Callable[[Run], float | None],
    show: Callable[[Run], str],
    relative: bool = True,
) -> ComparedTotal:
    """Show each run's figure and, once both have ended, how far it is from the first run's."""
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
