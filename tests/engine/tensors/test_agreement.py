import numpy as np
import pytest

from nanscope.engine.errors import UsageError
from nanscope.engine.tensors.agreement import Precision, Tolerance, check_tolerance, judge

FULL = Tolerance.for_precision(Precision.FULL)


@pytest.fixture
def reference():
    return np.random.default_rng(0).standard_normal((1000, 1000)).astype(np.float32)


@pytest.mark.parametrize(
    ("precision", "limit"),
    [(Precision.FULL, 1e-4), (Precision.FLOAT16, 1e-2), (Precision.BFLOAT16, 5e-2)],
)
def test_the_relative_error_is_held_to_the_precisions_limit(reference, precision, limit):
    tolerance = Tolerance.for_precision(precision)
    assert judge(reference * (1 + 0.9 * limit), reference, tolerance).agrees
    assert not judge(reference * (1 + 1.1 * limit), reference, tolerance).agrees


def test_one_element_in_a_million_that_is_far_off_is_found(reference):
    value = reference.copy()
    value[701, 3] += 0.05
    found = judge(value, reference, FULL)
    assert found.relative_error < 1e-4
    assert "far off" in found.reason
    assert "[701, 3]" in found.reason


def test_a_mask_filler_does_not_hide_the_other_values(reference):
    reference[:, 400:] = np.finfo(np.float32).min
    value = reference.copy()
    value[:, :400] *= 1.05
    assert judge(value, reference, FULL).relative_error < 1e-30
    assert not judge(value, reference, FULL).agrees


@pytest.mark.parametrize("filler", [-1e3, -1e4, -1e5])
def test_a_mask_that_is_added_does_not_hide_the_other_values(reference, filler):
    mask = np.where(np.arange(1000) < 400, 0, filler).astype(np.float32)
    wrong = judge(reference * np.float32(1.05) + mask, reference + mask, FULL)
    assert wrong.relative_error < 1e-4
    assert "far off" in wrong.reason
    assert judge(reference * np.float32(1 + 1e-6) + mask, reference + mask, FULL).agrees


@pytest.mark.parametrize("shift", [0, -5])
def test_rounding_in_a_tensor_of_large_values_is_not_far_off(reference, shift):
    noise = np.random.default_rng(1).standard_normal(reference.shape) * 1e-6
    large = (reference.astype(np.float64) + shift) * 1e5
    assert judge(large + noise * 1e5, large, FULL).agrees


def test_rounding_near_zero_and_in_large_values_is_not_far_off(reference):
    reference[0, :2] = 0, 900
    value = reference.copy()
    value[0, :2] = 1e-6, 900.01
    assert judge(value, reference, FULL).agrees


def test_a_wide_tolerance_forgives_no_nan_and_no_integer():
    wide = Tolerance.for_precision(Precision.FULL, 100.0)
    assert judge(np.array([9.0, 1.0]), np.array([1.0, 1.0]), wide).agrees
    assert judge(np.array([np.nan, np.inf]), np.array([np.nan, np.inf]), FULL).agrees
    assert not judge(np.array([np.nan, 1.0]), np.array([1.0, 1.0]), wide).agrees
    assert not judge(np.array([2**60 + 1]), np.array([2**60]), wide).agrees
    assert "(1,) against (1, 1)" in judge(np.ones(1), np.ones((1, 1)), wide).reason


@pytest.mark.parametrize("tolerance", [-1, np.nan, np.inf, "0.1"])
def test_a_senseless_tolerance_is_refused(tolerance):
    with pytest.raises(UsageError):
        check_tolerance(tolerance)
