"""The texts that Toolformer learns from: a user's own, or generated from patterns, which also give tasks."""

import json
import re
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from random import Random

from playground.analysis.attempts import task_key
from playground.config import ASSETS
from playground.errors import UsageError
from playground.parsing.numbers import DIGITS, plain_values
from playground.parsing.text_files import NotText, decode_text
from storage.experiments import Task, TaskSet

NUMBER = re.compile(DIGITS)
MAX_CHARACTERS = 400
MAX_BYTES = 5 * 10**6
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
TASKS = "word-problems"


@dataclass(frozen=True)
class Text:
    text: str
    family: str
    """Texts of one family are never on both sides of a split."""
    answer_at: int | None = None
    """The space before the word with the number that a model is asked to predict."""

    @property
    def answer(self) -> float | None:
        return None if self.answer_at is None else next(iter(plain_values(self.text[self.answer_at :])), None)


def decoded(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise UsageError(f"The text is over {MAX_BYTES // 10**6} MB. A few hundred lines are enough.")
    try:
        return decode_text(data)
    except NotText:
        raise UsageError("That is not a plain text file. Save it as UTF-8 text.") from None


def from_document(document: str) -> list[Text]:
    """Returns each line, or part of a long one, that has three numbers. The last number is its answer.

    Square brackets become round ones, because they mark calls. Texts that differ only in their numbers
    are one family.
    """
    found = {}
    for line in document.translate(str.maketrans("[]", "()")).splitlines():
        for piece in _pieces(" ".join(line.split())):
            numbers = list(NUMBER.finditer(piece))
            if len(numbers) >= 3 and len(piece) <= MAX_CHARACTERS:
                space = piece.rfind(" ", numbers[-2].end(), numbers[-1].start())
                found[piece] = Text(piece, task_key(NUMBER.sub("0", piece)), space if space > 0 else None)
    return list(found.values())


def _pieces(line: str) -> list[str]:
    pieces = [""]
    for sentence in _SENTENCE_END.split(line):
        if len(pieces[-1]) + len(sentence) >= MAX_CHARACTERS:
            pieces.append("")
        pieces[-1] = f"{pieces[-1]} {sentence}".strip()
    return pieces


@dataclass(frozen=True)
class Pattern:
    kind: str
    """An arithmetic sign, `days`, or `none` where no tool can tell the last number."""
    facts: str
    statement: str
    question: str = ""


@cache
def patterns() -> dict[str, Pattern]:
    found = json.loads((ASSETS / "learning" / "patterns.json").read_bytes())["patterns"]
    return {f"pattern {number}": Pattern(**fields) for number, fields in enumerate(found, 1)}


def texts(each: int, seed: int) -> list[Text]:
    """Generates `each` texts from every pattern."""
    made = []
    for name, pattern in patterns().items():
        random = Random(f"text {seed} {name}")
        for _ in range(each):
            values = _values(pattern.kind, random)
            whole = f"{pattern.facts} {pattern.statement}"
            answer_at = len(whole.partition(" {x}")[0].format(**values))
            made.append(Text(whole.format(**values), name, None if pattern.kind == "none" else answer_at))
    return made


def tasks(each: int, seed: int) -> TaskSet:
    made = []
    for name, pattern in patterns().items():
        random = Random(f"task {seed} {name}")
        for number in range(1, each + 1) if pattern.question else ():
            values = _values(pattern.kind, random)
            text = f"{pattern.facts.format(**values)} {pattern.question}"
            made.append(Task(f"{name}.{number}", {"task": text, "expected": str(values["x"])}))
    return TaskSet(TASKS, tuple(made), "Generated word problems of one step.")


def family_of(task: Task) -> str:
    """Returns the pattern of a generated task. Any other task is a family of its own."""
    pattern = task.id.partition(".")[0]
    return pattern if pattern in patterns() else task_key(task.text)


def _values(kind: str, random: Random) -> dict[str, object]:
    large, other = random.randint(120, 980), random.randint(120, 980)
    small, middling = random.randint(12, 39), random.randint(41, 99)
    if kind == "days":
        start = date(2010, 1, 1) + timedelta(random.randrange(5000))
        first, last = (f"{day.day} {day:%B %Y}" for day in (start, start + timedelta(large // 3)))
        return {"a": first, "b": last, "x": large // 3}
    numbers = {
        "+": (large, other, large + other),
        "-": (large + other, other, large),
        "*": (middling, small, middling * small),
        "/": (large * small, small, large),
        "none": (large, small, other),
    }
    return dict(zip("abx", numbers[kind], strict=True))
