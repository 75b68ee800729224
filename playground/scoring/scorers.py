"""The scorers with a fixed rule: tests, patterns, exact match, contains, token F1 and the Game of 24."""

import ast
import builtins
import operator
import re
import string
import sys
import textwrap
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any

from playground.parsing.numbers import NUMBER, value
from playground.runtime.runner import Scored
from playground.runtime.sandbox import run_code
from playground.scoring.answers import extract_code
from storage.records import digest

TIMEOUT_SECONDS = 10.0
MAX_NOTE_CHARACTERS = 200
_TYPE_MODULES = ("builtins", "collections", "re", "datetime", "typing")

_LEADING_ZEROS = re.compile(r"0\d+")
"""A code such as 007, whose zeros count."""
_PUNCTUATION = str.maketrans("", "", string.punctuation)

_SIGNS = str.maketrans("×·÷−–[]{}", "**/--()()")
_SPELLED = {
    r"\\times|\\cdot|(?<=[\d) ])x(?=[\d( ])": "*",
    r"\\div": "/",
    r"\\left|\\right": "",
    r"\\[()[\]]": "$",
}
_OPERATIONS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def parse_python(code: str) -> ast.Module | None:
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.parse(code)
    return None


def matches_pattern(answer: str, pattern: str) -> Scored:
    found = _run_in_sandbox(
        "import re\nbool(re.search(pattern, text, re.I))", pattern=pattern, text=answer.strip()
    )
    if isinstance(found, BaseException):
        return Scored(None, f"The pattern could not be matched: {_error_text(found)}")
    return Scored(found is True)


def passes_tests(answer: str, tests: str, stub: str) -> Scored:
    if (code := _solution_code(answer, stub)) is None:
        return Scored(False, "The answer is not valid Python.")
    # The sandbox lets a stray `return` end a program quietly, so getting to the end must be shown.
    mark = digest(code)
    if (result := _run_in_sandbox(f"{code}\n{tests}\n{mark!r}")) == mark:
        return Scored(True, "It passes the tests.")
    if not isinstance(result, BaseException):
        return Scored(False, "It returns from outside a function.")
    if _is_sandbox_limit(result):
        return Scored(None, f"The sandbox cannot run it: {_error_text(result)}")
    if isinstance(result, TimeoutError):
        return Scored(False, f"It did not end within {TIMEOUT_SECONDS:g} seconds.")
    return Scored(
        False, f"It fails the tests: {type(result).__name__}: {result}"[:MAX_NOTE_CHARACTERS].rstrip(": ")
    )


def _error_text(error: BaseException) -> str:
    return str(error)[:MAX_NOTE_CHARACTERS] or type(error).__name__


def _run_in_sandbox(code: str, **inputs: str) -> Any:
    """Runs code in the sandbox. Returns its last value, or the error that ended it."""
    from pydantic_monty import MontyError, MontyRuntimeError

    try:
        return run_code(
            code,
            TIMEOUT_SECONDS,
            {"random_start": {"seed": 0}},
            inputs=inputs,
            print_callback=lambda *_: None,
        )
    except MontyRuntimeError as error:
        return error.exception()
    except (MontyError, TimeoutError) as error:
        return error


def _solution_code(answer: str, stub: str) -> str | None:
    """Returns the answer's code as an importable module, without its own tests. None if it is not Python.

    After a stub, the answer may be only the function's body.
    """
    code = extract_code(answer)
    if "\n" not in code:
        code = code.strip("`")
    forms = [code] if "\n" in code else [code, code.replace("\\n", "\n")]  # As in a one-line reply.
    names = re.findall(r"^def (\w+)", stub, re.M)
    if names and not re.search(rf"\bdef {names[-1]}\b", code):
        # An answer is stripped, so only its first line may have lost its indent.
        first = [] if re.search(r"\n\S", code) else [f"    {code.lstrip()}"]
        forms = [*first, textwrap.indent(code, "    ")]
    else:
        forms = list(map(textwrap.dedent, forms))
    if not (tree := next(filter(None, (parse_python(f"{stub}\n{form}") for form in forms)), None)):
        return None
    tree.body = [
        node
        for node in tree.body
        if not isinstance(node, ast.Assert)
        and not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'")
    ]
    return ast.unparse(tree)


def _is_sandbox_limit(error: BaseException) -> bool:
    """Whether the error comes from something that the sandbox lacks and real Python has."""
    from pydantic_monty import MontyError

    text = str(error)
    names = re.findall(r"'([\w.]+)'", text)
    if isinstance(error, NameError) and names:
        return hasattr(builtins, names[0])
    if isinstance(error, AttributeError) and len(names) == 2:
        if text.startswith("module"):
            return names[0] not in sys.modules or hasattr(sys.modules[names[0]], names[1])
        kinds = (
            getattr(sys.modules.get(owner), names[0].rpartition(".")[2], None) for owner in _TYPE_MODULES
        )
        return any(kind and hasattr(kind, names[1]) for kind in kinds)
    if isinstance(error, ImportError | PermissionError | MontyError):
        return True
    return not isinstance(error, AssertionError) and bool(re.search(r"(?i)\bmonty\b|\bnot yet\b", text))


def _normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def exact_match(answer: str, expected: str) -> bool:
    """Whether the two are equal, ignoring case, spacing, outer quotes or emphasis, and a full stop.

    Numbers are compared by value.
    """
    given, wanted = (
        _normalise(text).lstrip("*`\"'“").rstrip("*`\"'”.") or _normalise(text) for text in (answer, expected)
    )
    one, other = (
        None if _LEADING_ZEROS.fullmatch(text) else NUMBER.fullmatch(text) for text in (given, wanted)
    )
    return value(one) == value(other) if one and other else given == wanted


def contains(answer: str, expected: str) -> bool:
    """Whether the answer holds the expected text as whole words and numbers: 17 and 7.5 do not hold 7."""
    wanted = _normalise(expected)
    before = r"(?<![a-z\d])" * wanted[0].isalnum() + r"(?<!\d[.,])" * wanted[0].isdigit()
    after = r"(?![a-z\d])" * wanted[-1].isalnum() + r"(?![.,]\d)" * wanted[-1].isdigit()
    if not wanted.isascii():
        before = after = ""  # Some scripts put no spaces between words.
    return bool(re.search(before + re.escape(wanted) + after, _normalise(answer)))


def token_f1(answer: str, expected: str) -> float:
    """Computes token F1 as HotpotQA does.

    It ignores case, punctuation and articles, and gives no partial credit for yes or no.
    """
    given, wanted = (
        re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()
        for text in (answer, expected)
    )
    if not wanted:
        return float(exact_match(answer, expected))
    if {" ".join(given), " ".join(wanted)} & {"yes", "no", "noanswer"}:
        return float(given == wanted)
    return 2 * (Counter(given) & Counter(wanted)).total() / (len(given) + len(wanted))


def makes_24(answer: str, numbers: list[int]) -> Scored:
    """Scores a Game of 24 answer.

    Only the last expression of just those numbers counts, so a list of guesses gains nothing.
    """
    for spelling, sign in _SPELLED.items():
        answer = re.sub(spelling, sign, answer)
    for found in reversed(re.findall(r"(?:[\d+*/() -]|(?<=\d)\.(?=\d))+", answer.translate(_SIGNS))):
        text = found.strip("*- ")
        if len(text) > 100 or sorted(re.findall(r"[\d.]+", text)) != sorted(map(str, numbers)):
            continue
        # A bracket that belongs to the sentence or to a LaTeX box may be left over at either end.
        trees = (parse_python(part) for part in (text, text.rstrip("( "), text[:-1], text[1:].strip()))
        if not (tree := next(filter(None, trees), None)):
            continue
        try:
            result = _evaluate(tree.body[0])
        except (ValueError, ZeroDivisionError):
            return Scored(False, f"{text} divides by zero, or uses more than + - * and /.")
        return Scored(result == 24, f"{text} is {result}.")
    return Scored(False, f"It has no expression that uses each of {', '.join(map(str, numbers))} once.")


def _evaluate(node: ast.AST) -> Fraction:
    match node:
        case ast.Expr(inner):
            return _evaluate(inner)
        case ast.Constant(int(number)):
            return Fraction(number)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATIONS:
            return _OPERATIONS[type(sign)](_evaluate(left), _evaluate(right))
    raise ValueError
