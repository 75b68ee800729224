"""What the dialogs for a fork, a resumption and an opinion start with."""

from typing import Any

from playground.analysis.ending import ending
from playground.learn.exams import trained_models
from playground.models.local.weights import BUILT_IN
from playground.service import continuing, edits, plan_edits, resending
from playground.service.imported_tools import tools_for
from playground.service.registry import MEMORIES
from playground.ui.views import View
from storage import Store
from storage.records import Entry, ModelDetail, ToolDetail, Trace

MOST_MESSAGES, MOST_CHARACTERS = 60, 100_000
"""Of those sent and of those left out, the last so many are offered."""


def editor_view(store: Store, trace: Trace, number: int, *chosen: dict[str, Any]) -> View:
    """`chosen` are the specs of models to offer ahead of those of other runs."""
    if trace.run.imported:
        step, call = resending.call_for(trace, number)
        tools, inferred = tools_for(trace, step)
        return {
            "number": step.number,
            "temperature": call.sampling.temperature,
            "messages": _prompt(trace, call),
            "tools": [tool.name for tool in tools],
            "inferred": inferred,
            "models": model_choices(store, *chosen),
        }
    step = edits.step_of(trace, number)
    spec = edits.in_force(trace.run.spec, trace.run.forks, step.id)
    fields = {"plan": plan_edits.as_lines(trace, step)}
    messages: list[View] = []
    if isinstance(detail := step.detail, ToolDetail):
        fields |= {"output": step.output.content if step.output else "", "arguments": detail.arguments}
    if isinstance(detail, ModelDetail):
        if fields["plan"] is None:
            fields["output"] = edits.reply_text(step.output) if step.output else step.partial
        messages = _prompt(trace, detail)
    return {
        "kind": step.kind,
        # One that is too long to edit can still be replaced.
        "fields": {
            name: text * (len(text) <= MOST_CHARACTERS) for name, text in fields.items() if text is not None
        },
        "messages": messages,
        "memory": spec["memory"],
        "memories": {name: m.label for name, m in MEMORIES.items() if not m.tools or name == spec["memory"]},
        "budget": spec["budget"],
        "models": model_choices(store, spec, *chosen),
    }


def resume_view(store: Store, trace: Trace) -> View:
    run = trace.run
    limits = {name: limit for name, limit in continuing.suggested_limits(run).items() if limit}
    return {
        "resumption": store.runs.resumption(run.id),
        "limits": limits,
        "resamples": ending(trace) == "agent",
        "remote": not run.spec["model"].startswith(("local:", "script:")),
    }


def model_choices(store: Store, *chosen: dict[str, Any] | None) -> list[View]:
    """The models of these specs, then those of all runs, then the built-in and fine-tuned ones."""
    first = [(spec["model"], spec.get("base_url")) for spec in chosen if spec]
    used = [pair for pair in store.runs.models() if not pair[0].startswith("script:")]
    at_hand = {f"local:{hub_id}": f"Built-in · {label}" for hub_id, (label, _) in BUILT_IN.items()}
    at_hand |= trained_models(store)
    pairs = dict.fromkeys([*first, *used, *((name, None) for name in at_hand)])
    return [
        {"model": name, "base_url": url, "label": at_hand.get(name, f"{name} at {url}" if url else name)}
        for name, url in pairs
    ]


def _prompt(trace: Trace, detail: ModelDetail) -> list[View]:
    seen = [pair for pair in edits.prompt_of(trace, detail) if pair[0].part != "example"]
    messages = []
    for wanted in (False, True):
        entries = [entry for entry, sent in seen if sent == wanted]
        messages += [_message(e, wanted) for e in (*entries[:2], *entries[2:][-MOST_MESSAGES:])]
    return messages


def _message(entry: Entry, sent: bool) -> View:
    message = entry.message
    text = message.content if sent else edits.reply_text(message)[:300]
    return {
        "position": entry.position,
        "sent": sent,
        "label": entry.part if entry.part in ("task", "summary", "memory") else message.tool or message.role,
        "step": entry.step,
        "text": text if len(text) <= MOST_CHARACTERS else None,
    }
