"""Wikipedia's search and its articles' opening sections, in one request to the MediaWiki Action API."""

import asyncio
import time
from importlib.metadata import version
from string import punctuation
from urllib.parse import quote

from pydantic import BaseModel

from playground.errors import ToolError
from playground.runtime.tool import Given
from playground.tools.web.fetch import StatusError, fetch_json
from playground.tools.web.network import Network

MATCHES = 6
SUMMARY_CHARACTERS = 1500
MAX_ATTEMPTS = 3
MAX_WAIT_SECONDS = 90
"""For one call, over all its attempts. Wikimedia counts requests by the minute."""
DEFAULT_WAIT_SECONDS = 5
_ADVICE = "Wikimedia limits programs that give no contact. The user can set one in PLAYGROUND_CONTACT."
_resume_at: dict[str, float] = {}
"""By address, the time until which it has asked for no requests. All calls in this process keep to it."""


class _Page(BaseModel):
    title: str
    index: int
    """Its rank in the search. The pages do not come in that order."""
    fullurl: str
    extract: str = ""
    pageprops: dict[str, str] = {}


class _Query(BaseModel):
    pages: list[_Page] = []


class _Refusal(BaseModel):
    info: str


class _Reply(BaseModel):
    query: _Query = _Query()
    error: _Refusal | None = None


async def wikipedia(query: str, *, network: Given[Network]) -> str:
    """Looks up a topic on Wikipedia and gives the article's summary."""
    if not (query := query.strip()):
        raise ToolError("The query is empty.")
    params: dict[str, str | float] = {
        "action": "query",
        "format": "json",
        "formatversion": 2,
        "generator": "search",
        "gsrsearch": query,
        "gsrlimit": MATCHES,
        "prop": "extracts|info|pageprops",
        "exintro": 1,
        "explaintext": 1,
        "exlimit": MATCHES,
        "inprop": "url",
        "ppprop": "disambiguation",
    }
    reply = await _request(network, params)
    if reply.error:
        raise ToolError(f"Wikipedia refused the search: {reply.error.info}")
    if not (pages := sorted(reply.query.pages, key=lambda page: page.index)):
        raise ToolError(f'Wikipedia has no article about "{query}". Try fewer or other words.')
    # A disambiguation page opens with no more than "X may refer to:".
    best = next((p for p in pages if p.extract.strip() and "disambiguation" not in p.pageprops), pages[0])
    others = "; ".join(page.title for page in pages if page is not best)
    return f"{best.title}\n{best.fullurl}\n\n{_summary(best)}" + f"\n\nOther articles: {others}" * bool(
        others
    )


async def _request(network: Network, params: dict[str, str | float]) -> _Reply:
    """Waits out a rate limit for as long as the server asks, and tries again."""
    url, deadline = network.wikipedia_url, time.monotonic() + MAX_WAIT_SECONDS
    refusal = StatusError("Wikipedia", 429)
    for _ in range(MAX_ATTEMPTS):
        while (wait := _resume_at.get(url, 0) - time.monotonic()) > 0 and _resume_at[url] <= deadline:
            await asyncio.sleep(wait)
        if wait > 0:
            break
        try:
            return await fetch_json("Wikipedia", url, params, _Reply, _agent(network.contact))
        except StatusError as error:
            refusal = error
        if refusal.status != 429 and not (refusal.status == 503 and refusal.wait is not None):
            break
        asked = DEFAULT_WAIT_SECONDS if refusal.wait is None else refusal.wait
        _resume_at[url] = max(_resume_at.get(url, 0), time.monotonic() + asked)
    unidentified = refusal.status in (403, 429) and not network.contact
    raise ToolError(f"{refusal} {_ADVICE}" if unidentified else str(refusal))


def _agent(contact: str | None) -> str:
    """Returns the User-Agent that Wikimedia's policy asks for. The contact must be the user's own."""
    # A header must be ASCII on one line.
    about = quote(contact, safe=punctuation + " ") if contact else "tool of an LLM agent, run by its user"
    return f"AgentPlayground/0.1 (bot; {about}) httpx2/{version('httpx2')}"


def _summary(page: _Page) -> str:
    text = page.extract.strip() or "The article has no summary."
    if len(text) <= SUMMARY_CHARACTERS:
        return text
    end = text.rfind(". ", SUMMARY_CHARACTERS // 2, SUMMARY_CHARACTERS) + 1 or SUMMARY_CHARACTERS
    return f"{text[:end]} …"
