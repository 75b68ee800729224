"""Converted models give, in llama.cpp, the tokens and the probabilities of their originals."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf import GGUFReader, TokenType, dequantize
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.errors import UsageError
from playground.models.local.conversion import convert as conversion
from playground.models.local.conversion.files import read_tensors
from playground.models.local.server import Server
from playground.models.local.weights import Weights, engine_missing
from tests.models.local import tiny

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512, "rope_theta": 900.0}
UNTIED = {"tie_word_embeddings": False}
FAMILIES = {
    "SmolLM2": {"dtype": "BF16"},
    "SmolLM3": {"model_type": "smollm3", "words": "llama3", "shards": 2, "pad_token_id": 0},
    "Llama 2": {"words": "sentencepiece", "dtype": "F16", "shards": 3} | UNTIED,
    "Llama 3": {"words": "llama3", "rope_scaling": LLAMA3_ROPE},
    "Llama with biases": {"attention_bias": True, "mlp_bias": True, "intermediate_size": 100},
    "Mistral": {"model_type": "mistral", "rope_scaling": {"rope_type": "linear", "factor": 4.0}} | UNTIED,
    "Qwen2": {"model_type": "qwen2", "words": "qwen", "dtype": "BF16"} | UNTIED,
    "Qwen3": {"model_type": "qwen3", "words": "qwen", "head_dim": 32, "rope_parameters": YARN},
}
TEXTS = [*tiny.CORPUS, "THEY'RE   there,\r\n\tso 1234567 é 🙂 isn't the other."]


def converted(folder, files, quantisation=None):
    conversion.convert(tiny.save(files, folder), folder / "out.gguf", lambda _: None, quantisation)
    return folder / "out.gguf"


@contextmanager
def served(file):
    server = Server(Weights(str(file)))
    try:
        yield server
    finally:
        server.close()


@pytest.mark.slow
@pytest.mark.skipif(bool(engine_missing()), reason="The engine is not installed")
@pytest.mark.parametrize("family", FAMILIES)
def test_the_engine_agrees_with_the_original(family, tmp_path):
    files = tiny.model_files(**FAMILIES[family])
    original = tiny.Tokenizer.from_str(files["tokenizer.json"].decode())
    tokens = original.encode(tiny.CORPUS[0] + tiny.CORPUS[1]).ids
    with served(converted(tmp_path, files, Type.F32)) as server:
        for text in [*TEXTS, "<|im_start|>user\nthe <tool_call>the<|im_end|>"]:
            found = server.ask("/tokenize", {"content": text, "add_special": True})["tokens"]
            assert found == original.encode(text).ids
        body = {"prompt": tokens, "n_predict": 1, "n_probs": 40, "grammar": 'root ::= "a"'}
        likeliest = server.ask("/completion", body)["completion_probabilities"][0]["top_logprobs"]
    expected = tiny.next_log_probabilities(json.loads(files["config.json"]), tokens)
    assert len(likeliest) == 40
    assert [one["logprob"] for one in likeliest] == pytest.approx(
        [expected[one["id"]] for one in likeliest], abs=0.03
    )


@pytest.mark.parametrize(("parameters", "kind", "error"), [(10**9, Type.Q8_0, 0.004), (1, Type.Q4_0, 0.08)])
def test_only_large_models_get_four_bits(parameters, kind, error, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "MIN_PARAMETERS_FOR_4_BITS", parameters)
    reader = GGUFReader(converted(tmp_path, tiny.model_files()))
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    assert tensors["token_embd.weight"].tensor_type == Type.Q8_0
    assert tensors["blk.0.attn_norm.weight"].tensor_type == Type.F32
    assert conversion.converted_bytes(tmp_path) == sum(tensor.n_bytes for tensor in reader.tensors)
    # Row 1 of a head in llama.cpp is the first row of the head's second half in transformers.
    row = dequantize(tensors["blk.2.attn_q.weight"].data, kind)[16 + 1]
    original = tiny.weights(tiny.CONFIG)["model.layers.2.self_attn.q_proj.weight"][16 + 8]
    assert np.abs(row - original).max() < error


def test_the_template_the_ends_of_a_reply_and_the_kinds_of_token_are_kept(tmp_path):
    extra = {"chat_template.jinja": "newer ü".encode(), "generation_config.json": b'{"eos_token_id": [0, 3]}'}
    fields = GGUFReader(converted(tmp_path, tiny.model_files() | extra)).fields
    value = {
        name.removeprefix("tokenizer.").removeprefix("ggml."): f.contents() for name, f in fields.items()
    }
    assert (value["chat_template"], value["eos_token_id"], value["eot_token_id"]) == ("newer ü", 3, 0)
    kinds = dict(zip(value["tokens"], value["token_type"], strict=True))
    assert kinds["<|im_end|>"] == TokenType.CONTROL and kinds["<tool_call>"] == TokenType.USER_DEFINED
    assert len(kinds) == tiny.CONFIG["vocab_size"] and not value["add_bos_token"]


@pytest.mark.parametrize("factor", [1, 2])
def test_a_tied_models_stored_output_layer_is_kept_only_if_it_differs(factor, tmp_path):
    tensors = tiny.weights(tiny.CONFIG)
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"] * factor
    file = converted(tmp_path, tiny.model_files() | {"model.safetensors": tiny.safetensors(tensors)})
    assert ("output.weight" in {tensor.name for tensor in GGUFReader(file).tensors}) == (factor != 1)


def changed(files, name, **changes):
    return files | {name: json.dumps(json.loads(files[name]) | changes).encode()}


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("config.json", {"model_type": "gemma3"}, "architecture is gemma3"),
        ("config.json", {"model_type": "qwen3_moe"}, "architecture is qwen3_moe"),
        ("config.json", {"hidden_size": "64"}, "hidden_size"),
        ("config.json", {"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ("config.json", {"quantization_config": {"bits": 4}}, "already quantised"),
        ("config.json", {"hidden_act": "gelu"}, "gelu"),
        ("config.json", {"rope_scaling": {"type": "longrope"}}, "longrope"),
        ("config.json", {"rope_scaling": {"rope_type": "llama3"}}, "malformed"),
        ("config.json", {"model_type": "smollm3", "no_rope_layers": [1, 0, 1, 0]}, "without positions"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Whitespace"}}, "splits text"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "Unigram"),
        ("tokenizer_config.json", {"eos_token": None}, "eos_token"),
    ],
)
def test_what_cannot_be_converted_is_refused_from_the_settings_alone(name, changes, cause, tmp_path):
    files = changed(tiny.model_files(), name, **changes)
    del files["model.safetensors"]
    with pytest.raises(UsageError, match=cause):
        conversion.converted_bytes(tiny.save(files, tmp_path))


def test_weights_that_do_not_fit_their_settings_are_refused(tmp_path):
    files, tensors = tiny.model_files(), tiny.weights(tiny.CONFIG)
    norm = tensors["model.norm.weight"]
    for cause, broken in {
        "lack lm_head.weight": changed(files, "config.json", **UNTIED),
        "but config.json says": changed(files, "config.json", intermediate_size=64),
        "damaged or incomplete": files | {"model.safetensors": files["model.safetensors"][:-1]},
        "score.weight": files | {"model.safetensors": tiny.safetensors(tensors | {"score.weight": norm})},
        "not finite": files
        | {"model.safetensors": tiny.safetensors(tensors | {"model.norm.weight": norm * np.nan})},
        "not valid JSON": files | {"config.json": b"{"},
    }.items():
        with pytest.raises(UsageError, match=cause):
            converted(tmp_path, broken)


SMALL_FILE = tiny.safetensors({"a": np.ones((2, 3), np.float32), "b": np.ones(4, np.float32)})


@settings(max_examples=300)
@given(st.integers(0, len(SMALL_FILE) - 1), st.sampled_from(b'0129-.e"[]{},\0\xff'))
def test_a_damaged_file_is_refused_or_can_be_read_whole(tmp_path, place, byte):
    (tmp_path / "model.safetensors").write_bytes(SMALL_FILE[:place] + bytes([byte]) + SMALL_FILE[place + 1 :])
    try:
        tensors = read_tensors(tmp_path)
    except UsageError:
        return
    assert all(tensor.rows(0, 100).shape == tensor.shape for tensor in tensors.values())
