"""The model that is chosen in the form, for the form itself and for what other tabs start."""

from typing import Any

from pydantic import BaseModel

from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.service.specs import read_spec
from storage import Store
from storage.records import Run

LOCAL, SERVER = "local", "server"
MODEL_FIELDS = ("model", "base_url")


class ChosenModel(BaseModel):
    """The values of the model picker's controls."""

    choice: str
    """A whole model name, or what goes before the colon of one."""
    name: str = ""
    url: str = ""

    def spec_fields(self, launched_with: str | None) -> dict[str, Any]:
        """`launched_with` is the model given on the command line, which alone may be a script."""
        if self.choice == SERVER and not self.url.strip():
            raise UsageError("Give the server's base URL, such as http://localhost:8000/v1.")
        if ":" in self.choice:
            model, url = self.choice, None
        else:
            model = f"{'openai' if self.choice == SERVER else self.choice}:{self.name.strip()}"
            url = None if self.choice == LOCAL else self.url
        if is_script(model) and model != launched_with:
            raise UsageError("A script is a file on this computer, so only the command line can name one.")
        return read_spec({"task": "?", "model": model, "base_url": url}).model_dump(include={*MODEL_FIELDS})


class FormModelRequest(BaseModel):
    """The body of a request that may use the form's model. A page with no form sends no `chosen`."""

    chosen: ChosenModel | None = None


def is_script(model: str) -> bool:
    return model.partition(":")[0].strip().lower() == "script"


def form_model(store: Store, launch: dict[str, Any], chosen: ChosenModel | None) -> dict[str, Any]:
    """The model's fields of a spec. With no `chosen`, they are those that the form opens with."""
    if chosen:
        return chosen.spec_fields(launch.get("model"))
    default = RunSpec(task="?").model_dump()
    spec = default | (store.state.get("form") or {})
    spec = (default if is_script(spec["model"]) else spec) | launch
    return {name: spec[name] for name in MODEL_FIELDS}


def model_for(run: Run, store: Store, launch: dict[str, Any], chosen: ChosenModel | None) -> dict[str, Any]:
    """What to change in a run's spec to run it again: a recording is run on the model in the form."""
    return form_model(store, launch, chosen) if run.origin == "recording" else {}
