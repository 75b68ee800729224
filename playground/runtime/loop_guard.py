"""The loop guard: an agent that repeats a call and gets the same result is told so once, then stopped."""

import json

from playground.errors import Stuck
from playground.runtime.conversation import Conversation
from storage.records import Message, ToolCall, digest

WARNING = (
    "\n\nYou already made this exact call and got this same result. "
    "Do something different or give your answer. If you repeat it again, you will be stopped."
)


def fingerprint(call: ToolCall, result: str) -> str:
    """Return a digest of a call and its result that ignores the layout of the arguments."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = call.arguments
    return digest(call.name.lower(), arguments, result.removesuffix(WARNING))


def check_repeats(chat: Conversation, results: list[tuple[ToolCall, Message]]) -> None:
    """Count the calls of one reply, and raise `Stuck` at the third repeat.

    Equal calls within one reply count once, since the model could not be warned in between.
    """
    calls = {fingerprint(call, result.content): call for call, result in results}
    chat.calls_seen.update(calls.keys())
    for seen, call in calls.items():
        if chat.calls_seen[seen] > 2:
            raise Stuck(
                f"Stopped in a loop: the agent called {call.name} with the same arguments and got the "
                "same result three times, though it was told so."
            )
