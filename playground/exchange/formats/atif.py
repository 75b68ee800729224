"""The Agent Trajectory Interchange Format, versions 1.0 to 1.7, as Harbor's RFC 0001 describes it."""

from collections.abc import Iterator, Sequence

from playground.exchange import limits
from playground.exchange.formats import fields, harbor
from playground.exchange.formats.transcripts import Transcript
from playground.exchange.loose import Record, first, moment, record, records, spelt, word
from playground.exchange.messages import text_of, tools_of
from playground.exchange.records import Foreign, Span
from playground.exchange.usage import usage_of
from storage.records import Message, ToolCall

LABEL = "ATIF"
_FAILED = ("extra.is_error", "extra.tool_result_is_error", "extra.tool_result_metadata.is_error")


def claims(item: object) -> bool:
    return word(item, "schema_version").upper().startswith("ATIF") and isinstance(first(item, "steps"), list)


def read(items: Sequence[object]) -> Iterator[Foreign]:
    for item in map(record, items):
        trajectory = {key: value for key, value in item.items() if key != harbor.RESULT_KEY}
        result = record(item.get(harbor.RESULT_KEY))
        verdict, note = _judged(trajectory, result)
        failure = (word(result, f"exception_info.exception_{part}") for part in ("type", "message"))
        steps = records(trajectory["steps"])
        times = (moment(step, "timestamp") for step in steps)
        copied = (step for step in steps if step.get("is_copied_context") and step.get("source") == "user")
        continues = any(step.get("is_copied_context") for step in steps[:1])
        last = next((step for step in reversed(steps) if step.get("source") == "agent"), {})
        yield Foreign(
            fields.run_id(trajectory),
            LABEL,
            tuple(_Reader(trajectory, "", None).spans()),
            name=word(result, "trial_name"),
            error=": ".join(filter(None, failure)) or None,
            task=text_of(next(copied, {}).get("message"))
            if continues
            else word(result, "task_name") * (not steps),
            answer=None if last.get("observation") else text_of(last.get("message")) or None,
            verdict=verdict,
            verdict_note=note,
            created=next(filter(None, times), None) or moment(result, "started_at"),
        )


def _judged(trajectory: Record, result: Record) -> tuple[bool | None, str | None]:
    """Returns the verdict and where it comes from. Rewards with other names than `reward` must agree."""
    if rewards := record(first(result, "verifier_result.rewards")):
        listed = ", ".join(f"{spelt(name)} as {spelt(value)}" for name, value in rewards.items())
        if result.get("reward_valid") is False:
            return None, f"The trial's result gives {listed}, but marks that as not valid."
        deciding = [rewards["reward"]] if "reward" in rewards else rewards.values()
        verdicts = set(map(fields.verdict_of, deciding))
        return verdicts.pop() if len(verdicts) == 1 else None, f"The trial's result gives {listed}."
    reward = first(trajectory, "extra.reward", "final_metrics.extra.reward")
    if fields.grade_of(reward) is None:
        return None, None
    return fields.verdict_of(reward), f"The file gives reward as {reward}."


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
            self._observe(step, results, calls)
        elif first(step, "extra.context_management") and not copied:
            self._manage(step, text, results)
        else:
            self._transcript.hear(Message("system" if source == "system" else "user", text))
            self._observe(step, results, ())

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

    def _observe(self, step: Record, results: list[Record], calls: tuple[ToolCall, ...]) -> None:
        """Results that name no call answer the calls that are left: one each, or one for the whole batch.

        Any other is the environment's.
        """
        names = {call.id: call.name for call in calls}
        named = [word(result, "source_call_id") for result in results]
        left = [call for call in calls if call.id not in named]
        batch = left[:-1] if named.count("") == 1 else []
        in_turn = iter(left[len(batch) :] if len(left) - len(batch) == named.count("") else [])
        for result, call_id in zip(results, named, strict=True):
            text, span = text_of(result.get("content")), None
            if not call_id and (call := next(in_turn, None)):
                call_id = call.id
                for other in batch:
                    self._transcript.share(Message("tool", text, call_id=other.id, tool=other.name))
            if call_id:
                # Harbor's older converters mark the step, which then has one result.
                marked = [result, step] if len(results) == 1 else [result]
                failed = any(first(one, key) is True for one in marked for key in _FAILED)
                answer = Message("tool", text, call_id=call_id, tool=names.get(call_id, ""))
                span = self._transcript.hear(answer, failed)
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
