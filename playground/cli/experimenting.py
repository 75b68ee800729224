"""The commands for experiments. Each imports what it needs when called, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from playground.cli import running
from playground.cli.launching import (
    AllowIrreversible,
    AllowPrivate,
    Assume,
    Json,
    KeyEnv,
    McpConfig,
    ToolsFiles,
    add_tools,
    opened,
)

Several = Annotated[list[str] | None, Option(metavar="A,B", help="One or several.")]
Out = Annotated[Path | None, Option(dir_okay=False, help="Also write the results, as .csv, .xlsx or .json.")]
Against = Annotated[
    str | None, Option(metavar="ID", help="An earlier experiment: what was mended, what broke.")
]
MinSuccess = Annotated[
    float | None,
    Option(
        min=0, max=1, help="Exit 1 if any setting's share of right runs is below this. Unclear is not right."
    ),
]
WITH_RESUME = {
    "resume",
    "at_once",
    "per_minute",
    "cap",
    "scheduler",
    "min_success",
    "against",
    "out",
    "as_json",
}
WITH_RESUME |= {"key_env", "tools_file", "mcp_config", "allow_irreversible", "allow_private"}


def experiment(
    context: typer.Context,
    tasks: Annotated[str | None, Argument(metavar="TASKS", help="A file or a set. See: list tasks.")] = None,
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
    scorer: running.Scorer = None,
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
    against: Against = None,
    out: Out = None,
    base_url: str | None = None,
    key_env: KeyEnv = None,
    max_steps: Annotated[int, Option(min=1, help="The most model calls in a run.")] = 30,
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
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Run every combination of settings on a set of tasks, and say which is better."""
    from playground.cli import conducting
    from playground.experiments.cluster import Launch
    from playground.runtime.spec import BUILT_IN_MODEL

    if bool(tasks) == bool(resume):
        raise typer.BadParameter("Give either the tasks or --resume.", param_hint="TASKS")
    for flag in context.command.params if resume else ():
        source = context.get_parameter_source(flag.name or "")
        if flag.name not in WITH_RESUME and source and source.name == "COMMANDLINE":
            raise typer.BadParameter(
                "An experiment resumes with the settings that it had.", param_hint=flag.opts[0]
            )
    own = add_tools(tools_file, mcp_config)
    limits = {"model_calls": max_steps, "tokens": max_tokens, "cost": max_cost, "seconds": max_seconds}
    base: dict[str, Any] = {
        "tools": ["search", "calculator", *own],
        "limits": limits,
        "files": running.workspace(file or []),
    }
    base |= {"temperature": temperature, "reply_tokens": reply_tokens, "seed": seed, "documents": documents}
    base |= {"table": table, "recall_first": recall_first, "episodes": episodes}
    models = _split(model) or [BUILT_IN_MODEL] * bool(base_url)
    served = [name for name in models if not name.lower().startswith(("local:", "script:"))] or models
    grid = {
        "base": base,
        "saved": saved or (),
        "strategy": _split(strategy),
        "memory": _split(memory),
        "budget": [None if text.lower() in ("0", "none") else text for text in _split(budget)],
        "model": [(name, base_url if name in served else None) for name in models],
        "tools": [names.replace(",", " ").split() for names in tools or ()],
        "options": _axes(option or []) | ({"team": list(map(running.team_named, team))} if team else {}),
        **{"first": first, "repeats": repeats, "at_once": at_once, "cap": cap, "per_minute": per_minute},
    }
    columns = {
        part: column or None
        for part, column in (("task", task_column), ("expected", expected_column))
        if column is not None
    }
    flags = Launch(
        tuple(map(Path.absolute, tools_file or ())), mcp_config, key_env, allow_irreversible, allow_private
    )
    with opened(
        attended=False, allow_irreversible=allow_irreversible, allow_private=allow_private
    ) as playground:
        wanted = conducting.Wanted(against, out, min_success, as_json).checked(playground.store, tasks or "")
        given = conducting.Source(tasks or "", columns, scorer, resume, name, assume or [])
        wanted.report(playground.store, conducting.conduct(playground, given, grid, scheduler, flags))


def experiments(
    id: Annotated[str | None, Argument(metavar="[ID]", help="Unset, they are listed.")] = None,
    against: Against = None,
    out: Out = None,
    min_success: MinSuccess = None,
    as_json: Json = False,
) -> None:
    """List saved experiments, or show one's results."""
    from playground.cli import conducting

    with opened() as playground:
        if id:
            conducting.Wanted(against, out, min_success, as_json).checked(playground.store).report(
                playground.store, id
            )
        conducting.listing(playground.store, as_json)


def _split(texts: list[str] | None) -> list[str]:
    return [part.strip() for text in texts or () for part in text.split(",") if part.strip()]


def _axes(pairs: list[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not of the form name=value.", param_hint="--option")
        axes.setdefault(name.strip().replace("-", "_"), []).append(value)
    return axes
