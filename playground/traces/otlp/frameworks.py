"""Corrections for single frameworks, whose instrumentations mark far more as a chain than the user wrote."""

import re

from playground.parsing.loose_json import Record, as_text, first, record, records, text_at
from playground.traces.otlp import payloads
from playground.traces.otlp.attributes import Fields, RecordedSpan
from playground.traces.records import Kind

_LANGCHAIN_GLUE = re.compile(r"Runnable|Channel(Write|Read)|__\w+__$|\w*(Parser|Prompt|Template)$")
_LLAMA_AGENT = re.compile(r"current_agent_name=\\?'([^'\\]+)")
_LLAMA_WORK = re.compile(r"a?(run|query|chat|stream_chat|retrieve|synthesize|postprocess_nodes)")
_LLAMA_CALL = re.compile(r"(?!_prepare).*(chat|complet|predict|call)")
_CREW_ID = re.compile(r"_[0-9a-f-]{36}$")


def framework_fields(span: RecordedSpan, kind: Kind) -> Fields:
    """Returns the fields that override OpenInference's own reading of a span."""
    framework = span.scope.replace("-", "_").rpartition("instrumentation")[2][1:]
    if framework == "langchain":
        fields = langchain_fields(span.name, kind, record(span.json("metadata")), span.is_root)
        # The one argument of a tool is recorded without its name, which the model's call has.
        if kind == "tool" and fields.get("call_id") and not span.text("input.value").startswith("{"):
            fields["input"] = ""
        return fields
    if framework == "llama_index":
        return _llama_index(span, kind)
    return _crewai(span, kind) if framework == "crewai" else {}


def langchain_fields(name: str, kind: Kind, metadata: Record, is_root: bool) -> Fields:
    node = text_at(metadata, "langgraph_node")
    path = [part.partition(":")[0] for part in text_at(metadata, "langgraph_checkpoint_ns").split("|")]
    # Every prebuilt agent has a node `model`, so a subgraph's work goes by the node that holds it.
    agent = text_at(metadata, "lc_agent_name") or (path[-2] if len(path) > 1 else node)
    fields: Fields = {"agent": agent} if agent else {}
    if kind == "tool" and (call_id := text_at(metadata, "lc_tool_call_id")):
        fields["call_id"] = call_id
    if kind in ("model", "tool", "other") or is_root or "ls_retriever_name" in metadata:
        return fields
    if _LANGCHAIN_GLUE.match(name) or (node and name != node):
        return {"kind": "other"}
    return {**fields, "kind": "part" if node else kind}


def _llama_index(span: RecordedSpan, kind: Kind) -> Fields:
    owner, _, method = span.name.partition(".")
    if kind == "model":
        return {} if _LLAMA_CALL.match(method) or not method else {"kind": "other"}
    if kind == "tool":
        return {"kind": "other"} if span.name == "FunctionTool.__call__" else {}
    if kind != "part":
        return {}
    given = span.text("input.value")
    if method == "run" and given.startswith('{"init_state"'):
        return {"kind": "agent" if owner.endswith("Agent") else "part", "name": owner, "input": ""}
    if owner not in ("BaseWorkflowAgent", "AgentWorkflow"):
        is_step = '"ev": ' in given and not method.startswith("_")
        if is_step:
            return {"name": method, "input": ""}
        return {} if span.is_root or _LLAMA_WORK.fullmatch(method) else {"kind": "other"}
    if method == "run_agent_step" and (named := _LLAMA_AGENT.findall(given)):
        return {"name": named[-1], "agent": named[-1], "input": ""}
    return {"name": method, "input": ""} if method in ("run", "call_tool") else {"kind": "other"}


def _crewai(span: RecordedSpan, kind: Kind) -> Fields:
    if kind == "tool":
        calling = text_at(span.json("input.value"), "calling")
        return (
            {"input": as_text(payloads.parse_python_dict(calling.partition(" arguments=")[2]))}
            if calling
            else {}
        )
    if span.name.endswith("._execute_core"):
        name = span.text("graph.node.id") or span.name.removesuffix("._execute_core")
        task = span.text("task_description") or text_at(span.json("output.value"), "description")
        return {"name": name, "agent": name, "input": task}
    if "crew_tasks" not in span.values:
        return {}
    # The tasks are recorded as templates at the start, and filled in only among the results.
    tasks = records(first(span.json("output.value"), "tasks_output")) or records(span.json("crew_tasks"))
    task = text_at(tasks[0], "description") if tasks else ""
    for name, value in record(span.json("crew_inputs")).items():
        task = task.replace(f"{{{name}}}", as_text(value))
    return {"name": _CREW_ID.sub("", span.name.rpartition(".")[0] or span.name), "input": task}
