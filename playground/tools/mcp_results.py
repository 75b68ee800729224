"""Turns the result of an MCP tool into the text that a model reads."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from playground.parsing.json_escapes import unescape_json
from playground.parsing.text import NotText, decode_text

_TEXT_TYPE = re.compile(r"text/|application/(.+\+)?(json|xml|yaml|toml)")


def result_text(blocks: list[Any], structured: Any) -> str:
    """The content blocks, and then the structured content unless their text already holds all of it."""
    text = "\n".join(filter(None, map(_block_text, blocks)))
    if structured is not None and not (text and all(_is_in(leaf, text) for leaf in _leaves(structured))):
        text = f"{text}\n{json.dumps(structured, ensure_ascii=False)}".lstrip("\n")
    return text or "No output."


def may_be_text(media_type: str | None) -> bool:
    return not media_type or bool(_TEXT_TYPE.match(media_type))


def _block_text(block: Any) -> str:
    if getattr(block, "type", "") == "resource_link":
        about = filter(None, (block.title or block.name, block.mime_type, block.description))
        return f"Link to {block.uri} ({'; '.join(about)})"
    content = getattr(block, "resource", block)
    if isinstance(text := getattr(content, "text", None), str):
        return unescape_json(text)
    media_type = getattr(content, "mime_type", None)
    if (blob := getattr(content, "blob", None)) and media_type and may_be_text(media_type):
        with suppress(ValueError, NotText):
            return unescape_json(decode_text(base64.b64decode(blob)))
    return f"[{' '.join(filter(None, (media_type or 'content', getattr(content, 'uri', None))))} left out]"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value


def _is_in(leaf: Any, text: str) -> bool:
    return str(leaf) in text or json.dumps(leaf, ensure_ascii=False).strip('"') in text
