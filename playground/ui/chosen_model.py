"""Reads the model that is chosen in the form, for the form itself and for what other tabs start."""

from typing import Any
from weakref import WeakSet

from pydantic import BaseModel

from playground.errors import UsageError
from playground.models.local.weights import BUILT_IN, Weights
from playground.models.sizes import size
from playground.runtime.spec import default_settings
from playground.service.agents import Agents
from playground.service.specs import read_spec
from storage import Store
from storage.records import AGENT_PREFIX, OWN_MODEL, Run

LOCAL, SERVER = "local", "server"
OWN_LABEL = "The agent's own model"
MODEL_FIELDS = ("model", "base_url")
_EDITED: WeakSet[Store] = WeakSet()
"""The stores whose form has been edited since the server started."""


class ChosenModel(BaseModel):
    """The values of the model picker's controls."""

    choice: str
    """A full model name, or only its prefix, such as `openai`."""
    name: str = ""
    url: str = ""

    def spec_fields(self, launched_with: str | None) -> dict[str, Any]:
        """Return a spec's `model` and `base_url`.

        `launched_with` is the model given on the command line, which is the only script that is allowed.
        """
        if self.choice == SERVER and not self.url.strip():
            raise UsageError("Give the server's base URL, such as http://localhost:8000/v1.")
        if ":" in self.choice:
            model, url = self.choice, self.url if self.choice == OWN_MODEL else None
        else:
            model = f"{'openai' if self.choice == SERVER else self.choice}:{self.name.strip()}"
            url = None if self.choice == LOCAL else self.url
        refuse_script(model, launched_with)
        return read_spec({"task": "?", "model": model, "base_url": url}).model_dump(include={*MODEL_FIELDS})


class FormModelRequest(BaseModel):
    """The body of a request that may use the form's model. Until the form loads, there is no `chosen`."""

    chosen: ChosenModel | None = None


def download_notice(model: str) -> str:
    """Say what a run would download first, for a built-in model. A run shows the size of any other."""
    kind, _, hub_id = model.partition(":")
    if kind != LOCAL or hub_id not in BUILT_IN or (weights := Weights(hub_id)).ready:
        return ""
    return f"This first downloads {BUILT_IN[hub_id][0]}, once: {size(weights.download_bytes or 0)}."


def is_script(model: str) -> bool:
    return model.partition(":")[0].strip().lower() == "script"


def refuse_script(model: str | None, *allowed: str | None) -> None:
    """Raise `UsageError` if a request names a scripted model other than the `allowed` ones."""
    if model and is_script(model) and model not in allowed:
        raise UsageError("A script is a file on this computer, so only the command line can name one.")


def with_first_agent(launch: dict[str, Any], agents: Agents) -> dict[str, Any]:
    """Add the first agent to the command line's settings, on its own model unless they name one."""
    if not (first := next(iter(agents), None)):
        return launch
    return {"model": OWN_MODEL, "base_url": None} | launch | {"strategy": first.strategy, "options": {}}


def remember_form(store: Store, settings: dict[str, Any]) -> None:
    store.state.put("form", settings)
    _EDITED.add(store)


def remembered_form(store: Store, launch: dict[str, Any], otherwise: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that the form opens with. Those of the command line count until it is edited."""
    stored: dict[str, Any] = store.state.get("form") or ({"task": ""} if "strategy" in launch else otherwise)
    if store in _EDITED:
        return stored
    if "strategy" in launch and not stored.get("strategy", "").startswith(AGENT_PREFIX):
        # That limit was set for a strategy of ours, and most likely by default.
        stored = stored | {"limits": stored.get("limits", {}) | {"model_calls": None}}
    return stored | launch


def form_model(store: Store, launch: dict[str, Any], chosen: ChosenModel | None) -> dict[str, Any]:
    """Return a spec's `model` and `base_url`: those `chosen`, or else those that the form opens with.

    It is never an agent's own model, which nothing else can call.
    """
    default, launched = default_settings(), launch.get("model")
    spec = chosen.spec_fields(launched) if chosen else default | remembered_form(store, launch, {})
    if spec["model"] == OWN_MODEL or (is_script(spec["model"]) and spec["model"] != launched):
        spec = default if launched == OWN_MODEL else default | launch
    return {name: spec[name] for name in MODEL_FIELDS}


def model_for(run: Run, store: Store, launch: dict[str, Any], chosen: ChosenModel | None) -> dict[str, Any]:
    """Return the changes to a run's spec for running it again. A recording uses the form's model."""
    return form_model(store, launch, chosen) if run.origin == "recording" else {}
