"""Puts runs and steps into words, for rows on the page and in a terminal."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from playground.parsing import react
from playground.parsing.loose_json import parse
from storage.labels import LabelSet, value_text
from storage.pictures import Card, Mark, Post, Score
from storage.records import (
    ApprovalDetail,
    Decision,
    Hit,
    LookupDetail,
    ModelDetail,
    Node,
    NoteDetail,
    OtherDetail,
    Plan,
    Run,
    SpanDetail,
    Step,
    ToolCall,
    ToolDetail,
    UserDetail,
    storable,
)
from storage.records.checks import CheckResult

if TYPE_CHECKING:  # Commands that only list runs would be slower to start with it.
    from playground.runtime.limits import Totals

CLIP = 600
"""The number of characters of each message that these functions need."""
LOOKUPS = {
    "priority": "Memory scores the older turns",
    "retrieval": "Memory looks through the older turns",
    "facts": "Looks up facts in long-term memory",
    "episodes": "Looks up episodes in long-term memory",
}

PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)", re.M)
_JSON_THOUGHT = re.compile(r'\s*\{\s*"thought":\s*"((?:\\.|[^"\\])+)')


def outcome(run: Run) -> tuple[str, str]:
    """A word for the run's state, and its label. The sign carries the meaning where colour cannot."""
    if run.correct is not None and not (run.live and run.tried_forbidden):
        return ("right", "✓ Right") if run.correct else ("wrong", "✕ Wrong")
    if run.unclear:
        return "unclear", "? Unclear"
    # Any other stop has a cause, or is a user's interruption of a session.
    if run.imported and run.status == "stopped" and not (run.error or run.logged):
        return run.status, "■ Paused"
    signs = {
        "running": "●",
        "waiting": "●",
        "finished": "○",
        "failed": "▲",
        "stopped": "■",
        "interrupted": "■",
    }
    return run.status, f"{signs[run.status]} {run.status.capitalize()}"


def one_line(text: str, length: int = 200) -> str:
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else f"{line[: length - 1]}…"


def call_text(call: ToolCall) -> str:
    """Write a call as, for example, search("Arden population")."""
    try:
        values = json.loads(call.arguments).values()
    except (ValueError, AttributeError, RecursionError):
        return f"{call.name}({call.arguments})"
    shown = (
        f'"{value}"' if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    )
    return storable(f"{call.name}({', '.join(shown)})")


def _short_call(call: ToolCall) -> str:
    """Like `call_text`, but leads with what a coding agent's call works on: its command, or its files."""
    match given := parse(call.arguments):
        case {"command": [str(), "-c" | "-lc", str(script)]} | {"cmd": str(script)}:
            return f'{call.name}("{script}")'
        case {"todos": list(items)} | {"task_list": list(items)} | {"plan": [{"step": _}, *_] as items}:
            return f"{call.name}({plural(len(items), 'item')})"
        case {"file_path": str(path)}:
            return call_text(ToolCall(call.name, json.dumps({"file_path": path} | given)))
    files = PATCHED_FILE.findall(call.arguments) if call.arguments.startswith("*** Begin Patch") else ()
    return f"{call.name}({', '.join(map(' '.join, files))})" if files else call_text(call)


def headline(step: Step) -> tuple[str, str]:
    """What the step did, and what came of it."""
    output = step.output.content if step.output else step.partial
    result = one_line(step.error or output)
    match step.detail:
        case ToolDetail(arguments, untrusted):
            shown = (
                one_line(output.removeprefix("<data>").partition("</data>")[0])
                if untrusted and not step.error
                else result
            )
            return one_line(_short_call(ToolCall(step.name, arguments))), shown
        case UserDetail():
            return one_line(f"{step.name}: {output}" if output else step.name), one_line(step.error or "")
        case LookupDetail():
            return LOOKUPS.get(step.name, step.name), result
        case ApprovalDetail(_, decision):
            return f"Approval for {step.name}", one_line(decision_text(decision))
        case SpanDetail(card=Card(text=text)) if text:
            return one_line(f"{step.name} · {text}"), result
        case SpanDetail(card=Card(row=row)) if row and row != step.name and row[-1].isdigit():
            return one_line(f"{row} · {step.name}"), result
        case NoteDetail() | OtherDetail():
            return one_line(step.name), result
        case SpanDetail(node):
            return one_line(f"{node} · {step.name}" if node else step.name), result
        case Plan(nodes, reason, progress) if progress:
            done = list(progress.values()).count("done")
            return f"To-do list: {done} of {len(nodes)} done", one_line(reason)
        case Plan(nodes, reason):
            return f"{'Revised the plan:' if reason else 'Planned'} {plural(len(nodes), 'subtask')}", ""
        case ModelDetail(agent=agent):
            speaker = step.name.capitalize() * (step.name != "agent") if agent is None else agent
            return one_line(_said(step, speaker, output)), one_line(step.error or "")


def step_line(step: Step, depth: int) -> str:
    did, result = headline(step)
    indent = "  " * depth
    flags = "".join(f"\n{'':12}{indent}! {flag.message}" for flag in step.flags)
    return f"{step.number:4} {step.kind:6} {indent}{did}{f' → {result}' if result else ''}{flags}"


def _said(step: Step, speaker: str, text: str) -> str:
    role = f"{speaker}: " * bool(speaker)
    if step.status == "done" and not step.output:
        return f"{role}A model call whose reply was not recorded"
    if step.output and step.output.calls:
        return f"{role}{text.strip() or 'Calls ' + ', '.join(map(_short_call, step.output.calls))}"
    if not text.strip():
        sent = isinstance(step.detail, ModelDetail) and step.detail.wire
        idle = {"running": "Reading the prompt…" if sent else "Not sent yet", "done": "An empty reply"}
        return role + idle.get(step.status, "No reply")
    if thought := _JSON_THOUGHT.match(text):
        return role + thought[1]
    if (reply := react.outline(text)).thought is not None:
        return role + (f"Final answer: {reply.answer}" if reply.answer else reply.thought or text)
    return role + text


def decision_text(decision: Decision | None) -> str:
    if not decision:
        return ""
    if decision.action == "skip":
        return f"It had run already. {decision.reason}".strip()
    if decision.action != "approve":
        return f"Refused. {decision.reason}".strip()
    return (
        f"Approved with {decision.arguments}"
        if decision.arguments
        else f"Approved. {decision.reason}".strip()
    )


def hits_text(hits: tuple[Hit, ...]) -> str:
    return "\n".join(f"{'✓' if hit.taken else '✕'} {hit.scores['score']:.2f} {hit.text}" for hit in hits)


def plan_text(nodes: tuple[Node, ...]) -> str:
    needs = {node.id: f" (needs {', '.join(node.needs)})" for node in nodes if node.needs}
    return "\n".join(f"{node.id}: {node.label}{needs.get(node.id, '')}" for node in nodes)


def marks_text(marks: tuple[Mark, ...]) -> str:
    lines = []
    for mark in marks:
        match mark:
            case Card(id, title, text):
                lines.append(f"{title or id}: {text}".removesuffix(": "))
            case Score(id, text, standing, reason):
                lines.append(f"{id}: {' · '.join(dict.fromkeys(filter(None, [text, standing, reason])))}")
            case Post(sender, text):
                lines.append(f"{sender}: {text}".removeprefix(": "))
    return "\n".join(lines)


def caveats(run: Run) -> list[str]:
    """Return the labels that must be shown beside a run's answer and verdict."""
    found = ["Best so far"] * (run.provisional and not run.logged) + ["Saw the answer key"] * run.had_key
    found += ["Incomplete"] * bool(run.gap)
    if run.score is not None:
        found.append(f"F1 {run.score:.2f}")
    return found + ["Judged by a model"] * run.judged_by_model + ["Forbidden tool"] * run.tried_forbidden


def reason(run: Run) -> str:
    """Why a run is unclear, or is wrong whatever its answer. Empty for any other run."""
    if run.unclear and run.score_source == "judge-fault":
        return "The judge failed."  # The note quotes a server's error, which a report of results must not.
    # So does a check's note quote arguments and results. Its title comes from the task.
    if run.score_source == "check" and run.mark is None and not run.verdict:
        titles = [check.title for check in run.checks if check.passed is run.verdict]
        return f"{'Unclear' if run.unclear else 'Failed'} check: {one_line('; '.join(titles), 200)}"
    return (run.score_note or "") if run.unclear or run.failed_check else ""


def check_lines(checks: Iterable[CheckResult]) -> list[str]:
    """Returns a line for each check, with the reason for one that did not pass."""
    signs = {True: "✓", False: "✕", None: "?"}
    return [
        f"{signs[check.passed]} {check.title}" + f": {check.reason}" * bool(check.reason and not check.passed)
        for check in checks
    ]


def accepted(run: Run) -> str:
    """The expected answer, and any others that are as right."""
    expected = run.spec.get("expected")
    return " or ".join([expected, *run.spec.get("also_accepted", ())]) if expected else ""


def score_note(run: Run) -> str:
    """Return what the scorer said, with the tokens and cost of any judge."""
    price = f" and {money(run.judge_cost)}" if run.judge_cost else ""
    took = f"(The judge took {run.judge_tokens:,} tokens{price}, apart from the totals.)"
    return " ".join(filter(None, [run.score_note, took * bool(run.judge_tokens)]))


def labels_text(run: Run) -> str:
    """List a run's labels and scores, and say which of them a model gave."""
    by_model = {name for name, origin in run.label_origins.items() if origin.by == "model"}
    return ", ".join(
        f"{name}={value_text(value)}" + " (model-labelled)" * (name in by_model)
        for name, value in LabelSet.of(run).values.items()
    )


def turns_title(earlier: Sequence[str], last: str) -> str:
    """Name a conversation by its first turn and its last. The last alone may be a mere "Thanks"."""
    return f"{one_line(earlier[0], 60).removesuffix('…')} … {last}" if earlier else last


def task_title(run: Run) -> str:
    """Name a run's task in a list. A follow-up is named by the one turn that it adds."""
    return turns_title(() if run.origin == "follow-up" else run.spec.get("earlier", ()), run.task)


def lineage(run: Run) -> str:
    """Say how a run carries on from its parent."""
    if run.forks and run.origin in ("fork", "trial", "recording", "resend"):
        return f"From step {run.forks[-1].step}: {run.forks[-1].about}"
    return {"resume": "Resumed", "follow-up": f"Follow-up: {one_line(run.task, 60)}"}.get(run.origin, "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds <= 0.0005:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def money(cost: float) -> str:
    if 0 < cost < 0.000001:
        return "<$0.000001"
    return f"${cost:,.2f}" if cost >= 0.1 or cost == 0 else f"${cost:.6f}".rstrip("0").ljust(5, "0")


def marked(figure: str, estimated: bool, partial: bool = False) -> str:
    """A figure as every view shows it: ≈ before an estimate, and + after a sum that lacks some calls."""
    return f"{'≈' * estimated}{figure}{'+' * partial}"


def token_total(spent: Run | Totals) -> str:
    tokens = spent.input_tokens + spent.output_tokens
    if not tokens and (spent.uncounted_calls or (isinstance(spent, Run) and not spent.counted)):
        return "unknown"
    return marked(f"{tokens:,}", spent.estimated, spent.uncounted_calls > 0)


def cost_total(spent: Run | Totals) -> str:
    if spent.cost is None or (not spent.cost and spent.unpriced_calls):
        return "unknown"
    return marked(money(spent.cost), spent.estimated and spent.cost > 0, spent.unpriced_calls > 0)


def spending(spent: Run | Totals) -> list[str]:
    """The calls, tokens and cost. A partial figure says how many calls it lacks."""

    def lacking(calls: int, what: str) -> str:
        return f" (partial: {calls:,} of {plural(spent.model_calls, 'call')} {what})" if calls else ""

    tokens = token_total(spent)
    parts = [
        plural(spent.model_calls, "model call"),
        plural(spent.tool_calls, "tool call"),
        "tokens unknown"
        if tokens == "unknown"
        else f"{tokens} tokens{lacking(spent.uncounted_calls, 'not counted in full')}",
    ]
    if spent.cost:
        said_already = spent.unpriced_calls == spent.uncounted_calls
        parts.append(
            cost_total(spent) + ("" if said_already else lacking(spent.unpriced_calls, "not priced"))
        )
    return parts


def user_spending(run: Run) -> str:
    """What the simulated user took, or nothing if the run has none."""
    price = f" and {money(run.user_cost)}" if run.user_cost else ""
    return f"simulated user: {run.user_tokens:,} tokens{price} more" * bool(run.user_tokens)


def totals(run: Run) -> list[str]:
    time = "" if run.live else run_time(run) if run.timed else "time unknown"
    return list(filter(None, [*spending(run), time, user_spending(run)]))


def call_tokens(step: Step) -> str:
    """A call's prompt and reply tokens, each under its own name, since the plots show the prompt alone."""
    if not (usage := step.usage):
        return "not counted" * step.uncounted
    read, written = (
        marked(f"{count:,}", usage.estimated) for count in (usage.input_tokens, usage.output_tokens)
    )
    return f"{read} in, {written} out" + " + uncounted" * step.uncounted


def run_time(run: Run) -> str:
    return duration(run.seconds) if run.timed else "unknown"


def step_time(step: Step) -> str:
    """Empty while the step runs, and for plans and notes, which take no time."""
    if step.kind in ("plan", "note") or step.status == "running":
        return ""
    return duration(step.seconds) or "unknown"


def in_tree_order(steps: tuple[Step, ...] | list[Step]) -> list[tuple[Step, int]]:
    """Each step with its depth, children after their parent, whatever order parallel branches ran in."""
    known = {step.id for step in steps}
    children: dict[str | None, list[Step]] = {}
    for step in steps:
        children.setdefault(step.parent_id if step.parent_id in known else None, []).append(step)
    ordered = []
    pending = [(step, 0) for step in reversed(children.get(None, []))]
    while pending:
        step, depth = pending.pop()
        ordered.append((step, depth))
        pending += [(child, depth + 1) for child in reversed(children.get(step.id, []))]
    return ordered
