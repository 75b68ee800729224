"""Lines up the steps of several runs, and lists the settings in which they differ."""

import hashlib
import re
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from playground.analysis import contents
from playground.analysis.budget import prompts
from playground.analysis.context_map import memory_calls
from playground.analysis.diff.alignment import Traits, line_up
from playground.analysis.runs import NAMES, folded, prompt_edits
from playground.formatting import headline, in_tree_order, marked
from playground.runtime.spec import RunSpec
from storage.records import Fork, ModelDetail, Run, SpanDetail, Step, Trace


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


_BRANCH = re.compile(r"(.*?)\[(\d+)\]/?(.*)", re.S)


@dataclass(frozen=True)
class _Anchor:
    """Where a step has its twin in the other run."""

    commonness: int
    place: int
    stayed: bool


@dataclass(frozen=True)
class _Block:
    cells: list[Cell]
    pool: Hashable = None
    """It may change places with the others of its pool."""


def ordered(cells: list[Cell], like: list[Cell] | None = None) -> list[Cell]:
    """Branch after branch, by path. With `like`, branches and subtasks take the order they have there."""
    anchors = _anchors(ordered(cells), like) if like else {}
    known = {cell.step.id for cell in cells}
    children: dict[str | None, list[Cell]] = defaultdict(list)
    for cell in cells:
        children[cell.step.parent_id if cell.step.parent_id in known else None].append(cell)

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
        return [cell for block in _moved(blocks, anchors) for cell in block.cells]

    return inside(None)


def _moved(blocks: list[_Block], anchors: dict[Cell, _Anchor]) -> list[_Block]:
    """A block goes by its most telling step. One with nothing to go by keeps its place."""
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
    """Twins at the same path find each other first, and the rest in turn."""
    ours, theirs = _by_sign(cells), _by_sign(like)
    places = {cell: place for place, cell in enumerate(like)}
    anchors: dict[Cell, _Anchor] = {}
    for sign, group in sorted(ours.items(), key=lambda item: len(item[1])):
        twins = theirs.get(sign, {})
        commonness = len(group) + len(twins)
        if sign[0] == "prompt" and commonness > 2:
            continue  # Samples share their prompt, so it says nothing of which is which.
        spare = (twin for path, twin in twins.items() if path not in group)
        for path, cell in group.items():
            if twin := twins.get(path) or next(spare, None):
                anchors.setdefault(cell, _Anchor(commonness, places[twin], path in twins))
    return anchors


def _by_sign(cells: list[Cell]) -> dict[tuple[str, Hashable], dict[str, Cell]]:
    groups: dict[tuple[str, Hashable], dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        for sign in _signs(cell):
            groups[sign][cell.step.id] = cell
    return groups


def _signs(cell: Cell) -> Iterator[tuple[str, Hashable]]:
    if cell.kind == "model":
        yield "prompt", cell.asked
        if cell.settled:
            yield "reply", cell.said
    elif cell.kind == "tool":
        yield "call", cell.asked
    elif work := _subtask(cell):
        yield "subtask", work


def _subtask(cell: Cell) -> str:
    """What a span works on, if it is a piece of work of its own and not one of so many samples."""
    if not isinstance(detail := cell.step.detail, SpanDetail):
        return ""
    return cell.step.name if detail.node else detail.card.text if detail.card else ""


_IF_USED = (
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
)
_IN_A_TRACE = ("task", "model", "expected", "strategy", "memory", "tools")
"""What is known of an imported run. A call that is sent again has only the first two."""
_WEIGHTS = {"name": 15, "asked": 100, "said": 40, "path": 8, "answer": 60}
"""What speaks for a pair. Being asked the same comes first: it is where a fork leaves its parent."""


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
        said = {cell.said for cell in self.cells if cell and cell.step.kind == "model" and cell.settled}
        done = all(cell and cell.settled for cell in self.cells)
        return self.state == "differs" and done and len(said) == 1


def aligned(traces: Sequence[Trace]) -> list[Row]:
    """A row for each step, with a cell for each run. The traces must not be clipped."""
    codes: dict[Hashable, int] = {}
    first, *others = (cells(trace, codes) for trace in traces)
    first = ordered(first)
    if traces[0].run.spec["strategy"] != traces[1].run.spec["strategy"]:
        # The second may have done in turn what the first did at once, and then only the first can give way.
        first = ordered(first, ordered(others[0], first))
    columns = [first, *(ordered(other, first) for other in others)]
    runs = [trace.run for trace in traces]
    answers = set(map(_answering, runs, columns))

    def traits(cell: Cell) -> Traits:
        # A step under way goes by what it was asked alone. A guess could skip steps that are yet to come.
        said, path, gist = (cell.said, cell.step.id, cell.gist) if cell.settled else (None, None, "")
        keys = (cell.step.name, cell.asked or None, said or None, path, cell in answers or None)
        return Traits(cell.kind, (cell.kind, cell.asked, said), keys, gist)

    ends = set().union(*(_open_ends(column) for run, column in zip(runs, columns, strict=True) if run.live))
    rows, growing = [], [run.live and not column for run, column in zip(runs, columns, strict=True)]
    for found in line_up(columns, traits, list(_WEIGHTS.values())):
        growing = [cell in ends if cell else grows for cell, grows in zip(found, growing, strict=True)]
        rows.append(_row(found, [grows and not cell for cell, grows in zip(found, growing, strict=True)]))
    return rows


def differences(rows: Sequence[Row]) -> list[int]:
    """The index of the row at which each begins.

    A stretch of steps that a run lacks counts once. So do calls in a row that differ only in their
    prompts, as all do after one changed message.
    """
    differing = [i for i, row in enumerate(rows) if row.state == "differs"]

    def goes_on(before: int, i: int) -> bool:
        if any(rows[i].lacking):
            return before == i - 1 and rows[i].lacking == rows[before].lacking
        return rows[i].only_prompts_differ and rows[before].only_prompts_differ

    return differing[:1] + [i for before, i in pairwise(differing) if not goes_on(before, i)]


def enclosing(rows: Sequence[Row]) -> set[int]:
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
    asked = {cell and (cell.asked,) for cell, waits in zip(found, awaited, strict=True) if not waits}
    if len(asked) > 1 or len({cell.said for cell in found if cell and cell.settled}) > 1:
        return Row(found, awaited, "differs")
    return Row(found, awaited, "same" if all(cell and cell.settled for cell in found) else "pending")


def _answering(run: Run, column: list[Cell]) -> Cell | None:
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
    """The steps of a live run after which more may come: the last, and the last of whatever still runs."""
    ends = set(column[-1:])
    around: list[Cell] = []
    for cell, following in pairwise(column):
        around[cell.depth :] = [cell]
        if any(closed.step.status == "running" for closed in around[following.depth :]):
            ends.add(cell)
    return ends


def settings(traces: Sequence[Trace]) -> dict[str, list[Any]]:
    """Each setting's value in each run. Options appear only if the runs share the method they belong to."""
    specs = [RunSpec(task="?").model_dump(mode="json") | trace.run.spec for trace in traces]
    if any(not trace.run.repeatable for trace in traces):
        resent = any(trace.run.origin == "resend" for trace in traces)
        specs = [{name: spec[name] for name in _IN_A_TRACE[: 2 if resent else None]} for spec in specs]
    table: dict[str, list[Any]] = {}
    for name in dict.fromkeys(name for spec in specs for name in spec):
        values = [spec.get(name) for spec in specs]
        owner = {"options": "strategy", "memory_options": "memory"}.get(name)
        if name == "prompt_edits" or (name in _IF_USED and not any(values)):
            continue
        if name in _IF_USED or not isinstance(values[0], dict):
            table[name] = values
        elif not owner or len({spec[owner] for spec in specs}) == 1:
            keys = dict.fromkeys(key for value in values for key in value or ())
            table |= {f"{name}.{key}": [(value or {}).get(key) for value in values] for key in keys}
    return table | {name: values for name, values in _changes(traces).items() if any(values)}


def _changes(traces: Sequence[Trace]) -> dict[str, list[Any]]:
    """What people changed that a spec does not show: a fork's settings hold only from its step on."""
    edits = list(map(prompt_edits, traces))
    table: dict[str, list[Any]] = {
        f"edited_{name.replace(' ', '_')}": [
            "\n\n".join(edit["text"] or "(empty)" for edit in own if edit["part"] == part) or None
            for own in edits
        ]
        for part, name in NAMES.items()
    }
    return table | {"forks": [list(map(_fork_text, trace.run.forks)) for trace in traces]}


def _fork_text(fork: Fork) -> str:
    sampled = f" (a call at temperature 0 is made at {fork.temperature:g})" if fork.temperature else ""
    return f"From step {fork.step}: {fork.about}{sampled}"
