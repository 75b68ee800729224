"""The settings in force at one place in a run, and what a strategy may change them to.

Memories and strategies take a `Context`, which itself holds an `Agent`. So the classes here are generic in
the type of the context, and do not import it.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from playground.errors import AgentFailure
from playground.runtime.conversation import Conversation, View
from playground.runtime.model import Model
from playground.runtime.spec import normalize_name
from playground.runtime.state import State
from playground.runtime.tool import Tool
from storage.records import ModelInfo, Sampling

T = TypeVar("T")
C = TypeVar("C")
Memory = Callable[[C, Conversation, int | None], Awaitable[View]]
Solve = Callable[[C, str], Awaitable[str]]


@dataclass(frozen=True)
class Resources(Generic[C]):
    """The tools, models and so on that a strategy lists under `uses`, looked up before the run starts."""

    tools: Mapping[str, Tool] = field(default_factory=dict)
    models: Mapping[str, Model] = field(default_factory=dict)
    memories: Mapping[str, tuple[Memory[C], tuple[Tool, ...]]] = field(default_factory=dict)
    """Each memory, with the tools that it adds."""
    strategies: Mapping[str, Solve[C]] = field(default_factory=dict)
    rewards: Mapping[str, Callable[[str, str, str], float]] = field(default_factory=dict)
    """Reward models. Each takes a task, the work and the answer."""


@dataclass(frozen=True)
class Agent(Generic[C]):
    """The model, tools, memory and other settings that a `Context` works with."""

    model: Model
    info: ModelInfo
    tools: Mapping[str, Tool]
    memory: Memory[C]
    budget: int | None
    sampling: Sampling
    state: State = field(default_factory=State)
    recalled: str = ""
    """Text from long-term memory. Each conversation is shown it ahead of its task."""
    earlier: str = ""
    """In a follow-up, the questions before it and their answers."""
    told_policies: bool = True
    """Whether each conversation's system prompt ends with the policies of the tools."""
    resources: Resources[C] = field(default_factory=Resources)
    memory_tools: tuple[Tool, ...] = ()
    """Those of `tools` that come with the memory."""
    key: Callable[[str], bool | None] | None = None
    """Says whether an answer is the expected one. A run that uses it is marked as having had the key."""
    spare: bool = False
    """Whether a fault of the model fails only this agent, and not the run."""
    token_scale: float = 1.0
    """The model's tokens for each estimated one, as last measured here. New conversations start from it."""
    picture: tuple[str, ...] = ("",)
    """The ids of the pictures of the enclosing strategies, and last the one that notes are drawn in."""

    @property
    def without_recall(self) -> "Agent[C]":
        """This agent without recalled text, earlier turns and policies, for a memory's or a tool's calls."""
        told = self.recalled or self.earlier or any(tool.policy for tool in self.tools.values())
        return replace(self, recalled="", earlier="", told_policies=False) if told else self

    def with_tools_and_memory(
        self, tools: Iterable[Tool | str] | None, memory: Memory[C] | str | None
    ) -> "Agent[C]":
        """Return a copy with other tools or another memory. One with no tools gets none from its memory."""
        added = self.memory_tools
        if tools is None:
            own = [tool for tool in self.tools.values() if tool not in added]
            idle = not self.tools
        else:
            known = {**self.resources.tools, **self.tools}
            own = [find_named(known, tool, "tool") if isinstance(tool, str) else tool for tool in tools]
            idle = not own
        if isinstance(memory, str):
            memory, added = find_named(self.resources.memories, memory, "memory")
        every = {} if idle else {tool.name: tool for tool in (*own, *added)}
        return replace(self, tools=every, memory=memory or self.memory, memory_tools=added)


def find_named(known: Mapping[str, T], name: str, noun: str) -> T:
    """Look up a name that a strategy asks for, however it is spelt. Raises `AgentFailure`."""
    if name in known:
        return known[name]
    for other, found in known.items():
        if normalize_name(other) == normalize_name(name):
            return found
    raise AgentFailure(f"The {noun} {name!r} is not part of this run. List it in the options' `uses`.")
