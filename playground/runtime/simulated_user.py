"""The user's side of a run: the turns that were given, and those of a model that plays the user.

That model is sent its instructions and what the two sides have said, and nothing else of the run. Each of its
calls is a step of the kind `user`, so whatever counts or reads the agent's model calls passes over it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from playground.errors import ModelFault
from playground.runtime.journal import Journal, LiveStep
from playground.runtime.model import Model, Request, split_thinking
from playground.runtime.spec import MAX_TASK_CHARACTERS
from playground.runtime.user_messages import END, has_run_dry, read_message
from storage.records import Message, Sampling, Step, UserDetail, changed, digest
from storage.secrets import hide_keys, hide_keys_in_prompt

NAME = "Simulated user"
PROMPT = f"""You play a person who is chatting with an assistant. Never play the assistant.
Write only the person's next message, in one or two sentences of your own words.
Say what you want, but give each other fact only when you are asked for it.
Never make up a fact: if your instructions lack it, say that you do not know.
When all that you want has been done or refused, write only {END}

Your instructions:
"""
GREETING = "Hello! How can I help you?"
MAX_SMALL_MODEL_TOKENS = 200


@dataclass(frozen=True)
class SimulatedUser:
    instructions: str
    model: Model
    max_turns: int
    sampling: Sampling


class UserTurns:
    """Gives the user's turns one by one. Where one is None, the simulated user speaks until it is done."""

    def __init__(self, given: Sequence[str | None], user: SimulatedUser | None = None) -> None:
        self.given, self.user = given, user
        self._left = deque(given)
        self._written: list[str] = []
        """The simulated user's own turns."""
        self._said: list[Message] = []
        """The conversation as the simulated user sees it, in which the agent has the user's role."""

    @property
    def over(self) -> bool:
        """Whether it is known that no turn follows."""
        return not self._left

    async def next(self, journal: Journal, new_path: Callable[[], str], reply: str | None) -> str | None:
        """Returns what the user says to the agent's reply, or None if the conversation has ended.

        `reply` is None at the start. `new_path` gives the path for a step. Raises `RunEnded`.
        """
        self._said.append(Message("user", GREETING if reply is None else reply.strip() or "(no reply)"))
        words = ""
        while self._left and not words:
            if self._left[0] is None:
                words, ends = await self._ask(journal, new_path())
                if ends:
                    self._left.popleft()
            else:
                words = self._left.popleft() or ""
        self._said.append(Message("assistant", words))
        return words or None

    async def _ask(self, journal: Journal, path: str) -> tuple[str, bool]:
        user = self.user
        assert user
        is_last = len(self._written) + 1 >= user.max_turns
        messages = (Message("system", PROMPT + user.instructions), *self._said)
        prompt = "" if self._written else messages[0].content
        detail = UserDetail(user.model.label, prompt, messages[-1].content)
        step = Step(path, None, NAME, detail, digest([message.digest for message in messages]))

        async def execute(live: LiveStep) -> None:
            if written := journal.fork_settings.output_at(path):
                live.flag("edited", "A person wrote this message. The model was not called.")
                text = written.content
            else:
                with journal.clock.paused():
                    text = await _call_model(journal, user, messages, live)
            words, ends = self._read(text)
            if not words and not (ends and len(self._said) > 1):
                problem = "ended the conversation before it began" if ends else "wrote nothing"
                raise ModelFault(f"The simulated user {problem}. Change its instructions or its model.")
            if ends and not read_message(text)[1]:
                live.flag("last-turn", "The conversation ends here, because the user has nothing new to say.")
            elif is_last and not ends:
                live.flag(
                    "last-turn", f"The conversation ends with this turn: the limit is {user.max_turns}."
                )
            live.change(output=Message("assistant", text))

        step = await journal.effect(step, execute)
        assert step.output
        words, ends = self._read(step.output.content)
        self._written.append(words)
        return words, ends or is_last

    def _read(self, text: str) -> tuple[str, bool]:
        words, ends = read_message(text)
        heard = [message.content for message in self._said if message.role == "user"]
        if not ends and has_run_dry([*self._written, words], heard):
            return "", True
        return words, ends


async def _call_model(
    journal: Journal, user: SimulatedUser, messages: tuple[Message, ...], live: LiveStep
) -> str:
    path, forks = live.step.id, journal.fork_settings
    sampling = changed(
        user.sampling,
        temperature=user.sampling.temperature or forks.temperature_at(path),
        max_tokens=MAX_SMALL_MODEL_TOKENS if journal.models[user.model.name].small else None,
        seed=int(digest(user.sampling.seed, path, *forks.salt)[:7], 16),
    )
    try:
        reply = hide_keys(await user.model.reply(Request(hide_keys_in_prompt(messages), (), sampling), live))
    except ModelFault as fault:
        raise ModelFault(f"The simulated user's model failed. {fault}") from None
    live.change_detail(usage=reply.usage)
    if reply.cut_off:
        live.flag("cut-off", f"The message {reply.cause or 'was cut off at the limit on reply tokens'}.")
    return split_thinking(reply.text)[1].strip()[:MAX_TASK_CHARACTERS]
