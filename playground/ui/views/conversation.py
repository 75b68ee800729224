"""The Conversation view: a thread's turns as a chat, with the agent's calls between the messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict

from playground import formatting
from playground.analysis.turns import Turn, inside_tools, is_message, turns_of
from playground.runtime.limits import Totals
from playground.scoring.calls import ToolEffects
from playground.service.checks import tool_effects
from playground.service.forks import has_editable_turns
from playground.ui.views.text import MarkdownPiece, markdown_pieces
from storage import Store
from storage.records import ModelDetail, Run, Step, Trace

MAX_MESSAGE_CHARACTERS = 5000
"""The step's detail has the rest of a longer message."""
_MARKDOWN = re.compile(r"\*\*|`|^#+ |^\|", re.M)


class ChatLine(TypedDict):
    """A message of the agent's, a tool call, or an `aside`: words of the model that are not for the user."""

    kind: Literal["message", "tool", "aside"]
    step: int
    speaker: str
    text: str
    pieces: list[MarkdownPiece]
    """The text of a message, formatted. It is empty if the text has no Markdown."""
    result: str
    status: str
    changes: bool
    """Whether it is a call of a tool that changes things."""


class TurnView(TypedDict):
    run: str
    index: int
    """Its place among the turns of its own run."""
    user: str
    step: int | None
    """The step that holds the user's message, or else the first that followed it."""
    totals: str
    lines: list[ChatLine]
    editable: bool


class ConversationView(TypedDict):
    turns: list[TurnView]


def conversation_view(traces: Sequence[Trace], store: Store | None = None) -> ConversationView:
    """Shows the runs of one thread, in order. With a `store`, the calls that change things are marked."""
    turns = []
    for trace in traces:
        turns += turn_views(trace, turns_of(trace), tool_effects(store, trace.run) if store else None)
    return {"turns": turns}


def turn_views(trace: Trace, turns: Sequence[Turn], effects: ToolEffects | None = None) -> list[TurnView]:
    run, inner = trace.run, inside_tools(trace)
    editable = has_editable_turns(run) and not run.live
    return [
        {
            "run": run.id,
            "index": index,
            "user": turn.user if editable else _cut(turn.user),
            "step": turn.said_at or next((step.number for step in turn.steps), None),
            "totals": _totals(turn),
            "lines": list(_lines(run, turn, [step for step in turn.steps if step.id not in inner], effects)),
            "editable": editable and bool(turn.steps),
        }
        for index, turn in enumerate(turns)
    ]


def _totals(turn: Turn) -> str:
    spent = Totals.of(turn.steps)
    tokens = f"{formatting.token_total(spent)} tokens" * bool(spent.input_tokens or spent.output_tokens)
    work = [step for step in turn.steps if step.kind in ("model", "tool")]
    times = [at for step in work for at in (step.started, step.ended) if at]
    seconds = formatting.duration(max(times) - min(times)) if len(times) > 1 else ""
    return " · ".join(filter(None, [tokens, formatting.cost_total(spent) * bool(spent.cost), seconds]))


def _lines(run: Run, turn: Turn, steps: Sequence[Step], effects: ToolEffects | None) -> Iterator[ChatLine]:
    """Our strategies' own reasoning is left to the steps. Another program's words may all be replies."""
    calls = [step for step in steps if step.kind == "model"] or steps
    last = calls[-1] if calls else None
    reply = None
    for step in steps:
        agent = step.detail.agent if isinstance(step.detail, ModelDetail) else None
        text = step.output.content.strip() if step.output else ""
        if step.kind == "tool":
            did, result = formatting.headline(step)
            changes = effects is not None and effects[step.name] == "changes"
            yield _line("tool", step, did) | {"result": result, "changes": changes}
        elif run.imported and step.kind == "note":
            yield _line("aside", step, f"{step.name}: {step.error}" if step.error else f"{step.name}.")
        elif run.imported and is_message(step):
            yield _line("message", step, text, step.name)
        elif step is last and turn.reply:
            reply = _line("message", step, turn.reply, agent)
            if run.external and text == turn.reply.strip():
                yield reply
                reply = None
        elif step.kind == "model" and step.status != "done":
            yield _line("aside", step, step.error or formatting.headline(step)[0])
        elif step.kind == "model" and run.external and text:
            spoken = run.logged or not step.started or (step.output and step.output.calls)
            yield (
                _line("message", step, text, agent)
                if spoken
                else _line("aside", step, formatting.headline(step)[0])
            )
    if reply:
        yield reply


def _line(
    kind: Literal["message", "tool", "aside"], step: Step, text: str, speaker: str | None = None
) -> ChatLine:
    return {
        "kind": kind,
        "step": step.number,
        "speaker": speaker or "",
        "text": _cut(text),
        "pieces": markdown_pieces(_cut(text)) if kind == "message" and _MARKDOWN.search(text) else [],
        "result": "",
        "status": step.status,
        "changes": False,
    }


def _cut(text: str) -> str:
    return text if len(text) <= MAX_MESSAGE_CHARACTERS else f"{text[:MAX_MESSAGE_CHARACTERS]}…"
