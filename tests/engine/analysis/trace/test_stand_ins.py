"""Finite numbers that stand for an Inf, or for the tail that an overflow rounded to zero."""

from math import inf

import pytest

from support.tracing import both_backends, findings, traced

SHARE = "p = Exp(a) \n bad = Exp(b) \n sum = Add(p, bad) \n share = Div(p, sum) \n"


def share_then(body, provider, dtype, a, b, k):
    """The share is eᵃ ÷ (eᵃ + eᵇ). Its first element is 0 for eᵃ⁻ᵇ, and its second is ½."""
    text = f"g ({dtype}[2] a, {dtype}[2] b, {dtype}[2] k) => ({dtype}[] y) {{ {SHARE} {body} }}"
    return traced(text, provider=provider, a=[a, 0], b=[b, 0], k=k)


@both_backends
@pytest.mark.parametrize(
    ("body", "k", "fate"),
    [
        # The true share is e⁻¹¹ = 1.7e-5.
        ("s = Add(share, k) \n y = Log(s)", [1e-6, 1e-6], "absorbed"),  # -13.8 for -10.9
        ("t = Transpose(share) \n s = Max(t, k) \n y = Log(s)", [1e-6, 1e-6], "absorbed"),
        ("s = Add(share, k) \n y = Div(share, s)", [1e-6, 1e-6], "absorbed"),  # 0 for 0.94
        ("y = Mul(share, k)", [5e4, 1], "absorbed"),  # 0 for 0.84, beside 0.5
        ("c = Greater(share, k) \n y = Where(c, a, b)", [0, 0], "absorbed"),
        ("y = Identity(share)", [0, 0], "masked"),
        ("y = Mul(share, k)", [5e4, 5e4], "masked"),  # 0 for 0.84, beside 25,000
        ("s = Sub(k, share) \n y = Log(s)", [1, 1], "masked"),
        ("s = Add(share, k) \n y = Log(s)", [0.1, 0.1], "masked"),
        ("c = Greater(share, k) \n y = Where(c, a, b)", [0.1, 0.1], "masked"),
        ("w = Cast<to=11>(share) \n y = CastLike(w, k)", [0, 0], "masked"),
        ("i = Cast<to=6>(share) \n y = CastLike(i, k)", [0, 0], "masked"),
        ("y = MatMul(share, k)", [1, 1], "masked"),
    ],
)
def test_a_lost_tail_is_harmless_until_a_node_magnifies_it(provider, body, k, fate):
    report = share_then(body, provider, "float16", 0.2, 11.2, k)
    assert findings(report) == [("bad", "overflow", fate)]


@both_backends
@pytest.mark.parametrize(("b", "primary"), [(89, "bad"), (300, "y")])
def test_a_lost_tail_is_blamed_for_log_zero_unless_it_would_be_zero_anyway(provider, b, primary):
    report = share_then("y = Log(share)", provider, "float", 70, b, [0, 0])
    assert (report.verdict, report.primary.name) == ("non_finite", primary)


def test_a_harmless_tail_is_said_to_end_where_the_inf_does():
    report = share_then("y = Mul(share, k)", "cpu", "float", 70, 89, [1, 1])
    assert report.origins[0].fate_node == "share"


@pytest.mark.parametrize(
    ("body", "x", "fate"),
    [
        ("y = Clip(x, one)", [inf, 2], "absorbed"),  # 3.4e38
        ("n = ReduceL2(x) \n c = Clip(n, one) \n y = Div(one, c)", [inf, 2], "absorbed"),
        ("c = Clip(x, one) \n q = Div(two, c) \n y = Tanh(q)", [inf, 2], "absorbed"),
        ("y = MaxPool<kernel_shape=[2]>(x)", [-inf, -inf], "absorbed"),
        ("y = MaxPool<kernel_shape=[2]>(x)", [-inf, 2], "masked"),
        ("y = Clip(x, one, top)", [inf, 2], "masked"),  # as nan_to_num does
        ("c = Clip(x, one) \n y = Tanh(c)", [inf, 2], "masked"),
        ("c = Clip(x, one) \n h = Div(c, two) \n y = Min(h, two)", [inf, 2], "masked"),
        ('c = Clip(x, "", two) \n y = Softmax(c)', [-inf, 1], "masked"),
        ('c = Clip(x, "", two) \n e = Exp(c) \n y = ReduceSum(e)', [-inf, 1], "masked"),
        ('c = Clip(x, "", two) \n y = Softmax(c)', [-inf, -inf], "absorbed"),  # truly no choice
        ("c = Clip(x, one) \n i = ArgMax<axis=2>(c) \n y = CastLike(i, x)", [inf, inf], "absorbed"),
        ("c = Clip(x, one) \n i = ArgMax<axis=2>(c) \n y = CastLike(i, x)", [inf, 2], "masked"),
        (
            'c = Clip(x, "", two) \n i = Flatten(c) \n m = Multinomial(i) \n y = Cast<to=1>(m)',
            [-inf, 1],
            "masked",
        ),
        ("c = Clip(x, one) \n s = Sub(c, top) \n y = Tanh(s)", [inf, 2], "absorbed"),
        ("c = Clip(x, one) \n s = Div(c, top) \n y = Tanh(s)", [inf, 2], "absorbed"),
        ("c = Clip(x, one) \n y = Mul(c, c)", [inf, 2], "reaches_output"),
    ],
)
def test_an_inf_that_a_kernel_turns_into_the_largest_number_is_still_followed(body, x, fate):
    report = traced(
        f"""g (float[1,1,2] x) => (float[] y)
        <float one = {{1}}, float two = {{2}}, float top = {{3.4028234e38}}> {{ {body} }}""",
        x=[[x]],
    )
    assert findings(report)[0] == ("x", "stored", fate)


@pytest.mark.parametrize(
    ("body", "fate"),
    [
        # The squares are 90,000 and 160,000, and both become 65,504.
        ("i = ArgMax(c) \n y = Cast<to=1>(i)", "absorbed"),
        ("s = Softmax(c) \n y = Cast<to=1>(s)", "absorbed"),
        ("h = Div(c, k) \n g = Greater(h, x) \n y = Cast<to=1>(g)", "absorbed"),  # 262 for 360
        ("t = Tanh(c) \n y = Cast<to=1>(t)", "masked"),
        ("n = Neg(c) \n w = Cast<to=1>(n) \n y = Exp(w)", "masked"),
    ],
)
def test_a_capped_overflow_is_judged_by_wider_arithmetic(body, fate):
    text = f"""g (float16[2] x, float16 k) => (float[] y) {{
        bad = Mul(x, x) \n c = Clip(bad, k) \n {body} }}"""
    assert findings(traced(text, x=[300, 400], k=250)) == [("bad", "overflow", fate)]


@pytest.mark.parametrize("between", ["Identity(c)", "Div(c, top)"])
def test_a_capped_mask_is_still_a_mask_in_a_wider_dtype(between):
    text = f"""g (float16[2] x, float16 top) => (float[2] y) {{
        c = Clip(x, "", top) \n d = {between} \n w = Cast<to=1>(d) \n y = Softmax(w) }}"""
    assert findings(traced(text, x=[-inf, 1], top=300)) == [("x", "stored", "masked")]


@both_backends
@pytest.mark.parametrize("first", [1, 3])
def test_an_infinite_deviation_is_no_reciprocal_where_the_data_happens_to_be_one(provider, first):
    text = "g (float[2] x) => (float[2] y) <float[2] std = {inf, 1}> { y = Div(x, std) }"
    assert findings(traced(text, provider=provider, x=[first, 2])) == [
        ("std", "stored", "absorbed")
    ]
