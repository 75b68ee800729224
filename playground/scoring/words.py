"""Splits a text into words, with keys that ignore case, accents and the spelling of numbers."""

import re
import unicodedata
from dataclasses import dataclass

from playground.parsing.numbers import DIGITS, SPELLED

ARTICLES = ("a", "an", "the")
FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about according after all also although am an and answer any are as at based be because been
        before being both but by can could did do does each either for from had has have he her here him
        his how however i if in into is it its likely many maybe me much my neither no nor not of on
        only or our perhaps s she so sure than that the their them then there therefore these they this
        those though thus to was we well were what when where whether which while who whom whose why
        will with would yes you your""",
    )
)
_IRREGULAR = dict(
    re.findall(
        r"(\w+):(\w+)",
        """ate:eat began:begin begun:begin bought:buy built:build came:come died:die drove:drive fell:fall
        flew:fly gave:give grew:grow held:hold lost:lose made:make paid:pay ran:run rose:rise sank:sink
        sold:sell spent:spend took:take won:win wrote:write written:write""",
    )
)
_OPPOSITES = [
    [set(side.split()) for side in pair.split("/")]
    for pair in (
        "win wins won winner / lose loses lost loser",
        "start starts started begin begins began / end ends ended",
        "open opens opened / close closes closed",
        "born / die died",
        "pass passes passed succeed succeeded / fail fails failed",
        "largest biggest greatest / smallest",
        "highest maximum / lowest minimum",
        "longest tallest / shortest",
        "oldest eldest / youngest newest",
        "larger bigger / smaller",
        "higher / lower",
        "longer taller / shorter",
        "older / younger newer",
        "heavier heaviest / lighter lightest",
        "faster fastest / slower slowest",
        "odd / even",
    )
]
# Chinese and Japanese put no spaces between words, so each character counts as one.
_TOKEN = re.compile(
    rf"\d+(?:\.\d+){{2,}}|{DIGITS}|[\u3040-\u9fff]|(?:[A-Za-z]\.)+[A-Za-z]\b|&|(?<=\w)['’]s\b"
    r"|(?:[^\W\d_\u3040-\u9fff]|[\u0300-\u036f])+(?:(?:\+\+|[+#]|(?<![a-z])-)(?![\w+]))?"
)


@dataclass(frozen=True)
class Word:
    start: int
    end: int
    written: str
    key: str
    """Equal for "Café" and "cafes", "U.S.A." and "USA", or "two" and "2"."""

    @property
    def is_function_word(self) -> bool:
        return self.written.lower() in FUNCTION_WORDS


def fold(text: str) -> str:
    """Returns the text in lower case and without accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def words(text: str) -> list[Word]:
    found = (match for match in _TOKEN.finditer(text) if match[0][0] not in "'’")
    return [Word(*match.span(), match[0], key) for match in found if (key := _key(match[0]))]


def _key(written: str) -> str:
    word = fold(written).replace("&", "and").replace("," if written[0].isdigit() else ".", "")
    if len(word) > 3 and word not in FUNCTION_WORDS:
        word = re.sub(r"(?<=[^aeiou])ies$", "ie", re.sub(r"(?<=[^aeiou])y$", "ie", word))
        word = re.sub(r"(?<=[^su])s$|(?:(?<=x)|(?<=[cs]h)|(?<=ss))es$", "", word)
    return str(SPELLED.get(written.lower(), word))


def keywords(text: str) -> set[str]:
    """Returns the stems of the words that carry meaning, so that "designed" and "designer" are one."""
    keys = (_IRREGULAR.get(word.key, word.key) for word in words(text) if not word.is_function_word)
    return {re.sub(r"(?<=...)(?:ed|ing|er|est|e)$", "", key)[:5] for key in keys}


def opposes(text: str, question: str) -> bool:
    """Whether the text says "lost" and not "won", say, where the question says "won" and not "lost"."""
    said, asked = ({word.written.lower() for word in words(one)} for one in (text, question))
    return any(
        own & asked and other & said and not (own & said or other & asked)
        for pair in _OPPOSITES
        for own, other in (pair, pair[::-1])
    )


def scripts(text: str) -> set[str]:
    """Returns the writing systems of the text's letters, such as LATIN and CYRILLIC."""
    return {unicodedata.name(letter, "").partition(" ")[0] for letter in set(fold(text)) if letter.isalpha()}
