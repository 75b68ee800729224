"""OpenHands' trajectories: events with an `action` or an `observation`, or the SDK's, with a `kind`.

They are a list, or a folder with a file for each event.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from playground.parsing.loose_json import Record, first, record, text_at
from playground.traces.importers.logs import openhands_actions, openhands_sdk
from playground.traces.importers.logs.session import Session
from playground.traces.log_file import LogFile
from playground.traces.records import ImportedTrace

LABEL = "OpenHands"
_HOLDERS = ("history", "trajectory", "events", "items")
_EVENT_FILE = re.compile(r"(\d+)\.json|event[-_](\d+)[-_][\w-]+\.json")


def claims(item: object) -> bool:
    return _is_event(item) or bool(_held_events(item)) or _is_state(item)


def _is_event(item: object) -> bool:
    return openhands_actions.is_event(record(item)) or openhands_sdk.is_event(record(item))


def _is_state(item: object) -> bool:
    """Whether it is the SDK's `base_state.json`, which has the usage of each call."""
    return {"id", "agent", "stats"} <= record(item).keys() and first(item, "agent.llm") is not None


def _held_events(item: object) -> list[object]:
    """Returns the events of a benchmark's record or of an API's response."""
    held = first(item, *_HOLDERS)
    return held if isinstance(held, list) and any(map(_is_event, held[:5])) else []


def main_log(path: PurePath, first: Record) -> PurePath | None:
    """Returns the file that stands for a folder of events: the SDK's state, or else the first event."""
    if path.parent.name == "event_cache":  # It has the same events again, 25 to a file.
        return path.parent.with_name("events") / "0.json"
    if not (named := _EVENT_FILE.fullmatch(path.name)) or path.parent.name != "events":
        return None
    if named[2]:
        return path.parent.parent / "base_state.json"
    return path.with_name("0.json") if int(named[1]) else None


def read(items: Sequence[object], file: LogFile) -> Iterator[ImportedTrace]:
    if any(map(_held_events, items)):
        for item in items:
            if events := _held_events(item):
                yield from _read_events(events, file, record(item))
            else:
                file.skip("record with no events")
    elif len(items) == 1 and _is_state(items[0]):
        yield from _read_events(_joined(file.beside("events/event*.json")), file, record(items[0]))
    elif len(items) == 1 and (named := _EVENT_FILE.fullmatch(file.path.name)):
        if not int(named[1] or named[2]):
            files = file.beside("event*.json" if named[2] else "[0-9]*.json")
            yield from _read_events(_joined({file.path: list(items)} | files), file, {})
    else:
        yield from _read_events(items, file, {})


def _joined(files: dict[PurePath, list[object]]) -> list[object]:
    return [event for events in files.values() for event in events]


def _read_events(items: Sequence[object], file: LogFile, holder: Record) -> list[ImportedTrace]:
    events = []
    for item in items:
        if _is_event(item):
            events.append(record(item))
        else:
            file.skip_unknown(text_at(item, "kind", "type"))
    if not events:
        return []
    session = Session(LABEL, LABEL)
    if openhands_sdk.is_event(events[0]):
        openhands_sdk.read(session, events, record(holder.get("stats")), file)
    else:
        openhands_actions.read(session, events, file)
    task = text_at(holder, "instance_id")
    return session.traces(
        *(text_at(events[0], "id"), text_at(events[0], "timestamp"), task),
        name=task,
        labels={"task_id": task},
    )
