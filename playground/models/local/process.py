"""The parent's end of a worker process."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from playground.jobs import processes


class WorkerError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The hub's HTTP status, if it was the hub that refused."""


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    @classmethod
    async def start(cls, *command: str | Path) -> Self:
        process = await asyncio.create_subprocess_exec(
            *processes.command_line("playground.models.local.worker", *command),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=processes.environment({"RUST_LOG": "off"}),
            **processes.own_process_group(),
        )
        return cls(process)

    @classmethod
    async def run(cls, *command: str | Path) -> dict[str, Any]:
        """Run a command that answers once."""
        child = await cls.start(*command)
        try:
            return await child.receive()
        finally:
            await child.kill()

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any]:
        assert self._process.stdout
        if not (line := await self._process.stdout.readline()):
            code = await self._process.wait()
            raise WorkerError(f"its process died with status {code}, most likely for lack of memory")
        message: dict[str, Any] = json.loads(line)
        if "error" in message:
            raise WorkerError(message["error"], message["status"])
        return message

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate()
