"""The commands `run`, `again` and `follow-up`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from playground.cli import agents
from playground.cli.options import (
    AllowIrreversible,
    AllowPrivate,
    ChecksFiles,
    Expect,
    Json,
    KeyEnv,
    McpConfig,
    NewLabels,
    RunId,
    ToolsFiles,
    add_checks,
    add_tools,
    key_in,
    opened,
    opened_with,
    parse_labels,
)
from playground.cli.output import (
    follow_and_exit,
    progress,
)
from playground.errors import UsageError
from playground.models.catalog import destination
from playground.parsing.text_files import read_bytes, read_text
from playground.planning.definitions import read_domain
from playground.planning.syntax import PddlError
from playground.runtime.spec import MAX_TURNS, with_turns
from playground.scoring.settings import with_scorer
from playground.service import forks, teams
from playground.service.specs import read_spec

Scorer = Annotated[
    str | None,
    Option(
        help="exact, number[:TOLERANCE], date, contains, pattern, f1[:LEAST], 24, tests, plan "
        "or judge[:MODEL]."
    ),
]
MaxSteps = Annotated[
    int | None, Option(min=1, help="The most model calls in a run. Unset: 30, or no limit with --agent.")
]
UserModel = Annotated[str | None, Option(help="The model that plays a simulated user. Unset, the run's own.")]
UserTurns = Annotated[
    int | None, Option(min=1, max=MAX_TURNS, help="The most turns of a simulated user. Unset: 10.")
]


def user_settings(model: str | None, turns: int | None) -> dict[str, Any]:
    return {name: value for name, value in {"user_model": model, "user_turns": turns}.items() if value}


def given_limits(
    calls: int | None, tokens: int | None, cost: float | None, seconds: float | None
) -> dict[str, float]:
    given = {"model_calls": calls, "tokens": tokens, "cost": cost, "seconds": seconds}
    return {name: limit for name, limit in given.items() if limit is not None}


def run(
    context: typer.Context,
    task: Annotated[str, Argument(metavar="TASK", help="A simulated user needs none.")] = "",
    turn: Annotated[
        list[str] | None, Option(metavar="TEXT", help="What the user says next, after a reply. Repeatable.")
    ] = None,
    simulated_user: Annotated[
        str | None, Option(metavar="TEXT", help="Instructions for a model that plays the user.")
    ] = None,
    user_model: UserModel = None,
    user_turns: UserTurns = None,
    agent: agents.AgentCommand = None,
    answer_from: agents.AnswerFrom = "reply",
    strategy: Annotated[str, Option(help="See: list strategies.")] = "react",
    memory: Annotated[str, Option(help="See: list memories.")] = "full",
    budget: Annotated[int | None, Option(min=1, help="The most prompt tokens in one model call.")] = None,
    tools: Annotated[
        str | None,
        Option(help='Names parted by commas; "" for none. Unset: search, calculator and your own.'),
    ] = None,
    model: Annotated[
        str | None,
        Option(help="local:HUB_ID_OR_FOLDER, PROVIDER:NAME or script:FILE. Unset, the built-in one."),
    ] = None,
    base_url: Annotated[
        str | None, Option(help="The address of the model's server, or of your agent's.")
    ] = None,
    key_env: KeyEnv = None,
    expect: Expect = None,
    scorer: Scorer = None,
    label: NewLabels = None,
    max_steps: MaxSteps = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The most tokens in the whole run.")] = None,
    max_cost: Annotated[float | None, Option(help="The most US dollars.")] = None,
    max_seconds: Annotated[float | None, Option(help="The most time.")] = None,
    temperature: float = 0.0,
    reply_tokens: Annotated[int | None, Option(min=1, help="The most tokens in one reply.")] = None,
    seed: int = 0,
    option: Annotated[
        list[str] | None, Option(metavar="K=V", help="An option of the strategy, or memory.K=V. Repeatable.")
    ] = None,
    team: Annotated[
        str | None, Option(metavar="NAME|FILE.json", help="For team and coordinator. See: list teams.")
    ] = None,
    file: Annotated[
        list[Path] | None,
        Option(dir_okay=False, help="A text file to start the workspace with. Repeatable."),
    ] = None,
    step: Annotated[bool, Option("--step", help="Pause before every call.")] = False,
    documents: Annotated[str | None, Option(help="An uploaded set, for search and describe_image.")] = None,
    table: Annotated[str | None, Option(help="An uploaded table file, for sql.")] = None,
    collection: Annotated[str, Option(help="Of long-term memory.")] = "default",
    recall_first: Annotated[
        bool, Option("--recall-first", help="Start with the stored facts on the task.")
    ] = False,
    episodes: Annotated[
        bool, Option("--episodes", help="Show similar earlier runs, and store this one.")
    ] = False,
    tools_file: ToolsFiles = None,
    checks_file: ChecksFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Run one task and store the run."""
    agents.check_flags(context, also=["strategy"])
    labels = parse_labels(label)
    if (user := user_settings(user_model, user_turns)) and not simulated_user:
        raise UsageError("--user-model and --user-turns need --simulated-user.")
    own = add_tools(tools_file, mcp_config)
    add_checks(checks_file)
    turns = with_turns([task] * bool(task) + (turn or []))
    values: dict[str, Any] = {
        **with_scorer(turns | {"expected": expect}, scorer),
        "simulated_user": simulated_user,
        **user,
        "strategy": strategy,
        "memory": memory,
        "budget": budget,
        "tools": ["search", "calculator", *own] if tools is None else tools.replace(",", " ").split(),
        "base_url": base_url,
        "limits": given_limits(max_steps, max_tokens, max_cost, max_seconds),
        "temperature": temperature,
        "reply_tokens": reply_tokens,
        "seed": seed,
        "step_mode": step,
        "documents": documents,
        "table": table,
        "collection": collection,
        "recall_first": recall_first,
        "episodes": episodes,
        "files": workspace(file or []),
        **_options(option or []),
    }
    if team:
        values["options"]["team"] = team_named(team)
    spec = read_spec(values | ({} if model is None else {"model": model}))
    with opened(allow_irreversible=allow_irreversible, allow_private=allow_private) as playground:
        if agent is not None:
            spec = spec.model_copy(
                update={"strategy": playground.agents.add(agent, None, answer_from).strategy}
            )
            playground.agents.allow_server(None if model else spec.base_url)
        run_id = playground.start(spec, key_in(key_env))
        playground.store.labels.put([run_id], labels)
        if documents or table:
            progress(f"What the agent reads of your files goes to {destination(spec.model, base_url)}.")
        follow_and_exit(playground, run_id, as_json, must_pass=bool(checks_file))


def again(
    run_id: RunId,
    agent: agents.AgentAgain = None,
    model: Annotated[str | None, Option(help="Unset, the run's own.")] = None,
    base_url: Annotated[str | None, Option(help="The address of that model's server.")] = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    checks_file: ChecksFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Run a saved run's task again from the start, with its settings. No step is reused."""
    with opened_with(tools_file, mcp_config, checks_file, allow_irreversible, allow_private) as playground:
        spec = forks.settings_of(playground.store, forks.repeatable(playground.store.runs.get(run_id)))
        if model or base_url:
            spec = spec | {"model": model or spec["model"], "base_url": base_url}
        spec = spec | {"step_mode": False}
        agents.name_agent(playground, run_id, agent, None if model else base_url)
        agents.confirming(partial(playground.check_rerun, playground.store.trace(run_id)))
        follow_and_exit(playground, playground.start(read_spec(spec), key_in(key_env)), as_json)


def follow_up(
    run_id: RunId,
    task: Annotated[str, Argument(metavar="TASK")],
    expect: Expect = None,
    agent: agents.AgentAgain = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    checks_file: ChecksFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Ask a finished run a further question, in the same conversation."""
    with opened_with(tools_file, mcp_config, checks_file, allow_irreversible, allow_private) as playground:
        agents.name_agent(playground, run_id, agent)
        start = partial(playground.follow_up, run_id, task, expect, key_in(key_env), None)
        follow_and_exit(playground, agents.confirming(start), as_json)


def _options(pairs: list[str]) -> dict[str, dict[str, str]]:
    options: dict[str, dict[str, str]] = {"options": {}, "memory_options": {}}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not of the form name=value.", param_hint="--option")
        owner = "memory_options" if name.startswith("memory.") else "options"
        options[owner][name.removeprefix("memory.").strip().replace("-", "_")] = option_value(name, value)
    return options


def option_value(name: str, value: str) -> str:
    """Returns the text of the file that `domain=FILE.pddl` names, so that the run stores the text."""
    if name.strip() != "domain" or not value.lower().endswith(".pddl"):
        return value
    try:
        read_domain(text := read_text(Path(value)))
    except PddlError as error:
        raise UsageError(f"Cannot use {value}. {error}") from None
    return text


def team_named(name: str) -> Any:

    if (path := Path(name)).suffix.lower() != ".json":
        return name
    return teams.read_file(path.name, read_bytes(path, teams.MAX_BYTES)).model_dump(mode="json")


def workspace(paths: list[Path]) -> dict[str, str]:

    files: dict[str, str] = {}
    for path in paths:
        if path.name in files:
            raise typer.BadParameter(f"Two files are named {path.name}.", param_hint="--file")
        files[path.name] = read_text(path)
    return files
