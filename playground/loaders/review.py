"""What a reader tells the user about a file: its refusals, its notes, and its questions."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath

from playground.errors import UsageError
from playground.parsing.text_files import NotText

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

MAX_UNPACKED_BYTES = 100_000_000

_OLD_OFFICE_FORMATS = {".doc": ".docx", ".ppt": ".pptx", ".xls": ".xlsx"}
_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[ \t]*([\w+-]*)[^`\n]*$", re.MULTILINE)
_DATA_FORMATS = ("csv", "tsv", "json", "jsonl", "ndjson")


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
        """Returns a view of this review whose questions concern one table or column of several."""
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


def list_first(items: Sequence[str], limit: int = MAX_LISTED) -> str:
    """Joins the first few items with commas, and says how many more there are."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


class UnreadableFile(Exception):
    """A file is refused. The message gives the cause and the fix; `checked_file` adds the file's name."""


@contextmanager
def checked_file(name: str, data: bytes, suffixes: tuple[str, ...], max_bytes: int) -> Iterator[str]:
    """Checks a file's type and size, and yields its lower-case suffix.

    Any error raised inside the block becomes a UsageError that names the file.
    """
    suffix = PurePath(name).suffix.lower()
    try:
        if _OLD_OFFICE_FORMATS.get(suffix) in suffixes:
            raise UnreadableFile(f"it is in an old Office format. Save it as {_OLD_OFFICE_FORMATS[suffix]}.")
        if suffix not in suffixes:
            raise UnreadableFile(f"its type is not supported. Save it as one of {', '.join(suffixes)}.")
        if not data:
            raise UnreadableFile("it is empty. Choose a file with something in it.")
        if len(data) > max_bytes:
            raise UnreadableFile(f"it is larger than {max_bytes / 1e6:g} MB. Split it into smaller files.")
        if suffix in _OLD_OFFICE_FORMATS.values():
            _check_office(data, suffix)
        yield suffix
    except (UnreadableFile, AnswerNeeded, NotText) as refusal:
        raise UsageError(f"Cannot read {name}: {refusal}") from None
    except ImportError:
        raise
    except Exception as error:
        # The parsers have no common error: damage surfaces as anything from KeyError to zlib.error.
        raise UsageError(
            f"Cannot read {name}: it is damaged, or not really a {suffix} file. "
            "Open it in the program that made it and save a new copy."
        ) from error


def without_fence(text: str, review: Review) -> str:
    """Returns the data inside a Markdown fence, as copied from a chat. Line numbers stay the same."""
    if "```" not in text and "~~~" not in text:
        return text
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    fences: list[re.Match[str]] = []
    quotes = counted = 0
    for fence in _FENCE.finditer(text):
        quotes, counted = quotes + text.count('"', counted, fence.start()), fence.start()
        # After an odd number of quotes, the fence is part of a CSV cell.
        if quotes % 2 == 0 or (fences and not text[fence.end() : fence.end() + 1000].strip()):
            fences.append(fence)
    if not fences:
        return text
    opening, closing = fences[0], fences[1] if fences[1:] else None
    before, after = text[: opening.start()], text[closing.end() :] if closing else ""
    introduced = not before.strip() or before.rstrip().endswith(":") or opening[1].lower() in _DATA_FORMATS
    if fences[2:] or not introduced:
        line = text.count("\n", 0, fences[2 if introduced else 0].start()) + 1
        raise UnreadableFile(f"line {line} has a Markdown code fence among the data. Keep only the data.")
    if outside := f"{before} {after}".strip():
        review.note(f"The text outside the Markdown fence is left out: {quote(outside)}.")
    return "\n" * before.count("\n") + text[opening.end() : closing.start() if closing else None]


def _check_office(data: bytes, suffix: str) -> None:
    # Office wraps an encrypted file in the container of its old formats.
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise UnreadableFile("it is encrypted. Save a copy without the password.")
        raise UnreadableFile(
            f"it is encrypted or in an old Office format. Save it as {suffix} without a password."
        )
    # The declared sizes can be trusted, because zipfile reads no further than they say.
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UnreadableFile(
                f"it unpacks to more than {MAX_UNPACKED_BYTES / 1e6:g} MB. Split it into smaller files."
            )
