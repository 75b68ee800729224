"""Names a run's settings and their values in the words of the form, for tables, plots and reports.

A setting is given by its path in a spec, such as `budget`, `limits.cost` or `options.direct`.
"""

from collections.abc import Sequence
from typing import Any

from pydantic.fields import FieldInfo

from playground.formatting import one_line
from playground.runtime.spec import Limits, RunSpec
from playground.service.registry import MEMORIES, STRATEGIES
from playground.service.specs import UNKNOWN

MAX_QUOTED_CHARACTERS = 30
OWNERS = {"options": "strategy", "memory_options": "memory"}
"""For each group of options, the setting that names the method they belong to."""
_REGISTRIES = {"strategy": STRATEGIES, "memory": MEMORIES}
_TITLES = {
    "expected": "Expected answer",
    "forbidden": "Forbidden tools",
    "base_url": "Server address",
    "limits.model_calls": "Most model calls",
    "limits.tokens": "Most tokens",
    "limits.cost": "Most cost, $",
    "limits.seconds": "Most seconds",
    "reply_tokens": "Most tokens in a reply",
    "earlier": "Earlier turns",
    "user_model": "Simulated user's model",
    "user_turns": "Most turns of the simulated user",
    "step_mode": "Pause before each call",
    "collection": "Long-term memory",
    "recall_first": "Recall facts first",
    "episodes": "Recall earlier runs",
    "tweaks": "Changes to tools",
    "mocks": "Mock tools",
    "try_tool": "Tool tried alone",
    "scoring.rule": "Scoring rule",
    "scoring.model": "Judge",
    "scoring.relative": "Tolerance is a percentage",
    "scoring.threshold": "Least overlap of words",
    "scoring.stub": "Code before the answer",
}


def setting_title(path: str, spec: dict[str, Any]) -> str:
    """Returns a setting's title. `spec` says which strategy or memory an option belongs to."""
    if (field := _option(path, spec)) and field.title:
        return field.title
    group, _, key = path.partition(".")
    if group == "tweaks" and key:
        return f"Changes to {key}"
    return _TITLES.get(path) or (key or group).replace("_", " ").capitalize()


def setting_text(path: str, value: Any, spec: dict[str, Any]) -> str:
    """Returns a setting's whole value as text. Values that mean the same get the same text."""
    field = _option(path, spec)
    extra = field.json_schema_extra if field else None
    names_strategy = isinstance(extra, dict) and extra.get("names") == "strategies"
    registry = STRATEGIES if names_strategy else _REGISTRIES.get(path)
    if registry and value in registry:
        return registry[value].label
    if registry and value == UNKNOWN:
        return "Imported" if path == "strategy" else "not recorded"
    if path == "seed":
        return str(value)
    return _plain(sorted(value) if path in ("tools", "forbidden") and value else value)


def setting_phrase(path: str, value: Any, spec: dict[str, Any], version: int = 0) -> str:
    """Returns a few words for a setting and its value, such as "Summary" or "Answer directly: yes".

    A text that is too long to quote is called by its `version`, counted from 1, if that is given.
    """
    if path in _REGISTRIES:
        return setting_text(path, value, spec)
    if path == "model":
        return model_name(value) or "Model unknown"
    if path == "budget":
        return f"budget {value:,}" if value else "no budget"
    if path == "tools":
        return " + ".join(value) or "no tools"
    if path == "prompt_edits":  # Never by its text, since labels go into reports of results only.
        return "edited prompt" if value else "unedited prompt"
    named = isinstance(value, dict) and value.get("name")
    text = setting_text(path, named or value, spec)
    long = len(text) > MAX_QUOTED_CHARACTERS and not named
    if (long or value == "") and is_default(path, value, spec):
        text = "default"
    elif long and version:
        text = f"version {version}"
    return f"{setting_title(path, spec)}: {one_line(text, MAX_QUOTED_CHARACTERS)}"


def is_default(path: str, value: Any, spec: dict[str, Any]) -> bool:
    """Whether this is an option, a limit or a switch at its default value."""
    if isinstance(value, bool) and path in RunSpec.model_fields:
        return value is RunSpec.model_fields[path].default
    group, _, key = path.partition(".")
    field = Limits.model_fields.get(key) if group == "limits" else _option(path, spec)
    return field is not None and value == field.default


def version_of(value: Any, values: Sequence[Any]) -> int:
    """Returns the place of a value among the different `values`, counted from 1."""
    return len({repr(other) for other in values[: values.index(value)]}) + 1


def model_name(model: str) -> str:
    """Returns a model's name without its owner or folder."""
    return model.rpartition("/")[2]


def _option(path: str, spec: dict[str, Any]) -> FieldInfo | None:
    group, _, key = path.partition(".")
    owner = OWNERS.get(group)
    method = _REGISTRIES[owner].get(spec.get(owner, "")) if owner else None
    return method.options.model_fields.get(key) if method else None


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value)) or "none"
    if isinstance(value, dict):
        parts = (f"{key}: {_plain(item)}" for key, item in sorted(value.items()) if item)
        return "; ".join(parts) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}".removesuffix(".0")
    return "none" if value in (None, "") else str(value)
