"""The arithmetic that turns shapes into sizes, which no converter may round."""

from __future__ import annotations

from ..onnx.graph import Graph, Node
from ..onnx.traits import Trait


def size_nodes(root: Graph) -> set[str]:
    """The keys of the nodes that compute a size from nothing but shapes and constants."""
    found: set[str] = set()
    _search(root, {}, found)
    return found


def _search(graph: Graph, outer: dict[str, Node | None], found: set[str]) -> None:
    # What is known without the inputs' values, with the arithmetic that makes it.
    static = {name: node for name, node in outer.items() if name not in graph.inputs}
    static |= dict.fromkeys(graph.weights)
    for node in graph.nodes:
        for body in node.subgraphs.values():
            _search(body, static, found)
        wanted = [name for i, name in enumerate(node.inputs) if i in node.operator.sizes]
        while wanted:
            producer = static.get(wanted.pop())
            if producer is not None and producer.key not in found:
                found.add(producer.key)
                wanted += producer.inputs
        if node.has(Trait.GIVES_SHAPE):
            static |= dict.fromkeys(node.outputs)
        elif all(name in static for name in node.reads):
            static |= dict.fromkeys(filter(None, node.outputs), node)
