from math import inf, nan

import numpy as np
import pytest

from support.tracing import both_backends, findings, traced

CONSTANTS = """<
    float zero = {0}, float one = {1}, float infinity = {inf},
    int64[1] first = {0}, int64[1] second = {1}, int64[1] last = {3}
>"""


def fate_of_log(body, x, provider, output="float"):
    """What becomes of the NaN or Inf in `bad = Log(x)`."""
    text = f"g (float[3] x) => ({output}[] y) {CONSTANTS} {{ bad = Log(x) \n {body} }}"
    return {name: fate for name, _, fate in findings(traced(text, provider=provider, x=x))}["bad"]


@both_backends
@pytest.mark.parametrize(
    "body",
    [
        "y = Exp(bad)",
        "y = Tanh(bad)",
        "y = Sigmoid(bad)",
        "y = Relu(bad)",
        "y = Max(bad, zero)",
        "y = Clip(bad, zero, one)",
        "y = Softmax(bad)",
        "y = ReduceMax(bad)",
        "y = ReduceLogSumExp(bad)",
        "y, i = TopK(bad, second)",
        "i = ArgMax(bad) \n y = Cast<to=1>(i)",
        "c = Less(bad, zero) \n y = Cast<to=1>(c)",
        "c = IsInf(bad) \n y = Where(c, zero, bad)",
        "y = Slice(bad, second, last)",
        "s = Shape(bad) \n y = Cast<to=1>(s)",
        "m = ReduceMax(bad) \n d = Sub(bad, m) \n e = Exp(d) \n s = ReduceSum(e) \n y = Div(e, s)",
        "n = Neg(bad) \n e = Exp(n) \n d = Add(e, one) \n y = Div(x, d)",
        "i = Cast<to=7>(bad) \n f = Cast<to=1>(i) \n y = Mul(f, x)",
        "s = SequenceConstruct(bad, x) \n i = Constant<value_int=1>() \n y = SequenceAt(s, i)",
    ],
)
def test_a_minus_inf_is_harmless(provider, body):
    assert fate_of_log(body, [0, 2, 3], provider) == "masked"


@both_backends
@pytest.mark.parametrize(
    "body",
    [
        "c = IsNaN(bad) \n y = Where(c, zero, bad)",
        "c = Equal(bad, bad) \n y = Where(c, bad, zero)",
        "a = Abs(bad) \n c = Less(a, infinity) \n y = Where(c, bad, zero)",
        "c = Greater(x, zero) \n y = Where(c, bad, zero)",
        "c = Greater(x, zero) \n d = Less(bad, one) \n e = And(c, d) \n y = Cast<to=1>(e)",
        "y = Gather(bad, second)",
        "y = Pow(bad, zero)",
    ],
)
def test_a_nan_is_dropped_or_repaired(provider, body):
    assert fate_of_log(body, [-1, 2, 3], provider) == "masked"


@both_backends
@pytest.mark.parametrize(
    "body",
    [
        "i = ArgMin(bad) \n y = Cast<to=1>(i)",
        "c = Greater(bad, zero) \n y = Where(c, x, zero)",
        "i = Cast<to=6>(bad) \n y = Cast<to=1>(i)",
        "c = Cast<to=9>(bad) \n y = Cast<to=1>(c)",
        "v, i = TopK(bad, second) \n y = Cast<to=1>(i)",
        "q = QuantizeLinear(bad, one) \n y = DequantizeLinear(q, one)",
        "i = ArgMax(bad) \n y = Gather(x, i)",
        "c = Greater(bad, zero) \n y = Compress(x, c)",
        "c = Greater(bad, zero) \n n = NonZero(c) \n s = Shape(n) \n y = Cast<to=1>(s)",
    ],
)
def test_a_nan_is_absorbed(provider, body):
    assert fate_of_log(body, [-1, 2, 3], provider) == "absorbed"


def test_a_nan_that_onnxruntime_skips_is_absorbed():
    assert fate_of_log("y = ReduceMax(bad)", [2, -1, 3], "cpu") == "absorbed"


@both_backends
def test_the_worst_element_decides(provider):
    text = """g (float[3] x) => (float[3] y) { bad = Log(x) \n y = Exp(bad) }"""
    report = traced(text, provider=provider, x=[0, -1, 1])
    assert findings(report) == [("bad", "domain", "reaches_output")]


HALF = (
    "g (float16[4] x) => (float16[] y) <float16 one = {15360}, float16 cap = {31258}> "  # 1, 50000
)


@both_backends
@pytest.mark.parametrize(
    ("body", "x", "fate"),
    [
        # The tail of a sigmoid, also where it is a subnormal number and not quite 0.
        ("bad = Exp(x) \n d = Add(bad, one) \n y = Div(one, d)", [12, 30, 0, 1], "masked"),
        ("bad = Exp(x) \n d = Add(bad, one) \n y = Div(x, d)", [12, 30, 0, 1], "masked"),
        ("bad = Mul(x, x) \n d = Add(bad, one) \n y = Div(one, d)", [9000, 1, 0, 1], "masked"),
        ("bad = Mul(x, x) \n y = Tanh(bad)", [300, 1, 0, 1], "masked"),
        ("bad = Mul(x, x) \n y = Min(bad, cap)", [300, 1, 0, 1], "masked"),
        # tanh(90000 ÷ 50000) is 0.95, not 1.
        ("bad = Mul(x, x) \n s = Div(bad, cap) \n y = Tanh(s)", [300, 1, 0, 1], "absorbed"),
        ("bad = ReduceSum(x) \n y = Div(x, bad)", [4e4, 4e4, 1, 1], "absorbed"),
        ("bad = ReduceSum(x) \n r = Reciprocal(bad) \n y = Mul(x, r)", [4e4] * 4, "absorbed"),
        ("bad = Mul(x, x) \n i = ArgMax(bad) \n y = Cast<to=10>(i)", [300, 400, 0, 1], "absorbed"),
        ("bad = Mul(x, x) \n i = ArgMax(bad) \n y = Cast<to=10>(i)", [3, 400, 0, 1], "masked"),
    ],
)
def test_an_overflow_is_judged_by_wider_arithmetic(provider, body, x, fate):
    report = traced(HALF + f"{{ {body} }}", provider=provider, x=x)
    assert findings(report) == [("bad", "overflow", fate)]


@both_backends
def test_overflows_that_hide_one_another_are_all_absorbed(provider):
    def normalise(x, n):
        return f"""square{n} = Mul({x}, {x}) \n sum{n} = ReduceSum(square{n}) \n
            root{n} = Sqrt(sum{n}) \n inverse{n} = Div(one, root{n}) \n
            y{n} = Mul({x}, inverse{n}) \n"""

    body = normalise("x", 1) + "h = Add(x, y1) \n" + normalise("h", "")
    report = traced(HALF + f"{{ {body} }}", provider=provider, x=[300, 1, 2, 3])
    assert [fate for *_, fate in findings(report)] == ["absorbed", "absorbed"]
    assert (report.primary.name, report.primary.fate_node) == ("square1", "inverse1")


@both_backends
def test_a_wrong_zero_is_blamed_for_the_nan_that_it_makes(provider):
    body = "bad = ReduceSum(x) \n z = Div(x, bad) \n n = ReduceSum(z) \n y = Div(z, n)"
    report = traced(HALF + f"{{ {body} }}", provider=provider, x=[4e4] * 4)
    assert [fate for *_, fate in findings(report)] == ["reaches_output"] * 2
    assert report.primary.name == "bad"


@both_backends
def test_a_mask_is_not_blamed_for_a_nan_beside_it(provider):
    report = traced(
        """g (float[3] x) => (float[3] y) <float[3] mask = {0, 0, -inf}> {
            bad = Sqrt(x) \n scores = Add(bad, mask) \n y = Softmax(scores)
        }""",
        provider=provider,
        x=[-1, -1, -1],
    )
    assert findings(report) == [("mask", "stored", "masked"), ("bad", "domain", "reaches_output")]


@both_backends
def test_an_infinite_variance_zeroes_a_channel(provider):
    report = traced(
        """g (float[1,2] x) => (float[1,2] y) <float[2] one = {1, 1}, float[2] var = {1, inf}> {
            y = BatchNormalization(x, one, one, one, var)
        }""",
        provider=provider,
        x=[[3, 4]],
    )
    assert findings(report) == [("var", "stored", "absorbed")]


@both_backends
def test_a_fused_attention_takes_its_mask_harmlessly(provider):
    x = np.random.default_rng(0).normal(size=(1, 1, 2, 4))
    report = traced(
        """g (float[1,1,2,4] x, float[2,2] mask) => (float[1,1,2,4] y) {
            y = Attention(x, x, x, mask)
        }""",
        provider=provider,
        opset=23,
        x=x,
        mask=[[0, -inf], [0, 0]],
    )
    assert findings(report) == [("mask", "stored", "masked")]


@both_backends
@pytest.mark.parametrize(("kept", "fate"), [(0, "reaches_output"), (3, "masked")])
def test_a_convolution_spreads_a_nan_no_further_than_its_window(provider, kept, fate):
    report = traced(
        """g (float[1,1,5] x, int64[1] kept) => (float[1,1,1] y) <float[1,1,2] w = {1, 1}> {
            c = Conv(x, w) \n y = Gather<axis=2>(c, kept)
        }""",
        provider=provider,
        x=[[[1, nan, 1, 1, 1]]],
        kept=[kept],
    )
    assert findings(report) == [("x", "stored", fate)]


@both_backends
@pytest.mark.parametrize(
    ("ids", "fate", "verdict"), [(0, "dormant", "suspect"), (1, "reaches_output", "non_finite")]
)
def test_a_nan_in_an_embedding_row_is_dormant_until_it_is_read(provider, ids, fate, verdict):
    report = traced(
        """g (int64[1] ids) => (float[1,2] y) <float[2,2] table = {1, 2, nan, 4}> {
            y = Gather(table, ids)
        }""",
        provider=provider,
        ids=[ids],
    )
    assert (findings(report), report.verdict) == ([("table", "stored", fate)], verdict)


def test_an_unread_inf_in_a_weight_is_masked_but_mentioned():
    report = traced(
        """g (int64[1] ids) => (float[1] y) <float[2] table = {1, inf}> {
            y = Gather(table, ids)
        }""",
        ids=[0],
    )
    assert report.verdict == "clean"
    assert report.warnings == ("table holds +Inf, which these inputs did not read",)


def test_a_nan_fill_value_that_is_not_chosen_is_masked():
    report = traced(
        """g (float[2] x, bool[2] c) => (float[2] y) <float fill = {nan}> {
            y = Where(c, fill, x)
        }""",
        x=[1, 2],
        c=[0, 0],
    )
    assert findings(report) == [("fill", "stored", "masked")]


@pytest.mark.parametrize(
    ("signature", "body", "inputs", "fate"),
    [
        (
            "float[1,1,1,2] x, float[1,1,2,2] image",
            'y = GridSample<mode="nearest">(image, x)',
            {"x": [[[[nan, 0]]]], "image": [[[[1, 2], [3, 4]]]]},
            "absorbed",
        ),
        ("float[2] x", "i = ArgMax(x) \n y = Cast<to=1>(i)", {"x": [-inf, -inf]}, "absorbed"),
        ("float[1,2] x", "i = Multinomial(x) \n y = Cast<to=1>(i)", {"x": [[-inf, 0]]}, "masked"),
        (
            "float[2] x, int64[2] at, float[2] new",
            'y = ScatterElements<reduction="max">(x, at, new)',
            {"x": [-inf, -inf], "at": [0, 1], "new": [1, 2]},
            "masked",
        ),
        (
            "float[1,1,2] x, float[1,2,4] boxes, int64[1] most",
            "i = NonMaxSuppression(boxes, x, most) \n y = Cast<to=1>(i)",
            {"x": [[[-inf, 1]]], "boxes": [[[0, 0, 1, 1], [2, 2, 3, 3]]], "most": [1]},
            "masked",
        ),
        (
            "float[2,1,1] x, float[1,1,1] w, int32[1] length",
            'y = RNN<hidden_size=1>(x, w, w, "", length)',
            {"x": [[[1]], [[nan]]], "w": [[[1]]], "length": [1]},
            "masked",
        ),
        ("float[2] x", "q, y, z = DynamicQuantizeLinear(x)", {"x": [-inf, 1]}, "reaches_output"),
    ],
)
def test_operators_that_sample_select_or_skip(signature, body, inputs, fate):
    report = traced(f"g ({signature}) => (float[] y) {{ {body} }}", **inputs)
    assert findings(report) == [("x", "stored", fate)]


@both_backends
@pytest.mark.parametrize(
    ("signature", "body", "inputs"),
    [
        ("float x, float best", "bad = Sqrt(x) \n y = Less(bad, best)", {"x": -1, "best": inf}),
        (
            "float x, float z",
            "bad = Sqrt(x) \n l = Log(z) \n y = Greater(bad, l)",
            {"x": -1, "z": 0},
        ),
        # 400² is greater than 300², but Inf is not greater than Inf.
        (
            "float16 x, float16 z",
            "bad = Mul(x, x) \n s = Mul(z, z) \n y = Greater(bad, s)",
            {"x": 400, "z": 300},
        ),
    ],
)
def test_a_comparison_with_a_fed_or_computed_inf_is_no_test_of_finiteness(
    provider, signature, body, inputs
):
    report = traced(f"g ({signature}) => (bool y) {{ {body} }}", provider=provider, **inputs)
    assert (report.primary.name, report.primary.fate) == ("bad", "absorbed")


@both_backends
@pytest.mark.parametrize("choice", ["y = ArgMax(bad)", "v, y = TopK(bad, k)"])
@pytest.mark.parametrize(("x", "fate"), [([1, 3, 2], "absorbed"), ([-1, 3, -2], "masked")])
def test_a_temperature_of_zero_ties_the_positive_scores(provider, choice, x, fate):
    text = f"""g (float[3] x, float t) => (int64[1] y) <int64[1] k = {{1}}> {{
        bad = Div(x, t) \n {choice} }}"""
    report = traced(text, provider=provider, x=x, t=0)
    assert findings(report) == [("bad", "division_by_zero", fate)]


@both_backends
@pytest.mark.parametrize(
    ("body", "fate"),
    [
        ("l = Log(bad) \n y = Div(x, l)", "absorbed"),  # truly 1
        ("l = Log(bad) \n m = Mul(l, small) \n y = Tanh(m)", "absorbed"),  # truly tanh(0.8)
        ("i = ArgMax(bad) \n y = Cast<to=1>(i)", "absorbed"),  # truly 1
        ("l = Log(bad) \n y = Tanh(l)", "masked"),
        ("d = Add(bad, small) \n y = Div(x, d)", "masked"),
    ],
)
def test_an_exponential_past_float64_is_still_no_true_infinity(provider, body, fate):
    text = f"g (float[2] x) => (float[] y) <float small = {{0.001}}> {{ bad = Exp(x) \n {body} }}"
    assert findings(traced(text, provider=provider, x=[800, 900])) == [("bad", "overflow", fate)]


@both_backends
@pytest.mark.parametrize(("weight", "fate"), [(1e-5, "absorbed"), (1, "masked")])
def test_an_overflow_saturates_a_recurrent_gate_only_if_its_true_value_would(
    provider, weight, fate
):
    report = traced(
        """g (float16[1,1,1] x, float16[1,1,1] w) => (float16[] y) {
            bad = Mul(x, x) \n y = RNN<hidden_size=1>(bad, w, w)
        }""",
        provider=provider,
        x=[[[300]]],  # tanh(90,000 × 1e-5) is 0.72
        w=[[[weight]]],
    )
    assert findings(report) == [("bad", "overflow", fate)]


@both_backends
@pytest.mark.parametrize(
    "softmax",
    [
        "y = Softmax(s)",
        "m = ReduceMax(s) \n d = Sub(s, m) \n e = Exp(d) \n t = ReduceSum(e) \n y = Div(e, t)",
    ],
)
@pytest.mark.parametrize(
    ("mask", "fate"),
    [
        ([-1e9, 0, 0], "masked"),
        ([-1e4, 0, 0], "masked"),
        ([0, -1e9, 0], "absorbed"),
        ([-1e4, -1e4, -1e4], "absorbed"),  # a Softmax ignores what is added to its whole row
        ([-5, 0, 0], "absorbed"),
    ],
)
def test_a_finite_mask_removes_a_wrong_score(provider, softmax, mask, fate):
    text = f"""g (float[3] x, float[3] mask) => (float[3] y) {{
        bad = Sqrt(x) \n c = Less(bad, x) \n wrong = Cast<to=1>(c)
        s = Add(wrong, mask) \n {softmax} }}"""
    report = traced(text, provider=provider, x=[-1, 2, 3], mask=mask)
    assert findings(report) == [("bad", "domain", fate)]


@both_backends
def test_an_imputer_repairs_a_missing_value(provider):
    report = traced(
        """g (float[1,2] x) => (float[1,2] y) {
            y = ai.onnx.ml.Imputer<imputed_value_floats=[1.0], replaced_value_float=nan>(x)
        }""",
        provider=provider,
        imports='"ai.onnx.ml": 3',
        x=[[nan, 1]],
    )
    assert findings(report) == [("x", "stored", "masked")]
