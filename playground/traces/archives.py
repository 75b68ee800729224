"""Unpacks a file, and gives the documents in each of its members."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

import brotli

from playground.errors import UsageError
from playground.parsing.loose_json import record
from playground.traces import limits
from playground.traces.documents import Documents, NotALog, parse_documents
from playground.traces.importers import atif, inspect

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

_ZIP, _GZIP, _ZSTD = (b"PK\3\4", b"PK\5\6"), b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_DAMAGE_ERRORS = (OSError, EOFError, ValueError, OverflowError, RuntimeError, zlib.error, zstd.ZstdError)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)


@contextmanager
def errors_prefixed(name: str) -> Iterator[None]:
    """Puts the name of a file, or of an archive's member, in front of any UsageError raised inside."""
    try:
        yield
    except UsageError as error:
        kind = NotALog if isinstance(error, NotALog) else UsageError
        raise kind(f"{name}: {error}" if name else str(error)) from error


def is_archive(data: bytes) -> bool:
    return data.startswith((*_ZIP, _GZIP, _ZSTD))


class Unpacker:
    """Unpacks one file. Everything that comes out of it counts against one size limit."""

    def __init__(self) -> None:
        self._room = limits.MAX_UNPACKED_BYTES

    def parts(self, data: bytes, member: str = "", depth: int = 0) -> Iterator[tuple[str, Documents]]:
        """Yields each plain file's name in the archive ("" outside one) and its documents."""
        if not is_archive(data):
            with errors_prefixed(member):
                documents = parse_documents(data)
            yield member, documents
        elif depth == limits.MAX_ARCHIVE_DEPTH:
            raise UsageError(f"Its archives are nested over {depth} deep, which is the limit.")
        elif not data.startswith(_ZIP):
            yield from self.parts(self._inflated(data, data.startswith(_GZIP)), member, depth + 1)
        elif inspect.is_archive(members := self._members(data)):
            log = inspect.archive_to_log(members, lambda data: parse_documents(data).whole())
            yield member, Documents([log])
        elif results := atif.trial_results(members):
            for name, content, result in atif.wanted_members(members, results):
                for inner, documents in self.parts(content, name, depth + 1):
                    with errors_prefixed(inner):
                        judged = [
                            record(one) | {atif.RESULT_KEY: result} for one in documents.whole() if result
                        ]
                    yield inner, Documents(judged) if judged else documents
        else:
            for name, content in members.items():
                yield from self.parts(content, name, depth + 1)

    def http_body(self, data: bytes, encoding: str) -> bytes:
        """Unpacks a recorded body. Many recorders have done so already, and leave its header as it was."""
        try:
            if data.startswith((_GZIP, _ZSTD)):
                return self._inflated(data, data.startswith(_GZIP))
            if encoding == "br":
                unpacked: bytes = brotli.Decompressor().process(data, output_buffer_limit=self._room + 1)
                self._take(len(unpacked))
                return unpacked or data
        except (UsageError, brotli.error):
            if self._room < 0:
                raise
        return data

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
