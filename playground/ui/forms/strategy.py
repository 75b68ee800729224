"""The controls of a strategy or a memory: the list, the options, the team and the judge."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr
from gradio.components import Component

from playground.formatting import one_line
from playground.service import teams
from playground.service.agents import Command
from playground.service.registry import MEMORIES, STRATEGIES, Method, team_strategies
from playground.strategies.common.roles import Team
from playground.ui.forms import EVENT_OPTIONS, INLINE, Values
from storage import Store, secrets

TEAM_OPTION = "team"
MAX_HINTED_NAME = 16
"""A longer name of an agent would run into its hint in the list."""


class OptionsGroup:
    """The controls for the options of one strategy or memory, made from their schema."""

    def __init__(self, method: Method, elsewhere: Collection[str] = ()) -> None:
        """Add the controls, with prompts last. `elsewhere` names options that have a control already."""
        schema = method.options.model_json_schema()["properties"]
        self._fields = method.options.model_fields
        self._defaults = {
            name: None if field.is_required() else field.get_default(call_default_factory=True)
            for name, field in self._fields.items()
        }
        with gr.Column(visible=False, min_width=0) as self.box:
            self.controls = {
                name: _control(schema[name], self._defaults[name])
                for name in sorted(
                    schema, key=lambda name: (name.endswith("prompt"), name in ("tests", "retries"))
                )
                if name not in elsewhere
            }
        self._conditions = {name: field["only_if"] for name, field in schema.items() if "only_if" in field}
        for switch in {switch for switch, _ in self._conditions.values()}:
            self.controls[switch].change(  # type: ignore[attr-defined]
                partial(self._show_dependents, switch),
                self.controls[switch],
                [self.controls[name] for name in self._conditions],
                **EVENT_OPTIONS,
            )

    def _show_dependents(self, switch: str, now: Any) -> Values:
        return {
            self.controls[name]: gr.update(visible=now == value)
            for name, (other, value) in self._conditions.items()
            if other == switch
        }

    def read(self, values: Values) -> dict[str, Any]:
        """Read only what differs from the defaults, so that saved settings gain from better prompts later."""
        given = {name: values[control] for name, control in self.controls.items()}
        return {
            name: value
            for name, value in given.items()
            if value is not None and value != self._defaults[name]
        }

    def show(self, options: dict[str, Any]) -> Values:
        values = self._defaults | options
        shown = {control: gr.update(value=values[name]) for name, control in self.controls.items()}
        for name, (switch, value) in self._conditions.items():
            shown[self.controls[name]]["visible"] = values[switch] == value
        return shown


def _control(field: dict[str, Any], default: Any) -> Component:
    kind = field.get("type") or field.get("anyOf", [{}])[0].get("type")
    common = {
        "value": default,
        "label": field.get("title"),
        "info": field.get("description"),
        "interactive": True,
    }
    if field.get("names") == "strategies":
        return gr.Dropdown(
            [(method.label, name) for name, method in STRATEGIES.items()], filterable=False, **common
        )
    if field.get("names") == "rewards":
        return gr.Dropdown([("The model itself", "")], filterable=False, elem_id="judge", **common)
    if "enum" in field:
        return gr.Dropdown(field["enum"], filterable=False, **common)
    if kind == "boolean":
        return gr.Checkbox(**common)
    if kind in ("integer", "number"):
        return gr.Number(**common)
    if "file" in field:  # `assets/js/form.js` reads the file into the box, so the server opens no path.
        with gr.Column(min_width=0, elem_classes="from-file"):
            box = gr.Textbox(lines=1, max_lines=12, **common)
            gr.Button(f"Load a {field['file']} file", size="sm")
        return box
    return gr.Textbox(lines=4 if len(str(default)) > 80 else 2, max_lines=12, **common)


def _hint(method: Method) -> str:
    calls = f"About {method.calls} call{'s' * (method.calls != '1')}." if method.calls else ""
    return f"{method.when} {calls}".strip()


def offered_strategies(agents: Iterable[Command]) -> dict[str, Method]:
    """Return the form's list of strategies, which starts with the user's own agents."""
    own = {
        command.strategy: replace(
            STRATEGIES[command.strategy],
            group="Your agents",
            when=one_line(secrets.hide_reversibly(command.line), 70) * (len(command.name) <= MAX_HINTED_NAME),
        )
        for command in agents
    }
    return own | STRATEGIES


def method_list_css(agents: Iterable[Command]) -> str:
    """Return the CSS that adds hints to the lists of strategies and memories, and groups the strategies."""
    rules, group = [], None
    for method in offered_strategies(agents).values():
        option = _option("strategy", method)
        if method.group != group:
            rules.append(
                f"{option} {{ margin-top: 19px; }} {option}::before {{ content: {_quoted(method.group)}; }}"
            )
        if text := _hint(method):
            rules.append(f"{option}::after {{ content: {_quoted(text)}; }}")
        group = method.group
    for method in MEMORIES.values():
        rules.append(f"{_option('memory', method)}::after {{ content: {_quoted(method.summary)}; }}")
    return "\n".join(rules)


def _option(picker: str, method: Method) -> str:
    return f'#{picker} [role="option"][aria-label={_quoted(method.label)}]'


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("<", r"\3c ")


class TeamPicker:
    """The lists of teams. A value is a team's name or, for a team that only a stored run has, its JSON."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.lists = {
            name: gr.Dropdown(
                [],
                label=method.team_label,
                filterable=False,
                visible=False,
                interactive=True,
                elem_id=f"{name}-roles",
                elem_classes=INLINE,
            )
            for name, method in team_strategies().items()
        }

    def read(self, values: Values, strategy: str) -> dict[str, Any]:
        picked = strategy in self.lists and values[self.lists[strategy]]
        return {TEAM_OPTION: picked} if picked else {}

    def show(self, strategy: str, options: dict[str, Any]) -> Values:
        updates = {}
        for name, box in self.lists.items():
            default = STRATEGIES[name].options.model_fields[TEAM_OPTION].default
            update, value = self._choices(options.get(TEAM_OPTION, default) if name == strategy else default)
            updates[box] = gr.update(value=value, visible=name == strategy, **update)
        return updates

    def refresh(self, values: Values) -> Values:
        """Refresh the lists and their hints, but not the choice, which the user may have changed since."""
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
        known = teams.all_teams(self._store)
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
        return {"choices": choices, "info": _team_hint(team)}, value


def _team_hint(team: Team | None) -> str:
    """Describe a team. Gradio reads this as Markdown, so it holds no name that a user gave."""
    if not team:
        return ""
    uses = team.uses
    parts = [f"{len(team.roles)} role{'s' * (len(team.roles) > 1)}"]
    parts += ["own tools"] * bool(uses.tools) + ["own models"] * bool(uses.models)
    return f"{', '.join(parts)}. [Edit teams](/?tab=teams)"


def judge_choices(store: Store, picked: str | None) -> dict[str, Any]:
    known = store.trainings.usable("reward")
    gone = [(f"{picked} (deleted)", picked)] if picked and picked not in known else []
    return gr.update(choices=[("The model itself", ""), *((id, id) for id in known), *gone])
