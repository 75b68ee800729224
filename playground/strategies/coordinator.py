"""HuggingGPT (Shen et al., 2023): plan, select a specialist for each subtask, execute, and respond."""

from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import Field

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.plan_order import levels
from playground.runtime.spec import Uses
from playground.strategies.common import few_shot, plans, speaker_selection
from playground.strategies.common.plans import Done
from playground.strategies.common.retries import attempt
from playground.strategies.common.roles import Role, TeamOption
from storage.pictures import Card, Score
from storage.records import Node

SELECT = f"Pick the specialist whose description best fits the task. {speaker_selection.RULE}"
NEWS = "NEW FACT"
DEFAULT: Any = "Specialists"


class CoordinatorOptions(plans.PlanOptions):
    team: TeamOption = DEFAULT
    select_prompt: str = Field(SELECT, title="Prompt for picking a specialist")
    worker_prompt: str = Field(
        f"{plans.WORKER} If you find that it rests on a mistake, start your answer with {NEWS}.",
        title="Specialists' prompt",
    )

    @property
    def uses(self) -> Uses:
        return self.team.uses


async def coordinator(ctx: Context, task: str, options: CoordinatorOptions) -> str:
    """Plans, gives each subtask to the specialist that fits it, and combines their results."""
    cast = "\n".join(f"{role.name}: {role.description or role.instructions}" for role in options.team.roles)
    tools = {
        tool for role in options.team.roles for tool in (ctx.tools if role.tools is None else role.tools)
    }
    examples = few_shot.as_plans(ctx, tools) if options.examples else ()
    planner = ctx.conversation(
        f"{options.planner_prompt}\n\nThe specialists:\n{cast}", task, examples=examples
    )
    done: Done = {}
    cards: dict[str, Card] = {}
    news = ""
    for revision in range(options.replans + 1):
        todo = await plans.plan(ctx, planner, done, news, options)
        order = [[node for node in level if node not in done] for level in levels([*done, *todo])]
        roles = dict(zip(todo, await ctx.map(partial(_select, options=options), todo), strict=True))
        for node in (node for level in order for node in level):
            lane = roles[node].name
            after, row = tuple(cards[need].id for need in node.needs), f"Plan {revision + 1}"
            cards[node.id] = Card(
                f"{revision} {node.id}", f"{node.id} · {lane}", node.label, after, lane, row
            )
        given = ", ".join(f"{node.id} to {role.name}" for node, role in roles.items()) or "nothing more"
        planned = (replace(cards[node.id], pending=True) for level in order for node in level)
        ctx.note(f"{'Plans again, and gives' if news else 'Gives'} {given}", *planned)
        last = revision == options.replans
        if not (news := await _execute(ctx, task, order, roles, cards, done, last, options)):
            card = Card(
                "answer",
                "Answer",
                after=tuple(cards[node.id].id for node in plans.final_subtasks(done)),
                row="End",
            )
            respond = partial(plans.answer, task=task, done=done, planned=bool(todo), options=options)
            return await ctx.span("Answer", respond, node=card)
        ctx.note(news, *(Score(cards[node.id].id, standing="pruned") for node in todo if node not in done))
    raise AgentFailure(f"No plan worked in {options.replans + 1} tries. {news}")


async def _select(ctx: Context, node: Node, options: CoordinatorOptions) -> Role:
    """Has the model pick a specialist for a subtask. If it names none, the first one is used."""
    roles = options.team.roles
    pick = partial(
        speaker_selection.pick,
        prompt=options.select_prompt,
        task=node.label,
        roles=roles,
        retries=options.retries,
    )
    picked = await attempt(ctx, "Selection", pick)
    return picked if isinstance(picked, Role) else roles[0]


async def _execute(
    ctx: Context,
    task: str,
    order: list[list[Node]],
    roles: dict[Node, Role],
    cards: dict[str, Card],
    done: Done,
    last_plan: bool,
    options: CoordinatorOptions,
) -> str:
    """Work level by level, adding to `done`. Returns what calls for a new plan, or nothing."""

    async def hand_over(ctx: Context, node: Node) -> str | AgentFailure:
        role, briefed = roles[node], plans.briefing(node, done)

        async def work(ctx: Context) -> str:
            if not role.strategy:
                return await plans.work(ctx, briefed, options, role.instructions)
            # A subtask's one line leaves out facts that a solver cannot do without, or look up.
            told = [role.instructions, task, f"Your part of this: {briefed}"]
            return await ctx.solve(role.strategy, "\n\n".join(filter(None, told)))

        return await attempt(ctx, cards[node.id], work, **role.settings)

    for level in filter(None, order):
        news = []
        for node, result in zip(level, await ctx.map(hand_over, level), strict=True):
            if isinstance(result, AgentFailure):
                news.append(f"Subtask {node.id} failed: {result}")
                continue
            done[node] = result
            if (plain := result.lstrip("*_")).startswith(NEWS):
                done[node] = plain.removeprefix(NEWS).lstrip("*_:. ")
                news += [] if last_plan else [f"Subtask {node.id} found something new: {done[node]}"]
        if news:
            return " ".join(news)
    return ""
