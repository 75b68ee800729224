"""Turns a saved run, or its thread, into a task."""

from dataclasses import replace
from typing import Any

from playground.analysis.threads import whole_thread
from playground.analysis.turns import turns_of
from playground.datasets.reader import validate_settings
from playground.errors import UsageError
from playground.parsing.expected_calls import parse_expected_calls
from playground.parsing.loose_json import as_text, loads, parsed
from playground.runtime.spec import MAX_TASK_CHARACTERS
from playground.scoring.calls import calls_of
from playground.scoring.settings import without_script
from playground.service.checks import tool_effects
from playground.service.imports import mocks_of, without_aliases
from playground.service.registry import BUILT_IN_TOOLS, MEMORIES
from playground.service.specs import read_spec
from storage import Store, secrets
from storage.experiments import TASK_FIELDS, Task
from storage.records import Run, Trace

MIN_PROSE_WORDS = 6
"""An argument of this many words is free text, which no other run would repeat to the letter."""


def task_of(store: Store, run: Run, as_test: bool = False) -> Task:
    """Makes a task of a run's turns and checks. Raises `UsageError` if it has no task.

    `as_test` adds its changing calls as the expected ones, and its tool results as mocks. Another program's
    run always gets those, since it has no tools here.
    """
    if run.spec.get("try_tool") or run.origin in ("explanation", "resend"):
        raise UsageError(f"Run {run.id} has no task for an agent.")
    settings = own_settings(run)
    # An answer that a person marked right is the expected one, unless the run is judged by its actions.
    if run.mark and not settings.keys() & {"expected", "scoring"} and not (run.external and run.tool_calls):
        settings["expected"] = run.answer
    traces = whole_thread(store, run)
    if not settings.get("simulated_user"):
        settings |= _turns(traces)
    # Keep only the tools that read the task's own data. The others are for an experiment to vary.
    needed = {mock["name"] for mock in settings.get("mocks", ())}
    needed.update(name for name, tool in BUILT_IN_TOOLS.items() if settings.keys() & tool.sources)
    if as_test:
        needed.update(name for name in BUILT_IN_TOOLS if not (run.external or BUILT_IN_TOOLS[name].network))
    tools = [tool for tool in run.spec.get("tools", ()) if tool in needed]
    if as_test or run.external:
        if "expected_calls" not in settings and (as_test or run.correct is not False):
            settings["expected_calls"] = _changing_calls(store, traces)
        mocks = [mock for mock in _mocks(traces) if mock["name"] not in needed]
        settings["mocks"] = [*settings.get("mocks", ()), *mocks]
        tools += [mock["name"] for mock in mocks]
        if not as_test and not any(trace.run.tool_calls for trace in traces):
            settings["expected_calls"] = run.spec.get("expected_calls")
    settings = {name: value for name, value in (settings | {"tools": tools}).items() if _is_set(name, value)}
    return Task(run.id, validate_settings(settings), forbidden=tuple(run.spec.get("forbidden", ())))


def own_settings(run: Run) -> dict[str, Any]:
    """Returns the fields of a run's spec that belong to its task."""
    settings = {name: run.spec[name] for name in TASK_FIELDS if _is_set(name, run.spec.get(name))}
    return settings | ({"scoring": without_script(settings["scoring"])} if "scoring" in settings else {})


def _is_set(name: str, value: Any) -> bool:
    """An empty list of expected calls is a check too: it allows no change."""
    return (
        value is not None
        if name == "expected_calls"
        else bool(value) and (name, value) != ("call_order", "any")
    )


def _turns(traces: list[Trace]) -> dict[str, Any]:
    """Returns the user's messages as a task's fields. An unanswered last one only ended the chat."""
    turns = [turn for trace in traces for turn in turns_of(trace) if turn.user.strip()]
    if len(turns) > 1 and traces[-1].run.imported and not turns[-1].steps:
        turns.pop()
    said = [without_aliases(turn.user)[:MAX_TASK_CHARACTERS] for turn in turns]
    return {"task": said[-1], "earlier": said[:-1]} if said else {}


def _changing_calls(store: Store, traces: list[Trace]) -> list[dict[str, Any]]:
    found = []
    for trace in traces:
        effects = tool_effects(store, trace.run)
        for call in calls_of(trace):
            if call.status in ("done", "no result") and effects.may_change(call.name):
                given = parsed(secrets.hide_reversibly(as_text(call.arguments or {})))
                found.append(
                    {"name": call.name, "arguments": {k: v for k, v in given.items() if _repeats(v)}}
                )
    return found


def _repeats(value: Any) -> bool:
    """Whether another right run would give this value too. Prose and hidden credentials would differ."""
    prose = (
        isinstance(value, str) and len(value.split()) >= MIN_PROSE_WORDS and not any(map(str.isdigit, value))
    )
    return not (prose or secrets.MARKER.search(as_text(value)))


def _mocks(traces: list[Trace]) -> list[dict[str, Any]]:
    """Our built-in tools that work offline stay real, since a mock answers only the calls that it saw."""
    mocks = [mock.model_dump(mode="json") for mock in mocks_of(*traces)]
    if traces[0].run.external:
        return mocks
    real = {name for name, tool in BUILT_IN_TOOLS.items() if not tool.network}
    real |= {tool.name for memory in MEMORIES.values() for tool in memory.tools}
    return [mock for mock in mocks if mock["name"] not in real]


def edited_task(task: Task, turns: list[str], texts: dict[str, str]) -> Task:
    """Applies a person's edits: the turns, and the texts of the answer, the calls, the rubric and the mocks.

    Raises `UsageError`, which names the part that is malformed.
    """
    if not (said := [turn for turn in turns if turn.strip()]):
        raise UsageError("The task is empty. Say what the user says.")
    settings = task.settings | {"expected": texts["expected"], "judge_rubric": texts["judge_rubric"]}
    settings |= (
        {"simulated_user": said[0]}
        if settings.get("simulated_user")
        else {"task": said[-1], "earlier": said[:-1]}
    )
    try:
        settings["expected_calls"] = parse_expected_calls(texts["expected_calls"])
    except UsageError as error:
        raise UsageError(f"Expected calls: {error}") from None
    try:
        settings["mocks"] = loads(texts["mocks"].strip() or "[]")
    except ValueError as error:
        raise UsageError(f"The mocks are not valid JSON: {error}.") from None
    mocked = [mock.name for mock in read_spec({"task": "?", "mocks": settings["mocks"]}).mocks]
    dropped = {mock["name"] for mock in task.settings.get("mocks", ())} - set(mocked)
    settings["tools"] = [
        name for name in dict.fromkeys([*settings.get("tools", ()), *mocked]) if name not in dropped
    ]
    return replace(task, settings=validate_settings({k: v for k, v in settings.items() if _is_set(k, v)}))


def file_record(task: Task) -> dict[str, Any]:
    """Returns a task as an item of a JSON task file."""
    record = {name: value for name, value in task.settings.items() if _is_set(name, value)}
    if record.get("earlier") and not record.get("simulated_user"):
        record = {"turns": [*record.pop("earlier"), record.pop("task")]} | record
    if (scoring := record.pop("scoring", None)) and (scorer := scoring.get("scorer", "auto")) != "auto":
        record["scorer"] = (
            f"f1:{scoring['threshold']}" if scorer == "f1" and "threshold" in scoring else scorer
        )
        record |= {"expected": scoring["rule"]} if scoring.get("rule") else {}
        if scoring.get("tolerance") is not None:
            record["tolerance"] = f"{scoring['tolerance']:g}{'%' * scoring.get('relative', False)}"
    record |= {"forbidden_tools": list(task.forbidden)} if task.forbidden else {}
    return {name.replace("_", " "): value for name, value in record.items()}
