"""What a reply, a run and Stop are like through every API. Faults and keys have their own files."""

import asyncio
import json
import threading

import pytest

from playground.analysis import contents
from playground.errors import ToolError
from playground.models.catalog import raw_request
from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from storage.records import Message, Shape
from tests.loopback import DROP, HANG, Response, error, stream
from tests.models.openai.support import KEY, TOOLS, Call, isolated, request  # noqa: F401

PICTURE = Message("user", "What is this?", image="data:image/png;base64,iVBORw0KGgo=")


def test_text_is_shown_before_the_reply_ends(api):
    shown = threading.Event()

    def parts():
        yield from api.begun("87")
        yield from api.ending("end_turn" if shown.wait(5) else "max_tokens")

    watch = Call()
    watch.delta = lambda _: shown.set()
    with api.server(Response(parts())) as server:
        reply = api.using(server.url, lambda model: model.reply(request(), watch))
    assert (reply.text, reply.cut_off) == ("87", False)


@pytest.mark.parametrize("before_headers", [False, True])
def test_cancelling_closes_the_connection_at_once(api, before_headers):
    async def work(model):
        watch = Call()
        task = asyncio.create_task(model.reply(request(), watch))
        async with asyncio.timeout(5):
            while not (server.requests if before_headers else watch.deltas):
                await asyncio.sleep(0.002)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        # Still inside the model's life, so that its own close cannot be what hung up.
        return await asyncio.to_thread(server.hung_up.wait, 2)

    with api.server(HANG if before_headers else stream(*api.begun("Let me"), HANG)) as server:
        assert api.using(server.url, work)


def test_parallel_calls_arrive_whole_and_in_order(api):
    calls = [("search", {"query": "café"}), ("calculator", {"expression": "1+1"})]
    reply = api.ask(api.says("Looking.", calls), request(tools=TOOLS))[0].reply
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == calls
    assert reply.text == "Looking." and len({call.id for call in reply.calls}) == 2


@pytest.mark.parametrize(
    ("reason", "cut_off", "flags"),
    [
        ("stop_sequence", False, []),
        ("max_tokens", True, []),
        ("refusal", True, ["filtered"]),
        ("schema_enforcement_failed", True, ["cut-off"]),
    ],
)
def test_the_finish_reason_says_whether_a_reply_is_whole(api, reason, cut_off, flags):
    made, _ = api.ask(stream(*api.begun("8"), *api.ending(reason)))
    assert (made.reply.cut_off, made.kinds) == (cut_off, flags)


def test_a_reply_that_is_whole_before_the_connection_drops_is_not_paid_for_twice(api):
    made, server = api.ask(stream(*api.begun("87"), api.ending("end_turn")[0], DROP))
    assert (made.reply.text, len(server.requests)) == ("87", 1)


def test_the_stored_wire_rebuilds_the_request_with_its_image_stop_limit_and_shape(api):
    shape = Shape({"type": "object", "properties": {"verdict": {"type": "string"}}})
    asked = request(PICTURE, tools=TOOLS, stop=("\nObservation",), max_tokens=77, shape=shape)
    made, server = api.ask("87", asked)
    assert server.bodies == [raw_request(made.wires[0], asked)]
    sent = json.dumps(server.bodies)
    assert all(part in sent for part in ("iVBORw0KGgo=", "Observation", "77", "verdict", "Finds documents."))


def test_a_refused_image_is_the_tools_error_and_not_the_runs(api):
    with pytest.raises(ToolError, match="did not take the image"):
        api.ask(error(400, "Could not process image"), request(PICTURE))


def test_a_run_replays_forks_and_shows_the_requests_that_it_sent(api, playground):
    def reply(body):
        last = json.dumps(body["messages"][-1])
        answer = next((number for number in ("87", "99") if number in last), None)
        return answer or api.says("Adding.", [("calculator", {"expression": "12*7+3"})])

    with api.server(reply) as server:
        settings = {"model": f"{api.prefix}:tiny", "base_url": server.url, "strategy": "function-calling"}
        live = playground.wait(playground.start(RunSpec(task="12*7+3?", **settings), KEY), 60)
        replayed = playground.wait(playground.replay(live.id), 60)
        forked = playground.wait(playground.fork(live.id, 2, Edit(output="99")), 60)
    assert (live.answer, replayed.answer, forked.answer, len(server.requests)) == ("87", "87", "99", 3)
    trace = playground.store.trace(live.id)
    last = trace.steps[-1].detail
    entries = [entry for entry in trace.entries if entry.conversation == last.conversation]
    rebuilt = contents.rebuild_request(last, entries[:-1], trace.toolsets[last.toolset])
    assert raw_request(last.wire, rebuilt) == server.bodies[1]
