"""Puts a chat completion together from its chunks, or from one plain body."""

from dataclasses import dataclass, field

from playground.models.finish_reasons import is_cut_off
from playground.models.remote import faults, loose
from playground.models.remote.draft import Draft, distinct_ids, whole
from playground.models.remote.echo import Echo
from playground.models.remote.events import DONE
from playground.models.remote.faults import Fault
from playground.models.remote.loose import Json, mapping, mappings, string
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
        return whole(self.pieces)

    @property
    def finished(self) -> bool:
        text = self.arguments.rstrip()
        return text.endswith("}") and loose.parse(text) is not None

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
        self._fields: Json = {}
        self._answered = False

    def take(self, document: Json) -> bool:
        """Add a document, and say whether it was the last."""
        draft = self._draft
        if document is DONE:
            draft.finish = draft.finish or ("stop" if self._answered else "")
            return True
        choice = next(iter(mappings(document.get("choices"))), {})
        if document.get("error") or document.get("object") == "error":
            raise faults.from_error(document)
        if choice.get("error"):
            raise faults.from_error(choice)
        # Moonshot streams its usage inside the choice, and Groq under a key of its own.
        for holder in (choice, mapping(document.get("x_groq")), document):
            draft.usage = mapping(holder.get("usage")) or draft.usage
        draft.tier = string(document.get("service_tier")) or draft.tier
        if isinstance(choice.get("delta"), dict):
            self._add(choice["delta"])
        elif isinstance(message := choice.get("message"), dict):
            calls = [call | {"index": i} for i, call in enumerate(mappings(message.get("tool_calls")))]
            self._add(message | {"tool_calls": calls})
            draft.finish = draft.finish or "stop"
        elif not (self._answered or document.keys() & {"choices", "usage", "id", "type"}):
            raise Fault("page", faults.from_error(document).said)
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
            whole(self._draft.content),
            tuple(ToolCall(call.name or "unreadable", call.arguments, id) for id, call in calls.items()),
            reasoning=whole(self._draft.reasoning),
            echo=Echo(reasoning_field, self._fields, extras).dump(),
        )

    def _add(self, delta: Json) -> None:
        self._answered = True
        # Some servers send the same text under both names.
        if name := next((name for name in ("reasoning_content", "reasoning") if string(delta.get(name))), ""):
            self._reasoning_field = name
            self._draft.think(delta[name])
        for detail in mappings(delta.get("reasoning_details")):
            self._add_detail(detail)
        if delta.get("extra_content") is not None:
            self._fields["extra_content"] = delta["extra_content"]
        for part in mappings(delta.get("content")):
            thoughts = "".join(string(piece.get("text")) for piece in mappings(part.get("thinking")))
            self._draft.think(thoughts or string(part.get("thinking")))
            self._draft.say(string(part.get("text")))
        self._draft.say(string(delta.get("content")) + string(delta.get("refusal")))
        for fragment in mappings(delta.get("tool_calls")):
            self._add_fragment(fragment)
        if mapping(delta.get("function_call")) and not delta.get("tool_calls"):
            self._add_fragment({"function": delta["function_call"]})

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and its signature holds only for the whole."""
        details: list[Json] = self._fields.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(string(detail.get("type")))
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            text = string(last.get(name)) + string(detail.get(name))
            last |= {key: value for key, value in detail.items() if value} | {name: text}
        else:
            details.append(dict(detail))

    def _add_fragment(self, fragment: Json) -> None:
        function = mapping(fragment.get("function"))
        id, name = string(fragment.get("id")), string(function.get("name"))
        call = self._call_for(loose.count(fragment.get("index")), id, name)
        call.id = call.id or id
        if name != call.name:
            call.name += name
        if call.pieces == ["{}"] and function.get("arguments"):
            call.pieces.clear()  # An empty object opened the call, and the real arguments follow.
        if piece := loose.arguments(function.get("arguments")):
            call.pieces.append(piece)
        if fragment.get("extra_content") is not None:
            (call.repeats if call.repeats and not piece else call).extra = fragment["extra_content"]

    def _call_for(self, index: int | None, id: str, name: str) -> _Call:
        """Servers leave the index out, or give every call the same one, so ids and names count too."""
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
