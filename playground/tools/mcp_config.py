"""Reads an MCP configuration file, in the forms that Claude, Cursor and VS Code use."""

import io
import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, ValidationError, model_validator

from playground.errors import UsageError
from playground.parsing import loose_json
from playground.parsing.text_files import read_text
from playground.runtime.spec import validation_message
from storage import secrets

_STRING = r'("(?:\\.|[^"\\])*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.S)
_VARIABLE = re.compile(
    r"\$\{(?:(?P<source>env|input|config|command):(?!-))?(?P<name>[A-Za-z_][\w.()-]*|/)"
    r"(?::-(?P<default>(?:\$\{[^{}]*\}|[^{}])*))?\}"
)
_EDITOR_FOLDERS = (".vscode", ".cursor")


class ServerConfig(BaseModel):
    """How to start or reach one server."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    env_file: str | None = Field(default=None, alias="envFile")
    cwd: str | None = None
    url: str | None = Field(default=None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str = ""
    seconds: float = Field(default=60, gt=0, alias="timeoutSeconds")

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('Each server needs either a "command" or a "url".')
        return self


class _Switch(BaseModel):
    model_config = ConfigDict(extra="allow")

    disabled: bool = False
    enabled: bool = True


class _File(BaseModel):
    servers: dict[str, _Switch] = Field(
        validation_alias=AliasChoices("mcpServers", "servers", AliasPath("mcp", "servers"))
    )


def read_config(file: Path) -> dict[str, ServerConfig]:
    """Returns the enabled servers by name, with their variables expanded. Raises `UsageError`."""
    text = read_text(file)
    for pattern in (_COMMENT, _TRAILING_COMMA):  # VS Code allows both. Blanks keep an error's line number.
        text = pattern.sub(lambda match: match[1] or re.sub(r".", " ", match[0]), text)
    try:
        entries = _File.model_validate(loose_json.loads(text)).servers
    except ValueError as error:
        raise UsageError(
            f'{file} is not JSON of the form {{"mcpServers": {{...}}}}: {_cause(error)}'
        ) from None
    folder = file.expanduser().absolute().parent
    workspace = folder.parent if folder.name in _EDITOR_FOLDERS else Path.cwd()
    servers = {}
    for name, entry in entries.items():
        try:
            if entry.enabled and not entry.disabled:
                servers[name] = _expanded(ServerConfig.model_validate(entry.model_extra), workspace)
                _register_secrets(servers[name])
        except ValueError as error:
            raise UsageError(f"Cannot use the server {name} in {file}: {_cause(error)}") from None
    return servers


def _cause(error: ValueError) -> str:
    return validation_message(error) if isinstance(error, ValidationError) else f"{str(error).rstrip('.')}."


def _register_secrets(server: ServerConfig) -> None:
    """Registers a server's credentials as secrets, since a result or an error may quote them."""
    arguments = [part for argument in server.args for part in re.split(r"[=:](?!//) ?", argument, maxsplit=1)]
    url = server.url or ""
    for name, value in (*server.env.items(), *server.headers.items(), *parse_qsl(urlsplit(url).query)):
        secrets.register_settings({name: value})
    for flag, value in itertools.pairwise(["", *arguments]):  # As in --api-key VALUE or --token=VALUE.
        if not value.startswith("-"):
            secrets.register_settings({flag.lstrip("-"): value}, by_name_only=True)
    secrets.register_settings({"URL": url}, by_name_only=True)
    secrets.register_url(url)
    secrets.register_found(" ".join([url, *server.args]))


def _expanded(server: ServerConfig, workspace: Path) -> ServerConfig:
    from dotenv import dotenv_values

    known = {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
    }
    env: dict[str, str] = {}
    if server.env_file:
        values = dotenv_values(stream=io.StringIO(read_text(workspace / _expand(server.env_file, known))))
        env = {name: value for name, value in values.items() if value is not None}
    env |= {name: _expand(value, known | env) for name, value in server.env.items()}
    known |= env  # An argument may name a variable of the server's own, as those of mcp-remote do.
    changes: dict[str, Any] = {
        "env": env,
        "args": [_expand(argument, known) for argument in server.args],
        "headers": {name: _expand(value, known) for name, value in server.headers.items()},
        **{
            name: _expand(text, known)
            for name in ("command", "cwd", "url")
            if (text := getattr(server, name))
        },
    }
    return server.model_copy(update=changes)


def _expand(text: str, known: Mapping[str, str]) -> str:
    """Replaces each variable by its value in `known`, or else in the environment."""

    def value(match: re.Match[str]) -> str:
        if match["source"] not in (None, "env"):
            raise UsageError(
                f"{match[0]} is filled in by an editor. Name a variable instead, as in ${{TOKEN}}."
            )
        found = known.get(match["name"], os.environ.get(match["name"]))
        if not found and match["default"] is not None:
            return _expand(match["default"], known)
        if found is None:
            raise UsageError(f"The environment variable {match['name']} is not set.")
        secrets.register_settings({match["name"]: found})
        return found

    return _VARIABLE.sub(value, text)
