"""The tool results that an answer rests on, as far as shared words and figures can tell."""

import re
from typing import NamedTuple

from playground.analysis.captions import result_text
from playground.analysis.wording import headline, one_line
from playground.parsing import numbers
from storage.records import ToolDetail, Trace

MOST_SOURCES, MOST_OF_A_STEP = 6, 3
READ_CHARACTERS = 20_000
_WORD = re.compile(r"[^\W\d_]{4,}")
_PASSAGE_END = re.compile(r"\n|(?<=[^\W\d][.!?]) (?=[A-Z])")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "about also been does found from have into more most other over than that their them then there "
        "they this those were what when where which will with words would",
    )
)


class Source(NamedTuple):
    step: int
    call: str
    passage: str


def sources(trace: Trace) -> list[Source]:
    """Working back from the answer and the figures of the last reply: a passage counts if it brought
    something that those, or the call of a later source, hold. If none did, it counts if it shares any
    of the answer's words."""
    answer, asked = _terms(trace.run.answer or ""), _terms(trace.run.task)
    if not answer:
        return []
    replies = [result_text(step) for step in trace.steps if step.kind == "model"]
    wanted = answer | {term for reply in replies[-1:] for term in _terms(reply) if term[0].isdigit()}
    used: dict[str, Source] = {}
    related: dict[str, Source] = {}
    for step in reversed(trace.steps):
        if not isinstance(step.detail, ToolDetail) or step.error:
            continue
        given = _terms(step.detail.arguments)
        news = wanted - asked - given
        passages = [(text, _terms(text)) for text in _PASSAGE_END.split(result_text(step)[:READ_CHARACTERS])]
        passages.sort(key=lambda pair: (-len(pair[1] & news), -len(pair[1] & (asked | given))))
        for place, (text, terms) in enumerate(passages[:MOST_OF_A_STEP]):
            source = Source(step.number, headline(step)[0], one_line(text, 240))
            if terms & news:
                used[source.passage] = source
                news -= terms
                wanted |= given
            elif terms & answer and not place:
                related[source.passage] = source
    return sorted(list((used or related).values())[:MOST_SOURCES])


def _terms(text: str) -> set[str]:
    text = text[:READ_CHARACTERS]
    figures = {str(abs(number).normalize()) for number in numbers.values(text)}
    return figures | set(_WORD.findall(text.lower())) - _COMMON
