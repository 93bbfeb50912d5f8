"""What an old onnxruntime or onnx gets wrong is mended or refused, and never passed on."""

import numpy as np
import pytest

from nanscope.engine.execution.backend import UnsupportedNode
from nanscope.engine.execution.executors import OnnxRuntime
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.providers import CPU
from nanscope.engine.onnx.model import load_model
from support.models import parse
from support.single_node import reference
from support.versions import OLD_ONNX, root_of_inf_is_nan


def test_the_float16_root_of_inf_is_inf_and_a_mended_one_is_noted():
    model = load_model(parse("g (float16[n] x) => (float16[n] y) {y = Sqrt(x)}"))
    x = np.tile(np.float16([np.inf, 4, -1, -np.inf]), 16)
    backend = OnnxRuntime(CPU).backend()
    y = strict_run(model, {"x": x}, backend)["y"]
    expected = np.tile(np.float16([np.inf, 2, np.nan, np.nan]), 16)
    np.testing.assert_array_equal(y, expected, strict=True)
    assert any("Sqrt of +Inf" in note for note in backend.notes) == root_of_inf_is_nan()


def test_grouped_heads_share_their_neighbours_key_or_are_refused():
    query, key = np.ones((1, 4, 1, 1), np.float32), np.ones((1, 2, 1, 1), np.float32)
    value = np.float32([3, 5]).reshape(key.shape)
    if OLD_ONNX:
        with pytest.raises(UnsupportedNode, match=r"grouped heads .* needs onnx 1\.24"):
            reference("Attention", query, key, value, opset=23)
    else:
        assert reference("Attention", query, key, value, opset=23).ravel().tolist() == [3, 3, 5, 5]


def test_a_negative_pad_crops():
    x, pads, axes = np.float32([[1, 2, 3]]), np.int64([-1, 1]), np.int64([-1])
    assert reference("Pad", x, pads, None, axes).tolist() == [[2, 3, 0]]


def test_a_large_gap_between_scores_is_a_finite_loss():
    assert reference("SoftmaxCrossEntropyLoss", np.float32([[200, 0]]), np.int64([1])) == 200


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e200])
def test_norms_keep_their_sign_their_zeros_and_their_range(size):
    x = np.array([[3, -4], [0, 0]]) * size
    np.testing.assert_allclose(reference("ReduceL2", x, np.int64([1])), [[5 * size], [0]])
    np.testing.assert_allclose(reference("LpNormalization", x), [[0.6, -0.8], [0, 0]])
    np.testing.assert_allclose(reference("LpNormalization", x, p=1), [[3 / 7, -4 / 7], [0, 0]])


def test_a_global_pool_of_one_axis_keeps_its_channels():
    x = np.float32([[[1, 2], [4, 3]]])
    assert reference("GlobalMaxPool", x).tolist() == [[[2], [4]]]
