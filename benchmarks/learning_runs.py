"""Records the runs that `learn finetune` and `learn reward` use when given none. Needs the learn extra.

They are real runs: ReAct, the real calculator, and SmolLM2. Only the engine differs. Here PyTorch writes
many replies at once, from weights that are not quantised, and with no grammar.
"""

import argparse
import asyncio
import gzip
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from playground.analysis.attempts import Attempt, attempt_of
from playground.models.local.requests import turns
from playground.models.scripted import ScriptedModel
from playground.runtime.model import Report, Request
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from playground.training import data
from playground.training.neural.language_model import LanguageModel, Tree
from playground.training.neural.toolformer import Writer
from playground.training.texts import family_of
from playground.training.texts import tasks as word_problems
from storage.experiments import Task
from storage.records import ModelInfo, encode

SAMPLES = {"135M": 3, "360M": 1}
"""Samples of each task, by model. The smaller is mostly wrong, the larger mostly right; pairs need both."""
RUNS_AT_ONCE = 24
SHORT = {"limits": {"model_calls": 2}, "reply_tokens": 48}
"""Enough for one step. A run that goes on for longer has gone astray, and holds up its whole batch."""
GATHER_SECONDS = 0.3
FRESH_TASKS = 1
"""How many tasks of each pattern, with other numbers than the recorded runs', test against the base."""


class Batched(ScriptedModel):
    """A real model that answers requests in batches. It takes only token counting from ScriptedModel."""

    def __init__(self, base: str) -> None:
        super().__init__(self._ask)
        self.label = Path(base).name
        self._language = LanguageModel(base)
        self._writer, self._tree = Writer(self._language), Tree(self._language.model)
        self._random = torch.Generator().manual_seed(0)
        self._waiting: list[tuple[Request, asyncio.Future[str]]] = []

    async def prepare(self, report: Report) -> ModelInfo:
        return ModelInfo(small=True)

    async def _ask(self, request: Request) -> str:
        reply: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        count = len(self._waiting)
        await asyncio.sleep(GATHER_SECONDS)
        if not reply.done() and count == len(self._waiting):
            batch, self._waiting = self._waiting, []
            for (_, future), text in zip(batch, self._write([request for request, _ in batch]), strict=True):
                future.set_result(text)
        return await reply

    def _write(self, requests: list[Request]) -> list[str]:
        tokenizer, limits = self._language.tokenizer, requests[0].sampling
        chats = [turns(request.messages, ()) for request in requests]
        texts = [
            tokenizer.apply_chat_template(one, tokenize=False, add_generation_prompt=True) for one in chats
        ]
        starts = [tokenizer.encode(f"{text}Thought:", add_special_tokens=False) for text in texts]
        with torch.inference_mode():
            if not len(self._tree):
                self._tree.read([tokenizer.encode(texts[0].rpartition("<|im_start|>user")[0])])
            shared = len(self._tree)
            written = self._writer.continued(
                self._tree,
                starts,
                limits.max_tokens or 64,
                lambda text: text.count("\n") > 1,
                self._random,
                temperature=limits.temperature,
            )
            self._tree.cut_back(shared)
        return [f"Thought:{tokenizer.decode(tokens, skip_special_tokens=True)}".strip() for tokens in written]


def recorded(
    playground: Playground, model: Batched, tasks: Sequence[Task], samples: int
) -> Iterator[Attempt]:
    spec = data.SAMPLER | data.WORD_PROBLEM_SAMPLER | SHORT
    cells = [(task, seed) for task in tasks for seed in range(samples)]
    for first in range(0, len(cells), RUNS_AT_ONCE):
        wave = cells[first : first + RUNS_AT_ONCE]
        specs = [RunSpec.model_validate(spec | task.settings | {"seed": seed}) for task, seed in wave]
        for (task, seed), id in zip(wave, [playground.start(one, model=model) for one in specs], strict=True):
            attempt = attempt_of(playground.store.trace(playground.wait(id).id))
            yield replace(attempt, id=f"{model.label}/{task.id}/{seed}", family=family_of(task))
        print(f"{model.label}: {first + len(wave)} of {len(cells)}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=data.BUNDLED)
    out, tasks = parser.parse_args().out, word_problems(1, seed=0).tasks[::2]
    attempts: list[Attempt] = []
    with tempfile.TemporaryDirectory() as home, closing(Playground(Path(home))) as playground:
        for size, samples in SAMPLES.items():
            attempts += recorded(
                playground, Batched(f"HuggingFaceTB/SmolLM2-{size}-Instruct"), tasks, samples
            )
    fresh = tuple((family_of(task), task) for task in word_problems(FRESH_TASKS, seed=1).tasks)
    models = f"SmolLM2 {' and '.join(SAMPLES)}"
    about = f"Bundled runs: {len(attempts):,} real runs of {models} on generated word problems."
    pool = data.Pool(about, tuple(attempts), fresh, data.WORD_PROBLEM_SAMPLER)
    out.write_bytes(gzip.compress(encode(pool).encode(), mtime=0))


if __name__ == "__main__":
    main()
