"""Converts a folder of safetensors, as transformers saves them, to one GGUF file for llama.cpp."""

MAX_JSON_BYTES = 100 * 10**6
SINGLE_FILE, INDEX = "model.safetensors", "model.safetensors.index.json"
SETTINGS_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
)
"""What a conversion reads beside the weights."""
