"""Judges answers during a run, by tests, the model or the answer key, or ranks them side by side."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase

from pydantic import Field

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.loop_guard import WARNING
from playground.runtime.model import Reply
from playground.runtime.spec import Options, Uses
from playground.runtime.tool_calls import shortened
from playground.scoring.answers import extract_code
from playground.strategies.common.code import TOOL, asserts_in, failures, report
from playground.strategies.common.options import Retries
from playground.strategies.common.retries import SingleQuestion, Unusable, uncut_text
from storage.pictures import Score
from storage.records import ToolCall

PROMPT = (
    "You judge whether an answer solves its task. Check it in a sentence or two. "
    'End with a line "Score: N", from 0 (wrong) to 10 (surely right).'
)
HINT = 'End with a line "Score: N", from 0 to 10.'
FORM = r"[^\n]{1,200}\nScore: (10|[0-9])"
PASS_MARK = 0.7
MAX_CALLS_SHOWN, RESULT_CHARACTERS = 8, 400
_NUMBER = r"(\d{1,2}(?:\.\d{1,3})?)(?!\.?\d)"
_SCORE = re.compile(
    rf"\b(?:score|rating)\b[\s*_\":=]{{0,6}}(?:is |of )?{_NUMBER}(?:\s?(?:/|out of)\s?(\d{{1,3}}))?\**"
    rf"|(?<![\d./]){_NUMBER}\s?(?:/|out of)\s?(10)\b|\A{_NUMBER}()\.?\Z",
    re.I,
)

RANKING_PROMPT = (
    "You judge entries that answer a task. For each, write one line: "
    '"Entry A: your reason. Score: N", from 0 (wrong) to 10 (surely right).'
)
EXAMPLES = (
    (
        "Eli has 4 boxes of 5 eggs and sells 6 eggs. How many are left?",
        "Entry A: 20\n\nEntry B: 14",
        "Entry A: The task takes 4 * 5 - 6, which is 14. So 20 is wrong. Score: 0\n"
        "Entry B: 14 is right. Score: 10",
    ),
    (
        "A shop has 9 shelves of 6 books and gets 5 more. How many does it have?",
        "Entry A: 59\n\nEntry B: 54",
        "Entry A: The task takes 9 * 6 + 5, which is 59. So 59 is right. Score: 10\n"
        "Entry B: 54 is wrong. Score: 0",
    ),
)
_HEADING = re.compile(r"^[ \t*_#>\d.-]{0,8}(?:Entry ([A-Z])\b|([A-Z])(?=[*_]{0,2}[:)]))[*_:) ]*", re.M)


class JudgeOptions(Options):
    """The options of a strategy that has a judge."""

    judge_prompt: str = Field(PROMPT, title="Judge's prompt")
    tests: bool = Field(
        True, title="Judge by the task's tests", description="Its lines that start with assert."
    )
    retries: Retries = 2

    @property
    def uses(self) -> Uses:
        return Uses(tools=(TOOL,))

    def tests_in(self, task: str) -> list[str]:
        return asserts_in(task) if self.tests else []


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
    """Reads a reply's last labelled score, or else its last bare one. The rest is the reason."""
    if not (found := list(_SCORE.finditer(text := text.strip()))):
        raise Unusable("it holds no score")
    last = ([match for match in found if match[1]] or found)[-1]
    points, most, *_ = (*filter(None, last.groups()), "10")
    if not 0 <= float(points) <= float(most) or not float(most):
        raise Unusable(f"{points} is not a score from 0 to 10")
    value = float(points) / float(most)
    reason = " ".join(f"{text[: last.start()]} {text[last.end() :].lstrip('.')}".split()).strip("*_ ")
    return Verdict(value, f"{round(value * 10, 1):g}/10", reason, value >= PASS_MARK)


def scorer(name: str, *examples: tuple[str, str, str]) -> SingleQuestion[Verdict]:
    def read(reply: Reply) -> Verdict:
        return read_score(uncut_text(reply))

    return SingleQuestion(name, read, HINT, FORM, examples)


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


async def judge(ctx: Context, task: str, answer: str, work: str, options: JudgeOptions) -> Verdict:
    """Judges an answer by the key, the task's tests or the model. Only the model is shown `work`."""
    if getattr(options, "answer_key", False) and (right := await ctx.check(answer)) is not None:
        return Verdict(float(right), f"{'right' if right else 'wrong'}, by the key", "", right)
    if tests := options.tests_in(task):
        return await by_tests(ctx, extract_code(answer), tests)
    material = f"{work}\nAnswer: {answer}".strip()
    return await JUDGE.ask(ctx, options.judge_prompt, task, material, options.retries)


async def by_tests(ctx: Context, code: str, tests: list[str]) -> Verdict:
    failed = await failures(ctx, code, tests)
    passing = len(tests) - len(failed)
    return Verdict(passing / len(tests), f"{passing} of {len(tests)} tests", report(failed), not failed)


def trail_text(trail: list[tuple[ToolCall, str]]) -> str:
    """Renders the last tool calls and their results, for a judge to read."""
    return "\n".join(
        f"{call.name} {call.arguments[:RESULT_CHARACTERS]} → "
        + shortened(result.removesuffix(WARNING), RESULT_CHARACTERS)
        for call, result in trail[-MAX_CALLS_SHOWN:]
    )


async def rank(
    ctx: Context, task: str, entries: Mapping[str, str], prompt: str, retries: int
) -> dict[str, Verdict]:
    """Has the model score the entries side by side. Entries with the same text are judged as one."""
    texts = dict(zip(ascii_uppercase, ctx.shuffled(dict.fromkeys(entries.values())), strict=False))

    def read(reply: Reply) -> dict[str, Verdict]:
        return read_ranking(uncut_text(reply), list(texts))

    form = r"\n".join(rf"Entry {letter}: [^\n]{{1,120}} Score: (10|[0-9])" for letter in texts)
    judge = SingleQuestion("judge", read, 'Write "Entry A: reason. Score: N" for each entry.', form, EXAMPLES)
    material = "\n\n".join(f"Entry {letter}: {text}" for letter, text in texts.items())
    verdicts = await judge.ask(ctx, prompt, task, material, retries)
    letters = {text: letter for letter, text in texts.items()}
    return {key: verdicts[letters[text]] for key, text in entries.items()}


def read_ranking(text: str, letters: list[str]) -> dict[str, Verdict]:
    """Reads a verdict for each letter, from the first passage under that letter that has a score."""
    headings = list(_HEADING.finditer(text))
    verdicts: dict[str, Verdict] = {}
    for heading, after in zip(headings, [*headings[1:], None], strict=False):
        try:
            verdicts.setdefault(
                heading[1] or heading[2], read_score(text[heading.end() : after and after.start()])
            )
        except Unusable:
            continue
    if missing := [letter for letter in letters if letter not in verdicts]:
        raise Unusable(f"it has no score for entry {missing[0]}")
    return verdicts


@dataclass(frozen=True)
class Attempt:
    answer: str
    work: str
    """The tool calls or the reasoning that led to the answer."""
    state: Mapping[str, str]

    @property
    def shown(self) -> str:
        return self.answer

    @classmethod
    def of(cls, ctx: Context, answer: str) -> "Attempt":
        return cls(answer, trail_text(ctx.trail), ctx.state)
