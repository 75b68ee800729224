"""A run's steps as they are compared."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from playground.analysis import contents
from playground.analysis.budget import prompts
from playground.analysis.context_map import memory_calls
from playground.analysis.folding import folded
from playground.analysis.wording import headline, in_tree_order, marked
from storage.records import ModelDetail, Step, Trace


@dataclass(frozen=True, eq=False)
class Cell:
    step: Step
    depth: int
    tokens: int
    """Of its prompt."""
    dropped: str
    """The tokens that memory left out of it, as they are shown. Empty for none."""
    kind: str
    """The step's, or "memory" for a call that a memory made."""
    asked: Hashable
    said: Hashable
    gist: str

    @property
    def settled(self) -> bool:
        return self.step.status != "running" or self.kind == "span"


def cells(trace: Trace, codes: dict[Hashable, int]) -> list[Cell]:
    """`codes` numbers the messages. Runs that are compared share it."""
    trace = folded(trace)
    calls = {call.step: call for call in prompts(trace)}
    aside = {step.id for step in memory_calls(trace)}
    sent = _prompt_digests(trace, codes)
    found = []
    for step, depth in in_tree_order(trace.steps):
        call = calls.get(step.number)
        tokens = call.tokens if call else 0
        dropped = marked(f"{call.dropped:,}", call.estimated) if call and call.dropped else ""
        kind = "memory" if step.id in aside else step.kind
        asked = sent.get(step.id) or tuple(contents.given(step).values())
        # A span only sums up the steps in it, and it is there that runs first differ.
        said = () if kind == "span" else tuple(contents.made(step).items())
        found.append(Cell(step, depth, tokens, dropped, kind, asked, said, headline(step)[0]))
    return found


def _prompt_digests(trace: Trace, codes: dict[Hashable, int]) -> dict[str, bytes]:
    """Each message is read once, however many prompts hold it."""
    said: dict[str, array[int]] = defaultdict(lambda: array("I"))
    stand_ins = {}
    for entry in trace.entries:
        code = codes.setdefault((entry.message.role, contents.message_text(entry.message)), len(codes))
        if entry.position < 0:
            stand_ins[entry.conversation, entry.position] = array("I", [code])
        else:
            said[entry.conversation].append(code)
    digests = {}
    for step in trace.steps:
        if isinstance(detail := step.detail, ModelDetail):
            name, digest = detail.conversation, hashlib.blake2b((detail.toolset or "").encode())
            for first, last in detail.sent:
                digest.update(stand_ins[name, first] if first < 0 else said[name][first : last + 1])
            digests[step.id] = digest.digest()
    return digests
