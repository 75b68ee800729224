"""A model behind a server: its calls, their retries and what they cost, whichever API it speaks."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from playground.errors import NO_ACCESS, ModelFault, ToolError, UsageError
from playground.logs import get_logger
from playground.models import finish_reasons, prices, token_counts
from playground.models.anthropic.api import AnthropicApi
from playground.models.openai.api import OpenAIApi
from playground.models.openai.requests import Echo
from playground.models.remote import cache_gate, errors, usage
from playground.models.remote.api import Api, Exchange, split_effort
from playground.models.remote.endpoints import PRESETS, Endpoint, resolve
from playground.models.remote.errors import Fault
from playground.models.remote.streams import Draft
from playground.parsing import tagged_calls
from playground.parsing.loose_json import Record, record, records, string
from playground.runtime.model import Reply, Report, Request, Watch, without_thinking
from storage.records import Message, ModelInfo, ToolSchema, Wire

if TYPE_CHECKING:
    from playground.models.remote.transport import Transport

MALFORMED = "malformed_function_call"
NO_MESSAGES_API = "The server has no Messages API, so Chat Completions is used, with no prompt caching."

log = get_logger(__name__)


class RemoteModel:
    def __init__(self, prefix: str, model: str, base_url: str | None, key: str | None) -> None:
        """Without a `key`, the one that the environment holds for this address is used, if any."""
        self._endpoint = resolve(prefix, base_url, key)
        self._model, self._effort = split_effort(model)
        if not self._model:
            raise UsageError(f"The model has no name. For example: {prefix}:{PRESETS[prefix].example_model}")
        self.name = f"{prefix}:{model}"
        self.address = self._endpoint.address
        self.label = f"{self._endpoint.label} · {model.strip()}"
        self._stated = prices.stated(f"{prefix}:{self._model}")
        self._api = _api_for(self._endpoint, self._model, self._effort, self._stated.prompt_cache)
        self._noted: set[str] = set()
        self._listing = prices.Listing()
        self._transport: Transport | None = None

    async def prepare(self, report: Report) -> ModelInfo:
        # In a thread, since both import for a second or so and every other run shares this event loop.
        self._listing = await asyncio.to_thread(self._look_up)
        try:
            self._transport = self._transport or await asyncio.to_thread(self._api.open)
        except Fault as fault:
            raise ModelFault(errors.explain(fault, self._endpoint, self._model)) from None
        return ModelInfo(window=self._listing.window, sees=True, corrected_counts=True)

    def count(self, message: Message) -> int:
        # Servers read the reasoning that comes back with a call, and drop that of other replies.
        read = message.calls and message.reasoning and Echo.load(message.echo).reasoning_field
        return token_counts.message_tokens(message) + (
            token_counts.text_tokens(message.reasoning) if read else 0
        )

    def count_overhead(self, tools: tuple[ToolSchema, ...]) -> int:
        return token_counts.tool_tokens(tools)

    async def reply(self, request: Request, watch: Watch) -> Reply:
        transport, endpoint, retry = self._transport, self._endpoint, 0
        assert transport, "prepare comes first"
        await errors.wait_for_rate_limit(endpoint.address)
        while True:
            api, draft = self._api, Draft(watch.delta)
            wire = api.wire(request)
            exchange = api.exchange(wire, request, draft)
            for note in exchange.notes:
                if note not in self._noted:
                    self._noted.add(note)
                    watch.flag("adapted", note)
            try:
                async with cache_gate.turn(exchange.cache_keys, watch.waited) as begun:
                    watch.sending(wire)
                    message = await self._attempt(transport, exchange, draft, begun, request, watch)
            except Fault as error:
                fault = error
                # Without the server's own words, which may quote the prompt.
                log.warning("A request to %s failed: %s, status %s", self.label, fault.kind, fault.status)
            else:
                return self._finish(draft, message, request, watch)
            if change := api.adapt(fault, wire, request) or self._change_api(fault, wire):
                watch.flag("adapted", change + errors.quoted(fault, endpoint))
                continue
            if any(message.image for message in request.messages) and _is_about_images(fault):
                raise ToolError(f"{self.label} did not take the image.{errors.quoted(fault, endpoint)}")
            retry += 1
            if retry > (allowed := errors.retries_allowed(fault, transport.reached)):
                if fault.kind in ("key", "quota"):
                    watch.flag(NO_ACCESS, "The server refused the key or its account, so no retry can help.")
                raise ModelFault(errors.explain(fault, endpoint, self._model, attempts=retry))
            seconds = errors.backoff_seconds(fault, retry, request.sampling.seed)
            cause = errors.cause(fault, endpoint, self._model)
            watch.flag("retry", f"{cause} Retry {retry} of {allowed} in {seconds:.1f} s.")
            log.info("Retry %d of %d to %s in %.1f s", retry, allowed, self.label, seconds)
            await errors.pause(seconds, endpoint.address if fault.kind == "rate" else None)

    async def close(self) -> None:
        if transport := self._transport:
            self._transport = None
            await transport.close()

    def _change_api(self, fault: Fault, wire: Wire) -> str | None:
        """Turns to Chat Completions at a gateway that offers Claude only through that."""
        if fault.kind != "path" or wire.api != "messages" or self._endpoint.is_at("anthropic"):
            return None
        if isinstance(self._api, AnthropicApi):
            self._api = OpenAIApi(self._endpoint, self._model, self._effort)
        return NO_MESSAGES_API

    def _look_up(self, tier: str = "") -> prices.Listing:
        return prices.look_up(self._endpoint.address, self._model, tier).overruled_by(self._stated)

    async def _attempt(
        self,
        transport: "Transport",
        exchange: Exchange,
        draft: Draft,
        begun: Callable[[], None],
        request: Request,
        watch: Watch,
    ) -> Message:
        reader = exchange.reader

        def take(document: Record) -> bool:
            last = reader.take(document)
            begun()
            return last

        try:
            try:
                await transport.stream(exchange.path, exchange.body, take)
            except Fault as fault:
                # Once the reply is whole, only its usage can be lost. That is not worth paying twice for.
                if not (draft.finish and fault.kind in ("broken", "silent")):
                    raise
            if not draft.finish:
                raise Fault("broken")
            if finish_reasons.classify(draft.finish) == "aborted":
                raise Fault("broken", f"finish reason: {draft.finish}")
        except Fault as fault:
            began = draft.content or draft.reasoning or draft.usage or reader.message(0).calls
            if began or fault.kind in ("broken", "silent", "endless", "malformed"):
                watch.flag(
                    "uncounted", "An attempt broke off. The server may bill more than is counted here."
                )
            if fault.kind != "malformed":
                raise
            # The model's mistake, which it is told of. The same request would only bring it again.
            draft.finish = MALFORMED
            watch.flag(
                "malformed",
                errors.cause(fault, self._endpoint, self._model) + errors.quoted(fault, self._endpoint),
            )
        return reader.message(request.sampling.seed)

    def _finish(self, draft: Draft, message: Message, request: Request, watch: Watch) -> Reply:
        billed = usage.read_usage(draft.usage, request, message)
        if billed.cost is None:
            tiered = draft.tier not in ("", "default", "auto", "standard")
            listing = self._look_up(draft.tier) if tiered else self._listing
            billed = replace(billed, cost=listing.cost(billed))
        if usage.probably_cut(billed, request):
            watch.flag(
                "prompt-cut",
                f"The server probably cut the prompt: it read {billed.input_tokens:,} tokens of about "
                f"{usage.prompt_tokens(request):,}. Lower the token budget and use the window or summary "
                f"memory, or {self._endpoint.context_setting}.",
            )
        return _with_finish_reason(Reply(message, billed), draft.finish, request, watch)


def _with_finish_reason(reply: Reply, reason: str, request: Request, watch: Watch) -> Reply:
    """Decide from the finish reason whether a reply is whole, and read any calls in its text."""
    message, finish = reply.message, finish_reasons.classify(reason)
    if request.tools and finish in ("complete", "length"):
        # A call that the model only thought about must not run.
        spoken = without_thinking(message)
        if (recovered := tagged_calls.recover(spoken, request.sampling.seed, request.tools)) != spoken:
            watch.flag("recovered", "The server left a tool call in the text. It was read from there.")
            message = recovered
        if reason in ("tool_calls", "tool_use") and not message.calls:
            reason, finish = MALFORMED, "malformed"
    if finish in ("complete", "length"):
        return replace(reply, message=message, cut_off=finish == "length")
    cause = finish_reasons.explain(reason)
    watch.flag("filtered" if finish == "filtered" else "cut-off", f"The reply {cause}.")
    return replace(reply, message=message, cut_off=True, cause=cause)


async def list_models(prefix: str, base_url: str | None, key: str | None) -> list[str]:
    """Lists the models that a server offers. It never retries, since a person is waiting."""
    endpoint = resolve(prefix, base_url, key)
    no_list = f"{endpoint.label} gave no list of models, so type the name of the model."
    try:
        transport = await asyncio.to_thread(_api_for(endpoint, "").open)
        try:
            listing = await transport.models()
        finally:
            await transport.close()
    except Fault as fault:
        if fault.kind in ("path", "model", "forbidden", "server", "refused", "context", "tools"):
            raise UsageError(no_list + errors.quoted(fault, endpoint)) from None
        raise UsageError(errors.explain(fault, endpoint, "")) from None
    names = {string(item.get("id")) for item in records(record(listing).get("data", listing))} - {""}
    if not names:
        raise UsageError(no_list)
    return sorted(name.removeprefix("models/") if prefix == "gemini" else name for name in names)


def _is_about_images(fault: Fault) -> bool:
    """Servers say that a model cannot see with 400, 404 or 500."""
    named = re.search(r"image|vision|multi-?modal|mmproj", fault.said, re.I)
    return fault.kind in ("refused", "context") or bool(named)


def _api_for(endpoint: Endpoint, model: str, effort: str = "", cache: bool = True) -> Api:
    if endpoint.prefix == "anthropic":
        return AnthropicApi(endpoint, model, effort, cache)
    return OpenAIApi(endpoint, model, effort)
