"""Builds the JSON body of a request to the Messages API.

The adapter sends exactly this, so the page can show the true request of any saved step. `Settings` is stored
in runs: add to it, but do not rename a field or alter what it means.
"""

from dataclasses import dataclass
from typing import Literal

from playground.models.anthropic.prompts import Echo, Prompt
from playground.parsing.loose_json import Record, record
from playground.runtime.model import Request
from storage.records import Shape, Wire

MIN_THINKING_BUDGET = 1024
THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_000, "xhigh": 24_000, "max": 32_000}


@dataclass(frozen=True)
class Settings:
    """How requests to one model are written."""

    model: str
    max_tokens: int
    """The limit on reply tokens where the run sets none. The API needs one."""
    thinking: Literal["", "disabled", "adaptive", "enabled"] = ""
    effort: str = ""
    echo: Literal["all", "same-prefix", "none"] = "all"
    """Which of the model's own thinking is sent back. Newer models refuse any whose prompt has changed."""
    temperature: bool = True
    stop: bool = True
    shape: bool = True
    cache: bool = True

    @property
    def wire(self) -> Wire:
        return Wire("messages", dict(vars(self)))


@dataclass(frozen=True)
class Built:
    body: Record
    prefix: str
    """The digest of the prompt, to which the reply's thinking is tied."""
    cache_keys: list[str]
    notes: list[str]


def path_at(address: str, path: str) -> str:
    """Anthropic's clients write a base URL without /v1 and OpenAI's with it, so either is taken."""
    return path if address.endswith("/v1") else f"/v1{path}"


def body(wire: Wire, request: Request) -> Record:
    return build(Settings(**wire.options), request).body


def build(settings: Settings, request: Request) -> Built:
    sampling, notes = request.sampling, []
    limit = sampling.max_tokens or settings.max_tokens

    def keeps(echo: Echo, prefix: str) -> bool:
        valid = settings.echo == "all" or (settings.echo == "same-prefix" and echo.prefix == prefix)
        return valid and echo.model == settings.model

    prompt = Prompt(request.messages, request.tools, keeps)
    thinking: Record | None = {"type": settings.thinking} if settings.thinking else None
    if settings.thinking == "adaptive":
        thinking = {"type": "adaptive", "display": "summarized"}
    elif settings.thinking == "enabled":
        thinking = {"type": "enabled", "budget_tokens": min(THINKING_BUDGETS[settings.effort], limit // 2)}
        if why := _why_no_thinking(prompt, limit):
            notes.append(f"Thinking is off {why}.")
            thinking, prompt = None, Prompt(request.messages, request.tools, lambda *_: False)
    if prompt.thinking_left_out and not notes:
        notes.append(
            "The thinking of earlier replies is not sent back where it is another model's, "
            "or where the prompt before it has changed."
        )
    temperature: float | None = min(sampling.temperature, 1)
    if not settings.temperature or (thinking and thinking["type"] != "disabled"):
        temperature = None
    if sampling.temperature and sampling.temperature != (temperature or 1):
        notes.append(
            "The temperature is 1, the highest that this API takes."
            if temperature
            else "The temperature is left out: this model takes none, or none while it thinks."
        )
    output = {
        "effort": settings.effort if settings.thinking == "adaptive" else None,
        "format": _format(sampling.shape) if settings.shape else None,
    }
    cache_keys = prompt.mark_for_cache() if settings.cache else []
    fields = {
        "model": settings.model,
        "max_tokens": limit,
        "tools": prompt.tools or None,
        "system": prompt.system or None,
        "messages": prompt.turns,
        "thinking": thinking,
        "temperature": temperature,
        # One that is only white space is refused.
        "stop_sequences": [stop for stop in sampling.stop if stop.strip() and settings.stop] or None,
        "output_config": {name: value for name, value in output.items() if value} or None,
        "stream": True,
    }
    sent = {name: value for name, value in fields.items() if value is not None}
    return Built(sent, prompt.digest, cache_keys, notes)


def _why_no_thinking(prompt: Prompt, limit: int) -> str:
    """Says why a model that thinks against a budget cannot do so in this request, if it cannot."""
    if limit // 2 < MIN_THINKING_BUDGET:
        return f"under a limit of fewer than {2 * MIN_THINKING_BUDGET:,} reply tokens"
    if prompt.turn_began_without_thinking:
        return "until the tool calls end, because the first of them has no thinking by this model"
    return ""


def _format(shape: Shape | None) -> Record | None:
    """Returns the schema in the subset that the API takes, or None if that would change what it allows."""
    if not (shape and shape.schema) or _has_open_object(shape.schema):
        return None
    from anthropic import transform_schema

    try:
        return {"type": "json_schema", "schema": transform_schema(shape.schema)}
    except (ValueError, TypeError):
        return None


def _has_open_object(schema: object) -> bool:
    """Whether it has an object with no named properties, which the API would force to be empty."""
    if isinstance(schema, list):
        return any(map(_has_open_object, schema))
    fields = record(schema)
    return (fields.get("type") == "object" and not fields.get("properties")) or any(
        map(_has_open_object, fields.values())
    )
