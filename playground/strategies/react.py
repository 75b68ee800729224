"""ReAct (Yao et al., 2022): think, act and observe, in plain text."""

import re
from functools import lru_cache, partial

from pydantic import Field

from playground.errors import AgentFailure
from playground.parsing.react import STOP, Act, Finish, Unreadable, parse
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.model import Reply
from playground.runtime.spec import Options
from playground.strategies.common import few_shot
from playground.strategies.common.feedback import Reflection
from playground.strategies.common.options import Examples, Reflect, Retries
from playground.strategies.common.retries import Unusable, ask_until_usable, read_answer
from storage.records import Shape

PROMPT = """Solve the task step by step. Reply with one thought and one action, then wait for the observation:
Thought: ...
Action: tool[input]
When you know the answer, write "Final Answer: ..." in place of the action."""
HINT = "Reply with 'Action: tool[input]' or with 'Final Answer: ...'."
BRACKET_DEPTH = 3
"""How deep square brackets may nest in a constrained action.

They must be paired, or a small model closes a round bracket with a square one.
"""


class ReActOptions(Options):
    prompt: str = Field(
        default=PROMPT, title="System prompt", description="The list of tools is added below it."
    )
    examples: Examples = True
    reflect: Reflect = False
    retries: Retries = 2


async def react(ctx: Context, task: str, options: ReActOptions) -> str:
    """Thinks, uses one tool, reads the result, and repeats."""
    return await work_on(ctx, task, options)


async def work_on(ctx: Context, task: str, options: ReActOptions, actions: int | None = None) -> str:
    """Runs ReAct on a task, also for other strategies. It fails after `actions` actions."""
    return await run_loop(ctx, begin(ctx, task, options), task, options, actions)


def begin(ctx: Context, task: str, options: ReActOptions) -> Conversation:
    tools = "\n".join(f"{t.name}[{', '.join(t.parameters)}]: {t.description}" for t in ctx.tools.values())
    system = f"{options.prompt}\n\nTools:\n{tools or 'None. Answer from what you know.'}"
    return ctx.conversation(system, task, examples=few_shot.as_text(ctx) if options.examples else ())


async def run_loop(
    ctx: Context, chat: Conversation, task: str, options: ReActOptions, actions: int | None = None
) -> str:
    taken, stuck = 0, Reflection(task, options.reflect, options.retries)
    while isinstance(move := await next_move(ctx, chat, options), Act):
        if taken == actions:
            raise AgentFailure(f"No answer after {actions} actions.")
        await stuck.after(ctx, chat, [await act(ctx, chat, move)])
        taken += 1
    return move.answer


async def next_move(ctx: Context, chat: Conversation, options: ReActOptions) -> Act | Finish:
    parsed = lru_cache(1)(partial(parse, tools=ctx.tools))

    def read(reply: Reply) -> Act | Finish:
        move = parsed(reply.text)
        if reply.cut_off and not (isinstance(move, Act) and move.ignored):
            read_answer(reply)
        if isinstance(move, Unreadable):
            raise Unusable(move.reason)
        return move

    def trim(text: str) -> str:
        return move.kept if isinstance(move := parsed(text), Act) else text

    return await ask_until_usable(
        ctx, chat, read, options.retries, HINT, shape=_shape(ctx), stop=[STOP], trim=trim
    )


async def act(ctx: Context, chat: Conversation, move: Act) -> str:
    if move.ignored:
        ctx.flag(chat, "ignored-text", "The model went on past its action. Only that first action was run.")
    (result,) = await ctx.call(chat, [move.call])
    return result


def _shape(ctx: Context) -> Shape:
    """Constrains a reply to one thought and one move. Left free, a small model writes several."""
    plain = inside = r"[^\[\]\n]"
    for _ in range(BRACKET_DEPTH):
        inside = rf"({plain}|\[{inside}*\])"
    length = "+" if all(tool.schema.parameters.get("required") for tool in ctx.tools.values()) else "*"
    action = rf"Action: ({'|'.join(map(re.escape, ctx.tools))})\[{inside}{length}\]|" if ctx.tools else ""
    # A small model often writes "Action:" before its answer. Refused that, it must name a tool, and loops.
    final = "(Action: )?Final Answer" if ctx.small_model else "Final Answer"
    return Shape(regex=rf"Thought: [^\n]{{1,300}}\n({action}{final}: [^\n]+)")
