"""Token counts for models whose tokenizer we do not have."""

import json
import re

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
