"""A local model, as the runtime sees it."""

import asyncio
import json
import math
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from playground.models import finish_reasons, tagged_calls
from playground.models.local import prompt
from playground.models.local.engine import Engine
from playground.models.local.weights import BUILT_IN, Weights
from playground.models.tokenizer import Tokenizer
from playground.runtime.errors import ModelFault
from playground.runtime.model import Reply, Report, Request, Watch
from storage.records import Message, ModelInfo, ToolSchema, Usage, Wire

REPLY_TOKENS = 384
CACHE_BLOCK = 512
"""The engine grows its key-value cache by this many tokens at a time."""


class Vocabulary:
    """What we need of a model's files, read without the engine."""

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
        """What the chat template puts around a message: a start and an end mark, the role, two line ends."""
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
        return self._vocabulary.frame(prompt.role_of(message)) + self._vocabulary.count(
            prompt.text_of(message)
        )

    def count_overhead(self, tools: tuple[ToolSchema, ...]) -> int:
        opening_of_reply = self._vocabulary.frame("assistant") - 2
        return opening_of_reply + self._vocabulary.count(prompt.tools_text(tools))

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
        body = prompt.body(wire, request)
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
            reply = tagged_calls.recover(
                prompt.with_thought_apart(reply), request.sampling.seed, request.tools
            )
        return Reply(reply, usage, cut_off=end["finish"] == "length")

    async def close(self) -> None:
        """The engine stays loaded for the next run."""
