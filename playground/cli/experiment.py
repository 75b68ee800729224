"""The commands `experiment` and `experiments`."""

import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NoReturn, Self

import typer
from typer import Argument, Option

from playground import datasets, results
from playground.cli import agents, run
from playground.cli.options import (
    AllowIrreversible,
    AllowPrivate,
    Assume,
    ChecksFiles,
    Json,
    JUnit,
    KeyEnv,
    McpConfig,
    NewLabels,
    ToolsFiles,
    add_checks,
    add_tools,
    key_in,
    opened,
    parse_labels,
)
from playground.cli.output import (
    follow_job,
    progress,
    say,
)
from playground.cli.windows import input_is_terminal
from playground.errors import UsageError
from playground.experiments import cluster, junit, runner
from playground.experiments.grid import design_of, only_server, read_grid, with_limits
from playground.experiments.preflight import forecast, problems
from playground.formatting import plural
from playground.loaders.review import Review, parse_answers
from playground.runtime.spec import BUILT_IN_MODEL
from playground.service.playground import Playground
from storage import Store
from storage.files import write_file

Several = Annotated[list[str] | None, Option(metavar="A,B", help="One or several.")]
Out = Annotated[Path | None, Option(dir_okay=False, help="Also write the results, as .csv, .xlsx or .json.")]
Against = Annotated[
    str | None, Option(metavar="ID", help="An earlier experiment: what was mended, what broke.")
]
MinSuccess = Annotated[
    float | None,
    Option(
        min=0,
        max=1,
        help="Exit 1 if any setting's share of right runs is below this. Unclear is not right. "
        "Unset, every checked run must be right under --junit or --checks-file.",
    ),
]
RESUME_PARAMETERS = {
    "resume",
    "at_once",
    "per_minute",
    "cap",
    "scheduler",
    "min_success",
    "against",
    "out",
    "as_json",
    "verbose",
}
RESUME_PARAMETERS |= {
    "key_env",
    "tools_file",
    "checks_file",
    "junit_path",
    "mcp_config",
    "allow_irreversible",
    "allow_private",
    "agent",
    "answer_from",
}
"""The parameters that may be given with --resume."""


@dataclass(frozen=True)
class TaskSource:
    """Where the tasks come from: a file or set, with how to read it, or an experiment to resume."""

    tasks: str
    columns: dict[str, str | None]
    scorer: str | None
    resume: str | None
    name: str
    assume: list[str]
    labels: dict[str, str]


def run_experiment(
    playground: Playground,
    source: TaskSource,
    values: dict[str, Any],
    scheduler: str | None,
    flags: cluster.WorkerFlags,
) -> str:
    """Starts or resumes an experiment, follows it to its end, and returns its id."""
    store, asked = playground.store, read_grid(values)
    review = Review(parse_answers(source.assume))
    task_set = (
        None
        if source.resume
        else datasets.load(store, source.tasks, source.columns or None, source.scorer, review)
    )
    for note in review.notes:
        progress(f"! {note}")
    with ExitStack() as stack:
        client = stack.enter_context(cluster.connected(scheduler)) if scheduler else None
        if client and not asked.at_once:
            asked = asked.model_copy(update={"at_once": cluster.thread_count(client)})
        id = store.experiments.get(source.resume).id if source.resume else ""
        design = (
            replace(design_of(store, asked, task_set), labels=source.labels)
            if task_set
            else with_limits(store.experiments.design(id), asked)
        )
        ahead = forecast(store, design)
        if not client and flags.key_env and (server := only_server(design)):
            playground.key_for(*server, key_in(flags.key_env))
        worker = (
            cluster.cluster_worker(client, store, design, flags)
            if client
            else runner.local_worker(playground, design)
        )
        if id:
            runner.reopen(store, id, design)
        else:
            _warn(problems(store, design))
            id = runner.create(store, design, source.name)
            progress(f"Experiment {id}. {ahead}")
        follow_job(runner.ExperimentJob(store, id, worker).start())
    return id


def _warn(found: tuple[str, ...]) -> None:
    """Prints why settings would show nothing and, in a terminal, asks whether to go on."""
    for problem in found:
        progress(problem)
    if found and input_is_terminal():
        typer.confirm("Run it anyway?", abort=True, err=True)


@dataclass(frozen=True)
class ReportOptions:
    """The flags that say how to report an experiment's results."""

    against: str | None
    out: Path | None
    min_success: float | None
    as_json: bool
    junit_path: Path | None = None
    own_checks: bool = False

    def checked(self, store: Store, task_file: str = "") -> Self:
        """Refuses flags that cannot work, before anything runs."""
        junit.check_path(self.junit_path, task_file, self.out)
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
        if self.junit_path:
            with store.db.hiding_secrets():
                junit.write_junit(self.junit_path, junit.trial_cases(store, experiment.id, found.study))
        faults = [trial for trial in found.study.trials if trial.measures.outcome == "fault"]
        # A threshold that is met on the few runs that got through would hide an outage.
        too_many = len(faults) == len(found.study.trials) or (faults and self.min_success is not None)
        if unfinished := experiment.status != "finished" or too_many:
            cause = (
                faults
                and f"{plural(len(faults), 'run')} met a fault. {runner.fault_of(store, faults[0].run_id)}"
            )
            progress(experiment.error or cause or "The experiment has not finished.")
        if (unfinished or faults) and experiment.status != "running":
            progress(f"To go on, or retry its faults: agent-playground experiment --resume {experiment.id}")
        if not_run := found.study.run_ids("not_run"):
            progress(f"{plural(len(not_run), 'run')} could not start. {runner.fault_of(store, not_run[0])}")
            unfinished = unfinished or len(not_run) + len(faults) == len(found.study.trials)
        if found.study.run_ids("unclear"):
            progress(
                f"To settle unclear runs: agent-playground judge --experiment {experiment.id} --model MODEL"
            )
        if any(trial.measures.stale_verdict for trial in found.study.trials):
            progress(f"To score the runs again: agent-playground rescore --experiment {experiment.id}")
        raise typer.Exit(bool(self._missed(found) or unfinished))

    def _missed(self, found: results.Results) -> bool:
        """Whether any setting is below --min-success or, in a test with none, any run fails. Says which."""
        if self.min_success is None and (self.junit_path or self.own_checks):
            trials = found.study.trials
            if failed := sum(trial.measures.outcome not in ("right", "unscored") for trial in trials):
                progress(
                    f"{failed:,} of {plural(len(trials), 'run')} did not pass. "
                    "To allow a share of failures, give --min-success."
                )
            return bool(failed)
        missed = False
        for one, share in zip(found.standings, found.study.proven_success(), strict=True):
            if self.min_success and share < self.min_success:
                missed = True
                unclear = ", with its unclear runs counted as not right" * bool(one.outcomes["unclear"])
                progress(f"{one.setting.label} has {share:.0%} right, below {self.min_success:.0%}{unclear}.")
        return missed

    @staticmethod
    def _write(path: Path, store: Store, found: results.Results, document: dict[str, Any]) -> None:
        try:
            write_file(path, results.file_contents(store, found, path.suffix, document))
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. The experiment is saved.") from None


def print_experiments(store: Store, as_json: bool) -> None:
    found = store.experiments.all()
    if as_json:
        print(json.dumps(list(map(asdict, found)), indent=2))
        return
    if not found:
        say("No experiments yet. Start one with: agent-playground experiment arithmetic")
    for one in found:
        when = datetime.fromtimestamp(one.created).strftime("%Y-%m-%d %H:%M")
        say(f"{one.id}  {when}  {one.status:11} {one.size:6,} runs  {one.name}")


def experiment(
    context: typer.Context,
    tasks: Annotated[str | None, Argument(metavar="TASKS", help="A file or a set. See: list tasks.")] = None,
    agent: agents.NamedAgents = None,
    answer_from: agents.AnswerFrom = "reply",
    strategy: Several = None,
    memory: Several = None,
    budget: Annotated[list[str] | None, Option(metavar="A,B", help="One or several; 0 for none.")] = None,
    model: Several = None,
    tools: Annotated[
        list[str] | None, Option(help="One set, parted by commas. Repeat it to compare sets.")
    ] = None,
    option: Annotated[
        list[str] | None,
        Option(metavar="K=V", help="As for run. Repeat a K, such as prompt, to compare values."),
    ] = None,
    team: Annotated[list[str] | None, Option(metavar="NAME|FILE.json", help="Repeatable.")] = None,
    saved: Annotated[
        list[str] | None, Option(metavar="NAME", help="Settings saved on the page. Repeatable.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Runs of each task under each setting.")] = 1,
    first: Annotated[int | None, Option(min=1, help="Take only the first so many tasks.")] = None,
    task_column: Annotated[str | None, Option(help="Where its name is not a usual one.")] = None,
    expected_column: Annotated[str | None, Option(help='Likewise; "" if there is none.')] = None,
    assume: Assume = None,
    scorer: run.Scorer = None,
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="Judges the rubrics. Unset, each run's model.")
    ] = None,
    user_model: run.UserModel = None,
    user_turns: run.UserTurns = None,
    at_once: Annotated[
        int | None, Option(min=1, help="Unset: 4, 1 on a local model, or a cluster's threads.")
    ] = None,
    per_minute: Annotated[float | None, Option(help="The most model calls a minute.")] = None,
    cap: Annotated[float | None, Option(help="The most US dollars in all.")] = None,
    min_success: MinSuccess = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    resume: Annotated[
        str | None, Option(metavar="ID", help="Make an experiment's missing runs, and retry its faults.")
    ] = None,
    name: str = "",
    label: NewLabels = None,
    against: Against = None,
    out: Out = None,
    junit_path: JUnit = None,
    base_url: str | None = None,
    key_env: KeyEnv = None,
    max_steps: run.MaxSteps = None,
    max_tokens: Annotated[int | None, Option(min=1, help="In a run.")] = None,
    max_cost: Annotated[float | None, Option(help="In a run.")] = None,
    max_seconds: Annotated[float | None, Option(help="In a run.")] = None,
    temperature: float = 0.0,
    reply_tokens: Annotated[int | None, Option(min=1)] = None,
    seed: int = 0,
    file: Annotated[list[Path] | None, Option(dir_okay=False, help="As for run.")] = None,
    documents: str | None = None,
    table: str | None = None,
    recall_first: Annotated[
        bool, Option("--recall-first", help="Trials then share long-term memory.")
    ] = False,
    episodes: Annotated[bool, Option("--episodes", help="Trials then share long-term memory.")] = False,
    tools_file: ToolsFiles = None,
    checks_file: ChecksFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Run every combination of settings on a set of tasks, and say which is better."""
    if bool(tasks) == bool(resume):
        raise typer.BadParameter("Give either the tasks or --resume.", param_hint="TASKS")
    for flag in context.command.params if resume else ():
        source = context.get_parameter_source(flag.name or "")
        if flag.name not in RESUME_PARAMETERS and source and source.name == "COMMANDLINE":
            raise typer.BadParameter(
                "An experiment resumes with the settings that it had.", param_hint=flag.opts[0]
            )
    agents.check_flags(context)
    if agent and scheduler:
        raise typer.BadParameter("An own agent runs only on this computer.", param_hint="--scheduler")
    if checks_file and scheduler:
        raise typer.BadParameter("Your own checks run only on this computer.", param_hint="--scheduler")
    junit.check_path(junit_path, *(checks_file or ()), *(tools_file or ()))
    own = add_tools(tools_file, mcp_config)
    add_checks(checks_file)
    limits = run.given_limits(max_steps, max_tokens, max_cost, max_seconds)
    base: dict[str, Any] = {
        "tools": ["search", "calculator", *own],
        "limits": limits,
        "files": run.workspace(file or []),
    }
    base |= {"temperature": temperature, "reply_tokens": reply_tokens, "seed": seed, "documents": documents}
    base |= {"table": table, "recall_first": recall_first, "episodes": episodes}
    base |= run.user_settings(user_model, user_turns)
    base |= {"base_url": base_url} if agent and not model else {}
    models = _split(model) or [BUILT_IN_MODEL] * bool(base_url and not agent)
    served = [name for name in models if not name.lower().startswith(("local:", "script:"))] or models
    grid: dict[str, Any] = {
        "base": base,
        "saved": saved or (),
        "judge": judge,
        "memory": _split(memory),
        "budget": [None if text.lower() in ("0", "none") else text for text in _split(budget)],
        "model": [(name, base_url if name in served else None) for name in models],
        "tools": [names.replace(",", " ").split() for names in tools or ()],
        "options": _axes(option or []) | ({"team": list(map(run.team_named, team))} if team else {}),
        **{"first": first, "repeats": repeats, "at_once": at_once, "cap": cap, "per_minute": per_minute},
    }
    columns = {
        part: column or None
        for part, column in (("task", task_column), ("expected", expected_column))
        if column is not None
    }
    flags = cluster.WorkerFlags(
        tuple(map(Path.absolute, tools_file or ())), mcp_config, key_env, allow_irreversible, allow_private
    )
    with opened(
        attended=False, allow_irreversible=allow_irreversible, allow_private=allow_private
    ) as playground:
        named = playground.agents.add_named(agent or [], answer_from)
        playground.agents.allow_server(base.get("base_url"))
        grid["strategy"] = [*(one.strategy for one in named), *_split(strategy)]
        grid["options"] |= {"answer_from": [answer_from]} if named else {}
        reporting = ReportOptions(against, out, min_success, as_json, junit_path, bool(checks_file)).checked(
            playground.store, tasks or ""
        )
        given = TaskSource(tasks or "", columns, scorer, resume, name, assume or [], parse_labels(label))
        reporting.report(playground.store, run_experiment(playground, given, grid, scheduler, flags))


def experiments(
    id: Annotated[str | None, Argument(metavar="[ID]", help="Unset, they are listed.")] = None,
    against: Against = None,
    out: Out = None,
    junit_path: JUnit = None,
    min_success: MinSuccess = None,
    as_json: Json = False,
) -> None:
    """List saved experiments, or show one's results."""
    with opened() as playground:
        if id:
            ReportOptions(against, out, min_success, as_json, junit_path).checked(playground.store).report(
                playground.store, id
            )
        print_experiments(playground.store, as_json)


def _split(texts: list[str] | None) -> list[str]:
    return [part.strip() for text in texts or () for part in text.split(",") if part.strip()]


def _axes(pairs: list[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not of the form name=value.", param_hint="--option")
        axes.setdefault(name.strip().replace("-", "_"), []).append(run.option_value(name, value))
    return axes
