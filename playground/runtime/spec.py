"""Everything that decides a run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from playground.errors import UsageError
from storage.records import storable

MAX_TASK_CHARACTERS = 100_000
MAX_NAME_CHARACTERS = 200
MAX_ACCEPTED = 500
BUILT_IN_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"

Count = Annotated[int, Field(gt=0, le=10**9)]
Rate = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class Uses:
    """What a strategy will ask for by name, beyond the run's own model, tools and memory."""

    tools: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    memories: tuple[str, ...] = ()
    strategies: tuple[str, ...] = ()
    rewards: tuple[str, ...] = ()


class Options(BaseModel):
    """The base for a strategy's or a memory's options. The form on the page is made from the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Limits(Options):
    """A run that reaches one is stopped. None means no limit."""

    model_calls: Count | None = 30
    tokens: Count | None = None
    cost: Amount | None = None
    seconds: Amount | None = None


class Tweak(Options):
    """How a tool is changed for one run. The rates are shares of its calls, drawn from the run's seed."""

    description: str | None = Field(default=None, max_length=5000)
    fail: Rate = 0
    stall: Rate = 0
    empty: Rate = 0

    @model_validator(mode="after")
    def _rates_fit(self) -> Self:
        if round(self.fail + self.stall + self.empty, 9) > 1:
            raise ValueError("A tool's rates of failing, stalling and returning nothing add up to over 1.")
        return self


class Mock(Options):
    """A tool with fixed replies."""

    name: str
    description: str = Field(default="", max_length=5000)
    parameters: tuple[str, ...] = ()
    replies: tuple[tuple[str, str], ...] = Field(min_length=1)
    """Pairs of a text and a reply. The first whose text is in an argument, in any case, is given."""

    @model_validator(mode="after")
    def _plain_names(self) -> Self:
        for name in (self.name, *self.parameters):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
                raise ValueError(
                    f"{name!r} cannot name a tool or parameter. Start with a letter, and use only "
                    "letters, digits and _."
                )
        return self


class PromptEdit(Options):
    """A text to send in place of a message that the strategy writes. It comes from a fork."""

    part: Literal["system", "example", "task"]
    replaces: str
    """The digest of that message."""
    text: str
    made_for: str = ""
    """A digest of the settings that shape a system prompt, as they were when it was edited."""


Scorer = Literal["auto", "exact", "number", "date", "contains", "pattern", "f1", "24", "tests", "judge"]


class Scoring(Options):
    """How the answer is judged. None of it reaches the agent. See docs/tasks.md."""

    scorer: Scorer = "auto"
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    relative: bool = False
    """Whether the tolerance is a percentage of the expected number."""
    threshold: float = Field(default=0.5, gt=0, le=1)
    """The least token F1 that is right."""
    rule: str = Field(default="", max_length=MAX_TASK_CHARACTERS)
    """In place of an expected answer: the pattern, the tests, or the four numbers that must make 24."""
    stub: str = Field(default="", max_length=MAX_TASK_CHARACTERS)
    """Code that comes before the answer's, ending in the function to complete."""
    model: str | None = None
    """The judge. Unset, it is the run's own."""


class RunSpec(Options):
    """Serialisable, and never holds a key."""

    task: str
    expected: str | None = None
    also_accepted: tuple[str, ...] = Field(default=(), max_length=MAX_ACCEPTED)
    """Other answers that are as right as `expected`."""
    scoring: Scoring | None = None
    forbidden: tuple[str, ...] = ()
    """Tools that make the run wrong if it tries one. The agent is not told."""
    model: str = BUILT_IN_MODEL
    base_url: str | None = None
    strategy: str = "react"
    options: dict[str, Any] = Field(default_factory=dict)
    tools: tuple[str, ...] = ("search", "calculator")
    memory: str = "full"
    memory_options: dict[str, Any] = Field(default_factory=dict)
    budget: Count | None = None
    limits: Limits = Limits()
    temperature: float = Field(default=0.0, ge=0, le=2)
    reply_tokens: Count | None = None
    seed: int = 0
    earlier: tuple[str, ...] = ()
    """Questions that are asked before the task, in the same conversation."""
    step_mode: bool = False
    collection: str = "default"
    """Of long-term memory, for `remember`, `recall` and the two switches below."""
    recall_first: bool = False
    episodes: bool = False
    documents: str | None = None
    """An uploaded set, which takes the place of the samples."""
    passages: tuple[tuple[str, str], ...] = Field(default=(), max_length=5000)
    """The task's own documents, as titles and texts. `search` takes them in place of any others."""
    table: str | None = None
    files: dict[str, str] = Field(default_factory=dict)
    """What the workspace holds at the start."""
    tweaks: dict[str, Tweak] = Field(default_factory=dict)
    mocks: tuple[Mock, ...] = ()
    prompt_edits: tuple[PromptEdit, ...] = ()
    try_tool: str | None = None
    """Call this tool alone, with the task as its input, in place of the strategy."""

    @property
    def scored(self) -> bool:
        """Whether there is anything to judge an answer by."""
        return bool(self.expected or (self.scoring and (self.scoring.rule or self.scoring.scorer == "judge")))

    @property
    def checked(self) -> bool:
        """Whether there is anything to judge the run by: its answer, or what it does."""
        return self.scored or bool(self.forbidden)

    @property
    def all_limits(self) -> Limits:
        """Each question of a conversation brings the limits once more."""
        times = len(self.earlier) + 1
        return self.limits.model_copy(update={name: value * times for name, value in self.limits if value})

    @field_validator("earlier")
    @classmethod
    def _usable_tasks(cls, tasks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(cls._usable_task, tasks))

    @field_validator("collection")
    @classmethod
    def _named(cls, name: str) -> str:
        return plain_name(name.strip() or "default")

    @field_validator("task")
    @classmethod
    def _usable_task(cls, task: str) -> str:
        if len(task) > MAX_TASK_CHARACTERS:
            raise ValueError(f"The task has {len(task):,} characters; the limit is {MAX_TASK_CHARACTERS:,}.")
        if not task.strip():
            raise ValueError("The task is empty. Say what the agent should do.")
        return task.strip()

    @field_validator("expected", "base_url", "documents", "table")
    @classmethod
    def _blank_is_none(cls, text: str | None) -> str | None:
        return (text or "").strip() or None

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        # The address is stored with the run, so it must not be a place to keep a key.
        if parts.username or parts.password or parts.query:
            raise ValueError("The base URL must not hold a user name, password or query. Give the key apart.")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f"The base URL {url!r} is not an address such as http://localhost:8000/v1.")
        return url.rstrip("/")


NO_CHECKS: dict[str, Any] = {"expected": None, "also_accepted": (), "scoring": None, "forbidden": ()}
"""The fields of a spec that judge its task, cleared. They must not carry over to another task."""


def folded(name: str) -> str:
    """Equal for names that differ only in case, or in having -, _ or a space."""
    return "-".join(name.casefold().replace("_", " ").replace("-", " ").split())


def plain_name(name: str) -> str:
    """A name that a person gave to a collection, a set or a file."""
    name = " ".join(storable(name).split())
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise UsageError(f"A name needs 1 to {MAX_NAME_CHARACTERS} characters.")
    return name


def explain(error: ValidationError) -> str:
    """A validation error in plain sentences that name the field and do not repeat the input."""
    return explain_problems(error.errors())


def explain_problems(problems: Sequence[Mapping[str, Any]]) -> str:
    """Word the first few of the problems that pydantic lists."""
    sentences = []
    for problem in problems[:5]:
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "value_error":
            sentences.append(str(problem["ctx"]["error"]))
        elif problem["type"] == "extra_forbidden":
            sentences.append(f"{field!r} is unknown.")
        elif problem["type"] == "missing":
            sentences.append(f"{field!r} is missing.")
        else:
            message = problem["msg"].removeprefix("Input ")
            sentences.append(
                f"{field!r} {message[0].lower()}{message[1:]}." if field else f"{problem['msg']}."
            )
    return " ".join(sentences)
