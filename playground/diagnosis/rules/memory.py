"""Facts that memory kept from the call that needed them, and results too large for the budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from heapq import nlargest

from playground.diagnosis.case import Call, Case
from playground.diagnosis.route import Route
from playground.diagnosis.terms import (
    ADMITS,
    Term,
    bare,
    gist,
    keywords,
    names_in,
    numbers_in,
    one_step,
    quoted,
    sentences,
    spelling,
    values_in,
)
from storage.findings import Finding
from storage.records import Entry

MAX_SUSPECTS, MAX_FACTS, SENTENCES_OF_EACH = 8, 30, 6
_HOW = {
    None: "Memory had dropped {}",
    "cut": "Memory had cut out {}",
    "mask": "Memory had masked {}",
    "summary": "The summary had left out {}",
}


@dataclass(frozen=True)
class Fact:
    entry: Entry
    sentence: str
    payload: tuple[Term, ...]
    """What it holds that the call could not see."""
    decisive: bool
    """Whether the expected answer is in it, or follows from it."""
    relevance: int


def lost_facts(case: Case, route: Route, made_up: list[Finding], loops: list[Finding]) -> list[Finding]:
    """Trimming is no fault until a call shows the lack: it makes a value up, asks again, or answers amiss."""
    if case.run.correct:
        return []
    found = [
        Finding("lost-fact", call.number, message, "edit")
        for call in route.work
        if (message := call.flagged("prompt-cut"))
    ][:1]
    signs = {finding.step: finding for finding in reversed([*made_up, *loops]) if finding.kind != "miscopy"}
    suspects = [case.calls[step] for step in sorted(signs)]
    suspects += [call for call in [route.origin, *reversed(route.work)] if call and call.answer]
    suspects += route.work[-1:] if case.expected else []
    trimmed = [call for call in dict.fromkeys(suspects) if call.detail.sent != call.detail.offered]
    trimmed = [call for call in trimmed[:MAX_SUSPECTS] if not _had_enough(case, call)]
    best = cache(partial(_best_sentences, case))
    told: set[str] = set()
    for call in trimmed:
        sign = signs.get(call.number)
        found_in = [
            (score, entry, sentence)
            for entry in _hidden(call)
            for sentence, score in best(entry.message.content, call.task, entry.step in case.actions)
        ]
        likeliest = nlargest(MAX_FACTS, reversed(found_in), key=lambda one: one[0])
        lacked = (_fact(case, call, entry, sentence, score[1]) for score, entry, sentence in likeliest)
        facts = [fact for fact in lacked if fact and _needed(case, call, fact, sign)]
        if not facts:
            continue
        wanted = keywords(call.said) - keywords(call.task)
        fact = max(facts, key=lambda f: (f.decisive, f.relevance + len(wanted & keywords(f.sentence))))
        if fact.sentence not in told:
            told.add(fact.sentence)
            if sign and sign.kind == "loop":
                call, fact = _first_cut(call, fact)
            found.append(_finding(case, call, fact, sign))
    return found


def _had_enough(case: Case, call: Call) -> bool:
    """Whether the expected answer stood in what it was sent, or was one operation away."""
    wanted = gist(case.expected) - case.terms(case.run.task)
    if (
        len(wanted) == 1
        and isinstance(number := min(wanted), float)
        and one_step(number, case.pool(call)[:10])
    ):
        return True
    return bool(wanted) and all(map(call.sees, wanted))


def _hidden(call: Call) -> Iterator[Entry]:
    """Results, and what others told it, that were not sent whole. A person's rewrite is no loss."""
    for entry in call.chat.said:
        kept_back = entry.position <= call.end and not call.sent(entry.position)
        if kept_back and entry.message.role in ("tool", "user") and _how(call, entry) in _HOW:
            yield entry


def _how(call: Call, entry: Entry) -> str | None:
    standing = (s for s in call.stand_ins if any(a <= entry.position <= b for a, b in s.replaces))
    return next((stand_in.stand_in for stand_in in standing), None)


def _best_sentences(case: Case, text: str, task: str, fetched: bool) -> list[tuple[str, tuple[bool, int]]]:
    """Each with whether it holds the expected answer, and the words that it shares with the task."""
    every, wanted, expected = sentences(bare(text)), keywords(task), gist(case.expected)
    least = int(fetched and len(every) == 1)  # A result of one sentence answers the call that got it.
    mark = spelling(min(expected, key=str), text) if expected and expected <= case.terms(text) else ""
    scored = [(one, (bool(mark) and mark in one, max(least, len(wanted & keywords(one))))) for one in every]
    return nlargest(SENTENCES_OF_EACH, scored, key=lambda pair: pair[1])


def _fact(case: Case, call: Call, entry: Entry, sentence: str, relevance: int) -> Fact | None:
    held = [*(value.term for value in values_in(sentence)), *numbers_in(sentence)]
    held += [name.term for name in names_in(sentence) if not sentence.startswith(f"{name.text} ")]
    expected = gist(case.expected)
    decisive = bool(expected) and expected <= case.terms(sentence) and not all(map(call.sees, expected))
    payload = [*sorted(expected, key=str)] if decisive else [term for term in held if not call.sees(term)]
    if not payload or sentence in "".join(stand_in.message.content for stand_in in call.stand_ins):
        return None
    if not decisive and relevance and len(expected) == 1 and isinstance(number := min(expected), float):
        lacked = [term for term in payload if isinstance(term, float)][:4]
        way = one_step(number, [*lacked, *case.pool(call)[:10]])
        if way and (operands := [term for term in lacked if term in way[1]]):
            decisive, payload = True, [*operands]
    return Fact(entry, sentence, tuple(dict.fromkeys(payload)), decisive, relevance)


def _needed(case: Case, call: Call, fact: Fact, sign: Finding | None) -> bool:
    if fact.decisive:
        return True
    if sign and sign.kind == "loop":
        again = {action.result for action in call.actions}
        return bare(fact.entry.message.content) in again
    later = (c for c in call.chat.calls if fact.entry.position <= c.end < call.end)
    spent = any(term in case.terms(a.arguments) for c in later for a in c.actions for term in fact.payload)
    if spent or not fact.relevance or (case.dialogue and not sign):
        return False
    if sign:
        wants_number = any(numbers_in(mark.text) for mark in sign.evidence)
        return not wants_number or any(isinstance(term, float) for term in fact.payload)
    # With no sign of a lack, the lost words must fit the task better than any result that was sent.
    wanted = keywords(call.task)
    results = (e.message.content[:20_000] for e in call.recent() if e.part in ("result", "summary"))
    rival = max((len(wanted & keywords(one)) for text in results for one in sentences(text)), default=0)
    if case.wrong or ADMITS.search(call.answer):
        return fact.relevance >= max(rival, 1)
    return fact.relevance > max(rival, 1) and not any(c.sent(fact.entry.position) for c in call.chat.calls)


def _first_cut(call: Call, fact: Fact) -> tuple[Call, Fact]:
    """Where a loop's result is cut each time that it comes, the trouble began the first time."""
    for earlier in call.chat.calls:
        for stand_in in earlier.stand_ins if earlier.number < call.number else ():
            entry = call.chat.at.get(stand_in.replaces[0][0]) if stand_in.stand_in == "cut" else None
            if entry and fact.sentence in entry.message.content and not any(map(earlier.sees, fact.payload)):
                return earlier, Fact(entry, fact.sentence, fact.payload, fact.decisive, fact.relevance)
    return call, fact


def _finding(case: Case, call: Call, fact: Fact, sign: Finding | None) -> Finding:
    sentence, source = fact.sentence, fact.entry.step
    key = spelling(fact.payload[0], sentence)
    if len(sentence) > 100:
        at = sentence.find(key)
        start, end = sentence.rfind(" ", 0, max(0, at - 45)) + 1, sentence.find(" ", at + len(key) + 30)
        sentence = sentence[start : end if end > 0 else None]
    what = quoted(sentence, 110) + (
        f", found at step {source}" if source else ", which the model had been told"
    )
    marks = [(source, sentence)] if source in case.steps and source else []
    if not sign:
        effect = "The model answered without it." if call.answer else "The model went on without it."
    elif sign.kind == "loop":
        effect = "The model kept asking for it again."
    else:
        marks += [(mark.step, mark.text) for mark in sign.evidence]
        effect = f"The model used {sign.evidence[0].text} instead." if sign.evidence else "The model guessed."
    message = f"{_HOW[_how(call, fact.entry)].format(what)}{' (inferred)' * case.run.imported}. {effect}"
    recovered = bool(sign and sign.recovered and not fact.decisive)
    evidence = case.evidence(*marks)
    return Finding("lost-fact", call.number, message, "put-back", evidence, recovered, (fact.entry.position,))


def swamping(case: Case, lost: list[Finding]) -> Iterator[Finding]:
    """A result that is larger than the whole budget or, if harm followed, than most of it."""
    harmed = {case.calls[finding.step].chat for finding in lost if not finding.recovered}
    told: set[str] = set()
    for call in case.work:
        reader = call.following or next((c for c in call.chat.calls[-1:] if c.number > call.number), None)
        if not call.actions or not reader or not (budget := reader.detail.budget):
            continue
        cut_in_vain = case.run.correct is False and reader.detail.sent != reader.detail.offered
        harm = reader.chat in harmed or cut_in_vain or bool(reader.step.error)
        for position in range(call.end + 1, reader.end + 1):
            entry = reader.chat.at.get(position)
            if not entry or not (action := case.actions.get(entry.step or 0)) or action.step.name in told:
                continue
            if entry.tokens > (budget * 0.75 if harm else budget):
                told.add(action.step.name)
                about = "about " * any(info.corrected_counts for info in case.run.models.values())
                message = (
                    f"The result of {action.text} takes {about}{entry.tokens:,} tokens, "
                    f"and the budget for a whole prompt is {budget:,}."
                )
                evidence = case.evidence((action.step.number, action.result[:60]))
                yield Finding("swamped", action.step.number, message, "edit", evidence, not harm)
