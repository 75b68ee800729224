"""The order in which a plan can be carried out."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from storage.records import Node


def levels(nodes: Sequence[Node]) -> list[list[Node]]:
    """Group nodes so that each needs only those of earlier groups. A ValueError names what prevents it."""
    order = {node.id: i for i, node in enumerate(nodes)}
    for node in nodes:
        for need in node.needs:
            if need not in order:
                raise ValueError(f"{node.id!r} needs {need!r}, which is not in the plan")
    sorter = TopologicalSorter({node.id: node.needs for node in nodes})
    try:
        sorter.prepare()
    except CycleError as error:
        raise ValueError(
            f"these subtasks wait for each other in a cycle: {' → '.join(error.args[1])}"
        ) from None
    groups = []
    while ready := sorter.get_ready():
        groups.append([nodes[i] for i in sorted(order[name] for name in ready)])
        sorter.done(*ready)
    return groups
