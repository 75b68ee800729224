"""What the tool picker and the tool bench do when they are used."""

from typing import Any

from playground.runtime.errors import UsageError
from playground.runtime.spec import NO_CHECKS
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui.form.fields import Form
from playground.ui.form.values import Values

_OF_AN_AGENT = {
    **NO_CHECKS,
    "step_mode": False,
    "recall_first": False,
    "episodes": False,
    "memory": "full",
}


class ToolEvents:
    def __init__(self, form: Form, playground: Playground) -> None:
        self.form = form
        self.picker = form.tools
        self.bench = form.bench
        self.playground = playground

    def add(self, values: Values) -> Values:
        names = [*values[self.picker.picked], values[self.picker.more]]
        return self.picker.show_picked(names, self.bench.mock_names(values[self.bench.held]))

    def show_sources(self, values: Values) -> Values:
        model = self.form.model
        destination = model.destination(values[model.choice], values[model.url])
        return self.picker.show_sources(self.picker.read(values), destination)

    def turn_to(self, values: Values, reply: Any) -> Values:
        try:
            spec, name = self.bench.read(values), values[self.bench.tool]
            shown = self.bench.show(spec, name)
            another_mock = name in self.bench.mock_names(spec) and name != values[self.bench.held]["tool"]
            return shown if another_mock else self.bench.keeping_draft(shown, values)
        except UsageError as error:
            return {self.bench.tool: values[self.bench.held]["tool"], reply: {"error": str(error)}}

    def try_alone(self, values: Values, reply: Any) -> Values:
        trial = {
            "try_tool": values[self.bench.held]["tool"],
            "task": (values[self.bench.input] or "").strip() or "{}",
        }
        spec = read_spec(self.form.read(values) | _OF_AN_AGENT | {"memory_options": {}} | trial)
        return {reply: {"run": self.playground.start(spec, values[self.form.model.key])}}

    def save_mock(self, values: Values) -> Values:
        mock, spec = self.bench.mock(values), self.bench.read(values)
        older = next((other for other in spec["mocks"] if other["name"] == mock["name"]), mock)
        mock["description"] = older["description"]
        spec["mocks"] = [*(other for other in spec["mocks"] if other["name"] != mock["name"]), mock]
        picked = [*values[self.picker.picked], mock["name"]]
        return self.bench.show(spec, mock["name"]) | self.picker.show_picked(
            picked, self.bench.mock_names(spec)
        )

    def delete_mock(self, values: Values) -> Values:
        name, spec = (values[self.bench.mock_name] or "").strip(), self.bench.read(values)
        if name not in self.bench.mock_names(spec):
            raise UsageError("Pick the mock to delete under Tool.")
        spec["mocks"] = [mock for mock in spec["mocks"] if mock["name"] != name]
        picked = values[self.picker.picked]
        return self.bench.show(spec) | self.picker.show_picked(picked, self.bench.mock_names(spec))
