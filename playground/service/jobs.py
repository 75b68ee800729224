"""From a checked spec to what the runner needs."""

from functools import partial

from playground.memory.long_term import Collection, recall_ahead
from playground.models import embeddings
from playground.runtime.agent import Kit
from playground.runtime.context import Context
from playground.runtime.errors import AgentFailure, ModelFault, UsageError
from playground.runtime.model import Model, Report
from playground.runtime.runner import Job
from playground.runtime.spec import RunSpec
from playground.runtime.state import FILE
from playground.runtime.threads import in_thread
from playground.scoring import checks, scorers
from playground.scoring.judge import ask_judge
from playground.service.episodes import write_episode
from playground.service.registry import MEMORIES, STRATEGIES
from playground.strategies.react_arguments import BadArguments, bind
from storage.memories import Kind
from storage.records import Sampling, ToolCall


def make_job(
    spec: RunSpec, model: Model, kit: Kit, collection: Collection, judge: Model | None = None
) -> Job:
    memory = MEMORIES[spec.memory]
    memory_tools = tuple(kit.tools.get(tool.name, tool) for tool in memory.tools)
    tools = {
        name: kit.tools[name]
        for name in (*spec.tools, *(tool.name for tool in memory.tools))
        if name in kit.tools
    }
    memories = [memory, *map(MEMORIES.find, kit.memories)]
    embeds = any(memory.embeds or any(tool.embeds for tool in memory.tools) for memory in memories)
    switches: dict[Kind, bool] = {"fact": spec.recall_first, "episode": spec.episodes}
    kinds = [kind for kind, on in switches.items() if on]

    async def prepare(report: Report) -> None:
        if kinds or embeds or kit.rewards or any(tool.embeds for tool in kit.tools.values()):
            report(embeddings.LOADING, None)
            try:
                await in_thread(embeddings.load)
            except UsageError as error:
                raise ModelFault(str(error)) from None

    def key(answer: str) -> bool | None:
        return scorers.compare(spec, answer).verdict

    def learn() -> None:
        if spec.episodes and collection.run_id and not collection.frozen:
            write_episode(collection.store, collection.run_id)

    return Job(
        tasks=(*spec.earlier, spec.task),
        solve=partial(_try, spec.try_tool)
        if spec.try_tool
        else STRATEGIES[spec.strategy].bound(spec.options),
        model=model,
        tools=tools,
        memory=memory.bound(spec.memory_options),
        budget=spec.budget,
        sampling=Sampling(spec.temperature, spec.reply_tokens, seed=spec.seed),
        score=partial(ask_judge, judge, judge is model, spec) if judge else partial(scorers.score, spec),
        verdict=partial(checks.verdict, spec),
        state={FILE + name: text for name, text in spec.files.items()},
        prepare=prepare,
        recall=partial(recall_ahead, collection=collection, kinds=kinds),
        learn=learn,
        kit=kit,
        memory_tools=memory_tools,
        key=key if spec.scored and spec.options.get("answer_key") else None,
        asks_judge=judge is not None,
    )


async def _try(name: str, ctx: Context, text: str) -> str:
    """Call one tool, with its input written as in a ReAct action."""
    try:
        call = ToolCall(name, bind(text, ctx.tools[name], labelled=False))
    except BadArguments as error:
        raise AgentFailure(f"The input {error}.") from None
    (result,) = await ctx.call(ctx.conversation("", text), [call])
    return result
