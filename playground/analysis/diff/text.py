"""The words in which texts differ, and the passages that one prompt has and another lacks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rapidfuzz.distance import LCSseq, Postfix, Prefix

from playground.analysis import contents
from playground.analysis.diff.alignment import Traits, align
from playground.formatting import plural
from storage.records import Entry, ModelDetail, Ranges, ToolSchema, from_ranges

Span = tuple[int, int]
"""Characters from the first up to the second."""
MAX_DIRECT_CHARACTERS = 6000
"""Longer texts are first split at a place where they agree."""
MAX_SPLITS = 120
"""After this many splits, what is left counts as changed from its first difference to its last."""
PROBE_CHARACTERS = 32
_WORD = re.compile(r"\d+(?:[.,]\d+)+|[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S")
_IN_WORD = re.compile(r"[\w.,]{0,40}")

STAND_INS = {"cut": "cut", "mask": "masked", "edit": "edited"}
_WEIGHTS = {"text": 100, "role": 20, "place": 10, "gap": 60}


def changed_spans(a: str, b: str) -> list[tuple[Span, Span]]:
    """Returns each changed span of `a` with the span of `b` that replaces it. All the rest is equal."""
    found: list[tuple[Span, Span]] = []
    for left, right in _raw_changes(a, b):
        if found and not a[found[-1][0][1] : left[0]].strip(" "):
            before = found.pop()
            left, right = (before[0][0], left[1]), (before[1][0], right[1])
        found.append((left, right))
    return found


def spans_to_mark(texts: Sequence[str | None]) -> list[list[Span]]:
    """Returns where each text differs from the first one present, and where that one differs from
    any other.
    """
    base = next((side for side, text in enumerate(texts) if text is not None), 0)
    spans: list[list[Span]] = [[] for _ in texts]
    for side, text in enumerate(texts):
        if text is not None and text != texts[base]:
            for left, right in changed_spans(texts[base] or "", text):
                spans[base].append(left)
                spans[side].append(right)
    return list(map(_merged, spans))


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _raw_changes(whole_a: str, whole_b: str) -> Iterator[tuple[Span, Span]]:
    pending, splits = [(whole_a, whole_b, 0, 0)], 0
    while pending:
        a, b, i, j = pending.pop()
        if a == b:
            continue
        a, b, start = _trim_common(a, b)
        i, j, splits = i + start, j + start, splits + 1
        if splits > MAX_SPLITS or not (a and b):
            yield (i, i + len(a)), (j, j + len(b))
        elif max(len(a), len(b)) <= MAX_DIRECT_CHARACTERS:
            yield from _by_word(a, b, i, j)
        else:
            x, y = _find_split(a, b) or (
                min(len(a), MAX_DIRECT_CHARACTERS),
                min(len(b), MAX_DIRECT_CHARACTERS),
            )
            pending += [(a[x:], b[y:], i + x, j + y), (a[:x], b[:y], i, j)]
            splits += (
                MAX_SPLITS // 10 * (MAX_DIRECT_CHARACTERS in (x, y))
            )  # A failed search is what takes time.


def _trim_common(a: str, b: str) -> tuple[str, str, int]:
    """Removes the whole words that both texts start and end with. Also returns the length of that start."""

    def partial_word(text: str) -> int:
        return match.end() if (match := _IN_WORD.match(text)) else 0

    start = Prefix.similarity(a, b)
    start -= partial_word(a[max(start - 40, 0) : start][::-1])
    a, b = a[start:], b[start:]
    end = Postfix.similarity(a, b)
    end -= partial_word(a[len(a) - end :][:40])
    return a[: len(a) - end], b[: len(b) - end], start


def _find_split(a: str, b: str) -> tuple[int, int] | None:
    """Returns a position in each text, well inside the first, from which they go on alike."""
    for share in (0.5, 0.3, 0.7, 0.1, 0.9):
        x, near = int(len(a) * share), int(len(b) * share)
        if x and len(probe := a[x : x + PROBE_CHARACTERS]) == PROBE_CHARACTERS:
            places = [y for y in (b.find(probe, near), b.rfind(probe, 0, near + PROBE_CHARACTERS)) if y >= 0]
            if places:
                return x, min(places, key=lambda y: abs(y - near))
    return None


def _by_word(a: str, b: str, i: int, j: int) -> Iterator[tuple[Span, Span]]:
    """Compares word by word. Spaces are not matched, since they would outweigh the words."""
    left, right = list(_WORD.finditer(a)), list(_WORD.finditer(b))
    codes: dict[str, int] = {}
    coded = ([codes.setdefault(word[0], len(codes)) for word in side] for side in (left, right))
    blocks = LCSseq.editops(*coded).as_matching_blocks()
    pairs = [(left[m.a + k].span(), right[m.b + k].span()) for m in blocks for k in range(m.size)]
    x = y = 0
    for (x_end, x_next), (y_end, y_next) in [*pairs, ((len(a), 0), (len(b), 0))]:
        if (gone := a[x:x_end]) != (added := b[y:y_end]):
            lead = Prefix.similarity(gone, added[: len(added) - len(added.lstrip())])
            tail = Postfix.similarity(gone[lead:], added[max(lead, len(added.rstrip())) :])
            yield (i + x + lead, i + x_end - tail), (j + y + lead, j + y_end - tail)
        x, y = x_next, y_next


@dataclass(frozen=True)
class Passage:
    """A part of a prompt: a message, the few-shot examples, the tools, or a note on dropped messages."""

    part: str
    label: str
    text: str
    role: str = ""
    place: Ranges = ()


def prompt_passages(
    detail: ModelDetail, entries: list[Entry], tools: tuple[ToolSchema, ...]
) -> list[Passage]:
    seen = contents.prompt_entries(detail, entries)
    replaced = {position for entry, sent in seen if sent for position in from_ranges(entry.replaces)}
    shown = [(entry, sent) for entry, sent in seen if sent or entry.position not in replaced]
    found = []
    for group, pairs in groupby(shown, lambda pair: pair[0].part == "example" if pair[1] else "dropped"):
        members = [entry for entry, _ in pairs]
        if group == "dropped":
            found.append(Passage("dropped", "dropped", f"{_steps_label(members)}, not sent"))
        elif group:
            text = "\n\n".join(contents.message_text(entry.message) for entry in members)
            found.append(Passage("example", "examples", text))
        else:
            found += (_passage(entry, entries) for entry in members)
    if tools:
        found.insert(1, Passage("tools", "tools", contents.tools_text(tools)))
    return found


def side_by_side(prompts: Sequence[list[Passage]]) -> list[list[Passage | None]]:
    def traits(passage: Passage) -> Traits:
        kind = passage.part if passage.part in ("system", "tools", "example", "task") else "turn"
        said = passage.role, passage.text
        # A dropped stretch belongs beside a summary or, with none, the first message that the other call saw.
        gap = passage.part in ("dropped", "summary")
        gist = "" if passage.part == "dropped" else passage.text
        return Traits(kind, said, (said, passage.role, passage.place or None, gap or None), gist)

    return align(prompts, traits, list(_WEIGHTS.values()))


def _passage(entry: Entry, entries: list[Entry]) -> Passage:
    message = entry.message
    name = entry.part if entry.part in ("task", "summary", "memory") else message.tool or message.role
    label = ", ".join(filter(None, [name, STAND_INS.get(entry.stand_in or "")]))
    if entry.stand_in == "summary":
        replaced = set(from_ranges(entry.replaces))
        label = f"summary of {_steps_label([old for old in entries if old.position in replaced]).lower()}"
    return Passage(entry.part, label, contents.message_text(message), message.role, entry.span)


def _steps_label(entries: list[Entry]) -> str:
    steps = sorted({entry.step for entry in entries if entry.step})
    if len(steps) > 1:
        return f"Steps {steps[0]} {'and' if len(steps) == 2 else 'to'} {steps[-1]}"
    return f"Step {steps[0]}" if steps else plural(len(entries), "message")
