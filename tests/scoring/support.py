import json

from playground.traces.import_file import import_file


def call(name, arguments):
    return {"name": name, "arguments": arguments}


def chat(made, turns=("Hello.",), **fields):
    """A saved chat whose last turn makes these calls: a name, arguments and perhaps a result."""
    messages = []
    for turn in turns:
        messages += [{"role": "user", "content": turn}, {"role": "assistant", "content": f"Noted: {turn}"}]
    for at, (name, arguments, *result) in enumerate(made):
        asked = {"id": f"c{at}", "type": "function", "function": call(name, json.dumps(arguments))}
        messages[-1:-1] = [
            {"role": "assistant", "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": f"c{at}", "content": result[0] if result else "ok"},
        ]
    return {"messages": messages, **fields}


def import_chats(store, *chats):
    *_, last = import_file(store, "chats.json", json.dumps(chats).encode())
    return list(map(store.runs.get, last.result.stored))
