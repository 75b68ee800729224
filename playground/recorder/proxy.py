"""Decides what becomes of each request that the program sends."""

import asyncio
import itertools
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from playground.errors import LimitReached, RunEnded
from playground.jobs.lifecycle import report_bug
from playground.logs import get_logger
from playground.models import token_counts
from playground.recorder.apis import api_at
from playground.recorder.apis.common import Api
from playground.recorder.calls import Call, Shared
from playground.recorder.conversations import Conversations
from playground.recorder.journal import RecorderJournal
from playground.recorder.provider import Prices, Provider, keys_in
from playground.recorder.record import AgentRecord
from playground.recorder.requests import AgentRequest, RequestReader
from playground.recorder.rewrites import Rewriter
from playground.recorder.routes import Route, Routes
from playground.recorder.server import Client, Response
from playground.recorder.tool_steps import ToolSteps
from playground.recorder.upstream import Upstream, decompressed
from playground.runtime.agent import Agent
from playground.runtime.context import Context
from storage import secrets
from storage.records import (
    Flag,
    ModelDetail,
    Step,
    StepStatus,
    ToolSchema,
    changed,
    digest,
    storable,
    toolset_digest,
)

MAX_DIFFERENCES = 3
"""How many differences from the record are shown on one step."""

log = get_logger(__name__)


class Proxy:
    """Serves one run. With `redirected`, the run's model answers every call, and nothing else gets out."""

    def __init__(
        self,
        journal: RecorderJournal,
        agent: Agent[Context],
        routes: Routes,
        redirected: bool,
        trims: Callable[[str], bool],
    ) -> None:
        """`trims` says whether the memory that is in force at a step may leave anything out."""
        self.journal, self.upstream = journal, Upstream()
        self.record = journal.record if isinstance(journal.record, AgentRecord) else None
        self.ended: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        """Is given what ends the run before the program does."""
        self.first: AgentRequest | None = None
        self.last: Call | None = None
        """Of the calls that have ended, the one that began last."""
        self.last_reply: Call | None = None
        self.active_at = time.monotonic()
        self.on_first: Callable[[AgentRequest, str], None] = lambda request, model: None
        self._agent, self._routes, self._redirected, self._trims = agent, routes, redirected, trims
        self._ids = self.record.new_ids if self.record else itertools.count()
        self.tools = ToolSteps(journal, self.record, lambda: str(next(self._ids)))
        self._shared = Shared(journal, RequestReader(), Conversations(journal, self.tools), self.tools)
        self._rewriter = Rewriter(
            journal, self._shared.conversations, self.record.trace if self.record else None
        )
        self._prices = Prices()
        self._toolsets: dict[int, tuple[str, int]] = {}
        self._keys: set[str] = set()
        self._unsettled: list[Call] = []
        """The calls that a retry may still join."""
        self._tasks: dict[asyncio.Task[None], Call | None] = {}

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def user_step_id(self) -> str:
        """Returns the id for the simulated user's next step: the one that it had before, or a new one."""
        return (self.record and self.record.next_user_step()) or str(next(self._ids))

    def handle(self, client: Client) -> None:
        self.active_at = time.monotonic()
        if not (route := self._routes.find(client.target)):
            Response().deliver_to(client).error(404, "This address belongs to no run.")
            return
        if self.ended.done():
            return
        if new := set(keys_in(client.headers)) - self._keys:
            self._keys |= new
            secrets.register(*new)
        if not (api := api_at(client.method, route.path)):
            self._start(self._pass_on(client, route), None)
        elif not (call := next((call for call in self._unsettled if call.is_retried_by(client)), None)):
            self._unsettled.append(call := Call(self._shared, client))
            self._start(self._make_or_pass_on(call, client, route, api), call)
        elif call.failed:
            self._start(call.retry(client), call)
        else:
            call.join(client)

    async def finish_calls(self) -> None:
        """Waits for the replies that have come to be billed, or with a limit, for those being paid for."""
        at_limit = self.ended.done() and isinstance(self.ended.result(), LimitReached)
        sent = [(task, call) for task, call in self._tasks.items() if call and call.relay]
        if tasks := [task for task, call in sent if at_limit or call.answered or call.response.ended]:
            await asyncio.wait(tasks)

    async def close(self, status: StepStatus) -> None:
        """Ends what is under way. `status` is for the tool calls that gave no result."""
        relays = [call.relay for call in self._unsettled if call.relay]
        for task in (tasks := [*self._tasks, *relays]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for call in self._unsettled:
            call.store()
        self.tools.close(status)
        self._shared.conversations.close()
        await self.upstream.close()

    def _start(self, work: Coroutine[Any, Any, None], call: Call | None) -> None:
        async def guarded() -> None:
            try:
                await work
            except (RunEnded, Exception) as error:
                if not self.ended.done():
                    self.ended.set_result(error)
            finally:
                del self._tasks[task]
                self.active_at = time.monotonic()
                if call:
                    self._ended(call)

        task = asyncio.create_task(guarded())
        self._tasks[task] = call

    def _ended(self, call: Call) -> None:
        if step := call.step:
            if not (self.last and self.last.step) or int(self.last.step.id) <= int(step.id):
                self.last = call
            latest = self.last_reply and self.last_reply.step
            if step.output and (not latest or int(latest.id) < int(step.id)):
                self.last_reply = call
        self._unsettled = [one for one in self._unsettled if not (one.answered and one.response.delivered)]

    async def _pass_on(self, client: Client, route: Route) -> None:
        response = Response().deliver_to(client)
        if self._redirected:
            path = route.path.partition("?")[0]
            response.error(404, f"Under --model only model calls are served, and {path} is none.")
            return
        url = self._routes.destination(route)[1]
        if task := asyncio.current_task():
            client.on_gone = task.cancel
        await self.upstream.relay(client.method, url, client.headers, client.body, response)

    async def _make_or_pass_on(self, call: Call, client: Client, route: Route, api: Api) -> None:
        """Where calls are only recorded, a bug of ours loses the step and not the call."""
        try:
            await self._make(call, client, route, api)
        except Exception as error:
            if self.record or self._redirected or self._trims("0"):
                raise
            cause = report_bug("recorder", error)
            self.journal.keep_columns(
                gap=storable(f"A call was passed on, and not recorded in full. {cause}")
            )
            if not call.relay:
                url = self._routes.destination(route)[1]
                await self.upstream.relay(client.method, url, client.headers, client.body, call.response)

    async def _make(self, call: Call, client: Client, route: Route, api: Api) -> None:
        journal, record, flags = self.journal, self.record, list[Flag]()
        try:
            request = self._shared.reader.read(api, decompressed(client.headers, client.body))
        except Exception as error:
            log.warning("Could not read a request: %s", type(error).__name__)
            request = AgentRequest(api)
            flags.append(Flag("unread", "The request could not be read. It was sent as it was."))
        if request.incomplete:
            flags.append(
                Flag("not-rewritten", "It continues a response from outside this run, whose text is unknown.")
            )
        recorded = await record.find(request) if record else None
        kept = record and recorded and record.keeps_id(recorded.step.id)
        path = recorded.step.id if recorded and kept else str(next(self._ids))
        chat, pieces = self._shared.conversations.add(request)
        chat.busy = True
        if record and recorded:
            self._rewriter.recognise(chat, recorded, request)
            differences = list(record.differences(recorded, request)) if kept else []
            flags += [
                Flag("differs", f"Since it was recorded, {text}.") for text in differences[:MAX_DIFFERENCES]
            ]

        agent, provider = journal.fork_settings.agent_at(self._agent, path, journal.models), None
        if not (self._redirected or (recorded and recorded.reused)):
            address, url = self._routes.destination(route)
            where = (route.provider, address, url)
            provider = Provider(self.upstream, self._prices, api, *where, client.headers, request.fields)
            agent = replace(agent, model=provider)
        if not self.first:
            self.first = request
            self.on_first(request, provider.label if provider else "")
        if agent.memory_tools and request is self.first:
            flags.append(
                Flag("adapted", "The program lacks the memory's tools, so the memory does their work.")
            )
        toolset, tool_tokens = self._toolset(request.tools)
        to_provider = not self._redirected
        if recorded and recorded.reused:
            to_provider = any(flag.kind == "not-rewritten" for flag in recorded.step.flags)
        prompt = await self._rewriter.prompt(
            path, agent, self._trims(path), chat, request, pieces, tool_tokens, to_provider
        )
        own = agent.sampling
        sampling = api.sampling(request.fields, own.temperature if self._redirected else 1.0)
        if self._redirected:
            sampling = changed(
                sampling,
                temperature=sampling.temperature or own.temperature,
                max_tokens=min(filter(None, [sampling.max_tokens, own.max_tokens]), default=None),
                seed=int(digest(own.seed, path, *journal.fork_settings.salt)[:7], 16),
            )
        detail = ModelDetail(
            agent.model.label,
            chat.history.name,
            chat.history.offered,
            prompt.sent,
            sampling,
            min(filter(None, [agent.budget, agent.info.window]), default=None),
            toolset,
            tool_tokens,
            retrieved=prompt.retrieved,
        )
        step = Step(path, chat.parent, chat.agent, detail, flags=(*flags, *prompt.flags))
        await call.make(step, request, chat, prompt, agent, provider, recorded)

    def _toolset(self, tools: tuple[ToolSchema, ...]) -> tuple[str | None, int]:
        """Returns the digest and the size of a request's tools. The reader gives equal ones as one object."""
        if not tools:
            return None, 0
        if id(tools) not in self._toolsets:
            self._toolsets[id(tools)] = toolset_digest(tools), token_counts.tool_tokens(tools)
            self.journal.keep_toolset(self._toolsets[id(tools)][0], tools)
        return self._toolsets[id(tools)]
