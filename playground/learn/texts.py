"""The texts that Toolformer learns from."""

import re
from dataclasses import dataclass

from playground.analysis.attempts import task_key
from playground.parsing.numbers import DIGITS
from playground.parsing.text import NotText, decode_text
from playground.runtime.errors import UsageError

NUMBER = re.compile(DIGITS)
MOST_CHARACTERS = 400
MOST_BYTES = 5 * 10**6
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


@dataclass(frozen=True)
class Text:
    text: str
    family: str
    """Texts of one family are never on both sides of a split."""
    answer_at: int | None = None
    """The space before the word with the number that a model is asked to predict."""

    @property
    def answer(self) -> float | None:
        return None if self.answer_at is None else next(iter(numbers_in(self.text[self.answer_at :])), None)


def numbers_in(text: str) -> list[float]:
    return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


def decoded(data: bytes) -> str:
    if len(data) > MOST_BYTES:
        raise UsageError(f"The text is over {MOST_BYTES // 10**6} MB. A few hundred lines are enough.")
    try:
        return decode_text(data)
    except NotText:
        raise UsageError("That is not a plain text file. Save it as UTF-8 text.") from None


def from_document(document: str) -> list[Text]:
    """Each line, or each few sentences of a long one, that has three numbers. The last is its answer.

    Square brackets become round ones, because they mark calls. Texts that differ only in their numbers
    are one family.
    """
    found = {}
    for line in document.translate(str.maketrans("[]", "()")).splitlines():
        for piece in _pieces(" ".join(line.split())):
            numbers = list(NUMBER.finditer(piece))
            if len(numbers) >= 3 and len(piece) <= MOST_CHARACTERS:
                space = piece.rfind(" ", numbers[-2].end(), numbers[-1].start())
                found[piece] = Text(piece, task_key(NUMBER.sub("0", piece)), space if space > 0 else None)
    return list(found.values())


def _pieces(line: str) -> list[str]:
    pieces = [""]
    for sentence in _SENTENCE_END.split(line):
        if len(pieces[-1]) + len(sentence) >= MOST_CHARACTERS:
            pieces.append("")
        pieces[-1] = f"{pieces[-1]} {sentence}".strip()
    return pieces
