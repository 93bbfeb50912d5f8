import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanscope.engine.errors import ShapeError
from nanscope.engine.tensors.comparison import absolute_error, compare
from support.arrays import FLOATS, OTHERS, kinds_of, seeded, tensors, widened


@seeded
@given(tensors([d for d in (*FLOATS, *OTHERS) if d != np.float64]), st.integers(0, 99))
def test_errors_follow_their_definitions(tiny_chunks, b, seed):
    random = np.random.default_rng(seed)
    a = np.where(random.random(b.shape) < 0.3, random.choice([1.5, np.inf], b.shape), widened(b))
    both = np.isfinite(a) & np.isfinite(widened(b))
    errors, norm = np.abs(a[both] - widened(b)[both]), np.linalg.norm(widened(b)[both])
    wrong = np.any([x != y for x, y in zip(kinds_of(a), kinds_of(b), strict=True)], axis=0)
    for ours, theirs in ((a.real, widened(b).real), (a.imag, widened(b).imag)):
        wrong |= ~both & (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    found = compare(a, b)
    assert (found.mismatched, found.compared) == (wrong.sum(), both.sum())
    assert found.max_abs_error == pytest.approx(errors.max(initial=0))
    relative = np.linalg.norm(errors) / norm if norm else (math.inf if errors.any() else 0)
    assert found.relative_error == pytest.approx(relative, rel=1e-9, abs=0)
    assert found.within(math.inf) == (not wrong.any())
    if errors.any():
        assert abs(found.worst.value - found.worst.reference) == pytest.approx(errors.max())
    if wrong.any():
        assert found.first_mismatch.coordinates == tuple(np.argwhere(wrong)[0])
    np.testing.assert_array_equal(np.isnan(absolute_error(a, b)), wrong)


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1, 1e200, 1e307])
def test_norms_neither_overflow_nor_vanish(scale):
    b = np.full(100, scale)
    found = compare(b * 1.25, b)
    assert found.relative_error == pytest.approx(0.25)
    assert found.reference_rms == pytest.approx(scale, rel=1e-9, abs=0)


def test_a_difference_past_float64_is_infinite_not_skipped():
    found = compare([1.5e308, 1.0], [-1.5e308, 1.0])
    assert (found.max_abs_error, found.relative_error) == (math.inf, math.inf)


def test_a_zero_reference_gives_zero_or_infinity():
    assert compare(np.zeros(3), np.zeros(3)).relative_error == 0
    assert compare([0, 0, 1e-30], np.zeros(3)).relative_error == math.inf


def test_integers_compare_exactly():
    found = compare(np.array([5, 2**62 + 1]), np.array([5, 2**62]))
    assert (found.mismatched, found.max_abs_error, found.within(1)) == (1, 1, False)
    assert found.first_mismatch.value == 2**62 + 1


def test_strings_compare_exactly():
    found = compare(np.array([b"a", b"b"], object), np.array(["a", "c"]))
    assert (found.mismatched, found.first_mismatch.coordinates) == (1, (1,))


def test_shapes_are_never_broadcast():
    with pytest.raises(ShapeError, match=r"\(1, 3\) with shape \(3,\)"):
        compare(np.ones((1, 3)), np.ones(3))


@pytest.mark.parametrize("float_type", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize(
    ("integer", "nearby"),
    [(2**53 + 1, 2**53), (-(2**62) - 3, -(2**62)), (2**64 - 1, 2**64), (2**62, 2**62), (-5, -3)],
)
def test_large_integers_are_not_rounded_to_meet_a_float(float_type, integer, nearby):
    a, b = np.array([integer]), np.array([float(nearby)], float_type)
    assert compare(a, b).max_abs_error == compare(b, a).max_abs_error == abs(integer - nearby)


@pytest.mark.parametrize(
    ("a", "b", "mismatched"),
    [
        (complex(math.inf, 1), complex(1, math.inf), 1),
        (complex(math.inf, math.inf), complex(math.inf, -math.inf), 1),
        (complex(math.nan, 1), complex(1, math.nan), 1),
        (complex(math.inf, 1), complex(math.inf, 3), 1),
        (complex(math.nan, 1), complex(math.nan, 1), 0),
        (complex(math.inf, 0), math.inf, 0),
    ],
)
def test_a_complex_number_that_is_not_finite_is_compared_part_by_part(a, b, mismatched):
    found = compare(np.array([a, 1]), np.array([b, 1]))
    assert (found.mismatched, found.max_abs_error, found.compared) == (mismatched, 0, 1)
