"""Finds, reads and saves teams: the presets, those that people save, and team files."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from playground.errors import UsageError
from playground.models.catalog import split_name
from playground.parsing.text_files import NotText, decode_text
from playground.runtime.spec import RunSpec, normalize_name, validation_message
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS, team_strategies
from playground.strategies.common.roles import Role, Team, presets
from storage import Store

MAX_BYTES = 10**6


def all_teams(store: Store) -> dict[str, Team]:
    return presets() | {name: Team.model_validate(store.teams.get(name)) for name in store.teams.names()}


def find(store: Store, name: str) -> Team:
    teams = all_teams(store)
    if team := next(
        (team for other, team in teams.items() if normalize_name(other) == normalize_name(name)), None
    ):
        return team
    raise UsageError(f"There is no team named {name!r}. Pick from: {'; '.join(teams)}.")


def with_team(spec: RunSpec, store: Store) -> RunSpec:
    """Replace a team's name in a spec with the team, so that the run keeps it whatever is edited later."""
    name = spec.options.get("team")
    if spec.strategy.strip().lower() not in team_strategies() or not isinstance(name, str) or "{" in name[:1]:
        return spec
    return spec.model_copy(
        update={"options": spec.options | {"team": find(store, name).model_dump(mode="json")}}
    )


def read_team(values: Any, mocks: Collection[str] = ()) -> Team:
    """Validate a team. Its tools must be registered, or be among the `mocks` of the run that it is for."""
    try:
        team = Team.model_validate(values)
    except ValidationError as error:
        message = re.sub(
            r"'roles\.(\d+)\.", lambda place: f"In role {int(place[1]) + 1}, '", validation_message(error)
        )
        raise UsageError(message) from None
    return team.model_copy(
        update={"roles": tuple(_with_registered_names(role, mocks) for role in team.roles)}
    )


def _with_registered_names(role: Role, mocks: Collection[str]) -> Role:
    try:
        if role.model:
            split_name(role.model)
        tools = role.tools and tuple(tool if tool in mocks else TOOLS.find(tool).name for tool in role.tools)
        memory = role.memory and MEMORIES.find(role.memory).name
        strategy = role.strategy and STRATEGIES.find(role.strategy).name
        return role.model_copy(update={"tools": tools, "memory": memory, "strategy": strategy})
    except UsageError as error:
        raise UsageError(f"{role.name}: {error}") from None


def read_file(name: str, data: bytes, mocks: Collection[str] = ()) -> Team:
    check_size(name, len(data))
    try:
        values = json.loads(decode_text(data))
    except NotText as error:
        raise UsageError(f"Cannot read {name}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not a team in JSON: {error}.") from None
    try:
        return read_team(
            {"name": Path(name).stem[:100]} | values if isinstance(values, dict) else values, mocks
        )
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(f"{name} is over the limit of {MAX_BYTES // 10**6} MB for a team.")


def save(store: Store, team: Team, replacing: str | None = None) -> None:
    """Store a team in place of the one named `replacing`, which is the only one that it may overwrite."""
    with store.db.transaction():
        for name in all_teams(store):
            if normalize_name(name) == normalize_name(team.name) and (name != replacing or name in presets()):
                raise UsageError(f"There is already a team named {name!r}. Give this one another name.")
        if replacing in store.teams.names():
            store.teams.delete(replacing)
            _follow_rename(store, replacing, team.name)
        store.teams.put(team.name, team.model_dump(mode="json"))


def _follow_rename(store: Store, old: str, new: str) -> None:
    """Rename a team in the saved settings and the remembered form, which refer to it by name."""
    places = [(store.saved, name) for name in store.saved.names()]
    for table, name in (*places, (store.state, "form")):
        if (settings := table.get(name)) and settings.get("options", {}).get("team") == old:
            table.put(name, settings | {"options": settings["options"] | {"team": new}})
