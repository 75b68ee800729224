"""Loads, trains and saves a language model. A batch is read as one tree of tokens.

Prompts here are mostly shared: instructions, worked examples, the earlier turns of a run. Each token
attends to its ancestors alone, at its own depth, so the results are those of reading each sequence by
itself, gradients included. There is no padding.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from os.path import commonprefix
from pathlib import Path
from random import Random
from typing import Any, TypeVar, cast

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DynamicCache,
    get_linear_schedule_with_warmup,
)

from playground.errors import UsageError
from playground.jobs.worker_pipe import Send
from playground.models.local.conversion import SETTINGS_FILES
from playground.training import base_model
from playground.training.examples import Example
from playground.training.job_config import AdapterSettings

Tokens = Sequence[int]
F = TypeVar("F", bound=Callable[..., Any])
ADAPTER = "adapter"
LOADING = "Loading the base model"
MAX_TREE_TOKENS = 1500
"""About 3 GB of activations in a model of 135M. A larger batch is read in parts."""


def without_gradients(function: F) -> F:
    """PyTorch's decorator, with a type that mypy has even where PyTorch is not installed."""
    return cast(F, torch.inference_mode()(function))


class Tree:
    def __init__(self, model: Any, growing: bool = True) -> None:
        """A tree that is not `growing` keeps no cache, and can be read only once."""
        self._body, self._head = model.get_decoder(), model.get_output_embeddings()
        self._cache = DynamicCache() if growing else None
        self._nodes: dict[tuple[int, int], int] = {}
        """Each node's number, by its parent and token, in the order of the cache."""
        self._states = torch.empty(0, model.config.hidden_size)

    def __len__(self) -> int:
        return len(self._nodes)

    def read(self, sequences: Sequence[Tokens]) -> list[list[int]]:
        """Returns the node of each token, and runs the model on the nodes that are new."""
        tokens: list[int] = []
        old, paths, depths, added = len(self), [], [], []
        for sequence in sequences:
            before, node, path = len(self), -1, []
            for depth, token in enumerate(sequence):
                node = self._nodes.setdefault((node, token), len(self._nodes))
                path.append(node)
                if node == old + len(tokens):
                    tokens.append(token)
                    depths.append(depth)
            paths.append(path)
            added.append(len(self) - before)
        if tokens:
            mask = torch.full((len(tokens), len(self)), -torch.inf)
            for path, count in zip(paths, added, strict=True):
                nodes, known = torch.tensor(path), len(path) - count
                ahead = torch.full((count, len(path)), -torch.inf).triu(known + 1)
                mask[nodes[known:, None] - old, nodes] = ahead
            states = self._body(
                input_ids=torch.tensor([tokens]),
                position_ids=torch.tensor([depths]),
                attention_mask=mask[None, None],
                cache=self._cache,
                use_cache=self._cache is not None,
            ).last_hidden_state[0]
            self._states = torch.cat([self._states, states])
        return paths

    def cut_back(self, size: int) -> None:
        """Forgets all but the first `size` nodes."""
        if self._cache is not None and size < len(self):
            self._cache.crop(size - len(self))
            self._nodes = {key: node for key, node in self._nodes.items() if node < size}
            self._states = self._states[:size]

    def logits(self, nodes: Sequence[int]) -> Any:
        """Returns the logits of the token after each node."""
        return self._head(self._states[list(nodes)])

    def next_logits(self, sequences: Sequence[Tokens]) -> Any:
        return self.logits([path[-1] for path in self.read(sequences)])

    def losses(
        self, examples: Sequence[tuple[Tokens, Sequence[int]]], banned: int | None = None
    ) -> list[Any]:
        """For each sequence, the cross-entropy of its tokens at the given indexes."""
        paths = self.read([tokens[: max(scored)] for tokens, scored in examples])
        nodes = [path[i - 1] for path, (_, scored) in zip(paths, examples, strict=True) for i in scored]
        logits = self.logits(nodes)
        if banned is not None:
            logits[:, banned] = -torch.inf
        wanted = torch.tensor([tokens[i] for tokens, scored in examples for i in scored])
        losses = torch.nn.functional.cross_entropy(logits, wanted, reduction="none")
        return list(losses.split([len(scored) for _, scored in examples]))


class LanguageModel:
    def __init__(self, base: str, send: Send = lambda **_: None) -> None:
        """`send` is told the size and the progress of a download."""
        self.folder = base_model.fetch(
            base, lambda stage, share: send(progress={"stage": stage, "share": share})
        )
        send(progress={"stage": LOADING, "share": None})
        self.tokenizer = AutoTokenizer.from_pretrained(self.folder)
        self.model: Any = AutoModelForCausalLM.from_pretrained(
            self.folder, dtype=torch.float32, use_safetensors=True, attn_implementation="sdpa"
        ).eval()

    def encode(self, text: str) -> list[int]:
        """Encodes plain text, in which a control token is spelt out."""
        return list(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    def decode(self, tokens: Iterable[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def add_adapter(self, rank: int, seed: int) -> None:
        torch.manual_seed(seed)
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        self.model = get_peft_model(self.model, config)

    def drop_adapter(self) -> None:
        self.model = self.model.unload()

    def load_adapter(self, folder: Path) -> None:
        if not (folder / ADAPTER / "adapter_model.safetensors").is_file():  # peft would try a pickle next.
            raise UsageError(f"{folder} has lost its adapter. Train the model again.")
        self.model = PeftModel.from_pretrained(self.model, folder / ADAPTER).merge_and_unload()

    def save_adapter(self, folder: Path) -> None:
        self.model.save_pretrained(folder / ADAPTER, save_embedding_layers=False)
        (folder / ADAPTER / "README.md").unlink(missing_ok=True)

    def save_merged(self, folder: Path) -> None:
        """Saves the model for the local engine, with the base's own tokenizer and configuration files."""
        self.model.merge_and_unload().to(torch.bfloat16).save_pretrained(folder)
        for file in filter(Path.exists, map(self.folder.joinpath, SETTINGS_FILES)):
            shutil.copyfile(file, folder / file.name)


def fit(
    language: LanguageModel,
    groups: Sequence[Sequence[Example]],
    settings: AdapterSettings,
    on_step: Callable[[float, float], None],
) -> None:
    """Trains a new adapter. A group of examples stays in one batch.

    `on_step` gets the share done and the loss.
    """
    language.add_adapter(settings.rank, settings.seed)
    model, random = language.model, Random(settings.seed)
    if any(len(example.tokens) > MAX_TREE_TOKENS for group in groups for example in group):
        model.gradient_checkpointing_enable({"use_reentrant": False})
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, settings.learning_rate, weight_decay=0.0, fused=True)
    order = [group for _ in range(settings.epochs) for group in random.sample(groups, len(groups))]
    steps = min(ceil(len(order) / settings.batch), settings.steps or len(order))
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
    model.train()
    for step in range(steps):
        batch = [one for group in order[step * settings.batch :][: settings.batch] for one in group]
        total = 0.0
        for loss in shares_of_loss(model, batch):
            loss.backward()
            total += loss.item()
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise UsageError("The training diverged. Lower the learning rate.")
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        on_step((step + 1) / steps, total)
    model.eval()


def shares_of_loss(model: Any, batch: Sequence[Example]) -> Iterator[Any]:
    """Yields the loss of each part of a batch. They add up to the mean loss of its scored tokens."""
    count = sum(len(example.scored) for example in batch)
    for part in _parts(batch):
        yield torch.cat(Tree(model, growing=False).losses(part)).sum() / count


def _parts(batch: Sequence[Example]) -> Iterator[list[Example]]:
    part: list[Example] = []
    size = 0
    for example in sorted(batch):
        shared = len(commonprefix([part[-1].tokens, example.tokens])) if part else 0  # noqa: RUF071
        if part and size + len(example.tokens) - shared > max(MAX_TREE_TOKENS, 1.5 * len(example.tokens)):
            yield part
            part, size, shared = [], 0, 0
        part.append(example)
        size += len(example.tokens) - shared
    yield part
