"""HTTP through the anthropic package. Slow to import, so import it only when a request is near."""

from typing import Any

import anthropic

from playground.models.anthropic.requests import path_at
from playground.models.remote.transport import Transport


class _Client(anthropic.AsyncAnthropic):
    @property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        """Replaces the package's headers, which describe this computer."""
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": f"Anthropic/Python {anthropic.__version__}",
            "anthropic-version": "2023-06-01",
        }


class AnthropicTransport(Transport):
    package = anthropic

    def _make_client(self, **options: Any) -> _Client:
        # Given no key, the package would look for one in the environment and on disk. `_headers` replaces it.
        client = _Client(api_key="unused", open_telemetry=False, **options)
        client._custom_headers = {}  # Those of ANTHROPIC_CUSTOM_HEADERS, which no option turns off.
        return client

    def _headers(self) -> dict[str, object]:
        key, omit = self._endpoint.key, anthropic.Omit()
        # Servers that imitate the API differ in which of the two headers they read.
        bearer = key and not self._endpoint.is_at("anthropic")
        return {"X-Api-Key": key or omit, "Authorization": f"Bearer {key}" if bearer else omit}

    def _models_path(self) -> str:
        return path_at(self._endpoint.address, "/models?limit=1000")
