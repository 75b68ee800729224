"""The tools of MCP servers, from a configuration in the usual `mcpServers` form."""

import asyncio
import atexit
import json
import re
import threading
from collections.abc import Container
from concurrent.futures import wait
from contextlib import AsyncExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from playground.parsing.text import NotText, decode_text
from playground.runtime import nesting
from playground.runtime.errors import ToolError, UsageError
from playground.runtime.spec import explain
from playground.runtime.tool import Tool
from playground.tools.described import DescribedTool
from storage.records import ToolSchema

if TYPE_CHECKING:
    from mcp import Client

START_SECONDS = 60
MOST_TOOLS = 1000


class Entry(BaseModel):
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    type: str = ""
    disabled: bool = False
    seconds: float = Field(default=60, gt=0, alias="timeoutSeconds")

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('Each server needs either a "command" or a "url".')
        return self


class Configuration(BaseModel):
    servers: dict[str, Entry] = Field(alias="mcpServers")


class Server:
    """One connection, kept between calls and runs. After a hang or a death, the next call starts anew."""

    def __init__(self, name: str, entry: Entry) -> None:
        self.name = name
        self.entry = entry
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Client] | None = None

    async def tools(self) -> list[Any]:
        client, cursor = await self._connected(), None
        found: list[Any] = []
        while len(found) < MOST_TOOLS:
            page = await asyncio.wait_for(client.list_tools(cursor=cursor), self.entry.seconds)
            found += page.tools
            if not (page.tools and (cursor := page.next_cursor)):
                break
        return found

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        try:
            client = await self._connected()
            result = await asyncio.wait_for(client.call_tool(tool, arguments), self.entry.seconds)
        except Exception as error:
            if not isinstance(error, MCPError) or error.code == CONNECTION_CLOSED:
                await self.close()
            raise ToolError(self.explain(error)) from None
        text = "\n".join(map(_text, result.content)) or json.dumps(result.structured_content or "No output.")
        if result.is_error:
            raise ToolError(text)
        return text

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"The MCP server {self.name} did not answer in time."
        cause = str(error) or type(error).__name__
        # An address often holds a token.
        return f"The MCP server {self.name} failed: {re.sub(r'https?://[^ ]+', 'its address', cause)}"

    async def close(self) -> None:
        if holder := self._holder:
            self._holder = None
            holder.cancel()
            await asyncio.wait([holder], timeout=10)

    async def _connected(self) -> "Client":
        if not (self._holder and self._client) or self._holder.done():
            self._client = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._client))
        return await asyncio.wait_for(asyncio.shield(self._client), START_SECONDS)

    async def _hold(self, ready: "asyncio.Future[Client]") -> None:
        """A client must be left by the task that entered it."""
        from mcp import Client

        try:
            async with AsyncExitStack() as stack:
                ready.set_result(await stack.enter_async_context(Client(await self._transport(stack))))
                await asyncio.Event().wait()
        except Exception as error:
            if not ready.done():
                ready.set_exception(error)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import StdioServerParameters
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        entry = self.entry
        if not entry.url:
            return StdioServerParameters(
                command=entry.command or "", args=entry.args, env=entry.env, cwd=entry.cwd
            )
        if entry.type == "sse":
            return sse_client(entry.url, entry.headers)
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=entry.headers, timeout=None))
        return streamable_http_client(entry.url, http_client=http)


def tools_of(file: Path, taken: Container[str]) -> list[Tool]:
    """Start each server and list its tools. One whose name is `taken` gets its server's in front."""
    tools: dict[str, Tool] = {}
    for name, entry in _read(file).servers.items():
        if entry.disabled:
            continue
        server = Server(name, entry)
        atexit.register(_close, server)
        try:
            listed = asyncio.run_coroutine_threadsafe(server.tools(), _loop()).result()
        except Exception as error:
            raise UsageError(
                f'{server.explain(error)}\nMend it in {file}, or set "disabled": true.'
            ) from None
        for tool in listed:
            if (own := _plain(tool.name)) in taken or own in tools:
                own = _plain(f"{name}_{tool.name}")
            hints = tool.annotations
            tools[own] = DescribedTool(
                ToolSchema(own, tool.description or "", tool.input_schema),
                partial(_call, server, tool.name),
                seconds=entry.seconds + START_SECONDS,
                irreversible=not (hints and (hints.read_only_hint or hints.destructive_hint is False)),
                untrusted=True,
                network=bool(entry.url),
            )
    return list(tools.values())


def _read(file: Path) -> Configuration:
    try:
        return Configuration.model_validate(nesting.loads(decode_text(file.expanduser().read_bytes())))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except NotText as error:
        raise UsageError(f"Cannot read {file}: {error}") from None
    except ValueError as error:
        problem = explain(error) if isinstance(error, ValidationError) else f"{error}."
        raise UsageError(f'{file} is not JSON of the form {{"mcpServers": {{...}}}}: {problem}') from None


async def _call(server: Server, tool: str, arguments: dict[str, Any]) -> str:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(server.call(tool, arguments), _loop()))


def _close(server: Server) -> None:
    wait([asyncio.run_coroutine_threadsafe(server.close(), _loop())], 10)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Its own, because servers start before any run and outlive them all."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    return loop


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:64]


def _text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return text if isinstance(text, str) else f"[{block.type} left out]"
