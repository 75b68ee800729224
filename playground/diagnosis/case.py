"""A run laid out for the rules: its model calls, the tool calls that each made, and what each could see."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

from playground.diagnosis.terms import (
    Sum,
    Term,
    Value,
    arguments_of,
    bare,
    is_prose,
    numbers_in,
    stated_sums,
    terms_in,
    values_in,
)
from playground.formatting import call_text, one_line
from playground.parsing import react
from playground.scoring.answers import split_answer
from playground.service.registry import BUILT_IN_TOOLS
from storage.findings import Evidence
from storage.records import Entry, Message, ModelDetail, Step, ToolCall, ToolDetail, Trace


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


READS = _words(
    "browse calculate calculator check count describe fetch find get glob grep inspect list load look lookup "
    "open query read retrieve search show view"
)
RUNS = _words("bash cmd command exec execute interpreter python repl run shell terminal")
"""Their output is that of a program, whose errors may be just what the agent wanted to see."""
ADDS = _words("add append book buy charge create insert pay post publish refund send")
"""A second call has its effect a second time."""
WAITS = _words("poll sleep status wait")
SETTINGS = _words(
    "query limit page offset count max min top num timeout pattern line lines range size length depth width "
    "height index seed temperature threshold lat lon lng latitude longitude coordinate coordinates x y "
    "command cmd code script sql content text str string"
)
"""In the names of parameters whose values a model is free to choose."""
MAX_ERROR_LENGTH = 2000
"""A longer text that starts like an error is more often a log that was asked for."""
_ERROR = re.compile(
    r"\W{0,3}(?:(?:tool[ _]?(?:use|call|execution)?[ _]?)?(?:error|exception|failed|failure|fatal)"
    r"(?: code)?(?::? \d{3})?(?:[:!>\]]| - |\Z)|(?-i:[\w.]{0,60}[a-z](?:Error|Exception))[:(]"
    r"|error (?:while|when|during|(?:call|execut|fetch|invok|process|read|runn)ing)\b"
    r"|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|(?:failed|unable) to \w"
    r"|traceback \(most recent call last\))",
    re.I,
)


@lru_cache(maxsize=1024)
def words_of(name: str) -> frozenset[str]:
    """Of a tool or a parameter, whether in snake, camel or kebab case."""
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))


def error_in(result: str) -> str:
    """The error that a result reports in place of raising it."""
    if len(result) > MAX_ERROR_LENGTH:
        return ""
    if not result.startswith("{"):
        return result if _ERROR.match(result) else ""
    try:
        fields = {name.lower(): value for name, value in json.loads(result).items()}
    except (ValueError, RecursionError):
        return result if re.match(r"\{'(?:error': ['\"{]\S|status': 'error')", result) else ""
    error = fields.get("error")
    signs = (
        bool(error) and not isinstance(error, float),
        any(name.endswith("status") and str(value).lower() == "error" for name, value in fields.items()),
        fields.get("success") is False or fields.get("ok") is False,
        fields.get("iserror") is True or fields.get("is_error") is True,
    )
    texts = (error.get("message") if isinstance(error, dict) else error, fields.get("message"), result)
    return next(text for text in texts if text and isinstance(text, str)) if any(signs) else ""


ASIDES = {"judge", "value", "choice", "importance", "reflection", "review"}
"""Calls that comment on the work and do none of it."""
MAX_REPLY_LENGTH = 20_000
MAX_EVIDENCE_LENGTH = 160
RECENT_MESSAGES, NUMBERS_OF_EACH = 40, 60
_EMPTY = re.compile(
    r"\[\]|\{\}|null|none|(?:nothing (?:was|is)|no (?:rows|results?|match|output|such|records?)|not found"
    r"|unknown|the (?:file|workspace) is empty|the code ran and printed nothing)[^\n]{0,120}|",
    re.I,
)
_NOTHING = ("", "null", "none", "{}")


@dataclass(eq=False)
class Action:
    """A tool call that came back."""

    step: Step
    arguments: str
    result: str
    imported: bool

    @cached_property
    def given(self) -> dict[str, str]:
        return arguments_of(self.arguments)

    @cached_property
    def values(self) -> list[Value]:
        return values_in("; ".join(self.given.values())[:MAX_REPLY_LENGTH])

    @property
    def text(self) -> str:
        return one_line(call_text(ToolCall(self.step.name, self.arguments)), 80)

    @property
    def mark(self) -> str:
        """What stands for it in the reply that made it."""
        return next(iter(self.given.values()), self.step.name)

    def named(self, words: frozenset[str]) -> bool:
        return not words.isdisjoint(words_of(self.step.name))

    @cached_property
    def error(self) -> str:
        """From its status, or else from its text."""
        return self.step.error or ("" if self.named(RUNS) else error_in(self.result))

    @cached_property
    def failed(self) -> bool:
        """Other programs' tools return nothing when all went well, unless they look something up."""
        silent = self.imported and not self.named(READS) and self.result.lower() in _NOTHING
        return bool(self.error) or (not silent and bool(_EMPTY.fullmatch(self.result)))

    @property
    def changed(self) -> bool:
        """Whether it may have had an effect. One that takes only prose and returns nothing is a note."""
        note = not self.result and all(map(is_prose, self.given.values()))
        return bool(self.given) and not (self.failed or self.named(READS) or self.computed or note)

    @property
    def computed(self) -> bool:
        """Whether the model's own expression or program decided the result."""
        if not self.imported and (tool := BUILT_IN_TOOLS.get(self.step.name)) and tool.runs_code:
            return not self.step.error and len(self.result) <= MAX_EVIDENCE_LENGTH
        sums = any(isinstance(value.term, float) for value in self.values)
        return sums and bool(re.fullmatch(r"-?[\d.,e+]{1,40}", self.result))


class Chat:
    """One conversation, indexed so that a question about a prompt costs its ranges and not its length."""

    def __init__(self, entries: list[Entry], terms: Callable[[str], frozenset[Term]]) -> None:
        self.at = {entry.position: entry for entry in entries}
        said = sorted((entry for entry in entries if entry.position >= 0), key=lambda entry: entry.position)
        self.said = [entry for entry in said if entry.part != "example"]
        self.examples = [entry for entry in said if entry.part == "example"]
        self.tasks = [entry for entry in said if entry.part == "task"]
        self.has_system = bool(said) and said[0].part == "system"
        self.calls: list[Call] = []
        self._terms = terms

    def terms(self, entry: Entry) -> frozenset[Term]:
        return self._terms(bare(text_of(entry.message)))

    @cached_property
    def places(self) -> dict[Term, list[int]]:
        found = defaultdict(list)
        for entry in self.said:
            for term in self.terms(entry):
                found[term].append(entry.position)
        return found


@dataclass(eq=False)
class Call:
    """A model call."""

    step: Step
    detail: ModelDetail
    chat: Chat
    works: bool
    role: str
    """Our strategies' name for it. Empty in an imported run, where a span's name can mean anything."""
    actions: list[Action] = field(default_factory=list)
    following: "Call | None" = None
    """The first call to be offered its reply."""

    @property
    def number(self) -> int:
        return self.step.number

    @property
    def end(self) -> int:
        return max((last for _, last in self.detail.offered), default=-1)

    @property
    def reply(self) -> str:
        return self.step.output.content[-MAX_REPLY_LENGTH:] if self.step.output else ""

    @cached_property
    def said(self) -> str:
        """The reply, less what it made up after an action."""
        made_up = self.actions and react.find_observation(self.reply)
        return self.reply[: made_up.start] if made_up else self.reply

    @cached_property
    def answer(self) -> str:
        """Empty if it acted, or could not be used."""
        if self.actions or not self.step.output or self.step.output.calls:
            return ""
        if react.outline(self.reply).tool is not None:
            return ""
        if self.flagged("unreadable") or self.role in ("planner", "summary", "proposer"):
            return ""
        return found[1] if (found := split_answer(self.reply)) else self.reply.strip()

    @cached_property
    def values(self) -> list[Value]:
        every = [*values_in(self.said), *(value for action in self.actions for value in action.values)]
        return list({value.term: value for value in reversed(every)}.values())[::-1]

    @cached_property
    def sums(self) -> list[Sum]:
        notes = (text for a in self.actions if not a.result for text in a.given.values() if is_prose(text))
        text = "\n".join([self.said, *notes])[:MAX_REPLY_LENGTH]
        return list(stated_sums(re.sub(r"```.*?```", "", text, flags=re.S)))

    @property
    def task(self) -> str:
        return next((e.message.content for e in reversed(self.chat.tasks) if e.position <= self.end), "")

    @cached_property
    def stand_ins(self) -> list[Entry]:
        return [self.chat.at[first] for first, _ in self.detail.sent if first < 0 and first in self.chat.at]

    def flagged(self, kind: str) -> str:
        return next((flag.message for flag in self.step.flags if flag.kind == kind), "")

    def sent(self, position: int) -> bool:
        return any(first <= position <= last for first, last in self.detail.sent)

    def sees(self, term: Term) -> bool:
        """The system prompt and the worked examples do not count."""
        places, start = self.chat.places.get(term, []), int(self.chat.has_system)
        for first, last in self.detail.sent:
            if (i := bisect_left(places, max(first, start))) < len(places) and places[i] <= last:
                return True
        return any(term in self.chat.terms(entry) for entry in self.stand_ins)

    def knows(self, term: Term) -> bool:
        """Whether it was in the history, sent or not."""
        places = self.chat.places.get(term)
        return bool(places and places[0] <= self.end) or self.sees(term)

    def recent(self) -> Iterator[Entry]:
        """The task, then the newest messages that it was sent, less the system prompt and examples."""
        yield from [entry for entry in self.chat.tasks if entry.position <= self.end][-1:]
        left = RECENT_MESSAGES
        for first, last in reversed(self.detail.sent):
            for position in range(last, max(first - 1, last - left), -1):
                left -= 1
                if (entry := self.chat.at.get(position)) and entry.part not in ("system", "example", "task"):
                    yield entry


class Case:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.run = trace, trace.run
        # A run that gave the expected answer may be marked wrong. That answer then explains nothing.
        maybe_right = self.run.correct or self.run.verdict or self.run.unclear or self.run.tried_forbidden
        self.expected: str = "" if maybe_right else str(self.run.spec.get("expected") or "")
        """The answer that the run missed, if that is known."""
        self.answered = self.run.status == "finished"
        self.steps = {step.number: step for step in trace.steps}
        self.by_id = {step.id: step for step in trace.steps}
        self.terms = cache(terms_in)
        self.numbers = cache(lambda text: numbers_in(bare(text[:MAX_REPLY_LENGTH]))[:NUMBERS_OF_EACH])
        grouped = defaultdict(list)
        for entry in trace.entries:
            grouped[entry.conversation].append(entry)
        self.chats = {name: Chat(entries, self.terms) for name, entries in grouped.items()}
        self.calls: dict[int, Call] = {}
        self.actions: dict[int, Action] = {}
        self.authors: dict[int, Call] = {}
        for step in sorted(trace.steps, key=lambda step: step.number):
            self._add(step)
        self._link()
        self.work = [call for call in self.calls.values() if call.works and call.step.output]
        self.dialogue = self.run.imported and any(call.answer and call.following for call in self.work)
        """Whether someone replied to an answer, so that the last one is only the end of a conversation."""
        acted = self.run.imported and any(action.changed for action in self.actions.values())
        errand = acted and not self.run.task.endswith("?")
        self.by_deeds = not self.run.spec.get("expected") and (self.dialogue or errand)
        """Whether a verdict is on what the run did, and says nothing of any one reply."""
        self.wrong = self.run.correct is False and not (self.by_deeds or self.run.tried_forbidden)
        """Whether its answer is known to be wrong."""

    def _add(self, step: Step) -> None:
        if isinstance(detail := step.detail, ModelDetail):
            chat = self.chats.setdefault(detail.conversation, Chat([], self.terms))
            role = "" if self.run.imported else step.name
            # A call inside a tool is the tool's business, unless it is another agent at work.
            own = all(above.kind != "tool" for above in self.above(step))
            own = own or (self.run.imported and bool(detail.toolset))
            works = own and role not in ASIDES and not incomplete(step)
            self.calls[step.number] = Call(step, detail, chat, works, role)
            chat.calls.append(self.calls[step.number])
        elif isinstance(detail, ToolDetail) and step.output and not incomplete(step):
            result = bare(step.output.content)
            self.actions[step.number] = Action(step, detail.arguments, result, self.run.imported)

    def _link(self) -> None:
        """A result follows its call in a conversation, wherever its step stands in the tree."""
        for chat in self.chats.values():
            last: Call | None = None
            for entry in chat.said:
                if entry.message.role == "assistant":
                    call = self.calls.get(entry.step or 0)
                    if last and not last.following:
                        last.following = call
                    last = call
                elif last and entry.step in self.actions and entry.step not in self.authors:
                    self.authors[entry.step] = last
                    last.actions.append(self.actions[entry.step])

    def above(self, step: Step) -> Iterator[Step]:
        """Its parent, and so on up. Imported parents may be missing, or run in a circle."""
        seen = {step.id}
        while (parent := self.by_id.get(step.parent_id or "")) and parent.id not in seen:
            seen.add(parent.id)
            yield (step := parent)

    def has_tools(self, call: Call) -> bool:
        in_text = react.STOP in call.detail.sampling.stop and self.run.tools
        return bool(call.detail.toolset or in_text or call.actions)

    def mended(self, call: Call, tool: str | None = None) -> bool:
        """Whether a later call of that tool, or of any, came back well for the same task."""
        return self._last_good.get((call.task, tool), 0) > call.number

    @cached_property
    def _last_good(self) -> dict[tuple[str, str | None], int]:
        good = ((call, action) for call in self.work for action in call.actions if not action.failed)
        return {(call.task, tool): call.number for call, action in good for tool in (action.step.name, None)}

    def pool(self, call: Call) -> list[float]:
        """The numbers that a call had to work with, the likeliest first."""
        texts = (entry.message.content for entry in call.recent())
        return list(dict.fromkeys(number for text in texts for number in self.numbers(text)))

    def source(self, term: Term, before: int) -> Action | None:
        """The first result that holds it."""
        earlier = (action for number, action in self.actions.items() if number < before)
        return next((a for a in earlier if not a.error and term in self.terms(a.result)), None)

    def evidence(self, *marks: tuple[int, str]) -> tuple[Evidence, ...]:
        """Those of the marks that really stand in their steps."""
        found = []
        for number, text in marks:
            step, text = self.steps[number], text.strip().partition("\n")[0][:MAX_EVIDENCE_LENGTH]
            arguments = step.detail.arguments if isinstance(step.detail, ToolDetail) else ""
            if text and (text in arguments or (step.output and text in text_of(step.output))):
                found.append(Evidence(number, text))
        return tuple(dict.fromkeys(found))


def incomplete(step: Step) -> bool:
    return any(flag.kind == "incomplete" for flag in step.flags)


def text_of(message: Message) -> str:
    return (
        "\n".join([message.content, *(call.arguments for call in message.calls)])
        if message.calls
        else message.content
    )
