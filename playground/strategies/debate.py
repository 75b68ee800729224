"""Multi-agent debate (Du et al., 2023), decided by a vote or a judge."""

from typing import Literal

from pydantic import Field

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.spec import Options
from playground.scoring.answers import normalise_answer
from playground.strategies.common import judges, reasoning
from playground.strategies.common.options import Retries, Temperature, only_if
from playground.strategies.common.reasoning import Reasoning
from playground.strategies.common.retries import attempt, side_by_side, survivors
from storage.pictures import Card, Edge, Mark, Score

REVISE = "Check their reasoning and your own. Then solve the task again, step by step."


class DebateOptions(Options):
    agents: int = Field(3, ge=2, le=26, title="Agents")
    rounds: int = Field(2, ge=1, le=20, title="Rounds", description="In the first, each answers alone.")
    decide: Literal["vote", "judge"] = Field("vote", title="Decided by")
    temperature: Temperature = 0.7
    prompt: str = Field(reasoning.PROMPT, title="System prompt")
    revise_prompt: str = Field(REVISE, title="Prompt after the others' answers")
    judge_prompt: str = Field(
        judges.RANKING_PROMPT, title="Judge's prompt", json_schema_extra=only_if("decide", "judge")
    )
    retries: Retries = 2


async def debate(ctx: Context, task: str, options: DebateOptions) -> str:
    """Agents answer, read one another and revise, with no tools. A vote or a judge decides."""
    agents = [f"Agent {i}" for i in range(1, options.agents + 1)]
    chats: dict[str, Conversation] = {}
    held: dict[str, tuple[str, Reasoning]] = {}
    """Each agent's last card and position. One that fails in a round keeps the one before."""
    fresh: dict[str, str] = {}

    async def speak(ctx: Context, card: Card) -> Reasoning:
        chat = chats[card.lane] = chats.get(card.lane) or reasoning.begin(ctx, task, options.prompt)
        if others := [
            f"{agent} says:\n{said.text}" for agent, (_, said) in held.items() if agent != card.lane
        ]:
            chat.tell("\n\n".join([*others, options.revise_prompt]))
        said = await reasoning.reason(ctx, chat, options.retries)
        fresh[card.lane] = said.answer
        ctx.offer(reasoning.tally(fresh)[0].answer)
        return said

    for n in range(1, options.rounds + 1):
        cards = [
            Card(f"{a} {n}", a, after=(held[a][0],) if a in held else (), lane=a, row=f"Round {n}")
            for a in agents
        ]
        outcomes = await side_by_side(ctx, cards, speak, temperature=options.temperature)
        spoke = (
            {c: s for c, s in outcomes.items() if isinstance(s, Reasoning)}
            if held
            else survivors(outcomes, "agent")
        )
        before = {card: held[card.lane][1].answer for card in spoke if card.lane in held}
        moved = [
            card for card in before if normalise_answer(before[card]) != normalise_answer(spoke[card].answer)
        ]
        marks: list[Mark] = [
            Edge(id, card.id) for card in cards for agent, (id, _) in held.items() if agent != card.lane
        ]
        marks += [Score(card.id, "changed", "changed", f"was {before[card]}") for card in moved]
        who = (
            f"{', '.join(card.lane for card in moved) or 'nobody'} changed" if held else "each answered alone"
        )
        ctx.note(f"Round {n}: {who}", *marks)
        held |= {card.lane: (card.id, said) for card, said in spoke.items()}
    return await _decide(ctx, task, dict(held.values()), options)


async def _decide(ctx: Context, task: str, positions: dict[str, Reasoning], options: DebateOptions) -> str:
    """Picks the answer by a judge or a vote. If the judge fails, the vote decides."""
    if options.decide == "judge":
        card = Card("judge", "Judge", after=tuple(positions), row="Decision")
        entries = {id: said.text for id, said in positions.items()}
        verdicts = await attempt(
            ctx, card, lambda ctx: judges.rank(ctx, task, entries, options.judge_prompt, options.retries)
        )
        if not isinstance(verdicts, AgentFailure):
            best = max(verdicts, key=lambda id: verdicts[id].value)
            ctx.note(
                f"The judge picks {positions[best].answer}",
                *(Score(id, v.text, "chosen" if id == best else None) for id, v in verdicts.items()),
                Score(card.id, standing="chosen", reason=f"Picks {positions[best].answer}"),
            )
            return positions[best].answer
    groups = reasoning.tally({id: said.answer for id, said in positions.items()})
    headline, marks = reasoning.describe_vote(groups, "Decision")
    ctx.note(headline, *marks)
    return groups[0].answer
