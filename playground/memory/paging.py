"""MemGPT (Packer et al., 2023): a core memory that the model edits, and an archive that it searches."""

import textwrap
from dataclasses import dataclass
from functools import partial

from playground.errors import ToolError
from playground.jobs.threads import in_thread
from playground.memory import common
from playground.memory.common import Turn, cut, cut_turn, newest_within, room_for_turns
from playground.models.embeddings import similarities
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View, tokens
from playground.runtime.tool import Tool
from playground.runtime.tool_calls import as_data
from storage.records import Entry, Message

CORE_CHARACTERS = 600
WARN_AT, KEEP = 0.7, 0.5
"""Shares of the room: how full it is when the warning shows, and after turns have moved to the archive."""
WARNING = "Memory is nearly full, and older steps will move to the archive. Keep key facts with core_add."
SMALL_MODEL_WARNING = (
    "Memory is nearly full. Give the answer if you have it, or keep key facts with core_add."
)
SMALL_MODEL_HINT = " Use archive_search for any fact that you do not see here. Never guess."
"""A small model takes the plain warning as its next task, and guesses where it could search."""
FOUND_PIECES, PIECE_CHARACTERS = 2, 600


@dataclass(frozen=True)
class Paged:
    archived: int = 0
    """How many of the oldest turns are in the archive."""
    warned: bool = False
    """Whether the last prompt held the warning."""


async def paging(ctx: Context, history: Conversation, budget: int | None) -> View:
    """Gives the model a core memory to edit and an archive to search, and warns it before steps go."""
    paged = _paged(history)
    if budget is None:
        return history.view([*_header(ctx, history, 0, None), *history.turns])
    whole = room_for_turns(history, budget)
    warning = history.stand_in(
        Message("user", SMALL_MODEL_WARNING if ctx.small_model else WARNING), "note", "memory", ()
    )
    warnings = [[warning]] if warning.tokens <= whole // 2 and "core_add" in ctx.tools else []
    whole -= sum(map(tokens, warnings))

    def room_with(archived: int) -> int:
        return whole - sum(map(tokens, _header(ctx, history, archived, whole // 2)))

    archived, room = paged.archived, room_with(paged.archived)
    turns = history.turns[archived:]
    if turns and sum(map(tokens, turns)) > room:
        # With no warning given yet, the newest turn is cut for this one call so that the older can stay.
        left = room - sum(map(tokens, turns[:-1]))
        if not paged.warned and left > 0 and (squeezed := cut_turn(history, turns[-1], left)):
            turns = [*turns[:-1], *squeezed]
            history.memory_state = Paged(archived, True)
            return history.view([*_header(ctx, history, archived, whole // 2), *turns, *warnings])
        room = room_with(len(history.turns))
        turns = newest_within(history, int(room * KEEP), room)[-len(turns) :]
        archived = len(history.turns) - len(turns)
    warned = sum(map(tokens, turns)) > room * WARN_AT
    history.memory_state = Paged(archived, warned)
    header = _header(ctx, history, archived, whole // 2)
    ending = warnings if warned else []
    if not ctx.small_model:
        return history.view([*header, *turns, *ending])
    # A small model acts on what it read last. That must be the note on the archive, or what it found there.
    found = turns and turns[-1][-1].message.tool == archive_search.__name__
    return history.view([*header, *turns] if found else [*turns, *header, *ending])


def _header(ctx: Context, history: Conversation, archived: int, room: int | None) -> list[Turn]:
    core = ctx.state.get(_key(history), "")
    hint = SMALL_MODEL_HINT * (ctx.small_model and "archive_search" in ctx.tools)
    archive = f"Earlier steps are in the archive.{hint}"
    lines = [f"Your core memory:\n{core}" * bool(core), archive * bool(archived)]
    if not (text := "\n".join(filter(None, lines))):
        return []
    entry: Entry | None = history.stand_in(Message("user", text), "note", "memory", ())
    if entry and room is not None:
        entry = cut(history, entry, room)
    return [[entry]] if entry else []


async def core_add(text: str, ctx: Context) -> str:
    """Adds a note to your core memory, which you always see."""
    return _write(ctx, f"{_core(ctx)}\n{text.strip()}")


async def core_replace(old: str, new: str, ctx: Context) -> str:
    """Changes words in your core memory."""
    if not old or old not in _core(ctx):
        raise ToolError(f"The core memory does not hold {old!r}.")
    return _write(ctx, _core(ctx).replace(old, new, 1))


async def archive_search(query: str, ctx: Context) -> str:
    """Finds earlier steps that you no longer see."""
    assert ctx.caller
    pieces = []
    for turn in ctx.caller.turns[: _paged(ctx.caller).archived]:
        outside = any(
            entry.message.tool in ctx.tools and ctx.tools[entry.message.tool].untrusted for entry in turn
        )
        pieces += [(piece, outside) for piece in textwrap.wrap(common.ranked_text(turn), PIECE_CHARACTERS)]
    scores = await in_thread(partial(similarities, query, [piece for piece, _ in pieces]))
    best = sorted(zip(scores, pieces, strict=True), reverse=True)[:FOUND_PIECES]
    return (
        "\n".join(as_data(piece) if outside else piece for _, (piece, outside) in best)
        or "The archive is empty."
    )


TOOLS = (Tool(core_add), Tool(core_replace), Tool(archive_search, seconds=120, embeds=True))


def _write(ctx: Context, core: str) -> str:
    assert ctx.caller
    if len(core := core.strip()) > CORE_CHARACTERS:
        raise ToolError(
            f"The core memory holds {CORE_CHARACTERS} characters, and this would make {len(core):,}. "
            "Shorten it with core_replace."
        )
    ctx.change(_key(ctx.caller), core)
    return "Saved."


def _core(ctx: Context) -> str:
    assert ctx.caller
    return ctx.state.get(_key(ctx.caller), "")


def _key(history: Conversation) -> str:
    return f"core:{history.root}"


def _paged(history: Conversation) -> Paged:
    return history.memory_state if isinstance(history.memory_state, Paged) else Paged()
