"""Answers from the specification, where onnxruntime or onnx.reference gives another or none."""

import math

import numpy as np
import pytest
from onnx import TensorProto

from nanscope.engine.execution.reference.operators import convolution
from support.single_node import SingleNode, reference

NAN, INF = math.nan, math.inf


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def assert_same(actual, expected, rtol=1e-6):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_right_to_its_last_places(dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-7, 7, 50_000), np.geomspace(1e-30, 1, 5_000)]).astype(dtype)
    expected = [math.erf(value) for value in x.tolist()]
    assert_same(reference("Erf", x), expected, rtol=2 * np.finfo(dtype).eps)
    assert_same(reference("Erf", np.array([NAN, INF, -INF, 0], dtype)), [NAN, 1, -1, 0])


def test_softmax_below_opset_13_runs_over_all_the_later_axes():
    x = np.zeros((2, 3, 4), np.float32)
    assert_same(reference("Softmax", x, axis=1, opset=11), np.full(x.shape, 1 / 12))
    assert_same(reference("Softmax", x, axis=1, opset=13), np.full(x.shape, 1 / 3))


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
def test_a_row_of_minus_inf_or_with_inf_is_nan(op_type):
    y = reference(op_type, f32([-INF, -INF], [INF, 0], [-INF, 0]))
    assert_same(y, [[NAN, NAN], [NAN, NAN], [0, 1] if op_type == "Softmax" else [-INF, 0]])


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        *((name, {}) for name in ("ReduceMax", "ReduceMin", "GlobalMaxPool", "Relu", "LeakyRelu")),
        *((name, {}) for name in ("Clip", "Erf", "Sigmoid", "Softplus", "HardSwish", "Mish")),
        ("MaxPool", {"kernel_shape": [4]}),
        ("AveragePool", {"kernel_shape": [4]}),
    ],
)
def test_nan_passes_on_wherever_it_stands(op_type, attributes, place):
    x = f32([[1, 2, 3, 4]])
    x.flat[place] = NAN
    assert np.isnan(reference(op_type, x, **attributes)).sum() == 1


def test_max_and_scattered_max_pass_nan_on():
    a, b = f32(NAN, 1), f32(1, NAN)
    assert_same(reference("Max", a, b), [NAN, NAN])
    assert_same(reference("ScatterElements", a, i64(0, 1), b, reduction="max"), [NAN, NAN])


def test_zero_times_inf_is_nan_in_the_smallest_product_too():
    assert_same(reference("MatMul", f32([0]), f32([INF, 1])), [[NAN, 0]])
    assert_same(reference("Gemm", f32([0]), f32([INF, 1])), [[NAN, 0]])


def test_the_mean_of_nothing_is_nan():
    assert_same(reference("ReduceMean", np.zeros((2, 0), np.float32), i64(1)), [[NAN], [NAN]])


def test_long_reductions_keep_their_digits():
    assert_same(reference("ReduceMean", np.full((70_000, 2), 3, np.float16), i64(0)), [[3, 3]])
    assert_same(reference("CumSum", np.ones(4096, np.float16), np.int64(0))[-1:], [4096])
    tenths = np.full((1_000_000, 2), 0.1, np.float32)
    assert_same(reference("ReduceSum", tenths, i64(0)), [[1e5, 1e5]])


def test_float16_overflows_between_nodes_but_not_inside_one():
    x = np.array([[300, -300]], np.float16)
    assert_same(reference("Mul", x, x), [[INF, INF]])
    y, mean, _ = reference("LayerNormalization", x, np.ones(2, np.float16), outputs=3)
    assert (y.dtype, mean.dtype) == (np.float16, np.float32)
    assert_same(y, [[1, -1]])


def test_float64_normalisation_stays_in_float64():
    x = np.array([[1, 1 + 2e-12]])
    y = reference("LayerNormalization", x, np.ones(2), epsilon=0.0)
    assert_same(y, [[-1, 1]], rtol=1e-3)


def test_a_widened_input_widens_the_output():
    y = reference("Mul", np.array([300], np.float16), np.array([300.0]))
    assert (y.dtype, y.item()) == (np.float64, 90_000)


def test_an_absent_clip_bound_is_the_finite_limit():
    y = reference("Clip", np.array([INF, -INF], np.float16), np.float16(0))
    assert_same(y, [65504, 0])


def test_quantising_saturates_past_the_int32_range():
    y = reference("QuantizeLinear", f32(1e12, -1e12, INF, 2.5), np.float32(1), np.int8(0))
    assert y.tolist() == [127, -128, 127, 2]


def test_quantising_divides_in_the_scales_precision_from_opset_23():
    # The quotient is 126.52, which is 126.5 in float16.
    inputs = np.array([101.1875], np.float16), np.float16(0.8), np.uint8(0)
    assert reference("QuantizeLinear", *inputs, opset=21).item() == 127
    assert reference("QuantizeLinear", *inputs, opset=23).item() == 126


def test_integer_products_are_exact_at_the_extremes():
    a, b = np.full((2, 4001), 255, np.uint8), np.full((4001, 3), -127, np.int8)
    y = reference("MatMulInteger", a, b, np.array([0, 254], np.uint8))
    assert y.tolist() == [[-255 * 127 * 4001] * 3, [-127 * 4001] * 3]


def test_same_padding_allows_for_dilation():
    x = f32([[1, 2, 3, 4]])
    y = reference(
        "AveragePool", x, kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER", opset=19
    )
    assert_same(y, [[[2, 2, 3, 3]]])


def test_an_average_leaves_out_what_ceil_mode_reaches_past_the_padding():
    options = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert_same(reference("AveragePool", f32([[1, 3, 8]]), **options), [[[2, 8]]])


def test_a_convolution_in_bands_equals_onnxruntimes(monkeypatch):
    monkeypatch.setattr(convolution, "_COLUMN_ELEMENTS", 1000)
    rng = np.random.default_rng(0)
    x, w = rng.random((2, 4, 11, 9), np.float32), rng.random((6, 2, 3, 3), np.float32)
    node = SingleNode("Conv", x, w, group=2, pads=[1] * 4)
    assert_same(node.on_reference()[0], node.on_onnxruntime()[0], rtol=1e-5)


def test_resize_crops_an_axis_whose_scale_is_1():
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    assert_same(reference("Resize", f32(0, 2, 4), f32(0, 0.5), None, i64(3), **options), [0, 1, 2])


def test_resize_sees_a_tie_through_a_rounded_scale():
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "round_prefer_ceil"}
    y = reference("Resize", np.arange(7, dtype=np.float32), None, None, i64(8), **options)
    assert y[4] == 4  # from 4 × 7/8 = 3.5


def test_a_batch_first_lstm_is_the_time_first_one_transposed():
    rng = np.random.default_rng(0)
    x, w, r, h = (
        rng.standard_normal(shape, np.float32)
        for shape in [(5, 3, 4), (2, 8, 4), (2, 8, 2), (2, 3, 2)]
    )
    options = {"hidden_size": 2, "direction": "bidirectional", "outputs": 2}
    y, last = SingleNode("LSTM", x, w, r, None, None, h, **options).on_onnxruntime()
    inputs = x.swapaxes(0, 1), w, r, None, None, h.swapaxes(0, 1)
    ours = reference("LSTM", *inputs, layout=1, **options)
    np.testing.assert_allclose(ours[0], y.transpose(2, 0, 1, 3), atol=1e-6)
    np.testing.assert_allclose(ours[1], last.swapaxes(0, 1), atol=1e-6)


def test_a_sequence_takes_a_tensor_at_its_end():
    y = reference("SequenceInsert", [f32(1), f32(2)], f32(3), np.int64(2))
    assert [item.item() for item in y] == [1, 2, 3]


def test_an_optional_is_its_element():
    assert_same(reference("Optional", f32(1, 2)), [1, 2])


def test_stop_words_are_whole_strings_and_accents_stay():
    x = np.array(["the", "the café"], object)
    assert reference("StringNormalizer", x, stopwords=["The"]).tolist() == ["the café"]


def test_multinomial_draws_from_the_softmax_of_its_logits():
    options = {"sample_size": 20_000, "seed": 1.0, "dtype": TensorProto.INT64}
    y = reference("Multinomial", np.log(f32([0.1, 0.2, 0.7])) + 5, **options)
    assert y.dtype == np.int64
    np.testing.assert_allclose(np.bincount(y[0]) / 20_000, [0.1, 0.2, 0.7], atol=0.015)


ROW = np.array([3.0, -3.0, -3.0, 1.0])


def normalised(op_type, x, **attributes):
    """One row through a normalisation that neither scales nor shifts it."""
    x = x.reshape(1, 1, -1)
    gain, one, zero = np.ones(x.size, x.dtype), np.ones(1, x.dtype), np.zeros(1, x.dtype)
    fused = {"domain": "com.microsoft"}
    inputs, options = {
        "BatchNormalization": ([x, one, zero, zero, one], {"training_mode": 1, "outputs": 3}),
        "EmbedLayerNormalization": ([np.int32([[0]]), None, x[0], x[0], None, gain, zero], fused),
        "GroupNormalization": ([x, one, zero], {"num_groups": 1, "opset": 21}),
        "InstanceNormalization": ([x, one, zero], {}),
        "LayerNormalization": ([x, gain], {}),
        "MeanVarianceNormalization": ([x], {"axes": [2]}),
        "RMSNormalization": ([x, gain], {"opset": 23}),
        "SimplifiedLayerNormalization": ([x, gain], {}),
        "SkipLayerNormalization": ([x, x, gain], fused),
        "SkipSimplifiedLayerNormalization": ([x, x, gain], fused),
    }[op_type]
    return SingleNode(op_type, *inputs, **options, **attributes).on_reference()[0].ravel()


@pytest.mark.parametrize(
    ("dtype", "size"),
    [("f4", 1e20), ("f4", 1.1e38), ("f4", 1e-30), ("f4", 1e-22), ("f8", 1e200), ("f8", 1e-200)],
)
@pytest.mark.parametrize(
    "kind",
    [
        *("Batch", "EmbedLayer", "Group", "Instance", "Layer", "SkipLayer"),
        *("RMS", "SimplifiedLayer", "SkipSimplifiedLayer"),
    ],
)
def test_a_normalisation_is_right_where_its_squares_leave_the_range(kind, dtype, size):
    y = normalised(f"{kind}Normalization", (ROW * size).astype(dtype), epsilon=0.0)
    centred = ROW if "RMS" in kind or "Simplified" in kind else ROW - ROW.mean()
    assert y.dtype == dtype
    assert_same(y, centred / np.sqrt(np.mean(centred**2)))


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e20), ("f4", 1.1e38), ("f8", 1e200)])
def test_mean_variance_normalisation_is_right_where_its_squares_overflow(dtype, size):
    y = normalised("MeanVarianceNormalization", (ROW * size).astype(dtype))
    assert_same(y, (ROW - ROW.mean()) / ROW.std())


def test_a_huge_row_keeps_its_statistics_and_leaves_its_neighbours_alone():
    x = np.float32([ROW * 1e20, ROW * 1e-3, np.full(4, 1e30), [INF, 0, 0, 0]])
    y, mean, inverse = reference("LayerNormalization", x, np.ones(4, "f4"), outputs=3)
    x = x[:3].astype(np.float64)
    centre, spread = x.mean(1, keepdims=True), np.sqrt(x.var(1, keepdims=True) + 1e-5)
    assert_same(y, [*(x - centre) / spread, [NAN] * 4])
    assert_same(mean[:3], centre)
    assert_same(inverse[:3], 1 / spread)


@pytest.mark.parametrize("size", [1e20, 1e-30])
def test_norms_are_right_where_their_squares_leave_the_range(size):
    x = f32([[3], [4]]) * np.float32(size)
    assert_same(reference("ReduceL2", x), [[[5 * size]]])
    assert_same(reference("GlobalLpPool", x.reshape(1, 1, 2)), [[[5 * size]]])
    assert_same(reference("LpNormalization", x, axis=1), [[[0.6], [0.8]]])
    assert_same(reference("LRN", x, size=3, alpha=3.0, beta=0.5, bias=0.0), [[[0.6], [0.8]]])
    doubles = np.array([[3, 4]]) * size**10
    assert_same(reference("Normalizer", doubles, domain="ai.onnx.ml", norm="L2"), [[0.6, 0.8]])
