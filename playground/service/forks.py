"""Works out how a fork, a resumption or a follow-up carries on from a stored run."""

import secrets
from dataclasses import dataclass, replace
from typing import Any

from playground.analysis.runs import prompt_edits
from playground.analysis.turns import turns_of
from playground.errors import OutdatedRun, UsageError
from playground.formatting import money
from playground.runtime.replay import Record
from playground.runtime.spec import NO_CHECKS, SIMULATED
from playground.runtime.step_paths import LAST_PATH, governs, path_order, place
from playground.service.edits import Edit, first_settings, fork_of
from playground.service.registry import MEMORIES, TOOLS, trims
from playground.service.specs import prompt_settings, read_spec
from storage import Store, StoreError
from storage.records import Fork, Origin, Run, Trace

_SIMULATED_TURNS = f"{SIMULATED}its turns"


@dataclass(frozen=True)
class Continuation:
    """A run that is yet to start, with its parent and the record whose steps it reuses."""

    origin: Origin
    parent: Run
    spec: dict[str, Any]
    forks: tuple[Fork, ...]
    record: Record


def repeatable(run: Run) -> Run:
    """Return the run, or raise `UsageError` if it is imported or only sends an imported call again."""
    if run.imported:
        raise UsageError(
            "This run comes from another program, whose code is not rerun here. "
            "One of its model calls can be edited and sent again: on the command line, with fork."
        )
    if run.origin == "resend":
        raise UsageError(f"Run {run.id} only sends one call of run {run.parent_id} again. Use that one.")
    return run


def settings_of(store: Store, run: Run) -> dict[str, Any]:
    """The spec for a new run like this one, with the edits that its forks made to its prompts."""
    if not any(fork.rewrites for fork in run.forks):
        return run.spec
    made_for = prompt_settings(read_spec(first_settings(run.spec, run.forks)))
    edits = [edit | {"made_for": made_for} for edit in prompt_edits(store.trace(run.id))]
    return run.spec | {"prompt_edits": edits}


def load_ended(store: Store, run_id: str, verb: str) -> Trace:
    """Load a run that has ended and can be rerun. Otherwise raise `UsageError`, with `verb` in the advice."""
    trace = store.trace(run_id)
    repeatable(trace.run)
    if trace.run.live:
        raise UsageError(f"Run {trace.run.id} is still running. {verb} it when it has ended, or stop it.")
    if trace.run.origin == "explanation":
        raise UsageError(f"Run {trace.run.id} only explains run {trace.run.parent_id}. {verb} that one.")
    return trace


def load_readable(store: Store, run_id: str, verb: str) -> Trace:
    """Load a run as `load_ended` does, but accept an imported one too. It is for work that only reads."""
    return store.trace(run_id) if store.runs.get(run_id).imported else load_ended(store, run_id, verb)


def forked(source: Trace, fork: Fork, origin: Origin = "fork") -> Continuation:
    """Continue from a fork. The parent's forks still hold, except those whose cut is now made anew."""
    spec, forks = first_settings(source.run.spec, source.run.forks), []
    for older in (*source.run.forks, fork):
        encloses = place(older.cut, fork.cut) in ("at", "around") and governs(older, fork.cut)
        # Blame's rerun from an edited step is made without the edit, so that the edit counts as that step's.
        encloses &= not (fork.trial and older is not fork and older.cut == fork.cut)
        if encloses or not governs(fork, older.cut):
            forks.append(replace(older, replaced={name: spec[name] for name in older.settings}))
            spec = spec | older.settings
    return Continuation(origin, source.run, spec, tuple(forks), _forked_record(source, fork))


def followed_up(source: Trace, task: str, expected: str | None) -> Continuation:
    run = repeatable(source.run)
    if not run.continuable:
        raise UsageError(
            f"Only a run in which an agent gave an answer can be followed up, and {run.id} is none."
        )
    asked = {"earlier": _given_turns(run), "task": task, "expected": expected}
    return Continuation("follow-up", run, run.spec | NO_CHECKS | asked, run.forks, Record(source, True))


def _given_turns(run: Run) -> list[str]:
    """Return the turns in a run's spec. `_SIMULATED_TURNS` stands for all those of its simulated user."""
    spec = read_spec(
        {name: run.spec[name] for name in ("task", "earlier", "simulated_user") if name in run.spec}
    )
    return [turn or _SIMULATED_TURNS for turn in spec.turns]


def has_editable_turns(run: Run) -> bool:
    """Whether the agent's turns come from the run's spec, so that it could be given others."""
    spec = run.spec
    return run.repeatable and not (spec.get("try_tool") or spec["options"].get("traced"))


def with_edited_turn(source: Trace, index: int, text: str) -> Continuation:
    """Fork where a turn starts, with another message of the user. The given turns after it are left out.

    A simulated user whose turn is edited goes on from there, and the task keeps its checks.
    """
    run, turns = source.run, turns_of(source)
    if not has_editable_turns(run):
        raise UsageError(f"Run {run.id} was not given its turns in writing, so they cannot be edited.")
    steps = [step for turn in turns[index : index + 1] for step in turn.steps if step.id != LAST_PATH]
    if not steps:
        raise UsageError(f"Run {run.id} took no step in a turn {index + 1}.")
    given, simulated = _given_turns(run), sum(bool(turn.said_at) for turn in turns)
    start = given.index(_SIMULATED_TURNS) if run.spec.get("simulated_user") else len(turns)
    if start <= index and (said_at := turns[index].said_at):
        continuation = forked(source, fork_of(source, said_at, Edit(output=text)))
        *earlier, task = given[:start] or [""]
        return replace(continuation, spec=continuation.spec | {"earlier": earlier, "task": task})
    first = min(steps, key=lambda step: path_order(step.id))
    fork = Fork(first.id, first.number, f"turn {index + 1} edited", secrets.token_hex(4), not run.own_agent)
    continuation = forked(source, fork)
    asked: dict[str, Any] = {"earlier": given[:index], "task": text, "simulated_user": None}
    if start <= index:
        asked = {"earlier": given[: index - simulated + 1], "task": text}
    return replace(continuation, spec=continuation.spec | NO_CHECKS | asked)


def resumed(store: Store, source: Trace, limits: dict[str, float]) -> Continuation:
    run, why = source.run, source.run.end_reason
    if not run.resumable:
        raise UsageError(
            f"Run {run.id} has finished, so there is nothing to resume. Fork it at a step instead."
        )
    check_not_resumed(store, run.id)
    if why == "diverged" and run.own_agent:
        raise UsageError(f"Run {run.id} went another way than run {run.parent_id}. Go on from that one.")
    if why == "diverged":
        raise OutdatedRun(run.id, run.error or "")
    if why == "budget":
        advice = "Fork its last step with a larger budget, or run it again."
        raise UsageError(f"Run {run.id} would end the same way. {advice} {run.error}")
    calls = [step for step in source.steps if step.kind == "model"]
    if why == "agent" and calls and not run.own_agent:  # The same steps would lead to the same end.
        continuation = forked(source, fork_of(source, calls[-1].number, Edit()), "resume")
    else:
        continuation = Continuation("resume", run, run.spec, run.forks, _fullest_record(store, source))
    return replace(continuation, spec=continuation.spec | {"limits": _raised_limits(run, limits)})


def check_not_resumed(store: Store, run_id: str) -> None:
    """Refuse a second resumption, which would pay for the same work again and repeat its tools' effects."""
    if later := store.runs.resumption(run_id):
        run = store.runs.read(later)
        advice = "Resume that one." if run.resumable else "Fork either run to go another way."
        raise UsageError(f"Run {run_id} was already resumed, as run {later} ({run.status}). {advice}")


def check_tools(continuation: Continuation) -> None:
    known = {*TOOLS, *(mock["name"] for mock in continuation.spec.get("mocks", ()))}
    known |= {tool.name for memory in MEMORIES.values() for tool in memory.tools}
    if missing := [name for name in continuation.spec["tools"] if name not in known]:
        raise UsageError(
            f"Run {continuation.parent.id} has the tool {missing[0]!r}, which is not loaded. "
            "Start the program with the --tools-file or --mcp-config that the run had."
        )


def with_raised_limits(continuation: Continuation) -> Continuation:
    """Raise a limit that the parent reached. Reused steps count towards it, so it would stop the fork too."""
    if continuation.parent.limit_reached in (None, "cost"):
        return continuation
    return replace(continuation, spec=continuation.spec | {"limits": _raised_limits(continuation.parent, {})})


def suggested_limits(run: Run) -> dict[str, Any]:
    """Return the run's limits with the one that it reached doubled, or twice its need if that is more."""
    limits = dict(run.spec["limits"])
    if reached := run.limit_reached:
        least = run.input_tokens + run.output_tokens + run.tokens_needed if run.tokens_needed else 0
        limits[reached] = 2 * max(limits[reached], least)
    return limits


def _raised_limits(run: Run, given: dict[str, float]) -> dict[str, Any]:
    """Return the suggested limits, overridden by those given. A cost limit is never raised unasked."""
    limits = suggested_limits(run) | given
    reached = run.limit_reached
    if reached == "cost" and reached not in given:
        cost = money(run.spec["limits"]["cost"])
        raise UsageError(f"Run {run.id} stopped at its cost limit of {cost}. Give a higher one.")
    allowed = read_spec(run.spec | {"limits": limits}).all_limits
    calls = run.model_calls - (reached != "model_calls")  # The one that was cut short is made again.
    spent = {"model_calls": calls, "tokens": run.input_tokens + run.output_tokens, "cost": run.cost}
    for name in given.keys() & spent.keys():
        if getattr(allowed, name) <= (spent[name] or 0):
            noun = name.replace("_", " ")
            raise UsageError(
                f"A limit of {given[name]:g} on {noun} leaves nothing: the run has used that up."
            )
    return dict(limits)


def _fullest_record(store: Store, trace: Trace) -> Record:
    """Return the record to resume from: an ancestor's, if the run ended while still reusing its steps."""
    while trace.run.origin in ("fork", "resume", "follow-up") and not any(
        step.output and not step.reused and step.id != LAST_PATH for step in trace.steps
    ):
        try:
            parent = store.trace(trace.run.parent_id or "")
        except StoreError:
            break
        if trace.run.forks != parent.run.forks:
            return _forked_record(parent, trace.run.forks[-1])
        trace = parent
    return Record(trace, True)


def _forked_record(source: Trace, fork: Fork) -> Record:
    return Record(source, True, fork, trims(fork.settings.get("memory", source.run.spec["memory"])))
