"""A live run in a terminal: its steps as they end, and its questions."""

import sys
from contextlib import suppress

from playground.analysis import wording
from playground.cli.printing import progress, step_line
from playground.runtime.errors import UsageError
from playground.service.playground import Playground
from storage import StoreError
from storage.records import Decision, Question, Run, Step


def follow(playground: Playground, run_id: str) -> Run:
    revision, stage, answered = -1, None, None
    shown: set[int] = set()
    while True:
        run = playground.wait(run_id, 0.2)
        now = run.activity if run.progress is None else int(run.progress * 20)
        if run.activity and now != stage:
            progress(run.activity)
        for step in playground.store.steps.all(run_id, wording.CLIP, since=revision):
            if step.status != "running" and step.number not in shown and not step.reused:
                shown.add(step.number)
                progress(step_line(step, 0))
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
    """Keys that were pressed before a question is shown, such as a held Enter, must not answer it."""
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
        what = wording.headline(step)[0] if step and step.kind == "tool" else "a model call"
        progress(f"Paused before step {question.step}, {what}. Press Enter for next, or c to continue:")
        return Decision("continue" if input().strip().lower().startswith("c") else "next")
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
