"""Labels settings in words. An experiment's stored labels echo its flags, as in `direct=True`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from playground.results.measures import settings_of
from playground.service.setting_names import OWNERS, is_default, setting_phrase, version_of
from playground.service.specs import UNKNOWN
from storage.experiments import Setting

SEPARATOR = " · "
MAX_PARTS_WITH_DEFAULTS = 3
"""A longer label leaves out the options, limits and switches that are at their defaults."""
_STORED_OPTION = re.compile(r"(memory\.)?(\w+)(?:=(.*)| (\d+))", re.S)


def _differences(specs: Sequence[dict[str, Any]]) -> list[list[str]]:
    """Lists what sets each spec apart. An option is compared only within one strategy or memory."""
    found = []
    for spec in specs:
        parts, unusual = [], []
        for name, value in spec.items():
            if spec["strategy"] == UNKNOWN and name not in ("strategy", "model"):
                continue  # An import records nothing else.
            owner = OWNERS.get(name)
            others = [other[name] for other in specs if not owner or other[owner] == spec[owner]]
            settings = (
                {f"{name}.{key}": (value[key], [other.get(key) for other in others]) for key in value}
                if isinstance(value, dict)
                else {name: (value, others)}
            )
            for path, (own, values) in settings.items():
                if any(one != own for one in values):
                    parts.append(setting_phrase(path, own, spec, version_of(own, values)))
                    unusual += parts[-1:] * (not is_default(path, own, spec))
        found.append(parts if len(parts) <= MAX_PARTS_WITH_DEFAULTS else unusual)
    return found


def labels(specs: Sequence[dict[str, Any]]) -> list[str]:
    """Labels settings by how they differ. No two labels are equal."""
    return _numbered_if_equal(
        [
            SEPARATOR.join(parts) or setting_phrase("strategy", spec["strategy"], spec)
            for spec, parts in zip(specs, _differences(specs), strict=True)
        ]
    )


def settings_in_words(settings: Sequence[Setting]) -> tuple[Setting, ...]:
    """Rewrites an experiment's stored labels in words. A name that a person gave stays as it is."""
    found = _numbered_if_equal(list(map(_in_words, settings)))
    return tuple(replace(setting, label=label) for setting, label in zip(settings, found, strict=True))


def renamed(name: str, before: Sequence[Setting], after: Sequence[Setting]) -> str:
    """Follows a change of labels in the name of an experiment that is named after its settings."""
    old, new = (": " + ", ".join(setting.label for setting in these) for these in (before, after))
    return name.removesuffix(old) + new if name.endswith(old) else name


def _in_words(setting: Setting) -> str:
    spec, pending, parts = settings_of(setting.spec), setting.label.split(SEPARATOR), []
    while pending:
        part = pending.pop(0)
        option = _STORED_OPTION.fullmatch(part)
        group = "memory_options" if option and option[1] else "options"
        if kind := next((kind for kind in OWNERS.values() if spec[kind] == part), None):
            part = setting_phrase(kind, part, spec)
        elif option and option[2] in spec[group]:
            value = spec[group][option[2]]
            part = setting_phrase(f"{group}.{option[2]}", value, spec, int(option[4] or 0))
            if option[3] is not None:  # A quoted text may itself hold the separator.
                del pending[: str(value).count(SEPARATOR)]
        parts.append(part)
    return SEPARATOR.join(parts)


def _numbered_if_equal(found: list[str]) -> list[str]:
    counts = Counter(found)
    return [f"{label} ({i})" if counts[label] > 1 else label for i, label in enumerate(found, 1)]
