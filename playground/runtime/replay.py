"""Matches a run's steps with a stored run, for a replay, a fork, a resumption or a follow-up.

A step's hash is that of the request as it was made. A rerun builds its requests from the stored texts,
so where those lack a secret the hashes differ, and the texts are compared instead.
"""

import time
from collections import defaultdict
from functools import cached_property
from itertools import zip_longest

from rapidfuzz.distance import Prefix

from playground.errors import Diverged, EndOfRecord
from playground.runtime.loop_guard import fingerprint
from playground.runtime.model import Request
from playground.runtime.step_paths import LAST_PATH, governs, operations_to, place
from storage.records import (
    ApprovalDetail,
    Entry,
    Fork,
    Message,
    ModelDetail,
    Plan,
    Step,
    ToolCall,
    ToolDetail,
    ToolSchema,
    Trace,
    changed,
    encode,
    from_ranges,
)
from storage.secrets import HIDDEN, MARKER, hide

_CHARACTERS_BEFORE, _CHARACTERS_QUOTED = 20, 70
_SAMPLING_NOUNS = {"temperature": "temperature", "max_tokens": "limit on reply tokens", "stop": "stop texts"}


def _describe_difference(trace: Trace, recorded: Step, step: Step, asked: Request | None) -> str:
    """Say in words how a step's request differs from the recorded one."""
    match recorded.detail, step.detail:
        case ModelDetail() as old, ModelDetail() as new if asked:
            return _prompt_difference(trace, old, asked) or _request_difference(trace, old, new, asked)
        case ToolDetail(old_arguments), ToolDetail(arguments):
            return text_difference("the call", f"{recorded.name} {old_arguments}", f"{step.name} {arguments}")
        case Plan(old_nodes), Plan(nodes):
            return text_difference(
                "the plan", *("; ".join(node.label for node in n) for n in (old_nodes, nodes))
            )
    if recorded.kind != step.kind:
        return f"it was a {recorded.kind} step, and is now a {step.kind} step"
    return text_difference(f"the {step.kind}", recorded.name, step.name)


def _prompt_difference(trace: Trace, old: ModelDetail, asked: Request) -> str:
    said = {e.position: e.message for e in trace.entries if e.conversation == old.conversation}
    sent = [said[position] for position in from_ranges(old.sent)]
    for number, (before, now) in enumerate(zip_longest(sent, asked.messages), 1):
        if not (before and now):
            return f"the prompt had {len(sent)} messages, and now has {len(asked.messages)}"
        if before.digest != now.digest:
            what = "the system prompt" if now.role == "system" else f"message {number} of the prompt"
            return text_difference(what, before.text, now.text)
    return ""


def _request_difference(trace: Trace, old: ModelDetail, new: ModelDetail, asked: Request) -> str:
    if old.toolset != new.toolset:
        lists = (trace.toolsets.get(old.toolset or "", ()), asked.tools)
        texts = ("; ".join(f"{t.name}: {t.description} {t.parameters}" for t in tools) for tools in lists)
        return text_difference("the list of tools", *texts)
    for name, words in _SAMPLING_NOUNS.items():
        if (before := getattr(old.sampling, name)) != (now := getattr(new.sampling, name)):
            return f"the {words} changed from {before!r} to {now!r}"
    return "the form that the reply must take has changed"


def text_difference(what: str, before: str, now: str) -> str:
    """Quote two texts from where they begin to differ."""
    if before == now:
        return f"{what} has changed"
    start = max(Prefix.similarity(before, now) - _CHARACTERS_BEFORE, 0)

    def piece(text: str) -> str:
        end = start + _CHARACTERS_QUOTED
        return f"“{'…' * bool(start)}{text[start:end]}{'…' * (len(text) > end)}”"

    return f"{what} read {piece(before)}, and now reads {piece(now)}"


def equal_but_for_secrets(one: str | None, other: str | None) -> bool:
    """Whether two texts are equal but for secrets that are hidden in either."""
    if one == other or one is None or other is None:
        return one == other
    return _matches_redacted(one, other) or _matches_redacted(other, one)


def _matches_redacted(hidden: str, text: str) -> bool:
    first, *rest = MARKER.split(hidden)
    if not (rest and text.startswith(first)):
        return False
    position = len(first)
    for piece in rest[:-1]:
        if (position := text.find(piece, position + 1)) < 0:
            return False
        position += len(piece)
    return text.endswith(rest[-1]) and len(text) - len(rest[-1]) > position


class _RedactedRequests:
    """Compares requests by their texts, for a stored run in which secrets were hidden."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def same_request(self, recorded: Step, step: Step, asked: Request | None) -> bool:
        """Whether the two match but for secrets. If the run hides none, only hashes count, so it is False."""
        if recorded.kind != step.kind or not self._hides_secrets:
            return False
        match recorded.detail, step.detail:
            case ModelDetail() as old, ModelDetail() as new:
                return asked is not None and self._same_call(old, new, asked)
            case ToolDetail() as before, ToolDetail() as now:
                edited = any(flag.kind == "edited" for flag in recorded.flags)
                return equal_but_for_secrets(recorded.name, step.name) and (
                    edited or equal_but_for_secrets(before.arguments, now.arguments)
                )
        return True  # The other steps follow from the calls, and may quote any piece of a secret.

    @cached_property
    def _hides_secrets(self) -> bool:
        return bool(MARKER.search(encode(self._trace)))

    @cached_property
    def _entries(self) -> dict[tuple[str, int], Entry]:
        return {(entry.conversation, entry.position): entry for entry in self._trace.entries}

    def _same_call(self, old: ModelDetail, new: ModelDetail, asked: Request) -> bool:
        sent = [self._entries[old.conversation, position] for position in from_ranges(old.sent)]
        tools = (self._trace.toolsets.get(old.toolset or "", ()), asked.tools)
        return (
            len(sent) == len(asked.messages)
            and equal_but_for_secrets(
                encode(changed(old.sampling, seed=0)), encode(changed(new.sampling, seed=0))
            )
            and equal_but_for_secrets(*(encode(schemas, tuple[ToolSchema, ...]) for schemas in tools))
            and all(map(_same_message, sent, asked.messages))
        )


def _same_message(entry: Entry, now: Message) -> bool:
    before = entry.message
    if before.digest == now.digest:
        return True
    if entry.stand_in in ("cut", "mask"):  # A marker is not as long as its secret, so the cut has moved.
        return before.role == now.role
    return equal_but_for_secrets(encode(before), encode(now))


def doubt_id(name: str, arguments: str) -> str:
    """Identifies an irreversible call, whether or not the secrets in its arguments are hidden."""
    return fingerprint(ToolCall(name, MARKER.sub(HIDDEN, hide(arguments))), "")


class Record:
    """A stored run whose steps a new run reuses.

    A replay takes every step from it. A run that `continues` makes the steps that it lacks or that `fork`
    cuts off.
    """

    exact = True
    """Whether a replay must make every step and give the same answer. An own agent's checks itself."""

    def __init__(
        self, trace: Trace, continues: bool = False, fork: Fork | None = None, trims: bool = True
    ) -> None:
        """`trims` says whether the fork's memory ever trims, and so may make calls of its own."""
        self.trace = trace
        self.continues = continues
        self._fork = fork
        self._redacted = _RedactedRequests(trace)
        steps = [step for step in trace.steps if not (continues and step.id == LAST_PATH)]
        self.steps = {step.id: step for step in self._moved_to_now(steps)}
        self.tokens = {(entry.conversation, entry.message.digest): entry.tokens for entry in trace.entries}
        self.overheads = {
            step.detail.conversation: step.detail.tool_tokens
            for step in steps
            if isinstance(step.detail, ModelDetail)
        }
        self.last_kept = self._last_kept(steps, trims)
        """Steps up to this number keep their numbers in the new run."""
        self._parents = {step.parent_id for step in steps}
        self._last: dict[str, float] = defaultdict(lambda: -1)
        for context, operation in (turn for step in steps for turn in operations_to(step.id)):
            self._last[context] = max(self._last[context], operation)
        self._first_new: dict[str, float] = {}
        """By context, its first operation that is not the record's. All that follow are new too."""
        self._redone: set[str] = set()

    def reusable(self, step: Step, asked: Request | None, spare: bool) -> Step | None:
        """The recorded outcome of a call, or None if it is to be made. `spare` agents survive a fault."""
        recorded = self.match(step, asked)
        if recorded and self.continues and not self._is_reusable(recorded, spare):
            recorded = self._mark_new(step.id)
        if not recorded:
            self._redone.add(f"{step.id}/")
        return recorded

    def match(self, step: Step, asked: Request | None = None) -> Step | None:
        """The recorded step at this path, which must have been asked the same unless an edit explains it."""
        path, fork = step.id, self._fork
        where = fork and place(path, fork.cut)
        if fork and governs(fork, path) and not (where == "around" and step.kind == "span"):
            return self._mark_new(path)
        if any(
            self._first_new.get(context, operation) < operation for context, operation in operations_to(path)
        ):
            return self._mark_new(path)
        recorded = self.steps.get(path)
        if recorded and self._same_request(recorded, step, asked):
            return recorded
        if where not in (None, "before") or any(
            context in self._redone for context, _ in operations_to(path)
        ):
            return self._mark_new(path)
        opening = "The run no longer follows its record" if self.continues else "The replay diverged"
        if recorded:
            what = _describe_difference(self.trace, recorded, step, asked)
            raise Diverged(f"{opening} at step {recorded.number}: {what}.")
        skipped = any(operation < self._last[context] for context, operation in operations_to(path))
        if self.continues and not skipped:
            return self._mark_new(path)
        if not self.continues and self.trace.run.status != "finished":
            raise EndOfRecord
        earlier = [other.number for other in self.steps.values() if place(other.id, path) == "before"]
        after = f"after step {max(earlier)}" if earlier else "at its start"
        raise Diverged(f"{opening} {after}: it wants a {step.kind} step, {step.name}, that was never made.")

    def has_new_steps(self, path: str) -> bool:
        """Whether anything in this span is not from the record."""
        return f"{path}/" in self._first_new

    def inside(self, step: Step) -> tuple[list[Step], list[Entry]]:
        """Return the steps and entries that a tool made. A reused tool does not run, so they are copied."""
        if step.id not in self._parents:
            return [], []
        prefix = f"{step.id}/"
        return (
            [inner for inner in self.steps.values() if inner.id.startswith(prefix)],
            [entry for entry in self.trace.entries if entry.conversation.startswith(prefix)],
        )

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """The irreversible calls that were let through and never seen to end, here or in an ancestor."""
        doubts = dict.fromkeys(self.trace.run.doubts)
        for step in self.steps.values():
            if not isinstance(step.detail, ToolDetail):
                continue
            call = doubt_id(step.name, self.approved_arguments(step) or step.detail.arguments)
            decision = approval.decision if (approval := self._approval(step)) else None
            if not step.output and decision and decision.action == "approve":
                doubts[call] = None
            elif step.output and not step.reused and not (decision and decision.action == "refuse"):
                doubts.pop(call, None)
        return tuple(doubts)

    def same_call(self, name: str, arguments: str) -> Step | None:
        """A call that was asked for with these arguments and ended, anywhere in the run."""
        for step in self.steps.values():
            if isinstance(step.detail, ToolDetail) and step.output and step.name == name:
                asked = self._approval(step) or step.detail
                if equal_but_for_secrets(asked.arguments, arguments) or equal_but_for_secrets(
                    step.detail.arguments, arguments
                ):
                    return step
        return None

    def same_action(self, name: str, action: str) -> Step | None:
        """A call that asked midway for approval of this action and ended, anywhere in the run."""
        for step in self.steps.values():
            asked = self._approval(step) if step.output and step.name == name else None
            if asked and equal_but_for_secrets(asked.action, action):
                return step
        return None

    def approved_arguments(self, call: Step) -> str | None:
        """The arguments that a person put in place of the model's when approving this call."""
        approval = self._approval(call)
        return approval.decision.arguments if approval and approval.decision else None

    def edited_arguments(self, call: Step) -> str | None:
        """The arguments that a person gave this very call, which is now resumed or run again."""
        recorded, fork = self.steps.get(call.id), self._fork
        if not (recorded and self._same_request(recorded, call, None)):
            return None
        if fork and governs(fork, call.id) and (fork.cut != call.id or fork.arguments):
            return None
        assert isinstance(recorded.detail, ToolDetail) and isinstance(call.detail, ToolDetail)
        arguments = self.approved_arguments(recorded) or recorded.detail.arguments
        return None if equal_but_for_secrets(arguments, call.detail.arguments) else arguments

    def _same_request(self, recorded: Step, step: Step, asked: Request | None) -> bool:
        return recorded.request_hash == step.request_hash or self._redacted.same_request(
            recorded, step, asked
        )

    def _approval(self, call: Step) -> ApprovalDetail | None:
        step = self.steps.get(f"{call.id}/approval")
        return step.detail if step and isinstance(step.detail, ApprovalDetail) else None

    def _is_reusable(self, recorded: Step, spare: bool) -> bool:
        """Whether a recorded outcome holds. So does a fault that was survived, unless this run retries it."""

        def settled(fault: Step) -> bool:
            if self._fork:
                return place(fault.id, self._fork.cut) == "before"
            return (fault.error or "") not in (self.trace.run.error or "")

        if recorded.output is None:
            return spare and recorded.status == "failed" and settled(recorded)
        inner = self.inside(recorded)[0] if spare and recorded.error else []
        return recorded.kind != "approval" and all(settled(s) for s in inner if s.kind == "model" and s.error)

    def _mark_new(self, path: str) -> Step | None:
        """Note that the step at this path is new, and with it all that follows. Always returns None."""
        for context, operation in operations_to(path):
            self._first_new[context] = min(self._first_new.get(context, operation), operation)
        return None

    def _last_kept(self, steps: list[Step], trims: bool) -> int:
        if not (fork := self._fork):
            return max((step.number for step in steps), default=0)
        within = [step.number for step in steps if place(step.id, fork.cut) in ("at", "inside")]
        # Memory's calls come ahead of the call that they serve, and other settings may change their count.
        cut = self.steps[fork.cut]
        return min(within) - 1 if cut.kind == "model" and fork.settings and trims else cut.number

    def _moved_to_now(self, steps: list[Step]) -> list[Step]:
        """Shift the steps' times, so that the wait before a continuation leaves no gap on the timeline."""
        ends = [s.ended for s in steps if s.ended and not (self._fork and governs(self._fork, s.id))]
        if not self.continues:
            return steps
        shift = time.time() - max(ends or [step.started or 0 for step in steps[:1]], default=0)
        return [
            changed(
                step, started=step.started and step.started + shift, ended=step.ended and step.ended + shift
            )
            for step in steps
        ]
