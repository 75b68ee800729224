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
from playground.ui.forms import INLINE, Values
from storage import Store
from storage.uploads import TABLES

ALWAYS_SHOWN = ("search", "calculator", "python", "sql")
SAMPLES = ""
UPLOAD_USES = {
    "document": ("documents", "search"),
    "image": ("documents", "describe_image"),
    "table": ("table", "sql"),
}
"""For each kind of upload, the setting that names it and the tool that reads it."""
RATES = {"fail": "Fails", "stall": "Times out", "empty": "Is empty"}
ARROW = "=>"


class ToolPicker:
    """The controls that pick tools. Four are always in view; any other joins them once it is picked."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.picked = gr.CheckboxGroup(
            [*ALWAYS_SHOWN], label="Tools", info="[Add your files](/?tab=files)", elem_id="tools"
        )
        self.more = gr.Dropdown(
            [("Add a tool…", ""), *((f"{name}: {tool.caption}", name) for name, tool in TOOLS.items())],
            value="",
            label="Add a tool",
            show_label=False,
            filterable=False,
            elem_id="more-tools",
        )
        self.sources = {
            name: gr.Dropdown(
                [],
                label=label,
                filterable=False,
                visible=False,
                interactive=True,
                elem_id=name,
                elem_classes=INLINE,
            )
            for name, label in (("documents", "Documents"), ("table", "Table"))
        }
        self.inputs: list[Any] = [self.picked, *self.sources.values()]
        self.outputs = [*self.inputs, self.more]

    def read(self, values: Values) -> dict[str, Any]:
        return {"tools": values[self.picked], **{name: values[box] for name, box in self.sources.items()}}

    def show_picked(self, names: Iterable[str], mocks: list[str]) -> Values:
        picked = [name for name in dict.fromkeys(names) if name in TOOLS or name in mocks]
        shown = dict.fromkeys([*ALWAYS_SHOWN, *picked, *mocks])
        choices = [
            (name + (" (mock)" if name in mocks else " (network)" * TOOLS[name].network), name)
            for name in shown
        ]
        advice = " ".join(filter(None, (TOOLS[name].missing() for name in picked if name not in mocks)))
        return {
            self.picked: gr.update(choices=choices, value=picked),
            self.more: gr.update(value="", info=advice),
        }

    def show_sources(self, spec: dict[str, Any], destination: str) -> Values:
        """Refresh the lists of documents and tables.

        A deleted one stays picked, so that Run says so and does not use the samples.
        """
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

    def set_sources(self, spec: dict[str, Any], destination: str) -> Values:
        """Refresh the lists and pick from them.

        `show_sources` picks nothing, so that a late refresh cannot undo a newer choice.
        """
        shown = self.show_sources(spec, destination)
        return {box: shown[box] | {"value": spec[name] or SAMPLES} for name, box in self.sources.items()}


class ToolBench:
    """The controls that try a tool alone, reword it, make it fail, or mock one."""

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
            self.files = gr.CheckboxGroup([], label="Files that the run starts with", visible=False)
            self.mock_name = gr.Textbox(label="A mock tool's name", max_lines=1, placeholder="stock_price")
            self.mock_parameters = gr.Textbox(label="Its parameters", max_lines=1, placeholder="symbol, day")
            self.mock_replies = gr.Textbox(
                label="Its replies",
                info=_replies_hint(None),
                placeholder=f"acme {ARROW} 41.50\nUnknown symbol.",
                lines=2,
            )
            with gr.Row():
                self.add_mock = gr.Button("Save mock", size="sm", min_width=60)
                self.remove_mock = gr.Button("Delete mock", size="sm", min_width=60)
        self.state = gr.JSON(visible=False)
        """The spec's tweaks, mocks and files, and the tool whose tweak is in the controls."""
        self.tweak_fields: list[Any] = [self.description, *self.rates.values()]
        self.mock_fields = [self.mock_name, self.mock_parameters, self.mock_replies]
        self.inputs = [self.state, self.files, *self.tweak_fields]
        self.outputs = [*self.inputs, self.tool, self.input, *self.mock_fields]

    def read(self, values: Values) -> dict[str, Any]:
        if not (state := values[self.state]):
            return {}
        name, percents = state["tool"], [values[box] or 0 for box in self.rates.values()]
        if min(percents) < 0 or sum(percents) > 100:
            raise UsageError(f"The rates at which {name} goes wrong must add up to between 0 and 100%.")
        description = (values[self.description] or "").strip()
        tweak = {rate: percent / 100 for rate, percent in zip(RATES, percents, strict=True)}
        tweak["description"] = (
            description if description not in ("", _tools(state)[name].description) else None
        )
        return {
            "tweaks": {
                tool: one for tool, one in (state["tweaks"] | {name: tweak}).items() if any(one.values())
            },
            "mocks": state["mocks"],
            "files": {file: text for file, text in state["files"].items() if file in values[self.files]},
        }

    def show(self, spec: dict[str, Any], name: str | None = None) -> Values:
        tools = _tools(spec)
        tweaks = {tool: tweak for tool, tweak in spec["tweaks"].items() if tool in tools}
        name = name if name in tools else next(iter([*tweaks, *self.mock_names(spec), *tools]))
        tool, tweak = tools[name], Tweak(**tweaks.get(name, {}))
        mock = next((Mock(**mock) for mock in spec["mocks"] if mock["name"] == name), None)
        mock_name, parameters, replies = _mock_texts(mock)
        return {
            self.state: {"tool": name, "tweaks": tweaks, "mocks": spec["mocks"], "files": spec["files"]},
            self.tool: gr.update(choices=[*tools], value=name),
            self.input: gr.update(placeholder=", ".join(tool.parameters) or "It takes none."),
            self.description: tweak.description or tool.description,
            **{box: round(getattr(tweak, rate) * 100, 6) for rate, box in self.rates.items()},
            self.files: gr.update(
                choices=[*spec["files"]], value=[*spec["files"]], visible=bool(spec["files"])
            ),
            self.mock_name: mock_name,
            self.mock_parameters: parameters,
            self.mock_replies: gr.update(value=replies, info=_replies_hint(mock)),
        }

    def keeping_draft(self, shown: Values, values: Values) -> Values:
        """Drop the updates that would overwrite a mock that has been typed and not yet saved."""
        typed = [values[box] or "" for box in self.mock_fields]
        saved = (_mock_texts(Mock(**mock)) for mock in (values[self.state] or {}).get("mocks", ()))
        if not any(typed) or typed in saved:
            return shown
        return {control: update for control, update in shown.items() if control not in self.mock_fields}

    def mock(self, values: Values) -> dict[str, Any]:
        """Read the mock in the controls. One that it replaces keeps its description and recorded calls."""
        name, parameters, replies = ((values[box] or "").strip() for box in self.mock_fields)
        saved = (values[self.state] or {}).get("mocks", ())
        older: dict[str, Any] = next((mock for mock in saved if mock["name"] == name), {})
        if not (name and (replies or "input_schema" in older)):
            raise UsageError("A mock tool needs a name and at least one reply.")
        names = parameters.replace(",", " ").replace(";", " ").split()
        if "input_schema" in older and parameters != _mock_texts(Mock(**older))[1]:
            raise UsageError(f"{name} has the parameters of its recorded calls. Delete it to define it anew.")
        parts = (line.partition(ARROW) for line in replies.splitlines() if line.strip())
        mock = older | {
            "name": name,
            "parameters": () if "input_schema" in older else names,
            "replies": [(a.strip(), b.strip()) if arrow else ("", a.strip()) for a, arrow, b in parts],
        }
        return read_spec({"task": "?", "mocks": [mock]}).mocks[0].model_dump(mode="json")

    @staticmethod
    def mock_names(spec: dict[str, Any]) -> list[str]:
        return [mock["name"] for mock in spec.get("mocks", ())]


def _replies_hint(mock: Mock | None) -> str:
    hint = (
        f"One a line, as words {ARROW} reply. The first whose words are in the input is used. "
        "A line with no arrow fits any input."
    )
    if mock and mock.input_schema is not None:
        return (
            f"Recorded results that it repeats: {len(mock.recorded)}. Replies here answer other calls. {hint}"
        )
    return hint


def _mock_texts(mock: Mock | None) -> list[str]:
    if not mock:
        return ["", "", ""]
    replies = (f"{match} {ARROW} {reply}" if match else reply for match, reply in mock.replies)
    return [mock.name, ", ".join(mock_tool(mock).parameters), "\n".join(replies)]


def _tools(spec: dict[str, Any]) -> dict[str, Tool]:
    return TOOLS | {mock["name"]: mock_tool(Mock(**mock)) for mock in spec["mocks"]}
