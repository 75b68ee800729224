"""The bundled site, made from the sample documents. It keeps nothing, so every run sees the same pages."""

import re
from functools import cache
from html import escape
from urllib.parse import parse_qsl, urlsplit

from playground.config import ASSETS

HOST = "veyra.test"
"""No name under .test is ever registered. The proxy answers for this one itself, on port 80."""
MAX_MATCHES = 8
_STYLE = """body { margin: 0; font: 26px/1.35 sans-serif; color: #1c2733 }
nav { padding: 14px 40px; background: #14506b } nav a { margin-right: 28px; color: white }
main { padding: 0 40px } h1 { margin: 20px 0 12px; font-size: 40px } p { margin: 12px 0 }
a { color: #0b62a4 } ul { columns: 3; margin: 0; padding: 0; list-style: none }
input, select, button { font: inherit }"""
_SEARCH = (
    '<form action="/search"><input name="words" aria-label="Words" value="{}"> <button>Search</button></form>'
)
_BOOKING = """<form method="post" action="/book">
<p><label>Name <input name="name" required></label>
<p><label>To <select name="to"><option>Arden<option>Brill<option>Calder<option>Gorsey</select></label>
<p><label><input type="checkbox" name="return"> Return ticket</label>
<p><button>Book</button></form>"""


def respond(method: str, target: str, body: bytes) -> tuple[int, str]:
    """Returns the status and the HTML for a request."""
    url = urlsplit(target)
    fields = dict(parse_qsl(body.decode(errors="replace") if method == "POST" else url.query))
    name = url.path.strip("/").lower()
    if not name:
        links = (f'<li><a href="/{key}">{escape(title)}</a>' for key, (title, _) in _documents().items())
        return 200, _page("Guide to the Veyra Isles", f"<ul>{''.join(links)}</ul>")
    if name == "search":
        words = fields.get("words", "")
        return 200, _page("Search", _SEARCH.format(escape(words)) + _matches(words))
    if name == "book" and method == "POST":
        ticket = f"A {'return' if 'return' in fields else 'single'} ticket to {fields.get('to', '')}"
        return 200, _page("Booked", f"<p>{escape(ticket)} is booked for {escape(fields.get('name', ''))}.")
    if name == "book":
        return 200, _page("Book a ferry", _BOOKING)
    if name in _documents():
        title, paragraphs = _documents()[name]
        return 200, _page(title, "".join(f"<p>{_linked(text, name)}" for text in paragraphs))
    return 404, _page("Not found", "<p>There is no such page.")


@cache
def _documents() -> dict[str, tuple[str, list[str]]]:
    """Returns each document's title and paragraphs, by the name of its file."""
    documents = {}
    for path in sorted((ASSETS / "documents").glob("*.md")):
        heading, *paragraphs = path.read_text(encoding="utf-8").strip().split("\n\n")
        documents[path.stem] = (heading.lstrip("# "), paragraphs)
    return documents


def _page(title: str, body: str) -> str:
    return (
        f'<!doctype html><html lang="en"><title>{escape(title)}</title><style>{_STYLE}</style>'
        '<nav><a href="/">Home</a> <a href="/search">Search</a> <a href="/book">Book a ferry</a></nav>'
        f"<main><h1>{escape(title)}</h1>{body}</main></html>"
    )


def _linked(text: str, own: str = "") -> str:
    """Makes a link of each mention of another document's subject."""
    names = {
        escape(title.removeprefix("The ")): key for key, (title, _) in _documents().items() if key != own
    }
    mention = rf"\b({'|'.join(map(re.escape, names))})\b"
    return re.sub(mention, lambda found: f'<a href="/{names[found[0]]}">{found[0]}</a>', escape(text))


def _matches(words: str) -> str:
    if not (wanted := re.findall(r"\w+", words.lower())):
        return ""
    texts = (text for _, paragraphs in _documents().values() for text in paragraphs)
    found = [text for text in texts if all(word in text.lower() for word in wanted)]
    more = f"<p>These are the first {MAX_MATCHES} of {len(found)}." * (len(found) > MAX_MATCHES)
    return "".join(f"<p>{_linked(text)}" for text in found[:MAX_MATCHES]) + more or "<p>Nothing was found."
