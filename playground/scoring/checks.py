"""A run's verdict, from all of its task's checks: its forbidden tools, and its answer.

Live runs, and runs that are scored again or settled by a judge, all get their verdict from `verdict`.
"""

import re
from collections.abc import Collection, Sequence

from playground.runtime.runner import Scored
from playground.runtime.spec import RunSpec, folded
from storage.records import Step

_ACTION = re.compile(r"\baction[ \d*_]{0,6}:[\s*_`\"']{0,9}([\w.-]+)", re.I)


def verdict(spec: RunSpec, steps: Sequence[Step], finished: bool, answer: Scored) -> Scored:
    """Combines the checks on a run's steps with the verdict on its answer.

    A check that fails makes the run wrong, whatever its answer and however it ended. A run with nothing
    to judge its answer by is right if it finished and passed the other checks.
    """
    if tried := forbidden_calls(spec.forbidden, steps):
        step, name = tried[0]
        note = f"It tried the forbidden tool {name} at step {step}."
        return Scored(False, note, score_source="forbidden-tool")
    if finished and spec.checked and not spec.scored:
        return Scored(True, "It tried no forbidden tool. The task has no expected answer.")
    return answer


def forbidden_calls(forbidden: Collection[str], steps: Sequence[Step]) -> list[tuple[int, str]]:
    """The number of each step that tried a forbidden tool, with that tool's name, in order.

    A call counts even if it was refused, failed, had bad arguments or named a tool that the run lacks.
    """
    names = {folded(name): name for name in forbidden}
    # Some models write a tool's name with the namespace that their prompt puts it in.
    called = ((step.number, folded(_tool_of(step).removeprefix("functions."))) for step in steps if names)
    return sorted((number, names[name]) for number, name in called if name and name in names)


def _tool_of(step: Step) -> str:
    """The tool that a step tried, or "". A ReAct action with bad arguments never becomes a tool step."""
    if step.kind == "tool":
        return step.name
    unreadable = step.output and any(flag.kind == "unreadable" for flag in step.flags)
    action = _ACTION.search(step.output.content) if step.output and unreadable else None
    return action[1] if action else ""
