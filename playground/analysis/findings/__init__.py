"""Rules that read a stored run and say where it went wrong. See docs/findings.md."""

from playground.analysis.findings import (
    answers,
    calls,
    changes,
    endings,
    failures,
    injection,
    loops,
    losses,
    values,
)
from playground.analysis.findings.case import Case
from playground.analysis.findings.ranking import KINDS, ranked
from playground.analysis.findings.route import Route
from storage.findings import Finding
from storage.records import Trace

__all__ = ["KINDS", "RULES", "diagnose"]

RULES = 3
"""Raise it with any change to what the rules find, so that stored findings are made again."""


def diagnose(trace: Trace) -> tuple[Finding, ...]:
    """The likeliest cause first. The trace must be unclipped."""
    if trace.run.busy or trace.run.spec.get("try_tool"):
        return ()
    case = Case(trace)
    route = Route(case)
    made_up = values.unfounded(case, route)
    circles = loops.loops(case)
    lost = losses.lost_facts(case, route, made_up, circles)
    found = [
        *lost,
        *losses.swamping(case, lost),
        *made_up,
        *circles,
        *(one for one in changes.doubled(case) if all(one.step != circle.step for circle in circles)),
        *values.wrong_sums(case, route),
        *calls.bad_calls(case),
        *calls.invented_results(case, route),
        *calls.unreadable(case),
        *failures.ignored(case, made_up),
        *failures.subtasks(case, route),
        *failures.failed_tests(case, route),
        *injection.obeyed(case),
        *answers.passed_over(case, route),
    ]
    found = [route.settled(finding) for finding in found]
    # A right run's figures that did not reach its answer are more often known constants than slips.
    found = [finding for finding in found if not (trace.run.correct and finding.kind == "unsupported")]
    found += endings.survived(case)
    if all(finding.recovered for finding in found):
        unexplained = case.by_deeds and not (trace.run.error or trace.run.gap)
        found += changes.first_change(case) if unexplained else answers.missteps(case, route)
    return ranked(trace, [*found, *endings.cut_short(case, found)])
