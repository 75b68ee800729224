"""Reasons in steps to an answer with no tools, and counts the answers that say the same."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.model import Reply
from playground.scoring.answers import normalise_answer, split_answer
from playground.strategies.common.retries import Unusable, ask_until_usable, read_answer
from storage.pictures import Card, Mark, Score
from storage.records import Message, Shape

PROMPT = 'Think step by step, in short numbered steps, one to a line. End with a line "Answer: ...".'
HINT = 'End with a line "Answer: ...".'
ANSWER_FORM = r"Answer: [^\n]{1,200}"
SHAPE = Shape(regex=rf"([1-9]\. [^\n]{{1,200}}\n){{1,9}}{ANSWER_FORM}")
EXAMPLES = (
    (
        "A shelf holds 9 red books and twice as many blue books. Ida takes 5 books. How many are left?",
        "1. There are 2 * 9 = 18 blue books.\n2. In all there are 9 + 18 = 27 books.\n"
        "3. After Ida takes 5, 27 - 5 = 22 are left.",
        "22",
    ),
    (
        "Eli is older than Mia. Ken is younger than Mia. Who is the youngest?",
        "1. Eli is older than Mia, and Mia is older than Ken.\n2. So Ken is the youngest.",
        "Ken",
    ),
)
_NUMBERING = re.compile(r"^\s*(?:\**(?:Step )?\d{1,2}[.):]\**\s+|[-*•]\s+|Thought:\s*)", re.I)


@dataclass(frozen=True)
class Reasoning:
    steps: tuple[str, ...]
    answer: str

    @property
    def shown(self) -> str:
        return self.answer

    @property
    def text(self) -> str:
        return "\n".join([*numbered(self.steps), f"Answer: {self.answer}"])


def numbered(steps: tuple[str, ...]) -> list[str]:
    return [f"{number}. {step}" for number, step in enumerate(steps, 1)]


def lines_of(text: str) -> tuple[str, ...]:
    """Returns the lines that are not empty, without their numbers or bullets."""
    return tuple(filter(None, (_NUMBERING.sub("", line).strip() for line in text.splitlines())))


def begin(ctx: Context, task: str, prompt: str = PROMPT, examples: bool = True) -> Conversation:
    worked = [
        message
        for question, steps, answer in (EXAMPLES if examples else ())
        for message in (Message("user", question), Message("assistant", f"{steps}\nAnswer: {answer}"))
    ]
    return ctx.conversation(prompt, task, examples=worked)


async def reason(ctx: Context, chat: Conversation, retries: int) -> Reasoning:
    return await ask_until_usable(ctx, chat, read_reasoning, retries, HINT, shape=SHAPE)


def read_reasoning(reply: Reply) -> Reasoning:
    """Parses a reply into steps and an answer. A reply of one line needs no "Answer:" label."""
    text = read_answer(reply)
    if found := split_answer(text):
        return Reasoning(lines_of(found[0]), found[1])
    if "\n" in text or text.endswith(":"):
        raise Unusable("it does not say what the answer is")
    return Reasoning((), text)


@dataclass
class AnswerGroup:
    answer: str
    """The answer, in the words of its first voter."""
    voters: list[str]
    weight: float = 0


def tally(answers: Mapping[str, str], weights: Mapping[str, float] | None = None) -> list[AnswerGroup]:
    """Groups equal answers, heaviest group first. A tie goes to more voters, then to the earlier."""
    groups: dict[str, AnswerGroup] = {}
    said = {voter: normalise_answer(answer) for voter, answer in answers.items()}
    for voter, answer in answers.items():
        # A bare 5 sides with 5 km, unless others say 5 m.
        fuller = {
            key
            for key in said.values()
            if said[voter][-1:].isdigit() and key.rpartition(" ")[0] == said[voter]
        }
        group = groups.setdefault(fuller.pop() if len(fuller) == 1 else said[voter], AnswerGroup(answer, []))
        group.voters.append(voter)
        group.weight = round(group.weight + (weights[voter] if weights else 1), 6)
    return sorted(groups.values(), key=lambda group: (-group.weight, -len(group.voters)))


def describe_vote(groups: list[AnswerGroup], row: str = "") -> tuple[str, list[Mark]]:
    """Returns a headline for the vote, and a card for each group that its voters' cards lead to."""
    marks: list[Mark] = []
    for i, group in enumerate(groups):
        count = len(group.voters)
        text = f"{count} vote{'s' * (count != 1)}" + f", weight {group.weight:g}" * (group.weight != count)
        marks += [
            Card(f"camp{i}", text, group.answer, tuple(group.voters), row=row),
            Score(f"camp{i}", standing=None if i else "chosen"),
        ]
    first, voters = groups[0], sum(len(group.voters) for group in groups)
    tied = len(groups) > 1 and groups[1].weight == first.weight
    return f"Vote: {len(first.voters)} of {voters} for {first.answer}" + " (a tie)" * tied, marks
