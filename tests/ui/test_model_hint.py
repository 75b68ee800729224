"""What the form says of a built-in model before it is run."""

from types import SimpleNamespace

import psutil

from playground.models.local import weights
from playground.runtime.spec import BUILT_IN_MODEL
from playground.ui.forms import model


def test_it_states_the_download_and_offers_a_small_computer_the_smaller_model(tmp_path, monkeypatch):
    memory = SimpleNamespace(total=16e9, available=8e9)
    monkeypatch.setenv("PLAYGROUND_CACHE", str(tmp_path / "not yet"))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(weights, "free_disk", lambda: 10**11)
    monkeypatch.setattr(model, "engine_missing", lambda: None)
    assert model._hint(BUILT_IN_MODEL) == "Runs here, with no key. The first run downloads 1.9 GB."
    memory.total, memory.available = 4e9, 3e9
    assert "try SmolLM2 360M. The first run downloads 1.9 GB." in model._hint(BUILT_IN_MODEL)
    smaller = model._hint("local:HuggingFaceTB/SmolLM2-360M-Instruct")
    assert smaller == "Quick, but often wrong. The first run downloads 724 MB."
