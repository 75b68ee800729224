"""Sends one model call of an imported run again, with edits. The program that made it is not rerun."""

from dataclasses import asdict, replace

from playground import formatting
from playground.errors import UsageError
from playground.parsing.loose_json import parsed, record
from playground.runtime.context import Context
from playground.runtime.limits import Totals
from playground.runtime.spec import BUILT_IN_MODEL, RunSpec
from playground.service import edits
from playground.service.edits import Edit
from playground.service.imports import inferred_parameters
from playground.service.specs import complete_spec, read_spec
from storage.records import Entry, Fork, ModelDetail, Step, ToolCall, ToolSchema, Trace, changed, storable

NOT_RERUN = "the agent's own code is not rerun, and no tool is called"


class Resend:
    """The spec, the fork and the strategy of a run that sends one imported call again."""

    def __init__(self, trace: Trace, number: int, edit: Edit) -> None:
        step, detail = call_for(trace, number)
        if (
            edit.arguments
            or edit.plan
            or edit.memory
            or edit.budget
            or (edit.output and step.number == number)
        ):
            raise UsageError(
                f"Run {trace.run.id} is imported, so {NOT_RERUN}. Only a prompt, a tool's result in it, "
                "and the model can be changed."
            )
        seen = edits.prompt_of(trace, detail)
        texts = {} if edit.output is None else _with_result(seen, edits.step_of(trace, number), edit.output)
        self._prompt = _edited(seen, texts, edit)
        self._tools, _ = tools_for(trace, step)
        self._stop = detail.sampling.stop
        what = "Edited and sent again" if edit.prompt or edit.put_back or edit.output else "Sent again"
        self.fork = Fork(step.id, step.number, f"{what}; {NOT_RERUN}", "")
        picked: dict[str, object] = {
            "model": edit.model or BUILT_IN_MODEL,
            "base_url": edit.base_url,
            "tools": [],
        }
        sampling = {
            "temperature": min(max(detail.sampling.temperature, 0), 2),
            "reply_tokens": detail.sampling.max_tokens or None,
        }
        self.spec: RunSpec = complete_spec(read_spec({"task": trace.run.task} | picked | sampling))

    async def solve(self, ctx: Context, _: str) -> str:
        chat = ctx.transcript([(entry.message, entry.part) for entry in self._prompt], self._tools)
        reply = await ctx.ask(chat, stop=self._stop)
        return "\n".join(filter(None, [reply.text.strip(), *map(formatting.call_text, reply.calls)]))


def tools_for(trace: Trace, step: Step) -> tuple[tuple[ToolSchema, ...], bool]:
    """The call's tools, and whether any had to be inferred.

    Many traces record calls to tools but not the tools' definitions. A model that was offered none could
    only answer in words, so each tool that the same agent called is then described by those calls.
    """
    call = step.detail
    assert isinstance(call, ModelDetail)
    if recorded := trace.toolsets.get(call.toolset or ""):
        return tuple(map(_with_properties, recorded)), False
    if trace.toolsets and not (step.output and step.output.calls):
        return (), False  # The source does record definitions, so this call had none.
    own = [(s, d) for s in trace.steps if isinstance(d := s.detail, ModelDetail) and d.agent == call.agent]
    conversations = {detail.conversation for _, detail in own}
    messages = [entry.message for entry in trace.entries if entry.conversation in conversations]
    by_name: dict[str, list[ToolCall]] = {}
    for message in (*messages, *(other.output for other, _ in own if other.output)):
        for made in message.calls:
            by_name.setdefault(made.name, []).append(made)
    known = {tool.schema.name: _with_properties(tool.schema) for tool in trace.run.tools}
    tools = tuple(known.get(name) or _inferred(name, calls) for name, calls in by_name.items())
    return tools, bool(by_name.keys() - known.keys())


def _with_properties(tool: ToolSchema) -> ToolSchema:
    """Fill in the empty schema that a tool with no parameters may have, since models do not accept it."""
    return ToolSchema(tool.name, tool.description, {"type": "object", "properties": {}} | tool.parameters)


def _inferred(name: str, calls: list[ToolCall]) -> ToolSchema:
    return ToolSchema(name, "", inferred_parameters(record(parsed(call.arguments)) for call in calls))


def call_for(trace: Trace, number: int) -> tuple[Step, ModelDetail]:
    """Return the model call to send again for a step.

    For a tool's step, that is the first call that was offered its result, or else the nearest.
    """
    step = edits.step_of(trace, number)
    places = {entry.conversation: entry.position for entry in trace.entries if entry.step == number}
    calls = [(call, call.detail) for call in trace.steps if isinstance(call.detail, ModelDetail)]
    readers = [
        (call, detail)
        for call, detail in calls
        if step.kind == "tool"
        and any(a <= places.get(detail.conversation, -1) <= b for a, b in detail.offered)
    ]
    earlier = [(call, detail) for call, detail in calls if call.number <= number]
    later = [(call, detail) for call, detail in calls if call.number > number and step.kind == "tool"]
    if step.kind not in ("model", "tool") or not (found := readers or later or earlier[-1:]):
        raise UsageError(f"Step {number} is no model call, and none led to it. Pick a model call.")
    call, detail = found[0]
    if not detail.sent:
        raise UsageError(f"Step {call.number} cannot be sent again. {trace.run.gap or 'It has no prompt.'}")
    return call, detail


def _with_result(seen: list[tuple[Entry, bool]], tool: Step, new: str) -> dict[int, str]:
    """Return the texts, by position, that put a new tool result in a prompt. Words around it are kept."""
    own = [entry for entry, _ in seen if entry.step == tool.number]
    if own and own[0].message.role == "tool":
        return {own[0].position: new}
    old = tool.output.content.strip() if tool.output else ""
    for entry in own or [entry for entry, sent in reversed(seen) if sent]:
        if old and old in entry.message.content:
            return {entry.position: new.join(entry.message.content.rsplit(old, 1))}
    raise UsageError(f"No later prompt holds the result of step {tool.number}, so it cannot be changed.")


def _edited(seen: list[tuple[Entry, bool]], results: dict[int, str], edit: Edit) -> list[Entry]:
    states = {entry.position: sent for entry, sent in seen}
    for positions, sent, verb in ((edit.prompt, True, "sent"), (edit.put_back, False, "left out")):
        if unknown := [position for position in positions if states.get(position) is not sent]:
            raise UsageError(f"That call {verb} no message at position {unknown[0]}.")
    texts, back = edit.prompt | results, set(edit.put_back)
    # A provider refuses a call without its results, and a result without its call.
    turns: list[set[int]] = []
    for entry in sorted((entry for entry, _ in seen if not entry.stand_in), key=lambda entry: entry.position):
        turns += [set()] * (entry.message.role != "tool" or not turns)
        turns[-1].add(entry.position)
    back = back.union(*(turn for turn in turns if turn & {*back, *texts}))
    kept = [
        entry
        for entry, sent in seen
        if (sent or entry.position in back)
        and not (
            entry.stand_in in ("cut", "mask") and entry.replaces[0][0] in back and entry.position not in texts
        )
    ]
    replaced = {entry.replaces[0][0] for entry in kept if entry.stand_in in ("cut", "mask")}
    return [
        replace(entry, message=replace(entry.message, content=storable(texts[entry.position])))
        if entry.position in texts
        else entry
        for entry in kept
        if entry.position not in replaced
    ]


def narrow_to_resent_call(traces: list[Trace]) -> list[Trace]:
    """Cut a run down to one call, if every other run in the comparison sends that call again."""
    cuts = {
        (t.run.parent_id, t.run.forks[-1].cut) for t in traces if t.run.origin == "resend" and t.run.forks
    }
    if len(cuts) != 1 or sum(trace.run.origin != "resend" for trace in traces) != 1:
        return traces
    ((parent, cut),) = cuts
    return [_only_call(trace, cut) if trace.run.id == parent else trace for trace in traces]


def _only_call(trace: Trace, cut: str) -> Trace:
    if not (step := next((step for step in trace.steps if step.id == cut), None)):
        return trace
    totals = Totals.of([step])
    said = step.output and [step.output.content.strip(), *map(formatting.call_text, step.output.calls)]
    ending = {
        "answer": "\n".join(filter(None, said or [])),
        "error": step.error,
        "verdict": None,
        "mark": None,
    }
    status = {"status": "failed" if step.error else "finished", "seconds": step.seconds or 0.0}
    return replace(trace, run=changed(trace.run, **ending, **status, **asdict(totals)), steps=(step,))
