"""The tools of MCP servers."""

import asyncio
import atexit
import itertools
import re
import threading
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from playground.runtime.errors import ToolError, UsageError
from playground.runtime.spec import folded
from playground.runtime.threads import wait_for
from playground.runtime.tool import Tool
from playground.tools.described import DescribedTool
from playground.tools.mcp_config import ServerConfig, read_config
from playground.tools.mcp_results import may_be_text, result_text
from playground.tools.schemas import portable
from storage import secrets
from storage.records import ToolSchema

if TYPE_CHECKING:
    from mcp import Client

START_SECONDS = 60
MOST_TOOLS = 1000
MAX_PAGES = 2000
MAX_NAME_CHARACTERS = 64
"""Providers refuse a longer name."""
MAX_LINKS_READ = 5
LINK_SECONDS = 5


class Server:
    """One connection, kept between calls and runs. After a hang or a death, the next call starts anew."""

    def __init__(self, name: str, entry: ServerConfig) -> None:
        self.name = name
        self.entry = entry
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Client] | None = None

    async def tools(self) -> list[Any]:
        from mcp import MCPError
        from mcp.types import METHOD_NOT_FOUND

        client = await self._connected()
        found: dict[str, Any] = {}
        cursors: list[str | None] = [None]
        while len(found) < MOST_TOOLS and len(cursors) <= MAX_PAGES:
            try:
                page = await asyncio.wait_for(client.list_tools(cursor=cursors[-1]), self.entry.seconds)
            except MCPError as error:
                # A server may offer only resources or prompts. Some list tools without declaring any.
                if error.code == METHOD_NOT_FOUND or client.server_capabilities.tools is None:
                    break
                raise
            found |= {tool.name: tool for tool in page.tools}
            if not page.next_cursor or page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        if not found:
            await self.close()
        return list(found.values())[:MOST_TOOLS]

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
        links = [block for block in result.content if block.type == "resource_link"]
        linked = await asyncio.gather(*(_read_link(client, link) for link in links[:MAX_LINKS_READ]))
        text = result_text([*result.content, *itertools.chain(*linked)], result.structured_content)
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
                # A call has had its effect by the time that its result could fail a check.
                client = Client(await self._transport(stack), validate_tool_results=False)
                ready.set_result(await stack.enter_async_context(client))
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


def tools_of(file: Path, taken: Iterable[str]) -> list[Tool]:
    """Start each server and list its tools. One whose name is `taken` gets its server's in front."""
    tools: list[Tool] = []
    names = set(map(folded, taken))
    for name, entry in read_config(file).items():
        _register_credentials(entry)
        server = Server(name, entry)
        atexit.register(_close, server)
        wait_for(listing := asyncio.run_coroutine_threadsafe(server.tools(), _loop()))
        try:
            listed = listing.result()
        except Exception as error:
            raise UsageError(
                f'{server.explain(error)}\nMend it in {file}, or set "disabled": true.'
            ) from None
        for tool in listed:
            names.add(folded(own := _free_name(name, tool.name, names)))
            hints = tool.annotations
            described = DescribedTool(
                ToolSchema(own, tool.description or "", portable(tool.input_schema)),
                partial(_call, server, tool.name),
                seconds=entry.seconds + START_SECONDS,
                irreversible=not (hints and (hints.read_only_hint or hints.destructive_hint is False)),
                untrusted=True,
                network=bool(entry.url),
            )
            tools.append(described)
    return tools


def _register_credentials(entry: ServerConfig) -> None:
    """A server may quote any credential that it was started with."""
    secrets.register_settings(entry.env)
    secrets.register_settings(entry.headers)
    secrets.register_url(entry.url or "")
    secrets.register_found(" ".join([entry.url or "", *entry.args]))


def _free_name(server: str, tool: str, taken: set[str]) -> str:
    """A name that providers and ReAct accept, and that no other tool has in any case."""
    plain, prefixed = (re.sub(r"[^A-Za-z0-9_]", "_", name) for name in (tool, f"{server}_{tool}"))
    prefixed = prefixed if prefixed[0].isalpha() else f"mcp_{prefixed}"
    numbered = (f"{prefixed[: MAX_NAME_CHARACTERS - 5]}_{number}" for number in itertools.count(2))
    names = (name[:MAX_NAME_CHARACTERS] for name in itertools.chain([plain, prefixed], numbered))
    return next(name for name in names if re.match(r"_*[A-Za-z]", name) and folded(name) not in taken)


async def _read_link(client: "Client", link: Any) -> list[Any]:
    """The text behind a link, since a model has no other way to ask the server for it."""
    if client.server_capabilities.resources is not None and may_be_text(link.mime_type):
        with suppress(Exception):  # The model still gets the link.
            return list((await asyncio.wait_for(client.read_resource(link.uri), LINK_SECONDS)).contents)
    return []


async def _call(server: Server, tool: str, arguments: dict[str, Any]) -> str:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(server.call(tool, arguments), _loop()))


def _close(server: Server) -> None:
    wait_for(asyncio.run_coroutine_threadsafe(server.close(), _loop()), 10)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Its own, because servers start before any run and outlive them all."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    return loop
