"""The random nodes on which an old onnxruntime or onnx is no judge of our reference."""

import re

from nanscope.engine.execution.backend import UnsupportedNode
from support.versions import OLD_ONNX, OLD_RUNTIME

_NO_KERNEL = re.compile("NOT_IMPLEMENTED|is under development|Only 4b quantization")


def _has(node, position):
    return position < len(node.inputs) and node.inputs[position] is not None


def _ceil_mode(node):
    return node.attributes.get("ceil_mode")


def _has_new_parts(node):
    """Its window is one wider, and it has no inputs after the rotary caches."""
    return "local_window_size" in node.attributes or len(node.inputs) > 9


# Where onnxruntime 1.20 crashes, or gives other numbers than 1.32 and the reference do.
_FLAWS = {
    "Attention": lambda node: _has(node, 3) and _has(node, 5),  # a mask and a bias
    "AveragePool": _ceil_mode,  # a last window can start in the padding
    "ConvInteger": lambda node: "" in node.proto.input,  # a crash
    "GatherBlockQuantized": lambda node: "bits" in node.attributes,  # no uint8 tables
    "GroupQueryAttention": _has_new_parts,
    "LpPool": _ceil_mode,
    "MaxPool": _ceil_mode,
    "MultiHeadAttention": lambda node: _has(node, 4),  # a mask
    "STFT": lambda node: node.inputs[0].shape[-1] == 2,  # a complex signal
    "SkipLayerNormalization": lambda node: "y1" in node.proto.output,  # no statistics
    "SkipSimplifiedLayerNormalization": lambda node: "y1" in node.proto.output or _has(node, 3),
}


def on_both(node):
    """The outputs of the reference and of onnxruntime, or None if an old version cannot tell."""
    if OLD_RUNTIME and _FLAWS.get(node.proto.op_type, lambda node: False)(node):
        return None
    try:
        return node.on_reference(), node.on_onnxruntime()
    except UnsupportedNode as error:
        if not (OLD_ONNX and "that needs onnx" in str(error)):
            raise
    except Exception as error:  # onnxruntime's exceptions share no narrower base
        if not (OLD_RUNTIME and _NO_KERNEL.search(str(error))):
            raise
    return None
