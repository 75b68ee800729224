"""Hides secrets. The database passes all that it writes through `hide`, and so do exports and tools.

Two kinds of secret are hidden: those that this process holds, which are matched exactly, and those
that `secret_patterns` finds by their look.
"""

import base64
import hashlib
import html
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache, lru_cache
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus, unquote

import re2

from storage import secret_patterns as patterns
from storage.records import Message, storable

T = TypeVar("T")
HIDDEN = "[key hidden]"
MARKER = re.compile(r"\[key hidden(?: [a-z]{6})?\]|" + patterns.HIDDEN_SEGMENT.pattern)
"""Matches whatever stands in a secret's place."""
ALIAS = re.compile(r"\[key hidden [a-z]{6}\]")
"""A marker that `reveal` can turn back into its secret."""
MAX_ALIASES = 500
MAX_CLEAN = 100_000
MAX_FOUND = 200
END_LENGTH = 16
"""The characters at the start or the end of a held key by which one that was cut short is recognised."""


@dataclass
class _Registry:
    """The secrets that this process holds. Each dict is replaced, not changed, so reading needs no lock."""

    keys: dict[str, str] = field(default_factory=dict)
    """The marker for each spelling of each key."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The alias of each credential that this process has hidden reversibly."""
    urls: dict[str, str] = field(default_factory=dict)
    """Base URLs with a token, by their hidden form."""
    seen: set[tuple[str, str]] = field(default_factory=set)
    """The environment's variables that were looked at."""
    clean: set[str] = field(default_factory=set)
    """The digests of messages that hold none of the keys."""
    search: Any = None


_registry = _Registry()
_lock = threading.Lock()
_SALT = os.urandom(16)


def register(*keys: str | None) -> None:
    """Hide these from now on. A stand-in such as "test" or "ollama" is ignored: it is also a word."""
    for key in keys:
        _register((key or "").strip(), HIDDEN)


def register_settings(settings: Mapping[str, str], by_name_only: bool = False) -> None:
    """Register the credentials among environment variables or HTTP headers, but not paths or levels.

    Unless `by_name_only`, a value that looks random is a credential whatever its name.
    """
    for name, value in settings.items():
        kind = patterns.name_kind(name.upper().replace("-", "_"))
        register_found(value)
        if "://" in value:
            if kind == "url" or re.search("(?i)webhook", name):
                register_url(value)
        elif patterns.ORDINARY_SETTING.search(name):
            continue
        elif kind or re.search(r"(?i)(?:^|[_-])(?:secret|key$)", name) or not by_name_only:
            secret = re.sub(r"(?i)^(?:bearer|basic|token) +", "", value.strip())
            named = kind or re.search(r"(?i)(?:^|[_-])secret", name)
            if (named or patterns.looks_random(secret)) and not _is_path(secret):
                register(secret)


def register_found(text: str) -> None:
    """Register the credentials that stand in a text, such as a command line, a URL or JSON."""
    if may_hold_secret(text := storable(text)):
        found = [text[start:end] for (start, end), in_path in patterns.find(text) if not in_path]
        register(*found, *map(unquote, found))


def register_environment() -> None:
    """Register the credentials in the environment as it is now."""
    if new := set(os.environ.items()) - _registry.seen:
        register_settings(dict(new), by_name_only=True)
        _registry.seen = _registry.seen | new


def register_url(url: str) -> None:
    """Hide any token in a base URL's path from now on, and let `reveal_url` put it back."""
    url = url.strip().rstrip("/")
    if tokens := [url[start:end] for start, end in patterns.in_url(url)]:
        for token in tokens:
            _register(token, _segment_marker(token))
        with _lock:
            _registry.urls = _registry.urls | {hide_url(url): url}


def hide_url(url: str) -> str:
    """Return a base URL as it is stored, with a marker in place of any token."""
    return _replaced(url, [(*span, _segment_marker(url[slice(*span)])) for span in patterns.in_url(url)])


def reveal_url(url: str) -> str:
    """A stored base URL with its token, if this process was given the whole URL."""
    return _registry.urls.get(url, url)


def hide(value: T) -> T:
    """Hide the secrets in text, or in records and containers of text. With none, return the same object."""
    return Redactor().hide(value)


def hide_keys(value: T) -> T:
    """Hide only the keys that this process holds, and nothing that merely looks like a secret."""
    return Redactor(keys_only=True).hide(value) if _registry.keys else value


def hide_keys_in_prompt(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Hide this process's keys in a prompt. Prompts repeat messages, so each is searched only once."""
    if not _registry.keys:
        return messages
    if len(clean := _registry.clean) > MAX_CLEAN:
        clean.clear()
    hidden = tuple(one if one.digest in clean else hide_keys(one) for one in messages)
    clean.update(one.digest for one in hidden)
    return hidden


def hide_reversibly(value: T) -> T:
    """As `hide`, but each credential gets an alias that `reveal` knows until the process ends.

    So an agent that logs in can pass its token to the next tool. The keys that this process holds get
    no alias, so no prompt can make a tool send one anywhere.
    """
    return Redactor(aliased=True).hide(value)


def reveal(text: str, in_json: bool = True) -> str:
    """The text with the credential in place of each alias that this process gave out."""
    if "[key hidden " not in text:
        return text
    known = {alias: json.dumps(one)[1:-1] if in_json else one for one, alias in _registry.aliases.items()}
    return ALIAS.sub(lambda alias: known.get(alias[0], alias[0]), text)


def hide_unfinished(text: str) -> str:
    """Leave off the end of a streaming reply if the next piece could turn it into a key."""
    for key in _registry.keys:
        start = text.find(key[:4], max(len(text) - END_LENGTH, 0))
        if start >= 0 and key.startswith(text[start:]):
            return text[:start]
    return text


def hide_in_error(text: str, key: str | None) -> str:
    """Hide a key in a server's complaint, which may quote it masked, or quote any part of it."""
    if key and len(key) < patterns.MIN_RANDOM_LENGTH:
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", HIDDEN, text)
    elif key:
        pieces = [key[start : start + 12] for start in range(len(key) - 11)]
        text = re.sub(r"[\w-]{0,40}\*{4,}[\w-]{0,40}", HIDDEN, hide_keys(text))
        text = re.sub(
            r"[\w.~+/=-]{12,}", lambda word: HIDDEN if any(p in word[0] for p in pieces) else word[0], text
        )
    return hide(text)


def may_hold_secret(data: str | bytes) -> bool:
    """A quick test of text, JSON or protobuf. Where it is False, `hide` would change nothing."""
    if len(data) < patterns.MIN_LENGTH:
        return False
    search = _registry.search or _compile()
    return search(data.encode(errors="replace") if isinstance(data, str) else data) is not None


class Redactor:
    """Hides secrets in related values: one found by its field's name is then hidden in plain text too."""

    def __init__(self, keys_only: bool = False, aliased: bool = False) -> None:
        self.found: dict[str, str] = {}
        """The marker of each secret found so far that is distinctive enough to look for elsewhere."""
        self._keys_only, self._aliased = keys_only, aliased

    def hide(self, value: T, name: str = "") -> T:
        """`name` is that of the field which holds the value. Bytes are taken as UTF-8 text."""
        known = len(self.found)
        hidden = self._walk(value, name, {})
        return cast(T, self._walk(hidden, name, {}) if len(self.found) > known else hidden)

    def may_change(self, data: str | bytes) -> bool:
        if may_hold_secret(data):
            return True
        if isinstance(data, str):
            return any(secret in data for secret in self.found)
        return any(secret.encode() in data for secret in self.found)

    def _walk(self, value: Any, name: str, done: dict[int, Any]) -> Any:
        """Hide the secrets in any value. `done` caches records, as many prompts hold the same message."""
        if isinstance(value, str):
            return value and self._text(value, name)
        if value is None or isinstance(value, int | float):
            return value
        if id(value) in done:
            return done[id(value)]
        if isinstance(value, bytes):
            if not (name or self.may_change(value)):
                return value
            text = value.decode(errors="replace")
            return value if (hidden := self._text(text, name)) is text else hidden.encode()
        if isinstance(value, list | tuple):
            items = [self._walk(item, name, done) for item in value]
            return value if _same(items, value) else tuple(items) if isinstance(value, tuple) else items
        if isinstance(value, dict):
            keys = [self._walk(key, "", done) for key in value]
            items = [self._walk(item, str(key), done) for key, item in value.items()]
            return (
                value
                if _same(keys, value) and _same(items, value.values())
                else dict(zip(keys, items, strict=True))
            )
        if is_dataclass(value) and not isinstance(value, type):
            old = {name: getattr(value, name) for name in _text_fields(type(value))}
            new = {name: self._walk(item, "", done) for name, item in old.items()}
            done[id(value)] = value if _same(new.values(), old.values()) else replace(value, **new)
            return done[id(value)]
        return value

    def _text(self, text: str, name: str) -> str:
        if self._keys_only:
            return _replaced(text, list(_exact(text, _registry.keys))) if may_hold_secret(text) else text
        kind = name and patterns.name_kind(name)
        if not (kind or self.may_change(text)):
            return text
        found = list(patterns.find(storable(text)))
        if kind == "url" and "://" in text:
            found += [(span, True) for span in patterns.in_url(text)]
        elif kind and (span := patterns.in_value(name, text)):
            found.append((span, False))
        places = list(_exact(text, _registry.keys))
        keys = [(start, end) for start, end, _ in places]
        for (start, end), in_path in found:
            holds_key = any(start < last and first < end for first, last in keys)
            places.append((start, end, HIDDEN if holds_key else self._marker(text[start:end], in_path)))
        aliases = {secret: alias for secret, alias in _registry.aliases.items() if _looks_random(secret)}
        return _replaced(text, [*places, *_exact(text, self.found | aliases, ends=False)])

    def _marker(self, secret: str, in_path: bool) -> str:
        if in_path:
            marker = _segment_marker(secret)
        else:
            marker = _alias(secret) if self._aliased else _registry.aliases.get(secret, HIDDEN)
        if _is_distinctive(secret) and len(self.found) < MAX_FOUND:
            self.found.setdefault(secret, marker)
        return marker


def _register(key: str, marker: str) -> None:
    is_word = len(key) < patterns.MIN_RANDOM_LENGTH and re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]+|[\d.]+", key)
    if key in _registry.keys or is_word or patterns.is_placeholder(key):
        return
    with _lock:
        _registry.keys = dict.fromkeys(_spellings(storable(key)), marker) | _registry.keys
        _registry.search, _registry.clean = None, set()


def _spellings(key: str) -> set[str]:
    """Return a key as it is, and as it is written in JSON, URLs, HTML, hex and Base64."""
    escaped = json.dumps(key)[1:-1]
    found = {key, escaped, json.dumps(escaped)[1:-1], escaped.replace("/", "\\/"), html.escape(key)}
    found |= {quote(key), quote(key, safe=""), quote_plus(key), key.encode().hex()}
    for offset in range(3):  # In Base64 of a longer text, the key may begin at any byte of a group.
        data = bytes(offset) + key.encode()
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            found.add(encode(data).decode()[(0, 2, 3)[offset] : len(data) * 4 // 3])
    return found


def _alias(secret: str) -> str:
    letters = hashlib.blake2b(secret.encode(errors="replace"), key=_SALT, digest_size=6).digest()
    alias = f"[key hidden {''.join(chr(ord('a') + byte % 26) for byte in letters)}]"
    if secret not in _registry.aliases:
        with _lock:
            _registry.aliases = dict([*_registry.aliases.items(), (secret, alias)][-MAX_ALIASES:])
            _registry.search = None
    return alias


def _segment_marker(token: str) -> str:
    """Return a marker for a token in a URL. It keeps the URL valid, and tells two tokens apart."""
    return f"hidden-{hashlib.sha256(token.encode(errors='replace')).hexdigest()[:8]}"


def _compile() -> Any:
    options = re2.Options()
    options.encoding, options.never_capture = re2.Options.Encoding.LATIN1, True
    with _lock:
        exact = {end for key in _registry.keys for end in _ends(key)}
        exact |= {secret[:END_LENGTH] for secret in _registry.aliases if _looks_random(secret)}
        parts = [patterns.ANYTHING.encode(), *(re2.escape(text.encode()) for text in sorted(exact))]
        _registry.search = search = re2.compile(b"|".join(parts), options).search
    return search


@lru_cache(maxsize=4096)
def _ends(key: str) -> tuple[str, str]:
    """Return a key's start and end. For one made of words, as in a pass phrase, the whole key stands."""
    head, tail = key[:END_LENGTH], key[-END_LENGTH:]
    return head if re.search(r"\d|[a-z][A-Z]", head) else key, tail if patterns.looks_random(tail) else key


def _exact(text: str, markers: Mapping[str, str], ends: bool = True) -> Iterator[tuple[int, int, str]]:
    from rapidfuzz.distance import Postfix, Prefix

    for key, marker in markers.items():
        head, tail = _ends(key) if ends else (key, key)
        for start in _occurrences(text, head):
            end = start + Prefix.similarity(key, text[start : start + len(key)])
            end -= len(text[start:end]) - len(text[start:end].rstrip("\\")) if end < start + len(key) else 0
            if len(key) >= 8 or not re.search(r"\w", text[max(start - 1, 0) : start] + text[end : end + 1]):
                yield start, end, marker
        for start in _occurrences(text, tail) if tail is not key else ():
            end = start + len(tail)
            shared = Postfix.similarity(key, text[max(end - len(key), 0) : end])
            yield end - shared, end, marker


def _occurrences(text: str, part: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + len(part))


def _replaced(text: str, places: list[tuple[int, int, str]]) -> str:
    """Put markers in the text. Places that overlap get one: that of the first, or the longest of those."""
    if not places:
        return text
    parts, done = [], 0
    for start, end, marker in sorted(places, key=lambda place: (place[0], -place[1])):
        if start >= done:
            parts += [text[done:start], marker]
        done = max(done, end)
    return "".join(parts) + text[done:]


_looks_random = lru_cache(maxsize=2 * MAX_ALIASES)(patterns.looks_random)


def _is_distinctive(secret: str) -> bool:
    return len(secret) >= 10 and secret.isascii() and bool(re.search(r"\d", secret)) and not secret.isdigit()


def _is_path(value: str) -> bool:
    return bool(re.match(r"~?\.{0,2}/[\w.-]*[a-z]+(?:/[\w .-]+)*/?$|[A-Za-z]:[\\/]", value))


def _same(new: Iterable[object], old: Iterable[object]) -> bool:
    return all(one is other for one, other in zip(new, old, strict=True))


@cache
def _text_fields(kind: type) -> list[str]:
    return [one.name for one in fields(kind) if one.init and one.name != "image"]
