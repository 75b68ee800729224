"""`RunSpec`, which holds a run's task and all its settings, and the checks of names and values."""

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
MAX_EXPECTED_CALLS = 500
MAX_TURNS = 200
DEFAULT_USER_TURNS = 10
MAX_DESCRIPTION_CHARACTERS = 50_000
BUILT_IN_MODEL = "local:HuggingFaceTB/SmolLM3-3B"
SIMULATED = "Simulated user: "
"""With the instructions after it, this stands in `task` or `earlier` for a simulated user's turns."""

Count = Annotated[int, Field(gt=0, le=10**9)]
Rate = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class Uses:
    """The names that a strategy will ask for, beyond the run's own model, tools and memory."""

    tools: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    memories: tuple[str, ...] = ()
    strategies: tuple[str, ...] = ()
    rewards: tuple[str, ...] = ()


class Options(BaseModel):
    """The base for a strategy's or a memory's options. The form on the page is made from the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Limits(Options):
    """The limits at which a run is stopped. None means no limit, and the cost is in US dollars."""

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


class RecordedCall(Options):
    """A call that a real tool answered."""

    arguments: dict[str, Any]
    result: str
    error: bool = False


class Mock(Options):
    """A tool with fixed replies, or with the results that a real tool gave."""

    name: str
    description: str = Field(default="", max_length=MAX_DESCRIPTION_CHARACTERS)
    parameters: tuple[str, ...] = ()
    replies: tuple[tuple[str, str], ...] = ()
    """Pairs of a text and a reply. The first whose text is in an argument, in any case, is given."""
    # Left out when empty, so that a plain mock's stored settings stay equal to those of a new run.
    input_schema: dict[str, Any] | None = Field(default=None, exclude_if=lambda schema: schema is None)
    """A JSON schema of the arguments, in place of `parameters`."""
    recorded: tuple[RecordedCall, ...] = Field(default=(), exclude_if=lambda calls: not calls)
    """Results for calls with just these arguments. They outrank `replies`, and need `input_schema`."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.input_schema is not None:
            properties, required = (self.input_schema.get(key) for key in ("properties", "required"))
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
                raise ValueError(f"{self.name!r} cannot name a tool. Use only letters, digits, - and _.")
            if not isinstance(properties, dict) or not isinstance(required or [], list):
                raise ValueError(f"The input_schema of {self.name} is not a JSON schema with properties.")
            return self
        if self.recorded:
            raise ValueError(f"The mock {self.name} has recorded calls, so it needs an input_schema.")
        if not self.replies:
            raise ValueError(f"The mock {self.name} needs at least one reply.")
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


Scorer = Literal[
    "auto", "exact", "number", "date", "contains", "pattern", "f1", "24", "tests", "plan", "judge"
]


class Scoring(Options):
    """How the answer is judged. None of it reaches the agent. See docs/reference/scorers.md."""

    scorer: Scorer = "auto"
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    relative: bool = False
    """Whether the tolerance is a percentage of the expected number."""
    threshold: float = Field(default=0.5, gt=0, le=1)
    """The least token F1 that is right."""
    rule: str = Field(default="", max_length=MAX_TASK_CHARACTERS)
    """In place of an expected answer: a pattern, tests, a PDDL problem, or four numbers that must make 24."""
    stub: str = Field(default="", max_length=MAX_TASK_CHARACTERS)
    """Code that comes before the answer's, ending in the function to complete."""
    model: str | None = None
    """The model that judges. By default, it is the run's own."""


class ExpectedCall(Options):
    """A tool call that a right run makes. Only the arguments that are given here are compared."""

    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    optional: bool = Field(default=False, exclude_if=lambda optional: not optional)
    """Whether the run may also leave it out."""

    @field_validator("name")
    @classmethod
    def _named(cls, name: str) -> str:
        if not 0 < len(name.strip()) <= MAX_NAME_CHARACTERS:
            raise ValueError(f"The name of an expected call needs 1 to {MAX_NAME_CHARACTERS} characters.")
        return name.strip()


class RunSpec(Options):
    """A task and every setting of a run. Only `task` is required.

    A spec is immutable, can be written as JSON, and never holds a key. An unknown field or a value out of
    range raises pydantic's `ValidationError`, which is a `ValueError`. The names of the model, strategy,
    memory and tools are checked when the run starts.
    """

    task: str
    """What the agent is asked to do."""
    expected: str | None = None
    """The right answer, by which the run is scored. The agent does not see it."""
    also_accepted: tuple[str, ...] = Field(default=(), max_length=MAX_ACCEPTED)
    """Other answers that are as right as `expected`."""
    scoring: Scoring | None = None
    """How the answer is judged. By default, its value is compared with that of `expected`."""
    forbidden: tuple[str, ...] = ()
    """Tools that make the run wrong if it tries one. The agent is not told."""
    expected_calls: tuple[ExpectedCall, ...] | None = Field(default=None, max_length=MAX_EXPECTED_CALLS)
    """The calls that a right run makes, as `{name, arguments}`. It may change nothing else, so an empty list
    allows only reads. None leaves the calls unchecked."""
    call_order: Literal["any", "in order"] = "any"
    """Whether the expected calls must come in the order given."""
    judge_rubric: str = Field(default="", max_length=MAX_TASK_CHARACTERS)
    """What a model must find true of the whole run. The judge is `scoring.model`, or the run's own model."""
    tool_effects: dict[str, Literal["reads", "changes"]] = Field(default_factory=dict)
    """Whether a tool changes things, by its name, where the guess from that name would be wrong."""
    check_functions: tuple[str, ...] = ()
    """The names of the user's functions that check the run, from `--checks-file` or `add_check`."""
    model: str = BUILT_IN_MODEL
    """The model, as `provider:name`. The default is the built-in one, which needs no key."""
    base_url: str | None = None
    """The address of the model's server, if it is not the provider's own."""
    strategy: str = "react"
    """The name of a built-in strategy, or of one from `add_strategy`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The strategy's options, by name."""
    tools: tuple[str, ...] = ("search", "calculator")
    """The names of the tools that the agent may call."""
    memory: str = "full"
    """The name of the memory, which chooses what the model sees of a long history."""
    memory_options: dict[str, Any] = Field(default_factory=dict)
    """The memory's options, by name."""
    budget: Count | None = None
    """The largest prompt, in tokens. None leaves only the model's own limit."""
    limits: Limits = Limits()
    """The `model_calls`, `tokens`, `cost` and `seconds` at which the run is stopped. A dict will do."""
    temperature: float = Field(default=0.0, ge=0, le=2)
    """The sampling temperature, from 0 to 2."""
    reply_tokens: Count | None = None
    """The most tokens of one reply. None leaves it to the model."""
    seed: int = 0
    """The seed from which each call's seed, each shuffle and each injected fault is drawn."""
    earlier: tuple[str, ...] = ()
    """What the user says before the task, turn by turn, in the same conversation."""
    simulated_user: str | None = None
    """Instructions for a model that plays the user after `task`. If `task` is empty, it speaks first."""
    user_model: str | None = None
    """The model that plays the user. By default, it is the run's own."""
    user_turns: int = Field(default=DEFAULT_USER_TURNS, ge=1, le=MAX_TURNS)
    """The most turns that the simulated user takes."""
    step_mode: bool = False
    """Whether to pause before each call. It works only on the page or in a terminal."""
    collection: str = "default"
    """The collection of long-term memory that `remember`, `recall`, `recall_first` and `episodes` use."""
    recall_first: bool = False
    """Whether facts from long-term memory are shown ahead of the task."""
    episodes: bool = False
    """Whether similar earlier runs are shown ahead of the task, and this one is remembered."""
    documents: str | None = None
    """The name of an uploaded set of documents, which tools use in place of the samples."""
    passages: tuple[tuple[str, str], ...] = Field(default=(), max_length=5000)
    """The task's own documents, as titles and texts. `search` takes them in place of any others."""
    table: str | None = None
    """The name of an uploaded table file, which `sql` queries in place of the sample."""
    files: dict[str, str] = Field(default_factory=dict)
    """The texts that the workspace holds at the start, by file name."""
    tweaks: dict[str, Tweak] = Field(default_factory=dict)
    """Changes to tools for this run, by tool name: another description, or rates of injected faults."""
    mocks: tuple[Mock, ...] = ()
    """Tools with fixed replies, defined for this run. Name them in `tools` to offer them."""
    prompt_edits: tuple[PromptEdit, ...] = ()
    """Texts to send in place of messages that the strategy writes."""
    try_tool: str | None = None
    """The name of a tool to call alone, in place of the strategy. The task is its input."""

    @property
    def scored(self) -> bool:
        """Whether there is anything to judge an answer by."""
        return bool(self.expected or (self.scoring and (self.scoring.rule or self.scoring.scorer == "judge")))

    @property
    def checked(self) -> bool:
        """Whether there is anything to judge the run by: its answer, or what it does."""
        return self.scored or self.checks_actions

    @property
    def checks_actions(self) -> bool:
        """Whether it has any check besides that of its answer."""
        others = self.forbidden or self.judge_rubric or self.check_functions
        return bool(others) or self.expected_calls is not None

    @property
    def turns(self) -> tuple[str | None, ...]:
        """What the user says, in order. None stands for all the turns of the simulated user."""
        given = (*self.earlier, self.task)
        if not self.simulated_user:
            return given
        turns = tuple(None if text.startswith(SIMULATED) else text for text in given)
        return turns if None in turns else (*turns, None)

    @property
    def all_limits(self) -> Limits:
        """The limits of the whole run: `limits`, times the number of turns that are given.

        A simulated user's turns add only model calls, since nobody knows how many of them there will be.
        """
        given = sum(turn is not None for turn in self.turns)
        times = {"model_calls": given + self.user_turns * bool(self.simulated_user)}
        raised = {name: value * times.get(name, given or 1) for name, value in self.limits if value}
        return self.limits.model_copy(update=raised)

    @model_validator(mode="before")
    @classmethod
    def _simulated_task(cls, values: Any) -> Any:
        """Names a run in which the simulated user speaks first after its instructions."""
        if isinstance(values, dict) and isinstance(instructions := values.get("simulated_user"), str):
            task = values.get("task") or ""
            unset = isinstance(task, str) and (not task.strip() or task.startswith(SIMULATED))
            if unset and instructions.strip():
                return values | {"task": (SIMULATED + instructions.strip())[:MAX_TASK_CHARACTERS]}
        return values

    @field_validator("simulated_user")
    @classmethod
    def _usable_instructions(cls, text: str | None) -> str | None:
        if text and len(text) > MAX_TASK_CHARACTERS:
            raise ValueError(
                f"The simulated user's instructions have {len(text):,} characters; "
                f"the limit is {MAX_TASK_CHARACTERS:,}."
            )
        return (text or "").strip() or None

    @field_validator("earlier")
    @classmethod
    def _usable_tasks(cls, tasks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(cls._usable_task, tasks))

    @field_validator("judge_rubric")
    @classmethod
    def _stripped(cls, text: str) -> str:
        return text.strip()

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

    @field_validator("expected", "base_url", "documents", "table", "user_model")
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


NO_CHECKS: dict[str, Any] = {
    name: RunSpec.model_fields[name].get_default(call_default_factory=True)
    for name in (
        *("expected", "also_accepted", "scoring", "forbidden"),
        *("expected_calls", "call_order", "judge_rubric", "tool_effects", "check_functions"),
    )
}
"""The fields of a spec that judge its task, cleared. They must not carry over to another task."""


def with_turns(turns: Sequence[str]) -> dict[str, Any]:
    """Return the fields of a spec that hold these turns of the user. Raises `UsageError`."""
    if len(turns) > MAX_TURNS:
        raise UsageError(f"There are {len(turns):,} turns; the limit is {MAX_TURNS}.")
    for number, turn in enumerate(turns if len(turns) > 1 else (), 1):
        if not turn.strip() or len(turn) > MAX_TASK_CHARACTERS:
            raise UsageError(f"Turn {number} needs 1 to {MAX_TASK_CHARACTERS:,} characters.")
    return {"task": turns[-1] if turns else ""} | ({"earlier": list(turns[:-1])} if len(turns) > 1 else {})


def default_settings() -> dict[str, Any]:
    """Return every field of a spec at its default, as JSON values. The task is a placeholder."""
    return RunSpec(task="?").model_dump(mode="json")


def normalize_name(name: str) -> str:
    """Normalise a name, so that case and the choice of -, _ or a space make no difference."""
    return "-".join(name.casefold().replace("_", " ").replace("-", " ").split())


def plain_name(name: str) -> str:
    """Tidy the name that a person gave to a collection, a set or a file. Raises `UsageError`."""
    name = " ".join(storable(name).split())
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise UsageError(f"A name needs 1 to {MAX_NAME_CHARACTERS} characters.")
    return name


def validation_message(error: ValidationError) -> str:
    """Put a validation error in plain sentences that name the field and do not repeat the input."""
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
