"""Multiple-choice tasks: the options go into the task's text, and the expected answer becomes a letter."""

import re
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS
from typing import Any

from playground.datasets.answers import parse_text_list, value_text
from playground.datasets.formats import Record
from playground.errors import UsageError
from playground.loaders.review import Review, UnreadableFile, quote
from playground.runtime.spec import normalize_name

_LABELLED = re.compile(r"\(?([A-Za-z]|\d\d?)\s?(?:\)\s*|[.:]\s+)(.+)", re.DOTALL)
_INLINE_LABEL = re.compile(r"(?:^|[,;\s]\s?)(?=\(?[A-Za-z]\s?[).:]\s)")
_NOTATIONS = {
    "label": "a label",
    "text": "an option's text",
    "from-0": "counted from 0",
    "from-1": "counted from 1",
}


@dataclass(frozen=True)
class _Answer:
    place: str
    text: str
    options: list[str]
    positions: dict[str, int]
    """The index of the option that the answer names, under each notation that fits it."""


def add_options(records: list[Record], review: Review) -> None:
    """Rewrites each record that has `choices`, and marks it by leaving a list of them there."""
    answers: list[tuple[Record, list[_Answer]]] = []
    for record in records:
        try:
            labels, options = _parse_options(record.values.pop("choices", None))
            task = value_text(record.values.get("task"), "task")
        except UsageError as error:
            raise UnreadableFile(f"{record.place}: {error}") from None
        if not options:
            continue
        lines = [f"{letter}) {option}" for letter, option in zip(LETTERS, options, strict=False)]
        if task and not all(line in task for line in lines):
            record.values["task"] = "\n".join([task, *lines])
        record.values["choices"] = options
        given = record.values["expected"]
        if len(given) == 1 and given[0] not in options and _are_letters(given[0], len(options)):
            record.values["expected"] = [", ".join(re.findall("[A-Z]", given[0]))]
            continue
        answers.append((record, [_locate_answer(record.place, text, labels, options) for text in given]))
    all_answers = [answer for _, own_answers in answers for answer in own_answers]
    word_notation = _choose_notation([one for one in all_answers if not one.text.isdecimal()], None, review)
    digit_notation = _choose_notation(
        [one for one in all_answers if one.text.isdecimal()], word_notation, review
    )
    for record, own_answers in answers:
        record.values["expected"] = [
            _answer_letter(one, digit_notation if one.text.isdecimal() else word_notation)
            for one in own_answers
        ]


def _are_letters(text: str, count: int) -> bool:
    """Whether an answer is several of the choices together, such as "A, C"."""
    letter = f"[{LETTERS[:count]}]"
    return bool(re.fullmatch(rf"{letter}(?:(?:[,;] ?| and | ){letter})+", text))


def _parse_options(value: Any) -> tuple[list[str], list[str]]:
    """Returns the file's own labels, if it has any, and the options."""
    if isinstance(value, str):
        value = _split_options(value.strip())
    labels: list[Any] = []
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        labels, value = value.get("label") or [], value["text"]
    elif isinstance(value, dict):
        labels, value = list(value), list(value.values())
    elif isinstance(value, list) and all(isinstance(item, dict) and "text" in item for item in value):
        labels = [item.get("label", item.get("key", item.get("id"))) for item in value]
        value = [item["text"] for item in value]
    if not value:
        return [], []
    if not (isinstance(value, list) and isinstance(labels, list) and 1 < len(value) <= len(LETTERS)):
        raise UsageError(f'Its choices must be a list of 2 to {len(LETTERS)} texts, such as ["tin", "lead"].')
    options = [" ".join(value_text(item, "choice").split()) for item in value]
    found = [match for option in options if (match := _LABELLED.fullmatch(option))]
    own = [match[1].upper() for match in found]
    if own in (list(LETTERS[: len(options)]), [str(n + 1) for n in range(len(options))]):
        return own, [match[2] for match in found]
    own = [value_text(label, "label").upper() for label in labels]
    return own if len(own) == len(options) and all(own) else [], options


def _split_options(cell: str) -> list[str]:
    if (texts := parse_text_list(cell)) is not None:
        return texts
    if re.match(r"\(?[Aa]\s?[).:]\s", cell) and "\n" not in cell:
        parts = [part.strip(" ,;|") for part in _INLINE_LABEL.split(cell) if part.strip()]
        if "".join(part.lstrip("(")[:1].upper() for part in parts) == LETTERS[: len(parts)]:
            return parts
    cell = cell[1:-1] if cell.startswith("[") and cell.endswith("]") else cell
    separator = next((mark for mark in ("\n", "|", ";", ", ") if mark in cell), ",")
    return [part.strip() for part in cell.split(separator) if part.strip()]


def _locate_answer(place: str, text: str, labels: list[str], options: list[str]) -> _Answer:
    positions: dict[str, int] = {}
    plain = " ".join(text.split())
    for same in (str, str.casefold, lambda option: normalize_name(option.rstrip("."))):
        if matches := [at for at, option in enumerate(options) if same(option) == same(plain)]:
            positions["text"] = matches[0]
            break
    bare = re.sub(r"(?i)^(?:option|choice|answer)[ _]?", "", plain).strip("().: ").upper()
    if both := _LABELLED.fullmatch(plain):  # Such as "B) tin".
        bare = both[1].upper() if both[2].casefold() in map(str.casefold, options) else bare
    for names in (labels, list(LETTERS[: len(options)])):
        if bare in names:
            positions.setdefault("label", names.index(bare))
    if bare.isdecimal() and len(bare) < 3 and not any(label.isdecimal() for label in labels):
        counted = {"from-0": int(bare), "from-1": int(bare) - 1}
        positions |= {notation: at for notation, at in counted.items() if 0 <= at < len(options)}
    if not positions:
        raise UnreadableFile(
            f"the expected answer in {place}, {quote(text)}, is none of its choices. "
            "Write a choice's letter or its text, or rename the columns if they hold no choices."
        )
    return _Answer(place, text, options, positions)


def _choose_notation(answers: list[_Answer], preferred: str | None, review: Review) -> str | None:
    """Returns the notation (label, text or index) that fits all the answers. None if none does."""
    notations = [
        notation for notation in _NOTATIONS if all(notation in answer.positions for answer in answers)
    ]
    if not answers or not notations:
        counted = {notation for one in answers if len(one.positions) == 1 for notation in one.positions}
        if counted >= {"from-0", "from-1"}:
            first, second = (
                next(a for a in answers if set(a.positions) == {w}) for w in ("from-0", "from-1")
            )
            raise UnreadableFile(
                f"{first.place} counts its choices from 0, and {second.place} from 1. Write letters instead."
            )
        return None
    if preferred in notations:
        return preferred
    differing = next(
        (one for one in answers if len({one.positions[notation] for notation in notations}) > 1), None
    )
    if differing is None:
        return notations[0]
    options = {
        notation: f"{_NOTATIONS[notation]}: {quote(differing.options[differing.positions[notation]])}"
        for notation in notations
    }
    return review.ask("index", f"Which choice is {quote(differing.text)} in {differing.place}?", options)


def _answer_letter(answer: _Answer, notation: str | None) -> str:
    if notation:
        return LETTERS[answer.positions[notation]]
    if len(positions := set(answer.positions.values())) > 1:
        raise UnreadableFile(
            f"the expected answer in {answer.place}, {quote(answer.text)}, could name more than one of its "
            "choices. Give every task's answer in the same way, such as by its letter."
        )
    return LETTERS[positions.pop()]
