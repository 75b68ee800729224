"""Counts tokens with a model's tokenizer, or estimates them where we do not have it."""

import json
import re
from pathlib import Path

from storage.records import Message, ToolSchema

MESSAGE_FRAME = 4
# Characters per token run from about 4.5 in prose to 1.8 in JSON, so count pieces instead of
# dividing: short runs of letters, groups of digits, pairs of signs, and any other character alone.
_PIECE = re.compile(
    r"[A-Za-z]{1,7}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,2}|\s{2,8}"
    r"|[\u0370-\u06ff]{1,4}"  # Greek, Cyrillic, Armenian, Hebrew and Arabic
    r"|[\u0900-\u0e7f]{1,3}"  # The scripts of India, and Thai
    r"|[^ ]"
)


def text_tokens(text: str) -> int:
    return _PIECE.subn("", text)[1]


def message_tokens(message: Message) -> int:
    calls = sum(MESSAGE_FRAME + text_tokens(call.name + call.arguments) for call in message.calls)
    return MESSAGE_FRAME + text_tokens(message.text) + calls


def tool_tokens(tools: tuple[ToolSchema, ...]) -> int:
    return sum(text_tokens(json.dumps(vars(tool))) for tool in tools)


class Tokenizer:
    """A Hugging Face tokenizer that neither pads nor truncates, whatever its file says."""

    def __init__(self, file: Path) -> None:
        import tokenizers

        self._loaded = tokenizers.Tokenizer.from_file(str(file))
        self._loaded.no_padding()
        self._loaded.no_truncation()

    def ids(self, text: str, framed: bool = False) -> list[int]:
        """Returns the token ids. `framed` adds the special tokens that go around a whole text."""
        return list(self._loaded.encode(text, add_special_tokens=framed).ids)
