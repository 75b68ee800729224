"""One of the lettered options that a task lists, given by its letter or by its text."""

import re
from collections.abc import Iterator
from string import ascii_uppercase

from playground.runtime.runner import Scored
from playground.scoring.commitment import MAX_MENTIONS, REPETITIVE, Mention, Reply, decide
from playground.scoring.values import names, quantities
from playground.scoring.words import words


def listed(task: str) -> dict[str, str]:
    """The texts of the options by their letters, as in "A) iron B) tin" or one on each line."""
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


def judge(expected: str, reply: Reply) -> Scored | None:
    options = listed(reply.task)
    letter = re.fullmatch(r"(?i)(?:option )?\(?([a-z])(?:\)|[.):] .+)?\.?", expected)
    by_text = [name for name, text in options.items() if text.casefold() == expected.casefold().rstrip(".")]
    wanted = letter[1].upper() if letter and letter[1].upper() in options else next(iter(by_text), None)
    if not wanted:
        return None
    spans = [(*span, name) for name, text in options.items() for span in _places(text, reply)]
    spans += _letters(reply, "".join(options))
    spans += _positions(reply, "".join(options))
    if len(spans) > MAX_MENTIONS:
        return Scored(None, REPETITIVE)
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
    if not mentions and {word.key for word in reply.words if not word.minor} & {
        word.key for word in words(options[wanted])
    }:
        return Scored(None, "It names no option, but has words of the right one.")
    return decide(reply, mentions, "option")


def _places(text: str, reply: Reply) -> list[tuple[int, int]]:
    if wanted := quantities.read(text):
        return [(one.start, one.end) for one in quantities.Comparison(wanted, reply).mentions() if one.same]
    return [(found[0].start, found[-1].end) for found in names.occurrences(words(text), reply)]


def _positions(reply: Reply, letters: str) -> Iterator[tuple[int, int, str]]:
    """Options named by their place, as in "the second option"."""
    for letter, place in zip(letters, ("first", "second", "third", "fourth", "fifth"), strict=False):
        for match in re.finditer(rf"(?i)\b{place} (?:option|choice)\b", reply.text):
            yield *match.span(), letter


def _letters(reply: Reply, letters: str) -> Iterator[tuple[int, int, str]]:
    for word in reply.words:
        if len(word.written) == 1 and word.written.upper() in letters and names.is_letter(word, reply):
            yield (
                word.start - (reply.text[word.start - 1 : word.start] == "("),
                word.end,
                word.written.upper(),
            )
