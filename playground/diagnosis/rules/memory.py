"""Facts that memory kept from the call that needed them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from heapq import nlargest

from playground.diagnosis.case import MAX_RECENT_MESSAGES, Call, Case
from playground.diagnosis.route import Route
from playground.diagnosis.terms import (
    ADMITS_FAILURE,
    Term,
    find_operation,
    key_terms,
    keywords,
    names_in,
    numbers_in,
    quoted,
    sentences,
    spelling,
    strip_markers,
    values_in,
)
from playground.formatting import plural
from storage.findings import Finding
from storage.records import Entry

MAX_SUSPECTS, MAX_FACTS, MAX_SENTENCES_PER_MESSAGE = 8, 30, 6
MAX_UNSENT_IN_LOG = 300
"""How many of the newest messages that a session has lost are searched. It can have lost many thousands."""
_LOSS_MESSAGES = {
    None: "Memory had dropped {}",
    "cut": "Memory had cut out {}",
    "mask": "Memory had masked {}",
    "summary": "The summary had left out {}",
}
_REQUEST = re.compile(r"\?$|\b(?:provide|tell me|give me|share|let me know|I need)\b", re.I)
_COURTESY = re.compile(r"\b(?:else|other|further|would you like|do you want|shall I|if you)\b", re.I)


@dataclass(frozen=True)
class Fact:
    """A sentence of the history that memory did not send to a call."""

    entry: Entry
    sentence: str
    unseen_terms: tuple[Term, ...]
    """The terms in it that the call could not see."""
    decisive: bool
    """Whether the expected answer is in it, or follows from it."""
    relevance: int


def lost_facts(case: Case, route: Route, made_up: list[Finding], loops: list[Finding]) -> list[Finding]:
    """Finds facts that memory withheld from a call that needed them.

    Trimming is no fault until a call shows the lack: it makes a value up, asks again, or answers wrongly.
    """
    if case.run.correct:
        return []
    found = [
        Finding("lost-fact", call.number, message, "edit")
        for call in route.agent_calls
        if (message := call.flagged("prompt-cut"))
    ][:1]
    symptoms = {
        finding.step: finding for finding in reversed([*made_up, *loops]) if finding.kind != "miscopy"
    }
    suspects = [case.calls[step] for step in sorted(symptoms)]
    if case.expected or not case.is_dialogue:  # Otherwise only a symptom can show that a fact was needed.
        suspects += [call for call in [route.origin, *reversed(route.agent_calls)] if call and call.answer]
    suspects += route.agent_calls[-1:] if case.expected else []
    trimmed = [call for call in dict.fromkeys(suspects) if call.detail.sent != call.detail.offered]
    trimmed = [call for call in trimmed[:MAX_SUSPECTS] if not _had_enough(case, call)]
    best = cache(partial(_best_sentences, case))
    reported: set[str] = set()
    for call, fact, finding in _forgotten_turns(case, route, symptoms):
        if fact.sentence not in reported:
            reported.add(fact.sentence)
            found.append(finding)
            trimmed = [other for other in trimmed if other is not call]
    for call in trimmed:
        symptom, task, unsent = symptoms.get(call.number), call.task, list(_unsent_entries(call))
        found_in = [
            (score, entry, sentence)
            for entry in (unsent[-MAX_UNSENT_IN_LOG:] if case.run.logged else unsent)
            for sentence, score in best(entry.message.content, task, entry.step in case.actions)
        ]
        likeliest = nlargest(MAX_FACTS, reversed(found_in), key=lambda one: one[0])
        lacked = (_lost_fact(case, call, entry, sentence, score[1]) for score, entry, sentence in likeliest)
        facts = [fact for fact in lacked if fact and _needed(case, call, fact, symptom)]
        if not facts:
            continue
        wanted = keywords(call.own_text) - keywords(call.task)
        fact = max(facts, key=lambda f: (f.decisive, f.relevance + len(wanted & keywords(f.sentence))))
        if fact.sentence not in reported:
            reported.add(fact.sentence)
            if symptom and symptom.kind == "loop":
                call, fact = _first_cut(call, fact)
            found.append(_finding(case, call, fact, symptom))
    return found


def _forgotten_turns(
    case: Case, route: Route, symptoms: dict[int, Finding]
) -> Iterator[tuple[Call, Fact, Finding]]:
    """Finds what the user said in an earlier turn, where a call that was not sent it shows the lack."""
    trimmed = (call for call in route.agent_calls if call.detail.sent != call.detail.offered)
    lacking = [(call, lack) for call in trimmed if (lack := _lack(call, symptoms.get(call.number)))]
    for call, (words, effect) in lacking[:MAX_SUSPECTS]:
        wanted = keywords(words.replace("_", " "))
        said = [e for e in _unsent_entries(call) if e.part == "task" and e.message.role == "user"]
        facts = (
            _lost_fact(case, call, entry, sentence, shared)
            for entry in reversed(said[-MAX_FACTS:])
            for sentence in sentences(entry.message.content)[:MAX_FACTS]
            if (shared := len(wanted & keywords(sentence)))
        )
        if fact := max(filter(None, facts), key=lambda fact: fact.relevance, default=None):
            ago = sum(fact.entry.position < entry.position <= call.end for entry in call.chat.tasks)
            what = f"{quoted(fact.sentence, 110)}, which the user said {plural(ago, 'turn')} earlier"
            loss = _LOSS_MESSAGES[_stand_in_kind(call, fact.entry)].format(what)
            message = f"{loss}{' (inferred)' * case.run.imported}. {effect}"
            put_back = _unsent_turn(call, fact.entry.position)
            yield call, fact, Finding("lost-fact", call.number, message, "put-back", put_back=put_back)


def _unsent_turn(call: Call, start: int) -> tuple[int, ...]:
    """Returns the unsent positions of a turn. Without its reply, a message would read as part of the next."""
    end = min((entry.position for entry in call.chat.tasks if entry.position > start), default=start + 1)
    turn = (position for position in range(start, min(end, call.end + 1)) if not call.sent(position))
    return tuple(turn)[:MAX_RECENT_MESSAGES]


def _lack(call: Call, symptom: Finding | None) -> tuple[str, str] | None:
    """Returns the words in which a call shows that it lacks something, and a sentence on what it did."""
    if symptom and symptom.kind != "loop" and symptom.evidence:
        names = " ".join(name for action in call.actions for name in action.parsed_arguments)
        return names or call.own_text, f"The model used {symptom.evidence[0].text} instead."
    if failed := next((action for action in call.actions if action.error), None):
        return " ".join(failed.parsed_arguments), f"Without it, {failed.text} failed."
    asks = [one for one in sentences(call.answer) if _REQUEST.search(one) and not _COURTESY.search(one)]
    return (" ".join(asks), "The model asked for it again.") if asks else None


def _had_enough(case: Case, call: Call) -> bool:
    """Whether the expected answer was in the call's prompt, or one operation away from it."""
    wanted = key_terms(case.expected) - case.terms(case.run.task)
    if (
        len(wanted) == 1
        and isinstance(number := min(wanted), float)
        and find_operation(number, case.available_numbers(call)[:10])
    ):
        return True
    return bool(wanted) and all(map(call.sees, wanted))


def _unsent_entries(call: Call) -> Iterator[Entry]:
    """Yields the results and user messages that were not sent whole. A person's edit is not a loss."""
    for entry in call.chat.history:
        kept_back = entry.position <= call.end and not call.sent(entry.position)
        if (
            kept_back
            and entry.message.role in ("tool", "user")
            and _stand_in_kind(call, entry) in _LOSS_MESSAGES
        ):
            yield entry


def _stand_in_kind(call: Call, entry: Entry) -> str | None:
    standing = (s for s in call.stand_ins if any(a <= entry.position <= b for a, b in s.replaces))
    return next((stand_in.stand_in for stand_in in standing), None)


def _best_sentences(case: Case, text: str, task: str, fetched: bool) -> list[tuple[str, tuple[bool, int]]]:
    """Returns the likeliest sentences, scored by holding the expected answer and sharing the task's words."""
    every, wanted, expected = sentences(strip_markers(text)), keywords(task), key_terms(case.expected)
    least = int(fetched and len(every) == 1)  # A result of one sentence answers the call that got it.
    mark = spelling(min(expected, key=str), text) if expected and expected <= case.terms(text) else ""
    scored = [(one, (bool(mark) and mark in one, max(least, len(wanted & keywords(one))))) for one in every]
    return nlargest(MAX_SENTENCES_PER_MESSAGE, scored, key=lambda pair: pair[1])


def _lost_fact(case: Case, call: Call, entry: Entry, sentence: str, relevance: int) -> Fact | None:
    held = [*(value.term for value in values_in(sentence)), *numbers_in(sentence)]
    held += [name.term for name in names_in(sentence) if not sentence.startswith(f"{name.text} ")]
    expected = key_terms(case.expected)
    decisive = bool(expected) and expected <= case.terms(sentence) and not all(map(call.sees, expected))
    unseen_terms = (
        [*sorted(expected, key=str)] if decisive else [term for term in held if not call.sees(term)]
    )
    if not unseen_terms or sentence in "".join(stand_in.message.content for stand_in in call.stand_ins):
        return None
    if not decisive and relevance and len(expected) == 1 and isinstance(number := min(expected), float):
        lacked = [term for term in unseen_terms if isinstance(term, float)][:4]
        operation = find_operation(number, [*lacked, *case.available_numbers(call)[:10]])
        if operation and (operands := [term for term in lacked if term in operation[1]]):
            decisive, unseen_terms = True, [*operands]
    return Fact(entry, sentence, tuple(dict.fromkeys(unseen_terms)), decisive, relevance)


def _needed(case: Case, call: Call, fact: Fact, symptom: Finding | None) -> bool:
    if fact.decisive:
        return True
    if symptom and symptom.kind == "loop":
        again = {action.result for action in call.actions}
        return strip_markers(fact.entry.message.content) in again
    later = (c for c in call.chat.calls if fact.entry.position <= c.end < call.end)
    spent = any(
        term in case.terms(a.arguments) for c in later for a in c.actions for term in fact.unseen_terms
    )
    if spent or not fact.relevance or (case.is_dialogue and not symptom):
        return False
    if symptom:
        wants_number = any(numbers_in(mark.text) for mark in symptom.evidence)
        return not wants_number or any(isinstance(term, float) for term in fact.unseen_terms)
    # With no sign of a lack, the lost words must fit the task better than any result that was sent.
    wanted = keywords(call.task)
    results = (e.message.content[:20_000] for e in call.recent() if e.part in ("result", "summary"))
    rival = max((len(wanted & keywords(one)) for text in results for one in sentences(text)), default=0)
    if case.wrong or ADMITS_FAILURE.search(call.answer):
        return fact.relevance >= max(rival, 1)
    return fact.relevance > max(rival, 1) and not any(c.sent(fact.entry.position) for c in call.chat.calls)


def _first_cut(call: Call, fact: Fact) -> tuple[Call, Fact]:
    """Returns the first call for which a looping result was cut, since the trouble began there."""
    for earlier in call.chat.calls:
        for stand_in in earlier.stand_ins if earlier.number < call.number else ():
            entry = call.chat.at.get(stand_in.replaces[0][0]) if stand_in.stand_in == "cut" else None
            if (
                entry
                and fact.sentence in entry.message.content
                and not any(map(earlier.sees, fact.unseen_terms))
            ):
                return earlier, Fact(entry, fact.sentence, fact.unseen_terms, fact.decisive, fact.relevance)
    return call, fact


def _finding(case: Case, call: Call, fact: Fact, symptom: Finding | None) -> Finding:
    sentence, source = fact.sentence, fact.entry.step
    key = spelling(fact.unseen_terms[0], sentence)
    if len(sentence) > 100:
        at = sentence.find(key)
        start, end = sentence.rfind(" ", 0, max(0, at - 45)) + 1, sentence.find(" ", at + len(key) + 30)
        sentence = sentence[start : end if end > 0 else None]
    what = quoted(sentence, 110) + (
        f", found at step {source}" if source else ", which the model had been told"
    )
    excerpts = [(source, sentence)] if source in case.steps and source else []
    if not symptom:
        effect = "The model answered without it." if call.answer else "The model went on without it."
    elif symptom.kind == "loop":
        effect = "The model kept asking for it again."
    else:
        excerpts += [(mark.step, mark.text) for mark in symptom.evidence]
        effect = (
            f"The model used {symptom.evidence[0].text} instead."
            if symptom.evidence
            else "The model guessed."
        )
    loss = _LOSS_MESSAGES[_stand_in_kind(call, fact.entry)].format(what)
    message = f"{loss}{' (inferred)' * case.run.imported}. {effect}"
    recovered = bool(symptom and symptom.recovered and not fact.decisive)
    evidence = case.evidence(*excerpts)
    return Finding("lost-fact", call.number, message, "put-back", evidence, recovered, (fact.entry.position,))
