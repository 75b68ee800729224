"""The edits that a run's forks made to its standing prompts, in the form that a new run takes."""

from dataclasses import replace
from typing import Any

from storage.records import Trace

NAMES = {"system": "system prompt", "example": "worked example", "task": "task"}
"""The parts of a prompt that every run with the same settings sends. Other messages belong to one run."""


def prompt_edits(trace: Trace) -> list[dict[str, Any]]:
    """The edits that the run started with and those of its forks, as `PromptEdit`s in JSON.

    An edit of an edit becomes one edit of the strategy's own message.
    """
    edits = {edit["replaces"]: edit for edit in trace.run.spec.get("prompt_edits", ())}
    rewrites = [pair for fork in trace.run.forks for pair in fork.rewrites.items()]
    standing = {e.message.digest: e for e in trace.entries if e.part in NAMES} if rewrites else {}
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
