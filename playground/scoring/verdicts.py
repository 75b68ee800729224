"""Scores an answer under the spec's scorer, and sums the results of a run's checks into its verdict."""

import re
from collections.abc import Sequence
from dataclasses import replace

from playground.formatting import one_line
from playground.jobs.threads import in_thread
from playground.runtime.runner import Scored
from playground.runtime.spec import RunSpec, Scoring
from playground.scoring import auto, plans, scorers
from playground.scoring.calls import check_forbidden, forbidden_calls
from playground.scoring.scorers import makes_24
from storage.records import Run, Step
from storage.records.checks import CheckResult, Problem
from storage.records.runs import ScoreSource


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
        case "plan":
            return plans.reaches_goal(answer, scoring.rule)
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


def verdict(spec: RunSpec, results: Sequence[CheckResult], finished: bool, answer: Scored) -> Scored:
    """Combines the results of the checks on a run's actions with the verdict on its answer.

    One that fails makes the run wrong, whatever its answer and however it ended. Otherwise one that is
    unclear makes it unclear. A run with no expected answer is right if it finished and passed them all.
    """
    if not spec.checks_actions:
        return replace(answer, checks=())
    if spec.scored and (answer.verdict is not None or answer.score_note):
        results = [*results, answer_result(spec, answer)]
    answer = replace(answer, checks=tuple(results))
    actions = [result for result in results if result.kind != "answer"]
    if failed := [result for result in actions if result.passed is False]:
        first = min(failed, key=lambda result: (result.kind != "forbidden", result.step or 0))
        source: ScoreSource = "forbidden-tool" if first.kind == "forbidden" else "check"
        return replace(answer, verdict=False, score_note=first.reason, score_source=source)
    unclear = next((result for result in actions if result.passed is None), None)
    if spec.scored and (answer.verdict is False or not unclear):
        by_rubric = answer.verdict and answer.score_source == "scorer" and spec.judge_rubric
        return replace(answer, score_source="check") if by_rubric else answer
    if not finished:
        return replace(answer, verdict=None, score_note=None, score_source="scorer")
    if unclear:
        source = "judge-fault" if unclear.problem == "judge-fault" else "check"
        note = unclear.reason or f"The check {unclear.title} could not tell."
        return replace(answer, verdict=None, score_note=note, score_source=source)
    return replace(answer, verdict=True, score_note="It passed every check.", score_source="check")


def answer_result(spec: RunSpec, answer: Scored) -> CheckResult:
    title = f"Answers {one_line(spec.expected, 80)}" if spec.expected else "Answers rightly"
    problem: Problem = "wrong-answer" if answer.verdict is False else ""
    problem = "judge-fault" if answer.score_source == "judge-fault" else problem
    by_model = answer.score_source in ("judge", "judge-fault")
    return CheckResult("answer", title, answer.verdict, answer.score_note or "", problem, by_model=by_model)


def stored_answer(run: Run) -> Scored:
    """Returns the verdict on a run's answer alone, as it was stored."""
    for result in run.checks:
        if result.kind == "answer":
            source: ScoreSource = "judge" if result.by_model else "scorer"
            source = "judge-fault" if result.problem == "judge-fault" else source
            return Scored(result.passed, result.reason or None, run.score, score_source=source)
    return Scored() if run.score_source in ("forbidden-tool", "check") else Scored.of(run)


def early_verdict(spec: RunSpec, steps: Sequence[Step]) -> Scored:
    """Returns "wrong" if these steps of a live run try a forbidden tool, which no later step can mend."""
    if not forbidden_calls(spec.forbidden, steps):
        return Scored()
    return verdict(
        spec, [one for one in check_forbidden(spec.forbidden, steps) if not one.passed], False, Scored()
    )
