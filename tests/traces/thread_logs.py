"""One conversation of three turns, as traces that share an id and as a log of its requests."""

import json

from playground.traces.import_file import import_file
from storage.records import Message, ToolCall
from tests.traces.support import llm_span, request_of

TURNS = ["I need to move my check-up.", "It is B7, to Friday.", "Text me too."]


def messages(day="Friday"):
    def call(name, result, **arguments):
        asked = Message("assistant", "", (ToolCall(name, json.dumps(arguments), name),))
        return asked, Message("tool", result, call_id=name)

    first, second, third = (Message("user", text) for text in TURNS)
    return [
        *(Message("system", "You book a dentist."), first, Message("assistant", "Which booking?"), second),
        *call("move_booking", "Moved", id="B7", day=day),
        *(Message("assistant", f"Moved to {day}."), third),
        *call("send_sms", "ok", to="me"),
        Message("assistant", "Sent."),
    ]


def import_traces(store, thread, day="Friday", turns=(1, 2, 3), first_id=0):
    """Imports a trace for each of these turns, and returns the ids of the thread's runs."""
    said = messages(day)
    for turn in turns:
        spans = [
            llm_span(at, said[:at], reply, 30 * at, extra={"session.id": thread}, trace=first_id + turn)
            for at, reply in enumerate(said)
            if reply.role == "assistant" and sum(one.role == "user" for one in said[:at]) == turn
        ]
        list(import_file(store, "spans.pb", request_of(*spans).SerializeToString()))
    return store.runs.threads()[thread]


def import_requests(store, thread, day="Friday"):
    """Imports a record for each model call, which holds all the messages before it too."""
    said = list(map(_as_json, messages(day)))
    records = [
        {
            "request": {"messages": said[:at], "metadata": {"session_id": thread}},
            "response": {"created": 1700000000 + at, "choices": [{"message": reply}]},
        }
        for at, reply in enumerate(said)
        if reply["role"] == "assistant"
    ]
    list(import_file(store, "requests.json", json.dumps(records).encode()))
    return store.runs.threads()[thread]


def _as_json(message):
    calls = [
        {"id": one.id, "function": {"name": one.name, "arguments": one.arguments}} for one in message.calls
    ]
    fields = {"role": message.role, "content": message.content, "tool_call_id": message.call_id}
    return {name: value for name, value in (fields | {"tool_calls": calls}).items() if value}
