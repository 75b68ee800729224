"""Translates a model's tokenizer and chat template to GGUF metadata."""

import re
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, TokenType

from playground.errors import UsageError
from playground.models.local.conversion import MAX_JSON_BYTES
from playground.models.local.conversion.files import read_json

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_PRE_TOKENIZERS = {
    ("GPT-2",): "gpt-2",
    ("each digit", "GPT-2"): "smollm",
    (_WORDS % r"\p{N}{1,3}",): "smaug-bpe",
    (_WORDS % r"\p{N}",): "qwen2",
}
"""The rules that split text into words, and llama.cpp's name for them. It knows them only by name."""


class Tokenizer:
    """A byte-level BPE tokenizer, or a SentencePiece one in the form that tokenizer.json gives it."""

    def __init__(self, folder: Path, vocabulary_size: int) -> None:
        self._spec = read_json(folder / "tokenizer.json")
        self._settings = read_json(folder / "tokenizer_config.json", required=False)
        self._config = read_json(folder / "config.json")
        self._generation = read_json(folder / "generation_config.json", required=False)
        self._size = vocabulary_size
        model = self._spec["model"]
        if model.get("type", "BPE") != "BPE":
            raise UsageError(f"its tokenizer is {model['type']}, not BPE")
        self._sentencepiece = bool(model.get("byte_fallback"))
        self._pre_tokenizer = "default" if self._sentencepiece else self._name_pre_tokenizer()
        self._merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
        self._added = {token["content"]: token for token in self._spec.get("added_tokens") or []}
        self._ids: dict[str, int] = model["vocab"] | {text: one["id"] for text, one in self._added.items()}
        self._template = self._read_template(folder)

    def write(self, writer: GGUFWriter) -> None:
        texts = {number: text for text, number in self._ids.items()}
        # A model often has more rows than its tokenizer has tokens.
        tokens = [texts.get(number, f"[PAD{number}]") for number in range(self._size)]
        writer.add_tokenizer_model("llama" if self._sentencepiece else "gpt2")
        writer.add_tokenizer_pre(self._pre_tokenizer)
        writer.add_token_list(tokens)
        writer.add_token_types([self._type(text) for text in tokens])
        if self._sentencepiece:
            # SentencePiece makes the piece with the highest score first, as BPE does its earliest merge.
            ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(self._merges)))}
            writer.add_token_scores([-float(ranks.get(text, len(self._merges))) for text in tokens])
            writer.add_add_space_prefix(self._prepends_space())
        else:
            writer.add_token_merges([" ".join(pair) for pair in self._merges])
        self._write_special_tokens(writer)
        if self._template:
            writer.add_chat_template(self._template)

    def _write_special_tokens(self, writer: GGUFWriter) -> None:
        ends = self._special_ids("eos")
        if not ends:
            raise UsageError("its files name no token that ends a reply (eos_token)")
        add_ends = writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id
        for add, number in zip(add_ends, ends, strict=False):
            add(number)
        starts = self._special_ids("bos")
        writer.add_bos_token_id((starts or ends)[0])
        if unknown := self._special_ids("unk"):
            writer.add_unk_token_id(unknown[0])
        templates = [step["single"] for step in self._steps("post_processor") if "single" in step]
        writer.add_add_bos_token(bool(starts) and any("SpecialToken" in one[0] for one in templates))
        writer.add_add_eos_token(False)

    def _special_ids(self, role: str) -> list[int]:
        named = self._settings.get(f"{role}_token")
        found = [self._ids.get(named["content"] if isinstance(named, dict) else named or "")]
        for config in (self._generation, self._config):
            stated = config.get(f"{role}_token_id")
            found += stated if isinstance(stated, list) else [stated]
        return list(dict.fromkeys(one for one in found if isinstance(one, int) and 0 <= one < self._size))

    def _type(self, text: str) -> TokenType:
        if text not in self._ids:
            return TokenType.UNUSED
        if self._sentencepiece and text == self._spec["model"].get("unk_token"):
            return TokenType.UNKNOWN
        if self._sentencepiece and re.fullmatch("<0x[0-9A-F]{2}>", text):
            return TokenType.BYTE
        if text in self._added:
            # llama.cpp leaves control tokens out of a reply. Tags such as <tool_call> must stay in it.
            # Fine-tuned models often add marks such as <|im_start|> without calling them special.
            control = self._added[text].get("special") or (text.startswith("<|") and text.endswith("|>"))
            return TokenType.CONTROL if control else TokenType.USER_DEFINED
        return TokenType.NORMAL

    def _steps(self, stage: str) -> list[dict[str, Any]]:
        step = self._spec.get(stage) or {}
        return list(step.get("normalizers") or step.get("pretokenizers") or step.get("processors") or [step])

    def _prepends_space(self) -> bool:
        return any(
            step.get("type") == "Prepend"
            or (step.get("type") == "Metaspace" and step.get("prepend_scheme") != "never")
            for step in self._steps("normalizer") + self._steps("pre_tokenizer")
        )

    def _name_pre_tokenizer(self) -> str:
        rules = []
        for step in self._steps("pre_tokenizer"):
            match step:
                case {"type": "ByteLevel", "add_prefix_space": False}:
                    rules += ["GPT-2"] if step.get("use_regex", True) else []
                case {"type": "Digits", "individual_digits": True}:
                    rules.append("each digit")
                case {"type": "Split", "pattern": {"Regex": pattern}}:
                    rules.append(pattern)
                case _:
                    rules.append("unknown")
        name = _PRE_TOKENIZERS.get(tuple(rules))
        if not name:
            raise UsageError("its tokenizer splits text unlike those of Llama, SmolLM and Qwen")
        # Llama 3 has the same rules, but takes a word that is in the vocabulary whole.
        return "llama-bpe" if name == "smaug-bpe" and self._spec["model"].get("ignore_merges") else name

    def _read_template(self, folder: Path) -> str | None:
        if (file := folder / "chat_template.jinja").is_file():
            with file.open(encoding="utf-8") as stream:
                return stream.read(MAX_JSON_BYTES)
        settings = read_json(folder / "chat_template.json", required=False) or self._settings
        template = settings.get("chat_template")
        if isinstance(template, list):
            template = {one["name"]: one["template"] for one in template}.get("default")
        return template if isinstance(template, str) else None
