"""The strategies, memories and tools that a run can use, and what each declares about itself.

An entry here is all that the page and the command line need. Other code asks for an entry's properties
and never tests for its name.
"""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, Protocol, TypeVar, get_type_hints

from pydantic import BaseModel, Field, ValidationError

from playground.errors import UsageError
from playground.memory import long_term, paging
from playground.memory.full import full
from playground.memory.masking import masking
from playground.memory.priority import priority
from playground.memory.retrieval import retrieval
from playground.memory.summary import summary
from playground.memory.window import window
from playground.planning import planner
from playground.runtime.spec import Options, Uses, normalize_name, validation_message
from playground.runtime.tool import Tool
from playground.runtime.tool_effects import guess_effect
from playground.strategies.best_of_n import best_of_n
from playground.strategies.chain_of_thought import chain_of_thought
from playground.strategies.competition import competition
from playground.strategies.coordinator import coordinator
from playground.strategies.debate import debate
from playground.strategies.function_calling import function_calling
from playground.strategies.lats import lats
from playground.strategies.pddl import pddl
from playground.strategies.plan_execute import plan_execute
from playground.strategies.react import react
from playground.strategies.reflexion import reflexion
from playground.strategies.self_consistency import self_consistency
from playground.strategies.self_refine import self_refine
from playground.strategies.team import team
from playground.strategies.tree_of_thought import tree_of_thought
from playground.tools import dates, files, language, shop, sources
from playground.tools.browser.tool import TOOL as BROWSER
from playground.tools.calculator import calculator
from playground.tools.python import python
from playground.tools.search import search
from playground.tools.sql import sql
from playground.tools.web.read_page import read_page
from playground.tools.web.weather import weather
from playground.tools.web.web_search import web_search
from playground.tools.web.wikipedia import wikipedia
from storage.records import AGENT_PREFIX


@dataclass(frozen=True)
class Method:
    """A strategy or a memory. Its name, summary and options all come from the function."""

    function: Callable[..., Any]
    label: str
    tools: tuple[Tool, ...] = ()
    """The tools that a memory adds to a run."""
    embeds: bool = False
    """Whether it needs the embedding model."""
    trims: bool = True
    """Whether a memory ever leaves anything out of a prompt."""
    limits: tuple[str, ...] = ()
    """The settings that make a memory trim: "budget" or its own options. Empty if they are not known."""
    group: str = "Your own"
    when: str = ""
    """When to pick this strategy."""
    calls: str = ""
    """Roughly how many model calls it makes with its defaults."""
    uses_tools: bool = True
    uses_memory: bool = True
    team_label: str = ""
    """Set if a strategy's option `team` takes a saved team. It is the label of the form's list of teams."""
    given_name: str = ""
    missing: Callable[[], str] = str
    """Says how to install an optional extra that it needs, or returns nothing if none is missing."""

    @property
    def name(self) -> str:
        return self.given_name or self.function.__name__.replace("_", "-")

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or self.label).splitlines()[0]

    caption = summary

    @property
    def options(self) -> type[BaseModel]:
        model: type[BaseModel] = get_type_hints(self.function).get("options", Options)
        return model

    def require(self) -> None:
        """Raises `UsageError` if it needs an optional extra that is not installed."""
        if advice := self.missing():
            raise UsageError(f"The strategy {self.name} cannot run. {advice}")

    def keeps_everything(self, budget: int | None, values: dict[str, Any]) -> bool:
        """Whether a memory is known to send the whole history with this budget and these options."""
        settings = values | {"budget": budget}
        return not self.trims or (bool(self.limits) and not any(map(settings.get, self.limits)))

    def read_options(self, values: dict[str, Any]) -> BaseModel:
        try:
            return self.options.model_validate(values, extra="forbid")
        except ValidationError as error:
            known = ", ".join(self.options.model_fields) or "none"
            raise UsageError(
                f"Bad option for {self.name}: {validation_message(error)} Its options are: {known}."
            ) from None

    def uses(self, values: dict[str, Any]) -> Uses:
        found = getattr(self.read_options(values), "uses", None)
        return found if isinstance(found, Uses) else Uses()

    def bound(self, values: dict[str, Any]) -> Callable[..., Any]:
        takes_options = "options" in inspect.signature(self.function).parameters
        return partial(self.function, options=self.read_options(values)) if takes_options else self.function


class _Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Named)
HELD_BACK: ContextVar[list[Any] | None] = ContextVar("held_back", default=None)
"""While a tools file is imported, what it registers goes into this list and not into a registry."""


class Registry(dict[str, T], Generic[T]):
    def __init__(self, noun: str, *entries: T) -> None:
        super().__init__((entry.name, entry) for entry in entries)
        self._noun = noun

    def add(self, entry: T) -> None:
        if (held := HELD_BACK.get()) is None:
            self[entry.name] = entry
        else:
            held.append(entry)

    def find(self, name: str) -> T:
        """Looks up a name in any case, with - or _. Raises a `UsageError` that lists the choices."""
        for known, entry in self.items():
            if normalize_name(known) == normalize_name(name):
                return entry
        raise UsageError(f"There is no {self._noun} named {name!r}. Pick from: {', '.join(self)}.")


class ProgramOptions(Options):
    """How a user's own agent was run. The service fills these in, and never starts what they hold."""

    command: str = Field(default="", title="Command")
    answer_from: Literal["reply", "stdout"] = Field(default="reply", title="Answer from")
    traced: bool = Field(default=False, title="Recorded by trace")


async def _program(ctx: object, task: str, options: ProgramOptions) -> str:
    """Your own agent, run behind the recorder."""
    raise UsageError("An own agent can only be the strategy of a whole run.")


class Strategies(Registry[Method]):
    """The strategies. Any own agent is found too, since reading its stored runs needs no command."""

    def __missing__(self, name: str) -> Method:
        if name not in self:
            raise KeyError(name)
        return Method(_program, name.removeprefix(AGENT_PREFIX), uses_tools=False, given_name=name)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (isinstance(name, str) and name.startswith(AGENT_PREFIX))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def find(self, name: str) -> Method:
        return self[name] if name.startswith(AGENT_PREFIX) else super().find(name)


_COMMON, _REASON, _RETRY, _TEAMS = "Common", "Reasoning", "Judging and trying again", "Several agents"
STRATEGIES = Strategies(
    "strategy",
    Method(react, "ReAct", group=_COMMON, calls="2 to 5", when="For tasks that need tools; start here."),
    Method(
        function_calling,
        "Function calling",
        group=_COMMON,
        calls="2 to 4",
        when="For models trained to call tools.",
    ),
    Method(
        plan_execute,
        "Plan and execute",
        group=_COMMON,
        calls="4 to 10",
        when="For tasks with separate parts.",
    ),
    Method(
        chain_of_thought,
        "Chain of thought",
        group=_REASON,
        calls="1",
        when="For puzzles that need no tools.",
        uses_tools=False,
        uses_memory=False,
    ),
    Method(
        self_consistency,
        "Self-consistency",
        group=_REASON,
        calls="5",
        when="For one short answer that the model gets right only at times.",
        uses_tools=False,
        uses_memory=False,
    ),
    Method(
        tree_of_thought,
        "Tree of thought",
        group=_REASON,
        calls="13",
        when="For puzzles where an early step decides the rest.",
        uses_tools=False,
        uses_memory=False,
    ),
    Method(
        reflexion,
        "Reflexion",
        group=_RETRY,
        calls="2 to 15",
        when="For tasks where a failure can be noticed, as by tests.",
    ),
    Method(
        self_refine,
        "Self-refine",
        group=_RETRY,
        calls="2 to 7",
        when="For writing that has to meet several demands.",
        uses_tools=False,
    ),
    Method(
        lats,
        "LATS",
        group=_RETRY,
        calls="6 to 25",
        when="For tool tasks with wrong turns, when calls are cheap.",
    ),
    Method(
        best_of_n,
        "Best of N",
        group=_RETRY,
        calls="9 to 15",
        when="For answers that are easier to judge than to find.",
    ),
    Method(
        coordinator,
        "Coordinator",
        group=_TEAMS,
        calls="4 to 14",
        when="For parts that need different tools or models.",
        team_label="Specialists",
    ),
    Method(
        team,
        "Team",
        group=_TEAMS,
        calls="3 to 12",
        when="For work with stages, such as code that is reviewed and tested.",
        team_label="Team",
    ),
    Method(
        debate,
        "Debate",
        group=_TEAMS,
        calls="6",
        when="For questions where a second opinion helps.",
        uses_tools=False,
    ),
    Method(
        competition,
        "Competition",
        group=_TEAMS,
        calls="6 to 10",
        when="For when you cannot tell which strategy or model suits.",
    ),
    Method(
        pddl,
        "PDDL planner",
        group="With a solver",
        calls="1 to 4",
        when="For long plans under strict rules.",
        uses_memory=False,
        missing=planner.missing,
    ),
)
BUILT_IN_STRATEGIES = dict(STRATEGIES)
MEMORIES = Registry(
    "memory",
    Method(full, "Full history", trims=False),
    Method(window, "Sliding window", limits=("budget", "turns")),
    Method(summary, "Summary", limits=("budget",)),
    Method(masking, "Masking", limits=("budget",)),
    Method(priority, "Priority", embeds=True, limits=("budget",)),
    Method(retrieval, "Retrieval", embeds=True, limits=("budget",)),
    Method(paging.paging, "Paging", tools=paging.TOOLS, limits=("budget",)),
)
TOOLS = Registry(
    "tool",
    Tool(
        search,
        seconds=5,
        characters=4000,
        sources=("passages", "documents"),
        for_sources=sources.with_documents,
        narration="It searches for “{}”.",
    ),
    Tool(calculator, seconds=5, characters=4000, narration="The calculator works out {}."),
    Tool(python, seconds=15, characters=8000, runs_code=True, narration="It runs its Python code."),
    Tool(
        sql,
        seconds=10,
        characters=8000,
        sources=("table",),
        for_sources=sources.with_table,
        runs_code=True,
        narration="It asks the database: {}",
    ),
    Tool(web_search, seconds=45, characters=4000, network=True, untrusted=True),
    Tool(read_page, seconds=30, characters=3000, network=True, untrusted=True),
    BROWSER,
    Tool(wikipedia, seconds=120, characters=3000, network=True, untrusted=True),
    Tool(weather, seconds=30, characters=1500, network=True, untrusted=True),
    Tool(language.analyse_text, seconds=600),
    Tool(language.translate, seconds=600),
    Tool(language.describe_image, seconds=600, sources=("documents",), for_sources=sources.with_images),
    Tool(dates.now, seconds=5),
    Tool(dates.add_to_date, seconds=5),
    Tool(dates.days_between, seconds=5),
    Tool(files.list_files, seconds=5, asks_model=False, sources=("files",)),
    Tool(files.read_file, seconds=5, asks_model=False, untrusted=True, sources=("files",)),
    Tool(files.write_file, seconds=5, asks_model=False, sources=("files",)),
    Tool(files.delete_file, seconds=5, asks_model=False, irreversible=True, sources=("files",)),
    Tool(long_term.remember, embeds=True, writes_memory=True),
    Tool(long_term.recall, embeds=True, asks_model=False),
    *shop.TOOLS,
)
BUILT_IN_TOOLS = dict(TOOLS)
"""A stored run has only the names of its tools. It is read the same way whatever a user has since added."""


def trims(memory: str) -> bool:
    """Whether the memory of a stored run may leave messages out. One that is unknown here may."""
    return memory not in MEMORIES or MEMORIES[memory].trims


def team_strategies() -> dict[str, Method]:
    """Returns the strategies that take a saved team."""
    return {name: method for name, method in STRATEGIES.items() if method.team_label}


def declared_change(tool: Tool) -> bool | None:
    """Whether a tool is known to change things. Ours are named for what they do, so their names settle it."""
    ours = [*BUILT_IN_TOOLS.values(), *(own for memory in MEMORIES.values() for own in memory.tools)]
    if tool.changes is None and any(tool.name == own.name and tool.function is own.function for own in ours):
        return tool.name in BUILT_IN_TOOLS and guess_effect(tool.name) == "changes"
    return tool.changes
