import asyncio
import json
from dataclasses import replace

import pytest

from benchmarks.gen_otlp import Shape, encode, generate
from playground import add_tool
from playground.analysis.contents import rebuild_request
from playground.service.registry import MEMORIES, STRATEGIES
from playground.traces.exporters.otlp import build_request
from playground.traces.import_file import import_file
from playground.traces.otlp import wire
from playground.traces.otlp.reader import SpanReader, split_spans
from playground.traces.otlp.receiver import Receiver
from playground.traces.records import Outcome
from storage import Store
from storage.records import Message, ToolCall, Usage
from tests.strategies.support import OPTIONS, reader
from tests.support import AWKWARD, Script, calls, cast, in_turn, plan, results


@pytest.fixture
def again(playground, tmp_path):
    """A run as another playground has it after reading its export."""

    def again(run_id):
        other = Store(tmp_path / f"{run_id}.db")
        document = json.loads(json.dumps(wire.to_json(build_request(playground.store, [run_id]))))
        (id,) = Receiver(other).take(wire.from_json(document))
        return other.trace(id)

    return again


def outline(trace):
    """Plans, notes and look-ups come back as plain parts."""
    rows = []
    for step in trace.steps:
        if step.kind == "model":
            asked = rebuild_request(
                step.detail,
                (entry for entry in trace.entries if entry.conversation == step.detail.conversation),
                trace.toolsets.get(step.detail.toolset, ()),
            )
            sampling = replace(asked.sampling, shape=None)
            rows.append(
                (step.number, step.name, asked.messages, asked.tools, sampling, step.output, step.usage)
            )
        elif step.kind == "tool":
            rows.append((step.number, step.name, step.detail.arguments, step.output.content, step.error))
        elif step.kind != "other":
            rows.append((step.number, step.name))
    return rows


def figures(run):
    totals = (run.model_calls, run.tool_calls, run.input_tokens, run.output_tokens, run.estimated, run.cost)
    return (run.task, run.answer, run.status, run.error, *totals)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "memory"),
    [*((strategy, "full") for strategy in STRATEGIES), *(("react", memory) for memory in list(MEMORIES)[1:])],
)
def test_a_run_of_our_own_comes_back_with_its_steps_prompts_and_totals(run, again, strategy, memory):
    @add_tool
    async def read(page: int) -> str:
        """Reads a page."""
        return f"{'word ' * 70}end of page {page}"

    trace = run(
        reader,
        AWKWARD,
        strategy=strategy,
        memory=memory,
        budget=480,
        tools=["read"],
        expected="x",
        limits={"model_calls": 200},
        options=OPTIONS.get(strategy, {}),
    )
    back = again(trace.run.id)
    assert outline(back) == outline(trace)
    assert figures(back.run) == figures(trace.run)


def test_invalid_calls_come_back_as_invalid(run, again):
    script = in_turn(calls(("nothing", {}), ("calculator", {}), ("calculator", {"expression": "1"})), "Done.")
    back = again(run(script, strategy="function-calling").run.id)
    invalid = [step.detail.invalid for step in back.steps if step.kind == "tool"]
    assert invalid == ["unknown-tool", "bad-arguments", None]


def spans_of(store, *run_ids):
    return [SpanReader().read(original) for _, _, original in split_spans(build_request(store, run_ids))]


def test_reasoning_broken_arguments_and_a_failed_tool_come_back_as_they_were(run, again):
    first = Message("assistant", "", (ToolCall("calculator", '{"expression":"1/0"', "c1"),), reasoning="Hm.")
    trace = run(
        in_turn(first, calls(("calculator", '{"expression":"1/0"}')), "No."),
        strategy="function-calling",
        tools=["calculator"],
    )
    assert [bool(step.error) for step in trace.steps if step.kind == "tool"] == [True, True]
    assert outline(again(trace.run.id)) == outline(trace)


def test_the_top_span_says_how_a_stopped_run_ended(run, playground):
    stopped = run(
        lambda _: "Action: calculator[1+1]", '{"a": 1}', tools=["calculator"], limits={"model_calls": 1}
    ).run
    top = spans_of(playground.store, stopped.id)[-1]
    assert (top.parent, top.error) == (None, stopped.error)
    assert top.outcome == Outcome('{"a": 1}', None, "stopped", stopped.error, "")


@pytest.mark.parametrize("usage", [Usage(7, 2, 3, 1, 0.5), Usage(7, 2, cost=0.5, estimated=True)])
def test_only_counts_that_a_provider_reported_go_under_the_names_for_those(run, playground, again, usage):
    class Billing(Script):
        async def reply(self, request, watch):
            return replace(await super().reply(request, watch), usage=usage)

    trace = run(Billing(lambda _: "Final Answer: 4"))
    text = json.dumps(wire.to_json(build_request(playground.store, [trace.run.id])))
    assert ("llm.token_count" in text) == ("llm.cost" in text) == (not usage.estimated)
    assert again(trace.run.id).steps[0].usage == usage


def test_a_run_without_times_gets_none_from_the_journey_and_its_export_does_not_join_it(playground, again):
    asking = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "add", "arguments": "{}"}}],
    }
    chat = [
        {"role": "user", "content": "Add."},
        asking,
        {"role": "tool", "tool_call_id": "c", "content": "5"},
    ]
    store, data = playground.store, json.dumps([*chat, {"role": "assistant", "content": "5."}]).encode()
    (id,) = list(import_file(store, "chat.json", data))[-1].result.stored
    trace, back = store.trace(id), again(id)
    assert (outline(back), figures(back.run)) == (outline(trace), figures(trace.run))
    assert {(step.started, step.ended) for step in back.steps} == {(None, None)}
    assert Receiver(store).take(build_request(store, [id])) == [back.run.id]
    assert store.trace(id) == trace


def test_runs_that_came_by_otlp_go_back_byte_for_byte(playground):
    ((body, _),) = encode(generate(2, Shape(steps=3, fail_every=2), 0, 10**18), "shop")
    sent = wire.from_protobuf(body)
    ids = Receiver(playground.store).take(sent)
    assert list(split_spans(build_request(playground.store, [*ids, ids[0]]))) == list(split_spans(sent))


@pytest.mark.slow
def test_every_public_otlp_file_reads_with_a_task_and_whole_prompts_and_goes_back_as_it_came(
    public_data, tmp_path
):
    for path in (public_data / "traces" / "otlp").iterdir():
        store, text = Store(tmp_path / f"{path.stem}.db"), path.read_text()
        documents = list(map(json.loads, text.splitlines())) if path.suffix == ".jsonl" else json.loads(text)
        requests = list(map(wire.from_json, documents if isinstance(documents, list) else [documents]))
        ids = {id for request in requests for id in Receiver(store).take(request)}
        came = {(trace, span): data for one in reversed(requests) for trace, span, data in split_spans(one)}
        assert {(trace, span): data for trace, span, data in split_spans(build_request(store, ids))} == came
        for run in map(store.runs.get, ids):
            assert not run.gap and not run.task.startswith(("{", "[")), path.name


def test_a_stopped_run_comes_back_stopped(run, again):
    trace = run(
        lambda _: "Action: calculator[1+1]", '{"a": 1}', tools=["calculator"], limits={"model_calls": 1}
    )
    assert figures(again(trace.run.id).run) == figures(trace.run)


def test_branches_that_overtake_each_other_keep_their_own_results(run, again):
    turn = asyncio.Event()

    @add_tool
    async def read(page: int) -> str:
        """Reads a page."""
        if page == 2:
            turn.set()
            await asyncio.sleep(0.05)
        await turn.wait()
        return f"Page {page}."

    pages = iter((1, 2))
    script = cast(
        planner=plan(A="Read one.", B="Read another."),
        worker=lambda request: "Final Answer: Done." if results(request) else f"Action: read[{next(pages)}]",
        writer="Done.",
    )
    trace = run(script, strategy="plan-execute", tools=["read"])
    assert trace.run.tool_calls == 2
    assert outline(again(trace.run.id)) == outline(trace)
