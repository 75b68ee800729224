"""Makes a model from its name in a spec, looks up its price, and rebuilds a stored call's request."""

import json
from typing import Any
from urllib.parse import urlsplit

from playground.errors import UsageError
from playground.models import prices
from playground.models.anthropic import requests as anthropic_requests
from playground.models.local import requests as local_requests
from playground.models.local.engine import Engine
from playground.models.local.model import LocalModel
from playground.models.openai import requests
from playground.models.remote.api import split_effort
from playground.models.remote.endpoints import PRESETS, normalise_address
from playground.models.remote.model import RemoteModel
from playground.models.scripted import ScriptedModel
from playground.runtime.model import Model, Request
from storage.records import OWN_MODEL, Message, ToolSchema, Usage, Wire, encode

PREFIXES = ("local", *PRESETS, "script")


def split_name(name: str) -> tuple[str, str]:
    prefix, _, rest = name.strip().partition(":")
    if prefix.lower() not in PREFIXES and name != OWN_MODEL:
        raise UsageError(
            f"There is no model {name!r}. Write local:HUB_ID_OR_FOLDER, script:FILE or PROVIDER:NAME, "
            f"where the provider is one of {', '.join(PRESETS)}."
        )
    if not rest.strip():
        raise UsageError(f"The model's name is missing after {prefix}:.")
    return prefix.lower(), rest.strip()


def make_model(name: str, base_url: str | None, key: str | None, engine: Engine) -> Model:
    prefix, rest = split_name(name)
    if name == OWN_MODEL:
        raise UsageError("Only the agent's program knows its own model. Name another one for this.")
    if prefix in PRESETS:
        return RemoteModel(prefix, rest, base_url, key)
    if base_url:
        raise UsageError(f"A base URL is for a server, but the model is {name}. Name it as openai:NAME.")
    return LocalModel(rest, engine) if prefix == "local" else ScriptedModel.from_file(rest)


def price_of(name: str, base_url: str | None, usages: list[Usage]) -> float | None:
    """Returns the cost of these calls in US dollars, or None if the model's price is unknown."""
    prefix, rest = split_name(name)
    if prefix not in PRESETS:
        return None
    costs = list(map(listing(prefix, rest, base_url).cost, usages))
    return None if None in costs else sum(filter(None, costs))


def require_price(name: str, base_url: str | None, limit: str = "cost limit") -> None:
    """Refuse a model whose calls a limit on cost could not count.

    Local and scripted models are free, and OpenRouter reports what each call cost.
    """
    prefix, rest = split_name(name)
    if prefix not in PRESETS or prefix == "openrouter" or listing(prefix, rest, base_url).priced:
        return
    example = json.dumps(
        {f"{prefix}:{split_effort(rest)[0]}": {"price": {"input": 0.5, "output": 2}}}, ensure_ascii=False
    )
    raise UsageError(
        f"The price of {name} is unknown, so a {limit} cannot stop it. Leave the {limit} out, or give the "
        f"US dollars for a million tokens in {prices.file()}, such as {example}"
    )


def listing(prefix: str, model: str, base_url: str | None) -> prices.Listing:
    model, _ = split_effort(model)
    return prices.look_up(normalise_address(prefix, base_url), model).overruled_by(
        prices.stated(f"{prefix}:{model}")
    )


def destination(name: str, base_url: str | None) -> str:
    """Says where a model's prompts are sent, for the user to read."""
    prefix = name.partition(":")[0].strip().lower()
    if name == OWN_MODEL:
        return urlsplit(base_url).netloc if base_url else "the agent's own provider"
    if prefix not in PRESETS:
        return "no one: the model runs on this computer"
    return urlsplit(normalise_address(prefix, base_url)).netloc


def raw_request(wire: Wire, request: Request) -> dict[str, Any]:
    if wire.api in ("script", "recorded"):
        return dict(json.loads(encode(request)))
    if wire.api == "messages":
        return anthropic_requests.body(wire, request)
    return local_requests.request_body(wire, request) if wire.api == "local" else requests.body(wire, request)


def message_text(wire: Wire | None, message: Message) -> str:
    """Renders a message as the model read it. A server has its own layout, so calls are only listed."""
    if wire and wire.api == "local":
        return local_requests.text_of(message)
    calls = (f"{call.name}({call.arguments})" for call in message.calls)
    return "\n".join(filter(None, [message.text, message.image and "[an image]", *calls]))


def tools_text(wire: Wire | None, tools: tuple[ToolSchema, ...]) -> str:
    if wire and wire.api == "local":
        return local_requests.tools_text(tools).strip()
    return "\n".join(f"{tool.name}: {tool.description}\n{json.dumps(tool.parameters)}" for tool in tools)
