"""Judging one answer: by the task's own tests, by the model, or if that is switched on, by the key."""

import re
from dataclasses import dataclass

from pydantic import Field

from playground.runtime.calling import shortened
from playground.runtime.context import Context
from playground.runtime.errors import AgentFailure
from playground.runtime.model import Reply
from playground.runtime.repeats import WARNING
from playground.runtime.spec import Options, Uses
from playground.scoring.answers import code_in
from playground.strategies import asserts
from playground.strategies.asking import Consultant, Unusable, uncut_text
from playground.strategies.fields import Retries
from storage.notes import Score
from storage.records import ToolCall

PROMPT = (
    "You judge whether an answer solves its task. Check it in a sentence or two. "
    'End with a line "Score: N", from 0 (wrong) to 10 (surely right).'
)
HINT = 'End with a line "Score: N", from 0 to 10.'
FORM = r"[^\n]{1,200}\nScore: (10|[0-9])"
PASS_MARK = 0.7
MOST_CALLS_SHOWN, RESULT_CHARACTERS = 8, 400
_NUMBER = r"(\d{1,2}(?:\.\d{1,3})?)(?!\.?\d)"
_SCORE = re.compile(
    rf"\b(?:score|rating)\b[\s*_\":=]{{0,6}}(?:is |of )?{_NUMBER}(?:\s?(?:/|out of)\s?(\d{{1,3}}))?\**"
    rf"|(?<![\d./]){_NUMBER}\s?(?:/|out of)\s?(10)\b|\A{_NUMBER}()\.?\Z",
    re.I,
)


class Judged(Options):
    """The options of a strategy that has a judge."""

    judge_prompt: str = Field(PROMPT, title="Judge's prompt")
    tests: bool = Field(
        True, title="Judge by the task's tests", description="Its lines that start with assert."
    )
    retries: Retries = 2

    @property
    def uses(self) -> Uses:
        return Uses(tools=(asserts.TOOL,))

    def tests_in(self, task: str) -> list[str]:
        return asserts.asserts_in(task) if self.tests else []


@dataclass(frozen=True)
class Verdict:
    value: float
    """From 0 to 1."""
    text: str
    reason: str = ""
    passed: bool = False

    @property
    def shown(self) -> str:
        return f"{self.text}. {self.reason}".strip()

    def on(self, card: str) -> Score:
        return Score(card, self.text, "passed" if self.passed else "failed", self.reason)


def or_unjudged(verdict: Verdict | AgentFailure) -> Verdict:
    return Verdict(0, "no score", str(verdict)) if isinstance(verdict, AgentFailure) else verdict


def read_score(text: str) -> Verdict:
    """The last labelled score in a reply or else the last bare one, with the rest as its reason."""
    if not (found := list(_SCORE.finditer(text := text.strip()))):
        raise Unusable("it holds no score")
    last = ([match for match in found if match[1]] or found)[-1]
    points, most, *_ = (*filter(None, last.groups()), "10")
    if not 0 <= float(points) <= float(most) or not float(most):
        raise Unusable(f"{points} is not a score from 0 to 10")
    value = float(points) / float(most)
    reason = " ".join(f"{text[: last.start()]} {text[last.end() :].lstrip('.')}".split()).strip("*_ ")
    return Verdict(value, f"{round(value * 10, 1):g}/10", reason, value >= PASS_MARK)


def scorer(name: str, *examples: tuple[str, str, str]) -> Consultant[Verdict]:
    def read(reply: Reply) -> Verdict:
        return read_score(uncut_text(reply))

    return Consultant(name, read, HINT, FORM, examples)


JUDGE = scorer(
    "judge",
    (
        "Eli has 4 boxes of 5 eggs and sells 6 eggs. How many are left?",
        "Answer: 14",
        "The task takes 4 * 5 - 6, which is 14. So 14 is right.\nScore: 10",
    ),
    (
        "Who coaches the Tigers?",
        'search {"query": "Tigers coach"} → Ken Adler coaches the Tigers.\nAnswer: Mia Roth',
        "The task takes the coach, who is Ken Adler. So Mia Roth is wrong.\nScore: 0",
    ),
    (
        "Who built Fern Lodge?",
        'search {"query": "Fern Lodge"} → Ann Voss built Fern Lodge.\nAnswer: Ann Voss',
        "The task takes the builder, who is Ann Voss. So Ann Voss is right.\nScore: 10",
    ),
    (
        "A shop has 9 shelves of 6 books and sells 5. How many are left?",
        'calculator {"expression": "9 * 6"} → 54\nAnswer: 54',
        "The task takes 9 * 6 - 5, which is 49. So 54 is wrong.\nScore: 0",
    ),
)
"""Each example solves the task first. Otherwise a small model passes everything, or nothing."""


async def judge(ctx: Context, task: str, answer: str, work: str, options: Judged) -> Verdict:
    """`work` is how the answer was reached, which only the model is shown."""
    if getattr(options, "answer_key", False) and (right := await ctx.check(answer)) is not None:
        return Verdict(float(right), f"{'right' if right else 'wrong'}, by the key", "", right)
    if tests := options.tests_in(task):
        return await by_tests(ctx, code_in(answer), tests)
    material = f"{work}\nAnswer: {answer}".strip()
    return await JUDGE.ask(ctx, options.judge_prompt, task, material, options.retries)


async def by_tests(ctx: Context, code: str, tests: list[str]) -> Verdict:
    failed = await asserts.failures(ctx, code, tests)
    passing = len(tests) - len(failed)
    return Verdict(
        passing / len(tests), f"{passing} of {len(tests)} tests", asserts.report(failed), not failed
    )


def trail_text(trail: list[tuple[ToolCall, str]]) -> str:
    """The last tool calls and their results, for a judge to read."""
    return "\n".join(
        f"{call.name} {call.arguments[:RESULT_CHARACTERS]} → "
        + shortened(result.removesuffix(WARNING), RESULT_CHARACTERS)
        for call, result in trail[-MOST_CALLS_SHOWN:]
    )
