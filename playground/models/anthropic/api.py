"""Chooses how a run's requests to a Claude model are written, and adapts them to the server's errors."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from playground.models.anthropic import requests
from playground.models.anthropic.replies import MessagesReader
from playground.models.anthropic.requests import Settings
from playground.models.remote.api import Exchange
from playground.models.remote.endpoints import Endpoint
from playground.models.remote.errors import Fault
from playground.models.remote.streams import Draft
from playground.runtime.model import Request
from storage.records import Wire

if TYPE_CHECKING:
    from playground.models.remote.transport import Transport

_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d\d?)(?!\d))?")
_HIGHEST_LIMIT = re.compile(r"max_tokens\W+\d+ > (\d+)")


class AnthropicApi:
    def __init__(self, endpoint: Endpoint, model: str, effort: str = "", cache: bool = True) -> None:
        self._endpoint = endpoint
        self._settings = replace(settings_for(model, effort), cache=cache)

    def open(self) -> "Transport":
        from playground.models.anthropic.transport import AnthropicTransport

        return AnthropicTransport(self._endpoint)

    def wire(self, request: Request) -> Wire:
        return self._settings.wire

    def exchange(self, wire: Wire, request: Request, draft: Draft) -> Exchange:
        settings, address = Settings(**wire.options), self._endpoint.address
        built = requests.build(settings, request)
        reader = MessagesReader(draft, settings.model, built.prefix)
        keys = [f"{address} {settings.model} {key}" for key in built.cache_keys]
        return Exchange(requests.path_at(address, "/messages"), built.body, reader, built.notes, keys)

    def adapt(self, fault: Fault, wire: Wire, request: Request) -> str | None:
        """Only a change that alters the request counts, which ends the chain of attempts."""
        if fault.kind != "refused":
            return None
        used = Settings(**wire.options)
        sent = requests.build(used, request).body
        for change, note in _asked_for(fault.said.lower(), used):
            if requests.build(replace(used, **change), request).body != sent:
                self._settings = replace(self._settings, **change)
                return note
        return None


def settings_for(model: str, effort: str) -> Settings:
    """Returns what a model takes, by the version in its name. For another name, the server's errors tell."""
    found = _VERSION.search(model.lower())
    version = (int(found[1]), int(found[2] or 0)) if found else None

    def since(*first: int) -> bool:
        return version is not None and version >= first

    thinking: Literal["", "disabled", "adaptive", "enabled"]
    if effort == "off":
        thinking, effort = "disabled", ""
    elif effort:
        thinking = "adaptive" if since(4, 6) or not version else "enabled"
    else:
        # These think unasked, but show nothing of it unless asked.
        thinking = "adaptive" if since(5) else ""
    return Settings(
        model,
        64_000 if since(4, 5) else 32_000,
        thinking,
        effort,
        echo="same-prefix" if since(5, 1) else "all",
        temperature=not since(4, 7),
    )


def _asked_for(text: str, used: Settings) -> Iterator[tuple[dict[str, Any], str]]:
    """Yields the changes that an error may ask for, likeliest first, each with a sentence for the trace."""
    if (found := _HIGHEST_LIMIT.search(text)) and 0 < (limit := int(found[1])) < used.max_tokens:
        yield {"max_tokens": limit}, f"This model writes at most {limit:,} tokens, so that is the limit."
    if "temperature" in text:
        yield {"temperature": False}, "The server rejected temperature, so its own default applies."
    if "stop_sequences" in text:
        yield {"stop": False}, "The server rejected stop_sequences, so replies run to their own end."
    if "cache_control" in text:
        yield {"cache": False}, "The server rejected cache_control, so the prompt is not cached."
    if re.search(r"output[_ ](config\.)?format|output_config:|structured output|grammar|schema is too", text):
        yield {"shape": False}, "The server rejected the reply's schema, so only the prompt asks for it."
    if re.search(r"adaptive", text) and used.thinking == "adaptive":
        note = "This model has no adaptive thinking, so it thinks "
        if used.effort:
            yield {"thinking": "enabled"}, note + "against a budget of tokens."
        else:
            yield {"thinking": ""}, note + "as it does unasked."
    if "thinking" in text and re.search(r"signature|modified|redacted_thinking|different conversation", text):
        note = "The server rejected earlier thinking, so "
        if used.echo == "all":
            yield {"echo": "same-prefix"}, note + "it is sent back only behind an unchanged prompt."
        yield {"echo": "none"}, note + "it is not sent back."
