"""A local model as the runtime sees it, and a request as the local engine takes it.

The built-in model's chat template knows no tools. It was trained on schemas in the system prompt and
calls as a JSON list between <tool_call> tags, so that is how they are written here. A line of thought
comes first and is kept as the reply's reasoning: it is where the model works out what is still missing.
"""

import asyncio
import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from playground.errors import ModelFault
from playground.models import finish_reasons
from playground.models.local.engine import Engine
from playground.models.local.weights import BUILT_IN, Weights
from playground.models.token_counts import Tokenizer
from playground.parsing import tagged_calls
from playground.runtime.model import Reply, Report, Request, Watch
from storage.records import Message, ModelInfo, ToolSchema, Usage, Wire

MAX_CALLS = 4
_THOUGHT = re.compile(r"Thought: (.*)\n?(?:Answer: )?")

REPLY_TOKENS = 384
CACHE_BLOCK = 512
"""The engine grows its key-value cache by this many tokens at a time."""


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


def request_body(wire: Wire, request: Request) -> dict[str, Any]:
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
    """Moves a reply's opening thought into its reasoning, which reverses `text_of`."""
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
        f'calls: "<tool_call>[" call (", " call){{0,{MAX_CALLS - 1}}} "]</tool_call>"',
        f"call: {calls}",
        r"THOUGHT: /Thought: [^\n]{1,300}\n/",
        r"ANSWER: /Answer: [^\s](.|\n)*/",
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


class Vocabulary:
    """A model's tokenizer, context window and cache size, read without starting the engine."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer(folder / "tokenizer.json")
        self._special = re.compile("|".join(map(re.escape, self._tokenizer.special)) or r"(?!)")
        config = json.loads((folder / "config.json").read_bytes())
        config = config.get("text_config", config)
        self.window: int = config.get("max_position_embeddings", 4096)
        heads = config["num_attention_heads"]
        width = (config.get("head_dim") or config["hidden_size"] // heads) * config.get(
            "num_key_value_heads", heads
        )
        self.cache_bytes_per_token: int = config["num_hidden_layers"] * width * 2 * 2

    def defused(self, text: str) -> str:
        """Break up control tokens such as <|im_end|>, so that text from a tool cannot start a new turn."""
        return self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)

    def count(self, text: str) -> int:
        return len(self._tokenizer.ids(self.defused(text)))

    def frame(self, role: str) -> int:
        """Counts the chat template's tokens around a message: two marks, the role and two line ends."""
        return 4 + self.count(role)


_vocabulary = cache(Vocabulary)


class LocalModel:
    def __init__(self, source: str, engine: Engine) -> None:
        self._weights = Weights(source)
        self._engine = engine
        self.name = f"local:{source}"
        self.label = (
            f"Built-in · {BUILT_IN[source][0]}" if source in BUILT_IN else f"Local · {Path(source).name}"
        )

    async def prepare(self, report: Report) -> ModelInfo:
        await self._weights.fetch(report)
        try:
            self._vocabulary = await asyncio.to_thread(_vocabulary, self._weights.folder)
        except Exception as error:  # The tokenizer library raises plain Exceptions.
            raise ModelFault(
                f"Cannot read the model in {self._weights.folder}: {error}. Delete it to fetch it anew."
            ) from error
        report("Loading the model.", None)
        await self._engine.load(self._weights)
        return ModelInfo(window=self._vocabulary.window - REPLY_TOKENS, exact_counts=True, small=True)

    def count(self, message: Message) -> int:
        return self._vocabulary.frame(role_of(message)) + self._vocabulary.count(text_of(message))

    def count_overhead(self, tools: tuple[ToolSchema, ...]) -> int:
        opening_of_reply = self._vocabulary.frame("assistant") - 2
        return opening_of_reply + self._vocabulary.count(tools_text(tools))

    async def reply(self, request: Request, watch: Watch) -> Reply:
        vocabulary = self._vocabulary
        size = self.count_overhead(request.tools) + sum(map(self.count, request.messages))
        if size >= vocabulary.window:
            raise ModelFault(
                f"The prompt has {size:,} tokens, and this model takes {vocabulary.window:,} with its reply. "
                "Shorten the task, or pick a memory that trims, such as window."
            )
        wire = Wire(
            "local",
            {"max_tokens": min(request.sampling.max_tokens or REPLY_TOKENS, vocabulary.window - size)},
        )
        watch.sending(wire)
        body = request_body(wire, request)
        for message in body["messages"]:
            if (text := vocabulary.defused(message["content"])) != message["content"]:
                message["content"] = text
                watch.flag(
                    "defused", "The prompt held the model's control tokens. A space was put into each."
                )
        pieces: list[str] = []

        def on_delta(text: str) -> None:
            pieces.append(text)
            watch.delta(text)

        cache_bytes = math.ceil(size / CACHE_BLOCK) * CACHE_BLOCK * vocabulary.cache_bytes_per_token
        end = await self._engine.generate(self._weights, body, cache_bytes, on_delta, watch.waited)
        reply = Message("assistant", "".join(pieces))
        # The engine reports no usage for a request that was kept out of its cache.
        sent = sum(
            vocabulary.frame(turn["role"]) + vocabulary.count(turn["content"]) for turn in body["messages"]
        )
        counted = Usage(self.count_overhead(()) + sent, vocabulary.count(reply.content) + 1, cost=0.0)
        usage = replace(Usage(*end["usage"]), cost=0.0) if end["usage"] else counted
        if finish_reasons.classify(end["finish"] or "") == "aborted":
            cause = finish_reasons.explain(end["finish"])
            watch.flag("cut-off", f"The reply {cause}.")
            return Reply(reply, usage, cut_off=True, cause=cause)
        if request.tools:
            reply = tagged_calls.recover(with_thought_apart(reply), request.sampling.seed, request.tools)
        return Reply(reply, usage, cut_off=end["finish"] == "length")

    async def close(self) -> None:
        """The engine stays loaded for the next run."""
