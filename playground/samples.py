"""The examples and the recorded runs that ship with the program."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from playground.config import ASSETS
from playground.diagnosis.findings import findings
from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from playground.service.playground import Playground
from storage import Store
from storage.files import write_file
from storage.migrations import UpgradedTrace
from storage.records import Run, Trace, decode, encode

RECORDINGS = ASSETS / "recordings"


class Example(BaseModel):
    title: str
    lesson: str
    spec: RunSpec
    recording: str | None = None
    """The name of its file, if a recording of it ships."""
    mends: str | None = None
    """The title of another example. This one's recording is the fork that its first finding offers."""
    outcome: str | None = None
    """How it must end for its lesson to hold: right, wrong, finished, stopped or failed."""


def examples() -> list[Example]:
    return TypeAdapter(list[Example]).validate_json((ASSETS / "examples.json").read_bytes())


def recordings() -> list[Trace]:
    files = [RECORDINGS / f"{example.recording}.json" for example in examples() if example.recording]
    return [decode(file.read_bytes(), UpgradedTrace) for file in files if file.exists()]


def install_recordings(store: Store) -> None:
    """Store each recording once for a database, so that one that someone deletes stays deleted."""
    with store.db.transaction():
        installed: dict[str, str] = store.state.get("recordings") or {}
        for trace in recordings():
            if trace.run.name not in installed:
                store.add_trace(trace)
                installed[trace.run.name] = trace.run.id
        store.state.put("recordings", installed)


def record(playground: Playground, folder: Path, only: Collection[str] = ()) -> Iterator[tuple[Example, Run]]:
    """Run each example that has a recording on the built-in model, and write the run as it came out."""
    folder.mkdir(parents=True, exist_ok=True)
    if unknown := set(only) - {example.recording for example in examples()}:
        raise UsageError(f"There is no recording named {min(unknown)!r}.")
    install_recordings(playground.store)
    made: dict[str, str] = playground.store.state.get("recordings")
    for example in examples():
        if example.recording and (not only or example.recording in only):
            started = (
                _mend(playground, made[example.mends]) if example.mends else playground.start(example.spec)
            )
            run = playground.wait(started)
            made[example.title] = run.id
            if run.new_tokens:  # A model that never answered must not replace a good recording.
                labels: dict[str, Any] = {
                    "origin": "recording",
                    "name": example.title,
                    "note": example.lesson,
                }
                trace = replace(playground.store.trace(run.id), run=replace(run, **labels))
                write_file(folder / f"{example.recording}.json", f"{encode(trace, indent=1)}\n".encode())
            yield example, run


def _mend(playground: Playground, run_id: str) -> str:
    if not (found := findings(playground.store, playground.store.runs.get(run_id))):
        raise UsageError(f"Run {run_id} has no finding to mend.")
    return playground.fork(run_id, found[0].step, Edit(put_back=found[0].put_back))
