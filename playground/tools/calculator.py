"""Arithmetic, by walking the syntax tree. Nothing is handed to `eval`.

Decimals are exact fractions for as long as they can be, so 0.1 + 0.2 - 0.3 is 0.
"""

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

from playground.errors import ToolError
from playground.parsing.numbers import readings

MAX_CHARACTERS = 2000
MAX_BITS = 10_000
MAX_DOUBTFUL_COMMAS = 8
"""Each such comma doubles the number of readings that are tried."""
MAX_ROUNDED_DIGITS = 99

Number = int | Fraction | float


def _bits(number: int | Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _power(base: Number, exponent: Any) -> Any:
    # Checked beforehand: Python would work on 9**9**9 for hours, and cannot be interrupted meanwhile.
    if not isinstance(base, float) and (_bits(base) - 1) * abs(exponent) > MAX_BITS:
        base = float(base)
    result = (Fraction(base) if isinstance(base, int) and exponent < 0 else base) ** exponent
    if base and not result:
        raise ValueError("the result is too small")
    return result


def _divide(dividend: Number, divisor: Number) -> Number:
    return (Fraction(dividend) if isinstance(dividend, int) else dividend) / divisor


def _exact(number: Number) -> Fraction:
    """Drops the noise in a float's last digits, which would make floor(log(1000, 10)) 2."""
    return Fraction(f"{number:.15g}") if isinstance(number, float) else Fraction(number)


def _round(number: Number, digits: Any = 0) -> Number:
    """Rounds a half away from zero, as people do. Python rounds it to the even neighbour."""
    if digits != int(digits) or abs(digits) > MAX_ROUNDED_DIGITS:
        raise TypeError(f"round takes a whole number of decimals, up to {MAX_ROUNDED_DIGITS}")
    step = Fraction(10) ** -int(digits)
    return math.floor(abs(_exact(number)) / step + Fraction(1, 2)) * step * (1 if number > 0 else -1)


def _factorial(number: Number) -> int:
    if number > 1000:
        raise OverflowError
    if number != int(number):
        raise ValueError("factorial takes a whole number")
    return math.factorial(int(number))


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "log", "log2", "log10", "exp", "sin", "cos", "tan")},
    "floor": lambda number: math.floor(_exact(number)),
    "ceil": lambda number: math.ceil(_exact(number)),
    **{"factorial": _factorial, "ln": math.log},
    **{"abs": abs, "round": _round, "min": min, "max": max, "pow": _power},
}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_SPELLINGS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "$": ""})
_GROUP_COMMA = re.compile(r"(?<=\d),(?=(?:\d\d,)*\d{3}(?!\d))")
_FIGURE = re.compile(r"(?<![\w.])[\d.][\d._]*")
_TAKES_SEVERAL = re.compile(r"\b(?:min|max|pow|log|round) ?\(")
_PLAIN_LIST = re.compile(r"(?:min|max)\((?:[1-9]\d\d,){2}[1-9]\d\d\)")
"""As in max(100,200,300). Nobody means that as 100200 and 300."""
# Before another operand, as in 7 % 4 or 7 % -4, the sign is the remainder.
_PERCENT = re.compile(r"(?<![\w.])([\d._]+)(?:%| %(?! ?[-+][\d(])| ?percent)(?: ?(of)\b|(?! ?[\w(.]))")
_PERCENT_OR_REMAINDER = re.compile(r"\d% [\d(.]")
_AMBIGUOUS = (
    "The commas are ambiguous: they may separate thousands, decimals or arguments. Write numbers as 1200.5, "
    "with no commas, and put a space after each comma between arguments."
)


def calculator(expression: str) -> str:
    """Works out an arithmetic expression, such as 2 * (3 + 4)."""
    if len(expression) > MAX_CHARACTERS:
        raise ToolError(f"The expression is longer than {MAX_CHARACTERS:,} characters.")
    try:
        return _result(_tidy(expression))
    except SyntaxError:
        raise ToolError(
            f"{expression!r} is not an arithmetic expression. Use only numbers and + - * /."
        ) from None
    except ZeroDivisionError:
        raise ToolError("Division by zero is not defined.") from None
    except OverflowError:
        raise ToolError("The result is too large.") from None
    except (ValueError, TypeError, RecursionError, MemoryError) as error:
        raise ToolError(f"Cannot work that out: {error}.") from None


def _tidy(expression: str) -> str:
    text = " ".join(expression.translate(_SPELLINGS).split()).rstrip("= ")
    text = re.sub(r"(?<=[\d)%])(?<!\b0(?=x)) ?x ?(?=[\d(])", " * ", text)
    if _PERCENT_OR_REMAINDER.search(text):
        raise ToolError("The % is ambiguous. Write 15% of 200 for a percentage, or 15 % 200 for a remainder.")
    return text


def _result(text: str) -> str:
    """Evaluates each reading of the commas, and returns the result if the valid ones all agree."""
    results: set[str] = set()
    errors: list[Exception] = []
    for reading in _readings(text):
        source = _PERCENT.sub(_percent_call, reading)
        try:
            results.add(_format(_evaluate(ast.parse(source, mode="eval").body, source.encode())))
        except (SyntaxError, ToolError, TypeError) as error:
            errors.append(error)
    if len(results) == 1:
        return results.pop()
    raise ToolError(_AMBIGUOUS) if results or not errors else errors[0]


def _readings(text: str) -> Iterator[str]:
    """Yields the text with each choice of commas as thousands separators, which Python writes as _."""
    first, *rest = _GROUP_COMMA.split(text)
    marks = "," if _PLAIN_LIST.fullmatch(text) else "_," if _TAKES_SEVERAL.search(text) else "_"
    if len(marks) > 1 and len(rest) > MAX_DOUBTFUL_COMMAS:
        return
    for chosen in itertools.product(marks, repeat=len(rest)):
        reading = first + "".join(map(operator.add, chosen, rest))
        grouped = (figure.replace("_", ",") for figure in _FIGURE.findall(reading) if "_" in figure)
        if all("." in readings(figure) for figure in grouped) and not re.search(r"\d,0\d", reading):
            yield reading


def _percent_call(match: re.Match[str]) -> str:
    # "of" is written as a power only to bind as tightly: 200 / 10% of 50 is 200 / 5.
    return f"percent_of({match[1]})**" if match[2] else f"percent({match[1]})"


def _is_percentage(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("percent")):
            return True
        case ast.UnaryOp(_, operand):
            return _is_percentage(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_percentage(right) and _is_percentage(left)
    return False


def _evaluate(node: ast.expr, source: bytes) -> Number:
    result: Any
    match node:
        case ast.Constant(int() as number) if not isinstance(number, bool):
            result = number
        case ast.Constant(float() as rounded):
            written = source[node.col_offset : node.end_col_offset].decode()
            result = Fraction(Decimal(written)) if 0 < rounded < math.inf else rounded
        case ast.Name(name) | ast.Attribute(ast.Name("math"), name) if name in _CONSTANTS:
            result = _CONSTANTS[name]
        case ast.Call(ast.Name("percent"), [share], []):
            result = _divide(_evaluate(share, source), 100)
        case ast.BinOp(ast.Call(ast.Name("percent_of"), [share], []), ast.Pow(), whole):
            result = _divide(_evaluate(share, source), 100) * _evaluate(whole, source)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_evaluate(operand, source))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            one, other = _evaluate(left, source), _evaluate(right, source)
            if isinstance(op, ast.Add | ast.Sub) and _is_percentage(right) and not _is_percentage(left):
                other *= one  # 200 - 10% is 180, as on a desk calculator.
            result = _OPERATORS[type(op)](one, other)
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math"), name), arguments, []) if (
            name in _FUNCTIONS
        ):
            result = _FUNCTIONS[name](*(_evaluate(argument, source) for argument in arguments))
        case _:
            raise ToolError(
                f"{ast.unparse(node)!r} is not a number. Use numbers, + - * / ** and {', '.join(_FUNCTIONS)}."
            )
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    if not isinstance(result, float) and _bits(result) > MAX_BITS:
        result = float(result)
    if isinstance(result, float) and not math.isfinite(result):
        raise OverflowError
    return result  # type: ignore[no-any-return]


def _format(number: Number) -> str:
    """A whole number that is known exactly keeps every digit. Any other gets 15."""
    if isinstance(number, int):
        return str(number)
    short = f"{float(number) + 0:.15g}"
    if number and not float(short):
        raise ValueError("the result is too small")
    whole = isinstance(number, Fraction) and number.denominator == 1
    return str(number) if whole and Fraction(short) != number else short
