"""Finding the integers that stand for A's tensors in a quantised B, in QDQ or QOperator form."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.dtypes import Array, is_integer
from .flat import FlatModel
from .handover import Link, Quantised

# For the operators that take an int32 bias: its position. Its scale is the input's × the weight's.
_BIASES = {"QLinearConv": 8, "QGemm": 6}


def is_quantised(node: Node) -> bool:
    """Whether a node makes, reads or computes with quantised values."""
    return bool(re.search("^Q[A-Z]|Quantize|quantize|Integer|NBits|Bnb4", node.op_type))


def quantised_activation(
    b: FlatModel, name: str, link: Link | None, *, is_output: bool
) -> Link | None:
    """The link to what a tensor's readers really get in B, if that is quantised.

    The name alone would mislead: onnxruntime drops a Relu whose clipping the next quantiser does,
    and gives its name to the tensor before that quantiser.
    """
    forms = [f"{name}_quantized"]
    if link is not None:
        writer = b.producers.get(link.name)
        readers = [node for node in b.readers[link.name] if not node.has(Trait.SHAPE_ONLY)]
        if writer is not None and writer.op_type == "DequantizeLinear":
            forms = [writer.inputs[0]]
        elif all(n.op_type == "QuantizeLinear" and n.inputs[0] == link.name for n in readers):
            forms = [node.outputs[0] for node in readers]
        else:
            return None
    found = [Link(form, how) for form in forms if (how := _as_written(b, form))]
    if link is not None and is_output:
        return replace(link, aliases=tuple(found))
    return replace(found[0], aliases=tuple(found[1:])) if found else None


def absorbed_clip(a: FlatModel, ours: str, b: FlatModel, theirs: str) -> str | None:
    """The output of a Relu or Clip after a tensor of A, if B's quantiser does its work."""
    if len(a.readers[ours]) != 1 or (clip := a.readers[ours][0]).op_type not in ("Relu", "Clip"):
        return None
    readers = b.readers[theirs]
    is_quantised_next = readers and all(node.op_type == "QuantizeLinear" for node in readers)
    if ours in a.graph.outputs or not (is_quantised_next or _as_written(b, theirs)):
        return None
    for op_type in ("QuantizeLinear", "DequantizeLinear"):
        readers = [
            later
            for node in readers
            for later in (b.readers[node.outputs[0]] if node.op_type == op_type else [node])
        ]
    return None if any(node.op_type == clip.op_type for node in readers) else clip.outputs[0]


def quantised_weight(b: FlatModel, name: str) -> Link | None:
    """The link to a weight's integers, which may have a scale for each channel."""
    writer = b.producers.get(name)
    is_dequantised = writer is not None and writer.op_type == "DequantizeLinear"
    twin = writer.inputs[0] if writer and is_dequantised else f"{name}_quantized"
    if not b.is_stored(twin):
        return None
    for reader in b.readers[twin]:
        position = reader.inputs.index(twin)
        if position == _BIASES.get(reader.op_type):
            parts = _stored(b, reader.inputs[1], reader.inputs[4])
            found = parts and [parts[0] * parts[1], np.zeros((), np.int32)]
        elif reader.op_type.startswith(("Q", "Dequantize")):
            found = _stored(b, *reader.inputs[position + 1 : position + 3])
        else:  # MatMulInteger and Gather leave the scale to later nodes
            found = _stored(b, f"{name}_scale", f"{name}_zero_point")
        if found and (how := _along_its_axis(np.asarray(b.stored(twin)), reader, *found)):
            return Link(twin, how)
    return None


def _along_its_axis(
    weight: Array, reader: Node, scale: Array, zero_point: Array | None = None
) -> Quantised | None:
    zero_point = np.zeros((), weight.dtype) if zero_point is None else zero_point
    if not is_integer(weight.dtype) or reader.attribute("block_size", 0):
        return None
    if scale.size == 1:
        return Quantised(scale.reshape(()), zero_point.reshape(()))
    axis = 0 if "Conv" in reader.op_type or reader.attribute("transB", 0) else -1
    axis = reader.attribute("axis", 1) if reader.op_type == "DequantizeLinear" else axis
    if not -weight.ndim <= axis < weight.ndim or weight.shape[axis] != scale.size:
        return None
    shape = (-1, *[1] * (weight.ndim - 1 - axis % weight.ndim))
    return Quantised(scale.reshape(shape), zero_point.reshape(shape))


def _as_written(b: FlatModel, name: str) -> Quantised | None:
    """The one scale and zero point that a tensor's writer gives it, or hands on."""
    while (node := b.producers.get(name)) is not None:
        if (position := node.operator.scale) is not None:
            found = _stored(b, *node.inputs[position : position + 2])
            if len(found) == 1 and not node.attribute("output_dtype", 0):
                found.append(np.zeros((), np.uint8))
            if len(found) < 2 or found[0].size != 1 or not is_integer(found[1].dtype):
                return None
            return Quantised(found[0].reshape(()), found[1].reshape(())) if found[0] > 0 else None
        if not (node.operator.moves or node.op_type in ("MaxPool", "Resize")):
            return None
        name = node.inputs[0]
    return None


def _stored(b: FlatModel, *names: str) -> list[Array]:
    """The values of those that are named; none unless all of them are stored."""
    named = list(filter(None, names))
    return [np.asarray(b.stored(name)) for name in named] if all(map(b.is_stored, named)) else []
