"""Holds back what a page submits until a person approves it.

A submission is recognised by its request, so it does not matter whether a click, a key or a script made it.
"""

import asyncio
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urldefrag, urlsplit

from playwright.async_api import Error, Request, Route

from playground.runtime.tool import Approve

MAX_SHOWN = 600
MAX_VALUE = 120
_READS = ("GET", "HEAD", "OPTIONS")
_PASSWORD = re.compile(r"pass(word|wd|phrase|code)?$|pwd", re.I)
_MULTIPART_FIELD = re.compile(r'; name="([^"]*)".*?\r\n\r\n(.*?)\r\n--', re.S)


class Submissions:
    """Sees every request of a profile. Between commands it lets only reads through."""

    def __init__(self) -> None:
        self.held: list[tuple[Request, asyncio.Future[bool]]] = []
        self.sent: list[Request] = []
        """What was let through during the current command."""
        self.blocked: list[Request] = []
        """What was stopped without asking, since a page was last shown."""
        self._form_urls: set[str] = set()
        self._actions: set[str] = set()
        self._link = self._approved_origin = ""
        self._may_ask = self._acting = False

    def begin(self, may_ask: bool, actions: Collection[str] | None = None, link: str = "") -> None:
        """Starts a command. One that acts on a page gives its forms' `actions`, and the `link` it clicks."""
        self.sent, self._may_ask, self._acting = [], may_ask, actions is not None
        self._actions, self._link = set(map(_without_query, actions or ())), urldefrag(link).url

    def page_changed(self) -> None:
        """From here on, what scripts post in the background is the new page's doing and not the agent's."""
        self._acting, self._approved_origin = False, ""

    def end(self) -> None:
        self._may_ask = False
        self.page_changed()
        self._release()

    def navigation_requested(self, event: dict[str, Any]) -> None:
        """Takes Chromium's word that an address comes from a form. By GET, its request does not show that."""
        if event["reason"] == "formSubmissionGet":
            self._form_urls.add(urldefrag(event["url"]).url)

    async def ask(self, approve: Approve) -> None:
        """Asks about the first held request. A command asks once, and the answer holds for that origin."""
        request, _ = self.held[0]
        await approve(describe(request))
        self._may_ask, self._approved_origin = False, _origin(request.url)
        self._release()

    async def route(self, route: Route) -> None:
        request = route.request
        allowed = not self._submits(request) or await self._decision(request)
        with suppress(Error):  # The page may have closed meanwhile.
            # With any other reason, Chromium would replace the page with one about the error.
            await (route.continue_() if allowed else route.abort("aborted"))

    def _submits(self, request: Request) -> bool:
        if request.method not in _READS:
            return True
        if not request.is_navigation_request():
            return False
        if request.url in self._form_urls:
            self._form_urls.remove(request.url)
            return True
        # Chromium does not tell of a form in another site's frame, or one that opens a new tab.
        return (
            "?" in request.url and request.url != self._link and _without_query(request.url) in self._actions
        )

    async def _decision(self, request: Request) -> bool:
        by_agent = self._acting and request.resource_type in ("xhr", "fetch")
        if self._may_ask and (by_agent or request.is_navigation_request()):
            decision: asyncio.Future[bool] = asyncio.Future()
            self.held.append((request, decision))
            return await decision
        return self._let_through(request)

    def _let_through(self, request: Request) -> bool:
        allowed = _origin(request.url) == self._approved_origin
        (self.sent if allowed else self.blocked).append(request)
        return allowed

    def _release(self) -> None:
        held, self.held = self.held, []
        for request, decision in held:
            if not decision.done():
                decision.set_result(bool(self._approved_origin) and self._let_through(request))


def describe(request: Request) -> str:
    """Says what a request would send, and where, for the person who must approve it."""
    url, data = request.url, (request.post_data_buffer or b"").decode(errors="replace")
    kind = request.headers.get("content-type", "")
    if request.method == "GET":
        url, data, kind = _without_query(url), urlsplit(url).query, "urlencoded"
    fields = parse_qsl(data, True) if "urlencoded" in kind else _MULTIPART_FIELD.findall(data)
    shown = (
        f"{name}: {'•••' if _PASSWORD.search(name) else _cut(value, MAX_VALUE)}" for name, value in fields
    )
    what = _cut(", ".join(shown) or data, MAX_SHOWN)
    return f"It submits a form to {_cut(url, 200)}" + (f" with {what}" if what else "")


def _cut(text: str, length: int) -> str:
    """Also drops control characters, with which a page could redraw the question in a terminal."""
    text = "".join(character if character.isprintable() else " " for character in text[: length + 1])
    return text if len(text) <= length else f"{text[:length]}…"


def _without_query(url: str) -> str:
    return re.split("[?#]", url, maxsplit=1)[0]


def _origin(url: str) -> str:
    return "://".join(urlsplit(url)[:2])
