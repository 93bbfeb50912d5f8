"""The repro and the heatmaps of an origin that is a node of ai.onnx.ml."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from nanscope.engine.models.job import Job
from support.commands import trace

NAN = float("nan")
X = {"x": np.float32([[1, 2], [3, 4], [5, 6]])}


def classical(op_type, **attributes):
    node = helper.make_node(op_type, ["x"], ["y"], "learnt", domain="ai.onnx.ml", **attributes)
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [None, None]) for n in "xy")
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([node], "g", [x], [y])
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def stump(leaves):
    return classical(
        "TreeEnsembleRegressor",
        n_targets=1,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0, 0, 0],
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_values=[100.0, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[0, 0],
        target_nodeids=[1, 2],
        target_ids=[0, 0],
        target_weights=leaves,
    )


MODELS = {
    "linear": classical("LinearRegressor", coefficients=[1.0, NAN], intercepts=[0.0]),
    "scaler": classical("Scaler", offset=[0.0, 0.0], scale=[1.0, NAN]),
    "overflow": classical("Scaler", offset=[0.0, 0.0], scale=[1.0, 3e38]),
    "leaf that is read": stump([NAN, 1.0]),
    "leaf that is not read": stump([1.0, NAN]),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_repro_is_the_node_with_its_inputs_and_traces_to_the_same_origin(name, tmp_path):
    report = trace(Job(MODELS[name], (X,)), repro=tmp_path)
    (node,) = onnx.load(tmp_path / "model.onnx").graph.node
    assert node.op_type == MODELS[name].graph.node[0].op_type
    again = trace(Job(tmp_path / "model.onnx", (tmp_path / "test_data_set_0",)))
    assert again.verdict == report.verdict != "clean"
    assert (again.primary.name, again.primary.cause) == ("learnt", report.primary.cause)


def test_each_tensor_is_shown_under_its_own_name():
    report = trace(Job(MODELS["linear"], (X,)))
    shown = {one.name: one.value for one in report.source.tensors(report.primary.address)}
    assert list(shown) == ["y", "x", "learnt.coefficients", "learnt.intercepts"]
    np.testing.assert_array_equal(shown["y"], np.full((3, 1), NAN))
    np.testing.assert_array_equal(shown["x"], X["x"])
    np.testing.assert_array_equal(shown["learnt.coefficients"], [1, NAN])
    assert report.picture.shape == (3, 1)


def test_a_bad_leaf_that_no_row_reached_is_shown_beside_the_finite_output():
    report = trace(Job(MODELS["leaf that is not read"], (X,)))
    shown = {one.name: one.value for one in report.source.tensors(report.primary.address)}
    np.testing.assert_array_equal(shown["y"], np.ones((3, 1)))
    np.testing.assert_array_equal(shown["learnt.target_weights"], [1, NAN])
