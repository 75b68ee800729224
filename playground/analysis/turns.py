"""Splits a run into turns: what the user said, the steps that the agent took about it, and its reply.

Our own runs and sessions' logs store where each turn starts. Of any other run, that is read from its prompts.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from playground.analysis.history import SUMMARY
from playground.formatting import CLIP
from playground.parsing import react
from playground.parsing.messages import awaits_results
from playground.runtime.step_paths import path_order
from playground.runtime.user_messages import read_message
from storage.records import Entry, ModelDetail, Step, Trace

PERSON = re.compile(
    r"(?i)(?:user|human|customer|client|caller|person|admin)(?:[ _-]?(?:proxy|message|\d+))?(?:_?agent)?"
)
"""The names under which a log gives the words of the person whom the agents serve."""
MAX_ASIDE_CHARACTERS = 500
"""Messages in a row are one turn, but a longer one ahead of the last is a document or a worked example."""
PROBE_CHARACTERS = 200
_OUTPUT = re.compile(
    r"\s*(?:observations?\b[ \d]*:|exitcode:|execution result|code output:|"
    r"new terminal output:|current terminal state:|\[file: "
    r"|<(?:returncode|output|observation|tool_re|function_re|system-reminder|environment))",
    re.I,
)
_ENDS_IN_COMMAND = re.compile(r"(?:```|</(?:execute\w*|function|tool_call|command|code)>)\s*$")


@dataclass(frozen=True)
class Turn:
    """A user's message, and all that the agent did about it."""

    user: str
    """It is empty if the agent spoke first."""
    steps: tuple[Step, ...]
    reply: str | None
    said_at: int | None = None
    """The number of the step that holds the user's message, in the few cases where one does."""


class _Start(NamedTuple):
    user: str
    step: int
    """The number of the first model call that read the message, or of the step that holds it."""
    holds: bool = False


def turns_of(trace: Trace) -> list[Turn]:
    """Returns a run's turns, of which there is at least one. Their texts are cut if the trace's are."""
    run = trace.run
    if run.turns:
        return _logged_turns(trace) if run.logged else _stored_turns(trace)
    given = [*run.spec.get("earlier", ()), run.task]
    if run.imported or run.spec.get("options", {}).get("traced"):
        starts = list(_inferred_starts(trace))
    else:
        starts = _matched_starts(trace, given) if len(given) > 1 else []
    if len(starts) < 2 and not any(start.holds for start in starts):
        return [Turn(given[0], trace.steps, run.answer if len(given) == 1 else None)]
    return _split(trace, starts)


def is_message(step: Step) -> bool:
    """Whether the step is a message in an imported chat that no model call of the run wrote."""
    return step.kind == "span" and step.output is not None and step.started is None and not step.parent_id


def _stored_turns(trace: Trace) -> list[Turn]:
    stored = trace.run.turns
    operations = [turn.operation for turn in stored[1:]]
    steps: list[list[Step]] = [[] for _ in stored]
    said_at: dict[int, int] = {}
    for step in trace.steps:
        index = bisect_right(operations, path_order(step.id)[0])
        if step.kind != "user":
            steps[index].append(step)
        elif step.output and (words := read_message(step.output.content)[0]):
            index += bool(steps[index])  # With an own agent, the step comes just ahead of its turn.
            if index < len(stored) and _probe(words) == _probe(stored[index].user):
                said_at[index] = step.number
    replies = [*(turn.answered for turn in stored[1:]), trace.run.answer]
    return [Turn(turn.user, tuple(steps[i]), replies[i], said_at.get(i)) for i, turn in enumerate(stored)]


def _logged_turns(trace: Trace) -> list[Turn]:
    """Shares out the steps of a session's log. A subagent's stay in the turn that started it."""
    stored = trace.run.turns
    firsts = [turn.operation for turn in stored[1:]]
    steps: list[list[Step]] = [[] for _ in stored]
    places: dict[str | None, int] = {}
    for step in trace.steps:
        places[step.id] = places.get(step.parent_id, bisect_right(firsts, step.number))
        steps[places[step.id]].append(step)
    return [Turn(turn.user, tuple(own), _logged_reply(own)) for turn, own in zip(stored, steps, strict=True)]


def _logged_reply(steps: Sequence[Step]) -> str | None:
    """Returns the main agent's last reply, which it may have given through a tool named `finish`."""
    own = [step for step in steps if step.kind in ("model", "tool") and not step.parent_id]
    if own and own[-1].name == "finish" and own[-1].output:
        return own[-1].output.content or None
    return _reply(own, set(), external=True)


def _split(trace: Trace, starts: Sequence[_Start]) -> list[Turn]:
    """Shares the steps among the turns. A span that opens just ahead of a turn's first call belongs to it."""
    by_id = {step.id: step for step in trace.steps}
    by_number = {step.number: step for step in trace.steps}
    firsts: list[int] = []
    for before, start in pairwise(starts):
        first = step = by_number[start.step]
        while (parent := by_id.get(step.parent_id or "")) and (step := parent):
            first = parent if before.step < parent.number < first.number else first
        firsts.append(first.number)
    held = {start.step for start in starts if start.holds}
    steps: list[list[Step]] = [[] for _ in starts]
    for step in trace.steps:
        if step.kind != "other" and step.number not in held:
            steps[bisect_right(firsts, step.number)].append(step)
    inner, turns = inside_tools(trace), []
    for start, own in zip(starts, steps, strict=True):
        ends_own_run = (
            start is starts[-1] and not trace.run.imported and own and trace.run.status == "finished"
        )
        reply = trace.run.answer if ends_own_run else _reply(own, inner, trace.run.external)
        turns.append(Turn(start.user, tuple(own), reply, start.step if start.holds else None))
    return turns


def _reply(steps: Sequence[Step], inner: set[str], external: bool) -> str | None:
    last = next((s.output for s in reversed(steps) if s.kind == "model" and s.id not in inner), None)
    if last is None or awaits_results(last) or not last.content.strip():
        return None
    return (None if external else react.outline(last.content).answer) or last.content


def inside_tools(trace: Trace) -> set[str]:
    """Returns the ids of the steps inside tool calls."""
    found: set[str] = set()
    children = defaultdict(list)
    for step in trace.steps:
        children[step.parent_id].append(step.id)
    pending = [id for step in trace.steps if step.kind == "tool" for id in children[step.id]]
    while pending:
        if (id := pending.pop()) not in found:
            found.add(id)
            pending += children[id]
    return found


def _news(trace: Trace) -> Iterator[tuple[Step, list[Entry], list[Entry]]]:
    """Yields each model call outside the tools, with the history that it had before and what is new in it."""
    histories: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(trace.entries, key=lambda entry: entry.position):
        if entry.position >= 0:
            histories[entry.conversation].append(entry)
    seen: Counter[str] = Counter()
    inner = inside_tools(trace)
    for step in trace.steps:
        if isinstance(call := step.detail, ModelDetail) and call.offered and step.id not in inner:
            history, old = histories[call.conversation], seen[call.conversation]
            seen[call.conversation] = max(old, call.offered[-1][1] + 1)
            yield step, history[max(old - 2, 0) : old], history[old : seen[call.conversation]]


def _last_words(entries: list[Entry]) -> list[Entry]:
    """Returns the messages in the user's role that follow the last reply, and are no tool's result."""
    start = max((i + 1 for i, entry in enumerate(entries) if entry.message.role == "assistant"), default=0)
    return [
        entry
        for entry in entries[start:]
        if entry.message.role == "user" and entry.part in ("task", "history") and entry.step is None
    ]


def _probe(text: str) -> str:
    return " ".join(text[:CLIP].split())[:PROBE_CHARACTERS]


def _matched_starts(trace: Trace, given: Sequence[str]) -> list[_Start]:
    """Finds the calls that first read each of the turns which the run was given."""
    starts: list[_Start] = []
    answered = True
    for step, _, new in _news(trace):
        if len(starts) < len(given):
            text = given[len(starts)]
            asked = [entry for entry in _last_words(new) if trace.run.external or entry.part == "task"]
            if not starts or (answered and any(_holds(entry.message.content, text) for entry in asked)):
                starts.append(_Start(text, step.number))
        answered = not (step.output and step.output.calls)
    return starts


def _holds(message: str, text: str) -> bool:
    return _probe(text) in " ".join(message.split())


def _inferred_starts(trace: Trace) -> Iterator[_Start]:
    """Tells the user's messages from all else that frameworks send in the user's role."""
    news = {step.number: (old, new) for step, old, new in _news(trace)}
    by_commands = _acts_by_commands(trace)
    users_chats: set[str] = set()
    """The conversations that the user takes part in, unlike a sub-agent's or a guardrail's."""
    made: set[str] = set()
    """What the steps so far have said, which one agent may be handed as another's user."""
    last, reply = "", None
    for step in trace.steps:
        if is_message(step) and step.output and PERSON.fullmatch(step.name):
            if not (last and _is_output(step.output.content, reply, by_commands)):
                last = step.output.content
                yield _Start(last, step.number, holds=True)
        elif step.number in news and isinstance(step.detail, ModelDetail):
            (old, new), chat = news[step.number], step.detail.conversation
            texts = [entry.message.content for entry in _last_words(new) if old or entry.part == "task"]
            texts = [text for text in texts if text.strip() and _probe(text) not in made]
            if chat not in users_chats and (not last or _takes_over(new, last)):
                users_chats.add(chat)
                texts = [text for text in texts if _probe(text) != _probe(last)]
            if last:
                texts = [text for text in texts if not _is_output(text, reply, by_commands)]
                # Frameworks add words of their own after a result. In a saved chat, it is an interruption.
                unanswered = reply and reply.output and awaits_results(reply.output) and step.started
                texts = [] if unanswered or chat not in users_chats else texts
            if texts:
                last = texts[-1]
                yield _Start(_joined([*_asides(new, last), last] if not old else texts), step.number)
            elif not last and not made and not step.started:
                yield _Start("", step.number)
            reply = step if chat in users_chats else reply
        if step.output and (step.kind == "model" or is_message(step)):
            made.add(_probe(step.output.content))


def _asides(opening: list[Entry], task: str) -> list[str]:
    """Returns what the user said just ahead of a conversation's task."""
    texts = [entry.message.content for entry in _last_words(opening)]
    return texts[: texts.index(task)]


def _joined(texts: list[str]) -> str:
    *before, last = texts
    kept = (
        text for text in before if len(text) <= MAX_ASIDE_CHARACTERS and not text.lstrip().startswith("<")
    )
    return "\n\n".join([*kept, last])


def _takes_over(opening: list[Entry], last: str) -> bool:
    """Whether a new conversation goes on from the user's last words, as after a hand-over."""
    said = (entry.message for entry in opening if entry.message.role == "user")
    return any(_probe(message.content) == _probe(last) for message in said)


def _is_output(text: str, reply: Step | None, by_commands: bool) -> bool:
    """Whether a message in the user's role is the result of a plain-text action, or a memory's summary."""
    said = reply.output.content if reply and reply.output else ""
    acted = re.search(r"(?mi)^\W*action\W*:", said) and react.outline(said).answer is None
    restarts = SUMMARY.search(text[:120]) and re.search(
        r"(?i)\b(?:previous|earlier|so far)\b.*[:\n]", text[:300]
    )
    return bool(by_commands or acted or restarts or _OUTPUT.match(text))


def _acts_by_commands(trace: Trace) -> bool:
    """Whether nearly every reply ends in a command, whose output then comes back, as in SWE-agent."""
    replies = [step.output for step in trace.steps if step.kind == "model" and step.output]
    whole = [reply.content for reply in replies if len(reply.content) != CLIP]  # A cut text has lost its end.
    commands = sum(bool(_ENDS_IN_COMMAND.search(text[-40:])) for text in whole)
    told = any(
        e.part == "system" and re.search(r"(?i)\b(?:command|shell|bash|terminal)", e.message.content)
        for e in trace.entries
    )
    return told and commands >= max(2, 0.8 * len(whole))
