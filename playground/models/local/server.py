"""A client of one model's llama.cpp server, which it starts in a worker process when it is needed."""

import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from playground.errors import ModelFault
from playground.jobs.processes import WorkerError, WorkerProcess, environment
from playground.jobs.threads import in_thread
from playground.models.local.weights import Weights, memory_needed

if TYPE_CHECKING:
    import httpx2

FIRST_CONTEXT_TOKENS = 8192
"""The server sets memory aside for its whole context, so that starts small and doubles as needed."""
_SHORT_SPIN = {"GOMP_SPINCOUNT": "20000"}
"""How long a thread busily waits for the others. The default slows a computer that has other work tenfold."""


class ServerProcess(WorkerProcess):
    death_message = "its process died with status {}, most likely for lack of memory"

    def __init__(self, file: Path, context_tokens: int) -> None:
        super().__init__(
            "playground.models.local.worker", file, str(context_tokens), env=environment(_SHORT_SPIN)
        )


class Server:
    """Its methods raise `ModelFault`, and all but `complete` block."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._context_tokens = FIRST_CONTEXT_TOKENS
        self._starting = threading.Lock()
        self._process: ServerProcess | None = None
        self._client: httpx2.Client | None = None

    def start(self, context_tokens: int = 0) -> "httpx2.Client":
        """Makes sure that the server runs, with room for so many tokens."""
        import httpx2

        with self._starting, self._explained():
            while self._context_tokens < context_tokens:
                self._context_tokens *= 2
                self.stop()
            if not (self._client and self._process and self._process.alive):
                self.stop()
                self._weights.check_memory(memory_needed(self._weights.file_bytes))
                self._process = ServerProcess(self._weights.file, self._context_tokens)
                ready = self._process.receive()
                headers = {"Authorization": f"Bearer {ready['key']}"}
                self._client = httpx2.Client(base_url=ready["address"], headers=headers, **_LOOPBACK)
            return self._client

    def stop(self) -> None:
        process, self._process, self._client = self._process, None, None
        if process:
            process.kill()

    def ask(self, route: str, body: dict[str, Any] | None = None) -> Any:
        """Calls a route that answers at once, such as /tokenize."""
        client = self.start()
        with self._explained():
            return _checked(client.request("POST" if body else "GET", route, json=body).json())

    async def complete(
        self, body: dict[str, Any], tokens: int, on_delta: Callable[[str], object]
    ) -> dict[str, Any]:
        """Streams the completion of a prompt that takes `tokens` with its reply, and returns the last chunk.

        Cancelling this closes the connection, at which the server stops and keeps what it has read.
        """
        import httpx2

        known = await in_thread(lambda: self.start(tokens))
        # Reports of progress make the server write while it reads a prompt, and so notice that we have gone.
        body = body | {"stream": True, "return_progress": True}
        with self._explained():
            async with (
                httpx2.AsyncClient(base_url=known.base_url, headers=known.headers, **_LOOPBACK) as client,
                client.stream("POST", "/completion", json=body) as response,
            ):
                if response.is_error:
                    _checked(json.loads(await response.aread()))
                async for line in _events(response):
                    chunk: dict[str, Any] = _checked(json.loads(line))
                    if chunk["content"]:
                        on_delta(chunk["content"])
                    if chunk["stop"]:
                        return chunk
            raise WorkerError("it ended the reply early")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except (WorkerError, httpx2.TransportError, OSError) as error:
            self.stop()
            cause = "its process died, most likely for lack of memory"
            raise ModelFault(
                f"The local engine failed: {cause if isinstance(error, httpx2.TransportError) else error}. "
                f"Run again, or {self._weights.alternatives()}. The model's file, {self._weights.file}, may "
                "also be damaged, or of an architecture that this version of llama.cpp does not know."
            ) from None


_LOOPBACK: dict[str, Any] = {"trust_env": False, "verify": False, "timeout": None}
"""Plain HTTP needs no proxy and no certificates, which are slow to load. A CPU can take minutes to reply."""


async def _events(response: "httpx2.Response") -> AsyncIterator[bytes]:
    """Yields the data of each server-sent event. Only a line feed ends one: a reply may hold U+2028."""
    rest = b""
    async for piece in response.aiter_bytes():
        *lines, rest = (rest + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data: "):
                yield line.removeprefix(b"data: ")


def _checked(answer: Any) -> Any:
    if "error" in answer:
        raise ModelFault(f"The local engine refused the call: {answer['error']['message']}")
    return answer
