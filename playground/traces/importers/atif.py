"""The Agent Trajectory Interchange Format, versions 1.0 to 1.7, as Harbor's RFC 0001 describes it."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from playground.errors import UsageError
from playground.models.usage import parse_usage
from playground.parsing.loose_json import Record, as_text, first, record, records, text_at, timestamp
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import parse_tools
from playground.traces import limits
from playground.traces.importers import common
from playground.traces.importers.chats import Transcript
from playground.traces.records import ImportedTrace, Span
from storage import thread_ids, trace_labels
from storage.labels import LabelSet
from storage.records import Message, ToolCall

RESULT_FILES = ("result.json", "results.json")
TRAJECTORY_FILE = "trajectory.json"
RESULT_KEY = "harbor_trial_result"
"""Under this key a trajectory carries its trial's result from the archive to the ATIF reader."""
RESULT_WITHOUT_TRAJECTORY = (
    "This is a Harbor trial's result, without its trajectory. Import the trial's folder, or a zip of it, "
    "so that the two are read together."
)
MAX_RESULT_BYTES = 20 * 10**6
_TRAJECTORY_FOLDERS = ("", "agent/", "steps/*/agent/")

LABEL = "ATIF"
_FAILED = ("extra.is_error", "extra.tool_result_is_error", "extra.tool_result_metadata.is_error")


def is_result(item: object) -> bool:
    keys = record(item).keys()
    return "steps" not in keys and ("verifier_result" in keys or {"trial_name", "task_name"} <= keys)


def trial_results(members: Mapping[str, bytes]) -> dict[PurePosixPath, Record]:
    """The result of each trial in an archive, by its folder."""
    paths = ((PurePosixPath(name), data) for name, data in members.items())
    found = {path.parent: _parse_result(data) for path, data in paths if path.name in RESULT_FILES}
    return {folder: result for folder, result in found.items() if result}


def wanted_members(
    members: Mapping[str, bytes], results: Mapping[PurePosixPath, Record]
) -> Iterator[tuple[str, bytes, Record]]:
    """Yields the members to read, each with the result that judges it, and no logs or settings.

    A trial that has no trajectory gets an empty one, so that it still counts among the others.
    """
    jobs = {PurePosixPath(name).parent for name in members if PurePosixPath(name).name in RESULT_FILES}
    jobs &= {folder.parent for folder in results}
    unread = dict(results)
    for name, data in members.items():
        path = PurePosixPath(name)
        if (folder := next((up for up in path.parents if up in results), None)) is None:
            if path.parent not in jobs:
                yield name, data, {}
            continue
        inner = path.relative_to(folder)
        if any(_is_at(inner, f"{place}trajectory*.json") for place in _TRAJECTORY_FOLDERS):
            unread.pop(folder, None)
            yield name, data, _result_for(results[folder], inner) if path.name == TRAJECTORY_FILE else {}
    for folder, result in unread.items():
        agent = {"name": text_at(result, "agent_info.name")}
        empty = {"schema_version": "ATIF", "session_id": text_at(result, "id", "trial_name"), "agent": agent}
        yield str(folder), json.dumps(empty | {"steps": []}).encode(), result


def zip_trials(path: Path) -> bytes | None:
    """Returns a zip of the trials at this path, or None if it is no trial's or job's.

    The path is the folder of a job or a trial, or a trial's result or trajectory.
    """
    if path.is_dir():
        folders = [path] if result_file(path) else sorted(one for one in path.iterdir() if one.is_dir())
        pattern = "trajectory*.json"
    elif path.name in (*RESULT_FILES, TRAJECTORY_FILE):
        folder, pattern = path.absolute().parent, TRAJECTORY_FILE
        folders = [folder.parent if folder.name == "agent" else folder]
        if folder.name == "agent" and folder.parent.parent.name == "steps" and not result_file(folders[0]):
            folders = [folder.parents[2]]
    else:
        return None
    files: dict[str, Path] = {}
    for place, folder in enumerate(folders):
        if result := result_file(folder):
            found = [file for where in _TRAJECTORY_FOLDERS for file in sorted(folder.glob(where + pattern))]
            if path.name == TRAJECTORY_FILE and path.is_file():
                found = [path.absolute()]
            elif not found and not path.is_dir():
                raise UsageError(f"{path}: {RESULT_WITHOUT_TRAJECTORY}")
            name = folder.name or str(place)
            files |= {f"{name}/{file.relative_to(folder).as_posix()}": file for file in (result, *found)}
    if not files:
        return None
    limits.check_size(str(path), sum(file.stat().st_size for file in files.values()))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, file in files.items():
            archive.writestr(name, file.read_bytes())
    return buffer.getvalue()


def _is_at(path: PurePosixPath, pattern: str) -> bool:
    return len(path.parts) == pattern.count("/") + 1 and path.match(pattern)


def _result_for(result: Record, trajectory: PurePosixPath) -> Record:
    """Returns the result that judges a trajectory. In a trial of several steps, each has its own reward."""
    if trajectory.parts[0] != "steps":
        return result
    name = trajectory.parts[1]
    steps = (step for step in records(first(result, "step_results")) if step.get("step_name") == name)
    return {"trial_name": f"{text_at(result, 'trial_name')}, {name}", **next(steps, {})}


def _parse_result(data: bytes) -> Record:
    try:
        result = json.loads(data) if len(data) <= MAX_RESULT_BYTES else None
    except (ValueError, RecursionError):
        return {}
    return result if result and is_result(result) else {}


def result_file(folder: Path) -> Path | None:
    files = (folder / name for name in RESULT_FILES)
    small = (file for file in files if file.is_file() and file.stat().st_size <= MAX_RESULT_BYTES)
    return next((file for file in small if _parse_result(file.read_bytes())), None)


def claims(item: object) -> bool:
    return text_at(item, "schema_version").upper().startswith("ATIF") and isinstance(
        first(item, "steps"), list
    )


def read(items: Sequence[object]) -> Iterator[ImportedTrace]:
    for item in map(record, items):
        trajectory = {key: value for key, value in item.items() if key != RESULT_KEY}
        result = record(item.get(RESULT_KEY))
        verdict, note = _verdict_and_note(trajectory, result)
        failure = (text_at(result, f"exception_info.exception_{part}") for part in ("type", "message"))
        steps = records(trajectory["steps"])
        times = (timestamp(step, "timestamp") for step in steps)
        copied = (step for step in steps if step.get("is_copied_context") and step.get("source") == "user")
        continues = any(step.get("is_copied_context") for step in steps[:1])
        last = next((step for step in reversed(steps) if step.get("source") == "agent"), {})
        yield ImportedTrace(
            common.run_id(trajectory),
            LABEL,
            tuple(_TrajectoryReader(trajectory, "", None).spans()),
            name=text_at(result, "trial_name"),
            error=": ".join(filter(None, failure)) or None,
            task=text_of(next(copied, {}).get("message"))
            if continues
            else text_at(result, "task_name") * (not steps),
            answer=None if last.get("observation") else text_of(last.get("message")) or None,
            verdict=verdict,
            verdict_note=note,
            created=next(filter(None, times), None) or timestamp(result, "started_at"),
            thread=thread_ids.in_records([trajectory]),
            **common.label_fields(_labels(trajectory, result)),
        )


def _labels(trajectory: Record, result: Record) -> LabelSet:
    found = trace_labels.in_record(trajectory, outermost=True)
    found.metadata |= trace_labels.from_metadata({"task_id": result.get("task_name")})
    if result.get("reward_valid") is not False:
        own = {"reward": first(trajectory, "extra.reward", "final_metrics.extra.reward")}
        found.evaluations += trace_labels.evaluations_in(first(result, "verifier_result.rewards") or own)
    return trace_labels.combine([found])


def _verdict_and_note(trajectory: Record, result: Record) -> tuple[bool | None, str | None]:
    """Returns the verdict and where it comes from. Rewards with other names than `reward` must agree."""
    if rewards := record(first(result, "verifier_result.rewards")):
        listed = ", ".join(f"{as_text(name)} as {as_text(value)}" for name, value in rewards.items())
        if result.get("reward_valid") is False:
            return None, f"The trial's result gives {listed}, but marks that as not valid."
        deciding = [rewards["reward"]] if "reward" in rewards else rewards.values()
        verdicts = set(map(common.parse_verdict, deciding))
        return verdicts.pop() if len(verdicts) == 1 else None, f"The trial's result gives {listed}."
    reward = first(trajectory, "extra.reward", "final_metrics.extra.reward")
    if common.parse_grade(reward) is None:
        return None, None
    return common.parse_verdict(reward), f"The file gives reward as {reward}."


class _TrajectoryReader:
    """Reads one trajectory into spans under its agent's.

    An embedded one goes under the step that cites it.
    """

    def __init__(self, trajectory: Record, prefix: str, parent: str | None) -> None:
        self._trajectory, self._prefix = trajectory, prefix
        self._agent = Span(
            f"{prefix}agent",
            text_at(trajectory, "agent.name") or "agent",
            "agent",
            parent,
            original=common.encode_original(
                {
                    key: value
                    for key, value in trajectory.items()
                    if key not in ("steps", "subagent_trajectories")
                }
            ),
        )
        self._transcript = Transcript(prefix, self._agent.id)
        self._tools = parse_tools(first(trajectory, "agent.tool_definitions"))
        self._callers: dict[str, str] = {}

    def spans(self) -> list[Span]:
        steps = records(self._trajectory.get("steps"))
        limits.check_records(len(steps), "steps")
        for step in steps:
            self._step(step)
        below: dict[str, list[Span]] = {}
        for place, inner in enumerate(records(self._trajectory.get("subagent_trajectories")), 1):
            caller = self._callers.get(text_at(inner, "trajectory_id", "session_id"), self._agent.id)
            below.setdefault(caller, []).extend(
                _TrajectoryReader(inner, f"{self._prefix}s{place}.", caller).spans()
            )
        own = [one for span in self._transcript.finish() for one in (span, *below.get(span.id, ()))]
        return [self._agent, *own, *below.get(self._agent.id, ())]

    def _step(self, step: Record) -> None:
        text, source = text_of(step.get("message")), text_at(step, "source")
        results = records(first(step, "observation.results"))
        copied = step.get("is_copied_context") is True
        if source == "agent":
            calls = tuple(map(_tool_call, records(step.get("tool_calls"))))
            message = Message("assistant", text, calls, reasoning=text_at(step, "reasoning_content"))
            if copied:
                self._transcript.add_message(message)
            elif step.get("llm_call_count") == 0:
                self._transcript.add_calls(message)
            else:
                self._reply(step, message)
            self._add_results(step, results, calls)
        elif first(step, "extra.context_management") and not copied:
            self._add_context_management(step, text, results)
        else:
            self._transcript.add_message(Message("system" if source == "system" else "user", text))
            self._add_results(step, results, ())

    def _reply(self, step: Record, message: Message) -> None:
        self._transcript.reply(
            message,
            text_at(step, "model_name") or text_at(self._trajectory, "agent.model_name"),
            tools=self._tools,
            usage=parse_usage(step.get("metrics")),
            early_end=common.early_finish_reason(step.get("extra"), first(step, "metrics.extra")),
            started=timestamp(step, "extra.invocation.start_timestamp", "timestamp"),
            ended=timestamp(step, "extra.invocation.end_timestamp"),
            original=common.encode_original(step),
        )

    def _add_results(self, step: Record, results: list[Record], calls: tuple[ToolCall, ...]) -> None:
        """Adds a step's results to the transcript.

        Results that name no call answer the calls that are left: one each, or one for the whole batch. Any
        other result is a message from the environment.
        """
        names = {call.id: call.name for call in calls}
        named = [text_at(result, "source_call_id") for result in results]
        left = [call for call in calls if call.id not in named]
        batch = left[:-1] if named.count("") == 1 else []
        in_turn = iter(left[len(batch) :] if len(left) - len(batch) == named.count("") else [])
        for result, call_id in zip(results, named, strict=True):
            text, span = text_of(result.get("content")), None
            if not call_id and (call := next(in_turn, None)):
                call_id = call.id
                for other in batch:
                    self._transcript.share_result(Message("tool", text, call_id=other.id, tool=other.name))
            if call_id:
                # Harbor's older converters mark the step, which then has one result.
                marked = [result, step] if len(results) == 1 else [result]
                failed = any(first(one, key) is True for one in marked for key in _FAILED)
                answer = Message("tool", text, call_id=call_id, tool=names.get(call_id, ""))
                span = self._transcript.add_message(answer, failed)
            elif text:
                self._transcript.add_message(Message("user", text))
            self._note_subagents(result, span or self._agent)

    def _add_context_management(self, step: Record, text: str, results: list[Record]) -> None:
        """Adds a step that manages the context.

        After a `replace` boundary, its observation is the whole history.
        """
        texts = [content for result in results if (content := text_of(result.get("content")))]
        replaces = text_at(step, "extra.context_management.boundary") == "replace"
        if replaces:
            self._transcript.finish()
            self._transcript.start_again([Message("user", content) for content in texts])
        span = self._transcript.add(
            text_at(step, "extra.context_management.type") or "context management",
            kind="part",
            input=text,
            output="\n".join(texts) or None,
            started=timestamp(step, "timestamp"),
            original=common.encode_original(step),
        )
        for result in results:
            self._note_subagents(result, span)

    def _note_subagents(self, result: Record, caller: Span) -> None:
        for reference in records(result.get("subagent_trajectory_ref")):
            self._callers[text_at(reference, "trajectory_id", "session_id")] = caller.id


def _tool_call(call: Record) -> ToolCall:
    name = text_at(call, "function_name")
    return ToolCall(name, text_at(call, "arguments") or "{}", text_at(call, "tool_call_id") or name)
