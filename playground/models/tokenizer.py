"""Turns text into token ids with a model's `tokenizer.json`."""

from pathlib import Path


class Tokenizer:
    """It neither pads nor truncates, whatever the file says."""

    def __init__(self, file: Path) -> None:
        import tokenizers

        self._loaded = tokenizers.Tokenizer.from_file(str(file))
        self._loaded.no_padding()
        self._loaded.no_truncation()
        added = self._loaded.get_added_tokens_decoder()
        self.special: list[str] = [token.content for token in added.values() if token.special]

    def ids(self, text: str, framed: bool = False) -> list[int]:
        """`framed` adds the marks that the model expects around a whole text."""
        return list(self._loaded.encode(text, add_special_tokens=framed).ids)
