"""Which elements of a node's outputs read which elements of its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from onnx import NodeProto

from ...errors import ModelError
from ...execution.backend import Backend
from ...onnx.graph import Node
from ...onnx.operators import operator_of
from ...onnx.traits import Operator, Trait
from ...tensors.dtypes import Array, is_float
from ...tensors.values import Value
from .damage import Mask, as_tensor, bad_mask, nan_mask, shaped_like

Masks = Mapping[int, Mask]  # by the position of the input

_DENSE = 0.99


class Computation:
    """One executed node, which can say what reads what, and can be run again on other values.

    `x` are its inputs as tensors, and `y` its outputs.
    """

    def __init__(
        self, node: Node, inputs: Sequence[Value], outputs: Sequence[Value], backend: Backend
    ) -> None:
        self.node = node
        self.op = node.op_type
        self.operator = node.operator
        self.has = node.operator.has
        self.values = inputs
        self.x = [as_tensor(value) for value in self.values]
        self.y = [as_tensor(value) for value in outputs]
        self.backend = backend

    @property
    def is_elementwise(self) -> bool:
        training = self.op == "BatchNormalization" and any(self.node.outputs[1:])
        return self.has(Trait.ELEMENTWISE) or (self.has(Trait.PER_CHANNEL) and not training)

    @property
    def as_reduced(self) -> Operator:
        """The operator's row, or that of Max or Min for a scatter that reduces by one of those."""
        extreme = {"max": "Max", "min": "Min"}.get(self.node.attribute("reduction", ""))
        return operator_of("", extreme) if extreme else self.operator

    @property
    def moved_inputs(self) -> list[int]:
        """The positions of the inputs whose values the node only moves."""
        return [position for position in range(len(self.x)) if position in self.operator.moves]

    @cached_property
    def nan_without_infinities(self) -> list[Mask]:
        """For each output, the elements that would be NaN even if no operand were infinite."""
        finite: dict[int, Value] = {}
        for position, tensor in enumerate(self.x):
            if is_float(tensor.dtype) and (infinite := np.isinf(tensor)).any():
                replaced = np.where(infinite, np.ones_like(tensor), tensor)
                finite[position] = shaped_like(replaced, self.values[position])
        try:
            return [nan_mask(y) for y in self.rerun(finite)]
        except ModelError:
            return self._filled(False)

    def steers(self, masks: Masks) -> bool:
        """Whether the marked elements decide a shape or a place, rather than a value."""
        if self.has(Trait.SHAPED_BY_VALUES):
            return True
        data = self.operator.moves
        if not data or self.op in ("Gather", "GatherElements"):
            return False
        return any(position not in data for position in masks)

    def readers(self, masks: Masks, *, affected: Masks | None = None) -> list[Mask]:
        """For each output, the elements that read a marked input element.

        Pass `affected`, the masks of all damaged inputs, when the marked values are finite: a
        factor of zero then stops them, unless that zero is itself affected.
        """
        if not masks or self.has(Trait.SHAPE_ONLY):
            return self._filled(False)
        try:
            found = self._readers(masks, affected)
            return [np.broadcast_to(mask, y.shape) for mask, y in zip(found, self.y, strict=True)]
        except (ModelError, ValueError):
            # Too wide an answer can raise a false alarm, but never hides a fault.
            return self._filled(True)

    def aligned(self, position: int, tensor: Array | None = None) -> Array:
        """An input of an elementwise node, or a mask of it, broadcast to the output."""
        tensor = self.x[position] if tensor is None else tensor
        shape = self.y[0].shape
        if tensor.size == 1:
            tensor = tensor.reshape(())
        elif position and self.has(Trait.PER_CHANNEL):
            axis = self.node.attribute("axis", 1) % len(shape)
            if block := self.node.attribute("block_size", 0):
                tensor = tensor.take(np.arange(shape[axis]) // block, axis)
            else:
                tensor = tensor.reshape(-1, *[1] * (len(shape) - axis - 1))
        return np.broadcast_to(tensor, shape)

    def row_axes(self) -> tuple[int, ...]:
        """The axes of the first input that a reduction or a softmax runs along."""
        node, rank = self.node, self.x[0].ndim
        if self.op.startswith("Global"):
            return tuple(range(2, rank))
        if self.has(Trait.SOFTMAX) and node.opset < 13:
            return tuple(range(node.attribute("axis", 1) % rank, rank))
        if not self.op.startswith("Reduce"):
            return (node.attribute("axis", -1 if self.has(Trait.ROW_WISE) else 0) % rank,)
        axes = node.attribute("axes") or (self.x[1].ravel().tolist() if self.x[1:] else [])
        if axes or node.attribute("noop_with_empty_axes", 0):
            return tuple(axis % rank for axis in axes)
        return tuple(range(rank))

    def rerun(self, replaced: Mapping[int, Value], node: Node | None = None) -> list[Array]:
        """The outputs with some inputs replaced, by position. `node` replaces the node."""
        outputs = self.backend.run(node or self.node, self._values_with(replaced))
        return [as_tensor(value) for value in outputs]

    def with_inputs(self, replaced: Mapping[int, Value]) -> Computation:
        """The same step, had it been given other values."""
        values = self._values_with(replaced)
        outputs = self.backend.run(self.node, values)
        other = Computation(self.node, values, outputs, self.backend)
        if [y.shape for y in other.y] != [y.shape for y in self.y]:
            raise ModelError(f"{self.node!r} gives another shape")
        return other

    def _values_with(self, replaced: Mapping[int, Value]) -> list[Value]:
        return [replaced.get(position, value) for position, value in enumerate(self.values)]

    def _filled(self, value: bool) -> list[Mask]:
        return [np.broadcast_to(value, y.shape) for y in self.y]

    def _readers(self, masks: Masks, affected: Masks | None) -> list[Mask]:
        if self.is_elementwise:
            return [self._elementwise(masks, affected), *self._filled(False)[1:]]
        if self.steers(masks):
            return self._filled(True)
        if self.operator.moves:
            return self._moved(masks)
        if self.has(Trait.REDUCTION, Trait.ROW_WISE):
            if set(masks) != {0}:
                return self._filled(True)
            rows = np.asarray(masks[0].any(axis=self.row_axes(), keepdims=True))
            return [rows if self.has(Trait.ROW_WISE) else rows.reshape(y.shape) for y in self.y]
        if self.op == "MaxPool":
            return [self.rerun({0: masks[0].astype(np.float32)})[0] > 0] * len(self.y)
        if self.op == "GridSample" and set(masks) == {1}:
            return [np.asarray(masks[1].any(axis=-1))[:, np.newaxis]]
        if any(position in masks for position in self.operator.coordinates):
            return self._filled(True)
        if self.has(Trait.RECURRENT) and self._is_only_padding(masks):
            return self._filled(False)
        if self.op == "MatMul":
            return [self._matrix_product(masks, affected)]
        return self._probed(masks)

    def _elementwise(self, masks: Masks, affected: Masks | None) -> Mask:
        read = {
            position: self.aligned(position, mask)
            for position, mask in masks.items()
            if not (self.op == "CastLike" and position)
        }
        if self.op == "Where":
            for position in read.keys() - {0}:
                read[position] = read[position] & (self.x[0] == (position == 1))
        elif affected is not None and self.op in ("Mul", "And", "Or"):
            settling = int(self.op == "Or")  # the value of one operand that settles the result
            for position in read:
                other = 1 - position
                open_result = (self.x[other] != settling) | affected.get(other, False)
                read[position] = read[position] & open_result
        reached = np.zeros(self.y[0].shape, bool)
        for mask in read.values():
            reached |= mask
        return reached

    def _moved(self, masks: Masks) -> list[Mask]:
        """Let the operator itself move the masks as it moved the values."""
        data = self.moved_inputs
        replaced: dict[int, Value] = {}
        for position in data:
            if self.values[position] is not None:
                mask = masks.get(position, np.zeros(self.x[position].shape, bool))
                replaced[position] = shaped_like(mask.astype(np.float32), self.values[position])
        moved = [np.asarray(y > 0) for y in self.rerun(replaced, _as_pure_mover(self.node))]
        if 1 in masks and 1 not in data:  # the indices of a Gather
            after = 0
            if self.op == "Gather":
                after = self.x[0].ndim - 1 - self.node.attribute("axis", 0) % self.x[0].ndim
            moved[0] = moved[0] | masks[1].reshape(masks[1].shape + (1,) * after)
        return moved

    def _matrix_product(self, masks: Masks, affected: Masks | None) -> Mask:
        reached = np.zeros(self.y[0].shape, bool)
        for position, mask in masks.items():
            other = self.x[1 - position]
            # Zeros matter only where there are many, as in masked attention weights.
            bits = other.view(f"u{other.itemsize}")
            if affected is not None and np.count_nonzero(bits) < _DENSE * other.size:
                pair = [mask, (other != 0) | affected.get(1 - position, False)]
                pair = pair[::-1] if position else pair
                reached |= np.matmul(*(factor.astype(np.float32) for factor in pair)) > 0
            else:
                inner = (-2 if mask.ndim > 1 else -1) if position else -1
                lines = mask.any(axis=inner, keepdims=other.ndim > 1 and mask.ndim > 1)
                reached |= lines
        return reached

    def _probed(self, masks: Masks) -> list[Mask]:
        """Run the node with NaN in the marked places alone, and see where it comes out."""
        if not all(is_float(self.x[position].dtype) for position in masks):
            return self._filled(True)
        probes: dict[int, Value] = {}
        for position, tensor in enumerate(self.x):
            bad = bad_mask(tensor)
            if position in masks or bad.any():
                probe = np.array(tensor)
                probe[bad] = 1
                probe[masks.get(position, np.zeros(tensor.shape, bool))] = np.nan
                probes[position] = shaped_like(probe, self.values[position])
        results = self.rerun(probes)
        found = [nan_mask(y) if is_float(y.dtype) else np.ones(y.shape, bool) for y in results]
        if self.op == "EmbedLayerNormalization":  # its integer output only counts the mask
            found[1:2] = self._filled(False)[1:2]
        if self.has(Trait.CARRIES_NAN):
            return found
        if self.has(Trait.ATTENTION):
            return [a | b for a, b in zip(found, self._moved_by(probes, results), strict=True)]
        # Another kernel may just have skipped the NaN.
        return [mask if mask.any() else np.asarray(True) for mask in found]

    def _moved_by(self, probes: Mapping[int, Value], results: Sequence[Array]) -> list[Mask]:
        """The elements that change when numbers stand for a probe's NaN: those that skip a NaN."""
        moved = self._filled(False)
        for stand_in in (-1.0, 1.0):
            tensors = {position: as_tensor(probe) for position, probe in probes.items()}
            filled = {
                p: np.where(np.isnan(x), stand_in, x).astype(x.dtype) for p, x in tensors.items()
            }
            changes = (a != b for a, b in zip(self.rerun(filled), results, strict=True))
            moved = [old | new for old, new in zip(moved, changes, strict=True)]
        return moved

    def _is_only_padding(self, masks: Masks) -> bool:
        """Whether the marked steps of a recurrent input all lie past `sequence_lens`."""
        if set(masks) != {0} or len(self.values) < 5 or self.values[4] is None:
            return False
        steps = np.asarray(masks[0].any(axis=-1))
        time, entry = np.nonzero(steps.T if self.node.attribute("layout", 0) else steps)
        return bool(np.all(time >= self.x[4][entry]))


def _as_pure_mover(node: Node) -> Node:
    """The node without the attributes that would add values of its own, or multiply masks."""
    if not any(attribute.name in ("value", "reduction") for attribute in node.proto.attribute):
        return node
    proto = NodeProto()
    proto.CopyFrom(node.proto)
    for attribute in proto.attribute:
        if attribute.name == "value":
            attribute.f = 0
        elif attribute.name == "reduction" and attribute.s != b"none":
            attribute.s = b"add"
    return Node.of(proto, node.opsets, node.key)
