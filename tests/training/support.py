"""Runs to learn from, and a tiny model to train."""

import json
import re

import pytest

from playground.runtime.spec import RunSpec
from playground.training import process
from tests.support import Script, results, task_of

needs_extra = pytest.mark.skipif(not process.installed(), reason="the learn extra is not installed")
TEMPLATE = (
    "{% for m in messages %}"
    "{{ '<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def careful(request):
    if found := results(request):
        return f"Thought: I have it.\nFinal Answer: {found[-1]}"
    return "Thought: I multiply.\nAction: calculator[{} * {}]".format(*re.findall(r"\d+", task_of(request)))


def guessing(request):
    """Longer than `careful` for half of the tasks."""
    padding = " Let me think it over at length." * 4 * (int(re.findall(r"\d+", task_of(request))[0]) % 2)
    return f"Thought: I guess.{padding}\nFinal Answer: 7"


def product(playground, script, number, **settings):
    """A run of the task with this number. Returns its id."""
    task = {"task": f"What is {100 + number} times 3?", "expected": str((100 + number) * 3)}
    spec = RunSpec(**task | {"tools": ["calculator"]} | settings)
    return playground.wait(playground.start(spec, model=Script(script)), 120).id


def tiny_model(folder):
    """A Llama of random weights, which reads bytes, and " [" as one token."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM

    marks = ["<|im_start|>", "<|im_end|>"]
    vocabulary = [*marks, *sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġ["]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(vocabulary)}, [("Ġ", "[")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(marks)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(vocabulary), num_key_value_heads=1, initializer_range=0.2, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    about = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": marks[1], "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(about))
    return folder
