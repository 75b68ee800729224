"""The commands for training. Each imports what it needs when called, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from playground.cli.launching import Json, KeyEnv, McpConfig, ToolsFiles, add_tools, key_in, opened

app = typer.Typer(
    help="Train on text or on runs, and measure the result. Needs: make learn", rich_markup_mode=None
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
    from playground.cli import teaching

    values = {
        "threshold": threshold,
        "texts": texts,
        "places": places,
        "samples": samples,
        "calls_of": calls_of,
    }
    adapting = {"base": base, "epochs": epochs, "steps": steps, "batch": batch, "rank": rank, "seed": seed}
    rest = {"learning_rate": learning_rate, "held_out": held_out, "tuning": tuning}
    if text and calls_of:
        raise typer.BadParameter("Those calls come with their own text.", param_hint="--calls-of")
    with opened(attended=False) as playground:
        teaching.teach(playground, "toolformer", values | adapting | rest, as_json, text)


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
    adapting = {"base": base, "epochs": epochs, "steps": steps, "batch": batch, "rank": rank, "seed": seed}
    rest = {"learning_rate": learning_rate, "held_out": held_out, "tuning": tuning, "keep": keep}
    values = source | adapting | rest | {"reward_model": reward_model}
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
    from playground.cli import teaching

    with opened() as playground:
        teaching.report(playground.store, name, as_json) if name else teaching.listing(
            playground.store, as_json
        )


@app.command("try")
def try_(
    name: Annotated[str, Argument(metavar="NAME")],
    text: Annotated[str, Argument(metavar="TEXT")],
    as_json: Json = False,
) -> None:
    """Have a trained Toolformer go on from the start of a text."""
    from playground.cli import teaching

    with opened() as playground:
        teaching.write(playground.store, name, text, as_json)


@app.command()
def delete(name: Annotated[str, Argument(metavar="NAME")], as_json: Json = False) -> None:
    """Delete a training and its model."""
    from playground.cli import teaching
    from playground.learn import jobs

    with opened() as playground:
        jobs.delete(playground.store, name)
        teaching.listing(playground.store, as_json)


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
    from playground.cli import teaching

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
        teaching.teach(playground, kind, values | {"sampler": sampler}, as_json)
