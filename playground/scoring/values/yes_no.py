"""Yes or no, and true or false."""

import re
from dataclasses import replace

from playground.runtime.runner import Scored
from playground.scoring.commitment import NEGATION, REFUSAL, Mention, Reply, decide
from playground.scoring.words import keywords, opposes, words

_MEANINGS = {"yes": True, "true": True, "no": False, "false": False}
# Inside a sentence "no" and "true" are just words: "I have no idea", "a true story".
_SAID = re.compile(
    r"\b(?:(?P<yes>yes|yeah|yep|^(?:affirmative|that['’]s right"
    r"|oui|s[íì]|sim|ja|да|はい|是的)(?=[,.!、。]|$))\b"
    r"|^(?:not yet|not at all|(?:absolutely|certainly|definitely) not"
    r"|non|nein|não|nee|нет|いいえ)(?=[,.!、。]|$)"
    r"|(?P<not>(?:not|isn['’]t) )?(?:(?P<true>true|correct)|false"
    r"|incorrect|nope)\b(?! (?!or|and|because|since|that)\w)"
    r"|no\b(?=[*_\"'⟧]*(?:\s*(?:[.,;:!?(–—/]|- |$)| (?:it|the|they|he|she|there|that|this|i|we|you|or"
    r"|and|because|since)\b)))",
    re.I | re.M,
)


def judge(expected: str, reply: Reply) -> Scored | None:
    lead = re.fullmatch(r"(?i)(yes|no|true|false)(?:[.!]?|, [a-z].*)", expected)
    if not lead or (
        expected.count(",") and not re.search(r"(?i)\b(?:is|are|was|were|does|did|do|can|has)", expected)
    ):
        return None
    wanted = _MEANINGS[lead[1].lower()]
    mentions = [
        Mention(
            *match.span(),
            (bool(match["yes"] or match["true"]) != bool(match["not"])) == wanted,
            fit=0 if match["yes"] or match[0].lower() == "no" else -1,
        )
        for match in _SAID.finditer(reply.text)
    ]
    if wanted and _contradicts_yes(reply):
        mentions = [
            replace(one, same=None, doubt="also says the opposite") if one.same else one for one in mentions
        ]
    if mentions or REFUSAL.search(reply.text) or not reply.words:
        return decide(reply, mentions, "yes or no")
    if (said := _restated(_without_reasons(reply))) is None:
        return Scored(None, "It says neither yes nor no.")
    return Scored(said == wanted, None if said == wanted else f"It answers {'yes' if said else 'no'}.")


def _contradicts_yes(reply: Reply) -> bool:
    """As "Yes, it ran, but it did not pass" does, when the question is whether it passed."""
    if NEGATION.search(reply.question) or not (asked := words(reply.question)):
        return False
    first = reply.text[: reply.sentence(0).stop]
    negated = (" ".join(first[found.end() :].split()[:2]) for found in NEGATION.finditer(first))
    return any(keywords(one) & keywords(asked[-1].written) for one in negated) or (
        opposes(first, reply.question) and not NEGATION.search(first)
    )


def _without_reasons(reply: Reply) -> Reply:
    """Its first statement, unless the rest may take that back."""
    text = reply.text.replace(" no longer ", " not ")
    first, *rest = re.split(r",? (?:because|since)\b|[.;:]\s+", text, maxsplit=1)
    turns = r"(?i)\b(?:but|however|actually|wait|though|although|unless|except|so|therefore|wrong|myth)\b|\?"
    return reply if rest and re.search(turns, rest[0]) else Reply(first, reply.task)


def _restated(reply: Reply) -> bool | None:
    """The answer of a reply that only turns the question into a statement, or says "It is not"."""
    if NEGATION.search(reply.question) or re.search(
        r"(?i)\?|\b(?:could|would|maybe|perhaps|either|neither|if|whether|only)\b", reply.text
    ):
        return None
    plain = re.sub(
        r"(?i)\b(?:can|won)['’]t\b|n['’]t\b|(?<=can)not\b|\bindeed\b"
        r"|^(?:unfortunately|sadly|good news|(?:i['’]m )?sorry)\b",
        "",
        reply.text,
    )
    said, asked = (
        [word.key[:5] for word in words(text) if not word.minor] for text in (plain, reply.question)
    )
    short = not said and re.fullmatch(r"(?i)(?:it|they|he|she|there) \w+(?: not)? ?\.?", plain.strip())
    negations = len(NEGATION.findall(reply.text))
    return not negations if (short or said == asked != []) and negations < 2 else None
