"""A training as one JSON document: what the command prints, and what a model's folder keeps."""

import json
from pathlib import Path
from typing import Any

from storage.files import write_file
from storage.trainings import Training

FILE = "training.json"


def document(training: Training) -> dict[str, Any]:
    result = training.result or {}
    return {
        "id": training.id,
        "kind": training.kind,
        "data": training.data,
        "seed": training.settings["seed"],
        "settings": training.settings,
        **result.get("standings", {}),
        **{name: result.get(name) for name in ("gains", "measured_on", "notes")},
        "experiment": training.experiment_id,
    }


def write(training: Training, folder: Path) -> None:
    text = json.dumps(document(training) | {"losses": training.losses}, indent=2)
    write_file(folder / FILE, text.encode())
