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
from playground.cli.windows import input_is_terminal
from playground.experiments import cluster, grid, results, running, servers, tasks
from playground.experiments.forecast import forecast
from playground.experiments.problems import problems
from playground.runtime.errors import UsageError
from playground.service.playground import Playground
from playground.tools.readers.review import Review, parse_answers
from storage import Store
from storage.files import write_file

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
            _warn(problems(store, design))
            id = running.create(store, design, source.name)
            progress(f"Experiment {id}. {ahead}")
        _follow(store, id, running.Running(store, id, worker), design.at_once)
    return id


def _warn(found: tuple[str, ...]) -> None:
    """In a terminal, the person decides whether to run settings that will show nothing."""
    for problem in found:
        progress(problem)
    if found and input_is_terminal():
        typer.confirm("Run it anyway?", abort=True, err=True)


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
        if self.out and not (
            self.out.suffix.lower() in (".csv", ".json", ".xlsx") and self.out.parent.is_dir()
        ):
            raise UsageError(
                f"--out needs a .csv, .xlsx or .json file in a folder that exists, and {self.out} is none."
            )
        if self.out and task_file and self.out.resolve() == Path(task_file).expanduser().resolve():
            raise UsageError(f"--out would overwrite the tasks in {self.out}. Name another file.")
        return self

    def report(self, store: Store, id: str) -> NoReturn:
        experiment = store.experiments.get(id)
        with store.db.hiding_secrets():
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
            with store.db.hiding_secrets():
                self._write(self.out, store, found, document)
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
        if not_run := found.study.run_ids("not_run"):
            progress(f"{plural(len(not_run), 'run')} could not start. {running.fault_of(store, not_run[0])}")
            unfinished = unfinished or len(not_run) + len(faults) == len(found.study.trials)
        if found.study.run_ids("unclear"):
            progress(
                f"To settle unclear runs: agent-playground judge --experiment {experiment.id} --model MODEL"
            )
        if any(trial.measures.stale_verdict for trial in found.study.trials):
            progress(f"To score the runs again: agent-playground rescore --experiment {experiment.id}")
        raise typer.Exit(bool(self._missed(found) or unfinished))

    def _missed(self, found: results.Results) -> bool:
        """Whether any setting is below --min-success. Says which are."""
        missed = False
        for one, share in zip(found.standings, found.study.proven_success(), strict=True):
            if self.min_success and share < self.min_success:
                missed = True
                unclear = ", with its unclear runs counted as not right" * bool(one.outcomes["unclear"])
                progress(f"{one.setting.label} has {share:.0%} right, below {self.min_success:.0%}{unclear}.")
        return missed

    @staticmethod
    def _write(path: Path, store: Store, found: results.Results, document: dict[str, Any]) -> None:
        match path.suffix.lower():
            case ".csv":  # Excel reads a CSV as UTF-8 only after a byte-order mark.
                data = results.trials_csv(store, found).encode("utf-8-sig")
            case ".xlsx":
                data = results.trials_xlsx(store, found)
            case _:
                data = json.dumps(document, indent=2).encode()
        try:
            write_file(path, data)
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
