"""A run's verdict, from its task's checks: the forbidden tools, and the answer under the spec's scorer.

Live runs, and runs that are scored again or settled by a judge, all get their verdict from `verdict`.
"""

import re
from collections.abc import Collection, Sequence

from playground.jobs.threads import in_thread
from playground.parsing import react
from playground.runtime.runner import Scored
from playground.runtime.spec import RunSpec, Scoring, normalize_name
from playground.scoring import auto, scorers
from playground.scoring.scorers import makes_24
from storage.records import Step


async def score(spec: RunSpec, answer: str) -> Scored:
    """Runs `compare` in a thread. A spec with nothing to score by gets no verdict."""
    return await in_thread(lambda: compare(spec, answer)) if spec.scored else Scored()


def compare(spec: RunSpec, answer: str) -> Scored:
    """Scores an answer against every accepted one, and returns the best result.

    It serves every scorer but the judge. Those in `settings.SLOW_SCORERS` may block for seconds.
    """
    results = [
        _compare_one(spec, answer, expected) for expected in (spec.expected or "", *spec.also_accepted)
    ]
    best = max(results, key=lambda one: (one.verdict is True, one.verdict is None, one.score or 0))
    if best.verdict is None and spec.expected and spec.also_accepted:
        # "UK or Britain" is no hedge where both are accepted.
        aliases = "|".join(map(re.escape, sorted(spec.also_accepted, key=len, reverse=True)))
        unified = re.sub(rf"(?i)(?<![\w.])(?:{aliases})(?!\w|\.\d)", lambda _: spec.expected or "", answer)
        if unified != answer and (again := _compare_one(spec, unified, spec.expected)).verdict:
            return again
    return best


def _compare_one(spec: RunSpec, answer: str, expected: str) -> Scored:
    scoring = spec.scoring or Scoring()
    match scoring.scorer:
        case "tests":
            return scorers.passes_tests(answer, scoring.rule, scoring.stub)
        case "pattern":
            return scorers.matches_pattern(answer, scoring.rule)
        case "24":
            return makes_24(answer, [int(number) for number in scoring.rule.split()])
        case "f1":
            figure = scorers.token_f1(answer, expected)
            note = f"Its token F1 is {figure:.2f}; {scoring.threshold:g} or more is right."
            return Scored(round(figure, 9) >= scoring.threshold, note, figure)
        case "number":
            return auto.judge(answer, expected, spec.task, scoring.tolerance, scoring.relative)
        case "exact":
            return Scored(scorers.exact_match(answer, expected))
        case "contains":
            return Scored(scorers.contains(answer, expected))
    return auto.judge(answer, expected, spec.task)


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
    names = {normalize_name(name): name for name in forbidden}
    # Some models write a tool's name with the namespace that their prompt puts it in.
    called = (
        (step.number, normalize_name(_tool_tried(step).removeprefix("functions."))) for step in steps if names
    )
    return sorted((number, names[name]) for number, name in called if name and name in names)


def _tool_tried(step: Step) -> str:
    """The tool that a step tried, or "". A ReAct action with bad arguments never becomes a tool step."""
    if step.kind == "tool":
        return step.name
    unreadable = step.output and any(flag.kind == "unreadable" for flag in step.flags)
    return react.attempted_tool(step.output.content) if step.output and unreadable else ""
