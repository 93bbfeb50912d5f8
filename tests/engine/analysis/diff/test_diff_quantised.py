"""B as onnxruntime's static quantiser leaves it."""

import re

import numpy as np
import pytest

import nanscope as ns
from nanscope.cli import main
from nanscope.engine.models.job import Job
from support.commands import diff
from support.layers import with_weights
from support.public_reports import REPORTS, answer, expectation
from support.quantising import conv_stack, pictures, quantised, worst_error

CASES = [path.parent.name for path in sorted(REPORTS.glob("*/expected.json"))]
NEEDS = {
    "qdq_bias_clipped_to_int32": "the bias of channel 2",
    "qdq_outlier_weight_among_absorbed_relus": "the main suspect is /conv2/Conv",
    "qdq_scores_share_a_scale_with_boxes": "channels 4 to 6 of axis 2 are all zero",
}


@pytest.mark.parametrize("case", [c for c in CASES if expectation(c)["command"][0] == "diff"])
def test_a_reported_fault_is_answered(case, capsys):
    found, text = answer(case, capsys)
    assert found["suspects"][0]["name"] == expectation(case)["primary"]
    assert NEEDS[case] in text


@pytest.mark.parametrize("seed", range(24))
def test_the_spoiled_layer_of_a_stack_comes_first(tmp_path, seed):
    rng = np.random.default_rng(seed)
    depth = int(rng.integers(2, 7))
    spoiled, sets = int(rng.integers(depth)), pictures(seed)
    model, how = conv_stack(seed, depth, spoiled), ("QDQ", "QOperator")[seed % 2]
    a, b = quantised(tmp_path, model, sets, how, per_channel=seed % 4 > 1)
    suspects = diff(Job(a, (sets[0],)), b).suspects
    assert suspects[0].name == f"conv{spoiled}"
    assert sorted(s.nodes for s in suspects) == [(f"conv{n}", f"relu{n}") for n in range(depth)]

    layer = list(suspects[0].nodes)
    options = {"per_channel": seed % 4 > 1, "nodes_to_quantize": layer}
    _, alone = quantised(tmp_path, model, sets, "QDQ", "alone.onnx", **options)
    assert suspects[0].output_error == pytest.approx(worst_error(a, alone, sets[:1]), rel=0.2)


@pytest.mark.parametrize("how", ["QDQ", "QOperator"])
def test_per_channel_weights_and_int32_biases_are_compared(tmp_path, how):
    sets = pictures(0)
    a, b = quantised(tmp_path, conv_stack(0, 3, 2), sets, how, per_channel=True)
    errors = {row.name: row.relative_error for row in diff(Job(a, (sets[0],)), b).tensors}
    for name in ("w0", "w1", "b0", "b1"):
        assert 0 < errors[name] < 1 / 127


def test_the_suggested_repair_runs_as_it_is_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    quantised(tmp_path, conv_stack(1, 4, 2), pictures(1), "QDQ")
    np.savez("x.npz", **pictures(1)[0])
    assert main(["diff", "a.onnx", "b.onnx", "--inputs", "x.npz", "--tolerance", "0.1"]) == 1
    (line,) = re.findall("Next: nanscope (.*)", capsys.readouterr().out)
    assert main(line.split()) == 0
    assert worst_error("a.onnx", "a_mixed.onnx", pictures(1)[:1]) <= 0.1
    assert "Next:" not in str(diff(Job("b.onnx", ("x.npz",)), "a.onnx"))


DETECTOR = """g (float[N, 8] x) => (float[N, 7] y) {
    [boxes] b = Gemm(x, wb, bb) [scores] s = MatMul(x, ws) [sigmoid] p = Sigmoid(s)
    [join] y = Concat<axis = 1>(b, p)
}"""


@pytest.mark.parametrize(("offset", "verdict"), [(600, "differs"), (0, "agrees")])
def test_sets_of_one_sample_lose_a_channel_together(tmp_path, offset, verdict):
    rng = np.random.default_rng(0)
    arrays = {"wb": rng.normal(0, 0.3, (8, 4)), "bb": np.full(4, offset), "ws": np.eye(8, 3)}
    model = with_weights(DETECTOR, {name: np.float32(x) for name, x in arrays.items()})
    sets = [{"x": x} for x in np.float32(rng.normal(size=(12, 1, 8)))]
    a, b = quantised(tmp_path, model, sets, "QDQ")
    report = ns.diff(a, b, sets, tolerance=0.05)
    assert {one.verdict for one in report.sets} == {verdict}
    if offset:
        assert report.suspects[0].name == "join"
        assert "channels 4 to 6 of axis 1 are all zero" in str(report)
        assert "join" in ns.fix(a, sets, quantised=b, tolerance=0.05).kept


def test_models_that_differ_only_once_optimised_do_not_agree(tmp_path):
    sets = pictures(1)
    options = {"nodes_to_exclude": ["conv2", "relu2"]}
    a, b = quantised(tmp_path, conv_stack(1, 5, 2), sets, "QDQ", **options)
    if worst_error(a, b, sets) < 0.1:
        pytest.skip("this onnxruntime does not quantise a float Conv again")
    report = ns.diff(a, b, sets, tolerance=0.1)
    assert report.verdict == "differs"
    assert "not once onnxruntime has optimised them" in str(report)
