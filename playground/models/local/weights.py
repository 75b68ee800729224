"""Finds the GGUF file of a local model, and has a worker process download or convert it the first time.

A model is ready when its folder exists, and the folder appears by one rename. Whatever an interrupted attempt
left behind is in the work folder beside it, where the next attempt picks it up.
"""

import importlib.util
import math
import platform
import re
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from playground.config import models_folder
from playground.errors import ModelFault, UsageError
from playground.extras import ENGINE, install_command
from playground.jobs.processes import WorkerError, WorkerProcess, environment
from playground.jobs.threads import in_thread
from playground.models.local import gguf_files
from playground.models.local.conversion import MAX_JSON_BYTES, SETTINGS_FILES
from playground.models.sizes import GB, size
from playground.runtime.model import Report
from storage.records import digest

BUILT_IN = {
    "HuggingFaceTB/SmolLM3-3B": ("SmolLM3 3B", 1_915_000_000),
    "HuggingFaceTB/SmolLM2-360M-Instruct": ("SmolLM2 360M", 724_000_000),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("SmolLM2 135M", 269_000_000),
}
"""Hub id: label, and bytes to download. Largest first."""
READY_MADE = {"HuggingFaceTB/SmolLM3-3B": ("ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q4_K_M.gguf")}
"""The repository and name of a GGUF file that saves downloading and converting a model's safetensors."""
MIN_OTHER_MEMORY = 2 * GB
"""What the system, a browser and the page need beside a model."""
CONVERTED = "model.gguf"
SERVER_INSTEAD = "pick a server such as Ollama, or a hosted provider"
_HUB_SOURCE = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<quantisation>[\w-]+)|/(?P<file>.+))?")


def engine_missing() -> str | None:
    """Returns a message if the engine is not installed, and otherwise None."""
    if importlib.util.find_spec("xllamacpp"):
        return None
    return (
        f"The engine for local models, xllamacpp, is not installed; it has no build for some systems "
        f"(this is {platform.system()} on {platform.machine()}). Try `{install_command([ENGINE])}`, "
        f"or {SERVER_INSTEAD}."
    )


def memory_needed(gguf_bytes: int) -> int:
    """Estimates the memory of a running model: its weights, a first context, and working space."""
    return int(1.25 * gguf_bytes) + GB // 2


def free_disk() -> int:
    folder = models_folder().absolute()
    return shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free


class FetchProcess(WorkerProcess):
    death_message = "The process that fetches the model died with status {}. Run again to carry on."


class Weights:
    """A model's weights. `source` is a GGUF file, a folder, or a hub id.

    A hub id may end in a quantisation, as `owner/name:Q8_0`, or in a file, as `owner/name/model.gguf`.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.original: Path | None = None
        """The person's own folder of safetensors."""
        self.own_file: Path | None = None
        """The person's own GGUF file, which is loaded where it lies."""
        self.repository = self.quantisation = self.hub_file = ""
        try:
            name = self._from_path(source) or self._from_hub(source)
        except OSError as error:
            raise UsageError(f"Cannot read {source}: {error.strerror}.") from None
        self.folder = models_folder() / "gguf" / name
        """Where the download or the converted copy is kept. It is never the person's own folder."""
        self.work_folder = self.folder.with_name(f"{name}.partial")

    @property
    def ready(self) -> bool:
        return self.file.is_file()

    @property
    def file(self) -> Path:
        """The file to load, once the model is ready. Of a split model it is the first part."""
        return self.own_file or min(self.folder.glob("*.[gG][gG][uU][fF]"), default=self.folder / CONVERTED)

    @property
    def file_bytes(self) -> int:
        """The size of a ready model, with all its parts."""
        return sum(self.file.with_name(name).stat().st_size for name in gguf_files.parts(self.file.name))

    @property
    def download_bytes(self) -> int | None:
        """The size of the download, if that is known without the network."""
        with suppress(OSError, ValueError):
            return int((self.work_folder / "size").read_text())
        return BUILT_IN[self.source][1] if self.source in BUILT_IN else None

    async def fetch(self, report: Report) -> None:
        """Makes the model ready. Cancelling this ends the worker, and keeps what it has downloaded."""
        if reason := engine_missing():
            raise ModelFault(reason)
        if self.ready:
            return
        process = FetchProcess("playground.models.local.fetch", self.source, env=environment({}))
        try:
            while "done" not in (message := await in_thread(process.receive)):
                report(message["activity"], message["progress"])
        except WorkerError as error:
            raise ModelFault(str(error)) from None
        finally:
            await in_thread(process.kill)
        if not self.ready:
            raise ModelFault(f"{self.source} has changed since the run began. Run again.")

    def check_memory(self, needed: int) -> None:
        if (free := psutil.virtual_memory().available) < needed:
            raise ModelFault(
                f"{self.source} needs about {size(needed)} of free memory, and this computer has "
                f"{size(free)}. Close other programs, or {self.alternatives()}."
            )

    def check_disk(self, needed: int) -> None:
        if (free := free_disk()) < needed:
            raise ModelFault(
                f"{self.source} needs {size(needed)} of free disk in {models_folder()}, which has "
                f"{size(free)}. Free some, set PLAYGROUND_CACHE to another folder, or {self.alternatives()}."
            )

    def alternatives(self) -> str:
        """Suggests a smaller model that would fit on this computer, or else a server."""
        if hub_id := self.smaller():
            return f"pick {BUILT_IN[hub_id][0]} (local:{hub_id}), or {SERVER_INSTEAD.removeprefix('pick ')}"
        return SERVER_INSTEAD

    def smaller(self) -> str | None:
        """Returns the largest built-in model that is smaller than this one and fits on this computer."""
        memory, disk = psutil.virtual_memory().available, free_disk()
        if self.source in BUILT_IN:
            own: float = BUILT_IN[self.source][1]
        else:
            own = self.file_bytes if self.ready else self.download_bytes or math.inf
        for hub_id, (_, count) in BUILT_IN.items():
            needed_disk = 0 if Weights(hub_id).ready else count if hub_id in READY_MADE else 1.6 * count
            if count < own and memory_needed(count) <= memory and needed_disk <= disk:
                return hub_id
        return None

    def is_tight_fit(self) -> bool:
        """Says whether a built-in model would crowd this computer, or not fit on it at all."""
        memory, needed = psutil.virtual_memory(), memory_needed(BUILT_IN[self.source][1])
        if memory.total < needed + MIN_OTHER_MEMORY:
            return True
        # A model that is ready may be loaded, and so be what has taken the free memory.
        return not self.ready and (memory.available < needed or free_disk() < (self.download_bytes or 0))

    def _from_path(self, source: str) -> str | None:
        """Reads a source on this computer, if it is one, and returns the name of its folder in the cache."""
        try:
            path = Path(source).expanduser()
        except RuntimeError:  # It names the home folder of an unknown user.
            return None
        if not source or not path.exists():
            return None
        if path.is_dir() and (path / "config.json").is_file() and any(path.glob("*.safetensors")):
            self.original = path.resolve()
            for file in path.glob("*.json"):
                if not file.is_file() or file.stat().st_size > MAX_JSON_BYTES:
                    raise UsageError(f"{file} is not a plain file of at most {size(MAX_JSON_BYTES)}.")
            # The files' times are part of the name, so that a changed model is converted anew.
            read = filter(Path.exists, [*path.glob("*.safetensors"), *map(path.joinpath, SETTINGS_FILES)])
            stamps = sorted((file.name, file.stat().st_mtime_ns) for file in read)
            return f"{self.original.name[:100]}--{digest(str(self.original))[:12]}--{digest(stamps)[:12]}"
        # A link is not resolved: the other parts of a split model lie beside the link.
        self.own_file = _checked_gguf(_gguf_in(path) if path.is_dir() else path).absolute()
        return digest(str(self.own_file))[:12]

    def _from_hub(self, source: str) -> str:
        named = {} if (match := _HUB_SOURCE.fullmatch(source)) is None else match.groupdict("")
        file = named.get("file", "")
        if gguf_files.is_gguf(source) and not (file and gguf_files.is_plain_path(file)):
            raise UsageError(f"There is no file {source}.")
        if not named or re.search(r"--|\.\.", named["repository"]) or (file and not gguf_files.is_gguf(file)):
            raise UsageError(
                f"{source!r} is not a GGUF file, a folder, or a hub id such as {next(iter(BUILT_IN))}."
            )
        self.repository, self.quantisation = named["repository"], named["quantisation"].upper()
        self.hub_file = file and gguf_files.parts(file)[0]
        return "--".join(filter(None, [self.repository, self.quantisation, self.hub_file])).replace("/", "--")


def _gguf_in(folder: Path) -> Path:
    try:
        name = gguf_files.choose(file.name for file in folder.iterdir())
    except UsageError as error:
        raise UsageError(f"Cannot choose a model in {folder}: {error}.") from None
    if not name:
        raise UsageError(
            f"{folder} is not a model folder: it needs a .gguf file, or config.json and .safetensors files."
        )
    return folder / name


def _checked_gguf(file: Path) -> Path:
    """Returns the model's first part, after checking that each part is there and is a GGUF file."""
    parts = [file.with_name(name) for name in gguf_files.parts(file.name)]
    for part in parts:
        if not part.exists():
            raise UsageError(f"{part} is missing. A split model needs all its parts in one folder.")
        if not gguf_files.starts_as_gguf(part):
            hint = " For safetensors, name the folder." if part.suffix == ".safetensors" else ""
            raise UsageError(f"{part} is not a GGUF file.{hint}")
    return parts[0]
