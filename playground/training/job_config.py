"""The settings of a training job, and the configuration and data that are saved in the model's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from playground.analysis.attempts import Attempt
from playground.errors import UsageError
from playground.models.local.weights import Weights
from playground.runtime.spec import Options, validation_message
from playground.training.texts import Text
from playground.training.toolformer_calls import AnnotatedText

SMALLEST_MODEL = "HuggingFaceTB/SmolLM2-135M"
Count = Annotated[int, Field(ge=1, le=10**6)]
FILE = "data.json"


class Seeded(Options):
    seed: int = Field(default=0, ge=0, lt=2**32)
    tuning: bool = False
    """Measure on a part of the training data, so that trying settings does not use up the held-out part."""


class AdapterSettings(Seeded):
    base: str
    rank: int = Field(default=16, ge=1, le=256)
    epochs: int = Field(default=3, ge=1, le=100)
    steps: Count | None = None
    """The most steps of training."""
    batch: int = Field(default=4, ge=1, le=256)
    learning_rate: float = Field(default=1e-3, gt=0, le=0.1)
    held_out: Count = 48
    """The most texts or tasks to measure on."""

    @field_validator("base")
    @classmethod
    def _local(cls, base: str) -> str:
        if ":" in (name := base.strip().removeprefix("local:")) and not Path(name).exists():
            raise ValueError(f"Only a local model can be trained here, and {base} is not one.")
        if (weights := Weights(name)).own_file or weights.hub_file:
            raise ValueError(f"A GGUF file cannot be trained. Name the safetensors that {name} came from.")
        return str(weights.original or name)


class Toolformer(AdapterSettings):
    kind: Literal["toolformer"] = "toolformer"
    base: str = SMALLEST_MODEL
    held_out: Count = 31
    texts: Count = 72
    """The most texts to annotate."""
    places: int = Field(default=1, ge=1, le=20)
    samples: int = Field(default=6, ge=1, le=50)
    threshold: float = Field(default=0.4, ge=-5, le=20)
    calls_of: str | None = None
    """An earlier training, whose texts and weighed calls are used again."""


class FromRuns(Seeded):
    """Says which runs to learn from. With no source, they are the bundled runs."""

    runs: tuple[str, ...] = ()
    experiment: str | None = None
    saved: bool = False
    tasks: str | None = None
    """The task set to sample runs on."""
    samples: int = Field(default=4, ge=1, le=100)
    sampler: dict[str, Any] = Field(default_factory=dict)
    """Fields of a run's spec, for those samples."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.runs, self.experiment, self.saved, self.tasks))) > 1:
            raise ValueError("Give one source: runs, an experiment, all saved runs, or tasks to sample.")
        return self


class Finetune(FromRuns, AdapterSettings):
    kind: Literal["finetune"] = "finetune"
    base: str = f"{SMALLEST_MODEL}-Instruct"
    keep: Count = 1
    """The most runs to keep of one task."""
    reward_model: str | None = None
    """The reward model that picks the runs, which then need no verdict."""


class Reward(FromRuns):
    kind: Literal["reward"] = "reward"
    steps: Count = 300
    pairs: Literal["both", "choices", "verdicts"] = "both"


Settings = Annotated[Toolformer | Finetune | Reward, Field(discriminator="kind")]
KINDS: dict[str, type[Toolformer | Finetune | Reward]] = {
    "toolformer": Toolformer,
    "finetune": Finetune,
    "reward": Reward,
}


def read_settings(kind: str, values: dict[str, Any]) -> Settings:
    """Checks the settings of a kind of training, or raises `UsageError`. None leaves a default."""
    if kind not in KINDS:
        raise UsageError(f"There is no training {kind!r}. Pick from: {', '.join(KINDS)}.")
    try:
        return KINDS[kind].model_validate({name: one for name, one in values.items() if one is not None})
    except ValidationError as error:
        raise UsageError(validation_message(error)) from None


@dataclass(frozen=True)
class ToolformerConfig:
    settings: Toolformer
    train: tuple[Text, ...]
    held_out: tuple[Text, ...]
    annotated: tuple[AnnotatedText, ...] = ()
    """The training texts with their calls, once those have been weighed."""
    kind: Literal["toolformer"] = "toolformer"


@dataclass(frozen=True)
class FinetuneConfig:
    settings: Finetune
    train: tuple[Attempt, ...]
    held_out: tuple[Attempt, ...]
    """Successful runs of held-out tasks, for the perplexity."""
    kind: Literal["finetune"] = "finetune"


@dataclass(frozen=True)
class Side:
    """One run of a preference pair, as the reward model sees it."""

    run: str
    work: str
    answer: str | None
    length: int


@dataclass(frozen=True)
class PreferencePair:
    task: str
    family: str
    better: Side
    worse: Side


@dataclass(frozen=True)
class RewardConfig:
    settings: Reward
    train: tuple[PreferencePair, ...]
    held_out: tuple[PreferencePair, ...]
    kind: Literal["reward"] = "reward"


JobConfig = Annotated[ToolformerConfig | FinetuneConfig | RewardConfig, Field(discriminator="kind")]
