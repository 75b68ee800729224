"""Teams of roles: a pipeline as in MetaGPT and ChatDev, or a group chat as in AutoGen."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import Field

from playground.errors import AgentFailure, GaveUp
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.model import Reply
from playground.runtime.spec import Options, Uses
from playground.runtime.state import FILE
from playground.scoring.answers import extract_code
from playground.strategies import react
from playground.strategies.common import feedback, judges, speaker_selection
from playground.strategies.common.code import RULE, asserts_in, write_code
from playground.strategies.common.options import Actions, Retries
from playground.strategies.common.retries import Unusable, ask_until_usable, attempt, read_answer, uncut_text
from playground.strategies.common.roles import Role, TeamOption
from storage.pictures import Card, Post, Score
from storage.records import Shape

TESTS_RULE = "Reply with a few tests of what the task asks for, each one line that starts with assert."
TESTS_SHAPE = Shape(regex=r"assert [^\n]{1,120}(\nassert [^\n]{1,120}){0,2}")
SMALL_SHAPE = Shape(regex=r"[^\n]{1,400}(\n[^\n]{1,200}){0,3}")
PLAN_SHAPE = Shape(regex=r"- [A-Z][^\n]{1,160}(\n- [A-Z][^\n]{1,160}){0,3}")
"""Left free, a small model writes until it is cut off, and writes code where it should plan."""
_RULES = {"code": RULE, "review": feedback.RULE, "test": TESTS_RULE}

MANAGER = f"You lead a group chat. Pick who should speak next to move the task on. {speaker_selection.RULE}"
MAX_RECALLED, RECALLED_CHARACTERS = 6, 300
DEFAULT: Any = "Researcher and writer"


@dataclass(frozen=True)
class Contribution:
    role: Role
    card: str
    text: str
    passed: bool = True
    document: str = ""

    @property
    def shown(self) -> str:
        return self.text


class Crew:
    """A team at work. Each role keeps one conversation through all its turns, under its own memory."""

    def __init__(self, task: str, actions: int, retries: int) -> None:
        self.task = task
        self.said: list[Contribution] = []
        self._actions, self._retries = actions, retries
        self._chats: dict[str, Conversation] = {}
        self._read: set[tuple[str, str]] = set()
        self._tests: dict[str, list[str]] = {}

    def latest(self, *duties: str) -> Contribution | None:
        return next((said for said in reversed(self.said) if said.role.duty in duties), None)

    @property
    def product(self) -> Contribution | None:
        return self.latest("write", "code")

    def unread(self, role: Role, senders: Collection[str]) -> list[Contribution]:
        return [s for s in self.said if s.role.name in senders and (role.name, s.card) not in self._read]

    async def turn(
        self, ctx: Context, role: Role, card: Card, inbox: list[Contribution]
    ) -> Contribution | AgentFailure:
        self._read |= {(role.name, said.card) for said in inbox}
        return await attempt(ctx, card, lambda ctx: self._work(ctx, role, card.id, inbox), **role.settings)

    def take(self, ctx: Context, said: Contribution) -> None:
        """Records a turn. This is separate from `turn`, so parallel roles are recorded in a fixed order."""
        self.said.append(said)
        role = said.role
        if role.makes:
            ctx.offer(said.text)
        if role.document:
            ctx.note(
                f"{role.name} files {role.document}",
                adopt={**ctx.state, FILE + role.document: said.document or said.text},
            )
        if role.checks:
            words = {"review": ("rejects", "approves"), "test": ("tests fail", "tests pass")}[role.duty][
                said.passed
            ]
            ctx.note(f"{role.name}: {words}", Score(said.card, words, "passed" if said.passed else "failed"))

    async def _work(self, ctx: Context, role: Role, card: str, inbox: list[Contribution]) -> Contribution:
        if role.duty == "test":
            return await self._test(ctx, role, card, inbox)
        chat = self._brief(ctx, role, inbox)
        if self._acts(ctx, role):
            chat.calls_seen.clear()
            text = await react.run_loop(ctx, chat, self.task, self._react_options(role), self._actions)
            review = feedback.read_review(text) if role.duty == "review" else feedback.Review(True, text)
        elif role.duty == "review":
            review = await feedback.review(ctx, chat, self._retries)
        elif role.duty == "code":
            return Contribution(role, card, await write_code(ctx, chat, self._retries))
        else:
            shape = PLAN_SHAPE if role.duty == "plan" else SMALL_SHAPE
            text = await ask_until_usable(
                ctx, chat, read_answer, self._retries, "Reply briefly.", shape=shape
            )
            review = feedback.Review(True, text)
        return Contribution(
            role, card, extract_code(review.shown) if role.duty == "code" else review.shown, review.approved
        )

    async def _test(self, ctx: Context, role: Role, card: str, inbox: list[Contribution]) -> Contribution:
        """Runs the task's tests or, if it has none, those that this role writes on its first turn."""
        if not (code := self.latest("code") or self.product):
            raise AgentFailure("There is no code to test yet.")
        if not (tests := self._tests.get(role.name) or asserts_in(self.task)):
            chat = self._brief(ctx, role, inbox)
            tests = await ask_until_usable(ctx, chat, _tests, self._retries, TESTS_RULE, shape=TESTS_SHAPE)
        self._tests[role.name] = tests
        verdict = await judges.by_tests(ctx, extract_code(code.text), tests)
        return Contribution(
            role, card, f"{verdict.text} pass.\n{verdict.reason}".strip(), verdict.passed, "\n".join(tests)
        )

    def _brief(self, ctx: Context, role: Role, inbox: list[Contribution]) -> Conversation:
        first = role.name not in self._chats
        if first:
            self._chats[role.name] = (
                react.begin(ctx, self.task, self._react_options(role))
                if self._acts(ctx, role)
                else ctx.conversation(_instructions(role), self.task)
            )
        if inbox or not first:
            letters = [f"{said.role.name}:\n{said.text}" for said in inbox]
            self._chats[role.name].tell("\n\n".join([*letters, f"Your turn, {role.name}."]))
        return self._chats[role.name]

    def _react_options(self, role: Role) -> react.ReActOptions:
        return react.ReActOptions(prompt=f"{_instructions(role)}\n\n{react.PROMPT}", retries=self._retries)

    @staticmethod
    def _acts(ctx: Context, role: Role) -> bool:
        return bool(ctx.tools) and role.duty != "test"


def _instructions(role: Role) -> str:
    return " ".join(
        filter(None, [f"You are the {role.name} of a team.", role.instructions, _RULES.get(role.duty)])
    )


def _tests(reply: Reply) -> list[str]:
    if not (tests := asserts_in(uncut_text(reply))):
        raise Unusable("it holds no line that is an assert statement")
    return tests


class TeamOptions(Options):
    team: TeamOption = DEFAULT
    rounds: int = Field(3, ge=1, le=100, title="Max rounds")
    actions: Actions = 5
    manager_prompt: str = Field(MANAGER, title="Prompt for choosing the next speaker")
    retries: Retries = 2

    @property
    def uses(self) -> Uses:
        return self.team.uses


async def team(ctx: Context, task: str, options: TeamOptions) -> str:
    """Roles with their own instructions, tools, model and memory hand work to one another."""
    crew, roles = Crew(task, options.actions, options.retries), options.team.roles
    play = _pipeline if options.team.flow == "pipeline" else _chat
    for n in range(1, options.rounds + 1):
        if ending := await play(ctx, crew, n, options):
            break
    else:
        ending = f"Reached the limit of {n} round{'s' * (n > 1)}"
        if any(role.checks for role in roles):
            ctx.note(ending, Post("", f"{ending} with no approval", "End"))
            raise GaveUp(f"The team gave up at its limit of {n} round{'s' * (n > 1)}.")
    if not (product := crew.product):
        raise AgentFailure("No role gave an answer.")
    ctx.note(ending, Post("", ending, "End"), Score(product.card, standing="chosen"))
    return product.text


async def _pipeline(ctx: Context, crew: Crew, n: int, options: TeamOptions) -> str:
    """Runs one round of a pipeline, up to any rejection. Returns how the team ended, if it has."""
    team = options.team
    checkers = {role.name for role in team.roles if role.checks}

    async def turn(ctx: Context, role: Role) -> Contribution | AgentFailure:
        inbox = crew.unread(role, team.needed_by(role))
        inbox = list({said.role.name: said for said in inbox}.values())
        if role.checks and crew.product and crew.product not in inbox:
            inbox.insert(0, crew.product)
        if role.makes:
            inbox += [said for said in crew.unread(role, checkers) if not said.passed and said not in inbox]
        card = Card(f"{n} {role.name}", role.name, after=_handed(inbox), lane=role.name, row=f"Round {n}")
        return await crew.turn(ctx, role, card, inbox)

    for level in team.levels:
        due = [role for role in level if role.duty != "plan" or n == 1]
        outcomes = dict(zip(due, await ctx.map(turn, due), strict=True))
        for said in outcomes.values():
            if isinstance(said, Contribution):
                crew.take(ctx, said)
        failures = {role: said for role, said in outcomes.items() if isinstance(said, AgentFailure)}
        if failures and len(failures) == len(outcomes):
            role, failure = next(iter(failures.items()))
            raise AgentFailure(f"{role.name} failed. {failure}")
        if any(role.checks for role in failures) or any(
            isinstance(s, Contribution) and not s.passed for s in outcomes.values()
        ):
            return ""
    return _ending(options, n)


async def _chat(ctx: Context, crew: Crew, n: int, options: TeamOptions) -> str:
    """Runs one round of a group chat, with as many turns as roles. Every role reads every message."""
    roles = options.team.roles
    for i, role in enumerate(roles):
        able = [other for other in roles if crew.product or not other.checks]
        if options.team.flow == "chosen":
            role = await _next_speaker(ctx, crew, able, options)
        if role not in able:
            continue
        inbox = crew.unread(role, [other.name for other in roles if other != role])
        card = Card(f"{n}.{i}", role.name, after=_handed(crew.said[-1:]), lane=role.name, row=f"Round {n}")
        if isinstance(said := await crew.turn(ctx, role, card, inbox), AgentFailure):
            if not crew.said and i == len(roles) - 1:
                raise AgentFailure(f"Nobody could speak. {said}")
            continue
        crew.take(ctx, said)
        since = crew.said[crew.said.index(crew.product) :] if crew.product else []
        verdicts = {said.role.name: said.passed for said in since}
        if role.checks and all(verdicts.get(other.name) for other in roles if other.checks):
            return _ending(options, n)
    return ""


async def _next_speaker(ctx: Context, crew: Crew, able: list[Role], options: TeamOptions) -> Role:
    """Has the manager pick another role than the last. If it names none, the quietest role speaks."""
    able = [role for role in able if not crew.said or role != crew.said[-1].role] or able
    so_far = "\n".join(
        f"{said.role.name}: {said.text[:RECALLED_CHARACTERS]}" for said in crew.said[-MAX_RECALLED:]
    )
    pick = partial(
        speaker_selection.pick,
        prompt=options.manager_prompt,
        task=crew.task,
        roles=able,
        retries=options.retries,
    )
    picked = await attempt(ctx, "Manager", partial(pick, context=so_far))
    return picked if isinstance(picked, Role) else min(able, key=[said.role for said in crew.said].count)


def _handed(inbox: list[Contribution]) -> tuple[str, ...]:
    return tuple(said.card for said in inbox)


def _ending(options: TeamOptions, n: int) -> str:
    duties = {role.duty for role in options.team.roles}
    if "test" in duties:
        return f"The tests passed in round {n}"
    return f"Approved in round {n}" if "review" in duties else "Every role has done its part"
