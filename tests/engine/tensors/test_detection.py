import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nanscope as ns
from nanscope.engine.tensors import detection
from nanscope.engine.tensors.detection import survey
from nanscope.engine.tensors.locating import neighbour
from support.arrays import kinds_of, seeded, tensors, widened

KINDS = ("nan", "+inf", "-inf")
MIXED = np.array([[1, np.nan, 2], [np.inf, -np.inf, np.nan]], np.float32)


def three(counts):
    return [counts.nan_count, counts.pos_inf_count, counts.neg_inf_count]


@seeded
@given(tensors())
def test_the_kernel_equals_numpys_predicates(tiny_chunks, x):
    nan, pos_inf, neg_inf = kinds_of(x)
    bad = nan | pos_inf | neg_inf
    counts = ns.count_nan_inf(x)
    assert three(counts) == [nan.sum(), pos_inf.sum(), neg_inf.sum()]
    assert counts.total_elements == x.size
    assert ns.has_nan_inf(x) is bool(bad.any())
    assert ns.has_nan(x) is bool(nan.any())
    assert ns.has_inf(x) is bool((pos_inf | neg_inf).any())
    np.testing.assert_array_equal(ns.nan_inf_mask(x), bad, strict=True)
    largest = np.abs(widened(x)[~bad]).max(initial=0)
    assert survey(x) == (counts, pytest.approx(largest, rel=1e-6, abs=0))


@seeded
@given(
    tensors(),
    st.lists(st.booleans(), min_size=3, max_size=3).filter(any),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 3, None]),
)
def test_a_scan_lists_what_was_asked_for_in_c_order(tiny_chunks, x, checks, fast, simd, most):
    config = ns.ScanConfig(
        check_nan=checks[0],
        check_pos_inf=checks[1],
        check_neg_inf=checks[2],
        detailed_report=True,
        fail_fast=fast,
        use_simd=simd,
        max_locations=most,
    )
    expected = sorted(
        (int(index), kind)
        for kind, mask, checked in zip(KINDS, kinds_of(x), checks, strict=True)
        for index in np.flatnonzero(mask & checked)
    )[: 1 if fast else None]
    result = ns.scan(x, config)
    assert three(result.counts) == [sum(k == kind for _, k in expected) for kind in KINDS]
    assert [(found.flat_index, found.kind) for found in result.locations] == expected[:most]
    assert result.early_termination is (fast and bool(expected))
    assert result.is_clean is (not expected)
    for found in result.locations[:3]:
        assert found.coordinates == np.unravel_index(found.flat_index, x.shape)
        np.testing.assert_equal(found.value, widened(x)[found.coordinates])


@seeded
@given(tensors(min_side=1), st.floats(0, 0.999))
def test_previous_and_next_bad_value_wrap_round(tiny_chunks, x, share):
    bad = np.flatnonzero(~np.isfinite(widened(x))).tolist()
    here = int(share * x.size)
    after, before = neighbour(x, here), neighbour(x, here, backwards=True)
    if not bad:
        assert after is before is None
        return
    assert after.flat_index == min((i for i in bad if i > here), default=bad[0])
    assert before.flat_index == max((i for i in bad if i < here), default=bad[-1])
    assert neighbour(x, None).flat_index == bad[0]
    assert neighbour(x, None, backwards=True).flat_index == bad[-1]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("strided", [False, True])
def test_a_large_scan_misses_no_chunk_and_takes_little_memory(dtype, strided):
    x = np.ones((4099, 4099), dtype)
    x[0, 0], x[2048, 2], x[-1, -1] = np.inf, -np.inf, np.nan
    tracemalloc.start()
    counts = ns.count_nan_inf(x[:, ::2] if strided else x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert three(counts) == [1, 1, 1]
    assert peak < 16e6


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("shares", [(1, 0, 0, 0), (0, 1, 0, 0), (0.3, 0.2, 0.1, 0.4)])
def test_full_chunks_of_bad_values_are_counted_exactly(dtype, shares):
    chosen = np.random.default_rng(0).choice(4, 2**20 + 5, p=shares)
    x = np.array([np.nan, np.inf, -np.inf, ml_dtypes.finfo(dtype).max]).astype(dtype)[chosen]
    assert three(ns.count_nan_inf(x)) == np.bincount(chosen, minlength=4)[:3].tolist()


def test_a_quick_check_stops_at_the_first_hit(monkeypatch):
    x = np.full(1 << 24, np.nan, np.float32)
    seen = []
    flattened = detection.flattened
    monkeypatch.setattr(detection, "flattened", lambda piece: seen.append(1) or flattened(piece))
    assert ns.has_nan_inf(x)
    assert 1 <= len(seen) <= 4  # of 64 chunks: one for each thread


def test_counts_describe_themselves():
    counts = ns.count_nan_inf(MIXED)
    assert str(counts) == "2 NaN, 1 +Inf, 1 -Inf in 6 values (66.67%)"
    assert (counts.total_issues, counts.only_nan, counts.only_inf) == (4, False, False)
    assert ns.count_nan_inf(MIXED[0]).only_nan
    assert ns.count_nan_inf(MIXED[1, :2]).only_inf
    empty = ns.count_nan_inf([])
    assert not (empty.only_nan or empty.only_inf or empty.has_issues or empty.issue_percentage)


def test_a_tiny_share_is_not_rounded_to_zero():
    x = np.zeros(4_000_000, np.float16)
    x[5] = np.nan
    assert str(ns.count_nan_inf(x)).endswith("(0.000025%)")


def test_the_default_scan_counts_and_lists_nothing():
    result = ns.scan(MIXED)
    assert (three(result.counts), result.locations) == ([2, 1, 1], ())


def test_presets():
    assert three(ns.scan(MIXED, ns.ScanConfig.nan_only()).counts) == [2, 0, 0]
    assert three(ns.scan(MIXED, ns.ScanConfig.inf_only()).counts) == [0, 1, 1]
    assert three(ns.scan(MIXED, ns.ScanConfig.fast()).counts) == [1, 0, 0]
    detailed = ns.scan(MIXED, ns.ScanConfig.detailed())
    assert [found.coordinates for found in detailed.issues_by_type("nan")] == [(0, 1), (1, 2)]


def test_a_partial_scan_says_what_it_did_not_check():
    text = str(ns.scan([np.inf], ns.ScanConfig.nan_only()))
    assert text == "no NaN in 1 value; +Inf and -Inf not checked"


def test_a_report_prints_ten_locations_and_counts_the_rest():
    lines = str(ns.scan(np.full((50, 50), np.nan), ns.ScanConfig.detailed())).splitlines()
    assert lines[1:] == [*(f"  NaN at [0, {i}]" for i in range(10)), "  and 2,490 more"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ns.ScanConfig(check_nan=False, check_pos_inf=False, check_neg_inf=False),
        lambda: ns.ScanConfig(max_locations=-1),
        lambda: ns.ScanConfig(max_locations=2.5),
        lambda: ns.scan(MIXED, "detailed"),
        lambda: ns.scan(MIXED).issues_by_type("inf"),
    ],
)
def test_senseless_options_are_refused(mistake):
    with pytest.raises(ns.NanscopeError):
        mistake()


def test_assert_finite_names_the_tensor_and_the_place():
    ns.assert_finite(np.ones(3))
    with pytest.raises(ns.NonFiniteError, match=r"(?s)logits holds 2 NaN.*NaN at \[0, 1\]"):
        ns.assert_finite(MIXED, name="logits")
