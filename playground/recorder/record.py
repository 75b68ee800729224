"""Matches the calls of a program that is run again with those of a stored run.

A step's id counts the calls and tool calls in the order in which they began, so nothing before a fork's cut
can depend on anything after it.
"""

import asyncio
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from playground.errors import Diverged, EndOfRecord, UsageError
from playground.recorder.apis import APIS
from playground.recorder.journal import Exchange
from playground.recorder.replies import reply_pieces
from playground.recorder.requests import AgentRequest, RequestReader
from playground.runtime.model import Request
from playground.runtime.replay import Record, equal_but_for_secrets, text_difference
from playground.runtime.step_paths import LAST_PATH, governs
from storage.records import Entry, Fork, Message, ModelDetail, Step, Trace, changed

MIN_WAIT_SECONDS, MAX_WAIT_SECONDS = 3.0, 120.0
"""How long a new call waits for the recorded calls of other conversations, before the run has diverged."""
MAX_COMPARED = 50
"""How many recorded calls a request with no exact match is compared with."""
_WORD = re.compile(r"[^\s\"',;{}\[\]()]+")


class NotRecorded(Exception):
    """A memory wants a call that it did not make when the step that it serves was recorded."""


@dataclass(eq=False)
class RecordedCall:
    step: Step
    request: AgentRequest
    exchange: Exchange
    reused: bool = False
    """Whether the record answers it. Otherwise it is made anew."""

    @property
    def order(self) -> int:
        return int(self.step.id)

    @property
    def conversation(self) -> str:
        assert isinstance(self.step.detail, ModelDetail)
        return self.step.detail.conversation


def as_answered(detail: ModelDetail, recorded: ModelDetail) -> ModelDetail:
    """Returns a call's detail with its prompt as it is in this run, and its outcome as it was recorded."""
    outcome = ("model", "wire", "cut_off", "cause", "sampling")
    return changed(detail, **{name: getattr(recorded, name) for name in outcome})


def read_calls(trace: Trace, originals: Iterable[tuple[str, bytes]]) -> list[RecordedCall]:
    """Reads a run's calls back from its stored exchanges, in the order in which they began."""
    reader, steps = RequestReader(), {step.id: step for step in trace.steps if step.kind == "model"}
    calls: dict[str, RecordedCall] = {}
    try:
        for step_id, original in originals:
            exchange = Exchange.load(original)
            api, (base, shared) = APIS[exchange.api], exchange.repeats or ("", 0)
            request = reader.restore(api, exchange.request, calls[base].request if base else None, shared)
            if isinstance(exchange.response, dict):
                reader.remember(request, exchange.response, reply_pieces(api, exchange.response))
            calls[step_id] = RecordedCall(steps[step_id], request, exchange)
        if any(step.output and id not in calls for id, step in steps.items() if "/" not in id):
            raise KeyError
        return sorted(calls.values(), key=lambda call: call.order)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"The stored calls of run {trace.run.id} are missing or damaged.") from None


class AgentRecord(Record):
    """The stored run of an own agent, whose calls are found by their content and not by their paths."""

    exact = False

    def __init__(self, trace: Trace, calls: list[RecordedCall], continues: bool, fork: Fork | None) -> None:
        steps = tuple(step for step in trace.steps if step.id != LAST_PATH)
        super().__init__(replace(trace, steps=steps), continues, fork, trims=True)
        self._cut = int(fork.cut.partition("/")[0]) if fork else None
        self._calls = {call.step.id: call for call in calls}
        last_answered = {call.conversation: call.order for call in calls if call.step.output}
        self._queues: dict[str, deque[RecordedCall]] = {}
        for call in calls:
            call.step = self.steps[call.step.id]
            if self._cut is not None:
                call.reused = call.order < self._cut and bool(call.exchange.status)
            elif continues:  # A failure stands only if the program got past it.
                survived = call.order <= last_answered.get(call.conversation, -1)
                call.reused = survived and bool(call.exchange.status)
            else:
                call.reused = True
            self._queues.setdefault(call.conversation, deque()).append(call)
        self._parallel = len(self._queues) > 1
        self._missing = dict.fromkeys(call for call in calls if call.reused)
        self._any_reused = bool(self._missing)
        self._cut_call = self._calls.get(str(self._cut))
        """The call at the cut, until the program makes it."""
        self._progress = asyncio.Event()
        self._matched: set[str] = set()
        self._reported: set[tuple[str, str]] = set()
        ids = [int(id) for id in self.steps if id.isdecimal()]
        self._user_steps = deque(str(id) for id in sorted(ids) if self.steps[str(id)].kind == "user")
        self.new_ids = itertools.count(max(ids, default=-1) + 1 if self._cut is None else self._cut + 1)

    @property
    def used_up(self) -> bool:
        return not (self._missing or self._user_steps)

    def next_user_step(self) -> str | None:
        """Returns the id of the simulated user's next recorded step, if it keeps it. Raises `Diverged`."""
        step_id = self._user_steps.popleft() if self._user_steps else None
        kept = step_id if step_id and self.keeps_id(step_id) else None
        call = next(iter(self._missing), self._cut_call)
        if call and (not kept or call.order < int(kept)):
            raise self._diverged(call, "the program did not make this call")
        if not (kept or self.continues):
            raise EndOfRecord
        return kept

    def keeps_id(self, step_id: str) -> bool:
        """Whether a recorded step has the same id in the new run, be it reused or not."""
        return step_id in self.steps and (self._cut is None or int(step_id) <= self._cut)

    async def find(self, request: AgentRequest) -> RecordedCall | None:
        """Returns the recorded call that a request repeats, or None if the record has been left behind.

        A call that will be paid for is held until every call that is reused has been made. Raises `Diverged`.
        """
        if self.continues and not (self._missing or self._cut_call or self._cut is None):
            return None
        heads = sorted((queue[0] for queue in self._queues.values()), key=lambda call: call.order)
        exact = next((call for call in heads if _same_content(call.request, request)), None)
        alike = (call for call in heads[:MAX_COMPARED] if not self._other_way(call, request))
        if found := exact or _nearest(alike, request):
            self._take(found)
            if found.reused:
                return found
        ended_by_us = self.trace.run.end_reason not in (None, "agent")
        if not (self.continues or self._missing) and ended_by_us:
            raise EndOfRecord
        if self._missing or not self.continues or (self._cut_call and not exact):
            problem = None if found else self._describe(_nearest(heads[:MAX_COMPARED], request), request)
            if not await self._others_come(with_cut=not exact):
                raise problem or self.unmade() or self._diverged(None, "it makes a call out of turn")
            if not self.continues:
                raise problem if problem and not ended_by_us else EndOfRecord
        return found

    def unmade(self) -> Diverged | None:
        """Returns the error for a program that has ended, or gone on, without a call that it made before."""
        call = next(iter(self._missing), self._cut_call)
        return self._diverged(call, "the program did not make this call") if call else None

    def differences(self, call: RecordedCall, request: AgentRequest) -> Iterator[str]:
        """Says how a request differs from the one that it was matched with. Each difference is said once."""
        pairs = zip(call.request.messages, request.messages, strict=False)
        for number, (before, now) in enumerate(pairs, 1):
            key = before.digest, now.digest
            if key[0] != key[1] and now.role != "tool" and key not in self._reported:
                self._reported.add(key)
                if not equal_but_for_secrets(_text(before), _text(now)):
                    what = "the system prompt" if now.role == "system" else f"message {number} of the prompt"
                    yield text_difference(what, _text(before), _text(now))

    def reused_tool(self, step_id: str) -> Step | None:
        """Returns the recorded tool call whose result stands, whatever the tool gives this time."""
        step = self.steps.get(step_id)
        if not (step and step.kind == "tool") or not self.continues:
            return step
        if not step.output or (self._cut is not None and int(step_id) >= self._cut):
            return None
        return None if self._holds_cut(step) else step

    def reusable(self, step: Step, asked: Request | None, spare: bool) -> Step | None:
        """Returns the outcome of a memory's or the user's call. The program's own go through `find`."""
        if step.kind == "user":
            said = self.steps.get(step.id)
            before_cut = self._cut is None or int(step.id) < self._cut
            return said if said and before_cut and (said.output or not self.continues) else None
        served, inside, _ = step.id.partition("/")
        if not inside or served not in self._matched or (self._fork and governs(self._fork, step.id)):
            return None
        recorded = self.steps.get(step.id)
        if recorded and recorded.output and (recorded.kind, recorded.name) == (step.kind, step.name):
            if isinstance(step.detail, ModelDetail) and isinstance(made := recorded.detail, ModelDetail):
                return replace(recorded, detail=as_answered(step.detail, made))
            return recorded
        if self._calls[served].reused:
            raise NotRecorded
        return None

    def match(self, step: Step, asked: Request | None = None) -> Step | None:
        return None

    def inside(self, step: Step) -> tuple[list[Step], list[Entry]]:
        return [], []

    def _take(self, call: RecordedCall) -> None:
        self._queues[call.conversation].popleft()
        if not self._queues[call.conversation]:
            del self._queues[call.conversation]
        self._missing.pop(call, None)
        self._cut_call = None if call is self._cut_call else self._cut_call
        if self.keeps_id(call.step.id):
            self._matched.add(call.step.id)
        self._progress.set()
        self._progress = asyncio.Event()

    async def _others_come(self, with_cut: bool) -> bool:
        """Waits for the calls that must come first, for about as long as they took before."""
        while call := next(iter(self._missing), self._cut_call if with_cut else None):
            if not self._parallel:
                return False
            earlier = (c.step.ended or 0 for c in self._calls.values() if c.order < call.order)
            gap = (call.step.started or 0) - max(earlier, default=call.step.started or 0)
            progress = self._progress
            with suppress(TimeoutError):
                async with asyncio.timeout(min(MIN_WAIT_SECONDS + 2 * max(gap, 0), MAX_WAIT_SECONDS)):
                    await progress.wait()
            if not progress.is_set():
                return False
        return self.continues or self._parallel

    def _other_way(self, call: RecordedCall, request: AgentRequest) -> str:
        """Says how a request has gone another way than a recorded one, or returns empty text."""
        before = call.request
        if call is self._cut_call and not self._any_reused:
            return ""
        if before.api is not request.api:
            return f"it went to {before.api.path}, and now goes to {request.api.path}"
        for number, (old, new) in enumerate(zip(before.messages, request.messages, strict=False), 1):
            if old.role != new.role:
                return f"message {number} of the prompt had the role {old.role}, and now has {new.role}"
            if old.calls != new.calls and (was := _names(old.calls)) != (now := _names(new.calls)):
                return f"message {number} of the prompt called {was}, and now calls {now}"
        if len(before.messages) != len(request.messages):
            return f"the prompt had {len(before.messages)} messages, and now has {len(request.messages)}"
        if (call.reused or self._missing) and (was := _names(before.tools)) != (now := _names(request.tools)):
            return f"the tools on offer were {was}, and are now {now}"
        return ""

    def _describe(self, nearest: RecordedCall | None, request: AgentRequest) -> Diverged:
        if nearest and (nearest.reused or nearest is self._cut_call):
            return self._diverged(nearest, self._other_way(nearest, request))
        return self.unmade() or self._diverged(None, "the program makes a further call")

    def _diverged(self, call: RecordedCall | None, what: str) -> Diverged:
        opening = "The run no longer follows its record" if self.continues else "The replay diverged"
        last = max((step.number for step in self.steps.values()), default=0)
        where = f"at step {call.step.number}" if call else f"after step {last}" if last else "at its start"
        return Diverged(f"{opening} {where}: {what}.")

    def _holds_cut(self, tool: Step) -> bool:
        """Whether the cut lies in a conversation that began and went on while this tool was running."""
        cut = str(self._cut)
        at = self._calls.get(cut) or next((c for c in self._calls.values() if cut in c.exchange.tools), None)
        if not at:
            return False
        began = next(call for call in self._calls.values() if call.conversation == at.conversation)
        return int(tool.id) < began.order and (at.step.started or 0) < (tool.ended or 0)


def _names(named: Iterable[object]) -> str:
    return ", ".join(sorted(getattr(one, "name", "") for one in named)) or "none"


def _text(message: Message) -> str:
    return " ".join([message.content, *(f"{call.name}({call.arguments})" for call in message.calls)])


def _words(message: Message | None) -> list[str]:
    return [*_WORD.findall(_text(message)), message.call_id] if message else []


def _same_content(before: AgentRequest, now: AgentRequest) -> bool:
    same_prompt = before.messages[-1:] == now.messages[-1:] and before.messages == now.messages
    return same_prompt and before.api is now.api and _names(before.tools) == _names(now.tools)


def _nearest(calls: Iterable[RecordedCall], request: AgentRequest) -> RecordedCall | None:
    """Returns the call that differs from a request in the fewest words, and of equals the first."""

    def distance(call: RecordedCall) -> int:
        words: Counter[str] = Counter()
        for pair in itertools.zip_longest(call.request.messages, request.messages):
            if pair[0] != pair[1]:
                words.update(_words(pair[0]))
                words.subtract(_words(pair[1]))
        return sum(map(abs, words.values()))

    found = list(calls)
    return min(found, key=distance) if len(found) > 1 else next(iter(found), None)
