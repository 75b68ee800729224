"""A run as it unfolded: the order in which its steps are told, and what was known at each."""

from dataclasses import replace
from functools import cached_property

from playground.analysis.wording import in_tree_order
from storage.records import Step, Trace, changed


class Playback:
    """A step is told only after all that is nested in it, since its result would give those away.

    A branch is not told at all, unless it is empty or fails: it closes with its last step.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._by_id = {step.id: step for step in trace.steps}
        ends = {step.id: place for place, step in enumerate(trace.steps)}
        nested = in_tree_order(trace.steps)
        for step, depth in reversed(nested):
            if depth and step.parent_id:
                ends[step.parent_id] = max(ends[step.parent_id], ends[step.id])
        self._order = [step for step, _ in sorted(nested, key=lambda pair: (ends[pair[0].id], -pair[1]))]
        parents = {step.parent_id for step in trace.steps}
        self._places = [
            place
            for place, step in enumerate(self._order)
            if step.error
            or (step.id not in parents and (step.kind != "span" or step.status != "running"))
            or (step.kind != "span" and step.status != "running")
        ]

    @cached_property
    def told(self) -> list[Step]:
        return [self._order[place] for place in self._places]

    def around(self, step: Step) -> list[Step]:
        """The steps that it is nested in, innermost first."""
        found = []
        while parent := self._by_id.get(step.parent_id or ""):
            found.append(step := parent)
        return found

    def after(self, count: int) -> Trace:
        """The run once so many steps are told. It is still running, so it has no answer and no verdict."""
        if count < len(self._places):
            end = self._places[count] if count else 0
        else:
            end = self._places[-1] + 1 if self._places else 0
        known = {step.id: step for step in self._order[:end]}
        for step in self._order[:end]:
            while (parent := self._by_id.get(step.parent_id or "")) and parent.id not in known:
                step = known[parent.id] = changed(
                    parent, status="running", output=None, partial="", error=None, usage=None, ended=None
                )
        run = replace(self.trace.run, status="running", answer=None, error=None, verdict=None, mark=None)
        run = replace(run, score=None, score_note=None, score_source="")
        steps = tuple(known[step.id] for step in self.trace.steps if step.id in known)
        return replace(self.trace, run=run, steps=steps)
