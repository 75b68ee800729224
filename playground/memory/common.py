"""What the memories share: fitting turns into a budget, and turning them into text to read or rank."""

from dataclasses import replace
from itertools import accumulate

from playground.errors import BudgetTooSmall
from playground.runtime.conversation import Conversation, tokens
from storage.records import Entry, Hit, Message

Turn = list[Entry]


def room_for_turns(history: Conversation, budget: int) -> int:
    if history.fixed_tokens > budget:
        examples = tokens(entry for entry in history.fixed if entry.part == "example")
        other = (
            f"turn off the option for worked examples, which take {examples:,} of that" if examples else ""
        )
        raise BudgetTooSmall(
            f"A budget of {budget:,} tokens is too small: the system prompt, tools and task alone take "
            f"{history.fixed_tokens:,}. Raise the budget, or {other or 'shorten the task'}."
        )
    return budget - history.fixed_tokens


def all_fit(history: Conversation, room: int) -> bool:
    return all(total <= room for total in accumulate(map(tokens, reversed(history.turns))))


def newest_within(history: Conversation, share: int, room: int) -> list[Turn]:
    """The last turns that fit in a share of the room. The very last may take all of it."""
    return newest_that_fit(history, max(share, min(room, tokens(history.turns[-1]))))


def newest_that_fit(history: Conversation, room: int) -> list[Turn]:
    """The last turns, whole. If not even the very last fits, that one cut short, or failing that, none."""
    kept: list[Turn] = []
    left = room
    for turn in reversed(history.turns):
        left -= tokens(turn)
        if left < 0:
            return kept[::-1] or cut_turn(history, turn, room)
        kept.append(turn)
    return kept[::-1]


def cut(history: Conversation, entry: Entry, room: int) -> Entry | None:
    """The entry if it fits, or its start and end around a visible mark. None if not even the mark fits."""
    text, attempt = entry.message.content, entry
    keep = len(text)
    while attempt.tokens > room:
        if keep == 0:
            return None
        keep = int(keep * 0.9 * max(room, 0) / attempt.tokens)
        tail = keep // 4
        content = f"{text[: keep - tail]}[… {len(text) - keep:,} characters cut …]{text[len(text) - tail :]}"
        attempt = history.stand_in(
            replace(entry.message, content=content), entry.stand_in or "cut", entry.part, entry.span
        )
    return attempt


def cut_turn(history: Conversation, turn: Turn, room: int) -> list[Turn]:
    """Share out the room, smallest message first, so that only the large ones lose anything."""
    fitted: dict[int, Entry] = {}
    # The model's own calls cannot be cut, so they go first.
    for entry in sorted(turn, key=lambda entry: (not entry.message.calls, entry.tokens)):
        share = room // (len(turn) - len(fitted))
        whole = entry.message.calls and entry.tokens < room and len(entry.message.content) < share
        if not (piece := entry if whole else cut(history, entry, share)):
            return []
        fitted[entry.position] = piece
        room -= piece.tokens
    return [[fitted[entry.position] for entry in turn]]


QUERY_CHARACTERS = 500
LABEL_CHARACTERS = 80
RUNNERS_UP = 10
"""How many turns that were not taken a ranking records. With all, a run would grow with its square."""


def transcript(turn: Turn) -> str:
    return "\n".join(_line(entry.message) for entry in turn)


def substance(turn: Turn) -> str:
    """A turn's results if it has any. Thoughts and reminders echo the task, so all would seem relevant."""
    results = [entry.message.content for entry in turn if entry.message.role == "tool"]
    return "\n".join(results) or transcript(turn)


def current_need(history: Conversation) -> str:
    """The task, and what the model said last."""
    last = history.turns[-1][0].message
    said = _line(last) if last.role == "assistant" else ""
    return f"{history.task[:QUERY_CHARACTERS]}\n{said[:QUERY_CHARACTERS]}".strip()


def ranking(scored: list[tuple[Turn, dict[str, float]]], room: int, most: int | None = None) -> list[Hit]:
    """Take turns, best first, where they fit. Each is known by its first position."""
    hits: list[Hit] = []
    taken = 0
    for turn, scores in sorted(scored, key=lambda pair: (-pair[1]["score"], -pair[0][0].position)):
        size = sum(entry.tokens for entry in turn)
        if take := size <= room and taken != most:
            room, taken = room - size, taken + 1
        if take or len(hits) - taken < RUNNERS_UP:
            shown = {name: round(score, 3) for name, score in scores.items()}
            hits.append(Hit(turn[0].position, substance(turn)[:LABEL_CHARACTERS], shown, take))
    return hits


def _line(message: Message) -> str:
    calls = "".join(f"{call.name}({call.arguments}) " for call in message.calls)
    return f"Result: {message.content}" if message.role == "tool" else f"{calls}{message.content}"
