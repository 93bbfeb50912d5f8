"""`fix --quantised`, judged by plain onnxruntime."""

import json

import numpy as np
import onnx
import pytest

import nanscope as ns
from nanscope.cli import main
from support.layers import with_weights
from support.quantising import conv_stack, in_four_bits, pictures, quantised, worst_error

SETS = pictures(1)
ROWS = [{"x": x} for x in np.random.default_rng(0).normal(size=(3, 8, 16)).astype(np.float32)]
for one in ROWS:
    one["x"][:, 0] = 0
BRANCHING = """g (float[N, 16] x) => (float[N, 16] y) <bool always = {1}> {
    y = If(always) <
        then_branch = t () => (float[N, 16] z) {
            [first] h = MatMul(x, w1) [second] z = MatMul(h, w2)
        },
        else_branch = e () => (float[N, 16] same) { same = Identity(x) }
    >
}"""
STRAIGHT = """g (float[N, 16] x) => (float[N, 16] y) {
    [first] h = MatMul(x, w1) [tanh] t = Tanh(h) [second] y = MatMul(t, w2)
}"""


def products(text):
    """The first has a row of huge weights, for an input that is always 0."""
    w1, w2 = np.random.default_rng(1).normal(0, 0.25, (2, 16, 16)).astype(np.float32)
    w1[0] = 60
    return with_weights(text, {"w1": w1, "w2": w2})


def kept(report):
    return [node["name"] for node in json.loads(report.to_json())["kept"]]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("how", ["QDQ", "QOperator", "dynamic"])
def test_only_the_spoiled_layer_goes_back_to_float(tmp_path, how, per_channel):
    a, b = quantised(
        tmp_path, conv_stack(1, 5, 2), SETS, how, per_channel=per_channel and how != "dynamic"
    )
    report = ns.fix(a, SETS, quantised=b, tolerance=0.1, output=tmp_path / "out.onnx")
    assert report.verdict == "verified"
    # Newer runtimes quantise a lone float Conv again, so that it needs a float neighbour.
    is_requantised = any("quantise a float layer again" in line for line in report.warnings)
    layers = [name for name in kept(report) if name.startswith("conv")]
    assert "conv2" in layers
    assert len(layers) == 1 + is_requantised
    assert worst_error(a, report.output, SETS) <= 0.1 < worst_error(a, b, SETS)
    assert report.error_before == pytest.approx(worst_error(a, b, SETS), rel=0.1)


def test_kept_can_be_passed_to_the_quantiser(tmp_path):
    model = conv_stack(2, 5, 3)
    a, b = quantised(tmp_path, model, SETS, "QDQ")
    report = ns.fix(a, SETS, quantised=b, tolerance=0.1)
    _, again = quantised(tmp_path, model, SETS, "QDQ", "again.onnx", nodes_to_exclude=report.kept)
    assert worst_error(a, again, SETS) <= 0.1 < worst_error(a, b, SETS)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_gemm_that_the_dynamic_quantiser_renames_and_transposes(tmp_path, per_channel):
    w1, w2 = np.random.default_rng(1).normal(0, 0.25, (2, 16, 16)).astype(np.float32)
    w1[:, 0] = 600
    w1[2, 0] = 900
    text = """g (float[N, 16] x) => (float[N, 16] y) {
        [first] h = Gemm<transB = 1>(x, w1, bias) [second] y = Gemm<transB = 1>(h, w2, bias)
    }"""
    model = with_weights(text, {"w1": w1, "w2": w2, "bias": w2[0]})
    a, b = quantised(tmp_path, model, ROWS, "dynamic", per_channel=per_channel)
    compared = ns.diff(a, b, ROWS)
    assert compared.suspects[0].reason.startswith("w1[2, 0] is 900")
    assert {row.name: row.relative_error for row in compared.tensors}["w2"] < 0.02

    report = ns.fix(a, ROWS, quantised=b, tolerance=0.1)
    [node] = json.loads(report.to_json())["kept"]
    assert (node["name"], node["exclude_as"]) == ("first", "first_MatMul")
    _, again = quantised(tmp_path, model, ROWS, "dynamic", "c.onnx", nodes_to_exclude=report.kept)
    assert worst_error(a, again, ROWS) <= 0.1 < worst_error(a, b, ROWS)
    assert {row.name: row.relative_error for row in ns.diff(a, again, ROWS).tensors}["w1"] == 0


@pytest.mark.parametrize(("width", "is_larger"), [(2, True), (64, False)])
def test_a_result_that_saves_no_bytes_says_so(tmp_path, width, is_larger):
    text = f"g (float[N, 16] x) => (float[N, {width}] y) {{ [only] y = MatMul(x, w) }}"
    model = with_weights(text, {"w": np.ones((16, width), np.float32)})
    a, b = quantised(tmp_path, model, ROWS, "dynamic")
    report = ns.fix(a, ROWS, quantised=b, tolerance=1, output=tmp_path / "out.onnx")
    assert (report.output.stat().st_size > a.stat().st_size) == is_larger
    assert any("no smaller" in line for line in report.warnings) == is_larger


def test_a_model_in_four_bits(tmp_path):
    a, b, out = (tmp_path / f"{name}.onnx" for name in ("a", "b", "out"))
    onnx.save(products(STRAIGHT), a)
    onnx.save(in_four_bits(products(STRAIGHT)), b)
    report = ns.fix(a, ROWS, quantised=b, tolerance=0.2, output=out)
    assert kept(report) == ["first"]
    assert [node.op_type for node in onnx.load(out).graph.node] == ["MatMul", "Tanh", "MatMulNBits"]
    assert worst_error(a, out, ROWS) <= 0.2 < worst_error(a, b, ROWS)


def test_a_layer_inside_a_branch(tmp_path):
    options = {"extra_options": {"EnableSubgraph": True}}
    a, b = quantised(tmp_path, products(BRANCHING), ROWS, "dynamic", **options)
    report = ns.fix(a, ROWS, quantised=b, tolerance=0.1, output=tmp_path / "out.onnx")
    assert kept(report) == ["first"]
    assert worst_error(a, report.output, ROWS) <= 0.1 < worst_error(a, b, ROWS)


def test_a_tolerance_that_only_float_meets_fails_and_writes_nothing(tmp_path, capsys):
    a, b = quantised(tmp_path, conv_stack(1, 3, 1), SETS, "QDQ")
    np.savez(tmp_path / "x.npz", **SETS[0])
    flags = ["--inputs", tmp_path / "x.npz", "--tolerance", "1e-6", "-o", tmp_path / "out.onnx"]
    assert main(list(map(str, ["fix", a, "--quantised", b, *flags]))) == 1
    assert "only the all-float model" in capsys.readouterr().out
    assert not (tmp_path / "out.onnx").exists()


def test_a_copy_that_is_good_enough_keeps_nothing(tmp_path):
    a, b = quantised(tmp_path, conv_stack(1, 3, 1), SETS, "QDQ")
    report = ns.fix(a, SETS, quantised=b, tolerance=5)
    assert (report.verdict, kept(report)) == ("verified", [])


def test_swapped_models_are_refused(tmp_path):
    a, b = quantised(tmp_path, conv_stack(1, 3, 1), SETS, "QDQ")
    with pytest.raises(ns.NanscopeError, match="name the float model first"):
        ns.fix(b, SETS, quantised=a)
