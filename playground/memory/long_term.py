"""Long-term memory: facts that the model stores, and episodes of earlier runs.

The methods of `MemoryCollection` block.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from playground.errors import ToolError, UsageError
from playground.formatting import CLIP, call_text, one_line
from playground.jobs.threads import in_thread
from playground.models.embeddings import embed
from playground.runtime.context import Context
from playground.runtime.tool import Given
from storage import Store
from storage.memories import Kind, MemoryEntry
from storage.records import Hit, Run, ToolCall, ToolDetail

MAX_CHARACTERS = 2000
MAX_COUNT = {"fact": 3, "episode": 2}
MIN_SIMILARITY = {"fact": 0.3, "episode": 0.5}
"""Below these, entries are seldom on the subject, and a small model follows them all the same."""
MAX_EPISODE_CALLS = 6
KEY_VERDICTS = {True: "That was right.", False: "That was wrong."}
"""How an episode ends when the expected answer judged it."""
HEADINGS = {
    "fact": "Facts that you stored earlier:",
    "episode": "Similar tasks from earlier, what was tried, and how it ended:",
}


@dataclass(frozen=True)
class MemoryCollection:
    store: Store
    name: str
    run_id: str | None = None
    """The run that is using the collection, or None if a person is editing it."""
    frozen: bool = False
    """If set, writes are checked but not stored."""

    def write(self, kind: Kind, key: str, text: str) -> MemoryEntry | None:
        """Stores an entry, and returns the one that it replaces, if any."""
        key, text = _checked(key, text)
        if self.frozen:
            return None
        vector = embed(_embedded_text(kind, key, text))
        return self.store.memories.put(self.name, kind, key, text, vector, self.run_id)

    def edit(self, id: int, key: str, text: str) -> None:
        key, text = _checked(key, text)
        kind = self.store.memories.get(id).kind
        self.store.memories.edit(id, key, text, embed(_embedded_text(kind, key, text)))

    def find(self, kind: Kind, query: str) -> list[Hit]:
        """Returns the nearest entries. Those that are similar enough are marked as taken and as used."""
        nearest = self.store.memories.nearest(self.name, kind, embed(query), MAX_COUNT[kind])
        hits = [
            Hit(entry.id, _line(entry), {"score": round(score, 3)}, score >= MIN_SIMILARITY[kind])
            for entry, score in nearest
        ]
        if self.run_id and not self.frozen:
            self.store.memories.note_use((hit.key for hit in hits if hit.taken), self.run_id)
        return hits


async def remember(key: str, fact: str, collection: Given[MemoryCollection]) -> str:
    """Stores a fact for later runs, under a short key that names its subject."""
    try:
        older = await in_thread(partial(collection.write, "fact", key, fact))
    except UsageError as error:
        raise ToolError(str(error)) from None
    return f"Stored, in place of: {older.text}" if older else "Stored."


async def recall(query: str, ctx: Context, collection: Given[MemoryCollection]) -> str:
    """Looks up facts that were stored in earlier runs."""
    return await _taken(ctx, collection, "fact", query) or "Nothing is stored about that."


async def recall_ahead(ctx: Context, task: str, collection: MemoryCollection, kinds: list[Kind]) -> str:
    found = [(kind, await _taken(ctx, collection, kind, task[:MAX_CHARACTERS])) for kind in kinds]
    if any(verdict in dict(found).get("episode", "") for verdict in KEY_VERDICTS.values()):
        ctx.had_key()
    return "\n\n".join(f"{HEADINGS[kind]}\n{lines}" for kind, lines in found if lines)


async def _taken(ctx: Context, collection: MemoryCollection, kind: Kind, query: str) -> str:
    hits = await ctx.look_up(f"{kind}s", query, partial(collection.find, kind, query))
    return "\n".join(hit.text for hit in hits if hit.taken)


def _checked(key: str, text: str) -> tuple[str, str]:
    if not (key.strip() and text.strip()):
        raise UsageError("An entry needs both a key and a text.")
    if (longest := max(len(key), len(text))) > MAX_CHARACTERS:
        raise UsageError(f"An entry may have {MAX_CHARACTERS:,} characters, and this has {longest:,}.")
    return key.strip(), text.strip()


def _embedded_text(kind: Kind, key: str, text: str) -> str:
    """Returns the text to embed. For an episode that is its task alone."""
    return f"{key}: {text}" if kind == "fact" else key


def _line(entry: MemoryEntry) -> str:
    if entry.kind == "episode":
        return f"- {entry.key} {entry.text}"
    return f"- {entry.key}: {entry.text} (stored {datetime.fromtimestamp(entry.written):%Y-%m-%d})"


def write_episode(store: Store, run_id: str) -> None:
    """Store a run's episode. It never holds the expected answer, only whether the run's own was right."""
    trace = store.trace(run_id, CLIP)
    run = trace.run
    if not (run.spec.get("episodes") and run.new_tokens) or run.spec.get("try_tool"):
        return
    calls = [
        one_line(call_text(ToolCall(step.name, step.detail.arguments)), 120) + " (failed)" * bool(step.error)
        for step in trace.steps
        if isinstance(step.detail, ToolDetail) and not (step.reused and run.origin == "follow-up")
    ]
    more = ", and more" * (len(calls) > MAX_EPISODE_CALLS)
    tried = ", ".join(calls[:MAX_EPISODE_CALLS]) + more or "no tool"
    collection = MemoryCollection(store, run.spec["collection"], run.id)
    # Later agents read this, so it must not hold a simulated user's instructions.
    task = " ".join(turn.user for turn in run.turns) if run.spec.get("simulated_user") else run.task
    collection.write("episode", one_line(task, 500), f"Tried: {tried}. {_ending(run)}")


def revise_episode(store: Store, run_id: str) -> None:
    """Write a run's episode again after a person's mark. One that they deleted stays deleted."""
    run = store.runs.get(run_id)
    if store.memories.episode_of(run.spec.get("collection", ""), run.id):
        write_episode(store, run.id)


def _ending(run: Run) -> str:
    if run.answer is None:
        return f"No answer: {one_line(run.error or '')}"
    verdict = "That was not checked." if run.verdict is None else KEY_VERDICTS[run.verdict]
    if run.tried_forbidden:
        verdict = f"It tried a forbidden tool. {verdict}"
    elif run.mark is not None:
        verdict = f"A person marked that {'right' if run.mark else 'wrong'}."
    return f"Answer: {one_line(run.answer).rstrip('.')}. {verdict}"
