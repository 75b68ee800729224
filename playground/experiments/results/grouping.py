"""Which parts of a spec are its settings, and short names for how settings differ."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from playground.analysis.wording import one_line
from playground.runtime.spec import RunSpec

SETTINGS = (
    *("strategy", "memory", "budget", "model", "base_url", "tools", "options", "memory_options", "limits"),
    *("temperature", "reply_tokens", "recall_first", "episodes", "tweaks", "mocks", "prompt_edits"),
)
"""The other fields belong to the task or, as the seed does, to one repeat."""
_OWNERS = {"options": "strategy", "memory_options": "memory"}


def settings_of(spec: dict[str, Any]) -> dict[str, Any]:
    whole = RunSpec(task="?").model_dump(mode="json") | spec
    return {name: whole[name] for name in SETTINGS} | {"tools": sorted(whole["tools"])}


def apart_from_memory(spec: dict[str, Any]) -> str:
    """Equal for settings that differ in nothing but their memory and budget."""
    own = ("memory", "memory_options", "budget")
    return json.dumps({name: value for name, value in spec.items() if name not in own}, sort_keys=True)


def labels(specs: Sequence[dict[str, Any]]) -> list[str]:
    """An option is named only where it differs from that of another setting with the same method."""
    found = []
    for spec in specs:
        parts = []
        for name, value in spec.items():
            owner = _OWNERS.get(name)
            others = [other[name] for other in specs if not owner or other[owner] == spec[owner]]
            if isinstance(value, dict):
                keys = [key for key in value if any(other.get(key) != value[key] for other in others)]
                parts += [_named(key, value[key]) for key in keys]
            elif any(other != value for other in others):
                parts.append(_named(name, value))
        found.append(" · ".join(parts) or spec["strategy"])
    counts = Counter(found)
    return [f"{label} ({i})" if counts[label] > 1 else label for i, label in enumerate(found, 1)]


def _named(name: str, value: Any) -> str:
    if name in ("strategy", "memory", "model"):
        return str(value).rpartition("/")[2]
    if name == "prompt_edits":  # Never by its text, since labels go into reports of results only.
        return "edited prompt" if value else "unedited prompt"
    name = name.replace("_", " ")
    if value is True:
        return name
    if value is False or value in (None, "", []):
        return f"no {name}"
    if name == "tools":
        return "+".join(value)
    return (
        f"{name} {one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 24)}"
    )
