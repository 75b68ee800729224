"""Much JSON has an escape for every letter outside ASCII. Models misread those, and they cost tokens."""

import json
import re

# An escaped backslash is matched too, so that a "u" after it is not taken for an escape.
_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


def unescape_json(text: str) -> str:
    """Returns JSON with letters in place of those escapes, and any other text unchanged."""
    if "\\u" not in text:
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _ESCAPES.sub(_letters, text)


def _letters(match: re.Match[str]) -> str:
    found: str = json.loads(f'"{match[0]}"')
    return match[0] if re.search("[\\\\\ud800-\udfff]", found) else found
