"""Finds the answer in a reply, and tells when two answers are the same."""

import re

from playground.scoring.values import dates, quantities
from playground.scoring.words import ARTICLES, words

_LABEL = re.compile(
    r"(?:^|(?<=[.!?] ))[ \t#>*_-]{0,8}(?:\d\. )?(?:final[ \t]+)?answer[*_]{0,2}[ \t]*:[*_]{0,2}", re.I | re.M
)
_IN_PASSING = re.compile(
    r"\\boxed\{([^{}\n]+)\}|\banswer is:?[ \t]+([^\n]+)|^####[ \t]*([-$\d][^\n]*)", re.I | re.M
)
_FENCED = re.compile(r"^[ \t]*```([^\n`]*)\n(.*?)(?:```|\Z)", re.S | re.M)
_FORMULA = re.compile(r"[+*/<>^=\[\]{}]|\s-\s|\w\(")
_ASIDE = re.compile(r" \([^()]*\)")
MAX_SENTENCE_WORDS = 16
"""A longer answer is prose, even if it holds one number."""


def split_answer(text: str) -> tuple[str, str] | None:
    """Splits a reply into its reasoning and its final answer. Returns None if it marks no answer."""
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


def normalise_answer(answer: str) -> str:
    """Returns a key that is equal for answers that say the same.

    "$1,200.00", "1200 dollars" and "She pays 1,200" share one. A number keeps its unit of measure. In a
    formula, or in several lines such as code, every sign counts.
    """
    plain = answer.strip(" \n*_`")
    if number := _lone_number(_ASIDE.sub("", plain.partition("\n\n")[0]).strip(" *_`")):
        return number
    if "\n" in plain:
        return " ".join(plain.split())
    if _FORMULA.search(plain):
        return "".join(plain.split()).removesuffix(".")
    return " ".join(word.key for word in words(plain) if word.key not in ARTICLES) or plain.casefold()


def _lone_number(text: str) -> str | None:
    """Returns the number and its unit if they are all that the text says, or else None."""
    result = re.split(r"(?<![<>!])=", text)[-1].strip()
    found = (
        [] if "\n" in text or len(result.split()) > MAX_SENTENCE_WORDS else quantities.find_quantities(result)
    )
    if len(found) != 1 or dates.find_datetimes(result):
        return None
    number, before = found[0].number, result[: found[0].number.start].split()
    named = before and before[-1][0].isupper()  # Apollo 11 is not Gemini 11.
    sentence = before and not (named or "not" in before or number.in_words or _FORMULA.search(result))
    if found[0].bound or not (sentence or quantities.parse_expected(result)):
        return None
    return " ".join([str(number.value), *found[0].units[:1]])


def extract_code(text: str) -> str:
    """Returns the code in a reply's Python blocks or, if it has none, the whole reply."""
    blocks = [(language.strip().lower(), code.rstrip()) for language, code in _FENCED.findall(text)]
    python = [code for language, code in blocks if language.startswith("py")]
    return (
        "\n".join(python or [code for language, code in blocks if not language]).strip("\n") or text.strip()
    )
