"""What `diagnose` waits for and prints."""

import json
from dataclasses import asdict, replace
from typing import Any

import typer

from playground.cli.following import follow
from playground.cli.printing import progress, say
from playground.cli.windows import input_is_terminal
from playground.experiments import blame, reruns
from playground.experiments.blame import Blame
from playground.service import explaining
from playground.service.playground import Playground
from storage.findings import Finding
from storage.records import Run, Trace

BAR = 20


def blamed(playground: Playground, trace: Trace, repeats: int, key: str | None) -> Blame:
    blame.check(trace, repeats)
    progress(blame.forecast(trace, repeats))
    if input_is_terminal():
        typer.confirm("Start?", default=True, abort=True, err=True)
    error = None
    try:
        for activity in reruns.search(playground, trace, repeats, key):
            progress(activity)
    except KeyboardInterrupt:
        error = "Stopped. The reruns so far are kept, and the same command carries on."
    except reruns.Unjudged as fault:
        error = str(fault)
    if error:
        progress(error)
    return replace(blame.blame(trace, reruns.scored(playground.store, trace.run.id), repeats), error=error)


def opinion(
    playground: Playground, trace: Trace, model: str | None, base_url: str | None, key: str | None
) -> Run:
    return follow(playground, explaining.explain(playground, trace.run.id, model, base_url, key))


def report(
    trace: Trace, findings: tuple[Finding, ...], blamed: Blame | None, opinion: Run | None, as_json: bool
) -> None:
    run = trace.run
    pieces = explaining.pieces((opinion and opinion.answer) or "", {step.number for step in trace.steps})
    if as_json:
        document: dict[str, Any] = {
            "id": run.id,
            "correct": run.correct,
            "findings": list(map(asdict, findings)),
            "incomplete": run.gap or None,
        }
        if blamed:
            document["blame"] = asdict(blamed)
        if opinion:
            document["opinion"] = {"model": opinion.model, "text": opinion.answer, "error": opinion.error}
            document["opinion"]["unknown_steps"] = [piece.step for piece in pieces if not piece.exists]
        print(json.dumps(document, indent=2))
        return
    if run.gap:
        say(f"Incomplete: {run.gap}")
    for finding in findings:
        where = f"Step {finding.step} · " * bool(finding.step)
        say(f"{where}{finding.kind}{' · recovered' * finding.recovered}\n  {finding.message}")
        if finding.step or finding.remedy == "resume":
            say(f"  Next: {_next(trace, finding)}")
    if not findings:
        say(
            "No findings."
            + " With --expect, the rules can use the right answer."
            * (run.correct is None and not run.unclear)
        )
    if blamed:
        say(f"\n{blamed.message}")
        for point in blamed.points:
            bar, (low, high) = "█" * round(BAR * point.right / point.runs), point.interval
            share = f"{point.right}/{point.runs} right ({low:.0%} to {high:.0%})"
            say(f"  from step {point.step:<4} {bar:·<{BAR}} {share}")
    if opinion:
        text = "".join(piece.text + " [no such step]" * (not piece.exists) for piece in pieces)
        say(f"\nAn opinion, from {opinion.model}:\n  {opinion.error or text}")


def _next(trace: Trace, finding: Finding) -> str:
    fork = f"agent-playground fork {trace.run.id} --step {finding.step}"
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
        "resume": f"agent-playground resume {trace.run.id}",
    }
    return commands[finding.remedy]
