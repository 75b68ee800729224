"""Run, inspect and compare LLM agents. docs/guides/extending.md shows these names in use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playground.runtime.context import Context
    from playground.runtime.spec import RunSpec
    from playground.service.api import add_strategy, add_tool, run
    from storage.pictures import Card, Edge, Post, Score
    from storage.records import Node, Plan, ToolCall

__all__ = [
    "Card",
    "Context",
    "Edge",
    "Node",
    "Plan",
    "Post",
    "RunSpec",
    "Score",
    "ToolCall",
    "add_strategy",
    "add_tool",
    "run",
]
_HOMES = {
    "Context": "playground.runtime.context",
    "RunSpec": "playground.runtime.spec",
    **dict.fromkeys(("add_strategy", "add_tool", "run"), "playground.service.api"),
    **dict.fromkeys(("Node", "Plan", "ToolCall"), "storage.records"),
    **dict.fromkeys(("Card", "Edge", "Post", "Score"), "storage.pictures"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that importing one layer does not load them all."""
    if name not in __all__:
        raise AttributeError(f"module 'playground' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
