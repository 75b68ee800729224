"""Web search, through the ddgs library or the user's SearXNG server."""

from pydantic import BaseModel

from playground.errors import ToolError
from playground.jobs.threads import in_thread
from playground.runtime.tool import Given
from playground.tools.web.fetch import StatusError, fetch_json
from playground.tools.web.network import Network

RESULTS = 5
TITLE_CHARACTERS = 120
SNIPPET_CHARACTERS = 250


class _Hit(BaseModel):
    title: str | None = None
    url: str | None = None
    content: str | None = None


class _Reply(BaseModel):
    results: list[_Hit]
    unresponsive_engines: list[tuple[str, str]] = []


async def web_search(query: str, *, network: Given[Network]) -> str:
    """Searches the web and lists titles, addresses and snippets."""
    if not (query := query.strip()):
        raise ToolError("The query is empty.")
    found = await (
        _searxng(network.search_url, query) if network.search_url else in_thread(lambda: _ddgs(query))
    )
    if not (hits := [hit for hit in found if hit.url][:RESULTS]):
        raise ToolError(f'Nothing was found for "{query}". Try other words.')
    return "\n\n".join(_entry(number, hit) for number, hit in enumerate(hits, 1))


async def _searxng(address: str, query: str) -> list[_Hit]:
    try:
        reply = await fetch_json("The search server", address, {"q": query, "format": "json"}, _Reply)
    except StatusError as error:
        if error.status == 403:
            raise ToolError(f"{error} Its settings must allow the json format.") from None
        raise
    # SearXNG answers 200 even when all its engines fail, and other words would not help then.
    if not reply.results and reply.unresponsive_engines:
        causes = ", ".join(f"{engine} ({cause})" for engine, cause in reply.unresponsive_engines)
        raise ToolError(f"Nothing was found, and these search engines failed: {causes}.")
    return reply.results


def _ddgs(query: str) -> list[_Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException, TimeoutException

    try:
        rows = DDGS().text(query, max_results=RESULTS)
    except TimeoutException:
        raise ToolError("The search engines did not answer in time.") from None
    except DDGSException as error:
        # ddgs reports an engine's 403, 429 or 5xx exactly as it reports an empty list.
        if str(error) == "No results found.":
            raise ToolError(f'Nothing was found for "{query}", or the search engines refused.') from None
        raise ToolError(f"The search engines could not be used: {_short(str(error), 200)}") from None
    return [_Hit(title=row.get("title"), url=row.get("href"), content=row.get("body")) for row in rows]


def _entry(number: int, hit: _Hit) -> str:
    title = _short(hit.title or "Untitled", TITLE_CHARACTERS)
    return f"{number}. {title}\n{hit.url}\n{_short(hit.content or '', SNIPPET_CHARACTERS)}".rstrip()


def _short(text: str, characters: int) -> str:
    # Not textwrap.shorten, which leaves nothing of a language written without spaces.
    line = " ".join(text.split())
    return line if len(line) <= characters else f"{line[:characters].rstrip()}…"
