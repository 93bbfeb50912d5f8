"""Looking into converted models, and small models that need fixing."""

import numpy as np
import onnx
from onnx import numpy_helper

from nanscope.engine.execution.events import Step
from nanscope.engine.execution.stepper import Stepper
from nanscope.engine.models.providers import CPU, make_session
from nanscope.engine.onnx.model import Model, load_model
from support.commands import backend_for
from support.models import parse

# RMS normalisation between two layers: the square passes 65,504 once |h| passes 256.
NORM = """g (float[N, 64] x) => (float[N, 64] y) <float two = {2}> {
    [first] h = MatMul(x, w1)
    [square] s = Pow(h, two)
    axes = Constant<value_ints = [-1]>()
    [mean] m = ReduceMean(s, axes)
    [root] r = Sqrt(m)
    [divide] n = Div(h, r)
    [last] y = MatMul(n, w2)
}"""


def with_weights(text, **arrays):
    model = parse(text) if isinstance(text, str) else text
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    return model


def noise(*shape, scale=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, scale, shape).astype(np.float32)


def norm_model():
    return with_weights(NORM, w1=noise(64, 64, scale=0.1), w2=noise(64, 64, scale=0.1, seed=1))


def norm_inputs(scale=200.0):
    return {"x": noise(4, 64, scale=scale, seed=2)}


def stepped(model, inputs):
    """The outputs of a strict run, and the dtype of each node's first output."""
    model = model if isinstance(model, Model) else load_model(model)
    stepper, dtypes = Stepper(model, inputs, backend_for(CPU)), {}
    for event in stepper:
        if isinstance(event, Step) and isinstance(event.outputs[0].value, np.ndarray):
            dtypes[event.node.name] = event.outputs[0].value.dtype.name
    return {name: held.value for name, held in stepper.outputs.items()}, dtypes


def plainly(model, inputs):
    """The first output of a plain run, of a model that must pass the full check."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    onnx.checker.check_model(source, full_check=True)
    return make_session(source, CPU).run(None, inputs)[0]


def distance(a, b):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    return np.linalg.norm(a - b) / np.linalg.norm(b)
