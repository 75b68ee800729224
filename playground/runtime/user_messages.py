"""Reads what a simulated user wrote. It stands apart so that showing a run does not load the runtime."""

import re
from collections.abc import Sequence

END = "[END]"
_END = re.compile(r"[*`]*(?:\[END\]|###STOP###)[*`.]*|\A\W*(?-i:END)\W*\Z", re.I)
"""Instructions that were written for tau-bench may name its marker."""
_PARTS = re.compile(r"\b(?:thanks?|bye|goodbye|(?:is|'s|be) all|(?:nice|good|great) day|never mind)\b", re.I)
_GOES_ON = re.compile(
    r"\?|\d|\b(?:yes|yeah|yep|sure|please|go (?:ahead|for it)|proceed|confirm|do (?:it|that|so))\b"
    r"|(?:\A|[,.!] |\b(?:ok|okay|just|then) )(?!thank|got\b|appreciate|love)\w+ (?:it|them|both)\b",
    re.I,
)
"""A question, a fact, a consent, or an order such as "cancel it"."""
_ADDS = re.compile(r"\b(?:my|also|but|now|next|want|need|like|is|are|it's)\b", re.I)


def read_message(text: str) -> tuple[str, bool]:
    """Returns the words for the agent, and whether the simulated user ends the conversation with them.

    Parting words are not passed on, so that the run's answer is the agent's last reply of substance. But
    models also write "Yes, go ahead. [END]", and the agent must get the chance to act on that.
    """
    words, ends = _END.subn("", text)
    parting = not any(map(str.isalnum, words)) or (_PARTS.search(words) and not _GOES_ON.search(words))
    return "" if ends and parting else words.strip(), bool(ends)


def has_run_dry(messages: Sequence[str], replies: Sequence[str]) -> bool:
    """Whether a simulated user has nothing more to say, although it has not written the marker.

    Small models seldom write it, and would trade thanks with the agent up to the limit on turns. One
    thank-you is not enough, because the agent may have said that it is about to act. Nor is "Yes." to three
    different questions, so a message counts as repeated only if the agent's `replies` are repeated too.
    """
    only_thanks = [
        _PARTS.search(text) and not (_GOES_ON.search(text) or _ADDS.search(text)) for text in messages[-2:]
    ]
    repeated = len(messages) >= 3 and len(set(messages[-3:])) == len(set(replies[-2:])) == 1
    return repeated or (len(only_thanks) == 2 and all(only_thanks))
