"""Expected answers that are lists. The reply must give every item, and no others."""

import re
from dataclasses import replace
from itertools import pairwise

from playground.runtime.runner import Scored
from playground.scoring.commitment import NEGATION, Mention, Reply, decide, is_denied
from playground.scoring.values import names, quantities
from playground.scoring.words import keywords, words

MAX_ITEMS = 200
ASKS_FOR_LIST = re.compile(
    r"(?i)\b(?:list|(?:name|find|give) (?:all|the \w+s|(?:the )?(?:two|three|four))|which \w+s\b"
    r"|what are|sort|rank)\b"
)
_ASKS_FOR_ORDER = re.compile(
    r"(?i)\b(?:order|sort|rank|sequence|ascending|descending|respectively|arrange|coordinates"
    r"|first to last|\w+est to \w+est)"
)
_SEPARATOR = (
    r"""[*_"'`]*(?:[,;] ?(?:and |& |then )?| (?:and|&|then) """
    r"""|\s*\n[ \t]*(?:[-*•]|\d+[.)])? ?)(?:the |an? )?[*_"'`$€£]*"""
)
_REMARK = re.compile(r"(?m)^((?:[-*•]|\d+[.)]) [^\n:(]{1,60}?)((?::| \(| [-–—] ).*)$")


def split_items(expected: str) -> list[str]:
    inside = re.sub(
        r"^[\[{(](.*)[\]})]$", r"\1", _expand_plus_minus(expected).strip().rstrip("."), flags=re.S
    )
    comma = r",\s+" if re.search(r",\s", inside) else ","
    parts = re.split(rf"(?:{comma}|;\s*|\s*\n\s*)(?:and |& )?| (?:and|&) | or (?=[a-z] ?=)", inside)
    found = [re.sub(r"^(?:[-*•] |[a-z] ?= ?)", "", part.strip(" \"'")) for part in parts]
    return found if 1 < len(found) <= MAX_ITEMS and all(0 < len(words(item)) <= 5 for item in found) else []


def judge(expected: str, reply: Reply) -> Scored | None:
    if not (wanted := split_items(expected)):
        return None
    numeric = all(quantities.parse_expected(item) for item in wanted)
    reply = _without_remarks(wanted, numeric, Reply(_expand_plus_minus(reply.text), reply.task))
    if numeric and not any("," in item for item in wanted):
        # Without spaces, 10,200,300 would be read as one number.
        reply = Reply(re.sub(r"(?<=\d),(?=[-\d])", ", ", reply.text), reply.task)
    places = [[one for one in _find(item, numeric, reply) if not is_denied(reply, one)] for item in wanted]
    if missing := [item for item, found in zip(wanted, places, strict=True) if not found]:
        # "Bath, Maine" is one place, and "Bath" may be enough for it.
        if (
            len(wanted) == 2
            and places[0]
            and not numeric
            and " and " not in expected
            and not ASKS_FOR_LIST.search(reply.question)
        ):
            return Scored(None, f"It gives “{wanted[0]}”, but not “{missing[0]}”.")
        return Scored(False, f"It leaves out “{missing[0]}”.")
    found = sorted({(one.start, one.end, wanted[index]) for index, some in enumerate(places) for one in some})
    groups = [[found[0]]]
    for left, right in pairwise(found):
        if re.fullmatch(
            rf"{_SEPARATOR}(?:[\w.]+(?: \w+)?{_SEPARATOR}){{0,20}}| or [a-z] ?= ?|,? (?:and )?[a-z] ?= ?",
            reply.text[left[1] : right[0]],
        ):
            groups[-1].append(right)
        else:
            groups.append([right])
    complete = [group for group in groups if {item for *_, item in group} == {*wanted}]
    if not complete:
        if (
            numeric
            or _ASKS_FOR_ORDER.search(reply.task)
            or re.search(r"\bor\b", reply.text)
            or len(keywords(reply.text) - keywords(f"{reply.task} {expected}")) > 1
        ):
            return Scored(None, "It has every expected item, but not as one list.")
        return decide(reply, [Mention(found[0][0], found[-1][1], True)], "list")
    return decide(reply, [_judge_group(group, wanted, numeric, reply) for group in complete], "list")


def _expand_plus_minus(text: str) -> str:
    return re.sub(r"(?:±|\\pm|\+/-) ?(\d+(?:[./]\d+)?)", r"\1, -\1", text)


def _without_remarks(wanted: list[str], numeric: bool, reply: Reply) -> Reply:
    """Drops what each bullet says about its item, unless that holds an item or takes one back."""
    remarks = " ".join(match[2] for match in _REMARK.finditer(reply.text))
    short = Reply(_REMARK.sub(r"\1", reply.text), reply.task)
    if not remarks or NEGATION.search(remarks) or not all(_find(item, numeric, short) for item in wanted):
        return reply
    return short


def _find(item: str, numeric: bool, reply: Reply) -> list[Mention]:
    if numeric and (wanted := quantities.parse_expected(item)):
        return [one for one in quantities.Comparison(wanted, reply).mentions() if one.matches]
    return [one for one in names.find_mentions(item, reply) if one.matches is not False]


def _judge_group(
    group: list[tuple[int, int, str]], wanted: list[str], numeric: bool, reply: Reply
) -> Mention:
    """Judges a span that holds every expected item, by its extra items and its order."""
    text, mention = reply.text, Mention(group[0][0], group[-1][1], True)
    item = r"-?\d+(?:\.\d+)?" if numeric else r"[^\W\d]+(?: [^\W\d]+)?"
    closed = re.search(r"\b(?:and|&)\b", text[group[-2][1] : group[-1][0]]) if len(group) > 1 else None
    after = re.compile(rf"({_SEPARATOR})({item})(?=[*\"'\])]*(?:[.,;\n]|$| and ))").match(text, mention.end)
    before = re.search(
        rf"(?:^|[:,\[(]|\b(?:are|is|were|was|has|have)\b|[-*•]) ?[\"']?({item}){_SEPARATOR}$",
        text[max(0, mention.start - 80) : mention.start],
        re.M,
    )
    extras = [text[left[1] : right[0]] for left, right in pairwise(group)]
    extras = [gap for gap in extras if not re.fullmatch(rf"{_SEPARATOR}|,? (?:or |and )?[a-z] ?= ?", gap)]
    if after and not (closed and "and" not in after[1]) and "\n\n" not in after[1]:
        extras.append(after[2])
        mention = replace(mention, end=after.end())
    extras += [before[1]] if before else []
    if any(
        not word.is_function_word
        and not word.written.endswith("ly")
        and (numeric or word.key not in reply.task_words)
        for extra in extras
        for word in words(extra)
    ):
        if len(wanted) == 2 and not numeric and not ASKS_FOR_LIST.search(reply.question):
            return replace(mention, matches=None, doubt="has more than the expected answer")
        return replace(mention, matches=False)
    order = [item for *_, item in group]
    if sorted(order) != sorted(wanted):
        return replace(mention, matches=not numeric)
    if order != wanted and _ASKS_FOR_ORDER.search(reply.task) and not re.search(r"(?i)any order", reply.task):
        return replace(mention, matches=False)
    if (
        order != wanted
        and numeric
        and not (ASKS_FOR_LIST.search(reply.question) or re.search(r"(?i)solve|roots|factors", reply.task))
    ):
        return replace(mention, matches=None, doubt="in another order")
    return replace(mention, from_task=2 if text[mention.start : mention.end] in reply.task else 0)
