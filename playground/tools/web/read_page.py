"""A web page as text, in parts that a small model's context can hold."""

import re
from email.message import Message
from typing import Annotated

from pydantic import Field

from playground.errors import ToolError
from playground.jobs.threads import in_thread
from playground.parsing.loose_json import unescape_json
from playground.parsing.text_files import NotText, decode_text
from playground.runtime.tool import Given
from playground.tools.web.fetch import Download, fetch
from playground.tools.web.network import Network

PART_CHARACTERS = 2000

_HTML = {"text/html", "application/xhtml+xml", ""}
_TEXT = re.compile(r"text/.+|application/(.+\+)?(json|xml)")
_MARKUP = re.compile(rb"<(?:!doctype html|html|head|body|div|p)[\s>]", re.I)
# Digits after the colon are a port, as in example.com:8080.
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d)", re.IGNORECASE)


async def read_page(url: str, part: Annotated[int, Field(ge=1)] = 1, *, network: Given[Network]) -> str:
    """Reads the text and links of a web page, one part at a time."""
    address = with_scheme(url.strip())
    page = await fetch("The site", address, public_only=not network.allow_private, check_type=_check_type)
    parts = split(await in_thread(lambda: _text(page)))
    if not parts:
        raise ToolError("The page has no readable text. It may need JavaScript.")
    if part > len(parts):
        raise ToolError(f"There is no part {part}: the page ends with part {len(parts)}.")
    more = f"\n\n[For more, call read_page with the same url and part={part + 1}.]" * (part < len(parts))
    return f"{page.url[:300]} (part {part} of {len(parts)})\n\n{parts[part - 1]}{more}"


def with_scheme(url: str) -> str:
    return url if _SCHEME.match(url) else f"https://{url.removeprefix('//')}"


def split(text: str, size: int = PART_CHARACTERS) -> list[str]:
    """Cut at a line end, or else a space, in a part's second half, so that words and addresses stay whole."""
    parts, start = [], 0
    while len(text) - start > size:
        breaks = (text.rfind(mark, start + size // 2, start + size) + 1 for mark in "\n ")
        end = next(filter(None, breaks), start + size)
        parts.append(text[start:end])
        start = end
    return [part.strip("\r\n").rstrip() for part in (*parts, text[start:]) if part.strip()]


def _kind(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _check_type(content_type: str) -> None:
    kind = _kind(content_type)
    if kind not in _HTML and not _TEXT.fullmatch(kind):
        raise ToolError(f"The address holds {kind}. Only web pages and plain text can be read.")


def _text(page: Download) -> str:
    kind, header = _kind(page.content_type), Message()
    header["Content-Type"] = page.content_type
    if kind in _HTML and (kind or _MARKUP.search(page.body, 0, 2000)):
        import trafilatura

        # Without a charset from the server, trafilatura finds out the page's own.
        html = _decoded(page.body, header.get_content_charset()) or page.body
        return trafilatura.extract(html, url=page.url, include_links=True, output_format="markdown") or ""
    try:
        return unescape_json(_decoded(page.body, header.get_content_charset()) or decode_text(page.body))
    except NotText:
        raise ToolError("The address holds no text in a known encoding.") from None


def _decoded(body: bytes, charset: str | None) -> str | None:
    """Decodes the body in the charset that the server names. Returns None if that is not possible."""
    try:
        return body.decode(charset) if charset else None
    except (LookupError, ValueError):
        return None
