"""Summary memory: the model keeps running notes in place of the older turns."""

from dataclasses import dataclass

from pydantic import Field

from playground.memory.common import Turn, cut, newest_that_fit, room_for_turns, transcript
from playground.memory.window import newest
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View, tokens
from playground.runtime.spec import Options
from storage.records import Entry, Message

PROMPT = (
    "You keep notes for an agent. From the notes so far and the new steps, write down every fact and "
    "number that the task needs, as briefly as you can. Do not solve the task."
)
MAX_TOKENS = 500
EXAMPLE = (
    Message("user", "Task: Where does the author of Blue Noon live?"),
    Message(
        "user",
        "Notes so far: none\n\nNew steps:\nAction: search[author of Blue Noon]\n"
        "Result: The author of Blue Noon is Mia Roth.\n\nWrite the new notes.",
    ),
    Message("assistant", "The author of Blue Noon is Mia Roth."),
)
"""A few-shot example. Without it, a small model writes down a made-up answer to the task."""
MIN_BUDGET_FOR_EXAMPLE = 600


class SummaryOptions(Options):
    prompt: str = Field(PROMPT, title="Summary prompt", min_length=1)


@dataclass(frozen=True)
class Notes:
    turns: int = 0
    """How many of the oldest turns they cover."""
    text: str = ""
    entry: Entry | None = None


async def summary(ctx: Context, history: Conversation, budget: int | None, options: SummaryOptions) -> View:
    """Has the model summarise the turns that no longer fit."""
    notes = history.memory_state if isinstance(history.memory_state, Notes) else Notes()
    if budget is None:
        return history.view(history.turns)
    room = room_for_turns(history, budget)
    head = [[history.counts.sized(notes.entry)]] if notes.entry else []
    if sum(map(tokens, [*head, *history.turns[notes.turns :]])) <= room:
        return history.view([*head, *history.turns[notes.turns :]])

    allowance = min(room // 3, MAX_TOKENS) if len(history.turns) > 1 else 0
    recent = newest_that_fit(history, room - allowance)
    recent = recent[max(0, len(recent) - len(history.turns) + notes.turns) :]
    old = history.turns[: len(history.turns) - len(recent)]
    allowance = room - sum(map(tokens, recent))
    if len(old) > notes.turns and allowance > 0:
        text = await add_to_notes(
            ctx, history, options.prompt, notes.text, old[notes.turns :], budget, allowance
        )
        replaces = ((old[0][0].position, old[-1][-1].position),)
        message = Message("user", f"Summary of your earlier steps: {text}")
        notes = history.memory_state = Notes(
            len(old), text, history.stand_in(message, "summary", "summary", replaces)
        )
    fitted = notes.entry and cut(history, history.counts.sized(notes.entry), allowance)
    return history.view([[fitted], *recent] if fitted else recent)


async def add_to_notes(
    ctx: Context, history: Conversation, prompt: str, notes: str, turns: list[Turn], budget: int, room: int
) -> str:
    """Has the model add some turns to its notes, which have `room` tokens, in as many calls as it takes."""
    examples = EXAMPLE if ctx.small_model and budget >= MIN_BUDGET_FOR_EXAMPLE else ()
    for batch in _batches(turns, max(room_for_turns(history, budget), budget // 2)):
        chat = ctx.conversation(prompt, f"Task: {history.task}", examples=examples)
        notes = await _rewrite(ctx, chat, notes, batch, room)
    return notes


async def _rewrite(ctx: Context, chat: Conversation, notes: str, batch: list[Turn], room: int) -> str:
    """Has the model add a batch of turns to the notes. That prompt is cut to the budget too."""
    steps = "\n".join(map(transcript, batch))
    chat.tell(f"Notes so far: {notes or 'none'}\n\nNew steps:\n{steps}\n\nWrite the new notes.")
    reply = await ctx.ask(
        chat, name="summary", memory=newest, max_tokens=min(room, MAX_TOKENS) if ctx.small_model else None
    )
    # A summary that only reached the limit on tokens is kept: that limit is the room which it was given.
    if problem := reply.cause or ("" if reply.text.strip() else "was empty"):
        ctx.flag(
            chat, "empty-summary", f"The summary {problem}. The earlier notes stay, without these steps."
        )
        return notes
    return reply.text.strip()


def _batches(turns: list[Turn], size: int) -> list[list[Turn]]:
    batches: list[list[Turn]] = [[]]
    for turn in turns:
        if batches[-1] and sum(map(tokens, [*batches[-1], turn])) > size:
            batches.append([])
        batches[-1].append(turn)
    return batches
