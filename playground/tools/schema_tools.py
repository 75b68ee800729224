"""Tools that come with a JSON schema in place of a signature: mocks, and those of MCP servers."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from playground.errors import InvalidArguments, ToolError
from playground.parsing.loose_json import as_text, parse, record
from playground.runtime.context import Context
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
        required = self._json_schema.get("required") or ()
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


class RecordedMock(DescribedTool):
    """A mock that repeats a real tool's results.

    Where one call was made several times, its results come in their order, and then the last one again.
    """

    def __init__(self, mock: Mock, otherwise: Callable[[dict[str, Any]], Awaitable[str]]) -> None:
        super().__init__(
            ToolSchema(mock.name, mock.description, mock.input_schema or {}), otherwise, seconds=5
        )
        self._recorded = mock.recorded

    async def run(self, ctx: object, arguments: str) -> str:
        assert isinstance(ctx, Context)
        asked = self._comparable(arguments)
        found = [call for call in self._recorded if self._comparable(json.dumps(call.arguments)) == asked]
        if not found:
            return await super().run(ctx, arguments)
        earlier = (call for call, _ in ctx.trail if call.name.lower() == self.name.lower())
        answer = found[
            min(sum(self._comparable(call.arguments) == asked for call in earlier), len(found) - 1)
        ]
        if answer.error:
            raise ToolError(answer.result.removeprefix("Error: "))
        return answer.result

    def _comparable(self, arguments: str) -> object:
        """Returns arguments without what makes no difference: their order, nulls and default values."""
        values = parse(arguments.strip() or "{}")
        if not isinstance(values, dict):
            return arguments
        values = {name: value for name, value in values.items() if value is not None}
        with suppress(InvalidArguments):  # The real tool may have been sent these too.
            values = self.validate(json.dumps(values))
        schemas = self._json_schema["properties"]
        return {
            name: _typed(value)
            for name, value in values.items()
            if _typed(value) != _typed(record(schemas.get(name)).get("default"))
        }


def _typed(value: Any) -> Any:
    """Returns a JSON value in a form in which 1 equals 1.0, as in Python, but not true."""
    if isinstance(value, dict):
        return {name: _typed(item) for name, item in value.items()}
    return list(map(_typed, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def mock_tool(mock: Mock) -> Tool:
    async def reply(values: dict[str, Any]) -> str:
        said = " ".join(map(as_text, values.values())).casefold()
        for match, text in mock.replies:
            if match.casefold() in said:
                return text
        if mock.input_schema is not None:
            raise ToolError(
                f"{mock.name} is a mock that repeats recorded results, and has none for these arguments. "
                "Nothing was done, and the real tool's answer is unknown."
            )
        raise ToolError(f"{mock.name} has no reply for that.")

    if mock.input_schema is not None:
        return RecordedMock(mock, reply)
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
