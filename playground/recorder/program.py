"""Starts the user's program with no shell, keeps its output, and ends its whole process tree."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, cast

import psutil

from playground.errors import UsageError
from playground.jobs.processes import own_process_group
from storage import secrets

TASK = "{task}"
MAX_OUTPUT_BYTES = 1_000_000
"""How much is kept of the end of each of its two streams."""
MAX_QUOTED_CHARACTERS, MAX_QUOTED_LINES = 1500, 15
EXIT_SECONDS = 2.0
"""How long a process has to end once it is asked to, before it is killed."""
DRAIN_SECONDS = 1.0
_WATCHDOG = f'read _; kill -s TERM -- "$1" && sleep {EXIT_SECONDS:g} && kill -s KILL -- "$1"'
"""Ends a process or a group once its input closes, which the system sees to however this process dies."""
_SHELL_OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1", "&"}


def split_command(command: str, shell_hints: bool = True) -> list[str]:
    """Splits a command as a shell would, and checks that it can be started. Raises `UsageError`.

    With `shell_hints`, it refuses a pipe or a redirection, which would reach the program as an argument.
    """
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    try:
        arguments = list(lexer)
    except ValueError as error:
        raise UsageError(f"The agent's command cannot be read: {str(error).lower()}.") from None
    if not arguments:
        raise UsageError('The agent\'s command is empty. Give one such as "python agent.py {task}".')
    if TASK in arguments[0]:
        raise UsageError("The task cannot be the program itself. Put {task} after the program's name.")
    operators = (word for word in command.split() if word in _SHELL_OPERATORS and word in arguments)
    if shell_hints and (operator := next(operators, "")):
        raise UsageError(
            f"The agent's command holds {operator}, but no shell runs it. Put the line in a script."
        )
    if not shutil.which(arguments[0]):
        if os.path.isfile(arguments[0]):  # noqa: PTH113
            advice = (
                f'It is not an executable on the PATH. Name its interpreter, as in "python {arguments[0]}".'
            )
        elif "=" in arguments[0]:
            advice = "No shell runs the command, so set its variables before agent-playground."
        else:
            advice = "It was not found."
        raise UsageError(f"Cannot start the agent's program {arguments[0]!r}. {advice}")
    return arguments


def takes_task(arguments: Sequence[str]) -> bool:
    return any(TASK in argument for argument in arguments)


class Process(asyncio.SubprocessProtocol):
    """The running program. With `terminal`, it has our own standard streams, and nothing is kept of them."""

    def __init__(self, terminal: bool) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self._drained: asyncio.Future[None] = loop.create_future()
        self._terminal = terminal
        self._streams = {1: bytearray(), 2: bytearray()}
        self._cut: set[int] = set()
        self._transport: asyncio.SubprocessTransport | None = None
        self._watchdog: Popen[bytes] | None = None

    async def start(self, arguments: Sequence[str], task: str, environment: Mapping[str, str]) -> None:
        """Raises `OSError` or `ValueError` if the system refuses."""
        program = shutil.which(arguments[0]) or arguments[0]
        if not self._terminal:
            if takes_task(arguments) and program.lower().endswith((".bat", ".cmd")):
                raise ValueError("a batch file would read the task as commands, so give it on standard input")
            arguments = [argument.replace(TASK, task) for argument in arguments]
            environment = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **environment}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), None if self._terminal else PIPE)
        options: dict[str, Any] = streams | ({} if self._terminal else own_process_group())
        loop = asyncio.get_running_loop()
        transport, _ = await loop.subprocess_exec(
            lambda: self, program, *arguments[1:], env=environment, **options
        )
        if sys.platform != "win32":
            target = transport.get_pid() if self._terminal else -transport.get_pid()
            command = ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(target)]
            self._watchdog = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, **own_process_group())

    @property
    def status(self) -> int | None:
        return self._transport.get_returncode() if self._transport else None

    @property
    def stdout(self) -> str:
        return self._text(1)

    @property
    def stderr(self) -> str:
        return self._text(2)

    def last_words(self) -> str:
        """Returns a sentence that quotes the end of its output, for a message about a fault."""
        if self._terminal or not self._transport:
            return ""
        streams = (secrets.hide(text).splitlines()[-MAX_QUOTED_LINES:] for text in (self.stdout, self.stderr))
        ends = ["\n".join(lines)[-MAX_QUOTED_CHARACTERS:] for lines in streams if lines]
        return "\n".join([" The end of its output:", *ends]) if ends else " It printed nothing."

    def send(self, line: str) -> None:
        if (pipe := self._input) and not pipe.is_closing():
            pipe.write(f"{line}\n".encode(errors="replace"))

    def close_input(self) -> None:
        if pipe := self._input:
            pipe.close()

    async def end(self) -> None:
        """Ends the program and all that it started, and reads the rest of their output."""
        if not (transport := self._transport):
            return
        tree: list[psutil.Process] = []
        try:
            if self.exited.done():
                await asyncio.wait([self._drained], timeout=DRAIN_SECONDS)
            else:
                with suppress(psutil.Error):
                    root = psutil.Process(transport.get_pid())
                    tree = [root, *root.children(recursive=True)]
                self._signal(tree, kill=False)
                await asyncio.wait([self._drained], timeout=EXIT_SECONDS)
        finally:
            self._signal(tree, kill=True)
            if watchdog := self._watchdog:
                self._watchdog = None
                watchdog.kill()
                watchdog.communicate()
            await asyncio.wait([self.exited], timeout=DRAIN_SECONDS)
            transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | bytearray) -> None:
        kept = self._streams[fd]
        kept += data
        if len(kept) > MAX_OUTPUT_BYTES:
            del kept[:-MAX_OUTPUT_BYTES]
            self._cut.add(fd)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        self._drained.set_result(None)

    @property
    def _input(self) -> asyncio.WriteTransport | None:
        return cast(asyncio.WriteTransport | None, self._transport and self._transport.get_pipe_transport(0))

    def _text(self, fd: int) -> str:
        text = self._streams[fd].decode(errors="replace").replace("\r\n", "\n").strip()
        return "[the start is cut] " * (fd in self._cut) + text

    def _signal(self, tree: list[psutil.Process], kill: bool) -> None:
        """The tree holds children that left the process group, and the group those whose parent has died."""
        for process in tree:
            with suppress(psutil.Error):
                process.kill() if kill else process.terminate()
        if sys.platform != "win32" and self._transport and not self._terminal:
            with suppress(OSError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL if kill else signal.SIGTERM)
