"""Checks and completes a spec before anything is stored."""

import json
from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from playground.errors import ToolError, UsageError
from playground.runtime.spec import RunSpec, default_settings, validation_message
from playground.scoring import settings
from playground.service import teams
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS
from playground.tools import files
from storage import Store, secrets
from storage.records import digest

UNKNOWN = "unknown"
"""The strategy and the memory of an imported run."""


def read_spec(values: dict[str, Any]) -> RunSpec:
    """Validate a spec's values. Raises `UsageError`."""
    try:
        return RunSpec.model_validate(values)
    except ValidationError as error:
        raise UsageError(validation_message(error)) from None


def with_defaults(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in the settings and options that did not exist when a spec was stored.

    A rerun would use their defaults, so their absence is no difference between two runs.
    """
    spec = default_settings() | stored
    for name, methods, options in (
        ("strategy", STRATEGIES, "options"),
        ("memory", MEMORIES, "memory_options"),
    ):
        if method := methods.get(stored.get(name, "")):
            # A default is not validated here, so a team is still its name, at which pydantic would warn.
            defaults = method.options.model_construct().model_dump(mode="json", warnings=False)
            spec[options] = defaults | spec[options]
    return spec


def with_credentials(values: dict[str, Any]) -> dict[str, Any]:
    """Put the credentials back into stored settings, as far as this process still knows them."""
    revealed: dict[str, Any] = json.loads(secrets.reveal(json.dumps(values)))
    return revealed


def resolve(spec: RunSpec, store: Store) -> RunSpec:
    """Make a spec ready for a new run. What is built from the result does not check it again.

    This looks up its team, puts back the credentials that stored settings hide, validates it, and
    completes it. Raises `UsageError` if it cannot be run.
    """
    values = with_credentials(teams.with_team(spec, store).model_dump(mode="json"))
    for name, value in values.items():
        if lost := secrets.ALIAS.search(json.dumps(value)):
            raise UsageError(
                f"The setting {name} holds {lost[0]}, which stands for a credential that was never saved. "
                "Put the credential back in its place, or remove it."
            )
    spec = complete_spec(read_spec(values))
    check_prompt_edits(spec)
    return spec


def prompt_settings(spec: RunSpec) -> str:
    """A digest of the settings from which a strategy writes its system prompts."""
    names = {"strategy", "options", "tools", "tweaks", "mocks", "documents", "table"}
    added = [tool.name for tool in MEMORIES[spec.memory].tools] if spec.memory in MEMORIES else []
    return digest(json.dumps(spec.model_dump(mode="json", include=names), sort_keys=True), added)


def check_prompt_edits(spec: RunSpec) -> None:
    """Refuse an edit of a system prompt that was made under other settings, since it would be ignored."""
    edits = (edit for edit in spec.prompt_edits if edit.part == "system" and edit.made_for)
    if not spec.try_tool and any(edit.made_for != prompt_settings(spec) for edit in edits):
        raise UsageError(
            "The edited system prompt was written for another strategy, other options or other tools. "
            "Change those back, or run without the edit."
        )


def complete_spec(spec: RunSpec, also: Collection[str] = ()) -> RunSpec:
    """Return the spec with names as the registries spell them and every option filled in.

    A run stores this, so it keeps the prompts it ran with when the defaults change. `also` names tools that
    need not be in the registry. Raises `UsageError`.
    """
    strategy, memory = STRATEGIES.find(spec.strategy), MEMORIES.find(spec.memory)
    own = {*also, *(mock.name for mock in spec.mocks), *(tool.name for tool in memory.tools)}

    def spelt(name: str) -> str:
        return name if name in own else TOOLS.find(name).name

    tried = spec.try_tool and spelt(spec.try_tool)
    try:
        workspace = {files.inside(name): text for name, text in spec.files.items()}
        files.check_size(workspace)
    except ToolError as error:
        raise UsageError(str(error)) from None
    options = strategy.read_options(spec.options).model_dump(mode="json")
    settings.check_scorer(spec)
    if options.get("answer_key") and not (spec.scored or spec.earlier):
        raise UsageError("The option answer_key judges by the expected answer, and there is none.")
    if options.get("answer_key") and spec.scoring and spec.scoring.scorer in settings.SLOW_SCORERS:
        raise UsageError(f"The option answer_key does not work with the scorer {spec.scoring.scorer}.")
    picked = spec.tools if strategy.uses_tools else ()
    return spec.model_copy(
        update={
            "strategy": strategy.name,
            "options": options,
            "memory": memory.name,
            "memory_options": memory.read_options(spec.memory_options).model_dump(mode="json"),
            "tools": (tried,) if tried else tuple(dict.fromkeys(map(spelt, picked))),
            "try_tool": tried,
            "tweaks": {spelt(name): tweak for name, tweak in spec.tweaks.items()},
            "files": workspace,
        }
    )
