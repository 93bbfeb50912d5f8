import statistics as exact

import numpy as np
import pytest
from hypothesis import given

from nanscope.engine.tensors.statistics import statistics
from support.arrays import seeded, tensors, widened


@seeded
@given(tensors())
def test_statistics_cover_the_finite_values_only(tiny_chunks, x):
    wide = widened(x)
    finite = wide[np.isfinite(wide)]
    values = (np.abs(finite) if x.dtype.kind == "c" else finite).tolist()
    found = statistics(x)
    if not values:
        assert found is None
        return
    slack = 1e-9 * max(map(abs, values))
    assert (found.minimum, found.maximum) == (min(values), max(values))
    assert (found.finite_count, found.zeros) == (len(values), values.count(0))
    assert found.mean == pytest.approx(exact.mean(values), abs=slack)
    assert found.std == pytest.approx(exact.pstdev(values), abs=slack)
    assert found.histogram.counts.sum() == len(values)
    assert found.magnitudes.counts.sum() == len(values) - values.count(0)


def test_the_histograms_are_numpys():
    x = np.random.default_rng(0).normal(size=100_000)
    found = statistics(x)
    counts, edges = np.histogram(x, 64)
    np.testing.assert_array_equal(found.histogram.counts, counts)
    np.testing.assert_allclose(found.histogram.edges, edges)
    octaves = np.histogram(np.abs(x), found.magnitudes.edges)[0]
    np.testing.assert_array_equal(found.magnitudes.counts, octaves)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("limit", ["max", "smallest_subnormal"])
def test_nothing_overflows_at_the_limits_of_a_type(dtype, limit):
    size = getattr(np.finfo(dtype), limit)
    found = statistics(np.array([size, -size] * 500, dtype))
    assert (found.mean, found.std) == (0, pytest.approx(float(size), rel=1e-12, abs=0))
    assert np.isfinite(found.histogram.edges).all()


def test_a_small_spread_on_a_large_mean_is_kept():
    assert statistics(1e12 + np.array([-1.0, 1.0] * 99)).std == pytest.approx(1)
