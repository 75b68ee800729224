"""Has the model pick a role by its description."""

import re
from collections.abc import Sequence

from playground.runtime.context import Context
from playground.runtime.model import Reply
from playground.strategies.common.retries import SingleQuestion, Unusable, uncut_text
from playground.strategies.common.roles import Role

RULE = "Say in a few words what it takes, and end with the name."
REPEATED_CHARACTERS = 100
_CLERK, _LIBRARIAN, _POET = (
    "Calculates with given numbers. (Clerk)",
    "Looks up facts, names and figures. (Librarian)",
    "Writes a text. (Poet)",
)
_CAST = f"{_CLERK}\n{_LIBRARIAN}\n{_POET}\nWho should do it?"
_EXAMPLES = (
    ("Draft a greeting for #A.", _CAST, f"The greeting is a text that has to be written.\n{_POET}"),
    ("How tall is the Zorn Tower?", _CAST, f"The height is a fact that has to be looked up.\n{_LIBRARIAN}"),
    ("What is #A - #B?", _CAST, f"The numbers are given and have to be calculated.\n{_CLERK}"),
)
"""A small model repeats the description before the name. Asked for the name alone, it picks by habit."""


async def pick(
    ctx: Context, prompt: str, task: str, roles: Sequence[Role], retries: int, context: str = ""
) -> Role:
    if len(roles) == 1:
        return roles[0]

    def read(reply: Reply) -> Role:
        return named_in(uncut_text(reply), roles)

    def line(role: Role, length: int | None = None) -> str:
        return f"{' '.join((role.description or role.instructions).split())[:length]} ({role.name})".strip()

    choices = (
        re.sub(r"[\\.+*?()|\[\]{}^$&~-]", r"\\\g<0>", line(role, REPEATED_CHARACTERS)) for role in roles
    )
    hint = f"End with one of: {', '.join(role.name for role in roles)}."
    picker = SingleQuestion("choice", read, hint, rf"[^\n]{{1,120}}\n({'|'.join(choices)})", _EXAMPLES)
    cast = "\n".join(map(line, roles))
    return await picker.ask(ctx, prompt, task, f"{context}\n\n{cast}\nWho should do it?".strip(), retries)


def named_in(text: str, roles: Sequence[Role]) -> Role:
    """Returns the role that is named last. Of two names that end at one place, the longer wins."""
    found = [
        (match.end(), len(role.name), i)
        for i, role in enumerate(roles)
        for match in re.finditer(rf"(?<!\w){re.escape(role.name)}(?!\w)", text, re.I)
    ]
    if not found:
        raise Unusable("it names none of them")
    return roles[max(found)[2]]
