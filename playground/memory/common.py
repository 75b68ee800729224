"""Helpers for memories, which fit turns into a token budget and render them as text to read or rank."""

from dataclasses import replace
from itertools import accumulate

from playground.errors import BudgetTooSmall
from playground.runtime.conversation import Conversation, tokens
from storage.records import Entry, Hit, Message

Turn = list[Entry]

QUERY_CHARACTERS = 500
LABEL_CHARACTERS = 80
MAX_REJECTED = 10
"""How many rejected turns a ranking records. Recording all would make a run's size quadratic."""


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
    """Returns the newest turns that fit in `share` tokens. The newest one may use all of `room`."""
    return newest_that_fit(history, max(share, min(room, tokens(history.turns[-1]))))


def newest_that_fit(history: Conversation, room: int) -> list[Turn]:
    """Returns the newest turns that fit uncut. If none does, the newest is shortened or left out."""
    kept: list[Turn] = []
    left = room
    for turn in reversed(history.turns):
        left -= tokens(turn)
        if left < 0:
            return kept[::-1] or cut_turn(history, turn, room)
        kept.append(turn)
    return kept[::-1]


def cut(history: Conversation, entry: Entry, room: int) -> Entry | None:
    """Shortens an entry to fit, by cutting out its middle. Returns None if no cut is short enough."""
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
    """Shortens a turn to fit. Small messages get their room first, so only large ones are cut."""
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


def transcript(turn: Turn) -> str:
    return "\n".join(_line(entry.message) for entry in turn)


def ranked_text(turn: Turn) -> str:
    """Returns the text to rank a turn by: its tool results, if it has any.

    Thoughts repeat the task, so they would make every turn seem relevant.
    """
    results = [entry.message.content for entry in turn if entry.message.role == "tool"]
    return "\n".join(results) or transcript(turn)


def relevance_query(history: Conversation) -> str:
    """Returns the query for relevant turns: the task, and the model's last message."""
    last = history.turns[-1][0].message
    said = _line(last) if last.role == "assistant" else ""
    return f"{history.task[:QUERY_CHARACTERS]}\n{said[:QUERY_CHARACTERS]}".strip()


def pick_turns(
    scored: list[tuple[Turn, dict[str, float]]], room: int, max_turns: int | None = None
) -> list[Hit]:
    """Picks the best-scoring turns that fit. A hit's key is the first position of its turn."""
    hits: list[Hit] = []
    taken = 0
    for turn, scores in sorted(scored, key=lambda pair: (-pair[1]["score"], -pair[0][0].position)):
        size = sum(entry.tokens for entry in turn)
        if take := size <= room and taken != max_turns:
            room, taken = room - size, taken + 1
        if take or len(hits) - taken < MAX_REJECTED:
            shown = {name: round(score, 3) for name, score in scores.items()}
            hits.append(Hit(turn[0].position, ranked_text(turn)[:LABEL_CHARACTERS], shown, take))
    return hits


def _line(message: Message) -> str:
    calls = "".join(f"{call.name}({call.arguments}) " for call in message.calls)
    return f"Result: {message.content}" if message.role == "tool" else f"{calls}{message.content}"
