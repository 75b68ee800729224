"""Resolves which settings and prompt edits apply to a step of a forked run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from playground.runtime.agent import Agent, C
from playground.runtime.conversation import Conversation, View
from playground.runtime.model import Model
from playground.runtime.spec import PromptEdit
from playground.runtime.step_paths import governs, place
from storage.records import Fork, Message, ModelInfo, changed


@dataclass(frozen=True)
class ForkSettings:
    """A run's forks, oldest first, and what they change at each step path."""

    forks: tuple[Fork, ...] = ()
    model: Model | None = None
    """The model that a fork picked last. It makes every call that is not reused."""
    rehearsal: bool = False
    """Whether the run must have no outside effect, as is so for blame's reruns."""
    prompt_edits: tuple[PromptEdit, ...] = ()
    """The spec's own prompt edits, which hold from the first step."""

    @property
    def salt(self) -> tuple[str, ...]:
        return tuple(fork.salt for fork in self.forks[-1:])

    def agent_at(self, agent: Agent[C], path: str, models: Mapping[str, ModelInfo]) -> Agent[C]:
        """Return the agent with the model, memory, budget and temperature that are in force at a path."""
        for fork in self._governing(path):
            settings = fork.settings
            if "model" in settings:
                agent = replace(agent, info=models[settings["model"]])
            if "memory" in settings:
                agent = replace(agent, memory=agent.resources.memories[settings["memory"]][0])
            if "budget" in settings:
                agent = replace(agent, budget=settings["budget"])
            resampled = fork.trial or place(path, fork.cut) in ("at", "inside")
            if fork.temperature and resampled and not agent.sampling.temperature:
                agent = replace(agent, sampling=changed(agent.sampling, temperature=fork.temperature))
        return replace(agent, model=self.model) if self.model else agent

    def temperature_at(self, path: str) -> float:
        """Return the temperature at which a fork makes this very step again, or 0."""
        return next((fork.temperature or 0.0 for fork in self.forks[-1:] if fork.cut == path), 0.0)

    def info_before(self, info: ModelInfo, path: str, models: Mapping[str, ModelInfo]) -> ModelInfo:
        """Return the model's info as a strategy sees it before it reaches this path.

        A span around a cut keeps the earlier model's, because what the strategy makes for it must not change.
        """
        for fork in self._governing(path):
            if "model" in fork.settings and place(path, fork.cut) != "around":
                info = models[fork.settings["model"]]
        return info

    def edited(self, message: Message) -> Message:
        """Apply the spec's edits to a message as it enters a conversation, so that memory counts the edit."""
        texts = (edit.text for edit in self.prompt_edits if edit.replaces == message.digest)
        return message if (text := next(texts, None)) is None else replace(message, content=text)

    def view_at(self, chat: Conversation, view: View, path: str) -> View:
        """Apply the forks' edits to a view. This comes after memory, so the result may exceed the budget."""
        for fork in self._governing(path):
            view = _rewritten(chat, _put_back(chat, view, fork.put_back), fork.rewrites)
        return view

    def output_at(self, path: str) -> Message | None:
        """Return the output that the last fork wrote for this step. Earlier forks' are in the record."""
        return next((fork.output for fork in self.forks[-1:] if fork.cut == path), None)

    def arguments_at(self, path: str) -> str | None:
        edits = (fork.arguments for fork in reversed(self.forks) if fork.cut == path)
        return next(filter(None, edits), None)

    def _governing(self, path: str) -> Iterator[Fork]:
        return (fork for fork in self.forks if governs(fork, path))


def _put_back(chat: Conversation, view: View, wanted: Mapping[int, str]) -> View:
    """Add dropped messages to a view as whole turns, so that a call and its results stay together."""
    for turn in chat.turns if wanted else ():
        if chat.is_question(turn) or not any(wanted.get(e.position) == e.message.digest for e in turn):
            continue
        first, last = turn[0].position, turn[-1].position
        view = [
            entry
            for entry in view
            if entry.part == "summary" or not (entry.span and first <= entry.span[0][0] <= last)
        ]
        later = (i for i, entry in enumerate(view) if entry.span and entry.span[0][0] > last)
        at = next(later, len(view))
        view[at:at] = turn
    return view


def _rewritten(chat: Conversation, view: View, texts: Mapping[str, str]) -> View:
    return [
        chat.stand_in(
            replace(e.message, content=texts[e.message.digest]), e.stand_in or "edit", e.part, e.span
        )
        if e.message.digest in texts
        else e
        for e in view
    ]
