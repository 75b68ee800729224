"""Starting, following and deleting trainings.

A model's folder appears by one rename, once all of it is written. Until then it is a `.partial` one,
which goes when the training ends in any other way.
"""

import secrets
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from playground.errors import ON_REQUEST, UsageError
from playground.jobs.processes import WorkerProcess
from playground.models.local.weights import Weights
from playground.service.run_setup import reward_model
from playground.training import data, evaluation, job_config, process
from playground.training.data import Pool
from playground.training.evaluation import Evaluation
from playground.training.job_config import Finetune, Order, Reward, Settings, Toolformer, ToolformerConfig
from playground.training.lab import Lab
from storage import Store, StoreError
from storage.files import make_private_folder
from storage.records import RunStatus, decode, encode
from storage.trainings import Training

POLL_SECONDS = 0.2
OF_THE_CALLS = ("base", "seed", "tuning", "texts", "places", "samples", "held_out")
"""Settings that come with calls which are used again, since they decided the texts and the split."""
Tell = Callable[[str, float], None]


@dataclass(frozen=True)
class Prepared:
    order: Order
    about: str
    exam: Evaluation | None = None


class Stopped(Exception):
    pass


def start(store: Store, lab: Lab, settings: Settings, document: str | None = None) -> str:
    """Train in the background. Too little data is refused now, unless it is yet to be sampled."""
    process.require()
    if isinstance(settings, Toolformer) and settings.calls_of:
        source = store.trainings.get(settings.calls_of).settings
        settings = settings.model_copy(update={name: source[name] for name in OF_THE_CALLS if name in source})
    prepare = _preparing(store, lab, settings, document)
    id = f"{settings.kind}-{secrets.token_hex(3)}"
    store.trainings.add(
        Training(id, time.time(), settings.kind, settings.model_dump(mode="json"), stage="Starting")
    )
    for leftover in store.trainings.root.glob("*.partial"):
        shutil.rmtree(leftover, ignore_errors=True)
    threading.Thread(target=_Job(store, id).run, args=[prepare], name="training", daemon=True).start()
    return id


def delete(store: Store, id: str) -> None:
    training = store.trainings.get(id)
    if training.status == "running" or evaluation.under_way(store, training):
        raise UsageError(f"{id} is still at work. Stop it before you delete it.")
    folder = store.trainings.folder(id)
    with suppress(UsageError):  # Only a language model has a copy that was converted for the engine.
        shutil.rmtree(Weights(str(folder)).folder, ignore_errors=True)
    for one in (folder, _partial(folder)):
        shutil.rmtree(one, ignore_errors=True)
    store.trainings.delete(id)


def annotated(store: Store, id: str) -> ToolformerConfig | None:
    """A Toolformer's texts and weighed calls. They are kept even if it went no further."""
    stored = store.trainings.calls(id)
    return decode(stored, ToolformerConfig) if stored else None


def _preparing(
    store: Store, lab: Lab, settings: Settings, document: str | None
) -> Callable[[Tell], Prepared]:
    if isinstance(settings, Toolformer):
        ready = (
            _again(store, settings)
            if settings.calls_of
            else Prepared(*data.for_toolformer(settings, document))
        )
        return lambda _: ready
    if not settings.tasks:
        ready = _from_runs(store, settings, data.gathered(store, settings))
        return lambda _: ready
    tasks = data.tasks_of(lab, settings)
    if isinstance(settings, Finetune) and settings.reward_model:
        reward_model(store, settings.reward_model)
    return lambda tell: _from_runs(store, settings, data.sampled(store, lab, settings, tasks, tell))


def _again(store: Store, settings: Toolformer) -> Prepared:
    source = store.trainings.get(settings.calls_of or "")
    if not (order := annotated(store, source.id)):
        raise UsageError(f"{source.id} has no weighed calls to use again.")
    data.check_kept(order.annotated, settings.threshold)
    return Prepared(replace(order, settings=settings), source.data)


def _from_runs(store: Store, settings: Finetune | Reward, pool: Pool) -> Prepared:
    if isinstance(settings, Reward):
        return Prepared(*data.for_reward(settings, pool, store.preferences.all()))
    rate = reward_model(store, settings.reward_model) if settings.reward_model else None
    order, tasks, about = data.for_finetuning(settings, pool, rate)
    return Prepared(order, about, Evaluation(tasks, pool.spec))


def _partial(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.partial")


class _Job:
    """Whatever happens, it leaves the training ended, with the cause."""

    def __init__(self, store: Store, id: str) -> None:
        self._store, self._trainings, self._id = store, store.trainings, id
        self._folder = store.trainings.folder(id)
        self._work = _partial(self._folder)

    def run(self, prepare: Callable[[Tell], Prepared]) -> None:
        ending: tuple[RunStatus, str | None] = ("finished", None)
        try:
            self._train(prepare(self._sampling))
        except Stopped:
            ending = ("stopped", ON_REQUEST)
        except (UsageError, StoreError) as error:
            ending = ("failed", str(error))
        except OSError as error:
            ending = ("failed", f"Cannot write to {self._trainings.root}: {error.strerror}.")
        except Exception as error:
            ending = ("failed", f"The training hit a bug: {type(error).__name__}: {error}")
        shutil.rmtree(self._work, ignore_errors=True)
        self._trainings.finish(self._id, *ending)

    def _sampling(self, text: str, share: float) -> None:
        self._check_stop()
        self._trainings.update(self._id, stage=f"Sampling: {text}", share=share)

    def _train(self, prepared: Prepared) -> None:
        self._trainings.update(self._id, data=prepared.about, stage="Loading PyTorch", share=None)
        make_private_folder(self._work)  # It will hold the data, and a model that has learnt it.
        (self._work / job_config.FILE).write_text(encode(prepared.order), encoding="utf-8")
        if prepared.exam:
            (self._work / evaluation.FILE).write_text(encode(prepared.exam), encoding="utf-8")
        worker = process.start_worker("train", self._work)
        try:
            self._follow(worker)
        finally:
            worker.kill()
        evaluation.write_record(self._trainings.get(self._id), self._work)
        self._work.rename(self._folder)

    def _follow(self, worker: WorkerProcess) -> None:
        losses: dict[str, list[float]] = {}
        while "result" not in (message := worker.receive(POLL_SECONDS)):
            self._check_stop()
            if "loss" in message:
                curve, loss = message["loss"]
                losses.setdefault(curve, []).append(loss)
                self._trainings.update(self._id, losses=losses)
            elif "calls" in message:
                self._trainings.update(self._id, calls=message["calls"])
            elif "progress" in message:
                self._trainings.update(self._id, **message["progress"])
        self._trainings.update(self._id, result=message["result"])

    def _check_stop(self) -> None:
        if self._trainings.stop_requested(self._id):
            raise Stopped
