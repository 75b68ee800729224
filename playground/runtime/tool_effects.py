"""Whether a tool changes things or only reads. This is separate from whether its calls need approval."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

Effect = Literal["reads", "changes", "hands over", "unknown"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READ_VERBS = _words(
    "analyse analyze browse calc calculate calculator cat check classify compare compute convert count "
    "describe divide estimate explain extract fetch find get glob grep inspect list load look lookup ls "
    "multiply parse peek preview query read recall retrieve search show subtract sum summarise summarize "
    "think translate validate verify view"
)
_CHANGE_VERBS = _words(
    "add append apply approve archive assign ban block book buy cancel charge clear close commit copy create "
    "delete deploy disable drop edit enable exchange exec execute grant insert install invite issue kill "
    "mark merge modify move notify patch pay place post publish purchase push put refund reject remove "
    "rename replace reply reserve reset restart restore return revoke run save schedule sell "
    "send set ship start stop submit subscribe terminate transfer unsubscribe update upload upsert "
    "withdraw write"
)
_READ_NOUNS = _words(
    "answer balance capital date detail details forecast history info information now population price "
    "result status temperature time version weather wiki wikipedia"
)
"""Words that make a name with no verb a read, as in `order_status`."""
_SUBJECTS = _READ_NOUNS | _words("account city current customer final flight order product stock user")
_CONJUNCTIONS = _words("and or then")
_HOLDS_MONEY = _words("account accounts bank card checking iban savings wallet")


@lru_cache(maxsize=1024)
def words_of(name: str) -> tuple[str, ...]:
    """Splits a tool's name into words, whether it is in snake, camel or kebab case."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))


def guess_effect(name: str) -> Effect:
    """Guesses from a name. Its first verb decides, unless another is joined on, as in `get_or_create`."""
    words = words_of(name)
    if words[:1] == ("handoff",) or (words[:2] == ("transfer", "to") and _HOLDS_MONEY.isdisjoint(words)):
        return "hands over"
    if words in (("add",), ("add", "numbers"), ("done",), ("echo",), ("finish",), ("json",)):
        return "reads"
    verbs = [word for word in words if word in _READ_VERBS or word in _CHANGE_VERBS]
    joined = [after for word, after in pairwise(words) if word in _CONJUNCTIONS]
    if not _CHANGE_VERBS.isdisjoint([*verbs[:1], *joined]) or words[:2] in (
        ("check", "in"),
        ("check", "out"),
    ):
        return "changes"
    if not _READ_VERBS.issuperset(joined):
        return "unknown"
    if verbs:
        return "reads"
    # In a longer name, the first word may be a verb that is not listed, as in `adjust_account_balance`.
    is_noun = bool(words) and words[-1] in _READ_NOUNS and (len(words) == 1 or words[0] in _SUBJECTS)
    return "reads" if is_noun else "unknown"
