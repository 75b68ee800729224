"""A sliding window over the newest turns."""

from pydantic import Field

from playground.memory.common import newest_that_fit, room_for_turns
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View
from playground.runtime.spec import Options


class WindowOptions(Options):
    turns: int = Field(0, ge=0, le=10**6, title="Max turns", description="0 leaves it to the budget.")


async def window(ctx: Context, history: Conversation, budget: int | None, options: WindowOptions) -> View:
    """Keeps the newest turns that fit the budget."""
    turns = history.turns if budget is None else newest_that_fit(history, room_for_turns(history, budget))
    return history.view(turns[-options.turns :])


async def newest(ctx: Context, history: Conversation, budget: int | None) -> View:
    """A window with no limit on turns, for the model calls that other memories make."""
    return await window(ctx, history, budget, WindowOptions(turns=0))
