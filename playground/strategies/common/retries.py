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

R = TypeVar("R")
K = TypeVar("K")


class Unusable(Exception):
    """A reply cannot be parsed. The message is worded to follow "Your reply cannot be used:"."""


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
    """Returns a reply's text, or raises `Unusable` if it was cut off and could be misread as whole."""
    if reply.cut_off:
        raise Unusable("it was cut off at the limit on reply tokens")
    return reply.text


def read_answer(reply: Reply, tools: Iterable[str] = ()) -> str:
    """Returns a plain answer, or raises `Unusable`. `tools` names those that the model was offered."""
    if not uncut_text(reply).strip():
        raise Unusable("it is empty")
    if holds_call(reply.text, tools):
        raise Unusable("it writes a tool call as text, so nothing was run")
    return reply.text.strip()


@dataclass(frozen=True)
class SingleQuestion(Generic[T]):
    """One question to the model in a new conversation, as to a judge: a task and some material."""

    name: str
    read: Callable[[Reply], T]
    hint: str
    form: str | None = None
    """A regular expression that constrains a local model's reply."""
    examples: tuple[tuple[str, str, str], ...] = ()
    """Few-shot examples for a small model. Each is a task, the material and the reply."""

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


async def attempt(
    ctx: Context, card: Card | str, work: Callable[[Context], Awaitable[R]], **settings: Any
) -> R | AgentFailure:
    """Runs `work` in a span, and returns its result or failure. `settings` go to `Context.span`."""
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
    """Returns the outcomes that are not failures. Raises `AgentFailure` if there are none."""
    alive = {key: result for key, result in outcomes.items() if not isinstance(result, AgentFailure)}
    if not alive:
        raise AgentFailure(f"Every {noun} failed. {next(iter(outcomes.values()))}")
    return alive
