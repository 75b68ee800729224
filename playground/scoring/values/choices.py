"""Answers from a fixed set: one of a task's lettered options, or yes or no."""

import re
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_uppercase

from playground.runtime.runner import Scored
from playground.scoring.commitment import (
    MAX_MENTIONS,
    NEGATION,
    REFUSAL,
    TOO_MANY_MENTIONS,
    Mention,
    Reply,
    decide,
)
from playground.scoring.values import names, quantities
from playground.scoring.words import keywords, opposes, words

_MEANINGS = {"yes": True, "true": True, "no": False, "false": False}
# Inside a sentence "no" and "true" are just words: "I have no idea", "a true story".
_YES_OR_NO = re.compile(
    r"\b(?:(?P<yes>yes|yeah|yep|^(?:affirmative|that['’]s right"
    r"|oui|s[íì]|sim|ja|да|はい|是的)(?=[,.!、。]|$))\b"
    r"|^(?:not yet|not at all|(?:absolutely|certainly|definitely) not"
    r"|non|nein|não|nee|нет|いいえ)(?=[,.!、。]|$)"
    r"|(?P<not>(?:not|isn['’]t) )?(?:(?P<true>true|correct)|false"
    r"|incorrect|nope)\b(?! (?!or|and|because|since|that)\w)"
    r"|no\b(?=[*_\"'⟧]*(?:\s*(?:[.,;:!?(–—/]|- |$)| (?:it|the|they|he|she|there|that|this|i|we|you|or"
    r"|and|because|since)\b)))",
    re.I | re.M,
)


def parse_options(task: str) -> dict[str, str]:
    """Returns a task's options by their letters, from "A) iron B) tin" or from one on each line."""
    for label in (r"(?:^|\s)\(?({})\)\s*", r"(?m)^[ \t*-]*({})[.:]\**\s+", r"(?:^|\s)({})[.:]\s+"):
        for letters in (ascii_uppercase, ascii_uppercase.lower()):
            marks = [*re.finditer(label.format(letters[0]), task)][-1:]
            for letter in letters[1:] if marks else ():
                if not (mark := re.compile(label.format(letter)).search(task, marks[-1].end() - 1)):
                    break
                marks.append(mark)
            if len(marks) > 1:
                ends = [*(mark.start() for mark in marks[1:]), len(task)]
                texts = (
                    task[mark.end() : end].partition("\n")[0] for mark, end in zip(marks, ends, strict=True)
                )
                return {
                    letter: re.sub(r"[,;]?(?: or)?[.?]?$", "", text.strip())
                    for letter, text in zip(ascii_uppercase, texts, strict=False)
                }
    return {}


def judge_option(expected: str, reply: Reply) -> Scored | None:
    options = parse_options(reply.task)
    letter = re.fullmatch(r"(?i)(?:option )?\(?([a-z])(?:\)|[.):] .+)?\.?", expected)
    by_text = [name for name, text in options.items() if text.casefold() == expected.casefold().rstrip(".")]
    wanted = letter[1].upper() if letter and letter[1].upper() in options else next(iter(by_text), None)
    if not wanted:
        return None
    spans = [(*span, name) for name, text in options.items() for span in _option_spans(text, reply)]
    spans += _letter_spans(reply, "".join(options))
    spans += _ordinal_spans(reply, "".join(options))
    if len(spans) > MAX_MENTIONS:
        return Scored(None, TOO_MANY_MENTIONS)
    # "tin" inside the option "tin oxide" is no mention of its own.
    spans = [
        a
        for a in spans
        if not any(b[0] <= a[0] and a[1] <= b[1] and b[1] - b[0] > a[1] - a[0] for b in spans)
    ]
    joined: list[tuple[int, int, str]] = []
    for start, end, name in sorted(spans):
        if (
            joined
            and joined[-1][2] == name
            and re.fullmatch(r"[\s*().:,-]*", reply.text[joined[-1][1] : start])
        ):
            start = joined.pop()[0]
        joined.append((start, end, name))
    mentions = [
        Mention(start, end + (reply.text[end : end + 1] == ")"), name == wanted)
        for start, end, name in joined
    ]
    if not any(re.search(r"(?i)\bnone\b", text) for text in options.values()):
        refusals = re.finditer(r"(?i)\bnone of (?:them|these|the (?:above|options))\b", reply.text)
        mentions += [Mention(*one.span(), False) for one in refusals]
    if not mentions and {word.key for word in reply.words if not word.is_function_word} & {
        word.key for word in words(options[wanted])
    }:
        return Scored(None, "It names no option, but has words of the right one.")
    return decide(reply, mentions, "option")


def _option_spans(text: str, reply: Reply) -> list[tuple[int, int]]:
    if wanted := quantities.parse_expected(text):
        return [
            (one.start, one.end) for one in quantities.Comparison(wanted, reply).mentions() if one.matches
        ]
    return [(found[0].start, found[-1].end) for found in names.occurrences(words(text), reply)]


def _ordinal_spans(reply: Reply, letters: str) -> Iterator[tuple[int, int, str]]:
    """Yields the options that the reply names by position, as in "the second option"."""
    for letter, place in zip(letters, ("first", "second", "third", "fourth", "fifth"), strict=False):
        for match in re.finditer(rf"(?i)\b{place} (?:option|choice)\b", reply.text):
            yield *match.span(), letter


def _letter_spans(reply: Reply, letters: str) -> Iterator[tuple[int, int, str]]:
    for word in reply.words:
        if len(word.written) == 1 and word.written.upper() in letters and names.is_letter(word, reply):
            yield (
                word.start - (reply.text[word.start - 1 : word.start] == "("),
                word.end,
                word.written.upper(),
            )


def judge_yes_no(expected: str, reply: Reply) -> Scored | None:
    lead = re.fullmatch(r"(?i)(yes|no|true|false)(?:[.!]?|, [a-z].*)", expected)
    if not lead or (
        expected.count(",") and not re.search(r"(?i)\b(?:is|are|was|were|does|did|do|can|has)", expected)
    ):
        return None
    wanted = _MEANINGS[lead[1].lower()]
    mentions = [
        Mention(
            *match.span(),
            (bool(match["yes"] or match["true"]) != bool(match["not"])) == wanted,
            fit=0 if match["yes"] or match[0].lower() == "no" else -1,
        )
        for match in _YES_OR_NO.finditer(reply.text)
    ]
    if wanted and _contradicts_yes(reply):
        mentions = [
            replace(one, matches=None, doubt="also says the opposite") if one.matches else one
            for one in mentions
        ]
    if mentions or REFUSAL.search(reply.text) or not reply.words:
        return decide(reply, mentions, "yes or no")
    if (said := _answer_by_restating(_without_reasons(reply))) is None:
        return Scored(None, "It says neither yes nor no.")
    return Scored(said == wanted, None if said == wanted else f"It answers {'yes' if said else 'no'}.")


def _contradicts_yes(reply: Reply) -> bool:
    """Whether the first sentence denies what was asked, as in "Yes, it ran, but it did not pass"."""
    if NEGATION.search(reply.question) or not (asked := words(reply.question)):
        return False
    first = reply.text[: reply.sentence(0).stop]
    negated = (" ".join(first[found.end() :].split()[:2]) for found in NEGATION.finditer(first))
    return any(keywords(one) & keywords(asked[-1].written) for one in negated) or (
        opposes(first, reply.question) and not NEGATION.search(first)
    )


def _without_reasons(reply: Reply) -> Reply:
    """Returns only the reply's first statement, unless the rest may take that back."""
    text = reply.text.replace(" no longer ", " not ")
    first, *rest = re.split(r",? (?:because|since)\b|[.;:]\s+", text, maxsplit=1)
    turns = r"(?i)\b(?:but|however|actually|wait|though|although|unless|except|so|therefore|wrong|myth)\b|\?"
    return reply if rest and re.search(turns, rest[0]) else Reply(first, reply.task)


def _answer_by_restating(reply: Reply) -> bool | None:
    """Reads yes or no from a reply that only restates the question, or says "It is not". Else None."""
    if NEGATION.search(reply.question) or re.search(
        r"(?i)\?|\b(?:could|would|maybe|perhaps|either|neither|if|whether|only)\b", reply.text
    ):
        return None
    plain = re.sub(
        r"(?i)\b(?:can|won)['’]t\b|n['’]t\b|(?<=can)not\b|\bindeed\b"
        r"|^(?:unfortunately|sadly|good news|(?:i['’]m )?sorry)\b",
        "",
        reply.text,
    )
    said, asked = (
        [word.key[:5] for word in words(text) if not word.is_function_word]
        for text in (plain, reply.question)
    )
    short = not said and re.fullmatch(r"(?i)(?:it|they|he|she|there) \w+(?: not)? ?\.?", plain.strip())
    negations = len(NEGATION.findall(reply.text))
    return not negations if (short or said == asked != []) and negations < 2 else None
