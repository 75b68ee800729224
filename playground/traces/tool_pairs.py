"""Which tool span answers which of a model's calls, and which message carried its result back."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from playground.traces.records import Span
from playground.traces.span_tree import Tree
from storage.records import Message, ToolCall

MAX_OPEN = 200
PROBE_CHARACTERS = 200


@dataclass(eq=False)
class Use:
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
class Pairs:
    uses: list[Use]
    carried: dict[tuple[str, int], Use]
    """By the model span and the index in its prompt at which the result first came."""


def paired(tree: Tree) -> Pairs:
    """Ids can repeat in a run or be missing, so each result goes to the nearest call that is still open."""
    pairs, waiting = Pairs([], {}), list[Use]()
    for span in tree.spans:
        if span.kind == "tool":
            if not (use := _asked_for(tree, waiting, span)):
                pairs.uses.append(use := Use(None, None))
                waiting.append(use)
            elif use.span:
                pairs.uses.append(Use(None, use.call, use.span))
            use.span = span
        elif span.kind == "model":
            for index in _fresh(span.prompt):
                if use := _answered(tree, waiting, span, span.prompt[index]):
                    waiting.remove(use)
                    use.result, pairs.carried[span.id, index] = span.prompt[index], use
            asked = [Use(span, call) for call in span.reply.calls] if span.reply else []
            pairs.uses.extend(asked)
            waiting = [*waiting[-MAX_OPEN:], *asked]
    _add_missing_spans(pairs.uses)
    return pairs


def _fresh(prompt: tuple[Message, ...]) -> range:
    """The indices of what follows the last reply."""
    count = sum(1 for _ in takewhile(lambda message: message.role != "assistant", reversed(prompt)))
    return range(len(prompt) - count, len(prompt))


def _asked_for(tree: Tree, waiting: list[Use], span: Span) -> Use | None:
    """A span that repeats a failed or paused one is a retry, and takes over its call."""
    free = [
        use
        for use in waiting
        if not use.span or ((use.span.error or use.span.signal) and use.span.input == span.input)
    ]
    if len(fitting := _fitting(free, span.call_id, span.name)) < 2:
        return next(iter(fitting), None)
    words = _words(span.input)

    def likeness(use: Use) -> tuple[object, ...]:
        asked = _words(use.call.arguments if use.call else "")
        shared = len(words & asked) / (len(words | asked) or 1)
        return use.name == span.name, _kinship(tree, use, span), shared, not use.span

    return _best(fitting, list(map(likeness, fitting)))


def _answered(tree: Tree, waiting: list[Use], reader: Span, message: Message) -> Use | None:
    if message.role == "tool" and (fitting := _fitting(waiting, message.call_id, message.tool)):
        if len(fitting) == 1:
            return fitting[0]
        made = [call for said in reader.prompt[-MAX_OPEN:] for call in said.calls]

        def likeness(use: Use) -> tuple[object, ...]:
            same = bool(use.span and use.span.output == message.content)
            return same, use.call in made, use.name == message.tool, _kinship(tree, use, reader)

        return _best(fitting, list(map(likeness, fitting)))
    if message.role == "system":
        return None
    # An agent that calls in plain text is told the result in a turn like any other.
    outputs = (
        (use, (use.span.output or "").strip()) for use in reversed(waiting) if use.span and not use.call
    )
    return next((use for use, text in outputs if text and text[:PROBE_CHARACTERS] in message.content), None)


def _fitting(uses: list[Use], id: str, name: str) -> list[Use]:
    by_name = (use for use in uses if not (id and use.id) and name in ("", use.name))
    return [use for use in uses if id and use.id == id] or list(by_name)


def _best(uses: list[Use], likenesses: list[tuple[object, ...]]) -> Use:
    """Of those that are most alike, the first call of the latest reply."""
    most = max(likenesses)
    tied = [use for use, likeness in zip(uses, likenesses, strict=True) if likeness == most]
    return next(use for use in tied if use.caller is tied[-1].caller) if tied[-1].caller else tied[-1]


def _kinship(tree: Tree, use: Use, span: Span) -> int:
    """How many spans lie around both."""
    own = use.caller or use.span
    return len({up.id for up in tree.above(own)} & {up.id for up in tree.above(span)}) if own else 0


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text[:2000]))


def _add_missing_spans(uses: list[Use]) -> None:
    """Where only the model's client is traced, the messages alone tell what the tools did."""
    traced = any(use.span for use in uses)
    for i, use in enumerate(uses):
        if use.span and use.call and use.span.input in ("", "{}"):
            use.span = replace(use.span, input=use.call.arguments)
        if not traced and use.caller and use.call and use.result:
            use.span = Span(
                f"{use.caller.id}+{i}", use.name, "tool", use.caller.parent, input=use.call.arguments
            )
