"""Reasons in steps to an answer with no tools, and counts the answers that say the same."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.model import Reply
from playground.scoring.answers import normalise_answer, split_answer
from playground.strategies.common.retries import Unusable, ask_until_usable, whole_text
from storage.pictures import Card, Mark, Score
from storage.records import Message, Shape

PROMPT = 'Think step by step, in short numbered steps, one to a line. End with a line "Answer: ...".'
HINT = 'End with a line "Answer: ...".'
ANSWER_FORM = r"Answer: [^\n]{1,200}"
SHAPE = Shape(regex=rf"([1-9]\. [^\n]{{1,200}}\n){{1,9}}{ANSWER_FORM}")
WORKED = (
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
class Reasoned:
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
    """Without their numbers or bullets."""
    return tuple(filter(None, (_NUMBERING.sub("", line).strip() for line in text.splitlines())))


def begin(ctx: Context, task: str, prompt: str = PROMPT, examples: bool = True) -> Conversation:
    worked = [
        message
        for question, steps, answer in (WORKED if examples else ())
        for message in (Message("user", question), Message("assistant", f"{steps}\nAnswer: {answer}"))
    ]
    return ctx.conversation(prompt, task, examples=worked)


async def reason(ctx: Context, chat: Conversation, retries: int) -> Reasoned:
    return await ask_until_usable(ctx, chat, read, retries, HINT, shape=SHAPE)


def read(reply: Reply) -> Reasoned:
    """A reply of one line needs no label."""
    text = whole_text(reply)
    if found := split_answer(text):
        return Reasoned(lines_of(found[0]), found[1])
    if "\n" in text or text.endswith(":"):
        raise Unusable("it does not say what the answer is")
    return Reasoned((), text)


@dataclass
class AnswerGroup:
    answer: str
    """As its first voter put it."""
    voters: list[str]
    weight: float = 0


def tally(answers: Mapping[str, str], weights: Mapping[str, float] | None = None) -> list[AnswerGroup]:
    """From answers by voter, heaviest camp first. A tie goes to more voters, then to the earlier one."""
    camps: dict[str, AnswerGroup] = {}
    said = {voter: normalise_answer(answer) for voter, answer in answers.items()}
    for voter, answer in answers.items():
        # A bare 5 sides with 5 km, unless others say 5 m.
        fuller = {
            key
            for key in said.values()
            if said[voter][-1:].isdigit() and key.rpartition(" ")[0] == said[voter]
        }
        camp = camps.setdefault(fuller.pop() if len(fuller) == 1 else said[voter], AnswerGroup(answer, []))
        camp.voters.append(voter)
        camp.weight = round(camp.weight + (weights[voter] if weights else 1), 6)
    return sorted(camps.values(), key=lambda camp: (-camp.weight, -len(camp.voters)))


def outcome(camps: list[AnswerGroup], row: str = "") -> tuple[str, list[Mark]]:
    """The vote in words, and a card for each camp that its voters' cards flow into."""
    marks: list[Mark] = []
    for i, camp in enumerate(camps):
        count = len(camp.voters)
        text = f"{count} vote{'s' * (count != 1)}" + f", weight {camp.weight:g}" * (camp.weight != count)
        marks += [
            Card(f"camp{i}", text, camp.answer, tuple(camp.voters), row=row),
            Score(f"camp{i}", standing=None if i else "chosen"),
        ]
    first, voters = camps[0], sum(len(camp.voters) for camp in camps)
    tied = len(camps) > 1 and camps[1].weight == first.weight
    return f"Vote: {len(first.voters)} of {voters} for {first.answer}" + " (a tie)" * tied, marks
