"""Finds the files of a safetensors model on the hub by their names, so that no listing is needed."""

from collections.abc import Callable
from pathlib import Path

from playground.errors import UsageError
from playground.models import downloads
from playground.models.downloads import HubFile
from playground.models.local.conversion import INDEX, MAX_JSON_BYTES, SETTINGS_FILES, SINGLE_FILE
from playground.models.local.conversion.files import shard_names
from playground.models.sizes import size


def survey(repository: str, folder: Path, check_config: Callable[[Path], object]) -> list[HubFile]:
    """Saves a model's settings and tokenizer in `folder`, and returns its weights, if it has safetensors.

    `check_config` is called on the folder as soon as that has config.json, and may raise.
    """
    single = downloads.find(repository, SINGLE_FILE)
    index = None if single else downloads.find(repository, INDEX)
    if not (single or index):
        return []
    for file in filter(None, [index, *(downloads.find(repository, name) for name in SETTINGS_FILES)]):
        if file.size > MAX_JSON_BYTES:
            raise UsageError(f"its {file.name} is larger than {size(MAX_JSON_BYTES)}")
        downloads.download_small(file, folder)
        if file.name == "config.json":
            check_config(folder)
    return [single] if single else [downloads.look_up(repository, name) for name in shard_names(folder)]
