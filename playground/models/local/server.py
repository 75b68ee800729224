"""A client of one model's llama.cpp server, which it starts in a worker process when it is needed."""

import json
import threading
from collections.abc import Callable, Iterator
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
"""How long a thread busily waits for the others. The default is very slow beside other work."""
_KEEP_ALIVE_SECONDS = 1
"""The server closes an idle connection after 5 seconds. To use one just then would look like its death."""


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
        self._closed = False
        self._lock = threading.RLock()
        """Held while starting and while asking, so that a restart never falls within a question."""
        self._process: ServerProcess | None = None
        self._client: httpx2.Client | None = None

    def start(self, context_tokens: int = 0) -> "httpx2.Client":
        """Makes sure that the server runs, with room for so many tokens."""
        import httpx2

        with self._lock, self._explained():
            while self._context_tokens < context_tokens:
                self._context_tokens *= 2
                self._stop()
            client, process = self._client, self._process
            if not (client and process and process.alive):
                self._stop()
                self._refuse_if_closed()
                self._weights.check_memory(memory_needed(self._weights.file_bytes))
                self._process = process = ServerProcess(self._weights.file, self._context_tokens)
                self._refuse_if_closed()  # `close` takes no lock, so that it can end a load.
                ready = process.receive()
                headers = {"Authorization": f"Bearer {ready['key']}"}
                limits = httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_SECONDS)
                self._client = client = httpx2.Client(
                    base_url=ready["address"], headers=headers, limits=limits, **_LOOPBACK
                )
            return client

    def close(self) -> None:
        """Ends the server for good. Threads of stopped runs may still be waiting to start it."""
        self._closed = True
        self._stop()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            self._stop()
            raise ModelFault(f"{self._weights.source} has been unloaded. Run again.")

    def _stop(self) -> None:
        process, self._process, self._client = self._process, None, None
        if process:
            process.kill()

    def ask(self, route: str, body: dict[str, Any] | None = None) -> Any:
        """Calls a route that answers at once, such as /tokenize."""
        with self._lock, self._explained():
            return _checked(self.start().request("POST" if body else "GET", route, json=body).json())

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
        with self._explained(known):
            async with (
                httpx2.AsyncClient(base_url=known.base_url, headers=known.headers, **_LOOPBACK) as client,
                client.stream("POST", "/completion", json=body) as response,
            ):
                if response.is_error:
                    _checked(json.loads(await response.aread()))
                # The last event repeats the whole prompt.
                async for event in httpx2.EventSource(response, max_event_size=None):
                    chunk: dict[str, Any] = _checked(event.json())
                    if chunk["content"]:
                        on_delta(chunk["content"])
                    if chunk["stop"]:
                        return chunk
            raise WorkerError("it ended the reply early")

    @contextmanager
    def _explained(self, client: "httpx2.Client | None" = None) -> Iterator[None]:
        """Ends a server that failed, unless that of `client` has been replaced in the meantime."""
        import httpx2

        try:
            yield
        except (WorkerError, httpx2.TransportError, OSError) as error:
            if client in (None, self._client):
                self._stop()
            # A context that was too large for this computer must not fail the short prompts after it.
            if not self._process:
                self._context_tokens = FIRST_CONTEXT_TOKENS
            cause = "its process died, most likely for lack of memory"
            raise ModelFault(
                f"The local engine failed: {cause if isinstance(error, httpx2.TransportError) else error}. "
                f"Run again, or {self._weights.alternatives()}. The model's file, {self._weights.file}, may "
                "also be damaged, or of an architecture that this version of llama.cpp does not know."
            ) from None


_LOOPBACK: dict[str, Any] = {"trust_env": False, "verify": False, "timeout": None}
"""Plain HTTP needs no proxy and no certificates, which are slow to load. A CPU can take minutes to reply."""


def _checked(answer: Any) -> Any:
    if "error" in answer:
        raise ModelFault(f"The local engine refused the call: {answer['error']['message']}")
    return answer
