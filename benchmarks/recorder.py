"""The time that the recorder adds to the first token, beside the same calls made directly.

python -m benchmarks.recorder [--calls 1000] [--agents 20]
"""

import argparse
import asyncio
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from multiprocessing import Pipe, Process
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median, quantiles

from benchmarks import recorder_agent
from playground.recorder import server
from playground.recorder.apis import APIS, api_at
from playground.recorder.routes import VARIABLES
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from storage.records import Message, ToolCall, Usage

AROUND = 10
"""A figure at a call is the median over so many calls on each side of it."""
ALONE_SECONDS, TOGETHER_SECONDS = 0.005, 0.1
"""How long the model takes to its first token, and again to its last: for one agent, and for many."""
CALLS_TOGETHER = 50


def provide(seconds: float, port: Connection) -> None:
    """Serves a model that streams a sentence and a tool call. It does not decode what it is sent."""
    replies: set[asyncio.Task[None]] = set()

    async def reply(client: server.Client) -> None:
        api, number = api_at(client.method, client.target), int(server.header(client.headers, b"x-call"))
        assert api
        call = ToolCall(recorder_agent.TOOL, json.dumps({"page": number}), f"call_{number}")
        said = Message("assistant", recorder_agent.SAID, (call,))
        fields = {"model": "script", "stream_options": {"include_usage": True}}
        events = list(api.events(fields, api.response(fields, said, Usage(len(client.body) // 4, 20), False)))
        first = next(n for n, event in enumerate(events, 1) if said.content.encode() in event)
        await asyncio.sleep(seconds)
        response = server.Response().deliver_to(client)
        response.start(200, [(b"content-type", b"text/event-stream")])
        response.write(b"".join(events[:first]))
        await asyncio.sleep(seconds)
        response.write(b"".join(events[first:]))
        response.end()

    def handle(client: server.Client) -> None:
        replies.add(task := asyncio.create_task(reply(client)))
        task.add_done_callback(replies.discard)

    async def serve() -> None:
        async with server.serve(handle) as number:
            port.send(number)
            await asyncio.Event().wait()

    asyncio.run(serve())


@contextmanager
def provider(seconds: float) -> Iterator[str]:
    """Runs the model in a process of its own, points the variables at it, and yields its address."""
    ours, theirs = Pipe()
    (process := Process(target=provide, args=(seconds, theirs), daemon=True)).start()
    try:
        url = f"http://127.0.0.1:{ours.recv()}"
        os.environ.update({name: url for names in VARIABLES.values() for name in names})
        yield url
    finally:
        process.kill()
        process.join()


def measure(api: str, calls: int, agents: int, seconds: float) -> tuple[list[list[float]], float]:
    """Returns the milliseconds added to each call of each agent, and our processor time for a call."""
    with (
        provider(seconds) as url,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Playground(Path(folder))) as playground,
    ):
        line = shlex.join([sys.executable, "-S", recorder_agent.__file__, api, str(calls), url])
        spec = RunSpec(
            task="Read the book.", strategy=playground.agents.add(line, "reader", "stdout").strategy
        )
        used = time.process_time()
        runs = [playground.wait(id) for id in [playground.start(spec) for _ in range(agents)]]
        used = time.process_time() - used
    for run in runs:
        if (run.status, run.model_calls, run.tool_calls) != ("finished", calls, calls):
            sys.exit(
                f"A run is {run.status} with {run.model_calls} of {calls} model calls. {run.error or ''}"
            )
    added = [[(ours - direct) * 1000 for ours, direct in json.loads(run.answer or "")] for run in runs]
    return added, used / (calls * agents) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recorder")
    parser.add_argument("--calls", type=int, default=1000, help="of the one long conversation")
    parser.add_argument("--agents", type=int, default=20, help="that run at once")
    arguments = parser.parse_args()
    marks = [mark for mark in (10, 100) if mark < arguments.calls] + [arguments.calls]
    measure("chat", 2, 1, ALONE_SECONDS)  # Loads the libraries and the prices.
    print(f"| API | Agents | {' | '.join(f'At call {mark:,}' for mark in marks)}", end=" | ")
    print("Median | 95th percentile | Processor time a call |\n" + "|---" * (len(marks) + 5) + "|")
    rows = [(api, arguments.calls + AROUND, 1, ALONE_SECONDS) for api in APIS]
    rows.append(("chat", min(CALLS_TOGETHER, arguments.calls), arguments.agents, TOGETHER_SECONDS))
    for api, calls, agents, seconds in rows:
        added, used = measure(api, calls, agents, seconds)
        near = [[ms for one in added for ms in one[max(m - AROUND, 0) : m + AROUND]] for m in marks]
        every = [ms for one in added for ms in one]
        figures = [*(ms and median(ms) for ms in near), median(every), quantiles(every, n=20)[-1], used]
        cells = " | ".join("" if ms == [] else f"{ms:.1f} ms" for ms in figures)
        print(f"| {api} | {agents} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
