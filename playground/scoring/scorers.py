"""The verdict on a run's answer, by the scorer that its spec names."""

import re

from playground.runtime.runner import Scored
from playground.runtime.spec import RunSpec, Scoring
from playground.runtime.threads import in_thread
from playground.scoring import auto, matches, sandbox
from playground.scoring.twenty_four import makes_24


async def score(spec: RunSpec, answer: str) -> Scored:
    """`compare`, in a thread."""
    return await in_thread(lambda: compare(spec, answer)) if spec.scored else Scored()


def compare(spec: RunSpec, answer: str) -> Scored:
    """For every scorer but the judge. Those of `choices.SLOW` may block for seconds."""
    results = [_compare(spec, answer, expected) for expected in (spec.expected or "", *spec.also_accepted)]
    best = max(results, key=lambda one: (one.verdict is True, one.verdict is None, one.score or 0))
    if best.verdict is None and spec.expected and spec.also_accepted:
        # "UK or Britain" is no hedge where both are accepted.
        aliases = "|".join(map(re.escape, sorted(spec.also_accepted, key=len, reverse=True)))
        unified = re.sub(rf"(?i)(?<![\w.])(?:{aliases})(?!\w|\.\d)", lambda _: spec.expected or "", answer)
        if unified != answer and (again := _compare(spec, unified, spec.expected)).verdict:
            return again
    return best


def _compare(spec: RunSpec, answer: str, expected: str) -> Scored:
    scoring = spec.scoring or Scoring()
    match scoring.scorer:
        case "tests":
            return sandbox.passes(answer, scoring.rule, scoring.stub)
        case "pattern":
            return sandbox.fits(answer, scoring.rule)
        case "24":
            return makes_24(answer, [int(number) for number in scoring.rule.split()])
        case "f1":
            figure = matches.f1(answer, expected)
            note = f"Its token F1 is {figure:.2f}; {scoring.threshold:g} or more is right."
            return Scored(round(figure, 9) >= scoring.threshold, note, figure)
        case "number":
            return auto.judge(answer, expected, spec.task, scoring.tolerance, scoring.relative)
        case "exact":
            return Scored(matches.exact(answer, expected))
        case "contains":
            return Scored(matches.contains(answer, expected))
    return auto.judge(answer, expected, spec.task)
