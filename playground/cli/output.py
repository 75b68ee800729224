"""Prints runs in a terminal, and follows a live one: its steps as they end, and its questions."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, TextIO

import typer

from playground import formatting
from playground.analysis.runs import without_folded_spans
from playground.analysis.threads import said_before
from playground.analysis.turns import turns_of
from playground.errors import UsageError
from playground.logs import printable
from playground.service.run_json import run_document, trace_document
from storage import Store, StoreError
from storage.records import Decision, Question, Run, Step
from storage.uploads import Upload

if TYPE_CHECKING:
    from playground.jobs.lifecycle import BackgroundJob
    from playground.service.playground import Playground
    from playground.service.what_if import Estimate

REPORT_SECONDS = 1.0


def say(text: str = "", file: TextIO | None = None) -> None:
    """Prints a line that may hold text from a model or a tool, in any terminal's encoding."""
    file = file or sys.stdout
    text = printable(text)
    print(text.encode(file.encoding, "replace").decode(file.encoding), file=file, flush=True)


def progress(text: str) -> None:
    say(text, sys.stderr)


def print_trace(store: Store, run_id: str, as_json: bool, steps: bool = True) -> None:
    with store.db.hiding_secrets():
        found = store.trace(run_id, None if as_json else formatting.CLIP)
    run = found.run
    if as_json:
        print(json.dumps(trace_document(found), indent=2))
        if run.error:
            progress(run.error)
        return
    origin = (
        "" if run.origin == "live" else f" · a {run.origin}" + f" of {run.parent_id}" * bool(run.parent_id)
    )
    how = (
        f"imported from {run.source}"
        if run.imported
        else f"{run.spec['strategy']} · {run.spec['memory']}{origin}"
    )
    shown = without_folded_spans(found).steps
    if steps:
        say(f"Task: {formatting.task_title(run)}\n")
        said = said_before(turns_of(found))
        for step, depth in formatting.in_tree_order(shown):
            if step.number in said:
                say(f"{'':4} user   {formatting.one_line(said[step.number])}")
            say(formatting.step_line(step, depth))
            if step.number in run.remarks:
                say(f"{'':12}Note: {run.remarks[step.number]}")
        if others := len(found.steps) - len(shown):
            say(f"{'':12}and {formatting.plural(others, 'other span')}, which --json lists")
    say(f"\nRun {run.id} · {run.model} · {how}")
    if lineage := formatting.lineage(run):
        say(lineage)
    say(" · ".join([formatting.outcome(run)[1], *formatting.caveats(run), *formatting.totals(run)]))
    for label, text in (
        ("Labels", formatting.labels_text(run) or None),
        ("Incomplete", run.gap or None),
        ("Error", run.error),
        ("Expected", formatting.accepted(run) or None),
        ("Answer", run.answer),
        ("Unclear" if run.unclear else "Scorer", formatting.score_note(run) or None),
    ):
        if text is not None:
            say(f"{label}: {text}")
    for line in formatting.check_lines(run.checks):
        say(line)


def print_runs(found: list[Run], as_json: bool) -> None:
    if as_json:
        print(json.dumps([run_document(run) for run in found], indent=2))
        return
    if not found:
        say('No runs found. Start one with: agent-playground run "What is 12*7+3?"')
    for run in found:
        when = datetime.fromtimestamp(run.created).strftime("%Y-%m-%d %H:%M")
        origin = "".join(
            f"[{tag.lower()}] " for tag in (run.origin, *formatting.caveats(run)) if tag != "live"
        )
        say(
            f"{run.id}  {when}  {formatting.outcome(run)[1]:13}  "
            f"{run.source or run.spec['strategy']:16}  {run.spec['memory']:9}  "
            f"{origin}{formatting.one_line(run.name or formatting.task_title(run), 50)}  ({run.model})"
        )
        if reason := formatting.reason(run):
            say(f"{'':32}{formatting.one_line(reason, 100)}")


def print_choices(entries: list[dict[str, str]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    width = max(len(entry["name"]) for entry in entries)
    for entry in entries:
        say(f"{entry['name']:{width}}  {entry['description']}")


def print_estimate(run: Run, found: "Estimate", as_json: bool) -> None:
    if as_json:
        names = ("input_tokens", "cached_tokens", "memory_calls", "cost")
        figures = {name: getattr(found, name) for name in names} | {"recorded_cost": run.cost}
        print(json.dumps({"estimated": True, **figures}, indent=2))
    else:
        say(f"An estimate over the recorded history: {found.describe(run)}")


def print_uploads(found: list[Upload], as_json: bool) -> None:
    if as_json:
        print(json.dumps([asdict(upload) for upload in found], indent=2))
        return
    for upload in found:
        say(f"{upload.kind:9} {'/'.join(filter(None, [upload.set_name, upload.name]))}")
        notes = {"document": upload.about, "table": upload.about.partition("\n\n")[2]}.get(upload.kind, "")
        for note in notes.splitlines():
            say(f"{'':9} ! {note}")


def follow_job(
    job: "BackgroundJob", quiet_seconds: float = 0, describe: Callable[[], str] | None = None
) -> None:
    """Prints a job's progress, or what `describe` says, until the job ends. Ctrl-C stops it.

    A new stage, which is the text before a colon or a dot, is printed at once. Within a stage, lines are
    at least `quiet_seconds` apart.
    """
    shown, shown_stage, shown_at = "", "", 0.0
    while True:
        try:
            ended = job.wait(REPORT_SECONDS)
            text = (describe or job.progress)()
            stage = text.replace(" · ", ":").partition(":")[0]
            if (
                text
                and text != shown
                and (stage != shown_stage or time.monotonic() - shown_at >= quiet_seconds)
            ):
                progress(text)
                shown, shown_stage, shown_at = text, stage, time.monotonic()
            if ended:
                return
        except KeyboardInterrupt:
            job.request_stop()


def follow_run(playground: "Playground", run_id: str) -> Run:
    """Prints a live run's steps as they end, asks its questions, and returns the run once it has ended."""
    revision, stage, answered = -1, None, None
    shown: set[int] = set()
    while True:
        run = playground.wait(run_id, 0.2)
        now = run.activity if run.progress is None else int(run.progress * 20)
        if run.activity and now != stage:
            progress(run.activity)
        for step in playground.store.steps.all(run_id, formatting.CLIP, since=revision):
            if step.status != "running" and step.number not in shown and not step.reused:
                shown.add(step.number)
                progress(formatting.step_line(step, 0))
        revision, stage = run.revision, now
        if run.question and run.question != answered:
            try:
                playground.decide(
                    run_id,
                    run.question,
                    _ask(run.question, playground.store.steps.get(run_id, run.question.step)),
                )
                answered = run.question
            except (UsageError, StoreError) as error:
                progress(str(error))
        if not run.live:
            return run


def _discard_typing() -> None:
    """Drops the keys pressed before a question is shown, such as a held Enter, lest they answer it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        with suppress(termios.error, OSError):
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _ask(question: Question, step: Step | None) -> Decision:
    _discard_typing()
    if not question.tool:
        what = formatting.headline(step)[0] if step and step.kind == "tool" else "a model call"
        progress(f"Paused before step {question.step}, {what}. Press Enter for next, or c to continue:")
        return Decision("continue" if input().strip().lower().startswith("c") else "next")
    if question.action:
        progress(question.action)
    if question.doubt:
        progress(f"{question.tool} {question.arguments} cannot be undone, and may have run already.")
        progress("Type again to run it now, no to refuse it, or else the result that it had:")
        reply = input().strip()
        return {"again": Decision("approve"), "no": Decision("refuse")}.get(
            reply.lower(), Decision("skip", reason=reply)
        )
    progress(f"The agent wants {question.tool} {question.arguments}, which cannot be undone.")
    progress("Type y to approve, other arguments as JSON, or anything else as your reason to refuse:")
    reply = input().strip()
    if reply.lower() in ("y", "yes") or reply.startswith("{"):
        return Decision("approve", reply if reply.startswith("{") else None)
    return Decision("refuse", reason="" if reply.lower() in ("n", "no") else reply)


def follow_and_exit(playground: "Playground", run_id: str, as_json: bool, must_pass: bool = False) -> None:
    """Follows a run to its end, prints it, and exits. Ctrl-C stops it. With `must_pass`, it must be right."""
    try:
        ended = follow_run(playground, run_id)
    except (KeyboardInterrupt, EOFError):
        playground.stop(run_id)
        ended = playground.wait(run_id)
    print_trace(playground.store, run_id, as_json, steps=False)
    raise typer.Exit(ended.status != "finished" or (must_pass and bool(ended.checks) and not ended.correct))
