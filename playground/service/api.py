"""The functions that `playground` exports."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from playground.config import data_folder
from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.runtime.tool import Tool
from playground.service.check_functions import FUNCTIONS, Check
from playground.service.playground import Playground
from playground.service.registry import STRATEGIES, TOOLS, Method
from playground.service.run_json import trace_document

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=Callable[..., Awaitable[str]])


def run(
    spec: RunSpec,
    *,
    key: str | None = None,
    allow_irreversible: bool = False,
    agent: str | None = None,
    checks: Sequence[Check] = (),
) -> dict[str, Any]:
    """Run a spec to its end and store the run, where the page shows it.

    Ctrl-C stops the run, keeps what it has done, and raises `KeyboardInterrupt`.

    Args:
        spec: The task and the settings.
        key: The API key for the spec's model. It is never stored. Without one, the provider's environment
            variable is used.
        allow_irreversible: Whether tools that cannot be undone may run. If not, their calls are refused.
        agent: The command of your own agent, such as "python agent.py {task}", to run in place of the spec's
            strategy. It keeps its own model and has no limit, unless the spec sets them.
        checks: Functions that get the ended run and return whether it is right, or that and a reason.

    Returns:
        What `agent-playground show --json` prints, such as `id`, `status`, `answer`, `correct`, `checks`,
            `error` and `steps`. A run that fails or reaches a limit is returned too, and raises nothing.

    Raises:
        ValueError: The spec cannot be run, for example because it names an unknown tool. No run is stored.
    """
    playground = _playground(data_folder(), allow_irreversible)
    if agent is not None:
        spec = spec.model_copy(update={"strategy": playground.agents.add(agent).strategy})
        playground.agents.allow_server(None if "model" in spec.model_fields_set else spec.base_url)
    names = [
        FUNCTIONS.add(check, f"check {at}" * (getattr(check, "__name__", "") == "<lambda>"))
        for at, check in enumerate(checks, 1)
    ]
    spec = spec.model_copy(update={"check_functions": (*spec.check_functions, *names)}) if names else spec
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
    changes: bool | None = None,
) -> F:
    """Register a function as a tool under its own name, in place of any tool of that name.

    Args:
        function: A typed function, plain or async. Its signature gives the schema, and the model reads its
            docstring. What it returns is sent as text or JSON, and what it raises as an error. A parameter
            named `ctx` receives the `Context`.
        seconds: The time limit of one call. A plain function that overruns is abandoned, not killed.
        characters: The length at which a result is cut.
        irreversible: Whether each call needs approval.
        untrusted: Whether a stranger may have written the result, which is then marked as data.
        changes: Whether it changes things or only reads, for `expected_calls`. None guesses from its name.

    Returns:
        The function, unchanged, so that `@add_tool` works as a decorator.
    """
    TOOLS.add(
        Tool(
            function,
            seconds=seconds,
            characters=characters,
            irreversible=irreversible,
            untrusted=untrusted,
            changes=changes,
        )
    )
    return function


def add_strategy(function: S) -> S:
    """Register a function as a strategy under its own name, with - in place of _.

    Args:
        function: An `async (ctx, task, options) -> str` that returns the answer. `options` is annotated with
            a pydantic model, and may be left out. The first line of the docstring describes the strategy on
            the page.

    Returns:
        The function, unchanged, so that `@add_strategy` works as a decorator.

    Raises:
        ValueError: The function is not async.
    """
    method = Method(function, function.__name__.replace("_", " ").capitalize())
    if not inspect.iscoroutinefunction(method.function):
        raise UsageError(f"The strategy {method.name} must be an async function.")
    STRATEGIES.add(method)
    return function


@cache
def _playground(folder: Path, allow_irreversible: bool) -> Playground:
    return Playground(folder, allow_irreversible=allow_irreversible)
