"""The `learn` commands, which train a model and show the result."""

import json
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from playground.cli.options import Json, KeyEnv, McpConfig, ToolsFiles, add_tools, key_in, opened
from playground.cli.output import (
    follow_job,
    progress,
    say,
)
from playground.parsing.text_files import read_text
from playground.service.playground import Playground
from playground.training import evaluation, jobs, results
from playground.training.job_config import read_settings
from playground.training.process import ToolformerSession
from playground.training.texts import MAX_BYTES
from storage import Store
from storage.trainings import Training

QUIET_SECONDS = 10

app = typer.Typer(
    name="learn",
    help="Train on text or on runs, and measure the result. Needs the extra learn.",
    add_completion=False,
    rich_markup_mode=None,
)

Seed = Annotated[int, Option(help="Decides the split, the samples and the order of training.")]
Tuning = Annotated[
    bool,
    Option("--tuning", help="Measure on a part of the training data, and leave the held-out part unseen."),
]
Base = Annotated[str | None, Option(metavar="HUB_ID_OR_FOLDER", help="Unset, SmolLM2-135M.")]
Count = Annotated[int | None, Option(min=1)]
Steps = Annotated[int | None, Option(min=1, help="The most steps of training.")]
HeldOut = Annotated[int | None, Option(min=1, help="The most held-out texts or tasks to measure on.")]
Runs = Annotated[
    list[str] | None, Argument(metavar="[RUN]...", help="With no runs and no other source, the bundled runs.")
]
Experiment = Annotated[str | None, Option(metavar="ID", help="Learn from this experiment's runs.")]
Saved = Annotated[bool, Option("--saved", help="Learn from all saved runs.")]
Tasks = Annotated[
    str | None,
    Option(metavar="SET|FILE", help="Sample runs on these tasks, or on the generated word-problems."),
]
Samples = Annotated[int | None, Option(min=1, help="With --tasks: runs for each task.")]
Sampling = Annotated[str | None, Option(help="With --tasks: as for run.")]


def train(
    playground: Playground, kind: str, values: dict[str, Any], as_json: bool, file: Path | None = None
) -> NoReturn:
    """Runs a training and, for a fine-tuned model, its test. Then it prints the result and exits."""
    store, settings = playground.store, read_settings(kind, values)
    job = jobs.start(playground, settings, read_text(file, MAX_BYTES) if file else None, reads_files=True)
    id, described = job.id, False

    def describe() -> str:
        nonlocal described
        if not described and (data := store.trainings.get(id).data):
            described = True
            progress(f"{id}. {data}")
        return job.progress()

    follow_job(job, QUIET_SECONDS, describe)
    if id in store.trainings.usable("finetune") and evaluation.evaluation_of(store, id).tasks:
        test = evaluation.start(playground, id)
        follow_job(test, QUIET_SECONDS, lambda: f"Testing against the base: {test.progress()}")
    report(store, id, as_json)


def report(store: Store, id: str, as_json: bool) -> NoReturn:
    training = evaluation.settled(store, store.trainings.get(id))
    document = _document(store, training)
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        say("\n".join(_lines(training, document)))
    if document["error"]:
        progress(document["error"])
    raise typer.Exit(training.status != "finished" or bool(document["error"]))


def print_trainings(store: Store, as_json: bool) -> None:
    found = [evaluation.settled(store, training) for training in store.trainings.all()]
    if as_json:
        print(json.dumps([_document(store, training) for training in found], indent=2))
        return
    if not found:
        say("No trainings yet. Start one with: agent-playground learn reward")
    for one in found:
        say(f"{one.id:17}  {datetime.fromtimestamp(one.created):%Y-%m-%d %H:%M}  {one.status:11} {one.data}")


def print_completion(store: Store, id: str, text: str, as_json: bool) -> None:
    with closing(ToolformerSession(store, progress)) as session:
        prompt, more = session.complete(id, text)
    print(json.dumps({"prompt": prompt, "text": more})) if as_json else say(prompt + more)


def _document(store: Store, training: Training) -> dict[str, Any]:
    document: dict[str, Any] = evaluation.document(training) | {
        "status": training.status,
        "error": training.error,
    }
    if training.id not in store.trainings.usable(training.kind):
        return document
    document["folder"] = str(store.trainings.folder(training.id))
    if training.kind == "finetune":
        document["model"] = evaluation.model_name(store, training.id)
        if not evaluation.evaluation_of(store, training.id).tasks:
            document["notes"] = [*document["notes"], evaluation.NO_TASKS]
        elif training.experiment_id and not document["gains"]:
            cause = store.experiments.get(training.experiment_id).error or ""
            document["error"] = (
                f"The model is saved, but its test did not finish. {cause} "
                f"Go on with: agent-playground experiment --resume {training.experiment_id}"
            )
    return document


def _lines(training: Training, document: dict[str, Any]) -> list[str]:
    lines = ["", f"{results.TITLES[training.kind]} {training.id}: {training.status}. {training.data}"]
    if rows := results.table(training):
        width = max(len(row[0]) for row in rows)
        lines += [
            "",
            *(row[0].ljust(width) + "".join(cell.rjust(14) for cell in row[1:]) for row in rows),
            "",
        ]
    lines += [f"Measured on {document['measured_on']}."] if document["measured_on"] else []
    lines += [*results.sentences(training), *(document["notes"] or ())]
    uses = {
        "toolformer": f'learn try {training.id} "TEXT"',
        "finetune": f'run "TASK" --model "{document.get("model")}"',
        "reward": f'run "TASK" --strategy best-of-n --option reward_model={training.id}',
    }
    return [*lines, *[f"Use it with: agent-playground {uses[training.kind]}"] * ("folder" in document)]


@app.command()
def toolformer(
    text: Annotated[
        Path | None, Option(dir_okay=False, help="A file of your own. Unset, generated texts.")
    ] = None,
    threshold: Annotated[float | None, Option(help="The least loss that a call must save.")] = None,
    texts: Annotated[int | None, Option(min=1, help="The most texts to annotate.")] = None,
    places: Annotated[int | None, Option(min=1, help="The most places in a text, for each tool.")] = None,
    samples: Annotated[int | None, Option(min=1, help="Calls to sample at each place.")] = None,
    calls_of: Annotated[
        str | None, Option(metavar="NAME", help="Use an earlier training's calls again.")
    ] = None,
    base: Base = None,
    epochs: Count = None,
    steps: Steps = None,
    batch: Count = None,
    rank: Count = None,
    learning_rate: float | None = None,
    held_out: HeldOut = None,
    tuning: Tuning = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Teach a small model to call the calculator and days_between inside its text."""
    values = {
        "threshold": threshold,
        "texts": texts,
        "places": places,
        "samples": samples,
        "calls_of": calls_of,
    }
    adapter = {"base": base, "epochs": epochs, "steps": steps, "batch": batch, "rank": rank, "seed": seed}
    rest = {"learning_rate": learning_rate, "held_out": held_out, "tuning": tuning}
    if text and calls_of:
        raise typer.BadParameter("Those calls come with their own text.", param_hint="--calls-of")
    with opened(attended=False) as playground:
        train(playground, "toolformer", values | adapter | rest, as_json, text)


@app.command()
def finetune(
    runs: Runs = None,
    experiment: Experiment = None,
    saved: Saved = False,
    tasks: Tasks = None,
    samples: Samples = None,
    keep: Annotated[int | None, Option(min=1, help="The most runs to keep of one task.")] = None,
    reward_model: Annotated[
        str | None, Option(metavar="NAME", help="Keep the runs that it likes best.")
    ] = None,
    model: Sampling = None,
    base_url: Sampling = None,
    strategy: Sampling = None,
    tools: Sampling = None,
    base: Base = None,
    epochs: Count = None,
    steps: Steps = None,
    batch: Count = None,
    rank: Count = None,
    learning_rate: float | None = None,
    held_out: HeldOut = None,
    tuning: Tuning = False,
    seed: Seed = 0,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    as_json: Json = False,
) -> None:
    """Train a LoRA adapter on successful runs, and test it against its base on held-out tasks."""
    add_tools(tools_file, mcp_config)
    source = {"runs": runs, "experiment": experiment, "saved": saved, "tasks": tasks, "samples": samples}
    adapter = {"base": base, "epochs": epochs, "steps": steps, "batch": batch, "rank": rank, "seed": seed}
    rest = {"learning_rate": learning_rate, "held_out": held_out, "tuning": tuning, "keep": keep}
    values = source | adapter | rest | {"reward_model": reward_model}
    _from_runs("finetune", values, model, base_url, strategy, tools, key_env, as_json)


@app.command()
def reward(
    runs: Runs = None,
    experiment: Experiment = None,
    saved: Saved = False,
    tasks: Tasks = None,
    samples: Samples = None,
    pairs: Annotated[
        str | None, Option(metavar="both|choices|verdicts", help="Where pairs come from.")
    ] = None,
    model: Sampling = None,
    base_url: Sampling = None,
    strategy: Sampling = None,
    tools: Sampling = None,
    steps: Steps = None,
    tuning: Tuning = False,
    seed: Seed = 0,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    as_json: Json = False,
) -> None:
    """Train a reward model on pairs of runs, for best-of-n's option reward_model."""
    add_tools(tools_file, mcp_config)
    source = {"runs": runs, "experiment": experiment, "saved": saved, "tasks": tasks, "samples": samples}
    values = source | {"pairs": pairs, "steps": steps, "tuning": tuning, "seed": seed}
    _from_runs("reward", values, model, base_url, strategy, tools, key_env, as_json)


@app.command()
def show(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Unset, they are listed.")] = None,
    as_json: Json = False,
) -> None:
    """List the trainings, or show one's result."""
    with opened() as playground:
        report(playground.store, name, as_json) if name else print_trainings(playground.store, as_json)


@app.command("try")
def try_(
    name: Annotated[str, Argument(metavar="NAME")],
    text: Annotated[str, Argument(metavar="TEXT")],
    as_json: Json = False,
) -> None:
    """Have a trained Toolformer go on from the start of a text."""
    with opened() as playground:
        print_completion(playground.store, name, text, as_json)


@app.command()
def delete(name: Annotated[str, Argument(metavar="NAME")], as_json: Json = False) -> None:
    """Delete a training and its model."""
    with opened() as playground:
        jobs.delete(playground.store, name)
        print_trainings(playground.store, as_json)


def _from_runs(
    kind: str,
    values: dict[str, Any],
    model: str | None,
    base_url: str | None,
    strategy: str | None,
    tools: str | None,
    key_env: str | None,
    as_json: bool,
) -> None:

    picked = None if tools is None else tools.replace(",", " ").split()
    given = {"model": model, "base_url": base_url, "strategy": strategy, "tools": picked}
    sampler = {name: value for name, value in given.items() if value is not None}
    if (sampler or values["samples"]) and not values["tasks"]:
        raise typer.BadParameter(
            "--model, --base-url, --strategy, --tools and --samples say how to sample runs, so they need it.",
            param_hint="--tasks",
        )
    with opened(attended=False) as playground:
        if model and key_env:
            playground.key_for(model, base_url, key_in(key_env))
        train(playground, kind, values | {"sampler": sampler}, as_json)
