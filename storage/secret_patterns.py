"""Finds credentials by their look: a well-known token shape, a field's name, or a place in a URL.

The patterns that scan whole texts run on RE2, which takes linear time and is about thirty times as fast
as `re` on them. They must also work inside JSON at any depth of escaping, and a match must never
include a quote or half an escape, or hiding it would break that JSON.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Literal

import re2

Span = tuple[int, int]
MIN_LENGTH = 6
"""Anything shorter, such as "test", cannot be told from ordinary text."""
MIN_RANDOM_LENGTH = 12

_SHAPE = "|".join(
    (
        r"(?:sk|pplx|nvapi|tvly|xai|glpat|xox[abeprs]|xapp)-[\w-]{16,}",
        r"(?:[sr]k_live|[sr]k_test|whsec|github_pat|lsv2_[a-z]{2})_\w{16,}",
        r"(?:gh[oprsu]|gsk|hf|r8|npm)_[A-Za-z0-9]{20,}",
        r"A[KS]IA[A-Z0-9]{16}\b",
        r"AIza[\w-]{30,}",
        r"(?:ya29\.|pypi-AgE)[\w-]{20,}",
        r"SG\.[\w-]{20,}\.[\w-]{20,}",
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    )
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?:\s|\\+[nr])+(?:[A-Za-z0-9+/=]|\\+/){16,})+"
    r"(?:(?:[\sA-Za-z0-9+/=]|\\+[nr]){0,40}-----END [A-Z ]*PRIVATE KEY-----)?"
)
_AFTER_PREFIX = (
    r"[Bb]earer ([\w.~+/-]{12,}=*)|hooks\.slack\.com/services/\w+/\w+/(\w{16,})"
    r"|api\.telegram\.org/bot(\d+:[\w-]{30,})"
)
_URL_PASSWORD = r"://[\w.%+-]*:([^\s\x00-\x1f/@\"'\\<>]+)@[\w\[]"
_SEGMENTS = r"(?:/[\w.~%=:+-]+)*"
_ROUTE = r"(?:chat/completions|v1/(?:messages|responses|embeddings|completions|models|traces))"
_LONG_PATH = rf"/[\w.~%=:+-]{{{MIN_RANDOM_LENGTH},}}{_SEGMENTS}"
_HOST = r"https?://[\w.:\[\]-]+"
_API_URL = rf"({_HOST}{_SEGMENTS}/(?:{_ROUTE}|v1)){_SEGMENTS}|{_SEGMENTS}/{_ROUTE}"

_KEY = r"(?:api|access|secret|private|subscription|auth|account|master|admin|encryption|signing)[_. -]?key"
_PASSWORD = r"passw(?:or)?d|passphrase"
_TOKEN = r"(?:api|access|refresh|auth|bearer|session|security|private)[_.-]?token|(?:client|api)[_.-]?secret"
_BASE_URL = r"base_?url|api_?base|api_url|azure_endpoint"
_NAME = (
    rf"(?i:{_KEY}|{_PASSWORD}|{_BASE_URL}|token|secret|authorization|cookie|credentials?|auth|pwd)"
    r"|_KEY|_PASS|_PAT"
)
_QUOTE = r"(?:\\*[\"']|\\+u002[27])"
_VALUE_FIELD = rf"{_QUOTE}value{_QUOTE}: ?(?:\{{\s*{_QUOTE}string_?[vV]alue{_QUOTE}: ?)?"
_FIELD = (
    rf"({_NAME})(?:({_QUOTE}?[ \t]*(?::|=>?)[ \t]*|{_QUOTE},\s*{_VALUE_FIELD})(?:\[\s*)?|({_QUOTE}, ?| ))"
    rf"(?:b?({_QUOTE}))?|[?&]((?i:key|sig|x-amz-signature))="
)
_NOT_NULL = r"(?:[^ ]| [^n]| n[^u]| nu[^l]| nul[^l]| null[^,])"
"""Anything but ` null,`, which follows `base_url` in nearly every run's spec. RE2 has no lookahead."""
ANYTHING = "|".join(
    (
        *(_SHAPE, "-----BEGIN ", _AFTER_PREFIX, _URL_PASSWORD),
        rf"{_LONG_PATH}/(?:v1|chat/completions)|/v1{_LONG_PATH}",
        # In protobuf, the byte 0x12 begins the value of an attribute.
        rf"(?:{_NAME})(?:{_QUOTE}?[ \t]*[:=]{_NOT_NULL}|{_QUOTE},|\x12)|--[a-z-]*(?:{_NAME}) ",
        r"[?&](?i:key|sig|x-amz-signature)=",
    )
)
"""A text with no match of this holds nothing that `find` would find."""

_NAME_END = re.compile(rf"(?:{_NAME})$")
_NOT_A_CREDENTIAL = re.compile(
    r"(?:page|next|continuation|pagination|cursor|sync|resume|cancel|cancellation|idempotency|client"
    r"|eos|bos|pad|unk|stop|(?:\b|_)(?:from|to|input|output|base|quote))[_.-]?token$"
    r"|(?:public|cache|primary|foreign|partition|sort|idempotency|gpg|issue|order|object|row)_key$"
    r"|(?:prior|pre|return)[_.-]?authorization$|boarding_pass$|(?:\b|_)(?:min|max|has|forgot)_password$"
    r"|^(?:old)?pwd$"
)
ORDINARY_SETTING = re.compile(
    r"(?i)(?:^|[_-])(?:ids?|name|model|host|region|version|dir|path|file|user|username|email|project|bucket"
    r"|branch|commit|sha|database|db|org|organization|workspace|channel|agent|type)$"
)
"""The name of a variable or header whose value is no credential, however random it looks."""
_CAMEL_CASE = re.compile(r"[A-Z]?[a-z]+(?:[A-Z][a-z]{2,})+")
_WORDS = re.compile(
    r"(?:[A-Za-z]{2,12}\d?|[a-z]?\d{1,6}[a-z]?)(?:[_.-](?:[A-Za-z]{2,12}\d?|[a-z]?\d{1,6}[a-z]?))+"
)
_TELLING_WORD = re.compile(
    r"(?i)secret|token|key|pass(?!word_)|(?:\b|_)(?:tok|test|live|proj|ant|api)(?:\b|_)"
)
_NAME_START = re.compile(r"[\w.-]*$")
_PLACEHOLDER = re.compile(
    r"[<{$%\[(*].*[>})\]%*]|\$[A-Z_]+|.*(?:\*{3}|\.{3}|…).*|[x*•#_.-]+"
    r"|(?-i:[A-Z]+(?:_[A-Z]+)*_(?:KEY|TOKEN|SECRET|PASSWORD))"
    r"|(?:(?:your|my|the|sk|no|not|api|access|key|token|secret|password|here|needed|required|optional"
    r"|string|dummy|example|placeholder|redacted|hidden|missing|invalid|unknown|undefined|unused"
    r"|incorrect|wrong|expired|revoked|mismatch|accepted|rejected|enabled|disabled|changed|updated|too|short"
    r"|long|weak|empty|set|ollama|lm|studio)[\W_]*)+|_*redacted_*",
    re.I,
)
_SENTENCE = re.compile(r"\b(?:the|an?|your|must|should|is|are|of|to|for|not|enter|password|required)\b", re.I)
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key|key|digest|negotiate) +", re.I)
_NUMBER = re.compile(r"[\d.eE+-]+")
_UNQUOTED = re.compile(r"[^\s\"'\\,;&=<>()\[\]{}`]+=*")
_IN_DOUBLE_QUOTES = re.compile(r'(?![\s,:}\]])(?:[^"\\\n]|\\.){1,4096}+(?="|$)')
_IN_OTHER_QUOTES = re.compile(r"(?![\s,:}\]])[^\"'\\\n]{1,4096}+(?=['\\]|$)")
_COOKIES = re.compile(r"[\w.-]+=[^\s\"'\\;]+(?:; ?[\w.-]+=[^\s\"'\\;]*)*")
_ESCAPE_END = re.compile(r"(?:\\[nrt]|%[0-9A-Fa-f]{2}|\\u[0-9a-fA-F]{4}|\[[0-9;]*m)$")
_RESOURCE_KINDS = {"deployments", "projects", "locations", "endpoints", "serving-endpoints", "models"}
HIDDEN_SEGMENT = re.compile(r"hidden-[0-9a-f]{8}")
"""What stands for a token in a URL's path."""


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern)


def looks_random(value: str) -> bool:
    """Whether it is one long word with a part that no person would write as a name."""
    if len(value) < MIN_RANDOM_LENGTH or not value.isascii() or " " in value or value.isdigit():
        return False
    return any(map(_is_random_part, re.findall("[A-Za-z0-9]+", value)))


def _is_random_part(part: str) -> bool:
    if part.isalpha():
        is_word = part.islower() and len(part) < 24 and not _TELLING_WORD.search(part)
        return len(part) >= 16 and not (is_word or _CAMEL_CASE.fullmatch(part))
    is_number = re.fullmatch(r"[A-Z]{0,5}\d+", part)  # Such as a date, or an order's number.
    return len(part) >= (16 if is_number else 8)


def is_placeholder(value: str) -> bool:
    """Whether it only stands for a credential, as "${API_KEY}" and "not-needed" do."""
    if len(value) < MIN_LENGTH or "[key hidden" in value:
        return True
    return len(value) < 80 and bool(_PLACEHOLDER.fullmatch(value))


@lru_cache(maxsize=4096)
def name_kind(name: str) -> Literal["password", "key", "header", "cookie", "url", "weak"] | None:
    """What a field of this name holds. A `weak` name, such as "token", is also used for ordinary data."""
    lower = name[-60:].lower()
    if not _NAME_END.search(name[-60:]) or _NOT_A_CREDENTIAL.search(lower):
        return None
    if re.search(f"(?:{_PASSWORD})$", lower):
        return "password"
    if re.search(f"(?:{_KEY}|{_TOKEN})$", lower):
        return "key"
    if re.search(f"(?:{_BASE_URL})$", lower):
        return "url"
    return "header" if lower.endswith("authorization") else "cookie" if lower.endswith("cookie") else "weak"


def in_value(name: str, value: str) -> Span | None:
    """The part of a field's value that is a credential, going by the field's name."""
    kind = name_kind(name)
    scheme = _SCHEME.match(value)
    start = scheme.end() if scheme else 0
    secret = value[start:]
    if kind in (None, "url") or is_placeholder(secret) or "\n" in secret or "://" in secret:
        return None
    if kind == "cookie":
        found = bool(_COOKIES.match(secret))
    elif " " in secret:
        found = kind == "password" and secret.isascii() and not _SENTENCE.search(secret)
    elif kind == "header" and scheme:
        found = not (secret.isalpha() and secret[1:].islower())
    elif kind in ("password", "key"):
        found = secret.isascii() or any(letter.isascii() and letter.isalnum() for letter in secret)
    else:
        found = _is_token(secret) and not secret.startswith(("0x", "/", "~", "./", "sha256:"))
    return (start, len(value)) if found else None


def _is_token(value: str) -> bool:
    mixed = value.isascii() and re.search(r"\d", value) and re.search("[a-z]", value)
    is_name = _WORDS.fullmatch(value[:200]) and not _TELLING_WORD.search(value)
    return looks_random(value) or bool(mixed and len(value) >= MIN_RANDOM_LENGTH and not is_name)


def in_url(url: str) -> Iterator[Span]:
    """The segments of a base URL's path that may be tokens."""
    host = re.match(_HOST, url)
    before = ""
    for segment in re.compile("[^/]+").finditer(url.partition("?")[0], host.end() if host else 0):
        text = segment[0]
        named = len(text) >= MIN_RANDOM_LENGTH and re.search(
            r"(?i)(?:\b|_)(?:tok|token|secret|key)[_-]", text
        )
        if (looks_random(text) or named) and before not in _RESOURCE_KINDS and not HIDDEN_SEGMENT.match(text):
            yield segment.span()
        before = text


def _url_passwords(text: str) -> Iterator[Span]:
    for match in _compiled(_URL_PASSWORD).finditer(text):
        if not is_placeholder(match[1]):
            yield match.span(1)


def find(text: str) -> Iterator[tuple[Span, bool]]:
    """Each credential's place, and whether that is in a URL's path. Places may overlap."""
    for match in _compiled(_SHAPE).finditer(text):
        if _begins_word(text, match.start()) and _is_token(match[0]):
            yield match.span(), False
    for match in _compiled(_PRIVATE_KEY).finditer(text):
        yield match.span(), False
    for match in _compiled(_AFTER_PREFIX).finditer(text):
        start, token = match.start(match.lastindex), match[match.lastindex].rstrip(".")
        if _is_token(token):
            yield (start, start + len(token)), False
    for span in _url_passwords(text):
        yield span, False
    for match in _compiled(_API_URL).finditer(text):
        # After /v1 come the ids of other APIs' resources, unless a model's route follows them.
        url = match[1] if match[1] and re.search(f"{_ROUTE}$", match[1]) else match[0]
        if re.search(f"/(?:{_ROUTE}|v1)[.:]?$", url):
            yield from ((_moved(span, match.start()), True) for span in in_url(url))
    done = 0
    for match in _compiled(_FIELD).finditer(text):
        if match.start() >= done and (field := _field(text, match)):
            name, value = field
            yield from _in_field(text, match, name, value)
            # A short value may hold another field. To look into each long one would take quadratic time.
            done = value.end() if len(value[0]) > 200 else done


def _field(text: str, match: Any) -> tuple[str, re.Match[str]] | None:
    """The whole name and the value of the field whose name ends with this match."""
    _, _, listed, quote, parameter = match.groups()
    start = match.end()
    head = _NAME_START.search(text[max(match.start() - 40, 0) : match.start()])
    name = "token" if parameter else (head[0] if head else "") + match[1]
    if listed == " " and not name.startswith("--"):
        return None
    kind = name_kind(name)
    if quote:
        value = (_IN_DOUBLE_QUOTES if quote == '"' else _IN_OTHER_QUOTES).match(text, start)
    else:
        scheme = _SCHEME.match(text, start)
        value = (_COOKIES if kind == "cookie" else _UNQUOTED).match(text, scheme.end() if scheme else start)
    return (name, value) if kind and value else None


def _in_field(text: str, match: Any, name: str, value: re.Match[str]) -> Iterator[tuple[Span, bool]]:
    _, assigned, listed, quote, _ = match.groups()
    start, kind = match.end(), name_kind(name)
    found = text[start : value.end()] if quote else text[start : value.end()].rstrip(".:")
    if kind == "url":
        yield from ((_moved(span, start), True) for span in in_url(found) if re.match(_HOST, found))
        return
    if not (span := in_value(name, found)):
        return
    secret = found[span[0] :]
    if not quote and _NUMBER.fullmatch(secret) and assigned != "=":  # A marker would break JSON.
        return
    if listed and listed != " ":  # It may be a list of names, and not a name with its value.
        plausible = looks_random(secret) or span[0] > 0
    elif quote or kind in ("header", "cookie"):
        plausible = True
    else:  # It may be code or prose, as in `password=password` or "Password: required".
        is_code = text[value.end() : value.end() + 1] in ("(", "[") or re.fullmatch(
            r"[a-z_]+\.[\w.]+", secret
        )
        is_setting = assigned == "=" and (name.isupper() or name.startswith("--"))
        is_mixed = secret.isascii() and re.search(r"\d", secret) and re.search("[A-Za-z]", secret)
        plausible = not is_code and bool(is_setting or is_mixed)
    if plausible:
        yield _moved(span, start), False


def _moved(span: Span, offset: int) -> Span:
    return span[0] + offset, span[1] + offset


def _begins_word(text: str, start: int) -> bool:
    """Whether a word begins here. It does not inside Base64, where any short prefix occurs by chance."""
    before = text[max(start - 8, 0) : start]
    return not re.search(r"[A-Za-z0-9_+-]\Z", before) or bool(_ESCAPE_END.search(before))
