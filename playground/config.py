"""The folders that hold the program's assets, the user's data and downloaded models."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
# A wheel has the folder inside the package; a checkout has it beside the package.
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"


def data_folder() -> Path:
    return Path(
        os.environ.get("PLAYGROUND_HOME") or platformdirs.user_data_dir("agent-playground")
    ).expanduser()


def models_folder() -> Path:
    cache = os.environ.get("PLAYGROUND_CACHE") or platformdirs.user_cache_dir("agent-playground")
    return Path(cache).expanduser().absolute() / "models"
