"""How long it takes to align two runs of 2,000 steps, and to compare two texts of 5 MB.

python -m benchmarks.alignment
"""

import random
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from playground import add_tool
from playground.analysis.diff import steps
from playground.analysis.diff.text import changed_spans
from playground.models.scripted import ScriptedModel
from playground.runtime.model import Request
from playground.runtime.spec import Limits, RunSpec
from playground.service.playground import Playground
from playground.service.registry import TOOLS
from playground.ui.views.compare import compare_view
from storage.records import Trace

CALLS = 1000
"""Each model call is followed by a tool call, so there are twice as many steps."""
REPEATS = 5
WORDS = [f"{a}{b}{c}" for a in "bdfklmnprst" for b in "aeiou" for c in ("n", "rk", "st", "")]


def prose(seed: object, count: int) -> str:
    return " ".join(random.Random(str(seed)).choices(WORDS, k=count))


def record(playground: Playground, task: str, topics: list[str], memory: str = "full") -> Trace:
    pending, ticks = iter(topics), iter(range(len(topics)))

    def look(topic: str) -> str:
        """Its count keeps the loop guard from ending a run that repeats itself."""
        return f"{prose(topic, 30)} {next(ticks)}"

    async def script(request: Request) -> str:
        topic = next(pending)
        return f"Thought: {prose(topic, 15)}\nAction: look[{topic}]"

    add_tool(look)
    limits = Limits(model_calls=len(topics))
    spec = RunSpec(task=task, tools=("look",), memory=memory, budget=2000, limits=limits)
    trace = playground.store.trace(playground.wait(playground.start(spec, model=ScriptedModel(script))).id)
    assert len(trace.steps) == 2 * CALLS
    del TOOLS["look"]
    return trace


def seconds(work: Callable[..., object], *arguments: object) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return median(times)


def main() -> None:
    topics, others = ([prose((side, i), 3) for i in range(CALLS)] for side in "ab")
    edited = [topic for i, topic in enumerate(topics) if i % 50]
    for i in range(CALLS - len(edited)):
        edited.insert(50 * i + 25, others[i])
    print("| two runs of 2,000 steps | aligning | with loading and the page's view |\n|---|---|---|")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Playground(Path(folder))) as playground,
    ):
        base = record(playground, "Look.", topics)
        pairs = {
            "identical": [base, record(playground, "Look.", topics)],
            "20 calls added, 20 gone": [base, record(playground, "Look.", edited)],
            "full history and a window": [base, record(playground, "Look.", topics, "window")],
            "repetitive": [record(playground, "Look.", (topics[:n] * CALLS)[:CALLS]) for n in (1, 2)],
            "wholly different": [base, record(playground, "Search.", others)],
        }

        def view(traces: list[Trace]) -> None:
            compare_view([playground.store.trace(trace.run.id) for trace in traces])

        for name, traces in pairs.items():
            print(f"| {name} | {seconds(steps.align_steps, traces):.2f} s | {seconds(view, traces):.2f} s |")
    text = prose("a", 1_200_000)[:5_000_000]
    texts = {
        "50 words changed": "x".join(text[i : i + 99_999] for i in range(0, len(text), 100_000)),
        "wholly different": prose("b", 1_200_000)[:5_000_000],
    }
    print("\n| two texts of 5 MB | word differences |\n|---|---|")
    for name, other in texts.items():
        print(f"| {name} | {seconds(changed_spans, text, other):.2f} s |")


if __name__ == "__main__":
    main()
