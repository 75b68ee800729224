"""Finds agents that go round in circles. A loop is reported at the first call that repeats."""

import re
from collections import Counter
from collections.abc import Iterator

from playground.diagnosis.case import WAIT_VERBS, Action, Case, Chat, is_incomplete
from playground.formatting import plural
from storage.findings import Finding

_ASKS_AGAIN = re.compile(r"\b(?:again|another|more|second|twice|repeat|resend|retry|same)\b", re.I)
_ADD_VERBS = frozenset(
    ("add", "append", "book", "buy", "charge", "create", "insert", "pay", "post", "publish", "refund", "send")
)
"""Words in the names of tools whose effect happens again on a second call."""


def loops(case: Case) -> list[Finding]:
    found: dict[int, Finding] = {}
    for chat in case.chats.values():
        for actions, answered in _actions_by_answer(case, chat):
            if finding := _repeats(case, actions, answered):
                found[finding.step] = finding
    for finding in _duplicate_changes(case):
        found.setdefault(finding.step, finding)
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


def _repeats(case: Case, actions: list[Action], answered: bool) -> Finding | None:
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
    call = case.callers[action.step.number]
    evidence = case.evidence((call.number, action.excerpt), (action.step.number, action.result[:80]))
    return Finding("loop", call.number, message, "resample", evidence, answered, tool=action.step.name)


def _duplicate_changes(case: Case) -> Iterator[Finding]:
    """Finds the same addition made twice, with no other change between and nobody asking for another."""
    for chat in case.chats.values():
        last: Action | None = None
        for entry in chat.history:
            if entry.message.role == "user" and _ASKS_AGAIN.search(entry.message.content):
                last = None
            if entry.step not in case.callers or not (action := case.actions[entry.step]).changed:
                continue
            call = case.callers[entry.step]
            again = last and (last.step.name, last.parsed_arguments) == (
                action.step.name,
                action.parsed_arguments,
            )
            if (
                last
                and again
                and call.is_agent_call
                and action.name_has(_ADD_VERBS)
                and last not in call.actions
            ):
                message = (
                    f"The model called {action.text} again after it had worked at step {last.step.number}, "
                    "so it may have taken effect twice."
                )
                evidence = case.evidence((call.number, action.excerpt), (last.step.number, last.result[:80]))
                yield Finding("loop", call.number, message, "resample", evidence, tool=action.step.name)
                break
            last = action
