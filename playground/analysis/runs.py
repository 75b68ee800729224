"""Facts about a whole run: its fatal call, its visible steps, the step to open on, its files and edits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from playground.runtime.state import FILE, State, changes, files
from storage.findings import Finding
from storage.records import Step, Trace, changed

PROMPT_PART_NAMES = {"system": "system prompt", "example": "worked example", "task": "task"}
"""The parts of a prompt that every run with the same settings sends. Other messages belong to one run."""


def fatal_call(trace: Trace) -> Step | None:
    """Returns the model call whose fault ended the run. The run may have survived those of other branches."""
    error = trace.run.error or ""
    return next(
        (s for s in trace.steps if s.kind in ("model", "user") and s.error and s.error in error), None
    )


def without_folded_spans(trace: Trace) -> Trace:
    """Removes the spans of kind "other", such as wrappers.

    Their children move up to the nearest that stays.
    """
    gone = {step.id: step.parent_id for step in trace.steps if step.kind == "other"}

    def moved(step: Step) -> Step:
        parent = step.parent_id
        while parent in gone:
            parent = gone[parent]
        return step if parent == step.parent_id else changed(step, parent_id=parent)

    return replace(trace, steps=tuple(moved(s) for s in trace.steps if s.id not in gone)) if gone else trace


def opening_step(trace: Trace, findings: Sequence[Finding]) -> int | None:
    """Returns the step to open a run on: its first finding if it went badly, and otherwise its last call."""
    run = trace.run
    if findings and (run.error or run.correct is False or run.cause):
        return findings[0].step or None
    return next((step.number for step in reversed(trace.steps) if step.kind in ("model", "tool")), None)


def workspace(trace: Trace) -> tuple[dict[str, str], dict[str, int]]:
    """The files' texts, and the step that last changed each file, the deleted ones included."""
    state = State({FILE + name: text for name, text in trace.run.spec.get("files", {}).items()})
    changed: dict[str, int] = {}
    for step, made in changes(trace.steps):
        state.apply(made)
        changed |= {key.removeprefix(FILE): step.number for key in made if key.startswith(FILE)}
    return files(state.snapshot), changed


def prompt_edits(trace: Trace) -> list[dict[str, Any]]:
    """The edits that the run started with and those of its forks, as `PromptEdit`s in JSON.

    An edit of an edit becomes one edit of the strategy's own message.
    """
    edits = {edit["replaces"]: edit for edit in trace.run.spec.get("prompt_edits", ())}
    rewrites = [pair for fork in trace.run.forks for pair in fork.rewrites.items()]
    standing = {e.message.digest: e for e in trace.entries if e.part in PROMPT_PART_NAMES} if rewrites else {}
    for digest, text in rewrites:
        if not (entry := standing.get(digest)):
            continue
        earlier = (
            key
            for key, edit in edits.items()
            if replace(entry.message, content=edit["text"]).digest == digest
        )
        original = next(earlier, digest)
        edits[original] = {"part": entry.part, "replaces": original, "text": text}
        if replace(entry.message, content=text).digest == original:
            del edits[original]
    return [{name: edit[name] for name in ("part", "replaces", "text")} for edit in edits.values()]
