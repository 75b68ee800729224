"""Prices and input limits of models: the user's own, in `models.json`, and those of genai-prices."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, TypeAdapter, ValidationError

from playground.config import data_folder
from playground.errors import UsageError
from playground.logs import get_logger
from playground.models.listed_names import listed_model
from playground.parsing.text_files import read_text
from playground.runtime.spec import Count, Options, validation_message
from storage.files import write_file
from storage.records import Usage, changed

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

log = get_logger(__name__)

MAX_BYTES = 1_000_000
MILLION = 1_000_000
Rate = Annotated[float, Field(ge=0, le=10**9, allow_inf_nan=False)]

MAX_REPLY_ROOM = 32_000
OPENAI_REPLY_ROOM = 128_000
"""From GPT-5 on, OpenAI keeps so much of a long window for the reply, whatever limit the request sets."""
_KEEPS_REPLY_ROOM = re.compile(r"\bgpt-(?:[5-9]|[1-9]\d)(?:[.-]|$)")


class Charges(NamedTuple):
    """What a call's tokens of each kind cost, in US dollars. The first three make up the prompt, in order."""

    cached: float
    written: float
    plain: float
    output: float


def prompt_split(usage: Usage) -> tuple[int, int, int]:
    """Returns the tokens of a prompt that were read from the cache, those written to it, and the rest."""
    cached = min(usage.cached_tokens or 0, usage.input_tokens)
    written = min(usage.cache_write_tokens or 0, usage.input_tokens - cached)
    return cached, written, usage.input_tokens - cached - written


class Price(Options):
    """US dollars for a million tokens. Cached tokens cost as much as other input unless stated."""

    input: Rate
    output: Rate
    cached: Rate | None = None
    cache_write: Rate | None = None
    hour_cache_write: Rate | None = None
    """For a write that is kept for an hour. Unless stated, it costs as much as any other write."""

    def charges(self, usage: Usage) -> Charges:
        cached, written, plain = prompt_split(usage)
        hour = min(usage.hour_cache_tokens or 0, written)
        write = self.input if self.cache_write is None else self.cache_write
        hour_write = write if self.hour_cache_write is None else self.hour_cache_write
        return Charges(
            cached * (self.input if self.cached is None else self.cached) / MILLION,
            ((written - hour) * write + hour * hour_write) / MILLION,
            plain * self.input / MILLION,
            usage.output_tokens * self.output / MILLION,
        )

    def cost(self, usage: Usage) -> float:
        return sum(self.charges(usage))


class ModelEntry(Options):
    price: Price | None = None
    input_limit: Count | None = None
    prompt_cache: bool = True
    """Whether to ask for prompt caching, where an API caches only when asked."""


def file() -> Path:
    return data_folder() / "models.json"


_ENTRIES = TypeAdapter(dict[str, ModelEntry])


def _entries() -> dict[str, ModelEntry]:
    """Reads `models.json`, each time. Raises `UsageError` if it is not valid."""
    try:
        return _ENTRIES.validate_json(read_text(file(), MAX_BYTES)) if file().exists() else {}
    except ValidationError as error:
        raise UsageError(f"Cannot read {file()}: {validation_message(error)}") from None


def stated(name: str) -> ModelEntry:
    """Returns a model's entry in `models.json`, by its name in a spec.

    A price under the name without its provider, as imported calls have it, holds for every provider.
    """
    entries = _entries()
    entry, general = (entries.get(key, ModelEntry()) for key in (name, name.partition(":")[2]))
    return entry.model_copy(update={"price": entry.price or general.price})


def stated_prices() -> dict[str, Price]:
    return {name: entry.price for name, entry in _entries().items() if entry.price}


def state_price(name: str, price: Price | None) -> None:
    """Writes a model's price to `models.json`, or with None removes it. All else in the file stays."""
    entries = _ENTRIES.dump_python(_entries(), exclude_unset=True)
    entry = {key: value for key, value in entries.get(name, {}).items() if key != "price"}
    entries[name] = entry | ({"price": price.model_dump(exclude_none=True)} if price else {})
    if not entries[name]:
        del entries[name]
    try:
        file().parent.mkdir(parents=True, exist_ok=True)
        write_file(file(), (json.dumps(entries, indent=2) + "\n").encode())
    except OSError as error:
        raise UsageError(f"Cannot write {file()}: {error.strerror}.") from None


class PriceList:
    """Prices calls by their model's name: at the user's own price, or else at the listed one."""

    def __init__(self, stated: Mapping[str, Price] | None = None) -> None:
        """Without `stated`, it reads `models.json`. A fault there must not lose a trace, so it is logged."""
        try:
            self.stated = stated_prices() if stated is None else stated
        except UsageError as error:
            log.warning("%s", error)
            self.stated = {}

    def price(self, model: str, usage: Usage, time: float | None = None) -> Price | None:
        """Returns the rates for a call. They can depend on the size of its prompt, and on its date."""
        if price := self.stated.get(model):
            return price
        listed = listed_model(model)
        return listed and _listed_price(listed[1], usage, time)

    def priced(self, model: str, usage: Usage | None, time: float | None = None) -> Usage | None:
        """Returns a usage with its cost, if the price is known. A cost that it has already stands."""
        if usage is None or usage.cost is not None or not (price := self.price(model, usage, time)):
            return usage
        return changed(usage, cost=price.cost(usage))


def _listed_price(info: "ModelInfo", usage: Usage, time: float | None = None, tier: str = "") -> Price | None:
    now = datetime.now(UTC)
    when = datetime.fromtimestamp(time, UTC) if time and 0 < time < now.timestamp() else now
    listed = vars(info.get_prices(when, {"service_tier": tier} if tier else None))
    rates = []
    for name in ("input", "output", "cache_read", "cache_write", "cache_write_1h"):
        rate = listed.get(f"{name}_mtok")
        if rate is not None and hasattr(rate, "tiers"):
            rates_by_size = (one.price for one in reversed(rate.tiers) if usage.input_tokens > one.start)
            rate = next(rates_by_size, rate.base)
        rates.append(rate)
    if rates[0] is None and any(listed.values()):  # It is priced by something else, such as seconds.
        return None
    return _price_of(*rates)


@lru_cache(maxsize=256)
def _price_of(input: float | None, output: float | None, *cache: float | None) -> Price:
    cached, write, hour = (None if rate is None else float(rate) for rate in cache)
    return Price(
        input=float(input or 0),
        output=float(output or 0),
        cached=cached,
        cache_write=write,
        hour_cache_write=hour,
    )


@dataclass(frozen=True)
class Listing:
    window: int | None = None
    """The largest prompt that the model takes."""
    price: Callable[[Usage], Price | None] = lambda usage: None
    """Gives the rates for a call, which can depend on the size of its prompt."""

    @property
    def priced(self) -> bool:
        return self.price(Usage(1, 1)) is not None

    def cost(self, usage: Usage) -> float | None:
        price = self.price(usage)
        return price.cost(usage) if price else None

    def overruled_by(self, stated: ModelEntry) -> "Listing":
        return Listing(stated.input_limit or self.window, lambda usage: stated.price or self.price(usage))


def look_up(address: str, model: str, tier: str = "") -> Listing:
    """Looks up a model's price and input limit by its server's address.

    The name alone is never used, since the same model costs nothing on one's own server. `tier` is the
    service tier that a reply names, such as OpenAI's `flex` or `priority`. The first call for a hosted
    address takes about a second.
    """
    parts = urlsplit(address)
    if parts.scheme != "https":
        return Listing()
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
    # A tier is the provider's own, and does not hold for a model that it only resells.
    tier *= any(info is own for own in provider.models)
    window = info.context_window and _input_limit(info.id, info.context_window)
    return Listing(window, lambda usage: _listed_price(info, usage, tier=tier))


def _input_limit(model: str, context: int) -> int:
    """Takes room for the reply off the listed window, which the prompt and the reply share."""
    if _KEEPS_REPLY_ROOM.search(model) and context > 3 * OPENAI_REPLY_ROOM:
        return context - OPENAI_REPLY_ROOM
    return context - min(context // 4, MAX_REPLY_ROOM)
