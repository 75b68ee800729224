"""A model behind any OpenAI-compatible server."""

import asyncio
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from playground.errors import NO_ACCESS, ModelFault, ToolError, UsageError
from playground.logs import get_logger
from playground.models import finish_reasons, prices, token_counts
from playground.models.openai import requests
from playground.models.openai.replies import ChatReader, ResponsesReader
from playground.models.openai.requests import Change, Echo
from playground.models.remote import errors, usage
from playground.models.remote.endpoints import PRESETS, Endpoint, resolve
from playground.models.remote.errors import Fault
from playground.models.remote.streams import Draft
from playground.parsing import tagged_calls
from playground.parsing.loose_json import record, records, string
from playground.runtime.model import Reply, Report, Request, Watch, without_thinking
from storage.records import Message, ModelInfo, ToolSchema, Wire

if TYPE_CHECKING:
    from playground.models.remote.transport import Transport

MALFORMED = "malformed_function_call"

log = get_logger(__name__)


class RemoteModel:
    def __init__(self, prefix: str, model: str, base_url: str | None, key: str | None) -> None:
        """Without a `key`, the one that the environment holds for this address is used, if any."""
        self._endpoint = resolve(prefix, base_url, key)
        if not model.strip():
            raise UsageError(f"The model has no name. For example: {prefix}:{PRESETS[prefix].example_model}")
        self.name = f"{prefix}:{model}"
        self.address = self._endpoint.address
        self._model = model.strip()
        self.label = f"{self._endpoint.label} · {self._model}"
        self._changes = {Change.MAX_COMPLETION_TOKENS} if self._endpoint.is_at("openai") else set()
        self._stated = prices.stated(f"{prefix}:{self._model}")
        self._listing = prices.Listing()
        self._transport: Transport | None = None

    async def prepare(self, report: Report) -> ModelInfo:
        # In a thread, since both import for a second or so and every other run shares this event loop.
        self._listing = await asyncio.to_thread(self._look_up)
        try:
            self._transport = self._transport or await asyncio.to_thread(_open, self._endpoint)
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
            wire = self.wire(request)
            watch.sending(wire)
            try:
                draft, message = await self._attempt(transport, wire, request, watch)
            except Fault as error:
                fault = error
                # Without the server's own words, which may quote the prompt.
                log.warning("A request to %s failed: %s, status %s", self.label, fault.kind, fault.status)
            else:
                return self._finish(draft, message, request, watch)
            if change := requests.change_for(fault, wire, request):
                self._changes.add(change)
                watch.flag("adapted", requests.NOTES[change] + errors.quoted(fault, endpoint))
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

    def wire(self, request: Request) -> Wire:
        """Returns the API and adaptations that this request would be sent with now."""
        # OpenAI's newer models take tools together with reasoning only through the Responses API.
        responses = Change.RESPONSES in self._changes or (request.tools and self._endpoint.is_at("openai"))
        return requests.make_wire("responses" if responses else "chat", self._model, self._changes)

    def _look_up(self, tier: str = "") -> prices.Listing:
        return prices.look_up(self._endpoint.address, self._model, tier).overruled_by(self._stated)

    async def _attempt(
        self, transport: "Transport", wire: Wire, request: Request, watch: Watch
    ) -> tuple[Draft, Message]:
        draft = Draft(watch.delta)
        reader = ResponsesReader(draft) if wire.api == "responses" else ChatReader(draft)
        try:
            try:
                await transport.stream(requests.PATHS[wire.api], requests.body(wire, request), reader.take)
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
        return draft, reader.message(request.sampling.seed)

    def _finish(self, draft: Draft, message: Message, request: Request, watch: Watch) -> Reply:
        billed = usage.read_usage(draft.usage, request, message)
        if billed.cost is None:
            tiered = draft.tier not in ("", "default", "auto")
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
        if reason == "tool_calls" and not message.calls:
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
        transport = await asyncio.to_thread(_open, endpoint)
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


def _open(endpoint: Endpoint) -> "Transport":
    from playground.models.remote.transport import Transport

    return Transport(endpoint)
