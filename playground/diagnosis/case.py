"""Indexes a run for the rules: its model calls, the tool calls that each made, and what each could see."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from playground.diagnosis.terms import (
    Calculation,
    Term,
    Value,
    is_prose,
    numbers_in,
    parse_arguments,
    stated_calculations,
    strip_markers,
    terms_in,
    values_in,
)
from playground.formatting import call_text, one_line
from playground.parsing import react
from playground.parsing.tool_errors import reported_error
from playground.runtime.tool_effects import words_of
from playground.scoring.answers import split_answer
from playground.scoring.calls import ToolEffects
from playground.service.registry import BUILT_IN_TOOLS
from storage.findings import Evidence
from storage.records import Entry, Message, ModelDetail, Step, ToolCall, ToolDetail, Trace, from_ranges

COMMENTARY_ROLES = {"judge", "value", "choice", "importance", "reflection", "review"}
"""The names of model calls that comment on the work and do none of it."""
MAX_REPLY_LENGTH = 20_000
MAX_EVIDENCE_LENGTH = 160
MIN_LONG_HISTORY = 1000
MAX_RECENT_MESSAGES, MAX_NUMBERS_PER_TEXT = 40, 60
_EMPTY = re.compile(
    r"\[\]|\{\}|null|none|(?:nothing (?:was|is)|no (?:rows|results?|match|output|such|records?)|not found"
    r"|unknown|the (?:file|workspace) is empty|the code ran and printed nothing)[^\n]{0,120}|",
    re.I,
)
_NOTHING = ("", "null", "none", "{}")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


READ_VERBS = _words(
    "browse calculate calculator check count describe fetch find get glob grep inspect list load look lookup "
    "open query read retrieve search show view"
)
RUN_VERBS = _words("bash cmd command exec execute interpreter python repl run shell terminal")
"""Words in the names of tools that run a program, whose errors may be just what the agent wanted to see."""
WAIT_VERBS = _words("poll sleep status wait")
FREE_PARAMETER_WORDS = _words(
    "query limit page offset count max min top num timeout pattern line lines range size length depth width "
    "height index seed temperature threshold lat lon lng latitude longitude coordinate coordinates x y "
    "command cmd code script sql content text str string"
)
"""Words in the names of parameters whose values a model is free to choose."""


@dataclass(eq=False)
class Action:
    """A tool call that returned a result."""

    step: Step
    arguments: str
    result: str
    external: bool
    """Whether the tool is another program's."""

    @cached_property
    def parsed_arguments(self) -> dict[str, str]:
        return parse_arguments(self.arguments)

    @cached_property
    def values(self) -> list[Value]:
        return values_in("; ".join(self.parsed_arguments.values())[:MAX_REPLY_LENGTH])

    @property
    def text(self) -> str:
        return one_line(call_text(ToolCall(self.step.name, self.arguments)), 80)

    @property
    def excerpt(self) -> str:
        """The text to highlight for it in the reply that made the call."""
        return next(iter(self.parsed_arguments.values()), self.step.name)

    def name_has(self, words: frozenset[str]) -> bool:
        return not words.isdisjoint(words_of(self.step.name))

    @cached_property
    def error(self) -> str:
        """The step's error, or else one that the result's text reports."""
        return self.step.error or ("" if self.name_has(RUN_VERBS) else reported_error(self.result))

    @cached_property
    def failed(self) -> bool:
        """Whether it gave an error or an empty result.

        An imported tool may return nothing when all went well, so that counts only if it looks something up.
        """
        silent = self.external and not self.name_has(READ_VERBS) and self.result.lower() in _NOTHING
        return bool(self.error) or (not silent and bool(_EMPTY.fullmatch(self.result)))

    @property
    def changed(self) -> bool:
        """Whether it may have had an effect. One that takes only prose and returns nothing is a note."""
        note = not self.result and all(map(is_prose, self.parsed_arguments.values()))
        return bool(self.parsed_arguments) and not (
            self.failed or self.name_has(READ_VERBS) or self.computed or note
        )

    @property
    def computed(self) -> bool:
        """Whether the model's own expression or program decided the result."""
        if not self.external and (tool := BUILT_IN_TOOLS.get(self.step.name)) and tool.runs_code:
            return not self.step.error and len(self.result) <= MAX_EVIDENCE_LENGTH
        sums = any(isinstance(value.term, float) for value in self.values)
        return sums and bool(re.fullmatch(r"-?[\d.,e+]{1,40}", self.result))


class Chat:
    """One conversation, indexed so that searching a prompt takes one step for each range of messages."""

    def __init__(self, entries: list[Entry], terms: Callable[[str], frozenset[Term]]) -> None:
        self.at = {entry.position: entry for entry in entries}
        ordered = sorted(
            (entry for entry in entries if entry.position >= 0), key=lambda entry: entry.position
        )
        self.history = [entry for entry in ordered if entry.part != "example"]
        self.examples = [entry for entry in ordered if entry.part == "example"]
        self.tasks = [entry for entry in ordered if entry.part == "task"]
        self.has_system = bool(ordered) and ordered[0].part == "system"
        self.calls: list[Call] = []
        self._terms = terms

    def terms(self, entry: Entry) -> frozenset[Term]:
        return self._terms(strip_markers(message_text(entry.message)))

    @cached_property
    def places(self) -> dict[Term, list[int]]:
        found = defaultdict(list)
        for entry in self.history:
            for term in self.terms(entry):
                found[term].append(entry.position)
        return found


@dataclass(eq=False)
class Call:
    """A model call."""

    step: Step
    detail: ModelDetail
    chat: Chat
    is_agent_call: bool
    role: str
    """The name that our strategies gave it. Empty in an imported run, where a name can mean anything."""
    actions: list[Action] = field(default_factory=list)
    next_call: "Call | None" = None
    """The first call that was offered this one's reply."""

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
    def own_text(self) -> str:
        """The reply, without any observation that the model made up after an action."""
        made_up = self.actions and react.find_observation(self.reply)
        return self.reply[: made_up.start] if made_up else self.reply

    @cached_property
    def answer(self) -> str:
        """The answer in the reply. Empty if the reply called a tool or could not be used."""
        if self.actions or not self.step.output or self.step.output.calls:
            return ""
        if react.outline(self.reply).tool is not None:
            return ""
        if self.flagged("unreadable") or self.role in ("planner", "summary", "proposer"):
            return ""
        return found[1] if (found := split_answer(self.reply)) else self.reply.strip()

    @cached_property
    def values(self) -> list[Value]:
        """The values that the model wrote, in its text and its tool calls."""
        given = (value for action in self.actions for value in self._as_requested(action).values)
        every = [*values_in(self.own_text), *given]
        return list({value.term: value for value in reversed(every)}.values())[::-1]

    def _as_requested(self, action: Action) -> Action:
        """Returns the action with the model's own arguments, in place of any that a person gave it.

        A call that was written as text gets none, since its values are in the reply's text.
        """
        reply, result = self.step.output, action.step.output
        if not (reply and result and any(flag.kind == "edited" for flag in action.step.flags)):
            return action
        own = next((call.arguments for call in reply.calls if call.id == result.call_id), "{}")
        return replace(action, arguments=own)

    @cached_property
    def calculations(self) -> list[Calculation]:
        notes = (
            text
            for a in self.actions
            if not a.result
            for text in a.parsed_arguments.values()
            if is_prose(text)
        )
        text = "\n".join([self.own_text, *notes])[:MAX_REPLY_LENGTH]
        return list(stated_calculations(re.sub(r"```.*?```", "", text, flags=re.S)))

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

    @cached_property
    def _few_sent(self) -> list[Entry] | None:
        """The prompt's messages, if they are few of a long history, which then need not be indexed."""
        size = len(self.chat.history)
        if size < MIN_LONG_HISTORY or sum(last - first + 1 for first, last in self.detail.sent) > size / 2:
            return None
        sent = (self.chat.at.get(p) for p in from_ranges(self.detail.sent) if p >= int(self.chat.has_system))
        return [*(entry for entry in sent if entry and entry.part != "example"), *self.stand_ins]

    def sees(self, term: Term) -> bool:
        """Whether the term was in the prompt, not counting the system prompt and the few-shot examples."""
        if self._few_sent is not None:
            return any(term in self.chat.terms(entry) for entry in self._few_sent)
        places, start = self.chat.places.get(term, []), int(self.chat.has_system)
        for first, last in self.detail.sent:
            if (i := bisect_left(places, max(first, start))) < len(places) and places[i] <= last:
                return True
        return any(term in self.chat.terms(entry) for entry in self.stand_ins)

    def knows(self, term: Term) -> bool:
        """Whether the term was in the history, whether or not memory sent it."""
        places = self.chat.places.get(term)
        return bool(places and places[0] <= self.end) or self.sees(term)

    def recent(self) -> Iterator[Entry]:
        """Yields the task, then the newest messages that were sent, except the system prompt and examples."""
        yield from [entry for entry in self.chat.tasks if entry.position <= self.end][-1:]
        left = MAX_RECENT_MESSAGES
        for first, last in reversed(self.detail.sent):
            for position in range(last, max(first - 1, last - left), -1):
                left -= 1
                if (entry := self.chat.at.get(position)) and entry.part not in ("system", "example", "task"):
                    yield entry


class Case:
    """A run under diagnosis, with its calls indexed and linked to their results."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.run = trace, trace.run
        # A run that gave the expected answer may be marked wrong. That answer then explains nothing.
        maybe_right = self.run.correct or self.run.verdict or self.run.unclear or self.run.failed_check
        self.expected: str = "" if maybe_right else str(self.run.spec.get("expected") or "")
        """The answer that the run missed, if that is known."""
        self.effects = ToolEffects(self.run, {})
        self.answered = self.run.status == "finished"
        self.steps = {step.number: step for step in trace.steps}
        self.by_id = {step.id: step for step in trace.steps}
        self.terms = cache(terms_in)
        self.numbers = cache(
            lambda text: numbers_in(strip_markers(text[:MAX_REPLY_LENGTH]))[:MAX_NUMBERS_PER_TEXT]
        )
        grouped = defaultdict(list)
        for entry in trace.entries:
            grouped[entry.conversation].append(entry)
        self.chats = {name: Chat(entries, self.terms) for name, entries in grouped.items()}
        self.calls: dict[int, Call] = {}
        self.actions: dict[int, Action] = {}
        self.callers: dict[int, Call] = {}
        for step in sorted(trace.steps, key=lambda step: step.number):
            self._add(step)
        self._link()
        self.agent_calls = [call for call in self.calls.values() if call.is_agent_call and call.step.output]
        self.is_dialogue = self.run.external and any(
            call.answer and call.next_call for call in self.agent_calls
        )
        """Whether someone replied to an answer, so that the last one is only the end of a conversation."""
        acted = self.run.external and any(action.changed for action in self.actions.values())
        errand = acted and not self.run.task.endswith("?")
        self.judged_by_actions = not self.run.spec.get("expected") and (self.is_dialogue or errand)
        """Whether a verdict is on what the run did, and says nothing of any one reply."""
        self.wrong = self.run.correct is False and not (self.judged_by_actions or self.run.failed_check)
        """Whether its answer is known to be wrong."""

    def _add(self, step: Step) -> None:
        if isinstance(detail := step.detail, ModelDetail):
            chat = self.chats.setdefault(detail.conversation, Chat([], self.terms))
            role = "" if self.run.external else step.name
            # A model call inside a tool belongs to that tool, unless it is another agent at work.
            own = all(above.kind != "tool" for above in self.ancestors(step))
            own = own or (self.run.external and bool(detail.toolset))
            is_agent_call = own and role not in COMMENTARY_ROLES and not is_incomplete(step)
            self.calls[step.number] = Call(step, detail, chat, is_agent_call, role)
            chat.calls.append(self.calls[step.number])
        elif isinstance(detail, ToolDetail) and step.output and not is_incomplete(step):
            result = strip_markers(step.output.content)
            self.actions[step.number] = Action(step, detail.arguments, result, self.run.external)

    def _link(self) -> None:
        """Links each tool result to the model call before it in the conversation, wherever its step
        is nested.
        """
        for chat in self.chats.values():
            last: Call | None = None
            for entry in chat.history:
                if entry.message.role == "assistant":
                    call = self.calls.get(entry.step or 0)
                    if last and not last.next_call:
                        last.next_call = call
                    last = call
                elif last and entry.step in self.actions and entry.step not in self.callers:
                    self.callers[entry.step] = last
                    last.actions.append(self.actions[entry.step])

    def ancestors(self, step: Step) -> Iterator[Step]:
        """Yields the step's parent, and so on up.

        In an imported run, parents may be missing or form a cycle.
        """
        seen = {step.id}
        while (parent := self.by_id.get(step.parent_id or "")) and parent.id not in seen:
            seen.add(parent.id)
            yield (step := parent)

    def has_tools(self, call: Call) -> bool:
        in_text = react.STOP in call.detail.sampling.stop and self.run.tools
        return bool(call.detail.toolset or in_text or call.actions)

    def lacks_tool(self, call: Call, name: str) -> bool:
        """Whether the tools that the call was offered are recorded, and this is not among them."""
        tools = self.trace.toolsets.get(call.detail.toolset or "")
        return bool(tools) and all(tool.name != name for tool in tools or ())

    def succeeded_later(self, call: Call, tool: str | None = None) -> bool:
        """Whether a later call of that tool, or of any tool, succeeded for the same task."""
        return self._last_good.get((call.task, tool), 0) > call.number

    @cached_property
    def _last_good(self) -> dict[tuple[str, str | None], int]:
        good = ((call, action) for call in self.agent_calls for action in call.actions if not action.failed)
        return {(call.task, tool): call.number for call, action in good for tool in (action.step.name, None)}

    def available_numbers(self, call: Call) -> list[float]:
        """Returns the numbers that a call had to work with, the likeliest first."""
        texts = (entry.message.content for entry in call.recent())
        return list(dict.fromkeys(number for text in texts for number in self.numbers(text)))

    def source(self, term: Term, before: int) -> Action | None:
        """Returns the first tool call before that step whose result holds the term."""
        earlier = (action for number, action in self.actions.items() if number < before)
        return next((a for a in earlier if not a.error and term in self.terms(a.result)), None)

    def evidence(self, *excerpts: tuple[int, str]) -> tuple[Evidence, ...]:
        """Makes evidence of the (step, text) excerpts whose text really occurs in that step."""
        found = []
        for number, text in excerpts:
            step, text = self.steps[number], text.strip().partition("\n")[0][:MAX_EVIDENCE_LENGTH]
            arguments = step.detail.arguments if isinstance(step.detail, ToolDetail) else ""
            if text and (text in arguments or (step.output and text in message_text(step.output))):
                found.append(Evidence(number, text))
        return tuple(dict.fromkeys(found))


def is_incomplete(step: Step) -> bool:
    return any(flag.kind == "incomplete" for flag in step.flags)


def message_text(message: Message) -> str:
    return (
        "\n".join([message.content, *(call.arguments for call in message.calls)])
        if message.calls
        else message.content
    )
