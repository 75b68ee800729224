"""Scripted models, and other helpers that tests share."""

import inspect
import io
import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from playground.analysis.graph import graph_views, main_view_index
from playground.cli import main
from playground.models.scripted import ScriptedModel
from playground.service.warm_up import WarmUp
from storage.records import Message, ToolCall

ROOT = Path(__file__).resolve().parents[1]
APP = [sys.executable, str(ROOT / "app.py")]
PROCESSES = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
"""Starts processes that have imported tests/preload.py already, except on Windows, which cannot fork."""
PROCESSES.set_forkserver_preload(["tests.preload"])
AWKWARD = (
    "<plan>x</plan> <script>window.ran = 1</script> <img src=/loaded onerror='window.ran = 1'> ${7*6} {{x}} "
    "C:\\users $5 and $6 &amp; **b** 🎉 שלום\nsecond line"
)


class Script(ScriptedModel):
    """A model that is a function of the request, and keeps what it was asked and what it billed."""

    def __init__(self, function):
        self.requests, self.billed = [], []

        async def script(request):
            self.requests.append(request)
            reply = function(request)
            return await reply if inspect.isawaitable(reply) else reply

        super().__init__(script)

    async def reply(self, request, watch):
        reply = await super().reply(request, watch)
        self.billed.append(reply.usage)
        return reply


class SmallScript(Script):
    """Treated as a local model is: shown a worked example."""

    async def prepare(self, report):
        return replace(await super().prepare(report), small=True)


def results(request):
    return [message.content for message in request.messages if message.role == "tool"]


def task_of(request):
    return request.messages[1].content


def is_planner(request):
    return bool(request.sampling.shape and request.sampling.shape.schema)


def is_worker(request):
    return bool(request.sampling.stop)


def part_of(request):
    """What a request asks the model to be, going by the form that its reply must take."""
    shape = request.sampling.shape
    if is_planner(request) or request.tools or is_worker(request):
        return "planner" if is_planner(request) else "worker"
    forms = {
        "Entry A": "ranker",
        ":init": "formaliser",
        "|other)": "classifier",
        "Score:": "judge",
        "APPROVED": "reviewer",
        "```python": "coder",
        "assert ": "tester",
        "Answer:": "reasoner",
        "- [^": "proposer",
        "{1,280}": "teacher",
    }
    if request.messages[-1].content.endswith("Who should do it?"):
        return "picker"
    return next((part for mark, part in forms.items() if shape and mark in shape.regex), "writer")


def cast(**parts):
    """A script with a reply, or a function of the request, for each part. See `part_of`."""

    def script(request):
        reply = parts[part_of(request)]
        return reply(request) if callable(reply) else reply

    return script


def text_of(request):
    return "\n".join(message.content for message in request.messages)


def last_of(request):
    return request.messages[-1].content


def in_turn(*replies):
    """Replies by how often the model has spoken in this prompt. The last one repeats."""

    def script(request):
        spoken = sum(message.role == "assistant" for message in request.messages)
        return replies[min(spoken, len(replies) - 1)]

    return script


def calls(*pairs, text=""):
    made = (
        ToolCall(name, arguments if isinstance(arguments, str) else json.dumps(arguments), f"call{i}")
        for i, (name, arguments) in enumerate(pairs)
    )
    return Message("assistant", text, tuple(made))


def plan(**subtasks):
    """plan(A="Find x", B=("Use x", "A"))"""
    parts = {id: (value,) if isinstance(value, str) else value for id, value in subtasks.items()}
    return json.dumps(
        {"subtasks": [{"id": id, "task": task, "needs": needs} for id, (task, *needs) in parts.items()]}
    )


def steps_of(trace, kind):
    return [step for step in trace.steps if step.kind == kind]


def graphs(trace):
    return [sheet.draw() for sheet in graph_views(trace) if sheet.kind != "usage"]


def picture(trace):
    """The boxes of the picture that a run opens on, by id."""
    found = graph_views(trace)
    return {box.node.id: box for box in found[main_view_index(found)].draw().boxes}


def flags_of(trace):
    return [flag.kind for step in trace.steps for flag in step.flags]


def until(condition, seconds=60):
    """Wait for something to come about. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def script_file(folder, *rules):
    """Write (match, reply) or (match, reply, delay) rules, and return the model's name."""
    path = folder / "script.json"
    path.write_text(
        json.dumps([dict(zip(("match", "reply", "delay"), rule, strict=False)) for rule in rules])
    )
    return f"script:{path}"


class _PipeWriter(io.TextIOBase):
    def __init__(self, pipe):
        self.pipe = pipe

    def write(self, text):
        self.pipe.send(text)
        return len(text)


def _serve(flags, env, pipe):
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["agent-playground", "serve", "--port", "0", *flags]
    sys.stdout = _PipeWriter(pipe)
    WarmUp.chosen = lambda *_: None  # It would load the built-in model, on a computer that has it.
    main()


def _address_in(line):
    return re.search(r"http://\S+", line)[0].rstrip("/")


@contextmanager
def serving(home, *flags, **env):
    """The real server in its own process, on a free port. Yields the process, with its address as `url`.

    The process is forked, which saves the seconds that importing Gradio takes.
    """
    ours, theirs = PROCESSES.Pipe(duplex=False)
    env = os.environ | {"PLAYGROUND_HOME": str(home)} | env
    process = PROCESSES.Process(target=_serve, args=(flags, env, theirs))
    process.start()
    theirs.close()
    try:
        process.url = _address_in(ours.recv())
        yield process
    finally:
        process.kill()
        process.join()
        ours.close()


@contextmanager
def serving_command(command, home, cwd=None, **env):
    """Like `serving`, but runs a command, for tests of how the server starts and of what it prints."""
    process = subprocess.Popen(
        [*command, "serve", "--port", "0"],
        env=os.environ | {"PLAYGROUND_HOME": str(home)} | env,
        stdout=subprocess.PIPE,
        text=True,
        cwd=cwd,
    )
    try:
        process.url = _address_in(process.stdout.readline())
        yield process
    finally:
        process.kill()
        process.communicate()
