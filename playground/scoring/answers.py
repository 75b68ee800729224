"""Finding the answer in a reply, and telling when two answers are the same."""

import re
from decimal import Decimal

from playground.parsing.numbers import NUMBER, value
from playground.scoring.verdict import ARTICLES, as_number, words

_LABEL = re.compile(
    r"(?:^|(?<=[.!?] ))[ \t#>*_-]{0,8}(?:\d\. )?(?:final[ \t]+)?answer[*_]{0,2}[ \t]*:[*_]{0,2}", re.I | re.M
)
_IN_PASSING = re.compile(
    r"\\boxed\{([^{}\n]+)\}|\banswer is:?[ \t]+([^\n]+)|^####[ \t]*([-$\d][^\n]*)", re.I | re.M
)
_FENCED = re.compile(r"^[ \t]*```([^\n`]*)\n(.*?)(?:```|\Z)", re.S | re.M)
_FRACTION = re.compile(r"(-?\d{1,9}) ?/ ?([1-9]\d{0,8})\.?")
_FORMULA = re.compile(r"[+*/<>^=\[\]{}]|\s-\s|\w\(")
_ASIDE = re.compile(r" \([^()]*\)")
_UNITS = (
    *("am", "pm", "s second seconds", "min minute minutes", "h hour hours", "day days", "week weeks"),
    *("month months", "year years", "cm centimetres centimeters", "m metre metres meter meters"),
    *("km kilometre kilometres kilometer kilometers", "mile miles", "ft foot feet", "g gram grams"),
    *("kg kilogram kilograms", "t tonne tonnes"),
)
LONGEST_SENTENCE = 16
"""In words. A longer answer is prose, even if it holds one number."""


def split_answer(text: str) -> tuple[str, str] | None:
    """The reasoning and the answer that a reply ends with, if it marks one."""
    if labels := list(_LABEL.finditer(text)):
        reasoning, answer = text[: labels[-1].start()], text[labels[-1].end() :]
    elif said := list(_IN_PASSING.finditer(text)):
        reasoning, answer = text, next(filter(None, said[-1].groups())).strip().removesuffix(".")
    else:
        return None
    answer = answer.strip()
    if answer.count("**") == 1 or (answer.startswith("**") and answer.endswith("**")):
        answer = answer.removeprefix("**").removesuffix("**").strip()
    return (reasoning.strip(), answer) if answer else None


def normalise(answer: str) -> str:
    """Equal for answers that say the same: "$1,200.00", "1200 dollars" and "She pays 1,200".

    A number keeps its unit of measure. In a formula, or in several lines such as code, every sign counts.
    """
    plain = answer.strip(" \n*_`")
    if number := _number(_ASIDE.sub("", plain.partition("\n\n")[0]).strip(" *_`")):
        return number
    if "\n" in plain:
        return " ".join(plain.split())
    if _FORMULA.search(plain):
        return "".join(plain.split()).removesuffix(".")
    return " ".join(word for word in words(plain) if word not in ARTICLES) or plain.casefold()


def _number(text: str) -> str | None:
    """If one number is all that the text says."""
    if fraction := _FRACTION.fullmatch(text):
        return f"{(Decimal(fraction[1]) / Decimal(fraction[2])).normalize():f}"
    result = re.split(r"(?<![<>!])=", text)[-1].strip()
    if "\n" in text or len(found := list(NUMBER.finditer(result))) != 1:
        return None
    before, after = result[: found[0].start()].split(), words(result[found[0].end() :].replace(".", ""))
    named = before and before[-1][0].isupper()  # Apollo 11 is not Gemini 11.
    sentence = before and not (named or "not" in before or _FORMULA.search(result))
    if as_number(result) is None and not (sentence and len(result.split()) <= LONGEST_SENTENCE):
        return None
    unit = next((names.split()[0] for names in _UNITS if after and after[0] in names.split()), "")
    return f"{value(found[0]).normalize() + 0:f} {unit}".strip()


def code_in(text: str) -> str:
    """What the Python blocks of a reply hold or, if it has none, all of it."""
    blocks = [(language.strip().lower(), code.rstrip()) for language, code in _FENCED.findall(text)]
    python = [code for language, code in blocks if language.startswith("py")]
    return (
        "\n".join(python or [code for language, code in blocks if not language]).strip("\n") or text.strip()
    )
