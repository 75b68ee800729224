"""The model picker: one list, and further fields only for the choices that need them."""

from contextlib import suppress
from typing import Any

import gradio as gr

from playground.errors import UsageError
from playground.models.catalog import destination
from playground.models.local.weights import BUILT_IN, Weights, engine_missing
from playground.models.remote.endpoints import PRESETS
from playground.models.scripted import LABEL as SCRIPTED
from playground.models.sizes import size
from playground.runtime.spec import BUILT_IN_MODEL
from playground.training.evaluation import trained_models
from playground.ui.chosen_model import LOCAL, OWN_LABEL, SERVER, ChosenModel
from playground.ui.forms import INLINE, Values
from storage import Store
from storage.records import OWN_MODEL


class ModelPicker:
    """The controls that pick a model. A choice is a full model name, or only its prefix."""

    def __init__(self, store: Store, launched_with: str | None) -> None:
        self._store = store
        self._launched_with = launched_with
        self._others = {LOCAL: "Another local model"} | {
            name: preset.label for name, preset in PRESETS.items()
        }
        self._others[SERVER] = "Any OpenAI-compatible server"
        # A script is a file on this computer, so only the command line can name one.
        if launched_with and launched_with.startswith("script:"):
            self._others[launched_with] = SCRIPTED
        self.choice = gr.Dropdown(
            self.options(),
            value=BUILT_IN_MODEL,
            label="Model",
            filterable=False,
            elem_id="model",
            elem_classes=INLINE,
        )
        self.name = gr.Textbox(
            label="Model name", max_lines=1, visible=False, elem_id="model-name", elem_classes=INLINE
        )
        self.listed = gr.Dropdown(
            [], label="Its models", visible=False, interactive=True, elem_id="listed", elem_classes=INLINE
        )
        self.url = gr.Textbox(
            label="Base URL", max_lines=1, visible=False, elem_id="base-url", elem_classes=INLINE
        )
        self.key = gr.Textbox(
            label="API key",
            type="password",
            elem_id="api-key",
            elem_classes=INLINE,
            visible=False,
            html_attributes=gr.InputHTMLAttributes(autocomplete="off"),
        )
        """`assets/js/form_model.js` fills it, with the key that was typed for the address on screen."""
        self.list_button = gr.Button("List its models", size="sm", visible=False, elem_id="list-models")
        self.typed = gr.JSON(visible=False)
        """The choice that the name and URL on screen belong to, and the name and URL of each earlier one.
        `ours` is the last choice that a strategy of ours can use."""
        self.inputs: list[Any] = [self.choice, self.name, self.url]
        self.outputs = [*self.inputs, self.typed, self.listed, self.key, self.list_button]

    @property
    def _choices(self) -> dict[str, str]:
        built_in = {f"local:{hub_id}": f"Built-in · {label}" for hub_id, (label, _) in BUILT_IN.items()}
        return built_in | trained_models(self._store) | self._others

    def options(self, picked: str | None = None, for_agent: bool = False) -> list[tuple[str, str]]:
        choices = ({OWN_MODEL: OWN_LABEL} if for_agent or picked == OWN_MODEL else {}) | self._choices
        gone = {picked: "A deleted model"} if picked and picked not in choices else {}
        return [(label, value) for value, label in (choices | gone).items()]

    def read(self, values: Values) -> dict[str, Any]:
        choice, name, url = (values[control] or "" for control in self.inputs)
        return ChosenModel(choice=choice, name=name, url=url).spec_fields(self._launched_with)

    @staticmethod
    def destination(choice: str, url: str | None = None) -> str:
        with suppress(UsageError, ValueError):
            if choice != SERVER or url:
                return destination("openai" if choice == SERVER else choice, url)
        return "the server that you name"

    def choice_for(self, model: str, base_url: str | None) -> str | None:
        """Return the list's entry for a model, or None if the page cannot offer it."""
        if model in self._choices or model == OWN_MODEL:
            return model
        prefix = model.partition(":")[0]
        if prefix == "openai" and base_url:
            return SERVER
        return prefix if prefix in self._choices else None

    def pick(self, values: Values, choice: str, for_agent: bool) -> Values:
        """Show a choice with the name and URL that were last typed for it."""
        name, url = self._typed(values).get(choice, ("", ""))
        return self.show(choice, name, url, values, for_agent)

    def follow_strategy(self, values: Values, for_agent: bool) -> Values:
        """Go to an agent's own model when an agent is picked, and back to the earlier model afterwards."""
        typed, choice = values[self.typed] or {}, values[self.choice]
        if for_agent and not typed.get("for_agent"):
            choice = OWN_MODEL
        elif choice == OWN_MODEL and not for_agent:
            choice = typed.get("ours") or BUILT_IN_MODEL
        elif for_agent == bool(typed.get("for_agent")):
            return {}
        return self.pick(values, choice, for_agent)

    def _typed(self, values: Values | None) -> dict[str, Any]:
        if not (values and (typed := values[self.typed])):
            return {}
        return dict(typed["earlier"], **{typed["choice"]: [values[self.name], values[self.url]]})

    def show(self, choice: str, name: str, url: str | None, values: Values | None, for_agent: bool) -> Values:
        """Show a choice and its fields. `values` are the present ones, or None on a page that just loaded."""
        preset, remote = PRESETS.get(choice), choice == SERVER or choice in PRESETS
        example = (
            preset.example_model if preset else "a hub id, GGUF file or folder" if choice == LOCAL else ""
        )
        variable = preset.key_env if preset else None
        before = (values and values[self.typed]) or {}
        ours = before.get("ours") if choice == OWN_MODEL else choice
        return {
            self.choice: gr.update(value=choice, choices=self.options(choice, for_agent), info=_hint(choice)),
            self.name: gr.update(
                value="" if ":" in choice else name, placeholder=example, visible=(":" not in choice)
            ),
            self.typed: {
                "choice": choice,
                "earlier": self._typed(values),
                "ours": ours,
                "for_agent": for_agent,
            },
            self.listed: gr.update(visible=False),
            self.url: gr.update(
                value=url or "",
                placeholder=preset.base_url if preset else "http://localhost:8000/v1",
                visible=bool(url) if choice == OWN_MODEL else remote and bool(url or not variable),
            ),
            self.key: gr.update(
                placeholder=f"or set {variable}" if variable else "if it needs one",
                visible=(remote),
            ),
            self.list_button: gr.update(visible=(remote)),
        }


def _hint(choice: str) -> str:
    if choice == OWN_MODEL:
        return "It calls its own provider, with its own key."
    if choice.startswith("script:"):
        return "Fixed replies from a file, for tests."
    if not choice.startswith(LOCAL):
        return "Your task goes there. Keys are not saved."
    if missing := engine_missing():
        return missing
    hub_id = choice.partition(":")[2]
    if hub_id not in BUILT_IN:
        trained = "From [Training](/?tab=training). It does best with the strategy and tools that it learnt."
        return trained if hub_id else "A run shows the size of a download before it starts."
    weights = Weights(hub_id)
    download = "" if weights.ready else f" The first run downloads {size(weights.download_bytes or 0)}."
    if weights.is_tight_fit() and (smaller := weights.smaller()):
        return f"This computer is small for it: try {BUILT_IN[smaller][0]}.{download}"
    return ("Runs here, with no key." if choice == BUILT_IN_MODEL else "Quick, but often wrong.") + download
