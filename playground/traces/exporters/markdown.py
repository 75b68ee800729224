"""Exports runs as Markdown. Whatever a model, tool or file wrote is inside code marks."""

import re
from collections.abc import Iterator, Sequence

from playground import formatting
from playground.service.run_json import trace_document
from storage import Store
from storage.records import Entry, ModelDetail, Step, Trace, from_ranges

_TICKS = re.compile("`+")


def write(store: Store, run_ids: Sequence[str]) -> bytes:
    runs = ("\n\n".join(_run_blocks(store.trace(run_id))) for run_id in run_ids)
    return ("\n\n---\n\n".join(runs) + "\n").encode()


def _run_blocks(trace: Trace) -> Iterator[str]:
    run = trace.run
    yield f"# Run {run.id}" + (f": {_inline(run.name)}" if run.name else "")
    made = (
        {"Imported from": run.source}
        if run.source
        else {"Strategy": run.spec["strategy"], "Memory": run.spec["memory"]}
    )
    facts = [f"{label}: {_inline(text)}" for label, text in {"Model": run.model, **made}.items()]
    outcome = " · ".join([formatting.outcome(run)[1], *formatting.caveats(run), *formatting.totals(run)])
    yield "\n".join(f"- {line}" for line in (outcome, *facts))
    for label, text in (
        ("Task", run.task),
        ("Answer", run.answer),
        ("Expected", formatting.accepted(run) or None),
        ("Error", run.error),
        ("Scorer", run.score_note),
        ("Note", run.note),
    ):
        yield from _block(label, text)
    yield "## Steps"
    entries = {(entry.conversation, entry.position): entry for entry in trace.entries}
    texts = {step["number"]: step for step in trace_document(trace)["steps"]}
    shown: set[str] = set()
    holders: dict[str | None, int | None] = {}
    for step, _ in formatting.in_tree_order(trace.steps):
        holders[step.id] = holders.get(step.parent_id) if step.kind == "other" else step.number
        if step.kind == "other":
            continue
        yield _heading(step, holders.get(step.parent_id))
        if isinstance(step.detail, ModelDetail):
            sent = (entries[step.detail.conversation, position] for position in from_ranges(step.detail.sent))
            yield from _new_messages(list(sent), shown)
            yield from _block("Reasoning", step.output.reasoning if step.output else None)
        else:
            yield from _block("Input", texts[step.number]["input"])
        output = texts[step.number]["output"]
        yield from _block("Output", None if output == step.error else output)
        yield from _block("Error", step.error)
        yield from _block("Flags", "\n".join(flag.message for flag in step.flags))
        yield from _block("Note", run.remarks.get(step.number))


def _heading(step: Step, parent: int | None) -> str:
    return f"### {step.number}. {step.kind.capitalize()} {_inline(step.name)}" + f", in step {parent}" * bool(
        parent
    )


def _new_messages(sent: list[Entry], shown: set[str]) -> Iterator[str]:
    """Yields a prompt's messages that no step produced and no earlier prompt held.

    A user may say the same thing twice, so those after the last reply always count as new.
    """
    last = max((i for i, entry in enumerate(sent) if entry.message.role == "assistant"), default=len(sent))
    for i, entry in enumerate(sent):
        is_new = entry.message.digest not in shown or i > last
        if is_new and (entry.step is None or entry.stand_in):
            shown.add(entry.message.digest)
            label = entry.message.role.capitalize() + f" ({entry.stand_in})" * bool(entry.stand_in)
            yield from _block(label, entry.message.content)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _TICKS.findall(text))])


def _inline(text: str) -> str:
    line = formatting.one_line(text) or "?"
    ticks, space = _ticks(line, 1), " " * ("`" in line)
    return f"{ticks}{space}{line}{space}{ticks}"


def _block(label: str, text: str | None) -> Iterator[str]:
    if text:
        fence = _ticks(text, 3)
        yield f"**{label}**\n\n{fence}text\n{text}\n{fence}"
