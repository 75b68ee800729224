"""Follows an agent's to-do list through the calls of its to-do tools, and gives each state as a plan."""

import re
from dataclasses import dataclass, replace

from playground.formatting import one_line, plural
from playground.parsing.loose_json import Record, as_text, first, parsed, record, records, text_at
from storage.records import Node, Plan
from storage.records.steps import Progress

MAX_ITEMS = 100
_LISTS = {"TodoWrite": "todos", "write_todos": "todos", "update_plan": "plan", "task_tracker": "task_list"}
"""The tools that write the whole list, and the argument that holds it."""
_PROGRESS: dict[str, Progress] = {
    "in_progress": "running",
    **dict.fromkeys(("completed", "done"), "done"),
    **dict.fromkeys(("cancelled", "canceled"), "skipped"),
}
_CREATED = re.compile(r"Task #(\S+) created")


@dataclass(frozen=True)
class _Item:
    text: str
    progress: Progress = "waiting"
    needs: tuple[str, ...] = ()


class TodoList:
    """One agent's to-do list."""

    def __init__(self) -> None:
        self._items: dict[str, _Item] = {}

    def after_call(self, tool: str, arguments: str, result: str) -> Plan | None:
        """Returns the plan that a successful call left, or None if the call did not change the list."""
        if tool in _LISTS:
            given = record(parsed(arguments))
            items = _whole_list(given, _LISTS[tool]) if given.get("command") != "view" else None
        elif tool in ("TaskCreate", "TaskUpdate"):
            given = record(parsed(arguments))
            items = self._created(given, result) if tool == "TaskCreate" else self._updated(given)
        else:
            return None
        if items is None or items == self._items:
            return None
        before, self._items = self._items, dict(list(items.items())[-MAX_ITEMS:])
        if not items:
            return None
        nodes = (
            Node(id, item.text, tuple(need for need in item.needs if need in self._items))
            for id, item in self._items.items()
        )
        reason = text_at(given, "explanation") or _describe_change(before, self._items)
        return Plan(tuple(nodes), reason, {id: item.progress for id, item in self._items.items()})

    def _created(self, given: Record, result: str) -> dict[str, _Item] | None:
        if not (created := _CREATED.search(result)):
            return None
        # Claude Code clears a list once all of it is done.
        finished = all(item.progress == "done" for item in self._items.values())
        return ({} if finished else self._items) | {created[1]: _Item(text_at(given, "subject"))}

    def _updated(self, given: Record) -> dict[str, _Item] | None:
        items, status = dict(self._items), text_at(given, "status")
        if (id := text_at(given, "taskId")) not in items:
            return None
        if status == "deleted":
            return {other: item for other, item in items.items() if other != id}
        progress = _PROGRESS.get(status, "waiting") if status else items[id].progress
        items[id] = _Item(text_at(given, "subject") or items[id].text, progress, items[id].needs)
        waits = [(id, other) for other in _ids(given, "addBlockedBy")]
        for later, earlier in (*waits, *((other, id) for other in _ids(given, "addBlocks"))):
            if later in items and earlier in items and not _waits_for(items, earlier, later):
                items[later] = replace(items[later], needs=tuple(sorted({*items[later].needs, earlier})))
        return items


def _whole_list(given: Record, key: str) -> dict[str, _Item] | None:
    """Reads a list in which each item follows the one before."""
    if not isinstance(listed := parsed(given.get(key)), list):
        return None
    return {
        str(place): _Item(
            text_at(item, "content", "step", "description", "title"),
            _PROGRESS.get(text_at(item, "status"), "waiting"),
            (str(place - 1),) * (place > 1),
        )
        for place, item in enumerate(records(listed), 1)
    }


def _ids(given: Record, key: str) -> list[str]:
    return list(map(as_text, listed)) if isinstance(listed := first(given, key), list) else []


def _waits_for(items: dict[str, _Item], id: str, other: str) -> bool:
    """Whether an item is the other or waits for it. A plan with a cycle could not be drawn."""
    reached, pending = set[str](), [id]
    while pending:
        if (next_id := pending.pop()) not in reached and next_id in items:
            reached.add(next_id)
            pending += items[next_id].needs
    return other in reached


def _describe_change(before: dict[str, _Item], after: dict[str, _Item]) -> str:
    """Says what changed. It is empty for a new list, which shares no item with the one before."""
    old, new = ({item.text: item.progress for item in items.values()} for items in (before, after))
    if old.keys().isdisjoint(new):
        return ""
    verbs = {"done": "Finished", "running": "Began", "skipped": "Cancelled", "waiting": "Put back"}
    changes = {
        "Added": [text for text in new if text not in old],
        "Removed": [text for text in old if text not in new],
    }
    for progress, verb in verbs.items():
        changes[verb] = [text for text in new if old.get(text, "waiting") != new[text] == progress]
    said = (f"{verb} {_named(texts)}." for verb, texts in changes.items() if texts)
    return " ".join(said) or "Changed the order."


def _named(texts: list[str]) -> str:
    return f"“{one_line(texts[0], 80)}”" if len(texts) == 1 else plural(len(texts), "subtask")
