"""Chooses between Chat Completions and Responses for a run's requests, and adapts them to the server."""

import re
from typing import TYPE_CHECKING

from playground.models.openai import requests
from playground.models.openai.replies import ChatReader, ResponsesReader
from playground.models.openai.requests import Change
from playground.models.remote.api import Exchange
from playground.models.remote.endpoints import Endpoint
from playground.models.remote.errors import Fault
from playground.models.remote.streams import Draft
from playground.runtime.model import Request
from storage.records import Wire

if TYPE_CHECKING:
    from playground.models.remote.transport import Transport

_REASONS = re.compile(r"(?:ft:)?(?:o\d|gpt-(?:[5-9]|[1-9]\d))(?!.*-(?:chat|search))")


class OpenAIApi:
    def __init__(self, endpoint: Endpoint, model: str, effort: str = "") -> None:
        self._endpoint, self._model, self._effort = endpoint, model, effort
        self._changes = {Change.MAX_COMPLETION_TOKENS} if endpoint.is_at("openai") else set()
        if _REASONS.match(model) and effort != "off" and endpoint.is_at("openai"):
            # Only the Responses API gives summaries of reasoning.
            self._changes |= {Change.SUMMARY, Change.RESPONSES}

    def open(self) -> "Transport":
        from playground.models.openai.transport import OpenAITransport

        return OpenAITransport(self._endpoint)

    def wire(self, request: Request) -> Wire:
        # OpenAI's newer models take tools together with reasoning only through the Responses API.
        responses = Change.RESPONSES in self._changes or (request.tools and self._endpoint.is_at("openai"))
        api = "responses" if responses else "chat"
        return requests.make_wire(api, self._model, self._changes, self._effort)

    def exchange(self, wire: Wire, request: Request, draft: Draft) -> Exchange:
        reader = ResponsesReader(draft) if wire.api == "responses" else ChatReader(draft)
        return Exchange(requests.PATHS[wire.api], requests.body(wire, request), reader)

    def adapt(self, fault: Fault, wire: Wire, request: Request) -> str | None:
        if not (change := requests.change_for(fault, wire, request)):
            return None
        self._changes.add(change)
        return requests.NOTES[change]
