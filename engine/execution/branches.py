"""The branches and loop bodies that a run never entered, and subgraphs that it cannot enter."""

from __future__ import annotations

from ..onnx.graph import Graph, Node

_MOST_NAMED = 20


class Branches:
    """The graphs that a run has entered, and so the ones that it has not."""

    def __init__(self, main: Graph) -> None:
        self._entered = {main.key: main}

    def enter(self, graph: Graph) -> None:
        self._entered.setdefault(graph.key, graph)

    def warnings(self) -> list[str]:
        by_key = {
            inner.key: f"{node.address.label}: {_not_run(node, name)}"
            for graph in self._entered.values()
            for node in graph.nodes
            for name, inner in node.subgraphs.items()
            if inner.key not in self._entered
        }
        skipped = list(by_key.values())
        if len(skipped) > _MOST_NAMED:
            skipped[_MOST_NAMED:] = [f"{len(skipped) - _MOST_NAMED:,} more branches were not taken"]
        return skipped


def _not_run(node: Node, attribute: str) -> str:
    if node.hides_subgraphs:
        return f"onnxruntime ran it whole, so the inside of its {attribute} was not stepped"
    if node.op_type == "If":
        return f"{attribute} was not taken, so it was not checked"
    return f"its {attribute} never ran, so it was not checked"
