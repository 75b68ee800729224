"""Starts, runs and deletes trainings.

A model's folder appears by one rename, once all of it is written. Until then it is a `.partial` one,
which is deleted when the training ends in any other way.
"""

import secrets
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from playground.config import models_folder
from playground.errors import UsageError
from playground.jobs.lifecycle import POLL_SECONDS, BackgroundJob, JobFailed
from playground.jobs.processes import WorkerProcess
from playground.service.playground import Playground
from playground.service.run_setup import reward_model
from playground.training import data, evaluation, job_config, process, results
from playground.training.data import Pool
from playground.training.evaluation import Evaluation
from playground.training.job_config import Finetune, JobConfig, Reward, Settings, Toolformer, ToolformerConfig
from playground.training.toolformer_calls import check_kept
from storage import Store
from storage.files import make_private_folder
from storage.records import decode, encode
from storage.trainings import Training

SETTINGS_OF_CALLS = ("base", "seed", "tuning", "texts", "places", "samples", "held_out")
"""Settings that come with calls which are used again, since they decided the texts and the split."""
Report = Callable[[str, float], None]


@dataclass(frozen=True)
class Prepared:
    """What the worker trains on, a description of it, and the tasks to test the model on."""

    config: JobConfig
    about: str
    test: Evaluation | None = None


def start(
    playground: Playground, settings: Settings, document: str | None = None, reads_files: bool = False
) -> "TrainingJob":
    """Starts a training. Too little data is refused now, unless it is yet to be sampled.

    `document` is a Toolformer's text. With `reads_files`, the settings may name a file of tasks.
    """
    store = playground.store
    process.require()
    if isinstance(settings, Toolformer) and settings.calls_of:
        source = store.trainings.get(settings.calls_of).settings
        settings = settings.model_copy(
            update={name: source[name] for name in SETTINGS_OF_CALLS if name in source}
        )
    prepare = _prepare(playground, settings, document, reads_files)
    id = f"{settings.kind}-{secrets.token_hex(3)}"
    store.trainings.add(
        Training(id, time.time(), settings.kind, settings.model_dump(mode="json"), stage="Starting")
    )
    for leftover in store.trainings.root.glob("*.partial"):
        shutil.rmtree(leftover, ignore_errors=True)
    return TrainingJob(store, id, prepare).start()


def delete(store: Store, id: str) -> None:
    training = store.trainings.get(id)
    if training.status == "running" or evaluation.under_way(store, training):
        raise UsageError(f"{id} is still at work. Stop it before you delete it.")
    folder = store.trainings.folder(id)
    converted = models_folder().glob(f"**/{folder.name}--*/")
    for one in (*converted, folder, _partial(folder)):
        shutil.rmtree(one, ignore_errors=True)
    store.trainings.delete(id)


def annotated(store: Store, id: str) -> ToolformerConfig | None:
    """Returns a Toolformer's texts and weighed calls. They are kept even if the training then failed."""
    stored = store.trainings.calls(id)
    return decode(stored, ToolformerConfig) if stored else None


def _prepare(
    playground: Playground, settings: Settings, document: str | None, reads_files: bool
) -> Callable[[Report], Prepared]:
    """Prepares and checks what it can now. The function that it returns does the rest, in the job."""
    store = playground.store
    if isinstance(settings, Toolformer):
        ready = (
            _with_earlier_calls(store, settings)
            if settings.calls_of
            else Prepared(*data.for_toolformer(settings, document))
        )
        return lambda _: ready
    if not settings.tasks:
        ready = _from_runs(store, settings, data.gathered(store, settings))
        return lambda _: ready
    tasks = data.tasks_of(store, settings, reads_files)
    if isinstance(settings, Finetune) and settings.reward_model:
        reward_model(store, settings.reward_model)
    return lambda report: _from_runs(store, settings, data.sampled(playground, settings, tasks, report))


def _with_earlier_calls(store: Store, settings: Toolformer) -> Prepared:
    source = store.trainings.get(settings.calls_of or "")
    if not (config := annotated(store, source.id)):
        raise UsageError(f"{source.id} has no weighed calls to use again.")
    check_kept(config.annotated, settings.threshold)
    return Prepared(replace(config, settings=settings), source.data)


def _from_runs(store: Store, settings: Finetune | Reward, pool: Pool) -> Prepared:
    if isinstance(settings, Reward):
        return Prepared(*data.for_reward(settings, pool, store.preferences.all()))
    rate = reward_model(store, settings.reward_model) if settings.reward_model else None
    config, tasks, about = data.for_finetuning(settings, pool, rate)
    return Prepared(config, about, Evaluation(tasks, pool.spec))


def _partial(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.partial")


class TrainingJob(BackgroundJob):
    """Prepares a training's data, has a worker process train on it, and stores what the worker reports."""

    kind = "training"

    def __init__(self, store: Store, id: str, prepare: Callable[[Report], Prepared]) -> None:
        super().__init__(id, store.trainings)
        self._trainings, self._prepare = store.trainings, prepare
        self._folder = store.trainings.folder(id)
        self._partial_folder = _partial(self._folder)

    def work(self) -> None:
        try:
            self._train(self._prepare(self._report_sampling))
        except OSError as error:
            raise JobFailed(f"Cannot write to {self._trainings.root}: {error.strerror}.") from error
        finally:
            shutil.rmtree(self._partial_folder, ignore_errors=True)

    def progress(self) -> str:
        if (training := self._trainings.get(self.id)).status != "running":
            return ""
        losses = [curve[-1] for curve in training.losses.values() if training.stage.startswith("Training")]
        return results.progress(training) + (f" · loss {losses[-1]:.3f}" if losses else "")

    def _report_sampling(self, text: str, share: float) -> None:
        self.raise_if_stopped()
        self._trainings.update(self.id, stage=f"Sampling: {text}", share=share)

    def _train(self, prepared: Prepared) -> None:
        self._trainings.update(self.id, data=prepared.about, stage="Loading PyTorch", share=None)
        make_private_folder(self._partial_folder)  # It will hold the data, and a model that has learnt it.
        (self._partial_folder / job_config.FILE).write_text(encode(prepared.config), encoding="utf-8")
        if prepared.test:
            (self._partial_folder / evaluation.FILE).write_text(encode(prepared.test), encoding="utf-8")
        worker = process.start_worker("train", self._partial_folder)
        try:
            self._follow(worker)
        finally:
            worker.kill()
        evaluation.write_record(self._trainings.get(self.id), self._partial_folder)
        self._partial_folder.rename(self._folder)

    def _follow(self, worker: WorkerProcess) -> None:
        losses: dict[str, list[float]] = {}
        while "result" not in (message := worker.receive(POLL_SECONDS)):
            self.raise_if_stopped()
            if "loss" in message:
                curve, loss = message["loss"]
                losses.setdefault(curve, []).append(loss)
                self._trainings.update(self.id, losses=losses)
            elif "calls" in message:
                self._trainings.update(self.id, calls=message["calls"])
            elif "progress" in message:
                self._trainings.update(self.id, **message["progress"])
        self._trainings.update(self.id, result=message["result"])
