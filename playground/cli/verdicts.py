"""The commands `rescore` and `judge`, which change stored verdicts."""

import json
from dataclasses import asdict
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from playground.cli.options import Experiment, Json, KeyEnv, key_in, opened
from playground.cli.output import (
    follow_job,
    progress,
    say,
)
from playground.formatting import one_line
from playground.results import study_of
from playground.service.specs import read_spec
from playground.service.verdicts import JudgeJob, RescoreJob, Review
from storage import Store

RunIds = Annotated[list[str] | None, Argument(metavar="[RUN]...", help="Runs' ids, or the starts of them.")]


def rescore(run_ids: RunIds = None, experiment: Experiment = None, as_json: Json = False) -> None:
    """Score saved runs again by today's rules, with no model, and say what changed."""
    with opened() as playground:
        _report(RescoreJob(playground.store, picked_runs(playground.store, run_ids, experiment)), as_json)


def judge(
    model: Annotated[str, Option(help="The judge, such as openai:gpt-5-mini.")],
    run_ids: RunIds = None,
    experiment: Experiment = None,
    base_url: Annotated[str | None, Option(help="The address of that model's server.")] = None,
    key_env: KeyEnv = None,
    as_json: Json = False,
) -> None:
    """Have a model settle the runs whose verdict is unclear. Exits 1 if it could not settle one."""
    with opened() as playground:
        picked = picked_runs(playground.store, run_ids, experiment, only_unclear=True)
        spec = read_spec({"task": "?", "model": model, "base_url": base_url})
        _report(JudgeJob(playground, picked, playground.model(spec, model, key_in(key_env))), as_json)


def picked_runs(
    store: Store, run_ids: list[str] | None, experiment: str | None, only_unclear: bool = False
) -> list[str]:

    if bool(run_ids) == bool(experiment):
        raise typer.BadParameter("Give either runs or --experiment.", param_hint="RUN")
    return run_ids or study_of(store, experiment or "").run_ids("unclear" if only_unclear else None)


def _report(review: Review, as_json: bool) -> NoReturn:
    """Runs a review, prints what it changed, and exits. Ctrl-C stops it."""
    follow_job(review.start())
    if as_json:
        document = {"runs": review.total, "changes": list(map(asdict, review.changes))}
        figures = {name: getattr(review, name) for name in ("judge_tokens", "judge_cost", "error")}
        print(json.dumps(document | figures, indent=2))
    else:
        for change in review.changes:
            say(f"{change.run}  {change.before} → {change.after}  {one_line(change.task, 60)}")
            if change.reason:
                say(f"{'':14}{one_line(change.reason)}")
        say(review.summary())
    if review.error:
        progress(review.error)
    raise typer.Exit(bool(review.error))
