"""Sorts the program's calls into conversations, and names the agents that hold them."""

import re
from collections import deque
from dataclasses import dataclass, field

from playground.analysis.history import History, MessageIndex, find_history, same_agent
from playground.recorder.apis.common import Piece
from playground.recorder.journal import RecorderJournal
from playground.recorder.requests import AgentRequest
from playground.recorder.tool_steps import ToolSteps
from playground.runtime.conversation import Conversation
from storage.records import Message

MAX_CANDIDATES = 100
"""How many of the latest conversations a request may continue."""
MAX_CANDIDATES_FOR_OPENING = 3
"""The same for a prompt with no reply in it, which nearly always starts a new one."""
MAX_NAMED_AGENTS = 50
_ROLE = re.compile(
    r"\s*You(?: are|'re) (?:an? |the )?([\w -]{3,30}?)(?:[.,:;!\n]|$| who | that | for | with )"
)


@dataclass(eq=False)
class Chat:
    """One conversation of the program."""

    history: History
    agent: str
    parent: str | None
    """The id of the tool call that started it, for a sub-agent."""
    busy: bool = False
    """Whether a call of it is under way. The same prompt is then a parallel call, and not its next."""
    hosted: list[Message] = field(default_factory=list)
    """The results that came inside its last reply."""
    for_memory: Conversation | None = None
    """Its latest prompt in the form that a memory takes, where a position is an index into that prompt."""
    in_memory: tuple[Message, ...] = ()
    system_edits: dict[str, int] = field(default_factory=dict)
    """Where the system prompts that a fork has edited are, by the digest under which it names them."""


class Conversations:
    def __init__(self, journal: RecorderJournal, tools: ToolSteps) -> None:
        self.index = MessageIndex()
        self._journal, self._tools = journal, tools
        self._all: dict[History, Chat] = {}
        self._recent: deque[History] = deque(maxlen=MAX_CANDIDATES)
        self._agents: list[tuple[tuple[Message, ...], str]] = []
        self._authors: dict[int, int] = {}
        """The step that made each reply, by its key, for when another agent is handed it."""

    def add(self, request: AgentRequest) -> tuple[Chat, tuple[Piece, ...]]:
        """Enters a request. Returns its conversation, and its pieces with any results swapped."""
        prompt = _messages(request, self._tools.swapped(request))
        idle = [history for history in self._recent if not self._all[history].busy]
        if not any(message.role in ("assistant", "tool") for message in prompt):
            del idle[MAX_CANDIDATES_FOR_OPENING:]
        history = find_history(idle, prompt, self.index) if prompt else None
        extends = history is not None and history.is_extended_by(prompt)
        name = history.name if history else f"c{len(self._all)}"
        self._tools.take_results(request, name, len(history.prompt) if history and extends else 0)
        pieces = self._tools.swapped(request)
        prompt = _messages(request, pieces)
        if history:
            self._recent.remove(history)
        else:
            history, agent = History(name, self.index), self._name(prompt)
            self._all[history] = Chat(history, agent, self._tools.starter_of(prompt))
        self._recent.appendleft(history)
        history.add_prompt(prompt, self._origin)
        self._journal.keep_entries(history.take_new_entries())
        return self._all[history], pieces

    def set_reply(self, chat: Chat, step_id: str, number: int, reply: list[Piece]) -> None:
        chat.history.set_reply(step_id, reply[0].message if reply else None, number)
        chat.busy, chat.hosted = False, [piece.message for piece in reply[1:]]
        if reply:
            self._authors[self.index.key(reply[0].message)] = number

    def close(self) -> None:
        """Ends each conversation with its last reply, which no prompt has held."""
        for history, chat in self._all.items():
            numbers = self._tools.numbers
            history.close(
                [(result, numbers[result.digest]) for result in chat.hosted if result.digest in numbers]
            )
            self._journal.keep_entries(history.take_new_entries())

    def _origin(self, index: int, message: Message) -> tuple[int | None, str | None]:
        if message.role == "tool":
            return self._tools.numbers.get(message.digest), None
        return self._authors.get(self.index.key(message)), None

    def _name(self, prompt: tuple[Message, ...]) -> str:
        """Agents are told apart by their system prompts."""
        if not prompt:
            return "agent"
        for opening, name in self._agents:
            if same_agent(opening, prompt[:1]):
                return name
        if len(self._agents) >= MAX_NAMED_AGENTS:
            return "another agent"
        role = _ROLE.match(prompt[0].content) if prompt[0].role == "system" else None
        name = (
            f"agent {len(self._agents) + 1}" + (f" ({role[1]})" if role else "") if self._agents else "agent"
        )
        self._agents.append((prompt[:1], name))
        return name


def _messages(request: AgentRequest, pieces: tuple[Piece, ...]) -> tuple[Message, ...]:
    return request.messages if pieces is request.pieces else tuple(piece.message for piece in pieces)
