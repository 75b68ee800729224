"""The scorer `plan`: reads the actions in an answer, and simulates them on the true problem."""

import re
from collections.abc import Collection

from playground.formatting import plural
from playground.planning.definitions import Problem, read_whole_problem
from playground.planning.simulation import Call, InvalidPlan, simulate
from playground.planning.syntax import NAME, PddlError
from playground.runtime.runner import Scored

_BETWEEN = re.compile(r"(?:[\W\d_]|\b(?:and|then|step|next|finally)\b)*+")
"""What may stand between two actions of one list."""


def reaches_goal(answer: str, pddl: str) -> Scored:
    """Any valid plan is right, however long. If it is worked out and then listed, the list counts."""
    try:
        problem = read_whole_problem(pddl)
        lists, in_words = _action_lists(answer.lower(), problem)
        whole = [call for calls in lists for call in calls]
        faults = []
        for plan in [whole, *lists[1:][-1:]]:
            try:
                simulate(problem, plan)
            except InvalidPlan as fault:
                faults.append(str(fault))
            else:
                return Scored(True, f"It reaches the goal in {plural(len(plan), 'action')}.")
    except PddlError as error:
        return Scored(None, str(error))
    if in_words:
        return Scored(None, "Its actions are not written as (name object ...), so they cannot be simulated.")
    return Scored(
        False, faults[0] if whole else "It names no action, and the goal does not hold at the start."
    )


def _action_lists(text: str, problem: Problem) -> tuple[list[list[Call]], bool]:
    """Finds `(stack a b)`, `stack(a, b)` and a bare `stack a b`, in lists that prose parts from one another.

    Also returns whether the plan seems to be told in sentences, which are not read.
    """
    actions, objects = problem.domain.actions, problem.objects
    action = _any_of(actions)
    word = rf"(?!{_any_of(actions.keys() - objects.keys())})(?>{NAME})"
    words = rf"(?:[\s,'\"]|{word})*+"
    forms = (
        rf"\(\s*((?>{action}|{NAME}))({words})\)",
        rf"(?<![\w-])({action}|(?>{NAME}))\(({words})\)",
        rf"(?<![\w-])({action}) \((?!\s*{action})({words})\)",
        rf"(?<![\w-])({action})((?: (?!and\b|then\b){word})*+)",
    )
    lists: list[list[Call]] = []
    end, bracketed, unread = 0, False, False
    for found in re.finditer("|".join(forms), text):
        name, rest = (group for group in found.groups() if group is not None)
        given = [_spelt(one, objects) for one in re.findall(NAME, rest)]
        call, all_objects = (_spelt(name, actions), *given), all(one in objects for one in given)
        if not found[0].endswith(")"):
            if not (all_objects and len(given) == len(actions[call[0]].parameters)):
                unread = True
                continue
        elif call[0] in actions:
            bracketed = True
        elif not (given and all_objects) or name in problem.domain.predicates or name in objects:
            continue  # An aside in brackets, or a fact. Anything else is an invented action.
        if not lists or not _BETWEEN.fullmatch(text, end, found.start()):
            lists.append([])
        lists[-1].append(call)
        end = found.end()
    return lists, unread and not bracketed


def _any_of(names: Collection[str]) -> str:
    """Returns a pattern for these names, in which pick-up is also pick_up, pick up and pickup."""
    spellings = (re.sub("[-_]", "[-_ ]?", name) for name in sorted(names, key=len, reverse=True))
    return rf"(?:{'|'.join(spellings) or '(?!)'})(?![\w-])"


def _spelt(word: str, names: Collection[str]) -> str:
    """Returns the name that a word is a spelling of, or else the word."""
    if word in names:
        return word
    return next((name for name in names if re.sub("[-_]", "", name) == re.sub("[-_ ]", "", word)), word)
