"""The forecast against float64, on random graphs of real blocks with extreme inputs."""

import numpy as np
from onnx import numpy_helper
from scipy.special import erf

from nanscope.engine.convert.converter import convert
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.job import Job
from nanscope.engine.models.providers import CPU
from nanscope.engine.onnx.model import load_model
from support.commands import backend_for, trace
from support.models import parse

GRAPHS, ROWS, WIDTH = 400, 4, 8
EPSILON = 1e-5


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)


RMS = """#q = Mul(@, @); #m = ReduceMean(#q, last); #e = Add(#m, eps); #r = Sqrt(#e)
    #y = Div(@, #r)"""
CENTRE = "#u = ReduceMean(X, last); #c = Sub(X, #u);"
# Each block as ONNX text from X to #y, and in numpy. W is a matrix, and B a bias.
BLOCKS = [
    (RMS.replace("@", "X"), lambda x, w, b: rms_norm(x)),
    (CENTRE + RMS.replace("@", "#c"), lambda x, w, b: rms_norm(x - x.mean(-1, keepdims=True))),
    ("#y = LayerNormalization(X, ones)", lambda x, w, b: rms_norm(x - x.mean(-1, keepdims=True))),
    ("#y = Softmax(X)", lambda x, w, b: softmax(x)),
    ("#p = MatMul(X, W); #y = Add(#p, B)", lambda x, w, b: x @ w + b),
    ("#p = MatMul(X, W); #y = Add(#p, X)", lambda x, w, b: x @ w + x),
    (
        """#h = Mul(X, root); #e = Erf(#h); #o = Add(#e, ones); #p = Mul(X, #o)
        #y = Mul(#p, half)""",
        lambda x, w, b: x * (1 + erf(x / np.sqrt(2))) / 2,
    ),
    (
        """#q = MatMul(X, W); #k = Transpose(X); #s = MatMul(#q, #k); #a = Softmax(#s)
        #y = MatMul(#a, X)""",
        lambda x, w, b: softmax(x @ w @ x.T) @ x,
    ),
]


def drawn(seed):
    """A model, its input, and its output in float64."""
    rng = np.random.default_rng(seed)

    def extreme(*shape, decades):
        return (rng.normal(size=shape) * 10 ** rng.uniform(*decades)).astype(np.float32)

    x = extreme(ROWS, WIDTH, decades=(-6, 3)) + extreme(decades=(-2, 4)) * (rng.random() < 0.4)
    lines, weights, name, truth = [], {}, "x", x.astype(np.float64)
    for i in range(rng.integers(2, 6)):
        text, formula = BLOCKS[rng.integers(len(BLOCKS))]
        w, b = extreme(WIDTH, WIDTH, decades=(-5, 1)), extreme(WIDTH, decades=(-4, 2))
        weights |= {f"w{i}": w, f"b{i}": b}
        for old, new in (("X", name), ("W", f"w{i}"), ("B", f"b{i}"), ("#", f"t{i}"), (";", "\n")):
            text = text.replace(old, new)
        lines.append(text)
        name, truth = f"t{i}y", formula(truth, w.astype(np.float64), b.astype(np.float64))
    model = parse(f"""g (float[{ROWS}, {WIDTH}] x) => (float[{ROWS}, {WIDTH}] {name}) <
        int64[1] last = {{-1}}, float eps = {{{EPSILON}}}, float root = {{0.70710678}},
        float half = {{0.5}}
    > {{ {" ".join(lines)} }}""")
    weights["ones"] = np.ones(WIDTH, np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in weights.items())
    return model, x, truth


def outcome(seed):
    """How wrong the float16 output is, and whether the forecast calls it clean."""
    model, x, truth = drawn(seed)
    half = convert(load_model(model), "float16")
    (y,) = strict_run(half, {"x": x}, backend_for(CPU)).values()
    with np.errstate(all="ignore"):
        error = np.linalg.norm(y - truth) / np.linalg.norm(truth) if np.any(y != truth) else 0
    is_clean = trace(Job(model, ({"x": x},)), as_dtype="float16").verdict == "clean"
    return np.nan_to_num(error, nan=np.inf), is_clean


def test_a_wrong_output_is_never_clean_and_a_right_one_seldom_alarms():
    outcomes = {seed: outcome(seed) for seed in range(GRAPHS)}
    wrong = {seed: is_clean for seed, (error, is_clean) in outcomes.items() if error > 0.25}
    right = [is_clean for error, is_clean in outcomes.values() if error <= 0.01]
    assert min(len(wrong), len(right)) > GRAPHS / 10
    assert [seed for seed, is_clean in wrong.items() if is_clean] == []
    assert right.count(False) <= len(right) / 50
