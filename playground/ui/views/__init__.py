"""Builds the JSON that the page draws.

A view is a `TypedDict`: mypy checks it, and at run time it is a plain dict that costs nothing to build.
"""
