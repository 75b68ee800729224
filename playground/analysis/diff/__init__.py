"""Compares runs: their steps, texts, graphs and totals."""
