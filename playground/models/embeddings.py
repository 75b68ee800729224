"""Sentence embeddings on this computer: all-MiniLM-L6-v2 on ONNX Runtime. Every function here blocks."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from playground.config import models_folder
from playground.errors import UsageError
from playground.models.token_counts import Tokenizer
from storage.records import storable
from storage.vector_index import Vector

HUB_ID = "Xenova/all-MiniLM-L6-v2"
FILES = ("tokenizer.json", "onnx/model.onnx")
MAX_TOKENS = 256
"""The length that the model was trained on. The rest of a longer text is not read."""
SIZE = "90 MB"
LOADING = f"Loading the embedding model. The first time, that is a download of {SIZE}."

_loading = threading.Lock()


def download_size() -> str | None:
    """Returns the size of the download that the first embedding would start, or None if it is on disk."""
    return None if all((_folder() / name).exists() for name in FILES) else SIZE


def _folder() -> Path:
    return models_folder() / HUB_ID.replace("/", "--")


def load() -> None:
    with _loading:
        _model()


@cache
def _model() -> tuple[Tokenizer, Any]:
    folder = _folder()
    try:
        import onnxruntime

        if download_size():
            _download(folder)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Its threads would otherwise keep the cores from the local model after each text.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(folder / FILES[1], options, ["CPUExecutionProvider"])
        return Tokenizer(folder / FILES[0]), session
    except Exception as error:  # These libraries raise plain Exceptions.
        raise UsageError(
            f"Cannot load the embedding model {HUB_ID}: {str(error).strip()[:200]}. It is downloaded from "
            f"huggingface.co once. If its files are damaged, delete {folder}."
        ) from error


def _download(folder: Path) -> None:
    from playground.models import downloads

    def ignore(activity: str, share: float | None) -> None:
        """Callers show the size of this short download, with `LOADING` or `download_size`."""

    with downloads.locked(folder, ignore):
        downloads.download(HUB_ID, [downloads.look_up(HUB_ID, name) for name in FILES], folder, ignore)


def embed(text: str) -> Vector:
    """Returns the text's embedding. It has length 1, so a dot product is a cosine."""
    return _embed(storable(text[: MAX_TOKENS * 12]))


@lru_cache(4096)
def _embed(text: str) -> Vector:
    load()
    tokenizer, session = _model()
    ids = tokenizer.ids(text, framed=True)
    tokens = np.array([ids[:-1][: MAX_TOKENS - 1] + ids[-1:]], np.int64)
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}
    mean: Vector = session.run(None, inputs)[0][0].mean(axis=0)
    mean /= np.linalg.norm(mean)
    return mean


def similarities(query: str, texts: Sequence[str]) -> list[float]:
    wanted = embed(query)
    return [float(embed(text) @ wanted) for text in texts]
