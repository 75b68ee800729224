"""Chain of thought (Wei et al., 2022), and with no examples, Kojima et al., 2022."""

from pydantic import Field

from playground.runtime.context import Context
from playground.runtime.spec import Options
from playground.strategies.common import reasoning
from playground.strategies.common.options import Retries, only_if
from playground.strategies.common.retries import ask_until_usable
from storage.pictures import Card, Score
from storage.records import Message, Shape

DIRECT = 'Give the answer at once, with no reasoning, as one line "Answer: ...".'


class ChainOfThoughtOptions(Options):
    examples: bool = Field(True, title="Worked examples")
    direct: bool = Field(False, title="Answer directly", description="With no reasoning, as a baseline.")
    prompt: str = Field(reasoning.PROMPT, title="System prompt", json_schema_extra=only_if("direct", False))
    direct_prompt: str = Field(
        DIRECT, title="Prompt for a direct answer", json_schema_extra=only_if("direct", True)
    )
    retries: Retries = 2


async def chain_of_thought(ctx: Context, task: str, options: ChainOfThoughtOptions) -> str:
    """Reasons step by step in one reply, with no tools."""
    if options.direct:
        reasoned = await _directly(ctx, task, options)
    else:
        chat = reasoning.begin(ctx, task, options.prompt, options.examples)
        reasoned = await reasoning.reason(ctx, chat, options.retries)
    steps = [Card(str(i), f"Step {i}", text, (str(i - 1),)) for i, text in enumerate(reasoned.steps, 1)]
    ctx.note(
        f"Answered in {len(steps)} step{'s' * (len(steps) > 1)}" if steps else "Answered directly",
        Card("0", "Task", task),
        *steps,
        Card("answer", "Answer", reasoned.answer, (str(len(steps)),)),
        Score("answer", standing="chosen"),
    )
    return reasoned.answer


async def _directly(ctx: Context, task: str, options: ChainOfThoughtOptions) -> reasoning.Reasoning:
    examples = [
        message
        for question, _, answer in (reasoning.EXAMPLES if options.examples else ())
        for message in (Message("user", question), Message("assistant", f"Answer: {answer}"))
    ]
    chat = ctx.conversation(options.direct_prompt, task, examples=examples)
    shape = Shape(regex=reasoning.ANSWER_FORM)
    return await ask_until_usable(
        ctx, chat, reasoning.read_reasoning, options.retries, reasoning.HINT, shape=shape
    )
