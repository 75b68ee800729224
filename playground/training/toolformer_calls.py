"""Toolformer's calls (Schick et al., 2023): how they are written, run and filtered."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from playground.errors import ToolError, UsageError
from playground.formatting import plural
from playground.parsing.numbers import plain_values
from playground.tools.calculator import calculator
from playground.tools.dates import days_between
from playground.training.texts import Text

OPEN, ARROW = " [", " ->"
MIN_KEPT = 4
WEIGHTS = tuple((5 - distance) / 15 for distance in range(5))
"""The paper's max(0, 1 - 0.2 t) for the t-th token after a call, scaled to add up to 1."""
MAX_RESULT_LENGTH = 30
_CALL = re.compile(r"(\w+)\((.+)\)")
_YEAR = r"\b(?:1[5-9]|20)\d\d\b"
_MONTH = r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DATE = re.compile(rf"{_YEAR}-\d\d-\d\d|\d\d? {_MONTH} {_YEAR}|{_MONTH} \d\d?, {_YEAR}")


@dataclass(frozen=True)
class Api:
    run: Callable[[str], str]
    suits: Callable[[str], bool]
    """Whether a text holds enough to make a call of. Calls are sampled only after such a start."""
    instruction: str
    examples: tuple[str, ...]

    def prompt(self, text: str) -> str:
        shown = "".join(f"Input: {without_calls(one)}\nOutput: {one}\n\n" for one in self.examples)
        return f"{self.instruction}\n\n{shown}Input: {text}\nOutput:"


def _calculate(expression: str) -> str:
    result = calculator(expression)
    return f"{float(result):.2f}".rstrip("0").rstrip(".") if "." in result else result


def _count_days(arguments: str) -> str:
    if len(dates := _DATE.findall(arguments)) != 2:
        raise ToolError("It takes two dates.")
    return days_between(*dates)


APIS = {
    "calculator": Api(
        _calculate,
        lambda text: len(plain_values(_DATE.sub("", text))) >= 2,
        "Add calls to a calculator to the text.",
        (
            "I had 85 nuts and ate 27, so I have [calculator(85 - 27)] 58 left.",
            "He fills 14 trays with 6 cups each, or [calculator(14 * 6)] 84 cups.",
            "When 96 cards are dealt to 4 players, each has [calculator(96 / 4)] 24 cards.",
            "With 31 cats and 46 dogs, the vet saw [calculator(31 + 46)] 77 pets.",
        ),
    ),
    "days_between": Api(
        _count_days,
        lambda text: len(_DATE.findall(text)) >= 2,
        "Add calls to a calendar to the text.",
        (
            "I was ill from 2 May 1998 to 19 May 1998, for [days_between(2 May 1998, 19 May 1998)] 17 days.",
            "It hatched on 9 June 2004 and flew on 1 July 2004, aged "
            "[days_between(9 June 2004, 1 July 2004)] 22 days.",
        ),
    ),
}


@dataclass(frozen=True)
class Call:
    at: int
    """The index of the space in the text before which the call stands."""
    call: str
    result: str | None = None
    saved: float | None = None
    """The loss that its result saves."""
    problem: str = ""
    """Why the call's loss was not measured."""


@dataclass(frozen=True)
class AnnotatedText:
    text: Text
    calls: tuple[Call, ...]

    def kept(self, threshold: float) -> list[Call]:
        """Returns the best call at each place, if it saves enough, in the order of the text."""
        passing = [call for call in self.calls if call.saved is not None and call.saved >= threshold]
        best = {call.at: call for call in sorted(passing, key=lambda call: call.saved or 0)}
        return [best[at] for at in sorted(best)]


def without_calls(text: str) -> str:
    return re.sub(r" \[[^\]]*\]", "", text)


def execute(call: str) -> str:
    if not (found := _CALL.fullmatch(call.strip())) or found[1] not in APIS:
        raise ToolError(f"It is not a call to {' or '.join(APIS)}.")
    if len(result := APIS[found[1]].run(found[2])) > MAX_RESULT_LENGTH:
        raise ToolError("The result is too long.")
    return result


def tried(text: str, at: int, call: str) -> Call:
    """Runs a sampled call, unless it uses a number from later in the text, which only sampling can see."""
    if (set(plain_values(call)) - set(plain_values(text[:at]))) & set(plain_values(text[at:])):
        return Call(at, call, problem="It uses a number from later in the text.")
    try:
        return Call(at, call, execute(call))
    except ToolError as error:
        return Call(at, call, problem=str(error))


def weighted(losses: Iterable[float]) -> float:
    """Returns the weighted sum of the losses of the tokens that follow a call's place."""
    return sum(weight * loss for weight, loss in zip(WEIGHTS, losses, strict=False))


def loss_saved(
    plain: Sequence[float], without_result: Sequence[float], with_result: Sequence[float]
) -> float:
    return min(weighted(plain), weighted(without_result)) - weighted(with_result)


def check_kept(annotated: Sequence[AnnotatedText], threshold: float) -> list[AnnotatedText]:
    """Returns the texts that keep a call, or raises `UsageError` if they are too few.

    A text that keeps none may just have had no good sample, and would teach the model not to call.
    """
    if len(kept := [one for one in annotated if one.kept(threshold)]) < MIN_KEPT:
        raise UsageError(
            f"{len(kept)} of {plural(len(annotated), 'text')} kept a call at the threshold {threshold:g}, "
            f"and training needs at least {MIN_KEPT}. Lower the threshold, or give more text in which a "
            "number follows from earlier numbers or dates."
        )
    return kept
