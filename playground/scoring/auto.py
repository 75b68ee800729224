"""The default scorer. It reads the expected answer as a value, and compares what the reply commits to."""

import re
import unicodedata

from playground.runtime.runner import Scored
from playground.scoring.commitment import Reply
from playground.scoring.values import choices, dates, formulas, lists, names, quantities
from playground.scoring.words import fold

MAX_CHARACTERS = 20_000
"""Of a longer reply, only this much at its end is read, and only if the answer is marked there."""

_MARKUP = {
    r"(?s)<think>.*?</think>|~~[^~\n]+~~|【[^】]*】|(?<=[\w.%)]) ?\[\^?\d{1,3}\](?=[\s.,;\[]|$)": "",
    r"\[([^\[\]\n]*)\]\(https?://[^)\s]*\)": r"\1",
    r"\{,\}": ",",
    r"\\(?:text|mathrm|textbf|mathbf|mbox|operatorname)\{([^{}]*)\}": r"\1",
    r"\\(?:boxed|fbox)\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}": r"⟦\1⟧",
    r"<answer>([^<]*)</answer>": r"⟦\1⟧",
    r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}(?![\w\\(])": r" \1/\2",
    r"(?<=-) (?=\d+/\d)(?<!\d-)(?<! - )": "",
    r"\^\{?\\circ\}?": "°",
    r"\\([$%])": r"\1",
    r"\\times(?![a-z])": "×",
    r"\\(?:left|right|!|[()\[\]])(?![a-z]{3})|`": "",
    r"\\[,;: ]|[\t\r]": " ",
    r" {2,}": " ",
    r"(?<=\d) (?:Millionen|millones|millions|milioni|milhões|Mio)\b": " million",
    r"(?<=\d) (?:Milliarden|milliards?|miliardi|Mrd)\b": " billion",
    r"\b(USD|EUR|GBP) ?(\d[\d.,]*)mn?\b": r"\1 \2 million",
    r"(?<=\d) ?B\.?C\.?E?\b": " BC",
    r"\bA\.?D\.? (\d{1,4})\b|\b(\d{1,4}) (?:A\.?D|C\.?E)\b": r"\1\2 AD",
}


def strip_markup(text: str) -> str:
    """Removes citations, and LaTeX that only sets the look. A boxed answer is put in ⟦ ⟧."""
    text = re.sub("[\uff01-\uff5e]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), unicodedata.normalize("NFC", text))
    for pattern, replacement in _MARKUP.items():
        text = re.sub(pattern, replacement, text)
    return text.strip()


def strip_expected(expected: str) -> str:
    """Removes the markup, boxes and dollar signs around an expected answer."""
    text = re.sub(r"^\$(.+)\$$", r"\1", strip_markup(expected).replace("⟦", "").replace("⟧", ""))
    return text.strip() or expected.strip()


def judge(
    answer: str, expected: str, task: str = "", tolerance: float | None = None, relative: bool = False
) -> Scored:
    """Scores an answer as right, wrong, or unclear with the reason.

    `tolerance` applies to a number, and `relative` makes it a percentage.
    """
    reply, wanted = Reply(strip_markup(answer[-MAX_CHARACTERS:]), task), strip_expected(expected)
    if _differs_in_symbol_case(wanted, reply):
        return Scored(None, "It has the expected letters with other capitals, which matter in a symbol.")
    if _comparable(answer) == _comparable(expected) or _comparable(reply.text) == _comparable(wanted):
        return Scored(True)
    if len(answer) > MAX_CHARACTERS and not reply.answer_span:
        return Scored(None, f"It has over {MAX_CHARACTERS:,} characters, and marks no final answer.")
    if len(wanted) > MAX_CHARACTERS:
        return Scored(None, "The expected answer is too long to compare by rules.")
    return (
        choices.judge_option(wanted, reply)
        or choices.judge_yes_no(wanted, reply)
        or dates.judge(wanted, reply)
        or _judge_number_or_list(wanted, reply, tolerance, relative)
        or formulas.judge(wanted, reply)
        or _judge_name_or_list(wanted, reply)
    )


def _differs_in_symbol_case(expected: str, reply: Reply) -> bool:
    """Whether the reply writes "Co" where "CO" is expected. A reply in lower case does not count."""
    if not (re.fullmatch(r"(?:[A-Z][a-z]?\d*){1,9}", expected) and re.search("formula|symbol", reply.task)):
        return False
    written = re.findall(rf"(?i)\b{expected}\b", reply.text)
    return expected not in written and any(not one.islower() for one in written)


def _comparable(text: str) -> str:
    return " ".join(fold(text).split()).removesuffix(".")


def _judge_number_or_list(
    expected: str, reply: Reply, tolerance: float | None, relative: bool
) -> Scored | None:
    """Judges a number. If it may be a list, as "10,200,300" may, the task and the reply settle which."""
    number = quantities.judge(expected, reply, tolerance, relative)
    if not number or tolerance is not None or not re.fullmatch(r"\d+(?:,(?!0\d)\d+)+", expected):
        return number
    listed = lists.judge(expected, reply)
    if listed and lists.ASKS_FOR_LIST.search(reply.question):
        return listed
    if listed and listed.verdict and number.verdict is False:
        return (
            listed
            if expected.count(",") > 1 or len(expected) < 5
            else Scored(None, "The expected answer may be one number or a list.")
        )
    return number


def _judge_name_or_list(expected: str, reply: Reply) -> Scored:
    """Judges words, which may be one name, as "Romeo and Juliet" is, or a list."""
    name, listed = names.judge(expected, reply), lists.judge(expected, reply)
    if listed is None or (
        name.verdict and listed.verdict is None and not lists.ASKS_FOR_LIST.search(reply.question)
    ):
        return name
    return listed
