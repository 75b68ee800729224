"""Turns a checked spec into a run: its row, its models, tools and memory, and the job for the runner."""

import secrets
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from playground.errors import AgentFailure, ModelFault, UsageError
from playground.jobs.threads import in_thread
from playground.memory.long_term import MemoryCollection, recall_ahead, write_episode
from playground.models import embeddings
from playground.models.catalog import require_price, split_name
from playground.models.local.model import LocalModel
from playground.models.remote.model import RemoteModel
from playground.models.reward import RewardModel
from playground.parsing.react import BadArguments, bind
from playground.runtime.agent import Resources, Solve
from playground.runtime.context import Context
from playground.runtime.forks import ForkSettings
from playground.runtime.journal import Journal
from playground.runtime.model import AbsentModel, Model, NoModel, Report
from playground.runtime.replay import Record
from playground.runtime.runner import Job
from playground.runtime.simulated_user import SimulatedUser
from playground.runtime.spec import RunSpec, Uses
from playground.runtime.state import FILE
from playground.runtime.step_paths import governs
from playground.runtime.tool import Tool
from playground.scoring import verdicts
from playground.scoring.judge import ask_judge
from playground.service.edits import first_settings
from playground.service.forks import Continuation
from playground.service.registry import BUILT_IN_TOOLS, MEMORIES, STRATEGIES, TOOLS
from playground.service.specs import complete_spec, read_spec
from playground.tools.schema_tools import mock_tool, recorded_tool
from playground.tools.web.network import Network
from storage import Store
from storage.memories import Kind
from storage.records import OWN_MODEL, Fork, ModelDetail, Run, Sampling, ToolCall, Trace


@dataclass(frozen=True)
class RunSetup:
    """Everything that `Playground.launch` needs to start a run."""

    run: Run
    spec: RunSpec
    """The resolved spec, as it was before any fork changed the model, the memory or the budget."""
    job: Job
    record: Record | None = None
    fork_settings: ForkSettings = field(default_factory=ForkSettings)
    journal: type[Journal] = Journal


def new_run(spec: RunSpec, model: str = "") -> Run:
    return Run(secrets.token_hex(6), time.time(), spec.task, spec.model_dump(mode="json"), model)


def side_run(store: Store, spec: RunSpec, model: Model, solve: Solve[Context], **own: Any) -> RunSetup:
    """Set up a run in which `solve` asks a model about another run. `own` are fields of its row."""
    run = replace(new_run(spec, model.label), **own)
    job = _make_job(spec, model, Resources(), MemoryCollection(store, spec.collection, run.id))
    return RunSetup(run, spec, replace(job, solve=solve))


def replay_run(store: Store, source: Trace) -> RunSetup:
    """Set up a replay of a stored run."""
    run, stored = source.run, [tool.schema.name for tool in source.run.tools]
    first = complete_spec(read_spec(first_settings(run.spec, run.forks)), stored)
    new = replace(new_run(first, run.model), spec=run.spec, origin="replay", parent_id=run.id)
    uses = used_by(first, stored, run.forks)
    model, role_models = _absent_models(run, first, uses)
    resources = _make_resources(first, uses, _replayed_tools(_with_all_tools(first, uses), run), role_models)
    job = _make_job(first, model, resources, MemoryCollection(store, first.collection, new.id, frozen=True))
    switched = AbsentModel(run.spec["model"], run.model) if _changes_model(run.forks) else None
    fork_settings = ForkSettings(run.forks, switched, prompt_edits=first.prompt_edits)
    return RunSetup(
        replace(new, forks=run.forks, doubts=run.doubts), first, job, Record(source), fork_settings
    )


def live_run(
    store: Store,
    network: Network,
    spec: RunSpec,
    make_model: Callable[[RunSpec, str], Model],
    model: Model | None = None,
    continuation: Continuation | None = None,
) -> RunSetup:
    """Set up a run that calls models, from a resolved spec. `model` stands in for the one that it names."""
    run = new_run(spec)
    if continuation:
        run = replace(run, origin=continuation.origin, parent_id=continuation.parent.id)
        run = replace(run, forks=continuation.forks, doubts=continuation.record.doubts)
    changed_midway = any(fork.replaced for fork in run.forks)
    first = read_spec(first_settings(run.spec, run.forks)) if changed_midway else spec
    uses = used_by(first, forks=run.forks)
    require_extras(first, uses)
    fork_settings = ForkSettings(run.forks, rehearsal=run.origin == "trial", prompt_edits=first.prompt_edits)
    collection = MemoryCollection(store, spec.collection, run.id, fork_settings.rehearsal)
    tools = _live_tools(
        _with_all_tools(first, uses), collection, network, continuation.parent if continuation else None
    )
    if continuation and _changes_model(run.forks):
        fork_settings = replace(fork_settings, model=(picked := make_model(spec, spec.model)))
        model, role_models = _absent_models(continuation.record.trace.run, first, uses)
        label = _model_label(continuation, picked.label)
    else:
        alone = spec.try_tool and not tools[spec.try_tool].asks_model
        model = model or (NoModel() if alone else make_model(spec, spec.model))
        role_models = {name: model if name == spec.model else make_model(spec, name) for name in uses.models}
        label = model.label
    user_model = None
    if first.simulated_user:
        # By the first settings, so that a fork to another model talks to the same user.
        if (name := first.user_model or first.model) == OWN_MODEL:
            raise UsageError(
                "The agent's own model cannot play the user. "
                "Name one with --user-model openai:NAME, or under User's model on the page."
            )
        user_model = model if name == first.model and not fork_settings.model else make_model(first, name)
    for called in (fork_settings.model, model, user_model, *role_models.values()) if spec.limits.cost else ():
        if isinstance(called, RemoteModel):
            require_price(called.name, called.address)
    judge = None
    if first.scoring and first.scoring.scorer == "judge":
        # By the first settings, so that a fork to another model keeps its parent's judge.
        name = first.scoring.model or first.model
        judge = model if name == first.model and not fork_settings.model else make_model(first, name)
    rewards = {name: reward_model(store, name) for name in uses.rewards}
    resources = replace(_make_resources(first, uses, tools, role_models), rewards=rewards)
    job = _make_job(first, model, resources, collection, judge, user_model)
    return RunSetup(
        replace(run, model=label), first, job, continuation.record if continuation else None, fork_settings
    )


def require_extras(spec: RunSpec, uses: Uses) -> None:
    """Raise `UsageError` if a strategy or tool of the run needs an optional extra that is not installed."""
    for name in () if spec.try_tool else (spec.strategy, *uses.strategies):
        STRATEGIES[name].require()
    for tool in _picked_tools(_with_all_tools(spec, uses)).values():
        if advice := tool.missing():
            raise UsageError(f"The tool {tool.name} cannot run. {advice}")


def reward_model(store: Store, name: str) -> RewardModel:
    if name not in (known := store.trainings.usable("reward")):
        advice = f"Pick from: {', '.join(known)}." if known else "Train one with: learn reward"
        raise UsageError(f"There is no reward model named {name!r}. {advice}")
    return RewardModel(store.trainings.folder(name))


def used_by(spec: RunSpec, also: Collection[str] = (), forks: Iterable[Fork] = ()) -> Uses:
    """Collect what a run's strategy `uses`, and what the strategies that it names use in turn.

    `also` names tools that need not be registered.
    """
    found = [] if spec.try_tool else [STRATEGIES[spec.strategy].uses(spec.options)]
    found.append(Uses(memories=tuple(f.settings["memory"] for f in forks if "memory" in f.settings)))
    strategies: list[str] = []
    for uses in found:
        for method in map(STRATEGIES.find, uses.strategies):
            if method.name not in strategies:
                strategies.append(method.name)
                found.append(method.uses({}))
    own = {*also, *(mock.name for mock in spec.mocks)}
    tools = (name if name in own else TOOLS.find(name).name for uses in found for name in uses.tools)
    memories = (MEMORIES.find(name).name for uses in found for name in uses.memories)
    models = tuple(dict.fromkeys(name for uses in found for name in uses.models))
    for name in models:
        # The page takes options from anyone who can reach it, and a script is a file to read.
        if split_name(name)[0] == "script" != split_name(spec.model)[0]:
            raise UsageError(f"{name} is a script, which can only take part in a run whose own model is one.")
    rewards = tuple(name for uses in found for name in uses.rewards)
    return Uses(
        tuple(dict.fromkeys(tools)), models, tuple(dict.fromkeys(memories)), tuple(strategies), rewards
    )


def _with_all_tools(spec: RunSpec, uses: Uses) -> RunSpec:
    """Return the spec with every tool that any agent of the run may get."""
    return spec.model_copy(update={"tools": tuple(dict.fromkeys([*spec.tools, *uses.tools]))})


def _make_resources(
    spec: RunSpec, uses: Uses, tools: Mapping[str, Tool], models: Mapping[str, Model]
) -> Resources[Context]:
    memories = {
        name: (MEMORIES[name].bound(spec.memory_options if name == spec.memory else {}), MEMORIES[name].tools)
        for name in uses.memories
    }
    return Resources(tools, models, memories, {name: STRATEGIES[name].bound({}) for name in uses.strategies})


def _live_tools(
    spec: RunSpec, collection: MemoryCollection, network: Network, parent: Run | None = None
) -> dict[str, Tool]:
    """Make a run's tools. Uploads are described as they were to a `parent`, so that its steps match."""
    given = {"network": network, "collection": collection, "documents": None}
    tools = {name: tool.tweaked(spec).copy_with(given=given) for name, tool in _picked_tools(spec).items()}
    described = {tool.schema.name: tool.schema.description for tool in parent.tools} if parent else {}
    for name, adapt in _tools_on_uploads(spec).items():
        tool = adapt(tools[name], spec, collection.store)
        tools[name] = tool.copy_with(description=described.get(name, tool.description))
    return tools


def _replayed_tools(spec: RunSpec, source: Run) -> dict[str, Tool]:
    """Make the tools for a replay.

    A tool that this program defines is taken as it is today, so that a change to it shows as a divergence.
    One that rests on a file or a server is taken as the run stored it.
    """
    stored = {tool.schema.name: recorded_tool(tool) for tool in source.tools}
    own = _tools_on_uploads(spec)
    return {
        name: stored[name] if name in own else tool.tweaked(spec)
        for name, tool in _picked_tools(spec, stored).items()
    }


def _tools_on_uploads(spec: RunSpec) -> dict[str, Callable[[Tool, RunSpec, Store], Tool]]:
    """Returns the run's tools that read the user's own data, each with the function that adapts it."""
    mocked = {mock.name for mock in spec.mocks}
    return {
        name: tool.for_sources
        for name, tool in BUILT_IN_TOOLS.items()
        if tool.for_sources and name in spec.tools and name not in mocked
        if any(getattr(spec, source) for source in tool.sources)
    }


def _picked_tools(spec: RunSpec, otherwise: dict[str, Tool] | None = None) -> dict[str, Tool]:
    of_memory = {tool.name: tool for tool in MEMORIES[spec.memory].tools}
    known = (otherwise or {}) | TOOLS | of_memory | {mock.name: mock_tool(mock) for mock in spec.mocks}
    wanted = spec.try_tool or STRATEGIES[spec.strategy].uses_tools
    return {name: known[name] for name in spec.tools} | (of_memory if wanted else {})


def _make_job(
    spec: RunSpec,
    model: Model,
    resources: Resources[Context],
    collection: MemoryCollection,
    judge: Model | None = None,
    user_model: Model | None = None,
) -> Job:
    memory = MEMORIES[spec.memory]
    memory_tools = tuple(resources.tools.get(tool.name, tool) for tool in memory.tools)
    tools = {
        name: resources.tools[name]
        for name in (*spec.tools, *(tool.name for tool in memory.tools))
        if name in resources.tools
    }
    memories = [memory, *map(MEMORIES.find, resources.memories)]
    embeds = any(memory.embeds or any(tool.embeds for tool in memory.tools) for memory in memories)
    switches: dict[Kind, bool] = {"fact": spec.recall_first, "episode": spec.episodes}
    kinds = [kind for kind, on in switches.items() if on]

    async def prepare(report: Report) -> None:
        if isinstance(judge, LocalModel):  # Scoring has nowhere to show a download.
            await judge.weights.fetch(report)
        if kinds or embeds or resources.rewards or any(tool.embeds for tool in resources.tools.values()):
            report(embeddings.LOADING, None)
            try:
                await in_thread(embeddings.load)
            except UsageError as error:
                raise ModelFault(str(error)) from None

    def key(answer: str) -> bool | None:
        return verdicts.compare(spec, answer).verdict

    def learn() -> None:
        if spec.episodes and collection.run_id and not collection.frozen:
            write_episode(collection.store, collection.run_id)

    return Job(
        tasks=spec.turns,
        solve=partial(_try_tool, spec.try_tool)
        if spec.try_tool
        else STRATEGIES[spec.strategy].bound(spec.options),
        model=model,
        tools=tools,
        memory=memory.bound(spec.memory_options),
        budget=spec.budget,
        sampling=Sampling(spec.temperature, spec.reply_tokens, seed=spec.seed),
        score=partial(ask_judge, judge, judge is model, spec) if judge else partial(verdicts.score, spec),
        early_verdict=partial(verdicts.early_verdict, spec),
        state={FILE + name: text for name, text in spec.files.items()},
        prepare=prepare,
        recall=partial(recall_ahead, collection=collection, kinds=kinds),
        learn=learn,
        resources=resources,
        memory_tools=memory_tools,
        key=key if spec.scored and spec.options.get("answer_key") else None,
        asks_judge=judge is not None,
        user=_simulated_user(spec, user_model or model),
    )


def _simulated_user(spec: RunSpec, model: Model) -> SimulatedUser | None:
    if not spec.simulated_user:
        return None
    return SimulatedUser(
        spec.simulated_user, model, spec.user_turns, Sampling(spec.temperature, seed=spec.seed)
    )


async def _try_tool(name: str, ctx: Context, text: str) -> str:
    """Call one tool, with its input written as in a ReAct action."""
    try:
        call = ToolCall(name, bind(text, ctx.tools[name], labelled=False))
    except BadArguments as error:
        raise AgentFailure(f"The input {error}.") from None
    (result,) = await ctx.call(ctx.conversation("", text), [call])
    return result


def _changes_model(forks: tuple[Fork, ...]) -> bool:
    return any("model" in fork.settings for fork in forks)


def _absent_models(run: Run, spec: RunSpec, uses: Uses) -> tuple[Model, dict[str, Model]]:
    """Return stand-ins for a run's first model and its roles' models, for which the record answers."""
    model = AbsentModel(next(iter(run.models), ""), run.model)
    return model, {
        name: model if name == spec.model else AbsentModel(":".join(split_name(name)), name)
        for name in uses.models
    }


def _model_label(continuation: Continuation, last: str) -> str:
    """Name a fork's model, after the one behind its reused steps if that differs."""
    kept = (step for step in continuation.record.trace.steps if not governs(continuation.forks[-1], step.id))
    first = next((step.detail.model for step in kept if isinstance(step.detail, ModelDetail)), last)
    return last if first == last else f"{first} → {last}"
