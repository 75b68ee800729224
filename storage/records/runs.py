"""A run, with what shaped it and how it ended."""

from dataclasses import dataclass, field
from typing import Any, Literal

from storage.records.checks import CheckResult
from storage.records.labels import LabelOrigin
from storage.records.messages import Entry, Message, ModelInfo, ToolSchema
from storage.records.steps import Step

RunStatus = Literal["running", "waiting", "finished", "failed", "stopped", "interrupted"]
Origin = Literal[
    "live", "replay", "recording", "follow-up", "fork", "resume", "trial", "explanation", "import", "resend"
]
EndReason = Literal[
    "request", "in-doubt", "interrupted", "limit", "budget", "fault", "bug", "diverged", "agent"
]
"""Why a run did not finish.

`request` is Stop. `in-doubt` is an irreversible call that may have been made already. `interrupted` is a
dead process or a full disk. `budget` is a budget too small for the first prompt. `fault` is the provider's
or the engine's. `agent` is a loop, unusable replies, or rounds used up.
"""
LimitName = Literal["model_calls", "tokens", "cost", "seconds"]
AGENT_PREFIX = "agent:"
"""A strategy with this before its name is a user's own agent, which is a program."""
OWN_MODEL = "agent:own"
"""The model of such a run, when its calls go wherever the program sends them."""
ScoreSource = Literal["", "scorer", "judge", "judge-fault", "forbidden-tool", "check", "program"]


@dataclass(frozen=True)
class RunTool:
    """A tool as a run stores it: the parts of it that shape a prompt."""

    schema: ToolSchema
    untrusted: bool
    changes: bool | None = None
    """Whether it changes things, if it declares that."""


@dataclass(frozen=True)
class Question:
    """What a waiting run asks of a person."""

    step: int
    tool: str | None = None
    """The tool to approve. With none, the run is in step mode."""
    arguments: str = ""
    doubt: bool = False
    """Whether an earlier run began this very call, so that it may have had its effect."""
    action: str = ""
    """What the call is about to do, where its arguments do not show that."""


@dataclass(frozen=True)
class Fork:
    """The step at which a run departs from its parent, and what is changed there."""

    cut: str
    """The path of the first step that is not reused."""
    step: int
    """Its number in the parent."""
    about: str
    salt: str
    """Random text that goes into the seed of every new call."""
    inside: bool = True
    """Whether the calls that memory made for the cut are made anew too."""
    output: Message | None = None
    arguments: str | None = None
    rewrites: dict[str, str] = field(default_factory=dict)
    """New texts for the prompts from here on, by the digest of the message that each replaces."""
    put_back: dict[int, str] = field(default_factory=dict)
    """The digests of messages to send whatever memory says, by their positions."""
    settings: dict[str, Any] = field(default_factory=dict)
    replaced: dict[str, Any] = field(default_factory=dict)
    """The values that `settings` replaced. The run's spec holds the latest."""
    temperature: float | None = None
    """The temperature for calls at the cut that would be made at 0, and so would come out the same."""
    trial: bool = False
    """Whether it is for blame. Then later branches are made anew too, and the temperature holds on."""

    @property
    def edits(self) -> bool:
        """Whether it changes anything, and does not only make its step again."""
        return bool(self.output or self.arguments or self.rewrites or self.put_back or self.settings)


@dataclass(frozen=True)
class TurnStart:
    """Where a turn begins in one of our own runs, or in an imported session's log."""

    user: str
    operation: int
    """The first number in the path of its first step or, in an imported run, that step's number."""
    answered: str = ""
    """The agent's answer in the turn before."""


@dataclass(frozen=True)
class Run:
    id: str
    created: float
    task: str
    spec: dict[str, Any]
    model: str
    """The model as people see it named."""
    origin: Origin = "live"
    parent_id: str | None = None
    forks: tuple[Fork, ...] = ()
    """The forks that shaped it, oldest first."""
    doubts: tuple[str, ...] = ()
    """Digests of irreversible calls that an ancestor began and nobody saw end."""
    models: dict[str, ModelInfo] = field(default_factory=dict)
    tools: tuple[RunTool, ...] = ()
    """Its tools as the model was told of them, so that replay needs no server or file behind them."""
    status: RunStatus = "running"
    question: Question | None = None
    activity: str | None = None
    progress: float | None = None
    answer: str | None = None
    error: str | None = None
    """Why it did not finish, in words for people. Code decides by `end_reason`."""
    end_reason: EndReason | None = None
    """None for a run that is going or has finished, and for one that another program made."""
    limit_reached: LimitName | None = None
    tokens_needed: int | None = None
    """The size of the prompt that its token limit refused, with those of the calls under way."""
    traceback: str | None = None
    diverged: bool = False
    had_key: bool = False
    """Whether a verdict from an expected answer reached the strategy or a prompt."""
    verdict: bool | None = None
    score: float | None = None
    """The figure behind the verdict, where the scorer has one: token F1."""
    score_note: str | None = None
    """Why the scorer gave that verdict, or none."""
    score_source: ScoreSource = ""
    """What gave the verdict, or failed to. Empty if an imported file did, or if that was not recorded."""
    judge_tokens: int = 0
    judge_cost: float | None = None
    """The cost of a model's verdict. Neither this nor `judge_tokens` is part of the totals."""
    mark: bool | None = None
    name: str = ""
    note: str = ""
    starred: bool = False
    cause: int | None = None
    """The step that a person holds to be the cause."""
    remarks: dict[int, str] = field(default_factory=dict)
    """A person's notes, by step."""
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    new_tokens: int = 0
    estimated: bool = False
    cost: float | None = None
    uncounted_calls: int = 0
    unpriced_calls: int = 0
    """The model calls that are missing, whole or in part, from the tokens and from the cost."""
    seconds: float = 0.0
    revision: int = 0
    source: str = ""
    """The format that it was imported from."""
    gap: str = ""
    """What its source did not record, and the setting that would keep it."""
    awaited: float | None = None
    """The time until which an imported run waits for its top span."""
    thread: str = ""
    """The id that it shares with the other runs of its conversation. Follow-ups have their first run's."""
    turns: tuple[TurnStart, ...] = ()
    """The turns that one of our strategies has begun. It is empty if the task is the only one."""
    user_tokens: int = 0
    user_cost: float | None = None
    """What the simulated user's calls cost. Neither this nor `user_tokens` is part of the totals."""
    trace_id: str = ""
    """The id of its trace in the program that it was exported from, if that is not its own id."""

    @property
    def thread_id(self) -> str:
        return self.thread or self.id

    checks: tuple[CheckResult, ...] = ()
    """The result of each check. It is empty if only the answer is checked."""
    labels: dict[str, str] = field(default_factory=dict)
    """Texts by which runs are selected and grouped, such as a version. Settings are not among them."""
    scores: dict[str, float] = field(default_factory=dict)
    label_origins: dict[str, LabelOrigin] = field(default_factory=dict)
    """Who gave each label and score that is not its file's. A person's removal leaves an entry too."""

    @property
    def imported(self) -> bool:
        return self.origin == "import"

    @property
    def logged(self) -> bool:
        """Whether it is a session from a coding agent's log, which states its turns and its compactions."""
        return self.imported and bool(self.turns)

    @property
    def own_agent(self) -> bool:
        """Whether the recorder made it, from a user's own program."""
        return str(self.spec.get("strategy")).startswith(AGENT_PREFIX)

    @property
    def external(self) -> bool:
        """Whether its prompts and tools are another program's, and so known only by its messages."""
        return self.imported or self.own_agent

    @property
    def counted(self) -> bool:
        """Whether its totals of tokens mean anything. A source may record neither them nor the text."""
        return bool(self.input_tokens or self.output_tokens) or not self.imported

    @property
    def timed(self) -> bool:
        return bool(self.seconds) or not self.imported

    @property
    def repeatable(self) -> bool:
        """Whether its spec is what made it, so that it can be run again or carried on."""
        return self.origin not in ("explanation", "import", "resend")

    @property
    def busy(self) -> bool:
        """Whether one of our processes is at work on it. An import is `live` while its spans arrive."""
        return self.live and not self.imported

    @property
    def correct(self) -> bool | None:
        """Whether the run is right: by a person's mark if there is one, and otherwise by its verdict."""
        return self.verdict if self.mark is None else self.mark

    @property
    def unclear(self) -> bool:
        """Whether its scorer could not tell and no person has marked it. `score_note` has the reason.

        An imported run with no expected answer can have a note that only lists its file's scores.
        """
        judged = not self.imported or self.spec.get("expected") or self.score_source
        return self.correct is None and bool(self.score_note and judged)

    @property
    def judged_by_model(self) -> bool:
        """Whether the verdict that counts is a model's."""
        source = self.score_source or (self.spec.get("scoring") or {}).get("scorer")
        deciding = [check.by_model for check in self.checks if check.passed is self.verdict]
        by_checks = source == "check" and bool(deciding) and (any if self.verdict else all)(deciding)
        return self.mark is None and self.verdict is not None and (source == "judge" or by_checks)

    @property
    def tried_forbidden(self) -> bool:
        """Whether the verdict that counts is "wrong", for trying a forbidden tool."""
        return self.mark is None and self.score_source == "forbidden-tool"

    @property
    def failed_check(self) -> bool:
        """Whether the verdict that counts is "wrong" for what it did, whatever its answer."""
        return (
            self.mark is None and self.verdict is False and self.score_source in ("forbidden-tool", "check")
        )

    @property
    def live(self) -> bool:
        return self.status in ("running", "waiting")

    @property
    def continuable(self) -> bool:
        return self.status == "finished" and not self.spec.get("try_tool") and self.repeatable

    @property
    def resumable(self) -> bool:
        return self.status in ("failed", "stopped", "interrupted") and self.repeatable

    @property
    def provisional(self) -> bool:
        """Whether its answer is only the best that it had when it was cut short."""
        return self.answer is not None and self.status != "finished"


@dataclass(frozen=True)
class Trace:
    """A whole run: its row, its steps, its conversations' entries and its tools' schemas."""

    run: Run
    steps: tuple[Step, ...]
    entries: tuple[Entry, ...]
    toolsets: dict[str, tuple[ToolSchema, ...]]
