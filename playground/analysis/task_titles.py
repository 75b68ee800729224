"""Makes titles for a list of tasks, by leaving out the instructions that they share."""

import re
from collections import defaultdict
from collections.abc import Sequence

MAX_WHOLE_CHARACTERS = 50
"""A task no longer than this fits a table as it is."""
MIN_SHARED_CHARACTERS = 20
MIN_SHARING_TASKS = 3
"""Two tasks among others may open with the same sentence because it is their subject."""
_SENTENCE_BREAK = re.compile(r"(?<=[.!?:])\s+|(?<=[。！？：])\s*|\s*\n\s*")


def task_titles(tasks: Sequence[str]) -> list[str]:
    """Returns a title for each task, with … in place of a shared start or end.

    Whole sentences are left out if several tasks share them, and words if all do. Different tasks keep
    different titles.
    """
    texts = [text for text in dict.fromkeys(tasks) if len(text) > MAX_WHOLE_CHARACTERS]
    if len(texts) < 2:
        return list(tasks)
    least = min(MIN_SHARING_TASKS, len(set(tasks)))
    sentences = [[part for part in _SENTENCE_BREAK.split(text) if part] for text in texts]
    starts = _shared_counts(sentences, least)
    rests = [parts[start:] for parts, start in zip(sentences, starts, strict=True)]
    ends = _shared_counts([parts[::-1] for parts in rests], least)
    middles = [" ".join(parts[: len(parts) - end]) for parts, end in zip(rests, ends, strict=True)]
    words = _shared_words(middles) if len(texts) >= least else 0
    titles = {
        text: "…" * bool(start or words) + middle[words:] + " …" * bool(end)
        for text, middle, start, end in zip(texts, middles, starts, ends, strict=True)
        if start or words or end
    }
    holders = defaultdict(list)
    for text, title in titles.items():
        holders[title].append(text)
    return [titles[text] if text in titles and len(holders[titles[text]]) == 1 else text for text in tasks]


def _shared_counts(tasks: list[list[str]], least: int) -> list[int]:
    """Counts each task's first sentences that at least `least` tasks share. Its last always stays."""
    counts, pending = [0] * len(tasks), [(0, list(range(len(tasks))))]
    while pending:
        depth, members = pending.pop()
        groups = defaultdict(list)
        for index in members:
            counts[index] = depth
            if depth + 1 < len(tasks[index]):
                groups[tasks[index][depth]].append(index)
        pending += [(depth + 1, group) for group in groups.values() if len(group) >= least]
    return [
        count if len(" ".join(task[:count])) >= MIN_SHARED_CHARACTERS else 0
        for task, count in zip(tasks, counts, strict=True)
    ]


def _shared_words(texts: list[str]) -> int:
    """Returns the length of the words that every text starts with, if the texts need the room."""
    first, last = min(texts), max(texts)  # What these two share, all share.
    shared = next((i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
    length = first.rfind(" ", 0, shared) + 1
    return length if length >= MIN_SHARED_CHARACTERS and max(map(len, texts)) > MAX_WHOLE_CHARACTERS else 0
