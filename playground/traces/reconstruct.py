"""Turns any importer's spans into a run like our own, with steps, conversations and a picture."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from functools import cache, lru_cache
from typing import Any

from playground.formatting import CLIP, call_text, one_line
from playground.models import finish_reasons, token_counts
from playground.parsing.loose_json import parsed
from playground.runtime.limits import Totals
from playground.runtime.spec import MAX_ACCEPTED, MAX_TASK_CHARACTERS, Limits, RunSpec
from playground.traces.conversations import Conversations, Sizes, task_in
from playground.traces.records import ImportedTrace, Signal, Span, signal_in
from playground.traces.span_tree import Tree
from playground.traces.tool_pairs import Pairs, Use, paired
from storage.pictures import Card
from storage.records import (
    Detail,
    Flag,
    Message,
    ModelDetail,
    ModelInfo,
    OtherDetail,
    Run,
    RunTool,
    Sampling,
    SpanDetail,
    Step,
    ToolDetail,
    ToolSchema,
    Trace,
    Usage,
    changed,
    digest,
    storable,
)

MAX_LANES = 6
MAX_NEEDS = 12


def cards(tree: Tree) -> dict[str, Card]:
    """By span. Empty where the cards would miss the work, so that the calls are drawn instead."""
    parts = _parts(tree)
    shown = {span.id for span in parts}
    inside: dict[str | None, list[Span]] = defaultdict(list)
    holders = {
        span.id: next((up.id for up in tree.above(span) if up.id in shown), None) for span in tree.spans
    }
    for span in tree.spans:
        inside[holders[span.id]].append(span)
    if len(parts) < 2 or not any(span.kind == "model" for id in shown for span in inside[id]):
        return {}
    lanes = {span.id: tree.agent_of(span) or span.name for span in parts}
    in_lanes = 1 < len(set(lanes.values())) <= min(MAX_LANES, len(parts) - 1)
    ends: dict[str | None, list[Span]] = defaultdict(list)
    """In each card: those of its own that nothing follows yet."""
    before: dict[str | None, list[Span]] = defaultdict(list)

    def last_of(span: Span) -> list[str]:
        return [id for inner in ends[span.id] for id in last_of(inner)] or [span.id]

    found = {}
    for span in parts:
        around = holders[span.id]
        # Some frameworks put an agent that is used as a tool beside its caller, not under it.
        callers = (other.id for other in ends[around][-MAX_NEEDS:] if _waits_for(inside[other.id], span))
        around = next(callers, around)
        before[around] = [other for other in ends[around] if _ended_before(other, span)] or before[around]
        ends[around] = [*(other for other in ends[around] if not _ended_before(other, span)), span][
            -MAX_NEEDS:
        ]
        after = [id for other in before[around] for id in last_of(other)] or [around or ""]
        found[span.id] = Card(
            *(span.id, storable(span.name), storable(one_line(_asked(span, inside[span.id]), CLIP))),
            *(tuple(filter(None, after[-MAX_NEEDS:])), storable(lanes[span.id]) * in_lanes),
        )
    return found


def _parts(tree: Tree) -> list[Span]:
    """Less what holds all the others, which would only be a first box with the task in it."""
    parts = [span for span in tree.spans if span.kind in ("agent", "part")]
    while len(parts) > 1 and all(any(up is parts[0] for up in tree.above(span)) for span in parts[1:]):
        if any(span.kind == "agent" for span in parts[1:]) and _speaks(tree, parts[0]):
            break
        del parts[0]
    return parts


def _speaks(tree: Tree, agent: Span) -> bool:
    """Whether it makes model calls of its own, as a supervisor does and a crew does not."""
    calls = (span for span in tree.spans if span.kind == "model")
    return any(next((up for up in tree.above(call) if up.kind == "agent"), None) is agent for call in calls)


def _asked(span: Span, inside: list[Span]) -> str:
    if span.input and not span.input.startswith(("{", "[")):
        return span.input
    prompt = next((one.prompt for one in inside if one.prompt), ()) if span.kind == "agent" else ()
    return next((message.content for message in reversed(prompt) if message.role == "user"), "")


def _ended_before(one: Span, other: Span) -> bool:
    return one.ended is None or other.started is None or one.ended <= other.started + 0.001


def _waits_for(spans: list[Span], span: Span) -> bool:
    start, end = span.started or 0, span.ended or 0
    return any(
        0 < (tool.started or 0) <= start < end <= (tool.ended or 0) for tool in spans if tool.kind == "tool"
    )


UNKNOWN = "unknown"
"""The strategy and the memory of an imported run."""
_STATE_KEYS = {"messages", "role", "choices", "generations", "usage", "response_metadata"}


def assemble(foreign: ImportedTrace, sizes: Sizes | None = None) -> Trace:
    """`sizes` saves work where the same run is put together again and again."""
    tree, sizes = Tree(foreign.spans), sizes or Sizes()
    pairs = paired(tree)
    spans = _in_order(tree, pairs)
    numbers = {span.id: number for number, span in enumerate(spans, 1)}
    calls = [span for span in spans if span.kind == "model"]
    agents = {span.id: tree.agent_of(span) for span in calls}
    several, guessing = len(set(agents.values())) > 1, not any(span.usage for span in calls)
    conversations, toolsets = Conversations(pairs, numbers, sizes), _Toolsets()
    drawn, uses = cards(tree), {use.span.id: use for use in pairs.uses if use.span}
    steps, last_words = [], _last_words(tree, spans, drawn)
    for span in spans:
        detail: Detail
        usage, output = None, None if span.output is None else Message("assistant", span.output)
        if span.kind == "model":
            seen, (toolset, tool_tokens) = conversations.add(span, agents[span.id]), toolsets.add(span.tools)
            detail = ModelDetail(
                *(
                    storable(span.model),
                    seen.conversation,
                    seen.offered,
                    seen.sent,
                    _storable(span.sampling),
                    None,
                ),
                *(toolset, tool_tokens),
                cut_off=bool(span.early_end and not span.error),
                cause=_cause(span),
                agent=storable(agents[span.id]) * several,
            )
            output, usage = (
                span.reply,
                _guessed(span, tool_tokens + seen.tokens, sizes) if guessing else span.usage,
            )
        elif span.kind == "tool":
            detail, output = ToolDetail(storable(span.input)), _result(span, uses[span.id])
        else:
            detail = OtherDetail() if span.kind == "other" else SpanDetail(card=drawn.get(span.id))
            output = None if span.kind == "other" else output or last_words.get(span.id)
        if span.signal and span.kind not in ("model", "other"):
            output = _signalled(span, span.signal, output)
        # A source that lacks a step's duration often gives its start as its end.
        ended = None if span.ended and span.started and span.ended <= span.started else span.ended
        step = Step(
            *(span.id, span.parent, storable(span.name), detail, "", numbers[span.id]),
            *("failed" if span.error else "done", span.started, ended, output),
            error=span.error and storable(span.error),
            usage=usage,
            flags=_flags(span),
        )
        steps.append(step)
    entries = conversations.entries()
    run = _run(foreign, tree, steps, toolsets.all)
    if outcome := next((span.outcome for span in spans if span.outcome), None):
        run = replace(run, **asdict(outcome), spec=run.spec | {"task": outcome.task})
    return Trace(run, tuple(steps), entries, toolsets.all)


def _in_order(tree: Tree, pairs: Pairs) -> list[Span]:
    """What is folded away comes last, so that the steps which people see are numbered without gaps."""
    traced = {use.span.id: use.span for use in pairs.uses if use.span}
    inferred: dict[str, list[Span]] = defaultdict(list)
    for use in pairs.uses:
        if use.caller and use.span and use.span.id not in tree.by_id:
            inferred[use.caller.id].append(use.span)
    spans = [one for span in tree.spans for one in (traced.get(span.id, span), *inferred.get(span.id, ()))]
    return sorted(spans, key=lambda span: span.kind == "other")


def _last_words(tree: Tree, spans: list[Span], drawn: Collection[str]) -> dict[str, Message]:
    """For a box whose span records no result: the last reply or result inside it."""
    found: dict[str, Message] = {}
    for span in spans if drawn else ():
        said = span.reply and (span.reply.content or ", ".join(map(call_text, span.reply.calls)))
        if span.kind in ("model", "tool") and (text := said or span.output):
            found |= {
                up.id: Message("assistant", one_line(text, CLIP)) for up in tree.above(span) if up.id in drawn
            }
    return found


class _Toolsets:
    def __init__(self) -> None:
        self.all: dict[str, tuple[ToolSchema, ...]] = {}
        self._last: tuple[tuple[ToolSchema, ...], tuple[str, tuple[ToolSchema, ...], int]] = (), ("", (), 0)

    def add(self, tools: tuple[ToolSchema, ...]) -> tuple[str | None, int]:
        """Their digest and their tokens."""
        if not tools:
            return None, 0
        if tools != self._last[0]:
            self._last = tools, _as_stored(json.dumps([vars(tool) for tool in tools]))
        name, self.all[name], tokens = self._last[1]
        return name, tokens


@lru_cache(maxsize=64)
def _as_stored(text: str) -> tuple[str, tuple[ToolSchema, ...], int]:
    """Without what JSON cannot hold, such as NaN and lone surrogates, so that the digest holds afterwards."""
    plain = storable(json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False))
    tools = tuple(ToolSchema(**tool) for tool in json.loads(plain))
    return (
        digest(*((tool.name, tool.description, tool.parameters) for tool in tools)),
        tools,
        token_counts.tool_tokens(tools),
    )


def _storable(sampling: Sampling) -> Sampling:
    return changed(sampling, stop=tuple(map(storable, sampling.stop))) if sampling.stop else sampling


def _guessed(span: Span, prompt_tokens: int, sizes: Sizes) -> Usage | None:
    """Only for a run that reports no tokens at all, so that no total mixes counts with guesses."""
    if span.gap or not (span.prompt and span.reply):
        return None
    return Usage(prompt_tokens, sizes.tokens(span.reply), estimated=True)


def _result(span: Span, use: Use) -> Message | None:
    """The text that the model got, unless that is only the start of what the tool gave."""
    got, own = use.result.content if use.result and use.result.role == "tool" else None, span.output
    text = own if got is None or (own and own[:30] == got[:30] and len(own) > len(got)) else got
    text = span.error if text is None else text
    return None if text is None else Message("tool", text, call_id=storable(use.id), tool=storable(span.name))


def _signal_text(signal: Signal) -> str:
    said = "Paused" if signal.pauses else f"Passed control on with {signal.name}"
    return f"{said}: {one_line(signal.text, CLIP)}" if signal.text else f"{said}."


def _signalled(span: Span, signal: Signal, output: Message | None) -> Message:
    """A step with no result of its own shows why."""
    if output and (span.kind == "tool" or span.output):
        return output
    return Message("tool" if span.kind == "tool" else "assistant", _signal_text(signal))


def _ends_paused(spans: list[Span]) -> bool:
    """Whether no work began after the last pause."""
    pauses = [(place, span) for place, span in enumerate(spans) if span.signal and span.signal.pauses]
    if not pauses:
        return False
    place, pause = pauses[-1]
    later = (span for span in spans[place + 1 :] if span.kind != "other")
    return not any((span.started or math.inf) >= (pause.ended or 0) for span in later)


def _cause(span: Span) -> str:
    """What cut its reply off, if that was not the limit on reply tokens."""
    if not span.early_end or span.error or finish_reasons.classify(span.early_end) == "length":
        return ""
    return storable(finish_reasons.explain(span.early_end))


def _flags(span: Span) -> tuple[Flag, ...]:
    texts = {"incomplete": span.gap}
    if span.early_end and not span.error:
        texts["cut-off"] = f"The reply {finish_reasons.explain(span.early_end)}."
    if span.signal and span.signal.pauses:
        texts["paused"] = f"The run paused here ({span.signal.name}). Nothing failed."
    if span.kind == "model" and (usage := span.usage):
        spoke = span.reply and (span.reply.content or span.reply.calls)
        if not usage.input_tokens or (spoke and not usage.output_tokens):
            side = "reply" if usage.input_tokens else "prompt"
            texts["uncounted"] = f"Its source gives no count of the {side}'s tokens."
    return tuple(Flag(kind, storable(text)) for kind, text in texts.items() if text)


def _run(
    foreign: ImportedTrace,
    tree: Tree,
    steps: list[Step],
    toolsets: dict[str, tuple[ToolSchema, ...]],
) -> Run:
    trunk, spans = tree.trunk(), tree.spans
    calls = [span for span in spans if span.kind == "model"]
    task = storable(foreign.task.strip() or _task(trunk, calls, spans))[:MAX_TASK_CHARACTERS]
    answer = _answer(tree, trunk, calls) if foreign.answer is None else foreign.answer
    own_work = [span for span in trunk if span.kind != "other"]
    failed = [*own_work[:1], *trunk[:1], *(trunk + calls[-1:] if answer is None else ())]
    reported = None if signal_in(foreign.error) else foreign.error
    error = reported or next((span.error for span in failed if span.error), None)
    models = list(dict.fromkeys(storable(span.model) for span in calls if span.model))
    schemas = {tool.name: tool for tools in toolsets.values() for tool in tools}
    tools = dict.fromkeys([*schemas, *(step.name for step in steps if step.kind == "tool")])
    timed = [span for span in spans if span.kind != "other" and span.started] or spans
    times = [at for span in timed for at in (span.started, span.ended) if at]
    own = {"task": task, "expected": foreign.expected, "model": ", ".join(models), "tools": list(tools)}
    if foreign.also_accepted:
        own["also_accepted"] = list(foreign.also_accepted[:MAX_ACCEPTED])
    return Run(
        *(foreign.id, foreign.created or min(times, default=time.time()), task, _blank_spec() | own),
        model=", ".join(models[:3]) + ", …" * (len(models) > 3) or "Model unknown",
        origin="import",
        models={name: ModelInfo() for name in models or [""]},
        tools=tuple(RunTool(schema, False) for schema in schemas.values()),
        status="failed" if error else "stopped" if _ends_paused(spans) else "finished",
        answer=answer and storable(answer),
        error=error and storable(error),
        verdict=foreign.verdict,
        score_note=foreign.verdict_note,
        name=storable(foreign.name),
        seconds=max(times, default=0) - min(times, default=0),
        source=foreign.source,
        gap=storable(next((span.gap for span in (*calls, *spans) if span.gap and span.kind != "other"), "")),
        **asdict(Totals.of(steps)),
    )


@cache
def _blank_spec() -> dict[str, Any]:
    spec = RunSpec(task="?", strategy=UNKNOWN, memory=UNKNOWN, limits=Limits(model_calls=None))
    return spec.model_dump(mode="json")


def _is_plain(text: str | None) -> bool:
    """Whether it is text other than JSON, whole or cut."""
    start = (text or "").lstrip()[:2]
    return bool(start) and start not in ('{"', "{'", "[{") and isinstance(parsed(text), str)


def _task(trunk: list[Span], calls: list[Span], spans: list[Span]) -> str:
    """What the whole was given, or else the first question. A framework's JSON is the last resort."""
    given = [span.input for span in (*trunk, *spans) if span.kind in ("agent", "part")]
    asked = (call.prompt[i].content for call in calls[:5] if (i := task_in(call.prompt)) is not None)
    texts = [*filter(_is_plain, (span.input for span in trunk)), *asked, *filter(_is_plain, given), *given]
    return next(filter(str.strip, [*texts, *(span.name for span in spans[:1])]), "An empty trace").strip()


def _answer(tree: Tree, trunk: list[Span], calls: list[Span]) -> str | None:
    """The output of the outermost span that has one, unless that is a framework's state around a reply."""
    holders = [span for span in trunk if span.output and not span.error]
    if not calls and not holders:
        # With no reply to go by, it is what the last agent gave, or the crew around it.
        agents = [span for span in tree.spans if span.kind == "agent"]
        line = [one for agent in agents[-1:] for one in (agent, *tree.above(agent))]
        holders = [span for span in reversed(line) if span.output and not span.error]
    reply = calls[-1].reply if calls else None
    said = reply.content if reply and not reply.calls else ""
    own = (span.output for span in holders if not _is_state(span, said))
    return next(own, None) or said or next((span.output for span in holders), None)


def _is_state(span: Span, reply: str) -> bool:
    """Whether its output is JSON that holds the last reply beside the task, or as one of some messages."""
    if _is_plain(span.output):
        return False
    if isinstance(value := parsed(span.output), str):
        return True  # JSON that a length limit has cut.
    texts = set(_texts(value))
    echoes = span.input.strip() in texts - {""} or bool(texts & _STATE_KEYS)
    return echoes and bool(reply) and reply.strip() in texts


def _texts(value: object) -> Iterator[str]:
    """Every key and text in a JSON value."""
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(inner)
