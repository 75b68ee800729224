"""OpenAI's chat messages and Responses items, and any other list of messages."""

from collections.abc import Iterator, Sequence

from playground.exchange.formats import chats
from playground.exchange.records import Foreign

LABEL = "OpenAI messages"


def claims(item: object) -> bool:
    return bool(chats.request_in(item))


def read(items: Sequence[object]) -> Iterator[Foreign]:
    return chats.read_all(items, LABEL)
