"""Tools that ask the run's own model. Their calls nest in the trace and are billed."""

import base64
from typing import Literal

from playground.errors import ToolError
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View, tokens
from playground.runtime.tool import Given
from playground.tools.document_search import DocumentSet
from storage.records import Message, Shape

ANALYSES = {
    "summary": "Summarise the text in one or two sentences.",
    "entities": "List the people, places and organisations that the text names, parted by commas.",
    "sentiment": "Is the text positive, negative, mixed or neutral? Reply with that one word.",
}
SENTIMENT = Shape(regex="(positive|negative|mixed|neutral)")


async def analyse_text(
    text: str, ctx: Context, kind: Literal["summary", "entities", "sentiment"] = "summary"
) -> str:
    """Gives the summary, entities or sentiment of a text."""
    chat = ctx.conversation(ANALYSES[kind], f"Text: {text}\n\n{ANALYSES[kind]}")
    return await _ask(ctx, chat, kind, SENTIMENT if kind == "sentiment" else None)


async def translate(text: str, language: str, ctx: Context) -> str:
    """Translates a text into a language."""
    chat = ctx.conversation("Reply with the translation only.", f"Translate into {language}:\n{text}")
    return await _ask(ctx, chat, "translation")


async def describe_image(
    name: str, ctx: Context, documents: Given[DocumentSet | None], question: str = "Describe this image."
) -> str:
    """Describes an uploaded image, if the model can see."""
    if not ctx.model_sees:
        raise ToolError("This model cannot see images. A model that can must be picked for the run.")
    if not documents:
        raise ToolError("There are no images. A set of uploaded files that holds some must be picked.")
    media_type, data = documents.image(name)
    chat = ctx.conversation("Answer from the image, briefly.", question)
    chat.add(Message("user", name, image=f"data:{media_type};base64,{base64.b64encode(data).decode()}"))
    return await _ask(ctx, chat, "description")


async def _ask(ctx: Context, chat: Conversation, name: str, shape: Shape | None = None) -> str:
    reply = await ctx.ask(chat, name=name, shape=shape, memory=_uncut)
    if reply.cause:
        raise ToolError(f"The model's reply {reply.cause}.")
    if not reply.text.strip():
        raise ToolError("The model gave no reply.")
    return reply.text.strip() + "\n[cut off at the limit on reply tokens]" * reply.cut_off


async def _uncut(ctx: Context, chat: Conversation, budget: int | None) -> View:
    """A memory that fails if the text is over the budget. Half a text would give a wrong result."""
    view = chat.view(chat.turns)
    if budget is not None and (size := chat.counts.overhead + tokens(view)) > budget:
        raise ToolError(f"The text takes {size:,} tokens, and the budget is {budget:,}. Send it in parts.")
    return view
