"""Finds out whether a run's budget has room for its first prompt, without a model, a tool or a stored run."""

import asyncio
from dataclasses import replace
from typing import Any, NoReturn

from playground.models.catalogue import split_name
from playground.models.scripted import ScriptedModel
from playground.runtime.agent import Agent
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.errors import BudgetTooSmall, RunEnded
from playground.runtime.journal import Journal
from playground.runtime.model import Model
from playground.runtime.spec import RunSpec
from playground.runtime.state import State
from playground.service import assembly
from playground.tools.web.network import Network
from storage import Store
from storage.records import ModelInfo, Step, ToolSchema


def budget_problem(store: Store, spec: RunSpec) -> str | None:
    """Why the run could not start within its budget, going by estimated token counts. None if it could."""
    model = ScriptedModel(_end)
    job = assembly.live(store, Network.from_environment(False), spec, lambda *_: model, model).job
    info = ModelInfo(small=split_name(spec.model)[0] == "local")
    agent = Agent(model, info, job.tools, job.memory, job.budget, job.sampling, State(job.state))
    ctx = Context(
        _DryJournal(store, "", spec.limits), replace(agent, kit=job.kit, memory_tools=job.memory_tools)
    )

    async def begin() -> str | None:
        try:
            await job.solve(ctx, job.tasks[0])
        except BudgetTooSmall as error:
            return str(error)
        except (RunEnded, Exception):
            pass  # It got as far as a call, or has a fault that the real run will report.
        return None

    return asyncio.run(begin())


async def _end(*_: Any, **__: Any) -> NoReturn:
    raise RunEnded


class _DryJournal(Journal):
    """Stores nothing, and ends the run at its first call."""

    effect = _end

    def save(self, *steps: Step) -> None:
        pass

    def conversation(self, id: str, model: Model, tools: tuple[ToolSchema, ...]) -> Conversation:
        return Conversation(id, tools, model.count_overhead(tools), model.count, lambda entry: None)
