"""Finds agents that go round in circles. A loop is reported at the first call that repeats."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise

from playground.diagnosis.case import READ_VERBS, WAIT_VERBS, Action, Case, Chat, is_incomplete
from playground.diagnosis.terms import values_in
from playground.formatting import plural
from storage.findings import Finding

MIN_STREAK = 3


def loops(case: Case) -> list[Finding]:
    found: dict[int, Finding] = {}
    for chat in case.chats.values():
        for actions, answered in _actions_by_answer(case, chat):
            finding = _exact_repeats(case, actions, answered)
            if not finding and (not answered or case.wrong):
                finding = _near_repeats(case, actions, answered)
            if finding:
                found[finding.step] = finding
    return list(found.values())


def _actions_by_answer(case: Case, chat: Chat) -> Iterator[tuple[list[Action], bool]]:
    """Yields the actions up to each answer, and whether it came. A new question may repeat an old call."""
    actions: list[Action] = []
    for entry in chat.history:
        if entry.step in case.callers:
            if not is_incomplete(case.callers[entry.step].step):
                actions.append(case.actions[entry.step])
        elif actions and entry.step in case.calls and case.calls[entry.step].answer:
            yield actions, True
            actions = []
    if actions:
        yield actions, False


def _exact_repeats(case: Case, actions: list[Action], answered: bool) -> Finding | None:
    """Finds the same call made with the same result.

    Copies in one reply count once, and a single repeat is taken for a check.
    """
    first: dict[tuple[object, ...], Action] = {}
    seen: set[tuple[object, ...]] = set()
    again: list[tuple[Action, Action]] = []
    for action in actions:
        if answered and action.external and action.name_has(WAIT_VERBS):
            continue
        given = (
            sorted(action.parsed_arguments.items())
            if action.external
            else sorted(action.parsed_arguments.values())
        )
        key = (action.step.name, *given, action.result)
        if action.external and action.changed and key not in seen:
            first.clear()  # After a new change, looking again is a check.
        seen.add(key)
        earlier = first.setdefault(key, action)
        if case.callers[earlier.step.number] is not case.callers[action.step.number]:
            again.append((earlier, action))
    stuck = bool(again) and not answered and again[-1][1] is actions[-1] and not case.answered
    if len(again) < 2 and not stuck:
        return None
    (earlier, action), counts = again[0], Counter(earlier for earlier, _ in again)
    if len(counts) == 1:
        what = "error" if action.error else "result"
        message = (
            f"The model repeated {action.text} from step {earlier.step.number}, "
            f"and got the same {what} {plural(len(again) + 1, 'time')} in all."
        )
    else:
        other = next(one for one in counts if one is not earlier)
        message = (
            f"The model went back to {action.text} from step {earlier.step.number}, and circled between it "
            f"and {other.text}: {plural(len(again), 'call')} brought nothing new."
        )
    return _loop(case, action, message, answered)


def _near_repeats(case: Case, actions: list[Action], answered: bool) -> Finding | None:
    """Finds a series of calls that differ and still get nowhere."""

    def feeds(a: Action, b: Action) -> bool:
        form = [re.sub(r"[\d.,]+| ", "", "".join(action.parsed_arguments.values())) for action in (a, b)]
        taken = {value.term for value in b.values}
        fed = a.computed and b.computed and any(value.term in taken for value in values_in(a.result))
        return fed and form[0] == form[1] and taken & {value.term for value in a.values} != set()

    def idles(a: Action, b: Action) -> bool:
        return (
            a.step.name == b.step.name
            and a.result == b.result
            and not getattr(b.step.detail, "changes", None)
            and (not b.external or b.failed or b.name_has(READ_VERBS))
        )

    forms: list[tuple[Callable[[Action, Action], bool], str]] = [
        (feeds, "The model applied the same calculation to each new result, {} in a row, starting with {}."),
        (idles, "The model reworded its call and got the same result, {} in a row, starting with {}."),
    ]
    for linked, message in forms:
        streak: list[Action] = []
        for a, b in pairwise(actions):
            if linked(a, b) and case.callers[a.step.number] is not case.callers[b.step.number]:
                streak.append(b)
            elif len(streak) >= MIN_STREAK - 1:
                break
            else:
                streak = []
        if len(streak) >= MIN_STREAK - 1:
            text = message.format(plural(len(streak), "time"), streak[0].text)
            return _loop(case, streak[0], text, answered and linked is idles)
    return None


def _loop(case: Case, action: Action, message: str, answered: bool) -> Finding:
    call = case.callers[action.step.number]
    evidence = case.evidence((call.number, action.excerpt), (action.step.number, action.result[:80]))
    return Finding("loop", call.number, message, "resample", evidence, answered)
