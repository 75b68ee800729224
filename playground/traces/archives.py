"""Unpacks a file and parses the documents in it: JSON, JSON Lines or OTLP's protobuf."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from playground.errors import UsageError
from playground.parsing.loose_json import TooDeep, record, too_deep
from playground.traces import limits
from playground.traces.importers import atif, inspect
from playground.traces.otlp import wire

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

NOT_A_TRACE = "It is not JSON, JSON Lines or OTLP in protobuf, nor an archive of those."
TOO_DEEP = f"Its {TooDeep()}."
_SPACE = re.compile(r"[\s\ufeff]*")
_DAMAGE_ERRORS = (OSError, EOFError, ValueError, OverflowError, RuntimeError, zlib.error, zstd.ZstdError)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)


@contextmanager
def errors_prefixed(name: str) -> Iterator[None]:
    """Puts the name of a file, or of an archive's member, in front of any UsageError raised inside."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{name}: {error}" if name else str(error)) from error


class Unpacker:
    """Unpacks one file. Everything that comes out of it counts against one size limit."""

    def __init__(self) -> None:
        self._room = limits.MAX_UNPACKED_BYTES

    def parts(self, data: bytes, member: str = "", depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
        """Yields each plain file's name in the archive ("" outside one) and its documents."""
        is_zip, is_gzip = data.startswith((b"PK\3\4", b"PK\5\6")), data.startswith(b"\x1f\x8b")
        if not (is_zip or is_gzip or data.startswith(b"\x28\xb5\x2f\xfd")):
            with errors_prefixed(member):
                documents = _parse_documents(data)
            yield member, documents
        elif depth == limits.MAX_ARCHIVE_DEPTH:
            raise UsageError(f"Its archives are nested over {depth} deep, which is the limit.")
        elif not is_zip:
            yield from self.parts(self._inflated(data, is_gzip), member, depth + 1)
        elif inspect.is_archive(members := self._members(data)):
            yield member, [inspect.archive_to_log(members, _parse_documents)]
        elif results := atif.trial_results(members):
            for name, content, result in atif.wanted_members(members, results):
                for inner, documents in self.parts(content, name, depth + 1):
                    judged = [record(one) | {atif.RESULT_KEY: result} for one in documents if result]
                    yield inner, judged or documents
        else:
            for name, content in members.items():
                yield from self.parts(content, name, depth + 1)

    def _take(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise UsageError(
                f"It unpacks to over {limits.MAX_UNPACKED_BYTES // 10**6} MB, which is the limit."
            )

    def _inflated(self, data: bytes, is_gzip: bool) -> bytes:
        packed, pieces = io.BytesIO(data), []
        with _damage_as_usage_error(), gzip.open(packed) if is_gzip else zstd.open(packed) as stream:
            while piece := stream.read(2**20):
                self._take(len(piece))
                pieces.append(piece)
        return b"".join(pieces)

    def _members(self, data: bytes) -> dict[str, bytes]:
        members = {}
        with _damage_as_usage_error(), zipfile.ZipFile(io.BytesIO(data)) as archive:
            # Of two members with one name the later counts, as when Inspect runs a sample again.
            wanted = {info.filename: info for info in archive.infolist() if _is_wanted(info.filename)}
            self._take(sum(info.file_size for info in wanted.values()))
            for name, info in wanted.items():
                if info.flag_bits & 1 or info.compress_type not in _METHODS:
                    raise UsageError(
                        "It has a password, or is not packed by deflate or zstd. Unpack it first."
                    )
                with archive.open(info) as stream:
                    # zipfile cuts a member to its stated size only after unpacking all that it has read.
                    members[name] = b"".join(iter(lambda: stream.read(4096), b""))
        return members


@contextmanager
def _damage_as_usage_error() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (*_DAMAGE_ERRORS, zipfile.BadZipFile) as error:
        raise UsageError(f"The archive is cut off or damaged ({error}).") from error


def _is_wanted(name: str) -> bool:
    return not (name.endswith("/") or name.startswith("__MACOSX/") or PurePosixPath(name).name == ".DS_Store")


def _parse_documents(data: bytes) -> list[Any]:
    try:
        return _parse_json(data)
    except UsageError:
        # A request in protobuf starts with the byte of a line feed, and its length may be that of a brace.
        if data.startswith(b"\n") and b"\x12" in data:
            return [wire.from_protobuf(data)]
        raise


def _parse_json(data: bytes) -> list[Any]:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if data.lstrip()[:1] not in (b"{", b"["):
            raise UsageError(NOT_A_TRACE) from error
        raise UsageError(f"It is cut off, or is not UTF-8, at byte {error.start:,}.") from error
    documents, decoder, at = [], json.JSONDecoder(), _skip_space(text, 0)
    if text[at : at + 1] not in ("{", "["):
        raise UsageError(NOT_A_TRACE if at < len(text) else "It is empty.")
    try:
        while at < len(text):
            document, end = decoder.raw_decode(text, at)
            documents.append(document)
            at = _skip_space(text, end)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise UsageError(
            f"Its JSON is cut off or damaged at line {error.lineno:,}, column {error.colno:,} ({cause})."
        ) from error
    except ValueError as error:
        raise UsageError("Its JSON has a number too long to read.") from error
    except RecursionError as error:
        raise UsageError(TOO_DEEP) from error
    if any(map(too_deep, documents)):
        raise UsageError(TOO_DEEP)
    return documents


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
