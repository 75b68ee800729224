"""Finds the smallest real chat model that the hub serves."""

import json
import os
import warnings
from functools import cache

import pytest
from filelock import FileLock
from huggingface_hub import snapshot_download
from huggingface_hub.errors import DryRunError

from playground.config import models_folder
from playground.models.local.weights import Weights
from playground.models.local.worker import FILES
from tests.training.support import TEMPLATE

INSTRUCT, BASE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M"


def is_served(hub_id):
    try:
        return bool(snapshot_download(hub_id, allow_patterns=FILES, dry_run=True))
    except DryRunError:
        return False


@cache
def chat_model():
    """Returns a hub id or a folder. Where a mirror lacks the chat model, its base model gets a template."""
    if Weights(INSTRUCT).ready or is_served(INSTRUCT):
        return INSTRUCT
    folder = models_folder() / "originals" / "SmolLM2-135M-with-template"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            if not is_served(BASE):
                (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Could not download {INSTRUCT}.")
            partial = folder.with_suffix(".partial")
            snapshot_download(BASE, allow_patterns=FILES, local_dir=partial)
            config = partial / "tokenizer_config.json"
            config.write_text(json.dumps(json.loads(config.read_bytes()) | {"chat_template": TEMPLATE}))
            partial.rename(folder)
    warnings.warn(f"The hub does not serve {INSTRUCT}, so {BASE} stands in for it.", stacklevel=2)
    return str(folder)
