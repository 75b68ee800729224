"""Imports a log, and reads back what each call was sent."""

from playground.analysis.context_map import FATES, context_map
from playground.analysis.turns import turns_of
from playground.traces.import_file import import_file
from playground.traces.import_folder import import_path
from storage.records import from_ranges


def imported(store, log):
    *_, last = import_file(store, "session.jsonl", log.data())
    return store.trace(*last.result.stored)


def imported_folder(store, folder, files):
    """Writes logs or bytes under a folder, imports it, and returns the traces that changed."""
    for name, log in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(log if isinstance(log, bytes) else log.data())
    *_, last = import_path(store, folder)
    return [store.trace(id) for id in last.result.stored]


def calls_of(trace):
    return [step for step in trace.steps if step.kind == "model"]


def last_prompt(trace):
    """The texts that the main agent's last call was sent, without the system prompt."""
    call = [step for step in calls_of(trace) if not step.parent_id][-1].detail
    entries = {entry.position: entry for entry in trace.entries if entry.conversation == call.conversation}
    sent = (entries[position] for position in from_ranges(call.sent))
    return [entry.message.content for entry in sent if entry.part != "system"]


def last_fates(trace):
    found = context_map(trace)
    return {
        row.message.content: FATES[fate] for row, fate in zip(found.rows, found.cells[:, -1], strict=True)
    }


def dialogue(trace):
    return [(turn.user, turn.reply) for turn in turns_of(trace)]


def agents_of(trace):
    """Each model call's agent, and the name of the step that it is under."""
    names = {step.id: step.name for step in trace.steps}
    return [(step.detail.agent, names.get(step.parent_id)) for step in calls_of(trace)]
