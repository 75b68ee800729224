"""Pairs each of a model's tool calls with the span that ran it and the message that carried its result."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from playground.traces.records import Span
from playground.traces.span_tree import SpanTree
from storage.records import Message, ToolCall

MAX_OPEN_CALLS = 200
PROBE_CHARACTERS = 200


@dataclass(eq=False)
class ToolUse:
    """One use of a tool. A trace may hold its call, its span and its result, or only some of them."""

    caller: Span | None
    call: ToolCall | None
    span: Span | None = None
    result: Message | None = None

    @property
    def id(self) -> str:
        return (self.call.id if self.call else "") or (self.span.call_id if self.span else "")

    @property
    def name(self) -> str:
        return self.call.name if self.call else self.span.name if self.span else ""


@dataclass(frozen=True)
class ToolPairs:
    uses: list[ToolUse]
    carried: dict[tuple[str, int], ToolUse]
    """The uses by the model span, and the index in its prompt, at which their result first came."""


def pair_tools(tree: SpanTree) -> ToolPairs:
    """Pairs a run's calls, tool spans and results.

    Ids can repeat in a run or be missing, so each result goes to the nearest call that is still open.
    """
    pairs, waiting = ToolPairs([], {}), list[ToolUse]()
    for span in tree.spans:
        if span.kind == "tool":
            if not (use := _use_for_span(tree, waiting, span)):
                pairs.uses.append(use := ToolUse(None, None))
                waiting.append(use)
            elif use.span:
                pairs.uses.append(ToolUse(None, use.call, use.span))
            use.span = span
        elif span.kind == "model":
            for index in _after_last_reply(span.prompt):
                if use := _use_for_result(tree, waiting, span, span.prompt[index]):
                    waiting.remove(use)
                    use.result, pairs.carried[span.id, index] = span.prompt[index], use
            asked = [ToolUse(span, call) for call in span.reply.calls] if span.reply else []
            pairs.uses.extend(asked)
            waiting = [*waiting[-MAX_OPEN_CALLS:], *asked]
    _add_missing_spans(pairs.uses)
    return pairs


def _after_last_reply(prompt: tuple[Message, ...]) -> range:
    """The indices of what follows the last reply."""
    count = sum(1 for _ in takewhile(lambda message: message.role != "assistant", reversed(prompt)))
    return range(len(prompt) - count, len(prompt))


def _use_for_span(tree: SpanTree, waiting: list[ToolUse], span: Span) -> ToolUse | None:
    """Finds the call that a tool span ran. A retry of a failed or paused span takes over its call."""
    free = [
        use
        for use in waiting
        if not use.span or ((use.span.error or use.span.signal) and use.span.input == span.input)
    ]
    if len(fitting := _matching(free, span.call_id, span.name)) < 2:
        return next(iter(fitting), None)
    words = _words(span.input)

    def likeness(use: ToolUse) -> tuple[object, ...]:
        asked = _words(use.call.arguments if use.call else "")
        shared = len(words & asked) / (len(words | asked) or 1)
        return use.name == span.name, _shared_ancestors(tree, use, span), shared, not use.span

    return _best(fitting, list(map(likeness, fitting)))


def _use_for_result(tree: SpanTree, waiting: list[ToolUse], reader: Span, message: Message) -> ToolUse | None:
    if message.role == "tool" and (fitting := _matching(waiting, message.call_id, message.tool)):
        if len(fitting) == 1:
            return fitting[0]
        made = [call for said in reader.prompt[-MAX_OPEN_CALLS:] for call in said.calls]

        def likeness(use: ToolUse) -> tuple[object, ...]:
            same = bool(use.span and use.span.output == message.content)
            return same, use.call in made, use.name == message.tool, _shared_ancestors(tree, use, reader)

        return _best(fitting, list(map(likeness, fitting)))
    if message.role == "system":
        return None
    # An agent that calls in plain text is told the result in a turn like any other.
    outputs = (
        (use, (use.span.output or "").strip()) for use in reversed(waiting) if use.span and not use.call
    )
    return next((use for use, text in outputs if text and text[:PROBE_CHARACTERS] in message.content), None)


def _matching(uses: list[ToolUse], id: str, name: str) -> list[ToolUse]:
    by_name = (use for use in uses if not (id and use.id) and name in ("", use.name))
    return [use for use in uses if id and use.id == id] or list(by_name)


def _best(uses: list[ToolUse], likenesses: list[tuple[object, ...]]) -> ToolUse:
    """Returns the best match. Of equals, it takes the first call of the latest reply."""
    most = max(likenesses)
    tied = [use for use, likeness in zip(uses, likenesses, strict=True) if likeness == most]
    return next(use for use in tied if use.caller is tied[-1].caller) if tied[-1].caller else tied[-1]


def _shared_ancestors(tree: SpanTree, use: ToolUse, span: Span) -> int:
    """Counts the spans that enclose both the tool call and the given span."""
    own = use.caller or use.span
    return len({up.id for up in tree.ancestors(own)} & {up.id for up in tree.ancestors(span)}) if own else 0


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text[:2000]))


def _add_missing_spans(uses: list[ToolUse]) -> None:
    """Fills in tool spans from the messages, for traces that record only the model's client."""
    traced = any(use.span for use in uses)
    for i, use in enumerate(uses):
        if use.span and use.call and use.span.input in ("", "{}"):
            use.span = replace(use.span, input=use.call.arguments)
        if not traced and use.caller and use.call and use.result:
            use.span = Span(
                f"{use.caller.id}+{i}", use.name, "tool", use.caller.parent, input=use.call.arguments
            )
