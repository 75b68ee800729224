"""The servers known by name, and which key may be sent to which address."""

import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from playground.errors import UsageError
from storage import secret_patterns, secrets


@dataclass(frozen=True)
class Preset:
    name: str
    """The prefix in a model spec."""
    label: str
    base_url: str
    key_env: str | None
    """None for a server that people run themselves, which needs no key."""
    example_model: str
    url_env: str | None = None
    """The variable that moves the provider to another address. While it is set, the key goes only there."""


PRESETS: dict[str, Preset] = {
    preset.name: preset
    for preset in (
        Preset(
            "openai",
            "OpenAI",
            "https://api.openai.com/v1",
            "OPENAI_API_KEY",
            "gpt-5.4-mini",
            "OPENAI_BASE_URL",
        ),
        Preset(
            "anthropic",
            "Anthropic",
            "https://api.anthropic.com/v1",
            "ANTHROPIC_API_KEY",
            "claude-haiku-4-5",
            "ANTHROPIC_BASE_URL",
        ),
        Preset(
            "gemini",
            "Gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "GEMINI_API_KEY",
            "gemini-3.8-flash",
        ),
        Preset(
            "openrouter",
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            "openai/gpt-5.4-mini",
        ),
        Preset("ollama", "Ollama", "http://localhost:11434/v1", None, "llama3.2"),
        Preset("lmstudio", "LM Studio", "http://localhost:1234/v1", None, "openai/gpt-oss-20b"),
        Preset("vllm", "vLLM", "http://localhost:8000/v1", None, "Qwen/Qwen2.5-1.5B-Instruct"),
    )
}


def normalise_address(prefix: str, base_url: str | None) -> str:
    """Returns the checked base URL that requests go to. Raises `UsageError`."""
    if prefix not in PRESETS:
        raise UsageError(f"There is no provider named {prefix!r}. The providers are: {', '.join(PRESETS)}.")
    preset = PRESETS[prefix]
    if given := _tidy(base_url):
        for other in PRESETS.values():
            secrets.register_url(paired_address(other))
        return _checked(secrets.reveal_url(given), "The base URL")
    if paired := paired_address(preset):
        return _checked(paired, preset.url_env or "")
    return preset.base_url


def paired_address(preset: Preset) -> str:
    """Returns the address in a variable such as OPENAI_BASE_URL, or empty text."""
    return _tidy(preset.url_env and os.environ.get(preset.url_env))


def preset_at(address: str) -> Preset | None:
    """Returns the preset that has this base URL, if any."""
    return next((preset for preset in PRESETS.values() if preset.base_url == _tidy(address)), None)


def key_variable(address: str, prefix: str = "") -> str | None:
    """Names the one environment variable whose key may be sent to this address."""
    homes = [
        preset
        for preset in PRESETS.values()
        if preset.key_env and (paired_address(preset) or preset.base_url) == _tidy(address)
    ]
    # Where several share an address, its own provider's variable wins, and then that of the model's prefix.
    homes.sort(key=lambda preset: (preset.base_url != _tidy(address), preset.name != prefix))
    variables = [preset.key_env or "" for preset in homes]
    return next((name for name in variables if os.environ.get(name, "").strip()), next(iter(variables), None))


def environment_key(address: str, prefix: str = "") -> str | None:
    variable = key_variable(address, prefix)
    return (variable and os.environ.get(variable, "").strip()) or None


def _tidy(url: str | None) -> str:
    url = (url or "").strip().rstrip("/")
    # Anthropic's clients write its address without /v1.
    return f"{url}/v1" if f"{url}/v1" == PRESETS["anthropic"].base_url else url


def _checked(url: str, what: str) -> str:
    """Checks a base URL, and registers any secret in its path. An error never quotes the URL."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise UsageError(f"{what} is not an address such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(f"{what} must not hold a user name, password or query. Give the key apart.")
    secrets.register_url(url)
    return url


@dataclass(frozen=True)
class Endpoint:
    prefix: str
    address: str
    key: str | None = field(repr=False)
    key_source: str
    """Where the key came from, in words."""

    @property
    def label(self) -> str:
        """The server's host, or its provider's name if the address is that provider's own.

        A server that people run themselves gets the name only if it was picked by that name.
        """
        preset = preset_at(self.address)
        named = preset and (preset.key_env or preset.name == self.prefix)
        return preset.label if preset and named else urlsplit(self.address).netloc

    def is_at(self, preset: str) -> bool:
        return self.address == PRESETS[preset].base_url

    @property
    def on_this_machine(self) -> bool:
        host = urlsplit(self.address).hostname or ""
        try:
            ip = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost"
        return ip.is_loopback or ip.is_unspecified

    @property
    def how_to_give_a_key(self) -> str:
        if variable := key_variable(self.address, self.prefix):
            return f"Set {variable}, or paste the key into the API key field on the page."
        if (own := preset_at(self.address)) and own.url_env:
            return (
                f"{own.key_env} goes only to {own.url_env} while that is set: unset it, "
                "or paste the key into the API key field on the page."
            )
        preset = PRESETS[self.prefix if PRESETS[self.prefix].url_env else "openai"]
        return (
            "Paste the key into the API key field on the page, "
            f"or set {preset.url_env} to {self.address} and {preset.key_env} to the key."
        )

    @property
    def context_setting(self) -> str:
        """How to make the server take longer prompts, where that is in the user's hands."""
        if self.prefix == "ollama" or urlsplit(self.address).port == 11434:
            return "start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
        if self.prefix == "lmstudio":
            return "load the model in LM Studio with a larger context length"
        if self.prefix == "vllm":
            return "start vLLM with a larger --max-model-len"
        if (preset := preset_at(self.address)) and preset.key_env:
            return "choose a model with a longer context"
        return "raise the server's context length (OLLAMA_CONTEXT_LENGTH, if it is Ollama)"


def resolve(prefix: str, base_url: str | None, key: str | None) -> Endpoint:
    address = normalise_address(prefix, base_url)
    if secret_patterns.HIDDEN_SEGMENT.search(urlsplit(address).path):
        raise UsageError(
            f"The base URL {address} had a token in its path, which was not saved. Give the whole URL again: "
            f"with --base-url, in {PRESETS[prefix].url_env or 'OPENAI_BASE_URL'}, or in the form on the page."
        )
    if given := (key or "").strip():
        endpoint = Endpoint(prefix, address, given, "the key that was entered")
    else:
        source = f"the key in {key_variable(address, prefix)}"
        endpoint = Endpoint(prefix, address, environment_key(address, prefix), source)
    secrets.register(endpoint.key)
    preset = preset_at(address)
    if endpoint.key is None and preset and preset.key_env:
        raise UsageError(f"{preset.label} needs an API key. {endpoint.how_to_give_a_key}")
    # The HTTP client would refuse such a header with an error that quotes it.
    if endpoint.key and not all("!" <= character <= "~" for character in endpoint.key):
        raise UsageError(
            f"There is a space, a line break or a character that is not ASCII inside {endpoint.key_source}. "
            "Copy the key again."
        )
    return endpoint
