"""How long the sums inside a node are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..tensors.dtypes import Array
from ..tensors.values import Value
from .graph import Node
from .traits import Trait


def terms(node: Node, inputs: Sequence[Value], output: Array) -> float:
    """How many terms each of a node's sums has; for a rare operator, an upper bound."""
    shapes = [np.shape(x) for x in inputs if isinstance(x, np.ndarray)]
    if "Conv" in node.op_type:
        return math.prod(shapes[1]) / max(output.shape[1], 1)
    if "MatMul" in node.op_type or "Gemm" in node.op_type:
        return int(shapes[0][-2 if node.attribute("transA", 0) else -1])
    if window := node.attribute("kernel_shape"):
        return int(math.prod(window))
    if node.has(Trait.REDUCTION):
        return math.prod(shapes[0]) / max(output.size, 1)
    return max(map(math.prod, shapes), default=1)
