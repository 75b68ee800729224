"""Language Agent Tree Search (Zhou et al., 2023): Monte Carlo tree search over ReAct moves."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pydantic import Field

from playground.errors import AgentFailure
from playground.parsing.react import Finish
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.strategies import react
from playground.strategies.common import feedback, moves
from playground.strategies.common.judges import JudgeOptions, Verdict, judge, or_unjudged, trail_text
from playground.strategies.common.options import AnswerKey, Temperature
from playground.strategies.common.retries import attempt
from storage.pictures import Card, Score
from storage.records import ToolCall


@dataclass(eq=False)
class Node:
    id: str
    chat: Conversation
    state: Mapping[str, str]
    parent: "Node | None" = None
    key: str = ""
    """Equal for nodes that make the same move."""
    trail: list[tuple[ToolCall, str]] = field(default_factory=list)
    lessons_told: int = 0
    children: list["Node"] = field(default_factory=list)
    expanded: bool = False
    visits: int = 0
    value: float = 0
    answer: str | None = None
    verdict: Verdict | None = None
    """Set where a path ends: on an answer, a failure or the limit on depth."""

    @property
    def path(self) -> list["Node"]:
        """The nodes from the root to this one."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def open(self) -> bool:
        return not self.verdict and (not self.expanded or any(child.open for child in self.children))

    @property
    def score(self) -> Score:
        return Score(self.id, f"{self.value:.2f} · {self.visits}×")

    def below(self) -> Iterator["Node"]:
        for child in self.children:
            yield child
            yield from child.below()

    def uct(self, weight: float) -> float:
        assert self.parent
        if not self.visits:
            return math.inf
        return self.value + weight * math.sqrt(math.log(max(self.parent.visits, 1)) / self.visits)

    def select(self, weight: float) -> "Node":
        """Descends by UCT to a node that is not expanded. If all paths are closed, returns the root."""
        choices = [child for child in self.children if child.open]
        return (
            max(choices, key=lambda child: child.uct(weight)).select(weight)
            if self.expanded and choices
            else self
        )

    def back_up(self, reward: float) -> None:
        for node in self.path:
            node.visits += 1
            node.value += (reward - node.value) / node.visits


class LatsOptions(JudgeOptions):
    iterations: int = Field(3, ge=1, le=200, title="Max iterations")
    expand: int = Field(2, ge=1, le=20, title="Moves sampled at a node")
    depth: int = Field(4, ge=1, le=30, title="Max moves in a path")
    exploration: float = Field(1, ge=0, le=100, title="Weight of exploration")
    agreement: float = Field(
        0.2,
        ge=0,
        le=1,
        title="Weight of agreement",
        description="In a move's value: the share of samples that made it.",
    )
    temperature: Temperature = 0.8
    answer_key: AnswerKey = False
    value_prompt: str = Field(moves.PROMPT, title="Prompt for scoring a step")
    lesson_prompt: str = Field(feedback.PROMPT, title="Prompt for a lesson")


async def lats(ctx: Context, task: str, options: LatsOptions) -> str:
    """Searches a tree of real tool actions, and learns from the paths that fail."""
    root = Node("task", react.begin(ctx, task, react.ReActOptions()), ctx.state, visits=1)
    search = _Search(task, options, root)
    ctx.note("Starts from the task", Card(root.id, "Task", task))
    for n in range(1, options.iterations + 1):
        done = await attempt(ctx, f"Iteration {n}", search.iterate)
        scores = [node.score for node in (root, *root.below()) if node.visits]
        ctx.note(f"Iteration {n}: {done}", *scores, frame=f"iteration {n}")
        if (best := search.best) and best.verdict and best.verdict.passed:
            break
    if not (best and best.verdict and best.answer is not None):
        raise AgentFailure(f"No path reached an answer in {n} iterations. The last: {done}")
    ending = f"Path {best.id} passed" if best.verdict.passed else f"No path passed, so it keeps {best.id}"
    ctx.note(ending, *(Score(node.id, standing="chosen") for node in best.path), adopt=best.state)
    return best.answer


@dataclass
class _Search:
    task: str
    options: LatsOptions
    root: Node
    lessons: list[str] = field(default_factory=list)
    failed: Node | None = None
    """The end of the last path, until a lesson is drawn from it."""

    @property
    def best(self) -> Node | None:
        answers = [node for node in self.root.below() if node.answer is not None and node.verdict]
        return max(answers, key=lambda node: node.verdict.value if node.verdict else 0, default=None)

    async def iterate(self, ctx: Context) -> str:
        await self._reflect(ctx)
        selected = self.root.select(self.options.exploration)
        selected.expanded = True
        if not (children := await self._grow(ctx, selected, self.options.expand, valued=True)):
            return f"no new move from {selected.id}"
        node = max(children, key=lambda child: (bool(child.verdict and child.verdict.passed), child.value))
        while not node.verdict:
            (node,) = await self._grow(ctx, node, 1, valued=False)
        node.back_up(node.verdict.value)
        self.failed = None if node.verdict.passed else node
        return f"expanded {selected.id}, rolled out to {node.id}, {node.verdict.text}"

    async def _reflect(self, ctx: Context) -> None:
        node, self.failed = self.failed, None
        if node and node.verdict:
            answer = f"Answer: {node.answer}" * (node.answer is not None)
            work = "\n".join(filter(None, [trail_text(node.trail), answer, f"Judged: {node.verdict.shown}"]))
            prompt, retries = self.options.lesson_prompt, self.options.retries
            card = Card(f"lesson{node.id}", "Lesson", after=(node.id,))
            lesson = await attempt(
                ctx, card, lambda ctx: feedback.REFLECTOR.ask(ctx, prompt, self.task, work, retries)
            )
            self.lessons += [lesson] if isinstance(lesson, str) else []

    async def _grow(self, ctx: Context, parent: Node, count: int, valued: bool) -> list[Node]:
        """Sample moves, and make each new one on its own copy of the parent's state."""
        chat, options = parent.chat, self.options
        if untold := self.lessons[parent.lessons_told :]:
            chat = ctx.branch(chat)
            chat.tell(f"{feedback.lessons_text(untold)}\n\nGo on with the task.")
        react_options = react.ReActOptions(retries=options.retries)
        sampled = await moves.sample_moves(ctx, chat, count, options.temperature, react_options)
        new: dict[Node, moves.Candidate] = {}
        for candidate in sampled:
            if all(candidate.key != child.key for child in parent.children):
                id = f"{f'{parent.id}.' * bool(parent.parent)}{len(parent.children) + 1}"
                node = Node(
                    id, candidate.chat, parent.state, parent, candidate.key, parent.trail, len(self.lessons)
                )
                parent.children.append(node)
                new[node] = candidate

        async def visit(ctx: Context, node: Node) -> None:
            card = Card(node.id, node.id, new[node].shown, (parent.id,))
            made = await attempt(
                ctx, card, lambda ctx: self._move(ctx, node, new[node], valued), state=node.state
            )
            if isinstance(made, AgentFailure):
                node.verdict = Verdict(0, "failed", str(made))
            if node.verdict:
                ctx.note(f"{node.id}: {node.verdict.text}", node.verdict.on(node.id))
            if (best := self.best) and best.answer is not None:
                ctx.offer(best.answer, best.state)

        await ctx.map(visit, new)
        return list(new)

    async def _move(self, ctx: Context, node: Node, candidate: moves.Candidate, valued: bool) -> str:
        task, options, result = self.task, self.options, ""
        if isinstance(move := candidate.move, Finish):
            node.answer, work = move.answer, trail_text(node.trail)
            if not self.best:
                ctx.offer(move.answer, node.state)
            node.verdict = or_unjudged(
                await attempt(ctx, "Verdict", lambda ctx: judge(ctx, task, move.answer, work, options))
            )
        else:
            result = await react.act(ctx, node.chat, move)
            node.state, node.trail = ctx.state, [*node.trail, (move.call, result)]
            if len(node.trail) == options.depth:
                node.verdict = Verdict(0, "too deep", f"No answer after {options.depth} moves.")
        if valued:
            work = f"{feedback.lessons_text(self.lessons)}\n\n" * bool(self.lessons) + trail_text(node.trail)
            rating = node.verdict or or_unjudged(
                await attempt(
                    ctx,
                    "Value",
                    lambda ctx: moves.EVALUATOR.ask(ctx, options.value_prompt, task, work, options.retries),
                )
            )
            agreement = 0 if node.verdict else options.agreement
            node.visits, node.value = 1, (1 - agreement) * rating.value + agreement * candidate.share
        return result
