"""An experiment in a terminal: starting or resuming it, its progress, and its results."""

import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn, Self

import typer

from playground.analysis.wording import plural
from playground.cli.launching import key_in
from playground.cli.printing import progress, say
from playground.experiments import cluster, grid, results, running, servers, tasks
from playground.experiments.forecast import forecast
from playground.runtime.errors import UsageError
from playground.service.playground import Playground
from playground.tools.readers.review import Review, parse_answers
from storage import Store

REPORT_SECONDS = 1.0


@dataclass(frozen=True)
class Source:
    tasks: str
    columns: dict[str, str | None]
    scorer: str | None
    resume: str | None
    name: str
    assume: list[str]


def conduct(
    playground: Playground,
    source: Source,
    values: dict[str, Any],
    scheduler: str | None,
    flags: cluster.Launch,
) -> str:
    store, asked = playground.store, grid.read_grid(values)
    review = Review(parse_answers(source.assume))
    task_set = (
        None
        if source.resume
        else tasks.load(store, source.tasks, source.columns or None, source.scorer, review)
    )
    for note in review.notes:
        progress(f"! {note}")
    with ExitStack() as stack:
        client = stack.enter_context(cluster.connected(scheduler)) if scheduler else None
        if client and not asked.at_once:
            asked = asked.model_copy(update={"at_once": cluster.threads(client)})
        id = store.experiments.get(source.resume).id if source.resume else ""
        design = (
            grid.design_of(store, asked, task_set)
            if task_set
            else grid.with_limits(store.experiments.design(id), asked)
        )
        ahead = forecast(store, design)
        if not client and flags.key_env and (server := servers.only_server(design)):
            playground.key_for(*server, key_in(flags.key_env))
        worker = cluster.worker(client, store, design, flags) if client else running.here(playground, design)
        if id:
            running.take_up(store, id, design)
        else:
            id = running.create(store, design, source.name)
            progress(f"Experiment {id}. {ahead}")
        _follow(store, id, running.Running(store, id, worker), design.at_once)
    return id


def _follow(store: Store, id: str, work: running.Running, at_once: int) -> None:
    """Ctrl-C stops it."""
    shown = None
    while True:
        try:
            ended = work.ended.wait(REPORT_SECONDS)
            text, share = running.progress_text(store, store.experiments.get(id), at_once)
            if share != shown:
                progress(text)
            if ended:
                return
            shown = share
        except KeyboardInterrupt:
            store.experiments.request_stop(id)


@dataclass(frozen=True)
class Wanted:
    against: str | None
    out: Path | None
    min_success: float | None
    as_json: bool

    def checked(self, store: Store, task_file: str = "") -> Self:
        """Before anything runs."""
        if self.against:
            store.experiments.get(self.against)
        if self.out and not (self.out.suffix.lower() in (".csv", ".json") and self.out.parent.is_dir()):
            raise UsageError(
                f"--out needs a .csv or .json file in a folder that exists, and {self.out} is none."
            )
        if self.out and task_file and self.out.resolve() == Path(task_file).expanduser().resolve():
            raise UsageError(f"--out would overwrite the tasks in {self.out}. Name another file.")
        return self

    def report(self, store: Store, id: str) -> NoReturn:
        experiment = store.experiments.get(id)
        found = results.results(results.study_of(store, experiment.id))
        document = results.document(found) | {"status": experiment.status, "error": experiment.error}
        text = results.text(found)
        if self.against:
            changes = results.changes(results.study_of(store, self.against), found.study)
            document["changes"] = results.changes_document(changes)
            text += f"\n\n{results.changes_text(changes)}"
        if self.as_json:
            print(json.dumps(document, indent=2))
        else:
            say(f"\n{text}")
        if self.out:
            self._write(self.out, json.dumps(document, indent=2), results.trials_csv(found))
        faults = [trial for trial in found.study.trials if trial.measures.outcome == "fault"]
        # A threshold that is met on the few runs that got through would hide an outage.
        too_many = len(faults) == len(found.study.trials) or (faults and self.min_success is not None)
        if unfinished := experiment.status != "finished" or too_many:
            cause = (
                faults
                and f"{plural(len(faults), 'run')} met a fault. {running.fault_of(store, faults[0].run_id)}"
            )
            progress(experiment.error or cause or "The experiment has not finished.")
        if (unfinished or faults) and experiment.status != "running":
            progress(f"To go on, or retry its faults: agent-playground experiment --resume {experiment.id}")
        low = [one for one in found.standings if (one.success or 0) < (self.min_success or 0)]
        for one in low:
            progress(f"{one.setting.label} has {one.success or 0:.0%} right, below {self.min_success:.0%}.")
        raise typer.Exit(bool(unfinished or low))

    @staticmethod
    def _write(path: Path, as_json: str, as_csv: str) -> None:
        try:
            # Excel reads a CSV as UTF-8 only after a byte-order mark.
            path.write_bytes(
                as_csv.encode("utf-8-sig") if path.suffix.lower() == ".csv" else as_json.encode()
            )
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. The experiment is saved.") from None


def listing(store: Store, as_json: bool) -> None:
    found = store.experiments.all()
    if as_json:
        print(json.dumps(list(map(asdict, found)), indent=2))
        return
    if not found:
        say("No experiments yet. Start one with: agent-playground experiment arithmetic")
    for one in found:
        when = datetime.fromtimestamp(one.created).strftime("%Y-%m-%d %H:%M")
        say(f"{one.id}  {when}  {one.status:11} {one.size:6,} runs  {one.name}")
