"""MemGPT (Packer et al., 2023): a core memory that the model edits, and an archive that it searches."""

import textwrap
from dataclasses import dataclass
from functools import partial

from playground.errors import ToolError
from playground.jobs.threads import in_thread
from playground.memory import common, summary
from playground.memory.common import Turn, cut, cut_turn, newest_within, room_for_turns
from playground.models.embeddings import similarities
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View, tokens
from playground.runtime.tool import Tool
from playground.runtime.tool_calls import as_data
from storage.records import Entry, Hit, Message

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
CORE_PROMPT = f"{summary.PROMPT} Use at most {CORE_CHARACTERS} characters."
HEADER_SHARE = 0.4
"""The share of the room for the core memory and what the archive gives, where the model has no tools."""


@dataclass(frozen=True)
class Paged:
    archived: int = 0
    """How many of the oldest turns are in the archive."""
    warned: bool = False
    """Whether the last prompt held the warning."""
    core: str = ""
    """The core memory of a model that has no tools to edit it with."""


async def paging(ctx: Context, history: Conversation, budget: int | None) -> View:
    """Gives the model a core memory to edit and an archive to search, and warns it before steps go."""
    paged = _paged(history)
    if budget is None:
        return history.view([*_header(ctx, history, 0, None), *history.turns])
    if history.external:
        return await _without_tools(ctx, history, budget)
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


async def _without_tools(ctx: Context, history: Conversation, budget: int) -> View:
    """Has the model rewrite its core memory as turns leave, and searches the archive for it on each call."""
    paged, whole = _paged(history), room_for_turns(history, budget)
    if not paged.archived and common.all_fit(history, whole):
        return history.view(history.turns)
    turns, room = history.turns[paged.archived :], whole - int(whole * HEADER_SHARE)
    if turns and sum(map(tokens, turns)) > room:
        turns = newest_within(history, int(room * KEEP), room)[-len(turns) :]
        leaving = history.turns[paged.archived : len(history.turns) - len(turns)]
        if leaving:
            core = await summary.add_to_notes(
                ctx, history, CORE_PROMPT, paged.core, leaving, budget, whole - room
            )
            paged = history.memory_state = Paged(paged.archived + len(leaving), core=core[:CORE_CHARACTERS])
    if not paged.archived:
        return history.view(turns)
    query = common.relevance_query(history)

    def rank() -> list[Hit]:
        found = _search(query, history.turns[: paged.archived])
        return [Hit(turn[0].position, piece, {"score": round(score, 3)}) for score, piece, turn in found]

    pieces = "\n".join(hit.text for hit in await ctx.look_up("archive_search", query, rank))
    texts = [f"Your core memory:\n{paged.core}" * bool(paged.core)]
    texts.append(f"From earlier steps, which are in the archive:\n{as_data(pieces)}" * bool(pieces))
    header: list[Turn] = []
    for text in filter(None, texts):
        note = history.stand_in(Message("user", text), "note", "memory", ())
        if fitted := cut(history, note, whole - sum(map(tokens, [*header, *turns]))):
            header.append([fitted])
    return history.view([*header, *turns])


def _search(query: str, archive: list[Turn]) -> list[tuple[float, str, Turn]]:
    """Returns the pieces of text that are nearest to a query, each with its score and its turn."""
    pieces = [
        (p, turn) for turn in archive for p in textwrap.wrap(common.ranked_text(turn), PIECE_CHARACTERS)
    ]
    scores = similarities(query, [piece for piece, _ in pieces])
    found = ((score, *piece) for score, piece in zip(scores, pieces, strict=True))
    return sorted(found, key=lambda one: one[:2], reverse=True)[:FOUND_PIECES]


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
    untrusted = {name for name, tool in ctx.tools.items() if tool.untrusted}
    found = await in_thread(partial(_search, query, ctx.caller.turns[: _paged(ctx.caller).archived]))
    pieces = (
        as_data(piece) if any(entry.message.tool in untrusted for entry in turn) else piece
        for _, piece, turn in found
    )
    return "\n".join(pieces) or "The archive is empty."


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
