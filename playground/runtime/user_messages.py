"""Reads what a simulated user wrote. It stands apart so that showing a run does not load the runtime."""

import re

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


def read_message(text: str) -> tuple[str, bool]:
    """Returns the words for the agent, and whether the simulated user ends the conversation with them.

    Parting words are not passed on, so that the run's answer is the agent's last reply of substance. But
    models also write "Yes, go ahead. [END]", and the agent must get the chance to act on that.
    """
    words, ends = _END.subn("", text)
    parting = not any(map(str.isalnum, words)) or (_PARTS.search(words) and not _GOES_ON.search(words))
    return "" if ends and parting else words.strip(), bool(ends)
