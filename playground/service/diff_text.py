"""Writes the differences between two runs as lines of text, for a terminal or a model."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from playground import formatting
from playground.analysis import contents
from playground.analysis.diff.steps import Row, compare_settings
from playground.analysis.diff.text import changed_spans, prompt_passages, side_by_side
from playground.analysis.diff.totals import comparable_totals
from playground.service.specs import with_defaults
from storage.records import ModelDetail, Step, Trace

CONTEXT_CHARACTERS, MAX_CHARACTERS, MAX_CHANGES, MAX_MESSAGES = 40, 160, 6, 6


def changed_settings(traces: Sequence[Trace]) -> dict[str, Sequence[Any]]:
    return {
        name: pair for name, pair in compare_settings(traces, with_defaults).items() if pair[0] != pair[1]
    }


def first_difference(rows: Sequence[Row]) -> Row | None:
    return next((row for row in rows if row.state == "differs"), None)


def diff_lines(traces: Sequence[Trace], rows: Sequence[Row]) -> Iterator[str]:
    """Yields both runs' outcomes, the settings that differ, and then the rows of `align_steps`."""
    spending, first = comparable_totals(traces, rows), first_difference(rows)
    for letter, run in zip("AB", spending.runs, strict=True):
        ending = formatting.one_line(run.answer or run.error or "", 80)
        yield f"{letter}  {run.id}  {formatting.outcome(run)[1]}  {ending}"
        if reason := formatting.reason(run):
            yield f"   {formatting.one_line(reason)}"
        yield f"   {' · '.join(formatting.totals(run))}"
    if spending.note:
        yield spending.note
    for name, pair in changed_settings(traces).items():
        values = (formatting.one_line(json.dumps(value, ensure_ascii=False), 80) for value in pair)
        yield f"{name}: {' → '.join(values)}"
    yield ""
    for state, group in groupby(rows, lambda row: row.state):
        if state == "differs":
            yield from ("\n".join(_lines(traces, row, row is first)) for row in group)
        else:
            count = len(list(group))
            yield f"  … {formatting.plural(count, 'identical step' if state == 'same' else 'pending step')}"
    if not first:
        yield f"\nThe steps are the same{' so far' * any(trace.run.live for trace in traces)}."
        return
    places = (
        f"step {number} of {letter}" for letter, number in zip("AB", first.numbers, strict=True) if number
    )
    yield f"\nFirst difference: {', '.join(places)}."


def _texts(row: Row) -> dict[str, tuple[str, str]]:
    """Returns the texts of a step that differ, if both runs have the step."""
    a, b = row.cells
    if not (a and b and row.state == "differs"):
        return {}
    left, right = (
        contents.step_inputs(cell.step)
        | (contents.step_outputs(cell.step) if a.settled and b.settled else {})
        for cell in (a, b)
    )
    pairs = {title: (left.get(title, ""), right.get(title, "")) for title in left | right}
    return {title: pair for title, pair in pairs.items() if pair[0] != pair[1]}


def differing_parts(row: Row) -> list[str]:
    a, b = row.cells
    return ["prompt"] * bool(a and b and a.step.kind == "model" and a.inputs != b.inputs) + list(_texts(row))


def _lines(traces: Sequence[Trace], row: Row, first: bool) -> Iterator[str]:
    """Yields a row's lines. Only the first difference spells out its prompts, as later ones inherit them."""
    sign = "≠" if all(row.cells) else "-" if row.cells[0] else "+"
    for letter, cell in zip("AB", row.cells, strict=True):
        if cell:
            line = formatting.step_line(cell.step, cell.depth).splitlines()[0]
            yield f"{sign} {letter}{_clipped(line, 106)}"
            sign = " "
    if "prompt" in differing_parts(row):
        lines = (
            list(_prompt(traces, [cell.step for cell in row.cells if cell])) if first else ["prompt differs"]
        )
        more = [f"prompt: {len(lines) - MAX_MESSAGES:,} more messages differ"] * (len(lines) > MAX_MESSAGES)
        yield from (f"{'':8}{line}" for line in lines[:MAX_MESSAGES] + more)
    yield from (f"{'':8}{title}: {_words(*pair)}" for title, pair in _texts(row).items())


def _prompt(traces: Sequence[Trace], steps: list[Step]) -> Iterator[str]:
    prompts = [
        prompt_passages(
            detail,
            [entry for entry in trace.entries if entry.conversation == detail.conversation],
            trace.toolsets.get(detail.toolset or "", ()),
        )
        for trace, step in zip(traces, steps, strict=True)
        if isinstance(detail := step.detail, ModelDetail)
    ]
    for a, b in side_by_side(prompts):
        if a and b and a.part == b.part:
            if a.text != b.text:
                yield f"prompt, {b.label}: {_words(a.text, b.text)}"
            continue
        for letter, passage in (("A", a), ("B", b)):
            if passage:
                yield f"prompt of {letter}, {passage.label}: {formatting.one_line(passage.text, 120)}"


def _words(a: str, b: str) -> str:
    """Shows the changed words as git does: [-only in A-]{+only in B+}."""
    spans, parts, place = changed_spans(a, b), [], 0
    for (start, end), (other_start, other_end) in spans[:MAX_CHANGES]:
        gone, added = _clipped(a[start:end]), _clipped(b[other_start:other_end])
        parts += [
            _clipped(a[place:start], 2 * CONTEXT_CHARACTERS),
            gone and f"[-{gone}-]",
            added and f"{{+{added}+}}",
        ]
        place = end
    parts.append(" …" if spans[MAX_CHANGES:] else _clipped(a[place:], 2 * CONTEXT_CHARACTERS))
    return re.sub(r"\r?\n", "↵", "".join(parts))


def _clipped(text: str, length: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"
