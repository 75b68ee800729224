"""The commands that a model gives the browser. Each is one line, which even a small model can write."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from playground.errors import ToolError
from playground.tools.browser import site
from playground.tools.web.read_page import with_scheme

USAGE = "open URL, click NUMBER, type NUMBER TEXT, enter NUMBER, read PART or back"
_SYNONYMS = {"goto": "open", "visit": "open", "select": "type", "fill": "type"}
_COMMAND = re.compile(r"(?:go (?=back))?([a-z]+)(?:[\s,:]+(.*))?", re.I | re.S)
_NUMBER = re.compile(r"\[?(\d{1,6})(?:\]|:[^\]]*\]|[,:]|(?=\s|$))\s*(.*)", re.S)
_ADDRESS = re.compile(r"\S+[.:]\S+")


@dataclass(frozen=True)
class Command:
    verb: str
    number: int = 0
    """The link or control, or the part to read."""
    text: str = ""
    """The address, what to type, or the words of a link that is clicked without its number."""


def parse(line: str) -> Command:
    """Reads a command, or raises a `ToolError` that lists the commands."""
    line = line.strip()
    words = _COMMAND.fullmatch(line)
    verb, rest = (words[1].lower(), words[2] or "") if words else ("", "")
    verb, numbered = _SYNONYMS.get(verb, verb), _NUMBER.fullmatch(rest)
    if verb == "back" and not rest:
        return Command(verb)
    if verb == "read" and (part := re.fullmatch(r"(?:part )?(\d{0,6})", rest)):
        return Command(verb, int(part[1] or 1))
    if verb == "open" and rest:
        return Command(verb, text=_address(_unquoted(rest)))
    if verb == "click" and numbered and (not numbered[2] or rest[len(numbered[1])] != " "):
        return Command(verb, int(numbered[1]))
    if verb == "click" and rest:
        return Command(verb, text=_unquoted(rest))
    if numbered and (verb == "type" or (verb == "enter" and not numbered[2])):
        return Command(verb, int(numbered[1]), _unquoted(numbered[2]))
    if _ADDRESS.fullmatch(line):
        return Command("open", text=_address(line))
    raise ToolError(f"That is not a command. Write one of: {USAGE}.")


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "\"'" else text


def _address(text: str) -> str:
    try:
        url = urlsplit(with_scheme(text))
        host, _ = url.hostname, url.port
    except ValueError as error:
        raise ToolError(f"The address is not valid: {error}") from None
    if url.scheme not in ("http", "https"):
        raise ToolError("Only http:// and https:// addresses can be opened.")
    if not host or " " in host:
        raise ToolError("The address is not valid: its host is missing or wrong.")
    scheme = "http" if host == site.HOST else url.scheme
    # Chromium would turn a name and password in the address into an Authorization header.
    return url._replace(scheme=scheme, netloc=url.netloc.rpartition("@")[2]).geturl()
