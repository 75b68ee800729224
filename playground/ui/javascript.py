"""Reads the page's JavaScript modules, and writes the snippets with which Gradio calls them."""

import re

from playground.config import ASSETS

IMPORT = re.compile(r'^(import .* from )"\./(\w+\.js)";$', re.M)


def module_sources(first: str) -> dict[str, str]:
    """Return the code of a module and of all that it imports, by file name."""
    found: dict[str, str] = {}
    pending = [first]
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = (ASSETS / "js" / name).read_text(encoding="utf-8")
            pending += [imported for _, imported in IMPORT.findall(found[name])]
    return found


def call_script(module: str, call: str) -> str:
    """Return JavaScript that imports a module and makes a call on it.

    The URL names the origin, or Chromium may reuse the module of an earlier server.
    """
    return f"import(location.origin + '/inspector/js/{module}.js').then(module => {{ module.{call} }})"


def event_script(module: str, name: str) -> str:
    """Return JavaScript that calls an exported function, for the `js` of a Gradio event."""
    loaded = f"(await import(location.origin + '/inspector/js/{module}.js'))"
    return f"async (...values) => {loaded}.{name}(...values)"
