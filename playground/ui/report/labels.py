"""Renames settings for a report of results only, where a label must not quote a prompt."""

import json
from dataclasses import replace
from typing import Any

from playground.experiments.results import Study
from playground.experiments.results.measures import labels, settings_of
from playground.service.registry import MEMORIES, STRATEGIES


def without_texts(study: Study) -> Study:
    """Rename the settings that differ in a text, with a number in place of each text."""
    numbers: dict[str, dict[str, int]] = {}
    specs = [_numbered(settings_of(setting.spec), numbers) for setting in study.settings]
    # Where no text tells the settings apart, the labels stay, as they may be the names of saved settings.
    if labels(specs) == labels([settings_of(setting.spec) for setting in study.settings]):
        return study
    settings = [replace(old, label=new) for old, new in zip(study.settings, labels(specs), strict=True)]
    # An experiment with no name of its own is named after its settings.
    before, after = (", ".join(setting.label for setting in these) for these in (study.settings, settings))
    return replace(study, name=study.name.replace(before, after), settings=tuple(settings))


def _numbered(spec: dict[str, Any], numbers: dict[str, dict[str, int]]) -> dict[str, Any]:
    def number(place: str, value: Any) -> Any:
        if not value or isinstance(value, int | float):
            return value
        seen = numbers.setdefault(place, {})
        return seen.setdefault(json.dumps(value, sort_keys=True), len(seen) + 1)

    spec = spec | {"mocks": number("mocks", spec["mocks"])}
    spec["tweaks"] = {
        tool: {name: number(f"{tool} {name}", value) for name, value in tweak.items() if value}
        for tool, tweak in spec["tweaks"].items()
    }
    for key, method in (
        ("options", STRATEGIES.get(spec["strategy"])),
        ("memory_options", MEMORIES.get(spec["memory"])),
    ):
        fields = method.options.model_json_schema()["properties"] if method else {}
        spec[key] = {
            name: value if value in fields.get(name, {}).get("enum", ()) else number(f"{key} {name}", value)
            for name, value in spec[key].items()
        }
    return spec
