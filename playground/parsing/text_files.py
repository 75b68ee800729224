"""Reads the files that a user names, up to a limit on their size, and decodes their text."""

import os
from pathlib import Path

from playground.errors import UsageError

MAX_BYTES = 4 * 10**6


class NotText(UsageError):
    """The bytes are binary or damaged. The message is worded to follow "Cannot read FILE: "."""

    def __str__(self) -> str:
        return "it is not text in a known encoding. Save it as UTF-8 text."


def decode_text(data: bytes) -> str:
    """Returns the text in the encoding that chardet detects, or raises `NotText`."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True)
    try:
        # chardet names no encoding for a log that is full of terminal colours.
        text = data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise NotText from None
    if "\0" in text:
        raise NotText
    return text


def read_bytes(path: Path, max_bytes: int = MAX_BYTES, label: str = "") -> bytes:
    """Returns the file's contents, or raises a `UsageError` that calls the file `label`."""
    label = label or str(path)
    try:
        with path.expanduser().open("rb") as file:
            # A pipe or a device reports a size of 0, so the read is bounded too.
            if os.fstat(file.fileno()).st_size <= max_bytes:
                data = file.read(max_bytes + 1)
                if len(data) <= max_bytes:
                    return data
    except OSError as error:
        raise UsageError(f"Cannot read {label}: {error.strerror}.") from None
    except (ValueError, RuntimeError):  # The name holds a null byte, or starts with an unknown ~user.
        raise UsageError(f"Cannot read {label}: there is no such file.") from None
    raise UsageError(f"Cannot read {label}: it is over the limit of {max_bytes / 10**6:g} MB.")


def read_text(path: Path, max_bytes: int = MAX_BYTES, label: str = "") -> str:
    """Reads a file as `read_bytes` does, and decodes it from whatever encoding it has."""
    try:
        return decode_text(read_bytes(path, max_bytes, label))
    except NotText as error:
        raise UsageError(f"Cannot read {label or path}: {error}") from None
