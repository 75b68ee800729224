"""What starting a part of the program loads. Joining two modules can change that unnoticed."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("playground.models.local.worker", {"storage", "pydantic"}),
        ("playground.training.worker", {"playground.service", "torch"}),
    ],
)
def test_a_worker_starts_without_what_it_does_not_need(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"
    root = Path(__file__).parents[1]
    loaded = set(subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True).split())
    assert module in loaded
    assert not loaded & unwanted
