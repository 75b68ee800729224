"""A team at work: what its roles have said, and one role's turn."""

from collections.abc import Collection
from dataclasses import dataclass

from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.errors import AgentFailure
from playground.runtime.model import Reply
from playground.runtime.state import FILE
from playground.scoring.answers import code_in
from playground.strategies import asserts, coding, judging, react, reviews
from playground.strategies.asking import Unusable, ask_until_usable, uncut_text, whole_text
from playground.strategies.branches import attempt
from playground.strategies.roles import Role
from storage.notes import Card, Score
from storage.records import Shape

TESTS_RULE = "Reply with a few tests of what the task asks for, each one line that starts with assert."
TESTS_SHAPE = Shape(regex=r"assert [^\n]{1,120}(\nassert [^\n]{1,120}){0,2}")
SMALL_SHAPE = Shape(regex=r"[^\n]{1,400}(\n[^\n]{1,200}){0,3}")
PLAN_SHAPE = Shape(regex=r"- [A-Z][^\n]{1,160}(\n- [A-Z][^\n]{1,160}){0,3}")
"""Left free, a small model writes until it is cut off, and writes code where it should plan."""
_RULES = {"code": coding.RULE, "review": reviews.RULE, "test": TESTS_RULE}


@dataclass(frozen=True)
class Said:
    role: Role
    card: str
    text: str
    passed: bool = True
    document: str = ""

    @property
    def shown(self) -> str:
        return self.text


class Crew:
    """Each role keeps one conversation through all its turns, under its own memory."""

    def __init__(self, task: str, actions: int, retries: int) -> None:
        self.task = task
        self.said: list[Said] = []
        self._actions, self._retries = actions, retries
        self._chats: dict[str, Conversation] = {}
        self._read: set[tuple[str, str]] = set()
        self._tests: dict[str, list[str]] = {}

    def latest(self, *duties: str) -> Said | None:
        return next((said for said in reversed(self.said) if said.role.duty in duties), None)

    @property
    def product(self) -> Said | None:
        return self.latest("write", "code")

    def unread(self, role: Role, senders: Collection[str]) -> list[Said]:
        return [s for s in self.said if s.role.name in senders and (role.name, s.card) not in self._read]

    async def turn(self, ctx: Context, role: Role, card: Card, inbox: list[Said]) -> Said | AgentFailure:
        self._read |= {(role.name, said.card) for said in inbox}
        return await attempt(ctx, card, lambda ctx: self._work(ctx, role, card.id, inbox), **role.settings)

    def take(self, ctx: Context, said: Said) -> None:
        """Add to what was said. Apart from `turn`, so that roles side by side count in a fixed order."""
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

    async def _work(self, ctx: Context, role: Role, card: str, inbox: list[Said]) -> Said:
        if role.duty == "test":
            return await self._test(ctx, role, card, inbox)
        chat = self._brief(ctx, role, inbox)
        if self._acts(ctx, role):
            chat.calls_seen.clear()
            text = await react.carry_on(ctx, chat, self.task, self._reacting(role), self._actions)
            review = reviews.read_review(text) if role.duty == "review" else reviews.Review(True, text)
        elif role.duty == "review":
            review = await reviews.review(ctx, chat, self._retries)
        elif role.duty == "code":
            return Said(role, card, await coding.write_code(ctx, chat, self._retries))
        else:
            shape = PLAN_SHAPE if role.duty == "plan" else SMALL_SHAPE
            text = await ask_until_usable(ctx, chat, whole_text, self._retries, "Reply briefly.", shape=shape)
            review = reviews.Review(True, text)
        return Said(
            role, card, code_in(review.shown) if role.duty == "code" else review.shown, review.approved
        )

    async def _test(self, ctx: Context, role: Role, card: str, inbox: list[Said]) -> Said:
        """With the task's tests or, if it has none, those that this role writes on its first turn."""
        if not (code := self.latest("code") or self.product):
            raise AgentFailure("There is no code to test yet.")
        if not (tests := self._tests.get(role.name) or asserts.asserts_in(self.task)):
            chat = self._brief(ctx, role, inbox)
            tests = await ask_until_usable(ctx, chat, _tests, self._retries, TESTS_RULE, shape=TESTS_SHAPE)
        self._tests[role.name] = tests
        verdict = await judging.by_tests(ctx, code_in(code.text), tests)
        return Said(
            role, card, f"{verdict.text} pass.\n{verdict.reason}".strip(), verdict.passed, "\n".join(tests)
        )

    def _brief(self, ctx: Context, role: Role, inbox: list[Said]) -> Conversation:
        first = role.name not in self._chats
        if first:
            self._chats[role.name] = (
                react.begin(ctx, self.task, self._reacting(role))
                if self._acts(ctx, role)
                else ctx.conversation(_instructions(role), self.task)
            )
        if inbox or not first:
            letters = [f"{said.role.name}:\n{said.text}" for said in inbox]
            self._chats[role.name].tell("\n\n".join([*letters, f"Your turn, {role.name}."]))
        return self._chats[role.name]

    def _reacting(self, role: Role) -> react.Reacting:
        return react.Reacting(prompt=f"{_instructions(role)}\n\n{react.PROMPT}", retries=self._retries)

    @staticmethod
    def _acts(ctx: Context, role: Role) -> bool:
        return bool(ctx.tools) and role.duty != "test"


def _instructions(role: Role) -> str:
    return " ".join(
        filter(None, [f"You are the {role.name} of a team.", role.instructions, _RULES.get(role.duty)])
    )


def _tests(reply: Reply) -> list[str]:
    if not (tests := asserts.asserts_in(uncut_text(reply))):
        raise Unusable("it holds no line that is an assert statement")
    return tests
