"""Puts the differences between groups into sentences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from playground.analysis.statistics import (
    ALPHA,
    Bounds,
    Gap,
    Interval,
    success_rate,
    tasks_needed,
    unpaired_gaps,
)
from playground.formatting import plural
from playground.results.measures import Outcome, apart_from_memory
from playground.results.scores import score_statements
from playground.results.study import MAX_COMPARED, Study

SMALL_GAP = 0.05
"""Two settings count as level if the whole interval of their gap lies within this."""
MAX_RANGES_NAMED = 3
TARGET_GAP = 0.1
"""The gap for which the tasks needed are estimated, when the measured gap is below SMALL_GAP."""


@dataclass(frozen=True)
class Difference:
    ahead: int
    behind: int
    gap: Gap

    @classmethod
    def of(cls, a: int, b: int, gap: Gap) -> Self:
        return cls(a, b, gap) if gap.mean >= 0 else cls(b, a, gap.flipped())


def success_range(bounds: Bounds) -> Interval | None:
    """The success if every unclear run is wrong, and if every one is right. None if no run is unclear."""
    low, high = ([tally.share for tally in tasks.values()] for tasks in (bounds.low, bounds.high))
    return None if low == high else (fmean(low), fmean(high))


def either_way(shares: Interval) -> str:
    return " to ".join(map(percent, shares))


def percent(share: float) -> str:
    """Formats a share, and never rounds it to 100% or 0%."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def points(gap: float) -> str:
    return f"{abs(gap) * 100:.1f} points" if 0 < abs(gap) < 0.01 else plural(round(abs(gap) * 100), "point")


def span(interval: Interval, sign: str = "") -> str:
    return " to ".join(f"{round(end * 100):{sign}d}" for end in interval).replace("-", "−")


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def gap_sentence(ahead: str, behind: str, gap: Gap, comparisons: int) -> str:
    """Says whether one setting beats another, or what it would take to tell."""
    if not gap.tasks:
        return f"{ahead} and {behind} have no scored task in common, so they cannot be compared."
    allowed = f", allowing for {comparisons:,} comparisons" * (comparisons > 1)
    tasks = plural(gap.tasks, "task")
    evidence = f"(95% interval {span(gap.interval, '+')}; {chance(gap.p)}{allowed})"
    if gap.real:
        return f"{ahead} beats {behind} by {points(gap.mean)} on {tasks}: more than noise {evidence}."
    close = [max(map(abs, one.interval)) <= SMALL_GAP for one in (gap, *gap.extremes)]
    lead = f"leads {behind} by {points(gap.mean)}" if gap.mean else f"is level with {behind}"
    if all(close):
        return f"{ahead} and {behind} are within {points(SMALL_GAP)} of each other on {tasks} {evidence}."
    if close[0] or any(one.p < ALPHA for one in (gap, *gap.extremes)):
        return (
            f"Too many unclear runs to tell: {ahead} {lead} on {tasks} {evidence}, and settling them could "
            f"make the gap anything from {span(gap.range, '+')} points."
        )
    size = gap.mean if gap.mean >= SMALL_GAP else TARGET_GAP if gap.interval[1] > TARGET_GAP else SMALL_GAP
    # An exact test needs six tasks that differ, and more when there are many comparisons.
    least = (4 + (2 * comparisons).bit_length()) / size
    needed = max(tasks_needed(size, gap.deviation, comparisons), least, gap.tasks * 1.2)
    return (
        f"Too few tasks to tell: {ahead} {lead} on {tasks} {evidence}. "
        f"It would take about {float(f'{round(needed):.2g}'):,.0f} tasks to show a gap of {points(size)}."
    )


def conclusion(study: Study, ranked: Sequence[int], differences: Sequence[Difference]) -> list[str]:
    """Returns the study's statements, chief one first. `ranked` is the scored settings, best first."""
    if not (study.settings or study.experiment_id):
        return ["No run counts." if study.left_out else "No run matches."]
    names = [f"“{s.label}”" if " " in s.label and study.by_settings else s.label for s in study.settings]
    said, unclear = _ranking(study, names, ranked, differences), _unclear(study, names)
    if differences and not study.experiment_id:
        said = _with_headline(study, names, differences, said)
    if scores := score_statements(study, names, study.compared):
        said = [*said, *scores] if ranked else [*scores, said[0]]
    if not study.by_settings:
        said = [statement[0].upper() + statement[1:] for statement in said]
    if unclear and len(ranked) < 2:  # A lone rate must not be read without its range.
        said[0], unclear = f"{said[0]} {unclear}", ""
    runs = [trial.measures for trial in study.trials]
    if tried := sum(run.failed_check == "forbidden" for run in runs):
        said[0] += (
            f" {plural(tried, 'run')} {'is' if tried == 1 else 'are'} wrong for trying a forbidden tool."
        )
    if failed := sum(run.failed_check == "other" for run in runs):
        said[0] += f" {plural(failed, 'run')} failed a check on what the agent did."
    if stale := sum(run.stale_verdict for run in runs):
        said[0] += (
            f" {plural(stale, 'run')} tried a forbidden tool, but these verdicts are from before that made a "
            "run wrong. Score the runs again."
        )
    if len(ranked) > 1 and study.by_settings and study.memories_idle:
        said = _with_idle_memories(study, said)
    judged = sum(run.judged_by_model for run in runs)
    return [*said, *filter(None, [unclear, f"A model judged {plural(judged, 'run')}." * bool(judged)])]


def _with_headline(
    study: Study, names: Sequence[str], differences: Sequence[Difference], said: list[str]
) -> list[str]:
    """Puts the chief difference first, in plain words. Runs that people chose often differ in their tasks."""
    groups = sum(bool(study.tallies[group]) for group in study.compared)
    among = f" No gap among the {groups} {study.noun}s is clearer." * (groups > 2)
    if not (paired := [found for found in differences if found.gap.tasks]):
        return [_on_different_tasks(study, names, _widest(study, differences), len(differences)) + among]
    clearest = min(paired, key=lambda found: (found.gap.p, -found.gap.mean))
    top = next((found for found in paired if found.gap.real), clearest)
    ahead, behind, gap = top.ahead, top.behind, top.gap
    sizes = [len(study.tallies[side]) for side in (ahead, behind)]
    shared = study.tallies[ahead].keys() & study.tallies[behind].keys()
    first, second = (percent(fmean(study.tallies[i][task].share for task in shared)) for i in (ahead, behind))
    tasks = plural(gap.tasks, "task")
    where = f" on the {tasks} scored for both" * (max(sizes) > gap.tasks)
    if gap.real:
        verdict = f"With {tasks}, that is more than noise."
    elif gap.p < ALPHA:
        verdict = "Unclear runs could undo that gap."
    else:
        verdict = f"With {tasks}, {'that could be noise' if gap.mean else 'no difference shows'}."
    headline = f"{names[ahead]} scores {first} and {names[behind]} scores {second}{where}. {verdict}"
    headline += among * (not gap.real)
    apart = [_on_different_tasks(study, names, top, len(differences))] if 2 * gap.tasks < min(sizes) else []
    return [headline, *apart, *said]


def _widest(study: Study, differences: Sequence[Difference]) -> Difference:
    """Returns the pair whose gap over all their tasks is widest, for the sizes of the two groups."""
    shares = [fmean([tally.share for tally in tasks.values()] or [0]) for tasks in study.tallies]

    def width(pair: Difference) -> float:
        spread = sum(1 / len(study.tallies[side]) for side in (pair.ahead, pair.behind))
        return (shares[pair.ahead] - shares[pair.behind]) ** 2 / spread

    return max(differences, key=width)


def _on_different_tasks(study: Study, names: Sequence[str], pair: Difference, comparisons: int) -> str:
    """Compares two groups on all their tasks. That can rule out chance, but not easier tasks."""
    shares = {i: fmean(tally.share for tally in study.tallies[i].values()) for i in (pair.ahead, pair.behind)}
    ahead, behind = sorted(shares, key=lambda i: -shares[i])
    a, b = study.bounds[ahead], study.bounds[behind]
    tested = [unpaired_gaps([sides])[0] for sides in ((a.decided, b.decided), (a.low, b.high))]
    sure = all(gap.mean > 0 and gap.p * comparisons < ALPHA for gap in tested)
    verdict = (
        "That gap is too large for chance, but easier tasks could explain it."
        if sure
        else "That could be noise."
    )
    tasks = "over all their tasks, most of which differ" if pair.gap.tasks else "but with no task in common"
    return (
        f"{names[ahead]} scores {percent(shares[ahead])} and {names[behind]} scores "
        f"{percent(shares[behind])}, {tasks}. {verdict}"
    )


def _with_idle_memories(study: Study, said: list[str]) -> list[str]:
    """Adds that no prompt was trimmed, if memories were compared. It goes first if nothing else varies."""
    others = {apart_from_memory(setting.spec) for setting in study.settings}
    if len(others) == len(study.settings):
        return said
    idle = (
        "No memory left anything out of a prompt, so these runs do not compare memories or budgets. "
        "Give a budget that is smaller than the prompts."
    )
    return [idle, *said] if len(others) == 1 else [*said, idle]


def _unclear(study: Study, names: Sequence[str]) -> str:
    if not (count := sum(trial.measures.outcome == "unclear" for trial in study.trials)):
        return ""
    ranges = [(name, success_range(bounds)) for name, bounds in zip(names, study.bounds, strict=True)]
    each = [
        f"{name if study.by else 'they'} could score {either_way(shares)}"
        for name, shares in ranges
        if shares
    ]
    listed = "the table shows what each row could score" if each[MAX_RANGES_NAMED:] else " and ".join(each)
    return f"{plural(count, 'run')} {'is' if count == 1 else 'are'} unclear, so {listed}."


def _ranking(
    study: Study, names: Sequence[str], ranked: Sequence[int], differences: Sequence[Difference]
) -> list[str]:
    if not ranked and any(study.tallies):
        return ["No run that has the label has a verdict."]
    if not ranked:
        outcomes = {trial.measures.outcome for trial in study.trials}
        if outcomes == {"not_run"}:
            return [
                "No run could start.",
                "Raise the budget or the limits, which leave no room for a prompt.",
            ]
        if "unscored" in outcomes and "unclear" not in outcomes:
            return ["No run has a verdict.", "Give the tasks expected answers, or mark runs right or wrong."]
        return ["No run is right or wrong yet." if "unclear" in outcomes else "No run has been scored yet."]
    if len(ranked) == 1:
        tasks = list(study.tallies[ranked[0]].values())
        share, interval = success_rate(tasks)
        score = f"{percent(share or 0)} on {plural(len(tasks), 'task')} (95% interval {span(interval)}%)"
        subject = f"{names[ranked[0]]} scores" if study.by else "These runs score"
        return [f"{subject} {score}."] + [f"No other {study.noun} has a verdict."] * (len(study.compared) > 1)
    if not (paired := [found for found in differences if found.gap.tasks]):
        return [f"The {study.noun}s have no scored task in common, so they cannot be compared."]

    def said(found: Difference) -> str:
        return gap_sentence(names[found.ahead], names[found.behind], found.gap, len(paired))

    top, real = paired[0], [found for found in paired if found.gap.real]
    if not real:
        surely = "surely " * any(found.gap.extremes for found in paired)
        return [said(top)] + [f"No other pair {surely}differs by more than noise."] * (len(paired) > 1)
    others = [names[found.behind] for found in real[1:] if found.ahead == real[0].ahead]
    listed = plural(len(others), f"other {study.noun}") if len(others) > 2 else " and ".join(others)
    return [said(real[0])] + [f"It also beats {listed}."] * bool(others) + [said(top)] * (not top.gap.real)


def left_out(study: Study, outcomes: Counter[Outcome], unpaired: int) -> str:
    counts = {
        "unclear": outcomes["unclear"],
        "unscored": outcomes["unscored"],
        "whose budget or limits left no room for a prompt": outcomes["not_run"],
        "ended by a fault": outcomes["fault"],
        "unfinished": outcomes["unfinished"],
    }
    listed = ", ".join(f"{plural(count, 'run')} {words}" for words, count in counts.items() if count)
    mixed = " and ".join(f"“{study.settings[i].label}”" for i in sorted(study.uncompared))
    parts = [
        listed and f"Not counted as right or wrong: {listed}.",
        unpaired and f"Left out of the differences: {plural(unpaired, 'unpaired run')}.",
        mixed and f"Not compared with the rest: {mixed}.",
        len(study.settings) - len(study.uncompared) > MAX_COMPARED
        and f"Only the {MAX_COMPARED} largest groups are compared.",
        study.left_out,
    ]
    return " ".join(str(part) for part in parts if part)
