"""Says which strategy, memory, model and budget won, each with the other settings held equal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from playground.analysis.statistics import ALPHA, Bounds, Gap, Tally, bounded_gaps
from playground.formatting import plural
from playground.results.measures import settings_of
from playground.results.sentences import gap_sentence, points
from playground.results.study import Study
from playground.service.registry import STRATEGIES
from playground.service.setting_names import setting_phrase
from playground.service.specs import UNKNOWN
from storage.records import digest

_FIELDS = {
    "strategy": ("strategy", "options"),
    "memory": ("memory", "memory_options"),
    "model": ("model", "base_url"),
    "budget": ("budget",),
}
"""For each factor, the fields of a spec that change along with it."""
_Spec = dict[str, Any]


class Winner(NamedTuple):
    """The outcome for one factor, such as the memory."""

    factor: str
    verdict: str
    reason: str
    won: bool = False
    evidence: str = ""
    """The interval and test behind the verdict."""


def winners(study: Study) -> list[Winner]:
    """Returns an outcome for the strategy and the memory, and for the model and budget if they vary."""
    if len(study.settings) < 2 or not study.by_settings or len(study.compared) < len(study.settings):
        return []
    specs = [settings_of(setting.spec) for setting in study.settings]
    return [
        _winner(study, specs, factor)
        for factor in _FIELDS
        if len(values := {spec[factor] for spec in specs}) > 1
        or (factor in ("strategy", "memory") and UNKNOWN not in values)
    ]


def _winner(study: Study, specs: list[_Spec], factor: str) -> Winner:
    values = list(dict.fromkeys(spec[factor] for spec in specs))
    names = {value: setting_phrase(factor, value, {}) for value in values}
    if len(set(names.values())) < len(values):
        names = {value: str(value) for value in values}
    if len(values) == 1:
        return Winner(factor, "Not compared", f"Every setting has {names[values[0]]}.")
    of_memory = factor in ("memory", "budget")
    if of_memory and study.trials and study.memories_idle:
        return Winner(factor, "Cannot tell", "No memory left anything out of a prompt.")
    groups: dict[Any, list[int]] = {value: [] for value in values}
    for index, spec in enumerate(specs):
        if not of_memory or _uses(spec, "uses_memory"):
            groups[spec[factor]].append(index)
    pairs = list(combinations(values, 2))
    matches = [_matches(specs, factor, groups[a], groups[b]) for a, b in pairs]
    if not any(matches):
        return Winner(factor, "Cannot tell", f"No two settings differ in the {factor} alone.")
    gaps: dict[Any, dict[Any, Gap]] = defaultdict(dict)
    for (a, b), gap in zip(pairs, bounded_gaps([_pooled(study, match) for match in matches]), strict=True):
        if gap.tasks:
            gaps[a][b], gaps[b][a] = gap, gap.flipped()
    if not gaps:
        return Winner(factor, "Cannot tell", "They have no scored task in common.")
    found = _verdict(factor, names, gaps)
    used = {index for match in matches for a, b in match for index in a + b}
    for value, indices in groups.items():
        variants = {digest([specs[i].get(name) for name in _FIELDS[factor]]) for i in used & set(indices)}
        if len(variants) > 1:
            averaged = f"{names[value]} counts as the mean of its {len(variants)} variants."
            found = found._replace(reason=f"{found.reason} {averaged}")
    return found


def _verdict(factor: str, names: dict[Any, str], gaps: dict[Any, dict[Any, Gap]]) -> Winner:
    """The leader is the value whose worst gap is best. It has won only if it surely beats every other."""
    leader = max(gaps, key=lambda value: min(gap.mean for gap in gaps[value].values()))
    own, name = gaps[leader], names[leader]
    beaten = [value for value, gap in own.items() if gap.real and gap.mean > 0]
    rival = min(own, key=lambda value: (value in beaten, own[value].mean))
    gap, other = own[rival], names[rival]
    ahead, behind, forward = (name, other, gap) if gap.mean >= 0 else (other, name, gap.flipped())
    evidence = gap_sentence(ahead, behind, forward, sum(map(len, gaps.values())) // 2)
    lead = f"leads {behind} by {points(gap.mean)}" if gap.mean else f"is level with {behind}"
    reason = f"{ahead} {lead} on {plural(gap.tasks, 'task')}"
    if gap.real:
        reason += ", which is more than noise."
    elif gap.p < ALPHA:
        reason += ", but unclear runs could undo that."
    else:
        reason += ", which could be noise." if gap.mean else "."
    if beaten and rival not in beaten:
        reason += f" {name} does beat {' and '.join(names[value] for value in beaten)}."
    if missing := [names[value] for value in names if value != leader and value not in own]:
        reason += f" {name} cannot be compared with {' or '.join(missing)}."
    won = len(beaten) == len(names) - 1
    return Winner(factor, f"{name} won" if won else "No clear winner", reason, won, evidence)


def _uses(spec: _Spec, what: str) -> bool:
    return bool(getattr(STRATEGIES.get(spec["strategy"]), what, True))


def _matches(
    specs: list[_Spec], factor: str, first: list[int], second: list[int]
) -> list[tuple[list[int], list[int]]]:
    """Groups the settings of two values of a factor, so that nothing else differs within a group."""
    ignored = set(_FIELDS[factor])
    if factor == "strategy" and not all(_uses(specs[index], "uses_tools") for index in first + second):
        ignored.add("tools")
    groups: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, indices in enumerate((first, second)):
        for index in indices:
            rest = {name: value for name, value in specs[index].items() if name not in ignored}
            groups[digest(rest)][side].append(index)
    return [group for group in groups.values() if all(group)]


def _pooled(study: Study, matches: list[tuple[list[int], list[int]]]) -> tuple[Bounds, Bounds]:
    """Gives each side one share for each task: its mean over the groups in which both sides have the task.

    The task stays the unit, so more settings do not pass for more evidence.
    """
    sides: tuple[list[dict[int, Tally]], list[dict[int, Tally]]] = ([], [])
    for layer in range(len(Bounds._fields)):
        both = []
        for match in matches:
            a, b = (_mean([study.bounds[index][layer] for index in indices]) for indices in match)
            both.append(
                ({task: a[task] for task in a if task in b}, {task: b[task] for task in b if task in a})
            )
        for side, layers in enumerate(sides):
            layers.append(_mean([pair[side] for pair in both]))
    return Bounds(*sides[0]), Bounds(*sides[1])


def _mean(tallies: Sequence[Mapping[int, Tally]]) -> dict[int, Tally]:
    """Averages each task's shares. It is exact, so that equal shares stay a tie."""
    if len(tallies) == 1:
        return dict(tallies[0])
    sums: dict[int, list[int]] = defaultdict(lambda: [0, 1, 0])
    for tasks in tallies:
        for task, tally in tasks.items():
            hits, runs, count = sums[task]
            sums[task] = [hits * tally.runs + tally.hits * runs, runs * tally.runs, count + 1]
    return {task: Tally(hits, runs * count) for task, (hits, runs, count) in sums.items()}
