"""Downloads and converts a local model, after checking that there is memory and disk for it.

A model is ready when its folder exists, and the folder appears by one rename. Whatever an interrupted attempt
left behind is in the work folder beside it, where the next attempt picks it up or clears it.
"""

import asyncio
import importlib.util
import platform
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from playground.config import models_folder
from playground.errors import ModelFault, UsageError
from playground.jobs.processes import WorkerError
from playground.models.local.process import EngineProcess
from playground.runtime.model import Report
from storage.records import digest

GB = 10**9
MAX_JSON_BYTES = 100 * 10**6
BUILT_IN = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": ("SmolLM2 1.7B", 3_425_000_000),
    "HuggingFaceTB/SmolLM2-360M-Instruct": ("SmolLM2 360M", 726_000_000),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("SmolLM2 135M", 271_000_000),
}
"""Hub id: label, and bytes to download. Largest first."""
SERVER_INSTEAD = "pick a server such as Ollama, or a hosted provider"


def size(count: float) -> str:
    return f"{count / GB:.1f} GB" if count >= GB else f"{count / 10**6:.0f} MB"


def engine_missing() -> str | None:
    """Returns a message if the engine is not installed, and otherwise None."""
    if importlib.util.find_spec("mistralrs"):
        return None
    return (
        f"The engine for local models, mistralrs, is not installed; it has no build for some systems "
        f"(this is {platform.system()} on {platform.machine()}). Try `pip install -r requirements.txt` "
        f"again, or {SERVER_INSTEAD}."
    )


def memory_needed(weight_bytes: int) -> int:
    """Converting and running both take about the size of the original weights, and a little more."""
    return weight_bytes + GB // 2


def disk_needed(weight_bytes: int) -> int:
    return int(weight_bytes * 1.6)


class Weights:
    def __init__(self, source: str) -> None:
        self.source = source
        original = Path(source).expanduser()
        self.original = original.resolve() if source and original.is_dir() else None
        if self.original:
            if not (original / "config.json").is_file() or not any(original.glob("*.safetensors")):
                raise UsageError(
                    f"{source} is not a model folder: it needs config.json and .safetensors files."
                )
            for file in original.glob("*.json"):
                if not file.is_file() or file.stat().st_size > MAX_JSON_BYTES:
                    raise UsageError(f"{file} is not a plain file of at most {size(MAX_JSON_BYTES)}.")
            # The files' times are part of the name, so that changed weights are converted anew.
            stamps = sorted((file.name, file.stat().st_mtime_ns) for file in original.glob("*.safetensors"))
            name = f"{self.original.name}--{digest(str(self.original), stamps)[:12]}"
        elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
            name = source.replace("/", "--")
        else:
            raise UsageError(f"{source!r} is neither a folder nor a hub id such as {next(iter(BUILT_IN))}.")
        self.folder = models_folder() / name
        self._work = models_folder() / f"{name}.partial"

    @property
    def ready(self) -> bool:
        return self.folder.is_dir()

    async def fetch(self, report: Report) -> None:
        if reason := engine_missing():
            raise ModelFault(reason)
        if self.ready:
            return
        try:
            async with self._file_lock(report):
                if not self.ready:
                    await self._fetch(report)
        except OSError as error:
            raise ModelFault(
                f"Cannot write the model to {models_folder()}: {error.strerror}. "
                "Set PLAYGROUND_CACHE to use another folder."
            ) from error

    def check_memory(self, needed: int) -> None:
        if (free := psutil.virtual_memory().available) < needed:
            raise ModelFault(
                f"{self.source} needs about {size(needed)} of free memory, and this computer has "
                f"{size(free)}. Close other programs, or {self.alternatives()}."
            )

    def alternatives(self) -> str:
        """Suggests a smaller model that would fit on this computer, or else a server."""
        memory, disk = psutil.virtual_memory().available, shutil.disk_usage(models_folder()).free
        own = BUILT_IN.get(self.source, ("", float("inf")))[1]
        for hub_id, (label, count) in BUILT_IN.items():
            if (
                count < own
                and memory_needed(count) <= memory
                and (Weights(hub_id).ready or disk_needed(count) <= disk)
            ):
                return f"pick the smaller {label} (local:{hub_id}), or {SERVER_INSTEAD.removeprefix('pick ')}"
        return SERVER_INSTEAD

    async def _fetch(self, report: Report) -> None:
        for leftover in self._work.glob("converted*"):
            shutil.rmtree(leftover, ignore_errors=True)
        original = self.original or await self._download(report)
        count = sum(file.stat().st_size for file in original.glob("*.safetensors"))
        self._check_disk(disk_needed(count) - count)
        self.check_memory(memory_needed(count))
        report("Converting the model for this computer. This happens once, in a minute or two.", None)
        self._work.mkdir(exist_ok=True)
        converted = Path(tempfile.mkdtemp(prefix="converted", dir=self._work))
        try:
            # The widths of small models do not suit Q4K, which is then several times slower.
            await EngineProcess.run("convert", original, converted, "Q4K" if count > 2 * GB else "Q8_0")
        except WorkerError as error:
            raise ModelFault(
                f"The engine could not load {self.source}: {error}. Instead, {self.alternatives()}."
            ) from None
        converted.rename(self.folder)
        shutil.rmtree(self._work, ignore_errors=True)

    async def _download(self, report: Report) -> Path:
        target, complete = self._work / "download", self._work / "downloaded"
        if complete.exists():
            return target
        for stale in target.rglob("*.incomplete"):  # The hub client cannot resume these.
            stale.unlink()
        report(f"Looking up {self.source} on Hugging Face.", None)
        try:
            files = (await EngineProcess.run("survey", self.source))["files"]
            if not any(name.endswith(".safetensors") for name in files):
                raise ModelFault(f"{self.source} has no model.safetensors, which the engine needs.")
            total = sum(files.values())
            self.check_memory(memory_needed(total))
            self._check_disk(disk_needed(total) - _bytes_in(target))
            async with _progress(target, total, report):
                await EngineProcess.run("download", self.source, target)
        except WorkerError as error:
            raise ModelFault(self._download_failure(error)) from None
        complete.touch()
        return target

    def _download_failure(self, error: WorkerError) -> str:
        if error.status in (401, 403, 404):
            return (
                f"Hugging Face has no model {self.source} that you may read (status {error.status}). "
                "Check the name; a gated model needs HF_TOKEN."
            )
        here = [
            f"{label} (local:{hub_id})" for hub_id, (label, _) in BUILT_IN.items() if Weights(hub_id).ready
        ]
        instead = f"pick {here[0]}, which is already here" if here else "pick a server such as Ollama"
        return (
            f"Could not download {self.source}: {str(error).rstrip('.')}. The first run needs the network. "
            f"Check the connection and run again, or {instead}."
        )

    def _check_disk(self, needed: int) -> None:
        if (free := shutil.disk_usage(models_folder()).free) < needed:
            raise ModelFault(
                f"{self.source} needs {size(needed)} of free disk in {models_folder()}, which has "
                f"{size(free)}. Free some, set PLAYGROUND_CACHE to another folder, or {self.alternatives()}."
            )

    @asynccontextmanager
    async def _file_lock(self, report: Report) -> AsyncIterator[None]:
        models_folder().mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{self.folder}.lock")
        while not lock.is_locked:
            try:
                lock.acquire(blocking=False)
            except Timeout:
                report("Waiting for another run that is fetching this model.", None)
                await asyncio.sleep(0.5)
        try:
            yield
        finally:
            lock.release()


@asynccontextmanager
async def _progress(folder: Path, total: int, report: Report) -> AsyncIterator[None]:
    async def follow() -> None:
        while True:
            done = min(_bytes_in(folder), total)
            report(f"Downloading the model, once: {size(done)} of {size(total)}.", done / total)
            await asyncio.sleep(0.5)

    task = asyncio.create_task(follow())
    try:
        yield
    finally:
        task.cancel()


def _bytes_in(folder: Path) -> int:
    count = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # Files are renamed as they complete.
            count += file.stat().st_size
    return count
