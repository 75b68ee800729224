"""OpenAI's chat messages and Responses items, and any other list of messages."""

from collections.abc import Iterator, Sequence

from playground.traces.importers import chats
from playground.traces.records import ImportedTrace

LABEL = "OpenAI messages"


def claims(item: object) -> bool:
    return bool(chats.request_in(item))


def read(items: Sequence[object]) -> Iterator[ImportedTrace]:
    return chats.read_all(items, LABEL)
