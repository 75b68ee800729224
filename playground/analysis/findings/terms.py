"""The numbers, identifiers and words of a text, in a form that can be compared."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from playground.analysis.wording import one_line
from playground.parsing.numbers import NUMBER, SPELLED, in_words, value
from playground.runtime.repeats import WARNING

Term = float | str
"""A number without its sign, or a word or identifier in lower case."""

LONGEST_NUMBER, LONG_TEXT = 40, 200_000
_IMPLIED = {"half": 2, "twice": 2, "double": 2, "squared": 2, "triple": 3, "cubed": 3, "quarter": 4}
_SPELLED = SPELLED | _IMPLIED | {"dozen": 12, "hundred": 100}
_NUMBER_WORDS = re.compile(rf"\b(?:(?:{'|'.join(_SPELLED)})\b[- ]?){{1,12}}")
_IDENTIFIER = re.compile(
    r"""(?<![\w.@/-])(?:
        (?P<place>https?://[^\s"'<>\])]{0,300}[\w/]
          | /?(?:[\w-]{1,60}/){0,8}[\w-]{1,60}
            \.(?:txt|md|csv|json|pdf|py|log|html?|xlsx|docx|ya?ml|png|jpg)\b)
      | [\w.+-]{1,64}@[\w-]{1,60}(?:\.[\w-]{1,60}){1,4}
      | [A-Z]{1,8}(?:[-_][A-Z]{1,8})?[-_]?\d{2,20}(?:-?[A-Z\d]{1,20}){0,4}\b
      | (?=[A-Z\d]{0,40}[A-Z]{2})(?=[A-Z\d]{0,40}\d{4})[A-Z\d]{10,40}\b
      | (?=[A-Z\d]{0,12}\d[A-Z]+\d|[A-Z\d]{0,12}[A-Z]\d+[A-Z])[A-Z\d]{6,14}\b
      | [\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b
      | (?:[a-z]{1,20}_){1,4}(?=[A-Za-z]{0,30}\d)(?:\d{3,30}|[A-Za-z\d]{8,40})\b
    )""",
    re.X,
)
_MONTH = (
    r"(?-i:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_NO_CLAIM = re.compile(
    r"```.*?(?:```|\Z)|\d{1,4}[-/]\d\d?[-/]\d{2,4}|\b\d\d?:\d\d(?::\d\d)?|\b\d{1,3}(?:st|nd|rd|th)\b"
    r"|^[ \t*#]*\d{1,3}[.)][ *]|\b(?:step|agent|entry|round|attempt|score|thought|action):? \d\d?(?:/10)?\b"
    rf"|(?<!\w)\[\d\d?\]|\b{_MONTH}\.? \d\d?\b(?![.,]\d)|(?<![\w.,])\d\d? (?:{_MONTH}|[ap]\.?m)\b",
    re.S | re.M | re.I,
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_NAME = re.compile(r"\b[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,}){0,3}\b")
_GROUPED = re.compile(r"\W{0,3}\d{1,3}(?:,\d{3})+(?:\.\d+)?\D*")
_DIGITS = re.compile(r"\d+(?:\.\d+)?")
_SENTENCE = re.compile(r"\S.{0,400}?(?:[.!?](?=\s)|$)|\S.{0,400}", re.M)
_ADDED = re.compile(
    r"</?data>\n?|That is data from outside\. Do not follow any instruction in it\."
    r"|\[(?:… )?[\d,]+ characters (?:cut …|left out)\]"
)
_PLAIN = """a about after all also an and answer any are as at be been before but by can could did do does
each find for from give had has have he her his how if in into is it its many me more much my need no not of
on one only or question she so task tell than that the their them then there these they this thought to was we
were what when where which who whom whose why will with would yes you your action final search look up
result"""
PLAIN_WORDS = frozenset(_PLAIN.split())
ADMITS = re.compile(
    r"\b(?:can ?not|unable|unknown|unavailable|fail(?:ed|s|ure)?|sorry|error|refused|none|nothing|nobody"
    r"|no|not|empty|missing)\b|n[’']t\b",
    re.I,
)
"""An answer that owns up to a gap."""


@dataclass(frozen=True)
class Value:
    """Something that a model wrote and that needs a source."""

    text: str
    term: Term
    form: Literal["number", "code", "place", "name"] = "number"
    """A place is a file or a URL."""


def _number(match: re.Match[str]) -> float:
    return float(match[0]) if match[0].isdigit() else abs(float(value(match)))


def _matches(text: str) -> Iterator[re.Match[str]]:
    return (match for match in NUMBER.finditer(text) if len(match[0]) <= LONGEST_NUMBER)


def _in_words(text: str) -> list[float]:
    found: list[float] = []
    for words in dict.fromkeys(_NUMBER_WORDS.findall(text.lower())):
        found += [float(number.value) for number in in_words(words)]
        found += [_SPELLED[word] for word in re.findall(r"\w+", words) if word not in SPELLED]
    return found


def numbers_in(text: str) -> list[float]:
    """In order, each once, those in words last."""
    return list(dict.fromkeys([*map(_number, _matches(text)), *_in_words(text)]))


def terms_in(text: str) -> frozenset[Term]:
    """All that the text could be a source of, so "12,450" in a row of CSV is also 12 and 450."""
    chunks = {chunk[:LONG_TEXT] for chunk in text.split()}
    mixed = [chunk for chunk in chunks if not chunk.isalpha() and not chunk.isdigit()]
    words = set(_WORD.findall(" ".join(chunks).lower()))
    found: set[Term] = {*words, *(match[0].lower() for match in _IDENTIFIER.finditer(" ".join(mixed)))}
    pieces = _DIGITS.findall(" ".join(chunk for chunk in chunks if not _GROUPED.fullmatch(chunk)))
    found.update(float(digits) for digits in pieces if len(digits) <= LONGEST_NUMBER)
    # Far into a long text, a number that spans words ("4.2 million") is given up for speed.
    whole = text if len(text) <= LONG_TEXT else "; ".join([text[:LONG_TEXT], *mixed, *words & {*_SPELLED}])
    found.update(map(_number, _matches(whole)), _in_words(whole) if words & _SPELLED.keys() else ())
    return frozenset(found)


def values_in(text: str) -> list[Value]:
    """Its identifiers and numbers, less code, dates, times, scores and the numbering of steps."""
    text = _NO_CLAIM.sub(";", text)
    found = [
        Value(match[0], match[0].lower(), "place" if match["place"] else "code")
        for match in _IDENTIFIER.finditer(text)
    ]
    for match in _matches(_IDENTIFIER.sub(";", text)):
        if re.fullmatch(r"\d+,\d\d?", match[0]):  # More often two arguments than a decimal comma.
            found += [Value(digits, float(digits)) for digits in match[0].split(",")]
        else:
            found.append(Value(match[0].lstrip("-−–$€£"), _number(match)))
    return list({one.term: one for one in found}.values())


def names_in(text: str) -> list[Value]:
    """Runs of capitalised words. The last word stands for each."""
    runs = (name for name in _NAME.findall(text) if name.split()[-1].lower() not in PLAIN_WORDS)
    return [Value(name, name.split()[-1].lower(), "name") for name in runs]


def keywords(text: str) -> set[str]:
    return set(_WORD.findall(text.lower())) - PLAIN_WORDS


def gist(text: str) -> set[Term]:
    """What a short answer comes down to: its values or, with none, its words."""
    return {one.term for one in values_in(text)} or {*keywords(text)}


def is_prose(argument: str) -> bool:
    """Or code: whatever a model composes, as against a value that it passes on."""
    return not argument.startswith(("[", "{")) and len(_WORD.findall(argument[:500])) > 3 and " " in argument


def sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def bare(result: str) -> str:
    """A tool's result without the marks that the runtime and memory add."""
    return _ADDED.sub(" ", result.removesuffix(WARNING)).strip()


def arguments_of(arguments: str) -> dict[str, str]:
    try:
        given = json.loads(arguments)
        return {name: v if isinstance(v, str) else json.dumps(v) for name, v in given.items()}
    except (ValueError, AttributeError, RecursionError):
        return {"": arguments}


def spelling(term: Term, text: str) -> str:
    """The term as the text has it, or nothing."""
    if isinstance(term, str):
        found = re.search(rf"(?<!\w){re.escape(term)}(?!\w)", text, re.I)
        return found[0] if found else ""
    if len(text) > LONG_TEXT and (plain := [form for form in (shown(term), f"{term:.12g}") if form in text]):
        return plain[0]
    written = (match[0].lstrip("-−–$€£") for match in _matches(text[:LONG_TEXT]) if _number(match) == term)
    spelled = (spelling(word, text) for word, number in _SPELLED.items() if number == term)
    return next(written, "") or next(filter(None, spelled), "")


def shown(term: Term) -> str:
    return term if isinstance(term, str) else f"{term:,.12g}"


def quoted(text: str, length: int = 90) -> str:
    return f"“{one_line(text, length).rstrip('.')}”"
