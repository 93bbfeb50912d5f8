import numpy as np
import pytest

from support.tracing import traced

SWING = np.repeat([1.0, -1.0], 32)  # 32 terms up, and 32 down again
CASES = {
    "GlobalAveragePool(x)": (np.full((1, 1, 40, 40), 50), None, 80_000),
    "AveragePool<kernel_shape=[4, 4]>(x)": (np.full((1, 1, 8, 8), 5000), None, 80_000),
    "ReduceMean(x)": (np.full(1000, 80), None, 80_000),
    "ReduceL2(x)": (np.full(4, 150), None, 90_000),
    "LayerNormalization(x, w)": ([[200, -200]], [1, 1], 80_000),
    "InstanceNormalization(x, w, w)": ([[[200, -200]]], [1], 80_000),
    "MatMul(x, w)": ([50 * SWING], np.full((64, 1), 50), 80_000),
    "Gemm<alpha=0.125>(x, w)": ([[200, 200]], [[200], [200]], 80_000),
    "Conv(x, w)": (50 * SWING.reshape(1, 64, 1), np.full((1, 64, 1), 50), 80_000),
}


def warnings_of(body, x, w, dtype="float16"):
    text = f"g ({dtype}[] x, {dtype}[] w) => ({dtype}[] y) {{ [fused] y = {body} }}"
    report = traced(text, x=x, w=0 if w is None else w)
    assert report.verdict == "clean"
    return [warning for warning in report.warnings if "inner" in warning]


@pytest.mark.parametrize("body", CASES)
def test_an_inner_sum_past_the_limit_is_named_with_its_figure(body):
    x, w, size = CASES[body]
    (warning,) = warnings_of(body, x, w)
    assert warning.startswith("fused (")
    assert f"{size:,}" in warning


@pytest.mark.parametrize("body", CASES)
def test_a_sum_that_fits_or_is_float32_gives_no_warning(body):
    x, w, _ = CASES[body]
    assert not warnings_of(body, np.asarray(x) / 2, w)
    assert not warnings_of(body, x, w, "float")


def test_terms_whose_running_sum_stays_small_give_no_warning():
    assert not warnings_of("MatMul(x, w)", [np.tile([50, -50], 64)], np.full((128, 1), 50))


def test_an_attention_score_is_checked_before_it_is_scaled():
    text = """g (float16[1, 2, 4] q) => (float16[1, 2, 4] y) {
        [fused] y = com.microsoft.MultiHeadAttention<num_heads=2>(q, q, q)
    }"""
    report = traced(text, imports='"com.microsoft": 1', q=np.full((1, 2, 4), 200))
    assert any("fused" in warning and "80,000" in warning for warning in report.warnings)
