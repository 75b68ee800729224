"""The functions that `playground` exports."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from playground.config import data_folder
from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.runtime.tool import Tool
from playground.service.playground import Playground
from playground.service.registry import STRATEGIES, TOOLS, Method
from playground.service.run_json import trace_document

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=Callable[..., Awaitable[str]])


def run(spec: RunSpec, *, key: str | None = None, allow_irreversible: bool = False) -> dict[str, Any]:
    """Run a spec to its end, store it, and return what `agent-playground show --json` prints."""
    playground = _playground(data_folder(), allow_irreversible)
    run_id = playground.start(spec, key)
    try:
        playground.wait(run_id)
    except KeyboardInterrupt:
        playground.stop(run_id)
        playground.wait(run_id, 5)
        raise
    return trace_document(playground.store.trace(run_id))


def add_tool(
    function: F,
    *,
    seconds: float = 30,
    characters: int = 20_000,
    irreversible: bool = False,
    untrusted: bool = False,
) -> F:
    """Make a typed function a tool, under its own name, with limits on its time and output."""
    TOOLS.add(
        Tool(function, seconds=seconds, characters=characters, irreversible=irreversible, untrusted=untrusted)
    )
    return function


def add_strategy(function: S) -> S:
    """Make `async (ctx, task, options) -> str` a strategy, under its own name with - for _."""
    method = Method(function, function.__name__.replace("_", " ").capitalize())
    if not inspect.iscoroutinefunction(method.function):
        raise UsageError(f"The strategy {method.name} must be an async function.")
    STRATEGIES.add(method)
    return function


@cache
def _playground(folder: Path, allow_irreversible: bool) -> Playground:
    return Playground(folder, allow_irreversible=allow_irreversible)
