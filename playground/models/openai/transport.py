"""HTTP through the openai package. Slow to import, so import it only when a request is near."""

from typing import Any

import openai

from playground.models.remote.transport import Transport


class _Client(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """Replaces the package's headers, which include any that it finds in the environment."""
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": f"OpenAI/Python {openai.__version__}",
        }


class OpenAITransport(Transport):
    package = openai

    def _make_client(self, **options: Any) -> _Client:
        # Given no keys, the package would read some from the environment. `_headers` replaces these.
        return _Client(api_key="unused", admin_api_key="unused", **options)

    def _headers(self) -> dict[str, object]:
        key = self._endpoint.key
        return {"Authorization": f"Bearer {key}" if key else openai.Omit()}
