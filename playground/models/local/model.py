"""A local model as the runtime sees it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from playground.errors import ModelFault
from playground.models.local.engine import Engine
from playground.models.local.requests import (
    request_body,
    role_of,
    text_of,
    tools_text,
    wire_for,
    with_thought_apart,
)
from playground.models.local.weights import BUILT_IN, Weights
from playground.parsing import tagged_calls
from playground.runtime.model import Reply, Report, Request, Watch
from storage.records import Message, ModelInfo, ToolSchema, Usage

REPLY_TOKENS = 384


class LocalModel:
    def __init__(self, source: str, engine: Engine) -> None:
        self.weights = Weights(source)
        self._engine = engine
        self.name = f"local:{source}"
        self.label = (
            f"Built-in · {BUILT_IN[source][0]}" if source in BUILT_IN else f"Local · {Path(source).name}"
        )

    async def prepare(self, report: Report) -> ModelInfo:
        await self.weights.fetch(report)
        report("Loading the model.", None)
        self._server, self._vocabulary = await self._engine.load(self.weights, self)
        return ModelInfo(window=self._vocabulary.window - REPLY_TOKENS, exact_counts=True, small=True)

    def count(self, message: Message) -> int:
        return self._vocabulary.frames[role_of(message)] + self._vocabulary.count(text_of(message))

    def count_overhead(self, tools: tuple[ToolSchema, ...]) -> int:
        return self._vocabulary.opening_of_reply + self._vocabulary.count(tools_text(tools))

    async def reply(self, request: Request, watch: Watch) -> Reply:
        window = self._vocabulary.window
        size = self.count_overhead(request.tools) + sum(map(self.count, request.messages))
        if size >= window:
            raise ModelFault(
                f"The prompt has {size:,} tokens, and this model takes {window:,} with its reply. "
                "Shorten the task, or pick a memory that trims, such as window."
            )
        wire = wire_for(min(request.sampling.max_tokens or REPLY_TOKENS, window - size))
        watch.sending(wire)
        body = request_body(wire, request)
        if any(self._vocabulary.defused(turn["content"]) != turn["content"] for turn in body["messages"]):
            watch.flag("defused", "The prompt held the model's control tokens. A space was put into each.")
        pieces: list[str] = []

        def on_delta(text: str) -> None:
            pieces.append(text)
            watch.delta(text)

        async with self._engine.turn():
            watch.waited()
            end = await self._complete(body, size, on_delta)
        reply = Message("assistant", "".join(pieces))
        if request.tools:
            reply = tagged_calls.recover(with_thought_apart(reply), request.sampling.seed, request.tools)
        usage = Usage(end["tokens_evaluated"], end["tokens_predicted"], cost=0.0)
        return Reply(reply, usage, cut_off=end["stop_type"] == "limit")

    async def read_ahead(self, request: Request) -> None:
        """Loads the model and has it read a prompt, so that a later one that starts alike is quick."""

        async def read() -> None:
            try:
                self._server, self._vocabulary = await self._engine.load(self.weights, self)
                await self._complete(request_body(wire_for(1), request), 0, len)
            finally:
                await self.close()

        await self._engine.when_idle(read)

    async def close(self) -> None:
        self._engine.release(self)

    async def _complete(
        self, body: dict[str, Any], size: int, on_delta: Callable[[str], object]
    ) -> dict[str, Any]:
        turns = [
            turn | {"content": self._vocabulary.defused(turn["content"])} for turn in body.pop("messages")
        ]
        body["prompt"] = self._vocabulary.render(turns)
        return await self._server.complete(body, size + body["max_tokens"], on_delta)
