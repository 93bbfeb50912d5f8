"""A strict run steps the kernel that onnxruntime picks for constant weights."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import nanscope as ns
from nanscope.engine.execution.onnxruntime_backend import OnnxRuntimeBackend
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.providers import CPU, runtime
from nanscope.engine.onnx.model import load_model
from support.models import parse

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 64)).astype(np.float32)
W = RNG.integers(0, 256, (8, 2, 16)).astype(np.uint8)
S = RNG.uniform(0.5, 1, 16).astype(np.float32)
PRODUCT = "com.microsoft.MatMulNBits<K=64, N=8, bits=4, block_size=32, accuracy_level=LEVEL>"
HEAD = "g (float[3,64] x) => (float[3,8] y)"
FORMS = {
    "plain": f"{HEAD} {{y = {PRODUCT}(x, w, s)}}",
    "folded": f"{HEAD} {{t = Abs(s) y = {PRODUCT}(x, w, t)}}",
    "default": f"g (float[3,64] x, uint8[8,2,16] w) => (float[3,8] y) {{y = {PRODUCT}(x, w, s)}}",
    "branch": f"""{HEAD} {{
        top = ReduceMax<keepdims=0>(x) c = Cast<to=9>(top)
        y = If(c) <then_branch = a () => (float[3,8] p) {{p = {PRODUCT}(x, w, s)}},
                   else_branch = b () => (float[3,8] q) {{q = {PRODUCT}(x, w, s)}}>}}""",
    "function": f"""{HEAD} {{y = local.f(x, w, s)}}
        <domain: "local", opset_import: ["com.microsoft": 1]>
        f (a, b, c) => (d) {{d = {PRODUCT}(a, b, c)}}""",
}


def quantised(form="plain", level=4):
    text = FORMS[form].replace("LEVEL", str(level))
    model = parse(text, imports='"com.microsoft": 1, "local": 1')
    model.graph.initializer.extend([from_array(W, "w"), from_array(S, "s")])
    return model


def plain_run(model):
    session = runtime().InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {"x": X})[0]


@pytest.mark.parametrize("form", FORMS)
def test_a_strict_run_gives_the_numbers_of_a_plain_run(form):
    model = quantised(form)
    stepped = strict_run(load_model(model), {"x": X}, OnnxRuntimeBackend(CPU))["y"]
    np.testing.assert_allclose(stepped, plain_run(model), atol=1e-3)


def test_other_values_for_a_weight_get_another_session():
    (node,) = load_model(quantised()).graph.nodes
    backend = OnnxRuntimeBackend(CPU)
    scales = S.copy()
    (first,) = backend.run(node, [X, W, scales])
    for factor in range(2, 80):  # more than are kept open
        scales[:] = S * factor
        np.testing.assert_allclose(backend.run(node, [X, W, scales])[0] / factor, first, atol=1e-3)


def test_diff_sees_an_accuracy_level(tmp_path):
    exact, coarse = quantised(level=0), quantised(level=4)
    gap = np.linalg.norm(plain_run(coarse) - plain_run(exact)) / np.linalg.norm(plain_run(exact))
    if gap < 1e-3:
        pytest.skip("this CPU has no int8 kernel for MatMulNBits")
    onnx.save(exact, tmp_path / "a.onnx")
    onnx.save(coarse, tmp_path / "b.onnx")
    report = ns.diff(tmp_path / "a.onnx", tmp_path / "b.onnx", inputs={"x": X})
    assert report.verdict == "differs"
    assert report.suspects[0].op_type == "MatMulNBits"
    assert report.suspects[0].output_error == pytest.approx(gap, rel=0.01)
