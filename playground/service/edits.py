"""Turns what a person wants changed at a step into a fork, and refuses what cannot be done."""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, ValidationError

from playground.analysis.contents import prompt_entries
from playground.errors import ToolError, UsageError
from playground.formatting import plan_text
from playground.models.catalog import split_name
from playground.parsing import tagged_calls
from playground.recorder.tool_steps import HOSTED
from playground.runtime.spec import Options, validation_message
from playground.runtime.step_paths import LAST_PATH, governs, place
from playground.runtime.user_messages import END
from playground.service.registry import MEMORIES
from playground.service.setting_names import setting_phrase
from playground.strategies.common.plans import read_plan
from playground.strategies.common.retries import Unusable
from playground.tools.schema_tools import recorded_tool
from storage.pictures import Card
from storage.records import Entry, Fork, Message, ModelDetail, Node, NoteDetail, Plan, Step, Trace, storable
from storage.secrets import hide_url, register_url

MAX_SUBTASKS = 26
MAX_CHARACTERS = 1_000_000
RESAMPLING_TEMPERATURE = 0.7
Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
_SUBTASK_LINE = re.compile(r"[-*\s]*(\w+)\s*[:.)]\s*(.+?)(?:\s*\(needs:?\s*([^()]*)\))?\s*", re.I)


class Edit(Options):
    """With nothing set, the step is only made again."""

    output: Text | None = None
    """A tool's result, a model's reply or, at a plan, the plan."""
    plan: Text | None = None
    arguments: Text | None = None
    prompt: dict[int, Text] = Field(default_factory=dict)
    """New texts for messages that the call sent, by position."""
    put_back: tuple[int, ...] = ()
    model: str | None = None
    base_url: str | None = None
    memory: str | None = None
    budget: int | None = Field(default=None, ge=0, le=10**9)
    """The new budget, or 0 for none."""


def read_edit(values: dict[str, Any]) -> Edit:
    try:
        return Edit.model_validate(values)
    except ValidationError as error:
        raise UsageError(validation_message(error)) from None


def left_out_by(trace: Trace, number: int, sources: list[int]) -> list[int]:
    """The positions of what these steps produced and a call was not sent in full."""
    detail = step_of(trace, number).detail
    seen = prompt_of(trace, detail) if sources and isinstance(detail, ModelDetail) else []
    positions = {entry.step: entry.position for entry, sent in seen if not sent}
    if missing := [source for source in sources if source not in positions]:
        raise UsageError(f"Memory left nothing from step {missing[0]} out of step {number}.")
    return [positions[source] for source in sources]


def system_position(trace: Trace, number: int) -> int:
    """Return the position of a call's system prompt, which an earlier fork may have replaced."""
    detail = step_of(trace, number).detail
    if not (isinstance(detail, ModelDetail) and detail.sent):
        return 0
    first = next(entry for entry, sent in prompt_of(trace, detail) if sent)
    if first.message.role != "system":
        raise UsageError(f"Step {number} sent no system prompt, so there is none to replace.")
    return first.position


def step_of(trace: Trace, number: int) -> Step:
    if step := next((step for step in trace.steps if step.number == number), None):
        return step
    last = max((step.number for step in trace.steps), default=0)
    raise UsageError(
        f"Run {trace.run.id} has no step {number}. " + (f"Its last is {last}." if last else "It has none.")
    )


def fork_of(trace: Trace, number: int, edit: Edit) -> Fork:
    """Return the fork that makes this edit at this step. Raises `UsageError`."""
    step = step_of(trace, number)
    if step.id == LAST_PATH:
        raise UsageError(f"Step {number} only closes the run. Fork an earlier step.")
    if step.kind == "approval":
        step = next(call for call in trace.steps if call.id == step.parent_id)
    if edit.plan is not None and edit.output is not None:
        raise UsageError("Change the plan or the reply that holds it, not both.")
    plan = edit.plan
    if plan is None and step.kind != "model" and _planner_of(trace, step):
        plan = edit.output
    if plan is not None:
        step, reply = _plan_as_reply(trace, step, plan)
        edit = edit.model_copy(update={"output": reply})
    output, arguments = _edited_output(trace, step, edit), _edited_arguments(trace, step, edit)
    rewrites, put_back = _edited_prompt(trace, step, edit)
    edited = {
        "plan" if plan else {"model": "reply", "user": "turn"}.get(step.kind, "result"): output,
        "arguments": arguments,
        "prompt": rewrites,
    }
    about = [f"{name} edited" for name, value in edited.items() if value] + ["put back"] * bool(put_back)
    step = _step_to_cut_at(
        trace, step, bool(about), any(value is not None for value in _picked_settings(edit))
    )
    replaced = in_force(trace.run.spec, trace.run.forks, step.id)
    settings = _changed_settings(replaced, edit)
    about += [
        setting_phrase(name, settings[name], replaced) + " memory" * (name == "memory")
        for name in ("model", "memory", "budget")
        if name in settings
    ]
    return Fork(
        cut=step.id,
        step=step.number,
        about=", ".join(about) or ("run again" if step.kind == "tool" else "resampled"),
        salt=secrets.token_hex(4),
        inside=step.kind != "model" or bool(settings),
        output=output,
        arguments=arguments,
        rewrites=rewrites,
        put_back=put_back,
        settings=settings,
        temperature=None if about or step.kind == "tool" else RESAMPLING_TEMPERATURE,
    )


def reply_text(message: Message) -> str:
    """Return a reply as text that a person can edit, with its tool calls written out."""
    calls = (f'{{"name": {json.dumps(c.name)}, "arguments": {c.arguments or "{}"}}}' for c in message.calls)
    return "\n".join(filter(None, [message.content, *(f"<tool_call>{call}</tool_call>" for call in calls)]))


def first_settings(spec: dict[str, Any], forks: Iterable[Fork]) -> dict[str, Any]:
    """The spec as it was before any fork."""
    for fork in reversed(list(forks)):
        spec = spec | fork.replaced
    return spec


def in_force(spec: dict[str, Any], forks: tuple[Fork, ...], path: str) -> dict[str, Any]:
    """Return the spec with the settings that hold at a step."""
    spec = first_settings(spec, forks)
    for fork in forks:
        if governs(fork, path) or ("model" in fork.settings and "branch" in place(path, fork.cut)):
            spec = spec | fork.settings
    return spec


def _picked_settings(edit: Edit) -> tuple[object, ...]:
    return edit.model, edit.memory, edit.budget


def _step_to_cut_at(trace: Trace, step: Step, edited: bool, other_settings: bool) -> Step:
    """Return the step, or the call that it serves if it is memory's own and the settings change."""
    around = [other for other in trace.steps if place(other.id, step.id) == "around"]
    call = next((other for other in around if other.kind == "model"), None)
    if call and other_settings and edited:
        raise UsageError(f"Memory made step {step.number} for step {call.number}. Change the settings there.")
    return call if call and other_settings else step


def _edited_output(trace: Trace, step: Step, edit: Edit) -> Message | None:
    if edit.output is None:
        return None
    if step.kind == "tool":
        if trace.run.own_agent and (not step.output or any(flag.kind == HOSTED for flag in step.flags)):
            raise UsageError(
                f"The program sent no result of step {step.number} to a model, so none can be changed."
            )
        return Message("tool", edit.output)
    if step.kind == "user":
        if not edit.output.strip():
            raise UsageError(f"Write what the user says at step {step.number}, or {END} to end there.")
        return Message("assistant", edit.output)
    if not isinstance(step.detail, ModelDetail):
        raise UsageError(
            f"Step {step.number} ({step.kind}) has no output to change. Pick a model or tool call."
        )
    reply = Message("assistant", edit.output)
    if not step.detail.toolset:
        return reply
    reply = tagged_calls.recover(reply, secrets.randbits(28))
    for call in reply.calls:
        if call.name == "unreadable" or not _is_json(call.arguments):
            raise UsageError(
                f"A call in the reply for step {step.number} cannot be read. "
                'Write <tool_call>{"name": "search", "arguments": {"query": "…"}}</tool_call>.'
            )
    return reply


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _edited_arguments(trace: Trace, step: Step, edit: Edit) -> str | None:
    if edit.arguments is None:
        return None
    if step.kind != "tool":
        raise UsageError(f"Step {step.number} ({step.kind}) has no arguments. Pick a tool call.")
    if edit.output is not None:
        raise UsageError(f"Change the arguments of step {step.number} or its result, not both.")
    if trace.run.own_agent:
        raise UsageError(f"The program runs step {step.number} itself. Edit the reply that called it.")
    if not (tool := next((tool for tool in trace.run.tools if tool.schema.name == step.name), None)):
        raise UsageError(f"There is no tool named {step.name!r} to take them. Edit the reply that called it.")
    arguments = storable(edit.arguments).strip() or "{}"
    try:
        recorded_tool(tool).validate(arguments)
    except ToolError as error:
        raise UsageError(f"Step {step.number}: {error}") from None
    return arguments


def prompt_of(trace: Trace, detail: ModelDetail) -> list[tuple[Entry, bool]]:
    """Return the entries of a call's conversation, each with whether it was sent."""
    return prompt_entries(
        detail, (entry for entry in trace.entries if entry.conversation == detail.conversation)
    )


def _edited_prompt(trace: Trace, step: Step, edit: Edit) -> tuple[dict[str, str], dict[int, str]]:
    if not (edit.prompt or edit.put_back):
        return {}, {}
    if not isinstance(step.detail, ModelDetail):
        raise UsageError(f"Step {step.number} ({step.kind}) has no prompt. Pick a model call.")
    digests: dict[bool, dict[int, str]] = {True: {}, False: {}}
    for entry, sent in prompt_of(trace, step.detail):
        digests[sent][entry.position] = entry.message.digest
    for positions, sent, verb in ((edit.prompt, True, "sent"), (edit.put_back, False, "left out")):
        if unknown := [position for position in positions if position not in digests[sent]]:
            raise UsageError(f"Step {step.number} {verb} no message at position {unknown[0]}.")
    return (
        {digests[True][position]: storable(text) for position, text in edit.prompt.items()},
        {position: digests[False][position] for position in edit.put_back},
    )


def _changed_settings(spec: dict[str, Any], edit: Edit) -> dict[str, Any]:
    """Return the settings of an edit that differ from those in force."""
    settings: dict[str, Any] = {}
    if edit.model or edit.base_url:
        model = ":".join(split_name(edit.model or spec["model"]))
        same_server = split_name(model)[0] == split_name(spec["model"])[0] and edit.base_url is None
        base_url = spec["base_url"] if same_server else (edit.base_url or "").strip() or None
        register_url(base_url or "")  # The run's own URL, given again for its token, is no change.
        if (model, hide_url(base_url or "")) != (spec["model"], hide_url(spec["base_url"] or "")):
            settings |= {"model": model, "base_url": base_url}
    if edit.memory and (memory := MEMORIES.find(edit.memory)).name != spec["memory"]:
        if memory.tools:
            raise UsageError(
                f"The memory {memory.name} brings tools that the prompts so far do not list, so it cannot "
                "start midway. Run the task again with it."
            )
        options = memory.read_options({}).model_dump(mode="json")
        settings |= {"memory": memory.name, "memory_options": options}
    if edit.budget is not None and (edit.budget or None) != spec["budget"]:
        settings["budget"] = edit.budget or None
    return settings


def _planner_of(trace: Trace, step: Step) -> Step | None:
    """The call that wrote the plan which this step shows."""
    planners = [other for other in trace.steps if other.kind == "model" and other.name == "planner"]
    match step.detail:
        case Plan():
            own = [p for p in planners if not step.parent_id or p.id.startswith(f"{step.parent_id}/")]
            return next((p for p in reversed(own) if place(p.id, step.id) == "before"), None)
        case NoteDetail(marks=[Card(pending=True), *_], source=source):
            return next((planner for planner in planners if planner.id == source), None)
    return step if step in planners else None


def plan_as_lines(trace: Trace, step: Step) -> str | None:
    """Return the plan that a step shows as text to edit, a subtask to a line. None if it shows no plan."""
    planner = _planner_of(trace, step)
    if planner and planner.output:
        with suppress(Unusable):
            return plan_text(tuple(_read_plan(trace, planner, planner.output.content, MAX_SUBTASKS)))
    return None


def _plan_as_reply(trace: Trace, step: Step, plan: str) -> tuple[Step, str]:
    """Turn an edited plan into the planner's reply, and return that with the planner's step.

    `plan` is JSON as the planner writes it, or a subtask to a line: "C: Add them (needs A, B)".
    """
    if not (planner := _planner_of(trace, step)):
        raise UsageError(f"Step {step.number} ({step.kind}) holds no plan.")
    try:
        if not plan.lstrip().startswith(("{", "[")):
            plan = json.dumps({"subtasks": list(map(_subtask, filter(str.strip, plan.split("\n"))))})
        nodes = _read_plan(trace, planner, plan, trace.run.spec["options"].get("subtasks", MAX_SUBTASKS))
    except Unusable as error:
        raise UsageError(
            f"The plan for step {step.number} cannot be used: {str(error).rstrip('.')}."
        ) from None
    subtasks = [{"id": node.id, "task": node.label, "needs": node.needs} for node in nodes]
    return planner, json.dumps({"subtasks": subtasks}, ensure_ascii=False)


def _subtask(line: str) -> dict[str, object]:
    if not (found := _SUBTASK_LINE.fullmatch(line.strip())):
        raise Unusable(f"the line {line.strip()[:60]!r} is not of the form 'C: Add them (needs A, B)'")
    needs = [need for need in re.findall(r"\w+", found[3] or "") if need != "and"]
    return {"id": found[1], "task": found[2], "needs": needs}


def _read_plan(trace: Trace, planner: Step, text: str, most: int) -> list[Node]:
    """Read a planner's reply. A revision may need the subtasks of earlier plans, so those are read too."""
    assert isinstance(planner.detail, ModelDetail)
    earlier: dict[str, Node] = {}
    for step in trace.steps[: trace.steps.index(planner)]:
        if getattr(step.detail, "conversation", None) == planner.detail.conversation and step.output:
            with suppress(Unusable):
                earlier |= {node.id: node for node in _revision(step.output.content, earlier, MAX_SUBTASKS)}
    return _revision(text, earlier, most)


def _revision(text: str, earlier: dict[str, Node], most: int) -> list[Node]:
    defined = set(re.findall(r'"id"\s*:\s*"?(\w+)', text))
    return read_plan(
        text, {id: Node(id, node.label) for id, node in earlier.items() if id not in defined}, most
    )
