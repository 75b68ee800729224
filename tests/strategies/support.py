"""A script that can play every part of every strategy, and options that keep its runs short."""

import re

from tests.support import (
    calls,
    is_planner,
    is_worker,
    part_of,
    plan,
    results,
)

PAGES = 5
OPTIONS = {
    "plan-execute": {"actions": PAGES},
    "self-consistency": {"vote": "confidence"},
    "reflexion": {"attempts": 2},
    "lats": {"iterations": 2, "depth": PAGES + 1},
    "best-of-n": {"samples": 2},
    "coordinator": {"actions": PAGES},
    "debate": {"decide": "judge"},
    "competition": {"entrants": "react, chain-of-thought"},
}
REPLIES = {
    "judge": "It may do.\nScore: 5",
    "ranker": "Entry A: fair. Score: 5\nEntry B: good. Score: 8\nEntry C: poor. Score: 1",
    "reviewer": "Say more.\nREVISE",
    "reasoner": "1. Think.\nAnswer: Nothing.",
    "proposer": "- One way.\n- Another way.\n- A third way.",
    "picker": "Researcher",
    "classifier": "blocks",
    "formaliser": "(define (problem p) (:objects a - block) (:init (on-table a)) (:goal (holding a)))",
}


def reader(request):
    """Reads pages 1 to PAGES and answers, in whichever form it is asked for."""
    if is_planner(request):
        return plan(A="Read.", B="Read too.", C=("Read once more.", "A", "B"))
    if not (request.tools or is_worker(request)):
        return REPLIES.get(part_of(request), f"The pages held nothing of note in {len(request.messages)}.")
    read = results(request)
    page = int(re.search(r"end of page (\d+)", read[-1])[1]) + 1 if read else 1
    if request.tools:
        return calls(("read", {"page": -page}), ("read", {"page": page})) if page <= PAGES else "Nothing."
    return f"Thought: On.\nAction: read[{page}]" if page <= PAGES else "Final Answer: Nothing."
