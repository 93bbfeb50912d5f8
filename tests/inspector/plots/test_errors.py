from math import inf

import pytest

from nanscope.engine.analysis.diff.results import Suspect
from nanscope.engine.analysis.pairing.tensor_diff import Role, TensorDiff
from nanscope.engine.analysis.run.results import NodeCheck
from nanscope.engine.onnx.address import Address, Kind
from nanscope.plots.errors import node_errors, tensor_errors


def node(error, *, tolerance=1e-4, reason=None, name="n"):
    address = Address(Kind.NODE, name, name, "Add")
    return NodeCheck(
        address, relative_error=error, max_abs_error=error, tolerance=tolerance, reason=reason
    )


def heights(chart):
    """Each point's height in decades, or the label of the floor or ceiling on which it lies."""
    floor, *_, ceiling = chart.opts.get(backend="bokeh").kwargs["yticks"]
    return [dict([floor, ceiling]).get(level, level) for level in chart.Points.I["level"]]


def test_exact_nodes_lie_on_the_floor_and_those_without_a_measure_on_the_ceiling():
    nodes = [node(0), node(1e-7), node(0.1, reason="off"), node(0, reason="NaN"), node(inf)]
    assert heights(node_errors(nodes)) == ["0", pytest.approx(-7), pytest.approx(-1), "∞", "∞"]


def test_the_tolerance_steps_from_node_to_node():
    line = node_errors([node(0, tolerance=1e-4), node(0, tolerance=1e-2)]).Curve.I
    assert line.array().tolist() == [[-0.5, -4], [0.5, -4], [0.5, -2], [1.5, -2]]


def test_exact_nodes_under_a_tolerance_of_zero_still_have_an_axis():
    assert heights(node_errors([node(0, tolerance=0)])) == ["0"]


def test_a_name_cannot_bring_control_characters_to_the_tooltip():
    assert list(node_errors([node(0, name="a\x1b")]).Points.I["title"]) == ["a\\x1b (Add)"]


def test_a_suspect_stands_at_the_place_of_its_tensor():
    tensors = [
        TensorDiff(name="same", role=Role.ACTIVATION),
        TensorDiff(name="h", role=Role.ACTIVATION, relative_error=1e-3),
        TensorDiff(name="y", role=Role.OUTPUT, mismatched=1, tolerance=1e-2),
    ]
    suspect = Suspect(
        Address(Kind.NODE, "n", "n"),
        output_error=10,
        local_error=1e-3,
        tensor="h",
        nodes=("n",),
        replaced_by=("Add",),
    )
    chart = tensor_errors(tensors, [suspect])
    assert list(chart.Points.I["order"]) == [0, 1, 2, 1]
    assert heights(chart) == ["0", pytest.approx(-3), "∞", pytest.approx(1)]
    assert set(chart.Curve.I["level"]) == {-2}


def test_the_axis_spans_the_errors_and_not_a_few_specks_of_rounding():
    errors = [1e-12, *(0.01 * step for step in range(1, 40))]
    chart = node_errors([node(error, tolerance=1e-2) for error in errors])
    low, high = chart.opts.get(backend="bokeh").kwargs["ylim"]
    assert -4 < low < high < 2
    assert heights(chart)[:2] == ["≤ 1e-3", pytest.approx(-2)]
