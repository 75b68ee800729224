"""Downloads files from the Hugging Face hub. A download says its size first, resumes, and is verified.

The hub's own client starts an interrupted file anew, so only the look-ups go through it. Every function
here blocks.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
from filelock import FileLock, Timeout
from huggingface_hub import HfApi, constants, get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from playground.errors import UsageError
from playground.models.sizes import GB, size
from playground.runtime.model import Report

MAX_NOTICE_SECONDS = 10
"""The longest that a download's size is shown before it starts. It is 2 seconds, and 2 more a GB."""
MAX_ATTEMPTS = 3
"""The most connections in a row that may bring nothing new."""
RETRY_SECONDS = 1.0
_LOOK_UP_SECONDS = 60
_REPORT_SECONDS = 0.5


class DownloadError(UsageError):
    """The hub could not be reached, or sent something else than the file. The message is a clause."""


class Refused(DownloadError):
    """The hub has no such file, or does not let this person read it."""

    def __init__(self, status: int) -> None:
        super().__init__(f"Hugging Face does not have it, or does not let you read it (status {status})")
        self.status = status


@dataclass(frozen=True)
class HubFile:
    repository: str
    name: str
    size: int
    etag: str

    def target(self, folder: Path) -> Path:
        return folder / self.name

    def partial(self, folder: Path) -> Path:
        """The name holds the version, so that a file that has changed on the hub is not continued."""
        return folder / f"{self.name}.{hashlib.sha256(self.etag.encode()).hexdigest()[:12]}.part"

    def bytes_in(self, folder: Path) -> int:
        for path in (self.target(folder), self.partial(folder)):
            with suppress(FileNotFoundError):
                return min(path.stat().st_size, self.size)
        return 0


def look_up(repository: str, name: str) -> HubFile:
    with _hub_errors():
        found = get_hf_file_metadata(_url(repository, name), timeout=_LOOK_UP_SECONDS)
    if found.size is None:
        raise DownloadError(f"the hub does not state the size of {name}")
    return HubFile(repository, name, found.size, found.etag or "")


def find(repository: str, name: str) -> HubFile | None:
    """Looks up a file that the repository may lack."""
    try:
        return look_up(repository, name)
    except Refused as error:
        if error.status == 404:
            return None
        raise


def list_files(repository: str) -> list[str]:
    with _hub_errors():
        return HfApi(_endpoint()).list_repo_files(repository)


def remaining(files: Sequence[HubFile], folder: Path) -> int:
    return sum(file.size - file.bytes_in(folder) for file in files)


def download(what: str, files: Sequence[HubFile], folder: Path, report: Report, reason: str = "") -> None:
    """Shows the size, gives the person time to stop, and then downloads what `folder` still lacks."""
    total = sum(file.size for file in files)
    if left := remaining(files, folder):
        seconds = min(2 + round(2 * left / GB), MAX_NOTICE_SECONDS)
        amount = size(total) if left == total else f"the last {size(left)} of {size(total)}"
        notice = f"{reason} About to download {what}, once: {amount}. Stop now if you do not want that."
        report(notice.strip(), 1 - left / total)
        time.sleep(seconds)
    reported = 0.0
    for file in files:
        for _ in _transfer(file, folder):
            if time.monotonic() - reported >= _REPORT_SECONDS:
                reported, done = time.monotonic(), total - remaining(files, folder)
                report(f"Downloading {what}, once: {size(done)} of {size(total)}.", done / total)


def download_small(file: HubFile, folder: Path) -> None:
    """Downloads a file of settings, which tells what the download proper will be."""
    for _ in _transfer(file, folder):
        pass


@contextmanager
def locked(folder: Path, report: Report) -> Iterator[None]:
    """Keeps other processes from writing to `folder`."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{folder}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        report("Waiting for another run that is fetching this model.", None)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _transfer(file: HubFile, folder: Path) -> Iterator[None]:
    """Yields whenever more has been written. The file gets its own name only once it is verified."""
    target, partial = file.target(folder), file.partial(folder)
    if target.is_file() and _is_intact(target, file):
        return
    target.unlink(missing_ok=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    for other in target.parent.iterdir():
        if other != partial and other.name.startswith(f"{target.name}.") and other.suffix == ".part":
            other.unlink()
    partial.touch()
    failures, most = 0, partial.stat().st_size
    while partial.stat().st_size < file.size:
        try:
            yield from _continue(file, partial)
        except Refused:
            raise
        except DownloadError:
            failures = 0 if partial.stat().st_size > most else failures + 1
            most = max(most, partial.stat().st_size)
            if failures == MAX_ATTEMPTS:
                raise
            time.sleep(RETRY_SECONDS * failures)
    if not _is_intact(partial, file):
        partial.unlink()
        raise DownloadError(f"{file.name} arrived damaged, and was deleted")
    partial.replace(target)


def _continue(file: HubFile, partial: Path) -> Iterator[None]:
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if start := partial.stat().st_size:
        headers["Range"] = f"bytes={start}-"
    url, seconds = _url(file.repository, file.name), constants.HF_HUB_DOWNLOAD_TIMEOUT
    # The client drops the token when a redirect leaves the hub.
    with (
        _hub_errors(),
        get_session().stream("GET", url, headers=headers, timeout=seconds, follow_redirects=True) as response,
    ):
        response.raise_for_status()
        # A server that ignores the range sends the whole file.
        with partial.open("ab" if response.status_code == 206 else "wb") as stream:
            for chunk in response.iter_bytes():
                stream.write(chunk)
                stream.flush()
                if stream.tell() > file.size:
                    return
                yield
            os.fsync(stream.fileno())
    if partial.stat().st_size < file.size:
        raise DownloadError(f"{file.name} ended early")


def _is_intact(path: Path, file: HubFile) -> bool:
    """Compares a file with its size and, where the ETag is a checksum, with that.

    The hub gives a large file's SHA-256 and a small one's id in Git. Mirrors also give the first 40 digits of
    the SHA-256, or a plain SHA-1.
    """
    if path.stat().st_size != file.size:
        return False
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", file.etag):
        return True
    for digest in (hashlib.sha256(), hashlib.sha1(b"blob %d\0" % file.size), hashlib.sha1()):
        with path.open("rb") as stream:
            while chunk := stream.read(2**20):
                digest.update(chunk)
        if digest.hexdigest().startswith(file.etag):
            return True
    return False


def _endpoint() -> str | None:
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or None


def _url(repository: str, name: str) -> str:
    return hf_hub_url(repository, name, endpoint=_endpoint())


@contextmanager
def _hub_errors() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, httpx2.InvalidURL, ConnectionError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404, 410, 451):
            raise Refused(status) from error
        cause = f"the hub answered with status {status}" if status else str(error).strip()
        raise DownloadError((cause or type(error).__name__).splitlines()[0].rstrip(".")) from error
