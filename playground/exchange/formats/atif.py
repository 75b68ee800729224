"""The Agent Trajectory Interchange Format, versions 1.0 to 1.7, as Harbor's RFC 0001 describes it."""

from collections.abc import Iterator, Sequence

from playground.exchange import limits
from playground.exchange.formats import fields
from playground.exchange.formats.transcripts import Transcript
from playground.exchange.loose import Record, first, moment, record, records, word
from playground.exchange.messages import text_of, tools_of
from playground.exchange.records import Foreign, Span
from playground.exchange.usage import usage_of
from storage.records import Message, ToolCall

LABEL = "ATIF"


def claims(item: object) -> bool:
    return word(item, "schema_version").upper().startswith("ATIF") and isinstance(first(item, "steps"), list)


def read(items: Sequence[object]) -> Iterator[Foreign]:
    for trajectory in map(record, items):
        reward = first(trajectory, "extra.reward", "final_metrics.extra.reward")
        steps = records(trajectory["steps"])
        times = (moment(step, "timestamp") for step in steps)
        copied = (step for step in steps if step.get("is_copied_context") and step.get("source") == "user")
        continues = any(step.get("is_copied_context") for step in steps[:1])
        last = next((step for step in reversed(steps) if step.get("source") == "agent"), {})
        yield Foreign(
            fields.run_id(trajectory),
            LABEL,
            tuple(_Reader(trajectory, "", None).spans()),
            task=text_of(next(copied, {}).get("message")) if continues else "",
            answer=None if last.get("observation") else text_of(last.get("message")) or None,
            verdict=fields.verdict_of(reward),
            verdict_note=f"The file gives reward as {reward}." if isinstance(reward, int | float) else None,
            created=next(filter(None, times), None),
        )


class _Reader:
    """One trajectory, under a row for its agent. Embedded ones go under the step that refers to them."""

    def __init__(self, trajectory: Record, prefix: str, parent: str | None) -> None:
        self._trajectory, self._prefix = trajectory, prefix
        self._agent = Span(
            f"{prefix}agent",
            word(trajectory, "agent.name") or "agent",
            "agent",
            parent,
            original=fields.original(
                {
                    key: value
                    for key, value in trajectory.items()
                    if key not in ("steps", "subagent_trajectories")
                }
            ),
        )
        self._transcript = Transcript(prefix, self._agent.id)
        self._tools = tools_of(first(trajectory, "agent.tool_definitions"))
        self._callers: dict[str, str] = {}

    def spans(self) -> list[Span]:
        steps = records(self._trajectory.get("steps"))
        limits.check_records(len(steps), "steps")
        for step in steps:
            self._step(step)
        below: dict[str, list[Span]] = {}
        for place, inner in enumerate(records(self._trajectory.get("subagent_trajectories")), 1):
            caller = self._callers.get(word(inner, "trajectory_id", "session_id"), self._agent.id)
            below.setdefault(caller, []).extend(_Reader(inner, f"{self._prefix}s{place}.", caller).spans())
        own = [one for span in self._transcript.finish() for one in (span, *below.get(span.id, ()))]
        return [self._agent, *own, *below.get(self._agent.id, ())]

    def _step(self, step: Record) -> None:
        text, source = text_of(step.get("message")), word(step, "source")
        results = records(first(step, "observation.results"))
        copied = step.get("is_copied_context") is True
        if source == "agent":
            calls = tuple(map(_call, records(step.get("tool_calls"))))
            message = Message("assistant", text, calls, reasoning=word(step, "reasoning_content"))
            if copied:
                self._transcript.hear(message)
            elif step.get("llm_call_count") == 0:
                self._transcript.act(message)
            else:
                self._reply(step, message)
            self._observe(results, calls)
        elif first(step, "extra.context_management") and not copied:
            self._manage(step, text, results)
        else:
            self._transcript.hear(Message("system" if source == "system" else "user", text))
            self._observe(results, ())

    def _reply(self, step: Record, message: Message) -> None:
        self._transcript.reply(
            message,
            word(step, "model_name") or word(self._trajectory, "agent.model_name"),
            tools=self._tools,
            usage=usage_of(step.get("metrics")),
            early_end=fields.early_end(step.get("extra"), first(step, "metrics.extra")),
            started=moment(step, "extra.invocation.start_timestamp", "timestamp"),
            ended=moment(step, "extra.invocation.end_timestamp"),
            original=fields.original(step),
        )

    def _observe(self, results: list[Record], calls: tuple[ToolCall, ...]) -> None:
        """A result that names no call answers the one in its place, or else is the environment's."""
        names = {call.id: call.name for call in calls}
        for place, result in enumerate(results):
            call_id = word(result, "source_call_id") or (
                calls[place].id if len(calls) == len(results) else ""
            )
            text, span = text_of(result.get("content")), None
            if call_id:
                answer = Message("tool", text, call_id=call_id, tool=names.get(call_id, ""))
                span = self._transcript.hear(answer, first(result, "extra.is_error") is True)
            elif text:
                self._transcript.hear(Message("user", text))
            self._refer(result, span or self._agent)

    def _manage(self, step: Record, text: str, results: list[Record]) -> None:
        """After a boundary of `replace`, the step's observation stands for all that came before."""
        texts = [content for result in results if (content := text_of(result.get("content")))]
        replaces = word(step, "extra.context_management.boundary") == "replace"
        if replaces:
            self._transcript.finish()
            self._transcript.start_again([Message("user", content) for content in texts])
        span = self._transcript.add(
            word(step, "extra.context_management.type") or "context management",
            kind="part",
            input=text,
            output="\n".join(texts) or None,
            started=moment(step, "timestamp"),
            original=fields.original(step),
        )
        for result in results:
            self._refer(result, span)

    def _refer(self, result: Record, caller: Span) -> None:
        for reference in records(result.get("subagent_trajectory_ref")):
            self._callers[word(reference, "trajectory_id", "session_id")] = caller.id


def _call(call: Record) -> ToolCall:
    name = word(call, "function_name")
    return ToolCall(name, word(call, "arguments") or "{}", word(call, "tool_call_id") or name)
