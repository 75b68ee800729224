"""Chooses among the GGUF files of a repository or a folder, by their names."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from playground.errors import UsageError

PREFERRED = ("Q4_K_M", "Q4_K_S", "Q4_0", "IQ4_XS", "MXFP4", "Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0", "F16", "BF16")
"""The quantisations to take when none is named. Those of about 4 bits lose little, and are quick on a CPU."""
MAX_NAMES_SHOWN = 12
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_NOT_A_MODEL = re.compile(r"mmproj|^imatrix|[._-]imatrix\.gguf$", re.IGNORECASE)


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def starts_as_gguf(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"GGUF"


def parts(name: str) -> list[str]:
    """Returns the names of all parts of a split model, given any of them. llama.cpp loads the first."""
    if not (part := _PART.search(name)):
        return [name]
    return [_PART.sub(f"-{number + 1:05}-of-{part[2]}", name) for number in range(int(part[2]))] or [name]


def choose(names: Iterable[str], quantisation: str | None = None) -> str | None:
    """Returns a model's first file, or None if there is no GGUF model. Raises `UsageError` if in doubt."""
    models = sorted({parts(name)[0] for name in names if _is_model(name)}, key=lambda name: (len(name), name))
    if not models:
        return None
    if len(models) == 1 and not quantisation:
        return models[0]
    for wanted in [quantisation] if quantisation else PREFERRED:
        pattern = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9_])", re.IGNORECASE)
        if found := list(filter(pattern.search, models)):
            # A variant such as name-UD-Q4_K_M only adds to the plain name. Anything else is another model.
            plain = set(_words(found[0]))
            if all(plain < set(_words(other)) for other in found[1:]):
                return found[0]
            models = found
            break
    problem = f"no {quantisation} file" if quantisation and not found else "several GGUF files"
    shown = ", ".join(sorted(models)[:MAX_NAMES_SHOWN]) + " and more" * (len(models) > MAX_NAMES_SHOWN)
    raise UsageError(f"it has {problem}. Add one of these to its name, after a slash: {shown}")


def is_plain_path(name: str) -> bool:
    """Says whether a file of this name stays inside the folder that it is saved in."""
    return all(re.fullmatch(r"[^.\\:\0-\x1f][^\\:\0-\x1f]*", part) for part in name.split("/"))


def _words(name: str) -> list[str]:
    return re.split(r"[-./]", name.lower())


def _is_model(name: str) -> bool:
    return is_gguf(name) and is_plain_path(name) and not _NOT_A_MODEL.search(PurePosixPath(name).name)
