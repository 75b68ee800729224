"""Converts a folder of safetensors, as transformers saves them, to one GGUF file for llama.cpp."""
