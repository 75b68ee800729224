"""What `RemoteModel` needs of a provider's API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from playground.models.remote.errors import Fault
from playground.models.remote.streams import Draft
from playground.parsing.loose_json import Record
from playground.runtime.model import Request
from storage.records import Message, Wire

if TYPE_CHECKING:
    from playground.models.remote.transport import Transport

EFFORTS = ("off", "low", "medium", "high", "xhigh", "max")


def split_effort(model: str) -> tuple[str, str]:
    """Splits `NAME@high` into the name and how hard the model is to think, which is empty if not given."""
    name, at, effort = model.strip().rpartition("@")
    return (name.strip(), effort.lower()) if at and effort.lower() in EFFORTS else (model.strip(), "")


class Reader(Protocol):
    def take(self, document: Record) -> bool:
        """Adds a document of the response to the draft, and says whether it was the last."""

    def message(self, seed: int) -> Message:
        """Returns the reply so far. The seed makes ids for calls that lack one."""


@dataclass(frozen=True)
class Exchange:
    """One request as it is sent, and the reader of its response."""

    path: str
    body: Record
    reader: Reader
    notes: Sequence[str] = ()
    """What was asked for and cannot be sent, in sentences."""
    cache_keys: Sequence[str] = ()
    """Digests of the prefixes that the request asks the server to cache."""


class Api(Protocol):
    """One run's use of an API. It remembers what the server has refused."""

    def open(self) -> "Transport":
        """Imports the provider's package, which takes about a second, and makes a client."""

    def wire(self, request: Request) -> Wire:
        """Returns the API and adaptations that this request would be sent with now."""

    def exchange(self, wire: Wire, request: Request, draft: Draft) -> Exchange: ...

    def adapt(self, fault: Fault, wire: Wire, request: Request) -> str | None:
        """Changes later requests as this error asks, and returns a sentence that says how, or else None."""
