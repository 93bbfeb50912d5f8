import numpy as np
import pytest
from onnx.numpy_helper import from_array

import nanscope as ns
from nanscope.engine.analysis.run import optimisers
from nanscope.engine.analysis.run.narrowing import needed
from nanscope.engine.errors import ModelError
from nanscope.engine.execution.onnxruntime_backend import OnnxRuntimeBackend
from nanscope.engine.models.job import Job
from support.commands import check
from support.models import parse
from support.runtime_faults import loads_by_default, products_saturate, sigmoid_gives_zero
from support.versions import OLD_RUNTIME

RNG = np.random.default_rng(0)
LOGITS = np.float32([4, 0, -3, -16, -17, -19, -25, 2])
BRIGHT = RNG.integers(200, 256, (4, 32), np.uint8)
LARGE = RNG.integers(90, 128, (32, 8), np.int8)
TIES = """g (float[8, 64] a, float[8, 64] b) => (float[8, 64] y)
    <float sa = {0.03}, float sb = {0.05}, float sy = {0.06}, uint8 z = {128}> {BODY}"""
QUANTISED_ADD = """qa = QuantizeLinear(a, sa, z)  da = DequantizeLinear(qa, sa, z)
    qb = QuantizeLinear(b, sb, z)  db = DequantizeLinear(qb, sb, z)
    [add] s = Add(da, db)  qs = QuantizeLinear(s, sy, z)  OUT = DequantizeLinear(qs, sy, z)"""
CLIPPED = """g (double[4] x) => (double[4] y) <double low = {-1}, double high = {1}>
    {r = Relu(x)  [clip] y = Clip(r, low, high)}"""

needs_sigmoid = pytest.mark.skipif(not sigmoid_gives_zero(), reason="Sigmoid is exact here")
needs_saturation = pytest.mark.skipif(not products_saturate(), reason="this CPU does not saturate")


def run(text, inputs=None, *, weights=None, opset=18, **options):
    model = parse(text, opset=opset, imports='"com.microsoft": 1')
    model.graph.initializer.extend(from_array(x, name) for name, x in (weights or {}).items())
    return check(Job(model, (inputs,) if inputs else ()), **options)


def leads_with(report, name):
    return report.primary.name == report.divergences[0].name == name and name in report.headline


def plant(monkeypatch, name, change):
    honest = OnnxRuntimeBackend.run

    def run_node(self, node, inputs):
        outputs = honest(self, node, inputs)
        return [change(outputs[0])] if node.name == name else outputs

    monkeypatch.setattr(OnnxRuntimeBackend, "run", run_node)


@pytest.mark.parametrize("wanted", [{0}, {40}, {3, 17, 39}, set(range(41))])
def test_narrowing_finds_exactly_what_is_needed(wanted):
    assert needed(range(41), lambda chosen: wanted <= chosen) == sorted(wanted)
    assert needed(range(41), lambda chosen: 41 in chosen) is None


@needs_sigmoid
@pytest.mark.parametrize(
    ("rest", "verdict"),
    [
        ("y = Reciprocal(p)", "non_finite"),
        ("q = Mul(p, two)  r = Identity(q)  l = Log(r)  y = Mul(l, p)", "non_finite"),
        ("q = Add(p, tiny)  y = Log(q)", "differs"),
        ("l = Log(p)  y = Max(l, floor)", "differs"),
        ("[other] o = Sigmoid(x)  l = Log(p)  y = Add(l, o)", "non_finite"),
        ("r = RandomUniformLike(x)  l = Log(p)  y = Add(l, r)", "non_finite"),
        ("g = Greater(p, tiny)  y = Cast<to = 1>(g)", "differs"),
    ],
)
def test_a_tiny_wrong_result_is_blamed_whatever_magnifies_it(rest, verdict):
    report = run(
        f"""g (float[8] x) => (float[8] y) <float two = {{2}}, float tiny = {{1e-12}},
        float floor = {{-50}}> {{[gate] p = Sigmoid(x)  {rest}}}""",
        {"x": LOGITS},
    )
    assert (report.verdict, len(report.divergences)) == (verdict, 1)
    assert leads_with(report, "gate")
    assert "at fault, not the model" in str(report)


@needs_sigmoid
def test_it_is_found_inside_a_branch_and_written_as_a_repro(tmp_path):
    text = """g (float[8] x, bool c) => (float[8] y) {p = If(c) <
        then_branch = a () => (float[8] t) {[gate] t = Sigmoid(x)},
        else_branch = b () => (float[8] e) {e = Abs(x)}>  y = Log(p)}"""
    assert leads_with(run(text, {"x": LOGITS, "c": np.array(True)}, repro=tmp_path / "r"), "gate")
    assert (tmp_path / "r" / "model.onnx").exists()


@needs_sigmoid
def test_an_unrelated_divergence_does_not_take_the_blame_for_the_inf(monkeypatch):
    plant(monkeypatch, "early", lambda x: x * np.float32(1.01))
    text = "g (float[8] x) => (float[8] n, float[8] y) {[early] n = Neg(x)  [gate] p = Sigmoid(x)"
    for logits in (LOGITS, LOGITS - 30):  # alone, the second is a divergence like any other
        report = run(text + " y = Log(p)}", {"x": logits})
        assert leads_with(report, "gate")
        assert report.divergences[1].name == "early"


def test_a_tiny_wrong_result_that_nothing_magnifies_is_no_fault():
    text = "g (float[8] x) => (float[8] y) {y = Sigmoid(x)}"
    assert run(text, {"x": LOGITS}, every_node=True).verdict == "agrees"


def test_the_models_own_inf_is_not_put_on_a_kernel():
    text = "g (float[8] x) => (float[8] y) {p = Relu(x)  y = Log(p)}"
    report = run(text, {"x": LOGITS})
    assert (report.verdict, report.primary) == ("non_finite", None)
    assert "nanscope trace" in str(report)


def test_a_sum_that_cancels_is_not_a_wrong_kernel():
    x = RNG.standard_normal((64, 512)).astype(np.float32)
    x[:32] -= x[:32].mean(1, keepdims=True)
    text = "g (float[64, 512] x) => (float[64, 1] y) {s = MatMul(x, w)  y = Reciprocal(s)}"
    report = run(text, {"x": x}, weights={"w": np.ones((512, 1), np.float32)})
    assert (report.divergences, report.primary) == ((), None)
    assert "not the model" not in str(report)


@pytest.mark.parametrize(
    ("body", "steps"),
    [
        (QUANTISED_ADD.replace("OUT", "y"), 1),
        (QUANTISED_ADD.replace("OUT", "d") + " y = Exp(d)", None),
        (QUANTISED_ADD.replace("OUT", "d") + " t = Transpose(d)  y = Transpose(t)", 1),
        (
            "y = If(c) <then_branch = t () => (float[8, 64] d) {ADD},"
            "else_branch = e () => (float[8, 64] n) {n = Neg(a)}>".replace(
                "ADD", QUANTISED_ADD.replace("OUT", "d")
            ).replace("y = If", "m = ReduceMax<keepdims = 0>(a)  c = Greater(m, sa)  y = If"),
            None,
        ),
    ],
)
def test_a_fusion_is_named_by_its_source_nodes(body, steps):
    report = run(TIES.replace("BODY", body))
    fault = report.worst.optimiser
    assert leads_with(report, "add")
    assert fault.remedy.disabled == ("QDQSelectorActionTransformer",)
    assert (fault.steps, "QLinearAdd" in fault.fusions[0].fused_into) == (steps, True)


def test_a_tensor_that_the_optimiser_rescaled_is_not_compared_by_its_name():
    report = run(
        """g (float[4] x) => (float[4] y) <float s = {0.3}, float t = {0.01}, uint8 z = {128}> {
        a = QuantizeLinear(x, s, z)  b = DequantizeLinear(a, s, z)
        c = QuantizeLinear(b, t, z)  d = DequantizeLinear(c, t, z)  y = Neg(d)}""",
        {"x": np.float32([0.1, 0.5, 0.8, -0.2])},
    )
    (fusion,) = report.worst.optimiser.fusions
    assert (fusion.nodes, fusion.steps) == (("a", "b", "c", "d"), 10)  # 0.1, in steps of 0.01


def test_a_fusion_that_overflows_is_at_fault_and_not_the_model():
    text = "g (float[2, 8] x) => (float[2, 8] y) {a = Mul(x, s)  [fc] m = MatMul(a, w)  y = Neg(m)}"
    weights = {"s": np.array(1e-20, np.float32), "w": np.full((8, 8), 1e10, np.float32)}
    report = run(text, {"x": np.full((2, 8), 1e30, np.float32)}, weights=weights)
    assert report.verdict == "non_finite"
    assert report.headline.startswith("MatMulScaleFusion at fc (MatMul) is at fault, not the model")


def test_an_optimiser_that_is_not_listed_is_turned_off_by_its_level(monkeypatch):
    monkeypatch.setattr(optimisers, "OPTIMISERS", ("ConstantFolding",))
    report = run(TIES.replace("BODY", QUANTISED_ADD.replace("OUT", "y")))
    assert leads_with(report, "add")
    assert "= ort.GraphOptimizationLevel.ORT_ENABLE_BASIC`" in str(report)


def test_a_fusion_leads_over_a_node_that_does_not_explain_the_outputs(monkeypatch):
    plant(monkeypatch, "last", lambda x: x * np.float32(1.001))
    report = run(TIES.replace("BODY", QUANTISED_ADD.replace("OUT", "d") + " [last] y = Neg(d)"))
    assert [one.name for one in report.divergences] == ["add", "last"]


@pytest.mark.skipif(loads_by_default(parse(CLIPPED).SerializeToString()), reason="it loads here")
def test_a_model_that_loads_only_unoptimised_is_still_checked(monkeypatch):
    assert run(CLIPPED, check=False).verdict == "incomplete"
    assert run(CLIPPED, expect=np.full(4, 9.0)).verdict == "differs"
    with pytest.raises(ModelError, match="it loads with graph optimisation off"):
        ns.Session(parse(CLIPPED))
    plant(monkeypatch, "clip", lambda x: x + 1)
    report = run(CLIPPED, every_node=True)
    assert leads_with(report, "clip")
    assert "runs with optimisation off" in str(report)


def test_a_model_that_never_loads_is_still_an_error():
    with pytest.raises(ModelError, match="cannot load the model") as caught:
        run("g (float[2] x) => (float[2] y) {y = com.microsoft.Nothing(x)}")
    assert "optimisation" not in str(caught.value)


@needs_saturation
@pytest.mark.parametrize(
    "text",
    [
        "g (uint8[4, 32] x) => (uint8[4, 8] y) {[fc] y = QLinearMatMul(x, s, u, w, s, i, o, u)}",
        """g (uint8[4, 32] x) => (float[4, 8] y)
        {[fc] y = com.microsoft.MatMulIntegerToFloat(x, w, s, s)}""",
        """g (uint8[4, 32] x) => (float[4, 8] y) {a = DequantizeLinear(x, s, u)
        b = DequantizeLinear(w, s, i)  [fc] p = MatMul(a, b)
        q = QuantizeLinear(p, o, u)  y = DequantizeLinear(q, o, u)}""",
    ],
)
def test_saturation_is_recognised_in_other_kernels_and_in_fused_ones(text):
    scales = {"s": np.float32(0.01), "o": np.float32(0.5), "u": np.uint8(0), "i": np.int8(0)}
    weights = {"w": LARGE} | {name: np.asarray(x) for name, x in scales.items()}
    report = run(text, {"x": BRIGHT}, weights=weights)
    assert leads_with(report, "fc")
    assert "reduce_range" in str(report)


def test_another_fault_of_the_same_operator_gets_no_cure(monkeypatch):
    plant(monkeypatch, "fc", lambda x: x + 1000)
    text = "g (uint8[4, 32] x) => (int32[4, 8] y) {[fc] y = MatMulInteger(x, w)}"
    report = run(text, {"x": BRIGHT // 8}, weights={"w": LARGE}, every_node=True)
    assert leads_with(report, "fc")
    assert "reduce_range" not in str(report)


@pytest.mark.skipif(OLD_RUNTIME, reason="an older onnxruntime cannot take int4 from Python")
def test_an_accuracy_level_that_the_optimiser_chose_is_recognised():
    import ml_dtypes

    text = """g (float[6, 64] x) => (float[6, 32] y)
        {b = DequantizeLinear<axis = 0, block_size = 32>(w, s)  [head] y = MatMul(x, b)}"""
    w = RNG.integers(-8, 8, (64, 32)).astype(ml_dtypes.int4)
    report = run(text, weights={"w": w, "s": np.full((2, 32), 0.1, np.float32)}, opset=21)
    assert leads_with(report, "head")
    assert "qdq_matmulnbits_accuracy_level" in str(report)
