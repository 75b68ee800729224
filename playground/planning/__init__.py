"""Reads PDDL, runs a classical planner on it, and simulates plans. Only the worker needs the extra."""
