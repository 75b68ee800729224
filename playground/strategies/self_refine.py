"""Self-Refine (Madaan et al., 2023): draft, criticise, revise."""

from difflib import SequenceMatcher

from pydantic import Field

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.spec import Options
from playground.strategies.common import feedback
from playground.strategies.common.options import Retries
from playground.strategies.common.retries import ask_until_usable, attempt, read_answer
from storage.pictures import Card, Score

PROMPT = "Do the task. Reply with the result alone."
FEEDBACK = f"Criticise your last draft against every demand of the task. {feedback.RULE}"
REFINE = "Write the draft again, with that feedback taken in. Reply with the result alone."
MAX_WORDS_COMPARED = 3000


class SelfRefineOptions(Options):
    rounds: int = Field(3, ge=1, le=50, title="Max revisions")
    prompt: str = Field(PROMPT, title="System prompt")
    feedback_prompt: str = Field(FEEDBACK, title="Prompt for feedback")
    refine_prompt: str = Field(REFINE, title="Prompt for a revision")
    retries: Retries = 2


async def self_refine(ctx: Context, task: str, options: SelfRefineOptions) -> str:
    """Drafts, criticises its draft, and revises until it is content, with no tools."""
    chat = ctx.conversation(options.prompt, task)

    async def write(ctx: Context) -> str:
        return await ask_until_usable(ctx, chat, read_answer, options.retries, "Reply with the result alone.")

    def card(n: int) -> Card:
        return Card(
            f"draft{n}", f"Draft {n}", after=(f"feedback{n - 1}",) * (n > 1), lane="Writer", row=f"Round {n}"
        )

    draft, kept = await ctx.span("Draft 1", write, node=card(1)), 1
    ending = "Out of rounds"
    for n in range(1, options.rounds + 1):
        ctx.offer(draft)
        chat.tell(options.feedback_prompt)
        critic = Card(f"feedback{n}", "Feedback", after=(f"draft{n}",), lane="Critic", row=f"Round {n}")
        review = await attempt(ctx, critic, lambda ctx: feedback.review(ctx, chat, options.retries))
        if isinstance(review, AgentFailure) or review.approved:
            ending = "No feedback came" if isinstance(review, AgentFailure) else "Content"
            break
        chat.tell(options.refine_prompt)
        revised = await attempt(ctx, card(n + 1), write)
        if isinstance(revised, AgentFailure):
            ending = "The revision failed"
            break
        size, changes = _difference(draft, revised)
        ctx.note(
            f"Draft {n + 1}: {size}", Score(f"draft{n + 1}", size, "changed" if changes else None, changes)
        )
        draft, kept = revised, n + 1
        if not changes:
            ending = "Nothing changed"
            break
    ctx.note(f"{ending}, so it keeps draft {kept}", Score(f"draft{kept}", standing="chosen"))
    return draft


def _difference(old: str, new: str) -> tuple[str, str]:
    """Returns a count of the words added and removed, and the words themselves."""
    a, b = old.split()[:MAX_WORDS_COMPARED], new.split()[:MAX_WORDS_COMPARED]
    edits = [
        (a[i:j], b[k:m]) for tag, i, j, k, m in SequenceMatcher(None, a, b).get_opcodes() if tag != "equal"
    ]
    if not edits:
        return ("no change", "") if old == new else ("changed", "Only spacing, or words far into the text.")
    size = f"+{sum(len(came) for _, came in edits)} −{sum(len(went) for went, _ in edits)} words"
    parts = (
        f"{sign}[{' '.join(words)}]"
        for edit in edits
        for sign, words in zip("−+", edit, strict=True)
        if words
    )
    return size, " ".join(parts)
