"""The tools of MCP servers: their connections, schemas and results."""

import asyncio
import atexit
import base64
import itertools
import json
import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from playground.errors import ToolError, UsageError
from playground.jobs.threads import wait_for
from playground.parsing.loose_json import unescape_json
from playground.parsing.text_files import NotText, decode_text
from playground.runtime.spec import normalize_name
from playground.runtime.tool import Tool
from playground.tools.mcp_config import ServerConfig, read_config
from playground.tools.schema_tools import DescribedTool
from storage.records import ToolSchema

if TYPE_CHECKING:
    from mcp import Client


_SCHEMA_MAPS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_VALUES = {"const", "default", "enum", "example", "examples"}

_TEXT_TYPE = re.compile(r"text/|application/(.+\+)?(json|xml|yaml|toml)")

START_SECONDS = 60
MAX_TOOLS = 1000
MAX_PAGES = 2000
MAX_NAME_CHARACTERS = 64
"""Providers refuse a longer name."""
MAX_LINKS_READ = 5
LINK_SECONDS = 5


def portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Returns a schema that accepts all that the given one does. One that needs no change stays equal."""
    rewritten: dict[str, Any] = _rewritten(schema)
    if rewritten != schema:
        rewritten.pop("$schema", None)
    return rewritten


def _rewritten(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_rewritten, node))
    if not isinstance(node, dict):
        return node
    schema: dict[str, Any] = {}
    for keyword, value in node.items():
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            schema[keyword] = {name: _rewritten(inner) for name, inner in value.items()}
        elif keyword in _VALUES or value is not None:
            schema[keyword] = value if keyword in _VALUES else _rewritten(value)
    if isinstance(schema.get("items"), list):  # A tuple, up to draft 7.
        schema["prefixItems"], rest = schema["items"], schema.pop("additionalItems", True)
        schema["items"] = rest if isinstance(rest, dict) else {}
        if rest is False:
            schema.setdefault("maxItems", len(schema["prefixItems"]))
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = re.sub(r"/items/(?=\d+(?:/|$))", "/prefixItems/", schema["$ref"])
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):  # Draft 4.
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if isinstance(schema.get("required"), bool):  # Draft 3.
        del schema["required"]
    if isinstance(pattern := schema.get("pattern"), str):
        schema["pattern"] = re.sub(r"(?<!\\)\(\?<[A-Za-z_]\w*>", "(", pattern)
        if not _compiles(schema["pattern"]):  # Such as \p{L}. The model is told, and the server checks.
            del schema["pattern"]
            schema["description"] = f"{schema.get('description', '')} Must match {pattern}".strip()
    return schema


def _compiles(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def result_text(blocks: list[Any], structured: Any) -> str:
    """Renders a result's content blocks, and its structured content unless the text holds it all."""
    text = "\n".join(filter(None, map(_block_text, blocks)))
    if structured is not None and not (text and all(_is_in(leaf, text) for leaf in _leaves(structured))):
        text = f"{text}\n{json.dumps(structured, ensure_ascii=False)}".lstrip("\n")
    return text or "No output."


def may_be_text(media_type: str | None) -> bool:
    return not media_type or bool(_TEXT_TYPE.match(media_type))


def _block_text(block: Any) -> str:
    if getattr(block, "type", "") == "resource_link":
        about = filter(None, (block.title or block.name, block.mime_type, block.description))
        return f"Link to {block.uri} ({'; '.join(about)})"
    content = getattr(block, "resource", block)
    if isinstance(text := getattr(content, "text", None), str):
        return unescape_json(text)
    media_type = getattr(content, "mime_type", None)
    if (blob := getattr(content, "blob", None)) and media_type and may_be_text(media_type):
        with suppress(ValueError, NotText):
            return unescape_json(decode_text(base64.b64decode(blob)))
    return f"[{' '.join(filter(None, (media_type or 'content', getattr(content, 'uri', None))))} left out]"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value


def _is_in(leaf: Any, text: str) -> bool:
    return str(leaf) in text or json.dumps(leaf, ensure_ascii=False).strip('"') in text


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
        while len(found) < MAX_TOOLS and len(cursors) <= MAX_PAGES:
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
        return list(found.values())[:MAX_TOOLS]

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
        """Keeps the client open in one task, since it must be closed by the task that opened it."""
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
    """Starts each server and lists its tools. A name that is `taken` gets the server's as a prefix."""
    tools: list[Tool] = []
    names = set(map(normalize_name, taken))
    for name, entry in read_config(file).items():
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
            names.add(normalize_name(own := _free_name(name, tool.name, names)))
            hints = tool.annotations
            described = DescribedTool(
                ToolSchema(own, tool.description or "", portable(tool.input_schema)),
                partial(_call, server, tool.name),
                seconds=entry.seconds + START_SECONDS,
                irreversible=not (hints and (hints.read_only_hint or hints.destructive_hint is False)),
                untrusted=True,
                network=bool(entry.url),
            )
            # A tool with no annotation needs approval, but is not thereby known to change things.
            described.changes = _changes(hints.read_only_hint, hints.destructive_hint) if hints else None
            tools.append(described)
    return tools


def _changes(read_only: bool | None, destructive: bool | None) -> bool | None:
    return not read_only if read_only is not None else None if destructive is None else True


def _free_name(server: str, tool: str, taken: set[str]) -> str:
    """Returns a name that providers and ReAct accept, and that no other tool has in any case."""
    plain, prefixed = (re.sub(r"[^A-Za-z0-9_]", "_", name) for name in (tool, f"{server}_{tool}"))
    prefixed = prefixed if prefixed[0].isalpha() else f"mcp_{prefixed}"
    numbered = (f"{prefixed[: MAX_NAME_CHARACTERS - 5]}_{number}" for number in itertools.count(2))
    names = (name[:MAX_NAME_CHARACTERS] for name in itertools.chain([plain, prefixed], numbered))
    return next(name for name in names if re.match(r"_*[A-Za-z]", name) and normalize_name(name) not in taken)


async def _read_link(client: "Client", link: Any) -> list[Any]:
    """Reads a linked resource, since a model has no other way to ask the server for it."""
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
    """Starts an event loop for the servers alone, since they start before any run and outlive all."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    return loop
