"""Collects what a report holds of runs and experiments: a cover, and the views that the server would give.

With results only, the cover is all that a report says of a run. So each of its fields is picked by name.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NotRequired, TypedDict

from playground.analysis import budget
from playground.analysis.context_map import context_map
from playground.analysis.diff import steps
from playground.analysis.graph import graph_views
from playground.analysis.playback import qualifier
from playground.analysis.runs import without_folded_spans
from playground.analysis.threads import ThreadPlayback, joinable_traces, joined_traces
from playground.diagnosis.findings import KINDS, findings, undiagnosed
from playground.diagnosis.patterns import find_patterns
from playground.formatting import duration, money, one_line, plural
from playground.models.catalog import tools_text
from playground.results import Results, Study, Trial
from playground.results.groups import OTHERS, words_for
from playground.results.labels import labels, renamed
from playground.results.measures import settings_of
from playground.results.study import SETTINGS
from playground.service.bills import bill_of_traces
from playground.service.registry import MEMORIES, STRATEGIES
from playground.service.resend import narrow_to_resent_call
from playground.service.setting_names import OWNERS
from playground.ui.figures.budget import BudgetFigures, budget_figures
from playground.ui.figures.results import task_order
from playground.ui.report.pool import ResponsePool
from playground.ui.report.prompts import PackedHistory
from playground.ui.views import panels
from playground.ui.views.bill import bill_view
from playground.ui.views.compare import LETTERS, compare_view, plots_view, step_diff_view, with_threads
from playground.ui.views.conversation import conversation_view
from playground.ui.views.patterns import members_view, patterns_view
from playground.ui.views.playback import (
    ExplainedResult,
    playback_view,
    result_view,
    scene_view,
    setting_text,
    thread_ending,
)
from playground.ui.views.results import TASKS_PER_PAGE, Tab, facts_text, results_view
from playground.ui.views.results_runs import Pick, picked_view
from playground.ui.views.run import draw_sheet, run_view
from playground.ui.views.step import step_texts, step_view
from storage import Store
from storage.experiments import Setting
from storage.records import Entry, ModelDetail, Trace

PIXELS = 540
"""The width that pictures are laid out for: that of their pane in a window of 1280."""
MIN_SCENES, MAX_SCENES = 20, 100
"""In a longer run, the plots of Present move on every few steps."""
MAX_SCENE_STEPS = 100_000
"""Each scene is drawn from the steps so far, so a run with more scenes times steps than this gets fewer."""
MAX_OPENED_ROWS = 200
"""The most rows of a comparison that can be opened. Those that differ come first."""
MAX_PAIRS = 12
MAX_TASKS = 1000
"""If a selection has more tasks than this, a report shows only their first page."""


class CoverRun(TypedDict):
    id: str
    letter: str
    label: str
    ending: ExplainedResult
    task: str


class CoverPair(TypedDict):
    """A wrong run and a right run of one task."""

    ids: list[str]
    task: str
    labels: list[str]


class Cover(TypedDict):
    """The top of a report. The optional keys are for a report of runs, or for one of results."""

    kind: str
    title: str
    lines: list[str]
    results_only: NotRequired[bool]
    runs: NotRequired[list[CoverRun]]
    budgets: NotRequired[BudgetFigures | None]
    headline: NotRequired[str]
    pairs_about: NotRequired[str]
    pairs: NotRequired[list[CoverPair]]


def add_thread(store: Store, pool: ResponsePool, whole: Trace) -> None:
    """Add a run and its playback. The other runs of an imported thread come with it, and play the same."""
    thread = joinable_traces(store, whole)
    added = [one for one in thread if one is whole or not pool.has("run", one.run.id, False)]
    conversation = pool.share(conversation_view(thread, store))
    thread_bill = pool.share(bill_view(bill_of_traces(thread), len(thread), editable=False))
    for one in added:
        _add_run(store, pool, one, thread)
        own_bill = (
            bill_view(bill_of_traces([one]), len(thread), editable=False) if thread[1:] else thread_bill
        )
        pool.add("bill", own_bill, id=one.run.id, thread=False)
        pool.add("bill", thread_bill, id=one.run.id, thread=True)
        pool.add("conversation", conversation, id=one.run.id)
    playback = ThreadPlayback(whole, thread)
    played = pool.share(playback_view(playback, findings(store, whole.run)))
    end = len(playback.told) + 1
    stride = -(-end // min(max(MAX_SCENE_STEPS // end, MIN_SCENES), MAX_SCENES))
    for index in range(end + 1):
        if index % stride == 0 or index == end:
            scene = pool.share(scene_view(playback, index))
        for one in added:
            pool.add("scene", scene, id=one.run.id, index=index)
    for one in added:
        pool.add("playback", played, id=one.run.id)


def _add_run(store: Store, pool: ResponsePool, whole: Trace, thread: Sequence[Trace]) -> None:
    # A traceback names folders of this computer.
    whole = replace(whole, run=replace(whole.run, traceback=None))
    trace, id, found = without_folded_spans(whole), whole.run.id, findings(store, whole.run)
    joined = joined_traces(thread, whole)
    view = run_view(whole, PIXELS, findings=found, thread=thread)
    pool.add("run", view, id=id, unfolded=False)
    if view["others"]:
        view = run_view(whole, PIXELS, findings=found, unfolded=True, thread=thread)
        pool.add("run", view, id=id, unfolded=True)
    for index, sheet in enumerate(graph_views(trace)):
        ways = {dots: draw_sheet(sheet, PIXELS, dots) for dots in (False, True)}
        for dots, way in (*ways.items(), (None, ways[ways[True]["large"]])):
            pool.add("sheet", way, id=id, index=index, whole=dots)
    context = panels.context_view(joined)
    if context["figure"]:  # Its cells are messages times calls, and only as lists do they share their parts.
        shared_row = cache(lambda fates: pool.share(list(fates)))
        context["figure"]["data"][0]["z"] = [shared_row(row.tobytes()) for row in context_map(joined).cells]
    pool.add("context", context, id=id)
    pool.add("timeline", panels.timeline_view(whole), id=id)
    pool.add("shares", panels.shares_view(whole), id=id)
    pool.add("files", panels.files_view(whole), id=id)
    pool.add("diagnosis", {"opinion": None, "blame": {}})
    _add_steps(pool, whole)


def _add_steps(pool: ResponsePool, trace: Trace) -> None:
    """Add each step's detail. Raw requests and imported originals stay out, as each repeats its prompt."""
    conversations: dict[str, list[Entry]] = defaultdict(list)
    for entry in trace.entries:
        conversations[entry.conversation].append(entry)
    histories: dict[object, PackedHistory] = {}
    for step in trace.steps:
        view, texts, said = dict(step_view(step)), step_texts(step), None
        if isinstance(call := step.detail, ModelDetail) and call.sent:
            if (key := (call.conversation, call.wire and call.wire.api)) not in histories:
                histories[key] = PackedHistory(pool, conversations[call.conversation], call.wire)
            tools = trace.toolsets.get(call.toolset or "", ())
            view |= {**histories[key].prompt(step, call, tools), "raw": False}
            texts["tools"], said = tools_text(call.wire, tools), histories[key].texts
        pool.add("step", view, id=trace.run.id, number=step.number)
        pool.add("text", {"own": texts, "messages": said}, id=trace.run.id, number=step.number)


def add_comparison(store: Store, pool: ResponsePool, whole: list[Trace]) -> None:
    traces, ids = narrow_to_resent_call(whole), [trace.run.id for trace in whole]
    resent = any(trace.run.origin == "resend" for trace in traces)
    view = compare_view(traces) if resent else compare_view(traces, partial(findings, store))
    pool.add("compare", with_threads(store, view, whole), ids=ids)
    pool.add("runs", {"runs": []})
    pool.add(
        "compare-plots", plots_view(traces, "budgets", PIXELS, None), ids=ids, kind="budgets", whole=None
    )
    for dots in (None, False, True):
        plans = plots_view(traces, "graphs", max(PIXELS // len(ids), 280), dots)
        pool.add("compare-plots", plans, ids=ids, kind="graphs", whole=dots)
    for row in sorted(view["rows"], key=lambda row: row["state"] == "same")[:MAX_OPENED_ROWS]:
        numbers = [cell["number"] if cell else 0 for cell in row["cells"]]
        pool.add("compare-step", step_diff_view(store, ids, numbers), ids=ids, numbers=numbers)


def add_results(store: Store, pool: ResponsePool, results: Results, results_only: bool) -> None:
    study, first = results.study, results_view(results, "success", 0)
    tabs: dict[Tab, str] = {name: title for name, title in first["tabs"].items() if name != "earlier"}
    all_tasks = study.steps_read or len(study.tasks) <= MAX_TASKS
    paging = results_view(results, "tasks", 0)["panel"]["pages"]
    pages = paging["last"] + 1 if paging and all_tasks else 1
    for tab in tabs:
        for page in range(pages):
            if tab == "tasks" or not page:
                view = results_view(results, tab, page)
                view.update({"tabs": tabs, "version": tab, "label_names": ()})
                if tab == "tasks" and not all_tasks:
                    view["panel"]["pages"] = 0
                shared = pool.share(view)
            pool.add("results", shared, tab=tab, page=page)
            if tab == first["tab"]:  # The page asks for this tab first, even if there is none.
                pool.add("results", shared, tab="success", page=page)

    def add(among: Study, pick: Pick) -> None:
        found = picked_view(store, among, pick, results.weights)
        if results_only:  # With no answer a row gives the run's error, which can quote a step.
            for row in found["runs"]:
                row["answer"] *= store.runs.read(row["id"]).answer is not None
        pool.add("results-runs", found, **pick.model_dump(exclude={"run", "offset"}))

    settings = range(len(study.settings))
    for setting, column in product(settings, ["", *(column["key"] for column in first["columns"])]):
        add(study, Pick(setting=setting, column=column))
    if "differences" in tabs:
        for pair in results_view(results, "differences", 0)["panel"]["pairs"]:
            add(study, Pick(**pair["pick"]))
    by_task = _by_task(study)
    for task in by_task if all_tasks else task_order(study)[:TASKS_PER_PAGE]:
        for setting in {trial.cell.setting for trial in by_task[task]}:
            add(replace(study, trials=tuple(by_task[task])), Pick(setting=setting, task=task))


def add_patterns(store: Store, pool: ResponsePool, study: Study, results_only: bool) -> None:
    for run_id in undiagnosed(store, study.run_ids()):
        findings(store, store.runs.read(run_id))
    found = find_patterns(store, study.run_ids(), quoting=not results_only)
    pool.add("patterns", view := patterns_view(store, study, found))
    for row in (*view["rows"], *(row for question in view["questions"] for row in question["rows"])):
        runs = members_view(store, study, found, row["key"], details=not results_only)
        pool.add("patterns/runs", runs, key=row["key"])


def disagreements(study: Study) -> list[tuple[Trial, Trial]]:
    """Pair a wrong run with a right one for each task that has both, from different settings if possible."""
    by_task, pairs = _by_task(study), []
    for task in task_order(study):
        wrong, right = (
            {
                trial.cell.setting: trial
                for trial in reversed(by_task[task])
                if trial.measures.outcome == outcome
            }
            for outcome in ("wrong", "right")
        )
        if settings := sorted(product(wrong, right), key=lambda pair: (pair[0] == pair[1], pair)):
            pairs.append((wrong[settings[0][0]], right[settings[0][1]]))
    return pairs


def _by_task(study: Study) -> dict[int, list[Trial]]:
    found = defaultdict(list)
    for trial in study.trials:
        found[trial.cell.task].append(trial)
    return found


def runs_cover(store: Store, traces: list[Trace], results_only: bool) -> Cover:
    threads = [[trace] if results_only else joinable_traces(store, trace) for trace in traces]
    tasks = {thread[0].run.task for thread in threads}
    kind = "A run" if len(threads[0]) == 1 else f"A thread of {len(threads[0])} runs"
    runs: list[CoverRun] = []
    for trace, thread, letter in zip(traces, threads, LETTERS, strict=False):
        run, found = trace.run, findings(store, trace.run)
        kinds = (KINDS[one.kind] + f" (step {one.step})" * bool(one.step) for one in found[:3])
        ending: ExplainedResult = (
            {**result_view(run), "why": ", ".join(kinds)}
            if results_only
            else thread_ending(ThreadPlayback(trace, thread), found)
        )
        task = thread[0].run.task * (len(tasks) > 1)
        runs.append(
            {"id": run.id, "letter": letter, "label": setting_text(run), "ending": ending, "task": task}
        )
    return {
        "kind": kind if len(traces) == 1 else f"A comparison of {len(traces)} runs",
        "title": tasks.pop() if len(tasks) == 1 else "Runs of different tasks",
        "lines": [_first_difference(traces)] if len(traces) > 1 else [],
        "runs": runs,
        "budgets": budget_figures([budget.prompt_sizes(trace) for trace in traces]) if results_only else None,
    }


def _first_difference(traces: list[Trace]) -> str:
    rows = steps.align_steps(traces)
    if not (differences := steps.difference_starts(rows)):
        return "The runs take the same steps."
    first = next(cell for cell in rows[differences[0]].cells if cell)
    return f"The runs first differ at step {first.step.number}."


def results_cover(results: Results, pairs: Sequence[tuple[Trial, Trial]], disagreeing: bool) -> Cover:
    study = results.study
    tried = f"{plural(len(study.settings), study.noun)} on {plural(len(study.tasks), 'task')}"
    carried = f"The first {MAX_PAIRS} of {len(pairs):,} tasks" if pairs[MAX_PAIRS:] else "The tasks"
    about = (
        f"{carried} with both a wrong run and a right one." if pairs else "No two runs of a task disagree."
    )
    # Groups of a selection may have had different tasks, which only its first statement allows for.
    headline, *statements = [_best_and_worst(results)] * study.by_settings + results.statements
    return {
        "kind": "An experiment" if study.experiment_id else "A summary of runs",
        "title": study.name,
        "headline": headline,
        "lines": [
            " ".join([*statements, results.left_out]).strip(),
            *(f"{one.factor.capitalize()}: {one.verdict}. {one.reason}" for one in results.winners),
            facts_text(results),
            f"It tried {tried}, in {plural(len(study.trials), 'run')}. " * study.by_settings
            + _spent(study.trials),
        ],
        "pairs_about": about * disagreeing,
        "pairs": [
            {
                "ids": [trial.run_id for trial in pair],
                "task": one_line(study.title(pair[0].cell.task)),
                "labels": [study.settings[trial.cell.setting].label for trial in pair],
            }
            for pair in pairs[:MAX_PAIRS]
        ],
    }


def _best_and_worst(results: Results) -> str:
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
        price = f"They cost {qualifier(estimated, partial)}{money(cost)}"
        price += f", apart from {unpriced:,} with no price" * bool(unpriced)
    else:
        price = "No price is known for them" if unpriced or partial else "They cost nothing"
    counted = f"{qualifier(estimated, uncounted)}{tokens:,} tokens and " * bool(tokens or not uncounted)
    untimed = any(run.seconds is None for run in runs)
    time = qualifier(False, untimed) + duration(seconds) if seconds else "an unknown time"
    return f"Together they took {counted}{time}. {price}."


def without_texts(study: Study) -> Study:
    """Puts a number in place of each text in the settings' labels, so that results only quote no prompt."""
    numbers: dict[str, dict[str, int]] = {}
    if not study.experiment_id:
        study = replace(study, name="Runs")  # Its name holds the filter, which may quote a prompt.
    if not study.by_settings:
        groups = tuple(
            {name: _numbered_label(name, value, numbers) for name, value in group.items()}
            for group in study.labels
        )
        settings = [Setting(words_for(group), {}) for group in groups]
        return replace(study, settings=tuple(settings), group_labels=groups)
    specs = [_numbered(settings_of(setting.spec), numbers) for setting in study.settings]
    # Where no text tells the settings apart, the labels stay, as they may be the names of saved settings.
    if labels(specs) == labels([settings_of(setting.spec) for setting in study.settings]):
        return study
    settings = [replace(old, label=new) for old, new in zip(study.settings, labels(specs), strict=True)]
    return replace(
        study, name=renamed(study.name, study.settings, settings), settings=tuple(settings), group_labels=()
    )


def _numbered_label(name: str, value: str | None, numbers: dict[str, dict[str, int]]) -> str | None:
    if value is None or value == OTHERS or name.partition(".")[0] not in (SETTINGS, *OWNERS):
        return value
    seen = numbers.setdefault(name, {})
    return "settings " * (name == SETTINGS) + f"no. {seen.setdefault(value, len(seen) + 1)}"


def _numbered(spec: dict[str, Any], numbers: dict[str, dict[str, int]]) -> dict[str, Any]:
    def number(place: str, value: Any) -> Any:
        if not value or isinstance(value, int | float):
            return value
        seen = numbers.setdefault(place, {})
        return seen.setdefault(json.dumps(value, sort_keys=True), len(seen) + 1)

    spec = spec | {"mocks": number("mocks", spec["mocks"])}
    spec["tweaks"] = {
        tool: {name: number(f"{tool} {name}", value) for name, value in tweak.items() if value}
        for tool, tweak in spec["tweaks"].items()
    }
    for key, method in (
        ("options", STRATEGIES.get(spec["strategy"])),
        ("memory_options", MEMORIES.get(spec["memory"])),
    ):
        fields = method.options.model_json_schema()["properties"] if method else {}
        spec[key] = {
            name: value if value in fields.get(name, {}).get("enum", ()) else number(f"{key} {name}", value)
            for name, value in spec[key].items()
        }
    return spec
