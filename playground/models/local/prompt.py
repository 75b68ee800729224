"""A request as the local engine takes it.

The built-in model's chat template knows no tools. It was trained on schemas in the system prompt and
calls as a JSON list between <tool_call> tags, so that is how they are written here. A line of thought
comes first and is kept as the reply's reasoning: it is where the model works out what is still missing.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from playground.runtime.model import Request
from storage.records import Message, ToolSchema, Wire

MOST_CALLS = 4
_THOUGHT = re.compile(r"Thought: (.*)\n?(?:Answer: )?")


def turns(messages: Iterable[Message], tools: tuple[ToolSchema, ...]) -> list[dict[str, str]]:
    made: list[dict[str, str]] = []
    for message in messages:
        role, text = role_of(message), text_of(message)
        if role == "system":
            text += tools_text(tools)
        if role == "user" and made and made[-1]["role"] == "user":
            made[-1]["content"] += f"\n{text}"
        else:
            made.append({"role": role, "content": text})
    return made


def body(wire: Wire, request: Request) -> dict[str, Any]:
    sampling = request.sampling
    fields: dict[str, Any] = {
        "messages": turns(request.messages, request.tools),
        "temperature": sampling.temperature,
        "max_tokens": wire.options["max_tokens"],
    }
    if sampling.stop:
        fields["stop_seqs"] = list(sampling.stop)
    if sampling.shape and sampling.shape.regex:
        fields |= {"grammar_type": "regex", "grammar": sampling.shape.regex}
    elif sampling.shape and sampling.shape.schema:
        fields |= {"grammar_type": "lark", "grammar": f"start: {_json(sampling.shape.schema)}\n"}
    elif request.tools:
        fields |= {"grammar_type": "lark", "grammar": _calls_or_answer(request.tools)}
    return fields


def role_of(message: Message) -> str:
    return "user" if message.role == "tool" else message.role


def text_of(message: Message) -> str:
    thought = f"Thought: {message.reasoning}\n" if message.reasoning else ""
    if message.calls:
        calls = ", ".join(
            f'{{"name": "{call.name}", "arguments": {call.arguments}}}' for call in message.calls
        )
        return f"{thought}{message.content}<tool_call>[{calls}]</tool_call>"
    if message.call_id:
        return f"Result: {message.content}"
    return f"{thought}Answer: {message.content}" if thought else message.text


def with_thought_apart(reply: Message) -> Message:
    """Undo `text_of` for a reply to a request that offered tools."""
    found = _THOUGHT.match(reply.content)
    return replace(reply, reasoning=found[1], content=reply.content[found.end() :]) if found else reply


def tools_text(tools: tuple[ToolSchema, ...]) -> str:
    if not tools:
        return ""
    lines = "\n".join(
        f"{tool.name}({', '.join(tool.parameters['properties'])}): {tool.description}" for tool in tools
    )
    form = "Reply with one Thought, then tool calls or the Answer."
    return f"\nYou have access to the following tools:\n{lines}\n{form}"


def _calls_or_answer(tools: tuple[ToolSchema, ...]) -> str:
    calls = " | ".join(f"call{i}" for i in range(len(tools)))
    rules = [
        "start: THOUGHT (calls | ANSWER)",
        f'calls: "<tool_call>[" call (", " call){{0,{MOST_CALLS - 1}}} "]</tool_call>"',
        f"call: {calls}",
        r"THOUGHT: /Thought: [^\n]{1,300}\n/",
        r"ANSWER: /Answer: [^\s](.|\n)*/",
    ]
    for i, tool in enumerate(tools):
        opening = json.dumps(f'{{"name": "{tool.name}", "arguments": ')
        rules += [f'call{i}: {opening} arguments{i} "}}"', f"arguments{i}: {_json(tool.parameters)}"]
    return "\n".join(rules) + "\n"


def _json(schema: dict[str, Any]) -> str:
    """JSON on one line: given free white space, a small model can spend its whole reply on it."""
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    # Unless it is lenient, the engine refuses a server's schema over a keyword such as oneOf or uniqueItems.
    return f"%json {json.dumps(schema | {'x-guidance': layout | {'lenient': True}})}"
