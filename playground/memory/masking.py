"""Observation masking: old tool results are hidden, while the calls that made them stay in the prompt."""

from dataclasses import replace

from playground.memory.common import Turn, all_fit, newest_within, room_for_turns
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View, tokens
from storage.records import Entry


async def masking(ctx: Context, history: Conversation, budget: int | None) -> View:
    """Replaces old tool results with a short note, oldest first."""
    if budget is None or all_fit(history, room := room_for_turns(history, budget)):
        return history.view(history.turns)
    last = newest_within(history, 0, room)
    room -= sum(map(tokens, last))
    kept: list[tuple[Turn, Turn]] = []
    for turn in reversed(history.turns[:-1]):
        masked = [_masked(history, entry) for entry in turn]
        if tokens(masked) > room:
            break
        room -= tokens(masked)
        kept.append((turn, masked))
    turns: list[Turn] = []
    for turn, masked in kept:
        room -= tokens(turn) - tokens(masked)
        turns.append(turn if room >= 0 else masked)
    return history.view([*reversed(turns), *last])


def _masked(history: Conversation, entry: Entry) -> Entry:
    message = entry.message
    text = f"[{len(message.content):,} characters left out]"
    if message.role != "tool" or len(text) >= len(message.content):
        return entry
    stub = history.stand_in(replace(message, content=text), "mask", entry.part, entry.span)
    return stub if stub.tokens < entry.tokens else entry
