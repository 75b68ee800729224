"""Picking the team of a strategy that has one."""

import json
from contextlib import suppress
from typing import Any

import gradio as gr

from playground.service import teams
from playground.service.registry import STRATEGIES
from playground.strategies.roles import Team
from playground.ui.form.values import Values
from storage import Store

OPTION = "team"


class TeamPicker:
    """A list's value is a team's name or, for one that only a stored run has, the team as JSON."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.lists = {
            name: gr.Dropdown(
                [], label=label, filterable=False, visible=False, interactive=True, elem_id=f"{name}-roles"
            )
            for name, label in zip(teams.STRATEGIES, ("Team", "Specialists"), strict=True)
        }

    def read(self, values: Values, strategy: str) -> dict[str, Any]:
        picked = strategy in self.lists and values[self.lists[strategy]]
        return {OPTION: picked} if picked else {}

    def show(self, strategy: str, options: dict[str, Any]) -> Values:
        updates = {}
        for name, box in self.lists.items():
            default = STRATEGIES[name].options.model_fields[OPTION].default
            update, value = self._choices(options.get(OPTION, default) if name == strategy else default)
            updates[box] = gr.update(value=value, visible=name == strategy, **update)
        return updates

    def refresh(self, values: Values) -> Values:
        """The lists and what they say of the team, but not the choice, which may be newer by now."""
        return {
            box: gr.update(**self._choices(values[box])[0] if values[box] else {})
            for box in self.lists.values()
        }

    def follow_rename(self, values: Values, old: str, new: str) -> Values:
        choices, _ = self._choices(new)
        return {
            box: gr.update(value=new, **choices) if values[box] == old else gr.skip()
            for box in self.lists.values()
        }

    def _choices(self, picked: Any) -> tuple[dict[str, Any], str]:
        known = teams.known(self._store)
        choices, team = [(name, name) for name in known], None
        if isinstance(picked, str) and not picked.startswith("{"):
            value, team = picked, known.get(picked)
            choices += [] if team else [(f"{picked} (deleted)", picked)]
        else:
            value = picked if isinstance(picked, str) else json.dumps(picked)
            with suppress(ValueError):
                team = Team.model_validate_json(value)
            if team and known.get(team.name) == team:
                value = team.name
            else:
                choices.append((f"{team.name if team else 'A team'} (as it ran)", value))
        return {"choices": choices, "info": _about(team)}, value


def _about(team: Team | None) -> str:
    """Gradio reads this as Markdown, so it holds no name that a person gave."""
    if not team:
        return ""
    uses = team.uses
    parts = [f"{len(team.roles)} role{'s' * (len(team.roles) > 1)}"]
    parts += ["own tools"] * bool(uses.tools) + ["own models"] * bool(uses.models)
    return f"{', '.join(parts)}. Edit under Teams."
