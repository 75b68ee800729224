"""The commands `patterns` and `ask`, which say what many runs have in common."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import typer
from typer import Argument, Option

from playground.cli.filters import LabelFilter, Outcome, Search, Since, Until, query_of
from playground.cli.options import BaseUrl, Experiment, Json, KeyEnv, key_in, opened
from playground.cli.output import follow_job, progress, say
from playground.cli.windows import input_is_terminal
from playground.diagnosis import questions
from playground.diagnosis.background import FindingsJob
from playground.diagnosis.findings import undiagnosed
from playground.diagnosis.patterns import (
    NO_CAUSE,
    Count,
    Pattern,
    Patterns,
    count_answers,
    count_failures,
    find_patterns,
)
from playground.diagnosis.questions import Question, QuestionJob
from playground.errors import UsageError
from playground.formatting import one_line, plural
from playground.results import Study, in_words, study_of, study_of_selection
from playground.results.failures import counts_text, placed_runs
from playground.runtime.spec import BUILT_IN_MODEL
from playground.service.playground import Playground
from playground.service.specs import read_spec
from storage import Store
from storage.runs import Query

QUIET_SECONDS = 2
By = Annotated[list[str] | None, Option("--by", metavar="LABEL", help="Count for each value of a label.")]
ModelName = Annotated[str | None, Option("--model", help="The model that reads. Default: the built-in one.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only say what the model would cost.")]
Yes = Annotated[bool, Option("--yes", help="In a terminal, do not ask before the model is paid for.")]


@dataclass(frozen=True)
class ModelOptions:
    name: str | None
    base_url: str | None
    key_env: str | None
    dry_run: bool
    yes: bool


def patterns(
    label: LabelFilter = None,
    by: By = None,
    search: Search = "",
    since: Since = "",
    until: Until = "",
    experiment: Experiment = None,
    sort: Annotated[bool, Option("--sort", help="Have a model sort the runs with no known cause.")] = False,
    model: ModelName = None,
    base_url: BaseUrl = None,
    key_env: KeyEnv = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Group failed runs by their first cause, largest first. No model is called without --sort."""
    if not sort and (model or base_url or key_env or dry_run):
        raise UsageError("A model is used only with --sort.")
    with opened() as playground:
        store, error = playground.store, None
        study = _study(store, query_of(store, search, label, since, until), by, experiment)
        found = _patterns(store, study)
        if sort:
            options = ModelOptions(model, base_url, key_env, dry_run, yes)
            error = _ask(playground, questions.SORTING, found.unexplained, options, as_json)
            found = _patterns(store, study)
        rows = list(
            zip(found.found, count_failures(found, placed_runs(study), len(study.settings)), strict=True)
        )
        if as_json:
            rows.sort(key=lambda row: -len(row[0].members))
            print(json.dumps([_document(study, *row, bool(by or experiment)) for row in rows], indent=2))
        else:
            failed = sum(len(pattern.members) for pattern in found.found)
            say(
                f"{failed:,} of {plural(len(study.trials), 'run')} failed."
                if study.trials
                else "No run matches."
            )
            _print_rows(study, rows, bool(by or experiment))
        if found.unread:
            progress(f"Left out, for lack of findings: {plural(len(found.unread), 'failed run')}.")
    raise typer.Exit(bool(error or found.unread))


def ask(
    question: Annotated[str, Argument(metavar="QUESTION", help='Such as "Did it promise a refund?"')],
    name: Annotated[str, Option(help="The label for the answers. Default: the question's words.")] = "",
    choice: Annotated[
        list[str] | None, Option(help="A possible answer, in place of yes and no. Repeatable.")
    ] = None,
    label: LabelFilter = None,
    by: By = None,
    search: Search = "",
    since: Since = "",
    until: Until = "",
    outcome: Outcome = "",
    experiment: Experiment = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    key_env: KeyEnv = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Have a model answer a question of each selected run, as a label that cites its step.

    Runs that have the label are skipped, so the same command resumes. Exits 1 if a run got no answer.
    """
    with opened() as playground:
        store = playground.store
        asked = questions.make_question(store, question, name, choice or ())
        study = _study(store, query_of(store, search, label, since, until, outcome), by, experiment)
        options = ModelOptions(model, base_url, key_env, dry_run, yes)
        error = _ask(playground, asked, study.run_ids(), options, as_json)
        with store.db.hiding_secrets():
            answers = questions.answers_to(store, asked, study.run_ids())
        if as_json:
            cited = [
                {"run": id, "answer": answer.title, "step": step, "quote": origin.note, "by": origin.by}
                for answer in answers
                for id, step, origin in answer.members
                if origin
            ]
            print(json.dumps({"label": asked.label, "answers": cited, "error": error}, indent=2))
        else:
            say(f"Label: {asked.label}")
            counts = count_answers(answers, placed_runs(study), len(study.settings))
            _print_rows(study, list(zip(answers, counts, strict=True)), bool(by or experiment))
    raise typer.Exit(bool(error))


def _study(store: Store, query: Query, by: list[str] | None, experiment: str | None) -> Study:
    if experiment and (by or query != Query()):
        raise UsageError("--experiment takes all of an experiment's runs, by setting. Leave out the filters.")
    with store.db.hiding_secrets():
        study = (
            study_of(store, experiment)
            if experiment
            else study_of_selection(store, replace(query, trials=True), by or ())
        )
    return in_words(study)


def _patterns(store: Store, study: Study) -> Patterns:
    """Works out the findings that are missing, and then the patterns."""
    if unread := undiagnosed(store, study.run_ids()):
        follow_job(job := FindingsJob(store, unread).start(), QUIET_SECONDS)
        if job.error:
            progress(job.error)
        if job.status != "finished":
            raise typer.Exit(1)
    with store.db.hiding_secrets():
        return find_patterns(store, study.run_ids())


def _ask(
    playground: Playground, question: Question, run_ids: list[str], options: ModelOptions, as_json: bool
) -> str | None:
    """Says the cost, and has the model answer. Returns why some run got no answer."""
    spec = read_spec({"task": "?", "model": options.name or BUILT_IN_MODEL, "base_url": options.base_url})
    ahead = questions.estimate(playground.store, question, run_ids, spec.model, spec.base_url)
    if options.dry_run:
        print(json.dumps(asdict(ahead), indent=2) if as_json else ahead)
        raise typer.Exit
    progress(str(ahead))
    if not ahead.runs:
        return None
    model = playground.model(spec, spec.model, key_in(options.key_env))
    if ahead.cost != 0 and input_is_terminal() and not options.yes:
        typer.confirm("Go on?", abort=True, err=True)
    follow_job(job := QuestionJob(playground, question, run_ids, model).start(), QUIET_SECONDS)
    for line in filter(None, (job.summary(), job.error)):
        progress(line)
    return job.error


def _document(study: Study, pattern: Pattern, counts: list[Count], grouped: bool) -> dict[str, Any]:
    groups = [
        {"group": setting.label, "runs": count.runs, "out_of": count.out_of, "change": count.change or None}
        for setting, count in zip(study.settings, counts, strict=True)
    ]
    return {
        "title": pattern.title,
        "runs": pattern.run_ids,
        "kind": pattern.kind,
        "example": {"run": pattern.example.run_id, "step": pattern.example.step},
        "model_labelled": pattern.model_labelled,
    } | ({"groups": groups} if grouped else {})


def _print_rows(study: Study, rows: Sequence[tuple[Pattern, list[Count]]], grouped: bool) -> None:
    for pattern, counts in rows:
        if pattern.kind == NO_CAUSE:
            say()
        run_id, step, _ = pattern.example
        labelled = f", {pattern.model_labelled:,} model-labelled" * bool(pattern.model_labelled)
        example = f"for example {run_id}{f' at step {step}' * bool(step)}{labelled}"
        say(f"{len(pattern.members):>6,}  {one_line(pattern.title)}  ({example})")
        if grouped:
            say(f"{'':8}{counts_text(study, counts)}")
