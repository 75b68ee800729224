"""Makes the bill of stored runs, and puts it in words and in JSON."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from playground.analysis.bill import PART_NAMES, Bill, Item, Part, bill
from playground.formatting import cost_total, one_line, plural, token_total
from playground.models.prices import Charges
from playground.service.prices import StoredPrices, model_name
from storage import Store
from storage.records import Trace

Unit = Literal["cost", "tokens"]
MAX_NAMED = 8
"""The most tools, steps or models that one sentence lists."""
_KINDS = ("read from the cache", "written to the cache", "other input", "output")


def bill_of(store: Store, run_ids: Iterable[str]) -> Bill:
    """Returns the bill of these runs. They are read one at a time, so there may be many."""
    runs = ((run.created, run.thread_id, run.id) for run in map(store.runs.read, run_ids))
    threads: dict[str, list[str]] = defaultdict(list)
    for _, thread, id in sorted(set(runs)):
        threads[thread].append(id)
    return bill_of_traces(store.trace(id) for ids in threads.values() for id in ids)


def bill_of_traces(traces: Iterable[Trace]) -> Bill:
    return bill(traces, StoredPrices().price, model_name)


def usual_unit(found: Bill) -> Unit:
    """Money, unless most of the tokens have no price."""
    totals = found.totals
    priced = totals.cost and 2 * found.unpriced_tokens <= totals.input_tokens + totals.output_tokens
    return "cost" if priced else "tokens"


@dataclass
class Node:
    """A part, a tool, or a file or argument, with the sums of all that is under it."""

    name: str
    part: Part
    tokens: int
    cost: float
    times: int
    run: str
    step: int
    children: list["Node"]

    def value(self, unit: Unit) -> float:
        return self.cost if unit == "cost" else self.tokens


def tree(found: Bill, unit: Unit) -> list[Node]:
    """Returns the parts, each with its tools and their arguments, the largest first."""
    parts: dict[Part, dict[str, dict[str, Item]]] = defaultdict(lambda: defaultdict(dict))
    for (part, tool, subject), item in found.items.items():
        if item.tokens or item.cost:
            parts[part][tool][subject] = item

    def leaf(name: str, part: Part, item: Item) -> Node:
        return Node(name, part, round(item.tokens), item.cost, item.times, item.run, item.step, [])

    def branch(name: str, part: Part, children: list[Node], unnamed: str) -> Node:
        node = joined(name, sorted(children, key=lambda child: -child.value(unit)))
        node.children = node.children if any(child.name for child in children) else []
        for child in node.children:
            child.name = child.name or unnamed
        return node

    nodes = []
    for part, tools in parts.items():
        inner = [
            branch(tool, part, [leaf(name, part, item) for name, item in items.items()], "No argument")
            for tool, items in tools.items()
        ]
        nodes.append(branch(PART_NAMES[part], part, inner, "Instructions" if part == "system" else "No text"))
    return sorted(nodes, key=lambda node: -node.value(unit))


def joined(name: str, nodes: list[Node]) -> Node:
    """Returns a node over these, which leads to the step that the first of them does."""
    tokens, cost, times = (sum(getattr(node, key) for node in nodes) for key in ("tokens", "cost", "times"))
    return Node(name, nodes[0].part, tokens, cost, times, nodes[0].run, nodes[0].step, nodes)


def with_rest_joined(nodes: list[Node], most: int) -> list[Node]:
    """Returns at most so many nodes, of which the last may stand for all the others."""
    if len(nodes) <= most:
        return nodes
    kept, rest = nodes[: most - 1], nodes[most - 1 :]
    return [*kept, replace(joined(f"{len(rest):,} others", rest), children=[])]


def headline(found: Bill) -> str:
    totals = found.totals
    runs = f" of {plural(found.runs, 'run')}" * (found.runs > 1)
    cost = f"{cost_total(totals)} for " if totals.cost else ""
    tokens = token_total(totals).replace("unknown", "An unknown number of")
    return f"{cost}{tokens} tokens in {plural(totals.model_calls, 'model call')}{runs}"


def dollars(cost: float, total: float | None) -> str:
    """Writes a part of a total, to as many places as give the total three figures, so that parts line up."""
    places = max(2, 2 - math.floor(math.log10(total or 1)))
    return f"<${10**-places:.{places}f}" if 0 < cost < 10**-places / 2 else f"${cost:,.{places}f}"


def amount(tokens: float, cost: float | None, total: float | None) -> str:
    return f"{round(tokens):,} tokens" + (f", {dollars(cost, total)}" if cost else "")


def kinds(found: Bill) -> list[tuple[str, str]]:
    """Returns what was read from the cache, written to it, and so on, each with its tokens and cost."""
    rows = zip(_KINDS, found.tokens_by_kind, found.cost_by_kind, strict=True)
    names = {"other input": "other input" if any(found.tokens_by_kind[:2]) else "input"}
    return [
        (names.get(name, name).capitalize(), amount(tokens, cost, found.totals.cost))
        for name, tokens, cost in rows
        if tokens
    ]


@dataclass(frozen=True)
class Waste:
    """Something on the bill that could have been saved."""

    kind: Literal["cache", "repeat", "unused"]
    text: str
    tokens: float
    cost: float | None
    run: str
    step: int


def waste(found: Bill) -> list[Waste]:
    """Returns the lost caches, the results fetched again and the unused tools, the dearest first."""
    notes = [
        Waste("cache", f"The cache was lost: {one.reason}.", one.tokens, one.cost, one.run, one.step)
        for one in found.cache_losses
    ]
    for one in found.repeats:
        times = "twice" if len(one.steps) == 2 else f"{len(one.steps):,} times"
        call = f"{one_line(one.tool, 60)}({one.subject})"
        text = f"The same result of {call} was fetched {times}, at steps {_listed(one.steps)}."
        notes.append(Waste("repeat", text, one.tokens, one.cost, one.run, one.steps[1]))
    if unused := sorted(found.unused_tools.items(), key=lambda pair: -pair[1].tokens):
        names, items = [one_line(name, 60) for name, _ in unused], [item for _, item in unused]
        sent = "schema was" if len(names) == 1 else "schemas were"
        text = f"{len(names):,} tool {sent} sent and never used: {_listed(names)}."
        tokens, cost = sum(item.tokens for item in items), sum(item.cost for item in items)
        notes.append(Waste("unused", text, tokens, cost, items[0].run, items[0].step))
    return sorted(notes, key=lambda note: (-(note.cost or 0), -note.tokens))


def caveats(found: Bill) -> list[str]:
    """Says what the bill leaves out or cannot split."""
    totals, said = found.totals, []
    if ("unrecorded", "", "") in found.items:
        said.append(
            "Unrecorded is what the provider counted and the source has no text for, such as a system "
            "prompt or tool schemas."
        )
    if found.unpriced:
        calls = plural(found.unpriced.total(), "call")
        lacking = f", so the cost lacks {calls}" if totals.cost else ""
        said.append(f"No price is known for {_listed(list(found.unpriced))}{lacking}.")
    elif totals.cost and found.unpriced_tokens:
        said.append(f"The cost lacks {found.unpriced_tokens:,} tokens, whose model is local or not named.")
    if found.unrated:
        said.append(
            f"The cost of {_listed(list(found.unrated))} is as reported. Its rates are not known, so every "
            "token of a call is charged alike."
        )
    if totals.uncounted_calls:
        said.append(f"The tokens of {plural(totals.uncounted_calls, 'call')} were not counted in full.")
    if found.shared_calls:
        said.append(f"Calls that runs have in common count once, which leaves out {found.shared_calls:,}.")
    return said


def _listed(values: Sequence[object]) -> str:
    words = [str(value) for value in values[:MAX_NAMED]]
    words += [f"{len(values) - MAX_NAMED:,} more"] * (len(values) > MAX_NAMED)
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def document(found: Bill) -> dict[str, Any]:
    """Returns the bill as the command's JSON. A cost is null where no call has a price."""
    totals = found.totals

    def figures(tokens: float, cost: float | None) -> dict[str, Any]:
        return {"tokens": round(tokens), "cost": None if totals.cost is None else cost}

    def entry(node: Node) -> dict[str, Any]:
        place = {"times": node.times, "run": node.run, "step": node.step}
        inner = {"items": list(map(entry, node.children))} if node.children else place
        return {"name": node.name, **figures(node.tokens, node.cost), **inner}

    by_kind = zip(Charges._fields, found.tokens_by_kind, found.cost_by_kind, strict=True)
    return {
        "runs": found.runs,
        "model_calls": totals.model_calls,
        "input_tokens": totals.input_tokens,
        "output_tokens": totals.output_tokens,
        **figures(totals.input_tokens + totals.output_tokens, totals.cost),
        "estimated": totals.estimated,
        "uncounted_calls": totals.uncounted_calls,
        "unpriced_calls": totals.unpriced_calls,
        "unpriced_models": list(found.unpriced),
        "kinds": {name: figures(tokens, cost) for name, tokens, cost in by_kind},
        "parts": [{"part": node.part, **entry(node)} for node in tree(found, usual_unit(found))],
        "unused_tools": [
            {"name": name, **figures(i.tokens, i.cost)} for name, i in found.unused_tools.items()
        ],
        "repeated_results": [asdict(one) | figures(one.tokens, one.cost) for one in found.repeats],
        "cache_losses": list(map(asdict, found.cache_losses)),
    }
