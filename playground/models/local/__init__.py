"""Models that run on this computer, on llama.cpp."""
