"""A competition between strategies or models. Names and order are hidden (Zheng et al., 2023)."""

import re
from dataclasses import replace

from pydantic import Field, field_validator

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.spec import Uses
from playground.scoring.answers import extract_code
from playground.strategies.common import judges, reasoning
from playground.strategies.common.judges import Attempt
from playground.strategies.common.retries import attempt, survivors
from storage.pictures import Card, Score

MAX_ENTRANTS = 26


class CompetitionOptions(judges.JudgeOptions):
    entrants: str = Field(
        "react, function-calling, chain-of-thought",
        title="Competitors",
        description="Separated by commas: a strategy, a model, or both as in react@ollama:llama3.2",
    )
    judge_prompt: str = Field(judges.RANKING_PROMPT, title="Judge's prompt")

    @field_validator("entrants", mode="before")
    @classmethod
    def _enough(cls, entrants: object) -> str:
        text = ",".join(map(str, entrants)) if isinstance(entrants, list | tuple) else str(entrants)
        names = [name.strip() for name in re.split(r"[,;\n]", text) if name.strip()]
        if not 2 <= len(names) <= MAX_ENTRANTS:
            raise ValueError(f"A competition takes 2 to {MAX_ENTRANTS} entrants, not {len(names)}.")
        return ", ".join(names)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each entrant's strategy and model. An empty model is the run's own."""
        parts = (re.fullmatch(r"(?s)(?:([^@:]*)(?:@|\Z))?(.*)", name) for name in self.entrants.split(", "))
        return [((part[1] or "").strip() or "react", part[2].strip()) for part in parts if part]

    @property
    def uses(self) -> Uses:
        strategies, models = zip(*self.pairs, strict=True)
        return replace(super().uses, strategies=strategies, models=tuple(filter(None, models)))


async def competition(ctx: Context, task: str, options: CompetitionOptions) -> str:
    """Different strategies or models solve it apart, and a judge sees them unnamed and shuffled."""
    entrants = {
        Card(str(i), " @ ".join(filter(None, entrant))): entrant for i, entrant in enumerate(options.pairs)
    }
    finished: dict[str, Attempt] = {}

    async def enter(ctx: Context, card: Card) -> Attempt | AgentFailure:
        strategy, model = entrants[card]

        async def solve(ctx: Context) -> Attempt:
            finished[card.id] = Attempt.of(ctx, await ctx.solve(strategy, task))
            leader = finished[
                reasoning.tally({id: made.answer for id, made in finished.items()})[0].voters[0]
            ]
            ctx.offer(leader.answer, leader.state)
            return finished[card.id]

        return await attempt(ctx, card, solve, model=model, state=ctx.state)

    alive = survivors(dict(zip(entrants, await ctx.map(enter, entrants), strict=True)), "entrant")
    answers = {card.id: made.answer for card, made in alive.items()}

    async def decide(ctx: Context) -> dict[str, judges.Verdict]:
        if tests := options.tests_in(task):
            return {
                id: await judges.by_tests(ctx, extract_code(answer), tests) for id, answer in answers.items()
            }
        return await judges.rank(ctx, task, answers, options.judge_prompt, options.retries)

    ranked = await attempt(ctx, Card("judge", "Judge", after=tuple(answers)), decide)
    verdicts = {} if isinstance(ranked, AgentFailure) else ranked
    backing = {id: len(group.voters) for group in reasoning.tally(answers) for id in group.voters}
    best = max(alive, key=lambda card: (verdicts[card.id].value if verdicts else 0, backing[card.id]))
    why = verdicts[best.id].text if verdicts else "the most common answer: no verdict came"
    ctx.note(
        f"{best.title} wins, with {why}",
        *(Score(id, verdict.text, reason=verdict.reason) for id, verdict in verdicts.items()),
        Card("answer", "Answer", answers[best.id], ("judge",)),
        *(Score(id, standing="chosen") for id in (best.id, "answer")),
        adopt=alive[best].state,
    )
    return answers[best.id]
