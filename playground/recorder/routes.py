"""The addresses that the program is given, and where a request to each would have gone without us."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from secrets import compare_digest, token_urlsafe
from typing import Literal
from urllib.parse import urlsplit

from dotenv import dotenv_values

from playground.errors import ModelFault, UsageError
from playground.models.remote.endpoints import PRESETS
from storage import secrets

Provider = Literal["openai", "anthropic"]
VARIABLES: dict[Provider, tuple[str, str]] = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
}
KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
PLACEHOLDER_KEY = "placeholder"
_LOOPBACK = ("127.0.0.1", "localhost")


@dataclass(frozen=True)
class Route:
    provider: Provider
    variable: str
    path: str
    """What the client added to the base URL, with any query."""


class Routes:
    """The routes of one run. `base_url` is the server that the person named, which serves one API."""

    def __init__(self, base_url: str | None, hidden: Mapping[Provider, Path]) -> None:
        """`hidden` are the providers for which a .env file names a base URL, each with that file."""
        self._token = token_urlsafe(18)
        self._base_url = base_url
        self._hidden = hidden
        self._held = {name: _held(name) for names in VARIABLES.values() for name in names}
        for url in self._held.values():
            secrets.register_url(url)
        self._served = self._provider_of(base_url) if base_url else None
        self._guessed = not self._served

    def environment(self, port: int, redirected: bool, rerun: bool, replay: bool) -> dict[str, str]:
        """Returns the program's environment. `redirected` says that one of our models answers its calls."""
        values = dict(os.environ)
        for provider, (first, second) in VARIABLES.items():
            apart = self._held[first] and self._held[second] not in ("", self._held[first])
            for name, mount in ((first, provider), (second, f"{provider}-2" if apart else provider)):
                values[name] = f"http://127.0.0.1:{port}/{self._token}/{mount}" + "/v1" * (
                    provider == "openai"
                )
        exempt = (values.get("no_proxy", ""), values.get("NO_PROXY", ""), *_LOOPBACK)
        hosts = dict.fromkeys(host.strip() for hosts in exempt for host in hosts.split(",") if host.strip())
        values["NO_PROXY"] = values["no_proxy"] = "*" if "*" in hosts else ",".join(hosts)
        for name in KEY_VARIABLES:
            if redirected or (replay and not values.get(name)):
                values[name] = PLACEHOLDER_KEY
        if redirected and "ANTHROPIC_AUTH_TOKEN" in values:
            values["ANTHROPIC_AUTH_TOKEN"] = PLACEHOLDER_KEY
        if redirected or rerun:
            values["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
        return values

    def find(self, target: str) -> Route | None:
        """Returns the route of a request's target, or None if it is not under this run's address."""
        found = re.fullmatch(r"/([\w-]+)/(?:(openai)(-2)?/v1|(anthropic)(-2)?)([/?].*)?", target, re.A)
        if not (found and compare_digest(found[1], self._token)):
            return None
        provider: Provider = "openai" if found[2] else "anthropic"
        path = re.sub("^/+", "/", found[6] or "")
        return Route(provider, VARIABLES[provider][bool(found[3] or found[5])], path)

    def destination(self, route: Route) -> tuple[str, str]:
        """Returns the base URL and the whole URL for a request. Raises `ModelFault` if that is unknown."""
        provider = route.provider
        held = next(filter(None, map(self._held.get, (route.variable, *VARIABLES[provider]))), "")
        # Anthropic's clients take an address without /v1, so one with it was meant for the other API.
        meant_for_other = provider == "anthropic" and held and (self._base_url or "").endswith("/v1")
        if self._base_url and not (self._served or meant_for_other):
            self._served = provider
        if self._base_url and self._served == provider:
            base = self._base_url
        elif file := self._hidden.get(provider):
            raise ModelFault(
                f"The program also calls the API of {PRESETS[provider].label}, whose address is in {file}. "
                f"--base-url serves one API, so set {VARIABLES[provider][0]} in the environment."
            )
        elif provider == "openai" and not held and self._guessed and (self._base_url or "").endswith("/v1"):
            raise ModelFault(
                "--base-url went to Anthropic's API, which the program called first, and it also calls "
                "OpenAI's. Say where each goes, with OPENAI_BASE_URL and ANTHROPIC_BASE_URL."
            )
        else:
            base = held or PRESETS[provider].base_url
        repeated = provider == "anthropic" and base.endswith("/v1") and route.path.startswith("/v1/")
        return base, base + (route.path.removeprefix("/v1") if repeated else route.path)

    def _provider_of(self, url: str) -> Provider | None:
        """Returns the API that the named server is known to serve. Otherwise the first call decides."""
        parts = urlsplit(url)
        named = [name for name in VARIABLES if name in f"{parts.hostname}{parts.path}".lower()]
        signs: list[list[Provider]] = [
            [name for name, variables in VARIABLES.items() if url in map(self._held.get, variables)],
            # Anthropic also serves OpenAI's API, under /v1.
            [] if named == ["anthropic"] and url.endswith("/v1") else named,
            list(self._hidden),
        ]
        return next((found[0] for found in signs if len(found) == 1), None)


def _held(variable: str) -> str:
    return os.environ.get(variable, "").strip().rstrip("/")


def hidden_addresses(arguments: Sequence[str]) -> dict[Provider, Path]:
    """Finds the base URLs that the program may read from a .env file, and that our variables would hide.

    Libraries look in the working folder, and python-dotenv in the nearest one at or above the script.
    Node, Bun, Deno and uv take a file after --env-file.
    """
    files = [Path(".env"), Path(".env.local")]
    for before, argument in pairwise(["", *arguments]):
        if before.startswith("--env-file") and "=" not in before:
            files.append(Path(argument))
        elif argument.startswith("--env-file"):
            files.append(Path(argument.partition("=")[2]))
        elif before == "-m" or re.search(r"\.(py|[cm]?[jt]s)$", argument):
            script = Path(*argument.split("."), "__main__.py") if before == "-m" else Path(argument)
            above = (folder / ".env" for folder in script.absolute().parents)
            files += islice(filter(os.path.isfile, above), 1)
    found: dict[Provider, Path] = {}
    for file in filter(os.path.isfile, files):
        try:
            values = dotenv_values(file, encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise UsageError(
                f"Cannot read {file}, which may say where the program's key goes: {error}"
            ) from None
        for provider, names in VARIABLES.items():
            own = PRESETS[provider].base_url
            for name in names:
                usual = [_held(name)] if _held(name) else [own, own.removesuffix("/v1")]
                if (values.get(name) or "").strip().rstrip("/") not in ("", *usual):
                    found.setdefault(provider, file)
    return found
