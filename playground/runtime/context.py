"""The interface through which a strategy, a memory or a tool reaches models, tools and the trace."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from playground.errors import EndOfRecord
from playground.jobs.threads import in_thread
from playground.runtime import loop_guard, model_calls
from playground.runtime.agent import Agent, Memory, find_named
from playground.runtime.conversation import Conversation
from playground.runtime.journal import Journal, LiveStep, flagged
from playground.runtime.model import Model, Reply
from playground.runtime.state import State
from playground.runtime.tool import Tool
from playground.runtime.tool_calls import ToolCaller
from storage.pictures import Card, Mark
from storage.records import (
    Hit,
    LookupDetail,
    Message,
    ModelDetail,
    ModelInfo,
    NoteDetail,
    Part,
    Plan,
    Shape,
    SpanDetail,
    Step,
    ToolCall,
    ToolDetail,
    ToolSchema,
    TurnStart,
    changed,
    digest,
    encode,
    storable,
)

T = TypeVar("T")
R = TypeVar("R")


class Context:
    """Gives a strategy its model, its tools and the trace. Limits, Stop, saving and replay act on every call.

    A context numbers its own operations, so await them one after another, and use `map` for several at once.
    So that a run can be replayed, use no clock and no unseeded randomness.

    Any call that is awaited can end the run, for example at a limit or on a provider's fault. It then raises
    `RunEnded`, which `except Exception` does not catch. `AgentFailure` means that only this agent has failed,
    and a strategy may catch it and try another way. Both are in `playground.errors`.
    """

    def __init__(
        self,
        journal: Journal,
        agent: Agent["Context"],
        path: str = "",
        parent: str | None = None,
        tool_step: LiveStep | None = None,
    ) -> None:
        self._journal = journal
        self._agent = agent
        self._path = path
        self._parent = parent
        self._tool_step = tool_step
        """The step of the tool that was given this context, if a tool was."""
        self.caller: Conversation | None = None
        """In a tool's context, the conversation that called the tool."""
        self._main_chat: Conversation | None = None
        self._answered: str | None = None
        self._last_ask: str | None = None
        self._operations = 0
        self._turns: list[TurnStart] = []
        self._next_turn = 0
        self._conversations = itertools.count()

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools that this agent may call, by name."""
        return self._agent.tools

    @property
    def small_model(self) -> bool:
        """Whether the model is small enough to need worked examples."""
        return self._info.small

    @property
    def input_limit(self) -> int | None:
        """The most prompt tokens that the model takes, if that is known."""
        return self._info.window

    @property
    def model_sees(self) -> bool:
        """Whether the model may be sent an image."""
        return self._info.sees

    @property
    def state(self) -> Mapping[str, str]:
        """What tools have stored in this run, such as its files, as a snapshot that never changes."""
        return self._agent.state.snapshot

    @property
    def scope(self) -> object:
        """An object that identifies the state. It is the same throughout a run, or an isolated span in it."""
        return self._agent.state

    @property
    def trail(self) -> list[tuple[ToolCall, str]]:
        """The tool calls that led to the state, each with the text of its result."""
        return self._agent.state.trail

    def begin_task(
        self,
        task: str,
        recalled: str,
        earlier: Sequence[tuple[str, str]],
        key: Callable[[str], bool | None] | None,
        simulated: bool = False,
    ) -> None:
        """Prepare for the run's next task. The runner calls this; a strategy does not.

        After an answer, the next conversation that is asked for is the first one, continued. Every other
        conversation is told the earlier questions and answers.

        Args:
            task: What the user says.
            recalled: What long-term memory holds on the task.
            earlier: The questions so far, each with its answer.
            key: Says whether an answer is the expected one, if the strategy may ask.
            simulated: Whether the run has a simulated user, so that even its first turn must be stored.
        """
        told = "\n\n".join(f"Earlier question: {asked}\nIts answer: {answer}" for asked, answer in earlier)
        picture = ("+" * len(earlier),)
        self._agent = replace(self._agent, recalled=recalled, earlier=told, key=key, picture=picture)
        self._answered = earlier[-1][1] if earlier else None
        self._journal.offers.clear()
        self._turns.append(TurnStart(storable(task), self._next_turn, storable(self._answered or "")))
        if earlier or simulated:
            self._journal.update_run(turns=tuple(self._turns))

    def end_task(self) -> None:
        """Note that the task has been answered, so that the next step belongs to the next turn."""
        self._next_turn = self._operations

    def reserve_path(self) -> str:
        """Return the path for a step between two tasks. The runner calls this; a strategy does not."""
        return self._next_path()

    def conversation(
        self, system: str, task: str, *, examples: Iterable[Message] = (), offer_tools: bool = False
    ) -> Conversation:
        """Start a conversation. No model is called.

        Args:
            system: The system prompt.
            task: The first message of the user.
            examples: Worked examples, which go between the two.
            offer_tools: Whether to send the tools' schemas, for the model's own function calling.

        Returns:
            The history to pass to `ask` and `call`. Its `tell(text)` adds a message of the user. In a
                follow-up, the first call returns the run's first conversation, with the new task added.
        """
        recalled = Message("user", self._agent.recalled) if self._agent.recalled else None
        answered, self._answered = self._answered, None
        if (chat := self._main_chat) and answered is not None:
            if not chat.turns or answered not in chat.turns[-1][-1].message.content:
                chat.tell(f"The answer was: {answered}")
            if recalled:
                chat.add(recalled, part="memory")
            chat.follow_up(task)
            return chat
        schemas = tuple(tool.schema for tool in self.tools.values()) if offer_tools else ()
        chat = self._new_conversation(schemas)
        policies = dict.fromkeys(
            tool.policy for tool in self.tools.values() if tool.policy and self._agent.told_policies
        )
        chat.add(Message("system", "\n\n".join([system, *policies])), fixed="system")
        for example in examples:
            chat.add(example, fixed="example")
        if recalled:
            chat.add(recalled, fixed="memory")
        if self._agent.earlier:
            chat.add(Message("user", self._agent.earlier), fixed="memory")
        chat.add(Message("user", task), fixed="task")
        self._main_chat = self._main_chat or chat
        return chat

    def transcript(self, said: Iterable[tuple[Message, Part]], tools: tuple[ToolSchema, ...]) -> Conversation:
        """Return a conversation that is sent just as it is given, such as a prompt of an imported run.

        Args:
            said: Each message, with the part of the prompt that it is.
            tools: The schemas to send with it.
        """
        chat = self._new_conversation(tools)
        for message, part in said:
            chat.add(message, fixed=part)
        return chat

    def branch(self, chat: Conversation) -> Conversation:
        """Return a copy of a conversation and of its memory's state, which can go on in another way."""
        return self._new_conversation(chat.tools).copy_from(chat)

    async def ask(
        self,
        chat: Conversation,
        *,
        name: str = "agent",
        shape: Shape | None = None,
        stop: Sequence[str] = (),
        max_tokens: int | None = None,
        trim: Callable[[str], str] | None = None,
        memory: Memory["Context"] | None = None,
    ) -> Reply:
        """Send the model what memory keeps of a conversation, and add the reply to the conversation.

        Args:
            chat: The conversation.
            name: The step's name in the trace.
            shape: A JSON schema or a regular expression that the reply must fit.
            stop: Texts at which the model stops writing.
            max_tokens: The most tokens of the reply. The run's own limit holds if it is lower.
            trim: Returns the part of the reply's text that enters the history. The step keeps all of it.
            memory: A memory to use for this call, in place of the agent's.

        Returns:
            The reply, with its `text`, its tool `calls`, its `usage`, and whether it was `cut_off`.

        Raises:
            RunEnded: The run reached a limit, the prompt cannot fit the budget, or the model failed.
            AgentFailure: The model failed inside a `spare` span.
        """
        fork_settings, path = self._journal.fork_settings, self._next_path()
        agent = fork_settings.agent_at(self._agent, path, self._journal.models)
        budget = min(filter(None, [agent.budget, agent.info.window]), default=None)
        chat.retrieved = ()
        view = await (memory or agent.memory)(self._child(path, self._agent.without_recall), chat, budget)
        view = fork_settings.view_at(chat, view, path)
        sampling = changed(
            agent.sampling,
            shape=shape,
            stop=tuple(stop),
            max_tokens=min(filter(None, [max_tokens, agent.sampling.max_tokens]), default=None),
        )
        detail, request_hash = model_calls.describe(
            agent, chat, view, budget, sampling, (path, *fork_settings.salt)
        )
        step = Step(path, self._parent, name, detail, request_hash)
        step = await model_calls.send(self._journal, agent, chat, view, step, may_pause=not self._tool_step)
        self._last_ask = path
        if agent.info.corrected_counts:
            chat.measure(view, step)
            self._agent = changed(self._agent, token_scale=chat.counts.scale)
        assert step.output and isinstance(step.detail, ModelDetail)
        chat.last_reply = step
        kept = trim(step.output.content) if trim else step.output.content
        chat.add(
            step.output if kept == step.output.content else replace(step.output, content=kept), step.number
        )
        return Reply(step.output, step.usage, step.detail.cut_off, step.detail.cause)

    def flag(self, chat: Conversation, kind: str, message: str) -> None:
        """Mark the last reply of a conversation in the trace. There must have been a reply.

        Args:
            chat: The conversation.
            kind: A short name for what happened, such as "unreadable".
            message: A sentence for people to read.
        """
        assert chat.last_reply, "there is no reply to flag yet"
        chat.last_reply = flagged(chat.last_reply, kind, message)
        self._journal.save(chat.last_reply)

    async def call(self, chat: Conversation, calls: Sequence[ToolCall]) -> list[str]:
        """Run tool calls at once, and add their results to a conversation.

        Args:
            chat: The conversation.
            calls: Those of a reply, or ones that the strategy has made up.

        Returns:
            The text of each result, in the order of the calls. For a tool that fails or is unknown, it is a
                text that starts with "Error:".

        Raises:
            AgentFailure: The same call has had the same result three times in this conversation.
        """
        steps = await self.map(lambda ctx, call: ctx._call(chat, call), calls)
        results = [step.output for step in steps if step.output]
        for step, result in zip(steps, results, strict=True):
            chat.add(result, step.number)
        loop_guard.check_repeats(chat, list(zip(calls, results, strict=True)))
        return [result.content for result in results]

    async def map(self, work: Callable[["Context", T], Awaitable[R]], items: Iterable[T]) -> list[R]:
        """Work on every item at once, each in a branch of its own.

        Args:
            work: An async function of a context and an item. It must use that context, and not this one.
            items: The items.

        Returns:
            What `work` returned for each item, in order.

        Raises:
            BaseException: What a branch raised, once all have ended. The others are not cancelled, because
                what they had done by then would depend on the clock, and could not be replayed.
        """
        path = self._next_path()
        pending = [work(self._child(f"{path}/[{i}]"), item) for i, item in enumerate(items)]
        if len(pending) == 1:
            return [await pending[0]]
        branches = list(map(asyncio.ensure_future, pending))
        await asyncio.gather(*branches, return_exceptions=True)
        if errors := [error for branch in branches if (error := branch.exception())]:
            # What ends the run must not hide behind an error that the strategy would catch.
            raise min(
                errors, key=lambda error: (isinstance(error, Exception), isinstance(error, EndOfRecord))
            )
        return [branch.result() for branch in branches]

    async def span(
        self,
        name: str,
        work: Callable[["Context"], Awaitable[R]],
        *,
        node: str | Card | None = None,
        model: Model | str | None = None,
        tools: Iterable[Tool | str] | None = None,
        memory: Memory["Context"] | str | None = None,
        state: Mapping[str, str] | None = None,
        temperature: float | None = None,
        spare: bool = False,
    ) -> R:
        """Nest work under one row of the trace, if need be with another model, tools or memory.

        A model or a memory that is given by name, or a tool that the agent lacks, must be listed in the
        `uses` of the strategy's options.

        Args:
            name: The row's name.
            work: An async function of a context. It must use that context, and not this one.
            node: A card, or the id of a plan's node, which takes its status and result from this span.
            model: Another model, or its name.
            tools: Other tools, or their names.
            memory: Another memory, or its name.
            state: A snapshot for tools to work on, so that they leave the run's own state alone.
            temperature: Another temperature.
            spare: Whether a fault of the model raises `AgentFailure`, and so need not end the run.

        Returns:
            What `work` returned. If that is text, the row shows it.

        Raises:
            AgentFailure: A name is not part of this run. What `work` raises passes through as well.
        """
        path, agent = self._next_path(), self._agent.with_tools_and_memory(tools, memory)
        if model:
            model = find_named(agent.resources.models, model, "model") if isinstance(model, str) else model
            agent = replace(agent, model=model, info=await self._journal.prepare(model), token_scale=1.0)
        if temperature is not None:
            agent = replace(agent, sampling=changed(agent.sampling, temperature=temperature))
        agent = replace(
            agent, state=agent.state if state is None else State(state), spare=spare or agent.spare
        )
        detail = SpanDetail(None, node, agent.picture[-1]) if isinstance(node, Card) else SpanDetail(node)
        detail = changed(detail, isolated=state is not None)
        with self._journal.open(Step(path, self._parent, name, detail, digest(name, detail.node))) as live:
            result = await work(Context(self._journal, agent, f"{path}/", path, self._tool_step))
            if isinstance(shown := getattr(result, "shown", result), str):
                live.change(output=Message("assistant", shown))
        return result

    async def solve(self, strategy: str, task: str) -> str:
        """Hand a task to another strategy, which gets its default options and a picture of its own.

        Args:
            strategy: Its name, which must be listed in the `uses` of this strategy's options.
            task: The task.

        Returns:
            Its answer.

        Raises:
            AgentFailure: It is not listed, or it reached no answer.
        """
        solve, path = find_named(self._agent.resources.strategies, strategy, "strategy"), self._next_path()
        return await solve(
            self._child(path, replace(self._agent, picture=(*self._agent.picture, path))), task
        )

    def note(
        self, plan: Plan | str, *marks: Mark, frame: str = "", adopt: Mapping[str, str] | None = None
    ) -> None:
        """Put a plan or a decision in the trace. The plan pane draws either.

        Args:
            plan: A `Plan`, or a decision in words. The other arguments apply only to a decision.
            marks: The cards, edges, scores and posts to draw.
            frame: A name under which people can turn back to the picture as it is now.
            adopt: A snapshot, such as an isolated span's, that becomes the state of this context.
        """
        if isinstance(plan, Plan):
            step = Step(self._next_path(), self._parent, "plan", plan, digest(encode(plan)))
        else:
            changes = {} if adopt is None else self._agent.state.adopt(adopt)
            detail = NoteDetail(marks, self._agent.picture[-1], self._last_ask, frame, changes)
            step = Step(self._next_path(), self._parent, plan, detail, digest(plan))
        with self._journal.open(step):
            pass

    def offer(self, answer: str, state: Mapping[str, str] | None = None) -> None:
        """Name the best answer so far, which the run keeps if it is cut short.

        Args:
            answer: The answer.
            state: The isolated state behind it, if any, whose files are kept with it.
        """
        self._journal.offers[len(self._agent.picture)] = (answer, state)

    async def check(self, answer: str) -> bool | None:
        """Ask whether an answer is the expected one. A verdict marks the run as having had the key.

        Returns:
            True or False. It is None if the scorer cannot tell, or if the option `answer_key` is off.
        """
        words = {True: "Right.", False: "Wrong.", None: "The key cannot tell."}

        async def ask() -> str:
            key = self._agent.key
            return words[await in_thread(lambda: key(answer))] if key else "This question has no key."

        said = await self.consult("Asks the answer key", digest(answer), ask)
        verdict = next((verdict for verdict, text in words.items() if text == said), None)
        if verdict is not None:
            self.had_key()
        return verdict

    async def reward(self, name: str, task: str, work: str, answer: str) -> float:
        """Have a reward model rate an attempt. The rating is recorded, so replay does not need the model.

        Args:
            name: The reward model, which must be listed in the `uses` of the strategy's options.
            task: The task.
            work: The steps of the attempt, as text.
            answer: Its answer.

        Returns:
            The rating, to four decimal places. Higher is better.

        Raises:
            AgentFailure: The reward model is not listed.
        """

        async def ask() -> str:
            rate = find_named(self._agent.resources.rewards, name, "reward model")
            return f"{await in_thread(lambda: rate(task, work, answer)):.4f}"

        return float(await self.consult(f"Asks {name}", digest(name, task, work, answer), ask))

    def had_key(self) -> None:
        """Mark the run as one that learnt from an expected answer whether it was right."""
        self._journal.update_run(had_key=True)

    def shuffled(self, items: Iterable[T]) -> list[T]:
        """Return the items in an order that is drawn from the run's seed, and so is the same in a replay."""
        path, seed = self._next_path(), self._agent.sampling.seed
        return [item for _, item in sorted(enumerate(items), key=lambda pair: digest(seed, path, pair[0]))]

    async def look_up(self, name: str, query: str, rank: Callable[[], Sequence[Hit]]) -> tuple[Hit, ...]:
        """Make and record a ranking that a replay could not make again, such as one by embeddings.

        Args:
            name: The step's name in the trace.
            query: What is looked for.
            rank: Returns the hits. It runs in a thread, and a replay does not call it.

        Returns:
            The hits.
        """

        async def execute(live: LiveStep) -> None:
            hits = tuple(await in_thread(rank))
            taken = f"Took {sum(hit.taken for hit in hits)} of {len(hits)}." if hits else "Found nothing."
            live.change(detail=LookupDetail(query, hits), output=Message("tool", taken))

        step = await self._journal.effect(
            Step(self._next_path(), self._parent, name, LookupDetail(query), digest(name, query)), execute
        )
        assert isinstance(step.detail, LookupDetail)
        return step.detail.hits

    def change(self, key: str, value: str | None) -> None:
        """Change the run's state, and record that with the tool's step. Only a tool's context can do this.

        Args:
            key: The name of the value.
            value: The new value, or None to delete it.
        """
        assert self._tool_step and isinstance(self._tool_step.step.detail, ToolDetail)
        self._tool_step.change_detail(changes=self._tool_step.step.detail.changes | {key: value})
        self._agent.state.apply({key: value})

    async def _call(self, chat: Conversation, call: ToolCall) -> Step:
        path = self._next_path()
        tool = self.tools.get(call.name) or next(
            (tool for name, tool in self.tools.items() if name.lower() == call.name.lower()), None
        )

        async def execute(live: LiveStep) -> None:
            inner = Context(self._journal, self._agent.without_recall, f"{path}/", path, live)
            inner.caller = chat
            caller = ToolCaller(self._journal, live, chat, self._agent.sampling.seed)
            await caller.run(inner, call, tool, self.tools)

        name, request_hash = tool.name if tool else call.name, digest(call.name, call.arguments, call.id)
        step = await self._journal.effect(
            Step(path, self._parent, name, ToolDetail(call.arguments), request_hash),
            execute,
            may_pause=not self._tool_step,
            spare=self._agent.spare,
        )
        if step.reused and isinstance(step.detail, ToolDetail):
            self._agent.state.apply(step.detail.changes, step.ended)
        if step.output and not self._tool_step:
            self._agent.state.called(path, call, step.output.content)
        return step

    async def consult(self, name: str, request_hash: str, source: Callable[[], Awaitable[str]]) -> str:
        """Ask a source that a replay will not have, such as a solver, and keep its answer in a note.

        Args:
            name: The note's name in the trace.
            request_hash: A digest of what is asked. A replay that asks something else diverges.
            source: An async function that returns the answer. Stop cancels it.

        Returns:
            The answer.
        """

        async def execute(live: LiveStep) -> None:
            live.change(output=Message("tool", await source()))

        detail = NoteDetail(picture=self._agent.picture[-1])
        step = Step(self._next_path(), self._parent, name, detail, request_hash)
        step = await self._journal.effect(step, execute)
        assert step.output
        return step.output.content

    def _new_conversation(self, tools: tuple[ToolSchema, ...]) -> Conversation:
        name = f"{self._path}c{next(self._conversations)}"
        chat = self._journal.conversation(name, self._agent.model, tools)
        chat.counts.scale = self._agent.token_scale
        return chat

    def _next_path(self) -> str:
        self._operations += 1
        return f"{self._path}{self._operations - 1}"

    @property
    def _info(self) -> ModelInfo:
        journal = self._journal
        return journal.fork_settings.info_before(
            self._agent.info, f"{self._path}{self._operations}", journal.models
        )

    def _child(self, path: str, agent: Agent["Context"] | None = None) -> "Context":
        return Context(self._journal, agent or self._agent, f"{path}/", self._parent, self._tool_step)
