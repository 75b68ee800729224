"""A run's tokens by agent or branch."""

from collections import defaultdict
from dataclasses import dataclass

from playground.runtime.totals import Totals
from storage.records import ModelDetail, SpanDetail, Step, Trace


@dataclass(kw_only=True)
class Share(Totals):
    name: str
    step: int
    """Its first."""

    @property
    def calls(self) -> int:
        return self.model_calls


def shares(trace: Trace) -> list[Share]:
    """A call counts for the agent that it names, or else its outermost lane or span, or its own name."""
    by_id = {step.id: step for step in trace.steps}
    found: dict[str, Share] = {}
    for step in trace.steps:
        if step.usage or step.kind == "model":
            spans = [
                (span, span.detail) for span in _around(step, by_id) if isinstance(span.detail, SpanDetail)
            ]
            lanes = [(span, detail.card.lane) for span, detail in spans if detail.card and detail.card.lane]
            owner, name = next(
                iter([*lanes, *((span, span.name) for span, _ in spans)]), (step, step.name.capitalize())
            )
            if isinstance(step.detail, ModelDetail) and step.detail.agent:
                owner, name = step, step.detail.agent
            found.setdefault(name, Share(name=name, step=owner.number)).add(step)
    return list(found.values()) if any(step.usage for step in trace.steps) else []


def span_totals(trace: Trace) -> dict[int, Totals]:
    """The totals of the model calls in each span, by the span's number."""
    by_id = {step.id: step for step in trace.steps}
    sums: dict[int, Totals] = defaultdict(Totals)
    for step in trace.steps:
        for span in _around(step, by_id) if step.usage or step.uncounted else ():
            sums[span.number].add(step)
    return {number: totals for number, totals in sums.items() if totals.input_tokens or totals.output_tokens}


def _around(step: Step, by_id: dict[str, Step]) -> list[Step]:
    """Outermost first."""
    parent = by_id.get(step.parent_id or "")
    return [*_around(parent, by_id), parent] if parent else []
