"""Where the web tools' services are, and what `read_page` and `browser` may reach."""

import os
from dataclasses import dataclass
from typing import Self

_SETTINGS = ("search_url", "wikipedia_url", "geocoding_url", "forecast_url", "contact")


@dataclass(frozen=True)
class Network:
    """The user chooses these addresses, not the model, so they may be private whatever `allow_private` is."""

    search_url: str | None = None
    """A SearXNG endpoint. Without one, the ddgs library asks public search engines."""
    wikipedia_url: str = "https://en.wikipedia.org/w/api.php"
    geocoding_url: str = "https://geocoding-api.open-meteo.com/v1/search"
    forecast_url: str = "https://api.open-meteo.com/v1/forecast"
    contact: str | None = None
    """The user's e-mail or web address, which Wikimedia asks of scripts. No other service is told."""
    allow_private: bool = False

    @classmethod
    def from_environment(cls, allow_private: bool = False) -> Self:
        values = {name: os.environ.get(f"PLAYGROUND_{name.upper()}", "").strip() for name in _SETTINGS}
        return cls(allow_private=allow_private, **{name: value for name, value in values.items() if value})
