import numpy as np
import pytest

from support.tracing import both_backends, findings, traced


@both_backends
@pytest.mark.parametrize(
    ("dtype", "body", "x", "count"),
    [
        ("uint8", "Sub(x, k)", [44, 200, 99], 2),
        ("uint8", "Add(x, k)", [155, 156, 0], 1),
        ("int8", "Mul(x, k)", [1, 2, -2], 2),
        ("int8", "Abs(x)", [-128, -127, 5], 1),
        ("int32", "Neg(x)", [-(2**31), 1, 2], 1),
        ("int32", "Mul(x, x)", [46340, 46341, -50000], 2),
        ("int64", "Mul(x, x)", [2**32, 2**31, 3], 1),
        ("int32", "MatMul(x, x)", [30000, 30000, 30000], 1),
        ("int32", "CumSum(x, zero)", [2**30, 2**30 - 1, 1], 1),
        ("int64", "Cast<to=6>(x)", [2**31, 2**31 - 1, -(2**31)], 1),
        ("int32", "Cast<to=2>(x)", [-1, 255, 256], 2),
        ("float", "Cast<to=2>(x)", [300.5, 255.9, -0.5], 1),
    ],
)
def test_a_wrap_that_reaches_an_output_is_suspect(dtype, body, x, count, provider):
    text = f"""g ({dtype}[3] x) => (float[] y) <{dtype} k = {{100}}, int64 zero = {{0}}> {{
        w = {body} \n y = Cast<to=1>(w)
    }}"""
    report = traced(text, provider=provider, x=x)
    assert (report.verdict, findings(report)) == ("suspect", [("w", "overflow", "absorbed")])
    assert report.primary.wrong_count == count


@pytest.mark.parametrize(
    "body",
    [
        "y = Mod(w, k)",
        "y = BitwiseAnd(w, k)",
        'v = Add(w, x) \n t = Transpose(v) \n y = BitShift<direction="RIGHT">(t, two)',
        "v = Transpose(w) \n y = Add(v, k)",
        "c = Less(x, k) \n v = Sub(k, x) \n y = Where(c, v, w)",
    ],
    ids=["mod", "and", "hash", "undone", "not chosen"],
)
def test_a_wrap_that_is_meant_or_undone_is_masked(body):
    text = f"""g (uint8[3] x) => (uint8[3] y) <uint8 k = {{100}}, uint8 two = {{2}}> {{
        w = Sub(x, k) \n {body}
    }}"""
    report = traced(text, x=[44, 144, 99])
    assert report.verdict == "clean"
    assert findings(report)[0] == ("w", "overflow", "masked")


def test_the_usual_way_from_uint8_to_int8_is_clean():
    text = """g (uint8[3] x) => (int8[3] y) <uint8 k = {128}> {
        w = Sub(x, k) \n y = Cast<to=3>(w)
    }"""
    assert traced(text, x=[0, 127, 255]).verdict == "clean"


def test_a_mod_of_floats_does_not_excuse_an_earlier_wrap():
    text = """g (uint8[1] x) => (float[1] y) <uint8 k = {100}, float m = {7}> {
        w = Sub(x, k) \n f = Cast<to=1>(w) \n y = Mod<fmod=1>(f, m)
    }"""
    assert traced(text, x=[44]).verdict == "suspect"


def test_a_wrap_that_chooses_a_branch_is_suspect():
    text = """g (uint8 x) => (float y) <uint8 k = {100}> {
        w = Sub(x, k) \n c = Greater(w, k)
        y = If(c) <then_branch = a () => (float p) { p = Constant<value_float=1.0>() },
                   else_branch = b () => (float q) { q = Constant<value_float=2.0>() }>
    }"""
    assert findings(traced(text, x=44)) == [("w", "overflow", "absorbed")]


def test_arithmetic_at_the_end_of_int64_that_fits_is_no_wrap():
    text = """g (int64[2] x) => (int64[2] y) <int64 one = {1}> { w = Sub(x, one) \n y = Neg(w) }"""
    assert traced(text, x=[2**63 - 1, 2**62 + 1]).origins == ()


@pytest.mark.parametrize(("terms", "verdict"), [(33_000, "clean"), (33_100, "suspect")])
def test_a_quantised_product_wraps_past_int32(terms, verdict):
    text = "g (uint8[1, n] x, uint8[n, 1] w) => (int32[1, 1] y) { y = MatMulInteger(x, w) }"
    assert (255 * 255 * terms >= 2**31) == (verdict == "suspect")
    assert traced(text, x=np.full((1, terms), 255), w=np.full((terms, 1), 255)).verdict == verdict
