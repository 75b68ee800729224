"""A run as the page shows it: its header, its rows, its plots and the sheets of its plan pane."""

from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict

from playground import formatting
from playground.analysis import budget
from playground.analysis.budget import span_totals
from playground.analysis.graph import GraphView, graph_views, main_view_index
from playground.analysis.runs import opening_step, without_folded_spans, workspace
from playground.analysis.threads import is_long, joinable_traces, joined_traces, said_before, thread_runs
from playground.analysis.turns import turns_of
from playground.diagnosis.findings import KINDS, stored_findings
from playground.errors import UsageError
from playground.formatting import CLIP
from playground.runtime.limits import Totals
from playground.service.registry import MEMORIES, STRATEGIES, Method, Registry, trims
from playground.service.specs import read_spec
from playground.ui.figures import Figure
from playground.ui.figures.budget import BudgetFigures, budget_figures
from playground.ui.figures.graph import graph_figure, graph_key, is_large
from playground.ui.views.agents import ProgramView, parallel_calls, program_view
from playground.ui.views.checks import ChecksView, checks_view
from playground.ui.views.debug import FindingView, finding_view
from playground.ui.views.labels import LabelView, label_views
from storage import Store
from storage.findings import Finding
from storage.records import Question, Run, Step, ToolDetail, Trace, digest

MAX_CALLS_AT_ONCE = 400
"""A run with more calls than this opens on a partial view, while the rest is read."""
PARTIAL_RADIUS = 100
"""The number of steps on either side of the open one that a partial view holds."""


class RunSummary(TypedDict):
    """What every list, header and table shows of a run."""

    id: str
    created: float
    live: bool
    outcome: str
    badge: str
    reason: str
    mark: bool | None
    starred: bool
    name: str
    note: str
    task: str
    answer: str
    error: str
    origin: str
    lineage: str
    finding: str
    caveats: list[str]
    model: str
    strategy: str
    memory: str
    repeatable: bool
    calls: int
    tokens: str
    cost: str
    seconds: str


class RunHeader(RunSummary):
    """What the header of an open run shows, and which actions it offers."""

    expected: str | None
    accepted: str
    totals: list[str]
    activity: str | None
    progress: float | None
    traceback: str | None
    findings: list[FindingView]
    resumable: bool
    forkable: bool
    imported: bool
    headed_by_task: bool
    """True where the last reply says little about the run: in a log, or an imported conversation."""
    parent: str | None
    gap: str
    score_note: str
    labels: list[LabelView]
    cause: int | None
    remarks: dict[int, str]
    question: Question | None
    earlier: list[str]
    continuable: bool
    files: bool
    branches: bool
    program: ProgramView | None


class StepRow(TypedDict):
    """One step in a list of steps."""

    number: int
    depth: int
    kind: str
    status: str
    did: str
    result: str
    untrusted: bool
    reused: bool
    edited: bool
    warning: str
    tokens: str
    time: str
    started: float | None
    ended: float | None
    finding: str | None


class RunRow(StepRow):
    remark: str | None
    said: str
    """What the user said just before it, in a run of several turns."""
    parallel: str | None
    """Set on an own agent's model calls that were under way together."""


class Meter(TypedDict):
    """One of a run's totals, and the share of its limit that it has used."""

    name: str
    text: str
    share: float | None


class SheetEntry(TypedDict):
    caption: str
    step: int
    within: int | None
    kind: str


class SheetView(TypedDict):
    """One picture of the plan pane, drawn."""

    figure: Figure
    large: bool
    boxes: int
    key: list[str]
    """What the signs in it mean."""


class SheetsView(TypedDict):
    """A list of all the pictures of the plan pane, and the main one drawn."""

    all: list[SheetEntry]
    main: int | None
    drawn: SheetView | None


class RunView(TypedDict):
    """An open run."""

    revision: int
    run: RunHeader
    others: int
    """The number of steps that are folded away."""
    focus: int | None
    rows: list[RunRow]
    conversation: bool
    """Whether it opens on the Conversation view."""
    thread: list[str]
    """The ids of the runs that its conversation and its plots cover."""
    checks: ChecksView
    trimming: str
    meters: list[Meter]
    plots: str
    """A hash that changes whenever the plots would."""
    budget: NotRequired[BudgetFigures]
    sheets: NotRequired[SheetsView]
    loading: NotRequired[str]


def sheets_view(trace: Trace, pixels: int) -> SheetsView:
    """List the pictures of the plan pane, and draw the main one."""
    found = graph_views(trace)
    main = main_view_index(found)
    return {
        "all": [
            {"caption": sheet.caption, "step": sheet.step, "within": sheet.within, "kind": sheet.kind}
            for sheet in found
        ],
        "main": main,
        "drawn": None if main is None else draw_sheet(found[main], pixels, None),
    }


def sheet_view(trace: Trace, index: int, pixels: int, whole: bool | None) -> SheetView:
    if index >= len(found := graph_views(trace)):
        raise UsageError("This run has no such picture.")
    return draw_sheet(found[index], pixels, whole)


def draw_sheet(sheet: GraphView, pixels: int, whole: bool | None) -> SheetView:
    graph = sheet.draw()
    return {
        "figure": graph_figure(graph, pixels, whole),
        "large": is_large(graph),
        "boxes": len(graph.boxes),
        "key": graph_key(graph),
    }


def method_label(registry: Registry[Method], name: str) -> str:
    """Return a strategy's or memory's label, or its name if this process does not have it."""
    return registry[name].label if name in registry else name


def run_summary(run: Run, length: int = 300, findings: Sequence[Finding] = ()) -> RunSummary:
    """Summarise a run, with its texts cut to `length` characters."""
    outcome, badge = formatting.outcome(run)
    memory = method_label(MEMORIES, run.spec["memory"])
    return {
        "id": run.id,
        "created": run.created,
        "live": run.live,
        "outcome": outcome,
        "badge": badge,
        "reason": _clipped(formatting.reason(run), length),
        "mark": run.mark,
        "starred": run.starred,
        "name": run.name,
        "note": run.note,
        "task": _clipped(run.task, length),
        "answer": _clipped(run.answer or "", length),
        "error": _clipped(run.error or "", length),
        "origin": run.origin,
        "lineage": formatting.lineage(run),
        "finding": _first_finding(findings),
        "caveats": formatting.caveats(run),
        "model": run.model,
        "strategy": _strategy_label(run),
        "memory": (f"{memory}, {run.spec['budget']:,}" if run.spec["budget"] else memory) * run.repeatable,
        "repeatable": run.repeatable,
        "calls": run.model_calls,
        "tokens": formatting.token_total(run),
        "cost": formatting.cost_total(run) if run.cost else "",
        "seconds": formatting.run_time(run),
    }


def finding_labels(findings: Sequence[Finding]) -> dict[int, str]:
    """Map each step that has findings to the label of its first."""
    return {finding.step: KINDS[finding.kind] for finding in reversed(findings)}


def _first_finding(findings: Sequence[Finding]) -> str:
    if not findings:
        return ""
    first, more = findings[0], len(findings) - 1
    return f"Step {first.step}: " * bool(first.step) + KINDS[first.kind] + f", and {more} more" * bool(more)


def _strategy_label(run: Run) -> str:
    if not run.repeatable:
        return run.source or ("One call" if run.origin == "resend" else "An opinion")
    return "A tool alone" if run.spec.get("try_tool") else method_label(STRATEGIES, run.spec["strategy"])


def step_row(
    step: Step, depth: int, dropped: str, finding: str | None, inside: Totals | None = None
) -> StepRow:
    """Build a step's row. `inside` holds the totals of the calls that are nested in it."""
    did, result = formatting.headline(step)
    warnings = [flag.message for flag in step.flags if flag.kind != "edited"] + (
        [f"{dropped} tokens were left out."] if dropped else []
    )
    return {
        "number": step.number,
        "depth": depth,
        "kind": step.kind,
        "status": step.status,
        "did": did,
        "result": result,
        "untrusted": isinstance(step.detail, ToolDetail) and step.detail.untrusted,
        "reused": step.reused,
        "edited": any(flag.kind == "edited" for flag in step.flags),
        "warning": " ".join(warnings),
        "tokens": formatting.call_tokens(step)
        or (f"{formatting.token_total(inside)} in all" if inside else ""),
        "time": formatting.step_time(step),
        "started": step.started,
        "ended": step.ended,
        "finding": finding,
    }


def run_view(
    whole: Trace,
    pixels: int | None,
    known_plots: str = "",
    findings: Sequence[Finding] = (),
    unfolded: bool = False,
    store: Store | None = None,
    thread: Sequence[Trace] = (),
) -> RunView:
    """Build the view of an open run.

    The plots are left out if `pixels` is None, or if `known_plots` shows that the page has them already, as
    it does while a reply streams. The token budget spans the run's `thread`, which a `store` also gives.
    """
    trace = without_folded_spans(whole)
    listed = (
        sorted(whole.steps, key=lambda step: step.started or 0)
        if unfolded and trace is not whole
        else trace.steps
    )
    run, turns = trace.run, turns_of(trace) if trace.entries else []
    runs = thread_runs(store, run) if store else [one.run for one in thread or [trace]]
    others = [one.revision for one in runs if one.id != run.id]
    thread = joinable_traces(store, trace, CLIP) if store and pixels else thread
    ids = [one.run.id for one in thread] if thread and not is_long(runs) else [one.id for one in runs]
    calls = budget.prompt_sizes(joined_traces(thread, trace)) if pixels else []
    said, turn_count = said_before(turns), max(len(turns), len(run.spec.get("earlier", ())) + 1)
    dropped = {
        call.step: formatting.marked(f"{call.dropped:,}", call.estimated)
        for call in calls
        if call.dropped and not run.logged  # There one step says so, for all the calls after it.
    }
    inside = span_totals(trace)
    marks, parallel = finding_labels(findings), parallel_calls(trace)
    states = [(step.number, step.status, step.id) for step in trace.steps]
    plots = digest(run.status, pixels, ids, others, states)
    view: RunView = {
        "revision": run.revision,
        "run": {
            **run_summary(run, 100_000),
            "expected": run.spec["expected"],
            "accepted": formatting.accepted(run),
            "totals": [formatting.plural(turn_count, "turn")] * (turn_count > 1) + formatting.totals(run),
            "activity": run.activity,
            "progress": run.progress,
            "traceback": run.traceback,
            "findings": [finding_view(finding, run) for finding in findings],
            "resumable": run.resumable,
            "forkable": run.imported or (run.repeatable and not run.live),
            "imported": run.imported,
            "headed_by_task": run.logged or (run.imported and len(turns) > 1 and not run.spec["expected"]),
            "parent": run.parent_id,
            "gap": run.gap,
            "score_note": formatting.score_note(run),
            "labels": label_views(run, store),
            "cause": run.cause,
            "remarks": run.remarks,
            "question": run.question,
            "earlier": run.spec.get("earlier", []),
            "continuable": run.continuable,
            "files": bool(run.spec.get("files") or workspace(trace)[1]),
            "branches": bool(inside) or any(getattr(step.detail, "agent", None) for step in trace.steps),
            "program": program_view(trace),
        },
        "others": len(whole.steps) - len(trace.steps),
        "focus": run.question.step if run.question else opening_step(trace, findings),
        "rows": [
            {
                **step_row(
                    step, depth, dropped.get(step.number, ""), marks.get(step.number), inside.get(step.number)
                ),
                "remark": run.remarks.get(step.number),
                "said": formatting.one_line(said.get(step.number, ""), CLIP),
                "parallel": parallel.get(step.number),
            }
            for step, depth in formatting.in_tree_order(listed)
        ],
        "conversation": turn_count > 1 or len(ids) > 1,
        "thread": ids,
        "trimming": budget.describe_trimming(trace, calls, trims(run.spec["memory"]))
        + (" Parts are estimates." * any(c.estimated for c in calls)),
        "checks": checks_view(trace, store),
        "meters": _meters(run),
        "plots": plots,
    }
    if pixels and plots != known_plots:
        view["budget"] = budget_figures([calls])
        view["sheets"] = sheets_view(trace, pixels)
    return view


def partial_run_view(store: Store, run: Run, step: int) -> RunView:
    """Build the view that a long run opens on: only the rows near `step`, or near its focus if that is 0."""
    found = stored_findings(store, run) or ()
    steps = store.steps.around(
        run.id, step or opening_step(Trace(run, (), (), {}), found) or 0, PARTIAL_RADIUS, CLIP
    )
    calls = f"{run.model_calls + run.tool_calls:,} calls"
    view = run_view(Trace(run, tuple(steps), (), {}), None, findings=found)
    return {**view, "revision": -1, "others": 0, "loading": f"Loading all {calls}…"}


def _meters(run: Run) -> list[Meter]:
    """Measure the run's totals against its limits."""
    limits = read_spec(run.spec).all_limits.model_dump()
    meters: list[tuple[str, float, str, float | None, Callable[[float], str]]] = [
        ("calls", run.model_calls, str(run.model_calls), limits["model_calls"], "{:,}".format),
        (
            "tokens",
            run.input_tokens + run.output_tokens,
            formatting.token_total(run),
            limits["tokens"],
            "{:,}".format,
        ),
        ("time", run.seconds, formatting.run_time(run), limits["seconds"], formatting.duration),
    ]
    if run.cost or limits["cost"]:
        meters.append(("cost", run.cost or 0, formatting.cost_total(run), limits["cost"], formatting.money))
    return [
        {"name": name, "text": f"{text} of {show(limit)}" if limit else text, "share": limit and used / limit}
        for name, used, text, limit, show in meters
    ]


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
