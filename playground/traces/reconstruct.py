"""Turns any importer's spans into a run like our own, with steps, conversations and a picture."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from functools import cache, lru_cache
from typing import Any

from playground.analysis.history import MessageIndex, task_index
from playground.formatting import CLIP, call_text, one_line
from playground.models import finish_reasons, token_counts
from playground.models.prices import PriceList
from playground.parsing.loose_json import parsed
from playground.parsing.messages import awaits_results
from playground.runtime.limits import Totals
from playground.runtime.spec import MAX_ACCEPTED, MAX_TASK_CHARACTERS, Limits, RunSpec
from playground.service.specs import UNKNOWN
from playground.traces.conversations import Conversations, logged_entries
from playground.traces.records import ImportedTrace, Signal, Span, parse_signal
from playground.traces.span_tree import SpanTree
from playground.traces.tool_pairs import ToolPairs, ToolUse, pair_tools
from storage import thread_ids, trace_labels
from storage.labels import LabelSet, usable
from storage.pictures import Card
from storage.records import (
    Detail,
    Flag,
    Message,
    ModelDetail,
    ModelInfo,
    OtherDetail,
    Run,
    RunStatus,
    RunTool,
    Sampling,
    SpanDetail,
    Step,
    ToolDetail,
    ToolSchema,
    Trace,
    TurnStart,
    Usage,
    changed,
    storable,
    toolset_digest,
)
from storage.trace_ids import plain_trace_id

MAX_LANES = 6
MAX_NEEDS = 12

_STATE_KEYS = {"messages", "role", "choices", "generations", "usage", "response_metadata"}


def _picture_cards(tree: SpanTree) -> dict[str, Card]:
    """Returns the picture's cards by span id.

    It is empty if the cards would miss the work, so that the calls are drawn instead.
    """
    parts = _card_spans(tree)
    shown = {span.id for span in parts}
    inside: dict[str | None, list[Span]] = defaultdict(list)
    holders = {
        span.id: next((up.id for up in tree.ancestors(span) if up.id in shown), None) for span in tree.spans
    }
    for span in tree.spans:
        inside[holders[span.id]].append(span)
    if len(parts) < 2 or not any(span.kind == "model" for id in shown for span in inside[id]):
        return {}
    lanes = {span.id: tree.agent_of(span) or span.name for span in parts}
    in_lanes = 1 < len(set(lanes.values())) <= min(MAX_LANES, len(parts) - 1)
    ends: dict[str | None, list[Span]] = defaultdict(list)
    """For each card, the cards inside it that nothing follows yet."""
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
            *(span.id, storable(span.name), storable(one_line(_card_text(span, inside[span.id]), CLIP))),
            *(tuple(filter(None, after[-MAX_NEEDS:])), storable(lanes[span.id]) * in_lanes),
        )
    return found


def _card_spans(tree: SpanTree) -> list[Span]:
    """Returns the spans that get a card. One that holds all the others would only repeat the task."""
    parts = [span for span in tree.spans if span.kind in ("agent", "part")]
    while len(parts) > 1 and all(any(up is parts[0] for up in tree.ancestors(span)) for span in parts[1:]):
        if any(span.kind == "agent" for span in parts[1:]) and _calls_model(tree, parts[0]):
            break
        del parts[0]
    return parts


def _calls_model(tree: SpanTree, agent: Span) -> bool:
    """Whether an agent makes model calls of its own, as a supervisor does and a crew does not."""
    calls = (span for span in tree.spans if span.kind == "model")
    return any(
        next((up for up in tree.ancestors(call) if up.kind == "agent"), None) is agent for call in calls
    )


def _card_text(span: Span, inside: list[Span]) -> str:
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


def reconstruct_run(imported: ImportedTrace, message_index: MessageIndex | None = None) -> Trace:
    """Turns an imported trace into a run, with its steps and conversations.

    Pass the same `message_index` each time to save work when a growing run is reconstructed again.
    """
    tree, message_index = SpanTree(imported.spans), message_index or MessageIndex()
    pairs = pair_tools(tree)
    spans = _spans_in_step_order(tree, pairs)
    numbers = {span.id: number for number, span in enumerate(spans, 1)}
    calls = [span for span in spans if span.kind == "model"]
    agents = {span.id: tree.agent_of(span) for span in calls}
    several, estimating = len(set(agents.values())) > 1, not any(span.usage for span in calls)
    conversations, toolsets = Conversations(pairs, numbers, message_index), _Toolsets()
    drawn, uses = _picture_cards(tree), {use.span.id: use for use in pairs.uses if use.span}
    steps, last_outputs = [], _last_outputs(tree, spans, drawn)
    price_list = PriceList()
    for span in spans:
        detail: Detail
        usage, has_own_output = None, span.output is not None and span.kind not in ("model", "tool")
        output = Message("assistant", span.output or "") if has_own_output else None
        if span.kind == "model":
            seen = span.placed or conversations.add(span, agents[span.id])
            toolset, tool_tokens = toolsets.add(span.tools)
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
                cause=_cut_off_cause(span),
                agent=storable(agents[span.id]) * several,
            )
            output, usage = (
                span.reply,
                _estimated_usage(span, tool_tokens + seen.tokens, message_index)
                if estimating
                else span.usage,
            )
            usage = price_list.priced(span.model, usage, span.started)
        elif span.kind == "tool":
            detail = ToolDetail(storable(span.input), invalid=span.invalid)
            output = _tool_result(span, uses[span.id])
        elif span.detail:
            detail = span.detail
        else:
            detail = OtherDetail() if span.kind == "other" else SpanDetail(card=drawn.get(span.id))
            output = None if span.kind == "other" else output or last_outputs.get(span.id)
        if span.signal and span.kind not in ("model", "other"):
            output = _output_or_signal(span, span.signal, output)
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
    run = _build_run(imported, tree, steps, toolsets.all)
    if log := imported.log:
        entries = logged_entries(log, numbers, message_index)
        turns = (TurnStart(storable(text), numbers.get(id or "", len(steps) + 1)) for text, id in log.turns)
        status: RunStatus = "failed" if imported.error else "stopped" if log.stopped else "finished"
        error = imported.error and storable(imported.error)
        run = replace(run, turns=tuple(turns), status=status, error=error)
    else:
        entries = conversations.entries()
    if outcome := next((span.outcome for span in spans if span.outcome), None):
        run = replace(run, **asdict(outcome), spec=run.spec | {"task": outcome.task})
    return Trace(run, tuple(steps), entries, toolsets.all)


def _spans_in_step_order(tree: SpanTree, pairs: ToolPairs) -> list[Span]:
    """Orders the spans as steps.

    Folded ones come last, so that the visible steps are numbered without gaps.
    """
    traced = {use.span.id: use.span for use in pairs.uses if use.span}
    inferred: dict[str, list[Span]] = defaultdict(list)
    for use in pairs.uses:
        if use.caller and use.span and use.span.id not in tree.by_id:
            inferred[use.caller.id].append(use.span)
    spans = [one for span in tree.spans for one in (traced.get(span.id, span), *inferred.get(span.id, ()))]
    return sorted(spans, key=lambda span: span.kind == "other")


def _last_outputs(tree: SpanTree, spans: list[Span], drawn: Collection[str]) -> dict[str, Message]:
    """Returns the last reply or result inside each card, for those whose span records no output."""
    found: dict[str, Message] = {}
    for span in spans if drawn else ():
        said = span.reply and (span.reply.content or ", ".join(map(call_text, span.reply.calls)))
        if span.kind in ("model", "tool") and (text := said or span.output):
            found |= {
                up.id: Message("assistant", one_line(text, CLIP))
                for up in tree.ancestors(span)
                if up.id in drawn
            }
    return found


class _Toolsets:
    def __init__(self) -> None:
        self.all: dict[str, tuple[ToolSchema, ...]] = {}
        self._last: tuple[tuple[ToolSchema, ...], tuple[str, tuple[ToolSchema, ...], int]] = (), ("", (), 0)

    def add(self, tools: tuple[ToolSchema, ...]) -> tuple[str | None, int]:
        """Adds a set of tools, and returns its digest and its token count."""
        if not tools:
            return None, 0
        if tools != self._last[0]:
            self._last = tools, _as_stored(json.dumps([vars(tool) for tool in tools]))
        name, self.all[name], tokens = self._last[1]
        return name, tokens


@lru_cache(maxsize=64)
def _as_stored(text: str) -> tuple[str, tuple[ToolSchema, ...], int]:
    """Returns the digest, the tools and their tokens, as they will be once stored.

    What JSON cannot hold, such as NaN and lone surrogates, goes first, so that the digest stays true.
    """
    plain = storable(json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False))
    tools = tuple(ToolSchema(**tool) for tool in json.loads(plain))
    return (
        toolset_digest(tools),
        tools,
        token_counts.tool_tokens(tools),
    )


def _storable(sampling: Sampling) -> Sampling:
    return changed(sampling, stop=tuple(map(storable, sampling.stop))) if sampling.stop else sampling


def _estimated_usage(span: Span, prompt_tokens: int, message_index: MessageIndex) -> Usage | None:
    """Estimates a call's usage. Only runs that report no tokens get this, so no total mixes the two."""
    if span.gap or not (span.prompt and span.reply):
        return None
    return Usage(prompt_tokens, message_index.tokens(span.reply), estimated=True)


def _tool_result(span: Span, use: ToolUse) -> Message | None:
    """Returns the text that the model got, or the tool's own output if the model got only its start."""
    got, own = use.result.content if use.result and use.result.role == "tool" else None, span.output
    text = own if got is None or (own and own[:30] == got[:30] and len(own) > len(got)) else got
    text = span.error if text is None else text
    result = None if text is None else Message("tool", text, (), storable(use.id), storable(span.name))
    return use.result if result == use.result else result  # One object needs only one digest.


def _signal_text(signal: Signal) -> str:
    said = "Paused" if signal.pauses else f"Passed control on with {signal.name}"
    return f"{said}: {one_line(signal.text, CLIP)}" if signal.text else f"{said}."


def _output_or_signal(span: Span, signal: Signal, output: Message | None) -> Message:
    """Returns the step's own output or, if it has none, a message that describes the signal."""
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


def _cut_off_cause(span: Span) -> str:
    """Says what cut a span's reply off, unless that was the limit on reply tokens."""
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


def _build_run(
    imported: ImportedTrace,
    tree: SpanTree,
    steps: list[Step],
    toolsets: dict[str, tuple[ToolSchema, ...]],
) -> Run:
    trunk, spans = tree.trunk(), tree.spans
    calls = [span for span in spans if span.kind == "model"]
    task = storable(imported.task.strip() or _infer_task(trunk, calls, spans))[:MAX_TASK_CHARACTERS]
    answer = _infer_answer(tree, trunk, calls) if imported.answer is None else imported.answer
    own_work = [span for span in trunk if span.kind != "other"]
    failed = [*own_work[:1], *trunk[:1], *(trunk + calls[-1:] if answer is None else ())]
    reported = None if parse_signal(imported.error) else imported.error
    error = reported or next((span.error for span in failed if span.error), None)
    models = list(dict.fromkeys(storable(span.model) for span in calls if span.model))
    schemas = {tool.name: tool for tools in toolsets.values() for tool in tools}
    tools = dict.fromkeys([*schemas, *(step.name for step in steps if step.kind == "tool")])
    timed = [span for span in spans if span.kind != "other" and span.started] or spans
    times = [at for span in timed for at in (span.started, span.ended) if at]
    own: dict[str, Any] = {
        "task": task,
        "expected": imported.expected,
        "model": ", ".join(models),
        "tools": list(tools),
    }
    if imported.expected_calls is not None:
        own["expected_calls"] = [call.model_dump(mode="json") for call in imported.expected_calls]
    if imported.also_accepted:
        own["also_accepted"] = list(imported.also_accepted[:MAX_ACCEPTED])
    labels = labels_of(imported)
    return Run(
        *(imported.id, imported.created or min(times, default=time.time()), task, _blank_spec() | own),
        model=", ".join(models[:3]) + ", …" * (len(models) > 3) or "Model unknown",
        origin="import",
        models={name: ModelInfo() for name in models or [""]},
        tools=tuple(RunTool(schema, False) for schema in schemas.values()),
        status="failed" if error else "stopped" if _ends_paused(spans) else "finished",
        answer=answer and storable(answer),
        error=error and storable(error),
        verdict=imported.verdict,
        score_note=imported.verdict_note,
        name=storable(imported.name),
        seconds=max(times, default=0) - min(times, default=0),
        source=imported.source,
        trace_id=plain_trace_id(imported.trace_id),
        labels=labels.labels,
        scores=labels.scores,
        label_origins=labels.label_origins,
        thread=imported.thread or thread_ids.best(found for span in spans for found in span.threads),
        gap=storable(next((span.gap for span in (*calls, *spans) if span.gap and span.kind != "other"), "")),
        **vars(Totals.of(steps)),
    )


def labels_of(imported: ImportedTrace) -> LabelSet:
    """Returns the labels and scores that its spans and its importer give, as far as they can be stored."""
    outermost_first = sorted(imported.spans, key=lambda span: (bool(span.parent), span.started or 0))
    found = trace_labels.combine(span.labels for span in outermost_first)
    return found.merged(usable({**imported.labels, **imported.scores}))


@cache
def _blank_spec() -> dict[str, Any]:
    spec = RunSpec(task="?", strategy=UNKNOWN, memory=UNKNOWN, limits=Limits(model_calls=None))
    return spec.model_dump(mode="json")


def _is_plain(text: str | None) -> bool:
    """Whether it is text other than JSON, whole or cut."""
    start = (text or "").lstrip()[:2]
    return bool(start) and start not in ('{"', "{'", "[{") and isinstance(parsed(text), str)


def _infer_task(trunk: list[Span], calls: list[Span], spans: list[Span]) -> str:
    """Returns the outermost input, or else the first question. A framework's JSON is the last resort."""
    given = [span.input for span in (*trunk, *spans) if span.kind in ("agent", "part")]
    asked = (call.prompt[i].content for call in calls[:5] if (i := task_index(call.prompt)) is not None)
    texts = [*filter(_is_plain, (span.input for span in trunk)), *asked, *filter(_is_plain, given), *given]
    return next(filter(str.strip, [*texts, *(span.name for span in spans[:1])]), "An empty trace").strip()


def _infer_answer(tree: SpanTree, trunk: list[Span], calls: list[Span]) -> str | None:
    """Returns the outermost output, unless that is a framework's state around the last reply."""
    holders = [span for span in trunk if span.output and not span.error]
    if not calls and not holders:
        # With no reply to go by, it is what the last agent gave, or the crew around it.
        agents = [span for span in tree.spans if span.kind == "agent"]
        line = [one for agent in agents[-1:] for one in (agent, *tree.ancestors(agent))]
        holders = [span for span in reversed(line) if span.output and not span.error]
    reply = calls[-1].reply if calls else None
    said = reply.content if reply and not awaits_results(reply) else ""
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
