"""Finds or downloads the original weights of a model to train. The engine's copy is quantised."""

from pathlib import Path

import psutil

from playground.config import models_folder
from playground.errors import UsageError
from playground.models import downloads
from playground.models.local import safetensors_repository
from playground.models.local.conversion.files import read_json
from playground.models.local.weights import free_disk
from playground.models.sizes import size
from playground.runtime.model import Report

ARCHITECTURES = ("llama", "qwen2", "qwen3")
"""The architectures in which every layer attends to the whole text, as training's tree of tokens needs."""
WORKING_BYTES = 2 * 10**9


def fetch(base: str, report: Report) -> Path:
    """Returns the model's folder. A model that cannot be trained here is refused before its download."""
    folder = Path(base).expanduser()
    try:
        if not folder.is_dir():
            folder = models_folder() / "originals" / base.replace("/", "--")
            if not (folder / "complete").exists():
                _download(base, folder, report)
        _check(folder, sum(file.stat().st_size for file in folder.glob("*.safetensors")))
    except downloads.DownloadError as error:
        raise UsageError(f"Could not download {base}: {error}. Check the name and the network.") from None
    except UsageError as error:
        raise UsageError(f"Cannot train {base}: {error}.") from None
    return folder


def _download(base: str, folder: Path, report: Report) -> None:
    with downloads.locked(folder, report):
        files = safetensors_repository.survey(base, folder, _check_architecture)
        _check(folder, sum(file.size for file in files))
        if (free := free_disk()) < (needed := downloads.remaining(files, folder)):
            raise UsageError(f"it needs {size(needed)} of disk in {models_folder()}, which has {size(free)}")
        downloads.download(base, files, folder, report)
        (folder / "complete").touch()


def _check_architecture(folder: Path) -> None:
    if (kind := read_json(folder / "config.json").get("model_type")) not in ARCHITECTURES:
        raise UsageError(f"it is a {kind} model. Training takes {', '.join(ARCHITECTURES)}")


def _check(folder: Path, weight_bytes: int) -> None:
    if not weight_bytes:
        raise UsageError("it has no weights in .safetensors files")
    _check_architecture(folder)
    if (free := psutil.virtual_memory().available) < (needed := 3 * weight_bytes + WORKING_BYTES):
        raise UsageError(
            f"it needs about {size(needed)} of free memory, and this computer has {size(free)}. "
            "Close other programs, or pick a smaller model"
        )
