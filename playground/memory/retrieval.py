"""Retrieval memory: old turns return to the prompt when they are close in meaning to the current step."""

from pydantic import Field

from playground.memory import common
from playground.memory.common import all_fit, newest_within, room_for_turns
from playground.models.embeddings import similarities
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View, tokens
from playground.runtime.spec import Options
from storage.records import Hit, to_ranges


class RetrievalOptions(Options):
    fetch: int = Field(3, ge=1, le=100, title="Max turns to fetch back")
    recent: float = Field(0.4, ge=0, le=1, title="Share of the room kept for the newest turns")


async def retrieval(
    ctx: Context, history: Conversation, budget: int | None, options: RetrievalOptions
) -> View:
    """Keeps the newest turns, and fetches back old ones that are relevant."""
    if budget is None or all_fit(history, room := room_for_turns(history, budget)):
        return history.view(history.turns)
    recent = newest_within(history, int(room * options.recent), room)
    older = history.turns[: -max(len(recent), 1)]
    room -= sum(map(tokens, recent))
    query = common.relevance_query(history)
    candidates = [turn for turn in older if not history.is_question(turn)]

    def rank() -> list[Hit]:
        scores = similarities(query, [common.ranked_text(turn) for turn in candidates])
        scored = [(turn, {"score": score}) for turn, score in zip(candidates, scores, strict=True)]
        return common.pick_turns(scored, room, options.fetch)

    hits = await ctx.look_up("retrieval", query, rank) if candidates else ()
    taken = {hit.key for hit in hits if hit.taken}
    room -= sum(tokens(turn) for turn in older if turn[0].position in taken)
    # Room that is left over goes to more of the newest turns.
    while older and (cost := tokens(older[-1]) * (older[-1][0].position not in taken)) <= room:
        room -= cost
        recent.insert(0, older.pop())
    fetched = [turn for turn in older if turn[0].position in taken]
    history.retrieved = to_ranges(entry.position for turn in fetched for entry in turn)
    return history.view([*fetched, *recent])
