"""Gathers or samples the runs to learn from, and splits them into what is trained on and what is held out."""

import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from random import Random
from typing import Any, TypeVar

from playground import datasets
from playground.analysis.attempts import Attempt, attempt_of, preference_pairs, task_key
from playground.config import ASSETS
from playground.datasets.from_runs import own_settings
from playground.errors import UsageError
from playground.experiments import grid, runner
from playground.formatting import plural
from playground.runtime.spec import RunSpec, normalize_name
from playground.service.playground import Playground
from playground.training import texts
from playground.training.job_config import (
    SMALLEST_MODEL,
    Finetune,
    FinetuneConfig,
    FromRuns,
    PreferencePair,
    Reward,
    RewardConfig,
    Side,
    Toolformer,
    ToolformerConfig,
)
from storage import Store
from storage.experiments import Task, TaskSet
from storage.records import Run, decode, digest
from storage.runs import Query

HELD_OUT_SHARE = 0.25
MAX_RUNS = 5000
BUNDLED = ASSETS / "learning" / "runs.json.gz"
Tasks = tuple[tuple[str, Task], ...]
"""Tasks, each with its family."""
POLL_SECONDS = 0.3
MIN_SAMPLED_TASKS = 6
SAMPLER = {"temperature": 0.7, "limits": {"model_calls": 6}}
WORD_PROBLEM_SAMPLER = {"tools": ["calculator"], "limits": {"model_calls": 3}, "reply_tokens": 64}
T = TypeVar("T")
Rate = Callable[[str, str, str | None], float]
MIN_TEXTS, MIN_TASKS, MIN_PAIRS = 12, 4, 8
MAX_FOR_PERPLEXITY = 12
MIN_QUOTE_LENGTH = 12
"""Characters. A shorter task, such as "Hi", turns up in other runs by chance."""


@dataclass(frozen=True)
class Split:
    train: frozenset[str]
    held_out: frozenset[str]


def split(families: Iterable[str], seed: int, tuning: bool = False) -> Split:
    """Holds out a quarter of the families, which are groups of tasks or texts that are alike.

    With `tuning`, that quarter is set aside unseen, and a quarter of the rest takes its place.
    """
    train = sorted(set(families), key=lambda family: digest(seed, family))
    for _ in range(1 + tuning):
        count = ceil(len(train) * HELD_OUT_SHARE)
        held_out, train = train[:count], train[count:]
    return Split(frozenset(train), frozenset(held_out))


@dataclass(frozen=True)
class Pool:
    """The runs that a training can learn from."""

    about: str
    attempts: tuple[Attempt, ...]
    tasks: Tasks
    """The tasks that could be run again and scored."""
    spec: dict[str, Any]
    """The settings that most of the runs had."""


def gathered(store: Store, settings: FromRuns) -> Pool:
    if settings.experiment:
        return of_experiment(store, settings.experiment)
    if settings.runs:
        return _of_runs(store, list(map(store.runs.get, dict.fromkeys(settings.runs))), "Picked runs")
    if settings.saved:
        return _of_runs(store, store.runs.find(Query(hidden=True, limit=MAX_RUNS)), "Saved runs")
    return bundled()


def bundled() -> Pool:
    pool: Pool = decode(gzip.decompress(BUNDLED.read_bytes()), Pool)
    return pool


def of_experiment(store: Store, id: str) -> Pool:
    experiment = store.experiments.get(id)
    runs = [store.runs.read(trial.run_id) for trial in store.experiments.trials(experiment.id, 0)]
    tasks = store.experiments.design(experiment.id).tasks
    families = {task_key(task.text): texts.family_of(task) for task in tasks.tasks}
    return _of_runs(store, runs[:MAX_RUNS], f"The experiment “{experiment.name}”", families)


def _of_runs(store: Store, runs: Sequence[Run], source: str, families: Mapping[str, str] = {}) -> Pool:
    runs = [
        run
        for run in runs
        if not (run.live or run.spec.get("try_tool") or run.origin in ("replay", "explanation"))
    ]
    attempts = [attempt_of(store.trace(run.id)) for run in runs]
    attempts = [replace(one, family=families.get(one.family, one.family)) for one in attempts]
    own = [(one, run) for one, run in zip(attempts, runs, strict=True) if not run.imported]
    tasks = {task_key(run.task): (one.family, _task_of(run)) for one, run in own if _scorable(run.spec)}
    specs = Counter(json.dumps(_setting(run), sort_keys=True) for _, run in own)
    models = [model for model, _ in Counter(run.model for run in runs).most_common()]
    named = ", ".join(models[:3]) + " and others" * (len(models) > 3)
    return Pool(
        f"{source}: {plural(len(runs), 'run')}{f' of {named}' * bool(named)}.",
        tuple(attempts),
        tuple(tasks.values()),
        json.loads(specs.most_common(1)[0][0]) if specs else {},
    )


def _scorable(spec: dict[str, Any]) -> bool:
    """Whether a task can be scored in the test. Its judge must not be the small model that is under test."""
    scoring = spec.get("scoring") or {}
    if scoring.get("scorer") == "judge":
        return bool(scoring.get("model"))
    return bool(spec.get("expected") or scoring.get("rule"))


def _task_of(run: Run) -> Task:
    settings = own_settings(run) | ({"tools": run.spec["tools"]} if run.spec.get("tools") else {})
    return Task(run.id, settings, forbidden=tuple(run.spec.get("forbidden", ())))


def _setting(run: Run) -> dict[str, Any]:
    kept = ("strategy", "options", "memory", "memory_options", "budget", "limits", "reply_tokens")
    return {name: run.spec[name] for name in kept if name in run.spec} | {"tools": []}


def tasks_of(store: Store, settings: Finetune | Reward, reads_files: bool) -> TaskSet:
    """Returns the tasks to sample runs on. With `reads_files`, their name may be a file's."""
    name, find = settings.tasks or "", datasets.load if reads_files else datasets.find
    found = texts.tasks(1, settings.seed) if normalize_name(name) == texts.TASKS else find(store, name)
    if (count := len({texts.family_of(task) for task in found.tasks})) < MIN_SAMPLED_TASKS:
        raise UsageError(
            f"{found.name} has {count} different tasks. Training needs at least {MIN_SAMPLED_TASKS}."
        )
    return found


def sampler_of(settings: Finetune | Reward, tasks: TaskSet) -> dict[str, Any]:
    model = settings.base if isinstance(settings, Finetune) else f"{SMALLEST_MODEL}-Instruct"
    usual = SAMPLER | (WORD_PROBLEM_SAMPLER if tasks.name == texts.TASKS else {})
    return {"model": f"local:{model}", "seed": settings.seed} | usual | settings.sampler


def sampled(
    playground: Playground, settings: Finetune | Reward, tasks: TaskSet, report: Callable[[str, float], None]
) -> Pool:
    """Samples runs on the tasks, as an experiment. For fine-tuning it skips the held-out tasks.

    `report` is told the progress, and may raise to stop the sampling.
    """
    store = playground.store
    families = {task.id: texts.family_of(task) for task in tasks.tasks}
    wanted, sampler = set(families.values()), sampler_of(settings, tasks)
    if isinstance(settings, Finetune):
        wanted = set(split(wanted, settings.seed, settings.tuning).train)
    some = replace(tasks, tasks=tuple(task for task in tasks.tasks if families[task.id] in wanted))
    design = grid.design_of(store, grid.read_grid({"base": sampler, "repeats": settings.samples}), some)
    job = runner.start(playground, design, f"{tasks.name}: samples to learn from")
    try:
        while job.live:
            report(*runner.progress_text(store, store.experiments.get(job.id), design.at_once))
            job.wait(POLL_SECONDS)
    finally:
        job.request_stop()
        job.wait()
    if job.status != "finished":
        raise UsageError(f"The sampling did not finish. {job.error or ''}".strip())
    pool = of_experiment(store, job.id)
    tools = list(sampler.get("tools", RunSpec.model_fields["tools"].default))
    every = {task_key(task.text): (families[task.id], task) for task in tasks.tasks}
    about = f"{pool.about} The tasks are generated." if tasks.name == texts.TASKS else pool.about
    return replace(pool, about=about, tasks=tuple(every.values()), spec=pool.spec | {"tools": tools})


def for_toolformer(settings: Toolformer, document: str | None) -> tuple[ToolformerConfig, str]:
    if document is None:
        found = texts.texts(-(-2 * settings.texts // len(texts.patterns())) + 2, settings.seed)
        source = "Generated texts: model-written patterns filled with random numbers."
    else:
        found, source = texts.from_document(document), "Your text."
    if (count := len({text.family for text in found})) < MIN_TEXTS:
        raise UsageError(
            f"Toolformer needs at least {MIN_TEXTS} differently worded lines with three numbers each, such "
            f"as “12 boxes of 30 make 360”, and learns well from about 100. This text has {count}."
        )
    parts = split((text.family for text in found), settings.seed, settings.tuning)
    train = _spread(found, lambda text: text.family, parts.train, settings.texts, settings.seed)
    held = _spread(found, lambda text: text.family, parts.held_out, settings.held_out, settings.seed)
    about = (
        f"{source} {plural(len(train), 'text')} to annotate, and {len(held):,} of other wordings held out."
    )
    return ToolformerConfig(settings, train, held), about


def for_finetuning(settings: Finetune, pool: Pool, rate: Rate | None) -> tuple[FinetuneConfig, Tasks, str]:
    """Returns the job's configuration, the held-out tasks, and a description of the data.

    `rate` is a reward model. With one, a run that has no verdict may be kept.
    """
    asked = [(one.family, one.task) for one in pool.attempts] + [(f, task.text) for f, task in pool.tasks]
    parts = split((family for family, _ in asked), settings.seed, settings.tuning)
    unseen = {task_key(task) for family, task in asked if family not in parts.train}
    good = [
        one
        for one in pool.attempts
        if one.answer is not None
        and one.dialogues
        and (one.correct or (rate and one.correct is None and not one.unclear))
    ]
    allowed = [one for one in good if one.family in parts.train and not _quotes(one, unseen)]
    train = _best(allowed, settings.keep, rate)
    if (count := len({task_key(one.task) for one in train})) < MIN_TASKS:
        usable = f", and those outside that quarter cover {plural(count, 'task')}" if good else ""
        raise UsageError(
            f"Fine-tuning needs successful runs of at least {MIN_TASKS} different tasks besides the "
            "quarter that is held out, and does well from about 30. "
            f"It found {plural(len(good), 'successful run') if good else 'no successful run'}{usable}. "
            "Run an experiment with expected answers, mark runs as right, or sample more for each task."
        )
    held = _spread(
        _best(good, 1, rate), lambda one: one.family, parts.held_out, MAX_FOR_PERPLEXITY, settings.seed
    )
    test_tasks = _spread(pool.tasks, lambda pair: pair[0], parts.held_out, settings.held_out, settings.seed)
    kept = f"It learns from {plural(len(train), 'run')} of {plural(count, 'task')}"
    by = f", picked by {settings.reward_model}" if rate else ", all right"
    return FinetuneConfig(settings, train, held), test_tasks, f"{pool.about} {kept}{by}."


def for_reward(settings: Reward, pool: Pool, choices: Iterable[tuple[str, str]]) -> tuple[RewardConfig, str]:
    found = preference_pairs(
        pool.attempts, () if settings.pairs == "verdicts" else choices, settings.pairs != "choices"
    )
    families = {pair.better.family for pair in found}
    if len(found) < MIN_PAIRS or len(families) < MIN_TASKS:
        raise UsageError(
            f"A reward model needs at least {MIN_PAIRS} pairs from {MIN_TASKS} different tasks, and does "
            f"well from about 50. These runs give {plural(len(found), 'pair')} from "
            f"{plural(len(families), 'task')}. A pair is a choice made on Compare, or a right and a wrong "
            "run of one task, as an experiment with repeats above temperature 0 gives."
        )
    parts = split(families, settings.seed, settings.tuning)
    contests = [
        PreferencePair(p.better.task, p.better.family, _side(p.better), _side(p.worse)) for p in found
    ]
    train, held = (tuple(c for c in contests if c.family in part) for part in (parts.train, parts.held_out))
    by = Counter(pair.by for pair in found)
    return RewardConfig(settings, train, held), (
        f"{pool.about} {plural(by['choice'], 'pair')} from choices and {by['verdict']:,} from verdicts; "
        f"it learns from {len(train):,}."
    )


def _side(attempt: Attempt) -> Side:
    return Side(attempt.id, attempt.work, attempt.answer, attempt.length)


def _quotes(attempt: Attempt, tasks: Collection[str]) -> bool:
    """Whether a run's prompts hold one of these tasks, as they can after a follow-up or a recall."""
    said = {message.content for dialogue in attempt.dialogues for message in dialogue.messages}
    text = task_key(" ".join(said))
    return any(
        re.search(rf"(?<!\w){re.escape(task)}(?!\w)", text)
        for task in tasks
        if len(task) >= MIN_QUOTE_LENGTH and task in text
    )


def _best(attempts: Iterable[Attempt], keep: int, rate: Rate | None) -> tuple[Attempt, ...]:
    """Picks each task's best runs: by verdict, then by reward or fewest failed calls, then the shortest."""

    def rank(one: Attempt) -> tuple[float, ...]:
        merit = -rate(one.task, one.work, one.answer) if rate else one.work.count("→ Error:")
        return (not one.correct, merit, one.length)

    tasks: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in sorted(attempts, key=rank):
        if all(attempt.dialogues != other.dialogues for other in tasks[task_key(attempt.task)]):
            tasks[task_key(attempt.task)].append(attempt)
    return tuple(one for key in sorted(tasks) for one in tasks[key][:keep])


def _spread(
    items: Sequence[T], family_of: Callable[[T], str], families: Collection[str], most: int, seed: int
) -> tuple[T, ...]:
    """Picks up to `most` items of these families, one from each family before a second from any."""
    given: Counter[str] = Counter()
    ranked = []
    for item in Random(seed).sample(items, len(items)):
        if (family := family_of(item)) in families:
            given[family] += 1
            ranked.append((given[family], item))
    return tuple(item for _, item in sorted(ranked, key=lambda pair: pair[0])[:most])
