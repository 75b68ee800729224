"""Finds a model in the tables of genai-prices by its name alone, which is all that an imported call has."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_GATEWAYS = ("litellm", "litellm_proxy", "openhands", "models")
"""Prefixes that say nothing about who serves the model."""
_PROVIDERS = {
    **dict.fromkeys(("gemini", "google-gla", "google-genai", "google-vertex", "google-vertexai"), "google"),
    **dict.fromkeys(("vertex", "vertex-ai", "vertexai"), "google"),
    **dict.fromkeys(("bedrock", "bedrock-converse", "amazon-bedrock"), "aws"),
    **dict.fromkeys(("openai-chat", "openai-responses"), "openai"),
    **dict.fromkeys(("azure-openai", "azure-ai"), "azure"),
    **{"xai": "x-ai", "together-ai": "together", "fireworks-ai": "fireworks"},
    **{"mistralai": "mistral", "moonshot": "moonshotai"},
}
"""What frameworks call the providers, where that is not the id in the tables."""
_MAKERS = {
    r"claude": "anthropic",
    r"([a-z-]+\.)?(anthropic|amazon)\.": "aws",
    r"gpt-(?!oss)|chatgpt-|codex-|o\d\b|ft:gpt-": "openai",
    r"gemini-": "google",
    r"grok-": "x-ai",
    r"deepseek-(chat|reasoner)$": "deepseek",
    r"\w+tral-.*-latest$": "mistral",
}
"""Names that need no prefix, since nobody can run these models on a server of their own."""
_RELEASE = re.compile(r"([-@](20\d{6}|20\d\d-\d\d-\d\d|[01]\d[0-3]\d|00\d|latest))?(-v\d(:\d)?)?$")
_PREVIEW = re.compile(r"-(preview|exp)\b.*")


@lru_cache(maxsize=1024)
def listed_model(name: str) -> "tuple[Provider, ModelInfo] | None":
    """Returns the provider and the model that a name such as `openai/gpt-4o-2024-08-06` stands for.

    The tables also match any name that starts as a listed one does. Here it may differ only by its release.
    """
    provider_id, model = _split(name.strip().lower().removesuffix("[1m]"))
    if not provider_id:
        return None
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    if not (provider := next((one for one in providers if one.id == provider_id), None)):
        return None
    for spelling in (model, _RELEASE.sub("", model, 1)):
        info = provider.find_model(spelling, all_providers=providers)
        if info and _family(spelling) in map(_family, (info.id, *_spellings(info.match, spelling))):
            return provider, info
    return None


def _split(name: str) -> tuple[str, str]:
    """Returns the id of the provider, which is empty if the name does not tell, and the rest of the name."""
    prefix, _, rest = name.partition("/")
    if rest and prefix in _GATEWAYS:
        return _split(rest)
    if maker := next((id for pattern, id in _MAKERS.items() if re.match(pattern, name)), ""):
        return maker, name
    if not (named := re.fullmatch(r"([\w-]+)[/:](.+)", name)):
        return "", name
    prefix = named[1].replace("_", "-")
    return _PROVIDERS.get(prefix, prefix), named[2].removeprefix("models/")


def _family(name: str) -> str:
    """Takes off a name its release, and the region and maker that Bedrock puts in front."""
    name = re.sub(r"^([a-z-]+\.)+(?=[a-z])", "", name.lower().removesuffix("@"))
    return _PREVIEW.sub("", _RELEASE.sub("", name, 1))


def _spellings(clause: Any, name: str) -> Iterator[str]:
    """Yields the names that a clause of the tables spells out, and `name` if a pattern covers all of it."""
    for kind, value in vars(clause).items():
        if isinstance(value, list):
            for inner in value:
                yield from _spellings(inner, name)
        elif kind != "regex":
            yield value
        elif re.fullmatch(value, name):
            yield name
