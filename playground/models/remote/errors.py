"""Classifies and explains a failed request, and decides when to retry."""

import asyncio
import re
import time
from asyncio import sleep
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from playground.models.remote.endpoints import Endpoint
from playground.parsing.loose_json import amount, count, record, string
from storage.secrets import hide_in_error

MAX_QUOTE_CHARACTERS = 400

Kind = Literal[
    "settings",
    "unreachable",
    "certificate",
    "silent",
    "broken",
    "endless",
    "page",
    "redirect",
    "key",
    "forbidden",
    "quota",
    "rate",
    "context",
    "tools",
    "malformed",
    "model",
    "path",
    "server",
    "refused",
]

_KEY = re.compile(r"invalid_api_key|authentication_error|api key not valid|valid api key|incorrect api key")
_QUOTA = re.compile(
    r"insufficient[_ ](quota|credits|balance)|credit balance|billing_(hard_limit|error)"
    r"|api usage limits|spend[_ ]limit"
)
_CONTEXT = re.compile(
    r"context[_ ](length|window|size|limit)|maximum context|(prompt|input) is too long|maximum model length"
    r"|exceeds the maximum number of tokens|request too large|input tokens exceed"
)
_TOOLS = re.compile(r"not support (tool|function call)|support tool use|enable-auto-tool-choice|--jinja")
_MALFORMED = re.compile(
    r"(?:error parsing|failed to parse) (?:\w+ )?tool.?call|tool.?call parsing failed"
    r"|tool_use_failed|xml syntax error|expected element type <|malformed_function_call"
)
_MODEL = re.compile(r"model_not_found|(invalid|unknown|valid) model|model.{0,120}(not found|not exist)")
_TRANSIENT = re.compile(r"overloaded|server_error|api_error|internal|unavailable|timeout|timed out|try again")
_RETRY_IN = re.compile(r"(?:retry|try again) in (\d+(?:\.\d+)?) ?s")

FIRST_WAIT = 0.5
MAX_WAIT = 60.0
POLL_SECONDS = 0.05
_limited: Counter[str | None] = Counter()
_RETRIES: dict[Kind, int] = {"rate": 4, "server": 4, "broken": 4, "unreachable": 4, "silent": 1}


@dataclass(eq=False)
class Fault(Exception):
    kind: Kind
    said: str = ""
    """The server's own words, which may hold the key. Show them only through `explain`."""
    status: int | None = None
    param: str = ""
    wait: float | None = None
    """The seconds that the server asked us to wait."""

    def __str__(self) -> str:
        return self.kind

    __repr__ = __str__


def from_error(payload: object, status: int | None = None, wait: float | None = None) -> Fault:
    """Classifies an error reply. `status` is None for an error inside a stream that began well."""
    if isinstance(payload, list) and payload:
        payload = payload[0]  # Gemini wraps its errors in a list.
    error = record(record(payload).get("error")) or record(payload)
    said = _error_text(payload)
    code = count(error, "code")
    status = status or (code if code and 400 <= code < 600 else None)
    text = f"{said} {string(error.get('code'))} {string(error.get('type'))}".lower()
    if wait is None and (hint := _RETRY_IN.search(text)):
        wait = float(hint[1])
    # Such an error quotes the model's own text, in which any of the words for other faults may occur.
    by_model = _MALFORMED.search(text) and (status in (None, 500) or "tool_use_failed" in text)
    return Fault(
        "malformed" if by_model else _kind(status, text, wait), said, status, string(error.get("param")), wait
    )


def _kind(status: int | None, text: str, wait: float | None) -> Kind:
    if status == 401 or _KEY.search(text):
        return "key"
    # Gemini words a limit per minute as an exceeded quota too, but then says when to come back.
    if status == 402 or _QUOTA.search(text) or ("exceeded your current quota" in text and wait is None):
        return "quota"
    if status == 413 or _CONTEXT.search(text):
        return "context"
    if status == 429 or re.search(r"rate[_ ]limit", text):
        return "rate"
    if _TOOLS.search(text):
        return "tools"
    if status == 403:
        return "forbidden"
    if _MODEL.search(text) or (status == 404 and "model" in text):
        return "model"
    if status in (404, 405, 501):
        return "path"
    transient = _TRANSIENT.search(text) if status is None else status >= 500 or status in (408, 409)
    return "server" if transient else "refused"


def _error_text(value: object, depth: int = 0) -> str:
    """Returns an error's text, without the copy of the request that validation errors carry."""
    if isinstance(value, str):
        if value.lstrip().startswith("<"):
            title = re.search(r"<title>([^<]*)", value, re.I)
            return title[1] if title else ""
        return value[:20_000]
    if depth > 6:
        return ""
    if isinstance(value, list):
        parts = [_error_text(item, depth + 1) for item in value[:10]]
    else:
        data = record(value)
        place = ".".join(map(str, data["loc"])) + ":" if isinstance(data.get("loc"), list) else ""
        inner = (data.get(name) for name in ("error", "message", "detail", "msg", "metadata", "raw"))
        parts = [place, *(_error_text(item, depth + 1) for item in inner if item)]
    return " ".join(filter(None, parts))


def cause(fault: Fault, endpoint: Endpoint, model: str) -> str:
    return _sentences(fault, endpoint, model)[0]


def explain(fault: Fault, endpoint: Endpoint, model: str, attempts: int = 1) -> str:
    """Returns a message that names the fault, says what to change, and quotes the server."""
    what, advice = _sentences(fault, endpoint, model)
    tried = f" Tried {attempts} times." if attempts > 1 else ""
    return f"{what}{tried} {advice}{quoted(fault, endpoint)}"


def quoted(fault: Fault, endpoint: Endpoint) -> str:
    # Hide before cutting: a cut could leave a part of the key that is no longer recognised.
    said = " ".join(hide_in_error(fault.said, endpoint.key).split())
    said = "".join(filter(str.isprintable, said))
    if len(said) > MAX_QUOTE_CHARACTERS:
        said = f"{said[:MAX_QUOTE_CHARACTERS]}…"
    return f' Details: "{said}"' if said else ""


def _sentences(fault: Fault, endpoint: Endpoint, model: str) -> tuple[str, str]:
    who, address = endpoint.label, endpoint.address
    check_url = "Check the base URL, which usually ends in /v1."
    later = "Run again later."
    pull = f" Download it with: ollama pull {model}" if endpoint.prefix == "ollama" else ""
    sentences: dict[Kind, tuple[str, str]] = {
        "settings": (
            f"Could not set up a connection to {address}",
            "Check the base URL, and any HTTPS_PROXY, ALL_PROXY or SSL_CERT_FILE in the environment.",
        ),
        "unreachable": (
            f"Could not connect to {address}",
            "Check that the server is running and that the base URL is right."
            if endpoint.on_this_machine
            else "Check the network and the base URL.",
        ),
        "certificate": (
            f"Could not make a secure connection to {address}",
            "Check whether the base URL should begin with http://, or name the certificate in SSL_CERT_FILE.",
        ),
        "silent": (f"{who} stopped answering", "Check that it is not overloaded, or choose a smaller model."),
        "broken": (f"The reply from {who} ended before it was complete", later),
        "endless": (f"The reply from {who} is too long", "Set a limit on reply tokens."),
        "page": (f"{address} answered with a web page or other text, not a model's reply", check_url),
        "redirect": (
            f"{address} redirects to another address",
            "Redirects are not followed, so that a key stays where it was sent. Set the base URL to the new "
            "address if you trust it.",
        ),
        "key": (
            f"{who} rejected {endpoint.key_source}" if endpoint.key else f"{who} needs an API key",
            endpoint.how_to_give_a_key,
        ),
        "forbidden": (f"{who} denied access", "Check the API key, and that its account may use this model."),
        "quota": (f"The quota or credit at {who} is used up", "Add credit, or choose another model."),
        "rate": (
            f"{who} is limiting the rate of requests",
            f"It asks for a wait of {fault.wait:,.0f} s. {later}" if fault.wait else later,
        ),
        "context": (
            f"The prompt is too long for the context of {model}",
            f"Lower the token budget and use the window or summary memory, or {endpoint.context_setting}.",
        ),
        "tools": (
            f"{who} does not offer function calling with {model}",
            "Use the react strategy, which needs none, or choose another model.",
        ),
        "malformed": (f"{who} could not parse a tool call that {model} wrote", "Choose another model."),
        "model": (f"{who} has no model named {model!r}", f"Check the model's name.{pull}"),
        "path": (f"There is no model API at {address}", check_url),
        "server": (f"{who} had a fault of its own", later),
        "refused": (f"{who} refused the request", "Change what it names, or choose another model."),
    }
    what, advice = sentences[fault.kind]
    return f"{what} (HTTP {fault.status})." if fault.status else f"{what}.", advice


def retries_allowed(fault: Fault, reached: bool) -> int:
    """Returns how many retries a call gets. `reached` says if the server has answered in this run."""
    if fault.wait is not None and fault.wait > MAX_WAIT:
        return 0  # Coming back sooner than asked would only be refused again.
    if fault.kind == "unreachable" and not reached:
        return 1  # Most likely it is not running, and the person is waiting to be told.
    return _RETRIES.get(fault.kind, 0)


def backoff_seconds(fault: Fault, retry: int, seed: int) -> float:
    """Returns the wait before a retry. The seed adds jitter, so parallel branches do not collide."""
    backoff = FIRST_WAIT * 2.0 ** (retry - 1) * (1 + seed % 100 / 400)
    return max(backoff, fault.wait or 0)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that a response's headers ask us to wait."""
    given = {name: headers.get(name) for name in ("retry-after-ms", "retry-after")}
    if (milliseconds := amount(given, "retry-after-ms")) is not None:
        return milliseconds / 1000
    if (wait := amount(given, "retry-after")) is not None:
        return wait
    with suppress(KeyError, ValueError, OverflowError, OSError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


async def pause(seconds: float, limited: str | None = None) -> None:
    """Sleeps. If `limited` is a server's address, new calls to that server wait as well."""
    _limited[limited] += 1
    try:
        await sleep(seconds)
    finally:
        _limited[limited] -= 1


async def wait_for_rate_limit(address: str) -> None:
    """Waits for as long as another call is pausing for that server's rate limit."""
    while _limited[address]:
        await asyncio.sleep(POLL_SECONDS)
