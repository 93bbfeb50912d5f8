"""Runs a node on one of onnx.reference's own operators."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

from onnx import NodeProto

from ...onnx.graph import Node
from ...tensors.values import Value
from .older_onnx import IS_OLDER, safe_inputs
from .precision import schema_of

_PACKAGES = {
    "": "onnx.reference.ops",
    "ai.onnx.ml": "onnx.reference.ops.aionnxml",
    "ai.onnx.preview": "onnx.reference.ops.aionnx_preview",
    "ai.onnx.preview.training": "onnx.reference.ops.aionnx_preview_training",
}


def run_stock(node: Node, inputs: Sequence[Value]) -> tuple[Any, ...]:
    nameless = NodeProto(
        op_type=node.op_type,
        domain=node.domain,
        attribute=node.proto.attribute,
        input=[name and "x" for name in node.inputs],
        output=[name and "y" for name in node.outputs],
    )
    operator = _operator(nameless.SerializeToString(), tuple(node.opsets.items()))
    return tuple(operator.run(*(safe_inputs(node, inputs) if IS_OLDER else inputs)))


# Making an operator takes longer than running it on the small tensors that most nodes have.
@functools.lru_cache(maxsize=256)
def _operator(serialised: bytes, opsets: tuple[tuple[str, int], ...]) -> Any:
    from onnx.reference import ReferenceEvaluator

    node = Node.of(NodeProto.FromString(serialised), dict(opsets))
    schema = schema_of(node)
    kind = _operator_class(node.domain, node.op_type, node.opset) if schema else None
    if schema is None or kind is None:
        name = ".".join(filter(None, [node.domain, node.op_type]))
        raise NotImplementedError(f"the operator {name} at opset {node.opset}")
    if node.domain == "ai.onnx.ml":
        _refuse_unspecified(node)
    settings = {
        "evaluator_cls": ReferenceEvaluator,
        "log": lambda *message: None,
        "new_ops": None,
        "opsets": dict(node.opsets),
    }
    operator = kind(node.proto, settings)
    # One class serves many opsets, and would drop an attribute that only an old one has.
    known = schema.attributes & {*operator._schema.attributes}
    for attribute in node.proto.attribute:
        if attribute.name not in known:
            raise NotImplementedError(f"the attribute {attribute.name} at opset {node.opset}")
    return operator


def _refuse_unspecified(node: Node) -> None:
    """ONNX does not define these scores, and onnx.reference and onnxruntime give different ones."""
    if node.op_type != "LinearClassifier":
        return
    classes = sum(len(node.attribute(f"classlabels_{kind}", ())) for kind in ("ints", "strings"))
    if classes <= 2 and len(node.attribute("intercepts", ())) < 2:
        raise NotImplementedError(f"the scores of {node.op_type} for two classes")


def _operator_class(domain: str, op_type: str, opset: int) -> Any:
    if domain not in _PACKAGES:
        return None
    try:
        return importlib.import_module(_PACKAGES[domain]).load_op(domain, op_type, opset)
    except (AssertionError, RuntimeError, ValueError):
        return None
