"""The servers known by name, and which address each key in the environment belongs to."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from playground.runtime.errors import UsageError
from storage import secrets


@dataclass(frozen=True)
class Preset:
    name: str
    """The prefix in a model spec."""
    label: str
    base_url: str
    key_env: str | None
    """None for a server that people run themselves, which needs no key."""
    example_model: str


PRESETS: dict[str, Preset] = {
    preset.name: preset
    for preset in (
        Preset("openai", "OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.4-mini"),
        Preset(
            "anthropic", "Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-haiku-4-5"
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


def address(prefix: str, base_url: str | None) -> str:
    """The base URL that requests go to."""
    if prefix not in PRESETS:
        raise UsageError(f"There is no provider named {prefix!r}. The providers are: {', '.join(PRESETS)}.")
    if given := _tidy(base_url):
        secrets.register_url(paired_address())
        return _checked(secrets.reveal_url(given), "The base URL")
    if prefix == "openai" and (paired := paired_address()):
        return _checked(paired, "OPENAI_BASE_URL")
    return PRESETS[prefix].base_url


def paired_address() -> str:
    """Where the environment says that OPENAI_API_KEY belongs, if not with OpenAI."""
    return _tidy(os.environ.get("OPENAI_BASE_URL"))


def preset_at(address: str) -> Preset | None:
    """The preset whose own address this is."""
    return next((preset for preset in PRESETS.values() if preset.base_url == _tidy(address)), None)


def key_variable(address: str) -> str | None:
    """The one environment variable that may be sent to this address."""
    homes = {preset.key_env: preset.base_url for preset in PRESETS.values() if preset.key_env}
    # Last, so that a provider's own variable wins where OPENAI_BASE_URL points at that provider.
    own = homes.pop("OPENAI_API_KEY")
    homes["OPENAI_API_KEY"] = paired_address() or own
    variables = [variable for variable, home in homes.items() if home == _tidy(address)]
    return next((name for name in variables if os.environ.get(name, "").strip()), next(iter(variables), None))


def environment_key(address: str) -> str | None:
    variable = key_variable(address)
    return (variable and os.environ.get(variable, "").strip()) or None


def _tidy(url: str | None) -> str:
    return (url or "").strip().rstrip("/")


def _checked(url: str, what: str) -> str:
    """Only an address's path may hold a secret, which is then hidden. A bad address is not repeated."""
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
