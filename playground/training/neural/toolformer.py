"""Toolformer from end to end: annotate texts with calls, train, and measure beside the base and a control."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from playground.errors import ToolError, UsageError
from playground.formatting import plural
from playground.jobs.worker_pipe import Send
from playground.parsing.numbers import plain_values
from playground.training import job_config, toolformer_calls
from playground.training.examples import Example
from playground.training.job_config import Toolformer, ToolformerConfig
from playground.training.neural.language_model import LanguageModel, Tree, fit, without_gradients
from playground.training.results import Progress, Result, compared
from playground.training.texts import Text
from playground.training.toolformer_calls import (
    APIS,
    ARROW,
    OPEN,
    WEIGHTS,
    AnnotatedText,
    Call,
    without_calls,
)
from storage.records import encode

MAX_CALL_LENGTH = 40
FAILED = "error"
ANNOTATED_AT_ONCE = 6
MIN_CHANCE = 0.05
"""Calls are sampled only where one is at least this likely. It is the paper's value."""
MAX_SAMPLED_CALL_LENGTH = 32
ANNOTATE, TRAIN, CONTROL = "Sampling and weighing calls", "Training", "Training the control"
MEASURE = {"after": "Measuring", "control": "Measuring the control", "before": "Measuring the base model"}
TEXTS_AT_ONCE = 16
ANSWER_TOKENS = 10
_NUMBER_ENDED = re.compile(r"\d(?:[^\d.,]|[.,]\D)")


class Writer:
    """Generates text with a language model, and runs the calls that it writes."""

    def __init__(self, language: LanguageModel) -> None:
        self._language = language
        self.encode, self.decode = language.encode, language.decode
        self.opening, *more = self.encode(OPEN)
        if more:
            raise UsageError(f"Toolformer needs a model whose tokenizer has {OPEN!r} as one token.")
        self.end: int = language.tokenizer.eos_token_id

    @property
    def model(self) -> Any:
        return self._language.model

    def tokens(self, text: str) -> list[int]:
        """Encodes a text as the start of a document, which is marked by the end token."""
        return [self.end, *self.encode(text)]

    def words(self, text: str) -> tuple[list[int], dict[int, int]]:
        """Returns the tokens and, by the index of each that starts with a space, the place of that space."""
        found = self._language.tokenizer(
            text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
        )
        starts = [start for start, _ in found["offset_mapping"]]
        return found["input_ids"], {index: at for index, at in enumerate(starts) if text[at : at + 1] == " "}

    def example(self, text: str, kept: Sequence[Call]) -> Example:
        """Returns the text with its calls, to train on. Results bear no loss, since the tool writes them."""
        pieces, done = [([self.end], False)], 0
        for call in kept:
            pieces.append((self.encode(text[done : call.at] + OPEN + call.call + ARROW), True))
            pieces.append((self.encode(f" {call.result}]"), False))
            done = call.at
        return Example.of([*pieces, ([*self.encode(text[done:]), self.end], True)])

    def continued(
        self,
        tree: Tree,
        starts: Sequence[list[int]],
        most: int,
        ends: Callable[[str], bool],
        random: torch.Generator | None = None,
        may_call: bool = True,
        temperature: float = 1.0,
    ) -> list[list[int]]:
        """Returns the tokens that follow each start: sampled, or with no `random` the likeliest."""
        written: list[list[int]] = [[] for _ in starts]
        going = list(range(len(starts)))
        while going:
            logits = tree.next_logits([starts[i] + written[i] for i in going])
            if not may_call:
                logits[:, self.opening] = -torch.inf
            picked = logits.argmax(-1) if random is None else _drawn(logits / temperature, random)
            for i, token in zip(going, picked.tolist(), strict=True):
                written[i].append(token)
            going = [
                i
                for i in going
                if len(written[i]) < most and written[i][-1] != self.end and not ends(self.decode(written[i]))
            ]
        return written

    def called(self, tree: Tree, starts: Sequence[list[int]]) -> list[list[int]]:
        """Returns, for starts that end in an opening bracket, the model's call and the tool's result."""
        written = self.continued(tree, starts, MAX_CALL_LENGTH, lambda text: ARROW in text or "]" in text)
        return [tokens + self.encode(f" {_result(self.decode(tokens))}]") for tokens in written]

    def complete(
        self,
        prompts: Sequence[str],
        most: int,
        ends: Callable[[str], bool],
        most_calls: int,
        tree: Tree | None = None,
    ) -> list[str]:
        """Continues each prompt, and stops at each call to run it."""
        tree, starts = tree or Tree(self.model), list(map(self.tokens, prompts))
        written: list[list[int]] = [[] for _ in prompts]
        going = list(range(len(prompts)))
        for left in range(most_calls, -1, -1):
            more = self.continued(
                tree,
                [starts[i] + written[i] for i in going],
                most,
                lambda text: text.endswith(OPEN) or ends(text),
                may_call=left > 0,
            )
            for i, tokens in zip(going, more, strict=True):
                written[i] += tokens
            going = [i for i in going if written[i][-1] == self.opening]
            for i, tokens in zip(
                going, self.called(tree, [starts[i] + written[i] for i in going]), strict=True
            ):
                written[i] += tokens
        return [self.decode(token for token in tokens if token != self.end) for tokens in written]


def _drawn(logits: Any, random: torch.Generator) -> Any:
    likely = logits.topk(min(20, logits.shape[-1]))
    return likely.indices.gather(1, torch.multinomial(likely.values.softmax(-1), 1, generator=random))[:, 0]


def _result(call: str) -> str:
    try:
        return toolformer_calls.execute(call.partition(ARROW)[0])
    except ToolError:
        return FAILED


@without_gradients
def annotate(writer: Writer, texts: Sequence[Text], settings: Toolformer) -> Iterator[AnnotatedText]:
    random = torch.Generator().manual_seed(settings.seed)
    trees = {name: Tree(writer.model) for name in APIS}
    for name, tree in trees.items():
        tree.read([writer.tokens(APIS[name].prompt("").rpartition(" ")[0])])
    for first in range(0, len(texts), ANNOTATED_AT_ONCE):
        some = texts[first : first + ANNOTATED_AT_ONCE]
        found: dict[str, list[Call]] = {one.text: [] for one in some}
        for name, tree in trees.items():
            size, suited = len(tree), [text for text in found if APIS[name].suits(text)]
            for text, at, call in _sample(writer, tree, name, suited, settings, random) if suited else ():
                found[text].append(toolformer_calls.tried(text, at, call))
            tree.cut_back(size)
        for one in some:
            yield AnnotatedText(one, weighed(writer, one.text, found[one.text]))


def _sample(
    writer: Writer, tree: Tree, name: str, texts: list[str], settings: Toolformer, random: torch.Generator
) -> list[tuple[str, int, str]]:
    prompts = [writer.tokens(APIS[name].prompt(text)) for text in texts]
    copies = [writer.words(f" {text}") for text in texts]
    paths = tree.read([prompt + tokens for prompt, (tokens, _) in zip(prompts, copies, strict=True)])
    places, starts = [], []
    for text, prompt, (tokens, spaces), path in zip(texts, prompts, copies, paths, strict=True):
        able = [index for index, at in spaces.items() if APIS[name].suits(text[:at])]
        chances = tree.logits([path[len(prompt) + i - 1] for i in able]).softmax(-1)[:, writer.opening]
        for chance, index in sorted(zip(chances.tolist(), able, strict=True))[-settings.places :]:
            if chance >= MIN_CHANCE:
                places += [(text, spaces[index] - 1)] * settings.samples
                starts += [prompt + tokens[:index] + writer.encode(OPEN + name)] * settings.samples
    written = writer.continued(
        tree, starts, MAX_SAMPLED_CALL_LENGTH, lambda text: "]" in text or "\n" in text, random
    )
    sampled = (name + writer.decode(tokens).split("]")[0].split("\n")[0].rstrip() for tokens in written)
    return list(dict.fromkeys((*place, call) for place, call in zip(places, sampled, strict=True)))


def weighed(writer: Writer, text: str, found: Sequence[Call]) -> tuple[Call, ...]:
    """Measures the loss that each call saves.

    As in the paper, the call goes ahead of the text, because the model cannot yet read one inside it.
    """
    tokens, spaces = writer.words(text)
    indexes = {at: index for index, at in spaces.items()}

    def after(prefix: str, at: int) -> Example:
        start = writer.tokens(prefix)
        following = range(indexes[at], min(indexes[at] + len(WEIGHTS), len(tokens)))
        return Example((*start, *tokens), tuple(len(start) + index for index in following))

    ran = [call for call in found if call.result is not None and call.at in indexes]
    examples = [
        after(prefix, call.at)
        for call in ran
        for prefix in ("", f"[{call.call}{ARROW}]\n", f"[{call.call}{ARROW} {call.result}]\n")
    ]
    losses = [one.tolist() for one in Tree(writer.model, growing=False).losses(examples)] if ran else []
    saved = {call: toolformer_calls.loss_saved(*losses[3 * i : 3 * i + 3]) for i, call in enumerate(ran)}
    return tuple(replace(call, saved=saved.get(call)) for call in found)


def train(config: ToolformerConfig, folder: Path, send: Send) -> Result:
    settings, language = config.settings, LanguageModel(config.settings.base, send)
    writer, progress = Writer(language), Progress(send, _stages(config))
    if not config.annotated:
        progress(ANNOTATE)
        for one in annotate(writer, config.train, settings):
            config = replace(config, annotated=(*config.annotated, one))
            progress(ANNOTATE, len(config.annotated) / len(config.train))
        (folder / job_config.FILE).write_text(encode(config), encoding="utf-8")
    send(calls=encode(config))
    kept = toolformer_calls.check_kept(config.annotated, settings.threshold)
    marks, perplexities = {}, {}

    def measure(name: str) -> None:
        marks[name], perplexities[name] = measured(
            writer, config.held_out, name == "after", lambda done: progress(MEASURE[name], done)
        )

    groups = [[writer.example(one.text.text, one.kept(settings.threshold))] for one in kept]
    fit(language, groups, settings, progress.steps(TRAIN, "with calls"))
    language.save_adapter(folder)
    measure("after")
    unaided = _perplexity(writer, config.held_out)
    language.drop_adapter()
    fit(
        language,
        [[writer.example(one.text.text, ())] for one in kept],
        settings,
        progress.steps(CONTROL, "control"),
    )
    measure("control")
    language.drop_adapter()
    measure("before")

    standings, gains = compared(dict(reversed(marks.items())))
    asked = [text for text in config.held_out if text.answer_at]
    return Result(
        {name: replace(one, perplexity=perplexities[name]) for name, one in standings.items()},
        gains,
        f"{plural(len(config.held_out), 'held-out text')}, of which {len(asked):,} have a number to predict",
        (
            f"{len(kept):,} of {plural(len(config.annotated), 'text')} kept a call and were trained on.",
            f"With its calls switched off, Toolformer's perplexity is {unaided:.2f}.",
        ),
        tuple(text.text[: text.answer_at] for text in asked[:4]),
    )


def load(config: ToolformerConfig, folder: Path, send: Send) -> Callable[[str], str]:
    language = LanguageModel(config.settings.base, send)
    language.load_adapter(folder)
    writer = Writer(language)

    @without_gradients
    def complete(prompt: str) -> str:
        return writer.complete([prompt], 40, lambda text: "\n" in text, most_calls=3)[0].rstrip()

    return complete


@without_gradients
def measured(
    writer: Writer, texts: Sequence[Text], with_calls: bool, report: Callable[[float], None]
) -> tuple[list[tuple[str, float]], float]:
    """Returns whether the model predicts each text's last number, and the texts' perplexity."""
    marks: list[tuple[str, float]] = []
    losses = []
    for first in range(0, len(texts), TEXTS_AT_ONCE):
        report(first / len(texts))
        some, tree = texts[first : first + TEXTS_AT_ONCE], Tree(writer.model)
        losses += _losses(writer, tree, some, with_calls)
        asked = [text for text in some if text.answer_at]
        prompts = [text.text[: text.answer_at] for text in asked]
        written = writer.complete(
            prompts, ANSWER_TOKENS, lambda text: bool(_NUMBER_ENDED.search(text)), int(with_calls), tree
        )
        for text, more in zip(asked, written, strict=True):
            marks.append((text.family, plain_values(without_calls(more))[:1] == [text.answer]))
    return marks, math.exp(sum(losses) / len(losses))


@without_gradients
def _perplexity(writer: Writer, texts: Sequence[Text]) -> float:
    batches = (texts[first : first + TEXTS_AT_ONCE] for first in range(0, len(texts), TEXTS_AT_ONCE))
    losses = [loss for some in batches for loss in _losses(writer, Tree(writer.model), some, False)]
    return math.exp(sum(losses) / len(losses))


def _losses(writer: Writer, tree: Tree, texts: Sequence[Text], with_calls: bool) -> list[float]:
    """Returns the losses of the texts' own tokens, which are the same tokens for every model.

    A call goes in where the model would first open one. It is written from the text before that place
    alone, so nothing of what is scored leaks into it.
    """
    plain = [writer.tokens(text.text) for text in texts]
    places = {}
    for i, path in enumerate(tree.read(plain) if with_calls else ()):
        if writer.opening in (likeliest := tree.logits(path[:-1]).argmax(-1).tolist()):
            places[i] = likeliest.index(writer.opening) + 1
    written = writer.called(tree, [[*plain[i][:place], writer.opening] for i, place in places.items()])
    made = {i: [writer.opening, *tokens] for i, tokens in zip(places, written, strict=True)}
    examples = [
        Example.of(
            [(tokens[:1], False), (tokens[1:place], True), (made.get(i, ()), False), (tokens[place:], True)]
        )
        for i, tokens in enumerate(plain)
        for place in [places.get(i, 1)]
    ]
    return list(torch.cat(tree.losses(examples, banned=writer.opening)).tolist())


def _stages(config: ToolformerConfig) -> dict[str, float]:
    """Estimates each stage's seconds on one core. Only their ratios count."""
    texts, held, settings = len(config.train), len(config.held_out), config.settings
    passes = min(0.65 * texts * settings.epochs, (settings.steps or math.inf) * settings.batch)
    return {
        ANNOTATE: 0 if config.annotated else texts * (1 + 0.2 * settings.samples * settings.places),
        TRAIN: passes * 0.6,
        MEASURE["after"]: held * 1.0,
        CONTROL: passes * 0.4,
        MEASURE["control"]: held * 0.35,
        MEASURE["before"]: held * 0.35,
    }
