"""The prices and input limits that the user states for models, in `models.json` in the data folder."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from playground.parsing.input_files import read_text
from playground.runtime.errors import UsageError
from playground.runtime.paths import data_folder
from playground.runtime.spec import Count, Options, explain
from storage.records import Usage

MAX_BYTES = 1_000_000
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]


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


class Stated(Options):
    price: Price | None = None
    input_limit: Count | None = None


def file() -> Path:
    return data_folder() / "models.json"


def stated(name: str) -> Stated:
    """What the file says of a model, which is named as in a spec. It is read anew each time."""
    if not file().exists():
        return Stated()
    try:
        return TypeAdapter(dict[str, Stated]).validate_json(read_text(file(), MAX_BYTES)).get(name, Stated())
    except ValidationError as error:
        raise UsageError(f"Cannot read {file()}: {explain(error)}") from None
