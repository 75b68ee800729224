"""Putting a run together: its row, its job, and the record and forks that it goes by."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from playground.memory.long_term import Collection
from playground.models.catalogue import require_price, split_name
from playground.models.remote.model import RemoteModel
from playground.runtime.absent import AbsentModel, NoModel
from playground.runtime.agent import Kit, Solve
from playground.runtime.course import Course
from playground.runtime.model import Model
from playground.runtime.places import governs
from playground.runtime.record import Record
from playground.runtime.runner import Job
from playground.runtime.spec import RunSpec, Uses
from playground.service import kits
from playground.service.continuing import Continuation
from playground.service.edits import first_settings
from playground.service.jobs import make_job
from playground.service.rewards import reward_model
from playground.service.specs import completed, read_spec
from playground.service.toolbox import live_tools, replayed_tools
from playground.tools.web.network import Network
from storage import Store
from storage.records import Fork, ModelDetail, Run, Trace


@dataclass(frozen=True)
class Assembly:
    run: Run
    job: Job
    record: Record | None = None
    course: Course = field(default_factory=Course)


def new_run(spec: RunSpec, model: str = "") -> Run:
    return Run(secrets.token_hex(6), time.time(), spec.task, spec.model_dump(mode="json"), model)


def aside(store: Store, spec: RunSpec, model: Model, solve: Solve, **own: Any) -> Assembly:
    """A run that asks a model about another run, in place of a strategy. `own` are fields of its row."""
    run = replace(new_run(spec, model.label), **own)
    job = make_job(spec, model, Kit(), Collection(store, spec.collection, run.id))
    return Assembly(run, replace(job, solve=solve))


def replayed(store: Store, source: Trace) -> Assembly:
    run, stored = source.run, [tool.schema.name for tool in source.run.tools]
    first = completed(read_spec(first_settings(run.spec, run.forks)), stored)
    new = replace(new_run(first, run.model), spec=run.spec, origin="replay", parent_id=run.id)
    uses = kits.used_by(first, stored, run.forks)
    model, guests = _absent(run, first, uses)
    kit = kits.kit(first, uses, replayed_tools(kits.widened(first, uses), run), guests)
    job = make_job(first, model, kit, Collection(store, first.collection, new.id, frozen=True))
    switched = AbsentModel(run.spec["model"], run.model) if _switched(run.forks) else None
    course = Course(run.forks, switched, prompt_edits=first.prompt_edits)
    return Assembly(replace(new, forks=run.forks, doubts=run.doubts), job, Record(source), course)


def live(
    store: Store,
    network: Network,
    spec: RunSpec,
    make_model: Callable[[RunSpec, str], Model],
    model: Model | None = None,
    going: Continuation | None = None,
) -> Assembly:
    """`model` stands in for the one that the spec names."""
    run = new_run(spec)
    if going:
        run = replace(run, origin=going.origin, parent_id=going.parent.id)
        run = replace(run, forks=going.forks, doubts=going.record.doubts)
    first = read_spec(first_settings(run.spec, run.forks))
    uses = kits.used_by(first, forks=run.forks)
    course = Course(run.forks, rehearsal=run.origin == "trial", prompt_edits=first.prompt_edits)
    collection = Collection(store, spec.collection, run.id, course.rehearsal)
    tools = live_tools(kits.widened(first, uses), collection, network, going.parent if going else None)
    if going and _switched(run.forks):
        course = replace(course, model=(picked := make_model(spec, spec.model)))
        model, guests = _absent(going.record.trace.run, first, uses)
        label = _labels(going, picked.label)
    else:
        alone = spec.try_tool and not tools[spec.try_tool].asks_model
        model = model or (NoModel() if alone else make_model(spec, spec.model))
        guests = {name: model if name == spec.model else make_model(spec, name) for name in uses.models}
        label = model.label
    for called in (course.model, model, *guests.values()) if spec.limits.cost else ():
        if isinstance(called, RemoteModel):
            require_price(called.name, called.address)
    judge = None
    if first.scoring and first.scoring.scorer == "judge":
        # By the first settings, so that a fork to another model keeps its parent's judge.
        name = first.scoring.model or first.model
        judge = model if name == first.model and not course.model else make_model(first, name)
    rewards = {name: reward_model(store, name) for name in uses.rewards}
    kit = replace(kits.kit(first, uses, tools, guests), rewards=rewards)
    job = make_job(first, model, kit, collection, judge)
    return Assembly(replace(run, model=label), job, going.record if going else None, course)


def _switched(forks: tuple[Fork, ...]) -> bool:
    return any("model" in fork.settings for fork in forks)


def _absent(run: Run, spec: RunSpec, uses: Uses) -> tuple[Model, dict[str, Model]]:
    """A run's first model and those that its roles name, where the record answers for all of them."""
    model = AbsentModel(next(iter(run.models), ""), run.model)
    return model, {
        name: model if name == spec.model else AbsentModel(":".join(split_name(name)), name)
        for name in uses.models
    }


def _labels(going: Continuation, last: str) -> str:
    """Names the model behind the reused steps too."""
    kept = (step for step in going.record.trace.steps if not governs(going.forks[-1], step.id))
    first = next((step.detail.model for step in kept if isinstance(step.detail, ModelDetail)), last)
    return last if first == last else f"{first} → {last}"
