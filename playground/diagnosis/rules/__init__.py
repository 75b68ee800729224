"""Rules that read a stored run and say where it went wrong. See docs/reference/findings.md."""

from collections import Counter

from playground.diagnosis.case import Case
from playground.diagnosis.route import Route
from playground.diagnosis.rules import actions, answers, calls, checks, failures, loops, memory, values
from storage.findings import Finding
from storage.records import Trace

KINDS = {
    **checks.KINDS,
    "swamped": "Oversized result",
    "injection": "Followed an injection",
    "lost-fact": "Lost fact",
    "invented": "Invented tool or result",
    "ignored-error": "Ignored error",
    "miscopy": "Miscopied value",
    "unsupported": "Unsupported value",
    "arithmetic": "Wrong arithmetic",
    "bad-arguments": "Invalid arguments",
    "unreadable": "Unusable reply",
    "loop": "Loop",
    "misstep": "Wrong or missing step",
    "passed-over": "Answer passed over",
    "failed-work": "Failed or unused work",
    "limit": "Limit",
    "fault": "Fault or interruption",
}
"""The kinds of finding, with their labels. Within one step, an earlier kind is the likelier cause."""
MAX_PER_KIND = 5

RULES_VERSION = 6
"""Raise it with any change to what the rules find, so that stored findings are made again."""


def _rank(trace: Trace, findings: list[Finding]) -> tuple[Finding, ...]:
    """Sorts findings so that the likeliest cause is first, and keeps a few of each kind.

    A failed check is a fact and not a guess, so it is first. Otherwise causes come before their effects,
    so the earlier step leads.

    An agent can run itself into a limit, which
    therefore comes last. It cannot bring about a provider's fault or too small a budget, except by fetching a
    result that is too large.
    """
    order, outside = list(KINDS), trace.run.end_reason not in ("limit", "agent")
    if trace.run.imported:
        # Its ending is the agent's own doing if it is a limit, or an error that another finding explains.
        endings = {finding.step for finding in findings if finding.kind == "fault"}
        cited = {mark.step for one in findings if one.kind != "fault" for mark in one.evidence}
        outside = not endings & cited and all(finding.kind != "limit" for finding in findings)

    def place(finding: Finding) -> tuple[bool, int, int, int]:
        ended = finding.kind in ("limit", "fault")
        tier = 0 if finding.kind == "swamped" else (1 if outside else 3) if ended else 2
        tier = -1 if finding.kind in checks.KINDS else tier
        return finding.recovered, tier, finding.step, order.index(finding.kind)

    kept, counts = [], Counter[str]()
    for finding in sorted(dict.fromkeys(findings), key=place):
        counts[finding.kind] += 1
        if counts[finding.kind] <= MAX_PER_KIND:
            kept.append(finding)
    return tuple(kept)


def diagnose(trace: Trace) -> tuple[Finding, ...]:
    """Runs every rule, and returns the findings with the likeliest cause first.

    The trace must be unclipped.
    """
    if trace.run.busy or trace.run.spec.get("try_tool"):
        return ()
    case = Case(trace)
    route = Route(case)
    made_up = values.unsupported_values(case, route)
    repeats = loops.loops(case)
    lost = memory.lost_facts(case, route, made_up, repeats)
    found = [
        *lost,
        *memory.oversized_results(case, lost),
        *made_up,
        *repeats,
        *(
            one
            for one in actions.duplicate_changes(case)
            if all(one.step != repeat.step for repeat in repeats)
        ),
        *values.wrong_calculations(case, route),
        *calls.bad_calls(case),
        *calls.invented_results(case, route),
        *calls.unreadable_replies(case),
        *failures.ignored_errors(case, made_up),
        *failures.failed_subtasks(case, route),
        *failures.failed_tests(case, route),
        *actions.obeyed_injections(case),
        *answers.passed_over(case, route),
    ]
    found = [route.mark_recovered(finding) for finding in found]
    # A right run's figures that did not reach its answer are more often known constants than slips.
    found = [finding for finding in found if not (trace.run.correct and finding.kind == "unsupported")]
    found += failures.survived_faults(case)
    failed = list(checks.failed_checks(case))
    if not failed and all(finding.recovered for finding in found):
        unexplained = case.judged_by_actions and not (trace.run.error or trace.run.gap)
        found += actions.first_change(case) if unexplained else answers.missteps(case, route)
    return _rank(trace, [*failed, *found, *failures.cut_short(case, found)])
