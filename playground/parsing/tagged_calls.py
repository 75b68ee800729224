"""Tool calls that a model wrote into the text of its reply.

`recover` reads those that are plainly meant as calls. `holds_call` also knows the shapes that cannot be
read, or that may only be quoted: such a reply must not be run, and is no answer either.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from storage.records import Message, ToolCall, ToolSchema

MAX_CALL_CHARACTERS = 20_000
"""The longest call with no tags around it that is looked for."""
UNREADABLE = "unreadable"

_PREFIX = r"(?:\w{1,20}:|[|｜]DSML[|｜])?"
_FUNCTION = rf"""<{_PREFIX}(?:function|invoke)(?:=|\s+name=)["']?(?P<name>[\w.-]{{1,200}})["']?>"""
_OPEN = re.compile(rf"<tool_call>\s*+(?!{_FUNCTION.replace('?P<name>', '?:')})|{_FUNCTION}")
_CLOSE = "</tool_call>"
_FUNCTION_END = re.compile(rf"</{_PREFIX}(?:function|invoke)>")
_PARAMETER = re.compile(
    rf"""<{_PREFIX}parameter(?:=|\s+name=)["']?([\w.-]+)[^<>]*>|<arg_key>([^<]+)</arg_key>\s*<arg_value>"""
)
_PARAMETER_END = re.compile(rf"</(?:{_PREFIX}parameter|arg_value)>")
_OUTER = re.compile(rf"</?{_PREFIX}(?:tool|function)_calls?>")
_NAME = re.compile(r'"name"\s*:\s*"([^"]+)"|\A([\w.-]+)\s*(?:<arg_key>|\Z)')
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.S)
_WRAPPING = re.compile(
    r"(?:```\w*|[\s;,`]|<[^<>]{1,60}>|\[/?[A-Z_]{4,30}\]|to=|functools(?=\[)"
    r"|(?:function|json|assistant|commentary|analysis)(?= ?<| to=))*+"
)
_CALLEE = re.compile(r"(?:functions\.)?([\w-]+)(?::\d+)?")
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
_MARKER = re.compile(
    rf"{_FUNCTION}|\[TOOL_(?:CALLS|REQUEST)\]|\bto=functions\.|<[|｜](?:tool[_▁]call|python_(?:tag|start))"
    rf"""|<{_PREFIX}(?:tool|function)[_-]?(?:calls?|use|code)>\s*(?:[<{{\[]|\w+\s*[(<{{]|\Z)"""
)
_LABEL = r"(?:(?:next|use|call)[ _]?)?(?:tool|function|action|command|call)(?:[ _]?(?:name|call))?"
_NO_CALL = ("final", "none", "null", "respond")
_POSSIBLE_CALL = re.compile(
    rf"""(?:^|[{{,])[ \t*#>`"'-]*+{_LABEL}[ \d*"']*+:[\s*`"']*+([^\W\d][\w.-]*)"""
    rf"""|<{_LABEL}(?:>|\s+name=["']?)\s*+([^\W\d][\w.-]*)"""
    r"|^[ \t*`]*+(?:(?:call|tool|run|use) +)?(?:\w+ *= *)?([a-z_][\w.]*)\([^\n]*\)[ \t*`;]*+$"
    r"|(?:^[ \t]*+```|<)(python|py|bash|sh|shell|sql|js|javascript|code|tool_code|execute\w*)>?[ \t]*$"
    r"|\A\W*+(?-i:CALL|TOOL|RUN|USE) +([\w.-]+)",
    re.I | re.M,
)


def call_id(seed: int, index: int) -> str:
    """Makes an id for a call that has none: nine letters and digits, as the strictest servers want."""
    return f"{seed % 16**7:07x}{index:02x}"


def recover(message: Message, seed: int, tools: Sequence[ToolSchema] = ()) -> Message:
    """Move calls out of the text: those in call tags, or a reply that is nothing but calls.

    A tagged call that cannot be read stays a call, which fails visibly. Tags in a code span are left alone,
    unless the span is the whole reply.
    """
    text, found = _tagged(message.content, tools)
    if not found and not message.calls and (found := _bare(message.content, tools)):
        text = ""
    if not found:
        return message
    first = len(message.calls)
    recovered = (replace(call, id=call_id(seed, first + i)) for i, call in enumerate(found))
    return replace(message, content=text, calls=(*message.calls, *recovered))


def holds_call(text: str, names: Iterable[str] = ()) -> bool:
    """Whether the text has a model's call markup, or the shape of a call to one of these tools.

    Words about a call, such as "I ran calculator(6*7) and got 42", are not a call. Nor is code that
    defines a function with a tool's name.
    """
    prose = _CODE.sub("`", text)
    if _MARKER.search(prose):
        return True
    own = set(re.findall(r"\b(?:def|function|func|fn|class|import|const|let) +(\w+)", text))
    if not (listed := "|".join(re.escape(name) for name in names if name not in own)):
        return False
    tool = rf"(?:functions\.|default_api\.|tools\.)?(?:{listed})"
    named = rf"""\b(?:{"|".join(_NAME_KEYS)})["']?\s*:\s*["']?{tool}["']?\s*[,}}\n]"""
    given = rf"""\b(?:{"|".join(_ARGUMENT_KEYS)})["']?\s*:|\A\W*+(?:tool|action|function)"""
    if re.search(named, text, re.I) and re.search(given, text, re.I):
        return True
    if any(
        re.search(rf"\b{tool}\b", text[mark.start() : mark.end() + 200]) for mark in _MARKER.finditer(text)
    ):
        return True
    if re.search(rf"^[ \t*]*+Action:[ \t*]*+{tool}\b", prose, re.M | re.I):
        return True
    tail = text[-MAX_CALL_CHARACTERS:]
    starts = re.finditer(
        rf"(?:^|[:>]|\bcall(?:ing)?\b)[ \t*`\[]{{0,40}}+(?:print\()?{tool}(?=[(\[]| ?\{{)", tail, re.M | re.I
    )
    if any(_only_arguments(tail[start.end() :]) for start in list(starts)[-3:]):
        return True
    shapes = (
        rf"<({listed})(?: [^<>]*+)?>.*</\1>[`\s]*+\Z|<{tool} [^<>]*/>[`\s]*+\Z",
        rf"<(?:tool_)?name>{tool}</|<(?:tool|call|action)\w*+ name=[\"']{tool}[\"']",
    )
    return any(re.search(shape, tail, re.S | re.M | re.I) for shape in shapes)


def possible_calls(text: str) -> list[str]:
    """Names the tools that a reply may ask for in its text, where it is not known which tools there are.

    It errs towards finding one. A block of code that a program may run is named by its language.
    """
    tagged = [call.name for call in _tagged(text, ())[1]]
    found = (next(filter(None, match.groups())) for match in _POSSIBLE_CALL.finditer(text))
    given = re.search(rf"""\b(?:{"|".join(_ARGUMENT_KEYS)})["']?\s*:""", text)
    named = re.findall(r"""\bname["']?\s*:\s*["']?([\w.-]+)""", text) if given else []
    return [name for name in dict.fromkeys([*tagged, *found, *named]) if name.lower() not in _NO_CALL]


def _only_arguments(text: str) -> bool:
    """Whether the text is one pair of brackets with nothing but punctuation or closing tags after it."""
    depth = 0
    for bracket in re.finditer(r"[(\[{]|([)\]}])", text):
        depth += -1 if bracket[1] else 1
        if not depth:
            return bool(re.fullmatch(r"(?:[\s.;*`)\]]|</[\w:]+>)*+", text[bracket.end() :]))
    return False


def _tagged(text: str, tools: Sequence[ToolSchema]) -> tuple[str, list[ToolCall]]:
    """Returns the text outside `<tool_call>`, `<function=…>` and `<invoke>` tags, and their calls."""
    if fenced := re.fullmatch(r"\s*```\w*\s*(<(?:(?!```).)*)```\s*", text, re.S):
        text = fenced[1]
    masked = _CODE.sub(lambda code: "`" * len(code[0]), text)
    kept, found, at = [], [], 0
    while opening := _OPEN.search(masked, at):
        kept.append(text[at : opening.start()])
        if opening["name"]:
            calls, at = _function_block(opening["name"], text, opening.end(), tools)
        else:
            calls, at = _tool_call_block(text, opening.end(), tools)
        found += calls
    return _OUTER.sub("", "".join([*kept, text[at:]])).strip(), found


def _tool_call_block(text: str, start: int, tools: Sequence[ToolSchema]) -> tuple[list[ToolCall], int]:
    """Returns the calls in the block that starts here, and where the block ends."""
    # Decoding first keeps a closing tag inside a string from ending the block.
    value, end = _json_at(text, start)
    close = text.find(_CLOSE, end)
    if value is not None:
        calls = [_call(item) or ToolCall(UNREADABLE, json.dumps(item)) for item in _items(value)]
        return calls, end if close < 0 or text[end:close].strip() else close + len(_CLOSE)
    block = text[start : close if close >= 0 else None].strip()
    end = len(text) if close < 0 else close + len(_CLOSE)
    if close >= 0 and (calls := _bare(block, tools)):
        return calls, end
    named = _NAME.search(block)
    name = (named[1] or named[2]) if named else UNREADABLE
    if named and named[2] and close >= 0:
        block = _parameters(name, block.removeprefix(name), tools)
    return [ToolCall(name, block)], end


def _function_block(
    name: str, text: str, start: int, tools: Sequence[ToolSchema]
) -> tuple[list[ToolCall], int]:
    if not (close := _FUNCTION_END.search(text, start)):
        return [ToolCall(name, text[start:].strip() or "{")], len(text)
    return [ToolCall(name, _parameters(name, text[start : close.start()], tools))], close.end()


def _parameters(name: str, body: str, tools: Sequence[ToolSchema]) -> str:
    """Converts tagged parameters to JSON. A value stays text unless the schema gives another type."""
    schemas: dict[str, Any] = next(
        (tool.parameters.get("properties", {}) for tool in tools if tool.name == name), {}
    )
    values: dict[str, object] = {}
    at = 0
    while opening := _PARAMETER.search(body, at):
        if not (close := _PARAMETER_END.search(body, opening.end())):
            return body.strip()
        key, at = opening[1] or opening[2], close.end()
        text = body[opening.end() : close.start()].removeprefix("\n").removesuffix("\n")
        value, end = _json_at(text.strip(), 0)
        schema = schemas.get(key)
        kinds = (
            [one.get("type") for one in (schema, *schema.get("anyOf", ()))]
            if isinstance(schema, dict)
            else []
        )
        is_typed = schema and "string" not in str(kinds) and 0 < end == len(text.strip())
        values[key] = value if is_typed else text
    return json.dumps(values, ensure_ascii=False) if values or not body.strip() else body.strip()


def _bare(text: str, tools: Sequence[ToolSchema]) -> list[ToolCall]:
    """Returns the calls of a text that holds nothing else but fences, tags and special tokens."""
    names, found = {tool.name for tool in tools}, []

    def skip(at: int) -> int:
        return match.end() if (match := _WRAPPING.match(text, at)) else at

    at = skip(0)
    while names and at < len(text):
        callee = _CALLEE.match(text, at)
        value, end = _json_at(text, skip(callee.end()) if callee else at)
        if callee and callee[1] in names and isinstance(value, dict):
            found.append(ToolCall(callee[1], json.dumps(value, ensure_ascii=False)))
        elif not callee and value and all(_is_call(item, names) for item in _items(value)):
            found += filter(None, map(_call, _items(value)))
        else:
            return [] if found else _python_calls(re.sub(r"(?:<[^<>]{1,60}>|```)\s*\Z", "", text[at:]), names)
        at = skip(end)
    return found


def _python_calls(source: str, names: set[str]) -> list[ToolCall]:
    """Reads calls such as `[search(query="Arden")]`, in which every argument is a named literal."""
    calls = []
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source if len(source) <= MAX_CALL_CHARACTERS else "", mode="eval").body
        for node in tree.elts if isinstance(tree, ast.List) else [tree]:
            if not isinstance(node, ast.Call) or node.args or (name := ast.unparse(node.func)) not in names:
                return []
            values = {word.arg: ast.literal_eval(word.value) for word in node.keywords}
            calls.append(ToolCall(name, json.dumps(values, ensure_ascii=False)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
    return calls


def _json_at(text: str, start: int) -> tuple[object, int]:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start


def _items(value: object) -> list[object]:
    """Returns what may be calls in a JSON value: itself, its items, or what is under OpenAI's keys."""
    for key in ("tool_calls", "tool_call", "function_call"):
        value = value.get(key, value) if isinstance(value, dict) else value
    return [
        item["function"] if isinstance(item, dict) and isinstance(item.get("function"), dict) else item
        for item in (value if isinstance(value, list) else [value])
    ]


def _is_call(item: object, names: set[str]) -> bool:
    """Untagged JSON is a call if it gives arguments, and names a tool or has no other use."""
    if not (isinstance(item, dict) and (call := _call(item)) and call.arguments.lstrip().startswith("{")):
        return False
    if "description" in item or not item.keys() & _ARGUMENT_KEYS:
        return False
    return call.name in names or item.keys() == {"name", "arguments"}


def _call(item: object) -> ToolCall | None:
    fields = item if isinstance(item, dict) else {}
    if not (name := next((fields[key] for key in _NAME_KEYS if isinstance(fields.get(key), str)), None)):
        return None
    arguments: object = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), {})
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(name.removeprefix("functions."), written)
