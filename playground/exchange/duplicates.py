"""Finding the calls that two instrumentations each recorded, with neither span inside the other."""

import re
from collections.abc import Callable, Iterable, Iterator

from playground.exchange.records import Span
from storage.records import Message

MIN_OVERLAP = 0.8
"""The share of the shorter span that must lie inside the longer. Callbacks do not always nest."""
MAX_CANDIDATES = 200
_DIGITS = re.compile(r"\d+")


def duplicates(spans: list[Span], above: Callable[[Span], Iterable[Span]]) -> Iterator[tuple[str, str]]:
    """Yields the id of a call and that of a later span which repeats it. `spans` are in order of start.

    A call has at most one span from each instrumentation, so samples of one prompt stay apart.
    """
    for kind in ("model", "tool"):
        calls = [span for span in spans if span.kind == kind and span.started and span.ended]
        if len({_recorder(span) for span in calls}) < 2:
            continue
        open_calls: list[tuple[Span, set[tuple[str, str]]]] = []
        for span in calls:
            recorder, start, end = _recorder(span), span.started or 0, span.ended or 0
            open_calls = [pair for pair in open_calls[-MAX_CANDIDATES:] if (pair[0].ended or 0) > start]
            fitting = [
                (call, recorders)
                for call, recorders in open_calls
                if recorder not in recorders
                and _overlap(call, span)
                and (_same_reply(call, span) if kind == "model" else _same_result(call, span))
                and (call.scope != span.scope or _related(call, span, above))
            ]
            if not fitting:
                open_calls.append((span, {recorder}))
                continue
            call, recorders = min(fitting, key=lambda pair: abs((pair[0].ended or 0) - end))
            recorders.add(recorder)
            yield call.id, span.id


def _recorder(span: Span) -> tuple[str, str]:
    """Where the scope does not tell two instrumentations apart, their names for a model call do."""
    return span.scope, _DIGITS.sub("", span.name) if span.kind == "model" else ""


def _overlap(first: Span, second: Span) -> bool:
    lengths = [(span.ended or 0) - (span.started or 0) for span in (first, second)]
    shared = min(first.ended or 0, second.ended or 0) - max(first.started or 0, second.started or 0)
    return shared > 0 and shared >= MIN_OVERLAP * min(lengths)


def _related(first: Span, second: Span, above: Callable[[Span], Iterable[Span]]) -> bool:
    """False for calls in parallel branches, where neither parent holds the other call."""
    return any(
        one.parent in (None, other.parent) or any(up.id == one.parent for up in above(other))
        for one, other in ((first, second), (second, first))
    )


def _same_reply(first: Span, second: Span) -> bool:
    """Nothing that both recorded may differ, and they must share an outcome."""
    models = [span.model.rpartition("/")[2].lower() for span in (first, second)]
    if models[0] not in models[1] and models[1] not in models[0]:
        return False
    if first.response_id and second.response_id and first.response_id != second.response_id:
        return False
    if first.prompt and second.prompt and _gist(first.prompt[-1]) != _gist(second.prompt[-1]):
        return False
    agree = []
    if first.reply and second.reply:
        agree.append(_gist(first.reply) == _gist(second.reply))
    if (one := first.usage) and (other := second.usage):
        # One of them may have left out the cache or the thinking, which only the replies can then settle.
        same = one.input_tokens == other.input_tokens, one.output_tokens == other.output_tokens
        agree.append(any(same) if agree else all(same))
    if first.error or second.error:
        agree.append(bool(first.error and second.error))
    return bool(agree) and all(agree)


def _same_result(first: Span, second: Span) -> bool:
    if first.name != second.name:
        return False
    return (
        first.call_id == second.call_id if first.call_id and second.call_id else first.output == second.output
    )


def _gist(message: Message) -> tuple[str, list[str]]:
    return "".join(message.content.split()), [call.name for call in message.calls]
