"""One step in full. Long texts come folded, and the page asks for the rest a piece at a time."""

import json
from dataclasses import asdict

from playground.analysis import prompt, wording
from playground.analysis.timeline import waiting_steps
from playground.exchange.originals import original_text
from playground.models.catalogue import message_text, raw_request, tools_text
from playground.runtime.state import FILE
from playground.runtime.totals import Totals
from playground.ui.views import View
from playground.ui.views.seen import folded_text, stored_prompt_view, tools_of
from storage import Store, StoreError
from storage.records import (
    ApprovalDetail,
    LookupDetail,
    Message,
    ModelDetail,
    NoteDetail,
    OtherDetail,
    Plan,
    SpanDetail,
    Step,
    ToolDetail,
    storable,
)

OWN_CHARACTERS = 4000
PIECE_CHARACTERS = 50_000
_KINDS = {
    "model": "model call",
    "tool": "tool call",
    "span": "branch",
    "lookup": "look-up",
    "other": "other span",
}


def detail_view(store: Store, run_id: str, number: int, whole: bool = False) -> View:
    step = _step(store, run_id, number)
    view = own_view(step, step.status == "running" and number in _awaiting_person(store, run_id))
    if store.originals.has(run_id, step.id):
        view["original"] = True
    if isinstance(detail := step.detail, ModelDetail) and detail.sent:
        view |= stored_prompt_view(store, run_id, step, detail, whole)
    return view


def _awaiting_person(store: Store, run_id: str) -> set[int]:
    run = store.runs.read(run_id)
    return waiting_steps(run, store.steps.all(run.id, wording.CLIP)) if run.question else set()


def own_view(step: Step, waiting: bool = False) -> View:
    """All but its prompt. `waiting` says that the step waits for a person."""
    texts = own_texts(step)
    view: View = {
        "number": step.number,
        "kind": step.kind,
        "title": f"Step {step.number} · {_KINDS.get(step.kind, step.kind)}",
        "facts": "waiting for you" if waiting else _facts(step),
        "waiting": "" if texts or step.status != "running" else _waiting(step),
        "flags": [flag.message for flag in step.flags],
        "blocks": [
            {"title": title} | folded_text(text, OWN_CHARACTERS, title) for title, text in texts.items()
        ],
    }
    if isinstance(step.detail, LookupDetail):
        view["hits"] = [asdict(hit) for hit in step.detail.hits]
    return view


def _waiting(step: Step) -> str:
    if isinstance(step.detail, ModelDetail) and step.detail.wire and step.detail.wire.api == "local":
        return "The model is reading. A prompt that is new to it can take a minute or more on a slow CPU."
    sent = isinstance(step.detail, ModelDetail) and step.detail.wire
    return "Waiting for the reply…" if sent else "Not sent yet."


def text_piece(store: Store, run_id: str, number: int, source: str, offset: int) -> View:
    """More of a text. `source` is a block's title, a message's position, "tools", "raw" or "original"."""
    step = _step(store, run_id, number)
    text = own_texts(step).get(source)
    if source == "original" and (original := store.originals.get(run_id, step.id)):
        text = original_text(store.runs.read(run_id), original)
    if text is None and isinstance(detail := step.detail, ModelDetail):
        entries = store.steps.entries(run_id, None, detail.conversation)
        if source == "raw" and detail.wire:
            body = raw_request(detail.wire, prompt.request(detail, entries, tools_of(store, detail)))
            text = json.dumps(body, indent=2, ensure_ascii=False)
        elif source == "tools":
            text = tools_text(detail.wire, tools_of(store, detail))
        else:
            text = next(
                (message_text(detail.wire, e.message) for e in entries if str(e.position) == source), None
            )
    if text is None:
        raise StoreError(f"Step {number} has no text {source!r}.")
    end = offset + PIECE_CHARACTERS
    return {
        "text": text[offset:end],
        "source": source,
        "next": end if end < len(text) else None,
        "length": len(text),
    }


def _step(store: Store, run_id: str, number: int) -> Step:
    if not (step := store.steps.get(run_id, number)):
        raise StoreError(f"Run {run_id} has no step {number}.")
    return step


def own_texts(step: Step) -> dict[str, str]:
    output = step.output or Message("assistant", step.partial)
    match step.detail:
        case ModelDetail():
            texts = {"Error": step.error, "Reasoning": output.reasoning, "Reply": message_text(None, output)}
        case ToolDetail(arguments, untrusted):
            result = "Result, from outside and marked as data" if untrusted else "Result"
            texts = {
                f"Arguments for {step.name}": _arguments(arguments),
                "Error" if step.error else result: output.content or step.error,
            }
        case LookupDetail(query):
            texts = {"Compared with": query, "Error": step.error}
        case ApprovalDetail(arguments, decision):
            texts = {
                f"Arguments for {step.name}": _arguments(arguments),
                "Decision": wording.decision_text(decision),
            }
        case SpanDetail(card=card):
            texts = {
                "Work": "\n".join(filter(None, [step.name, card.text if card else ""])),
                "Result": output.content,
                "Error": step.error,
            }
        case NoteDetail(marks, changes=changes):
            texts = {
                "Note": step.name,
                "Result": output.content,
                "On the picture": wording.marks_text(marks),
                "Files changed": "\n".join(key.removeprefix(FILE) for key in changes if key.startswith(FILE)),
            }
        case OtherDetail():
            texts = {"Name": step.name, "Error": step.error}
        case Plan(nodes, reason):
            texts = {"Why it was revised": reason, "Subtasks": wording.plan_text(nodes)}
    return {title: text for title, text in texts.items() if text}


def _arguments(text: str) -> str:
    """One to a line, with text as text: code is hard to read inside a JSON string."""
    try:
        pairs = json.loads(text).items()
    except (ValueError, AttributeError, RecursionError):
        return text
    lines = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in pairs
    )
    return storable("\n".join(lines)) or text


def _facts(step: Step) -> str:
    facts = []
    if usage := step.usage:
        about = "≈" * usage.estimated
        parts = {"cached": usage.cached_tokens, "written to the cache": usage.cache_write_tokens}
        cache = ", ".join(f"{count:,} {name}" for name, count in parts.items() if count)
        facts += [
            f"{about}{usage.input_tokens:,} in" + f" ({cache})" * bool(cache),
            f"{about}{usage.output_tokens:,} out"
            + (f" ({usage.reasoning_tokens:,} reasoning)" if usage.reasoning_tokens else ""),
            wording.cost_total(Totals.of([step])) if usage.cost else "",
        ]
    waited = f"of which {wording.duration(step.waited)} waiting" * (step.waited >= 0.1)
    facts += [
        wording.duration(step.seconds) or "time unknown" * (wording.step_time(step) == "unknown"),
        waited,
        step.status * (step.status != "done"),
        "reused" * step.reused,
        step.detail.model if isinstance(step.detail, ModelDetail) and step.detail.agent is not None else "",
    ]
    return " · ".join(filter(None, facts))
