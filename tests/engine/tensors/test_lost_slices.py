import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.tensors.agreement import Tolerance, judge
from nanscope.engine.tensors.lost_slices import lost_slice
from support.models import parse, save
from support.public_reports import answer

LOOSE = Tolerance(0.05, 0.75)


def detections(rows=40):
    """Four channels of pixels, and three of scores."""
    return (np.random.default_rng(0).random((1, rows, 7)) * ([640] * 4 + [1] * 3)).astype("f")


def rounded(x, step):
    return np.round(x / step) * step


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("constant", "words"), [(0, "all zero"), (0.5, "all 0.5")])
def test_a_slice_is_lost_along_any_axis_and_on_either_side(axis, constant, words):
    whole, lost = detections(), detections()
    lost[..., 4:] = constant
    whole, lost = np.moveaxis(whole, 2, axis), np.moveaxis(lost, 2, axis)
    assert f"channels 4 to 6 of axis {axis} are {words}" in judge(lost, whole, LOOSE).reason
    assert judge(whole, lost, LOOSE).reason.endswith(f"against {words}")


def test_padding_and_masks_do_not_hide_a_loss():
    whole = detections()
    whole[:, 5:] = 0
    whole[:, -1] = -np.inf
    assert "channels 4 to 6 " in lost_slice(rounded(whole, 2.5), whole)


def test_a_channel_that_dies_among_its_like_is_lost():
    whole = np.random.default_rng(0).normal(size=(20, 500))
    whole[:, 0] *= 1e4
    lost = whole * 1.0001
    lost[:, [7, 9, 10]] = 0
    assert "channels 7, 9 to 10 of axis 1" in judge(lost, whole, LOOSE).reason


def healthy_pairs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 8)).astype("f")

    def channel(ours, theirs):
        return tuple(np.c_[x, np.broadcast_to(last, 50)].astype("f") for last in (ours, theirs))

    yield "noise", channel(0, 1e-7 * x[:, 0])
    yield "a ReLU that seldom fires", channel(0, np.maximum(0.02 * (x[:, 0] - 1.3), 0))
    yield "a ReLU near zero", channel(0, np.maximum(1e-4 * x[:, 0], 0))
    yield "a saturated Sigmoid", channel(1, 1 - 1e-4 * np.abs(x[:, 0]))
    yield "two constants", channel(0.51, 0.5)
    yield "one row", (rounded(detections(1), 2.5), detections(1))
    powers = np.exp(rng.normal(size=(8, 100)) + 9 * np.eye(8, 100))
    odds = powers / powers.sum(1, keepdims=True)
    yield "unlikely classes", (rounded(odds, 1 / 255), odds)
    features = rng.random((8, 300)) * np.geomspace(1e-3, 1, 300)
    yield "the weakest of many", (rounded(features, 1 / 255), features)


@pytest.mark.parametrize("pair", [pytest.param(pair, id=name) for name, pair in healthy_pairs()])
def test_what_carried_no_signal_is_not_lost(pair):
    assert not np.array_equal(*pair)
    assert judge(*pair, LOOSE).agrees
    assert judge(*pair[::-1], LOOSE).agrees


def test_scores_that_share_a_scale_with_boxes_are_lost(capsys):
    _, text = answer("qdq_scores_share_a_scale_with_boxes", capsys)
    assert "has lost whole channels" in text
    assert "channels 4 to 6 of axis 2 are all zero" in text


def test_a_diff_of_tensors_decides_by_it():
    whole = detections()
    report = ns.diff({"y": whole}, {"y": rounded(whole, 2.5)}, tolerance=0.05)
    assert report.verdict == "differs"
    assert "channels 4 to 6" in str(report)


def test_a_run_decides_by_it():
    # onnxruntime's LpNormalization gives zeros for a row whose squares overflow.
    model = parse("""g (float[3,8] x, float[3,1] gain) => (float[3,8] y) {
        unit = LpNormalization(x) y = Mul(unit, gain)}""")
    x = np.random.default_rng(0).normal(size=(3, 8)) * [[1], [1], [1e25]]
    report = ns.run(model, inputs={"x": x.astype("f"), "gain": np.float32([[1], [1], [2e-5]])})
    if report.outputs[0].value[2].any():
        pytest.skip("this onnxruntime normalises such a row")
    assert report.verdict == "differs"
    assert "channel 2 of axis 0 is all zero" in str(report)


def test_a_fix_keeps_in_float32_what_would_lose_a_channel(tmp_path):
    # In float16, adding 64 rounds the small channel away.
    source = save(
        """g (float[40,3] x) => (float[40,3] y) <float[3] shift = {0, 0, 64}> {
            up = Add(x, shift) down = Sub(up, shift) y = Abs(down)}""",
        tmp_path / "model.onnx",
    )
    x = (np.random.default_rng(0).random((40, 3)) * [10, 10, 0.01]).astype("f")
    report = ns.fix(source, inputs={"x": x}, output=tmp_path / "fixed.onnx")
    assert report.verdict == "verified"
    assert {"up", "down"} <= {kept.name for kept in report.kept}
