"""The local engine's worker process, as the event loop of the runs uses it."""

from pathlib import Path
from typing import Any

from playground.jobs.processes import WorkerProcess, environment
from playground.jobs.threads import in_thread


class EngineProcess(WorkerProcess):
    """Adds waits that do not block the loop. Whoever cancels `reply` must then `close` the process."""

    death_message = "its process died with status {}, most likely for lack of memory"

    def __init__(self, *command: str | Path) -> None:
        super().__init__("playground.models.local.worker", *command, env=environment({"RUST_LOG": "off"}))

    @classmethod
    async def run(cls, *command: str | Path) -> dict[str, Any]:
        """Runs a command that answers once, and returns the answer."""
        process = cls(*command)
        try:
            return await process.reply()
        finally:
            await process.close()

    async def reply(self) -> dict[str, Any]:
        return await in_thread(self.receive)

    async def close(self) -> None:
        await in_thread(self.kill)
