"""Trains a reward model's head on pairs, by the Bradley-Terry loss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from playground.formatting import plural
from playground.jobs.worker_pipe import Send
from playground.models import embeddings, reward
from playground.training.job_config import PreferencePair, RewardConfig
from playground.training.results import Gain, Progress, Result, Standing, compared

READ, TRAIN, MEASURE = "Reading the runs", "Training", "Measuring"
LEARNING_RATE = 0.05
ENCODER_PENALTY, MEASURE_PENALTY = 0.01, 0.001
"""L2 penalties. The encoder's weights are many, and would learn a few hundred pairs by heart."""


def train(config: RewardConfig, folder: Path, send: Send) -> Result:
    send(progress={"stage": embeddings.LOADING})
    embeddings.load()
    progress = Progress(send, {READ: 3, TRAIN: 1, MEASURE: 1})
    better, worse = sides(config.train, lambda done: progress(READ, done))
    weights = fit(better - worse, config.settings.steps, progress.steps(TRAIN, "training"))
    bias = -(torch.cat([better, worse]) @ weights).mean()
    save_file({"weights": weights, "bias": bias[None]}, folder / reward.FILE)

    progress(MEASURE)
    rate, held = reward.RewardModel(folder), config.held_out
    leads = [
        rate(one.task, one.better.work, one.better.answer) - rate(one.task, one.worse.work, one.worse.answer)
        for one in held
    ]
    standings, gains = beside_baselines(held, leads)
    standings["before"] = replace(standings["before"], interval=None)
    tasks = plural(len({one.family for one in held}), "held-out task")
    notes = ("Accuracy is how often the better run of a pair is picked, averaged over tasks. A tie is half.",)
    return Result(standings, gains, f"{plural(len(held), 'pair')} of {tasks}", notes)


def beside_baselines(
    contests: Sequence[PreferencePair], leads: Sequence[float]
) -> tuple[dict[str, Standing], dict[str, Gain]]:
    """Scores the model and its baselines. A lead is the better run's reward minus the worse one's."""
    every = {
        "before": [0.0] * len(contests),
        "shorter": [float(one.worse.length - one.better.length) for one in contests],
        "after": leads,
    }
    families = [one.family for one in contests]
    marks = {name: ((np.sign(some) + 1) / 2).tolist() for name, some in every.items()}
    standings, gains = compared({name: zip(families, some, strict=True) for name, some in marks.items()})
    if gain := gains.get("before"):  # Nothing can be more than half away from chance.
        gains["before"] = replace(gain, interval=(max(gain.interval[0], -0.5), min(gain.interval[1], 0.5)))
    return standings, gains


def sides(contests: Sequence[PreferencePair], report: Callable[[float], None]) -> tuple[Any, Any]:
    """Returns the features of the better runs, and of the worse."""
    rows = []
    for number, one in enumerate(contests):
        if number % 20 == 0:
            report(number / len(contests))
        rows.append([reward.features(one.task, side.work, side.answer) for side in (one.better, one.worse)])
    both = torch.from_numpy(np.array(rows))
    return both[:, 0], both[:, 1]


def fit(differences: Any, steps: int, on_step: Callable[[float, float], None]) -> Any:
    """Fits the weights. The loss is convex and every step sees every pair, so no seed is needed."""
    weights = torch.zeros(differences.shape[1], requires_grad=True)
    penalties = torch.full_like(weights, ENCODER_PENALTY)
    penalties[-reward.MEASURES :] = MEASURE_PENALTY
    optimiser = torch.optim.Adam([weights], LEARNING_RATE)
    for step in range(steps):
        loss = -torch.nn.functional.logsigmoid(differences @ weights).mean()
        optimiser.zero_grad()
        (loss + penalties @ weights**2).backward()
        optimiser.step()
        on_step((step + 1) / steps, loss.item())
    return weights.detach()
