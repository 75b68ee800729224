"""Samples candidates for a ReAct agent's next move, and holds the prompt that scores them."""

from dataclasses import dataclass

from playground.errors import AgentFailure
from playground.parsing.react import Act, Finish
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.loop_guard import fingerprint
from playground.scoring.answers import normalise_answer
from playground.strategies import react
from playground.strategies.common.judges import scorer
from playground.strategies.common.retries import attempt, survivors

PROMPT = (
    "You judge whether an agent's last step brings it closer to solving its task. Check it in a sentence. "
    'End with a line "Score: N", from 0 (useless) to 10 (just what is needed).'
)
EVALUATOR = scorer(
    "value",
    (
        "A shop has 9 shelves of 46 books. How many books does it have?",
        'calculator {"expression": "9 + 46"}',
        "The task needs 9 * 46, but the step adds.\nScore: 1",
    ),
    (
        "Who is the coach of the Tigers?",
        'search {"query": "coach of the Tigers"}',
        "The task needs the coach, and the step looks that up.\nScore: 9",
    ),
)


@dataclass
class Candidate:
    move: Act | Finish
    chat: Conversation
    """The history with this move at its end."""
    share: float = 0
    """The fraction of the samples that made this move."""

    @property
    def key(self) -> str:
        return (
            fingerprint(self.move.call, "")
            if isinstance(self.move, Act)
            else normalise_answer(self.move.answer)
        )

    @property
    def text(self) -> str:
        move = self.move
        return (
            f"{move.call.name} {move.call.arguments}" if isinstance(move, Act) else f"Answer: {move.answer}"
        )

    @property
    def shown(self) -> str:
        return self.move.kept.rpartition("Action:")[2].strip() if isinstance(self.move, Act) else self.text


async def sample_moves(
    ctx: Context, chat: Conversation, count: int, temperature: float, options: react.ReActOptions
) -> list[Candidate]:
    """Samples `count` moves and returns the distinct ones. `chat` itself is not changed."""

    async def sample(ctx: Context) -> Candidate:
        copy = ctx.branch(chat)
        return Candidate(await react.next_move(ctx, copy, options), copy)

    async def branch(ctx: Context, number: int) -> Candidate | AgentFailure:
        return await attempt(ctx, f"Sample {number + 1}", sample, temperature=temperature)

    samples = survivors(dict(enumerate(await ctx.map(branch, range(count)))), "sample")
    different: dict[str, Candidate] = {}
    for candidate in samples.values():
        different.setdefault(candidate.key, candidate).share += 1 / len(samples)
    return list(different.values())
