"""Tells a run step by step in plain sentences, for people who have never seen a trace."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from playground import formatting
from playground.analysis.turns import PERSON, is_message
from playground.formatting import headline, in_tree_order, one_line, plural
from playground.parsing import loose_json, numbers, react
from playground.runtime.user_messages import read_message
from storage.records import (
    ApprovalDetail,
    LookupDetail,
    ModelDetail,
    NoteDetail,
    Plan,
    Run,
    Step,
    ToolDetail,
    Trace,
    UserDetail,
    changed,
    storable,
)

MAX_QUOTE_CHARACTERS = 420
_ROLE_CAPTIONS = {
    "answer": "The model puts the answer together.",
    "choice": "The model picks who does the work.",
    "importance": "Memory rates how much a step matters.",
    "judge": "The model, as a judge, weighs the work.",
    "proposer": "The model proposes ways to go on.",
    "reflection": "The model reflects on what went wrong.",
    "review": "The model reviews the draft.",
    "summary": "Memory shortens the earlier steps to a summary.",
    "value": "The model rates how promising this way is.",
}
"""Captions for the model calls that a strategy or a memory names after their purpose."""

MAX_SOURCES, MAX_SOURCES_PER_STEP = 6, 3
MAX_READ_CHARACTERS = 20_000
_WORD = re.compile(r"[^\W\d_]{4,}")
_PASSAGE_END = re.compile(r"\n|(?<=[^\W\d][.!?]) (?=[A-Z])")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "about also been does found from have into more most other over than that their them then there "
        "they this those were what when where which will with words would",
    )
)

_UNFINISHED = {
    "failed": "The run failed",
    "stopped": "The run was stopped",
    "interrupted": "The run was interrupted",
}


class Caption(NamedTuple):
    sentence: str
    quote: str = ""
    """The step's own words, or what it got back."""


def caption(step: Step, nested: bool, narrations: Mapping[str, str]) -> Caption:
    """Tells of a step. `narrations` holds the sentences that tools declare for their calls, by name."""
    sentence, quote = _caption(step, nested, narrations)
    return Caption(sentence, quoted(step.error or quote))


def quoted(text: str) -> str:
    """Cuts a text to what a slide holds."""
    text = text.strip()
    return text if len(text) <= MAX_QUOTE_CHARACTERS else f"{text[:MAX_QUOTE_CHARACTERS]}…"


def result_text(step: Step) -> str:
    """A tool's result, without the wrapping that marks it as data."""
    text = step.output.content if step.output else ""
    wrapped = isinstance(step.detail, ToolDetail) and step.detail.untrusted
    return text.removeprefix("<data>").partition("</data>")[0].strip() if wrapped else text


def _caption(step: Step, nested: bool, narrations: Mapping[str, str]) -> tuple[str, str]:
    result = result_text(step)
    match step.detail:
        case ModelDetail(agent=agent):
            return _reply_caption(step, _speaker(step.name, agent), nested)
        case ToolDetail(arguments):
            return _tool_caption(step, arguments, narrations.get(step.name, "")), result
        case Plan(nodes, reason):
            made = "It changes the plan, which now has" if reason else "The plan has"
            return f"{made} {plural(len(nodes), 'part')}.", f"{reason}\n{formatting.plan_text(nodes)}"
        case LookupDetail(_, hits):
            taken = "\n".join(one_line(hit.text) for hit in hits if hit.taken)
            return _sentence(formatting.LOOKUPS.get(step.name, f"It looks up {step.name}")), taken
        case ApprovalDetail(_, decision):
            return f"A person is asked whether it may use {step.name}.", formatting.decision_text(decision)
        case NoteDetail():
            return _sentence(step.name if step.name[:1].isalpha() else f"It notes {step.name}"), result
        case UserDetail() if step.output:
            words = read_message(result)[0]
            return f"The simulated user {'writes' if words else 'ends the conversation'}.", words
        case UserDetail():
            return (
                f"The simulated user {'is writing…' if step.status == 'running' else 'writes nothing.'}",
                "",
            )
    if is_message(step):
        who = "The user" if PERSON.fullmatch(step.name) else f"“{one_line(step.name, 40)}”"
        return f"{who} writes.", result
    ended = "fails" if step.error else "ends"
    return f"The work on “{one_line(step.name, 80)}” {ended}.", result


def _speaker(name: str, agent: str | None) -> str:
    if agent is not None:
        return f"The agent “{one_line(agent, 40)}”" if agent else "The model"
    return (
        "The model" if name in ("agent", "planner", *_ROLE_CAPTIONS) else f"The model ({one_line(name, 40)})"
    )


def _reply_caption(step: Step, who: str, nested: bool) -> tuple[str, str]:
    text = step.output.content if step.output else step.partial
    if step.status == "running":
        return f"{who} is {'writing' if text else 'reading'}…", react.without_thought_label(text)
    if step.status != "done":
        return f"{who} {'fails to reply' if step.status == 'failed' else 'is stopped'}.", text
    if not step.output:
        return f"{who} replies, but its words were not recorded.", ""
    if step.name in _ROLE_CAPTIONS and not step.output.calls:
        return _ROLE_CAPTIONS[step.name], text
    if step.output.calls:
        tools = " and ".join(dict.fromkeys(one_line(call.name, 40) for call in step.output.calls))
        return f"{who} decides to use {tools}.", text or step.output.reasoning
    reply, text = react.outline(text), react.without_thought_label(text)
    if reply.tool:
        return f"{who} decides to use {reply.tool}.", reply.before_move
    if reply.answer is not None:
        return f"{who} reaches {'a result' if nested else 'its answer'}.", text
    if isinstance(form := loose_json.parse(text), dict):
        return (
            (f"{who} drafts a plan.", "") if "subtasks" in form else (f"{who} replies.", _fields_text(form))
        )
    return f"{who} {'replies' if text.strip() else 'says nothing'}.", text


def _tool_caption(step: Step, arguments: str, narration: str) -> str:
    given = loose_json.parse(arguments)
    values = list(given.values()) if isinstance(given, dict) else [arguments]
    name, first = one_line(step.name, 40), one_line(storable(str(values[0])), 110) if values else ""
    if step.error:
        return f"It tries {name}{f' with “{first}”' * bool(first)}, which fails."
    if narration and first:
        return narration.format(first)
    return f"It uses {name}{f' with “{first}”' * bool(first)}."


def _fields_text(form: dict[str, Any]) -> str:
    return storable("\n".join(f"{name}: {value}" for name, value in form.items() if value))


def _sentence(text: str) -> str:
    line = one_line(text, 160)
    return line[:1].upper() + line[1:] + "." * (not line.endswith((".", "!", "?", "…")))


class Source(NamedTuple):
    step: int
    call: str
    passage: str


def answer_sources(trace: Trace) -> list[Source]:
    """Returns the passages of tool results that the answer seems to rest on.

    It works back from the answer and the figures of the last reply. A passage counts if it brought in a term
    that those hold, or that the call of a later source holds. If no passage did, one counts if it shares any
    of the answer's words.
    """
    answer, task_terms = _terms(trace.run.answer or ""), _terms(trace.run.task)
    if not answer:
        return []
    replies = [result_text(step) for step in trace.steps if step.kind == "model"]
    wanted = answer | {term for reply in replies[-1:] for term in _terms(reply) if term[0].isdigit()}
    used: dict[str, Source] = {}
    related: dict[str, Source] = {}
    for step in reversed(trace.steps):
        if not isinstance(step.detail, ToolDetail) or step.error:
            continue
        call_terms = _terms(step.detail.arguments)
        new_terms = wanted - task_terms - call_terms
        passages = [
            (text, _terms(text)) for text in _PASSAGE_END.split(result_text(step)[:MAX_READ_CHARACTERS])
        ]
        passages.sort(key=lambda pair: (-len(pair[1] & new_terms), -len(pair[1] & (task_terms | call_terms))))
        for place, (text, terms) in enumerate(passages[:MAX_SOURCES_PER_STEP]):
            source = Source(step.number, headline(step)[0], one_line(text, 240))
            if terms & new_terms:
                used[source.passage] = source
                new_terms -= terms
                wanted |= call_terms
            elif terms & answer and not place:
                related[source.passage] = source
    return sorted(list((used or related).values())[:MAX_SOURCES])


def _terms(text: str) -> set[str]:
    text = text[:MAX_READ_CHARACTERS]
    figures = {str(abs(number).normalize()) for number in numbers.values(text)}
    return figures | set(_WORD.findall(text.lower())) - _STOP_WORDS


def describe_outcome(run: Run) -> str:
    if run.live:
        return "The run has not ended."
    if run.failed_check:
        return f"The run is wrong, whatever its answer. {formatting.reason(run)}"
    by = ", as a model judged it" * run.judged_by_model if run.mark is None else ", as a person marked it"
    verdict = "was not checked" if run.correct is None else f"is {'right' if run.correct else 'wrong'}{by}"
    if run.unclear:
        verdict = f"could not be judged right or wrong. {formatting.reason(run).rstrip('.')}"
    if ended := _UNFINISHED.get(run.status):
        return f"{ended}. Its best answer so far {verdict}." if run.answer else f"{ended} before it answered."
    said = f"The agent's answer {verdict}." if run.answer else "The agent finished with no answer."
    said += " It could check its work against the expected answer." * run.had_key
    return said + " Parts of the run were not recorded." * bool(run.gap)


def describe_cost(run: Run) -> str:
    parts = [plural(run.model_calls, "model call"), plural(run.tool_calls, "tool call")]
    if tokens := run.input_tokens + run.output_tokens:
        parts.append(f"{qualifier(run.estimated, run.uncounted_calls > 0)}{tokens:,} tokens")
    if run.timed:
        parts.append(formatting.duration(run.seconds))
    if run.cost:
        price = f"It cost {qualifier(run.estimated, run.unpriced_calls > 0)}{formatting.money(run.cost)}."
    elif not (run.imported or run.unpriced_calls) and str(run.spec.get("model")).startswith("local:"):
        price = "The model ran locally, at no charge."
    else:
        price = "Its price is not known." if run.cost is None or run.unpriced_calls else "It cost nothing."
    return f"It took {', '.join(parts[:-1])} and {parts[-1]}. {price}"


def qualifier(estimated: bool, partial: bool) -> str:
    """The words that go before a figure which is not exact."""
    return "at least " * partial + "about " * estimated


class Playback:
    """The order in which a run's steps are presented.

    A step comes after everything nested in it, since its result would give those away. A branch is shown only
    if it is empty or fails. Otherwise it closes with its last step.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._by_id = {step.id: step for step in trace.steps}
        ends = {step.id: place for place, step in enumerate(trace.steps)}
        nested = in_tree_order(trace.steps)
        for step, depth in reversed(nested):
            if depth and step.parent_id:
                ends[step.parent_id] = max(ends[step.parent_id], ends[step.id])
        self._order = [step for step, _ in sorted(nested, key=lambda pair: (ends[pair[0].id], -pair[1]))]
        parents = {step.parent_id for step in trace.steps}
        self._places = [
            place
            for place, step in enumerate(self._order)
            if step.error
            or (step.id not in parents and (step.kind != "span" or step.status != "running"))
            or (step.kind != "span" and step.status != "running")
        ]

    @cached_property
    def told(self) -> list[Step]:
        return [self._order[place] for place in self._places]

    def around(self, step: Step) -> list[Step]:
        """Returns the steps that this one is nested in, innermost first."""
        found = []
        while parent := self._by_id.get(step.parent_id or ""):
            found.append(step := parent)
        return found

    def after(self, count: int) -> Trace:
        """Returns the run as it stood after `count` steps were shown: still running, with no answer
        or verdict.
        """
        if count < len(self._places):
            end = self._places[count] if count else 0
        else:
            end = self._places[-1] + 1 if self._places else 0
        visible = {step.id: step for step in self._order[:end]}
        for step in self._order[:end]:
            while (parent := self._by_id.get(step.parent_id or "")) and parent.id not in visible:
                step = visible[parent.id] = changed(
                    parent, status="running", output=None, partial="", error=None, usage=None, ended=None
                )
        run = replace(self.trace.run, status="running", answer=None, error=None, verdict=None, mark=None)
        run = replace(run, score=None, score_note=None, score_source="", checks=())
        steps = tuple(visible[step.id] for step in self.trace.steps if step.id in visible)
        return replace(self.trace, run=run, steps=steps)
