"""A reward model: a trained linear head over a frozen sentence encoder and a few measures of a run."""

import math
import re
from pathlib import Path

import numpy as np

from playground.errors import UsageError
from playground.extras import extra_command
from playground.models.embeddings import embed
from playground.parsing.numbers import DIGITS
from storage.vector_index import Vector

FILE = "reward.safetensors"
MEASURES = 10
"""How many of the features, at their end, are not the encoder's."""
_NUMBER = re.compile(DIGITS)
_CALL = re.compile(r"(?m)^(\S+ .*?) → ")


def features(task: str, work: str, answer: str | None) -> Vector:
    """Returns the features of a run. `work` is its calls and results, as `trail_text` writes them.

    The encoder cannot tell one number from another, so it reads them all as 0, and the measures say where
    each came from.
    """
    question = embed(_NUMBER.sub("0", task))
    run = embed(_NUMBER.sub("0", f"Answer: {answer or 'none'}\n{work}"))
    both = question * run * math.sqrt(len(run))
    return np.concatenate([run, both, _measures(task, work, answer or "")], dtype=np.float32)


def _measures(task: str, work: str, answer: str) -> list[float]:
    _, *parts = _CALL.split(work)
    calls, results = parts[::2], parts[1::2]
    given, used, found, said = _numbers(task), _numbers(*calls), _numbers(*results), _numbers(answer)
    claims = said or _words(answer)
    return [
        bool(answer),
        bool(calls),
        math.log1p(len(calls)),
        _share(sum(result.startswith("Error:") for result in results), len(calls)),
        _share(len(calls) - len(set(calls)), len(calls)),
        _share(len(given & used), len(given)),
        _share(len(used - given - found), len(used)),
        _share(len(claims & (found | _words(*results))), len(claims)),
        _share(len(claims & (_numbers(*results[-1:]) | _words(*results[-1:]))), len(claims)),
        math.log1p(len(answer)) / 4,
    ]


def _numbers(*texts: str) -> set[str]:
    return {number.replace(",", "") for text in texts for number in _NUMBER.findall(text)}


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in re.findall(r"[^\W\d]{3,}", text.casefold())}


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


class RewardModel:
    def __init__(self, folder: Path) -> None:
        try:
            from safetensors.numpy import load_file
        except ImportError:
            raise UsageError(f"A reward model needs the learn extra. Run: {extra_command('learn')}") from None
        try:
            head = load_file(folder / FILE)
            self._weights, self._bias = head["weights"], head["bias"].item()
        except Exception as error:  # The library's own errors are plain Exceptions.
            raise UsageError(f"Cannot read the reward model in {folder}: {error}. Train it again.") from None

    def __call__(self, task: str, work: str, answer: str | None) -> float:
        """Scores a run. A lead of 1 means odds of e to 1, and 0 is the mean of the training runs."""
        return float(features(task, work, answer) @ self._weights + self._bias)
