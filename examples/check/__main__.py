"""python -m examples.check [NAME...] [--home FOLDER]"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from examples.check.environments import EXAMPLES, guarded_command, install
from examples.check.scripted import MODEL, REFUNDED, REFUSED, TASK, ScriptedServer, scripted_model
from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from playground.service.playground import Playground
from storage.records import ModelDetail, ProgramExit, ToolDetail, Trace
from storage.runs import Query

MAX_SECONDS = 600
NOT_FOUND = "Order not found"
LOOK_UPS = [
    ("look_up_order", {"order": 12}, "Order 12: a desk lamp, paid 40 dollars, returned on 3 May."),
    ("look_up_order", {"order": 15}, "Order 15: a kettle, paid 25 dollars, not returned."),
]
REFUND = ("refund", {"order": 12, "dollars": 40}, "Refunded 40 dollars for order 12.")
TELEMETRY_OFF = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


@dataclass(frozen=True)
class Expected:
    model_calls: int = 3
    conversations: int = 1
    spans: tuple[str, ...] = ()
    """The names of its agents and nodes, if it has a traced.py."""


EXPECTED = {
    "openai_client": Expected(spans=("shop",)),
    "anthropic_client": Expected(),
    "openai_agents": Expected(4, 2),
    "langgraph": Expected(spans=("shop", "assistant", "tools")),
    "llamaindex": Expected(spans=("FunctionAgent", "shop", "call_tool")),
    "crewai": Expected(4, 2, ("shop", "Clerk", "Writer")),
    "haystack": Expected(),
    "vercel_ai": Expected(),
}


class Mismatch(Exception):
    """A run is not what the script must lead to."""


def compare(stage: str, **pairs: tuple[object, object]) -> None:
    wrong = [f"{what} {got!r}, not {wanted!r}" for what, (got, wanted) in pairs.items() if got != wanted]
    if wrong:
        raise Mismatch("\n  ".join(f"{stage}: {line}" for line in wrong))


def shop_calls(trace: Trace) -> list[tuple[str, object, str | None]]:
    calls = [
        (step.name, json.loads(step.detail.arguments), step.output and step.output.content)
        for step in trace.steps
        if isinstance(step.detail, ToolDetail) and step.name != "transfer_to_clerk"
    ]
    return sorted(calls, key=repr)


def printed(trace: Trace) -> str:
    """Returns the last line of the program's standard output, which shows what its client made of a reply."""
    output = trace.steps[-1].output
    return (output.content if output else "").partition(ProgramExit.STDERR)[0].rpartition("\n")[2]


class Check:
    """Runs one example in every way. Each method raises `Mismatch`."""

    def __init__(self, name: str, playground: Playground, model: ScriptedServer) -> None:
        self.name, self.expected, self.playground, self.model = name, EXPECTED[name], playground, model
        self.strategy = playground.agents.add(shlex.join([*guarded_command(name), "{task}"]), name).strategy

    def recorded(self) -> Trace:
        trace = self._ended("recorded", self._start())
        self._compare_whole("recorded", trace)
        return trace

    def replayed(self, source: Trace) -> None:
        trace = self._ended("replayed", self.playground.replay(source.run.id, confirmed=True))
        compare(
            "replayed",
            calls=(shop_calls(trace), shop_calls(source)),
            paid_calls=(len(self.billed), 0),
        )

    def forked(self, source: Trace) -> None:
        """The model must see the edited result, and so make no refund."""
        step = next(step for step in source.steps if step.name == "look_up_order")
        fork = self.playground.fork(source.run.id, step.number, Edit(output=NOT_FOUND), confirmed=True)
        trace = self._ended("forked", fork, REFUSED)
        compare(
            "forked",
            calls=(shop_calls(trace), [(*LOOK_UPS[0][:2], NOT_FOUND), LOOK_UPS[1]]),
            paid_calls=(len(self.billed), 1 + (self.name == "crewai")),
        )

    def redirected(self) -> None:
        """Under --model, each client's calls become Chat Completions."""
        run_id = self._start(model=f"vllm:{MODEL}", base_url=f"{self.model.url}/v1")
        self._compare_whole("on another model", self._ended("on another model", run_id))

    def trimmed(self, source: Trace) -> None:
        """With a budget just under the largest prompt, the memory must shorten that one."""
        sizes = [step.usage.input_tokens for step in source.steps if step.usage]
        trace = self._ended("with a memory", self._start(memory="window", budget=max(sizes) - 30))
        details = [step.detail for step in trace.steps if isinstance(step.detail, ModelDetail)]
        compare(
            "with a memory",
            left_out=(any(detail.sent != detail.offered for detail in details), True),
            smaller=(max(read for read, _ in self.billed) < max(sizes), True),
        )

    def traced(self, address: str) -> None:
        before = {found.id for found in self.playground.store.runs.find(Query())}
        command = [*guarded_command(self.name, "traced"), TASK]
        settings = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": address}
        ended = subprocess.run(
            command, env=settings, input="", capture_output=True, text=True, timeout=MAX_SECONDS
        )
        self._take_bill()
        if ended.returncode:
            raise Mismatch(f"traced: it ended with status {ended.returncode}:\n{ended.stderr[-2000:]}")
        new = [found.id for found in self.playground.store.runs.find(Query()) if found.id not in before]
        compare("traced", runs=(len(new), 1))
        trace = self._named("traced", new[0])
        self._compare_whole("traced", trace)
        compare(
            "traced",
            status=(trace.run.status, "finished"),
            answer=(trace.run.answer, REFUNDED),
            model=(trace.run.model, MODEL),
            spans=({step.name for step in trace.steps if step.kind == "span"}, set(self.expected.spans)),
        )

    def _start(self, **settings: object) -> str:
        return self.playground.start(RunSpec(task=TASK, strategy=self.strategy, **settings))

    def _take_bill(self) -> None:
        self.billed, self.model.billed = self.model.billed, []

    def _named(self, stage: str, run_id: str) -> Trace:
        self.playground.store.runs.update(run_id, name=f"The {self.name} example on a script, {stage}")
        return self.playground.store.trace(run_id)

    def _ended(self, stage: str, run_id: str, answer: str = REFUNDED) -> Trace:
        if self.playground.wait(run_id, MAX_SECONDS).live:
            self.playground.stop(run_id)
        run = self.playground.wait(run_id)
        self._take_bill()
        if run.status != "finished":
            raise Mismatch(f"{stage}: the run is {run.status}. {run.error}")
        trace = self._named(stage, run_id)
        flags = [flag.message for step in trace.steps for flag in step.flags if flag.kind != "edited"]
        compare(stage, answer=(run.answer, answer), printed=(printed(trace), answer), flags=(flags, []))
        return trace

    def _compare_whole(self, stage: str, trace: Trace) -> None:
        run = trace.run
        compare(
            stage,
            task=(run.task, TASK),
            model_calls=(run.model_calls, self.expected.model_calls),
            calls=(shop_calls(trace), [*LOOK_UPS, REFUND]),
            conversations=(len({entry.conversation for entry in trace.entries}), self.expected.conversations),
            tokens=((run.input_tokens, run.output_tokens), tuple(map(sum, zip(*self.billed, strict=True)))),
            missing=(run.gap, ""),
        )


def passes(name: str, playground: Playground, model: ScriptedServer, address: str) -> bool:
    check = Check(name, playground, model)
    try:
        source = check.recorded()
        check.replayed(source)
        check.forked(source)
        check.redirected()
        check.trimmed(source)
        if check.expected.spans:
            check.traced(address)
    except Mismatch as mismatch:
        print(f"{name}: FAILED\n  {mismatch}", flush=True)
        return False
    also = ", and traced" * bool(check.expected.spans)
    print(f"{name}: recorded, replayed, forked, run on another model and with a memory{also}", flush=True)
    return True


@contextmanager
def serving(home: Path) -> Iterator[str]:
    command = [sys.executable, EXAMPLES.parent / "app.py", "serve", "--port", "0"]
    settings = os.environ | {"PLAYGROUND_HOME": str(home)}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (address := re.search(r"http://[^\s/]+", server.stdout.readline())):
                sys.exit("The playground did not start.")
            yield address[0]
        finally:
            server.terminate()


def use_bare_environment(scratch: str, model: ScriptedServer) -> None:
    """Leaves the examples no key or setting of the user's, and points them at the script."""
    settings = TELEMETRY_OFF | {
        "HOME": scratch,
        "PATH": os.environ["PATH"],
        "MODEL": MODEL,
        "OPENAI_API_KEY": "none",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_BASE": f"{model.url}/v1",
        "ANTHROPIC_API_KEY": "none",
        "ANTHROPIC_BASE_URL": model.url,
    }
    os.environ.clear()
    os.environ.update(settings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.check")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(EXPECTED)} (default: all)")
    parser.add_argument("--home", type=Path, help="keep the runs in this data folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(EXPECTED):
        parser.error(f"there is no example {min(unknown)}")
    for name in (names := arguments.names or list(EXPECTED)):
        install(name)
    print("The frameworks and their instrumentation are real. The model is a script.", flush=True)
    with tempfile.TemporaryDirectory() as scratch, scripted_model() as model:
        home = (arguments.home or Path(scratch, "playground")).resolve()
        use_bare_environment(scratch, model)
        with chdir(scratch), serving(home) as address, closing(Playground(home)) as playground:
            passed = [passes(name, playground, model, address) for name in names]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
