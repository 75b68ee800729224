"""Lays out the form's controls, and converts between their values and a spec."""

from typing import Any

import gradio as gr

from playground.errors import UsageError
from playground.runtime.spec import SIMULATED, Limits, RunSpec, default_settings
from playground.samples import Example, examples
from playground.service.agents import Agents
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS, Method
from playground.ui.forms import INLINE, Values
from playground.ui.forms.model import ModelPicker
from playground.ui.forms.strategy import (
    TEAM_OPTION,
    OptionsGroup,
    TeamPicker,
    judge_choices,
    offered_strategies,
)
from playground.ui.forms.task import TaskFields
from playground.ui.forms.tools import ToolBench, ToolPicker
from playground.ui.javascript import call_script
from playground.ui.views.agents import command_for
from storage import Store
from storage.records import AGENT_PREFIX, OWN_MODEL

_LIMITS = {
    "model_calls": "Max model calls",
    "tokens": "Max tokens",
    "cost": "Max cost, US$",
    "seconds": "Max seconds",
}
_METHODS = {"strategy": (STRATEGIES, "options"), "memory": (MEMORIES, "memory_options")}
_NOT_FOR_AGENTS = ("collection", "recall_first", "episodes", "temperature", "seed", "reply_tokens")
"""The settings that a user's own agent does not get, since its program has its own."""


class Form:
    def __init__(self, store: Store, launched_with: str | None, agents: Agents) -> None:
        self.agents = agents
        self.examples = {example.title: example for example in examples()}
        self.example = gr.Dropdown(
            [*self.examples],
            value=None,
            label="Examples",
            filterable=False,
            elem_id="examples",
            elem_classes=INLINE,
        )
        self.undo = gr.Button("Bring back what you had", size="sm", visible=False, elem_id="undo")
        self.task = TaskFields()
        self._store = store
        self.model = ModelPicker(store, launched_with)
        self.methods = {"strategy": _picker("strategy", offered_strategies(agents))}
        self.teams = TeamPicker(store)
        with gr.Column(min_width=0, elem_classes="part") as memory:
            self.methods["memory"] = _picker("memory", MEMORIES)
            self.budget = gr.Number(
                None,
                step=50,
                label="Budget",
                info="Largest prompt, in tokens.",
                placeholder="the model's limit",
                elem_id="budget",
                elem_classes=INLINE,
            )
        with gr.Column(min_width=0, elem_classes="part") as tools:
            self.tools = ToolPicker(store)
        with gr.Column(elem_id="go", min_width=0):
            self.run = gr.Button("Run", variant="primary", elem_id="run")
            self.message = gr.HTML(
                html_template='<p id="form-message" role="alert"></p>',
                js_on_load=call_script("form", "mount(element.closest('#form'), () => trigger('input'))")
                + f";{call_script('form_replies', 'mount(trigger)')}",
                apply_default_css=False,
            )
        with gr.Accordion("More: prompts and limits", open=False, elem_id="more"):
            self.task.add_conversation()
            step_mode = gr.Checkbox(label="Step mode", info="Pauses before every call.")
            with gr.Row():
                self.agent_calls = _number(_LIMITS["model_calls"], visible=False)
                """An own agent has a box of its own, so that it never gets our strategies' default."""
                self.limits = {name: _number(label) for name, label in _LIMITS.items()}
            with gr.Row() as sampling:
                self.sampling = {
                    "temperature": _number("Temperature", "0", step=0.1),
                    "seed": _number("Seed", "0"),
                    "reply_tokens": _number("Max tokens in a reply", "the model's own"),
                }
            self.options = {
                "strategy": {
                    name: OptionsGroup(method, [TEAM_OPTION] * (name in self.teams.lists))
                    for name, method in STRATEGIES.items()
                }
            }
            with gr.Column(min_width=0, elem_classes="part") as memory_options:
                self.options["memory"] = {name: OptionsGroup(method) for name, method in MEMORIES.items()}
        controls = (group.controls for group in self.options["strategy"].values())
        self.judge = next(named["reward_model"] for named in controls if "reward_model" in named)
        with gr.Accordion("Long-term memory", open=False, elem_id="between") as long_term:
            self.plain: dict[str, Any] = {
                "collection": gr.Textbox(
                    label="Collection",
                    info="Runs that name the same collection share what is stored. The tools remember and "
                    "recall write and read facts. [See what is stored](/?tab=memory)",
                    max_lines=1,
                ),
                "recall_first": gr.Checkbox(label="Recall facts before the first call"),
                "episodes": gr.Checkbox(label="Show the agent similar past runs, and store this one"),
                "step_mode": step_mode,
            }
        with gr.Column(min_width=0, elem_classes="part") as bench:
            self.bench = ToolBench()
        self._parts = {"uses_tools": [tools, bench], "uses_memory": [memory, memory_options]}
        """What is hidden for a strategy that has no use for it."""
        self._only_ours: list[Any] = [sampling, long_term]
        with gr.Accordion("Saved settings", open=False, elem_id="saved"):
            self.saved = gr.Dropdown([], label="Load", filterable=False, interactive=True)
            self.save_name = gr.Textbox(label="Name", max_lines=1, max_length=100)
            with gr.Row():
                self.save = gr.Button("Save", size="sm", min_width=60)
                self.forget = gr.Button("Delete", size="sm", min_width=60)

        groups = [group for by_name in self.options.values() for group in by_name.values()]
        own: list[Any] = [*self.task.controls, self.budget, *self.methods.values(), *self.plain.values()]
        own += [self.agent_calls, *self.limits.values(), *self.sampling.values(), *self.teams.lists.values()]
        own += [control for group in groups for control in group.controls.values()]
        self.inputs: list[Any] = [
            *own,
            *self.model.inputs,
            *self.tools.inputs,
            *self.bench.inputs,
        ]
        self.outputs = [
            *own,
            *self.model.outputs,
            *self.tools.outputs,
            *self.bench.outputs,
            *(group.box for group in groups),
            *(part for parts in self._parts.values() for part in parts),
            *self._only_ours,
            self.example,
            self.undo,
        ]

    def read(self, values: Values, model: dict[str, Any] | None = None) -> dict[str, Any]:
        """Read the fields of a spec, not yet checked in full. `model` replaces the model picker's."""
        self._check_limits(values)
        fields = {
            **self.task.read(values),
            **self.task.read_user_settings(values),
            **{
                name: values[control] or RunSpec.model_fields[name].default
                for name, control in self.plain.items()
            },
            **self.tools.read(values),
            **self.bench.read(values),
        }
        fields |= {"budget": values[self.budget] or None, **(model or self.model.read(values))}
        fields["limits"] = {name: values[control] for name, control in self._limit_boxes(values).items()}
        fields |= {name: values[box] for name, box in self.sampling.items() if values[box] is not None}
        for key, (_, options) in _METHODS.items():
            fields[key] = values[self.methods[key]]
            group = self.options[key].get(fields[key])
            fields[options] = group.read(values) if group else {}
        if self.agent_picked(values):
            fields = {name: value for name, value in fields.items() if name not in _NOT_FOR_AGENTS}
        fields["options"] |= self.teams.read(values, fields["strategy"])
        if not STRATEGIES[fields["strategy"]].uses_memory:
            fields |= {"memory": "full", "memory_options": {}, "budget": None}
        if (budget := fields["budget"]) and (budget < 0 or budget % 1):
            raise UsageError("“Budget” must be a whole number above 0, or empty for the model's limit.")
        return fields

    def agent_picked(self, values: Values) -> bool:
        return _is_agent(values[self.methods["strategy"]])

    def _limit_boxes(self, values: Values) -> dict[str, gr.Number]:
        return self.limits | ({"model_calls": self.agent_calls} if self.agent_picked(values) else {})

    def _check_limits(self, values: Values) -> None:
        """Check the limits. The spec does too, but its errors use names that the page does not show."""
        limits, reply = self._limit_boxes(values), self.sampling["reply_tokens"]
        counts = [limits["model_calls"], limits["tokens"], reply]
        for box in (*limits.values(), *[reply] * (not self.agent_picked(values))):
            if (value := values[box]) is not None and (value <= 0 or (box in counts and value % 1)):
                kind = "a whole number" if box in counts else "a number"
                raise UsageError(f"“{box.label}”, under More, must be {kind} above 0, or empty for no limit.")

    def show(self, stored: dict[str, Any], values: Values | None = None) -> Values:
        """Set the controls from a stored spec. What `missing` names is left out.

        `values` are the controls as they are now, or None on a page that has just loaded. With them, the
        model stays unless `stored` names one, and so do an unsaved mock and the options of other methods.
        """
        defaults = default_settings()
        spec = defaults | stored
        if _is_agent(spec["strategy"]):
            command = command_for(self.agents, spec)
            spec |= {"strategy": command.strategy if command else defaults["strategy"], "options": {}}
        for_agent = _is_agent(spec["strategy"])
        choice, url = self.model.choice_for(spec["model"], spec["base_url"]), spec["base_url"]
        if choice == OWN_MODEL and not for_agent:
            choice = url = None
        if values and not (choice and "model" in stored):
            choice, url = values[self.model.choice], values[self.model.url]
            if model := self.model.follow_strategy(values, for_agent):
                choice, url = (model[control]["value"] for control in (self.model.choice, self.model.url))
        else:
            choice = choice or defaults["model"]
            model = self.model.show(choice, spec["model"].partition(":")[2], url, values, for_agent)
        limits = Limits().model_dump() | spec["limits"]
        agent_calls = stored.get("limits", {}).get("model_calls") if for_agent else None
        if _is_agent(stored.get("strategy", "")):
            limits["model_calls"] = Limits().model_calls
        bench = self.bench.show(spec)
        updates = {
            self.example: self._show_example(spec),
            **self.task.show(spec),
            **{control: spec[name] for name, control in self.plain.items()},
            **self.tools.show_picked(spec["tools"], self.bench.mock_names(spec)),
            **self.tools.set_sources(spec, self.model.destination(choice, url)),
            **(self.bench.keeping_draft(bench, values) if values else bench),
            self.budget: spec["budget"],
            **model,
            **{control: gr.update(value=limits[name]) for name, control in self.limits.items()},
            self.agent_calls: gr.update(value=agent_calls),
            **{control: spec[name] for name, control in self.sampling.items()},
        }
        for key, (registry, options) in _METHODS.items():
            picked = spec[key] if spec[key] in registry else defaults[key]
            for control, update in self.show_method(key, picked).items():
                updates[control] = updates.get(control, {}) | update
            for name, group in self.options[key].items():
                if name == spec[key] or not values:
                    updates |= group.show(spec[options] if name == spec[key] else {})
        if self.judge in updates:
            updates[self.judge] |= judge_choices(self._store, updates[self.judge]["value"])
        return updates | self.teams.show(spec["strategy"], spec["options"])

    def missing(self, stored: dict[str, Any]) -> list[str]:
        """List what a stored spec names that this server does not have."""
        tools = {*TOOLS, *self.bench.mock_names(stored)}
        missing = [f"the tool {name}" for name in stored.get("tools", ()) if name not in tools]
        for key, (registry, _) in _METHODS.items():
            if key in stored and stored[key] not in registry:
                missing.append(f"the {key} {stored[key]}")
        if _is_agent(stored.get("strategy", "")) and not command_for(self.agents, {"options": {}} | stored):
            missing.append(f"the agent {stored['strategy'].removeprefix(AGENT_PREFIX)}")
        if "model" in stored and not self.model.choice_for(stored["model"], stored.get("base_url")):
            missing.append(f"the model {stored['model']}")
        return missing

    def refresh_trained(self, values: Values) -> Values:
        """Refresh the lists of trained models, but not the choices, which may have changed since."""
        models = self.model.options(values[self.model.choice], self.agent_picked(values))
        return {
            self.model.choice: gr.update(choices=models),
            self.judge: judge_choices(self._store, values[self.judge]),
        }

    def example_of(self, spec: dict[str, Any]) -> Example | None:
        """Return the example that these settings match, or the closest of several."""

        def likeness(example: Example) -> int:
            return sum(
                spec.get(name) == value for name, value in example.spec.model_dump(mode="json").items()
            )

        fitting = [example for example in self.examples.values() if self.fits(example, spec)]
        return max(fitting, key=likeness, default=None)

    @staticmethod
    def fits(example: Example, spec: dict[str, Any]) -> bool:
        task = spec.get("task") or SIMULATED + (spec.get("simulated_user") or "")
        names = ("expected", "budget", *_METHODS)
        return example.spec.task == task and all(getattr(example.spec, n) == spec.get(n) for n in names)

    def _show_example(self, spec: dict[str, Any]) -> dict[str, Any]:
        if example := self.example_of(spec):
            return gr.update(value=example.title, info=example.hint)
        return gr.update(value=None, info="")

    def pick_model(self, values: Values) -> Values:
        return self.model.pick(values, values[self.model.choice], self.agent_picked(values))

    def pick_strategy(self, values: Values) -> Values:
        shown = self.show_method("strategy", values[self.methods["strategy"]])
        return shown | self.model.follow_strategy(values, self.agent_picked(values))

    def show_method(self, key: str, picked: str) -> Values:
        method = _METHODS[key][0][picked]
        shown: dict[Any, bool] = {group.box: name == picked for name, group in self.options[key].items()}
        if key == "strategy":
            shown |= {part: getattr(method, use) for use, parts in self._parts.items() for part in parts}
            shown |= {box: name == picked for name, box in self.teams.lists.items()}
            shown |= dict.fromkeys([*self._only_ours, self.limits["model_calls"]], not _is_agent(picked))
            shown[self.agent_calls] = _is_agent(picked)
        updates = {part: gr.update(visible=visible) for part, visible in shown.items()}
        return {
            self.methods[key]: gr.update(value=picked, info=method.missing() or method.summary),
            **updates,
        }


def _is_agent(strategy: str) -> bool:
    return strategy.startswith(AGENT_PREFIX)


def _picker(key: str, methods: dict[str, Method]) -> gr.Dropdown:
    choices = [(method.label, name) for name, method in methods.items()]
    return gr.Dropdown(choices, label=key.capitalize(), filterable=False, elem_id=key, elem_classes=INLINE)


def _number(label: str, placeholder: str = "no limit", step: float = 1, visible: bool = True) -> gr.Number:
    return gr.Number(None, label=label, placeholder=placeholder, step=step, min_width=110, visible=visible)
