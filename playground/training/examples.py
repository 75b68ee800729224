"""Builds the examples that a language model is trained on: tokens, and which of them bear loss."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from playground.analysis.attempts import Dialogue
from playground.formatting import one_line
from playground.models.local.requests import turns
from playground.models.local.vocabulary import Turns
from storage.records import Message


class Example(NamedTuple):
    tokens: tuple[int, ...]
    scored: tuple[int, ...]
    """The indexes of the tokens that bear loss."""

    @classmethod
    def of(cls, pieces: Iterable[tuple[Sequence[int], bool]]) -> Self:
        marked = [(token, scored) for tokens, scored in pieces for token in tokens]
        return cls(tuple(token for token, _ in marked), tuple(i for i, pair in enumerate(marked) if pair[1]))


def own_turns(
    dialogue: Dialogue, render: Callable[[Turns, bool], str], encode: Callable[[str], list[int]]
) -> list[Example]:
    """Returns an example for each of the model's own replies, laid out as the local engine sends it.

    Loss falls on the reply and the mark that ends it. `render` is the chat template; its flag asks for
    the opening of a reply.
    """
    messages = [_for_a_small_model(message, bool(dialogue.tools)) for message in dialogue.messages]
    examples = []
    for index in dialogue.own:
        *before, reply = turns(messages[: index + 1], dialogue.tools)
        seen, whole = render(before, True), render([*before, reply], False)
        if whole.startswith(seen):
            examples.append(Example.of([(encode(seen), False), (encode(whole[len(seen) :].rstrip()), True)]))
    return examples


def _for_a_small_model(message: Message, calling: bool) -> Message:
    """Cuts reasoning to what the engine's grammar allows: one line beside tool calls, and none elsewhere."""
    return replace(message, reasoning=one_line(message.reasoning, 300) if calling else "")
