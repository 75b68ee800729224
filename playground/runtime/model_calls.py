"""Makes one model call, from the view that memory chose to the stored reply."""

from typing import Any

from playground.errors import AgentFailure, EndOfRecord, LimitReached, ModelFault
from playground.runtime.agent import Agent
from playground.runtime.conversation import Conversation, View, tokens
from playground.runtime.journal import Journal, LiveStep
from playground.runtime.model import Request, without_stray_calls, without_thinking
from storage.records import ModelDetail, Sampling, Step, Wire, changed, digest, encode, to_ranges
from storage.secrets import hide_keys, hide_keys_in_prompt


def describe(
    agent: Agent[Any],
    chat: Conversation,
    view: View,
    budget: int | None,
    sampling: Sampling,
    place: tuple[str, ...],
) -> tuple[ModelDetail, str]:
    """Return the call's detail and hash. Its seed comes from `place` (path and salt) and is not hashed."""
    detail = ModelDetail(
        model=agent.model.label,
        conversation=chat.id,
        offered=((0, chat.size - 1),),
        sent=to_ranges(entry.position for entry in view),
        sampling=changed(sampling, seed=int(digest(sampling.seed, *place)[:7], 16)),
        budget=budget,
        toolset=chat.toolset,
        tool_tokens=chat.overhead,
        retrieved=chat.retrieved,
    )
    return detail, digest([entry.message.digest for entry in view], chat.toolset, encode(sampling))


async def send(
    journal: Journal, agent: Agent[Any], chat: Conversation, view: View, step: Step, may_pause: bool
) -> Step:
    """Call the model, or reuse the recorded reply, and return the finished step."""
    assert isinstance(step.detail, ModelDetail)
    request = Request(tuple(entry.message for entry in view), chat.tools, step.detail.sampling)

    async def execute(live: LiveStep) -> None:
        if written := journal.fork_settings.output_at(step.id):
            live.change(output=written)
            live.flag("edited", "A person wrote this reply. The model was not called.")
            return
        await call_model(journal, agent, request, live)

    try:
        return await journal.effect(
            step, execute, chat.counts.overhead + tokens(view), may_pause, request, agent.spare
        )
    except EndOfRecord:
        recorded = journal.record and journal.record.steps.get(step.id)
        if agent.spare and recorded and recorded.status == "failed":
            raise AgentFailure(recorded.error) from None
        raise


async def call_model(journal: Journal, agent: Agent[Any], request: Request, live: LiveStep) -> None:
    """Send a request to the agent's model, and put the reply in the step."""
    try:
        cleaned = changed(request, messages=hide_keys_in_prompt(request.messages))
        reply = await agent.model.reply(cleaned, live)
    except ModelFault as fault:
        if agent.spare:
            raise AgentFailure(str(fault)) from None
        raise
    reply = hide_keys(reply)
    live.change(output=without_thinking(without_stray_calls(reply, request)), usage=reply.usage)
    if reply.cut_off:
        live.change_detail(cut_off=True, cause=reply.cause)
        if not reply.cause:  # A model that names a cause has flagged it, with what the server said.
            live.flag("cut-off", "The reply was cut off at the limit on reply tokens.")
    check_cost(journal, live, agent.model.label)


def check_cost(journal: Journal, live: LiveStep, model: str) -> None:
    """End a run with a cost limit at its next call, if the cost of this one is unknown."""
    scripted = isinstance(made := live.step.detail, ModelDetail) and made.wire == Wire("script")
    usage = live.step.usage
    if (limit := journal.limits.cost) and not scripted and not (usage and usage.cost is not None):
        live.flag("no-price", "The cost of this call is unknown, so the cost limit cannot be kept.")
        journal.end(
            LimitReached(
                f"Stopped at the cost limit of ${limit:g}, which cannot be kept: "
                f"{model} reported no cost, and its price is unknown.",
                "cost",
            )
        )
