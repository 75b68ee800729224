"""What the command line must do for itself on Windows, where the shell and the console do less."""

import glob
import io
import os
import sys
from pathlib import Path
from typing import Any

WINDOWS = sys.platform == "win32"


def expand_paths(command: Any) -> None:
    """Makes a command and its subcommands expand `~` and wildcards in their file arguments.

    Click can expand arguments too, but it does so to all of them, and would rewrite a task such as `2*3`.
    """
    for parameter in command.params:
        parameter.callback = parameter.callback or (lambda _context, _parameter, value: _expanded(value))
    for subcommand in getattr(command, "commands", {}).values():
        expand_paths(subcommand)


def _expanded(value: Any) -> Any:
    if isinstance(value, Path):
        return Path(os.path.expanduser(value))  # noqa: PTH111 - Path.expanduser raises on an unknown user.
    if isinstance(value, list | tuple) and value and isinstance(value[0], Path):
        return [match for path in value for match in _matches(_expanded(path))]
    return value


def _matches(path: Path) -> list[Path]:
    """The files that a pattern names. Brackets are part of a name on Windows, and are no pattern."""
    if not {"*", "?"} & set(str(path)):
        return [path]
    found = glob.glob(str(path).replace("[", "[[]"), recursive=True)  # noqa: PTH207 - It may be absolute.
    return [Path(name) for name in sorted(found) if not Path(name).is_dir()] or [path]


def write_utf8() -> None:
    """Makes output UTF-8. If redirected, it is otherwise in a code page that lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and "PYTHONIOENCODING" not in os.environ:
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def input_is_terminal() -> bool:
    """Whether a person can answer a question. On Windows, `isatty` is also true of the device NUL."""
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    # Python reads a real console through a class of its own, and any other device as a file.
    return not (WINDOWS and isinstance(getattr(getattr(sys.stdin, "buffer", None), "raw", None), io.FileIO))
