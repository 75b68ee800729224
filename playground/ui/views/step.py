"""Shows one step in full. Long texts come folded, and the page asks for the rest a piece at a time."""

import json
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Generic, NotRequired, TypedDict, TypeVar

from playground import formatting
from playground.analysis import contents
from playground.analysis.budget import MAX_PREAMBLE, MAX_SCALE
from playground.analysis.diff.text import STAND_INS
from playground.analysis.timeline import waiting_steps
from playground.formatting import CLIP
from playground.models.catalog import message_text, raw_request, tools_text
from playground.recorder.journal import sent_request
from playground.recorder.provider import WIRE
from playground.runtime.limits import Totals
from playground.runtime.state import FILE
from playground.traces.originals import original_text
from storage import Store, StoreError
from storage.records import (
    ApprovalDetail,
    Entry,
    Hit,
    LookupDetail,
    Message,
    ModelDetail,
    NoteDetail,
    OtherDetail,
    Plan,
    SpanDetail,
    Step,
    ToolDetail,
    ToolSchema,
    UserDetail,
    Wire,
    changed,
    from_ranges,
    storable,
    to_ranges,
)

M = TypeVar("M")
"""What stands for a message in a prompt: its view or, in a report, a reference to that view."""
MessageBuilder = Callable[[Entry, Wire | None, bool], M]
"""Makes that from a message, the format in which it was sent, and whether memory retrieved it."""
MAX_LEFT_OUT, NEWEST_LEFT_OUT = 100, 20
BLOCK_CHARACTERS = 4000
PIECE_CHARACTERS = 50_000
_KINDS = {
    "model": "model call",
    "tool": "tool call",
    "span": "branch",
    "lookup": "look-up",
    "other": "other span",
    "user": "simulated user",
}


class FoldedText(TypedDict):
    """A part of a text. The page asks for more of `source` from the offset `next`."""

    text: str
    source: str
    next: int | None


class TextPiece(FoldedText):
    length: int


class TextBlock(FoldedText):
    title: str


class PromptText(FoldedText):
    """A message of a prompt, or the definitions of its tools."""

    part: str
    label: str
    tokens: int


class MessageView(PromptText):
    step: int | None


class MessageGroup(TypedDict, Generic[M]):
    """Messages that fold into one line: worked examples, or a stretch that was left out."""

    part: str
    label: str
    text: str
    tokens: int
    items: list[M]
    unlisted: NotRequired[bool]
    """Set where the messages are only counted."""


class PromptView(TypedDict, Generic[M]):
    """What a model call was sent, and what memory left out."""

    size: str
    scale: float
    estimated: bool
    seen: list[M | PromptText | MessageGroup[M]]
    raw: bool


class StepView(TypedDict):
    """A step, without its prompt."""

    number: int
    kind: str
    title: str
    facts: str
    waiting: str
    flags: list[str]
    blocks: list[TextBlock]
    hits: NotRequired[tuple[Hit, ...]]
    original: NotRequired[bool]
    screenshot: NotRequired[str]


class ModelStepView(StepView, PromptView[MessageView]):
    """A model call, with its prompt."""


def stored_prompt_view(
    store: Store, run_id: str, step: Step, detail: ModelDetail, whole: bool
) -> PromptView[MessageView]:
    """Read a call's prompt from the store.

    If many messages were left out, the older ones are only counted, unless `whole` is set.
    """
    sent = set(from_ranges(detail.sent))
    left_out = [position for position in from_ranges(detail.offered) if position not in sent]
    split = 0 if whole or len(left_out) <= MAX_LEFT_OUT else len(left_out) - NEWEST_LEFT_OUT
    listed = [*sent, *left_out[split:]]
    entries = store.steps.entries(run_id, CLIP + 1, detail.conversation, listed)
    shown = changed(detail, offered=to_ranges(left_out[split:]))
    view = prompt_view(step, shown, entries, tools_of(store, detail), message_view)
    if split:
        count, tokens, *steps = store.steps.totals(run_id, detail.conversation, to_ranges(left_out[:split]))
        place = next((i for i, item in enumerate(view["seen"]) if item["part"] == "dropped"), 0)
        counted: MessageGroup[MessageView] = _dropped_group(detail, count, tokens, steps, [])
        counted["unlisted"] = True
        view["seen"].insert(place, counted)
    return view


def prompt_view(
    step: Step,
    detail: ModelDetail,
    entries: list[Entry],
    tools: tuple[ToolSchema, ...],
    item: MessageBuilder[M],
) -> PromptView[M]:
    seen = contents.prompt_entries(detail, entries)
    size = detail.tool_tokens + sum(entry.tokens for entry, sent in seen if sent)
    billed = step.usage.input_tokens if step.usage else size
    total = formatting.marked(f"{billed:,}", not step.usage or step.usage.estimated)
    budget = f" of {detail.budget:,}" if detail.budget else ""
    # As on the plot, the messages are not scaled up to what an import has no text for, such as its tools.
    lacks_tools = not tools and any(entry.message.calls for entry, _ in seen)
    partial = detail.agent is not None and billed > (size if lacks_tools else MAX_SCALE * size + MAX_PREAMBLE)
    return {
        "size": f"{total}{budget} prompt tokens" + ", not all recorded" * partial,
        # The page multiplies each message's count by it, as the plot does, so that they add up to the size.
        "scale": billed / size if size and not partial else 1,
        "estimated": not (detail.wire and detail.wire.api == "local"),
        "seen": _prompt_items(seen, detail, tools, item),
        "raw": detail.wire is not None,
    }


def _prompt_items(
    seen: list[tuple[Entry, bool]],
    detail: ModelDetail,
    tools: tuple[ToolSchema, ...],
    item: MessageBuilder[M],
) -> list[M | PromptText | MessageGroup[M]]:
    """List the messages in order. Worked examples form one group, as does each series that was left out."""
    items: list[M | PromptText | MessageGroup[M]] = []
    retrieved = set(from_ranges(detail.retrieved))
    for group, pairs in groupby(seen, lambda pair: "dropped" if not pair[1] else pair[0].part == "example"):
        entries = [entry for entry, _ in pairs]
        messages = [item(entry, detail.wire, entry.position in retrieved) for entry in entries]
        if not group:
            items += messages
            continue
        count, tokens = len(entries), sum(entry.tokens for entry in entries)
        if group == "dropped":
            items.append(_dropped_group(detail, count, tokens, (entry.step for entry in entries), messages))
        else:
            text = f"Worked examples, {formatting.plural(count, 'message')}"
            items.append(
                MessageGroup(part="example", label="example", text=text, tokens=tokens, items=messages)
            )
    if tools:
        definitions: PromptText = {
            "part": "system",
            "label": "tools",
            "tokens": detail.tool_tokens,
            **folded_text(tools_text(detail.wire, tools), 160, "tools"),
        }
        items.insert(1, definitions)
    return items


def _dropped_group(
    detail: ModelDetail, count: int, tokens: int, numbers: Iterable[int | None], items: list[M]
) -> MessageGroup[M]:
    steps = sorted(set(filter(None, numbers)))
    span = f"Step {steps[0]}" if len(steps) == 1 else f"Steps {steps[0]} to {steps[-1]}" if steps else ""
    inferred = " (inferred)" * (detail.agent is not None)
    text = f"{span or formatting.plural(count, 'message')}, not sent in full{inferred}"
    return {"part": "dropped", "label": "dropped", "text": text, "tokens": tokens, "items": items}


def message_view(entry: Entry, wire: Wire | None, retrieved: bool) -> MessageView:
    message = entry.message
    name = entry.part if entry.part in ("task", "summary", "memory") else message.tool or message.role
    how = "retrieved" if retrieved else STAND_INS.get(entry.stand_in or "")
    return {
        "part": entry.part,
        "label": f"{name}, {how}" if how else name,
        "tokens": entry.tokens,
        "step": entry.step,
        **folded_text(
            message_text(wire, message), 200 if entry.part == "system" else CLIP, str(entry.position)
        ),
    }


def tools_of(store: Store, detail: ModelDetail) -> tuple[ToolSchema, ...]:
    return store.steps.toolset(detail.toolset) if detail.toolset else ()


def folded_text(text: str, length: int, source: str) -> FoldedText:
    return {"text": text[:length], "source": source, "next": length if len(text) > length else None}


def detail_view(store: Store, run_id: str, number: int, whole: bool = False) -> StepView | ModelStepView:
    """Read a step from the store, with its prompt if it is a model call."""
    step = _step(store, run_id, number)
    view = step_view(step, step.status == "running" and number in _awaiting_person(store, run_id))
    if store.originals.has(run_id, step.id):
        view["original"] = True
    if isinstance(detail := step.detail, ModelDetail) and detail.sent:
        with_prompt: ModelStepView = {**view, **stored_prompt_view(store, run_id, step, detail, whole)}
        return with_prompt
    return view


def _awaiting_person(store: Store, run_id: str) -> set[int]:
    run = store.runs.read(run_id)
    return waiting_steps(run, store.steps.all(run.id, formatting.CLIP)) if run.question else set()


def step_view(step: Step, waiting: bool = False) -> StepView:
    """Show a step without its prompt. `waiting` says that it waits for a person."""
    texts = step_texts(step)
    view: StepView = {
        "number": step.number,
        "kind": step.kind,
        "title": f"Step {step.number} · {_KINDS.get(step.kind, step.kind)}",
        "facts": "waiting for you" if waiting else _facts(step),
        "waiting": "" if texts or step.status != "running" else _waiting_text(step),
        "flags": [flag.message for flag in step.flags],
        "blocks": [
            {"title": title, **folded_text(text, BLOCK_CHARACTERS, title)} for title, text in texts.items()
        ],
    }
    if isinstance(step.detail, LookupDetail):
        view["hits"] = step.detail.hits
    if image := screenshot_of(step):
        view["screenshot"] = image
    return view


def screenshot_of(step: Step) -> str:
    """An imported file could hold any address here, and the page must load none."""
    image = step.detail.screenshot if isinstance(step.detail, ToolDetail) else ""
    return image if image.startswith("data:image/webp;base64,") else ""


def _waiting_text(step: Step) -> str:
    if isinstance(step.detail, ModelDetail) and step.detail.wire and step.detail.wire.api == "local":
        return "The model is reading. A prompt that is new to it can take a minute or more on a slow CPU."
    sent = isinstance(step.detail, ModelDetail) and step.detail.wire
    return "Waiting for the reply…" if sent else "Not sent yet."


def text_piece(store: Store, run_id: str, number: int, source: str, offset: int) -> TextPiece:
    """Read more of a text.

    `source` is a block's title, a message's position, "tools", "raw" or "original".
    """
    step = _step(store, run_id, number)
    text = step_texts(step).get(source)
    if source == "original" and (original := store.originals.get(run_id, step.id)):
        text = original_text(store.runs.read(run_id), original)
    if text is None and isinstance(detail := step.detail, ModelDetail):
        entries = store.steps.entries(run_id, None, detail.conversation)
        if source == "raw" and detail.wire:
            exact = sent_request(store, run_id, step.id) if detail.wire == WIRE else None
            body = exact or raw_request(
                detail.wire, contents.rebuild_request(detail, entries, tools_of(store, detail))
            )
            text = json.dumps(body, indent=2, ensure_ascii=False)
        elif source == "tools":
            text = tools_text(detail.wire, tools_of(store, detail))
        else:
            text = next(
                (message_text(detail.wire, e.message) for e in entries if str(e.position) == source), None
            )
    if text is None:
        raise StoreError(f"Step {number} has no text {source!r}.")
    end = offset + PIECE_CHARACTERS
    return {
        "text": text[offset:end],
        "source": source,
        "next": end if end < len(text) else None,
        "length": len(text),
    }


def _step(store: Store, run_id: str, number: int) -> Step:
    if not (step := store.steps.get(run_id, number)):
        raise StoreError(f"Run {run_id} has no step {number}.")
    return step


def step_texts(step: Step) -> dict[str, str]:
    """Return a step's own texts, such as its reply or its result, by title."""
    output = step.output or Message("assistant", step.partial)
    match step.detail:
        case ModelDetail():
            texts = {"Error": step.error, "Reasoning": output.reasoning, "Reply": message_text(None, output)}
        case ToolDetail(arguments, untrusted):
            result = "Result, from outside and marked as data" if untrusted else "Result"
            texts = {
                f"Arguments for {step.name}": _arguments(arguments),
                "Error" if step.error else result: output.content or step.error,
            }
        case UserDetail(_, prompt, heard):
            texts = {"Error": step.error, "It heard": heard, "It wrote": output.content, "Its prompt": prompt}
        case LookupDetail(query):
            texts = {"Compared with": query, "Error": step.error}
        case ApprovalDetail(arguments, decision, action=action):
            texts = {
                f"Arguments for {step.name}": _arguments(arguments),
                "What it does": action,
                "Decision": formatting.decision_text(decision),
            }
        case SpanDetail(card=card):
            texts = {
                "Work": "\n".join(filter(None, [step.name, card.text if card else ""])),
                "Result": output.content,
                "Error": step.error,
            }
        case NoteDetail(marks, changes=changes):
            texts = {
                "Note": step.name,
                "Result": output.content,
                "On the picture": formatting.marks_text(marks),
                "Files changed": "\n".join(key.removeprefix(FILE) for key in changes if key.startswith(FILE)),
            }
        case OtherDetail():
            texts = {"Name": step.name, "Error": step.error}
        case Plan(nodes, reason):
            texts = {"Why it was revised": reason, "Subtasks": formatting.plan_text(nodes)}
    return {title: text for title, text in texts.items() if text}


def _arguments(text: str) -> str:
    """Show arguments one to a line and strings unquoted, because code is hard to read inside JSON."""
    try:
        pairs = json.loads(text).items()
    except (ValueError, AttributeError, RecursionError):
        return text
    lines = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in pairs
    )
    return storable("\n".join(lines)) or text


def _facts(step: Step) -> str:
    facts = []
    if usage := step.usage:
        about = "≈" * usage.estimated
        parts = {"cached": usage.cached_tokens, "written to the cache": usage.cache_write_tokens}
        cache = ", ".join(f"{count:,} {name}" for name, count in parts.items() if count)
        facts += [
            f"{about}{usage.input_tokens:,} in" + f" ({cache})" * bool(cache),
            f"{about}{usage.output_tokens:,} out"
            + (f" ({usage.reasoning_tokens:,} reasoning)" if usage.reasoning_tokens else ""),
            formatting.cost_total(Totals.of([step])) if usage.cost else "",
        ]
    if isinstance(user := step.detail, UserDetail):
        facts.append(user.model)
        if usage := user.usage:
            about, price = "≈" * usage.estimated, f", {formatting.money(usage.cost)}" if usage.cost else ""
            spent = f"{about}{usage.input_tokens:,} in, {about}{usage.output_tokens:,} out{price}"
            facts.append(f"{spent}, apart from the agent's")
    waited = f"of which {formatting.duration(step.waited)} waiting" * (step.waited >= 0.1)
    facts += [
        formatting.duration(step.seconds) or "time unknown" * (formatting.step_time(step) == "unknown"),
        waited,
        step.status * (step.status != "done"),
        "reused" * step.reused,
        step.detail.model if isinstance(step.detail, ModelDetail) and step.detail.agent is not None else "",
    ]
    return " · ".join(filter(None, facts))
