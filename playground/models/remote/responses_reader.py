"""Puts a reply from the Responses API together from its events, or from one plain body."""

from playground.models.remote import faults, loose
from playground.models.remote.draft import Draft, distinct_ids, whole
from playground.models.remote.echo import Echo
from playground.models.remote.events import DONE
from playground.models.remote.faults import Fault
from playground.models.remote.loose import Json, mapping, mappings, string
from storage.records import Message, ToolCall


class ResponsesReader:
    """Deltas are for watching. The message is made from the finished items, where the server sends them."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._items: dict[int | None, Json] = {}
        self._done = 0

    def take(self, document: Json) -> bool:
        """Add a document, and say whether it was the last."""
        kind, index = string(document.get("type")), loose.count(document.get("output_index"))
        delta = string(document.get("delta"))
        if kind == "error" or document.get("error"):
            raise faults.from_error(document)
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._draft.say(delta)
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            self._draft.think(delta)
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._items[index] = mapping(document.get("item"))
            self._done += kind == "response.output_item.done"
        elif kind == "response.function_call_arguments.delta" and index in self._items:
            self._items[index]["arguments"] = string(self._items[index].get("arguments")) + delta
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end(mapping(document.get("response")), kind.removeprefix("response."))
        elif not kind and "output" in document:
            self._end(document, string(document.get("status")) or "completed")
        return document is DONE or bool(self._draft.finish)

    def message(self, seed: int) -> Message:
        found = self._of_type("function_call")
        ids = distinct_ids((string(item.get("call_id")) for item in found), seed)
        calls = []
        for item, id in zip(found, ids, strict=True):
            item["call_id"] = id
            name = string(item.get("name")) or "unreadable"
            calls.append(ToolCall(name, loose.arguments(item.get("arguments")), id))
        return Message(
            "assistant",
            self._text("message") or whole(self._draft.content),
            tuple(calls),
            reasoning=self._text("reasoning") or whole(self._draft.reasoning),
            echo=Echo(items=self._to_send_back()).dump(),
        )

    def _end(self, response: Json, status: str) -> None:
        if status == "failed":
            raise faults.from_error(response) if response.get("error") else Fault("server")
        # The items of the "done" events are the ones that OpenAI says to send back.
        output = mappings(response.get("output"))
        if len(output) > min(self._done, len(self._items)):
            self._items = dict(enumerate(output))
        draft = self._draft
        if not (draft.content or draft.reasoning):
            draft.think(self._text("reasoning"))
            draft.say(self._text("message"))
        reason = string(mapping(response.get("incomplete_details")).get("reason"))
        draft.finish = reason or (
            status if status != "completed" else string(response.get("status")) or status
        )
        draft.usage, draft.tier = mapping(response.get("usage")), string(response.get("service_tier"))

    def _of_type(self, kind: str) -> list[Json]:
        return [item for item in self._items.values() if item.get("type") == kind]

    def _text(self, kind: str) -> str:
        return "\n\n".join(filter(None, map(_text_of, self._of_type(kind))))

    def _to_send_back(self) -> list[Json]:
        """Nothing is stored at the server, so reasoning can go back only with its encrypted content."""
        items: list[Json] = []
        for item in self._items.values():
            if item.get("type") == "reasoning":
                if not item.get("encrypted_content"):
                    return []  # The ids of the other items would refer to reasoning that is not there.
                items.append({name: value for name, value in item.items() if name != "status"})
            elif item.get("type") == "function_call" and item.get("id"):
                items.append({name: item[name] for name in ("type", "id", "call_id")})
            elif item.get("type") == "message" and item.get("id") and (text := _text_of(item)):
                kept = {name: item[name] for name in ("type", "id", "phase") if item.get(name)}
                items.append(kept | {"length": len(text)})
        return items if any(item["type"] == "reasoning" or "phase" in item for item in items) else []


def _text_of(item: Json) -> str:
    summaries = [string(part.get("text")) for part in mappings(item.get("summary"))]
    parts = (string(part.get("text") or part.get("refusal")) for part in mappings(item.get("content")))
    return "\n\n".join(filter(None, [*summaries, "".join(parts)]))
