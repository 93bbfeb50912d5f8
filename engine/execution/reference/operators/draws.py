"""Random operators. Their draws are not onnxruntime's, even from the same seed."""

import numpy as np
from onnx import TensorProto
from onnx.helper import tensor_dtype_to_np_dtype

from .common import Array


def dropout(
    x: Array,
    ratio: Array | float | None = None,
    training_mode: Array | None = None,
    *,
    opset: int,
    seed: int | None = None,
) -> tuple[Array, Array]:
    if training_mode is None or not training_mode.item():
        # Below opset 12 the mask of an inference is undefined, and onnxruntime leaves it 0.
        return x, np.full(x.shape, opset >= 12)
    rate = 0.5 if ratio is None else np.asarray(ratio).item()
    # ONNX's stored outputs come from numpy's old generator.
    mask = np.random.RandomState(None if seed is None else seed % 2**32).random(x.shape) >= rate
    return x * mask / (1 - rate), mask


def multinomial(
    logits: Array,
    *,
    dtype: int = TensorProto.INT32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Array:
    generator = np.random.default_rng(None if seed is None else abs(hash(seed)))
    # The largest of the logits plus Gumbel noise is a draw from their softmax.
    noise = generator.gumbel(size=(len(logits), sample_size, logits.shape[1]))
    return np.asarray((logits[:, None] + noise).argmax(2), tensor_dtype_to_np_dtype(dtype))
