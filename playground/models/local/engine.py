"""Queues all local calls for one worker process, and bounds that process's memory.

mistralrs 0.9.5 caches every request that finishes, and none that is abandoned. So each request gets a
grammar that goes on past the model's end of turn into padding, and the worker abandons it at the first
piece of padding. The reply is the same; only its few new tokens must be read again by the next request.
A prompt that adds much to what is cached is first put there by a primer.
"""

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from os.path import commonprefix
from typing import Any

from playground.errors import ModelFault
from playground.jobs.processes import WorkerError
from playground.models.local.process import EngineProcess
from playground.models.local.weights import BUILT_IN, Weights

WORTH_CACHING = 1600
"""Reading this many characters again takes about as long as their share of a worker's restart."""
WORTH_SHARING = 300
PADDING = "\x1e"

GROWTH_BYTES = 2300 * 2**20
"""How far the worker may grow past its size when loaded.

mistralrs 0.9.5 keeps every finished request's key-value cache for good on a CPU. With that cache off, every
call would read its whole prompt again. So most requests are kept out of it (see `padded`), and the worker is
replaced when it has grown this much all the same.
"""
COPIES_OF_CACHE, COPIES_TO_READ = 2, 2.5
"""A running request's memory, in multiples of its cache. The second is added for a new prompt."""
SKIP_CYCLE = 40
RECENT_PROMPTS = 12
BUILT_IN_END_OF_TURN = "<|im_end|>"


def prompt_of(request: dict[str, Any]) -> str:
    return json.dumps(request["messages"], ensure_ascii=False)


def adds_little(prompt: str, cached: list[str]) -> bool:
    start = prompt[: max(len(prompt) - WORTH_CACHING + 1, 0)]
    return any(other.startswith(start) for other in cached)


def recurs(prompt: str, others: list[str], cached: list[str]) -> bool:
    """Whether most of a prompt is not cached and yet opens other prompts, as it does for samples."""
    return _shared(prompt, others) - _shared(prompt, cached) >= max(WORTH_SHARING, len(prompt) / 2)


def share_new(prompt: str, cached: list[str]) -> float:
    return 1 - _shared(prompt, cached) / max(len(prompt), 1)


def _shared(prompt: str, others: list[str]) -> int:
    return max((len(commonprefix([prompt, other])) for other in others), default=0)  # noqa: RUF071


def primer(request: dict[str, Any]) -> dict[str, Any]:
    """Returns a request that puts all but the end of this prompt in the cache.

    The request itself would not do: the engine reads a prompt anew if the whole of it is cached, as the first
    prompt is when a task is run again.
    """
    *earlier, last = request["messages"]
    messages = [*earlier, last | {"content": last["content"] + PADDING}]
    return {"messages": messages, "temperature": 0.0, "max_tokens": 1}


def padded(request: dict[str, Any], end_of_turn: str) -> dict[str, Any]:
    """Extends a request's grammar with padding, so that it never finishes and is not cached."""
    if request.get("grammar_type") == "lark":
        rules = re.sub(r"(?m)^start:", "reply:", request["grammar"])
    else:
        escapes = {"/": r"\/", "\n": r"\n"}
        regex = re.sub(
            r"(?s)\\.|.", lambda part: escapes.get(part[0], part[0]), request.get("grammar", "(?s:.+)")
        )
        rules = f"reply: /{regex}/\n"
    grammar = f"start: reply {end_of_turn} /\\x{ord(PADDING):02x}{{200}}/\n{rules}"
    return request | {"grammar_type": "lark", "grammar": grammar, "ignore_eos": True, "abandon_at": PADDING}


class Engine:
    def __init__(self, growth_bytes: int = GROWTH_BYTES) -> None:
        self.growth_bytes = growth_bytes
        self.loads = 0
        self._turn = asyncio.Lock()
        self._process: EngineProcess | None = None
        self._weights: Weights | None = None
        self._loaded_bytes = self._grown_bytes = 0
        self._sampled = False
        self._cached: list[str] = []
        self._recent: deque[str] = deque(maxlen=RECENT_PROMPTS)

    async def load(self, weights: Weights) -> None:
        """Loads the model ahead of the first call, unless another run is using the worker."""
        if not self._turn.locked():
            async with self._using(weights, 0):
                pass

    async def generate(
        self,
        weights: Weights,
        request: dict[str, Any],
        cache_bytes: int,
        on_delta: Callable[[str], None],
        on_turn: Callable[[], None],
    ) -> dict[str, Any]:
        """Answer a request whose key-value cache takes `cache_bytes`, and say how the reply ended."""
        self._recent.append(prompt := prompt_of(request))
        async with self._using(weights, cache_bytes, prompt) as process:
            on_turn()
            if request["temperature"] > 0 and not self._sampled:
                await self._skip_ahead(process, weights)
            if weights.source not in BUILT_IN:
                self._cached.append(prompt)
                return await self._exchange(process, request, on_delta)
            others = [other for other in self._recent if other is not prompt]
            if not adds_little(prompt, self._cached) or recurs(prompt, others, self._cached):
                await self._exchange(process, primer(request), lambda _: None)
                self._cached.append(prompt)
            return await self._exchange(process, padded(request, BUILT_IN_END_OF_TURN), on_delta)

    @asynccontextmanager
    async def _using(
        self, weights: Weights, cache_bytes: int, prompt: str = ""
    ) -> AsyncIterator[EngineProcess]:
        async with self._turn:
            try:
                new = share_new(prompt, self._cached)
                yield await self._worker(weights, cache_bytes * (COPIES_OF_CACHE + COPIES_TO_READ * new))
            except WorkerError as error:
                await self.unload()
                raise ModelFault(
                    f"The local engine failed: {error}. Run again, or {weights.alternatives()}. If the "
                    f"model's files are damaged, delete {weights.folder} to fetch them anew."
                ) from None
            except BaseException:
                await self.unload()  # On Stop: reading a prompt cannot be interrupted in any other way.
                raise

    async def unload(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.close()

    async def _worker(self, weights: Weights, needed_bytes: float) -> EngineProcess:
        same = self._weights is not None and self._weights.folder == weights.folder
        full = self._grown_bytes > 0 and self._grown_bytes + needed_bytes > self.growth_bytes
        if self._process and self._process.alive and same and not full:
            return self._process
        await self.unload()
        if not same:
            weights.check_memory(
                int(2.5 * sum(file.stat().st_size for file in weights.folder.glob("*.uqff")))
            )
        self._process = EngineProcess("serve", weights.folder)
        self._loaded_bytes = (await self._process.reply())["memory"]
        self._weights, self._grown_bytes, self._sampled = weights, 0, False
        self._cached = []
        self.loads += 1
        return self._process

    async def _skip_ahead(self, process: EngineProcess, weights: Weights) -> None:
        """Every new worker draws the same random numbers, and no seed changes that. So use some up.

        The count is kept on disk, which makes it differ from one launch to the next.
        """
        counter, skip = weights.folder / "launches", 1
        with suppress(OSError, ValueError):
            skip = int(counter.read_text()) % SKIP_CYCLE + 1
        with suppress(OSError):
            counter.write_text(str(skip))
        request = {"messages": [{"role": "user", "content": "Hi"}], "temperature": 1.0, "ignore_eos": True}
        await self._exchange(process, request | {"max_tokens": skip}, lambda _: None)
        self._sampled = True

    async def _exchange(
        self, process: EngineProcess, request: dict[str, Any], on_delta: Callable[[str], None]
    ) -> dict[str, Any]:
        process.send(request)
        while "delta" in (message := await process.reply()):
            on_delta(message["delta"])
        self._grown_bytes = message["memory"] - self._loaded_bytes
        return message
