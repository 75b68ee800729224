"""Loads and calls the user's own checks, which are Python functions named at launch."""

import asyncio
import inspect
import runpy
import sys
from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from playground.errors import ModelFault, UsageError
from playground.formatting import one_line
from playground.jobs.threads import in_thread
from playground.parsing.text_files import read_bytes
from playground.runtime.spec import RunSpec
from storage.records import storable
from storage.records.checks import CheckResult

MAX_CHECK_SECONDS = 120
MAX_REASON_CHARACTERS = 500
Check = Callable[[dict[str, Any]], Any]


@dataclass
class CheckFunctions:
    """The functions that this process may call. A stored run holds only their names."""

    named: dict[str, Check] = field(default_factory=dict)
    defaults: list[str] = field(default_factory=list)
    """Those that apply to a task which names none."""
    reset: Callable[[], Any] | None = None

    def add(self, function: Check, name: str = "") -> str:
        """Registers a check and returns its name. Raises `UsageError` if it cannot take a run."""
        name = name or getattr(function, "__name__", type(function).__name__)
        _require_arguments(function, 1, f"The check {name} must take one argument, the run.")
        self.named[name] = function
        return name

    def add_file(self, path: Path) -> None:
        """Loads a file's public functions, or only those whose names start with "check" if it has any."""
        read_bytes(path)  # It names the cause if the file cannot be read.
        if (folder := str((path := path.expanduser().resolve()).parent)) not in sys.path:
            sys.path.append(folder)  # For the modules beside it.
        try:
            values = runpy.run_path(str(path), run_name="checks_file")
        except (Exception, SystemExit) as error:
            raise UsageError(f"Cannot load the checks in {path}: {_error_text(error)}") from None
        own = {
            name: value
            for name, value in values.items()
            if inspect.isfunction(value) and value.__module__ == "checks_file" and name[0] != "_"
        }
        if reset := values.get("reset"):
            _require_arguments(reset, 0, f"The function reset in {path} must take no arguments.")
            self.reset = reset
        # Taken for a check, it would wipe the state that the others are about to look at.
        if misnamed := [name for name in own if name.startswith("reset_")] if not reset else []:
            raise UsageError(f"To have {misnamed[0]} in {path} called before each run, name it reset.")
        names = [name for name in own if name.startswith("check")] or [
            n for n in own if not n.startswith("reset")
        ]
        if not (names or reset):
            raise UsageError(f"{path} defines no check. Write one as: def check_stock(run): return True")
        self.defaults += [self.add(own[name], name) for name in names if name not in self.defaults]

    def applied(self, spec: RunSpec) -> RunSpec:
        """Returns the spec with the functions that will check it. Raises `UsageError` for an unknown one."""
        if unknown := [name for name in spec.check_functions if name not in self.named]:
            advice = (
                f"Pick from: {', '.join(self.named)}." if self.named else "Give its file with --checks-file."
            )
            raise UsageError(
                f"The column 'check functions' names {unknown[0]}, which is not loaded. {advice}"
            )
        if spec.check_functions or spec.try_tool:
            return spec
        return spec.model_copy(update={"check_functions": tuple(self.defaults)})

    async def reset_state(self) -> None:
        """Raises `ModelFault` if the reset fails, since a run on stale state would prove nothing."""
        try:
            if self.reset:
                await _call(self.reset)
        except Exception as error:
            raise ModelFault(f"The function reset failed, so nothing was run: {_error_text(error)}") from None

    async def check(self, name: str, run: dict[str, Any], steps: Collection[int]) -> CheckResult:
        """Calls a check. Whatever goes wrong in it makes the result unclear."""
        if not (function := self.named.get(name)):
            return CheckResult("function", name, None, f"The check {name} is not loaded. Give --checks-file.")
        try:
            returned = await _call(partial(function, deepcopy(run)))
            passed, reason, step = (
                (*returned, None, None, None)[:3] if isinstance(returned, tuple) else (returned, None, None)
            )
            # NumPy's truth values are no `bool`, but equal one.
            if passed not in (True, False) and not (passed is None and reason):
                said = one_line(storable(repr(returned)), 80)
                return CheckResult(
                    "function", name, None, f"The check {name} returned {said}, not True or False."
                )
            reason = one_line(storable(str(reason or "")), MAX_REASON_CHARACTERS)
        except Exception as error:
            return CheckResult("function", name, None, f"The check {name} raised {_error_text(error)}")
        step = step if isinstance(step, int) and step in steps else None
        if passed or passed is None:
            return CheckResult("function", name, passed and True, reason, step=step)
        reason = f"The check {name} failed{f': {reason}' if reason else '.'}"
        return CheckResult("function", name, False, reason, "failed-function", step)


FUNCTIONS = CheckFunctions()


def _require_arguments(function: Callable[..., Any], count: int, message: str) -> None:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        raise UsageError(message) from None


async def _call(function: Callable[[], Any]) -> Any:
    """Calls the user's code in a thread of its own, so that it holds up no run."""

    def call() -> Any:
        try:
            result = function()
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        except Exception:
            raise
        except BaseException as error:  # As from sys.exit or pytest.fail, which would end the runs' loop.
            raise RuntimeError(_error_text(error)) from None

    try:
        async with asyncio.timeout(MAX_CHECK_SECONDS) as deadline:
            return await in_thread(call)
    except TimeoutError:
        if deadline.expired():
            raise TimeoutError(f"it took longer than {MAX_CHECK_SECONDS} seconds") from None
        raise


def _error_text(error: BaseException) -> str:
    return one_line(storable(f"{type(error).__name__}: {error}"), MAX_REASON_CHARACTERS).rstrip(": ")
