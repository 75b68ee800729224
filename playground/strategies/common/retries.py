"""Copes with failure: asks again when a reply cannot be used, and lets one branch fail alone."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from playground.errors import AgentFailure
from playground.parsing.tagged_calls import holds_call
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.model import Reply
from storage.pictures import Card
from storage.records import Message, Shape

T = TypeVar("T")


class Unusable(Exception):
    """Raised by a reader. The message finishes the sentence "Your reply cannot be used: …"."""


async def ask_until_usable(
    ctx: Context, chat: Conversation, read: Callable[[Reply], T], retries: int, hint: str, **asking: Any
) -> T:
    """Ask, and return what `read` makes of the reply. `hint` tells the model how to do better."""
    for left in range(retries, -1, -1):
        reply = await ctx.ask(chat, **asking)
        try:
            if reply.cause:
                raise Unusable(f"it {reply.cause}")
            return read(reply)
        except Unusable as error:
            problem = str(error).rstrip(".")
        ctx.flag(chat, "unreadable", f"This reply cannot be used: {problem}.")
        if left:
            chat.tell(f"Your reply cannot be used: {problem}. {hint}")
    tries = f" in {retries + 1} tries" if retries else ""
    raise AgentFailure(f"The model gave no usable reply{tries}: {problem}.")


def uncut_text(reply: Reply) -> str:
    """For a reader that could take the start of a reply for all of it, as of a score or a list of tests."""
    if reply.cut_off:
        raise Unusable("it was cut off at the limit on reply tokens")
    return reply.text


def whole_text(reply: Reply, tools: Iterable[str] = ()) -> str:
    """A reader for a plain answer. `tools` are the names of those that the model was offered."""
    if not uncut_text(reply).strip():
        raise Unusable("it is empty")
    if holds_call(reply.text, tools):
        raise Unusable("it writes a tool call as text, so nothing was run")
    return reply.text.strip()


@dataclass(frozen=True)
class Consultant(Generic[T]):
    """A part that the model plays for one question, such as a judge. It is shown a task and some material."""

    name: str
    read: Callable[[Reply], T]
    hint: str
    form: str | None = None
    """A regular expression that holds a local model's reply."""
    examples: tuple[tuple[str, str, str], ...] = ()
    """For a small model: a task, the material and the reply."""

    async def ask(self, ctx: Context, prompt: str, task: str, material: str, retries: int) -> T:
        examples: list[Message] = []
        for about, shown, reply in self.examples if ctx.small_model else ():
            examples += [
                Message("user", f"Task: {about}"),
                Message("user", shown),
                Message("assistant", reply),
            ]
        chat = ctx.conversation(prompt, f"Task: {task}", examples=examples)
        chat.tell(material)  # As a turn, which a bounded memory may cut to fit.
        shape = Shape(regex=self.form) if self.form else None
        return await ask_until_usable(ctx, chat, self.read, retries, self.hint, name=self.name, shape=shape)


R = TypeVar("R")
K = TypeVar("K")


async def attempt(
    ctx: Context, card: Card | str, work: Callable[[Context], Awaitable[R]], **settings: Any
) -> R | AgentFailure:
    """Work in a span, on a card or just under a name. `settings` are those of `Context.span`."""
    name, node = (card.title, card) if isinstance(card, Card) else (card, None)
    try:
        return await ctx.span(name, work, node=node, spare=True, **settings)
    except AgentFailure as failure:
        return failure


async def side_by_side(
    ctx: Context, cards: list[Card], work: Callable[[Context, Card], Awaitable[R]], **settings: Any
) -> dict[Card, R | AgentFailure]:
    async def branch(ctx: Context, card: Card) -> R | AgentFailure:
        return await attempt(ctx, card, lambda ctx: work(ctx, card), **settings)

    return dict(zip(cards, await ctx.map(branch, cards), strict=True))


def survivors(outcomes: Mapping[K, R | AgentFailure], noun: str) -> dict[K, R]:
    """Those that did not fail. If all did, the first failure is the cause."""
    alive = {key: result for key, result in outcomes.items() if not isinstance(result, AgentFailure)}
    if not alive:
        raise AgentFailure(f"Every {noun} failed. {next(iter(outcomes.values()))}")
    return alive
