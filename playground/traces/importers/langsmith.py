"""LangSmith's runs, as the `Run` schema of its SDK describes them. One trace is one run here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from playground.errors import UsageError
from playground.models.usage import merge_usage, parse_usage, response_usage
from playground.parsing.loose_json import Record, as_text, first, record, records, text_at, timestamp
from playground.parsing.messages import parse_tools
from playground.traces import limits
from playground.traces.importers import common
from playground.traces.records import ImportedTrace, Kind, Span
from storage import thread_ids, trace_labels
from storage.records import Usage

LABEL = "LangSmith"
_KINDS: dict[str, Kind] = {"llm": "model", "chat_model": "model", "tool": "tool", "retriever": "part"}
_SETTING = "Check that LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS are not set."


def claims(item: object) -> bool:
    return any(text_at(run, "run_type") and text_at(run, "id") for run in _runs_in(item))


def read(items: Sequence[object]) -> Iterator[ImportedTrace]:
    runs = {
        text_at(run, "id"): run for item in items for top in _runs_in(item) for run in _flatten(top, None)
    }
    if "" in runs:
        raise UsageError("One of its LangSmith runs has no id.")
    traces: dict[str, list[Record]] = {}
    roots: dict[str, str] = {}
    for own, run in runs.items():
        traces.setdefault(_trace_id(own, runs, roots), []).append(run)
    return (replace(_read_trace(own), trace_id=id) for id, own in traces.items())


def _runs_in(item: object) -> list[Record]:
    return records(first(item, "runs", "items")) or records([item])


def _flatten(run: Record, parent: object) -> Iterator[Record]:
    own = {key: value for key, value in run.items() if key != "child_runs"}
    # The newer query API gives only the line of ancestors, from the root down.
    if (line := run.get("parent_run_ids")) and isinstance(line, list):
        parent = line[-1]
    yield own | {"parent_run_id": run.get("parent_run_id") or parent}
    for child in records(run.get("child_runs")):
        yield from _flatten(child, run.get("id"))


def _trace_id(own: str, runs: dict[str, Record], roots: dict[str, str]) -> str:
    """Returns a run's trace id. A run with none takes its parent's, and those in a cycle end up together."""
    climbed: set[str] = set()
    while own in runs and own not in roots and own not in climbed:
        climbed.add(own)
        own = text_at(runs[own], "trace_id", "parent_run_id") or own
    root = roots.get(own, own)
    roots.update(dict.fromkeys(climbed, root))
    return root


def _read_trace(runs: list[Record]) -> ImportedTrace:
    limits.check_records(len(runs), "steps")
    runs.sort(
        key=lambda run: (timestamp(run, "start_time") or 0, text_at(run, "dotted_order"), text_at(run, "id"))
    )
    root = next((run for run in runs if not run["parent_run_id"]), {})
    feedback = record(root.get("feedback_stats"))
    notes = [f"{as_text(key)} {text_at(stats, 'avg', 'values')}" for key, stats in feedback.items()]
    is_call = _kind(root) == "model"
    return ImportedTrace(
        common.run_id(runs),
        LABEL,
        tuple(map(_span, runs)),
        name=text_at(root, "name"),
        task="" if is_call else common.extract_task(root.get("inputs")),
        answer=None if is_call else common.extract_answer(root.get("outputs") or None),
        error=text_at(root, "error") or None,
        verdict=common.parse_verdict(first(feedback, "correctness.avg", "correct.avg")),
        verdict_note=f"LangSmith gives {', '.join(notes)}." if notes else None,
        thread=thread_ids.in_records(runs),
        **common.label_fields(trace_labels.in_records([root, *(run for run in runs if run is not root)])),
    )


def _kind(run: Record) -> Kind:
    return _KINDS.get(text_at(run, "run_type").lower(), "other")


def _span(run: Record) -> Span:
    given, returned = run.get("inputs") or None, run.get("outputs") or None
    span = Span(
        common.span_id(text_at(run, "id")),
        text_at(run, "name") or text_at(run, "run_type"),
        _kind(run),
        common.span_id(text_at(run, "parent_run_id")) or None,
        timestamp(run, "start_time"),
        timestamp(run, "end_time"),
        text_at(run, "error") or None,
        original=common.encode_original(run),
    )
    if span.kind == "model":
        return _model(span, run)
    if span.kind == "tool":
        output, message = common.extract_result(returned)
        call_id = message.call_id if message else text_at(run, "extra.tool_call_id")
        return replace(span, input=common.extract_arguments(given) or "{}", output=output, call_id=call_id)
    is_node = text_at(
        run, "extra.metadata.langgraph_node", "metadata.langgraph_node"
    ) == span.name and not span.name.startswith("__")
    return replace(
        span,
        kind="part" if is_node else span.kind,
        input="" if is_node else common.extract_task(given) or as_text(given),
        output=common.extract_answer(returned),
    )


def _model(span: Span, run: Record) -> Span:
    given, returned = record(run.get("inputs")), record(run.get("outputs"))
    settings = given | record(first(run, "extra.invocation_params"))
    prompt, reply, generation = (
        common.extract_prompt(given),
        common.extract_reply(returned),
        _generation(returned),
    )
    message = record(first(generation, "message.kwargs", "message"))
    named = text_at(run, "extra.metadata.ls_model_name", "metadata.ls_model_name")
    model = named or text_at(settings, "model", "model_name")
    return replace(
        span,
        model=model,
        prompt=prompt,
        reply=reply,
        tools=parse_tools(first(settings, "tools", "functions")),
        sampling=common.parse_sampling(settings),
        usage=_usage(run, returned, message, model),
        early_end=common.early_finish_reason(returned),
        gap=common.describe_gap(prompt, bool(reply or span.error), _SETTING),
    )


def _generation(returned: Record) -> Record:
    """Returns the first generation. LangChain lists them by prompt, and then by choice."""
    found = returned.get("generations")
    while isinstance(found, list) and found:
        found = found[0]
    return record(found)


def _usage(run: Record, returned: Record, message: Record, model: str) -> Usage | None:
    """Reads a call's usage. The server adds totals to a run; without it, they are only in the outputs."""
    return merge_usage(
        parse_usage(run, model), response_usage(message, model), response_usage(returned, model)
    )
