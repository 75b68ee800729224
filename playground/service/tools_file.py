"""Loads the tools that are named at launch. Each run calls its own copy of a tools file."""

import asyncio
import inspect
import sys
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from playground.errors import RunEnded, UsageError
from playground.jobs.threads import in_thread
from playground.parsing.text_files import read_bytes
from playground.runtime.context import Context
from playground.runtime.tool import Tool
from playground.service.module_state import ModuleCopy, ModuleState, NotRestorable
from playground.service.registry import HELD_BACK, STRATEGIES, TOOLS, Method
from playground.tools import mcp


@dataclass
class _Session:
    """The copy of the file that one run, or one isolated attempt in it, is calling."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    loaded: tuple[ModuleState, dict[str, Tool]] | None = None
    changes: dict[str, str] = field(default_factory=dict)
    """Its changed variables, as last recorded."""


class ToolsFile:
    def __init__(self, path: Path) -> None:
        """Imports the file once to find its tools. Raises `UsageError`."""
        source = read_bytes(path)
        self.path = path.expanduser().resolve()
        self._prefix = f"variable:{self.path.name}:"
        self._sessions: WeakKeyDictionary[object, _Session] = WeakKeyDictionary()
        if (folder := str(self.path.parent)) not in sys.path:
            sys.path.append(folder)  # For the modules beside it.
        try:
            self._code = compile(source, self.path, "exec", dont_inherit=True)
            self._first_copy, tools, self.strategies = self._import()
            self.tools = [FileTool(self, tool) for tool in tools.values()]
        except (Exception, SystemExit) as error:
            raise UsageError(f"Cannot load the tools in {path}: {type(error).__name__}: {error}") from None
        if not tools:
            raise UsageError(f"{path} defines no function. A tool is a typed function with a docstring.")

    async def call(self, ctx: Context, name: str, arguments: str) -> str:
        """Runs a tool of this run's copy, and records the variables that it changed with its step."""
        session = self._sessions.setdefault(ctx.scope, _Session())
        async with session.lock:
            start = len(self._prefix)
            recorded = {key[start:]: text for key, text in ctx.state.items() if key.startswith(self._prefix)}
            # They differ once the run has reused a call, or has adopted the state of one of its attempts.
            if not session.loaded or recorded != session.changes:
                session.loaded, session.changes = await self._load(recorded), recorded
            state, tools = session.loaded
        try:
            return await tools[name].run(ctx, arguments)
        finally:
            async with session.lock:
                before, session.changes = session.changes, await in_thread(state.changes)
                for key in before | session.changes:
                    if session.changes.get(key) != before.get(key):
                        ctx.change(self._prefix + key, session.changes.get(key))

    async def _load(self, changes: dict[str, str]) -> tuple[ModuleState, dict[str, Tool]]:
        def load() -> tuple[ModuleState, dict[str, Tool]]:
            copy, tools, _ = self._import()
            (state := ModuleState(copy)).restore(changes)
            return state, tools

        try:
            return await in_thread(load)
        except NotRestorable as error:
            raise RunEnded(
                f"An earlier call changed {error} in {self.path.name}, and that value cannot be carried into "
                "a fork, a resumption or another attempt. Start a new run, or keep the state in plain data."
            ) from None
        except Exception as error:
            raise RunEnded(
                f"Cannot import {self.path.name} anew for this run: {type(error).__name__}: {error}"
            ) from None

    def _import(self) -> tuple[ModuleCopy, dict[str, Tool], list[Method]]:
        added: list[Tool | Method] = []
        token = HELD_BACK.set(added)
        try:
            copy = ModuleCopy(self.path, self._code)
        finally:
            HELD_BACK.reset(token)
        tools = {
            value.__name__: Tool(value)
            for name, value in vars(copy.main).items()
            if inspect.isfunction(value) and value.__module__ == copy.main.__name__ and name[0] != "_"
        }
        tools |= {tool.name: tool for tool in added if isinstance(tool, Tool)}
        return copy, tools, [method for method in added if isinstance(method, Method)]


class FileTool(Tool):
    """Describes a tool as the first import defined it, and runs it in the run's own copy."""

    def __init__(self, file: ToolsFile, tool: Tool) -> None:
        vars(self).update(vars(tool.copy_with()))  # A type that has no schema is reported now, not mid-run.
        self.file = file

    async def run(self, ctx: object, arguments: str) -> str:
        assert isinstance(ctx, Context)
        return await self.file.call(ctx, self.name, arguments)


def add_tools_file(file: Path) -> list[str]:
    """Each public function that the file defines becomes a tool. Returns their names."""
    loaded = ToolsFile(file)
    for tool in loaded.tools:
        if isinstance(other := TOOLS.get(tool.name), FileTool) and other.file.path != loaded.path:
            raise UsageError(f"Both {other.file.path} and {file} define the tool {tool.name}. Rename one.")
        TOOLS.add(tool)
    for strategy in loaded.strategies:
        STRATEGIES.add(strategy)
    return [tool.name for tool in loaded.tools]


def add_mcp_servers(file: Path) -> list[str]:
    tools = mcp.tools_of(file, TOOLS)
    for tool in tools:
        TOOLS.add(tool)
    return [tool.name for tool in tools]
