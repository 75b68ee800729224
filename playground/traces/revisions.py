"""Stores a later version of an imported run, and keeps what a person added to the earlier one."""

from dataclasses import replace

from playground.runtime.limits import Totals
from playground.runtime.runner import Scored
from playground.runtime.spec import NO_CHECKS
from playground.scoring import verdicts
from playground.service.checks import VERDICT_COLUMNS
from playground.service.specs import read_spec
from storage import Store
from storage.labels import LabelSet
from storage.records import Run, Trace

_DERIVED_FIELDS = (
    *("created", "task", "thread", "model", "models", "tools", "turns"),
    *("status", "answer", "error", "gap", "awaited", "seconds"),
    *vars(Totals()),
)


def revise_run(store: Store, old: Trace, new: Trace) -> None:
    """Writes the rows in which `new` differs from the stored `old`. Call it inside a transaction."""
    derived = {name: getattr(new.run, name) for name in _DERIVED_FIELDS}
    store.revise_trace(old, new, **derived, **_user_additions(store.runs.read(new.run.id), old, new))


def has_grown(old: Trace, new: Trace) -> bool:
    """Whether `new` comes from a later state of the log, and not from the same one or an older copy."""
    return _extent(new) > _extent(old)


def loses_subagents(old: Trace, new: Trace) -> bool:
    """Whether `new` has lost all the model calls under a tool call, as a log without its parts has."""
    return bool((_callers(old) - _callers(new)) & {step.id for step in new.steps if step.kind == "tool"})


def _callers(trace: Trace) -> set[str]:
    """Returns the ids of the steps that have a model call somewhere below them."""
    parents, found = {step.id: step.parent_id for step in trace.steps}, set[str]()
    for step in trace.steps:
        above = step.parent_id if step.kind == "model" else None
        while above and above not in found:
            found.add(above)
            above = parents.get(above)
    return found


def _extent(trace: Trace) -> tuple[float, ...]:
    """How far a run has got. It counts no text, whose stored length changes where a secret is hidden."""
    steps, run = trace.steps, trace.run
    latest = max((at for step in steps for at in (step.started, step.ended) if at), default=0)
    outcomes = sum(bool(step.output and step.output.content) + bool(step.error) for step in steps)
    reported = 0 if run.estimated else run.input_tokens + run.output_tokens
    return latest, run.model_calls, len(steps), len(trace.entries), outcomes, reported


def _user_additions(run: Run, old: Trace, new: Trace) -> dict[str, object]:
    """Carries what a user added to a run over to its new version.

    A late span can renumber the steps, or change the answer that was judged. A note on a step that is
    gone, as after a rewind, joins the run's note.
    """
    numbers = {step.id: step.number for step in new.steps}
    moved = {step.number: numbers[step.id] for step in old.steps if step.id in numbers}
    scored: dict[str, object] = {}
    if run.checks:  # They were on fewer steps, and `check` makes them again.
        scored = {name: getattr(new.run, name) for name in VERDICT_COLUMNS}
    elif run.spec["expected"] and run.answer != new.run.answer:
        found = Scored() if new.run.answer is None else verdicts.compare(read_spec(run.spec), new.run.answer)
        scored = {name: getattr(found, name) for name in ("verdict", "score", "score_note", "score_source")}
    orphans = [f"On the former step {at}: {text}" for at, text in run.remarks.items() if at not in moved]
    labels = LabelSet.of(run)
    labels = labels.merged(dict.fromkeys(labels.values) | LabelSet.of(new.run).values)
    cited = {name: replace(one, step=moved.get(one.step or 0)) for name, one in run.label_origins.items()}
    return scored | {
        **vars(replace(labels, label_origins=cited)),
        "spec": new.run.spec | {name: run.spec[name] for name in NO_CHECKS if name in run.spec},
        "name": run.name or new.run.name,
        "note": "\n".join(filter(None, [run.note, *orphans])),
        "cause": moved.get(run.cause or 0),
        "remarks": {moved[number]: text for number, text in run.remarks.items() if number in moved},
    }
