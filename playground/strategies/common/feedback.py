"""Asks for written feedback: a review of a draft, or the lesson to draw from a failure."""

import re
from dataclasses import dataclass

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.loop_guard import WARNING
from playground.runtime.model import Reply
from playground.strategies.common.judges import trail_text
from playground.strategies.common.retries import SingleQuestion, ask_until_usable, attempt, read_answer
from storage.records import Shape

RULE = 'If something must change, reply "REVISE:" and say briefly what. If nothing must, reply "APPROVED".'
SHAPE = Shape(regex=r"APPROVED|REVISE: [^\n]{1,240}")
"""With the verdict last, a small model finds fault and then approves."""
_VERDICT = re.compile(
    r"(?:^|(?<=[.!] ))[ \t*_#\"✅]{0,6}(?:(?i:verdict|status|decision)[ *_]{0,3}:[ *_]{0,3})?"
    r"(?:(APPROVED|LGTM|REVISE|REJECTED)\b[*_\"]{0,3}[.!:,]?"
    r"|(?i:(approved?|lgtm|revise|reject(?:ed)?))[*_\"]{0,3}(?:[.!:]|[ \t\r]*$))",
    re.M,
)

PROMPT = "An agent's work on a task went wrong. In a sentence or two, say why, and what it should do instead."
REFLECTOR = SingleQuestion(
    "reflection",
    read_answer,
    "Say what to do instead.",
    r"[^\n]{1,280}",
    (
        (
            "Write half(n), which gives half of n.",
            "def half(n):\n    return n // 2\nFailed: assert half(5) == 2.5  # got 2",
            "// drops the fraction, so half(5) gave 2. Use / instead.",
        ),
        (
            "Who is the coach of the Tigers?",
            'search {"query": "coach"} → Nothing found.',
            "The query left out the Tigers. Search for the coach of the Tigers instead.",
        ),
    ),
)
ERRORS_IN_A_ROW = 2


@dataclass(frozen=True)
class Review:
    approved: bool
    feedback: str

    @property
    def shown(self) -> str:
        return self.feedback or ("Approved." if self.approved else "Revise it.")


def read_review(text: str) -> Review:
    """Parses a review. It approves only if it has a verdict and every verdict is an approval.

    A verdict must open a line or a sentence, so "not approved" does not count as one.
    """
    words = [(found[1] or found[2]).lower() for found in _VERDICT.finditer(text)]
    approved = bool(words) and all(word.startswith(("approve", "lgtm")) for word in words)
    return Review(approved, _VERDICT.sub("", text).strip().lstrip("-–— "))


async def review(ctx: Context, chat: Conversation, retries: int) -> Review:
    def read(reply: Reply) -> Review:
        return read_review(read_answer(reply))

    return await ask_until_usable(ctx, chat, read, retries, RULE, name="review", shape=SHAPE)


def lessons_text(lessons: list[str]) -> str:
    return "\n".join(["Lessons from your earlier attempts:", *(f"- {lesson}" for lesson in lessons)])


class Reflection:
    """Watches one agent's results, and has it stop and think when it repeats itself or keeps failing."""

    def __init__(self, task: str, on: bool, retries: int) -> None:
        self._task, self._on, self._retries = task, on, retries
        self._errors = 0

    async def after(self, ctx: Context, chat: Conversation, results: list[str]) -> None:
        self._errors = self._errors + 1 if all(result.startswith("Error:") for result in results) else 0
        if not self._on or not (self._errors >= ERRORS_IN_A_ROW or any(r.endswith(WARNING) for r in results)):
            return
        self._errors = 0
        work = f"Tools: {', '.join(ctx.tools)}\n{trail_text(ctx.trail)}"
        lesson = await attempt(
            ctx,
            "Stuck, so it reconsiders",
            lambda ctx: REFLECTOR.ask(ctx, PROMPT, self._task, work, self._retries),
        )
        if not isinstance(lesson, AgentFailure):
            chat.tell(f"You stopped to reconsider, and concluded: {lesson}")
