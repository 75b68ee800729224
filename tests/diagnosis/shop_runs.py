"""Imported runs of a small shop's agent, each with the calls that it made and those that its task expects."""

import json

from playground.traces.import_file import import_file
from storage.runs import Query

REFUND = ("refund_order", {"order": "A1", "amount": 20})
WRONG_AMOUNT = ("refund_order", {"order": "A1", "amount": 25})
CANCEL = ("cancel_order", {"order": "A1"})


def record(task, made, expected=(REFUND,), reward=None, said="That is done.", trial=0):
    """A run in tau-bench's format. With no `expected`, only its reward judges it."""
    messages = [
        {"role": "system", "content": "You work for a shop."},
        {"role": "user", "content": f"Case {task}: my order A1 of 20 or 25 dollars came broken."},
    ]
    for number, (name, arguments) in enumerate(made):
        call = {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "name": name, "content": '{"status": "ok"}'},
        ]
    actions = [{"name": name, "kwargs": arguments} for name, arguments in expected or ()]
    return {
        "task_id": task,
        "trial": trial,
        "reward": float(list(made) == list(expected) if reward is None else reward),
        "info": {} if expected is None else {"task": {"actions": actions}},
        "traj": [*messages, {"role": "assistant", "content": said}],
    }


def imported(store, records, **labels):
    """Imports the records, and returns their runs' ids in order."""
    before = set(store.runs.ids(Query()))
    list(import_file(store, "runs.json", json.dumps(records).encode()))
    ids = [id for id in store.runs.ids(Query()) if id not in before]
    assert len(ids) == len(records)
    store.labels.put(ids, labels)
    return ids
