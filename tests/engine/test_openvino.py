"""A real second provider: onnxruntime-openvino, which needs only an x86 CPU."""

import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.models.choosing import accelerators
from support.models import parse

pytestmark = pytest.mark.skipif(
    "openvino" not in accelerators(), reason="onnxruntime-openvino is not installed"
)

LAYER = """g (float[batch, 4] x) => (float[rows, 2] y)
    <int64[2] shape = {-1, 2}, float[2, 2] w = {1, 2, 3, %s}> {
    r = Reshape(x, shape)  [product] p = MatMul(r, w)  [growth] y = Exp(p)}"""
X = np.float32([[0.1, -0.2, 0.3, 0.4]])
ON_OPENVINO = {"provider": "openvino"}


def layer(last_weight=4):
    return parse(LAYER % last_weight)


def test_run_computes_the_model_on_openvino():
    report = ns.run(layer(), {"x": X}, every_node=True, **ON_OPENVINO)
    assert (report.verdict, report.provider, report.cpu_nodes) == ("agrees", "openvino", ())
    expected = np.exp(X.reshape(2, 2) @ [[1, 2], [3, 4]])
    np.testing.assert_allclose(report.outputs[0].value, expected, rtol=1e-5)


def test_trace_finds_an_overflow_on_openvino():
    healthy, faulty = (ns.trace(layer(), {"x": x}, **ON_OPENVINO) for x in (X, X * 100))
    assert (healthy.verdict, healthy.cpu_nodes) == ("clean", ())
    assert healthy.provenance.provider == "openvino"
    assert (faulty.primary.address.name, faulty.primary.cause) == ("growth", "overflow")


def test_diff_and_fix_work_on_openvino():
    changed = ns.diff(layer(), layer(5), {"x": X}, **ON_OPENVINO)
    assert (changed.verdict, changed.provenance.provider) == ("differs", "openvino")
    assert ns.fix(layer(), inputs={"x": X}, **ON_OPENVINO).verdict == "verified"


def test_a_node_that_openvino_lacks_is_reported():
    model = parse("g (float[3, 3] x) => (float y) {e = Exp(x)  [det] y = Det(e)}")
    report = ns.trace(model, **ON_OPENVINO)
    assert [node.address.name for node in report.cpu_nodes] == ["det"]
