"""What a model call saw, and what was left out of it."""

from collections.abc import Callable, Iterable
from itertools import groupby

from playground.analysis import prompt, wording
from playground.analysis.wording import CLIP
from playground.models.catalogue import message_text, tools_text
from playground.ui.views import View
from storage import Store
from storage.records import (
    Entry,
    ModelDetail,
    Step,
    ToolSchema,
    Wire,
    changed,
    from_ranges,
    to_ranges,
)

Item = Callable[[Entry, Wire | None, bool], object]
"""Makes the view of a message, given how it went out and whether memory retrieved it."""
MOST_LEFT_OUT, NEWEST_LEFT_OUT = 100, 20
_STAND_INS = {"cut": "cut", "mask": "masked", "edit": "edited"}


def stored_prompt_view(store: Store, run_id: str, step: Step, detail: ModelDetail, whole: bool) -> View:
    """Of many messages that were left out, the older ones are only counted, unless `whole` is set."""
    sent = set(from_ranges(detail.sent))
    left_out = [position for position in from_ranges(detail.offered) if position not in sent]
    split = 0 if whole or len(left_out) <= MOST_LEFT_OUT else len(left_out) - NEWEST_LEFT_OUT
    listed = [*sent, *left_out[split:]]
    entries = store.steps.entries(run_id, CLIP + 1, detail.conversation, listed)
    shown = changed(detail, offered=to_ranges(left_out[split:]))
    view = prompt_view(step, shown, entries, tools_of(store, detail), message_item)
    if split:
        count, tokens, *steps = store.steps.totals(run_id, detail.conversation, to_ranges(left_out[:split]))
        place = next((i for i, item in enumerate(view["seen"]) if item["part"] == "dropped"), 0)
        view["seen"].insert(place, _dropped(detail, count, tokens, steps) | {"items": [], "unlisted": True})
    return view


def prompt_view(
    step: Step, detail: ModelDetail, entries: list[Entry], tools: tuple[ToolSchema, ...], item: Item
) -> View:
    seen = prompt.seen(detail, entries)
    size = detail.tool_tokens + sum(entry.tokens for entry, sent in seen if sent)
    billed = step.usage.input_tokens if step.usage else size
    total = wording.marked(f"{billed:,}", not step.usage or step.usage.estimated)
    budget = f" of {detail.budget:,}" if detail.budget else ""
    return {
        "size": f"{total}{budget} prompt tokens",
        # The page multiplies each message's count by it, as the plot does, so that they add up to the size.
        "scale": billed / size if size else 1,
        "estimated": not (detail.wire and detail.wire.api == "local"),
        "seen": _seen(seen, detail, tools, item),
        "raw": detail.wire is not None,
    }


def _seen(
    seen: list[tuple[Entry, bool]], detail: ModelDetail, tools: tuple[ToolSchema, ...], item: Item
) -> list[object]:
    """Messages in order. Worked examples fold into one group, and so does each stretch that was left out."""
    items: list[object] = []
    retrieved = set(from_ranges(detail.retrieved))
    for group, pairs in groupby(seen, lambda pair: "dropped" if not pair[1] else pair[0].part == "example"):
        entries = [entry for entry, _ in pairs]
        messages = [item(entry, detail.wire, entry.position in retrieved) for entry in entries]
        if not group:
            items += messages
            continue
        count, tokens = len(entries), sum(entry.tokens for entry in entries)
        if group == "dropped":
            head = _dropped(detail, count, tokens, (entry.step for entry in entries))
        else:
            text = f"Worked examples, {wording.plural(count, 'message')}"
            head = {"part": "example", "label": "example", "text": text, "tokens": tokens}
        items.append(head | {"items": messages})
    if tools:
        items.insert(
            1,
            {"part": "system", "label": "tools", "tokens": detail.tool_tokens}
            | folded_text(tools_text(detail.wire, tools), 160, "tools"),
        )
    return items


def _dropped(detail: ModelDetail, count: int, tokens: int, numbers: Iterable[int | None]) -> View:
    steps = sorted(set(filter(None, numbers)))
    span = f"Step {steps[0]}" if len(steps) == 1 else f"Steps {steps[0]} to {steps[-1]}" if steps else ""
    inferred = " (inferred)" * (detail.agent is not None)
    text = f"{span or wording.plural(count, 'message')}, not sent in full{inferred}"
    return {"part": "dropped", "label": "dropped", "text": text, "tokens": tokens}


def message_item(entry: Entry, wire: Wire | None, retrieved: bool) -> View:
    message = entry.message
    name = entry.part if entry.part in ("task", "summary", "memory") else message.tool or message.role
    how = "retrieved" if retrieved else _STAND_INS.get(entry.stand_in or "")
    return {
        "part": entry.part,
        "label": f"{name}, {how}" if how else name,
        "tokens": entry.tokens,
        "step": entry.step,
    } | folded_text(message_text(wire, message), 200 if entry.part == "system" else CLIP, str(entry.position))


def tools_of(store: Store, detail: ModelDetail) -> tuple[ToolSchema, ...]:
    return store.steps.toolset(detail.toolset) if detail.toolset else ()


def folded_text(text: str, length: int, source: str) -> View:
    return {"text": text[:length], "source": source, "next": length if len(text) > length else None}
