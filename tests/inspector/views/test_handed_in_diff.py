"""`ns.inspect(diff_report)` goes on from the very job that made the report."""

import numpy as np
import pytest

import nanscope as ns
from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.views.compare.view import CompareView
from nanscope.workspace.inspected import inspected
from support.models import parse, save

SCALED = """g (float[n] x, float[m] fed, float[k] drawn) => (float[n] y, float[m] a, float[k] b)
    <float w = {FACTOR}> {y = Mul(x, w)  a = Neg(fed)  b = Neg(drawn)}"""
X = np.float32([1, 2, 3])


@pytest.fixture(params=["on disk", "in memory"])
def report(request, tmp_path):
    texts = {
        name: SCALED.replace("FACTOR", factor) for name, factor in zip("ab", "23", strict=True)
    }
    on_disk = request.param == "on disk"
    a, b = (save(t, tmp_path / f"{n}.onnx") if on_disk else parse(t) for n, t in texts.items())
    np.save(tmp_path / "fed.npy", np.float32([7, 8]))
    feed = {"fed": tmp_path / "fed.npy"}
    return ns.diff(a, b, {"x": X}, feed=feed, dim={"k": 5}, seed=3, tolerance=0.25)


def test_comparing_again_keeps_the_arrays_feeds_and_dimensions(report):
    with inspected(report).workspace(trusted=False) as workspace:
        view = CompareView(workspace)
        assert view.report is report
        assert view.tolerance.value == "0.25"
        view.tolerance.value = "0.75"
        assert (report.verdict, view.report.verdict) == ("differs", "agrees")
        shapes = {row.name: row.shape for row in view.report.tensors if row.decides}
        assert shapes == {"y": (3,), "a": (2,), "b": (5,)}
        assert view.report.worst.generated_inputs == ("drawn",)
        assert view.report.provenance.seed == 3


def test_its_heatmaps_are_of_the_reports_own_inputs(report):
    (pair,) = report.source.tensors(report.worst.judged[0].address)
    np.testing.assert_array_equal([pair.reference, pair.value], [2 * X, 3 * X])


def test_its_sides_keep_their_order():
    report = ns.diff(TRANSFORMER_FP16.path, TRANSFORMER_FP32.path, TRANSFORMER_FP16.inputs)
    with inspected(report).workspace(trusted=True) as workspace:
        assert CompareView(workspace).report is report
        assert workspace.pair[:2] == (TRANSFORMER_FP16.path, TRANSFORMER_FP32.path)
