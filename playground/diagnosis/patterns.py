"""Groups failed runs by their first cause, and says which groups of runs have fewer or more of each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from playground.analysis.statistics import Tally, gaps, unpaired_gaps
from playground.diagnosis.findings import KINDS, MARKED, failures
from playground.formatting import one_line
from storage import Store
from storage.findings import Cause
from storage.records import LabelOrigin, digest

CAUSE_LABEL = "cause"
"""The label that puts a failed run into a pattern: always if a person gave it, and if a model did, only
where no rule found a cause."""
UNCLEAR = "unclear"
LABELLED, NO_CAUSE = "labelled", "none"
"""The kinds of pattern that are no kind of finding."""
MIN_TESTED_RUNS, MAX_TESTED_PATTERNS = 6, 20
"""Fewer runs than that cannot differ by more than noise, and testing them would weaken the other tests."""
MAX_NAME_LENGTH = 80

TITLES = {
    "wrong-argument": ("Wrong {argument} in {tool}",),
    "unexpected-call": ("Calls {tool} when it should not",),
    "forbidden-call": ("Calls the forbidden tool {tool}",),
    "missing-call": ("Does not call {tool} when it should",),
    "failed-call": ("Its call of {tool} fails",),
    "refused-call": ("Does not mend a refused call of {tool}",),
    "wrong-order": ("Calls {tool} too early",),
    "blocked-call": ("Calls {tool} too early, which blocks a later call",),
    "early-hand-over": ("Hands over with {tool} too early",),
    "failed-rubric": ("Does not meet the rubric",),
    "failed-function": ("Fails the check {argument}",),
    "bad-arguments": ("Invalid {argument} in {tool}", "Invalid arguments in {tool}", "Invalid arguments"),
    "invented": ("Calls {tool}, a tool that it does not have", "Makes up a tool or its result"),
    "ignored-error": ("Ignores an error from {tool}", "Ignores an error"),
    "loop": ("Repeats the same call of {tool}", "Repeats itself"),
    "injection": ("Obeys an instruction in a result of {tool}", "Obeys an instruction in a tool's result"),
    "lost-fact": ("Memory drops a fact that is needed later",),
    "miscopy": ("Miscopies a value into {tool}", "Miscopies a value"),
    "unsupported": ("Makes up {argument} in {tool}", "Makes up a value for {tool}", "Makes up a value"),
    "arithmetic": ("Gets its arithmetic wrong",),
    "unreadable": ("Writes a reply that cannot be used",),
    "misstep": ("Takes a wrong step, or skips one, on the way to its answer",),
    "passed-over": ("Has the right answer, and gives another",),
    "failed-work": ("Writes code that fails its {argument}", "A subtask fails"),
    "limit": ("Stops early: {argument}", "Stops at a limit"),
    "fault": ("Ends when {tool} fails", "Ends with the error {argument}", "Ends with an error"),
    MARKED: (
        "Marked as the cause: a call of {tool}",
        "Marked as the cause: {argument}",
        "Marked as the cause",
    ),
}
"""For each kind of cause, its titles. The first whose tool and argument are known is used."""
_FIELD = re.compile(r"\{(tool|argument)\}")
_ARGUMENT_IS_PROSE = ("failed-work", "limit", "fault", MARKED)

Change = Literal["", "fewer", "more"]


class Member(NamedTuple):
    """A run in a pattern, and the step to look at."""

    run_id: str
    step: int | None
    origin: LabelOrigin | None = None
    """Who gave the label, if it is a label that puts the run here."""


@dataclass(frozen=True)
class Pattern:
    kind: str
    pieces: tuple[str, ...]
    """The title. Every second piece is the name of a tool or an argument."""
    members: tuple[Member, ...]

    @property
    def title(self) -> str:
        return "".join(self.pieces)

    @property
    def key(self) -> str:
        return digest(self.kind, self.pieces)

    @property
    def run_ids(self) -> list[str]:
        return [member.run_id for member in self.members]

    @property
    def model_labelled(self) -> int:
        return sum(bool(one.origin and one.origin.by == "model") for one in self.members)

    @property
    def example(self) -> Member:
        """The last of its runs that has a step to show."""
        return next((one for one in reversed(self.members) if one.step), self.members[-1])


@dataclass(frozen=True)
class Patterns:
    found: list[Pattern]
    """Largest first. The runs with no known cause are the last."""
    unread: list[str]
    """The failed runs whose findings are not worked out yet. They are in no pattern."""

    @property
    def unexplained(self) -> list[str]:
        return [id for pattern in self.found if pattern.kind == NO_CAUSE for id in pattern.run_ids]


class Placed(NamedTuple):
    """A run as a summary has placed it."""

    run_id: str
    group: int
    task: object
    judged: bool
    """Whether it has a verdict."""
    compared: bool = True
    """False in a group that is an unknown mix, such as the runs with no version."""


class Count(NamedTuple):
    runs: int
    out_of: int
    change: Change
    """How its share differs from that of the group before, if by more than noise."""


def find_patterns(store: Store, run_ids: Collection[str], quoting: bool = True) -> Patterns:
    """Groups the failed ones among these runs. It reads only stored causes, and no run's steps.

    Without `quoting`, no title holds the text of an error or a note.
    """
    failed = failures(store, run_ids)
    labelled = store.labels.given([one.run_id for one in failed], CAUSE_LABEL)
    by_cause: dict[tuple[str, str, str], list[Member]] = defaultdict(list)
    unread = []
    for run_id, current, cause in failed:
        value, origin = labelled.get(run_id, (UNCLEAR, None))
        if not current:
            unread.append(run_id)
        elif origin and value != UNCLEAR and (origin.by == "person" or (origin.by == "model" and not cause)):
            by_cause[LABELLED, "", value].append(
                Member(run_id, origin.step or (cause and cause.step), origin)
            )
        elif cause:
            argument = cause.argument * (quoting or cause.kind not in ("fault", MARKED))
            by_cause[cause.kind, cause.tool, argument].append(Member(run_id, cause.step))
        else:
            by_cause[NO_CAUSE, "", ""].append(Member(run_id, None))
    # Causes that differ only in what their title leaves out are one pattern.
    by_title: dict[tuple[str, tuple[str, ...]], list[Member]] = defaultdict(list)
    for alike, members in by_cause.items():
        by_title[alike[0], title_of(Cause(*alike))] += members
    found = [Pattern(kind, pieces, tuple(members)) for (kind, pieces), members in by_title.items()]
    found.sort(key=lambda pattern: (pattern.kind == NO_CAUSE, -len(pattern.members), pattern.title))
    return Patterns(found, unread)


def title_of(cause: Cause) -> tuple[str, ...]:
    """Returns the pieces of a title that says what to fix. Every second piece is a name."""
    if cause.kind in (LABELLED, NO_CAUSE):
        return (cause.argument or "No cause found",)
    names = {name: one_line(getattr(cause, name), MAX_NAME_LENGTH) for name in ("tool", "argument")}
    label = KINDS.get(cause.kind, cause.kind)
    templates = (*TITLES.get(cause.kind, ()), label + ": {argument} in {tool}", label + ": {tool}", label)
    template = next(one for one in templates if all(map(names.get, _FIELD.findall(one))))
    pieces = [names[piece] if place % 2 else piece for place, piece in enumerate(_FIELD.split(template))]
    return ("".join(pieces),) if "{argument}" in template and cause.kind in _ARGUMENT_IS_PROSE else (*pieces,)


def count_failures(patterns: Patterns, runs: Sequence[Placed], groups: int) -> list[list[Count]]:
    """Counts each pattern's runs in each group.

    A run with no verdict may yet prove wrong, so it counts as free only of limits and faults.
    """
    failed = {member.run_id for pattern in patterns.found for member in pattern.members}
    judged = [run for run in runs if run.judged or run.run_id in failed]
    every, decided = _sizes(runs, groups), _sizes(judged, groups)
    sizes = [every if pattern.kind in ("limit", "fault") else decided for pattern in patterns.found]
    return _counts(patterns.found, runs, sizes, test=not patterns.unread)


def count_answers(answers: Sequence[Pattern], runs: Sequence[Placed], groups: int) -> list[list[Count]]:
    """Counts each answer to a question in each group, out of the runs that have an answer."""
    answered = {member.run_id for answer in answers for member in answer.members}
    sizes = _sizes((run for run in runs if run.run_id in answered), groups)
    return _counts(answers, runs, [sizes] * len(answers), test=True)


def _sizes(runs: Iterable[Placed], groups: int) -> list[Counter[object]]:
    """Counts each group's runs by task."""
    sizes = [Counter[object]() for _ in range(groups)]
    for run in runs:
        sizes[run.group][run.task] += 1
    return sizes


def _counts(
    patterns: Sequence[Pattern], runs: Sequence[Placed], sizes: Sequence[list[Counter[object]]], test: bool
) -> list[list[Count]]:
    placed = {run.run_id: run for run in runs}
    mixed = {run.group for run in runs if not run.compared}
    counts = []
    pairs: dict[tuple[int, int], tuple[dict[object, Tally], dict[object, Tally]]] = {}
    totals = {id(size): size.total() for each in {id(one): one for one in sizes}.values() for size in each}
    for row, (pattern, among) in enumerate(zip(patterns, sizes, strict=True)):
        hits = _sizes(map(placed.__getitem__, pattern.run_ids), len(among))
        counts.append(
            [Count(hit.total(), totals[id(size)], "") for hit, size in zip(hits, among, strict=True)]
        )
        if test and len(among) > 1 and row < MAX_TESTED_PATTERNS and len(pattern.members) >= MIN_TESTED_RUNS:
            tallies = [
                {task: Tally(hit[task], count) for task, count in size.items()}
                for hit, size in zip(hits, among, strict=True)
            ]
            for group, (old, new) in enumerate(pairwise(tallies), 1):
                if mixed.isdisjoint((group - 1, group)):
                    pairs[row, group] = new, old
    # Groups that share most of their tasks are compared task by task.
    paired = {
        at: (a, b) for at, (a, b) in pairs.items() if 2 * len(a.keys() & b.keys()) > min(len(a), len(b))
    }
    apart = {at: pair for at, pair in pairs.items() if at not in paired}
    for some, compare in ((paired, gaps), (apart, unpaired_gaps)):
        for (row, group), gap in zip(some, compare(list(some.values())), strict=True):
            if gap.real:
                counts[row][group] = counts[row][group]._replace(change="more" if gap.mean > 0 else "fewer")
    return counts
