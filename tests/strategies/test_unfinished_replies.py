"""A reply that ended early is not taken for a whole one by judges, memories or the local model."""

import asyncio
from dataclasses import replace

import pytest

from playground import RunSpec, add_tool
from playground.scoring.judge import ask_judge
from tests.support import Script, cast, flags_of, is_worker, part_of, text_of

FILTERED = "was ended by the provider's content filter"


class Unfinished(Script):
    """Ends its replies early for the requests that `picks`."""

    def __init__(self, function, picks, cause=""):
        super().__init__(function)
        self.picks, self.cause = picks, cause

    async def reply(self, request, watch):
        reply = await super().reply(request, watch)
        return replace(reply, cut_off=True, cause=self.cause) if self.picks(request) else reply


@pytest.mark.parametrize("cause", ["", FILTERED])
def test_a_judge_that_did_not_finish_gives_no_verdict(cause):
    model = Unfinished(lambda _: "At first sight, verdict: right. But on a second", lambda _: True, cause)
    scored = asyncio.run(ask_judge(model, False, RunSpec(task="Add 2 and 2.", expected="4"), "5"))
    assert scored.verdict is None and scored.judge_tokens


def test_a_score_that_is_cut_off_is_asked_for_again(run):
    scores = iter(["Flawless. Score: 1", "Flawless. Score: 10"])
    script = cast(worker="Final Answer: 4", judge=lambda _: next(scores))
    model = Unfinished(script, lambda request: part_of(request) == "judge" and len(model.requests) == 2)
    trace = run(model, strategy="reflexion")
    assert (trace.run.answer, trace.run.model_calls) == ("4", 3) and "unreadable" in flags_of(trace)


def test_a_summary_that_the_server_ended_does_not_replace_the_notes(run):
    @add_tool
    def chapter(number: int) -> str:
        """Reads a chapter."""
        return f"Chapter {number}. " + "The road goes on. " * 20

    chapters, notes = iter(range(1, 7)), iter(["The key is blue."])

    def script(request):
        if not is_worker(request):
            return next(notes, "The k")
        return f"Action: chapter[{number}]" if (number := next(chapters, 0)) else "Final Answer: read"

    model = Unfinished(script, lambda request: "Notes so far: The k" in text_of(request), FILTERED)
    trace = run(model, tools=["chapter"], memory="summary", budget=450)
    assert "The key is blue." in text_of(model.requests[-1]) and "empty-summary" in flags_of(trace)
