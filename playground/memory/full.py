"""Full history: the memory that leaves nothing out."""

from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View


async def full(ctx: Context, history: Conversation, budget: int | None) -> View:
    """Sends everything, whatever the budget."""
    return history.view(history.turns)
