"""What the converter knows about single operators, beyond their schemas."""

from __future__ import annotations

from nanscope.engine.onnx.graph import Node

# The attribute that names the type of the first output.
TYPE_ATTRIBUTES = {
    "Bernoulli": "dtype",
    "BlackmanWindow": "output_datatype",
    "Cast": "to",
    "ConstantOfShape": "value",
    "EyeLike": "dtype",
    "HammingWindow": "output_datatype",
    "HannWindow": "output_datatype",
    "MelWeightMatrix": "output_datatype",
    "RandomNormal": "dtype",
    "RandomNormalLike": "dtype",
    "RandomUniform": "dtype",
    "RandomUniformLike": "dtype",
}

# The inputs that hold sizes or positions.
SIZE_INPUTS = {
    "CenterCropPad": (1,),
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "OneHot": (0, 1),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 4),
    "Split": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Upsample": (1,),
}

# Operators that are never converted, and why.
UNTOUCHED = {
    "BitCast": "it reads the bits of its input",
    "Range": "it counts, and a short mantissa skips whole numbers",
    **dict.fromkeys(
        ("QuantizeLinear", "DequantizeLinear", "DequantizePacked", "DynamicQuantizeLinear"),
        "a quantisation scale must keep its exact value",
    ),
}

CASTS = frozenset({"Cast", "CastLike"})
MEASURES = frozenset({"Shape", "Size"})
SHAPE_READERS = MEASURES | {"EyeLike", "RandomNormalLike", "RandomUniformLike"}

# Operators that hand values on without computing new ones.
MOVERS = CASTS | {
    *("Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad"),
    *("Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"),
}

# Operators whose result grows with the square of an activation, if one of their inputs does.
SQUARE_KEEPERS = MOVERS | {"Add", "Clip", "Max", "ReduceMean", "ReduceSum", "Sub", "Sum"}

# Operators whose error follows the absolute error of their input, however large that input is.
ABSOLUTE_READERS = frozenset({"Cos", "LogSoftmax", "Sin", "Softmax"})
ARITHMETIC = frozenset({"Add", "Div", "Mul", "Neg", "Sub"})


def standard_operator(node: Node) -> str:
    """The name under which these tables know a node: "" for one of another domain."""
    return "" if node.domain else node.op_type
