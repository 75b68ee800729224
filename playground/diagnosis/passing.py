"""Finds a run of the same task that passed, and the changing call at which a failed run parts from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from playground.analysis.turns import turns_of
from playground.diagnosis.case import RUN_VERBS
from playground.diagnosis.terms import is_prose, keywords
from playground.formatting import one_line
from playground.runtime.tool_effects import words_of
from playground.scoring.arguments import compare_arguments, first_difference, same_value, shown
from playground.scoring.calls import Call, ToolEffects, calls_of, last_step, tool_key
from playground.service.checks import tool_effects
from storage import Store, secrets
from storage.findings import Finding
from storage.records import Run, Trace
from storage.records.checks import CheckResult

MAX_CANDIDATES = 20
"""Of the runs that passed and share the task's id or text, this many are looked at."""
MIN_SHARED_WORDS = 0.6
"""Two system prompts are versions of one if they share more than this part of their words."""
_CHECKS = ("expected", "expected_calls", "forbidden", "judge_rubric", "check_functions")
_INPUTS = ("earlier", "simulated_user", "files", "table", "documents", "passages")
SET_LABELS = ("task_set", "dataset", "domain")
"""The labels that name the set which a task is from."""


@dataclass(frozen=True)
class Parting:
    """Where a failed run first changes something other than a run of its task that passed."""

    passed: str
    """The id of the run that passed."""
    message: str
    step: int | None = None
    passed_step: int | None = None
    """The step of the changing call in each run. It is None for a run that has no such call."""
    difference: CheckResult | None = None
    """The same, as a failed check. None if the two made the same changes."""

    def repeats(self, finding: Finding) -> bool:
        """Whether the finding is about the same step, or the same fault with the same tool."""
        if finding.step == self.step or self.message in finding.message:
            return True
        check = self.difference
        return bool(check and (check.problem, tool_key(check.tool)) == (finding.kind, tool_key(finding.tool)))


def may_use_passing_run(run: Run) -> bool:
    """Whether the run's findings can depend on a run that passed. Expected calls are better evidence."""
    return run.correct is False and run.spec.get("expected_calls") is None


def passing_run(store: Store, run: Run) -> str | None:
    """Returns the id of the earliest run of this wrong run's task that passed."""
    if run.correct is not False or run.origin in ("explanation", "resend"):
        return None
    candidates = map(store.runs.read, store.runs.passed_alike(run.id, MAX_CANDIDATES))
    return next((other.id for other in candidates if _same_task(store, run, other)), None)


def _same_task(store: Store, run: Run, other: Run) -> bool:
    """Whether two runs with the same task id, or else the same opening words, were set the same task."""
    if any(_given(run, name) != _given(other, name) for name in (*_CHECKS, *_INPUTS)):
        return False
    if any(run.labels.get(name) != other.labels.get(name) for name in ("task_id", *SET_LABELS)):
        return False
    if not (run.imported or other.imported):
        return run.task == other.task
    if "task_id" not in run.labels:
        return _user_words(store, run) == _user_words(store, other)
    return run.source == other.source and _same_set(store, run, other)


def _same_set(store: Store, run: Run, other: Run) -> bool:
    """Every benchmark has a task 1, so something more than its id must show that the set is the same."""
    if run.spec.get("expected_calls") or "task_set" in run.labels:
        return True
    traces = store.trace(run.id), store.trace(other.id)
    if all(len(turns_of(trace)) < 2 for trace in traces):
        return run.task == other.task != ""
    # A simulated user opens each trial in other words, and different tasks in the same words.
    tools = [set(one.spec.get("tools") or ()) for one in (run, other)]
    if tools[0].isdisjoint(tools[1]) and min(map(len, tools)) > 1:
        return False
    prompts = list(map(_system_prompt, traces))
    if not any(prompts):
        return run.task == other.task or not run.labels.keys().isdisjoint(SET_LABELS)
    own, theirs = map(keywords, prompts)
    return prompts[0] == prompts[1] or len(own & theirs) > MIN_SHARED_WORDS * len(own | theirs)


def _given(run: Run, name: str) -> Any:
    """An empty list of expected calls is a check, where any other empty field is none."""
    return run.spec.get(name) if name == "expected_calls" else run.spec.get(name) or None


def _system_prompt(trace: Trace) -> str:
    return next((entry.message.content for entry in trace.entries if entry.part == "system"), "")


def _user_words(store: Store, run: Run) -> list[str]:
    """All that the user said up to the run's end. Different conversations often open alike."""
    earlier = [one.task for one in store.runs.thread(run) if one.created < run.created] if run.thread else []
    return [*earlier, *(turn.user for turn in turns_of(store.trace(run.id)))]


def parting(store: Store, trace: Trace, passed: str | None = None) -> Parting | None:
    """Compares a wrong run with a run of its task that passed. Returns None if there is no such run.

    A caller that has found that run can pass its id.
    """
    if not (passed := passed or passing_run(store, trace.run)):
        return None
    return compare_changes(trace, store.trace(passed), tool_effects(store, trace.run))


def compare_changes(trace: Trace, passed: Trace, effects: ToolEffects) -> Parting:
    """Finds the first change that only one of the two runs made or, failing that, made in another order."""
    own, theirs = (list(_changes(one, effects)) for one in (trace, passed))
    extra, lacking = [], list(theirs)
    for call in own:
        if twin := next((other for other in lacking if _same(call, other)), None):
            lacking.remove(twin)
        else:
            extra.append(call)
    check = CheckResult("call", "Changes what a run that passed did", False)
    mine, other = next(iter(extra), None), next(iter(lacking), None)
    if mine and (alike := [call for call in lacking if tool_key(call.name) == tool_key(mine.name)]):
        other = min(alike, key=lambda call: len(_differing(extra[0], call)))
        name = _differing(mine, other)[0]
        path, wanted, given = first_difference(name, _values(other)[name], (mine.arguments or {}).get(name))
        reason = (
            f"It called {mine.name} with {path} {one_line(shown(given), 100)} at {mine.place}. "
            f"A run of this task that passed gave {one_line(shown(wanted), 100)}."
        )
        rows = tuple(compare_arguments(_values(other), mine.arguments or {}))
        check = replace(check, problem="wrong-argument", argument=name, arguments=rows)
    elif mine:
        reason = f"It called {mine.name} at {mine.place}. A run of this task that passed "
        reason += f"called {other.name} instead." if other else "did not make that call."
        check = replace(check, problem="unexpected-call")
    elif other:
        given = ", ".join(f"{name}={shown(value)}" for name, value in _values(other).items())
        reason = (
            f"It never called {other.name}({one_line(given, 120)}), as a run of this task that passed did."
        )
        check = replace(check, problem="missing-call", arguments=tuple(compare_arguments(_values(other), {})))
    elif swapped := next((pair for pair in zip(own, theirs, strict=True) if not _same(*pair)), None):
        mine, other = swapped
        reason = f"A run of this task passed with the same changes, in another order from {mine.place} on."
        return Parting(passed.run.id, reason, mine.step, other.step)
    else:
        same = " It made the same changes." if own else ""
        return Parting(passed.run.id, f"A run of this task passed.{same}")
    reason, tool = secrets.hide(reason), (extra or lacking)[0].name
    step, passed_step = (one.step if one else None for one in (mine, other))
    check = replace(check, reason=reason, step=step or last_step(trace), tool=tool)
    return Parting(passed.run.id, reason, step, passed_step, check)


def _changes(trace: Trace, effects: ToolEffects) -> Iterator[Call]:
    """Yields the calls that changed something. Programs are left out, since no two are written alike."""
    for call in calls_of(trace):
        made = call.status in ("done", "no result")
        if made and effects.may_change(call.name) and RUN_VERBS.isdisjoint(words_of(call.name)):
            yield call


def _values(call: Call) -> dict[str, Any]:
    """A call's arguments without its prose, which a model words anew each time."""
    given = (call.arguments or {}).items()
    return {name: value for name, value in given if not (isinstance(value, str) and _is_free_text(value))}


def _is_free_text(text: str) -> bool:
    return is_prose(text) and len(text.split()) > 5


def _differing(call: Call, other: Call) -> list[str]:
    """The arguments that differ. Further fields in an object, on either side, are no difference."""
    given = call.arguments or {}
    return [
        name
        for name, value in _values(other).items()
        if same_value(value, given.get(name)) is False and same_value(given.get(name), value) is False
    ]


def _same(call: Call, other: Call) -> bool:
    return tool_key(call.name) == tool_key(other.name) and not _differing(call, other)
