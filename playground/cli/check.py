"""The command `check`, which applies a task set's checks to saved runs."""

import json
from dataclasses import asdict, replace
from typing import Annotated, Any

import typer
from typer import Option

from playground import datasets
from playground.cli.options import (
    Assume,
    ChecksFiles,
    Experiment,
    Json,
    JUnit,
    KeyEnv,
    add_checks,
    key_in,
    opened,
)
from playground.cli.output import follow_job, progress, say
from playground.cli.verdicts import RunIds, picked_runs
from playground.errors import UsageError
from playground.experiments import junit
from playground.formatting import check_lines, one_line, task_title
from playground.loaders.review import Review, parse_answers
from playground.service.check_job import Checked, CheckJob
from playground.service.checks import VERDICT_COLUMNS
from playground.service.specs import read_spec


def check(
    run_ids: RunIds = None,
    tasks: Annotated[
        str | None, Option(metavar="FILE", help="A task file or set. Unset, each run's own checks.")
    ] = None,
    experiment: Experiment = None,
    checks_file: ChecksFiles = None,
    judge: Annotated[
        str | None, Option("--judge", "--model", help="The model that judges rubrics and answers.")
    ] = None,
    base_url: Annotated[str | None, Option(help="The address of that model's server.")] = None,
    key_env: KeyEnv = None,
    assume: Assume = None,
    min_success: Annotated[
        float, Option(min=0, max=1, help="Exit 1 if a smaller share of the runs passes.")
    ] = 1.0,
    junit_path: JUnit = None,
    as_json: Json = False,
) -> None:
    """Apply a task set's checks to saved or imported runs. Exits 1 unless each checked run passes."""
    junit.check_path(junit_path, tasks, *(checks_file or ()))
    add_checks(checks_file)
    with opened() as playground:
        store, review = playground.store, Review(parse_answers(assume or []))
        task_set = datasets.load(store, tasks, review=review) if tasks else None
        for note in review.notes:
            progress(f"! {note}")
        spec = read_spec({"task": "?", "model": judge or "", "base_url": base_url})
        model = playground.model(spec, judge, key_in(key_env)) if judge else None
        follow_job(
            job := CheckJob(playground, picked_runs(store, run_ids, experiment), task_set, model).start()
        )
        checked = [result for result in job.results if result.scored]
        if not (checked or job.error):
            raise UsageError(
                f"No task with checks in {tasks} belongs to these runs. "
                "A task is found by its id, or by the user's words."
                if tasks
                else "These runs have no checks. Give some with --tasks or --checks-file."
            )
        if as_json:
            print(json.dumps(list(map(_document, job.results)), indent=2))
        for result in () if as_json else job.results:
            say(f"{result.run.id}  {result.outcome if result.scored else 'no task':8} {_name(result)}")
            for line in check_lines(
                [one for one in result.scored.checks if not one.passed] if result.scored else ()
            ):
                say(f"{'':14}{line}")
        (progress if as_json else say)(job.summary())
        if job.error:
            progress(job.error)
        if junit_path:
            suite = task_set.name if task_set else "checks"
            junit.write_junit(junit_path, (_case(suite, result) for result in job.results))
        share = sum(result.outcome == "right" for result in checked) / max(len(checked), 1)
        raise typer.Exit(bool(job.error) or share < min_success)


def _name(result: Checked) -> str:
    title = one_line(result.run.name or task_title(result.run), 60)
    return f"{result.task.id}: {title}" if result.task else title


def _document(result: Checked) -> dict[str, Any]:
    scored = result.scored
    return {
        "id": result.run.id,
        "task_id": result.task and result.task.id,
        "passed": scored and scored.verdict,
        "correct": result.run.correct,
        "reason": scored and scored.score_note,
        "checks": list(map(asdict, scored.checks if scored else ())),
    }


def _case(suite: str, result: Checked) -> junit.JUnitCase:
    found = {name: getattr(result.scored, name) for name in VERDICT_COLUMNS if result.scored}
    run = replace(result.run, mark=None, **found)
    return junit.JUnitCase(suite, f"{_name(result)} ({run.id})", result.outcome, run)
