"""Tools that come with a JSON schema in place of a signature: mocks, and those of MCP servers."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from playground.errors import ToolError
from playground.runtime.spec import Mock
from playground.runtime.tool import Tool
from storage.records import RunTool, ToolSchema

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


class DescribedTool(Tool):
    def __init__(
        self, schema: ToolSchema, call: Callable[[dict[str, Any]], Awaitable[str]], **limits: Any
    ) -> None:
        async def function(**values: Any) -> str:
            return await call(values)

        super().__init__(function, **limits)
        self.name, self.description = schema.name, schema.description.strip() or schema.name
        self._json_schema = {"type": "object", "properties": {}} | schema.parameters
        # ReAct fills parameters in order, so the required ones go first.
        required = self._json_schema.get("required", ())
        self.parameters = sorted(self._json_schema["properties"], key=lambda name: name not in required)

    def validate(self, arguments: str) -> dict[str, Any]:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        try:
            values = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError):
            raise self._not_json(arguments) from None
        # An empty registry, or a schema's $ref could make it fetch an address.
        validator = Draft202012Validator(self._json_schema, registry=Registry())
        if isinstance(values, dict):
            schemas = self._json_schema["properties"]
            values = {
                name: _converted(value, validator.evolve(schema=schemas[name])) if name in schemas else value
                for name, value in values.items()
            }
        outline = {"type": "object", "required": self._json_schema.get("required", [])}
        if problem := _problem(validator, values) or _problem(validator.evolve(schema=outline), values):
            where = f"{problem.path[0]!r}: " if problem.path else ""
            raise self._wrong(f"{where}{problem.message[:200]}.")
        return dict(values)


def _problem(validator: "Validator", value: Any) -> Any:
    """Returns the main validation error, or None. If the schema is unusable, the server must judge."""
    from jsonschema.exceptions import best_match

    try:
        return best_match(validator.iter_errors(value))
    except Exception:
        return None


def _converted(value: Any, validator: "Validator") -> Any:
    """Converts a value to the type that its schema asks for, since ReAct's plain input is all text."""
    if not _problem(validator, value):
        return value
    if not isinstance(value, str):
        return (
            text
            if isinstance(value, int | float) and not _problem(validator, text := json.dumps(value))
            else value
        )
    forms = []
    for text in ({"True": "true", "False": "false", "None": "null"}.get(value, value), f"[{value}]"):
        with suppress(ValueError, RecursionError):
            forms.append(json.loads(text))
    if not any(mark in value for mark in ",[{"):
        forms.append([value])
    # If no form fits, the model learns most from one whose fault is more than its type.
    faults = [(form, _problem(validator, form)) for form in (value, *forms)]
    return min(faults, key=lambda pair: (bool(pair[1]), bool(pair[1]) and pair[1].validator == "type"))[0]


def mock_tool(mock: Mock) -> Tool:
    async def reply(values: dict[str, Any]) -> str:
        said = " ".join(values.values()).casefold()
        for match, text in mock.replies:
            if match.casefold() in said:
                return text
        raise ToolError(f"{mock.name} has no reply for that.")

    parameters = {
        "properties": {name: {"type": "string"} for name in mock.parameters},
        "required": list(dict.fromkeys(mock.parameters)),
        "additionalProperties": False,
    }
    description = mock.description or f"Looks up {mock.name.replace('_', ' ')}."
    return DescribedTool(ToolSchema(mock.name, description, parameters), reply, seconds=5)


def recorded_tool(stored: RunTool) -> Tool:
    """Rebuilds a stored tool for a replay. It has the schema but cannot be run."""

    async def absent(values: dict[str, Any]) -> str:
        raise AssertionError("a replay must not run a tool")

    return DescribedTool(stored.schema, absent, untrusted=stored.untrusted)
