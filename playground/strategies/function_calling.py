"""The model's own function calling. The calls of one reply run at once."""

from pydantic import Field

from playground.runtime.context import Context
from playground.runtime.model import Reply
from playground.runtime.spec import Options
from playground.strategies.common import few_shot
from playground.strategies.common.feedback import Reflection
from playground.strategies.common.options import Examples, Reflect, Retries
from playground.strategies.common.retries import ask_until_usable, read_answer
from storage.records import ToolCall

PROMPT = (
    "Solve the task. Use the tools for facts and arithmetic; calls that do not depend on each other can go "
    "in one reply. When you know the answer, give it briefly."
)


class FunctionCallingOptions(Options):
    prompt: str = Field(PROMPT, title="System prompt")
    examples: Examples = True
    reflect: Reflect = False
    retries: Retries = 2


async def function_calling(ctx: Context, task: str, options: FunctionCallingOptions) -> str:
    """Lets the model call tools natively, several at once."""
    examples = few_shot.as_calls(ctx) if options.examples else ()
    chat = ctx.conversation(options.prompt, task, examples=examples, offer_tools=True)
    stuck = Reflection(task, options.reflect, options.retries)

    def read(reply: Reply) -> tuple[ToolCall, ...] | str:
        return reply.calls or read_answer(reply, ctx.tools)

    while True:
        move = await ask_until_usable(ctx, chat, read, options.retries, "Call a tool, or answer briefly.")
        if isinstance(move, str):
            return move
        results = await ctx.call(chat, move)
        await stuck.after(ctx, chat, results)
