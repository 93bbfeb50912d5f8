"""Telling, in a converted model, which node of the source each node stands for."""

from __future__ import annotations

from onnx import ModelProto, NodeProto

from ..onnx.graph import Node
from ..onnx.protos import walk_nodes

_SOURCE = "nanscope.source"


def source_key(node: Node) -> str | None:
    """The `Node.key` that this node has in the source model; None if the converter inserted it."""
    return next((e.value for e in node.proto.metadata_props if e.key == _SOURCE), None)


def set_source(node: NodeProto, key: str) -> None:
    """Mark a converted node with the key of the node that it stands for."""
    _unmark(node)
    node.metadata_props.add(key=_SOURCE, value=key)


def remove_marks(model: ModelProto) -> None:
    """Take all marks out of a model that is about to be written."""
    for node in walk_nodes(model.graph, *model.functions):
        _unmark(node)


def _unmark(node: NodeProto) -> None:
    if node.metadata_props and node.metadata_props[-1].key == _SOURCE:
        node.metadata_props.pop()
