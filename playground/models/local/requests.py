"""Writes a request as the local engine takes it: turns of plain text, and a grammar for the reply.

Chat templates differ in how they show tools, and some drop the calls of earlier replies. So tools are listed
in the system prompt, and calls are a JSON list between <tool_call> tags. A line of thought comes first and is
kept as the reply's reasoning: it is where the model works out what is still missing. Without the
label "Action:" before the tags, the built-in model tends to answer from memory.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from playground.models.local.vocabulary import Turns
from playground.runtime.model import Request
from storage.records import Message, ToolCall, ToolSchema, Wire

ENGINE = "llama.cpp"
MAX_CALLS = 4
RANDOM_SEED = 2**32 - 1
"""llama.cpp takes the seeds below this one, which asks it to pick one at random."""
_THOUGHT = re.compile(r"Thought: (.*)\n?(?:Action: )?(?:Final Answer: )?")


def turns(messages: Sequence[Message], tools: tuple[ToolSchema, ...]) -> Turns:
    """Returns the turns for a chat template. The tools are listed in the first system prompt."""
    made: Turns = []
    if tools and not (messages and messages[0].role == "system"):
        messages = [Message("system"), *messages]
    for message in messages:
        role, text = role_of(message), text_of(message)
        if role == "system" and not made:
            text += tools_text(tools)
        if role != "assistant" and made and made[-1]["role"] == role:  # Many templates insist on this.
            made[-1]["content"] += f"\n\n{text}"
        else:
            made.append({"role": role, "content": text})
    return made


def wire_for(max_tokens: int) -> Wire:
    return Wire("local", {"max_tokens": max_tokens, "engine": ENGINE})


def request_body(wire: Wire, request: Request) -> dict[str, Any]:
    """Returns a request to llama.cpp's server, with `messages` in place of the prompt that they become."""
    sampling = request.sampling
    fields: dict[str, Any] = {
        "messages": turns(request.messages, request.tools),
        "temperature": sampling.temperature,
        "max_tokens": wire.options["max_tokens"],
        "seed": sampling.seed % RANDOM_SEED,
    }
    if sampling.stop:
        fields["stop"] = list(sampling.stop)
    if rules := _grammar(request):
        fields["grammar"] = f"%llguidance {{}}\n{rules}"
    if wire.options.get("engine") != ENGINE:
        fields["note"] = "An earlier engine made this call. This is how it would be sent today."
    return fields


def role_of(message: Message) -> str:
    return "user" if message.role == "tool" else message.role


def text_of(message: Message) -> str:
    thought = f"Thought: {message.reasoning}\n" if message.reasoning else ""
    if message.calls:
        calls = ", ".join(
            f'{{"name": "{call.name}", "arguments": {call.arguments}}}' for call in message.calls
        )
        return f"{thought}{message.content}Action: <tool_call>[{calls}]</tool_call>"
    if message.call_id:
        return f"Result: {message.content}"
    return f"{thought}Action: Final Answer: {message.content}" if thought else message.text


def with_thought_apart(reply: Message) -> Message:
    """Moves a reply's opening thought into its reasoning, which reverses `text_of`."""
    found = _THOUGHT.match(reply.content)
    return replace(reply, reasoning=found[1], content=reply.content[found.end() :]) if found else reply


def tools_text(tools: tuple[ToolSchema, ...]) -> str:
    if not tools:
        return ""
    lines = "\n".join(
        f"{tool.name}({', '.join(tool.parameters.get('properties', ()))}): {tool.description}"
        for tool in tools
    )
    form = "Write one Thought, then one Action: tool calls or, once you know it, the Final Answer."
    return f"\nYou have access to the following tools:\n{lines}\n{form}"


def with_call_example(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Shows the form of a call where there is no worked example. Else the model only talks of calling."""
    call = ToolCall("tool_name", '{"argument": "value"}', "example")
    steps = [
        Message("assistant", calls=(call,), reasoning="I need to use a tool."),
        Message("tool", "...", call_id=call.id),
        Message("assistant", "...", reasoning="I have done all that is needed."),
    ]
    at = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
    return (*messages[:at], Message("system", "\n".join(["The form:", *map(text_of, steps)])), *messages[at:])


def _grammar(request: Request) -> str:
    shape = request.sampling.shape
    if shape and shape.regex:
        escapes = {"/": r"\/", "\n": r"\n"}
        regex = re.sub(r"(?s)\\.|.", lambda part: escapes.get(part[0], part[0]), shape.regex)
        return f"start: /{regex}/\n"
    if shape and shape.schema:
        return f"start: {_json(shape.schema)}\n"
    return _calls_or_answer(request.tools) if request.tools else ""


def _calls_or_answer(tools: tuple[ToolSchema, ...]) -> str:
    calls = " | ".join(f"call{i}" for i in range(len(tools)))
    rules = [
        "start: THOUGHT (calls | ANSWER)",
        f'calls: "Action: <tool_call>[" call (", " call){{0,{MAX_CALLS - 1}}} "]</tool_call>"',
        f"call: {calls}",
        r"THOUGHT: /Thought: [^\n]{1,300}\n/",
        r"ANSWER: /(Action: )?Final Answer: [^\s](.|\n)*/",
    ]
    for i, tool in enumerate(tools):
        opening = json.dumps(f'{{"name": "{tool.name}", "arguments": ')
        rules += [f'call{i}: {opening} arguments{i} "}}"', f"arguments{i}: {_json(tool.parameters)}"]
    return "\n".join(rules) + "\n"


def _json(schema: dict[str, Any]) -> str:
    """Returns a grammar for JSON on one line. A small model can fill a whole reply with white space."""
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    # Unless it is lenient, the engine refuses a server's schema over a keyword such as oneOf or uniqueItems.
    return f"%json {json.dumps(schema | {'x-guidance': layout | {'lenient': True}})}"
