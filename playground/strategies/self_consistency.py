"""Self-consistency (Wang et al., 2022), and its confidence-weighted form (Taubenfeld et al., 2025)."""

from typing import Literal

from pydantic import Field

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.spec import Options
from playground.strategies.common import judges, reasoning
from playground.strategies.common.options import Retries, Temperature
from playground.strategies.common.retries import ask_until_usable, attempt, side_by_side, survivors
from storage.pictures import Card, Score
from storage.records import Shape

CONFIDENCE = 'How sure are you of that answer? Reply "Score: N", from 0 (a guess) to 10 (certain).'
UNSTATED_CONFIDENCE = 0.5


class SelfConsistencyOptions(Options):
    samples: int = Field(5, ge=1, le=200, title="Samples")
    vote: Literal["plain", "confidence"] = Field(
        "plain", title="Vote", description="By confidence, each path is asked how sure it is."
    )
    temperature: Temperature = 0.7
    examples: bool = Field(True, title="Worked examples")
    prompt: str = Field(reasoning.PROMPT, title="System prompt")
    retries: Retries = 2


async def self_consistency(ctx: Context, task: str, options: SelfConsistencyOptions) -> str:
    """Samples several lines of reasoning and takes the most common answer."""
    paths = [Card(f"path{i}", f"Path {i}") for i in range(1, options.samples + 1)]
    answers: dict[str, str] = {}
    weights = {path.id: UNSTATED_CONFIDENCE if options.vote == "confidence" else 1.0 for path in paths}

    def count() -> list[reasoning.AnswerGroup]:
        return reasoning.tally({path.id: answers[path.id] for path in paths if path.id in answers}, weights)

    async def sample(ctx: Context, path: Card) -> str:
        chat = reasoning.begin(ctx, task, options.prompt, options.examples)
        answers[path.id] = (await reasoning.reason(ctx, chat, options.retries)).answer
        ctx.offer(count()[0].answer)
        if options.vote == "confidence":
            weights[path.id] = await _confidence(ctx, chat, options.retries)
            ctx.offer(count()[0].answer)
        return answers[path.id]

    alive = survivors(await side_by_side(ctx, paths, sample, temperature=options.temperature), "sample")
    headline, marks = reasoning.describe_vote(groups := count())
    if options.vote == "confidence":
        marks += [Score(path.id, f"{weights[path.id]:.0%} sure") for path in alive]
    ctx.note(headline, *marks)
    return groups[0].answer


async def _confidence(ctx: Context, chat: Conversation, retries: int) -> float:
    async def ask(ctx: Context) -> judges.Verdict:
        chat.tell(CONFIDENCE)
        shape = Shape(regex=r"Score: (10|[0-9])")
        return await ask_until_usable(ctx, chat, judges.JUDGE.read, retries, judges.HINT, shape=shape)

    stated = await attempt(ctx, "Confidence", ask, temperature=0)
    return UNSTATED_CONFIDENCE if isinstance(stated, AgentFailure) else stated.value
