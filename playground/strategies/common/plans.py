"""Asks for a plan, reads it into a graph of subtasks, briefs the workers and writes the answer."""

import json
import re
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.plan_order import levels
from playground.runtime.spec import Options, validation_message
from playground.strategies import react
from playground.strategies.common.options import Examples, Retries
from playground.strategies.common.retries import Unusable, ask_until_usable, read_answer
from storage.records import Node, Shape

PLANNER = """Break the task into as few subtasks as it needs. Reply with JSON only:
{"thought": "...", "subtasks": [{"id": "A", "task": "...", "needs": []}]}
A subtask must stand alone. Write #A in it for the result of subtask A, and list A in its "needs"."""
ANSWERER = "Answer the task briefly from the results of its subtasks."
GIVING_UP = "FAILED"
WORKER = f"{react.PROMPT}\nIf it cannot be done, answer {GIVING_UP} and say why."

Done = dict[Node, str]


class Subtask(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True, str_min_length=1)

    id: str
    task: str
    needs: list[str] = []


class Proposal(BaseModel):
    subtasks: list[Subtask]


def read_plan(text: str, finished: Mapping[str, Node], most: int) -> list[Node]:
    """Parses a plan into the subtasks still to do. They may need or repeat `finished` ones."""
    nodes: dict[str, Node] = {}
    subtasks = _proposal(text).subtasks
    ids = [*finished, *(subtask.id for subtask in subtasks)]
    for subtask in subtasks:
        if subtask.id in finished and subtask.task == finished[subtask.id].label:
            continue
        if subtask.id in nodes or subtask.id in finished:
            raise Unusable(f"the id {subtask.id!r} is used for two different subtasks")
        # Planners write #A and forget to list A.
        named = [id for id in ids if id != subtask.id and re.search(rf"#{re.escape(id)}(?!\w)", subtask.task)]
        nodes[subtask.id] = Node(subtask.id, subtask.task, tuple(dict.fromkeys([*subtask.needs, *named])))
    if not nodes and not finished:
        raise Unusable("the plan has no subtasks")
    if len(nodes) > most:
        raise Unusable(f"the plan has {len(nodes)} subtasks, and at most {most} are allowed")
    try:
        levels([*finished.values(), *nodes.values()])
    except ValueError as error:
        raise Unusable(str(error)) from None
    return list(nodes.values())


def _proposal(text: str) -> Proposal:
    """Finds the first JSON in the text that is a plan, whatever prose or code fence surrounds it."""
    problem = "it holds no JSON plan"
    at = 0
    while starts := [found for found in (text.find("{", at), text.find("[", at)) if found >= 0]:
        try:
            value, at = json.JSONDecoder(strict=False).raw_decode(text, min(starts))
            if isinstance(value, dict) or (value and isinstance(value[0], dict)):
                return Proposal.model_validate(value if isinstance(value, dict) else {"subtasks": value})
        except ValidationError as error:
            problem = f"it is not a plan: {validation_message(error)}"
        except (ValueError, RecursionError):
            if text[min(starts) + 1 :].lstrip().startswith(('"', "{", "[")):
                raise Unusable("its JSON is not valid, or is cut off") from None
            at = min(starts) + 1
    raise Unusable(problem)


class PlanOptions(Options):
    planner_prompt: str = Field(PLANNER, title="Planner's prompt")
    worker_prompt: str = Field(WORKER, title="Workers' prompt")
    answer_prompt: str = Field(ANSWERER, title="Prompt for the answer")
    subtasks: int = Field(8, ge=1, le=26, title="Max subtasks in a plan")
    actions: int = Field(4, ge=1, le=100, title="Max actions for a subtask")
    replans: int = Field(2, ge=0, le=10, title="Max new plans")
    examples: Examples = True
    retries: Retries = 2


async def plan(
    ctx: Context, planner: Conversation, done: Done, news: str, options: PlanOptions
) -> list[Node]:
    """Asks for the subtasks still to do. `news` says why an earlier plan no longer holds."""
    if news:
        planner.tell(
            f"{news}\nFinished:\n{_results(done) or 'nothing'}\nPlan the rest another way, with new ids."
        )
    return await ask_until_usable(
        ctx,
        planner,
        lambda reply: read_plan(reply.text, {node.id: node for node in done}, options.subtasks),
        options.retries,
        "Reply with the whole plan again, as JSON.",
        name="planner",
        shape=_shape(options),
    )


async def work(ctx: Context, briefed: str, options: PlanOptions, role: str = "") -> str:
    prompt = f"{role}\n\n{options.worker_prompt}" if role else options.worker_prompt
    worker = react.ReActOptions(prompt=prompt, examples=options.examples, retries=options.retries)
    result = await react.work_on(ctx, briefed, worker, options.actions)
    if (plain := result.lstrip("*_")).startswith(GIVING_UP) or plain.rstrip("*_.").upper() == GIVING_UP:
        raise AgentFailure(plain[len(GIVING_UP) :].lstrip("*_:. ") or "The worker gave up.")
    return result


def briefing(node: Node, done: Done) -> str:
    """Writes a worker's task, with results in place of #A and the like, and other needed ones above."""
    known = {other: result for other, result in done.items() if other.id in node.needs}
    results = {f"#{other.id}": result for other, result in known.items()}
    mark = re.compile(rf"(?:{'|'.join(map(re.escape, results))})(?!\w)")
    named = mark.findall(node.label)
    task = mark.sub(lambda found: results.get(found[0], ""), node.label)
    rest = {other: result for other, result in known.items() if f"#{other.id}" not in named}
    return f"Known:\n{_results(rest)}\n\n{task}" if rest else task


def final_subtasks(done: Done) -> list[Node]:
    needed = {id for node in done for id in node.needs}
    return [node for node in done if node.id not in needed]


async def answer(ctx: Context, task: str, done: Done, planned: bool, options: PlanOptions) -> str:
    """Writes the final answer from the results. `planned` says that the last plan had subtasks."""
    # Where all the work leads to one result, asking a small model to restate it can only spoil it.
    if ctx.small_model and planned and len(last := final_subtasks(done)) == 1:
        return done[last[0]]
    chat = ctx.conversation(options.answer_prompt, f"Results:\n{_results(done)}\n\nTask: {task}")
    return await ask_until_usable(ctx, chat, read_answer, options.retries, "Answer briefly.", name="answer")


def _results(done: Done) -> str:
    return "\n".join(f"{node.id}. {node.label} → {result}" for node, result in done.items())


def _shape(options: PlanOptions) -> Shape:
    def record(**fields: object) -> dict[str, object]:
        return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}

    text = {"type": "string"}
    subtask = record(id=text, task=text, needs={"type": "array", "items": text})
    subtasks = {"type": "array", "items": subtask, "minItems": 1, "maxItems": options.subtasks}
    return Shape(record(thought=text, subtasks=subtasks))
