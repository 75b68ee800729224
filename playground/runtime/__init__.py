"""Executes runs: model and tool calls, limits, recording and replay. Every strategy is built on it."""
