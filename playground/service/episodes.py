"""Writes an episode: the summary of itself that a run leaves in long-term memory."""

from playground.formatting import CLIP, call_text, one_line
from playground.memory.long_term import KEY_VERDICTS, MemoryCollection
from storage import Store
from storage.records import Run, ToolCall, ToolDetail

MAX_CALLS = 6


def write_episode(store: Store, run_id: str) -> None:
    """Store a run's episode. It never holds the expected answer, only whether the run's own was right."""
    trace = store.trace(run_id, CLIP)
    run = trace.run
    if not (run.spec.get("episodes") and run.new_tokens) or run.spec.get("try_tool"):
        return
    calls = [
        one_line(call_text(ToolCall(step.name, step.detail.arguments)), 120) + " (failed)" * bool(step.error)
        for step in trace.steps
        if isinstance(step.detail, ToolDetail) and not (step.reused and run.origin == "follow-up")
    ]
    tried = ", ".join(calls[:MAX_CALLS]) + ", and more" * (len(calls) > MAX_CALLS) or "no tool"
    collection = MemoryCollection(store, run.spec["collection"], run.id)
    collection.write("episode", one_line(run.task, 500), f"Tried: {tried}. {_ending(run)}")


def revise_episode(store: Store, run_id: str) -> None:
    """Write a run's episode again after a person's mark. One that they deleted stays deleted."""
    run = store.runs.get(run_id)
    if store.memories.episode_of(run.spec.get("collection", ""), run.id):
        write_episode(store, run.id)


def _ending(run: Run) -> str:
    if run.answer is None:
        return f"No answer: {one_line(run.error or '')}"
    verdict = "That was not checked." if run.verdict is None else KEY_VERDICTS[run.verdict]
    if run.tried_forbidden:
        verdict = f"It tried a forbidden tool. {verdict}"
    elif run.mark is not None:
        verdict = f"A person marked that {'right' if run.mark else 'wrong'}."
    return f"Answer: {one_line(run.answer).rstrip('.')}. {verdict}"
