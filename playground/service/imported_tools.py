"""The tools that go with an imported model call when it is sent again."""

import json
from typing import Any

from storage.records import ModelDetail, Step, ToolCall, ToolSchema, Trace

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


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
    """A tool that takes nothing may be recorded with an empty schema, which models do not accept."""
    return ToolSchema(tool.name, tool.description, {"type": "object", "properties": {}} | tool.parameters)


def _inferred(name: str, calls: list[ToolCall]) -> ToolSchema:
    properties: dict[str, Any] = {}
    for call in calls:
        try:
            arguments = json.loads(call.arguments)
        except (ValueError, RecursionError):
            continue
        for key, value in arguments.items() if isinstance(arguments, dict) else ():
            properties[key] = properties.get(key) or _schema(value)
    return ToolSchema(name, "", {"type": "object", "properties": properties})


def _schema(value: object) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _JSON_TYPES[type(value)]} if value is not None else {}
    if isinstance(value, list):  # Providers refuse an array that has no `items`.
        schema["items"] = {"type": _JSON_TYPES.get(type(value[0]) if value else str, "string")}
    return schema
