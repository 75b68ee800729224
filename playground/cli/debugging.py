"""The commands that find a cause and test it. Each imports what it needs when called."""

from typing import Annotated

import typer
from typer import Option

from playground.cli.launching import (
    AllowIrreversible,
    AllowPrivate,
    Json,
    KeyEnv,
    McpConfig,
    RunId,
    ToolsFiles,
    add_tools,
    key_in,
    opened,
    see_through,
)

BaseUrl = Annotated[str | None, Option(help="The address of that model's server.")]


def fork(
    run_id: RunId,
    step: Annotated[int, Option(help="The first step that is not reused.")],
    output: Annotated[str | None, Option(help="Its result, reply or plan. Unset, it is made again.")] = None,
    arguments: Annotated[str | None, Option(help="For a tool call, as JSON.")] = None,
    system: Annotated[str | None, Option(help="For a model call: the system prompt from there on.")] = None,
    put_back: Annotated[
        list[int] | None, Option(metavar="STEP", help="A step whose output memory left out. Repeatable.")
    ] = None,
    model: Annotated[str | None, Option(help="From there on.")] = None,
    base_url: BaseUrl = None,
    memory: Annotated[str | None, Option(help="From there on.")] = None,
    budget: Annotated[int | None, Option(min=0, help="From there on; 0 for none.")] = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Change one step of a run and go on from there, as a new run. Of an import, one call is sent again."""
    from playground.service import edits

    add_tools(tools_file, mcp_config)
    with opened(allow_irreversible=allow_irreversible, allow_private=allow_private) as playground:
        trace = playground.store.trace(run_id)
        edit = edits.read_edit(
            {
                "output": output,
                "arguments": arguments,
                "prompt": {} if system is None else {edits.system_position(trace, step): system},
                "put_back": edits.left_out_by(trace, step, put_back or []),
                **{"model": model, "base_url": base_url, "memory": memory, "budget": budget},
            }
        )
        see_through(playground, playground.fork(run_id, step, edit, key_in(key_env)), as_json)


def resume(
    run_id: RunId,
    max_steps: Annotated[
        int | None, Option(min=1, help="The most model calls, reused ones included.")
    ] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The most tokens, reused ones included.")] = None,
    max_cost: Annotated[float | None, Option(help="The most US dollars, reused steps included.")] = None,
    max_seconds: Annotated[float | None, Option(help="The most time from now.")] = None,
    base_url: Annotated[str | None, Option(help="The run's own, if a token in it was not saved.")] = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Carry on a run that did not finish, as a new run. A limit that it reached is doubled, but for cost."""
    from storage.secrets import register_url

    register_url(base_url or "")
    given = {"model_calls": max_steps, "tokens": max_tokens, "cost": max_cost, "seconds": max_seconds}
    limits = {name: limit for name, limit in given.items() if limit is not None}
    add_tools(tools_file, mcp_config)
    with opened(allow_irreversible=allow_irreversible, allow_private=allow_private) as playground:
        see_through(playground, playground.resume(run_id, limits, key_in(key_env)), as_json)


def diagnose(
    run_id: RunId,
    expect: Annotated[str | None, Option(help="Give the run its right answer first.")] = None,
    blame: Annotated[bool, Option("--blame", help="Rerun it from several steps. Calls its model.")] = False,
    repeats: Annotated[int, Option(min=2, max=100, help="For --blame: the reruns in a batch.")] = 6,
    explain: Annotated[bool, Option("--explain", help="Ask a model for its opinion.")] = False,
    model: Annotated[str | None, Option(help="For --explain. Unset, the run's own.")] = None,
    base_url: BaseUrl = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """List what went wrong in a run, likeliest cause first."""
    from playground.cli import diagnosis
    from playground.service import continuing, diagnosing

    if (model or base_url) and not explain:
        raise typer.BadParameter(
            "It picks the model for --explain, which is not given.", param_hint="--model"
        )
    add_tools(tools_file, mcp_config)
    with opened(allow_private=allow_private) as playground:
        if expect is not None:
            diagnosing.give_answer(playground.store, run_id, expect)
        trace, key = continuing.readable(playground.store, run_id, "Diagnose"), key_in(key_env)
        own_key = None if model or base_url else key
        blamed = diagnosis.blamed(playground, trace, repeats, own_key) if blame else None
        opinion = diagnosis.opinion(playground, trace, model, base_url, key) if explain else None
        diagnosis.report(trace, diagnosing.findings(playground.store, trace.run), blamed, opinion, as_json)
    raise typer.Exit(bool((opinion and opinion.error) or (blamed and blamed.error)))
