"""What a run did not reach: branches that were not taken, and weights that were not read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nanscope.engine.analysis.trace.results import Kind
from nanscope.engine.execution.branches import Branches
from nanscope.engine.execution.events import Place
from nanscope.engine.execution.stepper import MAX_NESTING, constant_value
from nanscope.engine.onnx.graph import Graph, Node
from nanscope.engine.onnx.model import Model
from nanscope.engine.onnx.weights import is_threshold, learnt_attributes
from nanscope.engine.tensors.dtypes import Array


@dataclass(frozen=True, slots=True)
class Weight:
    kind: Kind
    key: str
    name: str
    node: Node | None
    place: Place
    read: Callable[[], Array]
    is_attribute: bool = False  # so a run of its node need not have read it


class Coverage(Branches):
    def __init__(self, model: Model) -> None:
        super().__init__(model.graph)
        self._model = model

    def weights(self) -> Iterator[Weight]:
        """Every initializer, learnt attribute and Constant but fill values, run or not."""
        return self._weights(self._model.graph, Place(), set())

    def _weights(self, graph: Graph, place: Place, seen: set[str]) -> Iterator[Weight]:
        if graph.key in seen or len(place.within) > MAX_NESTING:
            return
        seen.add(graph.key)
        for name, tensor in graph.weights.items():
            read = partial(self._model.file.read, tensor)
            yield Weight(Kind.INITIALIZER, graph.key + name, name, None, place, read)
        for node in graph.nodes:
            if _is_tensor_constant(node):
                read = partial(constant_value, self._model, node)
                yield Weight(Kind.NODE, node.key, node.name, node, place, read)
            elif learnt_attributes(node.proto):
                read = partial(learnt_values, node)
                yield Weight(Kind.NODE, node.key, node.name, node, place, read, is_attribute=True)
            for inner in filter(None, [*node.subgraphs.values(), self._model.function_body(node)]):
                yield from self._weights(inner, place.enter(node), seen)


def learnt_values(node: Node) -> Array:
    """All that a tree, a linear model or the like has learnt, in one row, less harmless Inf."""
    rows = ((name, np.ravel(node.attribute(name))) for name in learnt_attributes(node.proto))
    return np.concatenate([[], *(x[~np.isinf(x)] if is_threshold(name) else x for name, x in rows)])


def _is_tensor_constant(node: Node) -> bool:
    forms = node.proto.attribute if node.is_constant else ()
    return any(form.t.dims or form.floats or form.sparse_tensor.dims for form in forms)
