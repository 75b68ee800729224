"""Lines up the steps of several runs, and lists the settings in which they differ."""

import hashlib
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from playground.analysis import contents
from playground.analysis.budget import prompt_sizes
from playground.analysis.context_map import memory_calls
from playground.analysis.diff.alignment import Traits, align
from playground.analysis.runs import PROMPT_PART_NAMES, prompt_edits, without_folded_spans
from playground.formatting import headline, in_tree_order, marked
from storage.records import Fork, ModelDetail, Run, SpanDetail, Step, Trace

_BRANCH = re.compile(r"(.*?)\[(\d+)\]/?(.*)", re.S)

_SHOWN_IF_USED = (
    "earlier",
    "step_mode",
    "documents",
    "table",
    "files",
    "tweaks",
    "mocks",
    "try_tool",
    "also_accepted",
    "forbidden",
    "expected_calls",
    "judge_rubric",
    "tool_effects",
    "check_functions",
)
_IMPORTED_SETTINGS = ("task", "model", "expected", "strategy", "memory", "tools")
"""The settings that are known of an imported run. A resent call has only the first two."""
_WEIGHTS = {"name": 15, "inputs": 100, "outputs": 40, "path": 8, "answer": 60}
"""The weight of each thing that two steps can share.

Equal inputs weigh most, because that is where a fork leaves its parent.
"""


@dataclass(frozen=True, eq=False)
class Cell:
    """One run's step in a row of the comparison."""

    step: Step
    depth: int
    tokens: int
    """The size of its prompt."""
    dropped: str
    """The tokens that memory left out of its prompt, formatted for display. Empty for none."""
    kind: str
    """The step's kind, or "memory" for a call that a memory made."""
    inputs: Hashable
    outputs: Hashable
    gist: str

    @property
    def settled(self) -> bool:
        return self.step.status != "running" or self.kind == "span"


def _cells_of(trace: Trace, codes: dict[Hashable, int]) -> list[Cell]:
    """Returns a cell for each step.

    `codes` numbers the messages, and is shared by the runs being compared.
    """
    trace = without_folded_spans(trace)
    calls = {call.step: call for call in prompt_sizes(trace)}
    by_memory = {step.id for step in memory_calls(trace)}
    sent = _prompt_digests(trace, codes)
    found = []
    for step, depth in in_tree_order(trace.steps):
        call = calls.get(step.number)
        tokens = call.tokens if call else 0
        dropped = marked(f"{call.dropped:,}", call.estimated) if call and call.dropped else ""
        kind = "memory" if step.id in by_memory else step.kind
        inputs = sent.get(step.id) or tuple(contents.step_inputs(step).values())
        # A span only sums up the steps in it, and the first difference should be shown at those steps.
        outputs = () if kind == "span" else tuple(contents.step_outputs(step).items())
        found.append(Cell(step, depth, tokens, dropped, kind, inputs, outputs, headline(step)[0]))
    return found


def _prompt_digests(trace: Trace, codes: dict[Hashable, int]) -> dict[str, bytes]:
    """Returns a digest of each model call's prompt.

    Each message is read once, however many prompts hold it.
    """
    history: dict[str, array[int]] = defaultdict(lambda: array("I"))
    stand_ins = {}
    for entry in trace.entries:
        code = codes.setdefault((entry.message.role, contents.message_text(entry.message)), len(codes))
        if entry.position < 0:
            stand_ins[entry.conversation, entry.position] = array("I", [code])
        else:
            history[entry.conversation].append(code)
    digests = {}
    for step in trace.steps:
        if isinstance(detail := step.detail, ModelDetail):
            name, digest = detail.conversation, hashlib.blake2b((detail.toolset or "").encode())
            for first, last in detail.sent:
                digest.update(stand_ins[name, first] if first < 0 else history[name][first : last + 1])
            digests[step.id] = digest.digest()
    return digests


@dataclass(frozen=True)
class _Anchor:
    """Where a step's match stands in the other run."""

    commonness: int
    place: int
    stayed: bool


@dataclass(frozen=True)
class _Block:
    cells: list[Cell]
    pool: Hashable = None
    """Blocks of the same pool may change places with each other."""


def _order_branches(cells: list[Cell], like: list[Cell] | None = None) -> list[Cell]:
    """Orders cells branch by branch.

    With `like`, branches and subtasks take the order that they have there.
    """
    anchors = _anchors(_order_branches(cells), like) if like else {}
    ids = {cell.step.id for cell in cells}
    children: dict[str | None, list[Cell]] = defaultdict(list)
    for cell in cells:
        children[cell.step.parent_id if cell.step.parent_id in ids else None].append(cell)

    def inside(parent: str | None) -> list[Cell]:
        prefix = f"{parent}/" if parent else ""
        return arrange([(cell.step.id.removeprefix(prefix), cell) for cell in children[parent]])

    def arrange(members: list[tuple[str, Cell]]) -> list[Cell]:
        forks: dict[str | Cell, dict[int, list[tuple[str, Cell]]]] = {}
        for path, cell in members:
            if match := _BRANCH.fullmatch(path):
                forks.setdefault(match[1], {}).setdefault(int(match[2]), []).append((match[3], cell))
            else:
                forks[cell] = {}
        blocks = []
        for fork, branches in forks.items():
            if isinstance(fork, Cell):
                blocks.append(_Block([fork, *(inside(fork.step.id) if fork.step.id in children else ())]))
            for index in sorted(branches):
                branch = arrange(branches[index])
                blocks.append(_Block(branch, SpanDetail if _subtask(branch[0]) else fork))
        return [cell for block in _reorder_blocks(blocks, anchors) for cell in block.cells]

    return inside(None)


def _reorder_blocks(blocks: list[_Block], anchors: dict[Cell, _Anchor]) -> list[_Block]:
    """Sorts each pool's blocks by where their most distinctive step matches. An unmatched block stays put."""
    pools: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    for slot, block in enumerate(blocks):
        if block.pool is None or not (found := [anchors[cell] for cell in block.cells if cell in anchors]):
            continue
        anchor = min(found, key=lambda anchor: anchor.commonness)
        numbered = block.cells[0].kind == "span" and block.pool is not SpanDetail
        if not (numbered and anchor.stayed):
            pools[block.pool].append((anchor.place, slot))
    moved = [*blocks]
    for pool in pools.values():
        for (_, slot), (_, source) in zip(pool, sorted(pool), strict=True):
            moved[slot] = blocks[source]
    return moved


def _anchors(cells: list[Cell], like: list[Cell]) -> dict[Cell, _Anchor]:
    """Matches steps with those of another run: first those at the same path, then the rest in order."""
    ours, theirs = _by_match_key(cells), _by_match_key(like)
    places = {cell: place for place, cell in enumerate(like)}
    anchors: dict[Cell, _Anchor] = {}
    for key, group in sorted(ours.items(), key=lambda item: len(item[1])):
        twins = theirs.get(key, {})
        commonness = len(group) + len(twins)
        if key[0] == "prompt" and commonness > 2:
            continue  # Samples share their prompt, so it says nothing of which is which.
        spare = (twin for path, twin in twins.items() if path not in group)
        for path, cell in group.items():
            if twin := twins.get(path) or next(spare, None):
                anchors.setdefault(cell, _Anchor(commonness, places[twin], path in twins))
    return anchors


def _by_match_key(cells: list[Cell]) -> dict[tuple[str, Hashable], dict[str, Cell]]:
    groups: dict[tuple[str, Hashable], dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        for key in _match_keys(cell):
            groups[key][cell.step.id] = cell
    return groups


def _match_keys(cell: Cell) -> Iterator[tuple[str, Hashable]]:
    if cell.kind == "model":
        yield "prompt", cell.inputs
        if cell.settled:
            yield "reply", cell.outputs
    elif cell.kind == "tool":
        yield "call", cell.inputs
    elif work := _subtask(cell):
        yield "subtask", work


def _subtask(cell: Cell) -> str:
    """Returns the subtask that a span works on, or "" if it is a sample or no span at all."""
    if not isinstance(detail := cell.step.detail, SpanDetail):
        return ""
    return cell.step.name if detail.node else detail.card.text if detail.card else ""


@dataclass(frozen=True)
class Row:
    cells: list[Cell | None]
    awaited: list[bool]
    """For each run, whether it has no step here but may yet make one."""
    state: Literal["same", "differs", "pending"]

    @property
    def numbers(self) -> list[int | None]:
        return [cell.step.number if cell else None for cell in self.cells]

    @property
    def lacking(self) -> list[bool]:
        return [not (cell or awaited) for cell, awaited in zip(self.cells, self.awaited, strict=True)]

    @property
    def only_prompts_differ(self) -> bool:
        outputs = {cell.outputs for cell in self.cells if cell and cell.step.kind == "model" and cell.settled}
        done = all(cell and cell.settled for cell in self.cells)
        return self.state == "differs" and done and len(outputs) == 1


def align_steps(traces: Sequence[Trace]) -> list[Row]:
    """A row for each step, with a cell for each run. The traces must not be clipped."""
    codes: dict[Hashable, int] = {}
    first, *others = (_cells_of(trace, codes) for trace in traces)
    first = _order_branches(first)
    if traces[0].run.spec["strategy"] != traces[1].run.spec["strategy"]:
        # The second run may have done in turn what the first did in parallel. Then only the first can be
        # reordered.
        first = _order_branches(first, _order_branches(others[0], first))
    columns = [first, *(_order_branches(other, first) for other in others)]
    runs = [trace.run for trace in traces]
    answers = set(map(_answering_call, runs, columns))

    def traits(cell: Cell) -> Traits:
        # A running step is matched by its inputs alone. A guess could skip steps that are yet to come.
        outputs, path, gist = (cell.outputs, cell.step.id, cell.gist) if cell.settled else (None, None, "")
        keys = (cell.step.name, cell.inputs or None, outputs or None, path, cell in answers or None)
        return Traits(cell.kind, (cell.kind, cell.inputs, outputs), keys, gist)

    ends = set().union(*(_open_ends(column) for run, column in zip(runs, columns, strict=True) if run.live))
    rows, growing = [], [run.live and not column for run, column in zip(runs, columns, strict=True)]
    for found in align(columns, traits, list(_WEIGHTS.values())):
        growing = [cell in ends if cell else grows for cell, grows in zip(found, growing, strict=True)]
        rows.append(_row(found, [grows and not cell for cell, grows in zip(found, growing, strict=True)]))
    return rows


def difference_starts(rows: Sequence[Row]) -> list[int]:
    """Returns the index of the row at which each difference begins.

    Consecutive steps that a run lacks count once. So do consecutive calls that differ only in their prompts,
    as all do after one changed message.
    """
    differing = [i for i, row in enumerate(rows) if row.state == "differs"]

    def goes_on(before: int, i: int) -> bool:
        if any(rows[i].lacking):
            return before == i - 1 and rows[i].lacking == rows[before].lacking
        return rows[i].only_prompts_differ and rows[before].only_prompts_differ

    return differing[:1] + [i for before, i in pairwise(differing) if not goes_on(before, i)]


def enclosing_rows(rows: Sequence[Row]) -> set[int]:
    """The indices of the rows that have a difference nested in them."""
    found: set[int] = set()
    for side in range(len(rows[0].cells) if rows else 0):
        around: list[int] = []
        for i, row in enumerate(rows):
            if cell := row.cells[side]:
                around[cell.depth :] = []
                if row.state == "differs":
                    found.update(around)
                around.append(i)
    return found


def _row(found: list[Cell | None], awaited: list[bool]) -> Row:
    inputs = {cell and (cell.inputs,) for cell, waits in zip(found, awaited, strict=True) if not waits}
    if len(inputs) > 1 or len({cell.outputs for cell in found if cell and cell.settled}) > 1:
        return Row(found, awaited, "differs")
    return Row(found, awaited, "same" if all(cell and cell.settled for cell in found) else "pending")


def _answering_call(run: Run, column: list[Cell]) -> Cell | None:
    """The call that gave the run's answer. A judge may speak after it."""
    if run.status != "finished":
        return None
    calls = [cell for cell in reversed(column) if cell.kind == "model"]
    speakers = [cell for cell in calls if cell.step.name in ("agent", "answer")] or calls
    stating = (
        cell for cell in speakers if cell.step.output and (run.answer or "") in cell.step.output.content
    )
    return next(stating, speakers[0] if speakers else None)


def _open_ends(column: list[Cell]) -> set[Cell]:
    """Returns the steps of a live run that more may follow: the last, and the last of each running span."""
    ends = set(column[-1:])
    around: list[Cell] = []
    for cell, following in pairwise(column):
        around[cell.depth :] = [cell]
        if any(closed.step.status == "running" for closed in around[following.depth :]):
            ends.add(cell)
    return ends


def compare_settings(
    traces: Sequence[Trace], with_defaults: Callable[[dict[str, Any]], dict[str, Any]]
) -> dict[str, list[Any]]:
    """Each setting's value in each run. Options appear only if the runs share the method they belong to.

    `with_defaults` fills in what a stored spec lacks.
    """
    specs = [with_defaults(trace.run.spec) for trace in traces]
    if any(not trace.run.repeatable for trace in traces):
        resent = any(trace.run.origin == "resend" for trace in traces)
        specs = [{name: spec[name] for name in _IMPORTED_SETTINGS[: 2 if resent else None]} for spec in specs]
    table: dict[str, list[Any]] = {}
    for name in dict.fromkeys(name for spec in specs for name in spec):
        values = [spec.get(name) for spec in specs]
        owner = {"options": "strategy", "memory_options": "memory"}.get(name)
        if name == "call_order" and "in order" not in values:
            continue
        if name == "prompt_edits" or (name in _SHOWN_IF_USED and not any(values)):
            continue
        if name in _SHOWN_IF_USED or not isinstance(values[0], dict):
            table[name] = values
        elif not owner or len({spec[owner] for spec in specs}) == 1:
            keys = dict.fromkeys(key for value in values for key in value or ())
            table |= {f"{name}.{key}": [(value or {}).get(key) for value in values] for key in keys}
    return table | {name: values for name, values in _edits_and_forks(traces).items() if any(values)}


def _edits_and_forks(traces: Sequence[Trace]) -> dict[str, list[Any]]:
    """Lists the prompt edits and forks, which a spec does not show: a fork applies only from its step on."""
    edits = list(map(prompt_edits, traces))
    table: dict[str, list[Any]] = {
        f"edited_{name.replace(' ', '_')}": [
            "\n\n".join(edit["text"] or "(empty)" for edit in own if edit["part"] == part) or None
            for own in edits
        ]
        for part, name in PROMPT_PART_NAMES.items()
    }
    return table | {"forks": [list(map(_fork_text, trace.run.forks)) for trace in traces]}


def _fork_text(fork: Fork) -> str:
    sampled = f" (a call at temperature 0 is made at {fork.temperature:g})" if fork.temperature else ""
    return f"From step {fork.step}: {fork.about}{sampled}"
