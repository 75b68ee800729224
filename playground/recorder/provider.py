"""The model that the program asks for: where its calls go, what they cost, and how a memory calls it."""

import asyncio
from dataclasses import dataclass, replace

from playground.errors import ModelFault
from playground.models import prices, token_counts
from playground.models.prices import Listing
from playground.models.remote.endpoints import preset_at
from playground.models.usage import response_usage
from playground.parsing.loose_json import Record, count, first, string
from playground.recorder.apis.common import Api, dump
from playground.recorder.replies import Reading, read_reply
from playground.recorder.server import Headers, Response, header
from playground.recorder.upstream import Upstream, host_of
from playground.runtime.model import Reply, Report, Request, Watch
from storage.records import OWN_MODEL, Message, ModelInfo, ToolSchema, Usage, Wire, storable

WIRE = Wire("recorded")
LABEL = "The agent's own model"
RETRY_SECONDS = (1, 4, 15)
"""The waits between the attempts of a memory's call. The program retries its own."""
MAX_MEMORY_REPLY_TOKENS = 4096
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key")


class OwnModel:
    """Stands in a run for whichever model its program asks for."""

    name, label = OWN_MODEL, LABEL

    async def prepare(self, report: Report) -> ModelInfo:
        return ModelInfo(sees=True, corrected_counts=True)

    def count(self, message: Message) -> int:
        return token_counts.message_tokens(message)

    def count_overhead(self, tools: tuple[ToolSchema, ...]) -> int:
        return token_counts.tool_tokens(tools)

    async def reply(self, request: Request, watch: Watch) -> Reply:
        raise ModelFault("Only the agent's program knows its own model. Name another one for this.")

    async def close(self) -> None:
        """The recorder closes the connections."""


class Prices:
    """Looks prices up in a thread, once for each model, since the first takes about a second."""

    def __init__(self) -> None:
        self._listings: dict[tuple[str, ...], asyncio.Task[Listing]] = {}

    def listing(self, provider: str, address: str, model: str, tier: str = "") -> asyncio.Task[Listing]:
        def look_up() -> Listing:
            return prices.look_up(address, model, tier).overruled_by(prices.stated(f"{provider}:{model}"))

        if (key := (provider, address, model, tier)) not in self._listings:
            self._listings[key] = asyncio.create_task(asyncio.to_thread(look_up))
        return self._listings[key]


@dataclass
class Provider(OwnModel):
    """The server and the model of one request, with that request's own headers."""

    upstream: Upstream
    prices: Prices
    api: Api
    provider: str
    address: str
    url: str
    headers: Headers
    fields: Record

    def __post_init__(self) -> None:
        self._model = storable(string(self.fields.get("model")))
        preset = preset_at(self.address)
        self.label = f"{preset.label if preset and preset.key_env else host_of(self.address)} · {self._model}"
        self.label = self.label.removesuffix(" · ")

    @property
    def key(self) -> str:
        return next(iter(keys_in(self.headers)), "")

    def listing(self, tier: str = "") -> asyncio.Task[Listing]:
        return self.prices.listing(self.provider, self.address, self._model, tier)

    def relay(self, body: bytes | Record, response: Response) -> asyncio.Task[None]:
        """Starts to send the program's own bytes, or a body of ours in their place."""
        headers = self.headers
        if isinstance(body, dict):
            body, headers = dump(body), [pair for pair in headers if pair[0].lower() != b"content-encoding"]
        return asyncio.create_task(self.upstream.relay("POST", self.url, headers, body, response))

    def usage(self, reading: Reading, prompt_tokens: int) -> Usage | None:
        """Returns what a reply says that it used. Where it does not say, that is estimated."""
        if usage := response_usage(reading.body, self.provider):
            return usage
        written = token_counts.message_tokens(reading.message) - token_counts.MESSAGE_FRAME
        return Usage(prompt_tokens, written, estimated=True) if reading.pieces and prompt_tokens else None

    async def priced(self, usage: Usage, reading: Reading) -> Usage:
        if usage.cost is not None:
            return usage
        tier = string(first(reading.body, "service_tier"))
        listing = self.listing("" if tier in ("default", "auto") else tier)
        return replace(usage, cost=(await asyncio.shield(listing)).cost(usage))

    async def reply(self, request: Request, watch: Watch) -> Reply:
        """Makes a memory's call, in plain text and with the provider's defaults, which every model takes."""
        field, messages = self.api.system_field, request.messages
        system = [message.content for message in messages if field and message.role == "system"]
        items = [self.api.item(message) for message in messages if not (field and message.role == "system")]
        body: Record = {"model": self.fields.get("model"), self.api.items_field: self.api.joined(items)}
        if field and system:
            body[field] = "\n\n".join(system)
        if self.provider == "anthropic":
            body["max_tokens"] = min(count(self.fields, "max_tokens") or 1024, MAX_MEMORY_REPLY_TOKENS)
        for wait in (*RETRY_SECONDS, None):
            watch.sending(WIRE)
            relay = self.relay(body, response := Response())
            try:
                reading = await read_reply(self.api, response, watch.delta, self.key)
            finally:
                if not response.ended:
                    relay.cancel()
            if not (reading.error and wait and (reading.status == 429 or reading.status >= 500)):
                break
            watch.flag("retry", f"{reading.error} It is tried again in {wait} s.")
            await asyncio.sleep(wait)
        if reading.error or not reading.pieces:
            raise ModelFault(f"The memory's own call failed. {reading.error or 'Its reply cannot be read.'}")
        usage = self.usage(reading, sum(map(self.count, messages)))
        return Reply(reading.message, usage and await self.priced(usage, reading))


def keys_in(headers: Headers) -> list[str]:
    values = (header(headers, name).decode(errors="replace").split() for name in _KEY_HEADERS)
    return [words[-1] for words in values if words]
