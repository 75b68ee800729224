"""Rules that read a stored run and say where it went wrong. See docs/reference/findings.md."""

from collections import Counter

from playground.diagnosis.case import Case
from playground.diagnosis.passing import Parting
from playground.diagnosis.route import Route
from playground.diagnosis.rules import answers, calls, changes, failures, injections, loops, memory, values
from storage.findings import Finding
from storage.records import Trace

KINDS = {
    **changes.KINDS,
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
    "failed-work": "Failed subtask or tests",
    "limit": "Limit",
    "fault": "Fault or interruption",
}
"""The kinds of finding, with their labels. Within one step, an earlier kind is the likelier cause."""
MAX_PER_KIND = 5

RULES_VERSION = 9
"""Raise it with any change to what the rules find, so that stored findings are made again."""


def _rank(trace: Trace, proven: list[Finding], findings: list[Finding]) -> tuple[Finding, ...]:
    """Sorts findings so that the likeliest cause is first, and keeps a few of each kind.

    The `proven` ones rest on a failed check or a run that passed, so they lead, in their own order. Otherwise
    causes come before their effects, so the earlier step leads. An agent can run itself into a limit, which
    therefore comes last, but cannot bring about a provider's fault or too small a budget.
    """
    order, outside = list(KINDS), trace.run.end_reason not in ("limit", "agent")
    if trace.run.imported:
        # Its ending is the agent's own doing if it is a limit, or an error that another finding explains.
        endings = {finding.step for finding in findings if finding.kind == "fault"}
        cited = {mark.step for one in findings if one.kind != "fault" for mark in one.evidence}
        outside = not endings & cited and all(finding.kind != "limit" for finding in findings)

    def place(finding: Finding) -> tuple[bool, int, int, int]:
        tier = (0 if outside else 2) if finding.kind in ("limit", "fault") else 1
        return finding.recovered, tier, finding.step, order.index(finding.kind)

    kept, counts = [], Counter[str]()
    for finding in dict.fromkeys([*proven, *sorted(findings, key=place)]):
        counts[finding.kind] += 1
        if counts[finding.kind] <= MAX_PER_KIND:
            kept.append(finding)
    return tuple(kept)


def diagnose(trace: Trace, parting: Parting | None = None) -> tuple[Finding, ...]:
    """Runs every rule, and returns the findings with the likeliest cause first.

    The trace must be unclipped. `parting` is where it differs from a run of its task that passed.
    """
    if trace.run.busy or trace.run.spec.get("try_tool"):
        return ()
    case = Case(trace)
    route = Route(case)
    # A session's log lacks part of every prompt, so it cannot show that a value had no source.
    made_up = [] if trace.run.logged else values.unsupported_values(case, route)
    repeats = loops.loops(case)
    lost = memory.lost_facts(case, route, made_up, repeats)
    failed = changes.failed_checks(case, parting)
    refusals = list(changes.refused_changes(case, failed))
    proven = changes.explain_checks(case, failed, refusals)
    found = [
        *lost,
        *made_up,
        *repeats,
        *values.wrong_calculations(case, route),
        *calls.bad_calls(case),
        *(finding for _, finding in refusals if finding not in proven),
        *calls.invented_results(case, route),
        *calls.unreadable_replies(case),
        *failures.ignored_errors(case, made_up),
        *failures.failed_subtasks(case),
        *failures.failed_tests(case, route),
        *injections.obeyed_injections(case),
        *answers.passed_over(case, route),
    ]
    found = [route.mark_recovered(finding) for finding in found]
    # A right run's figures that did not reach its answer are more often known constants than slips.
    found = [finding for finding in found if not (trace.run.correct and finding.kind == "unsupported")]
    found += failures.survived_faults(case)
    # A run that is wrong for what another run of its thread did has no misstep to look for.
    elsewhere = any(
        check.of_thread and check.passed is False and not check.step for check in trace.run.checks
    )
    if not (proven or elsewhere) and all(finding.recovered for finding in found):
        found += answers.missteps(case, route)
    return _rank(trace, proven, [*found, *failures.cut_short(case, found)])
