"""Tree of Thoughts (Yao et al., 2023): propose, value and select."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.runtime.model import Reply
from playground.runtime.spec import Options
from playground.scoring.answers import split_answer
from playground.strategies.common import reasoning
from playground.strategies.common.judges import Verdict, or_unjudged, scorer
from playground.strategies.common.options import Retries, only_if
from playground.strategies.common.reasoning import lines_of, numbered
from playground.strategies.common.retries import SingleQuestion, Unusable, attempt, side_by_side
from storage.pictures import Card, Score

PROPOSE = (
    "You work on a task one small step at a time. Propose different choices for the next step, one to a "
    'line, each with its result. A step that settles the task ends with "Answer: ...".'
)
VALUE = (
    "You judge whether steps towards a task are right and lead on. Check the last one in a sentence. "
    'End with a line "Score: N", from 0 (a dead end) to 10 (sure to solve it).'
)
_TASK = "A shelf holds 9 red books and twice as many blue books. How many books are there?"
EVALUATOR = scorer(
    "value",
    (
        _TASK,
        "Steps so far:\n1. There are 9 + 2 = 11 blue books.",
        "The task takes 2 * 9 + 9. 9 + 2 is no part of that.\nScore: 1",
    ),
    (
        _TASK,
        "Steps so far:\n1. There are 2 * 9 = 18 blue books.",
        "The task takes 2 * 9 + 9. 2 * 9 is part of that.\nScore: 9",
    ),
    (
        "Eli has 4 boxes of 5 eggs and sells 6 eggs. How many are left?",
        "Steps so far:\n1. Eli has 4 * 5 = 20 eggs.\n2. 20 - 4 = 16 eggs are left.",
        "The task takes 4 * 5 - 6. 20 - 4 is no part of that.\nScore: 1",
    ),
    (
        "A shop has 9 shelves of 6 books and gets 5 more. How many does it have?",
        "Steps so far:\n1. The shelves hold 9 * 6 = 54 books.\n2. It has 54 + 5 = 59 books.",
        "The task takes 9 * 6 + 5. 54 + 5 is part of that.\nScore: 10",
    ),
)
_PROPOSALS = (
    (
        _TASK,
        "Steps so far: none\nPropose 3 next steps.",
        "- There are 2 * 9 = 18 blue books.\n- There are 3 times as many books as red books.\n"
        "- There are 9 + 9 = 18 blue books.",
    ),
    (
        "Eli has 4 boxes of 5 eggs and sells 6 eggs. How many are left?",
        "Steps so far:\n1. Eli has 4 * 5 = 20 eggs.\nPropose 2 next steps.",
        "- After selling 6, 20 - 6 = 14 eggs are left.\n- 6 + 14 = 20, so 14 eggs are left.",
    ),
)


@dataclass(frozen=True)
class Thought:
    path: tuple[str, ...]
    """The ids from the root to here, such as 2 and 2.1."""
    steps: tuple[str, ...] = ()
    value: float = 0

    @property
    def id(self) -> str:
        return self.path[-1]

    @property
    def answer(self) -> str:
        """The answer that the last step gives, or empty text."""
        return found[1] if self.steps and (found := split_answer(self.steps[-1])) else ""

    @property
    def so_far(self) -> str:
        return "\n".join(["Steps so far:", *numbered(self.steps)]) if self.steps else "Steps so far: none"

    def then(self, number: int, step: str) -> "Thought":
        return Thought(
            (*self.path, f"{self.id}.{number}" if self.steps else str(number)), (*self.steps, step)
        )

    def worth(self, value: float) -> "Thought":
        return replace(self, value=value)


ROOT = Thought(("task",))


async def propose_thoughts(
    ctx: Context, task: str, after: Thought, count: int, prompt: str, retries: int
) -> list[str]:
    """Asks for all next steps in one reply, as the paper does where samples would repeat each other."""

    def read(reply: Reply) -> list[str]:
        lines = lines_of(reply.text)[: -1 if reply.cut_off else None]
        if not (steps := [line for line in dict.fromkeys(lines) if not line.rstrip("*").endswith(":")]):
            raise Unusable("it proposes no step")
        return steps[:count]

    form = r"\n".join([r"- [^\n]{1,140}"] * count)
    proposer = SingleQuestion("proposer", read, "Write one step to a line.", form, _PROPOSALS)
    return await proposer.ask(ctx, prompt, task, f"{after.so_far}\nPropose {count} next steps.", retries)


class TreeOfThoughtOptions(Options):
    search: Literal["breadth-first", "depth-first"] = Field("breadth-first", title="Search")
    proposals: int = Field(3, ge=1, le=9, title="Proposals from each thought")
    depth: int = Field(2, ge=1, le=20, title="Max steps in a path")
    beam: int = Field(
        2,
        ge=1,
        le=50,
        title="Beam width",
        description="The thoughts kept at each level.",
        json_schema_extra=only_if("search", "breadth-first"),
    )
    threshold: float = Field(
        5,
        ge=0,
        le=10,
        title="Threshold",
        description="A lower value is pruned.",
        json_schema_extra=only_if("search", "depth-first"),
    )
    propose_prompt: str = Field(PROPOSE, title="Prompt for proposing a step")
    value_prompt: str = Field(VALUE, title="Prompt for scoring a step")
    retries: Retries = 2


async def tree_of_thought(ctx: Context, task: str, options: TreeOfThoughtOptions) -> str:
    """Proposes next steps, values them, and follows the best, with no tools."""
    ctx.note("Starts from the task", Card(ROOT.id, "Task", task))
    tree = _Tree(task, options, [])
    found = await (tree.breadth_first(ctx) if options.search == "breadth-first" else tree.depth_first(ctx))
    if not tree.seen:
        raise AgentFailure(f"No first step was proposed. {tree.failure}")
    best = found or max(tree.seen, key=lambda thought: (thought.value, len(thought.steps)))
    headline = f"Follows the path to thought {best.id}" + ", though it was pruned" * (not found)
    ctx.note(headline, *(Score(id, standing="chosen") for id in best.path))
    if best.answer:
        return best.answer

    async def conclude(ctx: Context) -> reasoning.Reasoning:
        return await reasoning.reason(ctx, reasoning.begin(ctx, f"{task}\n{best.so_far}"), options.retries)

    answer = (await ctx.span("Answer", conclude, node=Card("answer", "Answer", after=(best.id,)))).answer
    ctx.note(f"Answers from thought {best.id}", Score("answer", standing="chosen"))
    return answer


@dataclass
class _Tree:
    task: str
    options: TreeOfThoughtOptions
    seen: list[Thought]
    failure: str = ""

    async def breadth_first(self, ctx: Context) -> Thought | None:
        beam = [ROOT]
        for level in range(1, self.options.depth + 1):
            grown = await ctx.map(self._expand, [thought for thought in beam if not thought.answer])
            candidates = [thought for thought in beam if thought.answer] + [c for some in grown for c in some]
            if not candidates:
                break
            candidates.sort(key=lambda thought: -thought.value)
            beam, pruned = candidates[: self.options.beam], candidates[self.options.beam :]
            ctx.note(
                f"Level {level}: keeps {', '.join(thought.id for thought in beam)}, of {len(candidates)}",
                *(Score(thought.id, standing="pruned") for thought in pruned),
            )
            if beam[0].answer:
                break
        return beam[0]

    async def depth_first(self, ctx: Context, thought: Thought = ROOT) -> Thought | None:
        if thought.answer or len(thought.steps) == self.options.depth:
            return thought
        children = sorted(await self._expand(ctx, thought), key=lambda child: -child.value)
        if weak := [child for child in children if child.value < self.options.threshold / 10]:
            names = ", ".join(child.id for child in weak)
            ctx.note(f"Prunes {names}", *(Score(child.id, standing="pruned") for child in weak))
        for child in children[: len(children) - len(weak)]:
            if found := await self.depth_first(ctx, child):
                return found
            ctx.note(f"Backtracks from {child.id}", Score(child.id, standing="pruned"))
        return None

    async def _expand(self, ctx: Context, parent: Thought) -> list[Thought]:
        task, options = self.task, self.options

        async def propose(ctx: Context) -> list[str]:
            return await propose_thoughts(
                ctx, task, parent, options.proposals, options.propose_prompt, options.retries
            )

        steps = await attempt(ctx, f"Proposals after {parent.id}" if parent.steps else "Proposals", propose)
        if isinstance(steps, AgentFailure):
            self.failure = str(steps)
            return []
        children = [parent.then(number, step) for number, step in enumerate(steps, 1)]
        cards = {Card(child.id, child.id, child.steps[-1], (parent.id,)): child for child in children}

        async def value(ctx: Context, card: Card) -> Verdict:
            return await EVALUATOR.ask(ctx, options.value_prompt, task, cards[card].so_far, options.retries)

        verdicts = [or_unjudged(verdict) for verdict in (await side_by_side(ctx, [*cards], value)).values()]
        pairs = list(zip(children, verdicts, strict=True))
        ctx.note(
            "Values " + ", ".join(f"{child.id} at {verdict.text}" for child, verdict in pairs),
            *(Score(child.id, verdict.text, reason=verdict.reason) for child, verdict in pairs),
        )
        valued = [child.worth(verdict.value) for child, verdict in pairs]
        self.seen += valued
        if ends := [thought for thought in self.seen if thought.answer]:
            ctx.offer(max(ends, key=lambda thought: thought.value).answer)
        return valued
