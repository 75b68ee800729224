"""Reads a list of expected tool calls, in the forms that task files and benchmarks write it."""

import ast
import json
import re
import warnings
from typing import Any

from pydantic import ValidationError

from playground.errors import UsageError
from playground.parsing import loose_json
from playground.runtime.spec import MAX_TASK_CHARACTERS, ExpectedCall, validation_message
from storage.records import storable

EXAMPLE = '[{"name": "refund", "arguments": {"order": "A17"}}]'
NAME_KEYS = ("name", "tool", "tool_name", "function")
ARGUMENT_KEYS = ("arguments", "args", "kwargs", "input", "tool_input", "parameters")
_IGNORED_KEYS = ("id", "type")
_NAMES = re.compile(r"[\w.:/-]+(?:\s*[,;\n]\s*[\w.:/-]+)*")
_NO_CALLS = ("none", "no calls")
_BLANKS = ("null", "nan", "n/a", "na", "-", "tbd", "todo")
_CONSTANTS = {"true": True, "false": False, "null": None}


def parse_expected_calls(value: Any) -> tuple[ExpectedCall, ...] | None:
    """Returns the calls in a JSON value or a cell, or None if it is blank. Raises `UsageError`.

    A cell holds JSON, Python's spelling of it, calls such as `refund(order="A17")`, or only names.
    """
    if isinstance(value, str):
        value = _parse_cell(value.strip())
    if value is None:
        return None
    if not isinstance(value, list | dict):
        raise UsageError(f"It must be a list of calls, such as {EXAMPLE}.")
    calls = []
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        try:
            calls.append(_parse_call(item))
        except UsageError as error:
            raise UsageError(f"Call {number}: {error}") from None
    return tuple(calls)


def _parse_cell(text: str) -> Any:
    if not text or text.casefold() in _BLANKS:
        return None
    if text.casefold() in _NO_CALLS:
        return []
    try:
        return loose_json.loads(text)
    except loose_json.TooDeep as error:
        raise UsageError(f"Its {error}.") from None
    except ValueError as error:
        problem = (
            f"{error.msg} at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        )
    if _NAMES.fullmatch(text):
        return re.split(r"\s*[,;\n]\s*", text)
    try:
        return _parse_python(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        curly = " It has curly quotes." * bool(re.search("[“”]", text))
        raise UsageError(f"It is not valid JSON: {problem}.{curly} Write it as {EXAMPLE}.") from None


def _parse_python(text: str) -> list[Any]:
    if len(text) > MAX_TASK_CHARACTERS:
        raise ValueError
    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(text).body
    nodes: list[ast.expr] = []
    for statement in statements:
        if not isinstance(statement, ast.Expr):
            raise ValueError
        value = statement.value
        nodes += value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
    if not statements:
        raise ValueError
    return [_python_call(node) if isinstance(node, ast.Call) else _literal(node) for node in nodes]


def _python_call(node: ast.Call) -> dict[str, Any]:
    name = ast.unparse(node.func)
    if node.args or any(keyword.arg is None for keyword in node.keywords):
        raise UsageError(f'Give each argument of {name[:40]} its name, as in refund(order="A17").')
    return {"name": name, "arguments": {keyword.arg: _literal(keyword.value) for keyword in node.keywords}}


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in _CONSTANTS:
        return _CONSTANTS[node.id]
    return ast.literal_eval(node)


def _parse_call(item: Any) -> ExpectedCall:
    if isinstance(item, str):
        read = _parse_cell(item.strip())
        read = read[0] if isinstance(read, list) and len(read) == 1 else read
        item = {"name": read} if isinstance(read, str) else read
    if not isinstance(item, dict):
        raise UsageError(f"It must be an object with a name, as in {EXAMPLE}.")
    if isinstance(item.get("function"), dict):  # As in an OpenAI reply.
        item = {key: value for key, value in item.items() if key != "function"} | item["function"]
    names, given = ([key for key in keys if key in item] for keys in (NAME_KEYS, ARGUMENT_KEYS))
    if len(names) != 1:
        raise UsageError(f"It needs one name, as in {EXAMPLE}.")
    # A misspelt key would otherwise leave a check that passes on any arguments.
    if unknown := [key for key in item if key not in (*names, *given[:1], "optional", *_IGNORED_KEYS)]:
        raise UsageError(f"{str(unknown[0])[:40]!r} is unknown. A call has name, arguments and optional.")
    arguments = loose_json.parsed(item[given[0]]) if given else None
    if arguments not in (None, "") and not isinstance(arguments, dict):
        raise UsageError('Its arguments must be an object, such as {"order": "A17"}.')
    fields = {"name": item[names[0]], "arguments": arguments or {}, "optional": item.get("optional") or False}
    try:
        return ExpectedCall.model_validate_json(
            storable(json.dumps(fields, ensure_ascii=False, allow_nan=False))
        )
    except ValidationError as error:
        raise UsageError(validation_message(error)) from None
    except (TypeError, ValueError):
        raise UsageError("Its arguments hold a value that JSON cannot.") from None
