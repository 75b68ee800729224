"""Decides which of the values in a reply is its answer.

The modules in `values` find each mention of a value, and say whether it equals the expected one. This one
reads the English around the mentions, in the same way for every kind of value. It sets aside those that are
denied or left open. If the rest disagree, it tries cues in turn until they agree, and where no cue does that,
the verdict is unclear.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

from playground.runtime.runner import Scored
from playground.scoring.words import Word, keywords, opposes, words

MAX_MENTIONS = 200
TOO_MANY_MENTIONS = f"It names the expected answer, or the options, over {MAX_MENTIONS} times."

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[A-Z][rt])(?<!\bvs)(?<!\.[a-z])(?<!approx)[.!?]+[\"')*]*\s+|[\n。]+"
)
_CLAUSE_END = re.compile(r"[;,，]\s+|\s[-–—]\s(?![\d$(])|—|[()]|\s(?=(?:but|and|whereas|while|so|because)\s)")
_MARK = re.compile(
    r"\b(?:final answer|answer|(?:correct|right|best) (?:option|choice))[*_ ]*(?::|(?:is|would be"
    r"|must be)\b:?)"
    r"|^#### (?=[-$\d])|⟦",
    re.I | re.M,
)
_NOT = r"(?:\b(?:not|never|neither|nor|cannot|no longer|nicht|kein\w*|pas|no es|no son|не)\b|n['’]t\b|不是)"
NEGATION = re.compile(rf"{_NOT}(?! (?:only|just)\b)", re.I)
_FILLER = (
    r"(?:\s+(?:yet|be|been|in|at|on|by|from|to|the|an?|exactly|actually|really|quite|called|equal|option"
    r"|think|believe|that|it|it['’]s|is|was|answer))*[\s*\"'$€£(]*$"
)
_DENIED_BEFORE = re.compile(
    rf"(?:{_NOT}|\b(?:(?:rather|(?<!none )other) than|instead of|unlike|except(?: for)?|anything but|non-"
    rf"|rul(?:e|es|ed|ing) out|eliminate|exclud\w+|far from)){_FILLER}",
    re.I,
)
_DENIED_AFTER = re.compile(
    r"[^.,;\n]{0,25}?\b(?:is|was|are|would be)(?: (?:wrong|incorrect|false|a mistake|ruled out)\b"
    r"|(?: not|n['’]t) (?:it\b|right|correct|the (?:right |correct )?(?:answer|one)))"
    r"|\??\s*[-–—]?\s*No[,.]|ではな",
    re.I,
)
REFUSAL = re.compile(
    r"(?:\b(?:not|cannot|unable|never|failed|impossible|hard|no way)|n['’]t)(?: \w+){0,3}? "
    r"(?:find|found|know|known|say|tell|determined?|confirm(?:ed)?|verif(?:y|ied)|sure|certain|answer"
    r"|available"
    r"|locate|stated?|specif(?:y|ied)|mention(?:ed)?|enough information)\b"
    r"|\bno (?:\w+ )?(?:idea|information|data|results?|evidence|records?|mention|answer)\b"
    r"|\b(?:unknown|unclear|unsure|uncertain|insufficient)\b",
    re.I,
)
_OPEN = re.compile(
    r"\bwhether\b|\b(?:search(?:ed|ing)? for|look(?:ed|ing)? (?:for|up)|check(?:ing)? if)\b", re.I
)
_HEDGE = re.compile(
    r"\b(?:might|(?-i:may) (?:be|have)|could (?:be|have been)|maybe|perhaps|possibly|guess"
    r"|doubt(?<!no doubt)(?:ful)?|unlikely"
    r"|some (?:\w+ )?(?:say|think|claim|believe)|(?:often|mistakenly|wrongly|commonly) \w+|used to be"
    r"|formerly|wish|(?:could|can|should) ask|if i said"
    r"|(?:first|initially) (?:thought|said))\b",
    re.I,
)
_WITHDRAWN = re.compile(
    r"\b(?:which|that|this) (?:is|was) (wrong|incorrect|false|untrue|outdated|a mistake)\b"
    r"|(?:^\W*|\bbut (?:it )?)(?:was|is|has been|had been) (?:\w+ )?"
    r"(cancell?ed|postponed|rescheduled|withdrawn)\b",
    re.I,
)
_CORRECTION = re.compile(
    r"(?:^|[.!?,;—–-]\s*|\bbut )(?:actually|wait|hmm+|oops|sorry|correction|i mean"
    r"|on second thoughts?|in fact"
    r"|the (?:correct|actual|right) \w+ is|scratch that|make that|no,|let me (?:correct|redo|recalculate))",
    re.I | re.M,
)
_CONCLUSION = re.compile(
    r"(?:^|[.!?,;]\s+|\band )[*_]*(?:so|therefore|thus|hence|in total|altogether|overall"
    r"|in conclusion|finally"
    r"|(?:that|this|which) (?:means|makes(?! up)|gives|leaves)|leaving|giving|making)\b|\bfor a total of\b",
    re.I | re.M,
)
_SUBORDINATE = re.compile(
    r"\b(?:according to|based on|because|since|as of|compared|whereas|while|(?:al)?though|(?:up"
    r"|down) from|out of"
    r"|after|before|including|given|assuming|if|when|against|versus|vs|than|of which"
    r"|followed by|not counting|previously)\b",
    re.I,
)
_EQUALS = r"(?:[=≈]|\b(?:equals|gives|yields|leaves|(?:we|you|to) get)\b(?= \W*\d|\W*$))"
_ALTERNATIVE = re.compile(
    r"[^\n.;:]{0,25}?\b(?:or|alternatively)\b(?: (?:maybe|perhaps|possibly|about|even|it|is|could"
    r"|might|be|in|on"
    r"|at|the|an?|else|option),?)*[\s*\"'($€£]*|\s?/\s?",
    re.I,
)


@dataclass(frozen=True)
class Mention:
    """A value at its place in a reply."""

    start: int
    end: int
    matches: bool | None
    """Whether it is the expected value. None means that the rules cannot tell, and `doubt` says why."""
    doubt: str = ""
    fit: Literal[-1, 0, 1] = 0
    """1 if it is plainly the sort of thing that was asked for, such as metres, and -1 if plainly not."""
    from_task: Literal[0, 1, 2] = 0
    """1 if the task has this value too, and 2 if it has it with the same word beside it."""


class Reply:
    """The text of a reply, cut into sentences and clauses, and the task that it answers."""

    def __init__(self, text: str, task: str) -> None:
        self.text, self.task = text, task
        sentences = [
            one for one in re.findall(r"[^\n]+?(?:[.!?](?=\s)|$)", task[-2000:], re.M) if one.strip()
        ]
        self.question = next((one for one in reversed(sentences) if "?" in one), task[-300:])
        self._sentences = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text) + 1]
        self._clauses = sorted({*self._sentences, *(match.end() for match in _CLAUSE_END.finditer(text))})

    @cached_property
    def words(self) -> list[Word]:
        return words(self.text)

    @cached_property
    def task_words(self) -> set[str]:
        return {word.key for word in words(self.task)}

    @cached_property
    def question_keywords(self) -> set[str]:
        return keywords(self.question)

    @cached_property
    def answer_span(self) -> range:
        """Finds the answer that a reply marks, as with "Final answer:" or a LaTeX box. It may be empty."""
        for mark in reversed(list(_MARK.finditer(self.text))):
            if content := re.compile(r"[^\s*_:$]").search(self.text, mark.end()):
                if mark[0] == "⟦":  # Boxes on one line are one answer.
                    line = self.text.rfind("\n", 0, mark.start()) + 1
                    return range(self.text.find("⟦", line), self.text.find("⟧", mark.end()) + 1)
                if "\n" in self.text[mark.end() : content.start()]:
                    return range(mark.end(), (self.text + "\n\n").find("\n\n", content.end()))
                return range(mark.end(), self.sentence(content.start()).stop)
        return range(0)

    def sentence(self, position: int) -> range:
        index = bisect_right(self._sentences, position)
        return range(*self._sentences[index - 1 : index + 1])

    def clause(self, mention: Mention) -> tuple[str, str]:
        """Returns the text of the mention's clause before it and after it."""
        start = self._clauses[bisect_right(self._clauses, mention.start) - 1]
        end = self._clauses[bisect_right(self._clauses, mention.end - 1)]
        return self.text[max(start, mention.start - 200) : mention.start], self.text[mention.end : end][:200]

    def other_clauses(self, mention: Mention) -> list[str]:
        """Returns the other clauses of the mention's sentence."""
        sentence = self.sentence(mention.start)
        first = bisect_right(self._clauses, sentence.start) - 1
        spans = pairwise(self._clauses[first : bisect_right(self._clauses, sentence.stop)][:50])
        return [self.text[start:end] for start, end in spans if end <= mention.start or start >= mention.end]

    def overlap(self, mention: Mention) -> set[str]:
        """The question's words that the mention's clause repeats."""
        return keywords(" ".join(self.clause(mention))) & self.question_keywords

    def quote(self, mention: Mention) -> str:
        written = " ".join(self.text[mention.start : mention.end].split())
        return f"“{written[:60]}{'…' * (len(written) > 60)}”"


def decide(reply: Reply, mentions: Sequence[Mention], kind: str) -> Scored:
    """Returns the verdict on a reply with these mentions. `kind` names the sort of value in the reason."""
    mentions = sorted(mentions, key=lambda mention: mention.start)
    stated = [
        mention for mention in mentions if not (is_denied(reply, mention) or _is_left_open(reply, mention))
    ]
    if not stated:
        return Scored(False, f"It commits to no {kind}.")
    chosen, certain = _apply_cues(reply, stated)
    if len({mention.matches is False for mention in chosen}) > 1:
        several = list(dict.fromkeys(map(reply.quote, chosen)))
        listed = f"{', '.join(several[:-1][-3:])} and {several[-1]}"
        return Scored(None, f"It gives {listed}, and does not say which is its answer.")
    best = next((mention for mention in reversed(chosen) if mention.matches), chosen[-1])
    if best.matches is False:
        if certain:
            return Scored(False, f"It answers {reply.quote(best)}.")
        return Scored(None, f"It seems to answer {reply.quote(best)}, but also gives the expected {kind}.")
    doubt = best.doubt or _reason_to_doubt(reply, best, mentions)
    return Scored(None, f"It gives {reply.quote(best)}, but {doubt}.") if doubt else Scored(True)


def is_denied(reply: Reply, mention: Mention) -> bool:
    """Whether the reply says that the mention is not the answer."""
    before, after = reply.clause(mention)
    if _DENIED_AFTER.match(after) and not re.search(r"(?i)\b(?:wrong|incorrect|false)\b", reply.question):
        return True
    predicate = re.match(r"[*\"']* (?:is|was|are|were)(?: not|n['’]t) (.*)", after)
    if (
        predicate
        and not NEGATION.search(reply.task)
        and set() < keywords(predicate[1]) <= reply.question_keywords
    ):
        return True  # "Arden is not the capital."
    negation = NEGATION.search(before)
    if (
        negation
        and not NEGATION.search(reply.task)
        and set() < keywords(before[negation.end() :]) <= reply.question_keywords
    ):
        return True
    # "Which town is it not in?" is rightly answered by "It is not in Arden."
    found = _DENIED_BEFORE.search(before)
    return found is not None and not (
        NEGATION.search(reply.question) and re.search(r"\b(?:in|at|on|by)\b", found[0])
    )


def _is_left_open(reply: Reply, mention: Mention) -> bool:
    before, _ = reply.clause(mention)
    return bool(_OPEN.search(before) or (REFUSAL.search(before) and not REFUSAL.search(reply.question)))


def _reason_to_doubt(reply: Reply, mention: Mention, mentions: list[Mention]) -> str:
    """Returns why a mention of the expected value may not be the reply's answer, or ""."""
    text, (before, after) = reply.text, reply.clause(mention)
    for left, right in pairwise(mentions):
        if mention in (left, right) and _ALTERNATIVE.fullmatch(text, left.end, right.start):
            other = right if mention == left else left
            if not other.matches:
                return f"offers {reply.quote(other)} too"
    if any(one.matches and one.start > mention.start and is_denied(reply, one) for one in mentions):
        return "then denies it"
    sentence = reply.sentence(mention.start)
    withdrawn = _WITHDRAWN.search(text[mention.end : sentence.stop][:200])
    if withdrawn and (withdrawn[1] or withdrawn[2]).lower()[:5] not in reply.task.lower():
        return "then takes it back"
    hedges = [
        word for word in _HEDGE.findall(f"{before} {after[:30]}") if word.lower() not in reply.task.lower()
    ]
    if hedges or text[: sentence.stop].rstrip().endswith("?"):
        return "only as a possibility"
    negated = NEGATION.search(before) or NEGATION.search(" ".join(after.split()[:3]))
    if (
        negated
        and text[mention.start : mention.end].lower() != "no"
        and not re.search(rf"{_NOT}|\b(?:no|without|except)\b", reply.task, re.I)
    ):
        return "in a negated sentence"
    if mention.start in reply.answer_span:
        return ""
    if all(opposes(" ".join(reply.clause(one)), reply.question) for one in mentions if one.matches):
        return "for the opposite of what was asked"
    if reply.answer_span and reply.answer_span.start > mention.start:
        return "marks something else as its answer"
    if REFUSAL.search(text) and not REFUSAL.search(reply.task) and not _concluded(reply, [mention]):
        return "also says that it does not know"
    return ""


Cue = Callable[[Reply, list[Mention]], list[Mention]]


def _apply_cues(reply: Reply, mentions: list[Mention]) -> tuple[list[Mention], bool]:
    """Returns the mentions that the cues point to, and whether it is safe to call the reply wrong by them."""
    for cue, strong in _CUES:
        if len({mention.matches is False for mention in mentions}) == 1:
            break
        mentions = cue(reply, mentions) or mentions
        if all(mention.matches is False for mention in mentions):
            return mentions, strong
    return mentions, True


def _after_last_match(
    pattern: re.Pattern[str], reply: Reply, mentions: list[Mention], start: int = 0
) -> list[Mention]:
    """Returns the mentions after the pattern's last match that has any mention after it."""
    last = max(
        (match.end() for match in pattern.finditer(reply.text, start, mentions[-1].start)), default=None
    )
    return [] if last is None else [mention for mention in mentions if mention.start >= last]


def _corrected(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return _after_last_match(_CORRECTION, reply, mentions, mentions[0].end)


def _marked(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if mention.start in reply.answer_span]


def _plausible(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if mention.fit >= 0]


def in_brackets(reply: Reply, mention: Mention) -> bool:
    before = reply.text[max(0, mention.start - 200) : mention.start]
    return before.rfind("(") > before.rfind(")") and bool(before.strip("(* "))


def is_subordinate(reply: Reply, mention: Mention) -> bool:
    """Whether a mention only backs up its sentence, as 2019 does in "according to the 2019 survey"."""
    before = re.split(r"[=:]", reply.clause(mention)[0])[-1]
    # In "The price after tax is 60", the main clause has resumed.
    before = re.sub(
        r"(?<=\w )(?:after|before|including|out of) .* (?:is|was|are|equals|comes to) \W*$", "", before
    )
    return bool(_SUBORDINATE.search(before))


def _outside_brackets(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if not in_brackets(reply, mention)]


def _opening(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    """Picks the value that a reply opens with on its own, before it explains."""
    first = mentions[0]
    alone = re.match(
        r"[%*\"')]*(?: [a-z]+){0,2}?[*\"']*(?:[.!:;]\s|\n|, (?:because|since|as|(?:al)?though|while"
        r"|whereas)\b)",
        reply.text[first.end :],
    )
    lead = re.fullmatch(
        r"(?i)[\W_]*(?:(?:it|that|there)(?: is| are| was|['’]s) )?(?:about |the )?\W*",
        reply.text[: first.start],
    )
    return [first] if alone and lead else []


def _not_quoted_from_task(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if mention.from_task < 2]


def _concluded(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    """Picks the mentions after "so" or "therefore", unless more equations follow that sentence."""
    found = _after_last_match(_CONCLUSION, reply, mentions)
    return found if found and "=" not in reply.text[reply.sentence(found[0].start).stop :] else []


def _worked_out(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    """In a reply that works with equations, picks the last result of the last sentence."""
    if not re.search(_EQUALS, reply.text):
        return []
    last = [mention for mention in mentions if mention.start in reply.sentence(mentions[-1].start)]
    results = [one for one in last if re.search(rf"{_EQUALS}[\s*$€£]*$", reply.clause(one)[0])]
    return [mention for mention in last if mention.start >= results[-1].start] if results else last


def _in_main_clause(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if not is_subordinate(reply, mention)]


def _fitting(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if mention.fit > 0]


def _not_in_task(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if not mention.from_task]


def _bold(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if reply.text.count("**", 0, mention.start) % 2]


def _bill_total(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    """Picks the last line of a bill, if the question asks for the total."""
    line = reply.text[: mentions[-1].start].rpartition("\n")[2]
    return (
        mentions[-1:]
        if "total" in reply.question_keywords and re.fullmatch(r"(?i)\W*(?:grand )?total\W*", line)
        else []
    )


def _restating_question(reply: Reply, mentions: list[Mention]) -> list[Mention]:
    """Picks the mentions whose clause repeats every question word that any of the clauses repeats."""
    overlaps = [reply.overlap(mention) for mention in mentions]
    for index, mention in enumerate(mentions[1:], 1):
        if overlaps[index] and re.match(r"and (?:is|was|are|were|has|will)\b", reply.clause(mention)[0]):
            overlaps[index] |= overlaps[index - 1]  # It shares the subject of the clause before.
    everything = set().union(*overlaps)
    return [mention for mention, overlap in zip(mentions, overlaps, strict=True) if overlap == everything]


_CUES: tuple[tuple[Cue, bool], ...] = (
    (_corrected, True),
    (_marked, True),
    (_plausible, True),
    (_outside_brackets, False),
    (_opening, True),
    (_concluded, True),
    (_worked_out, True),
    (_not_quoted_from_task, True),
    (_in_main_clause, True),
    (_fitting, True),
    (_not_in_task, False),
    (_bold, True),
    (_bill_total, True),
    (_restating_question, True),
)
"""Each cue, in the order tried, and whether it is strong.

A cue that is not strong may find a reply right, but makes it unclear rather than wrong.
"""
