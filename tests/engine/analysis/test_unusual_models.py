"""Valid models of rare kinds get true words from every command."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.numpy_helper import from_array

import nanscope as ns
from nanscope.engine.errors import ModelError
from support.generating import PROMPT, generator
from support.models import parse, save
from support.single_node import SingleNode

ML = "ai.onnx.ml"


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("operator", ["GreedySearch", "BeamSearch"])
def test_a_search_operator_runs_and_its_inside_is_said_not_to_be_stepped(
    operator, shared, tmp_path
):
    onnx.save(generator(operator, shared=shared), path := tmp_path / "model.onnx")
    reports = ns.trace(path, PROMPT), ns.run(path, PROMPT), ns.diff(path, path, PROMPT)
    for report in reports:
        assert "the inside of its decoder was not stepped" in str(report)
        assert "failed" not in str(report)
    assert [report.verdict for report in reports[1:]] == ["incomplete", "agrees"]
    assert reports[1].outputs[0].value.ravel()[:3].tolist() == [3, 4, 5]
    fixed = str(ns.fix(path, inputs=PROMPT, output=tmp_path / "fixed.onnx"))
    assert "has a float16 form" in fixed


def test_a_nan_weight_inside_a_search_operator_is_not_called_unread(tmp_path):
    model = generator("GreedySearch")
    decoder = next(a.g for a in model.graph.node[0].attribute if a.name == "decoder")
    decoder.initializer[-1].CopyFrom(from_array(np.full((32, 40), np.nan, "f"), "head"))
    report = ns.trace(model, PROMPT)
    assert (report.verdict, report.primary.name) == ("suspect", "head")
    assert report.primary.fate == "absorbed"


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]], []])
@pytest.mark.parametrize("fill", [3, np.nan])
def test_a_sparse_initializer_may_be_an_output(indices, fill, tmp_path):
    model = parse("g (float[2] x) => (float[2] y, float[2,2] w) {y = Neg(x)}")
    parts = from_array(np.full(len(indices), fill, "f"), "w"), from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    onnx.save(model, path := tmp_path / "model.onnx")
    held = fill if indices else 0
    report = ns.run(path)
    np.testing.assert_array_equal(report.outputs[1].value, [[0, held], [held, 0]])
    assert report.verdict == ("non_finite" if np.isnan(held) else "agrees")
    traced = ns.trace(path)
    assert traced.verdict == ("non_finite" if np.isnan(held) else "clean")
    assert not traced.warnings


@pytest.mark.parametrize("given", ['""', "yes"])
@pytest.mark.parametrize("shape", ["", "[1]"])
def test_a_loop_starts_with_the_condition_that_its_body_declares(given, shape):
    model = parse(f"""g () => (int64[] ranks) <int64 once = {{1}}, bool{shape} yes = {{1}}> {{
        ranks = Loop(once, {given})
        <body = b (int64 i, bool{shape} go) => (bool{shape} on, int64 n) {{
            on = Identity(go) size = Shape(go) n = Size(size)}}>}}""")
    assert ns.run(model, provider="reference").outputs[0].value.tolist() == [bool(shape)]
    assert ns.run(model).verdict == "agrees"


def test_trees_may_keep_their_numbers_in_tensors():
    tree = {
        "nodes_treeids": [0] * 3,
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"],
        "nodes_featureids": [0] * 3,
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "nodes_values_as_tensor": from_array(np.array([1 + 1e-12, 0, 0])),
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights_as_tensor": from_array(np.array([10.0, 20.0])),
        "base_values_as_tensor": from_array(np.array([0.5])),
    }
    node = SingleNode(
        "TreeEnsembleRegressor", np.array([[1.0], [2]]), domain=ML, n_targets=1, **tree
    )
    node.opsets[ML] = 3
    assert node.on_reference()[0].tolist() == [[10.5], [20.5]]


@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (0, 0), (1, 1)])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_a_table_of_four_bit_integers_is_gathered(axes, dtype):
    rng = np.random.default_rng(0)
    rows, blocked = axes
    blocks = [2 if axis == blocked else 32 for axis in (0, 1)]
    data, zeros = rng.integers(8, size=(32, 32)), rng.integers(8, size=blocks)
    scales, ids = rng.random(blocks).astype("f"), np.array([[0, 17, -1]])
    model = parse(
        f"""g (int64[1,3] ids) => (float[] y) {{y = com.microsoft.GatherBlockQuantized
            <block_size=16, gather_axis={rows}, quantize_axis={blocked}>
            (data, ids, scales, zeros)}}""",
        imports='"com.microsoft": 1',
    )
    weights = {"data": data.astype(dtype), "zeros": zeros.astype(dtype), "scales": scales}
    model.graph.initializer.extend(from_array(x, name) for name, x in weights.items())
    table = (data - zeros.repeat(16, blocked)) * scales.repeat(16, blocked)
    computed = ns.run(model, {"ids": ids}, provider="reference").outputs[0].value
    np.testing.assert_allclose(computed, table.take(ids, rows), rtol=1e-6)
    assert ns.run(model, {"ids": ids}).verdict == "agrees"


@pytest.mark.parametrize("inputs", [None, {"x": np.ones(3, "f")}])
def test_only_generated_inputs_that_break_a_model_get_advice(inputs, tmp_path):
    text = "g (float[n] x) => (float[5,7] y) <int64[2] s = {5, 7}> {y = Reshape(x, s)}"
    path = save(text, tmp_path / "model.onnx")
    with pytest.raises(ModelError) as failure:
        ns.run(path, inputs)
    fixed = ns.fix(path, inputs=inputs, output=tmp_path / "fixed.onnx")
    for words in (failure.value, ns.diff(path, path, inputs), fixed):
        assert ("--dim or --inputs" in str(words)) == (inputs is None)


def test_every_report_says_where_it_ran_unless_on_the_cpu():
    model = parse("g (float[2] x) => (float[2] y) {y = Neg(x)}")
    for command in (ns.trace, ns.fix, lambda *a, **k: ns.diff(model, *a, **k)):
        assert "Ran on reference." in str(command(model, provider="reference"))
        assert "Ran on" not in str(command(model))
