"""Reads the JSON and safetensors files of a model's folder."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playground.errors import UsageError
from playground.models.local.conversion import INDEX, MAX_JSON_BYTES, SINGLE_FILE

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_json(file: Path, *, required: bool = True) -> dict[str, Any]:
    if not file.exists():
        if required:
            raise UsageError(f"it has no {file.name}")
        return {}
    if not file.is_file() or file.stat().st_size > MAX_JSON_BYTES:
        raise UsageError(f"{file.name} is not a plain file of at most {MAX_JSON_BYTES // 10**6} MB")
    try:
        value = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file.name} is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise UsageError(f"{file.name} is not a JSON object")
    return value


def shard_names(folder: Path) -> list[str]:
    """Returns the files that hold the weights. As in transformers, a single file wins over an index."""
    if (folder / SINGLE_FILE).exists():
        return [SINGLE_FILE]
    if not (folder / INDEX).exists():
        return sorted(file.name for file in folder.glob("*.safetensors"))
    shards = read_json(folder / INDEX).get("weight_map")
    names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
    if not names or any(set(name) & set("/\\:") or not name.endswith(".safetensors") for name in names):
        raise UsageError(f"{INDEX} does not list .safetensors files that lie beside it")
    return names


@dataclass(frozen=True)
class Tensor:
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def rows(self, start: int, stop: int) -> NDArray[np.float32]:
        """Reads a slice of the first axis. The file is not mapped, so that memory stays small."""
        stored, width = np.dtype(_STORED_AS[self.dtype]), math.prod(self.shape[1:])
        count = (min(stop, self.shape[0]) - start) * width
        values = np.fromfile(self.file, stored, count, offset=self.offset + start * width * stored.itemsize)
        if self.dtype == "BF16":  # It is the upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(-1, *self.shape[1:])


def read_tensors(folder: Path) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name in shard_names(folder):
        if not (folder / name).is_file():
            raise UsageError(f"it has no {name}")
        try:
            tensors |= _read_header(folder / name)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{name} is damaged or incomplete") from None
    return tensors


def _read_header(file: Path) -> dict[str, Tensor]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(min(length, MAX_JSON_BYTES)))
    header.pop("__metadata__", None)
    tensors, data_bytes = {}, file.stat().st_size - 8 - length
    for name, entry in header.items():
        dtype, shape, (start, end) = entry["dtype"], tuple(entry["shape"]), entry["data_offsets"]
        if dtype not in _STORED_AS:
            raise UsageError(f"{name} is stored as {dtype}, and only {', '.join(_STORED_AS)} are converted")
        expected = math.prod(shape) * np.dtype(_STORED_AS[dtype]).itemsize
        if not 0 <= start <= end <= data_bytes or end - start != expected:
            raise ValueError(name)
        tensors[name] = Tensor(file, 8 + length + start, dtype, shape)
    return tensors
