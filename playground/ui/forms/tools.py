"""The controls that pick tools and their files, and the bench that tries, rewords or mocks a tool."""

from collections.abc import Iterable
from typing import Any

import gradio as gr

from playground.errors import UsageError
from playground.runtime.spec import Mock, Tweak
from playground.runtime.tool import Tool
from playground.service.registry import TOOLS
from playground.service.specs import read_spec
from playground.tools.schema_tools import mock_tool
from playground.ui.forms import Values
from storage import Store
from storage.uploads import TABLES

ALWAYS_SHOWN = ("search", "calculator", "python", "sql")
SAMPLES = ""


class ToolPicker:
    """Four tools are always in view. Any other joins them once it is picked from the list."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.picked = gr.CheckboxGroup([*ALWAYS_SHOWN], label="Tools", elem_id="tools")
        self.more = gr.Dropdown(
            [("Add a tool…", ""), *((f"{name}: {tool.caption}", name) for name, tool in TOOLS.items())],
            value="",
            label="Add a tool",
            show_label=False,
            filterable=False,
            elem_id="more-tools",
        )
        self.sources = {
            name: gr.Dropdown([], label=label, filterable=False, visible=False, interactive=True)
            for name, label in (("documents", "Documents, for search"), ("table", "Table, for sql"))
        }
        self.inputs: list[Any] = [self.picked, *self.sources.values()]
        self.outputs = [*self.inputs, self.more]

    def read(self, values: dict[Any, Any]) -> dict[str, Any]:
        return {"tools": values[self.picked], **{name: values[box] for name, box in self.sources.items()}}

    def show_picked(self, names: Iterable[str], mocks: list[str]) -> dict[Any, Any]:
        picked = [name for name in dict.fromkeys(names) if name in TOOLS or name in mocks]
        shown = dict.fromkeys([*ALWAYS_SHOWN, *picked, *mocks])
        choices = [
            (name + (" (mock)" if name in mocks else " (network)" * TOOLS[name].network), name)
            for name in shown
        ]
        return {self.picked: gr.update(choices=choices, value=picked), self.more: ""}

    def show_sources(self, spec: dict[str, Any], destination: str) -> dict[Any, Any]:
        """One that has been deleted stays picked, so that Run says so and does not use the samples."""
        uploads = self._store.uploads
        known = {"documents": uploads.sets(), "table": [table.name for table in uploads.all(TABLES)]}
        updates = {}
        for name, box in self.sources.items():
            own = list(dict.fromkeys(filter(None, [*known[name], spec[name]])))
            updates[box] = gr.update(
                choices=[("The samples", SAMPLES), *((choice, choice) for choice in own)],
                visible=bool(own),
                info=f"What the agent reads of it goes to {destination}." if spec[name] else "",
            )
        return updates

    def set_sources(self, spec: dict[str, Any], destination: str) -> dict[Any, Any]:
        """Apart from showing them, so that a late refresh of the lists cannot undo a newer choice."""
        shown = self.show_sources(spec, destination)
        return {box: shown[box] | {"value": spec[name] or SAMPLES} for name, box in self.sources.items()}


RATES = {"fail": "Fails", "stall": "Stalls", "empty": "Is empty"}
ARROW = "=>"


class ToolBench:
    def __init__(self) -> None:
        with gr.Accordion("Try, change or mock a tool", open=False, elem_id="bench"):
            self.tool = gr.Dropdown([*TOOLS], label="Tool", filterable=False, interactive=True)
            self.input = gr.Textbox(label="Input", lines=1, max_lines=6)
            self.try_button = gr.Button("Try it alone", size="sm")
            self.description = gr.Textbox(label="Description", info="What the model reads.", lines=2)
            with gr.Row():
                self.rates = {
                    name: gr.Number(0, label=f"{label}, %", min_width=70, step=5)
                    for name, label in RATES.items()
                }
            self.files = gr.CheckboxGroup([], label="In the workspace at the start", visible=False)
            self.mock_name = gr.Textbox(label="A mock tool's name", max_lines=1, placeholder="stock_price")
            self.mock_parameters = gr.Textbox(label="Its parameters", max_lines=1, placeholder="symbol, day")
            self.mock_replies = gr.Textbox(
                label="Its replies",
                info="One a line. The first whose words are in an argument wins; no arrow always fits.",
                placeholder=f"acme {ARROW} 41.50\nUnknown symbol.",
                lines=2,
            )
            with gr.Row():
                self.add_mock = gr.Button("Save mock", size="sm", min_width=60)
                self.remove_mock = gr.Button("Delete mock", size="sm", min_width=60)
        self.held = gr.JSON(visible=False)
        """The spec's tweaks, mocks and files, and the tool whose tweak is in the controls."""
        self.tweaking: list[Any] = [self.description, *self.rates.values()]
        self.mocking = [self.mock_name, self.mock_parameters, self.mock_replies]
        self.inputs = [self.held, self.files, *self.tweaking]
        self.outputs = [*self.inputs, self.tool, self.input, *self.mocking]

    def read(self, values: Values) -> dict[str, Any]:
        if not (held := values[self.held]):
            return {}
        name, percents = held["tool"], [values[box] or 0 for box in self.rates.values()]
        if min(percents) < 0 or sum(percents) > 100:
            raise UsageError(f"The rates at which {name} goes wrong must add up to between 0 and 100%.")
        description = (values[self.description] or "").strip()
        tweak = {rate: percent / 100 for rate, percent in zip(RATES, percents, strict=True)}
        tweak["description"] = (
            description if description not in ("", _tools(held)[name].description) else None
        )
        return {
            "tweaks": {
                tool: one for tool, one in (held["tweaks"] | {name: tweak}).items() if any(one.values())
            },
            "mocks": held["mocks"],
            "files": {file: text for file, text in held["files"].items() if file in values[self.files]},
        }

    def show(self, spec: dict[str, Any], name: str | None = None) -> Values:
        tools = _tools(spec)
        tweaks = {tool: tweak for tool, tweak in spec["tweaks"].items() if tool in tools}
        name = name if name in tools else next(iter([*tweaks, *self.mock_names(spec), *tools]))
        tool, tweak = tools[name], Tweak(**tweaks.get(name, {}))
        mock = next((Mock(**mock) for mock in spec["mocks"] if mock["name"] == name), None)
        return {
            self.held: {"tool": name, "tweaks": tweaks, "mocks": spec["mocks"], "files": spec["files"]},
            self.tool: gr.update(choices=[*tools], value=name),
            self.input: gr.update(placeholder=", ".join(tool.parameters) or "It takes none."),
            self.description: tweak.description or tool.description,
            **{box: round(getattr(tweak, rate) * 100, 6) for rate, box in self.rates.items()},
            self.files: gr.update(
                choices=[*spec["files"]], value=[*spec["files"]], visible=bool(spec["files"])
            ),
            **dict(zip(self.mocking, _texts(mock), strict=True)),
        }

    def keeping_draft(self, shown: Values, values: Values) -> Values:
        """The updates, without any to a mock that has been typed and not yet saved."""
        typed = [values[box] or "" for box in self.mocking]
        saved = (_texts(Mock(**mock)) for mock in (values[self.held] or {}).get("mocks", ()))
        if not any(typed) or typed in saved:
            return shown
        return {control: update for control, update in shown.items() if control not in self.mocking}

    def mock(self, values: Values) -> dict[str, Any]:
        name, parameters, replies = ((values[box] or "").strip() for box in self.mocking)
        if not (name and replies):
            raise UsageError("A mock tool needs a name and at least one reply.")
        parts = (line.partition(ARROW) for line in replies.splitlines() if line.strip())
        mock = {
            "name": name,
            "parameters": parameters.replace(",", " ").replace(";", " ").split(),
            "replies": [(a.strip(), b.strip()) if arrow else ("", a.strip()) for a, arrow, b in parts],
        }
        return read_spec({"task": "?", "mocks": [mock]}).mocks[0].model_dump(mode="json")

    @staticmethod
    def mock_names(spec: dict[str, Any]) -> list[str]:
        return [mock["name"] for mock in spec.get("mocks", ())]


def _texts(mock: Mock | None) -> list[str]:
    if not mock:
        return ["", "", ""]
    replies = (f"{match} {ARROW} {reply}" if match else reply for match, reply in mock.replies)
    return [mock.name, ", ".join(mock.parameters), "\n".join(replies)]


def _tools(spec: dict[str, Any]) -> dict[str, Tool]:
    return TOOLS | {mock["name"]: mock_tool(Mock(**mock)) for mock in spec["mocks"]}
