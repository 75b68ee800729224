"""Compares two studies, and finds the tasks that were mended and those that broke."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from playground.analysis.statistics import Bounds, Gap, Tally, bounded_gaps
from playground.formatting import plural
from playground.results.measures import settings_of
from playground.results.sentences import Difference, gap_sentence
from playground.results.study import Study


class Moved(NamedTuple):
    """A task whose success rose or fell."""

    task: str
    before: Tally
    after: Tally
    runs: tuple[str, str]
    """An earlier and a later run that disagree."""


@dataclass(frozen=True)
class Change:
    label: str
    mended: tuple[Moved, ...]
    broke: tuple[Moved, ...]
    gap: Gap
    """The later success minus the earlier."""
    sentence: str


@dataclass(frozen=True)
class Changes:
    settings: tuple[Change, ...]
    unmatched: tuple[str, ...]
    """The labels of the settings that only one study has."""
    sentence: str


def changes(earlier: Study, later: Study) -> Changes:
    pairs = _matched(earlier, later)
    old_keys, new_keys = _keys(earlier), _keys(later)
    old_runs, new_runs = _examples(earlier, old_keys), _examples(later, new_keys)
    sides = [
        (
            _by_key(later.bounds[new], new_keys),
            _by_key(earlier.bounds[old], old_keys),
        )
        for old, new in pairs
    ]
    found, tested = [], bounded_gaps(sides)
    for (old, new), (after, before), gap in zip(pairs, sides, tested, strict=True):
        moved: dict[bool, list[Moved]] = {True: [], False: []}
        for key, rose in flipped_tasks(before, after).items():
            runs = old_runs[old, key, not rose], new_runs[new, key, rose]
            moved[rose].append(Moved(key[0], before.decided[key], after.decided[key], runs))
        names, lead = ("the earlier", "the later"), Difference.of(1, 0, gap)
        said = gap_sentence(
            names[lead.ahead], names[lead.behind], lead.gap, sum(gap.tasks > 0 for gap in tested)
        )
        label = " → ".join(dict.fromkeys([earlier.settings[old].label, later.settings[new].label]))
        found.append(Change(label, tuple(moved[True]), tuple(moved[False]), gap, said[0].upper() + said[1:]))
    unmatched = tuple(
        setting.label
        for side, study in enumerate((earlier, later))
        for i, setting in enumerate(study.settings)
        if i not in {pair[side] for pair in pairs}
    )
    return Changes(tuple(found), unmatched, _sentence(earlier.name, found))


def flipped_tasks(before: Bounds, after: Bounds) -> dict[Any, bool]:
    """Returns the tasks whose success rose (True) or fell, however their unclear runs are settled."""
    found = {}
    for task in filter(before.decided.__contains__, after.decided):
        rose = after.low[task].share > before.high[task].share
        if rose or after.high[task].share < before.low[task].share:
            found[task] = rose
    return found


def _by_key(bounds: Bounds, keys: list[tuple[str, int]]) -> Bounds:
    return Bounds(*({keys[task]: tally for task, tally in tasks.items()} for tasks in bounds))


def _sentence(name: str, found: list[Change]) -> str:
    if not any(change.gap.tasks for change in found):
        return f"No {'scored task' if found else 'setting'} is in common with {name}."
    mended, broke = sum(len(c.mended) for c in found), sum(len(c.broke) for c in found)
    over = f", over {len(found)} settings" * (len(found) > 1)
    return f"Since {name}: {plural(mended, 'task')} mended and {broke:,} broke{over}."


def _matched(earlier: Study, later: Study) -> list[tuple[int, int]]:
    """Pairs the settings of two studies: by spec and label, then by spec alone, then by label alone."""
    if len(earlier.settings) == len(later.settings) == 1:
        return [(0, 0)]
    old, new = (
        [(settings_of(setting.spec), setting.label) for setting in study.settings]
        for study in (earlier, later)
    )
    pairs: dict[int, int] = {}
    for part in (slice(0, 2), slice(0, 1), slice(1, 2)):
        for i, wanted in enumerate(new):
            free = (
                j for j, other in enumerate(old) if other[part] == wanted[part] and j not in pairs.values()
            )
            if i not in pairs and (match := next(free, None)) is not None:
                pairs[i] = match
    return [(pairs[i], i) for i in sorted(pairs)]


def _keys(study: Study) -> list[tuple[str, int]]:
    """Returns the key by which each task is matched: its text, and how often that text came before."""
    seen: Counter[str] = Counter()
    keys = []
    for text in (task.text.strip() for task in study.tasks):
        keys.append((text, seen[text]))
        seen[text] += 1
    return keys


def _examples(study: Study, keys: list[tuple[str, int]]) -> dict[tuple[int, tuple[str, int], bool], str]:
    """Returns the first right and the first wrong run of each setting and task."""
    return {
        (cell.setting, keys[cell.task], measures.outcome == "right"): run_id
        for cell, run_id, measures in reversed(study.trials)
        if measures.scored
    }
