"""LLM+P (Liu et al., 2023): the model writes a problem in PDDL, and a classical planner solves it."""

import json
import re
from functools import partial

from pydantic import Field, field_validator

from playground.errors import AgentFailure, GaveUp
from playground.formatting import plural
from playground.jobs.threads import in_thread
from playground.planning import planner
from playground.planning.definitions import BUNDLED, Domain, Problem, read_domain, read_problem
from playground.planning.simulation import Call, dependencies, simulate
from playground.planning.syntax import Form, PddlError
from playground.runtime.context import Context
from playground.runtime.model import Reply
from playground.runtime.plan_order import levels
from playground.runtime.spec import Options, normalize_name
from playground.strategies.common import pddl_prompts
from playground.strategies.common.options import Examples, Retries
from playground.strategies.common.retries import Unusable, ask_until_usable, uncut_text
from storage.records import Node, Plan, ToolCall, digest

AGAIN = "Write the whole problem again, mended."


class PddlOptions(Options):
    domain: str = Field(
        pddl_prompts.AUTO,
        title="Domain",
        description="blocks, deliveries, or a domain in PDDL. With auto, the model picks a bundled one.",
        json_schema_extra={"file": ".pddl"},
    )
    rewrites: int = Field(2, ge=0, le=10, title="Max rewrites", description="When no plan is found.")
    seconds: float = Field(30, gt=0, le=3600, title="Planner's max seconds")
    megabytes: int = Field(1000, ge=50, le=10**6, title="Planner's max memory, MB")
    examples: Examples = True
    prompt: str = Field(pddl_prompts.PROMPT, title="System prompt")
    retries: Retries = 2

    @field_validator("domain")
    @classmethod
    def _usable_domain(cls, text: str) -> str:
        if (name := normalize_name(text) or pddl_prompts.AUTO) in (pddl_prompts.AUTO, *BUNDLED):
            return name
        if "(" not in text:
            raise ValueError(
                f"There is no domain named {text[:80]!r}. Give {', '.join(BUNDLED)} or a .pddl file."
            )
        try:
            read_domain(text)
        except PddlError as error:
            raise ValueError(f"The domain cannot be used. {error}") from None
        return text


async def pddl(ctx: Context, task: str, options: PddlOptions) -> str:
    """Writes the task in PDDL, has a classical planner solve it, and carries out the plan."""
    text, example = await pddl_prompts.choose_domain(ctx, task, options.domain, options.retries)
    domain = read_domain(text)
    system, examples = pddl_prompts.opening(
        options.prompt, text, example, options.examples and ctx.small_model
    )
    chat = ctx.conversation(system, task, examples=examples)
    read, shape = partial(_read_reply, domain=domain), pddl_prompts.shape(domain)
    tried: list[Problem] = []
    said = ""
    for _ in range(options.rewrites + 1):
        if tried:
            chat.tell(f"{said} {AGAIN} If it is true to the task, write it unchanged.")
        problem = await ask_until_usable(ctx, chat, read, options.retries, AGAIN, name="problem", shape=shape)
        if problem in tried:
            break
        tried.append(problem)
        asked = digest(*planner.planner_input(problem).values())
        said = await ctx.consult("Asks the planner", asked, partial(_solve, problem, options))
        if (plan := _plan_in(said)) is not None:
            return await _carry_out(ctx, problem, plan)
    raise GaveUp(f"No plan was found for the problem as the model wrote it. {said}")


def _read_reply(reply: Reply, domain: Domain) -> Problem:
    try:
        return read_problem(uncut_text(reply), domain)
    except PddlError as error:
        raise Unusable(str(error)[0].lower() + str(error)[1:]) from None


async def _solve(problem: Problem, options: PddlOptions) -> str:
    """Returns the plan as a plan file has it, with an action to a line, or else why there is none."""
    try:
        plan = await planner.solve(problem, options.seconds, options.megabytes)
    except planner.NoPlan as reason:
        return str(reason)
    return "\n".join([f"; {plural(len(plan), 'action')}", *(str(Form(call)) for call in plan)])


def _plan_in(said: str) -> list[Call] | None:
    return [tuple(line[1:-1].split()) for line in said.splitlines()[1:]] if said.startswith(";") else None


async def _carry_out(ctx: Context, problem: Problem, plan: list[Call]) -> str:
    """Checks the whole plan, and then does its actions level by level. Returns them as the answer."""
    try:
        transitions = await in_thread(partial(simulate, problem, plan))
    except PddlError as error:
        raise AgentFailure(f"The planner's plan did not pass its check. {error}") from None
    if not plan:
        return "The goal holds already, so no action is needed."
    needs = await in_thread(partial(dependencies, problem, transitions))
    nodes = [
        Node(str(i + 1), str(Form(call)), tuple(str(need + 1) for need in needs[i]))
        for i, call in enumerate(plan)
    ]
    calls = {node: _tool_call(ctx, problem.domain, call) for node, call in zip(nodes, plan, strict=True)}
    ctx.note(Plan(tuple(nodes)))

    async def act(ctx: Context, node: Node) -> str:
        if not (call := calls[node]):
            return "Simulated"
        (result,) = await ctx.call(ctx.conversation("", node.label), [call])
        if re.match(r"(The person changed the arguments.*\n)?Error:", result):
            raise AgentFailure(
                f"Action {node.id}, {node.label}, failed, so the plan was broken off. {result}"
            )
        return result

    for level in levels(nodes):
        await ctx.map(lambda ctx, node: ctx.span(node.label, partial(act, node=node), node=node.id), level)
    return " ".join(node.label for node in nodes)


def _tool_call(ctx: Context, domain: Domain, call: Call) -> ToolCall | None:
    """Returns the call of the tool that is named like an action, if the run has one."""
    name, *objects = call
    tool = next(
        (tool for tool in ctx.tools.values() if normalize_name(tool.name) == normalize_name(name)), None
    )
    if not tool:
        return None
    variables = [normalize_name(variable[1:]) for variable in domain.actions[name].parameters]
    by_name = {normalize_name(parameter): parameter for parameter in tool.parameters}
    names = [by_name[one] for one in variables] if by_name.keys() >= set(variables) else tool.parameters
    names = names[: len(objects)]
    if len(names) < len(objects) or set(tool.schema.parameters.get("required", ())) - set(names):
        raise AgentFailure(
            f"The tool {tool.name} takes ({', '.join(tool.parameters)}), and the action {name} has "
            f"({', '.join(variables)}). Give them the same parameters. No action was done."
        )
    return ToolCall(tool.name, json.dumps(dict(zip(names, objects, strict=True)), ensure_ascii=False))
