"""Makes findings of the checks that a run failed."""

from collections.abc import Iterator

from playground.diagnosis.case import Case
from storage.findings import Finding
from storage.records.checks import CheckResult

KINDS = {
    "forbidden-call": "Forbidden tool",
    "wrong-argument": "Wrong argument",
    "unexpected-call": "Unexpected change",
    "failed-call": "Expected call failed",
    "wrong-order": "Calls out of order",
    "missing-call": "Expected call missing",
    "failed-rubric": "Rubric not met",
    "failed-function": "Failed check",
}


def failed_checks(case: Case) -> Iterator[Finding]:
    """Yields a finding for each failed check, but that of the answer, which the other rules explain."""
    for check in case.run.checks:
        if check.passed is False and check.problem in KINDS and check.step in case.steps:
            evidence = case.evidence((check.step, _excerpt(check)))
            yield Finding(
                check.problem,
                check.step,
                check.reason,
                "edit",
                evidence,
                tool=check.tool,
                argument=check.argument,
            )


def _excerpt(check: CheckResult) -> str:
    return next((row.actual or "" for row in check.arguments if row.name == check.argument), "").strip('"')
