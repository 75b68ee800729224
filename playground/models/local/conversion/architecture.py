"""Translates a model's config.json to the settings and the tensors that llama.cpp expects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gguf import GGUFWriter, RopeScalingType
from numpy.typing import NDArray

from playground.errors import UsageError

NAMES = {"llama": "llama", "mistral": "llama", "smollm3": "smollm3", "qwen2": "qwen2", "qwen3": "qwen3"}
"""The `model_type` in transformers, and the architecture's name in llama.cpp."""
EMBEDDINGS, OUTPUT = "model.embed_tokens.weight", "lm_head.weight"
MAX_LAYERS = 512
MAX_VOCABULARY = 2**21
# Dynamic scaling changes nothing within the model's own context length.
_ROPE_TYPES = ("default", "dynamic", "linear", "yarn", "llama3")
_CUSTOM_YARN = ("attention_factor", "mscale", "mscale_all_dim", "beta_fast", "beta_slow")


@dataclass(frozen=True)
class Slot:
    """A tensor's name in GGUF and its shape."""

    name: str
    shape: tuple[int, ...]
    interleaved: bool = False
    """Whether llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves."""


class Architecture:
    def __init__(self, config: dict[str, Any]) -> None:
        kind = config.get("model_type")
        if not isinstance(kind, str) or kind not in NAMES:
            raise UsageError(f"its architecture is {kind or 'not stated'}, not one of {', '.join(NAMES)}")
        self.name, self._config = NAMES[kind], config
        self.layers, self.width = (
            self._count("num_hidden_layers", most=MAX_LAYERS),
            self._count("hidden_size"),
        )
        self.vocabulary_size = self._count("vocab_size", most=MAX_VOCABULARY)
        self.feed_forward = self._count("intermediate_size")
        self.heads = self._count("num_attention_heads")
        self.key_heads = self._count("num_key_value_heads", self.heads)
        self.head_width = self._count("head_dim", 128 if kind == "qwen3" else self.width // self.heads)
        self.context = self._count("max_position_embeddings")
        if config.get("use_sliding_window", kind == "mistral"):
            # Within one window, attention over everything gives the same result.
            self.context = min(self.context, self._count("sliding_window", self.context))
        self.tied = bool(config.get("tie_word_embeddings", kind == "smollm3"))
        self._rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        self._rope_type = self._rope.get("rope_type") or self._rope.get("type") or "default"
        default_base = 2e6 if kind == "smollm3" else 1e4
        self._rope_base = float(self._rope.get("rope_theta") or config.get("rope_theta") or default_base)
        if feature := self._unsupported_feature():
            raise UsageError(f"it uses {feature}")

    def slots(self) -> dict[str, Slot]:
        """Returns every tensor of the model, by its name in transformers."""
        width, inner, config = self.width, self.feed_forward, self._config
        queries, keys = self.heads * self.head_width, self.key_heads * self.head_width
        interleaved = self.name in ("llama", "smollm3")
        attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
        input_bias = attention_bias or self.name == "qwen2"
        parts = [
            ("input_layernorm", Slot("attn_norm", (width,)), False),
            ("self_attn.q_proj", Slot("attn_q", (queries, width), interleaved), input_bias),
            ("self_attn.k_proj", Slot("attn_k", (keys, width), interleaved), input_bias),
            ("self_attn.v_proj", Slot("attn_v", (keys, width)), input_bias),
            ("self_attn.o_proj", Slot("attn_output", (width, queries)), attention_bias),
            ("post_attention_layernorm", Slot("ffn_norm", (width,)), False),
            ("mlp.gate_proj", Slot("ffn_gate", (inner, width)), mlp_bias),
            ("mlp.up_proj", Slot("ffn_up", (inner, width)), mlp_bias),
            ("mlp.down_proj", Slot("ffn_down", (width, inner)), mlp_bias),
        ]
        if self.name == "qwen3":
            parts += [
                (f"self_attn.{x}_norm", Slot(f"attn_{x}_norm", (self.head_width,)), False) for x in "qk"
            ]
        slots = {
            EMBEDDINGS: Slot("token_embd.weight", (self.vocabulary_size, width)),
            "model.norm.weight": Slot("output_norm.weight", (width,)),
        }
        if not self.tied:
            slots[OUTPUT] = Slot("output.weight", (self.vocabulary_size, width))
        for layer in range(self.layers):
            for part, slot, biased in parts:
                old, new = f"model.layers.{layer}.{part}", f"blk.{layer}.{slot.name}"
                slots[f"{old}.weight"] = Slot(f"{new}.weight", slot.shape, slot.interleaved)
                if biased:
                    slots[f"{old}.bias"] = Slot(f"{new}.bias", slot.shape[:1], slot.interleaved)
        return slots

    def write(self, writer: GGUFWriter) -> None:
        writer.add_block_count(self.layers)
        writer.add_context_length(self.context)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.feed_forward)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.key_heads)
        writer.add_key_length(self.head_width)
        writer.add_value_length(self.head_width)
        writer.add_vocab_size(self.vocabulary_size)
        writer.add_layer_norm_rms_eps(float(self._config.get("rms_norm_eps", 1e-6)))
        writer.add_rope_dimension_count(self.head_width)
        writer.add_rope_freq_base(self._rope_base)
        if self._rope_type in ("linear", "yarn"):
            writer.add_rope_scaling_type(RopeScalingType(self._rope_type))
            writer.add_rope_scaling_factor(float(self._rope["factor"]))
        if self._rope_type == "yarn":
            original = self._rope.get("original_max_position_embeddings") or self.context
            writer.add_rope_scaling_orig_ctx_len(int(original))

    def rope_factors(self) -> NDArray[np.float32] | None:
        """Returns what Llama 3.1 divides each rotary frequency by: 1 for short waves, more for long ones."""
        if self._rope_type != "llama3":
            return None
        rope, exponents = self._rope, np.arange(0, self.head_width, 2) / self.head_width
        turns = rope["original_max_position_embeddings"] / (2 * np.pi * self._rope_base**exponents)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)

    def _count(self, key: str, default: int | None = None, most: int = 2**31) -> int:
        value = self._config.get(key) or default
        if not isinstance(value, int) or not 1 <= value <= most:
            raise UsageError(f"config.json needs a whole number from 1 to {most:,} as {key}")
        return value

    def _unsupported_feature(self) -> str | None:
        """Names a setting that llama.cpp would ignore, and so give wrong results."""
        config, rope = self._config, self._rope
        usual = [int(layer % 4 != 3) for layer in range(self.layers)]
        features = {
            "weights that are already quantised": config.get("quantization_config"),
            f"the activation {config.get('hidden_act')}": config.get("hidden_act", "silu") != "silu",
            f"{self._rope_type} rope scaling": self._rope_type not in _ROPE_TYPES
            or (self._rope_type == "llama3" and self.name != "llama"),
            "its own YaRN settings": self._rope_type == "yarn" and any(map(rope.get, _CUSTOM_YARN)),
            "partial rotary embeddings": ((config | rope).get("partial_rotary_factor") or 1) != 1,
            "biases that its family does not have": self.name != "llama"
            and (config.get("mlp_bias") or (config.get("attention_bias") and self.name != "qwen2")),
            "its own choice of layers without positions": self.name == "smollm3"
            and (config.get("no_rope_layers") or usual)[: self.layers] != usual,
        }
        return next((feature for feature, used in features.items() if used), None)
