"""Fine-tunes a model on runs, and saves the LoRA adapter and the merged model."""

import math
from collections.abc import Sequence
from pathlib import Path

from playground.analysis.attempts import Attempt
from playground.errors import UsageError
from playground.formatting import plural
from playground.jobs.worker_pipe import Send
from playground.models.local.vocabulary import Turns, defuse
from playground.training.examples import Example, own_turns
from playground.training.job_config import FinetuneConfig
from playground.training.neural.language_model import (
    LanguageModel,
    fit,
    shares_of_loss,
    without_gradients,
)
from playground.training.results import Progress, Result, Standing

BEFORE, TRAIN, AFTER, SAVE = "Measuring the base model", "Training", "Measuring", "Saving"
MAX_TOKENS = 4096


def train(config: FinetuneConfig, folder: Path, send: Send) -> Result:
    settings, language = config.settings, LanguageModel(config.settings.base, send)
    every = examples_of(language, config.train)
    groups = [short for group in every if (short := _short(group))]
    if not groups:
        raise UsageError(f"Every prompt in these runs is over {MAX_TOKENS:,} tokens, the most for training.")
    held = [one for group in examples_of(language, config.held_out) for one in _short(group)]
    passes = min(len(groups) * settings.epochs, (settings.steps or math.inf) * settings.batch)
    reading = len(config.held_out) / 4
    progress = Progress(send, {BEFORE: reading, TRAIN: passes, AFTER: reading, SAVE: 2})
    progress(BEFORE)
    before = _perplexity(language, held)
    fit(language, groups, settings, progress.steps(TRAIN, "training"))
    progress(AFTER)
    after = _perplexity(language, held)
    progress(SAVE)
    language.save_adapter(folder)
    language.save_merged(folder)
    left_out = sum(map(len, every)) - sum(map(len, groups))
    notes = [
        f"Perplexity is that of the replies in {plural(len(config.held_out), 'successful held-out run')}."
    ] * bool(held)
    notes += [f"Left out {plural(left_out, 'call')} of over {MAX_TOKENS:,} tokens."] * bool(left_out)
    return Result(
        {"before": Standing(perplexity=before), "after": Standing(perplexity=after)}, notes=tuple(notes)
    )


def examples_of(language: LanguageModel, attempts: Sequence[Attempt]) -> list[list[Example]]:
    """Returns the training examples of each run."""
    tokenizer = language.tokenizer
    control_tokens = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    if not tokenizer.chat_template:
        raise UsageError("That model has no chat template. Pick an instruction-tuned one.")

    def render(turns: Turns, opening: bool) -> str:
        safe = [turn | {"content": defuse(turn["content"], control_tokens)} for turn in turns]
        return str(tokenizer.apply_chat_template(safe, tokenize=False, add_generation_prompt=opening))

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    return [
        [one for said in attempt.dialogues for one in own_turns(said, render, encode)] for attempt in attempts
    ]


def _short(group: list[Example]) -> list[Example]:
    return [example for example in group if len(example.tokens) <= MAX_TOKENS]


@without_gradients
def _perplexity(language: LanguageModel, examples: Sequence[Example]) -> float | None:
    return math.exp(sum(shares_of_loss(language.model, examples))) if examples else None
