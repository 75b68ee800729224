"""Writes a run as text for a model to read in parts, and checks the model's quotations against it."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from playground import formatting
from playground.analysis import budget
from playground.analysis.turns import turns_of
from playground.runtime.tool_calls import without_data_marks
from storage.records import Step, ToolDetail, Trace

MIN_QUOTE_CHARACTERS = 8
"""A shorter quotation proves nothing, unless it is all that the step says."""
MAX_PASSAGE_CHARACTERS = 8000
Size = Callable[[str], int]
"""Measures a text, in characters or in tokens."""


@dataclass
class Part:
    """Some consecutive steps of a run, with the user's messages among them."""

    text: str = ""
    steps: dict[int, str] = field(default_factory=dict)
    """What each step says in `text`, by its number."""
    before: str = ""
    """An outline of the earlier parts: what the user said, and which tools were called."""


def shorten(text: str, limit: int, size: Size = len) -> str:
    """Cuts the middle out of a text until it fits, since both a result's start and its end matter."""
    kept, short = min(len(text), limit * 8), text
    while kept and (len(short) > limit * 8 or size(short) > limit):
        kept = kept * 4 // 5
        short = f"{text[: kept * 2 // 3]} […] {text[len(text) - kept // 3 :]}"
    return short


def instructions(trace: Trace) -> str:
    """Returns the run's distinct system prompts."""
    prompts = (entry.message.content.strip() for entry in trace.entries if entry.part == "system")
    return "\n\n".join(dict.fromkeys(filter(None, prompts)))


def parts(trace: Trace, limit: int, size: Size = len) -> list[Part]:
    """Splits a run into parts of at most `limit`. No message takes more than a third of one."""
    found, used, outline = [Part()], 0, list[str]()
    for step, label, whole in _passages(trace):
        text = shorten(shorten(whole, MAX_PASSAGE_CHARACTERS), limit // 3, size)
        line = f"{label}: {text}\n"
        if used and used + size(line) > limit:
            found.append(Part(before="\n".join([*outline[:5], *outline[5:][-100:]])))
            used = 0
        found[-1].text += line
        used += size(line)
        if step:
            found[-1].steps[step.number] = text
        if not step or step.kind in ("tool", "user"):
            outline.append(f"{label}: {formatting.one_line(text, 160 if step else 400)}")
    return [part for part in found if part.text]


def _passages(trace: Trace) -> Iterator[tuple[Step | None, str, str]]:
    """Yields each step that says something and each message of the user, with a label and a text."""
    dropped = {call.step: call.dropped for call in budget.prompt_sizes(trace)}
    order = {step.number: at for at, (step, _) in enumerate(formatting.in_tree_order(trace.steps))}
    has_tool_steps = any(step.kind == "tool" for step in trace.steps)
    for turn in turns_of(trace):
        if turn.user:
            yield None, "User", turn.user
        for step in sorted(turn.steps, key=lambda step: order.get(step.number, 0)):
            asides = [flag.message for flag in step.flags]
            if tokens := dropped.get(step.number):
                asides.append(f"Memory left {tokens} tokens out of its prompt.")
            text = " ".join([_step_text(step, has_tool_steps), *(f"[{aside}]" for aside in asides)]).strip()
            if text and step.number != turn.said_at:
                who = getattr(step.detail, "agent", None) or "agent" if step.kind == "model" else step.kind
                yield step, f"Step {step.number} ({formatting.one_line(who, 40)})", text


def _step_text(step: Step, has_tool_steps: bool) -> str:
    said = step.error or (without_data_marks(step.output.content) if step.output else "")
    if isinstance(step.detail, ToolDetail):
        return f"{step.name} {step.detail.arguments} → {said}"
    if step.kind == "model":
        calls = step.output.calls if step.output and not has_tool_steps else ()
        return " ".join([said, *(f"{call.name} {call.arguments}" for call in calls)])
    did, result = formatting.headline(step)
    return " → ".join(filter(None, [did, said or result]))


def locate_quote(part: Part, step: int, quote: str) -> int | None:
    """Returns `step` if the quotation is in that step of the part, and otherwise None.

    Case, spacing, quotation marks and Markdown's emphasis may differ, and an ellipsis may stand for words.
    """
    text, at = _plain(part.steps.get(step, "")), 0
    pieces = [plain for piece in re.split(r"\[?(?:…|\.\.\.)\]?", quote) if (plain := _plain(piece))]
    if not pieces or (max(map(len, pieces)) < MIN_QUOTE_CHARACTERS and pieces != [text]):
        return None
    for piece in pieces:
        if (at := text.find(piece, at)) < 0:
            return None
        at += len(piece)
    return step


def _plain(text: str) -> str:
    return re.sub(r"""[\s"'“”‘’`*\\]+""", "", unicodedata.normalize("NFKC", text).casefold()).strip(".")
