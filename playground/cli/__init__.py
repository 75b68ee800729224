"""The command line."""

from playground.cli.app import main

__all__ = ["main"]
