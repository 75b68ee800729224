"""Runs as the JSON that the command line prints and `playground.run` returns."""

from dataclasses import asdict
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from playground.analysis.runs import workspace
from playground.analysis.turns import turns_of
from playground.formatting import call_text, decision_text, hits_text, marks_text, plan_text
from storage.records import (
    ApprovalDetail,
    Entry,
    LookupDetail,
    Message,
    ModelDetail,
    NoteDetail,
    Plan,
    Run,
    Step,
    ToolDetail,
    Trace,
    UserDetail,
)

_RUN_FIELDS = (
    *("id", "name", "task", "status", "error", "answer", "correct"),
    *("model", "origin", "parent_id", "diverged"),
    *("model_calls", "tool_calls", "input_tokens", "output_tokens", "new_tokens", "estimated", "cost"),
    *("uncounted_calls", "unpriced_calls", "user_tokens", "user_cost"),
    *("seconds", "note", "starred", "provisional", "had_key", "cause"),
    *("score", "score_note", "unclear", "judged_by_model", "judge_tokens", "judge_cost", "labels"),
    "scores",
)


def run_document(run: Run) -> dict[str, Any]:
    created = datetime.fromtimestamp(run.created, UTC).isoformat(timespec="seconds")
    picked = {name: run.spec.get(name) for name in ("expected", "strategy", "memory")}
    picked["also_accepted"] = list(run.spec.get("also_accepted", ()))
    unknown = ["input_tokens", "output_tokens", "new_tokens"] * (not run.counted) + ["seconds"] * (
        not run.timed
    )
    picked |= {"created": created, "source": run.source or None, "incomplete": run.gap or None}
    picked["thread"] = run.thread_id
    picked["partial"] = bool(run.uncounted_calls or (run.cost is not None and run.unpriced_calls))
    return {name: getattr(run, name) for name in _RUN_FIELDS} | picked | dict.fromkeys(unknown)


def trace_document(trace: Trace) -> dict[str, Any]:
    entries = {(entry.conversation, entry.position): entry for entry in trace.entries}
    numbers = {step.id: step.number for step in trace.steps}
    steps = [
        {
            "number": step.number,
            "kind": step.kind,
            "name": step.name,
            "input": _input(step, entries),
            "output": _output(step),
            "error": step.error,
            "status": step.status,
            "parent": numbers.get(step.parent_id or ""),
            "reused": step.reused,
            "seconds": step.seconds,
            "usage": step.usage and asdict(step.usage),
            "note": trace.run.remarks.get(step.number),
            "flags": [asdict(flag) for flag in step.flags],
        }
        for step in trace.steps
    ]
    return run_document(trace.run) | {
        "spec": trace.run.spec,
        "label_origins": {name: asdict(origin) for name, origin in trace.run.label_origins.items()},
        "checks": list(map(asdict, trace.run.checks)),
        "traceback": trace.run.traceback,
        "files": workspace(trace)[0],
        "steps": steps,
        "turns": [
            {"user": turn.user, "steps": [step.number for step in turn.steps], "reply": turn.reply}
            for turn in turns_of(trace)
        ],
        **_program_document(trace),
    }


def _program_document(trace: Trace) -> dict[str, Any]:
    """Return the exit status and the output of an own agent's program."""
    found = dict.fromkeys(("exit_status", "stdout", "stderr") if trace.run.own_agent else ())
    for step in trace.steps[-1:]:
        if isinstance(step.detail, NoteDetail) and (ending := step.detail.exit) and step.output:
            stdout, stderr = ending.streams(step.output.content)
            return {"exit_status": ending.status, "stdout": stdout, "stderr": stderr}
    return found


def _input(step: Step, entries: dict[tuple[str, int], Entry]) -> str | None:
    """Return a step's input. For a model call it is only what followed the last reply.

    Whole prompts would grow with the square of the run.
    """
    match step.detail:
        case ModelDetail(conversation=conversation, sent=sent):
            backwards = (
                entries[conversation, position].message
                for first, last in reversed(sent)
                for position in range(last, first - 1, -1)
            )
            new = list(takewhile(lambda message: message.role in ("user", "tool"), backwards))
            return "\n".join(message.text for message in reversed(new))
        case UserDetail(heard=heard):
            return heard
        case LookupDetail(query):
            return query
        case ToolDetail(arguments) | ApprovalDetail(arguments):
            return arguments
        case Plan(nodes):
            return plan_text(nodes)
        case NoteDetail(marks):
            return marks_text(marks) or None
    return None


def _output(step: Step) -> str | None:
    match step.detail:
        case LookupDetail(_, hits) if hits:
            return hits_text(hits)
        case ApprovalDetail(_, decision):
            return decision_text(decision) or None
    return _text(step.output) if step.output else step.partial or None


def _text(message: Message) -> str:
    return "\n".join(filter(None, [message.content, *map(call_text, message.calls)]))
