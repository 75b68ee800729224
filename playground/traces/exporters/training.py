"""Exports runs as training data in JSON Lines: conversations to imitate, and preference pairs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from playground.analysis.attempts import Attempt, Dialogue, Pair, attempt_of, preference_pairs
from playground.errors import UsageError
from playground.models.openai import requests
from playground.runtime.model import Request
from playground.service.specs import read_spec
from storage import Store
from storage.records import Run, Sampling, digest

Json = dict[str, Any]
NO_PAIRS = (
    "These runs give no pair. A pair is two runs of one task: a right and a wrong one, or two between which "
    "you chose on Compare. Their models must have given different replies to the same prompt."
)


def runs_to_imitate(store: Store, run_ids: Sequence[str]) -> list[str]:
    """Returns the right runs. If none of the runs was judged or meant to be, returns those that finished."""
    runs = [store.runs.get(run_id) for run_id in run_ids]
    judged = any(map(_is_judged, runs))
    if kept := [run.id for run in runs if run.correct or (not judged and run.status == "finished")]:
        return kept
    raise UsageError(
        f"None of these runs {'is right' if judged else 'has finished'}, so there is nothing to imitate. "
        "Mark those that are right, or choose the format sft-all to write them all."
    )


def left_out(kept: int, chosen: int) -> str:
    """Says how many runs the format sft leaves out. Empty if it takes them all."""
    return f"Left out {chosen - kept:,} of {chosen:,} runs that are not known to be right." * (kept < chosen)


def _is_judged(run: Run) -> bool:
    return run.correct is not None or read_spec(run.spec).scored


def sft(store: Store, run_ids: Sequence[str]) -> bytes:
    return write_sft(_attempts(store, run_ids))


def trl_pairs(store: Store, run_ids: Sequence[str]) -> bytes:
    return write_trl_pairs(preference_pairs(_attempts(store, run_ids), store.preferences.all()))


def openai_pairs(store: Store, run_ids: Sequence[str]) -> bytes:
    return write_openai_pairs(preference_pairs(_attempts(store, run_ids), store.preferences.all()))


def write_sft(attempts: Iterable[Attempt]) -> bytes:
    """Writes OpenAI's chat format, which TRL reads too. A reply that is not the model's own has weight 0."""
    lines = []
    for dialogue in (one for attempt in attempts for one in attempt.dialogues):
        messages, tools = _as_sent(dialogue)
        for index, message in enumerate(messages):
            if message["role"] == "assistant" and index not in dialogue.own:
                message["weight"] = 0
        lines.append({"messages": messages} | tools)
    return _to_jsonl(lines, "These runs hold no reply of a model to learn from.")


def write_trl_pairs(pairs: Iterable[Pair]) -> bytes:
    """Writes preference pairs for TRL, which wants a call's arguments as an object."""
    lines = []
    for prompt, chosen, rejected, tools in _diverging_pairs(pairs):
        for message in (*prompt, *chosen, *rejected):
            message["content"] = message["content"] or ""
            for call in message.get("tool_calls", ()):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        lines.append({"prompt": prompt, "chosen": chosen, "rejected": rejected} | tools)
    return _to_jsonl(lines, NO_PAIRS)


def write_openai_pairs(pairs: Iterable[Pair]) -> bytes:
    """Writes preference pairs for OpenAI, which takes one reply a side: the first at which the runs
    differ.
    """
    lines = [
        {
            "input": {"messages": prompt} | tools,
            "preferred_output": chosen[:1],
            "non_preferred_output": rejected[:1],
        }
        for prompt, chosen, rejected, tools in _diverging_pairs(pairs)
    ]
    return _to_jsonl(lines, NO_PAIRS)


class _Reply(NamedTuple):
    """One of a model's own replies, in the conversation that it was given."""

    messages: list[Json]
    place: int
    tools: Json


def _diverging_pairs(pairs: Iterable[Pair]) -> Iterator[tuple[list[Json], list[Json], list[Json], Json]]:
    """For each pair, the first prompt to which its runs gave different replies, and how each goes on.

    Runs that never saw the same prompt, as their instructions differ, are compared from the task on, and
    both get the better one's instructions. A reply is never put after a history that it did not follow.
    """
    for pair in pairs:
        good, bad = _replies(pair.better, False), _replies(pair.worse, False)
        if not good.keys() & bad.keys():
            good, bad = _replies(pair.better, True), _replies(pair.worse, True)
        for prompt, ours in good.items():
            said = [_comparable(reply.messages[reply.place]) for reply in ours]
            if others := [
                one for one in bad.get(prompt, ()) if _comparable(one.messages[one.place]) not in said
            ]:
                (chosen, place, tools), (rejected, start, more_tools) = ours[0], others[0]
                yield chosen[:place], chosen[place:], rejected[start:], tools or more_tools
                break


def _replies(attempt: Attempt, from_task: bool) -> dict[str, list[_Reply]]:
    """Returns an attempt's own replies in order, by the digest of the prompt that each answered."""
    found: dict[str, list[_Reply]] = {}
    for dialogue in attempt.dialogues:
        messages, tools = _as_sent(dialogue)
        first, own = max(dialogue.task_at - 1, 0) if from_task else 0, set(dialogue.own)
        prompt = "" if from_task else digest(tools)
        for place in range(first, len(messages)):
            if place in own:
                found.setdefault(prompt, []).append(_Reply(messages, place, tools))
            prompt = digest(prompt, _comparable(messages[place]))
    return found


def _comparable(message: Json) -> object:
    """Returns a message without the ids of its calls, which differ from run to run."""
    return message["role"], message["content"], [call["function"] for call in message.get("tool_calls", ())]


def _attempts(store: Store, run_ids: Sequence[str]) -> list[Attempt]:
    return [attempt_of(store.trace(run_id)) for run_id in run_ids]


def _as_sent(dialogue: Dialogue) -> tuple[list[Json], Json]:
    form = requests.make_wire("chat", "", [requests.Change.NO_ECHO])
    body = requests.body(form, Request(dialogue.messages, dialogue.tools, Sampling()))
    return body["messages"], {"tools": body["tools"]} if dialogue.tools else {}


def _to_jsonl(lines: Iterable[Json], if_none: str) -> bytes:
    if not (text := "".join(f"{json.dumps(line)}\n" for line in lines)):
        raise UsageError(if_none)
    return text.encode()
