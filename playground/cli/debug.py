"""The commands that examine or rerun a saved run: `diagnose`, `fork`, `resume`, `replay` and `what-if`."""

import json
from dataclasses import asdict, replace
from functools import partial
from textwrap import indent
from typing import Annotated, Any

import typer
from typer import Option

from playground.cli.agents import AgentAgain, confirming, name_agent
from playground.cli.options import (
    AllowIrreversible,
    AllowPrivate,
    BaseUrl,
    ChecksFiles,
    Json,
    KeyEnv,
    McpConfig,
    RunId,
    ToolsFiles,
    key_in,
    opened,
    opened_with,
)
from playground.cli.output import (
    follow_and_exit,
    follow_job,
    follow_run,
    print_estimate,
    print_trace,
    progress,
    say,
)
from playground.cli.run import given_limits
from playground.cli.windows import input_is_terminal
from playground.diagnosis import blame, explain, passing
from playground.diagnosis.blame import Blame, Search
from playground.diagnosis.findings import findings, give_answer
from playground.diagnosis.reruns import MAX_TIMES, Reruns
from playground.errors import OutdatedRun, UsageError
from playground.service import edits, forks
from playground.service.playground import Playground
from playground.service.prices import update_costs
from playground.service.what_if import what_if as estimate
from storage import StoreError
from storage.findings import Finding
from storage.records import Run, Trace
from storage.secrets import register_url

BAR_WIDTH = 20


def run_blame(playground: Playground, trace: Trace, repeats: int, key: str | None) -> Blame:
    blame.check(trace, repeats)
    playground.check_reusable(trace)
    search = confirming(partial(Search, playground, trace, repeats, key))
    progress(blame.forecast(trace, repeats))
    if input_is_terminal():
        typer.confirm("Start?", default=True, abort=True, err=True)
    search.stopped_message = "Stopped. The reruns so far are kept, and the same command carries on."
    follow_job(search.start())
    if isinstance(search.exception, UsageError | StoreError):
        raise search.exception
    if search.error:
        progress(search.error)
    return replace(
        blame.blame(trace, blame.scored(playground.store, trace.run.id), repeats), error=search.error
    )


def rerun_and_exit(job: Reruns, as_json: bool) -> None:
    follow_job(job.start())
    if isinstance(job.exception, UsageError | StoreError):
        raise job.exception
    result = job.result()
    say(json.dumps(asdict(result), indent=2) if as_json else result.message)
    if result.error:
        progress(result.error)
    raise typer.Exit(bool(result.error))


def ask_opinion(
    playground: Playground, trace: Trace, model: str | None, base_url: str | None, key: str | None
) -> Run:
    progress(explain.forecast(playground.store, trace.run.id, model, base_url))
    if input_is_terminal():
        typer.confirm("Start?", default=True, abort=True, err=True)
    return follow_run(playground, explain.explain(playground, trace.run.id, model, base_url, key))


def print_diagnosis(
    trace: Trace,
    findings: tuple[Finding, ...],
    parting: passing.Parting | None,
    blamed: Blame | None,
    opinion: Run | None,
    as_json: bool,
) -> None:
    run = trace.run
    pieces = explain.split_step_references(
        (opinion and opinion.answer) or "", {step.number for step in trace.steps}
    )
    if as_json:
        document: dict[str, Any] = {
            "id": run.id,
            "correct": run.correct,
            "findings": list(map(asdict, findings)),
            "incomplete": run.gap or None,
            "passing_run": parting
            and {
                "id": parting.passed,
                "message": parting.message,
                "step": parting.step,
                "its_step": parting.passed_step,
            },
        }
        if blamed:
            document["blame"] = asdict(blamed)
        if opinion:
            document["opinion"] = {"model": opinion.model, "text": opinion.answer, "error": opinion.error}
            step, quote = explain.named_step(opinion.answer) or (None, None)
            document["opinion"] |= {"step": step, "quote": quote}
            document["opinion"]["unknown_steps"] = [piece.step for piece in pieces if not piece.exists]
        print(json.dumps(document, indent=2))
        return
    if run.gap:
        say(f"Incomplete: {run.gap}")
    for finding in findings:
        where = f"Step {finding.step} · " * bool(finding.step)
        say(f"{where}{finding.kind}{' · recovered' * finding.recovered}\n  {finding.message}")
        if finding.step or finding.remedy == "resume":
            say(f"  Next: {_next_command(trace, finding)}")
    if not findings:
        say(
            ("No cause found." if run.correct is False else "No findings.")
            + " With --expect, the rules can use the right answer."
            * (run.correct is None and not run.unclear)
        )
    if parting:
        told = any(parting.message in finding.message for finding in findings)
        say(f"\nRun {parting.passed} passed this task." + f"\n  {parting.message}" * (not told))
        say(f"  Next: agent-playground diff {run.id} {parting.passed}")
    if blamed:
        say(f"\n{blamed.message}")
        for point in blamed.points:
            bar, (low, high) = "█" * round(BAR_WIDTH * point.right / point.runs), point.interval
            share = f"{point.right}/{point.runs} right ({low:.0%} to {high:.0%})"
            say(f"  from step {point.step:<4} {bar:·<{BAR_WIDTH}} {share}")
    if opinion:
        text = "".join(piece.text + " [no such step]" * (not piece.exists) for piece in pieces)
        say(f"\nAn opinion, from {opinion.model}:\n{indent(opinion.error or text, '  ')}")


def _next_command(trace: Trace, finding: Finding) -> str:
    run = trace.run.id + " --agent COMMAND" * trace.run.own_agent
    fork = f"agent-playground fork {run} --step {finding.step}"
    if finding.remedy == "put-back":
        step = next(step for step in trace.steps if step.number == finding.step)
        name = getattr(step.detail, "conversation", None)
        lost = {e.step for e in trace.entries if e.conversation == name and e.position in finding.put_back}
        back = "".join(f" --put-back {n}" for n in sorted(filter(None, lost)))
        return fork + (back or " --memory full" * trace.run.repeatable)
    if trace.run.imported:
        return f"{fork} --model MODEL"
    commands = {
        "resample": fork,
        "edit": f"{fork} --output TEXT",
        "resume": f"agent-playground resume {run}",
    }
    return commands[finding.remedy]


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
    times: Annotated[
        int | None,
        Option(
            min=2, max=MAX_TIMES, help="Rerun so often, with the edit and without, and count the right ones."
        ),
    ] = None,
    agent: AgentAgain = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    checks_file: ChecksFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Change one step of a run and go on from there, as a new run. Of an import, one call is sent again."""
    with opened_with(tools_file, mcp_config, checks_file, allow_irreversible, allow_private) as playground:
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
        name_agent(playground, run_id, agent, None if model else base_url)
        key = key_in(key_env)
        if times:
            rerun_and_exit(confirming(partial(Reruns, playground, run_id, step, edit, times, key)), as_json)
        follow_and_exit(
            playground, confirming(partial(playground.fork, run_id, step, edit, key, None)), as_json
        )


def resume(
    run_id: RunId,
    max_steps: Annotated[
        int | None, Option(min=1, help="The most model calls, reused ones included.")
    ] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The most tokens, reused ones included.")] = None,
    max_cost: Annotated[float | None, Option(help="The most US dollars, reused steps included.")] = None,
    max_seconds: Annotated[float | None, Option(help="The most time from now.")] = None,
    base_url: Annotated[
        str | None, Option(help="The run's own, if a token in it was not saved, or your agent's server.")
    ] = None,
    agent: AgentAgain = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    checks_file: ChecksFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """Carry on a run that did not finish, as a new run. A limit that it reached is doubled, but for cost."""
    register_url(base_url or "")
    limits = given_limits(max_steps, max_tokens, max_cost, max_seconds)
    with opened_with(tools_file, mcp_config, checks_file, allow_irreversible, allow_private) as playground:
        name_agent(playground, run_id, agent, base_url)
        start = partial(playground.resume, run_id, limits, key_in(key_env), None, base_url=base_url)
        follow_and_exit(playground, confirming(start), as_json)


def diagnose(
    run_id: RunId,
    expect: Annotated[str | None, Option(help="Give the run its right answer first.")] = None,
    with_blame: Annotated[
        bool, Option("--blame", help="Rerun it from several steps. Calls its model.")
    ] = False,
    repeats: Annotated[int, Option(min=2, max=100, help="For --blame: the reruns in a batch.")] = 6,
    with_opinion: Annotated[bool, Option("--explain", help="Ask a model for its opinion.")] = False,
    model: Annotated[str | None, Option(help="For --explain. Unset, the run's own.")] = None,
    base_url: BaseUrl = None,
    key_env: KeyEnv = None,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    agent: AgentAgain = None,
    allow_irreversible: Annotated[
        bool,
        Option("--allow-irreversible", help="For --blame: let an own agent's tools change things again."),
    ] = False,
    allow_private: AllowPrivate = False,
    as_json: Json = False,
) -> None:
    """List what went wrong in a run, likeliest cause first."""
    if (model or base_url) and not with_opinion:
        raise typer.BadParameter(
            "It picks the model for --explain, which is not given.", param_hint="--model"
        )
    with opened_with(tools_file, mcp_config, None, allow_irreversible, allow_private) as playground:
        name_agent(playground, run_id, agent)
        if expect is not None:
            give_answer(playground.store, run_id, expect)
        trace, key = forks.load_readable(playground.store, run_id, "Diagnose"), key_in(key_env)
        own_key = None if model or base_url else key
        blamed = run_blame(playground, trace, repeats, own_key) if with_blame else None
        opinion = ask_opinion(playground, trace, model, base_url, key) if with_opinion else None
        with playground.store.db.hiding_secrets():
            found = findings(playground.store, playground.store.runs.get(run_id))
            parting = passing.parting(playground.store, trace)
        print_diagnosis(trace, found, parting, blamed, opinion, as_json)
    raise typer.Exit(bool((opinion and opinion.error) or (blamed and blamed.error)))


def replay(
    run_id: RunId,
    agent: AgentAgain = None,
    allow_irreversible: AllowIrreversible = False,
    as_json: Json = False,
) -> None:
    """Run a saved run again from its record, with no model. Exits 1 if it diverges."""
    with opened(allow_irreversible=allow_irreversible) as playground:
        name_agent(playground, run_id, agent)
        replayed = playground.wait(confirming(partial(playground.replay, run_id)))
        print_trace(playground.store, replayed.id, as_json)
    if replayed.diverged and not replayed.own_agent:
        progress(f"{OutdatedRun.reason}\n{OutdatedRun.advice(replayed.parent_id or run_id)}")
    raise typer.Exit(replayed.diverged)


def what_if(
    run_id: RunId,
    memory: Annotated[str | None, Option(help="Unset, the run's own.")] = None,
    budget: Annotated[int | None, Option(min=0, help="Unset, the run's own; 0 for none.")] = None,
    as_json: Json = False,
) -> None:
    """Estimate what a saved run would have sent under another memory or budget, with no model."""
    with opened() as playground:
        update_costs(playground.store)
        trace = playground.store.trace(run_id)
        spec = trace.run.spec
        memory = memory or ("full" if trace.run.imported else spec["memory"])
        found = estimate(playground.store, trace, memory, spec["budget"] if budget is None else budget)
    print_estimate(trace.run, found, as_json)
