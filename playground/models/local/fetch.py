"""The child process that downloads a local model and converts it.

Stop kills it, so whatever it leaves in the work folder must be safe for the next attempt to pick up.
"""

import os
import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playground.config import models_folder
from playground.errors import ModelFault, UsageError
from playground.jobs.worker_pipe import attach
from playground.models import downloads
from playground.models.downloads import DownloadError, HubFile, Refused
from playground.models.local import gguf_files, safetensors_repository
from playground.models.local.conversion.convert import convert, converted_bytes, read_architecture
from playground.models.local.weights import BUILT_IN, CONVERTED, READY_MADE, Weights, memory_needed
from playground.runtime.model import Report


class Unconvertible(UsageError):
    """The safetensors are of a kind that the converter does not take."""


@contextmanager
def _as_unconvertible() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise Unconvertible(str(error)) from error


def _check_architecture(folder: Path) -> None:
    with _as_unconvertible():
        read_architecture(folder)


class Fetch:
    def __init__(self, weights: Weights, report: Report) -> None:
        self._weights, self._report = weights, report
        self._name = BUILT_IN[weights.source][0] if weights.source in BUILT_IN else weights.source
        self._originals = weights.work_folder / "safetensors"
        self._downloaded = weights.work_folder / "downloaded"
        """It exists once the safetensors are complete, so that converting them needs no network."""
        self._result = weights.work_folder / "result"

    def run(self) -> None:
        """Makes the model ready, or raises `ModelFault`."""
        weights = self._weights
        with self._explained(), downloads.locked(weights.folder, self._report):
            if weights.ready:
                return
            # A fine-tuned model has learnt the person's data.
            weights.work_folder.mkdir(mode=0o700, exist_ok=True)
            self._result.mkdir(mode=0o700, exist_ok=True)
            if weights.original or self._downloaded.exists():
                self._convert(weights.original or self._originals)
            else:
                self._from_hub()
            shutil.rmtree(weights.folder, ignore_errors=True)  # Someone deleted only the file in it.
            self._result.rename(weights.folder)
            shutil.rmtree(weights.work_folder, ignore_errors=True)
            if weights.original:
                self._delete_earlier_conversions()

    def _from_hub(self) -> None:
        weights, repository, reason = self._weights, self._weights.repository, ""
        self._report(f"Looking up {self._name} on Hugging Face.", None)
        if weights.hub_file:
            return self._download_gguf(repository, weights.hub_file)
        if weights.source in READY_MADE:
            try:
                return self._download_gguf(*READY_MADE[weights.source])
            except Refused as error:
                reason = (
                    f"The ready-made file was refused (status {error.status}), so the original is needed."
                )
        obstacle = None
        if not weights.quantisation:
            try:
                if files := safetensors_repository.survey(repository, self._originals, _check_architecture):
                    with _as_unconvertible():
                        converted = converted_bytes(self._originals)
            except Unconvertible as error:
                obstacle = error  # Some repositories hold a GGUF file too.
            else:
                if files:
                    return self._from_safetensors(files, converted, reason)
        try:
            name = gguf_files.choose(downloads.list_files(repository), weights.quantisation)
        except Refused as error:
            raise obstacle or error from None
        if not name:
            raise obstacle or UsageError(
                "it has no GGUF file" + " and no safetensors" * (not weights.quantisation)
            )
        return self._download_gguf(repository, name)

    def _from_safetensors(self, files: list[HubFile], converted: int, reason: str) -> None:
        self._check_room(files, self._originals, converted, extra_disk=converted)
        downloads.download(self._name, files, self._originals, self._report, reason)
        self._downloaded.touch()
        self._convert(self._originals)

    def _download_gguf(self, repository: str, first: str) -> None:
        files = [downloads.look_up(repository, name) for name in gguf_files.parts(first)]
        folder = self._weights.work_folder / "gguf"
        self._check_room(files, folder, sum(file.size for file in files))
        downloads.download(self._name, files, folder, self._report)
        self._empty_result()
        for file in files:
            if not gguf_files.starts_as_gguf(path := file.target(folder)):
                path.unlink()
                raise UsageError(f"{file.name} is not a GGUF file")
            path.rename(self._result / path.name)

    def _check_room(self, files: list[HubFile], folder: Path, gguf_bytes: int, extra_disk: int = 0) -> None:
        (self._weights.work_folder / "size").write_text(str(sum(file.size for file in files)))
        self._weights.check_memory(memory_needed(gguf_bytes))
        self._weights.check_disk(downloads.remaining(files, folder) + extra_disk)

    def _convert(self, original: Path) -> None:
        self._empty_result()
        with _as_unconvertible():
            self._weights.check_disk(converted_bytes(original))
        activity, shown = f"Converting {self._name} for llama.cpp. This happens once.", 0.0
        self._report(activity, shown)

        def progress(share: float) -> None:
            nonlocal shown
            if share >= shown + 0.02:
                shown = share
                self._report(activity, share)

        try:
            convert(original, self._result / CONVERTED, progress)
        except UsageError as error:
            self._empty_result()
            self._downloaded.unlink(missing_ok=True)  # The next attempt verifies the download again.
            raise Unconvertible(str(error)) from error

    def _empty_result(self) -> None:
        for file in self._result.iterdir():
            file.unlink()

    def _delete_earlier_conversions(self) -> None:
        folder = self._weights.folder
        same_original = folder.name.rpartition("--")[0]
        for other in folder.parent.iterdir():
            if other != folder and other.name.rpartition("--")[0] == same_original:
                shutil.rmtree(other, ignore_errors=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        source = self._weights.source
        try:
            yield
        except Refused as error:
            raise ModelFault(
                f"Hugging Face has no model {source} that you may read (status {error.status}). "
                "Check the name; a gated model needs HF_TOKEN."
            ) from error
        except DownloadError as error:
            here = [f"{label} (local:{id})" for id, (label, _) in BUILT_IN.items() if Weights(id).ready]
            instead = f"pick {here[0]}, which is already here" if here else "pick a server such as Ollama"
            raise ModelFault(
                f"Could not download {source}: {error}. The first run needs the network. Check the "
                f"connection and run again, which carries on where this stopped, or {instead}."
            ) from error
        except Unconvertible as error:
            raise ModelFault(
                f"Cannot convert {source}: {error}. Name a GGUF version of it instead, as "
                "local:OWNER/NAME-GGUF or local:FILE.gguf."
            ) from error
        except UsageError as error:
            raise ModelFault(f"Cannot use {source}: {error}.") from error
        except OSError as error:
            if (own := self._weights.original) and own in Path(error.filename or "").parents:
                raise ModelFault(f"Cannot read {error.filename}: {error.strerror}.") from error
            raise ModelFault(
                f"Cannot write the model to {models_folder()}: {error.strerror or error}. "
                "Set PLAYGROUND_CACHE to use another folder."
            ) from error


def main() -> None:
    send, _ = attach()
    try:
        Fetch(Weights(sys.argv[1]), lambda text, share: send(activity=text, progress=share)).run()
        send(done=True)
    except (ModelFault, UsageError) as error:
        send(error=str(error))
    except Exception as error:
        send(error=f"Could not fetch {sys.argv[1]}: {error!r}.", traceback=traceback.format_exc())
    os._exit(0)


if __name__ == "__main__":
    main()
