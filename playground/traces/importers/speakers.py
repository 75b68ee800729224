"""Finds who wrote each message in a log of several agents, which gives that in `name` or as the role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from playground.analysis.turns import PERSON
from playground.parsing.loose_json import Record, first, record, text_at
from playground.parsing.messages import known_role

_NO_MODEL = re.compile(r"(?i)(?:\w+[ _-])?(?:observation|environment|env|terminal|executor|output|result)s?")


@dataclass(frozen=True)
class Speaker:
    name: str
    is_model: bool
    """Whether its message is a model's reply. One in the user's role may be a person's or a program's."""


def speakers_of(listed: Sequence[object]) -> list[Speaker | None]:
    """Returns the speaker of each message that names one. One user and one assistant are no such log."""
    found = [_speaker(record(item)) for item in listed]
    sides = [{one.name for one in found if one and one.is_model is side} for side in (True, False)]
    own_roles = any(
        one and not known_role(_role(record(item))) for one, item in zip(found, listed, strict=True)
    )
    return found if own_roles or max(map(len, sides)) > 1 else [None] * len(found)


def _role(message: Record) -> str:
    return text_at(message, "role", "from").strip()


def _speaker(message: Record) -> Speaker | None:
    written = _role(message)
    role, name = known_role(written), text_at(message, "name").strip()
    if role in ("system", "tool") or not written or first(message, "tool_call_id"):
        return None
    if not (name := name or written * (role is None)):
        return None
    calls = bool(first(message, "tool_calls", "function_call"))
    by_name = not (PERSON.fullmatch(name) or _NO_MODEL.fullmatch(name))
    return Speaker(name, calls or (role != "user" and by_name))
