"""Downloads from a hub on loopback."""

import hashlib
import random

import pytest

from playground.errors import UsageError
from playground.models import downloads, embeddings
from playground.models.downloads import DownloadError
from tests.models.local.hub import only_hub

NAME, BODY = "sub/big.gguf", random.Random(0).randbytes(100_000)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with only_hub({NAME: BODY}, monkeypatch, tmp_path) as server:
        yield server


def download(folder, report=lambda *_: None):
    downloads.download("it", [downloads.look_up("test/tiny", NAME)], folder, report)
    assert [path.name for path in (folder / "sub").iterdir()] == ["big.gguf"]
    return (folder / NAME).read_bytes()


def interrupt(hub, folder):
    def stop(activity, _):
        if activity.startswith("Downloading"):
            raise KeyboardInterrupt

    hub.cut_after = 30_000
    with pytest.raises(KeyboardInterrupt):
        download(folder, stop)
    hub.cut_after, hub.sent = None, []
    return next((folder / "sub").iterdir()).stat().st_size


def test_the_size_is_shown_with_time_to_stop_before_the_first_byte(hub, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(downloads, "MAX_NOTICE_SECONDS", 10)
    monkeypatch.setattr(downloads.time, "sleep", lambda seconds: seen.append((seconds, len(hub.sent))))
    assert download(tmp_path, lambda activity, _: seen.append(activity)) == BODY
    assert "About to download it, once: 100 kB." in seen[0] and seen[1] == (2, 0)
    assert hub.tokens == [None]  # The token stays with the hub.


def test_a_connection_that_keeps_dropping_costs_no_byte_twice(hub, tmp_path):
    hub.cut_after = 15_000
    assert download(tmp_path) == BODY
    assert sum(length for _, length in hub.sent) == len(BODY)


def test_an_interrupted_download_resumes_and_says_what_is_left(hub, tmp_path):
    kept, seen = interrupt(hub, tmp_path), []
    assert download(tmp_path, lambda activity, _: seen.append(activity)) == BODY
    assert kept and hub.sent == [(kept, len(BODY) - kept)] and "the last" in seen[0]


def test_it_starts_anew_if_the_server_ignores_ranges_or_the_file_has_changed(hub, tmp_path):
    interrupt(hub, tmp_path / "a")
    interrupt(hub, tmp_path / "b")
    hub.ranges = False
    assert download(tmp_path / "a") == BODY
    hub.ranges, hub.repositories["test/tiny"][NAME] = True, BODY[::-1]
    assert download(tmp_path / "b") == BODY[::-1]


@pytest.mark.parametrize(
    "checksum",
    [
        hashlib.sha256(BODY).hexdigest(),
        hashlib.sha256(BODY).hexdigest()[:40],
        hashlib.sha1(b"blob 100000\0" + BODY).hexdigest(),
        hashlib.sha1(BODY).hexdigest(),
    ],
)
def test_a_damaged_file_is_never_kept(checksum, hub, tmp_path):
    hub.checksum, hub.damage = lambda *_: checksum, True
    with pytest.raises(DownloadError, match="arrived damaged"):
        download(tmp_path)
    assert not any((tmp_path / "sub").iterdir())
    hub.damage = False
    assert download(tmp_path) == BODY


def test_a_server_that_brings_nothing_is_given_up_on(hub, tmp_path):
    hub.cut_after = 0
    with pytest.raises(DownloadError):
        download(tmp_path)
    assert len(hub.sent) == downloads.MAX_ATTEMPTS
    hub.refused[NAME] = 503
    with pytest.raises(DownloadError, match="status 503"):
        download(tmp_path)


def test_the_embedding_model_is_verified_too(hub):
    hub.repositories[embeddings.HUB_ID], hub.damage = dict.fromkeys(embeddings.FILES, BODY), True
    with pytest.raises(UsageError, match="arrived damaged"):
        embeddings._model.__wrapped__()
