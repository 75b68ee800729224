"""Works out which steps and values led to a run's answer."""

import re
from dataclasses import replace
from functools import cached_property

from playground.analysis.attempts import losing_spans
from playground.diagnosis.case import Call, Case
from playground.diagnosis.terms import Term, key_terms, keywords, values_in
from playground.scoring.answers import extract_code
from storage.findings import Finding
from storage.records import SpanDetail


class Route:
    """The calls and values that a run's answer depends on."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.answer = (case.run.answer or "").strip()
        ends = self._dead_ends() if case.answered else set()
        self.off_route = {
            step.number
            for step in case.trace.steps
            if ends and (step.id in ends or any(above.id in ends for above in case.ancestors(step)))
        }
        """Steps in branches that lost, and those of earlier questions unless their calls are checked."""
        if case.run.spec.get("earlier") and case.run.spec.get("expected_calls") is None:
            asked = (call.number for call in case.agent_calls if case.run.task in call.task)
            self.off_route.update(range(next(asked, 0)))
        self.final = self._final()
        """The call that wrote the answer."""
        if self.final and case.answered:
            self.off_route.update(self._untaken_samples(self.final))
        self.agent_calls = [call for call in case.agent_calls if call.number not in self.off_route]
        self.actions = [action for call in self.agent_calls for action in call.actions]
        self.planner = next((call for call in reversed(self.agent_calls) if call.role == "planner"), None)

    def mark_recovered(self, finding: Finding) -> Finding:
        """Marks a finding as recovered if the run was right or its branch lost. An injection never is."""
        past = finding.kind != "injection" and (self.case.run.correct or finding.step in self.off_route)
        return replace(finding, recovered=True) if past else finding

    def _dead_ends(self) -> set[str]:
        """Returns the spans that lost a choice or, where there was no choice, that failed."""
        lost, wrong = losing_spans(self.case.trace), self.case.run.correct is False
        spans = (step for step in self.case.trace.steps if step.kind == "span")
        return {step.id for step in spans if lost.get(step.id, bool(step.error) and not wrong)}

    def _final(self) -> Call | None:
        wrote = [c for c in self.case.agent_calls if self.answer and self.answer in c.reply and not c.actions]
        wrote = [call for call in wrote if self.answer in (call.answer, extract_code(call.answer))] or wrote
        kept = (
            c for c in reversed(wrote) if all(entry.step not in self.off_route for entry in c.chat.history)
        )
        return next(kept, wrote[-1] if wrote else None)

    def _untaken_samples(self, final: Call) -> list[int]:
        """Returns the calls that were sampled for the same history and not used.

        No card marks them as losers.
        """

        def opening(call: Call) -> list[str]:
            return [entry.message.content for entry in (*call.chat.history[:1], *call.chat.tasks[:1])]

        def placed(call: Call) -> bool:
            span = next(self.case.ancestors(call.step), None)
            return (
                not span
                or not isinstance(span.detail, SpanDetail)
                or bool(span.detail.card or span.detail.node)
            )

        taken = {entry.step for entry in final.chat.history}
        others = (
            c for c in self.case.agent_calls if c.number not in taken and c.step.name == final.step.name
        )
        return [call.number for call in others if opening(call) == opening(final) and not placed(call)]

    @cached_property
    def used(self) -> set[Term]:
        """The values of the answer, and those that they were worked out from or looked up by."""
        used = {value.term for value in values_in(self.answer)} | {*keywords(self.answer)}
        for call in reversed(self.agent_calls):
            for action in call.actions:
                if not used.isdisjoint(self.case.terms(action.result)):
                    used.update(value.term for value in action.values)
            for one in reversed(call.calculations):
                if one.stated in used:
                    used.update(one.operands)
            fresh = {v.term for v in values_in(call.answer) if v.term in used and not call.knows(v.term)}
            if fresh - {one.stated for one in call.calculations}:
                used.update(value.term for value in call.values)
        return used

    def missed(self, term: Term) -> bool:
        """Whether the answer is known not to depend on a value. An answer in words may depend on any."""
        judged = self.case.answered and not self.case.judged_by_actions and not self.case.is_dialogue
        return judged and term not in self.used and bool(values_in(self.answer))

    @cached_property
    def origin(self) -> Call | None:
        """The call that first worked out the answer, or first gave it."""
        if not self.final:
            return None
        given, stated = self.case.terms(self.case.run.task), re.sub(r"\([^()]*\)", " ", self.answer)
        last = {value.term for value in [v for v in values_in(stated) if v.term not in given][-1:]}
        wanted = last or key_terms(self.answer) - given or key_terms(self.answer)
        for call in self.agent_calls if wanted else ():
            sums = [a for a in call.actions if a.computed and not wanted <= {v.term for v in a.values}]
            made = {term for action in sums for term in self.case.terms(action.result)}
            if wanted <= made | {one.stated for one in call.calculations}:
                return call
        return next(
            (call for call in self.agent_calls if wanted and wanted <= key_terms(call.answer)), self.final
        )
