"""Takes a task, an answer, arguments or a result out of the JSON that a framework wrapped it in."""

import ast
import json
import re
import warnings
from itertools import takewhile

from playground.parsing.loose_json import Record, as_text, first, parsed, record
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import final_text, parse_turns
from playground.traces.otlp.attributes import Fields

_TASKS = ("task", "question", "query", "input", "inputs", "prompt", "user_msg", "user_prompt")
_INPUT_KEYS = (*_TASKS, "new_message", "message", "messages", "args", "kwargs")
_OUTPUT_KEYS = (
    *("structured_response", "raw", "final_output", "answer", "output", "outputs", "result", "response"),
    *("messages", "message", "update", "content", "text"),
)
_FRAMEWORK_KEYS = ("structured_response", "raw", "final_output", "messages", "kwargs", "source_nodes")
"""An object with one of these is a framework's wrapper, and not an agent's own JSON."""
_PYTHON_OBJECT = re.compile(r"[A-Z]\w*\((\w+=|\)$)|<[\w.]+ object")
_MAX_LAYERS = 6
_MAX_RESULTS = 10
_MAX_LITERAL_LENGTH = 100_000


def unwrap_input(value: object) -> str:
    """Returns the text of an agent's or a part's input."""
    return _unwrap(value, _INPUT_KEYS)


def unwrap_output(value: object, strict: bool = False) -> str | None:
    """Returns the text of an agent's or a part's output.

    `strict` leaves alone what may be the user's JSON.
    """
    if (text := final_text(value)) is not None:
        return text or None
    return _unwrap(value, _OUTPUT_KEYS, strict) or None


def tool_fields(arguments: object, result: object, parameters: object = None) -> Fields:
    """Returns a tool span's input and output.

    `parameters` is its schema, which names positional arguments.
    """
    schema = record(parsed(parameters))
    names = list(record(schema["properties"]) if "properties" in schema else schema)
    return {"input": _arguments(arguments, names), **_result(result)}


def parse_python_dict(text: str) -> Record:
    """Parses a dict as Python prints it. Nothing in it is run."""
    if not text.startswith("{") or len(text) > _MAX_LITERAL_LENGTH:
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            return record(json.loads(json.dumps(ast.literal_eval(text), default=str)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return {}


def _unwrap(whole: object, keys: tuple[str, ...], strict: bool = False) -> str:
    """Returns the text inside a value if that is evident, or else all of it. A Python repr gives ""."""
    value = parsed(whole)
    for _ in range(_MAX_LAYERS):
        if isinstance(value, str):
            return "" if _PYTHON_OBJECT.match(value) else as_text(value)
        if isinstance(value, list) and value:
            if last_text := _last_text(value):
                return last_text
            value = value[0] if len(value) == 1 and not strict else None
        elif isinstance(value, dict):
            if "role" in value and (last_text := _last_text([value])):
                return last_text
            key = next((key for key in keys if value.get(key)), None)
            if strict and not (key and _is_wrapper(value, key)):
                break
            if key and keys is _OUTPUT_KEYS and isinstance(value[key], dict) and _is_wrapper(value, key):
                whole = value[key]
            if key == "structured_response":
                return as_text(value[key])
            value = value[key] if key else next(iter(value.values())) if len(value) == 1 else None
    return as_text(whole)


def _is_wrapper(value: Record, key: str) -> bool:
    """Whether all but `key` is a framework's own, or repeats what the agent was given."""
    return any(name in value for name in _FRAMEWORK_KEYS) or all(
        name == key or name in _TASKS for name in value
    )


def _last_text(items: list[object]) -> str:
    """The last message, or all the results that end the list."""
    if not (turns := parse_turns(items[-_MAX_RESULTS:])):
        return ""
    results = [turn.message.content for turn in takewhile(lambda t: t.message.role == "tool", turns[::-1])]
    if results:
        return "\n".join(reversed(results))
    message = turns[-1].message
    return message.content or ", ".join(f"{call.name}({call.arguments})" for call in message.calls)


def _arguments(arguments: object, names: list[str]) -> str:
    if isinstance(arguments, str) and arguments.startswith('{"') and '"kwargs"' not in arguments:
        return arguments
    value = parsed(arguments)
    if isinstance(value, str):
        value = parse_python_dict(value) or value
    if not isinstance(value, dict):
        return as_text({names[0]: value} if len(names) == 1 and value is not None else arguments)
    if "input_str" in value and "kwargs" in value:
        return as_text(value.get("inputs") or value["input_str"])
    if isinstance(named := value.get("kwargs"), dict) and "kwargs" not in names:
        placed = value["args"] if isinstance(value.get("args"), list) else []
        if len(placed) == 1 and isinstance(placed[0], dict) and not named:
            return as_text(placed[0])
        if len(placed) <= len(names):
            return as_text(dict(zip(names, placed, strict=False)) | named)
        return as_text({"args": placed} | named)
    return as_text(value)


def _result(whole: object) -> Fields:
    """Reads a tool's result. Only a framework's wrapper is removed: other JSON is what the tool returned."""
    if whole is None:
        return {}
    value = parsed(whole)
    if isinstance(value, str):
        return {"output": as_text(value)}
    if isinstance(value, dict) and value.keys() == {"output", "kwargs"}:
        whole = value = value["output"]
    inner = record(first(value, "data", "kwargs")) or record(value)
    if "tool_call_id" in inner and "content" in inner:
        text, failed = text_of(inner["content"]), inner.get("status") == "error"
        return {"output": text, "error": text if failed else None, "call_id": as_text(inner["tool_call_id"])}
    if "raw_output" in inner and "tool_name" in inner:
        text, failed = text_of(first(inner, "blocks", "content", "raw_output")), inner.get("is_error") is True
    elif "isError" in inner and "content" in inner:
        text, failed = text_of(inner["content"]), inner["isError"] is True
    else:
        text, failed = text_of(value), False
        text = as_text(whole) if text == as_text(value) else text
    return {"output": text, "error": text if failed else None}
