"""Turns a run's tool calls into mocks, and an imported run into settings for a run of our own."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from playground.errors import UsageError
from playground.parsing.loose_json import parsed, record
from playground.runtime import loop_guard
from playground.runtime.spec import MAX_DESCRIPTION_CHARACTERS, Limits, Mock, RecordedCall
from playground.service.edits import prompt_of
from playground.service.specs import read_spec
from storage import secrets
from storage.records import ModelDetail, Step, ToolDetail, ToolSchema, Trace, digest

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def settings_from_import(trace: Trace) -> dict[str, Any]:
    """Returns a spec with the run's task and system prompt, and its tools as mocks. It names no model.

    Tools that only a sub-agent had are among the mocks, but are not offered. Raises `UsageError` if the
    source recorded no task.
    """
    run = trace.run
    # With nothing better, an import is named after a span.
    named = not trace.steps or any(step.name.strip() == run.task for step in trace.steps)
    if named and not any(entry.message.role == "user" for entry in trace.entries):
        raise UsageError(f"The source of run {run.id} recorded no task to run again. {run.gap}".strip())
    mocks, inner = mocks_of(trace), _sub_agents_tools(trace)
    prompt = _system_prompt(trace)
    settings = {
        "task": without_aliases(run.task),
        "expected": run.spec.get("expected"),
        "strategy": "function-calling",
        "options": {"examples": False} | ({"prompt": without_aliases(prompt)} if prompt else {}),
        "mocks": mocks,
        "tools": [mock.name for mock in mocks if mock.name not in inner],
        "limits": {"model_calls": max(Limits().model_calls or 0, 2 * run.model_calls)},
    }
    return read_spec(settings).model_dump(mode="json", exclude={"model", "base_url"})


def mocks_of(*traces: Trace) -> list[Mock]:
    """Returns a mock for each tool that these runs offered or called, holding its recorded results in order.

    A tool's schema is the recorded one, or else is inferred from its calls. A call to a tool that did not
    exist makes no mock, and a call whose result was not recorded adds only to the schema.
    """
    schemas: dict[str, ToolSchema] = {}
    calls: dict[str, list[tuple[dict[str, Any], Step]]] = {}
    for trace in traces:
        offered = (tool for toolset in trace.toolsets.values() for tool in toolset)
        for schema in (*offered, *(tool.schema for tool in trace.run.tools)):
            schemas.setdefault(_plain_name(schema.name), schema)
        for step in trace.steps:
            if isinstance(step.detail, ToolDetail) and step.detail.invalid != "unknown-tool":
                calls.setdefault(_plain_name(step.name), []).append((_arguments(step.detail), step))
    mocks = []
    for name in dict.fromkeys([*schemas, *calls]):
        made, schema = calls.get(name, []), schemas.get(name, ToolSchema(name, "", {}))
        parameters = schema.parameters
        if not record(parameters.get("properties")):
            parameters = inferred_parameters(arguments for arguments, _ in made)
        mocks.append(
            Mock(
                name=name,
                description=without_aliases(schema.description)[:MAX_DESCRIPTION_CHARACTERS],
                input_schema=json.loads(without_aliases(json.dumps(parameters))),
                recorded=tuple(_recorded(arguments, s) for arguments, s in made if s.output or s.error),
            )
        )
    return mocks


def inferred_parameters(calls: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Returns a JSON schema that the arguments of all these calls fit."""
    return _schema([{}, *calls])


def _schema(values: Sequence[Any]) -> dict[str, Any]:
    values = [value for value in values if value is not None]
    if len(kinds := {_JSON_TYPES[type(value)] for value in values}) != 1:
        return {}
    schema: dict[str, Any] = {"type": kinds.pop()}
    if schema["type"] == "array":  # Providers refuse an array that has no `items`.
        schema["items"] = _schema([item for value in values for item in value] or [""])
    elif schema["type"] == "object":
        names = dict.fromkeys(name for value in values for name in value)
        schema["properties"] = {name: _schema([value.get(name) for value in values]) for name in names}
    return schema


def _arguments(call: ToolDetail) -> dict[str, Any]:
    """A tool that takes one value with no name, as LangChain's may, gets it as `input`."""
    value = parsed(text := without_aliases(call.arguments))
    return value if isinstance(value, dict) else {"input": value} if text.strip() else {}


def _recorded(arguments: dict[str, Any], step: Step) -> RecordedCall:
    result = (step.output and step.output.content) or step.error or ""
    return RecordedCall(
        arguments=arguments,
        result=without_aliases(result.removesuffix(loop_guard.WARNING)),
        error=bool(step.error),
    )


def _plain_name(name: str) -> str:
    """Returns a tool name that providers take. If letters are lost, a digest keeps it distinct."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name.strip())
    return plain if name.isascii() and 0 < len(plain) <= 64 else f"{plain[-57:]}_{digest(name)[:6]}"


def without_aliases(text: str) -> str:
    """A spec that holds the alias of a credential cannot be run once the credential is forgotten."""
    return secrets.ALIAS.sub(secrets.HIDDEN, text)


def _main_call(trace: Trace) -> ModelDetail | None:
    """Returns the first model call that is the agent's own, and not a guardrail's or a title's, say."""
    calls = [(step, step.detail) for step in trace.steps if isinstance(step.detail, ModelDetail)]
    with_tools = (d for step, d in calls if d.sent and (d.toolset or (step.output and step.output.calls)))
    return next(with_tools, None) or next((detail for _, detail in calls if detail.sent), None)


def _system_prompt(trace: Trace) -> str:
    call = _main_call(trace)
    messages = (entry.message for entry, sent in prompt_of(trace, call) if sent) if call else ()
    return "\n\n".join(message.content for message in messages if message.role == "system").strip()


def _sub_agents_tools(trace: Trace) -> set[str]:
    """Returns the tools that only agents inside other tools had. The mocks of those tools stand for them."""
    steps, main = {step.id: step for step in trace.steps}, _main_call(trace)
    times = [(s.started, s.ended) for s in trace.steps if s.kind == "tool" and s.started and s.ended]

    def under_tool(step: Step) -> bool:
        parent = steps.get(step.parent_id or "")
        return parent is not None and (parent.kind == "tool" or under_tool(parent))

    inner: set[str] = set()
    own: set[str] = set()
    for step in trace.steps:
        if isinstance(call := step.detail, ModelDetail):
            # Some instrumentations record a sub-agent beside its tool, and not under it.
            during = any(start < (step.started or 0) < end for start, end in times)
            names = inner if under_tool(step) or (during and main and call.agent != main.agent) else own
            names |= {tool.name for tool in trace.toolsets.get(call.toolset or "", ())}
            names |= {made.name for made in step.output.calls} if step.output else set()
        elif step.kind == "tool" and under_tool(step):
            inner.add(step.name)
    return set(map(_plain_name, inner - own))
