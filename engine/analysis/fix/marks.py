"""Telling, in a converted model, which node of the source each node stands for."""

from __future__ import annotations

from collections.abc import Iterable

from onnx import ModelProto, NodeProto

from nanscope.engine.files.onnx_file import subgraphs
from nanscope.engine.models.graph import Node

_SOURCE = "nanscope.source"


def source_key(node: Node) -> str | None:
    """The `Node.key` that this node has in the source model; None if the converter inserted it."""
    return next((e.value for e in node.proto.metadata_props if e.key == _SOURCE), None)


def set_source(node: NodeProto, key: str) -> None:
    _unmark(node)
    node.metadata_props.add(key=_SOURCE, value=key)


def remove_marks(model: ModelProto) -> None:
    _remove(model.graph.node)
    for function in model.functions:
        _remove(function.node)


def _remove(nodes: Iterable[NodeProto]) -> None:
    for node in nodes:
        _unmark(node)
        for graph in subgraphs(node):
            _remove(graph.node)


def _unmark(node: NodeProto) -> None:
    if node.metadata_props and node.metadata_props[-1].key == _SOURCE:
        node.metadata_props.pop()
