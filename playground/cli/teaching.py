"""A training in a terminal: its progress, its test, and its result."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import typer

from playground.cli.printing import progress, say
from playground.experiments.lab import ExperimentLab
from playground.learn import exams, jobs, record, texts, wording
from playground.learn.settings import read_settings
from playground.learn.trying import Trying
from playground.parsing.input_files import read_text
from playground.service.playground import Playground
from storage import Store
from storage.trainings import Training

POLL_SECONDS, REPORT_SECONDS = 0.2, 10


def teach(
    playground: Playground, kind: str, values: dict[str, Any], as_json: bool, file: Path | None = None
) -> NoReturn:
    store, lab = playground.store, ExperimentLab(playground, reads_files=True)
    id = jobs.start(
        store, lab, read_settings(kind, values), read_text(file, texts.MOST_BYTES) if file else None
    )
    told = set()

    def training_state() -> str | None:
        if (training := store.trainings.get(id)).data and training.data not in told:
            told.add(training.data)
            progress(f"{id}. {training.data}")
        losses = (
            [curve[-1] for curve in training.losses.values()] if training.stage.startswith("Training") else []
        )
        loss = f" · loss {losses[-1]:.3f}" if losses else ""
        return wording.progress(training) + loss if training.status == "running" else None

    _follow(training_state, lambda: store.trainings.request_stop(id))
    if id in store.trainings.usable("finetune") and exams.exam_of(store, id).tasks:
        experiment = exams.start(store, lab, id)

        def exam_state() -> str | None:
            running = store.experiments.get(experiment).status == "running"
            return f"Testing against the base: {lab.progress(experiment)[0]}" if running else None

        _follow(exam_state, lambda: store.experiments.request_stop(experiment))
    report(store, id, as_json)


def report(store: Store, id: str, as_json: bool) -> NoReturn:
    training = exams.settled(store, store.trainings.get(id))
    document = _document(store, training)
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        say("\n".join(_lines(training, document)))
    if document["error"]:
        progress(document["error"])
    raise typer.Exit(training.status != "finished" or bool(document["error"]))


def listing(store: Store, as_json: bool) -> None:
    found = [exams.settled(store, training) for training in store.trainings.all()]
    if as_json:
        print(json.dumps([_document(store, training) for training in found], indent=2))
        return
    if not found:
        say("No trainings yet. Start one with: agent-playground learn reward")
    for one in found:
        say(f"{one.id:17}  {datetime.fromtimestamp(one.created):%Y-%m-%d %H:%M}  {one.status:11} {one.data}")


def write(store: Store, id: str, text: str, as_json: bool) -> None:
    with closing(Trying(store)) as trying:
        prompt, more = trying.complete(id, text)
    print(json.dumps({"prompt": prompt, "text": more})) if as_json else say(prompt + more)


def _follow(state: Callable[[], str | None], stop: Callable[[], None]) -> None:
    """Prints each new stage at once, and its progress now and then. Ctrl-C stops the work."""
    stage, shown = "", 0.0
    while True:
        try:
            if (text := state()) is None:
                return
            now = text.replace(" · ", ":").partition(":")[0]
            if now != stage or time.monotonic() - shown > REPORT_SECONDS:
                progress(text)
                stage, shown = now, time.monotonic()
            time.sleep(POLL_SECONDS)
        except KeyboardInterrupt:
            stop()


def _document(store: Store, training: Training) -> dict[str, Any]:
    document: dict[str, Any] = record.document(training) | {
        "status": training.status,
        "error": training.error,
    }
    if training.id not in store.trainings.usable(training.kind):
        return document
    document["folder"] = str(store.trainings.folder(training.id))
    if training.kind == "finetune":
        document["model"] = exams.model_name(store, training.id)
        if not exams.exam_of(store, training.id).tasks:
            document["notes"] = [*document["notes"], exams.NO_TASKS]
        elif training.experiment_id and not document["gains"]:
            cause = store.experiments.get(training.experiment_id).error or ""
            document["error"] = (
                f"The model is saved, but its test did not finish. {cause} "
                f"Go on with: agent-playground experiment --resume {training.experiment_id}"
            )
    return document


def _lines(training: Training, document: dict[str, Any]) -> list[str]:
    lines = ["", f"{wording.TITLES[training.kind]} {training.id}: {training.status}. {training.data}"]
    if rows := wording.table(training):
        width = max(len(row[0]) for row in rows)
        lines += [
            "",
            *(row[0].ljust(width) + "".join(cell.rjust(14) for cell in row[1:]) for row in rows),
            "",
        ]
    lines += [f"Measured on {document['measured_on']}."] if document["measured_on"] else []
    lines += [*wording.sentences(training), *(document["notes"] or ())]
    uses = {
        "toolformer": f'learn try {training.id} "TEXT"',
        "finetune": f'run "TASK" --model "{document.get("model")}"',
        "reward": f'run "TASK" --strategy best-of-n --option reward_model={training.id}',
    }
    return [*lines, *[f"Use it with: agent-playground {uses[training.kind]}"] * ("folder" in document)]
