"""The bill: what each part of the prompts and replies cost, over one run or many.

A message is charged for every prompt that carried it. Each call spreads its own reported tokens and cost over
what it sent, so the items add up to the reported totals.
"""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Literal, TypeVar

from playground.analysis.budget import Prompt, TokenSums, prompts
from playground.analysis.cache import CacheWatch, Cause
from playground.formatting import PATCHED_FILE, one_line
from playground.models import token_counts
from playground.models.prices import Charges, Price, prompt_split
from playground.parsing.loose_json import parsed
from playground.runtime.limits import Totals
from storage.records import Entry, Message, Run, Step, ToolCall, ToolDetail, Trace, Usage, digest, storable

Part = Literal["system", "tools", "user", "replies", "results", "summaries", "unrecorded", "output"]
PART_NAMES: dict[Part, str] = {
    "system": "System prompt",
    "tools": "Tool schemas",
    "user": "User",
    "replies": "Earlier replies",
    "results": "Tool results",
    "summaries": "Summaries and notes",
    "unrecorded": "Unrecorded",
    "output": "Output",
}
Key = tuple[Part, str, str]
"""A part, a tool or the like, and a file or argument. The last two may be empty."""
K = TypeVar("K")
PriceOf = Callable[[Run, Step], Price | None]
SUBJECT_CHARACTERS = 120
MIN_DISTINCTIVE = 200
"""Two results of so many tokens that are equal are one thing fetched twice, even by different calls."""
_SUBJECTS = ("file_path", "absolute_path", "path", "file", "filename", "url", "command", "cmd", "query")
_SEARCHES = ("pattern", "command", "cmd")
"""These come ahead of a `path`, unless that is all that they act on, as in an editor's `view`."""
_BY_TOKEN = Price(input=1, output=1)


@dataclass
class Item:
    """What one thing cost over all the calls that sent or wrote it."""

    tokens: float = 0
    cost: float = 0
    times: int = 0
    """How often it was sent or written."""
    run: str = ""
    step: int = 0
    """Where the largest of its charges came from."""
    largest: float = -1

    def add(self, tokens: float, cost: float, times: int, run: str, step: int) -> None:
        self.tokens, self.cost, self.times = self.tokens + tokens, self.cost + cost, self.times + times
        if tokens > self.largest:
            self.largest, self.run, self.step = tokens, run, step


@dataclass
class Repeat:
    """A result that a conversation fetched again. The figures are those of all but the first."""

    run: str
    steps: list[int]
    tool: str
    subject: str
    tokens: float = 0
    cost: float = 0


@dataclass(frozen=True)
class CacheLoss:
    run: str
    step: int
    tokens: int
    cost: float | None
    """What they cost above the price of reading them from the cache."""
    cause: Cause
    reason: str


@dataclass
class Bill:
    runs: int = 0
    totals: Totals = field(default_factory=Totals)
    items: dict[Key, Item] = field(default_factory=lambda: defaultdict(Item))
    """Their tokens are whole numbers."""
    tokens_by_kind: list[int] = field(default_factory=lambda: [0] * len(Charges._fields))
    cost_by_kind: list[float] = field(default_factory=lambda: [0.0] * len(Charges._fields))
    """Both are in the order of `Charges`."""
    models: set[str] = field(default_factory=set)
    used_tools: set[str] = field(default_factory=set)
    repeats: list[Repeat] = field(default_factory=list)
    cache_losses: list[CacheLoss] = field(default_factory=list)
    unpriced: Counter[str] = field(default_factory=Counter)
    unrated: Counter[str] = field(default_factory=Counter)
    """By model, the calls with no cost, and those with a reported cost but no rates to split it by."""
    unpriced_tokens: int = 0
    shared_calls: int = 0
    """Calls that a run reused or copied from another on the bill, and that count only there."""

    @property
    def unused_tools(self) -> dict[str, Item]:
        """The schemas that were sent, and that no reply ever called."""
        schemas = ((name, item) for (part, name, _), item in self.items.items() if part == "tools")
        return {name: item for name, item in schemas if name not in self.used_tools}


def bill(traces: Iterable[Trace], price_of: PriceOf, name_of: Callable[[Run, Step], str]) -> Bill:
    """Adds up runs, which must come oldest first within each thread, and thread by thread.

    `name_of` gives the name under which a call's model could be given a price.
    """
    found, watch, thread, seen = Bill(), CacheWatch(), "", set[str]()
    logged: dict[object, str] = {}
    for trace in traces:
        run = trace.run
        watch, thread = watch if run.thread_id == thread else CacheWatch(), run.thread_id
        watch.start_run(trace.toolsets)
        ledger = _RunLedger(found, trace)
        for call in prompts(trace):
            step, loss = call.step, watch.loss(call)
            # The log of a resumed or forked session can begin with a copy of another's.
            same = run.logged and step.ended and step.usage and (step.id, step.ended, call.tokens)
            is_copy = same and logged.setdefault(same, run.id) != run.id
            if is_copy or (step.reused and run.parent_id in seen):
                found.shared_calls += 1
                continue
            found.totals.add(step)
            if not (usage := step.usage):
                continue
            price = price_of(run, step) if usage.cost else None
            ledger.add_call(call, usage, price)
            if usage.cost is None:
                found.unpriced_tokens += usage.input_tokens + usage.output_tokens
            found.models.add(name := name_of(run, step))
            if name and (usage.cost is None or (usage.cost and not price)):
                (found.unrated if usage.cost else found.unpriced)[name] += 1
            if loss:
                cost = _cost_of_loss(usage, loss.tokens, price) if price else None
                found.cache_losses.append(
                    CacheLoss(run.id, step.number, loss.tokens, cost, loss.cause, loss.reason)
                )
        ledger.close()
        found.runs += 1
        seen.add(run.id)
    _round_tokens(found)
    return found


def _cost_of_loss(usage: Usage, lost: int, price: Price) -> float:
    cached, written, _ = prompt_split(usage)
    left = max(written - lost, 0)
    kept = Usage(
        *(usage.input_tokens, usage.output_tokens, cached + lost),
        cache_write_tokens=left,
        hour_cache_tokens=usage.hour_cache_tokens,
    )
    return (usage.cost or 0) * max(1 - price.cost(kept) / (price.cost(usage) or 1), 0)


def _round_tokens(found: Bill) -> None:
    """Rounds the running total rather than each item, so that the items still add up."""
    found.items = dict(sorted(found.items.items(), key=lambda pair: pair[0]))
    ends = pairwise([0, *map(round, accumulate(item.tokens for item in found.items.values()))])
    for item, (start, end) in zip(found.items.values(), list(ends), strict=True):
        item.tokens = end - start


def subject_of(arguments: str) -> str:
    """Returns the file or the argument that best says what a call was about."""
    given = parsed(arguments)
    if isinstance(given, dict):
        worded = [name for name in _SEARCHES if name == "pattern" or " " in str(given.get(name))]
        values = [*(given.get(name) for name in (*worded, *_SUBJECTS)), *given.values()]
        given = next((value for value in values if value and isinstance(value, str | list)), given or "")
    if isinstance(given, list) and all(isinstance(word, str) for word in given):
        given = " ".join(given[2:] if given[1:2] in (["-c"], ["-lc"]) else given)
    text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    text = storable(", ".join(file for _, file in PATCHED_FILE.findall(text)) or text)
    if len(text) > SUBJECT_CHARACTERS and len(text.split(maxsplit=1)) == 1:  # A path ends with what matters.
        return f"…{text[1 - SUBJECT_CHARACTERS :]}"
    return one_line(text, SUBJECT_CHARACTERS)


class _Meter:
    """The cost of a prompt up to any of its tokens. A prompt is read from the cache first, and in order."""

    def __init__(self, usage: Usage, charges: Charges) -> None:
        self.ends = list(accumulate(prompt_split(usage)))
        self._stretches = list(zip([0, *self.ends], self.ends, charges, strict=False))

    def cost(self, start: float, end: float) -> float:
        return sum(
            charge * max(min(end, b) - max(start, a), 0) / (b - a)
            for a, b, charge in self._stretches
            if b > a
        )


class _Carried:
    """What the messages of one conversation have been charged.

    A range of messages is charged at its two ends, so a prompt takes a few steps however long it is.
    """

    def __init__(self, sums: TokenSums) -> None:
        self.sums = sums
        self._changes = [[0.0] * (len(sums.history) + 1) for _ in range(3)]
        """From each position on: the billed tokens and the cost for each counted token, and the prompts."""
        self._single: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
        self._first_sent: dict[int, int] = {}
        self._reached = 0

    def charge(self, call: Prompt, meter: _Meter, start: float, spread: float) -> None:
        """Charges a call's messages, which begin at token `start` and take `spread` for each counted one."""
        before, share = self.sums.before, call.scale / spread if spread else 0
        for first, last in call.detail.sent:
            if first < 0:
                self._first_sent.setdefault(first, call.step.number)
                pieces = [(first, first + 1)]
            else:
                self._first_sent |= dict.fromkeys(
                    range(max(first, self._reached), last + 1), call.step.number
                )
                self._reached = max(self._reached, last + 1)
                # A message in which the rate changes is a piece of its own.
                tokens = (before[first] + (end - start) / (spread or 1) for end in meter.ends[:2])
                split = (bisect_right(before, at, first, last + 1) - 1 for at in tokens)
                cuts = {first, last + 1, *(p + after for p in split if p >= first for after in (0, 1))}
                pieces = list(pairwise(sorted(cuts)))
            for a, b in pieces:
                size = self.sums.total(((a, b - 1),))
                cost = meter.cost(start, start + size * spread) * share
                start += size * spread
                if a < 0:
                    for kind, amount in enumerate((size * call.scale, cost, 1)):
                        self._single[a][kind] += amount
                    continue
                for changes, rate in zip(self._changes, (call.scale, cost / (size or 1), 1), strict=True):
                    changes[a] += rate
                    changes[b] -= rate

    def charged(self) -> Iterator[tuple[Entry, float, float, int, int]]:
        """Yields each message that was sent, with its tokens, cost, prompts and the step that it leads to."""
        rates = zip(self.sums.history, *map(accumulate, self._changes), strict=False)
        rows = [(entry, entry.tokens * scale, entry.tokens * rate, n) for entry, scale, rate, n in rates]
        rows += [(self.sums.entry(position), a, b, n) for position, (a, b, n) in self._single.items()]
        for entry, tokens, cost, times in rows:
            if times:
                step = entry.step or self._first_sent.get(entry.position, 0)
                yield entry, max(tokens, 0), max(cost, 0), round(times), step


class _RunLedger:
    """Enters the calls of one run in a bill."""

    def __init__(self, found: Bill, trace: Trace) -> None:
        self._bill, self._trace, self._id = found, trace, trace.run.id
        self._carried: dict[str, _Carried] = {}
        self._toolsets: dict[str, Item] = defaultdict(Item)
        self._tool_steps = {
            step.number: ToolCall(step.name, step.detail.arguments)
            for step in trace.steps
            if isinstance(step.detail, ToolDetail)
        }
        said = [*(entry.message for entry in trace.entries), *(s.output for s in trace.steps if s.output)]
        calls = [*(call for message in said for call in message.calls), *self._tool_steps.values()]
        self._calls = {call.id: call for call in calls if call.id}
        found.used_tools |= {call.name for call in calls}

    def add_call(self, call: Prompt, usage: Usage, price: Price | None) -> None:
        found, detail, number = self._bill, call.detail, call.step.number
        if not (total := sum(charges := (price or _BY_TOKEN).charges(usage))):
            total = sum(charges := _BY_TOKEN.charges(usage))
        factor = (usage.cost or 0) / total if total else 0
        charges = (
            Charges(*(charge * factor for charge in charges)) if total else Charges(0, 0, 0, usage.cost or 0)
        )
        for kind, tokens in enumerate((*prompt_split(usage), usage.output_tokens)):
            found.tokens_by_kind[kind] += tokens
            found.cost_by_kind[kind] += charges[kind]
        self._add_output(call.step, usage, charges.output)

        # What is unrecorded beyond the opening could be anywhere, so it is spread over the rest.
        meter, rest = _Meter(usage, charges), call.tokens - call.opening
        spread = rest / call.recorded if call.recorded else 0
        share = call.scale / spread if spread else 0
        if call.unrecorded:
            cost = meter.cost(0, call.opening) + meter.cost(call.opening, call.tokens) * (1 - share)
            found.items["unrecorded", "", ""].add(call.unrecorded, cost, 1, self._id, number)
        start = call.opening + detail.tool_tokens * spread
        if detail.tool_tokens:
            cost = meter.cost(call.opening, start) * share
            tools = self._toolsets[detail.toolset or ""]
            tools.add(detail.tool_tokens * call.scale, cost, 1, self._id, number)
        if detail.conversation not in self._carried:
            self._carried[detail.conversation] = _Carried(call.sums)
        self._carried[detail.conversation].charge(call, meter, start, spread)

    def _add_output(self, step: Step, usage: Usage, cost: float) -> None:
        reply, total = step.output or Message("assistant"), usage.output_tokens
        weights = _weights(reply)
        if usage.reasoning_tokens is None and reply.reasoning:
            weights["Reasoning", ""] = len(reply.reasoning)
        thought = min((usage.reasoning_tokens or 0) / total, 1) if total else 0
        shares = {key: share * (1 - thought) for key, share in _shares(weights).items()}
        for key, share in (*shares.items(), (("Reasoning", ""), thought)):
            if share and (total or cost):
                self._bill.items["output", *key].add(total * share, cost * share, 1, self._id, step.number)

    def close(self) -> None:
        """Moves what each message and each set of tools was charged to the bill's items."""
        items = self._bill.items
        for name, paid in self._toolsets.items():
            schemas = self._trace.toolsets.get(name, ())
            weights = {tool.name: token_counts.tool_tokens((tool,)) for tool in schemas}
            shares: dict[Key, float] = {("tools", n, ""): s for n, s in _shares(weights).items()}
            for key, share in (shares or {("system", "", ""): 1}).items():
                items[key].add(paid.tokens * share, paid.cost * share, paid.times, self._id, paid.step)
        repeats: dict[tuple[str, int], Repeat] = {}
        for carried in self._carried.values():
            first_fetched: dict[str, int] = {}
            for entry, tokens, cost, times, step in carried.charged():
                for key, share in self._keys(entry, carried.sums).items():
                    items[key].add(tokens * share, cost * share, times, self._id, step)
                if entry.part != "result" or not (call := self._tool_steps.get(entry.step or 0)):
                    continue
                asked = [] if entry.tokens >= MIN_DISTINCTIVE else [call.name, parsed(call.arguments)]
                same = digest(entry.message.content, *asked)
                if (first := first_fetched.setdefault(same, step)) != step:
                    made = self._tool_steps[first]
                    new = Repeat(self._id, [first], made.name, subject_of(made.arguments))
                    repeat = repeats.setdefault((same, first), new)
                    repeat.steps.append(step)
                    repeat.tokens, repeat.cost = repeat.tokens + tokens, repeat.cost + cost
        for repeat in repeats.values():
            repeat.steps = sorted(set(repeat.steps))  # Branches of a conversation carry the same results.
            self._bill.repeats.append(repeat)

    def _keys(self, entry: Entry, sums: TokenSums) -> dict[Key, float]:
        """Returns the items that a message is charged to, each with its share."""
        message = entry.message
        if entry.part in ("system", "example"):
            return {("system", "Worked examples" * (entry.part == "example"), ""): 1}
        if entry.part in ("summary", "memory"):
            return {("summaries", "Summaries" if entry.part == "summary" else "Notes", ""): 1}
        if entry.part == "result":
            whole = sums.entry(entry.replaces[0][0]) if entry.replaces else entry
            call = self._tool_steps.get(whole.step or 0) or self._calls.get(message.call_id)
            name, subject = (call.name, subject_of(call.arguments)) if call else (message.tool, "")
            return {("results", name or "Unknown tool", subject): 1}
        if message.role == "assistant":
            return {("replies", *key): share for key, share in _shares(_weights(message)).items()}
        return {("user", one_line(message.content, SUBJECT_CHARACTERS), ""): 1}


def _weights(reply: Message) -> dict[tuple[str, str], int]:
    """Splits a reply between its text and its calls, by their lengths."""
    weights: dict[tuple[str, str], int] = defaultdict(int)
    if reply.content or not reply.calls:
        weights["Text", ""] = len(reply.content) or 1
    for call in reply.calls:
        weights[call.name, subject_of(call.arguments)] += len(call.name + call.arguments) or 1
    return weights


def _shares(weights: dict[K, int]) -> dict[K, float]:
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items() if total}
