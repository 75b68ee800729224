"""Formulas, in LaTeX or plain text. They are parsed into SymPy, and compared by their values at a few points.

Nothing is simplified or solved, since either can take for ever on what a model writes.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, permutations
from typing import Any

from playground.runtime.runner import Scored
from playground.scoring.commitment import REFUSAL, Mention, Reply, decide
from playground.scoring.words import FUNCTION_WORDS

MAX_CHARACTERS = 300
_FUNCTIONS = "sqrt|arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|sec|csc|log|ln|exp|pi|theta|alpha|beta"
_COMMANDS = re.compile(rf"\\(?:{_FUNCTIONS}|frac|cdot|times|div|[lg]eq?|neq?|infty|cup|in|pm)(?![a-z])")
_SIGNS = {
    **{
        "≤": r"\le ",
        "<=": r"\le ",
        "≥": r"\ge ",
        ">=": r"\ge ",
        "≠": r"\ne ",
        "!=": r"\ne ",
        "−": "-",
        "–": "-",
    },
    **{
        "**": "^",
        "×": "*",
        "·": "*",
        "÷": "/",
        "√": "sqrt",
        "π": " pi ",
        "∞": r"\infty ",
        "²": "^2",
        "³": "^3",
    },
}
_PHRASES = {
    r"(?:is |must be )?(?:(?:greater|more|larger) than or equal to|at least)": "≥",
    r"(?:is |must be )?(?:(?:less|smaller) than or equal to|at most)": "≤",
    r"(?:is |must be )?(?:greater|more|larger|bigger) than": ">",
    r"(?:is |must be )?(?:less|smaller) than": "<",
    r"equals|is equal to": "=",
}
_POINTS = (0.7310585, 1.9129311, -1.3782541, 2.6457513, -3.3166247)


def _to_latex(text: str) -> str:
    for sign, spelling in _SIGNS.items():
        text = text.replace(sign, spelling)
    text = re.sub(r"\\[dt]frac", r"\\frac", re.sub(r"\$|⟦|⟧", "", text))
    text = re.sub(rf"(?<![\\a-z])({_FUNCTIONS})(?![a-z])", r"\\\1 ", text)
    text = re.sub(r"(\^|\\sqrt) ?(?:\(([^()]*)\)|(-?\d+(?:\.\d+)?|-?[a-z]))", r"\1{\2\3}", text)
    return re.sub(r"(?<![a-zA-Z])([a-eA-Zi-z])\(", r"\1*(", text).strip()  # Only f, g and h name functions.


@lru_cache(256)
def _parse(text: str) -> Any:
    """Parses a formula. Returns None if the text is none, or if its value could be too large to compute."""
    import sympy
    from latex2sympy2_extended import latex2sympy

    latex = _to_latex(text)
    if len(latex) > MAX_CHARACTERS or re.search(r"\\[a-zA-Z]|!|[({\[]{9}", _COMMANDS.sub("", latex)):
        return None
    try:
        parsed = latex2sympy(latex)
    except Exception:  # It raises nothing more specific.
        return None
    if not isinstance(parsed, sympy.Basic):
        return None
    powers = parsed.atoms(sympy.Pow, sympy.exp)
    towers = (inner for power in powers for inner in power.exp.atoms(sympy.Pow, sympy.exp))
    large = (number for power in powers for number in power.exp.atoms(sympy.Number) if abs(number) > 1000)
    return None if any(large) or any(not inner.exp.is_Number for inner in towers) else parsed


def _evaluate(expression: Any, symbols: list[Any]) -> list[complex]:
    return [
        complex(
            expression.evalf(30, subs={symbol: point * (1 + 0.37 * n) for n, symbol in enumerate(symbols)})
        )
        for point in _POINTS
    ]


def _equivalent(said: Any, wanted: Any) -> bool:
    import sympy

    symbols = sorted(said.free_symbols | wanted.free_symbols, key=str)
    if isinstance(said, sympy.Expr) and isinstance(wanted, sympy.Expr):
        pairs = zip(_evaluate(said, symbols), _evaluate(wanted, symbols), strict=True)
        # A constant may be given in decimals, to three digits or more.
        slack = 2e-3 if not symbols and said.is_Float else 1e-9
        return said == wanted or all(abs(one - other) <= slack * abs(other) + 1e-20 for one, other in pairs)
    if said.is_Relational and wanted.is_Relational:
        said, wanted = (one.reversed if ">" in one.rel_op else one for one in (said, wanted))
        sides = zip(*(_evaluate(one.lhs - one.rhs, symbols) for one in (said, wanted)), strict=True)
        ratios = [one / other for one, other in sides]
        steady = all(abs(ratio - ratios[0]) < 1e-9 * abs(ratios[0]) for ratio in ratios)
        return said.rel_op == wanted.rel_op and steady and ("<" not in said.rel_op or ratios[0].real > 0)
    if type(said) is not type(wanted) or not 0 < len(said.args) == len(wanted.args) <= 5:
        return bool(said == wanted)
    ordered = isinstance(said, sympy.Interval | sympy.Tuple)
    return any(
        all(map(_equivalent, order, wanted.args))
        for order in ([said.args] if ordered else permutations(said.args))
    )


def _formula_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields the spans of a text that hold no ordinary word."""

    def symbolic(match: re.Match[str]) -> bool:
        letters = re.findall(r"[^\W\d_π²³]+", re.sub(rf"\\[a-zA-Z]+|{_FUNCTIONS}", " ", match[0]))
        plain = (len(word) > 2 or (len(word) == 2 and word.lower() in FUNCTION_WORDS) for word in letters)
        return match[0] != "\n" and not any(plain)

    for is_symbolic, tokens in groupby(
        re.finditer(r"\n|[.:;](?=\s|$)|\S+?(?=[.:;]?(?:\s|$))", text),
        lambda m: m[0] not in ".:;" and symbolic(m),
    ):
        if is_symbolic:
            run = list(tokens)
            stretch = text[run[0].start() : run[-1].end()]
            core = re.fullmatch(
                r"(?:[\s,$⟦`]|\*\*|- |[aAI] (?=\w))*(.*?)(?:[\s,$⟧`?]|\*\*|(?<=[\w,]) [aI]$)*", stretch, re.S
            )
            if core and not re.fullmatch(r"[a-zA-Z]{0,2}|\W+", core[1]):
                yield run[0].start() + core.start(1), run[0].start() + core.end(1)


def is_formula(expected: str) -> bool:
    """Whether the text is written as a formula, and not as a name such as "AC/DC", "C++" or "555-1234"."""
    text = expected.strip("$ ")
    signs = (
        r"\\[a-z]|[\^=<>≤≥≠√π²³∞]|sqrt|\bpi\b|[a-z\d)] ?[-+*/(] ?[a-z(]|[a-z)] ?[-+*/] ?\d|\d[a-z]"
        r"|\b[A-Z]\(|^[(\[].*,.*[)\]]$"
    )
    return list(_formula_spans(text)) == [(0, len(text))] and bool(re.search(signs, text))


def judge(expected: str, reply: Reply) -> Scored | None:
    if not is_formula(expected) or (wanted := _parse(expected)) is None:
        return None
    text = reply.text
    for phrase, sign in _PHRASES.items():
        text = re.sub(rf"(?i)\b(?:{phrase})\b", lambda match, sign=sign: sign.center(len(match[0])), text)  # type: ignore[misc]
    task = "".join(reply.task.split())
    mentions = []
    for start, end in list(_formula_spans(text))[-20:]:
        same = _match(text[start:end], wanted)
        doubt = "the rules cannot read that as a formula" * (same is None)
        formula = bool(re.search(r"[^\d\s.,]", text[start:end]))
        quoted = formula and "".join(text[start:end].split()) in task
        if same and quoted:  # "Factor x^2 - 1" is not answered by x^2 - 1.
            same, doubt = None, "that only repeats the task"
        mentions.append(Mention(start, end, same, doubt, 0 if formula or same else -1, 2 if quoted else 0))
    if not mentions and len(reply.words) > 1 and not REFUSAL.search(text):
        return Scored(None, "It answers in words, and the expected answer is a formula.")
    return decide(reply, mentions, "formula")


def _match(text: str, wanted: Any) -> bool | None:
    if re.search(r"=[^=]*, ?[a-z] ?=", text) and not wanted.is_Relational:
        return None  # "x = 2, y = 5" may be the point (2, 5).
    sides = re.split(r"(?<![<>!])[=≈]", text)
    if len(sides) > 2 or (len(sides) == 2 and not wanted.is_Relational):
        text = f"{sides[0]}={sides[-1]}" if wanted.is_Equality else sides[-1]
    if (said := _parse(text)) is None:
        return None
    if wanted.is_Equality and not said.is_Relational and not wanted.lhs.atoms() - wanted.lhs.free_symbols:
        wanted = wanted.rhs if wanted.lhs.is_Symbol or wanted.lhs.is_Function else wanted
    try:
        if _equivalent(said, wanted):
            return True
    except (TypeError, ValueError, ArithmeticError, AttributeError):  # It has no value at those points.
        return True if said == wanted else None
    # An interval may be an inequality in another form.
    return (
        None
        if getattr(said, "is_Interval", False) != getattr(wanted, "is_Interval", False) and not said.is_number
        else False
    )
