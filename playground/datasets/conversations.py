"""Reads what the user says in a task: the columns `task`, `earlier`, `turns` and `simulated user`."""

import re
from types import NoneType
from typing import Any

from playground.datasets.answers import parse_text_list, value_text
from playground.errors import UsageError
from playground.parsing import loose_json
from playground.runtime.spec import MAX_TASK_CHARACTERS, with_turns
from storage.records import storable

_LIST = re.compile(r"""\[\s*(?:["'“‘{\[\]]|\Z)|\{\s*["']""")
_EXAMPLE = '["Hello.", "Cancel my order."]'


def read_conversation(values: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a spec for a record's values by role. Raises `UsageError`."""
    task, earlier = value_text(values.get("task"), "task"), _messages(values.get("earlier"), "earlier")
    if turns := _messages(values.get("turns"), "turns"):
        if task or earlier:
            other = "task" if task else "earlier"
            raise UsageError(f"It has both turns and {other}. Put all that the user says in turns.")
    elif earlier and not task:
        raise UsageError("It has earlier, but no task to follow that.")
    try:
        settings = with_turns(turns or [*earlier, task])
    except UsageError as error:
        raise UsageError(f"In its column {'turns' if turns else 'earlier'}: {error}") from None
    instructions = values.get("simulated_user")
    if type(instructions) not in (str, NoneType) or len(instructions or "") > MAX_TASK_CHARACTERS:
        raise UsageError(
            f"Its column simulated user must be text of up to {MAX_TASK_CHARACTERS:,} characters, which "
            "gives a goal and facts."
        )
    if instructions and instructions.strip():
        return settings | {"simulated_user": storable(instructions)}
    if not settings["task"] and values.keys() & {"turns", "simulated_user"}:
        raise UsageError("Its columns task, turns and simulated user are all empty. Fill in one.")
    return settings


def _messages(value: Any, column: str) -> list[str]:
    """Reads a list of messages. Other text is one earlier message, or turns that take a line each."""
    if isinstance(value, str) and _LIST.match(value := value.strip()):
        value = _parse_list(value, column)
    elif not isinstance(value, list | dict):
        text = value_text(value, column)
        value = [line for line in (text.split("\n") if column == "turns" else [text]) if line.strip()]
    if not isinstance(value, list):
        raise UsageError(f"Its column {column} must be a list of the user's messages, such as {_EXAMPLE}.")
    messages = []
    for number, item in enumerate(value, 1):
        if isinstance(item, dict) and item.get("role") == "user":
            item = item.get("content")
        if isinstance(item, bool) or not isinstance(item, str | int | float):
            raise UsageError(
                f"Message {number} in its column {column} is not a text from the user. "
                f"List only those, as in {_EXAMPLE}."
            )
        messages.append(storable(str(item)).strip())
    return messages


def _parse_list(text: str, column: str) -> Any:
    try:
        return parse_text_list(text) or loose_json.loads(text, parse_float=str)
    except loose_json.TooDeep as error:
        raise UsageError(f"In its column {column}: {error}.") from None
    except ValueError:
        raise UsageError(
            f"Its column {column} starts as a list, but is not valid JSON such as {_EXAMPLE}."
        ) from None
