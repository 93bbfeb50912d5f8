import numpy as np
import pytest
from onnx import TensorProto, helper

import nanscope as ns


@pytest.mark.parametrize("trees", [10, 100, 300, 1000])
def test_a_forest_whose_votes_tie_may_choose_either_class(trees):
    """Half of the trees vote for the second class, so its probability is 0.5 but for rounding."""
    numbers, zeros = [*range(trees)], [0] * trees
    unused = ("nodeids", "featureids", "truenodeids", "falsenodeids")
    node = helper.make_node(
        "TreeEnsembleClassifier",
        ["x"],
        ["label", "scores"],
        domain="ai.onnx.ml",
        classlabels_int64s=[0, 1],
        nodes_treeids=numbers,
        nodes_modes=["LEAF"] * trees,
        nodes_values=[0.0] * trees,
        class_treeids=numbers,
        class_nodeids=zeros,
        class_ids=zeros,
        class_weights=[1 / trees, 0.0] * (trees // 2),
        **{f"nodes_{name}": zeros for name in unused},
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 1])
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 1)]
    graph = helper.make_graph([node], "forest", [x], outputs)
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    assert ns.run(model, {"x": np.zeros((200, 1), "f")}).verdict == "agrees"
