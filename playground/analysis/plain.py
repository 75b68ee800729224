"""A run's outcome and cost in plain sentences. They quote nothing of its steps, nor its error."""

from playground.analysis import wording
from playground.analysis.wording import plural
from storage.records import Run

_UNFINISHED = {
    "failed": "The run failed",
    "stopped": "The run was stopped",
    "interrupted": "The run was interrupted",
}


def outcome(run: Run) -> str:
    if run.live:
        return "The run has not ended."
    if run.tried_forbidden:
        return f"The run is wrong, whatever its answer. {wording.reason(run)}"
    by = ", as a model judged it" * run.judged_by_model if run.mark is None else ", as a person marked it"
    verdict = "was not checked" if run.correct is None else f"is {'right' if run.correct else 'wrong'}{by}"
    if run.unclear:
        verdict = f"could not be judged right or wrong. {wording.reason(run).rstrip('.')}"
    if ended := _UNFINISHED.get(run.status):
        return f"{ended}. Its best answer so far {verdict}." if run.answer else f"{ended} before it answered."
    said = f"The agent's answer {verdict}." if run.answer else "The agent finished with no answer."
    said += " It could check its work against the expected answer." * run.had_key
    return said + " Parts of the run were not recorded." * bool(run.gap)


def cost(run: Run) -> str:
    parts = [plural(run.model_calls, "model call"), plural(run.tool_calls, "tool call")]
    if tokens := run.input_tokens + run.output_tokens:
        parts.append(f"{qualifier(run.estimated, run.uncounted_calls > 0)}{tokens:,} tokens")
    if run.timed:
        parts.append(wording.duration(run.seconds))
    if run.cost:
        price = f"It cost {qualifier(run.estimated, run.unpriced_calls > 0)}{wording.money(run.cost)}."
    elif not (run.imported or run.unpriced_calls) and str(run.spec.get("model")).startswith("local:"):
        price = "The model ran locally, at no charge."
    else:
        price = "Its price is not known." if run.cost is None or run.unpriced_calls else "It cost nothing."
    return f"It took {', '.join(parts[:-1])} and {parts[-1]}. {price}"


def qualifier(estimated: bool, partial: bool) -> str:
    """The words that go before a figure which is not exact."""
    return "at least " * partial + "about " * estimated
