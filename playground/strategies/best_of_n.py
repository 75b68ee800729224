"""Best of N (Cobbe et al., 2021), and its step-level form (Lightman et al., 2023)."""

import math
from dataclasses import replace
from typing import Literal

from pydantic import Field

from playground.errors import AgentFailure
from playground.parsing.react import Finish
from playground.runtime.context import Context
from playground.runtime.spec import Uses
from playground.strategies import react
from playground.strategies.common import moves
from playground.strategies.common.judges import Attempt, JudgeOptions, Verdict, judge, or_unjudged, trail_text
from playground.strategies.common.options import Temperature, only_if
from playground.strategies.common.retries import attempt, side_by_side, survivors
from storage.pictures import Card, Score


class BestOfNOptions(JudgeOptions):
    samples: int = Field(3, ge=1, le=200, title="Samples")
    level: Literal["runs", "steps"] = Field(
        "runs", title="What is sampled", description="Whole runs, or ReAct's next action at each step."
    )
    strategy: str = Field(
        "react",
        title="Strategy of the runs",
        json_schema_extra={"names": "strategies"} | only_if("level", "runs"),
    )
    reward_model: str = Field(
        "",
        title="Judge of the runs",
        description="The model itself, or a reward model that you trained.",
        json_schema_extra={"names": "rewards"} | only_if("level", "runs"),
    )
    temperature: Temperature = 0.7
    value_prompt: str = Field(
        moves.PROMPT, title="Prompt for scoring an action", json_schema_extra=only_if("level", "steps")
    )

    @property
    def uses(self) -> Uses:
        rewards = (self.reward_model,) if self.reward_model and self.level == "runs" else ()
        return replace(super().uses, strategies=(self.strategy,), rewards=rewards)


async def best_of_n(ctx: Context, task: str, options: BestOfNOptions) -> str:
    """Samples several runs, or several actions at each step, and keeps what a judge likes best."""
    return await (_of_runs if options.level == "runs" else _of_steps)(ctx, task, options)


async def _of_runs(ctx: Context, task: str, options: BestOfNOptions) -> str:
    scored: list[tuple[float, Attempt]] = []

    async def sample(ctx: Context, card: Card) -> tuple[Attempt, Verdict] | AgentFailure:
        async def solve(ctx: Context) -> Attempt:
            return Attempt.of(ctx, await ctx.solve(options.strategy, task))

        made = await attempt(ctx, card, solve, state=ctx.state, temperature=options.temperature)
        if isinstance(made, AgentFailure):
            return made
        if not scored:
            ctx.offer(made.answer, made.state)
        weighing = Card(f"{card.id} verdict", f"Verdict {card.id}", after=(card.id,))
        verdict = or_unjudged(await attempt(ctx, weighing, lambda ctx: _judged(ctx, task, made, options)))
        ctx.note(f"{card.title}: {verdict.text}", Score(weighing.id, verdict.text))
        scored.append((verdict.value, made))
        leader = max(scored, key=lambda pair: pair[0])[1]
        ctx.offer(leader.answer, leader.state)
        return made, verdict

    cards = [Card(str(i), f"Candidate {i}") for i in range(1, options.samples + 1)]
    alive = survivors(dict(zip(cards, await ctx.map(sample, cards), strict=True)), "sample")
    best = max(alive, key=lambda card: alive[card][1].value)
    made, verdict = alive[best]
    ctx.note(
        f"Keeps candidate {best.id}, with {verdict.text}",
        Card("answer", "Answer", made.answer, (f"{best.id} verdict",)),
        *(Score(id, standing="chosen") for id in (best.id, f"{best.id} verdict", "answer")),
        adopt=made.state,
    )
    return made.answer


async def _judged(ctx: Context, task: str, made: Attempt, options: BestOfNOptions) -> Verdict:
    if not options.reward_model:
        return await judge(ctx, task, made.answer, made.work, options)
    reward = await ctx.reward(options.reward_model, task, made.work, made.answer)
    return Verdict((1 + math.tanh(reward / 2)) / 2, f"reward {reward:+.2f}")


async def _of_steps(ctx: Context, task: str, options: BestOfNOptions) -> str:
    """Samples and scores actions at each step. Only the chosen action is run."""
    react_options = react.ReActOptions(retries=options.retries)
    chat, last = react.begin(ctx, task, react_options), "task"
    ctx.note("Starts from the task", Card(last, "Task", task))
    step = 0
    while True:
        step += 1
        sampled = await moves.sample_moves(ctx, chat, options.samples, options.temperature, react_options)
        cards = {
            Card(f"{step}.{i}", f"{step}.{i}", one.shown, (last,)): one for i, one in enumerate(sampled, 1)
        }
        verdicts = await _scored(ctx, task, cards, options)
        best = max(cards, key=lambda card: (verdicts[card].value, cards[card].share))
        ctx.note(
            f"Step {step}: takes {cards[best].shown}",
            *cards,
            *(
                Score(c.id, v.text, "chosen" if c == best else "pruned", v.reason)
                for c, v in verdicts.items()
            ),
        )
        chat, last, move = cards[best].chat, best.id, cards[best].move
        if isinstance(move, Finish):
            return move.answer
        await react.act(ctx, chat, move)


async def _scored(
    ctx: Context, task: str, cards: dict[Card, moves.Candidate], options: BestOfNOptions
) -> dict[Card, Verdict]:
    if len(cards) == 1:
        return dict.fromkeys(cards, Verdict(1, "all agree"))
    work = trail_text(ctx.trail)

    async def score(ctx: Context, card: Card) -> Verdict:
        if isinstance(move := cards[card].move, Finish):
            return await judge(ctx, task, move.answer, work, options)
        material = f"{work}\n{cards[card].text}".strip()
        return await moves.EVALUATOR.ask(ctx, options.value_prompt, task, material, options.retries)

    return {
        card: or_unjudged(verdict) for card, verdict in (await side_by_side(ctx, [*cards], score)).items()
    }
