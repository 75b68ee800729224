"""One run of the user's program, from its start to its answer."""

import asyncio
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from playground.analysis.history import task_index
from playground.errors import ON_REQUEST, AgentFailure, Diverged, EndOfRecord, RunEnded
from playground.parsing import react
from playground.recorder import server
from playground.recorder.calls import Call
from playground.recorder.journal import RecorderJournal
from playground.recorder.program import Process, takes_task
from playground.recorder.proxy import Proxy
from playground.recorder.requests import AgentRequest
from playground.recorder.routes import Routes
from playground.runtime.agent import Agent
from playground.runtime.context import Context
from playground.runtime.journal import Journal
from playground.runtime.simulated_user import UserTurns
from playground.runtime.spec import MAX_TASK_CHARACTERS
from playground.runtime.step_paths import LAST_PATH
from storage.records import Message, NoteDetail, ProgramExit, Run, Step, TurnStart, storable

POLL_SECONDS = 0.05
QUIET_SECONDS = 1.0
"""How long a program must have made no call, after a reply, before it is sent the next turn."""
MAX_SILENCE_SECONDS = 60.0
"""After so long with no call, the run says what it is waiting for, and a next turn is sent anyway."""


class Interrupted(RunEnded):
    """The person ended a traced program with Ctrl-C, which is no fault of the agent."""

    status = "stopped"
    end_reason = "request"


@dataclass
class Session:
    """The settings of one run of a program. `run` is the whole of its job."""

    row: Run
    arguments: Sequence[str]
    turns: UserTurns
    routes: Routes
    redirected: bool
    """Whether one of our models answers its calls."""
    trims: Callable[[str], bool]
    answer_from_stdout: bool = False
    terminal: bool = False
    """Whether it has our own standard streams and no task."""
    paced: bool = True
    """Whether each turn waits for the answer to the one before."""
    _sent: int = field(default=0, init=False)
    _answered: Call | None = field(default=None, init=False)
    """The last reply from before the latest turn was sent."""
    _starts: list[TurnStart] = field(default_factory=list, init=False)
    _unheard: bool = field(default=False, init=False)
    """Whether the simulated user had more to say after the program had ended."""
    _silent: bool = field(default=False, init=False)

    async def run(self, journal: Journal, agent: Agent[Context]) -> str:
        """Runs the program and returns its answer. However this ends, the program has ended too."""
        assert isinstance(journal, RecorderJournal)
        process, proxy = (
            Process(self.terminal),
            Proxy(journal, agent, self.routes, self.redirected, self.trims),
        )
        proxy.on_first = lambda request, model: self._describe_run(journal, request, model)
        journal.failure = asyncio.get_running_loop().create_future()
        by_itself = False
        await proxy.upstream.prepare()
        async with server.serve(proxy.handle) as port:
            try:
                await self._start(process, port, journal)
                while not (process.exited.done() or proxy.ended.done() or journal.failure.done()):
                    await self._tend(process, proxy)
                    events: list[asyncio.Future[Any]] = [process.exited, proxy.ended]
                    await asyncio.wait(events, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                by_itself = process.exited.done()
                if proxy.ended.done() and not by_itself:
                    await process.end()
                await proxy.finish_calls()
                if self.turns.user and process.status == 0 and not proxy.ended.done():
                    # The program may have left by itself just when the user was done.
                    self._unheard = self._has_replied(proxy) and bool(await self._next_turn(proxy))
            finally:
                await _to_the_end(asyncio.ensure_future(self._close(process, proxy, by_itself)))
        for failure in (journal.failure, proxy.ended):
            if failure.done():
                raise failure.result()
        return self._answer(process, proxy)

    async def _start(self, process: Process, port: int, journal: Journal) -> None:
        environment = self.routes.environment(port, self.redirected, bool(journal.record), journal.replaying)
        try:
            await process.start(self.arguments, self.turns.given[-1] or "", environment)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise RunEnded(f"Cannot start the agent's program {self.arguments[0]!r}: {reason}.") from None

    async def _tend(self, process: Process, proxy: Proxy) -> None:
        """Sends the program its next turn when it is ready, and says so if it has gone silent."""
        quiet = 0 if proxy.busy else time.monotonic() - proxy.active_at
        record, last = proxy.record, proxy.last_reply
        if not self.turns.over:
            ready = last and self._has_replied(proxy) and not last.asks_for_tools and quiet >= QUIET_SECONDS
            if not (self._sent and self.paced) or ready or quiet >= MAX_SILENCE_SECONDS:
                await self._send_turn(process, proxy)
                self._answered, proxy.active_at = last, time.monotonic()
        if self._silent != (silent := quiet >= MAX_SILENCE_SECONDS and not self.terminal):
            self._silent = silent
            said = f"The program has made no model call for {MAX_SILENCE_SECONDS:g} seconds. Stop ends it."
            proxy.journal.keep_columns(activity=said if silent else None)
        source_was_ended = record and record.trace.run.status in ("stopped", "interrupted")
        if record and not record.continues and source_was_ended and record.used_up and not proxy.busy:
            raise EndOfRecord

    def _has_replied(self, proxy: Proxy) -> bool:
        return proxy.last_reply is not self._answered

    async def _send_turn(self, process: Process, proxy: Proxy) -> None:
        if self.turns.user and self._sent and not self._has_replied(proxy):
            raise RunEnded(
                f"The program gave no reply to turn {self._sent} in {MAX_SILENCE_SECONDS:g} seconds. "
                "To talk to a simulated user, it must read its standard input a line at a time."
            )
        turn = await self._next_turn(proxy)
        if turn and not takes_task(self.arguments):
            several = self.turns.user or len(self.turns.given) > 1
            process.send(" ".join(turn.splitlines()) if several else turn)
        self._sent += bool(turn)
        if self.turns.over:
            process.close_input()

    async def _next_turn(self, proxy: Proxy) -> str | None:
        """Returns what the user says next. A simulated one hears the last reply, not what is printed."""
        journal, last = proxy.journal, proxy.last_reply and proxy.last_reply.step
        text = last.output.content if last and last.output else ""
        reply = (react.outline(text).answer or text) if self._sent else None
        turn = await self.turns.next(journal, proxy.user_step_id, reply)
        if turn and self.turns.user:
            self._starts.append(TurnStart(storable(turn), journal.next_id, storable(reply or "")))
            journal.keep_columns(turns=tuple(self._starts))
        return turn

    def _describe_run(self, journal: RecorderJournal, request: AgentRequest, model: str) -> None:
        """Stores what only the first request tells: the model, and the task of a program that takes none."""
        if model and not journal.record:
            journal.keep_columns(model=model)
        index = task_index(request.messages) if self.terminal else None
        if index is not None and (task := request.messages[index].content.strip()[:MAX_TASK_CHARACTERS]):
            journal.keep_columns(task=task, spec=self.row.spec | {"task": task})

    async def _close(self, process: Process, proxy: Proxy, by_itself: bool) -> None:
        journal = proxy.journal
        try:
            await process.end()
        finally:
            await proxy.close("done" if by_itself and not process.status else "stopped")
        if process.status is not None:
            status = process.status if by_itself else None
            name = f"The program {_ending(status)}"
            output = Message(
                "tool", process.stdout + (process.stderr and ProgramExit.STDERR + process.stderr)
            )
            detail = NoteDetail(picture=LAST_PATH, exit=ProgramExit(status, bool(process.stderr)))
            now = time.time()
            journal.begin(
                Step(LAST_PATH, None, name, detail, status="done", started=now, ended=now, output=output)
            )
        if not by_itself and not proxy.ended.done():
            journal.last_words = process.last_words()
        journal.commit()

    def _answer(self, process: Process, proxy: Proxy) -> str:
        last, words = proxy.last and proxy.last.step, process.last_words()
        fault = f" Its last model call failed. {last.error}" if last and last.error else ""
        if (record := proxy.record) and (unmade := record.unmade()):
            raise Diverged(f"{unmade} It {_ending(process.status)}.{words}")
        if self.terminal and process.status in (-signal.SIGINT, 128 + signal.SIGINT):
            raise Interrupted(ON_REQUEST)
        if process.status:
            crashed = AgentFailure if proxy.first else RunEnded
            raise crashed(f"The program {_ending(process.status)}.{fault}{words}")
        if not proxy.first:
            raise RunEnded(
                "The program made no model call that the recorder saw. Its client must take its address from "
                f"OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and not from its code.{words}"
            )
        if (
            not (reply := proxy.last_reply and proxy.last_reply.step and proxy.last_reply.step.output)
            or fault
        ):
            if self.answer_from_stdout:
                proxy.journal.offers[0] = process.stdout, None
            raise AgentFailure(f"The program ended with no reply from its model.{fault}{words}")
        if self.turns.user and (self._unheard or not self.turns.over):
            raise AgentFailure(f"The program ended after turn {self._sent}, before the user was done.{words}")
        if self.paced and not self.turns.over and (given := len(self.turns.given)) > 1:
            raise AgentFailure(f"The program ended after {self._sent} of its {given} turns.{words}")
        if self.answer_from_stdout:
            return process.stdout
        return reply.content.strip() or "\n".join(call.arguments for call in reply.calls)


def _ending(status: int | None) -> str:
    if status is None:
        return "was stopped"
    return f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"


async def _to_the_end(work: asyncio.Future[None]) -> None:
    """Awaits work that Stop or the time limit must not cut short."""
    while not work.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(work)
    work.result()
