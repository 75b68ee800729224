"""Makes a step of one model call, which the record, one of our models or the program's provider answers."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from playground.errors import NO_ACCESS, EndOfRecord, ModelFault, ToolError
from playground.models import finish_reasons
from playground.models.local.requests import with_call_example
from playground.parsing.loose_json import Record, first, number, string
from playground.parsing.tagged_calls import call_id
from playground.recorder.apis.common import dump
from playground.recorder.conversations import Chat, Conversations
from playground.recorder.journal import Exchange, RecorderJournal
from playground.recorder.provider import WIRE, Provider
from playground.recorder.record import AgentRecord, RecordedCall, as_answered
from playground.recorder.replies import Reading, read_reply, reply_pieces
from playground.recorder.requests import AgentRequest, RequestReader
from playground.recorder.rewrites import Prompt
from playground.recorder.server import Client, Response
from playground.recorder.tool_steps import ToolSteps
from playground.runtime import model_calls
from playground.runtime.agent import Agent
from playground.runtime.context import Context
from playground.runtime.journal import LiveStep, flagged
from playground.runtime.model import Request
from storage.records import Message, ModelDetail, Shape, Step, ToolCall, ToolSchema, Usage, changed

MAX_JOIN_SECONDS = 300.0
"""A retry waits for the attempt under way, unless the provider has been silent for so long."""
KEEP_ALIVE_SECONDS = 0.5
"""How often a stream gets an empty line while one of our models writes, so that no client times out."""
_NO_USAGE = Usage(0, 0)


@dataclass
class Shared:
    """What the calls of one run have in common."""

    journal: RecorderJournal
    reader: RequestReader
    conversations: Conversations
    tools: ToolSteps
    replies: dict[tuple[ToolCall, ...], Message] = field(default_factory=dict)
    """Our own model's replies, by their calls. A program does not send back all that such a model needs."""


class Call:
    """One request, with its retries."""

    # `make` sets these, once the request has been read.
    _request: AgentRequest
    _prompt: Prompt
    _agent: Agent[Context]
    _provider: Provider | None

    def __init__(self, shared: Shared, client: Client) -> None:
        self._shared, self._journal = shared, shared.journal
        self.target, self.body = client.target, client.body
        self.response = Response()
        self.step: Step | None = None
        self.chat: Chat | None = None
        self.relay: asyncio.Task[None] | None = None
        self._sent_at = 0.0
        self._exchange: Exchange | None = None
        self._streams = False
        self._attach(client)

    @property
    def failed(self) -> bool:
        return bool(self.step and self.step.error)

    @property
    def answered(self) -> bool:
        return bool(self.step and self.step.output)

    @property
    def asks_for_tools(self) -> bool:
        """Whether its reply calls a tool that the program has to run."""
        calls = self.step.output.calls if self.step and self.step.output else ()
        return len(calls) > len(self.chat.hosted if self.chat else ())

    def is_retried_by(self, client: Client) -> bool:
        """Whether a request repeats this one for a client that gave up waiting, or was sent an error."""
        if client.target != self.target or client.body != self.body:
            return False
        if self.failed:
            return bool(
                self.chat and self.step and self.chat.history.last_call == self.step.id and not self.chat.busy
            )
        waited = self.response.client
        return bool(waited and waited.gone and not (self.response.delivered or self.response.broken))

    def join(self, client: Client) -> None:
        """Gives a retry the reply that is under way, or that came too late."""
        self._attach(client)
        if self.relay and not self.response.status and time.monotonic() - self._sent_at > MAX_JOIN_SECONDS:
            self.relay.cancel()  # The retry then fails as the first attempt would have, and its next is sent.

    async def retry(self, client: Client) -> None:
        """Makes a failed call again, as the same step."""
        assert self.step and self.chat and self._exchange
        self.response = Response()
        self._attach(client)
        if self.step.reused:
            self._answer(self._exchange.status, self._exchange.response)
            return
        failed, self.chat.busy = self.step, True
        self._journal.take_back(failed)
        step = changed(failed, status="running", error=None, partial="", ended=None)
        step = flagged(step, "retry", f"{failed.error} The program tried again.")
        if failed.partial:
            step = flagged(
                step, "uncounted", "An attempt broke off. The server may bill more than is counted here."
            )
        if self._provider:
            self._provider = replace(self._provider, headers=client.headers)
        await self._make(step, may_pause=False)

    async def make(
        self,
        step: Step,
        request: AgentRequest,
        chat: Chat,
        prompt: Prompt,
        agent: Agent[Context],
        provider: Provider | None,
        recorded: RecordedCall | None,
    ) -> None:
        """With no `provider`, the agent's model answers."""
        self._request, self.chat, self._prompt, self._agent, self._provider = (
            request,
            chat,
            prompt,
            agent,
            provider,
        )
        self._streams = request.streams
        base, shared = request.base or ("", 0)
        own = request.fields | {request.api.items_field: request.items[shared:]} if base else request.fields
        self._exchange, request.step = Exchange(request.api.name, own, request.base), step.id
        if recorded and recorded.reused:
            self._reuse(step, recorded)
        else:
            await self._make(step, may_pause=True)

    def store(self) -> None:
        """Stores the exchange. That of a failed call waits for the end of the run, in case of a retry."""
        if self.step and self._exchange:
            self._journal.keep_exchange(self.step.id, self._exchange)
            self._exchange = None

    def _attach(self, client: Client) -> None:
        client.on_gone = self._hung_up
        self.response.deliver_to(client)

    def _hung_up(self) -> None:
        """A program that closes a stream wants no more of it, and its provider then stops billing."""
        response = self.response
        if self._streams and response.pieces and self.relay and response.client and response.client.gone:
            response.delivered = True  # So the same request again is a new call, and no retry.
            if not self.answered:
                response.end(broken=True)
                self.relay.cancel()

    def _reuse(self, step: Step, recorded: RecordedCall) -> None:
        old, detail, exchange = recorded.step, recorded.step.detail, recorded.exchange
        assert isinstance(detail, ModelDetail) and isinstance(step.detail, ModelDetail)
        flags = (*(flag for flag in old.flags if flag.kind != "differs"), *step.flags)
        own = {"parent_id": step.parent_id, "name": step.name, "flags": tuple(dict.fromkeys(flags))}
        self.step = self._journal.begin(
            changed(old, detail=as_answered(step.detail, detail), reused=True, **own)
        )
        if not exchange.status:  # The source ended during this call.
            self.store()
            record = self._journal.record
            if isinstance(record, AgentRecord) and record.used_up and record.trace.run.status != "finished":
                raise EndOfRecord
            return
        self._answer(exchange.status, exchange.response)
        reply = [] if old.error else reply_pieces(self._request.api, exchange.response)
        self._settle(self.step, Reading(exchange.status, exchange.response, reply), exchange.tools)
        self._measure()

    async def _make(self, step: Step, may_pause: bool) -> None:
        assert isinstance(step.detail, ModelDetail) and self.chat

        async def execute(live: LiveStep) -> None:
            try:
                if written := self._journal.fork_settings.output_at(step.id):
                    live.change(output=written)
                    live.flag("edited", "A person wrote this reply. The model was not called.")
                    self._answer_with(live)
                elif self._provider:
                    await self._forward(live, self._provider)
                else:
                    await self._ask_model(live)
                    self._answer_with(live)
            finally:
                self.step = live.step

        size = self._prompt.tokens + step.detail.tool_tokens
        alive = asyncio.create_task(self._keep_alive()) if self._streams and not self._provider else None
        try:
            self.step = await self._journal.effect(step, execute, size, may_pause)
        finally:
            if alive:
                alive.cancel()
        self._measure()

    async def _keep_alive(self) -> None:
        """The status can go ahead of the reply, because a fault of our model ends the run."""
        await asyncio.sleep(KEEP_ALIVE_SECONDS)
        while not self.response.ended:
            if not self.response.status:
                self.response.start(200, [(b"content-type", b"text/event-stream")])
            self.response.write(b"\n")
            await asyncio.sleep(KEEP_ALIVE_SECONDS)

    async def _forward(self, live: LiveStep, provider: Provider) -> None:
        request, journal, detail = self._request, self._journal, live.step.detail
        assert self._exchange and isinstance(detail, ModelDetail)
        if journal.limits.cost:  # Or the next call could begin before this one is billed.
            await asyncio.shield(provider.listing())
        self._exchange.sent = sent = self._rewritten(live)
        live.sending(WIRE)
        self.relay, self._sent_at = provider.relay(sent or self.body, self.response), time.monotonic()
        reading = await read_reply(request.api, self.response, live.delta, provider.key)
        live.stop_clock()  # The program may make its next call while this one is priced.
        if reading.error:
            live.change(error=reading.error)
            if reading.refused:
                live.flag(NO_ACCESS, "The server refused the key or its account.")
            self._settle(live.step, reading)
            return
        live.change(
            output=reading.message, usage=provider.usage(reading, self._prompt.tokens + detail.tool_tokens)
        )
        self._note_ending(live, reading)
        self._settle(live.step, reading)
        if usage := live.step.usage:
            live.change(usage=await provider.priced(usage, reading))
        model_calls.check_cost(journal, live, provider.label)

    def _rewritten(self, live: LiveStep) -> Record | None:
        """Returns the body to send, or None if that is the program's own."""
        request, pieces, body = self._request, self._prompt.pieces, None
        own = len(request.listed) + sum(piece.top_level for piece in request.pieces[:1])
        held = slice(own - len(request.listed), len(request.pieces) - len(request.listed))
        if request.refers_to_ours or (pieces is not request.pieces and pieces != request.pieces):
            body = request.with_pieces(pieces)
            may_refer = held.stop > held.start and not (request.refers_to_ours or request.in_thread)
            if may_refer and pieces[held] == request.pieces[held]:
                # What the provider holds is unchanged, so the request can still refer to it.
                body = request.fields | request.with_pieces((*pieces[: held.start], *pieces[held.stop :]))
        if self._agent.sampling.temperature and number(request.fields, "temperature") == 0:
            body = (body or request.fields) | {"temperature": self._agent.sampling.temperature}
            live.flag("resampled", f"It was sent at temperature {body['temperature']:g}, in place of 0.")
        return body

    def _note_ending(self, live: LiveStep, reading: Reading) -> None:
        if not reading.pieces or not isinstance(reading.body, dict):
            live.flag("unread", "The reply could not be read. The program got it as it was.")
            return
        reason = self._request.api.finish_reason(reading.body)
        if self.response.broken and not reason:
            live.change_detail(cut_off=True, cause="was closed by the program before its end")
            live.flag("cut-off", "The program closed the stream before the reply had ended.")
        elif finish_reasons.is_cut_off(reason):
            cause, kind = finish_reasons.explain(reason), finish_reasons.classify(reason)
            live.change_detail(cut_off=True, cause="" if kind == "length" else cause)
            live.flag("filtered" if kind == "filtered" else "cut-off", f"The reply {cause}.")

    async def _ask_model(self, live: LiveStep) -> None:
        request, agent, detail = self._request, self._agent, live.step.detail
        assert isinstance(detail, ModelDetail)
        if request.incomplete or not request.pieces:
            why = (
                "continues a response that was made outside this run"
                if request.incomplete
                else "cannot be read"
            )
            raise ModelFault(f"The program's request {why}, so it cannot be sent to another model.")
        said = (piece.message for piece in self._prompt.pieces)
        messages = tuple(self._shared.replies.get(_without_arguments(m), m) if m.calls else m for m in said)
        tools, forced = _offered_tools(request)
        sampling = detail.sampling
        if (
            forced and agent.info.small
        ):  # It would often answer in words, so it is made to write the arguments.
            tools, sampling = (), changed(sampling, shape=Shape(forced.parameters))
        elif agent.info.small and tools and messages[-1].role != "tool":  # A form would rule out every call.
            sampling = changed(sampling, shape=None)
        if agent.info.small and tools:
            messages = with_call_example(messages)
        if (number(request.fields, "n") or 1) > 1:
            live.flag("adapted", "The program asked for several replies, and got one.")
        try:
            await model_calls.call_model(self._journal, agent, Request(messages, tools, sampling), live)
        except ToolError as error:  # A model that cannot see says so to the tool that sent it an image.
            raise ModelFault(str(error)) from None
        assert live.step.output
        if forced and agent.info.small:
            call = ToolCall(forced.name, live.step.output.content, call_id(sampling.seed, 0))
            live.change(output=Message("assistant", calls=(call,)))

    def _answer_with(self, live: LiveStep) -> None:
        step, api = live.step, self._request.api
        assert step.output and isinstance(step.detail, ModelDetail)
        body = api.response(self._request.fields, step.output, step.usage or _NO_USAGE, step.detail.cut_off)
        self._answer(200, body)
        self._settle(step, Reading(200, body, reply_pieces(api, body)))

    def _answer(self, status: int, body: Record | str) -> None:
        request = self._request
        if isinstance(body, str):
            kind = "text/event-stream" if request.streams and status < 300 else "application/json"
            self.response.whole(status, body.encode(), kind, (b"retry-after-ms", b"1"))
        elif status < 300 and request.streams and not body.get("error"):
            self.response.whole(
                status, b"".join(request.api.events(request.fields, body)), "text/event-stream"
            )
        else:
            self.response.whole(status, dump(body), "application/json", (b"retry-after-ms", b"1"))

    def _settle(self, step: Step, reading: Reading, tool_ids: Sequence[str] = ()) -> None:
        """Takes in a reply. Nothing may be awaited after its last byte, or the next request overtakes it."""
        shared, chat, exchange = self._shared, self.chat, self._exchange
        assert chat and exchange
        self.step, exchange.status, exchange.response = step, reading.status, reading.body
        shared.conversations.set_reply(chat, step.id, step.number, reading.pieces)
        if step.error:
            return
        exchange.tools = shared.tools.begin(reading.pieces, step, chat.history.name, tool_ids)
        if step.output and step.output.calls and (step.output.echo or step.output.reasoning):
            shared.replies[_without_arguments(step.output)] = step.output
        body = reading.body if isinstance(reading.body, dict) else {}
        forwarded = self.relay is not None and not (self._request.in_thread and exchange.sent)
        shared.reader.remember(self._request, body, reading.pieces, forwarded)
        self.store()

    def _measure(self) -> None:
        """Corrects the estimated sizes that the memory goes by."""
        if self.step and self.chat and self.chat.for_memory and self._prompt.view:
            self.chat.for_memory.measure(self._prompt.view, self.step)


def _without_arguments(message: Message) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(call.name, message.content, call.id) for call in message.calls)


def _offered_tools(request: AgentRequest) -> tuple[tuple[ToolSchema, ...], ToolSchema | None]:
    """Returns the tools that a request lets the model call, and the one that it must call, if any."""
    choice = first(request.fields, "tool_choice", "function_call")
    mode, name = string(first(choice, "type") or choice), first(choice, "function.name", "name")
    tools = tuple(
        ToolSchema(tool.name, tool.description, {"type": "object", "properties": {}} | tool.parameters)
        for tool in request.tools
        if mode != "none" and name in (None, tool.name)
    )
    return tools, tools[0] if len(tools) == 1 and (name or mode in ("required", "any")) else None
