"""Prices and input limits of models: the user's own, in `models.json`, and those of genai-prices."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, TypeAdapter, ValidationError

from playground.config import data_folder
from playground.errors import UsageError
from playground.parsing.text_files import read_text
from playground.runtime.spec import Count, Options, validation_message
from storage.records import Usage

MAX_BYTES = 1_000_000
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]

MAX_REPLY_ROOM = 32_000
OPENAI_REPLY_ROOM = 128_000
"""From GPT-5 on, OpenAI keeps so much of a long window for the reply, whatever limit the request sets."""
_KEEPS_REPLY_ROOM = re.compile(r"\bgpt-(?:[5-9]|[1-9]\d)(?:[.-]|$)")


class Price(Options):
    """US dollars for a million tokens. Cached tokens cost as much as other input unless stated."""

    input: Rate
    output: Rate
    cached: Rate | None = None
    cache_write: Rate | None = None

    def cost(self, usage: Usage) -> float:
        cost = usage.input_tokens * self.input + usage.output_tokens * self.output
        for tokens, rate in (
            (usage.cached_tokens, self.cached),
            (usage.cache_write_tokens, self.cache_write),
        ):
            if tokens and rate is not None:
                cost += tokens * (rate - self.input)
        return max(cost, 0) / 1_000_000


class ModelEntry(Options):
    price: Price | None = None
    input_limit: Count | None = None
    prompt_cache: bool = True
    """Whether to ask for prompt caching, where an API caches only when asked."""


def file() -> Path:
    return data_folder() / "models.json"


def stated(name: str) -> ModelEntry:
    """Returns a model's entry in `models.json`, by its name in a spec. The file is read each time."""
    if not file().exists():
        return ModelEntry()
    try:
        return (
            TypeAdapter(dict[str, ModelEntry])
            .validate_json(read_text(file(), MAX_BYTES))
            .get(name, ModelEntry())
        )
    except ValidationError as error:
        raise UsageError(f"Cannot read {file()}: {validation_message(error)}") from None


@dataclass(frozen=True)
class Listing:
    window: int | None = None
    """The largest prompt that the model takes."""
    cost: Callable[[Usage], float | None] = lambda usage: None

    @property
    def priced(self) -> bool:
        return self.cost(Usage(1, 1)) is not None

    def overruled_by(self, stated: ModelEntry) -> "Listing":
        return Listing(stated.input_limit or self.window, stated.price.cost if stated.price else self.cost)


def look_up(address: str, model: str, tier: str = "") -> Listing:
    """Looks up a model's price and input limit by its server's address.

    The name alone is never used, since the same model costs nothing on one's own server. `tier` is the
    service tier that a reply names, such as OpenAI's `flex` or `priority`. The first call for a hosted
    address takes about a second.
    """
    parts = urlsplit(address)
    if parts.scheme != "https":
        return Listing()
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    try:
        provider, info = snapshot.find_provider_model(model.removeprefix("models/"), None, None, address)
    except LookupError:
        return Listing()
    # Many of its patterns also match a longer host name, which would be someone else's.
    matched = re.match(provider.api_pattern, address)
    if not matched or matched.end() < len(f"https://{parts.hostname}"):
        return Listing()

    def cost(usage: Usage) -> float | None:
        uncached = usage.input_tokens - (usage.cached_tokens or 0)
        try:
            billed = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                cache_read_tokens=usage.cached_tokens,
                cache_write_tokens=min(usage.cache_write_tokens or 0, uncached) or None,
                output_tokens=usage.output_tokens,
            )
            terms = {"service_tier": tier} if tier else None
            return float(info.calc_price(billed, provider, price_context=terms).total_price)
        except (LookupError, ValueError):
            return None

    return Listing(info.context_window and _input_limit(info.id, info.context_window), cost)


def _input_limit(model: str, context: int) -> int:
    """Takes room for the reply off the listed window, which the prompt and the reply share."""
    if _KEEPS_REPLY_ROOM.search(model) and context > 3 * OPENAI_REPLY_ROOM:
        return context - OPENAI_REPLY_ROOM
    return context - min(context // 4, MAX_REPLY_ROOM)
