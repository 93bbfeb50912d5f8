import math

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

from nanscope import init
from nanscope.engine.errors import UsageError
from nanscope.engine.init.schemes import PRESETS, SCHEMES, initialiser

SHAPE = (96, 40, 3, 3)  # PyTorch: fans 360 and 864
KERAS_SHAPE = (3, 3, 40, 96)


def symmetric(bound):
    return stats.uniform(-bound, 2 * bound)


def bell(variance):
    return stats.norm(0, math.sqrt(variance))


def cut(variance):
    return stats.truncnorm(-2, 2, 0, math.sqrt(variance) / 0.87962566103423978)


LAWS = [
    ("uniform", {}, stats.uniform(0, 1)),
    ("uniform", {"low": -3, "high": 2}, stats.uniform(-3, 5)),
    ("normal", {"mean": 1, "std": 0.5}, stats.norm(1, 0.5)),
    ("truncated_normal", {"mean": 1, "std": 0.02}, stats.truncnorm(-2, 2, 1, 0.02)),
    ("truncated_normal", {"cutoff": 0.9}, stats.truncnorm(-0.9, 0.9)),
    ("kaiming_normal", {}, bell(2 / 360)),
    ("kaiming_normal", {"mode": "fan_out", "nonlinearity": "tanh"}, bell(25 / 9 / 864)),
    ("kaiming_normal", {"mode": "fan_avg"}, bell(2 / 612)),
    ("kaiming_normal", {"fan_in": 10}, bell(2 / 10)),
    ("kaiming_normal", {"convention": "keras"}, cut(2 / 360)),
    ("kaiming_uniform", {}, symmetric(math.sqrt(6 / 360))),
    ("kaiming_uniform", {"nonlinearity": "linear"}, symmetric(math.sqrt(3 / 360))),
    ("xavier_normal", {"gain": 3}, bell(9 * 2 / 1224)),
    ("xavier_normal", {"fan_out": 40}, bell(2 / 400)),
    ("xavier_normal", {"convention": "jax"}, cut(2 / 1224)),
    ("xavier_uniform", {}, symmetric(math.sqrt(6 / 1224))),
    ("lecun_normal", {}, bell(1 / 360)),
    ("lecun_uniform", {"convention": "jax"}, symmetric(math.sqrt(3 / 360))),
    ("orthogonal", {"gain": 2}, stats.beta(359 / 2, 359 / 2, -2, 4)),
    ("pytorch_default", {}, symmetric(1 / math.sqrt(360))),
    ("keras_default", {}, symmetric(math.sqrt(6 / 1224))),
    ("jax_default", {}, cut(1 / 360)),
]


def shape_for(name, options):
    return SHAPE if initialiser(name, **options).options.convention == "pytorch" else KERAS_SHAPE


def test_the_laws_above_cover_every_random_scheme():
    assert {row[0] for row in LAWS} == {*SCHEMES, *PRESETS} - {"constant", "zeros", "ones"}


@pytest.mark.parametrize(("name", "options", "expected"), LAWS)
def test_a_sample_passes_kolmogorov_smirnov(name, options, expected):
    shape = shape_for(name, options)
    if name in PRESETS:
        values = init.preset(name, shape, seed=1)
    else:
        values = getattr(init, name)(shape, seed=1, **options)
    assert (values.shape, values.dtype) == (shape, np.float32)
    assert stats.kstest(values.ravel(), expected.cdf).pvalue > 0.01
    assert stats.kstest(values.ravel() * 1.1, expected.cdf).pvalue < 1e-6


@pytest.mark.parametrize(("name", "options", "expected"), LAWS)
def test_density_and_moments_are_exact(name, options, expected):
    law = initialiser(name, **options).law(shape_for(name, options)).distribution
    x = expected.mean() + expected.std() * np.linspace(-4.01, 4.01, 50)
    np.testing.assert_allclose(law.density(x), expected.pdf(x), rtol=1e-9)
    assert (law.mean, law.std) == pytest.approx((expected.mean(), expected.std()), abs=1e-12)


def test_constants():
    np.testing.assert_array_equal(init.zeros((2, 3)), np.zeros((2, 3), np.float32), strict=True)
    np.testing.assert_array_equal(init.ones(4, dtype="float16"), np.ones(4, "f2"), strict=True)
    np.testing.assert_array_equal(init.constant((), 2.5), np.array(2.5, "f4"), strict=True)
    assert init.normal((0, 3)).shape == (0, 3)
    assert set(init.normal(5, mean=2, std=0)) == {2}


@pytest.mark.parametrize(
    ("shape", "convention", "matrix"),
    [
        ((8, 8), "pytorch", (8, 8)),
        ((20, 5), "pytorch", (20, 5)),
        ((4, 3, 2, 2), "pytorch", (4, 12)),
        ((2, 2, 3, 4), "keras", (12, 4)),
    ],
)
def test_orthogonal_is_orthogonal(shape, convention, matrix):
    q = init.orthogonal(shape, gain=3, convention=convention, seed=0).reshape(matrix) / 3
    q = q if matrix[0] <= matrix[1] else q.T
    np.testing.assert_allclose(q @ q.T, np.eye(len(q)), atol=1e-6)


def test_orthogonal_favours_no_sign():
    rng = np.random.default_rng(0)
    corners = [init.orthogonal((3, 3), seed=rng)[0, 0] for _ in range(300)]
    assert stats.kstest(corners, symmetric(1).cdf).pvalue > 0.01  # Archimedes' hat-box theorem


def test_the_formula_has_its_numbers_filled_in():
    assert initialiser("kaiming_uniform").law((10, 600)).formula == (
        "bound = gain · √(3 / fan_in) = 1.414 · √(3 / 600) = 0.1"
    )
    assert initialiser("xavier_normal").law((50, 150)).formula == (
        "deviation = gain · √(2 / (fan_in + fan_out)) = 1 · √(2 / 200) = 0.1"
    )


def test_a_seed_repeats_and_a_generator_moves_on():
    rng = np.random.default_rng(7)
    first, second = init.normal(9, seed=rng), init.normal(9, seed=rng)
    np.testing.assert_array_equal(first, init.normal(9, seed=7))
    assert not np.array_equal(first, second)
    assert not np.array_equal(init.normal(9), init.normal(9))


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", ml_dtypes.bfloat16])
def test_out_is_filled_in_place_whatever_its_strides(dtype):
    whole = np.zeros((12, 4), dtype)
    view = whole[::2].T
    assert init.xavier_uniform(out=view, seed=3) is view
    np.testing.assert_array_equal(view, init.xavier_uniform((4, 6), dtype=dtype, seed=3))
    assert not whole[1::2].any()


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
def test_rounding_keeps_values_within_their_bounds(dtype):
    values = init.uniform(20_000, low=0.1, high=1, dtype=dtype, seed=0)
    assert values.dtype.name == dtype
    assert 0.1 <= values.astype("f8").min() < 0.11
    assert 0.87 < values.astype("f8").max() < 1


def test_a_range_as_wide_as_the_dtype_does_not_overflow():
    assert init.uniform(1000, low=-3e38, high=3e38, seed=0).max() > 2e38


def test_given_fans_serve_a_shape_without_any():
    assert 0.99 < init.kaiming_uniform(2000, fan_in=6, seed=0).max() <= 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: init.normal(3, std=-1), "std must not be negative"),
        (lambda: init.normal(3, mean=math.nan), "mean must be a finite number"),
        (lambda: init.normal(3, std="1"), "std must be a finite number"),
        (lambda: init.uniform(3, low=1, high=1), "low must be below high"),
        (lambda: init.uniform(3, low=1.01, high=1.02, dtype="float8_e5m2"), "has no value within"),
        (lambda: init.truncated_normal(3, cutoff=0), "cutoff must be above zero"),
        (lambda: init.kaiming_normal((3, 0)), "fan of zero"),
        (lambda: init.kaiming_normal((3, 3), fan_in=0), "fan_in must be .* at least 1"),
        (lambda: init.xavier_normal(3, fan_in=3), "pass fan_in and fan_out"),
        (lambda: init.xavier_normal((3, 3), gain=-1), "gain must not be negative"),
        (lambda: init.kaiming_normal((3, 3), nonlinearity="ReLU"), "did you mean 'relu'"),
        (lambda: init.kaiming_normal((3, 3), mode="in"), "fan_in, fan_out, fan_avg"),
        (lambda: init.fans((3, 3), convention="torch"), "did you mean 'pytorch'"),
        (lambda: init.orthogonal(3), "two axes or more"),
        (lambda: init.preset("normal", (3, 3)), "unknown preset"),
        (lambda: init.constant(3, 1e5, dtype="float16"), "do not fit float16"),
        (lambda: init.normal(99, std=1e39, seed=0), "do not fit float32"),
        (lambda: init.zeros(3, dtype="int32"), "not int32"),
        (lambda: init.zeros(3, dtype="complex64"), "not complex64"),
        (lambda: init.zeros(3, dtype="float8_e8m0fnu"), "not float8_e8m0fnu"),
        (lambda: init.zeros((3, -1)), "shape must be"),
        (lambda: init.zeros((10**9, 10**9, 10**9)), "does not fit in memory"),
        (lambda: init.zeros(), "give a shape"),
        (lambda: init.normal(3, seed=-1), "seed"),
        (lambda: init.zeros(3, out=np.empty(4)), r"out has shape \(4,\)"),
        (lambda: init.zeros(dtype="float16", out=np.empty(4)), "out is float64"),
        (lambda: init.zeros(out=[1.0]), "must be a numpy array"),
        (lambda: init.zeros(out=np.broadcast_to(1.0, 3)), "read-only"),
    ],
)
def test_nonsense_is_refused_by_name(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_a_refused_call_leaves_out_as_it_was():
    out = np.ones(50, np.float16)
    with pytest.raises(UsageError):
        init.normal(std=1e6, out=out, seed=0)
    assert (out == 1).all()
