"""Tiny models of random weights, saved as transformers saves them, and a forward pass to check them by."""

import json

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CORPUS = [
    "The weather in Zürich isn't what they're used to: 12345 drops fell in 2024.",
    "def total(items):\n    return sum(items) + 1000\n\n\nprint(total([10, 200, 3000]))",
    "She'll say that the other one is there, and then that these are theirs. 東京 is far.",
]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 448,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": True,
}


def tokenizer(kind="smollm"):
    marks = ["<unk>", "<s>", "<|im_start|>", "<|im_end|>"]
    if kind == "sentencepiece":
        made = Tokenizer(models.BPE())
        made.pre_tokenizer = splitters.Metaspace()
        made.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=130, show_progress=False))
        learnt = json.loads(made.to_str())["model"]
        pieces = [*marks, *(f"<0x{byte:02X}>" for byte in range(256)), *sorted(learnt["vocab"])]
        vocabulary, merges = {piece: n for n, piece in enumerate(pieces)}, list(map(tuple, learnt["merges"]))
        made = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
        made.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        first = {
            "smollm": splitters.Digits(individual_digits=True),
            "llama3": splitters.Split(Regex(WORDS % r"\p{N}{1,3}"), "isolated"),
            "qwen": splitters.Split(Regex(WORDS % r"\p{N}"), "isolated"),
        }[kind]
        made = Tokenizer(models.BPE(ignore_merges=kind == "llama3"))
        # Trained without the rules, so that it has merges which only the right rules keep from applying.
        made.pre_tokenizer = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
        options = {"initial_alphabet": splitters.ByteLevel.alphabet(), "show_progress": False}
        made.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=340, special_tokens=marks, **options))
        last = splitters.ByteLevel(add_prefix_space=False, use_regex=kind == "smollm")
        made.pre_tokenizer, made.decoder = splitters.Sequence([first, last]), decoders.ByteLevel()
    made.add_special_tokens(marks)
    made.add_tokens([AddedToken("<tool_call>", normalized=False)])
    if kind in ("sentencepiece", "llama3"):
        made.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return made


def weights(config):
    """Returns tensors by name. Their values are exact in bfloat16 and float16 alike."""
    kind, width, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    layer = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
    attention = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
    for name, shape in attention.items():
        layer[f"self_attn.{name}_proj.weight"] = shape
        if config.get("attention_bias") or (kind == "qwen2" and name != "o"):
            layer[f"self_attn.{name}_proj.bias"] = shape[:1]
    for name, shape in {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}.items():
        layer[f"mlp.{name}_proj.weight"] = shape
        if config.get("mlp_bias"):
            layer[f"mlp.{name}_proj.bias"] = shape[:1]
    if kind == "qwen3":
        layer |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width), "model.norm.weight": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    return {
        name: (np.round(random.normal("norm" in name, 0.15, shape) * 128) / 128).astype(np.float32)
        for name, shape in shapes.items()
    }


def safetensors(tensors, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        stored = {"F32": values, "F16": values.astype("<f2"), "BF16": values.view("<u2")[..., 1::2]}[dtype]
        offsets = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += stored.tobytes()
    head = json.dumps(header).encode()
    return len(head).to_bytes(8, "little") + head + data


def model_files(words="smollm", dtype="F32", shards=1, **changes):
    """Returns the names and bytes of a model's files. `changes` are to its config.json."""
    config = CONFIG | changes
    settings = {"bos_token": "<s>", "eos_token": "<|im_end|>", "chat_template": TEMPLATE}
    files = {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": tokenizer(words).to_str().encode(),
        "tokenizer_config.json": json.dumps(settings).encode(),
    }
    tensors = weights(config)
    if shards == 1:
        return files | {"model.safetensors": safetensors(tensors, dtype)}
    places = {name: f"model-{n % shards + 1:05}-of-{shards:05}.safetensors" for n, name in enumerate(tensors)}
    for shard in set(places.values()):
        files[shard] = safetensors({name: tensors[name] for name in tensors if places[name] == shard}, dtype)
    index = {"metadata": {}, "weight_map": places}
    return files | {"model.safetensors.index.json": json.dumps(index).encode()}


def save(files, folder):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def _frequencies(config, head):
    """Returns the rotary frequencies, and the factor on their sines and cosines."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    base, kind = rope.get("rope_theta") or config["rope_theta"], rope.get("rope_type")
    plain = base ** -(np.arange(0, head, 2) / head)
    slowed, original = plain / rope.get("factor", 1), rope.get("original_max_position_embeddings")
    if kind == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((original * plain / (2 * np.pi) - low) / (high - low), 0, 1)
        return kept * plain + (1 - kept) * slowed, 1
    if kind == "yarn":
        low, high = (head * np.log(original / (turns * 2 * np.pi)) / (2 * np.log(base)) for turns in (32, 1))
        low, high = max(np.floor(low), 0), min(np.ceil(high), head - 1)
        kept = 1 - np.clip((np.arange(head // 2) - low) / (high - low), 0, 1)
        return kept * plain + (1 - kept) * slowed, 1 + 0.1 * np.log(rope["factor"])
    return slowed, 1


def next_log_probabilities(config, tokens):
    """Computes the model as transformers defines it, with none of the converter's code."""
    tensors, heads = weights(config), config["num_attention_heads"]
    head = config.get("head_dim", config["hidden_size"] // heads)
    frequencies, gain = _frequencies(config, head)
    angles = np.tile(np.outer(np.arange(len(tokens)), frequencies), 2)

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

    def norm(x, name):
        return (
            x / np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"]) * tensors[f"{name}.weight"]
        )

    def rotate(x):
        first, second = np.split(x, 2, -1)
        return gain * (x * np.cos(angles) + np.concatenate([-second, first], -1) * np.sin(angles))

    def log_softmax(x):
        return x - np.logaddexp.reduce(x, -1, keepdims=True)

    x = tensors["model.embed_tokens.weight"][tokens].astype(np.float64)
    for number in range(config["num_hidden_layers"]):
        at = f"model.layers.{number}."
        h = norm(x, at + "input_layernorm")
        q, k, v = (
            linear(h, f"{at}self_attn.{n}_proj").reshape(len(x), -1, head).swapaxes(0, 1) for n in "qkv"
        )
        if config["model_type"] == "qwen3":
            q, k = norm(q, at + "self_attn.q_norm"), norm(k, at + "self_attn.k_norm")
        if config["model_type"] != "smollm3" or number % 4 != 3:
            q, k = rotate(q), rotate(k)
        k, v = (np.repeat(one, heads // len(one), 0) for one in (k, v))
        scores = q @ k.swapaxes(1, 2) / np.sqrt(head) + np.triu(np.full((len(x), len(x)), -np.inf), 1)
        mixed = (np.exp(log_softmax(scores)) @ v).swapaxes(0, 1).reshape(len(x), -1)
        x = x + linear(mixed, at + "self_attn.o_proj")
        h = norm(x, at + "post_attention_layernorm")
        gate = linear(h, at + "mlp.gate_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(h, at + "mlp.up_proj"), at + "mlp.down_proj")
    output = tensors.get("lm_head.weight", tensors["model.embed_tokens.weight"])
    return log_softmax(norm(x[-1], "model.norm") @ output.T)
