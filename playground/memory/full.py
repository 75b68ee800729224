"""Full history: the memory that leaves nothing out."""

from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View


async def full(ctx: Context, history: Conversation, budget: int | None) -> View:
    """Sends everything. The budget only draws a line."""
    return history.view(history.turns)
