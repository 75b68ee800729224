"""Analyses of stored runs. None of them calls a model or writes anything."""
