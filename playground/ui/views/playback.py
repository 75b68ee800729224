"""The views of Present, which plays a run or a thread as moments: its task, its main steps, and its end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NotRequired, TypedDict

from playground import formatting
from playground.analysis import budget
from playground.analysis.graph import graph_views, main_view_index
from playground.analysis.playback import (
    Playback,
    answer_sources,
    caption,
    describe_cost,
    describe_outcome,
    qualifier,
    quoted,
)
from playground.analysis.threads import ThreadPlayback
from playground.analysis.turns import Turn, turns_of
from playground.formatting import one_line, plural
from playground.runtime.limits import Totals
from playground.service.registry import BUILT_IN_TOOLS
from playground.ui.figures import Figure
from playground.ui.figures.budget import BudgetFigures, budget_figures
from playground.ui.figures.graph import graph_figure
from playground.ui.views.conversation import ChatLine, TurnView, turn_views
from playground.ui.views.run import run_summary
from playground.ui.views.step import screenshot_of
from playground.ui.views.text import MarkdownPiece, markdown_pieces
from storage.findings import Finding
from storage.records import Question, Run, Trace, digest

PICTURE_PIXELS = 520
"""The page magnifies the picture to fill its pane, so its type is large on any screen."""
_SUMMED = (
    *("model_calls", "tool_calls", "input_tokens", "output_tokens"),
    *("seconds", "uncounted_calls", "unpriced_calls"),
)


class Moment(TypedDict):
    """One slide of Present. The first, which shows the task, has only the required keys."""

    kind: str
    caption: str
    totals: str
    scene: int
    """The number of steps that have been shown by now."""
    turn: NotRequired[int]
    """The index of the turn that starts here."""
    running: NotRequired[bool]
    steps: NotRequired[list[int]]
    where: NotRequired[str]
    quote: NotRequired[str]
    aside: NotRequired[str]


class ResultView(TypedDict):
    """How a run ended. It holds no text of any step but the answer."""

    outcome: str
    badge: str
    mark: bool | None
    sentence: str
    cost: str
    answer: list[MarkdownPiece]
    size: Literal["short", "brief", "long"]
    expected: str


class AnswerSource(TypedDict):
    step: int
    call: str
    passage: str


class ExplainedResult(ResultView):
    why: str
    """The cause of a failure."""


class EndingView(ExplainedResult):
    """The result, with the tool results that the answer came from."""

    sources: list[AnswerSource]
    unsourced: str


class PlaybackView(TypedDict):
    """A run as Present plays it."""

    id: str
    revision: int
    scenes: str
    """A hash that changes whenever the scenes would."""
    task: str
    label: str
    live: bool
    busy: bool
    activity: str | None
    question: Question | None
    askable: bool
    moments: list[Moment]
    turns: list[TurnView]
    """Empty unless it has several."""
    ending: EndingView | None


class SceneView(TypedDict):
    """The plots at one moment."""

    picture: Figure | None
    budget: BudgetFigures
    screenshot: NotRequired[str]
    """The latest one so far, which takes the picture's place."""


def playback_view(playback: ThreadPlayback, findings: Sequence[Finding] = ()) -> PlaybackView:
    run = playback.trace.run
    turns = [turns_of(part.trace) for part, _ in playback.parts]
    turns = turns if sum(map(len, turns)) > 1 else [[]]
    opening = "The conversation begins." if turns[0] else "The agent is given its task."
    moments: list[Moment] = [{"kind": "task", "caption": opening, "totals": "", "scene": 0}]
    views: list[TurnView] = []
    spent, dropped = Totals(), _dropped(playback.joined)
    for (part, offset), own in zip(playback.parts, turns, strict=True):
        before = moments[-1]
        for moment in _with_turns(_moments(part, spent, dropped, offset), own):
            moment["scene"] += before["scene"]
            moment["totals"] = moment["totals"] or before["totals"]
            if "steps" in moment:
                moment["steps"] = [offset + number for number in moment["steps"]]
            if "turn" in moment:
                moment["turn"] += len(views)
            moments.append(moment)
        for view in turn_views(part.trace, own):
            lines: list[ChatLine] = [line | {"step": offset + line["step"]} for line in view["lines"]]
            views.append(view | {"run": run.id, "lines": lines})
    return {
        "id": run.id,
        "revision": run.revision,
        "scenes": digest(run.status, [(step.id, step.status) for step in playback.trace.steps]),
        "task": next((turn.user for own in turns for turn in own if turn.user), run.task),
        "label": setting_text(run),
        "live": run.live,
        "busy": run.busy,
        "activity": run.activity,
        "question": run.question,
        "askable": run.repeatable and not run.spec.get("try_tool"),
        "moments": moments,
        "turns": views,
        "ending": None if run.live else thread_ending(playback, findings),
    }


def thread_ending(playback: ThreadPlayback, findings: Sequence[Finding]) -> EndingView:
    """Show how a thread ended, with the cost of all its runs. If the open run went wrong, that is shown."""
    trace, last = playback.trace, playback.parts[-1][0].trace
    stands_out = trace.run.correct is False or trace.run.unclear or trace.run.status != "finished"
    shown = trace if stands_out or last.run.live else last
    runs = [part.trace.run for part, _ in playback.parts]
    sums: dict[str, Any] = {name: sum(getattr(run, name) for run in runs) for name in _SUMMED}
    costs = [run.cost for run in runs if run.cost is not None]
    sums |= {"cost": sum(costs) if costs else None, "estimated": any(run.estimated for run in runs)}
    ending = ending_view(shown, findings if shown is trace else ())
    return ending | {"cost": describe_cost(replace(shown.run, **sums))}


def setting_text(run: Run) -> str:
    """Describe a run by its settings. Its name is not used, as that might give away the end."""
    brief = run_summary(run)
    forked = f"forked at step {run.forks[-1].step}" if run.forks else ""
    return " · ".join(filter(None, [brief["strategy"], brief["memory"], run.model, forked]))


def result_view(run: Run) -> ResultView:
    """Show how a run ended. A report of results only relies on this to quote no step but the answer."""
    kind, badge = formatting.outcome(run)
    length = len(run.answer or "")
    return {
        "outcome": kind,
        "badge": badge,
        "mark": run.mark,
        "sentence": describe_outcome(run),
        "cost": describe_cost(run),
        "answer": markdown_pieces(run.answer or ""),
        "size": "short" if length <= 24 else "brief" if length <= 140 else "long",
        "expected": one_line(formatting.accepted(run)) * (run.correct is False or run.unclear),
    }


def ending_view(trace: Trace, findings: Sequence[Finding]) -> EndingView:
    run = trace.run
    cause = next((one for one in findings if not one.recovered and not run.correct), None)
    why = f"Step {cause.step}: " * bool(cause.step) + cause.message if cause else run.error or ""
    unsourced = "No tool's result matches the answer." if run.tool_calls else "None: the agent used no tool."
    return {
        **result_view(run),
        "why": one_line(why, 400),
        "sources": [
            {"step": step, "call": call, "passage": passage} for step, call, passage in answer_sources(trace)
        ],
        "unsourced": unsourced * bool(run.answer),
    }


def _dropped(trace: Trace) -> dict[int, str]:
    return {
        call.step: f"{qualifier(call.estimated, False)}{call.dropped:,}"
        for call in budget.prompt_sizes(trace)
        if call.dropped
    }


def _moments(playback: Playback, spent: Totals, dropped: dict[int, str], offset: int) -> Iterator[Moment]:
    """Tell one run's steps, and add them to `spent`. `dropped` is by their numbers plus `offset`."""
    narrations = {name: tool.narration for name, tool in BUILT_IN_TOOLS.items()}
    for scene, step in enumerate(playback.told, 1):
        spent.add(step)
        totals = [
            plural(spent.model_calls, "model call"),
            plural(spent.tool_calls, "tool call"),
            f"{formatting.token_total(spent)} tokens" * bool(spent.input_tokens or spent.output_tokens),
            formatting.cost_total(spent) * bool(spent.cost),
        ]
        around = playback.around(step)
        sentence, quote = caption(step, bool(around) and not playback.trace.run.imported, narrations)
        if (question := playback.trace.run.question) and question.step == step.number and not question.tool:
            sentence = "The run is paused before this step."
        left_out = dropped.get(offset + step.number)
        yield {
            "kind": "failed" if step.error else step.kind,
            "scene": scene,
            "running": step.status == "running",
            "steps": [step.number, *(one.number for one in around[:8])],
            "where": one_line(formatting.headline(around[0])[0], 90) if around else "",
            "caption": sentence,
            "quote": quote,
            "aside": f"The model no longer saw {left_out} tokens of the earlier steps." if left_out else "",
            "totals": " · ".join(filter(None, totals)),
        }


def _with_turns(moments: Iterable[Moment], turns: Sequence[Turn]) -> Iterator[Moment]:
    """Put what the user said in each turn ahead of the first moment of that turn."""
    indices = {step.number: index for index, turn in enumerate(turns) for step in turn.steps}
    indices |= {turn.said_at: index for index, turn in enumerate(turns) if turn.said_at}
    begun, totals = -1, ""
    for moment in moments:
        if (index := indices.get(moment["steps"][0], -1)) > begun:
            begun, turn = index, turns[index]
            if turn.said_at or not turn.user:
                moment["turn"] = index
            else:
                said: Moment = {
                    "kind": "user",
                    "caption": "The user writes.",
                    "totals": totals,
                    "scene": moment["scene"] - 1,
                }
                yield said | {"turn": index, "quote": quoted(turn.user)}
        totals = moment["totals"]
        yield moment


def scene_view(thread: ThreadPlayback, index: int) -> SceneView:
    """Draw the plots at a moment, from what was known then, so that even an axis gives nothing away."""
    if len(thread.parts) > 1:  # Its conversation is shown in place of a picture.
        return {"picture": None, "budget": _budgets(thread.calls_after(index))}
    playback = thread.parts[0][0]
    told = playback.told
    trace = playback.after(index) if index <= len(told) else playback.trace
    found = graph_views(trace)
    around = playback.around(told[index - 1]) if 0 < index <= len(told) else []
    inner = [sheet for span in reversed(around) for sheet in found if sheet.within == span.number]
    graph = (inner[-1] if inner else found[main_view_index(found) or 0]).draw() if found else None
    return {
        "picture": graph_figure(graph, PICTURE_PIXELS) if graph and graph.boxes else None,
        "budget": _budgets(trace),
        "screenshot": next(filter(None, map(screenshot_of, reversed(told[:index]))), ""),
    }


def _budgets(trace: Trace) -> BudgetFigures:
    figures = budget_figures([budget.prompt_sizes(trace)])
    for figure in filter(None, figures):
        _compact(figure)
    return figures


def _compact(figure: Figure) -> None:
    """Adjust a plot for a pane that is only a few lines of large type high."""
    layout = figure["layout"]
    layout["margin"] |= {"t": 20, "b": 20}
    layout["xaxis"] |= {"title": None, "tickprefix": "step ", "nticks": 7}
    for note in layout.get("annotations", ()):
        note["yanchor"] = "bottom"
