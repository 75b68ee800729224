"""Plan and execute: a graph of subtasks, each worked on by a ReAct agent."""

from functools import partial

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.plan_order import levels
from playground.strategies.common import few_shot, plans
from playground.strategies.common.plans import Done, PlanOptions
from storage.records import Node, Plan


async def plan_execute(ctx: Context, task: str, options: PlanOptions) -> str:
    """Plans subtasks, then works through them, side by side where it can."""
    tools = "\n".join(f"{tool.name}: {tool.summary}" for tool in ctx.tools.values()) or "none"
    system = f"{options.planner_prompt}\n\nThe workers' tools:\n{tools}"
    planner = ctx.conversation(
        system, task, examples=few_shot.as_plans(ctx, ctx.tools) if options.examples else ()
    )
    done: Done = {}
    failure = ""
    for _ in range(options.replans + 1):
        todo = await plans.plan(ctx, planner, done, failure, options)
        plan = Plan((*done, *todo), failure)
        ctx.note(plan)
        if not (failure := await _carry_out(ctx, plan, done, options)):
            return await plans.answer(ctx, task, done, bool(todo), options)
    raise AgentFailure(f"No plan worked in {options.replans + 1} tries. {failure}")


async def _carry_out(ctx: Context, plan: Plan, done: Done, options: PlanOptions) -> str:
    """Work level by level, adding to `done`. Returns what failed, or nothing."""

    async def attempt(ctx: Context, node: Node) -> str | AgentFailure:
        work = partial(plans.work, briefed=plans.briefing(node, done), options=options)
        try:
            return await ctx.span(node.label, work, node=node.id)
        except AgentFailure as failure:
            return failure

    for level in levels(plan.nodes):
        todo = [node for node in level if node not in done]
        outcomes = dict(zip(todo, await ctx.map(attempt, todo), strict=True))
        done.update({node: result for node, result in outcomes.items() if isinstance(result, str)})
        if failed := [
            f"Subtask {node.id} failed: {why}" for node, why in outcomes.items() if node not in done
        ]:
            return " ".join(failed)
    return ""
