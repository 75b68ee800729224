"""The one parser of ReAct text, in the many ways that models write it.

`parse` turns a reply into the move that a strategy makes, and `bind` turns an action's input into a tool's
arguments. `outline` and the functions after it describe the text of any saved step, and need no tools.
"""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from playground.parsing import tagged_calls
from playground.runtime.model import split_thinking
from storage.records import Message, ToolCall

if TYPE_CHECKING:  # Commands that only list runs would be slower to start with it.
    from playground.runtime.tool import Tool

STOP = "\nObservation:"
"""The stop sequence that keeps a model from writing a tool's result itself."""
MAX_LITERAL_CHARACTERS = 50_000

_LABEL = re.compile(
    r"(?:^[ \t>*_#-]*|(?<=[.!?] )(?=(?:action|final answer)[ \d]*:))"
    r"(thought|action[ _]?input|action|input|observation|final[ _]?answer)"
    r"[ \d]*+[*_]*+[ \t]*+:(?:[*_]{1,2}(?=\s))?",
    re.I | re.M,
)
_FENCE = re.compile(r"```.*?```", re.S)
_WRAPPED = re.compile(r"```\w*\n(\W*(?:thought|action|final answer)\b.*)\n```", re.S | re.I)
_NAME = re.compile(r"""[\s*`"']*(final[ _]answer|[^\W\d][\w.-]*)[*`"']*[ \t]*""", re.I)
_BARE = re.compile(r"^[ \t*`]*([^\W\d]\w*)\[", re.M)
_QUOTED = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'"""
_CLOSERS = {"[": "]", "(": ")"}
_FINISH = {"finish", "finalanswer"}
_NOTHING = {"none", "na", "n", "no", "null", "nothing"}
_STRING = re.compile(r"""(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_FIRST_KEY = re.compile(r"""\{\s*["']([^"']*)""")
_JSON_FENCE = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.S)
_ATTEMPT = re.compile(r"\baction[ \d*_]{0,6}:[\s*_`\"']{0,9}([\w.-]+)", re.I)


@dataclass(frozen=True)
class Act:
    call: ToolCall
    kept: str
    """The reply up to the end of the action."""
    ignored: str = ""
    """What followed: an invented observation, perhaps, or further rounds."""


@dataclass(frozen=True)
class Finish:
    answer: str


@dataclass(frozen=True)
class Unreadable:
    reason: str


class BadArguments(Exception):
    """An action's input cannot be read. The message is worded to follow "The input of the tool"."""


class Outline(NamedTuple):
    thought: str | None
    """The text before the first action or final answer. None if the reply does not open with a thought."""
    before_move: str
    """That text, whether it is labelled as a thought or not."""
    tool: str | None = None
    """The tool of the first move. It is empty for an action whose tool is not named after the label."""
    answer: str | None = None
    """The final answer, if that is the first move."""


class Observation(NamedTuple):
    start: int
    line: str
    text: str
    """The line without its label."""


class _Label(NamedTuple):
    kind: str
    """In lower case, with no spaces: "thought", "action", "finalanswer" and so on."""
    start: int
    end: int


def parse(reply: str, tools: Mapping[str, Tool]) -> Act | Finish | Unreadable:
    """Returns the first action or final answer of a reply. A reply with no label is a plain answer."""
    move = _first_move(reply, tools)
    if isinstance(move, Finish) and tagged_calls.holds_call(move.answer, tools):
        return Unreadable("it writes a tool call where the answer should be, so nothing was run")
    return move


def bind(text: str, tool: Tool | None, labelled: bool) -> str:
    """Returns an action's input as JSON arguments. `labelled` says that it came after "Action Input:"."""
    names = tool.parameters if tool else ["input"]
    fenced = _JSON_FENCE.fullmatch(text)
    candidate = fenced[1] if fenced else text
    # Between brackets, braces may just be part of the input, as in python[{"a": 1}["a"]].
    if (key := _FIRST_KEY.match(candidate)) and (labelled or key[1] in names):
        return _dump(_object(candidate))
    if not text or text == "{}" or not names:
        return "{}"
    required = len(tool.schema.parameters.get("required", ())) if tool else 1
    if (given := _literals(text, names, several=required > 1)) is not None:
        return _dump(given)
    if required > 1:
        return _dump(dict(zip(names, map(str.strip, text.split(",", required - 1)), strict=False)))
    return _dump({names[0]: _unquoted(text)})


def outline(reply: str) -> Outline:
    """Splits a reply, which may be unfinished or not ReAct at all, at its first action or final answer."""
    text = _unwrapped(reply.strip())
    labels = _certain_labels(text)
    opening = labels[0].end if _opens_with_thought(text, labels) else 0
    moves = [i for i, label in enumerate(labels) if label.kind in ("action", "finalanswer")]
    before = text[opening : labels[moves[0]].start if moves else None].strip()
    thought = before if opening else None
    for i in moves:
        start, limit = labels[i].end, labels[i + 1].start if i + 1 < len(labels) else len(text)
        if labels[i].kind == "finalanswer":
            return Outline(thought, before, answer=text[start:].strip())
        named = _NAME.match(text[start:limit].partition("```")[0])
        name = named[1].rstrip(".") if named else ""
        if _plain(name) in _FINISH:
            move = _action(text, start, labels[i + 1 :], {})
            return Outline(thought, before, answer=move.answer if isinstance(move, Finish) else "")
        if _plain(name) not in _NOTHING:
            return Outline(thought, before, tool=name)
    return Outline(thought, before)


def without_thought_label(text: str) -> str:
    """Removes "Thought:" from the start of a text."""
    label = _LABEL.match(text.lstrip())
    return text.lstrip()[label.end() :].lstrip() if label and _plain(label[1]) == "thought" else text


def find_observation(reply: str) -> Observation | None:
    """Finds the first line that is labelled as an observation, which only a tool should give."""
    text = _unwrapped(reply.strip())
    for label in _certain_labels(text):
        if label.kind == "observation":
            line = text[label.start :].partition("\n")[0]
            stated = line[label.end - label.start :].strip(" *")
            return Observation(reply.index(text) + label.start, line, stated)
    return None


def attempted_tool(reply: str) -> str:
    """Returns the name after the first "action:" anywhere in a reply that `parse` could not read, or "".

    It accepts more than `parse` does, so that bad formatting cannot hide an attempt at a forbidden tool.
    """
    return action[1] if (action := _ATTEMPT.search(reply)) else ""


def _unwrapped(text: str) -> str:
    return wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else text


def _masked(text: str) -> str:
    """Blanks out code blocks, in which a label is only text. Positions stay the same."""
    return _FENCE.sub(lambda fence: "`" * len(fence[0]), text)


def _labels(masked: str) -> list[_Label]:
    return [_Label(_plain(label[1]), *label.span()) for label in _LABEL.finditer(masked)]


def _opens_with_thought(text: str, labels: list[_Label]) -> bool:
    return bool(labels) and labels[0].kind == "thought" and not text[: labels[0].start].strip()


def _certain_labels(text: str) -> list[_Label]:
    """Returns the labels of a text that may be ordinary prose.

    A label in a list item or in the middle of a line counts only if the text opens with a thought.
    """
    labels = _labels(_masked(text))
    if _opens_with_thought(text, labels):
        return labels
    return [
        label
        for label in labels
        if text[label.start - 1 : label.start] in ("", "\n") and "-" not in text[label.start : label.end]
    ]


def _first_move(reply: str, tools: Mapping[str, Tool]) -> Act | Finish | Unreadable:
    text = _unwrapped(split_thinking(reply)[1].strip())
    masked = _masked(text)
    labels = _labels(masked)
    known = {name.lower(): tool for name, tool in tools.items()}
    for i, (kind, start, end) in enumerate(labels):
        if kind == "finalanswer":
            # An answer that follows a call was written without the call's result.
            return _written_call(text[:start].rstrip(), text[start:], tools) or _finish(text[end:])
        if kind == "action":
            parsed = _action(text, end, labels[i + 1 :], known)
            # "Action: None" and then a final answer is a way to say that no tool is needed.
            answers = [
                label for label in labels[i + 1 :] if label.kind != "thought" and "input" not in label.kind
            ]
            if parsed is None and answers and answers[0].kind == "finalanswer":
                return _finish(text[answers[0].end :])
            return parsed or Unreadable("it names no action")
    for bare in _BARE.finditer(masked):
        if _plain(bare[1]) in _FINISH or bare[1].lower() in known:
            later = [label for label in labels if label.start > bare.start()]
            return _action(text, bare.start(), later, known) or Unreadable("it names no action")
    if written := _written_call(text, "", tools):
        return written
    if any(kind != "input" for kind, _, _ in labels):
        return Unreadable("it has neither an action nor a final answer")
    return _finish(text)


def _written_call(text: str, ignored: str, tools: Mapping[str, Tool]) -> Act | None:
    """Returns the first call that the text holds in a model's own format for function calling."""
    schemas = [tool.schema for tool in tools.values()]
    calls = tagged_calls.recover(Message("assistant", text), 0, schemas).calls
    return Act(ToolCall(calls[0].name, calls[0].arguments), text, ignored) if calls else None


def _action(
    text: str, start: int, later: list[_Label], tools: Mapping[str, Tool]
) -> Act | Finish | Unreadable | None:
    """Read the action that starts here. None if it says that there is none."""
    named = _NAME.match(text, start)
    limit = later[0].start if later else len(text)
    if not named or named.end() > limit or (_plain(named[1]) in _NOTHING and named[1].lower() not in tools):
        return None
    name, at = named[1].rstrip("."), named.end()
    tool, finishing = tools.get(name.lower()), _plain(name) in _FINISH
    labelled = bool(later) and later[0].kind in ("actioninput", "input")
    if text[at : at + 1] in _CLOSERS and not (labelled and text[at + 1 : at + 2] in (")", "]")):
        if (close := _closing(text, at, limit)) is None:
            return Unreadable(f"the input of {name} has no closing bracket, so it may be cut off")
        argument, end, labelled = text[at + 1 : close], close + 1, False
    elif labelled:
        end = next((label.start for label in later[1:] if label.kind != "input"), len(text))
        argument = text[later[0].end : end]
    elif finishing or tool:
        argument, end = text[at:limit].lstrip(": "), limit
    else:
        return Unreadable("its action is not of the form tool[input]")
    if finishing:
        return _finish(_unquoted(argument.strip()))
    try:
        arguments = bind(argument.strip(), tool, labelled)
    except BadArguments as error:
        return Unreadable(f"the input of {name} {error}")
    ignored = text[end:].strip() if re.search(r"\w", text[end:]) else ""
    return Act(ToolCall(tool.name if tool else name, arguments), text[:end].rstrip(), ignored)


def _closing(text: str, opening: int, limit: int) -> int | None:
    """Finds the matching bracket or, if the input's brackets are uneven, the last closing one."""
    opener, closer = text[opening], _CLOSERS[text[opening]]
    depth = 0
    for token in re.compile(rf"{_QUOTED}|[{re.escape(opener + closer)}]").finditer(text, opening):
        depth += (token[0] == opener) - (token[0] == closer)
        if depth == 0:
            rest = text[token.end() : max(limit, token.end())].split("\n")[0]
            if rest.count(closer) <= rest.count(opener):
                return token.start()
            break
    body = text[opening:limit].rstrip(" \t\r\n.*`")
    return opening + len(body) - 1 if body.endswith(closer) else None


def _finish(answer: str) -> Finish | Unreadable:
    return Finish(answer.strip()) if answer.strip() else Unreadable("the answer is empty")


def _plain(word: str) -> str:
    return re.sub(r"[\W_]", "", word.lower())


def _unquoted(text: str) -> str:
    return text[1:-1] if _STRING.fullmatch(text) else text


def _object(text: str) -> Any:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text)[0]
    except (ValueError, RecursionError) as error:
        if isinstance(written_as_python := _literal(_tree(text)), dict):
            return written_as_python
        raise BadArguments(f"is not valid JSON, or is cut off ({error})") from None


def _literals(text: str, names: list[str], several: bool) -> dict[str, Any] | None:
    """Read `"Hello", "French"` or `query="x", limit=2`. None if the text is better taken as it stands."""
    source = f"f({text})"
    call = _tree(source)
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or len(call.args) > len(names):
        return None
    nodes = dict(zip(names, call.args, strict=False)) | {str(word.arg): word.value for word in call.keywords}
    values = {name: _literal(node) for name, node in nodes.items()}
    if not values or None in values.values() or next(iter(values)) not in names:
        return None
    # Python would join "a" "b" into one string, and read 1,000 as two numbers.
    first = (ast.get_source_segment(source, call.args[0]) or "") if call.args else '""'
    return values if several or _STRING.fullmatch(first) else None


def _tree(source: str) -> ast.expr | None:
    if len(source) > MAX_LITERAL_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _literal(node: ast.expr | None) -> Any:
    try:
        return node and json.loads(json.dumps(ast.literal_eval(node)))
    except (ValueError, TypeError, RecursionError):
        return None


def _dump(arguments: Any) -> str:
    return json.dumps(arguments, ensure_ascii=False)
