"""The page's JavaScript modules."""

import re

from playground.config import ASSETS

IMPORT = re.compile(r'^(import .* from )"\./(\w+\.js)";$', re.M)


def needed_by(first: str) -> dict[str, str]:
    """Its code and that of all that it imports, by file name."""
    found: dict[str, str] = {}
    pending = [first]
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = (ASSETS / "js" / name).read_text(encoding="utf-8")
            pending += [imported for _, imported in IMPORT.findall(found[name])]
    return found


def calling(module: str, call: str) -> str:
    """JavaScript for Gradio. It names the origin, or Chromium may reuse that of an earlier server."""
    return f"import(location.origin + '/inspector/js/{module}.js').then(module => {{ module.{call} }})"


def function(module: str, name: str) -> str:
    """An exported function, as the `js` of a Gradio event."""
    loaded = f"(await import(location.origin + '/inspector/js/{module}.js'))"
    return f"async (...values) => {loaded}.{name}(...values)"
