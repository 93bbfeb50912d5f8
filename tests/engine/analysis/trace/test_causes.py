from math import inf

import numpy as np
import pytest

from support.tracing import both_backends, findings, traced


@both_backends
@pytest.mark.parametrize(
    ("node", "a", "b", "cause", "detail"),
    [
        ("Mul(a, b)", [1, 3e30], [1, 2e30], "overflow", "3e+30 × 2e+30 is past 3.403e+38"),
        ("Div(a, b)", [1, 1e30], [1, 1e-30], "overflow", "1e+30 ÷ 1e-30 is past"),
        ("Exp(a)", [1, 100], [0, 0], "overflow", "exp(100) is past"),
        ("Div(a, b)", [1, 3], [1, 0], "division_by_zero", "3 ÷ 0 is +Inf"),
        ("Reciprocal(a)", [1, 0], [0, 0], "division_by_zero", "1 ÷ 0 is +Inf"),
        ("Log(a)", [1, 0], [0, 0], "division_by_zero", "log(0) is -Inf"),
        ("Pow(a, b)", [1, 0], [1, -1], "division_by_zero", "0 ^ (-1) is +Inf"),
        ("Atanh(a)", [0, 1], [0, 0], "division_by_zero", "atanh(1) is +Inf"),
        ("Div(a, b)", [1, 0], [1, 0], "zero_over_zero", "0 ÷ 0 is NaN"),
        ("Sqrt(a)", [1, -4], [0, 0], "domain", "sqrt(-4) is NaN"),
        ("Acos(a)", [1, 1.5], [0, 0], "domain", "acos(1.5) is NaN"),
        ("Pow(a, b)", [1, -2], [1, 0.5], "domain", "(-2) ^ 0.5 is NaN"),
        ("Acos(a)", [1, 1.0000002], [0, 0], "domain", "acos(1.0000002) is NaN"),
        ("Sin(a)", [1, inf], [0, 0], "domain", "sin(+Inf) is NaN"),
        ("Sub(a, b)", [1, inf], [1, inf], "inf_minus_inf", "(+Inf) − (+Inf) is NaN"),
        ("ReduceSum(a)", [inf, -inf], [0, 0], "inf_minus_inf", "adds up +Inf and -Inf"),
        ("MatMul(a, b)", [inf, inf], [1, -1], "inf_minus_inf", "adds up +Inf and -Inf"),
        ("Softmax(a)", [1, inf], [0, 0], "inf_minus_inf", "+Inf"),
        ("LayerNormalization(a, b)", [1, inf], [1, 1], "inf_minus_inf", "infinite mean"),
        ("Mul(a, b)", [1, -inf], [1, 0], "zero_times_inf", "(-Inf) × 0 is NaN"),
        ("MatMul(a, b)", [inf, 1], [0, 1], "zero_times_inf", "0 × Inf"),
        ("Div(a, b)", [1, inf], [1, inf], "inf_over_inf", "(+Inf) ÷ (+Inf) is NaN"),
        ("Softmax(a)", [-inf, -inf], [0, 0], "masked_row", "every score"),
        ("ReduceSum(a)", [3e38, 3e38], [0, 0], "overflow", "its result, 6e+38, is past"),
        ("MatMul(a, b)", [1e20, 1e20], [1e20, 1e20], "overflow", "its result, 2e+40, is past"),
        ("LayerNormalization<epsilon=0.0>(a, b)", [2, 2], [1, 1], "zero_over_zero", "no spread"),
        ("LayerNormalization<epsilon=-1.0>(a, b)", [2, 2], [1, 1], "domain", "its epsilon is -1"),
    ],
)
def test_the_cause_is_read_from_the_operands(provider, node, a, b, cause, detail):
    text = f"g (float[2] a, float[2] b) => (float[] y) {{ y = {node} }}"
    origin = traced(text, provider=provider, a=a, b=b).origins[-1]
    assert (origin.name, origin.cause, origin.fate) == ("y", cause, "reaches_output")
    assert detail in origin.detail


@both_backends
def test_a_negative_running_variance_is_outside_the_domain(provider):
    report = traced(
        """g (float[1,2,2] x, float[2] one, float[2] var) => (float[1,2,2] y) {
            y = BatchNormalization(x, one, one, one, var)
        }""",
        provider=provider,
        x=[[[1, 2], [3, 4]]],
        one=[1, 1],
        var=[1, -3],
    )
    assert (report.primary.cause, report.primary.detail) == ("domain", "its variance is -3")
    assert (report.primary.first_place, report.primary.nan_count) == ((0, 1, 0), 2)


def test_the_mean_of_nothing_is_an_empty_reduction():
    text = """g (float[3] x, bool[3] keep) => (float[1] y) {
        chosen = Compress(x, keep)
        y = ReduceMean(chosen)
    }"""
    report = traced(text, provider="reference", x=[1, 2, 3], keep=[0, 0, 0])
    assert (report.primary.name, report.primary.cause) == ("y", "empty_reduction")


def test_an_input_and_a_fill_value_are_stored():
    report = traced(
        """g (float[2] x) => (float[2] y) {
            shape = Shape(x)
            filled = ConstantOfShape<value = float[1] {inf}>(shape)
            y = Add(x, filled)
        }""",
        x=[1, float("nan")],
    )
    found = [(origin.name, origin.kind, origin.cause) for origin in report.origins]
    assert found == [("x", "input", "stored"), ("filled", "node", "stored")]


def test_an_operator_that_we_cannot_explain_has_an_unknown_cause():
    report = traced(
        "g (float[1,2,1,1] x) => (float[1,2,1,1] y) { y = LRN<size=1, bias=-5.0, beta=0.5>(x) }",
        provider="reference",
        x=[[[[3]], [[4]]]],
    )
    assert report.primary.cause == "unknown"


def test_only_the_values_born_at_a_node_are_counted():
    text = "g (float[4] x) => (float[4] y) { y = Log(x) }"
    origin = traced(text, x=[float("nan"), 0, -1, 1]).origins[1]
    assert (origin.nan_count, origin.neg_inf_count) == (1, 1)


@pytest.mark.parametrize(
    "call",
    [
        "QLinearAdd(x, s, p, x, s, p, zero, p)",
        "QLinearMul(x, s, p, x, s, p, zero, p)",
        "QLinearSigmoid(x, s, p, zero, p)",
        "QLinearConcat<axis=0>(zero, p, x, s, p)",
        'QGemm(x, s, p, x, s, p, "", zero, p)',
    ],
)
def test_a_zero_scale_in_onnxruntimes_quantised_operators(call):
    text = f"""g (uint8[1,1] x) => (uint8[1,1] y)
        <float s = {{0.1}}, float zero = {{0}}, uint8 p = {{0}}> {{ y = com.microsoft.{call} }}"""
    report = traced(text, imports='"com.microsoft": 1', x=[[3]])
    assert findings(report) == [("y", "division_by_zero", "absorbed")]


@both_backends
@pytest.mark.parametrize(
    ("signature", "body", "inputs", "cause"),
    [
        (
            "float[1,1,2,1] x, float[2,2] mask",
            "y = Attention(x, x, x, mask)",
            {"x": np.full((1, 1, 2, 1), 1e25), "mask": [[0, -inf], [0, 0]]},
            "overflow",
        ),
        (
            "float[1,2] mask, int64[1] target",
            "y = SoftmaxCrossEntropyLoss<ignore_index=-100>(mask, target)",
            {"mask": [[0, -inf]], "target": [-100]},
            "zero_over_zero",
        ),
    ],
)
def test_a_mask_is_not_blamed_for_a_nan_that_a_fused_node_makes_anyway(
    provider, signature, body, inputs, cause
):
    text = f"g ({signature}) => (float[] y) {{ {body} }}"
    report = traced(text, provider=provider, opset=23, **inputs)
    assert findings(report) == [("mask", "stored", "masked"), ("y", cause, "reaches_output")]


@both_backends
@pytest.mark.parametrize(
    ("x", "scale", "cause"),
    [
        ([[1, 1, 1], [inf, 2, 3]], [1, 1, 1], "zero_over_zero"),
        ([[inf, 2, 3], [1, 1, 1]], [1, 1, 1], "inf_minus_inf"),
        ([[1, 2, 3], [1, 2, 3]], [1, inf, 1], "zero_times_inf"),
    ],
)
def test_the_cause_in_a_normalisation_is_read_from_the_first_bad_row(provider, x, scale, cause):
    text = """g (float[2,3] x, float[3] scale) => (float[2,3] y) {
        y = LayerNormalization<epsilon=0.0>(x, scale) }"""
    assert traced(text, provider=provider, x=x, scale=scale).origins[-1].cause == cause


@pytest.mark.parametrize(("w", "cause"), [([1, -1], "inf_minus_inf"), ([1, 0], "zero_times_inf")])
def test_a_recurrent_node_is_diagnosed_as_the_products_in_it(w, cause):
    text = """g (float[1,1,2] x, float[1,1,2] w) => (float[] y) <float[1,1,1] r = {1}> {
        y = RNN<hidden_size=1>(x, w, r) }"""
    report = traced(text, provider="reference", x=[[[inf, inf]]], w=[[w]])
    assert report.origins[-1].cause == cause


@pytest.mark.parametrize(
    ("reduction", "update", "cause"),
    [("mul", 0, "zero_times_inf"), ("add", -np.inf, "inf_minus_inf")],
)
def test_a_scatter_fails_as_its_reduction_does(reduction, update, cause):
    text = f"""g (float[2] x, float[1] u) => (float[2] y) <int64[1,1] at = {{1}}> {{
        y = ScatterND<reduction="{reduction}">(x, at, u)
    }}"""
    assert traced(text, x=[1, np.inf], u=[update]).origins[-1].cause == cause
