"""Known faults of onnxruntime's kernels. One is named only if its cure, when tried, works."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import NodeProto

from ...errors import ModelError
from ...execution.backend import Backend
from ...onnx.graph import Node
from ...tensors.agreement import Agreement
from ...tensors.values import Value
from .pairs import is_mended

# The positions of each 8-bit operand and its zero point, and that of the output's zero point.
_QLINEAR = ({0: 2, 3: 5}, 7)
_INTEGER_PRODUCTS: dict[str, tuple[dict[int, int], int | None]] = {
    "MatMulInteger": ({0: 2, 1: 3}, None),
    "ConvInteger": ({0: 2, 1: 3}, None),
    "QLinearMatMul": _QLINEAR,
    "QLinearConv": _QLINEAR,
    "QGemm": ({0: 2, 3: 5}, 8),
    "MatMulIntegerToFloat": ({0: 4, 1: 5}, None),
    "DynamicQuantizeMatMul": ({1: 3}, None),
    "QAttention": ({0: 6, 1: 7}, None),
    "DynamicQuantizeLSTM": ({1: 9, 2: 11}, None),
}


@dataclass(frozen=True, slots=True)
class Cure:
    """A known fault: which nodes may have it, how to run one without it, and what to tell."""

    applies: Callable[[Node], bool]
    run: Callable[[Backend, Node, Sequence[Value]], list[Value]]
    advice: str
    if_fused: str = ""  # for a node that the optimiser made


class _Cured:
    """A backend that runs each node with a cure, where that applies."""

    def __init__(self, backend: Backend, cure: Cure) -> None:
        self.follows_specification = backend.follows_specification
        self.notes = backend.notes
        self._backend, self._cure = backend, cure

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        if self._cure.applies(node):
            return self._cure.run(self._backend, node, inputs)
        return self._backend.run(node, inputs)


def find_cure(
    nodes: Iterable[Node], backend: Backend, gap: Agreement, measure: Callable[[Backend], Agreement]
) -> Cure | None:
    """The cure that closes `gap`. `measure` runs the nodes on a backend, and gives the new gap."""
    candidates = {cure: None for node in nodes for cure in _CURES if cure.applies(node)}
    for cure in candidates:
        with suppress(ModelError):
            if is_mended(gap, measure(_Cured(backend, cure)), share=0.1):
                return cure
    return None


def _has_accuracy_level(node: Node) -> bool:
    return node.op_type.startswith("MatMulNBits") and node.attribute("accuracy_level", 0) > 1


def _without_accuracy_level(backend: Backend, node: Node, inputs: Sequence[Value]) -> list[Value]:
    proto = NodeProto()
    proto.CopyFrom(node.proto)
    next(one for one in proto.attribute if one.name == "accuracy_level").i = 0
    return backend.run(replace(node, proto=proto), inputs)


def _unsigned(backend: Backend, node: Node, inputs: Sequence[Value]) -> list[Value]:
    """The same product in uint8: adding 128 to a tensor and its zero point changes no value."""
    operands, output_zero = _INTEGER_PRODUCTS[node.op_type]
    given: list[Any] = [*inputs, *[None] * (max(operands.values()) + 1 - len(inputs))]
    for operand, zero in operands.items():
        if _is_signed(given[operand]):
            given[operand] = _shifted(given[operand])
            given[zero] = _shifted(np.int8(0) if given[zero] is None else given[zero])
    signed = [i for i, x in enumerate(given) if i == output_zero and _is_signed(x)]
    for index in signed:
        given[index] = _shifted(given[index])
    outputs = backend.run(node, given)
    return [_shifted(outputs[0]).view(np.int8)] if signed else outputs


def _is_signed(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.int8


def _shifted(value: Any) -> Any:
    return np.asarray(np.asarray(value).view(np.uint8) ^ np.uint8(128))


_CURES = (
    Cure(
        _has_accuracy_level,
        _without_accuracy_level,
        "its `accuracy_level` lets the kernel round the activations (4: to int8, by block), and "
        "without it the error goes. Quantise with `accuracy_level=0`, or set that attribute to 0.",
        "its `accuracy_level` lets the kernel round the activations to int8, and without it the "
        "error goes. To keep the fusion, call "
        '`options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")`.',
    ),
    Cure(
        lambda node: node.op_type in _INTEGER_PRODUCTS,
        _unsigned,
        "this is the known saturation of uint8 × int8 products in a 16-bit sum, on x86 without "
        "VNNI: with the same weights as uint8, the error goes. Quantise with `reduce_range=True`, "
        "or with uint8 weights (`weight_type=QuantType.QUInt8`).",
    ),
)
