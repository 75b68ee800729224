"""One server, and the key that was given for it."""

import ipaddress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from playground.models.remote import presets
from playground.runtime.errors import UsageError
from storage import secret_patterns, secrets


@dataclass(frozen=True)
class Endpoint:
    prefix: str
    address: str
    key: str | None = field(repr=False)
    key_source: str
    """Where the key came from, in words."""

    @property
    def label(self) -> str:
        """A provider's name is used only for its own address, and only if it was asked for."""
        preset = presets.preset_at(self.address)
        named = preset and (preset.key_env or preset.name == self.prefix)
        return preset.label if preset and named else urlsplit(self.address).netloc

    def is_at(self, preset: str) -> bool:
        return self.address == presets.PRESETS[preset].base_url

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
        if variable := presets.key_variable(self.address):
            return f"Set {variable}, or paste the key into the API key field on the page."
        if self.is_at("openai"):
            return (
                "OPENAI_API_KEY goes only to OPENAI_BASE_URL while that is set: unset it, "
                "or paste the key into the API key field on the page."
            )
        return (
            "Paste the key into the API key field on the page, "
            f"or set OPENAI_BASE_URL to {self.address} and OPENAI_API_KEY to the key."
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
        if (preset := presets.preset_at(self.address)) and preset.key_env:
            return "choose a model with a longer context"
        return "raise the server's context length (OLLAMA_CONTEXT_LENGTH, if it is Ollama)"


def resolve(prefix: str, base_url: str | None, key: str | None) -> Endpoint:
    address = presets.address(prefix, base_url)
    if secret_patterns.HIDDEN_SEGMENT.search(urlsplit(address).path):
        raise UsageError(
            f"The base URL {address} had a token in its path, which was not saved. Give the whole URL again: "
            "with --base-url, in OPENAI_BASE_URL, or in the form on the page."
        )
    if given := (key or "").strip():
        endpoint = Endpoint(prefix, address, given, "the key that was entered")
    else:
        source = f"the key in {presets.key_variable(address)}"
        endpoint = Endpoint(prefix, address, presets.environment_key(address), source)
    secrets.register(endpoint.key)
    preset = presets.preset_at(address)
    if endpoint.key is None and preset and preset.key_env:
        raise UsageError(f"{preset.label} needs an API key. {endpoint.how_to_give_a_key}")
    # The HTTP client would refuse such a header with an error that quotes it.
    if endpoint.key and not all("!" <= character <= "~" for character in endpoint.key):
        raise UsageError(
            f"There is a space, a line break or a character that is not ASCII inside {endpoint.key_source}. "
            "Copy the key again."
        )
    return endpoint
