"""Whether this onnxruntime, on this CPU, has a known fault. It is asked directly."""

import numpy as np

from nanscope.engine.models.providers import runtime

from .models import parse


def _run(text, **inputs):
    return runtime().InferenceSession(parse(text).SerializeToString()).run(None, inputs)[0]


def loads_by_default(source):
    try:
        runtime().InferenceSession(source)
    except Exception:  # its exceptions share no narrower base
        return False
    return True


def sigmoid_gives_zero():
    return _run("g (float[1] x) => (float[1] y) {y = Sigmoid(x)}", x=np.float32([-19]))[0] == 0


def products_saturate():
    text = "g (uint8[4, 32] x, int8[32, 8] w) => (int32[4, 8] y) {y = MatMulInteger(x, w)}"
    y = _run(text, x=np.full((4, 32), 255, np.uint8), w=np.full((32, 8), 127, np.int8))
    return y[0, 0] != 32 * 255 * 127
