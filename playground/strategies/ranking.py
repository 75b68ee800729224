"""A judge that sees all entries at once, unnamed and shuffled."""

import re
from collections.abc import Mapping
from string import ascii_uppercase

from playground.runtime.context import Context
from playground.runtime.model import Reply
from playground.strategies.asking import Consultant, Unusable, uncut_text
from playground.strategies.judging import Verdict, read_score

PROMPT = (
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


async def rank(
    ctx: Context, task: str, entries: Mapping[str, str], prompt: str, retries: int
) -> dict[str, Verdict]:
    """A verdict for each entry, by its key. Entries with the very same text are judged as one."""
    texts = dict(zip(ascii_uppercase, ctx.shuffled(dict.fromkeys(entries.values())), strict=False))

    def read(reply: Reply) -> dict[str, Verdict]:
        return read_ranking(uncut_text(reply), list(texts))

    form = r"\n".join(rf"Entry {letter}: [^\n]{{1,120}} Score: (10|[0-9])" for letter in texts)
    judge = Consultant("judge", read, 'Write "Entry A: reason. Score: N" for each entry.', form, EXAMPLES)
    material = "\n\n".join(f"Entry {letter}: {text}" for letter, text in texts.items())
    verdicts = await judge.ask(ctx, prompt, task, material, retries)
    letters = {text: letter for letter, text in texts.items()}
    return {key: verdicts[letters[text]] for key, text in entries.items()}


def read_ranking(text: str, letters: list[str]) -> dict[str, Verdict]:
    """What is said of an entry runs from its letter to the next one. Its first score counts."""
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
