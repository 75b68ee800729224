"""Fetching the model that a training starts from, against a hub on loopback."""

from types import SimpleNamespace

import psutil
import pytest

from playground.errors import UsageError
from playground.training import base_model
from playground.training.job_config import Finetune
from tests.models.local import tiny
from tests.models.local.hub import only_hub


def test_a_base_is_checked_then_announced_then_downloaded_once(tmp_path, monkeypatch):
    files, seen, memory = tiny.model_files(shards=2), [], SimpleNamespace(available=10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with only_hub(files, monkeypatch, tmp_path) as hub:
        hub.lists, hub.repositories["test/gemma"] = False, tiny.model_files(model_type="gemma3")
        for base, cause in {
            "test/gemma": "gemma3 model",
            "test/tiny": "free memory",
            "test/no": "401",
        }.items():
            with pytest.raises(UsageError, match=cause):
                base_model.fetch(base, print)
        memory.available = 10**10
        folder = base_model.fetch("test/tiny", lambda stage, _: seen.append((stage, len(hub.sent))))
    assert "About to download test/tiny, once: 613 kB" in seen[0][0] and seen[0][1] == 0
    assert all((folder / name).read_bytes() == body for name, body in files.items())
    assert base_model.fetch("test/tiny", print) == folder


def test_a_gguf_file_is_no_base():
    with pytest.raises(ValueError, match="GGUF file cannot be trained"):
        Finetune(base="local:test/tiny/model.gguf", saved=True)
