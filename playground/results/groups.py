"""Makes a study of any selection of runs: which of them count, their groups, and their tasks."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from playground.analysis.runs import prompt_edits
from playground.errors import UsageError
from playground.formatting import one_line, plural
from playground.results.labels import SEPARATOR, labels
from playground.results.measures import measures_of, row_measures, settings_of
from playground.results.pairing import pair
from playground.results.study import SETTINGS, Labels, Study, Trial
from storage import Store
from storage.experiments import Cell, Setting, Task
from storage.labels import clean_text, is_setting
from storage.records import Trace, digest
from storage.runs import Query
from storage.selection import RunRow

NO_GROUPS = "none"
"""The name to group by for one group of all the runs."""
OTHERS = "(others)"
"""The value that stands for all the rarest ones, where a table or a plot has no room for them."""
MAX_NAMES_OFFERED = 20
ROWS_BETWEEN_REPORTS = 500
_DERIVED = {
    "replay": "replay",
    "fork": "fork",
    "resend": "resent call",
    "trial": "blame rerun",
    "explanation": "explanation",
}
"""The origins of runs that copy or examine another run, and so are no new try at its task."""
Progress = Callable[[int, int], None]


def study_of_runs(store: Store, run_ids: Iterable[str]) -> Study:
    """Returns the study of these runs, which all count, with the default grouping."""
    return study_of_selection(store, Query(ids=tuple(run_ids)))


def study_of_selection(
    store: Store,
    query: Query,
    by: Sequence[str] = (),
    pair_by: str = "",
    over: str = "",
    max_groups: int | None = None,
    progress: Progress = lambda done, total: None,
) -> Study:
    """Returns the study of the runs that match a query, with a group for each value of the labels `by`.

    Runs with the same value of `pair_by` are tries at one task. `over` is a last label that splits each
    group, such as the day. Beyond `max_groups`, the smallest groups are joined. Runs that the query names
    by id all count, and their steps are read. Raises UsageError for a label that no run has.
    """
    query = replace(query, ids=tuple(store.runs.read(id).id for id in query.ids), by_thread=False)
    total, rows = store.runs.count(query), []
    for done, row in enumerate(store.runs.rows(query)):
        if not done % ROWS_BETWEEN_REPORTS:
            progress(done, max(total, done + 1))
        rows.append(row)
    experiments = _Experiments(store)
    rows, left_out = (rows, "") if query.ids else _counted(store, rows, experiments)
    by, pair_by, over = [*dict.fromkeys(map(clean_text, by))], clean_text(pair_by), clean_text(over)
    names = _label_names(rows)
    for name in {*by, pair_by, over} - {"", "task", SETTINGS, NO_GROUPS, *names} if rows else ():
        if not any(name in row.scores for row in rows):
            offered = ", ".join(names[:MAX_NAMES_OFFERED])
            raise UsageError(
                f"None of these runs has the label {one_line(name, 80)!r}. They have: {offered}."
            )
    by = [name for name in by or _default_grouping(rows, over) if name not in (NO_GROUPS, over)]
    specs = _specs(store, rows, experiments, bool(query.ids)) if SETTINGS in by else _Specs({}, {})
    values = [
        tuple(specs.label_of[row.id] if name == SETTINGS else _value(row, name) for name in by)
        for row in rows
    ]
    if max_groups:
        values = _with_rarest_joined(values, max_groups)
    if over:
        by, values = (
            [*by, over],
            [(*value, _value(row, over)) for value, row in zip(values, rows, strict=True)],
        )
    keys = list(dict.fromkeys(values))
    if by != [SETTINGS]:
        keys.sort(key=lambda key: [(value is None, value == OTHERS, natural_key(value)) for value in key])
    group_of = {key: index for index, key in enumerate(keys)}
    by_task = pair_by in ("", "task")
    paired_by = [_value(row, "task_id" if by_task else pair_by) for row in rows]
    tasks, task_of, reused_ids = pair(store, rows, paired_by, by_task)
    tries: dict[tuple[int, int], dict[object, int]] = defaultdict(dict)
    trials = []
    for row, value, task in zip(rows, values, task_of, strict=True):
        made = tries[group := group_of[value], task]
        repeat = made.setdefault((row.thread, row.labels.get("trial")), len(made))
        measures = (
            measures_of(store, store.trace(row.id), experiments.task_of(row))
            if query.ids
            else row_measures(store, row)
        )
        trials.append(Trial(Cell(group, task, repeat), row.id, measures))
    groups = [dict(zip(by, key, strict=True)) for key in keys]
    return Study(
        _name(query, by),
        tuple(
            Setting(words_for(group), specs.by_label.get(group.get(SETTINGS) or "", {})) for group in groups
        ),
        tasks,
        tuple(sorted(trials, key=lambda trial: trial.cell)),
        by=tuple(by),
        group_labels=tuple(groups),
        pair_by=pair_by or "task",
        uncompared=frozenset(i for i, key in enumerate(keys) if key and set(key) <= {None, OTHERS}),
        steps_read=bool(query.ids),
        label_names=tuple(names),
        left_out=f"{left_out} {reused_ids}".strip(),
    )


def words_for(group: Labels) -> str:
    """Names a group by its labels, as in "version 2 · no region"."""
    parts = (
        f"no {name}" if value is None else value if name == SETTINGS else f"{name} {value}"
        for name, value in group.items()
    )
    return SEPARATOR.join(parts) or "All runs"


def natural_key(text: str | None) -> list[tuple[int, float, str]]:
    """Sorts versions as people do: 1.9, 1.10-rc1, 1.10, v1.10.1."""
    plain = re.sub(r"^v(?=\d)", "", (text or "").casefold())
    parts = re.findall(r"(\d{1,15})|((?<=\d)[-.]?(?:dev|alpha|beta|rc|pre)(?![a-z]))|([^\d.]+)", plain)
    key: list[tuple[int, float, str]] = [
        (2, int(number), "")
        if number
        else (0, early.endswith(("rc", "pre")), early)
        if early
        else (3, 0, word)
        for number, early, word in parts
    ]
    return [*key, (1, 0, text or "")]


class _Experiments:
    """Finds what a trial's experiment says of it."""

    def __init__(self, store: Store) -> None:
        self.design = cache(store.experiments.design)
        self._place = cache(store.experiments.place_of)
        self._shipped = {experiment.id for experiment in store.experiments.all() if experiment.recording}

    def place_of(self, row: RunRow) -> tuple[str, Cell] | None:
        return self._place(row.id) if row.origin in ("trial", "recording") else None

    def task_of(self, row: RunRow) -> Task | None:
        place = self.place_of(row)
        return self.design(place[0]).tasks.tasks[place[1].task] if place else None

    def shipped(self, row: RunRow) -> bool:
        """Whether it is an example that came with the program."""
        place = self.place_of(row)
        return row.origin == "recording" or (place is not None and place[0] in self._shipped)


def _counted(store: Store, rows: list[RunRow], experiments: _Experiments) -> tuple[list[RunRow], str]:
    """Returns the runs that are tries of their own, and a sentence on the others."""
    resumed = {row.parent_id for row in rows if row.origin == "resume" and row.end_reason != "diverged"}
    forked: dict[str, bool] = {}
    has_own = not all(map(experiments.shipped, rows))

    def reason(row: RunRow) -> str:
        if has_own and experiments.shipped(row):
            return "shipped example"
        if experiments.place_of(row):
            return "resumed run" * (row.id in resumed)
        if row.origin in ("resume", "follow-up") and _descends_from_fork(store, row, forked):
            return "fork"
        if row.origin == "resume" and row.end_reason == "diverged":
            return "replay"
        return _DERIVED.get(row.origin) or "resumed run" * (row.id in resumed)

    reasons = list(map(reason, rows))
    listed = ", ".join(plural(count, noun) for noun, count in Counter(filter(None, reasons)).items())
    kept = [row for row, why in zip(rows, reasons, strict=True) if not why]
    return kept, listed and f"Left out: {listed}."


def _descends_from_fork(store: Store, row: RunRow, known: dict[str, bool]) -> bool:
    """Whether it carries on a fork. `known` keeps the answers, so that a long thread is walked once."""
    origin, parent_id = row.origin, row.parent_id
    while origin in ("resume", "follow-up") and parent_id and parent_id not in known:
        if not store.runs.has(parent_id):
            break
        parent = store.runs.read(parent_id)
        origin, parent_id = parent.origin, parent.parent_id
    known[row.id] = origin == "fork" or known.get(parent_id or "", False)
    return known[row.id]


def _value(row: RunRow, name: str) -> str | None:
    if name in row.scores:
        return repr(row.scores[name]).removesuffix(".0")
    return row.labels.get(name)


def _label_names(rows: list[RunRow]) -> list[str]:
    counts = Counter(name for row in rows for name in row.labels)
    return sorted(counts, key=lambda name: (is_setting(name), -counts[name], name))


def _default_grouping(rows: list[RunRow], over: str) -> list[str]:
    """Picks what somebody changed on purpose. An import's tools, for example, only follow from its task."""
    scored = [row for row in rows if row.correct is not None] or rows

    def values(name: str) -> set[str]:
        if not any(_value(row, name) for row in scored):  # Its groups would have nothing to compare.
            return set()
        return {value for row in rows if (value := _value(row, name))}

    agent = ["agent"] * (len(values("agent")) > 1)
    if len(values("version")) > 1:  # By day, a line for each version shows where one took over.
        return [*agent, "version"]
    if any(row.origin != "import" for row in rows):
        return [SETTINGS] * (over != "version")
    # A run that called several models is named after all of them, which then say what it did.
    models = values("model")
    return agent or ["model"] * (len(models) > 1 and not any(", " in model for model in models))


def _with_rarest_joined(values: list[tuple[str | None, ...]], most: int) -> list[tuple[str | None, ...]]:
    counts = Counter(values)
    if len(counts) <= most:
        return values
    kept = {value for value, _ in counts.most_common(most - 1)}
    return [value if value in kept else (OTHERS,) * len(value) for value in values]


class _Specs(NamedTuple):
    label_of: Mapping[str, str]
    """The words for each run's settings, by its id."""
    by_label: Mapping[str, dict[str, Any]]


def _specs(store: Store, rows: list[RunRow], experiments: _Experiments, named: bool) -> _Specs:
    """Finds each run's settings, by reading one run of each kind."""
    specs: dict[str, dict[str, Any]] = {}
    digests: dict[object, str] = {}
    found = {}
    for row in rows:
        place = experiments.place_of(row)
        model = row.labels.get("model", "").partition(", ")[0]
        # A fork's edits of the prompt are not in its spec.
        forked = named and row.parent_id is not None
        kind = (place[0], place[1].setting) if place else row.id if forked else row.settings or (model,)
        if kind not in digests:
            if place:  # What its task added is not a setting.
                spec = experiments.design(place[0]).settings[place[1].setting].spec
            elif row.origin == "import":
                spec = store.runs.read(row.id).spec | {"model": model, "tools": []}
            else:
                trace = store.trace(row.id) if forked else Trace(store.runs.read(row.id), (), (), {})
                spec = trace.run.spec | {"prompt_edits": prompt_edits(trace)}
            digests[kind] = digest(spec := settings_of(spec))
            specs.setdefault(digests[kind], spec)
        found[row.id] = digests[kind]
    words = dict(zip(specs, labels(list(specs.values())), strict=True))
    return _Specs({id: words[key] for id, key in found.items()}, {words[key]: specs[key] for key in specs})


def _name(query: Query, by: Sequence[str]) -> str:
    parts = [
        "Chosen runs" if query.ids else "Runs",
        query.labels and f"with {', '.join(query.labels)}",
        query.search and f"that match “{query.search}”",
        query.outcome and f"that are {query.outcome}",
        query.since and f"since {query.since}",
        query.until and f"until {query.until}",
        by and by != [SETTINGS] and f"by {' and '.join(by)}",
    ]
    return " ".join(part for part in parts if part and isinstance(part, str))
