"""A node's operation on single numbers, as a person would write it."""

from __future__ import annotations

from collections.abc import Sequence

from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...wording import number

_SIGNS = {"Add": "+", "Sum": "+", "Sub": "−", "Mul": "×", "Div": "÷", "Mod": "mod", "Pow": "^"}
_POWERS = {2.0: "²", 3.0: "³"}


def formula(node: Node, operands: Sequence[float]) -> str:
    """The operation spelled out: '706²', '0 ÷ 0', 'log(-1)'. Empty if there are no operands."""
    op_type, terms = node.op_type, [number(value) for value in operands]
    if not terms or op_type == "BatchNormalization":
        return ""
    if node.has(Trait.CAST):
        return terms[0]
    if op_type == "Reciprocal":
        return f"1 ÷ {terms[0]}"
    if op_type not in _SIGNS:
        return f"{op_type.lower()}({', '.join(terms)})"
    terms = [f"({term})" if term[0] in "+-" else term for term in terms]
    if op_type == "Pow" and operands[1] in _POWERS:
        return terms[0] + _POWERS[operands[1]]
    return f" {_SIGNS[op_type]} ".join(terms)
