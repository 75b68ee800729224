"""The memory stream of Generative Agents (Park et al., 2023): recency, importance and relevance."""

import re

from pydantic import Field

from playground.memory import common
from playground.memory.common import Turn, all_fit, newest_within, room_for_turns
from playground.memory.window import newest
from playground.models.embeddings import similarities
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View, tokens
from playground.runtime.spec import Options
from storage.records import Hit, Shape

PROMPT = (
    "Rate how much an agent needs to remember this note, from 1 (routine) to 10 (a key fact). "
    "Reply with the number only."
)
UNRATED = 5


class PriorityOptions(Options):
    recency: float = Field(1, ge=0, le=100, title="Weight of recency")
    importance: float = Field(
        1, ge=0, le=100, title="Weight of importance", description="Takes a model call a turn, unless 0."
    )
    relevance: float = Field(1, ge=0, le=100, title="Weight of relevance")
    decay: float = Field(0.9, gt=0, le=1, title="Recency left after each turn")
    prompt: str = Field(PROMPT, title="Prompt for importance", min_length=1)


async def priority(ctx: Context, history: Conversation, budget: int | None, options: PriorityOptions) -> View:
    """Keeps the turns that score highest by recency, importance and relevance."""
    if budget is None or all_fit(history, room := room_for_turns(history, budget)):
        return history.view(history.turns)
    last = newest_within(history, 0, room)
    if not (older := [turn for turn in history.turns[:-1] if not history.is_question(turn)]):
        return history.view(last)
    ratings = dict(history.memory_state) if isinstance(history.memory_state, dict) else {}
    for turn in older:
        if options.importance and turn[0].position not in ratings:
            ratings[turn[0].position] = await _rate(ctx, turn, options.prompt)
    history.memory_state = ratings
    query = common.relevance_query(history)

    def rank() -> list[Hit]:
        columns = {
            "recency": _scaled([options.decay**age for age in reversed(range(len(older)))]),
            "importance": _scaled([ratings.get(turn[0].position, UNRATED) for turn in older]),
            "relevance": _scaled(similarities(query, [common.ranked_text(turn) for turn in older])),
        }
        scored = []
        for i, turn in enumerate(older):
            parts = {name: getattr(options, name) * column[i] for name, column in columns.items()}
            scored.append((turn, parts | {"score": sum(parts.values())}))
        return common.pick_turns(scored, room - sum(map(tokens, last)))

    taken = {hit.key for hit in await ctx.look_up("priority", query, rank) if hit.taken}
    return history.view([*(turn for turn in older if turn[0].position in taken), *last])


async def _rate(ctx: Context, turn: Turn, prompt: str) -> int:
    chat = ctx.conversation(prompt, "Here is the note.")
    chat.tell(common.ranked_text(turn))
    reply = await ctx.ask(chat, name="importance", memory=newest, shape=Shape(regex="(10|[1-9])"))
    if not (number := re.search(r"\b(10|[1-9])\b", reply.text)):
        ctx.flag(chat, "unrated", f"The reply holds no number from 1 to 10, so the turn counts as {UNRATED}.")
    return int(number[1]) if number else UNRATED


def _scaled(values: list[float]) -> list[float]:
    """Scales values to run from 0 to 1, as in the paper, so that the weights are comparable."""
    low, high = min(values), max(values)
    return [(value - low) / (high - low) if high > low else 0.0 for value in values]
