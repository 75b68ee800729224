"""The scorer `plan`: reads the actions in an answer, and simulates them on the true problem."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from playground.formatting import plural
from playground.planning.definitions import Problem, read_whole_problem
from playground.planning.simulation import Call, InvalidPlan, simulate
from playground.planning.syntax import NAME, PddlError
from playground.runtime.runner import Scored

_BETWEEN = re.compile(r"(?:[\W\d_]|\b(?:and|then|step|next|finally)\b)*+")
"""What may stand between two actions of one list."""
_ITEM = re.compile(r"[ \t#|]*+(?:(?:step )?(\d+)|[-+•])")
_PARAGRAPH = re.compile(r"\n(?!step \d)[^\W\d]")
_MARKUP = re.compile(r"\\(?:text\w*|math\w+|boxed)|[\\*`{}$]")
MAX_WORDS = 12
"""How far after an action's name its objects are looked for."""


@dataclass(frozen=True)
class _Mention:
    call: Call | None
    """None for an action's name without its objects."""
    start: int
    end: int
    bracketed: bool
    exact: bool
    """False if the objects were picked from among other words, so that their order is a guess."""


def reaches_goal(answer: str, pddl: str) -> Scored:
    """Any valid plan is right, however long. An answer that can be read as right and as wrong is unclear."""
    text = re.sub(r"[^\S\n]", " ", re.sub("[\u2010-\u2013]", "-", _MARKUP.sub("", answer.lower())))
    try:
        problem = read_whole_problem(pddl)
        every = list(_mentions(text, problem))
        # Beside actions in brackets, words such as "put down a" only explain them.
        bracketed = any(one.bracketed and one.call and one.call[0] in problem.domain.actions for one in every)
        mentions = [one for one in every if one.bracketed or not bracketed]
        whole, lists = [one.call for one in mentions if one.call], _lists(text, mentions)
        for plan in (whole, *_final(lists)):
            if not _fault(problem, plan):
                return Scored(True, f"It reaches the goal in {plural(len(plan), 'action')}.")
        if any(not _fault(problem, plan) for plan in (*lists, [one.call for one in every if one.call])):
            return Scored(
                None, "Some of its actions reach the goal, but it is unclear that they are its plan."
            )
        fault = _fault(problem, max(reversed(lists), key=len) if any(one[1:] for one in lists) else whole)
    except PddlError as error:
        return Scored(None, str(error))
    in_words = not whole and len(problem.objects.keys() & re.findall(NAME, text)) > 1
    if in_words or not all(one.exact for one in mentions):
        return Scored(None, "Its actions are not written as (name object ...), so they cannot be simulated.")
    return Scored(False, fault if whole else "It names no action, and the goal does not hold at the start.")


def _fault(problem: Problem, plan: list[Call]) -> str:
    try:
        simulate(problem, plan)
    except InvalidPlan as fault:
        return str(fault)
    return ""


def _final(lists: list[list[Call]]) -> Iterator[list[Call]]:
    """Yields what may be the plan that an answer ends with. Remarks on its actions may follow it."""
    later = set[Call]()
    for calls in reversed(lists):
        if later <= set(calls):
            yield calls
            if calls == (half := calls[: len(calls) // 2]) * 2:
                yield half
        if len(calls) > 1:
            return
        later.update(calls)


def _lists(text: str, mentions: list[_Mention]) -> list[list[Call]]:
    """Groups the actions that follow one another, or that each lead an item of a list or a table's row."""
    lists: list[list[Call]] = []
    end, in_item = 0, False
    for one in mentions:
        if not one.call:
            continue
        line = text.rfind("\n", 0, one.start) + 1
        item, same_line = _ITEM.match(text, line), bool(lists) and line <= end
        joins = bool(_BETWEEN.fullmatch(text, end, one.start))
        if item and same_line and not joins:
            continue
        if item and not same_line:
            joins = item[1] != "1" and (joins or (in_item and not _PARAGRAPH.search(text, end, one.start)))
        if not (lists and joins):
            lists.append([])
        lists[-1].append(one.call)
        end, in_item = one.end, bool(item)
    return lists


def _mentions(text: str, problem: Problem) -> Iterator[_Mention]:
    """Finds `(stack a b)`, `stack(a, b)`, and an action's bare name with the objects that follow it."""
    actions, objects = problem.domain.actions, problem.objects
    action = _any_of(actions)
    word = rf"(?!{_any_of(actions.keys() - objects.keys())})(?>{NAME})"
    words = rf"(?:[\s,='\"]|{word})*+"
    forms = (
        rf"\(\s*((?>{action}|{NAME}))({words})\)",
        rf"(?<![\w-])({action}|(?>{NAME}))\(({words})\)",
        rf"(?<![\w-])({action}) \((?!\s*{action})({words})\)",
        rf"(?<![\w-])({action})(?=((?:[\s,:='\"\[]++{word}){{0,{MAX_WORDS}}}))",
    )
    end = 0
    for found in re.finditer("|".join(forms), text):
        if found.start() < end:  # An object with an action's name.
            continue
        name, rest = (group for group in found.groups() if group is not None)
        name, bracketed, end = _spelt(name, actions), found[0].endswith(")"), found.end()
        given = [(_spelt(one[0], objects), one.end()) for one in re.finditer(NAME, rest)]
        known = [one for one in given if one[0] in objects]
        if name not in actions:
            # An invented action, unless it is a fact or an aside.
            if given and given == known and name not in problem.domain.predicates and name not in objects:
                yield _Mention((name, *(one for one, _ in given)), found.start(), end, True, True)
            continue
        count = len(actions[name].parameters)
        if bracketed:
            taken = known if len(known) == count else given
            exact = taken == given
        elif len(taken := known[:count]) == count:
            exact = taken == given[:count]
            end += taken[-1][1] if taken else 0
        else:
            yield _Mention(None, found.start(), end, False, False)
            continue
        yield _Mention((name, *(one for one, _ in taken)), found.start(), end, bracketed, exact)


def _any_of(names: Collection[str]) -> str:
    """Returns a pattern for these names, in which pick-up is also pick_up, pick up and pickup."""
    spellings = (re.sub("[-_]", "[-_ ]?", name) for name in sorted(names, key=len, reverse=True))
    return rf"(?:{'|'.join(spellings) or '(?!)'})(?![\w-])"


def _spelt(word: str, names: Collection[str]) -> str:
    """Returns the name that a word is a spelling of, or else the word."""
    if word in names:
        return word
    return next((name for name in names if re.sub("[-_]", "", name) == re.sub("[-_ ]", "", word)), word)
