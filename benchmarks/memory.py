"""Whether a model can still answer from an early page of a long history, under each memory.

    python -m benchmarks.memory --home FOLDER

The benchmark turns the pages, and the model takes over after the last. Run it again with the same
folder to go on where it stopped.
"""

import argparse
import json
import sys
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean

from playground.models.local.engine import Engine
from playground.models.local.model import LocalModel
from playground.runtime.context import Context
from playground.runtime.model import Reply, Request, Watch
from playground.runtime.spec import BUILT_IN_MODEL, RunSpec
from playground.service.playground import Playground
from playground.service.registry import MEMORIES, STRATEGIES, Method
from playground.strategies import react
from storage.records import Message

LOGBOOK = json.loads((Path(__file__).parent / "tasks" / "logbook.json").read_bytes())
BUDGETS = (400,)
MAX_ACTIONS = 2
"""Only `paging` has tools to act with."""


@dataclass(frozen=True)
class Result:
    task: str
    memory: str
    budget: int | None
    run: str
    answer: str | None
    right: bool
    answering_tokens: int
    all_tokens: int


class CachingModel(LocalModel):
    """Caches replies.

    At temperature 0 a request has one, and `priority` rates the same pages in every run.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(BUILT_IN_MODEL.removeprefix("local:"), engine)
        self._replies: dict[tuple[Message, ...], Reply] = {}

    async def reply(self, request: Request, watch: Watch) -> Reply:
        if request.messages not in self._replies:
            self._replies[request.messages] = await super().reply(request, watch)
        return self._replies[request.messages]


async def after_the_logbook(ctx: Context, task: str, options: react.ReActOptions) -> str:
    """ReAct, from a history in which every page has been read."""
    chat = react.begin(ctx, task, options)
    for number, page in enumerate(LOGBOOK["pages"], 1):
        chat.add(Message("assistant", f"Action: logbook[{number}]"))
        chat.add(Message("tool", page, tool="logbook"))
    return await react.run_loop(ctx, chat, task, options, MAX_ACTIONS)


def attempt(playground: Playground, model: LocalModel, spec: RunSpec) -> Result:
    run = playground.wait(playground.start(spec, model=model))
    if not run.output_tokens:
        sys.exit(f"The model never replied, so there is nothing to measure. {run.error}")
    steps = playground.store.trace(run.id).steps
    answering = sum(step.usage.input_tokens for step in steps if step.usage and step.name == "agent")
    return Result(
        spec.task,
        spec.memory,
        spec.budget,
        run.id,
        run.answer,
        bool(run.correct),
        answering,
        run.input_tokens,
    )


def report(results: list[Result]) -> None:
    print("| Memory | Budget | Right | Prompt tokens to answer | With the memory's own calls |")
    print("|---" * 5 + "|")
    for memory, budget in dict.fromkeys((result.memory, result.budget) for result in results):
        own = [result for result in results if (result.memory, result.budget) == (memory, budget)]
        print(
            f"| `{memory}` | {budget or 'none'} | {sum(result.right for result in own)}/{len(own)} "
            f"| {mean(result.answering_tokens for result in own):,.0f} "
            f"| {mean(result.all_tokens for result in own):,.0f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--home", type=Path, required=True, help="where runs and results are kept")
    parser.add_argument("--memory", default=",".join(MEMORIES), help="only these, with commas between")
    parser.add_argument("--first", type=int, help="only the first so many questions")
    arguments = parser.parse_args()

    STRATEGIES.add(method := Method(after_the_logbook, "After the logbook"))
    settings = [
        (name, budget)
        for name in arguments.memory.split(",")
        for budget in ([None] if name == "full" else BUDGETS)
    ]
    arguments.home.mkdir(parents=True, exist_ok=True)
    log = arguments.home / "memory.jsonl"
    log.touch()
    earlier = (Result(**json.loads(line)) for line in log.read_text().splitlines())
    done = {(result.task, result.memory, result.budget): result for result in earlier}
    results = []
    with closing(Playground(arguments.home)) as playground:
        model = CachingModel(playground.engine)
        for question in LOGBOOK["questions"][: arguments.first]:
            for memory, budget in settings:
                if not (result := done.get((question["task"], memory, budget))):
                    spec = RunSpec(**question, strategy=method.name, tools=(), memory=memory, budget=budget)
                    result = attempt(playground, model, spec)
                    with log.open("a") as file:
                        print(json.dumps(asdict(result)), file=file)
                print(result, file=sys.stderr)
                results.append(result)
    report(results)


if __name__ == "__main__":
    main()
