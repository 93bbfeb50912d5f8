"""Where the operators of an older onnx.reference fail or are silently wrong, as seen in 1.19.

A node gets equivalent inputs that avoid the flaw, or else is refused.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from packaging.version import Version

from ...onnx.graph import Node
from ...tensors.values import Value

_CHECKED = "1.24"
IS_OLDER = Version(onnx.__version__).release < Version(_CHECKED).release


def safe_inputs(node: Node, inputs: Sequence[Value]) -> list[Value]:
    """Inputs on which an older operator gives the node's answer."""
    given: list[Any] = [*inputs, *[None] * (7 - len(inputs))]
    if feature := _wrong_feature(node, given):
        raise NotImplementedError(
            f"{node.op_type} with {feature} on onnx {onnx.__version__}: that needs onnx {_CHECKED}"
        )
    match node.standard_op:
        case "Mean":  # it adds in place, into the shape of the first
            return list(np.broadcast_arrays(*given[: len(inputs)]))
        case "NonMaxSuppression" if given[3] is None:
            return [*given[:3], np.zeros(1, np.float32), *inputs[4:]]
        case "Pad" if given[1] is not None:
            return [*_cropped(given[0], given[1], given[3]), *inputs[2:]]
        case "Range":  # it fails on a bound of shape (1,)
            return [bound.reshape(()) for bound in given[:3]]
    return list(inputs)


def _wrong_feature(node: Node, inputs: Sequence[Any]) -> str | None:
    match node.standard_op:
        case "Attention":
            return _wrong_attention(node, *inputs)
        case "CenterCropPad" if min(node.attribute("axes", [0])) < 0:
            return "negative axes"
        case "DFT" if node.attribute("inverse") and node.attribute("onesided"):
            return "inverse and onesided"
        case "Pad" if min(node.attribute("pads", [0])) < 0:
            return "negative pads"
        case "Unique" if not node.attribute("sorted", 1):
            return "sorted=0"
    return None


def _wrong_attention(node: Node, *inputs: Any) -> str | None:
    query, key, _, mask, past, _, lengths = inputs
    causal, softcap = node.attribute("is_causal"), node.attribute("softcap")
    heads = node.attribute("q_num_heads"), node.attribute("kv_num_heads")
    if query.ndim == 4:
        heads = query.shape[1], key.shape[1]
    is_boolean = mask is not None and mask.dtype == bool
    allowed = True if mask is None else mask if is_boolean else mask != -np.inf
    features = {
        "grouped heads": heads[1] not in (1, heads[0]),
        "softcap and a mask": softcap and (causal or mask is not None),
        "softcap and qk_matmul_output_mode": softcap and node.attribute("qk_matmul_output_mode"),
        "is_causal and a past": causal and past is not None,
        "is_causal and a boolean mask": causal and is_boolean,
        "a fully masked row": not np.atleast_1d(allowed).any(-1).all(),
        "nonpad_kv_seqlen": lengths is not None,
    }
    return next((feature for feature, is_used in features.items() if is_used), None)


def _cropped(x: Any, pads: Any, axes: Any) -> tuple[Value, Value]:
    """Pad's first two inputs, with its negative pads already cut off."""
    window = [slice(None)] * x.ndim
    cuts = np.maximum(-pads, 0).reshape(2, -1)
    for axis, before, after in zip(range(x.ndim) if axes is None else axes, *cuts, strict=True):
        window[axis] = slice(before, max(x.shape[axis] - after, 0))
    return x[*window, ...], np.maximum(pads, 0)
