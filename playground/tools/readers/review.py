"""What a reader tells the user about a file, and what it asks where the file can be read in two ways."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from playground.runtime.errors import UsageError

MAX_LISTED = 5

ANSWERS = {
    "header": ("yes", "no"),
    "totals": ("skip", "keep"),
    "decimal": ("point", "comma"),
    "dates": ("day-first", "month-first", "text"),
    "century": ("1900", "2000"),
    "serials": ("dates", "numbers"),
    "versions": ("text", "numbers"),
    "commas": ("list", "decimal"),
    "lists": ("any", "whole", "by-task"),
    "index": ("from-0", "from-1", "text", "label"),
    "same-name": ("replace", "keep"),
}
"""Each kind of question, with the answers that it can have."""


@dataclass(frozen=True)
class Question:
    key: str
    """A key of `ANSWERS`. A question on one sheet or column has that name and a dot before it."""
    text: str
    options: Mapping[str, str]
    """Each answer, with what it means for this file."""
    answer: str | None
    """The user's answer or else the likeliest one. None if no answer is likely enough."""


class AnswerNeeded(Exception):
    """The file cannot be read until the last of the review's questions is answered."""


@dataclass
class Review:
    """Holds the user's answers, and collects the questions and notes of one reading of a file."""

    answers: Mapping[str, str] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    prefix: str = ""

    def ask(self, kind: str, text: str, options: Mapping[str, str], default: str | None = None) -> str:
        """Returns the user's answer, or else the default. With neither, it raises `AnswerNeeded`."""
        key = self.prefix + kind
        given = (self.answers.get(key), self.answers.get(kind))
        answer = next((one for one in given if one in options), default)
        if answer is None:
            self.questions[key] = Question(key, text, options, None)
            flags = " or ".join(f"--assume {key}={one} ({meaning})" for one, meaning in options.items())
            raise AnswerNeeded(f"{text} Choose with {flags}.")
        self.questions.setdefault(key, Question(key, text, options, answer))
        return answer

    def note(self, text: str) -> None:
        self.notes.append(" ".join(text.split()))

    def within(self, name: str) -> "Review":
        """The same review, with questions that concern one table or column of several."""
        return Review(self.answers, self.questions, self.notes, f"{self.prefix}{name}.")

    @property
    def waits(self) -> bool:
        """Whether a question has no answer yet."""
        return any(question.answer is None for question in self.questions.values())


def parse_answers(pairs: Iterable[str]) -> dict[str, str]:
    """Reads answers such as "dates=day-first"."""
    answers = {}
    for pair in pairs:
        key, _, answer = (part.strip().lower() for part in pair.partition("="))
        if (kind := key.rpartition(".")[2]) not in ANSWERS:
            raise UsageError(f"There is no question named {key[:40]!r}. Pick from: {', '.join(ANSWERS)}.")
        if answer not in ANSWERS[kind]:
            raise UsageError(f"The answer to {kind} must be one of: {', '.join(ANSWERS[kind])}.")
        answers[key] = answer
    return answers


def quote(value: object, length: int = 60) -> str:
    text = " ".join(str(value).split())
    return f'"{text}"' if len(text) <= length else f'"{text[: length - 1]}…"'


def listed(items: Sequence[str], most: int = MAX_LISTED) -> str:
    """The first few items, and how many more there are."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
