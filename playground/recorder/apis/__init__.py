"""The three APIs that the recorder speaks."""

from playground.recorder.apis.anthropic import AnthropicMessages
from playground.recorder.apis.chat import ChatCompletions
from playground.recorder.apis.common import Api
from playground.recorder.apis.responses import Responses

APIS: dict[str, Api] = {api.name: api for api in (ChatCompletions(), Responses(), AnthropicMessages())}


def api_at(method: str, path: str) -> Api | None:
    """Returns the API of a model call, or None for any other request. `path` follows the base URL."""
    path = path.partition("?")[0].rstrip("/").removeprefix("/v1")
    return next((api for api in APIS.values() if method == "POST" and path == api.path), None)
