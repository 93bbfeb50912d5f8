"""Sums inside a float16 kernel that pass 65,504 though its result does not.

A kernel that sums in float32, as on x86, is right. One that sums in float16 gives Inf or zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...errors import ModelError
from ...execution.backend import Backend
from ...onnx.address import Address
from ...onnx.graph import Node
from ...onnx.sums import terms
from ...onnx.traits import Trait
from ...tensors.detection import survey
from ...tensors.dtypes import Array
from ...tensors.values import Value
from ...wording import counted, figure, number, some
from .damage import as_tensor
from .results import Record

_LIMIT = 65_504.0
_NAMED = 3
_BLOCKS = 16  # a product's running sum is read at this many places
_AVERAGES = ("AveragePool", "GlobalAveragePool", "ReduceMean")
_NORMS = ("GlobalLpPool", "LpPool", "ReduceL2")


class _Sum(NamedTuple):
    size: float
    what: str = "sum"
    terms: float = 0  # how many, where their mean is worth telling


class InnerSums:
    """Checks each float16 step of a run, and keeps each node's largest inner sum."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._found: dict[str, tuple[_Sum, Address]] = {}

    def check(self, node: Node, address: Address, inputs: Sequence[Value], output: Record) -> None:
        x = inputs[0] if inputs else None
        if not (isinstance(x, np.ndarray) and x.dtype == np.float16 and x.size):
            return
        if output.counts.has_issues:  # which is an origin, or has one
            return
        with suppress(ModelError, ValueError):  # a rare layout costs only this warning
            found = self._largest(node, [as_tensor(value) for value in inputs], output)
            known = self._found.get(node.key)
            if _LIMIT < found.size < np.inf and (known is None or found > known[0]):
                self._found[node.key] = (found, address)

    def warnings(self) -> list[str]:
        ranked = sorted(self._found.values(), key=lambda entry: -entry[0].size)
        lines = [
            f"{address} has an inner {_spell(found)}: a kernel that sums in float16, as on ARM and "
            "some GPUs, gives Inf or zeros there"
            for found, address in ranked[:_NAMED]
        ]
        if rest := [address.label for _, address in ranked[_NAMED:]]:
            lines.append(f"so may the sums in {counted(len(rest), 'more node')}: {some(rest, 3)}")
        return lines

    def _largest(self, node: Node, x: Sequence[Array], output: Record) -> _Sum:
        result = np.broadcast_to(np.float16(0), output.shape)
        if node.op_type in _AVERAGES:
            return _Sum(output.largest * terms(node, x, result))
        if node.op_type in _NORMS:
            return _Sum(output.largest ** node.attribute("p", 2), "sum of powers")
        if node.has(Trait.CENTRING_NORM, Trait.SCALING_NORM) and not node.has(Trait.LOOKUP):
            return _sum_in_norm(node, x)
        if node.has(Trait.ATTENTION):
            return _Sum(_largest_score(node, x), "product of a query and a key")
        if node.has(Trait.PRODUCT_SUM) and x[1:]:
            return _Sum(self._running_sum(node, x, terms(node, x, result)))
        return _Sum(0)

    def _running_sum(self, node: Node, x: Sequence[Array], count: float) -> float:
        """The largest value that a product's sum passes through, before any scale and bias."""
        is_packed = x[1].dtype != np.float16  # as in MatMulNBits, whose bound needs a run
        if not is_packed and survey(x[0])[1] * survey(x[1])[1] * count <= _LIMIT:
            return 0
        wide = [t.astype(np.float32) if t.dtype == np.float16 else t for t in x]
        scale = abs(node.attribute("alpha", 1)) or 1
        rest = wide[2:] if is_packed or node.op_type == "Einsum" else []

        def product(left: Array, right: Array = wide[1]) -> Array:
            operands = [left, right, *(t if t.size else None for t in rest)]
            return as_tensor(self._backend.run(node, operands)[0]) / scale

        if is_packed and survey(x[0])[1] * count <= _LIMIT:  # such weights are seldom past 1
            return 0
        if not is_packed and product(np.abs(wide[0]), np.abs(wide[1])).max(initial=0) <= _LIMIT:
            return 0
        axis = 1 if "Conv" in node.op_type else -2 if node.attribute("transA", 0) else -1
        length = wide[0].shape[axis]
        blocks = np.array_split(np.arange(length), min(_BLOCKS, length))
        # Interleaved terms of opposite signs cancel within a block, so the largest goes alone too.
        heaviest = np.abs(np.moveaxis(wide[0], axis, 0)).reshape(length, -1).max(1).argmax()
        total, largest = np.float32(0), 0.0
        for block in [*blocks, np.array([heaviest])]:
            part = np.zeros_like(wide[0])
            np.moveaxis(part, axis, 0)[block] = np.moveaxis(wide[0], axis, 0)[block]
            own = product(part)
            total = total + own * any(block is one for one in blocks)
            largest = max(largest, np.abs(own).max(initial=0), np.abs(total).max(initial=0))
        return float(largest)


def _sum_in_norm(node: Node, x: Sequence[Array]) -> _Sum:
    """The largest sum of squares over the values that are normalised together."""
    values = x[0].astype(np.float32)
    if node.has(Trait.SUMMING_NORM):
        values = values + x[1]
    match node.op_type:
        case "GroupNormalization":
            values = values.reshape(len(values), node.attribute("num_groups"), -1)
            axes = [2]
        case "InstanceNormalization":
            axes = list(range(2, values.ndim))
        case "MeanVarianceNormalization":
            axes = node.attribute("axes", [0, 2, 3])
        case "LpNormalization":
            axes = [node.attribute("axis", -1)]
        case _:
            axes = list(range(node.attribute("axis", -1) % values.ndim, values.ndim))
    if node.attribute("p", 2) == 1:
        return _Sum(float(np.abs(values).sum(tuple(axes)).max()))
    sums = np.square(values, out=values).sum(tuple(axes))
    return _Sum(float(sums.max()), "sum of squares", values.size / sums.size)


def _largest_score(node: Node, x: Sequence[Array]) -> float:
    """The largest product of a query and a new key, before it is scaled."""
    heads = node.attribute("num_heads") or node.attribute("q_num_heads")
    shared = node.attribute("kv_num_heads", heads)
    query, key = (t.astype(np.float32) for t in x[:2])
    if not key.size:  # all three are packed into the first input
        width = query.shape[-1] // (heads + 2 * shared)
        query, key, _ = np.split(query, [heads * width, (heads + shared) * width], axis=-1)
    if key.ndim == 2:  # a matrix of weights, in com.microsoft's Attention
        query, key, _ = np.split(query @ key, 3, axis=-1)
    query, key = (
        t if t.ndim == 4 else t.reshape(*t.shape[:2], count, -1).swapaxes(1, 2)
        for t, count in ((query, heads), (key, shared))
    )
    if np.linalg.norm(query, axis=-1).max() * np.linalg.norm(key, axis=-1).max() <= _LIMIT:
        return 0
    key = key.repeat(query.shape[1] // key.shape[1], axis=1)
    scores = (np.abs(q @ k.swapaxes(1, 2)).max() for q, k in zip(query, key, strict=True))
    return float(max(scores))


def _spell(found: _Sum) -> str:
    text = f"{found.what} of {number(found.size)}, {_times(found.size)} float16's limit of 65,504"
    mean = found.size / found.terms if found.terms else 0
    return f"{text} (even its mean square is {_times(mean)} that)" if mean > _LIMIT else text


def _times(size: float) -> str:
    ratio = size / _LIMIT
    return f"{number(ratio) if ratio >= 100 else figure(ratio, 2)} times"
