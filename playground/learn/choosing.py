"""From a source of data to what is trained on, and what is held out."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from random import Random
from typing import TypeVar

from playground.analysis.attempts import Attempt, pairs, task_key
from playground.analysis.wording import plural
from playground.learn import generated, texts
from playground.learn.calls import AnnotatedText
from playground.learn.orders import Contest, FinetuneOrder, RewardOrder, Side, ToolformerOrder
from playground.learn.pools import Pool, Tasks
from playground.learn.settings import Finetune, Reward, Toolformer
from playground.learn.splits import split
from playground.runtime.errors import UsageError

T = TypeVar("T")
Rate = Callable[[str, str, str | None], float]
LEAST_TEXTS, LEAST_KEPT, LEAST_TASKS, LEAST_PAIRS = 12, 4, 4, 8
MOST_FOR_PERPLEXITY = 12
SHORTEST_QUOTE = 12
"""Characters. A shorter task, such as "Hi", turns up in other runs by chance."""


def for_toolformer(settings: Toolformer, document: str | None) -> tuple[ToolformerOrder, str]:
    if document is None:
        found = generated.texts(-(-2 * settings.texts // len(generated.patterns())) + 2, settings.seed)
        source = "Generated texts: model-written patterns filled with random numbers."
    else:
        found, source = texts.from_document(document), "Your text."
    if (count := len({text.family for text in found})) < LEAST_TEXTS:
        raise UsageError(
            f"Toolformer needs at least {LEAST_TEXTS} differently worded lines with three numbers each, such "
            f"as “12 boxes of 30 make 360”, and learns well from about 100. This text has {count}."
        )
    parts = split((text.family for text in found), settings.seed, settings.tuning)
    train = _spread(found, lambda text: text.family, parts.train, settings.texts, settings.seed)
    held = _spread(found, lambda text: text.family, parts.held_out, settings.held_out, settings.seed)
    about = (
        f"{source} {plural(len(train), 'text')} to annotate, and {len(held):,} of other wordings held out."
    )
    return ToolformerOrder(settings, train, held), about


def check_kept(annotated: Sequence[AnnotatedText], threshold: float) -> list[AnnotatedText]:
    """The texts that keep a call. One that keeps none may only lack it, and would teach not to call."""
    if len(kept := [one for one in annotated if one.kept(threshold)]) < LEAST_KEPT:
        raise UsageError(
            f"{len(kept)} of {plural(len(annotated), 'text')} kept a call at the threshold {threshold:g}, "
            f"and training needs at least {LEAST_KEPT}. Lower the threshold, or give more text in which a "
            "number follows from earlier numbers or dates."
        )
    return kept


def for_finetuning(settings: Finetune, pool: Pool, rate: Rate | None) -> tuple[FinetuneOrder, Tasks, str]:
    """With the held-out tasks. `rate` is a reward model, under which a run with no verdict may be kept."""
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
    if (count := len({task_key(one.task) for one in train})) < LEAST_TASKS:
        usable = f", and those outside that quarter cover {plural(count, 'task')}" if good else ""
        raise UsageError(
            f"Fine-tuning needs successful runs of at least {LEAST_TASKS} different tasks besides the "
            "quarter that is held out, and does well from about 30. "
            f"It found {plural(len(good), 'successful run') if good else 'no successful run'}{usable}. "
            "Run an experiment with expected answers, mark runs as right, or sample more for each task."
        )
    held = _spread(
        _best(good, 1, rate), lambda one: one.family, parts.held_out, MOST_FOR_PERPLEXITY, settings.seed
    )
    exam = _spread(pool.tasks, lambda pair: pair[0], parts.held_out, settings.held_out, settings.seed)
    kept = f"It learns from {plural(len(train), 'run')} of {plural(count, 'task')}"
    by = f", picked by {settings.reward_model}" if rate else ", all right"
    return FinetuneOrder(settings, train, held), exam, f"{pool.about} {kept}{by}."


def for_reward(settings: Reward, pool: Pool, choices: Iterable[tuple[str, str]]) -> tuple[RewardOrder, str]:
    found = pairs(pool.attempts, () if settings.pairs == "verdicts" else choices, settings.pairs != "choices")
    families = {pair.better.family for pair in found}
    if len(found) < LEAST_PAIRS or len(families) < LEAST_TASKS:
        raise UsageError(
            f"A reward model needs at least {LEAST_PAIRS} pairs from {LEAST_TASKS} different tasks, and does "
            f"well from about 50. These runs give {plural(len(found), 'pair')} from "
            f"{plural(len(families), 'task')}. A pair is a choice made on Compare, or a right and a wrong "
            "run of one task, as an experiment with repeats above temperature 0 gives."
        )
    parts = split(families, settings.seed, settings.tuning)
    contests = [Contest(p.better.task, p.better.family, _side(p.better), _side(p.worse)) for p in found]
    train, held = (tuple(c for c in contests if c.family in part) for part in (parts.train, parts.held_out))
    by = Counter(pair.by for pair in found)
    return RewardOrder(settings, train, held), (
        f"{pool.about} {plural(by['choice'], 'pair')} from choices and {by['verdict']:,} from verdicts; "
        f"it learns from {len(train):,}."
    )


def _side(attempt: Attempt) -> Side:
    return Side(attempt.id, attempt.work, attempt.answer, attempt.length)


def _quotes(attempt: Attempt, tasks: Collection[str]) -> bool:
    """A follow-up or a recalled episode can bring another task into a run's prompt."""
    said = {message.content for dialogue in attempt.dialogues for message in dialogue.messages}
    text = task_key(" ".join(said))
    return any(
        re.search(rf"(?<!\w){re.escape(task)}(?!\w)", text)
        for task in tasks
        if len(task) >= SHORTEST_QUOTE and task in text
    )


def _best(attempts: Iterable[Attempt], keep: int, rate: Rate | None) -> tuple[Attempt, ...]:
    """Of each task: by verdict, then by reward, or else with the fewest failed calls and the shortest."""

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
    """Up to so many items of these families, each family giving one before any gives another."""
    given: Counter[str] = Counter()
    ranked = []
    for item in Random(seed).sample(items, len(items)):
        if (family := family_of(item)) in families:
            given[family] += 1
            ranked.append((given[family], item))
    return tuple(item for _, item in sorted(ranked, key=lambda pair: pair[0])[:most])
