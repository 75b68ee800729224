"""Puts a reply together from the events or the plain body of the Chat Completions or Responses API."""

from dataclasses import dataclass, field

from playground.models.finish_reasons import is_cut_off
from playground.models.openai.requests import Echo
from playground.models.remote import errors
from playground.models.remote.errors import Fault
from playground.models.remote.streams import DONE, Draft, arguments_text, distinct_ids, joined
from playground.parsing.loose_json import Record, count, parse, record, records, string
from storage.records import Message, ToolCall


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: object = None
    repeats: "_Call | None" = None
    """The finished call whose name this one began with. It may be a new call, or that one said again."""

    @property
    def arguments(self) -> str:
        return joined(self.pieces)

    @property
    def finished(self) -> bool:
        text = self.arguments.rstrip()
        return text.endswith("}") and parse(text) is not None

    @property
    def said_again(self) -> bool:
        if not self.repeats:
            return False
        return not self.arguments.strip() or bool(self.id and self.arguments == self.repeats.arguments)


class ChatReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._reasoning_field = ""
        self._fields: Record = {}
        self._answered = False

    def take(self, document: Record) -> bool:
        """Add a document, and say whether it was the last."""
        draft = self._draft
        if document is DONE:
            draft.finish = draft.finish or ("stop" if self._answered else "")
            return True
        choice = next(iter(records(document.get("choices"))), {})
        if document.get("error") or document.get("object") == "error":
            raise errors.from_error(document)
        if choice.get("error"):
            raise errors.from_error(choice)
        # Moonshot streams its usage inside the choice, and Groq under a key of its own.
        for holder in (choice, record(document.get("x_groq")), document):
            draft.usage = record(holder.get("usage")) or draft.usage
        draft.tier = string(document.get("service_tier")) or draft.tier
        if isinstance(choice.get("delta"), dict):
            self._add(choice["delta"])
        elif isinstance(message := choice.get("message"), dict):
            calls = [call | {"index": i} for i, call in enumerate(records(message.get("tool_calls")))]
            self._add(message | {"tool_calls": calls})
            draft.finish = draft.finish or "stop"
        elif not (self._answered or document.keys() & {"choices", "usage", "id", "type"}):
            raise Fault("page", errors.from_error(document).said)
        # OpenRouter keeps the provider's own reason apart, and some servers close with a second "stop".
        reason = string(choice.get("finish_reason"))
        reasons = (draft.finish, string(choice.get("native_finish_reason")), reason)
        draft.finish = next(filter(is_cut_off, reasons), reason or draft.finish)
        return False

    def message(self, seed: int) -> Message:
        found = [call for call in self._calls if (call.name or call.arguments) and not call.said_again]
        calls = dict(zip(distinct_ids((call.id for call in found), seed), found, strict=True))
        extras = {id: call.extra for id, call in calls.items() if call.extra is not None}
        # The details hold the same reasoning again, with its signatures.
        reasoning_field = "" if "reasoning_details" in self._fields else self._reasoning_field
        return Message(
            "assistant",
            joined(self._draft.content),
            tuple(ToolCall(call.name or "unreadable", call.arguments, id) for id, call in calls.items()),
            reasoning=joined(self._draft.reasoning),
            echo=Echo(reasoning_field, self._fields, extras).dump(),
        )

    def _add(self, delta: Record) -> None:
        self._answered = True
        # Some servers send the same text under both names.
        if name := next((name for name in ("reasoning_content", "reasoning") if string(delta.get(name))), ""):
            self._reasoning_field = name
            self._draft.think(delta[name])
        for detail in records(delta.get("reasoning_details")):
            self._add_detail(detail)
        if delta.get("extra_content") is not None:
            self._fields["extra_content"] = delta["extra_content"]
        for part in records(delta.get("content")):
            thoughts = "".join(string(piece.get("text")) for piece in records(part.get("thinking")))
            self._draft.think(thoughts or string(part.get("thinking")))
            self._draft.say(string(part.get("text")))
        self._draft.say(string(delta.get("content")) + string(delta.get("refusal")))
        for fragment in records(delta.get("tool_calls")):
            self._add_fragment(fragment)
        if record(delta.get("function_call")) and not delta.get("tool_calls"):
            self._add_fragment({"function": delta["function_call"]})

    def _add_detail(self, detail: Record) -> None:
        """Joins the pieces of an OpenRouter reasoning block, whose signature covers the whole block."""
        details: list[Record] = self._fields.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(string(detail.get("type")))
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            text = string(last.get(name)) + string(detail.get(name))
            last |= {key: value for key, value in detail.items() if value} | {name: text}
        else:
            details.append(dict(detail))

    def _add_fragment(self, fragment: Record) -> None:
        function = record(fragment.get("function"))
        id, name = string(fragment.get("id")), string(function.get("name"))
        call = self._call_for(count(fragment, "index"), id, name)
        call.id = call.id or id
        if name != call.name:
            call.name += name
        if call.pieces == ["{}"] and function.get("arguments"):
            call.pieces.clear()  # An empty object opened the call, and the real arguments follow.
        if piece := arguments_text(function.get("arguments")):
            call.pieces.append(piece)
        if fragment.get("extra_content") is not None:
            (call.repeats if call.repeats and not piece else call).extra = fragment["extra_content"]

    def _call_for(self, index: int | None, id: str, name: str) -> _Call:
        """Finds the call that a fragment continues, or starts a new one.

        Some servers leave the index out or give every call the same one, so ids and names count too.
        """
        if index is not None:
            call = self._by_index.get(index)
        else:
            same_id = (call for call in reversed(self._calls) if id and call.id == id)
            call = next(same_id, self._calls[-1] if self._calls else None)
        if call is None or (name and call.name and id and call.id and id != call.id):
            call = _Call()
        elif name and call.name and call.finished:
            call = _Call(repeats=call if name == call.name else None)
        else:
            return call
        self._calls.append(call)
        if index is not None:
            self._by_index[index] = call
        return call


class ResponsesReader:
    """Reads a Responses API reply. Deltas are only displayed if finished items follow them."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._items: dict[int | None, Record] = {}
        self._done = 0

    def take(self, document: Record) -> bool:
        """Add a document, and say whether it was the last."""
        kind, index = string(document.get("type")), count(document, "output_index")
        delta = string(document.get("delta"))
        if kind == "error" or document.get("error"):
            raise errors.from_error(document)
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._draft.say(delta)
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            self._draft.think(delta)
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._items[index] = record(document.get("item"))
            self._done += kind == "response.output_item.done"
        elif kind == "response.function_call_arguments.delta" and index in self._items:
            self._items[index]["arguments"] = string(self._items[index].get("arguments")) + delta
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end(record(document.get("response")), kind.removeprefix("response."))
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
            calls.append(ToolCall(name, arguments_text(item.get("arguments")), id))
        return Message(
            "assistant",
            self._text("message") or joined(self._draft.content),
            tuple(calls),
            reasoning=self._text("reasoning") or joined(self._draft.reasoning),
            echo=Echo(items=self._to_send_back()).dump(),
        )

    def _end(self, response: Record, status: str) -> None:
        if status == "failed":
            raise errors.from_error(response) if response.get("error") else Fault("server")
        # The items of the "done" events are the ones that OpenAI says to send back.
        output = records(response.get("output"))
        if len(output) > min(self._done, len(self._items)):
            self._items = dict(enumerate(output))
        draft = self._draft
        if not (draft.content or draft.reasoning):
            draft.think(self._text("reasoning"))
            draft.say(self._text("message"))
        reason = string(record(response.get("incomplete_details")).get("reason"))
        draft.finish = reason or (
            status if status != "completed" else string(response.get("status")) or status
        )
        draft.usage, draft.tier = record(response.get("usage")), string(response.get("service_tier"))

    def _of_type(self, kind: str) -> list[Record]:
        return [item for item in self._items.values() if item.get("type") == kind]

    def _text(self, kind: str) -> str:
        return "\n\n".join(filter(None, map(_text_of, self._of_type(kind))))

    def _to_send_back(self) -> list[Record]:
        """Returns the items to echo. The server stores nothing, so reasoning needs its encrypted content."""
        items: list[Record] = []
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


def _text_of(item: Record) -> str:
    summaries = [string(part.get("text")) for part in records(item.get("summary"))]
    parts = (string(part.get("text") or part.get("refusal")) for part in records(item.get("content")))
    return "\n\n".join(filter(None, [*summaries, "".join(parts)]))
